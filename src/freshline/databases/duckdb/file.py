"""A DuckDB file, which one process may write or many may read, and so is open only when in use."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb
from filelock import FileLock, Timeout

from freshline.config.urls import duckdb_name
from freshline.databases.database import Access
from freshline.databases.duckdb.dialect import DuckDbDialect
from freshline.databases.duckdb.memory import MemoryLimit
from freshline.deadline import Deadline
from freshline.errors import FileInUse, FreshlineError
from freshline.folders import SHARING_VIOLATIONS, make_folder, replace_file
from freshline.names import TableName
from freshline.wording import duration

# A quarter of DuckDB's usual: a group of long rows fits in memory, and adding rows rewrites less.
ROW_GROUP = 32_768
_DIALECT = DuckDbDialect()
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    # The oldest format that compresses text in one pass.
    "storage_compatibility_version": "v1.3.0",
}
_HELD_ELSEWHERE = ["set lock", "already open", "already attached"]
if sys.platform == "win32":
    import ctypes

    # DuckDB passes on no code, only Windows' words in the user's language.
    _HELD_ELSEWHERE += [" ".join(ctypes.FormatError(code).split()) for code in SHARING_VIOLATIONS]
# As DuckDB names it on Unix, and on Windows.
_HOLDER = re.compile(
    r"(?:lock is held in|is already open in) (.*?PID \d+\)?(?: by user [\w.-]*\w)?)"
)
_registry_lock = threading.Lock()


def in_memory() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config=_SETTINGS)


def _attached(path: Path, *, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    connection = in_memory()
    # Several processes may read at once.
    spill = f"{path}.{os.getpid()}.tmp" if read_only else f"{path}.tmp"
    try:
        connection.execute(
            f"set temp_directory = {_DIALECT.text(spill)};"
            f"attach {_DIALECT.text(str(path))} as {_DIALECT.quote(duckdb_name(path))}"
            f" (type duckdb, read_only {read_only}, row_group_size {ROW_GROUP})"
        )
    except BaseException:
        connection.close()
        raise
    return connection


def shared_file(path: str) -> DuckDbFile:
    """The process's one handle on a file: opening it twice would drop the first one's lock."""
    with _registry_lock:
        return _handle(Path(path).resolve())


@functools.cache
def _handle(path: Path) -> DuckDbFile:
    # Paths that differ only in case are equal on Windows.
    return DuckDbFile(path)


class DuckDbFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._name = _DIALECT.quote(duckdb_name(path))
        self.table_locks: dict[TableName, threading.Lock] = {}
        self.memory = MemoryLimit()
        self._state = threading.Lock()
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._turn: FileLock | None = None
        """Held while we write. Other freshline processes wait for it as long as they may run."""
        self._cursors = 0
        self._pins = 0

    def cursor(
        self, access: Access, deadline: Deadline, *, write: bool
    ) -> duckdb.DuckDBPyConnection:
        """A connection of its own to the file. Call `release` after closing it."""
        patience = time.monotonic() + access.lock_timeout
        while True:
            with self._state:
                try:
                    if self._opened(access, write=write):
                        assert self._connection
                        self._cursors += 1
                        deadline.on_wait("")
                        return self._connection.cursor().execute(f"use {self._name}")
                    patience = time.monotonic() + access.lock_timeout
                    # Our own steps are in the way only briefly.
                    holder = "" if self._cursors else "another freshline run"
                except duckdb.Error as error:
                    self._refuse_unless_waiting(error, access, patience)
                    holder = "another program"
            deadline.on_wait(holder and f"Waiting for {self.path.name}, which {holder} has open.")
            deadline.sleep(0.05)

    def release(self) -> None:
        with self._state:
            self._cursors -= 1
            self._close_if_unused()

    @contextlib.contextmanager
    def kept_open(self) -> Iterator[None]:
        with self._state:
            self._pins += 1
        try:
            yield
        finally:
            with self._state:
                self._pins -= 1
                self._close_if_unused()

    def _opened(self, access: Access, *, write: bool) -> bool:
        """Open the file as needed, or give False while other freshline work is in the way."""
        if self._connection and (self._turn or not write):
            return True
        if self._cursors:
            return False
        self._close()
        if not write:
            try:
                self._connection = _attached(self.path, read_only=True)
            except duckdb.IOException:
                if not (turn := self._take_turn(access)):
                    return False
                turn.release()
                raise
            return True
        self._turn = self._take_turn(access)
        if not self._turn:
            return False
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._create_if_absent()
            self._connection = _attached(self.path)
            # What a killed load had spilled.
            shutil.rmtree(f"{self.path}.tmp", ignore_errors=True)
        except BaseException as error:
            self._close()
            if isinstance(error, OSError):
                raise FreshlineError(f"Could not create {access.label}: {error}") from error
            raise
        return True

    def _create_if_absent(self) -> None:
        # DuckDB cannot open a file whose header a kill or a full disk cut short.
        if not self.path.exists():
            draft = self.path.with_name(f"{self.path.name}.new")
            draft.unlink(missing_ok=True)
            _attached(draft).close()
            replace_file(self.path, draft)

    def _take_turn(self, access: Access) -> FileLock | None:
        name = hashlib.sha256(os.fsencode(os.path.normcase(self.path))).hexdigest()[:16]
        folder = make_folder(access.lock_folder)
        turn = FileLock(folder / f"duckdb-{name}.lock", thread_local=False)
        try:
            turn.acquire(blocking=False)
        except Timeout:
            return None
        return turn

    def _refuse_unless_waiting(self, error: duckdb.Error, access: Access, patience: float) -> None:
        cause = " ".join(str(error).split()).partition(" See also")[0]
        if not any(words in cause.replace(str(self.path), "") for words in _HELD_ELSEWHERE):
            raise FreshlineError(f"Could not open {access.label}: {cause}") from error
        if time.monotonic() > patience:
            holder = _HOLDER.search(cause)
            raise FileInUse(
                f"{FileInUse.WORDS} {self.path} open. "
                f"{f'It is {holder[1]}, and it' if holder else 'It'} "
                f"did not let go within {duration(access.lock_timeout)}.",
                remedy="Close the file there, since a load needs it to itself. Point dashboards "
                "at a copy from a `publish` action, or move to a server with copy-warehouse.",
            ) from error

    def _close_if_unused(self) -> None:
        if not self._cursors and not self._pins:
            self._close()

    def _close(self) -> None:
        connection, self._connection = self._connection, None
        turn, self._turn = self._turn, None
        if connection:
            # What was committed is in the log beside the file, even if this checkpoint fails.
            with contextlib.suppress(duckdb.Error):
                connection.close()
        if turn:
            turn.release()
