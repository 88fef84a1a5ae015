"""The state database: portable statements, migrations, reconnection and locks."""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

from freshline.config.urls import DatabaseUrl
from freshline.errors import FreshlineError
from freshline.runs.backends import backend_for
from freshline.runs.migrations import MIGRATIONS
from freshline.secrets import redact

T = TypeVar("T")
Row = dict[str, Any]
Statement = tuple[str, list[Any]]

OUTAGE_SECONDS = 60.0
_RETAKE_TRIES = 10
JSON_COLUMNS = {
    *("names", "options", "warnings", "schema_changes", "acted_on", "gaps"),
    *("sample_columns", "sample_rows", "value", "labels"),
}
# Names and keys are never masked: a password that happens to spell one must not break look-ups.
_IDENTIFIERS = {
    *("id", "run", "step", "job", "names", "kind", "outcome", "cause", "level", "key"),
    *("version", "acted_on", "media_type", "label", "labels"),
}


class StateError(FreshlineError):
    """The state database cannot be used."""


def scrubbed(value: Any) -> Any:
    """`value` with its texts cleared of secrets, and of characters that a database refuses."""
    if isinstance(value, str):
        return redact(value).replace("\0", "\\0").encode(errors="backslashreplace").decode()
    if isinstance(value, Mapping):
        return {key: scrubbed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [scrubbed(item) for item in value]
    return value


def _stored(row: Mapping[str, Any]) -> list[Any]:
    """Every value on its way into a column passes through here."""
    values = []
    for column, given in row.items():
        value = given if column in _IDENTIFIERS else scrubbed(given)
        if column in JSON_COLUMNS:
            value = json.dumps(value)
        values.append(str(value) if isinstance(value, str) else value)
    return values


def upsert(table: str, key: str, row: Mapping[str, Any]) -> Statement:
    """Insert a row, or set these columns of the row that has its key."""
    marks = ", ".join("?" * len(row))
    changes = ", ".join(f"{column} = excluded.{column}" for column in row)
    return (
        f"insert into {table} ({', '.join(row)}) values ({marks}) "
        f"on conflict ({key}) do update set {changes}",
        _stored(row),
    )


def update(table: str, changes: Mapping[str, Any], where: str, *values: Any) -> Statement:
    settings = ", ".join(f"{column} = ?" for column in changes)
    return f"update {table} set {settings} where {where}", [*_stored(changes), *values]


def _decoder(column: str) -> Callable[[Any], Any] | None:
    if column in JSON_COLUMNS:
        return json.loads
    if column == "cancelled":
        return bool
    return _moment if column.endswith(("_at", "_until")) else None


def _moment(value: str | datetime) -> datetime:
    return datetime.fromisoformat(value) if isinstance(value, str) else value.astimezone(UTC)


class Database:
    """Thread-safe. After a lost connection a call is repeated, so writes must be idempotent."""

    def __init__(self, url: DatabaseUrl) -> None:
        self._backend = backend_for(url)
        self._mutex = threading.RLock()
        self._in_transaction = False
        self._held: set[str] = set()
        self.lost_locks: set[str] = set()
        """Locks that another process took while our connection was down."""

    def close(self) -> None:
        with self._mutex:
            self._backend.close()

    def rows(self, sql: str, *values: Any) -> list[Row]:
        def fetch() -> list[Row]:
            cursor = self._backend.execute(sql, list(values))
            columns = [description[0] for description in cursor.description]
            found = [dict(zip(columns, row, strict=True)) for row in cursor.fetchall()]
            for column in columns:
                if decode := _decoder(column):
                    for row in found:
                        if row[column] is not None:
                            row[column] = decode(row[column])
            return found

        return self._call(fetch)

    def write(self, *statements: Statement, durable: bool = False) -> int:
        """Commit the statements together, and say how many rows they touched."""
        return self.transaction(lambda: self._backend.execute_all(statements), durable=durable)

    def transaction(self, work: Callable[[], T], *, durable: bool = False) -> T:
        """Call `work`, whose reads and writes commit together."""
        return self._call(lambda: self._transact(work, durable))

    def try_lock(self, name: str) -> bool:
        """Take a named lock, unless any thread or process has it."""
        with self._mutex:
            if name in self._held or not self._call(lambda: self._backend.try_lock(name)):
                return False
            self._held.add(name)
            return True

    def unlock(self, name: str, *, last_use: bool = False) -> None:
        with self._mutex:
            self._held.remove(name)
            if name in self.lost_locks:
                self.lost_locks.remove(name)
                return
            # A lock has gone with its connection.
            with contextlib.suppress(*self._backend.errors):
                self._backend.unlock(name, last_use)

    def is_free(self, name: str) -> bool:
        """Whether no thread or process has a lock that is used once, such as a run's."""
        if is_free := self.try_lock(name):
            self.unlock(name, last_use=True)
        return is_free

    def evict(self, name: str) -> bool:
        """Free every lock of the process that holds this one. On SQLite only its death does."""
        return self._call(lambda: self._backend.evict(name))

    @contextlib.contextmanager
    def locked(
        self, name: str, wait: Callable[[], object], *, last_use: bool = False
    ) -> Iterator[None]:
        """Hold a named lock. `wait` pauses between tries, and gives up by raising."""
        while not self.try_lock(name):
            wait()
        try:
            yield
        finally:
            self.unlock(name, last_use=last_use)

    def _transact(self, work: Callable[[], T], durable: bool) -> T:
        if self._in_transaction:
            return work()
        self._backend.begin(durable)
        self._in_transaction = True
        try:
            result = work()
            self._backend.execute("commit")
        except BaseException:
            with contextlib.suppress(*self._backend.errors):
                self._backend.execute("rollback")
            raise
        finally:
            self._in_transaction = False
        return result

    def _call(self, work: Callable[[], T]) -> T:
        with self._mutex:
            if self._in_transaction:
                return work()
            give_up = time.monotonic() + OUTAGE_SECONDS
            pause = 0.01
            while True:
                try:
                    if not self._backend.connection:
                        self._connect()
                    return work()
                except self._backend.errors as error:
                    if not self._backend.is_retryable(error) or time.monotonic() > give_up:
                        cause = " ".join(str(error).split()).rstrip(".")
                        raise StateError(
                            redact(f"The state database {self._backend.url} failed: {cause}."),
                            remedy="Check `state` in the configuration, and that database.",
                        ) from error
                time.sleep(pause)
                pause = min(pause * 2, 1)

    def _connect(self) -> None:
        self._backend.connect()
        try:
            if self._format() != len(MIGRATIONS):
                self._transact(self._migrate, durable=True)
        except BaseException:
            self._backend.close()
            raise
        if not self._backend.url.is_file:
            still_ours = self._held - self.lost_locks
            self.lost_locks |= {name for name in still_ours if not self._retake(name)}

    def _retake(self, name: str) -> bool:
        # Another process may have it for a moment, just to see whether we are alive.
        for _ in range(_RETAKE_TRIES):
            if self._backend.try_lock(name):
                return True
            time.sleep(0.05)
        return False

    def _format(self) -> int:
        execute = self._backend.execute
        if not execute(self._backend.HAS_FORMAT_TABLE).fetchone()[0]:
            return 0
        return int(execute("select coalesce(max(version), 0) from freshline_format").fetchone()[0])

    def _migrate(self) -> None:
        execute = self._backend.execute
        execute(self._backend.LOCK_FOR_MIGRATION).fetchone()
        execute("create table if not exists freshline_format (version integer primary key)")
        found = self._format()
        if found > len(MIGRATIONS):
            raise StateError(
                f"The state database {self._backend.url} has format {found}, and this freshline "
                f"knows formats up to {len(MIGRATIONS)}. Nothing was changed.",
                remedy="Upgrade freshline on this machine.",
            )
        for number, migration in enumerate(MIGRATIONS[found:], found + 1):
            for statement in migration.format_map(self._backend.TYPES).split(";"):
                if statement.strip():
                    execute(statement)
            execute("insert into freshline_format values (?)", [number])
