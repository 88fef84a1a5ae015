"""Rows from files, which a private DuckDB reads."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from freshline.columns import ColumnType
from freshline.config.tables import Table
from freshline.databases import Access
from freshline.databases.duckdb.file import STREAMING_MEMORY, open_connection
from freshline.databases.duckdb.session import DuckDbSession
from freshline.databases.session import Relation
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, PassingError
from freshline.source.files import digest, find_files, open_files
from freshline.source.snapshot import Snapshot, snapshot_of


class FileOrigin:
    can_summarize = False

    def __init__(self, table: Table, folder: Path, deadline: Deadline) -> None:
        self._table = table
        self._folder = folder
        self._deadline = deadline
        self._paths = find_files(table)
        self._digests = {self._name(path): digest(path) for path in self._paths}
        assert table.file
        self.identity = self.description = self._name(table.file)

    def _name(self, path: Path) -> str:
        return (
            path.relative_to(self._folder) if path.is_relative_to(self._folder) else path
        ).as_posix()

    def inputs(self) -> dict[str, str]:
        return self._digests

    @contextlib.contextmanager
    def open(self, known: Mapping[str, ColumnType], skip: Iterable[str] = ()) -> Iterator[Snapshot]:
        skipped = set(skip)
        paths = [path for path in self._paths if self._name(path) not in skipped] or self._paths[
            -1:
        ]
        try:
            with self._read(paths, known) as snapshot:
                yield snapshot
        except FreshlineError:
            self._refuse_if_changed(paths)
            raise
        self._refuse_if_changed(paths)

    @contextlib.contextmanager
    def _read(self, paths: list[Path], known: Mapping[str, ColumnType]) -> Iterator[Snapshot]:
        with tempfile.TemporaryDirectory(prefix="freshline-") as spill:
            connection = open_connection(":memory:")
            session = DuckDbSession(connection, Access(self.description, 0, self._folder))
            try:
                session.fetch(f"set memory_limit = '{STREAMING_MEMORY}'")
                session.fetch(f"set temp_directory = {session.dialect.text(os.fspath(spill))}")
                with (
                    self._deadline.interrupting(session.interrupt),
                    open_files(self._table, paths, known, connection, self._deadline) as rows,
                ):
                    relation = Relation(f"({rows.sql}) q")
                    yield snapshot_of(
                        session,
                        relation,
                        rows.columns,
                        self._table,
                        known,
                        is_live=False,
                        notes=rows.notes,
                    )
            finally:
                session.close()

    def _refuse_if_changed(self, paths: list[Path]) -> None:
        for path in paths:
            if not path.exists() or digest(path) != self._digests[self._name(path)]:
                raise PassingError(f"{self._name(path)} changed while it was being read.")
