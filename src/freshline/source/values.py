"""What a `BatchSource` gives, as Arrow batches of its declared types. No value is changed."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import CLOCKS, Column, Kind
from freshline.databases.arrow import arrow_type
from freshline.databases.session import UnfitValue
from freshline.errors import FreshlineError
from freshline.source.convert import convert

_DICTS_AT_ONCE = 5_000
_PART_BYTES = 8 << 20
_TEXT_ONLY = (Kind.INTERVAL, Kind.UUID, Kind.JSON)
_UNCHANGING = {type(None), bool, int, float, str, bytes, Decimal, date, datetime, time, UUID}


def typed_batches(given: Iterable[Any], columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
    names = [column.name for column in columns]
    unseen, has_dicts = set(names), False
    for part in parts_of(given):
        if isinstance(part, list):
            unseen -= {name for name in unseen if any(name in row for row in part)}
            has_dicts = True
            arrays = [from_python([row.get(c.name) for row in part], c) for c in columns]
        else:
            _refuse_lacking([name for name in names if name not in part.schema.names])
            arrays = [from_arrow(part[column.name], column) for column in columns]
        yield pa.record_batch(arrays, names=names)
    # Otherwise a field that was renamed at the source would quietly empty its column.
    _refuse_lacking([name for name in names if name in unseen and has_dicts])


def parts_of(given: Iterable[Any]) -> Iterator[Any]:
    """Arrow batches, and lists of dicts, of a few megabytes each."""
    items = (item for part in given for item in _unpacked(part))
    for is_dict, alike in itertools.groupby(items, lambda item: isinstance(item, Mapping)):
        if not is_dict:
            yield from (batch for item in alike for batch in _batches_of(item))
            continue
        rows = map(_copied, alike)
        for first in rows:
            more = min(_DICTS_AT_ONCE, _PART_BYTES // len(repr(first)))
            yield [first, *itertools.islice(rows, more)]


def _copied(value: Any) -> Any:
    """A generator may fill one dict, list or numpy array again and again."""
    if isinstance(value, Mapping):
        if _UNCHANGING.issuperset(map(type, value.values())):
            return dict(value)
        return {name: _copied(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_copied, value))
    return value.copy() if type(value).__name__ == "ndarray" else value


def _unpacked(part: Any) -> Iterable[Any]:
    if isinstance(part, list):
        return part
    if not hasattr(part, "reset_index"):
        return [part]
    # A pandas frame or series. Its index is data, unless that only numbers the rows.
    is_numbering = not any(part.index.names) and (part.empty or part.index.dtype.kind == "i")
    frame = part.to_frame() if part.ndim == 1 else part
    frame = frame.reset_index(drop=is_numbering)
    if not frame.columns.is_unique:
        raise FreshlineError("The source gave two columns of the same name.")
    if not any(dtype.name == "object" for dtype in frame.dtypes):
        return [frame]
    # Arrow would bend such a column's values to the type of the first.
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def _batches_of(item: Any) -> Iterator[pa.RecordBatch]:
    if not hasattr(item, "__arrow_c_stream__"):
        kind = type(item).__name__
        raise FreshlineError(f"The source gave a {kind}, and not dicts or Arrow batches.")
    reader, is_empty = pa.RecordBatchReader.from_stream(item), True
    for batch in reader:
        rows = max(1, len(batch) * _PART_BYTES // max(1, batch.nbytes))
        for start in range(0, len(batch), rows):
            is_empty = False
            yield batch[start : start + rows]
    if is_empty:
        yield pa.RecordBatch.from_pylist([], reader.schema)


def _refuse_lacking(names: list[str]) -> None:
    if names:
        raise FreshlineError(f"The source gave rows without its column {names[0]}.")


def from_arrow(values: pa.Array, column: Column) -> pa.Array:
    kind, given = column.type.kind, values.type
    if pa.types.is_null(given):
        return pa.nulls(len(values), arrow_type(column.type))
    if pa.types.is_dictionary(given):
        return from_arrow(decoded(values), column)
    if kind in _TEXT_ONLY and not (kind is Kind.JSON and pa.types.is_string(given)):
        return from_python(values.to_pylist(), column)
    # Arrow would take a number for microseconds, and a time without a zone for UTC.
    is_zoned = bool(getattr(given, "tz", None))
    is_unlike = pa.types.is_integer(given) or is_zoned != (kind is Kind.TIMESTAMPTZ)
    is_spelled = kind in (*CLOCKS, Kind.DATE) and is_unlike
    return convert(values.cast(pa.string()) if is_spelled else values, column.name, column.type)


def decoded(values: pa.DictionaryArray) -> pa.Array:
    """Arrow cannot take from string views, which are what Polars keeps its categories in."""
    words = values.dictionary
    is_view = pa.types.is_string_view(words.type)
    return (words.cast(pa.string()) if is_view else words).take(values.indices)


def from_python(values: list[Any], column: Column) -> pa.Array:
    """Each Python type by itself, since Arrow would bend the others to the first that it meets."""
    types = set(map(type, values)) - {type(None)}
    if len(types) > 1:
        parts = ([v if type(v) is each else None for v in values] for each in types)
        return pc.coalesce(*(from_python(part, column) for part in parts))
    if column.type.kind not in _TEXT_ONLY and types <= {bool, int, float, str, bytes, date}:
        try:
            return from_arrow(pa.array(values), column)
        except (OverflowError, UnicodeError):
            pass
    spelled = [None if value is None else _spelled(value, column) for value in values]
    return convert(pa.array(spelled, pa.string()), column.name, column.type)


def _spelled(value: Any, column: Column) -> bytes:
    try:
        match column.type.kind, value:
            case Kind.JSON, _:
                return _json(value).encode()
            case Kind.UUID, _:
                return str(UUID(str(value))).encode()
            case Kind.INTERVAL, timedelta():
                return f"{value.days} days {value.seconds}.{value.microseconds:06} seconds".encode()
            case Kind.INTERVAL, str():
                return str(value).encode()
            case kind, str() | int() | float() | Decimal() | date() | time() | UUID() if (
                kind not in (Kind.INTERVAL, Kind.BINARY)
            ):
                return (f"{value:f}" if isinstance(value, Decimal) else str(value)).encode()
    except (ValueError, TypeError):
        pass
    raise UnfitValue(column.name, value, f"which is not a value of type {column.type}")


def _json(value: Any) -> str:
    """As `json.dumps`, which cannot write a Decimal with all of its digits."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_json(str(k))}:{_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_json, value))}]"
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    if isinstance(value, date | time | UUID):
        value = str(value) if isinstance(value, UUID) else value.isoformat()
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
