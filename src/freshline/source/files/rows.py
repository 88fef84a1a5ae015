"""A table's files as one run of typed rows."""

import contextlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, Protocol

import pyarrow as pa

from freshline.columns import TEXT, Column, ColumnType, decided
from freshline.config.tables import Table
from freshline.databases.overlap import read_ahead
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, Waiting
from freshline.folders import temporary_folder
from freshline.source.files import guessing
from freshline.source.files.decoding import TextFile
from freshline.source.files.delimited import read_delimited
from freshline.source.files.finding import (
    JSON_LINES_SUFFIXES,
    Format,
    format_of,
    is_gzipped,
    suffix_of,
)
from freshline.source.files.grid import Grid
from freshline.source.files.inferred import InferredFiles
from freshline.source.files.json_columns import JsonFiles
from freshline.source.files.json_text import file_records
from freshline.source.files.names import Names, folded
from freshline.source.files.spool import Spool
from freshline.source.files.version import Version
from freshline.wording import count, listing


class _File(Protocol):
    @property
    def description(self) -> str: ...
    @property
    def names(self) -> list[str]: ...
    @property
    def has_rows(self) -> bool: ...
    def batches(self, columns: Sequence[Column]) -> Iterator[list[pa.Array]]: ...


class _Part(NamedTuple):
    label: str
    file: _File


@dataclass(frozen=True)
class FileRows:
    """Typed rows, which can be read any number of times."""

    columns: list[Column]
    notes: list[str]
    """How each file is read."""
    warnings: list[str]
    hints: dict[str, str]
    """What these and earlier files have proved, for the next call of `open_files`."""
    _parts: dict[Path, list[_Part]]
    """For each path its file, or the files in its archive. An empty file has none."""
    _file_column: str | None
    _deadline: Deadline

    def has_rows(self, path: Path) -> bool:
        return any(part.file.has_rows for part in self._parts[path])

    def lacking(self, path: Path) -> list[str]:
        """The columns that only other files have, if this one has rows."""
        names = [column.name for column in self.columns if column.name != self._file_column]
        files = [part.file for part in self._parts[path] if part.file.has_rows]
        return [name for name in names if any(name not in file.names for file in files)]

    def batches(
        self, columns: Sequence[Column], only: Path | None = None
    ) -> Generator[pa.RecordBatch]:
        """The rows in the order of the paths, or just those of the file `only`."""
        names = [column.name for column in columns]
        for path in [only] if only else self._parts:
            for label, file in self._parts[path]:
                # For a column that it does not have, a file gives NULLs.
                for arrays in file.batches(columns):
                    self._deadline.check()
                    if self._file_column in names:
                        labels = pa.repeat(pa.scalar(label), len(arrays[0]))
                        arrays[names.index(self._file_column)] = labels
                    yield pa.record_batch(arrays, names=names)


@contextlib.contextmanager
def open_files(
    table: Table,
    paths: Mapping[Path, str],
    known: Mapping[str, ColumnType],
    deadline: Deadline,
    hints: Mapping[str, str] = MappingProxyType({}),
    guessable: Version | None = None,
) -> Iterator[FileRows]:
    """Read the labelled files. `known` has the columns of the last load, and `hints` its hints.

    Every value of a CSV file or sheet is checked before this yields, so the types are final. But
    a `guessable` file may be checked as it is read. Its notes, warnings and hints then come last.
    """
    known = {name: type_ for name, type_ in known.items() if name != table.file_column}
    names, hints = Names(table, known), dict(hints)
    files: dict[Path, _File] = {}
    with contextlib.closing(Spool()) as spool, contextlib.ExitStack() as exits:
        members = {path: _members(path, paths[path], table, exits, deadline) for path in paths}
        label = {path: name for found in members.values() for path, name in found.items()}
        formats = {path: format_of(path) for path in label}
        _check_formats(table, {label[path]: kind for path, kind in formats.items()})
        guessable = guessable if guessable and guessable.path in label else None
        guessed = None
        inferred = InferredFiles(table, known, names, spool, deadline)
        typed: InferredFiles | JsonFiles = inferred
        if is_parquet := Format.PARQUET in formats.values():
            from freshline.source.files.parquet import ParquetFiles

            parquet = ParquetFiles(decided(known), names, deadline)
        elif Format.JSON in formats.values():
            typed = json = JsonFiles(table, known, names, spool, deadline)
        for path, kind in formats.items():
            deadline.check()
            if kind is Format.PARQUET:
                files[path] = parquet.add(label[path], path)
            elif kind is Format.JSON:
                files[path] = _read_json(path, table, label[path], json)
            elif grid := _read_grid(path, kind, table, label[path], names):
                files[path] = file = inferred.add(label[path], grid)
                exits.callback(file.unread.close)
                if guessable and kind is Format.TEXT:
                    guessed = guessing.guess(inferred, file, hints)
                # Some warehouses cannot take back a change of columns.
                if guessable and guessed and (not known or dict(known) == _types(guessed)):
                    confirmation = guessing.confirmed(
                        inferred, file, guessed, hints, guessable.digest
                    )
                else:
                    guessed = None
                    file.read_to_end()
            # Among the files of a glob, its missing rows would go unnoticed.
            elif not (is_alone := table.file and label[path] == table.file.name) or not known:
                raise Waiting(
                    f"{label[path]} is empty: it has not even a header.",
                    remedy="The table is loaded by the first run after it is filled"
                    + ("." if is_alone else " or removed."),
                )
        columns = guessed or (parquet.finish() if is_parquet else typed.finish(hints))
        columns = _with_file_column(columns or [Column(*c) for c in known.items()], table)
        parts = {
            path: [_Part(name, files[member]) for member, name in found.items() if member in files]
            for path, found in members.items()
        }
        for path in () if table.member else paths:
            _refuse_unlike(parts[path])
        rows = FileRows(columns, [], [], hints, parts, table.file_column, deadline)
        if guessed:
            with confirmation:
                yield rows
        layouts = {label[p]: files[p].description if p in files else "empty" for p in label}
        rows.notes.extend(f"{which}: {layout}." for which, layout in _grouped(layouts))
        missing = {paths[path]: listing(rows.lacking(path)) for path in paths}
        rows.warnings.extend(typed.warnings)
        rows.warnings.extend(
            f"The rows of {which} have NULL in {absent}, which only other files have."
            for which, absent in _grouped(missing)
            if absent
        )
        if not guessed:
            yield rows


def _members(
    path: Path, label: str, table: Table, exits: contextlib.ExitStack, deadline: Deadline
) -> dict[Path, str]:
    if (kind := format_of(path)) is Format.ZIP:
        from freshline.source.files.archives import unpack

        folder = exits.enter_context(temporary_folder())
        return unpack(path, label, table.member, Path(folder), deadline)
    if table.member and kind is not Format.EMPTY:
        raise _does_not_apply("member", label, kind)
    return {path: label}


def _refuse_unlike(members: Sequence[_Part]) -> None:
    """An archive often holds several tables, which must not be taken for one."""
    for label, file in members[1:]:
        if set(file.names) != set(members[0].file.names):
            raise FreshlineError(
                f"{members[0].label} and {label} have different columns.",
                remedy=f"Choose the files to read, as in member: {label.rpartition('/')[2]}",
            )


def _with_file_column(columns: list[Column], table: Table) -> list[Column]:
    if not table.file_column:
        return columns
    if any(folded(column.name) == folded(table.file_column) for column in columns):
        raise FreshlineError(
            f"The file has a column {table.file_column} of its own.",
            remedy="Give file_column another name.",
        )
    return [*columns, Column(table.file_column, TEXT)]


def _does_not_apply(setting: str, label: str, kind: Format) -> FreshlineError:
    return FreshlineError(
        f"{label} is {kind.value}, to which {setting} does not apply.",
        remedy=f"Remove {setting}, or name another file.",
    )


def _types(columns: Sequence[Column]) -> dict[str, ColumnType]:
    return {column.name: column.type for column in columns}


def _grouped(remarks: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each distinct remark once, with the files that it is about."""
    about: dict[str, list[str]] = {}
    for label, remark in sorted(remarks.items()):
        about.setdefault(remark, []).append(label)
    for remark, files in about.items():
        shown = [*files[:2], count(len(files) - 2, "more file")] if len(files) > 3 else files
        yield listing(shown), remark


def _read_grid(path: Path, kind: Format, table: Table, label: str, names: Names) -> Grid | None:
    if kind is Format.WORKBOOK:
        from freshline.source.files.workbook import read_workbook

        return read_workbook(path, table, label, names.expected)
    file = TextFile(path, label, kind is Format.GZIP, table.encoding)
    return None if kind is Format.EMPTY else read_delimited(file, table, label, names.expected)


def _read_json(path: Path, table: Table, label: str, files: JsonFiles) -> _File:
    text = TextFile(path, label, is_gzipped(path), table.encoding)
    is_lines = suffix_of(path) in JSON_LINES_SUFFIXES
    with contextlib.closing(text.blocks()) as pieces:
        records = file_records(pieces, label, table.rows, is_lines=is_lines)
        with contextlib.closing(read_ahead(records, 1)) as batches:
            return files.add(label, batches)


def _check_formats(table: Table, formats: Mapping[str, Format]) -> None:
    example = {kind: label for label, kind in reversed([*formats.items()])}
    example.pop(Format.EMPTY, None)
    for kind, label in example.items():
        for typed in (Format.PARQUET, Format.JSON):
            if typed in example and kind is not typed:
                raise FreshlineError(
                    f"{example[typed]} is {typed.value} but {label} is not.",
                    remedy="Narrow the glob, or `member`, so that it matches one kind.",
                )
        # These settings choose rows, so it would be wrong to ignore them.
        idle = [] if kind is Format.WORKBOOK else ["sheet", "table"]
        idle += [] if kind is Format.JSON else ["rows"]
        if kind in (Format.PARQUET, Format.JSON):
            idle += ["header_row", "skip_rows", "footer_rows"]
        idle += ["null_values"] if kind is Format.PARQUET else []
        if setting := next((name for name in idle if getattr(table, name)), None):
            raise _does_not_apply(setting, label, kind)
