"""A table's files as one run of typed rows."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import pyarrow as pa

from freshline.columns import TEXT, Column, ColumnType
from freshline.config.tables import Table
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.source.files.decoding import TextFile
from freshline.source.files.delimited import read_delimited
from freshline.source.files.finding import Format, format_of, labels
from freshline.source.files.grid import Grid
from freshline.source.files.names import Names
from freshline.source.files.spool import Spool
from freshline.source.files.types import arrow_type
from freshline.source.files.written import WrittenFiles

if TYPE_CHECKING:
    import duckdb

_VIEW = "_freshline_file_rows"


class _Files(Protocol):
    columns: list[Column]
    notes: list[str]
    warnings: list[str]
    row_count: int

    def finish(self) -> None: ...

    def batches(self, columns: Sequence[Column]) -> Iterator[list[pa.Array]]: ...


class FileRows:
    """Rows that can be read any number of times, with `batches` or by running `sql`."""

    sql = f"select * from {_VIEW}"

    def __init__(self, files: _Files, columns: list[Column], deadline: Deadline) -> None:
        self.columns = columns
        self.notes = files.notes
        """How each file is read."""
        self.warnings = files.warnings
        self.row_count = files.row_count
        self.failure: FreshlineError | None = None
        """What ended a read. DuckDB passes on only its text."""
        self._files = files
        self._deadline = deadline

    def batches(self, columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
        schema = _schema(columns)
        try:
            for arrays in self._files.batches(columns):
                self._deadline.check()
                yield pa.record_batch(arrays, schema=schema)
        except FreshlineError as error:
            self.failure = error
            raise

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        reader = pa.RecordBatchReader.from_batches(
            _schema(self.columns), self.batches(self.columns)
        )
        return reader.__arrow_c_stream__(requested_schema)


@contextlib.contextmanager
def open_files(
    table: Table,
    paths: Sequence[Path],
    known: Mapping[str, ColumnType],
    connection: "duckdb.DuckDBPyConnection | None",
    deadline: Deadline,
) -> Iterator[FileRows]:
    """Read the files. `known` has the names and types of the last load's columns.

    Every value of a CSV file or sheet has been checked by the time this yields.
    """
    names = Names(table, known)
    formats = {path: format_of(path) for path in paths}
    label = dict(zip(paths, labels(paths), strict=True))
    full = [path for path in paths if formats[path] is not Format.EMPTY]
    parquet = [path for path in full if formats[path] is Format.PARQUET]
    if others := parquet and [path for path in full if path not in parquet]:
        raise FreshlineError(
            f"{label[parquet[0]]} is a Parquet file but {label[others[0]]} is not.",
            remedy="Narrow the glob so that it matches one kind.",
        )
    for path in full:
        _refuse_idle_settings(table, formats[path], label[path])
    with Spool() as spool:
        files: _Files
        if parquet:
            from freshline.source.files.parquet import ParquetFiles

            files = typed = ParquetFiles(known, names)
            for path in parquet:
                deadline.check()
                typed.add(label[path], path)
        else:
            files = written = WrittenFiles(table, known, names, spool, deadline)
            for path in list(full):
                if grid := _read_grid(path, formats[path], table, label[path], names):
                    written.add(label[path], grid)
                else:
                    full.remove(path)
        files.finish()
        files.notes.extend(f"{label[path]}: empty." for path in paths if path not in full)
        rows = FileRows(files, files.columns or _expected_columns(table, known), deadline)
        if connection and rows.columns:
            connection.register(_VIEW, rows)
        try:
            yield rows
        except Exception as error:
            if rows.failure and rows.failure is not error:
                raise rows.failure from error
            raise


def _read_grid(path: Path, kind: Format, table: Table, label: str, names: Names) -> Grid | None:
    if kind is Format.WORKBOOK:
        from freshline.source.files.workbook import read_workbook

        return read_workbook(path, table, label, names.expected)
    file = TextFile(path, label, kind is Format.GZIP, table.encoding)
    return read_delimited(file, table, label, names.expected)


def _refuse_idle_settings(table: Table, kind: Format, label: str) -> None:
    """Refuse a setting that would choose rows, had the file been of another kind."""
    idle = [] if kind is Format.WORKBOOK else ["sheet", "table"]
    if kind is Format.PARQUET:
        idle += ["header_row", "footer_rows", "null_values"]
    for setting in idle:
        if getattr(table, setting):
            raise FreshlineError(
                f"{label} is {kind.value}, to which {setting} does not apply.",
                remedy=f"Remove {setting}, or name another file.",
            )


def _expected_columns(table: Table, known: Mapping[str, ColumnType]) -> list[Column]:
    """The columns of files that have not even a header."""
    types = {**dict.fromkeys(table.chosen_columns, TEXT), **known, **table.column_types}
    return [Column(name, type_) for name, type_ in types.items()]


def _schema(columns: Sequence[Column]) -> pa.Schema:
    return pa.schema([(column.name, arrow_type(column.type)) for column in columns])
