"""One instant on several connections.

MariaDB cannot pass a snapshot on, but snapshots are alike if they begin while the tables are locked
against writers. That lock is never waited for, since the writers would queue up behind it.
"""

import contextlib
import time
from collections.abc import Iterable, Iterator, Mapping

from freshline.databases.database import LockTimeout
from freshline.databases.mysql.connection import Connection
from freshline.databases.mysql.faults import Refused
from freshline.databases.session import Reads, TablesLocked
from freshline.deadline import Deadline
from freshline.errors import FreshlineError

_LOCK_ATTEMPTS = 10
_LOCK_PAUSE = 0.02
_IS_GALERA = "show variables where variable_name = 'wsrep_on' and value = 'ON'"


def begin(connection: Connection, queries: Iterable[str], *, at_once: bool = False) -> None:
    """Begin a transaction that holds the metadata locks of the queries' tables.

    The first row read fixes the snapshot. One fixed before another session's TRUNCATE ends would
    see neither the old rows nor the new, so `at_once` is only for tables that are locked already.
    """
    connection.execute("set transaction isolation level repeatable read")
    connection.execute(f"start transaction read only{', with consistent snapshot' * at_once}")
    _probe(connection, queries)


def _probe(connection: Connection, queries: Iterable[str]) -> bool:
    """Whether the server accepts the queries. If not, their own reads will say why."""
    # One statement, since planning a query may already read a row.
    each = ", ".join(f"exists ({connection.dialect.without_rows(query)})" for query in queries)
    with contextlib.suppress(Refused):
        connection.execute(f"select {each or 1} limit 0")
        return True
    return False


def sound_queries(connection: Connection, reads: Mapping[str, Reads]) -> list[str]:
    """The queries that the server accepts, since one that it refuses would spoil the probe."""
    sound, locked = [], []
    every = [query for read in reads.values() for query in read.queries]
    with _without_waiting(connection):
        with contextlib.suppress(LockTimeout):
            if _probe(connection, every):
                return every
        for name, read in reads.items():
            try:
                sound += [query for query in read.queries if _probe(connection, [query])]
            except LockTimeout:
                locked.append(name)
    if locked:
        raise TablesLocked(connection.access.label, locked)
    return sound


def begin_shared(connection: Connection, queries: Iterable[str], *, at_once: bool) -> None:
    try:
        with _without_waiting(connection):
            begin(connection, queries, at_once=at_once)
    except LockTimeout:
        raise TablesLocked(connection.access.label, []) from None
    connection.execute("savepoint shared")


def is_intact(connection: Connection) -> bool:
    """An error ends only its statement, or else the transaction and its savepoint."""
    # Not ROLLBACK TO, which ends the snapshot if the savepoint is older than the first read.
    with contextlib.suppress(FreshlineError):
        connection.execute_all("release savepoint shared", "savepoint shared")
        return True
    return False


@contextlib.contextmanager
def _without_waiting(connection: Connection) -> Iterator[None]:
    least = 0 if connection.is_mariadb else 1
    connection.execute(f"set @patience = @@lock_wait_timeout, lock_wait_timeout = {least}")
    yield
    # Not after an error, since the connection is then closed.
    connection.execute("set lock_wait_timeout = @patience")


class WriteLock:
    """A connection of its own that can stop all writes to the tables, until it is released."""

    def __init__(self, like: Connection, reads: Mapping[str, Reads]) -> None:
        self._like = like
        self._relations = [read.relation for read in reads.values()]
        self._connection: Connection | None = None

    def take(self) -> bool:
        """False if the login has no right to, or the tables are never free of writers."""
        # MySQL has no NOWAIT here, nobody knows all that a user's SQL reads, and the other nodes
        # of a Galera cluster take no notice of the lock.
        if not (self._like.is_mariadb and all(self._relations)) or self._like.fetch(_IS_GALERA):
            return False
        tables = ", ".join({f"{relation.sql} read" for relation in self._relations if relation})
        with contextlib.suppress(FreshlineError):
            if not self._connection:
                self._connection = Connection(self._like.url, self._like.access, Deadline(5))
                # With autocommit, InnoDB would let a transaction that has written go on to commit.
                self._connection.execute("set autocommit = 0, innodb_table_locks = 1")
            for _ in range(_LOCK_ATTEMPTS):
                with contextlib.suppress(LockTimeout):
                    self._connection.execute(f"lock tables {tables} nowait")
                    return True
                self._connection.execute("rollback")
                time.sleep(_LOCK_PAUSE)
        return False

    def release(self) -> None:
        """Raises if the connection was lost, and the lock with it."""
        assert self._connection
        self._connection.execute("unlock tables")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
