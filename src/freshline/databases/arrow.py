"""Arrow types for column types, and what the bulk readers and writers share."""

import contextlib
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from freshline.columns import Column, ColumnType, Kind, fitted_decimal
from freshline.databases.session import UnfitValue
from freshline.folders import needing_temporary_space

_PLAIN = {Kind.BOOLEAN: pa.bool_(), Kind.BINARY: pa.binary(), Kind.DATE: pa.date32()}
_INTEGERS = {8: pa.int8(), 16: pa.int16(), 32: pa.int32(), 64: pa.int64()}
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # 0001-01-01 and 9999-12-31
_TICKS_A_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def arrow_type(column_type: ColumnType) -> pa.DataType:
    unit = "ns" if (column_type.scale or 0) > 6 else "us"
    match column_type.kind:
        case Kind.INTEGER:
            return _INTEGERS[column_type.size or 64]
        case Kind.FLOAT:
            return pa.float32() if column_type.size == 32 else pa.float64()
        case Kind.DECIMAL if column_type.size and column_type.size <= 38:
            return pa.decimal128(column_type.size, column_type.scale or 0)
        case Kind.TIME:
            return pa.time64(unit)
        case Kind.TIMESTAMP:
            return pa.timestamp(unit)
        case Kind.TIMESTAMPTZ:
            return pa.timestamp(unit, "UTC")
    return _PLAIN.get(column_type.kind, pa.string())


def is_text(arrow: pa.DataType) -> bool:
    return arrow in (pa.string(), pa.large_string(), pa.string_view())


def is_binary(arrow: pa.DataType) -> bool:
    return arrow in (pa.binary(), pa.large_binary(), pa.binary_view())


def end_to_end(values: pa.Array) -> memoryview:
    """The bytes of some text or binary values, with nothing between them."""
    _, offsets, data = values.buffers()
    if not len(values) or data is None:
        return memoryview(b"")
    ends = memoryview(offsets).cast("B")[: offsets.size // 4 * 4].cast("i")
    return memoryview(data).cast("B")[ends[values.offset] : ends[values.offset + len(values)]]


def has_far_dates(values: pa.Array) -> bool:
    """Whether dates or timestamps lie outside the years 1 to 9999, or stand for infinity."""
    import pyarrow.compute as pc

    is_date = pa.types.is_date(values.type)
    if not (is_date or pa.types.is_timestamp(values.type)):
        return False
    ticks = 1 if is_date else _TICKS_A_DAY[values.type.unit]
    ends = pc.min_max(values.view(pa.int32() if is_date else pa.int64()))
    low, high = (end.as_py() or 0 for end in ends.values())
    return low // ticks < _FIRST_DAY or high // ticks > _LAST_DAY or max(-low, high) >= 2**63 - 1


def as_hex(values: pa.Array, prefix: str) -> pa.Array:
    spelled = [None if value is None else prefix + value.hex() for value in values.to_pylist()]
    return pa.array(spelled, pa.string())


def _in_utc(values: pa.Array) -> pa.Array:
    """Instants without their zone, which Arrow cannot look up on some versions of Windows."""
    is_zoned = getattr(values.type, "tz", None)
    return values.cast(pa.timestamp(values.type.unit)) if is_zoned else values


def as_text(values: pa.Array, utc: str = "Z") -> pa.Array:
    """A cast to text, in which instants are in UTC and end in `utc`."""
    import pyarrow.compute as pc

    text = _in_utc(values).cast(pa.string())
    return pc.binary_join_element_wise(text, utc, "") if getattr(values.type, "tz", None) else text


def clock_text(values: pa.Array) -> pa.Array:
    """Times or timestamps spelled as a database's cast spells them: no trailing zeros, UTC +00."""
    import pyarrow.compute as pc

    text = as_text(values, "+00")
    return pc.replace_substring_regex(text, r"(?:\.0+|(\.\d*[1-9])0+)(\+00)?$", r"\1\2")


def parsed(values: pa.Array, arrow: pa.DataType) -> pa.Array:
    """A cast that also reads text as a time of day, or as a decimal padded past 38 digits."""
    import pyarrow.compute as pc

    if is_text(values.type) and pa.types.is_decimal(arrow):
        values = pc.replace_substring_regex(values, r"^([^eE]*\.\d+?)0+$", r"\1")
    if is_text(values.type) and pa.types.is_time(arrow):
        dated = pc.binary_join_element_wise("1970-01-01", values.cast(pa.string()), " ")
        values = dated.cast(pa.timestamp(arrow.unit))
    return _cast(values, arrow)


def _cast(values: pa.Array, arrow: pa.DataType) -> pa.Array:
    return (as_text(values) if is_text(arrow) else _in_utc(values)).cast(arrow)


def typed_or_text(values: pa.Array, column_type: ColumnType) -> pa.Array:
    """Text as its Arrow type, or left as it is if Arrow cannot hold one of the values."""
    try:
        return parsed(values, arrow_type(column_type))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return values


def exactly(
    convert: Callable[[pa.Array], pa.Array], values: pa.Array, column: str, why: str
) -> pa.Array:
    """`convert(values)`; if that raises ValueError, an error that names the first bad value."""
    try:
        return convert(values)
    except (ValueError, pa.ArrowNotImplementedError):
        pass
    while len(values) > 1:
        half = len(values) // 2
        try:
            convert(values[:half])
            values = values[half:]
        except (ValueError, pa.ArrowNotImplementedError):
            values = values[:half]
    raise UnfitValue(column, _shown(values), why)


def _shown(value: pa.Array) -> Any:
    return (as_text(value) if pa.types.is_temporal(value.type) else value)[0].as_py()


def one_schema(
    columns: Sequence[Column], batches: Iterator[pa.RecordBatch]
) -> pa.RecordBatchReader:
    """A reader in the types of the first batch, where later ones may have fallen back to text."""
    first = next(batches, None)
    blank = pa.schema([(column.name, arrow_type(column.type)) for column in columns])
    schema = blank if first is None else first.schema

    def conformed() -> Iterator[pa.RecordBatch]:
        if first is not None:
            yield first
        for batch in batches:
            arrays = [_as(values, field) for values, field in zip(batch, schema, strict=True)]
            yield pa.RecordBatch.from_arrays(arrays, schema=schema)

    return pa.RecordBatchReader.from_batches(schema, conformed())


def _as(values: pa.Array, field: pa.Field) -> pa.Array:
    why = "which can be passed on only if the query casts it to text"
    return exactly(lambda part: _cast(part, field.type), values, field.name, why)


@contextlib.contextmanager
def set_aside(batches: Iterable[pa.RecordBatch]) -> Iterator[Iterator[pa.RecordBatch]]:
    """Read to the end into a temporary file, and give the same batches again."""
    with tempfile.TemporaryFile() as file:
        count = 0
        for batch in batches:
            # A stream for each, as their types may differ.
            with needing_temporary_space(), pa.ipc.new_stream(file, batch.schema) as writer:
                writer.write_batch(batch)
            count += 1
        file.seek(0)
        yield (batch for _ in range(count) for batch in pa.ipc.open_stream(file))


class DecimalSizes:
    """Finds the smallest types for decimals that come as text, with no exponent."""

    def __init__(self, columns: Sequence[Column]) -> None:
        # Digits before the point; after it; and after it but for trailing zeros.
        self._digits = dict.fromkeys(columns, (1, 0, 0))
        self._unbounded: set[Column] = set()

    def measured(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        import pyarrow.compute as pc

        for column, so_far in self._digits.items():
            digits = pc.ascii_ltrim(batch.column(column.name), "-0")
            # NaN and Infinity.
            if pc.any(pc.greater_equal(digits, "A")).as_py():
                self._unbounded.add(column)
            length, point = pc.binary_length(digits), pc.find_substring(digits, ".")
            before = pc.if_else(pc.less(point, 0), length, point)
            after = pc.add(before, 1)
            trimmed = pc.binary_length(pc.ascii_rtrim(digits, "0"))
            lengths = before, pc.subtract(length, after), pc.subtract(trimmed, after)
            whole, written, significant = map(
                max, so_far, (pc.max(n).as_py() or 0 for n in lengths)
            )
            self._digits[column] = whole, written, significant
        return batch

    def fitted(self) -> list[Column]:
        return [
            column
            if column in self._unbounded
            else Column(column.name, fitted_decimal("9" * whole, written, significant))
            for column, (whole, written, significant) in self._digits.items()
        ]
