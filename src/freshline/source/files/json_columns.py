"""JSON records as typed columns. A value keeps its JSON type, and only ISO dates are inferred."""

import contextlib
import itertools
import json
import operator
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import (
    DATE,
    JSON,
    MOMENTS,
    TEXT,
    UNDECIDED,
    Column,
    ColumnType,
    Kind,
)
from freshline.databases.arrow import arrow_type
from freshline.databases.overlap import read_ahead
from freshline.errors import FreshlineError, Waiting
from freshline.source.batches import batch_snapshot
from freshline.source.contract import LastLoad, SourceContext
from freshline.source.files.decoding import TextFile
from freshline.source.files.file_set import FileSet
from freshline.source.files.formats import JSON_LINES_SUFFIXES, Format, is_gzipped, suffix_of
from freshline.source.files.grid import Cells, Place, shown
from freshline.source.files.inferred import with_nulls
from freshline.source.files.json_lines import Columns
from freshline.source.files.json_text import MAX_DEPTH, Number, file_records, spelled
from freshline.source.files.json_values import Values
from freshline.source.files.names import folded
from freshline.source.files.spool import Spool
from freshline.source.snapshot import Snapshot

MAX_FIELDS = 2_000
_NULL = type(None)


@dataclass
class JsonFile:
    label: str
    description = "JSON"
    fields: dict[str, Values] = field(default_factory=dict)
    block_rows: list[int] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """Its columns, and those that a record need not have."""
    optional: set[str] = field(default_factory=set)

    @property
    def has_rows(self) -> bool:
        return bool(self.block_rows)

    def batches(self, columns: Sequence[Column]) -> Iterator[list[pa.Array]]:
        for block, rows in enumerate(self.block_rows):
            yield [
                values.typed(block, column.type)
                if (values := self.fields.get(column.name)) and block in values.blocks
                else pa.nulls(rows, arrow_type(column.type))
                for column in columns
            ]


class JsonFiles(FileSet[JsonFile]):
    def open(self, path: Path, kind: Format, label: str) -> JsonFile:
        text = TextFile(path, label, is_gzipped(path), self._table.encoding)
        is_lines = suffix_of(path) in JSON_LINES_SUFFIXES
        with contextlib.closing(text.blocks()) as pieces:
            records = file_records(pieces, label, self._table.rows, is_lines=is_lines)
            with contextlib.closing(read_ahead(records, 1)) as batches:
                return self.add(label, batches)

    def add(self, label: str, batches: Iterable[list[Any] | Columns]) -> JsonFile:
        """`batches` are lists of records as `json_text` gives them, each small enough to hold."""
        file, total = JsonFile(label), 0
        fields: dict[str, Values] = {}
        for records in filter(None, batches):
            self._deadline.check()
            place = _place(label, total)
            by_key = records.fields if isinstance(records, Columns) else _by_key(records, place)
            for key, given in by_key.items():
                values = fields.get(key) or fields.setdefault(key, Values(self._spool))
                self._add_field(values, key, given, records, len(file.block_rows), place)
            if len(fields) > MAX_FIELDS:
                raise _too_many_fields(label)
            file.block_rows.append(len(records))
            total += len(records)
        name_of = self.names.of_keys(fields)
        for key, values in fields.items():
            if values.fault and self.names.is_used(name_of[key]):
                raise values.fault
            if values.present < total:
                file.optional.add(name_of[key])
            file.names.append(name_of[key])
            if self.names.is_used(name_of[key]):
                file.fields[name_of[key]] = values
        self._files.append(file)
        return file

    def _add_field(
        self,
        values: Values,
        key: str,
        given: Any,
        records: list[Any] | Columns,
        block: int,
        place: Place,
    ) -> None:
        if isinstance(records, Columns):
            (cells, kinds), present = given, len(records)
        else:
            kinds = set(map(type, given))
            present = sum(key in record for record in records) if _NULL in kinds else len(records)
            kinds.discard(_NULL)
            try:
                cells = _cells(given, kinds)
            except (UnicodeError, RecursionError):
                values.fault = values.fault or _unreadable(given, key, place)
                return
        values.present += present
        cells = with_nulls(cells, self._table.null_values)
        if str in kinds and cells.are_all_stored:
            kinds.remove(str)
        if cells.text.null_count < len(cells):
            values.add(block, cells, kinds, place)

    def finish(self, hints: dict[str, str]) -> list[Column]:
        """A field that some records have left out, now or before, may be absent from a whole file.

        Any other that is absent has been lost or renamed, which the load must see.
        """
        optional = set(json.loads(hints.get("optional", "[]")))
        optional.update(*(file.optional for file in self._files))
        names = dict.fromkeys(name for file in self._files for name in file.names)
        if names:
            names |= dict.fromkeys(name for name in self._known if name in optional)
            hints["optional"] = json.dumps([name for name in names if name in optional])
        for file in self._files:
            file.names = [n for n in names if n in file.names or n in optional]
        if not (names or self._known):
            raise Waiting(
                f"{self._files[0].label} has no records, so its columns are not known.",
                remedy="The table is loaded by the first run after it has some.",
            )
        return [Column(name, self._decide(name)) for name in names]

    def _decide(self, name: str) -> ColumnType:
        known, declared = self._known_types.get(name), self._declared.get(folded(name))
        parts = [file.fields[name] for file in self._files if name in file.fields]
        parts = [part for part in parts if part.blocks]
        if not self.names.is_used(name):
            return TEXT
        if not parts:
            return declared or known or (DATE if self.names.is_cursor(name) else UNDECIDED)
        expected = declared or known
        if expected and expected.kind in (Kind.TEXT, Kind.JSON):
            return JSON if expected.kind is Kind.JSON else TEXT
        if declared:
            types = [part.read_as(name, declared, self._table) for part in parts]
            return types[0]
        kinds = set().union(*(part.kinds for part in parts))
        if kinds & {dict, list}:
            return JSON
        if len(kinds) == 1 and (type_ := Values.common_type(parts, known)):
            return type_
        if kinds != {str}:
            what = "values of several types" if len(kinds) > 1 else "numbers that no type can hold"
            self.warnings.append(f"Column {name} has {what}, so it is read as text.")
        elif known and known.kind in MOMENTS:
            odd = next((part.odd_text for part in parts if part.odd_text), "")
            self.warnings.append(f"Column {name} cannot be read as {known}, as before. {odd}")
        return TEXT


@contextlib.contextmanager
def records_snapshot(
    batches: Iterable[list[Any]], label: str, context: SourceContext, last: LastLoad
) -> Iterator[Snapshot]:
    """Records from elsewhere than a file, typed as a file's are. The memory has their `hints`."""
    table, hints = context.table, dict(last.memory.get("hints", {}))
    with contextlib.closing(Spool()) as spool:
        files = JsonFiles(table, last.types, spool, context.deadline)
        file = files.add(label, batches)
        columns = files.finish(hints) or [Column(*column) for column in last.types.items()]
        for warning in files.warnings:
            context.reporter.warn(warning)

        def read(wanted: Sequence[Column]) -> Generator[pa.RecordBatch]:
            for arrays in file.batches(wanted):
                yield pa.record_batch(arrays, names=[column.name for column in wanted])

        with batch_snapshot(columns, read, context, last) as snapshot:
            yield replace(snapshot, memory={"hints": hints})


def _place(label: str, before: int) -> Place:
    return lambda row: f"{label}, record {before + row + 1:,}"


def _by_key(records: list[Any], place: Place) -> dict[str, list[Any]]:
    keys = list(_keys(records, place))
    if keys[1:] and sum(map(len, records)) == len(keys) * len(records):
        # Each record is visited once, which is far kinder to the processor's cache.
        values = list(itertools.chain.from_iterable(map(operator.itemgetter(*keys), records)))
        return {key: values[start :: len(keys)] for start, key in enumerate(keys)}
    return {key: [record.get(key) for record in records] for key in keys}


def _keys(records: list[Any], place: Place) -> Iterable[str]:
    if set(map(type, records)) != {dict}:
        row = next(row for row, record in enumerate(records) if type(record) is not dict)
        what = "a list" if type(records[row]) is list else shown(spelled(records[row]))
        raise FreshlineError(
            f"{place(row)} is not an object with named fields: it is {what}.",
            remedy='Have each record written like {"id": 1}, or name another list in `rows`.',
        )
    keys = dict.fromkeys(itertools.chain.from_iterable(records))
    if len(keys) > MAX_FIELDS:
        raise _too_many_fields(place(0))
    return keys


def _too_many_fields(where: str) -> FreshlineError:
    return FreshlineError(
        f"{where}: the records have over {MAX_FIELDS:,} different fields.",
        remedy="Have it written as a list of records that share their fields' names.",
    )


def _cells(given: list[Any], kinds: set[type]) -> Cells:
    """Strings as they are, and all else as JSON, which is marked as `stored`."""
    if kinds == {bool}:
        text = pa.array(given, pa.bool_()).cast(pa.string())
    elif kinds <= {str, Number}:
        text = pa.array(given, pa.string())
    else:
        text = pa.array([v if v is None or isinstance(v, str) else spelled(v) for v in given])
    if kinds == {str}:
        return Cells(text)
    if str not in kinds:
        return Cells(text, pc.is_valid(text))
    return Cells(text, pa.array([v is not None and type(v) is not str for v in given]))


def _unreadable(given: list[Any], key: str, place: Place) -> FreshlineError:
    for row, value in enumerate(given):
        try:
            spelled(value).encode()
        except (UnicodeError, RecursionError) as error:
            is_text = isinstance(error, UnicodeError)
            what = "has half a character" if is_text else f"is nested over {MAX_DEPTH} deep"
            return FreshlineError(
                f"{place(row)}: the value in column {key} {what}.",
                remedy=f"Correct the value, or leave the column out with exclude: [{key}]",
            )
    raise AssertionError
