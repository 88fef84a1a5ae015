"""A table's files as one run of typed rows."""

import contextlib
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import pyarrow as pa

from freshline.columns import TEXT, Column, ColumnType
from freshline.config.tables import Table
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, Waiting
from freshline.folders import temporary_folder
from freshline.source.files import guessing
from freshline.source.files.file_set import FileSet, OpenFile
from freshline.source.files.formats import Format, format_of
from freshline.source.files.inferred import InferredFile, InferredFiles
from freshline.source.files.json_columns import JsonFiles
from freshline.source.files.names import folded
from freshline.source.files.spool import Spool
from freshline.source.files.version import Version
from freshline.wording import count, listing


class _Part(NamedTuple):
    label: str
    file: OpenFile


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
    hints = dict(hints)
    with contextlib.closing(Spool()) as spool, contextlib.ExitStack() as exits:
        members = {path: _members(path, paths[path], table, exits, deadline) for path in paths}
        labels = {path: label for found in members.values() for path, label in found.items()}
        formats = {path: format_of(path) for path in labels}
        _check_formats(table, {labels[path]: kind for path, kind in formats.items()})
        file_set = _file_set_for(formats.values())(table, known, spool, deadline)
        files: dict[Path, OpenFile] = {}
        guess = None
        for path, kind in formats.items():
            deadline.check()
            if kind is Format.EMPTY or not (file := file_set.open(path, kind, labels[path])):
                _wait_unless_emptied(labels[path], table, known)
                continue
            files[path] = file
            if isinstance(file_set, InferredFiles) and isinstance(file, InferredFile):
                exits.callback(file.unread.close)
                if guessable and guessable.path == path and kind is Format.TEXT:
                    guess = guessing.guess(file_set, file, known, hints, guessable.digest)
                if not guess:
                    file.read_to_end()
        columns = guess.columns if guess else file_set.finish(hints)
        columns = _with_file_column(columns or [Column(*c) for c in known.items()], table)
        parts = {
            path: [_Part(name, files[member]) for member, name in found.items() if member in files]
            for path, found in members.items()
        }
        for path in () if table.member else paths:
            _refuse_unlike(parts[path])
        rows = FileRows(columns, [], [], hints, parts, table.file_column, deadline)
        if guess:
            with guess.confirmation:
                yield rows
        layouts = {labels[p]: files[p].description if p in files else "empty" for p in labels}
        rows.notes.extend(f"{which}: {layout}." for which, layout in _grouped(layouts))
        rows.warnings.extend([*file_set.warnings, *_warnings_of_lacking(rows, paths)])
        if not guess:
            yield rows


def _file_set_for(formats: Collection[Format]) -> type[FileSet[Any]]:
    if Format.PARQUET in formats:
        from freshline.source.files.parquet import ParquetFiles

        return ParquetFiles
    return JsonFiles if Format.JSON in formats else InferredFiles


def _wait_unless_emptied(label: str, table: Table, known: Mapping[str, ColumnType]) -> None:
    """A table's only file may be emptied. Among those of a glob, that would go unnoticed."""
    is_alone = table.file and label == table.file.name
    if not (is_alone and known):
        raise Waiting(
            f"{label} is empty: it has not even a header.",
            remedy="The table is loaded by the first run after it is filled"
            + ("." if is_alone else " or removed."),
        )


def _warnings_of_lacking(rows: FileRows, paths: Mapping[Path, str]) -> Iterator[str]:
    lacking = {label: listing(rows.lacking(path)) for path, label in paths.items()}
    for which, absent in _grouped(lacking):
        if absent:
            yield f"The rows of {which} have NULL in {absent}, which only other files have."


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


def _grouped(remarks: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each distinct remark once, with the files that it is about."""
    about: dict[str, list[str]] = {}
    for label, remark in sorted(remarks.items()):
        about.setdefault(remark, []).append(label)
    for remark, files in about.items():
        shown = [*files[:2], count(len(files) - 2, "more file")] if len(files) > 3 else files
        yield listing(shown), remark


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
