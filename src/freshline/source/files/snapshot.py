"""Which of a table's files are read, and which of their rows are new."""

import contextlib
import shutil
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from freshline.columns import INTEGER, Column
from freshline.config.modes import Identity
from freshline.config.tables import Table
from freshline.databases.arrow import arrow_type
from freshline.errors import FreshlineError
from freshline.folders import temporary_folder
from freshline.source.batches import Batches, batch_snapshot
from freshline.source.contract import LastLoad, SourceContext
from freshline.source.files import guessing
from freshline.source.files import rows as file_rows
from freshline.source.files.finding import reading
from freshline.source.files.inventory import File, Inventory, Status
from freshline.source.files.rows import FileRows
from freshline.source.selection import select_columns
from freshline.source.snapshot import Arrivals, Snapshot

_ORDER = Column("_fl_order", INTEGER)


@contextlib.contextmanager
def file_snapshot(
    inventory: Inventory, context: SourceContext, last: LastLoad
) -> Iterator[Snapshot]:
    table = context.table
    with contextlib.ExitStack() as exits:
        new = inventory.additions() if last.is_mirror and not (table.ready or table.where) else []
        if new and (rows := _open_if_alike(new, context, last, exits)):
            choice = _Choice(new, new, [], new, [])
        else:
            choice = _choose(inventory, table, last)
            is_read_once = len(choice.opened) == 1 and not (choice.split or table.ready)
            rows = exits.enter_context(_open(choice.opened, context, last, may_guess=is_read_once))
        notes = list(rows.notes)
        for warning in rows.warnings:
            context.reporter.warn(warning)

        def snapshot_of(*parts: Batches) -> Snapshot:
            def batches(columns: Sequence[Column]) -> Generator[pa.RecordBatch]:
                for part in parts:
                    yield from part(columns)

            return exits.enter_context(batch_snapshot(rows.columns, batches, context, last))

        tails = {file: _Tail(file, rows, context, exits) for file in choice.split}
        added = [
            tails[file].added if file in tails else partial(_numbered, rows, [file])
            for file in choice.appended
        ]
        withdrawn = [tail.withdrawn for tail in tails.values() if tail.was_cut]
        changed = choice.changed if len(choice.opened) > 1 and last.memory.get("files") else []
        compared = choice.compared or choice.opened
        yield replace(
            snapshot_of(partial(_numbered, rows, compared)),
            notes=notes,
            order=_ORDER if _is_keyed(table) and len(compared) > 1 else None,
            arrivals=Arrivals(
                added=snapshot_of(*added) if added else None,
                withdrawn=snapshot_of(*withdrawn) if withdrawn else None,
                is_all=not choice.compared,
                whole=snapshot_of(rows.batches) if table.ready else None,
            ),
            emptied=[
                file.name
                for file in changed
                if file.status is Status.REWRITTEN and not rows.has_rows(file.version.path)
            ],
            is_rewritten=any(file.status is Status.REWRITTEN for file in choice.changed),
            may_be_outdated=not inventory.outdated().isdisjoint(f.name for f in choice.compared),
            lacking={file.name: rows.lacking(file.version.path) for file in changed},
            memory={"hints": rows.hints},
        )
    if not notes:
        # After a guess, how the file is read is certain only now.
        for note in rows.notes:
            context.reporter.log(note)
        for warning in rows.warnings:
            context.reporter.warn(warning)


def _open(
    files: Sequence[File], context: SourceContext, last: LastLoad, *, may_guess: bool = False
) -> contextlib.AbstractContextManager[FileRows]:
    paths, first = {f.version.path: f.version.label for f in files}, files[0].version
    guessable = first if may_guess and guessing.is_worth_a_guess(first) else None
    hints = last.memory.get("hints", {})
    return file_rows.open_files(
        context.table, paths, last.types, context.deadline, hints, guessable
    )


def _open_if_alike(
    new: Sequence[File], context: SourceContext, last: LastLoad, exits: contextlib.ExitStack
) -> FileRows | None:
    """Just a mirror's new files, if they have its columns and types, and prove nothing new."""
    # Any fault of their own comes up again when all of the files are read.
    with contextlib.ExitStack() as own, contextlib.suppress(FreshlineError):
        rows = own.enter_context(_open(new, context, last))
        loaded, _ = select_columns(rows.columns, context.table, last)
        types = {column.name: column.type for column in loaded}
        if types == last.types and rows.hints == last.memory.get("hints"):
            exits.push(own.pop_all())
            return rows
    return None


class _Choice(NamedTuple):
    changed: list[File]
    opened: list[File]
    compared: list[File]
    """Those whose rows are compared with the table's."""
    appended: list[File]
    """Those whose rows, or the rows that they have gained, are new whatever the table holds."""
    split: list[File]
    """Those in which the rows that were loaded have to be told from the rest."""


def _choose(inventory: Inventory, table: Table, last: LastLoad) -> _Choice:
    files = inventory.in_order_of_arrival() if _is_keyed(table) else inventory.files
    changed = [file for file in files if file.status is not Status.LOADED]
    if not last.keeps_rows or last.is_partial or not last.memory.get("files"):
        return _Choice(changed, files, files, [], [])
    cut = [file for file in changed if file.was_cut_short]
    if table.key:
        # A cut row may have overwritten another file's.
        appended, compared = [], files if cut else changed
    else:
        # Only a row's file tells a second sale from the same sale given again. Where that is not
        # known, identical rows are counted across all files.
        appended = [file for file in changed if file.status is not Status.REWRITTEN]
        compared = files if appended != changed else []
    compared = compared if last.is_trusted else files
    opened = files if table.ready else compared or changed or files[-1:]
    grown = [file for file in appended if file.status is Status.GROWN]
    return _Choice(changed, opened, compared, appended, list(dict.fromkeys([*grown, *cut])))


def _is_keyed(table: Table) -> bool:
    return bool(table.key) and table.policy.identity is not Identity.KEY


def _numbered(
    rows: FileRows, files: Sequence[File], columns: Sequence[Column]
) -> Generator[pa.RecordBatch]:
    """The files' rows, each with its file's place among them if that is asked for."""
    own = [column for column in columns if column != _ORDER]
    for number, file in enumerate(files):
        for batch in rows.batches(own, only=file.version.path):
            if _ORDER in columns:
                places = pa.repeat(pa.scalar(number, pa.int32()), batch.num_rows)
                batch = batch.append_column(_ORDER.name, places)
            yield batch


class _Tail:
    """What a file has gained at its end. What was loaded from it is still there to be read."""

    def __init__(
        self, file: File, rows: FileRows, context: SourceContext, exits: contextlib.ExitStack
    ) -> None:
        self._rows, self._path = rows, file.version.path
        copy = Path(exits.enter_context(temporary_folder()), self._path.name)
        with reading(self._path), shutil.copyfile(self._path, copy).open("r+b") as head:
            head.truncate(file.loaded_bytes)
        types = {column.name: column.type for column in rows.columns}
        table = context.table.model_copy(update={"file": Path(file.version.label)})
        opened = file_rows.open_files(
            table, {copy: file.version.label}, types, context.deadline, rows.hints
        )
        before = exits.enter_context(opened)
        self._start, self._last_row = 0, None
        for batch in before.batches(before.columns):
            self._start += batch.num_rows
            self._last_row = batch[-1:] if batch.num_rows else self._last_row
        self.was_cut = False
        if self._last_row is not None and file.was_cut_short:
            self._start -= 1
            with contextlib.closing(self.added(rows.columns)) as batches:
                now = next(batches, None)
            self.was_cut = now is None or not now[:1].equals(self._old_row(rows.columns))
            self._start += not self.was_cut

    def added(self, columns: Sequence[Column]) -> Generator[pa.RecordBatch]:
        passed = 0
        for batch in self._rows.batches(columns, only=self._path):
            if passed + batch.num_rows > self._start:
                yield batch[max(0, self._start - passed) :]
            passed += batch.num_rows

    def withdrawn(self, columns: Sequence[Column]) -> Generator[pa.RecordBatch]:
        yield self._old_row(columns)

    def _old_row(self, columns: Sequence[Column]) -> pa.RecordBatch:
        row = self._last_row
        assert row is not None
        arrays = [
            (row[c.name] if c.name in row.schema.names else pa.nulls(1)).cast(arrow_type(c.type))
            for c in columns
        ]
        return pa.record_batch(arrays, names=[column.name for column in columns])
