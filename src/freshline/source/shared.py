"""One snapshot of a database for several tables, so that their rows agree with each other."""

import contextlib
import threading
import time
from collections.abc import Callable, Collection, Iterator

from freshline.databases import Database
from freshline.databases.database import interruptible
from freshline.databases.session import Overtaken, Reads, Session, TablesLocked
from freshline.deadline import Deadline

_POLL_SECONDS = 0.1
_LONGEST_PAUSE = 2.0
_LOST = "the snapshot that they were to share ended early"


class SharedSnapshot:
    """A few sessions at one instant, which the tables borrow in turn. Safe between threads.

    It begins when a table first asks, and ends when none has yet to read.
    """

    def __init__(
        self,
        database: Database,
        tables: Collection[str],
        look_up: Callable[[Session, list[str]], dict[str, Reads]],
        size: int,
    ) -> None:
        """`look_up` says what tables will read, if it can. At most `size` of them read at once."""
        self._database = database
        self._look_up = look_up
        self._size = size
        self._changed = threading.Condition()
        self._idle: list[Session] = []
        self._lent = 0
        self._unread = set(tables)
        self._reading: set[str] = set()
        self._loans: dict[str, contextlib.ExitStack] = {}
        self._included: set[str] = set()
        self._apart: dict[str, str] = {}
        """The tables that need a snapshot of their own, and why."""
        self._read: dict[str, float] = {}
        """When the snapshot began in which each table was read."""
        self.began = 0.0

    @contextlib.contextmanager
    def session(self, table: str, deadline: Deadline, last_read: float) -> Iterator[Session | None]:
        """A session at the shared instant, or None if the table has to be read apart."""
        session = self._borrow(table, deadline)
        if session and self.began < last_read < time.time():
            # Older rows would undo that load, and an archive might never get its rows back.
            self._give_back([session])
            self.leave(table, "another run has loaded newer rows into it")
            session = None
        if not session:
            yield None
            return
        began = self.began
        with self._changed:
            self._reading.add(table)
        try:
            with self._loans.setdefault(table, contextlib.ExitStack()) as loan:
                loan.callback(lambda: self._give_back(self._if_intact(session)))
                loan.enter_context(interruptible(session, deadline))
                yield session
            with self._changed:
                self._unread.discard(table)
                self._read[table] = began
        except Overtaken:
            self.leave(table, "something that it reads was emptied or altered meanwhile")
            raise
        finally:
            with self._changed:
                self._reading.discard(table)
                self._end_if_unused()

    def release(self, table: str) -> None:
        """Take a table's session back early. The snapshot is kept, in case it has to try again."""
        if loan := self._loans.get(table):
            loan.close()

    @property
    def is_awaited(self) -> bool:
        """Whether a table has yet to get its session."""
        with self._changed:
            return bool(self._unread - self._reading)

    @contextlib.contextmanager
    def spare(self, table: str, deadline: Deadline) -> Iterator[Session | None]:
        """An idle session, if there is one, for a table that is being read at this instant."""
        with self._changed:
            session = self._idle.pop() if self._idle and table in self._reading else None
            self._lent += bool(session)
        if not session:
            yield None
            return
        try:
            with interruptible(session, deadline):
                yield session
        finally:
            self._give_back(self._if_intact(session))

    def why_apart(self, table: str) -> str:
        """After a table's read: why its rows are of another instant than the rest, if they are."""
        with self._changed:
            is_later = len(set(self._read.values())) > 1
            return self._apart.get(table, _LOST if is_later else "")

    def leave(self, table: str, why: str) -> None:
        """Keep the snapshot for this table no longer."""
        with self._changed:
            self._apart.setdefault(table, why)
            self._unread.discard(table)
            self._end_if_unused()

    def close(self) -> None:
        with self._changed:
            self._unread.clear()
            self._end_if_unused()

    def _borrow(self, table: str, deadline: Deadline) -> Session | None:
        while True:
            with self._changed:
                while self._lent and not self._idle and table not in self._apart:
                    self._changed.wait(_POLL_SECONDS)
                    deadline.check()
                if self._idle and table not in self._included:
                    self._apart.setdefault(table, _LOST)
                if table in self._apart:
                    self.leave(table, "")
                    return None
                self._unread.add(table)
                # While the snapshot begins, this keeps the other tables waiting.
                self._lent += 1
                idle = self._idle.pop() if self._idle else None
            if idle and self._if_intact(idle):
                return idle
            begun: list[Session] = []
            try:
                deadline.check()
                begun = [] if idle else self._begin(deadline)
            finally:
                self._give_back(begun)

    def _begin(self, deadline: Deadline) -> list[Session]:
        """Wait for locks with none in hand, which could deadlock the source's own writers."""
        with self._changed:
            tables = sorted(self._unread)
        with self._database.session(deadline) as session:
            # Without snapshots, reading in turn would only put the tables further apart.
            is_possible = session.has_snapshots
            reads = self._look_up(session, tables) if is_possible else {}
        for name in set(tables) - reads.keys():
            # Its own read will say what is wrong, unless that has been put right by then.
            self.leave(name, "it could not be found at first" if is_possible else "")
        patience = min(self._database.access.lock_timeout, deadline.remaining / 2)
        give_up, pause = time.monotonic() + patience, _POLL_SECONDS / 2
        while reads:
            self.began, self._included = time.time(), set(reads)
            try:
                return self._database.share_snapshot(reads, min(self._size, len(reads)), deadline)
            except TablesLocked as locked:
                if time.monotonic() < give_up:
                    deadline.sleep(pause)
                    pause = min(2 * pause, _LONGEST_PAUSE)
                    continue
                if not locked.tables:
                    raise
                for name in locked.tables:
                    del reads[name]
                    self.leave(name, "another session had locked it")
        return []

    def _if_intact(self, session: Session) -> list[Session]:
        if session.rewind():
            return [session]
        session.close()
        return []

    def _give_back(self, sessions: list[Session]) -> None:
        with self._changed:
            self._lent -= 1
            self._idle += sessions
            self._end_if_unused()

    def _end_if_unused(self) -> None:
        while self._idle and not self._unread:
            self._database.release(self._idle.pop())
        self._changed.notify_all()
