"""Columns and types for rows that come without them. No value is changed to fit a type.

Each part of the rows is kept in the types that its values have. Once all parts are in, a column
gets a type that holds every one of its values.
"""

import contextlib
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from freshline import columns as types
from freshline.columns import CLOCKS, Column, ColumnType, Kind, common_type, parse_type
from freshline.config.tables import Table
from freshline.databases.arrow import exactly
from freshline.databases.session import UnfitValue
from freshline.errors import FreshlineError, Waiting
from freshline.source.arrow_values import cast_to, column_type_of
from freshline.source.batches import Batches, BatchSpool, in_time
from freshline.source.contract import LastLoad, SourceContext
from freshline.source.files.nested import as_json
from freshline.source.selection import is_among, may_be_used
from freshline.source.values import decoded, from_arrow, from_python, parts_of

MAX_COLUMNS = 2_000

_LABELLED = {b"freshline": b"labelled"}
# A subclass comes before its base.
_PYTHON_TYPES: list[tuple[Any, ColumnType]] = [
    (bool, types.BOOLEAN),
    (int, types.BIGINT),
    (float, types.DOUBLE),
    (str, types.TEXT),
    (bytes, types.BINARY),
    (datetime, types.TIMESTAMP),
    (date, types.DATE),
    (time, types.TIME),
    (timedelta, types.INTERVAL),
    (UUID, types.UUID),
    (Decimal, types.decimal(None, None)),
    (Mapping | list | tuple, types.JSON),
]
_Typed = tuple[ColumnType, pa.Array]


def labelled(part: list[dict[str, Any]] | pa.RecordBatch) -> pa.RecordBatch:
    """The same values, in a field for each column and type. A field's metadata has that type."""
    given: list[tuple[str, Any]]
    if isinstance(part, list):
        names = dict.fromkeys(itertools.chain.from_iterable(part))
        _check_count(len(names))
        given = [(str(name), [row.get(name) for row in part]) for name in names]
    elif part.schema.metadata == _LABELLED:
        return part
    else:
        given = list(zip(part.schema.names, part.columns, strict=True))
    if len(dict(given)) < len(given):
        raise FreshlineError("The source gave two columns of the same name.")
    if any(not name for name, _ in given):
        raise FreshlineError(
            "The source gave a column with no name.", remedy="Give it one, or leave it out there."
        )
    # Rows are counted by their fields, and a row of empty dicts has none.
    fields, arrays = [pa.field("", pa.null())], [pa.nulls(len(part))]
    for name, values in given:
        for label, array in _labels(name, values):
            fields.append(pa.field(name, array.type, metadata=label))
            arrays.append(array)
    return pa.record_batch(arrays, schema=pa.schema(fields, _LABELLED))


def _labels(name: str, values: list[Any] | pa.Array) -> list[tuple[dict[str, str], pa.Array]]:
    try:
        found = _of_python(name, values) if isinstance(values, list) else _of_arrow(name, values)
    except UnfitValue as unfit:
        # It matters only if the column is loaded.
        return [({"unfit": unfit.message}, pa.nulls(len(values)))]
    origin = {"python": ""} if isinstance(values, list) else {}
    labels = [({"type": str(type_), **origin}, array) for type_, array in found]
    return labels or [({}, pa.nulls(len(values)))]


def _of_python(name: str, values: list[Any]) -> list[_Typed]:
    classes = set(map(type, values)) - {type(None)}
    if any(issubclass(c, Enum) or c.__module__.startswith(("numpy", "pandas")) for c in classes):
        values = list(map(_plain, values))
        classes = set(map(type, values)) - {type(None)}
    found = []
    for each in sorted(classes, key=str):
        own = [v if type(v) is each else None for v in values] if len(classes) > 1 else values
        type_ = next((t for base, t in _PYTHON_TYPES if issubclass(each, base)), None)
        if type_ is None:
            value = next(v for v in own if v is not None)
            raise UnfitValue(name, value, f"which is a {each.__name__} and has no column type")
        found += [(t, from_python(some, Column(name, t))) for t, some in _sized(type_, own)]
    return found


def _plain(value: Any) -> Any:
    """An enum's value, numpy's numbers as Python's, and pandas' missing values as None."""
    if isinstance(value, Enum):
        return value.value
    kind = type(value)
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    # numpy would give a time in nanoseconds as a bare number.
    return value.tolist() if kind.__module__ == "numpy" and value.dtype.kind not in "mM" else value


def _sized(type_: ColumnType, values: list[Any]) -> list[tuple[ColumnType, list[Any]]]:
    """The types of values of one class, where the class does not tell all."""
    present = [value for value in values if value is not None]
    if type_.kind is Kind.INTEGER and (largest := max(max(present), -min(present) - 1)) >= 2**63:
        return [(types.decimal(Decimal(largest + 1).adjusted() + 1, 0), values)]
    if type_.kind is Kind.DECIMAL and all(value.is_finite() for value in present):
        scale = max(0, *(-value.as_tuple().exponent for value in present))
        whole = max(1, max(map(Decimal.adjusted, present)) + 1)
        return [(types.decimal(whole + scale, scale), values)]
    if type_.kind is not Kind.TIMESTAMP:
        return [(type_, values)]
    scale = 9 if any(getattr(value, "nanosecond", 0) for value in present) else 6
    zoned = [None if v is None or v.utcoffset() is None else v for v in values]
    naive = [v if z is None else None for v, z in zip(values, zoned, strict=True)]
    both = ((Kind.TIMESTAMP, naive), (Kind.TIMESTAMPTZ, zoned))
    return [(ColumnType(kind, scale=scale), some) for kind, some in both if any(some)]


def _of_arrow(name: str, values: pa.Array) -> list[_Typed]:
    if pa.types.is_null(values.type):
        return []
    if pa.types.is_dictionary(values.type):
        values = decoded(values)
    if (type_ := column_type_of(values.type)) is None:
        raise UnfitValue(name, values[:1].to_pylist(), f"whose type {values.type} is not loaded")
    if type_.kind in CLOCKS:
        # Nanoseconds are often declared and seldom used.
        with contextlib.suppress(pa.ArrowInvalid):
            return [(usual := replace(type_, scale=6), cast_to(values, usual))]
    why = f"which is not exactly a value of type {type_}"
    return [(type_, exactly(lambda some: cast_to(some, type_), values, name, why))]


def _check_count(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise FreshlineError(
            f"The rows have over {MAX_COLUMNS:,} different keys, and each would be a column.",
            remedy="Give a dict for each row, with the names of the columns as its keys.",
        )


@dataclass
class _Seen:
    types: set[ColumnType] = field(default_factory=set)
    is_beyond_doubles: bool = False
    is_declared: bool = True

    def add(self, label: Mapping[bytes, bytes], values: pa.Array) -> None:
        self.types.add(type_ := parse_type(label[b"type"].decode()))
        self.is_declared &= b"python" not in label
        if type_.kind is Kind.INTEGER:
            ends = (abs(end.as_py() or 0) for end in pc.min_max(values).values())
            self.is_beyond_doubles |= max(ends) > 2**53

    def decide(self, known: ColumnType | None) -> ColumnType:
        if not self.types:
            return known or types.UNDECIDED
        found = functools.reduce(self._both, sorted(self.types, key=str))
        # A date that was a timestamp before has lost something, which the loader must see.
        if known and found.kind is not Kind.DATE and self._both(known, found).kind is not Kind.TEXT:
            found = self._both(known, found)
        if found.kind is Kind.DECIMAL and found.size and not self.is_declared:
            # With room to grow, so that the next larger value does not alter the table.
            return replace(found, size=max(18, found.size))
        return found

    def _both(self, a: ColumnType, b: ColumnType) -> ColumnType:
        kinds = {a.kind, b.kind}
        if Kind.JSON in kinds:
            return types.JSON
        if kinds == {Kind.INTEGER, Kind.FLOAT} and not self.is_beyond_doubles:
            return types.DOUBLE
        return common_type(a, b) or types.TEXT


@contextlib.contextmanager
def inferred(
    given: Iterable[Any], context: SourceContext, last: LastLoad
) -> Iterator[tuple[list[Column], Batches]]:
    table = context.table
    is_used = functools.cache(lambda name: may_be_used(name, table))
    seen: dict[str, _Seen] = {}
    with contextlib.closing(BatchSpool()) as spool:
        for batch in map(labelled, parts_of(in_time(given, context.deadline))):
            places = [0]
            for place, each in itertools.islice(enumerate(batch.schema), 1, None):
                column, label = seen.setdefault(each.name, _Seen()), each.metadata
                if not (label and is_used(each.name)):
                    continue
                if unfit := label.get(b"unfit"):
                    remedy = "Correct the value at the source, or `exclude` the column."
                    raise FreshlineError(unfit.decode(), remedy=remedy)
                column.add(label, batch.column(place))
                places.append(place)
            _check_count(len(seen))
            spool.add(batch.select(places))
        seen |= {name: _Seen() for name in _unseen(seen, table, last)}
        if not seen:
            raise Waiting(
                "The source gave no rows, so the table's columns are not known.",
                remedy="Run again when it has some, or give each column a type under `columns`.",
            )
        known, read = types.decided(last.types), spool.reader(_converted)
        columns = []
        for name, found in seen.items():
            asked = [t for n, t in table.column_types.items() if is_among(name, [n], table)]
            typed = Column(name, asked[0] if asked else found.decide(known.get(name)))
            is_cursor = table.cursor and is_among(name, [table.cursor], table)
            columns.append(_as_cursor(typed, read) if is_cursor else typed)
        yield columns, read


def _unseen(seen: Collection[str], table: Table, last: LastLoad) -> list[str]:
    """The columns to keep, empty, though no row has them. Any other has been lost or renamed."""
    if not last.types:
        return [] if seen else table.chosen_columns or [*table.column_types]
    # A few new rows, or none, need not show every column.
    is_sample = not seen or last.since is not None
    absent = (name for name in last.types if name not in seen)
    return [name for name in absent if is_sample or is_among(name, table.column_types, table)]


def _as_cursor(column: Column, read: Batches) -> Column:
    """A cursor that is text may spell dates, as it does in most web services' rows."""
    for type_ in types.DATE, types.TIMESTAMP, types.TIMESTAMPTZ:
        with contextlib.suppress(UnfitValue):
            dated = Column(column.name, type_)
            if column.type == types.TEXT and sum(batch.num_rows for batch in read([dated])):
                return dated
    return column


def _converted(values: pa.Array, column: Column, label: Mapping[bytes, bytes]) -> pa.Array:
    own, wanted = parse_type(label[b"type"].decode()), column.type
    if own == wanted:
        return values
    if wanted.kind is Kind.JSON and own.kind is not Kind.JSON:
        return as_json(values)
    if own.kind is Kind.BINARY and values.null_count < len(values):
        raise UnfitValue(
            column.name, values.drop_null()[0].as_py(), f"which is not a valid {wanted}"
        )
    return from_arrow(values, column)
