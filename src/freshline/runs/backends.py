"""What differs between SQLite and PostgreSQL as the state database."""

import contextlib
import functools
import hashlib
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

from freshline.config.urls import DatabaseUrl
from freshline.folders import make_folder
from freshline.runs.migrations import KEYS_ALTERED, KEYS_REBUILT

_BEGIN = "begin isolation level read committed;"


class Backend(ABC):
    """One connection, and the named locks that die with the process. Not thread-safe."""

    TYPES: ClassVar[dict[str, str]]
    LOCK_FOR_MIGRATION: ClassVar[str]
    HAS_FORMAT_TABLE: ClassVar[str]
    errors: tuple[type[Exception], ...]
    connection: Any = None

    def __init__(self, url: DatabaseUrl) -> None:
        self.url = url

    @abstractmethod
    def connect(self) -> None: ...

    @abstractmethod
    def execute(self, sql: str, values: list[Any] | None = None) -> Any:
        """Run a statement whose values are marked `?`, and return the cursor."""

    def execute_all(self, statements: Sequence[tuple[str, list[Any]]]) -> int:
        """Run statements within a transaction, and say how many rows they touched."""
        return sum(self.execute(*statement).rowcount for statement in statements)

    @abstractmethod
    def begin(self, durable: bool) -> None:
        """Start writing. A commit that is not durable may be lost with this machine's power."""

    @abstractmethod
    def is_retryable(self, error: Exception) -> bool:
        """Whether to try again. A broken connection is dropped."""

    @abstractmethod
    def try_lock(self, name: str) -> bool: ...

    @abstractmethod
    def unlock(self, name: str, last_use: bool) -> None: ...

    def evict(self, name: str) -> bool:
        """Cut off a lock's holder, which frees all of its locks. False where that cannot be."""
        return False

    def close(self) -> None:
        connection, self.connection = self.connection, None
        if connection:
            connection.close()


def _digest(name: str) -> bytes:
    return hashlib.sha256(f"freshline state {name}".encode()).digest()[:8]


class Sqlite(Backend):
    TYPES: ClassVar = {"timestamp": "timestamp", "bytes": "blob", "keys_by_warehouse": KEYS_REBUILT}
    LOCK_FOR_MIGRATION = "select 'begin immediate has taken the lock'"
    HAS_FORMAT_TABLE = "select count(*) from sqlite_master where name = 'freshline_format'"
    errors = (sqlite3.Error, OSError)

    def __init__(self, url: DatabaseUrl) -> None:
        super().__init__(url)
        self._lock_folder = Path(f"{url.database}.locks")
        self._locks: dict[str, Any] = {}

    def connect(self) -> None:
        make_folder(self._lock_folder)
        connection = sqlite3.connect(
            self.url.database, timeout=10, isolation_level=None, check_same_thread=False
        )
        with contextlib.ExitStack() as on_error:
            on_error.callback(connection.close)
            connection.execute("pragma journal_mode = wal")
            on_error.pop_all()
        self.connection = connection

    def execute(self, sql: str, values: list[Any] | None = None) -> Any:
        return self.connection.execute(sql, [_for_sqlite(value) for value in values or ()])

    def begin(self, durable: bool) -> None:
        self.execute(f"pragma synchronous = {'full' if durable else 'normal'}")
        self.execute("begin immediate")

    def is_retryable(self, error: Exception) -> bool:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY

    def try_lock(self, name: str) -> bool:
        import filelock

        lock = filelock.FileLock(self._lock_folder / _digest(name).hex(), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            return False
        self._locks[name] = lock
        return True

    def unlock(self, name: str, last_use: bool) -> None:
        lock = self._locks.pop(name)
        if last_use:
            # While it is held, or the next holder would lose its file. Windows refuses this, and
            # there the release removes the file.
            with contextlib.suppress(OSError):
                Path(lock.lock_file).unlink()
        lock.release()


def _for_sqlite(value: Any) -> Any:
    if isinstance(value, datetime):
        # In UTC and of one length, so that the text sorts as the times do.
        return value.astimezone(UTC).isoformat(" ", "microseconds")
    return value


class Postgres(Backend):
    TYPES: ClassVar = {
        "timestamp": "timestamptz",
        "bytes": "bytea",
        "keys_by_warehouse": KEYS_ALTERED,
    }
    LOCK_FOR_MIGRATION = "select pg_advisory_xact_lock(7301459721)"
    HAS_FORMAT_TABLE = "select count(to_regclass('freshline_format'))"

    def __init__(self, url: DatabaseUrl) -> None:
        import psycopg

        super().__init__(url)
        self.errors = (psycopg.Error,)
        self._has_connected = False
        self._is_beginning = False
        """Whether BEGIN is to go with the next statement."""

    def connect(self) -> None:
        import psycopg

        from freshline.databases.postgres.pooling import pools_transactions

        url = self.url
        settings: dict[str, Any] = {
            "host": url.host or None,
            "port": url.port,
            "dbname": url.database or None,
            "user": url.user or None,
            "password": url.password or None,
            "connect_timeout": 10,
            "application_name": "freshline state",
            "client_encoding": "utf8",
            **url.options,
        }
        connect = functools.partial(
            psycopg.connect, autocommit=True, prepare_threshold=None, **settings
        )
        self.connection = connect()
        if not self._has_connected and pools_transactions(self.connection, connect):
            self.close()
            raise psycopg.NotSupportedError(
                "it is behind a connection pooler in transaction mode, where its locks could not "
                "keep two runs apart. Connect directly, or through a pool in session mode"
            )
        self._has_connected = True
        # The keep-alives free the locks of a machine that vanished within about a minute.
        self.connection.execute(
            "set timezone = 'UTC'; set datestyle = iso; set tcp_keepalives_idle = 30; "
            "set tcp_keepalives_interval = 10; set tcp_keepalives_count = 3; "
            "set idle_in_transaction_session_timeout = '30s'"
        )

    def execute(self, sql: str, values: list[Any] | None = None) -> Any:
        if self._is_beginning:
            return self._together([(sql, values or [])])[-1]
        if not values:
            return self.connection.execute(sql)
        return self.connection.execute(_marked(sql), values)

    def execute_all(self, statements: Sequence[tuple[str, list[Any]]]) -> int:
        return self._together(statements)[0] if statements else 0

    def _together(self, statements: Sequence[tuple[str, list[Any]]]) -> tuple[int, Any]:
        """In one message, for a far server. Gives the rows touched, and the last result."""
        import psycopg

        cursor = psycopg.ClientCursor(self.connection)
        begin, self._is_beginning = _BEGIN * self._is_beginning, False
        bound = (cursor.mogrify(_marked(sql), given) if given else sql for sql, given in statements)
        results = cursor.execute(begin + ";".join(bound)).results()
        return sum(max(0, result.rowcount) for result in results), cursor.set_result(-1)

    def begin(self, durable: bool) -> None:
        # Always durable: a run outlives a crash of the server, and builds on what it wrote.
        self._is_beginning = True

    def is_retryable(self, error: Exception) -> bool:
        if self.connection is None or self.connection.closed:
            self.close()
            return self._has_connected
        return getattr(error, "sqlstate", None) == "40P01"

    def try_lock(self, name: str) -> bool:
        return bool(self.execute("select pg_try_advisory_lock(?)", [_key(name)]).fetchone()[0])

    def unlock(self, name: str, last_use: bool) -> None:
        if self.connection:
            self.execute("select pg_advisory_unlock(?)", [_key(name)])

    def evict(self, name: str) -> bool:
        self.execute(
            "select pg_terminate_backend(pid) from pg_locks where locktype = 'advisory' "
            "and database = (select oid from pg_database where datname = current_database()) "
            "and granted and (classid::bigint << 32 | objid::bigint) = ? "
            "and pid <> pg_backend_pid()",
            [_key(name)],
        )
        return True


def _marked(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


def _key(name: str) -> int:
    return int.from_bytes(_digest(name)) >> 1


def backend_for(url: DatabaseUrl) -> Backend:
    return Sqlite(url) if url.is_file else Postgres(url)
