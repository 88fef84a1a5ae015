"""MySQL's rows as Arrow batches.

The driver makes a Python object of each field, so the server joins a row's numbers and dates into
one line of CSV. Text and binary values stay fields of their own: they need no escaping there, and
no limit on a function's result can cut them short.
"""

import contextlib
from collections import Counter
from collections.abc import Generator, Iterator, Sequence

import pyarrow as pa
import pyarrow.csv

from freshline.columns import MOMENTS, Column, Kind
from freshline.databases.arrow import arrow_type, exactly, typed_or_text
from freshline.databases.mysql.connection import Connection, RawRow
from freshline.databases.mysql.dialect import BYTE_COMMA, STRINGS, MySqlDialect
from freshline.databases.mysql.types import is_bit
from freshline.reporting import Reporter
from freshline.wording import count

_DIALECT = MySqlDialect()
_ZERO_PART = r"^(0000|\d{4}-00|\d{4}-\d\d-00)"


def read(
    connection: Connection, rows: str, columns: Sequence[Column], reporter: Reporter
) -> Generator[pa.RecordBatch]:
    apart = [column for column in columns if column.type.kind in STRINGS]
    joined = [column for column in columns if column not in apart]
    selected = [_DIALECT.quote(column.name) for column in apart]
    if joined:
        values = (f"ifnull({_DIALECT.spelled_exactly(column)}, '')" for column in joined)
        selected.append(f"concat_ws({BYTE_COMMA}, {', '.join(values)}, x'0a')")
    zeroed: Counter[str] = Counter()
    lists = connection.stream(f"select {', '.join(selected)} from {rows}")
    with contextlib.closing(lists):
        for raw in filter(None, lists):
            fields = _transposed(raw)
            arrays = _parsed(fields.pop(), joined, zeroed) if joined else []
            arrays += [_typed(*pair, zeroed) for pair in zip(fields, apart, strict=True)]
            names = [column.name for column in (*joined, *apart)]
            yield pa.record_batch(arrays, names=names).select([c.name for c in columns])
    for name, dates in zeroed.items():
        reporter.log(f"Column {name}: {count(dates, 'zero date')} became NULL.")


def as_batches(
    lists: Iterator[list[RawRow]], columns: Sequence[Column]
) -> Iterator[pa.RecordBatch]:
    """The rows of a user's own query, in which each value is a field."""
    for raw in filter(None, lists):
        arrays = [
            _typed(_bits_as_digits(values) if is_bit(column.type) else values, column, Counter())
            for values, column in zip(_transposed(raw), columns, strict=True)
        ]
        yield pa.record_batch(arrays, names=[column.name for column in columns])


def _bits_as_digits(values: pa.Array) -> pa.Array:
    digits = [raw and str(int.from_bytes(raw)) for raw in values.to_pylist()]
    return pa.array(digits, pa.string())


def _transposed(rows: list[RawRow]) -> list[pa.Array]:
    fields = [(str(place), pa.binary()) for place in range(len(rows[0]))]
    return list(pa.array(rows, pa.struct(fields)).flatten())


def _parsed(lines: pa.Array, columns: Sequence[Column], zeroed: Counter[str]) -> list[pa.Array]:
    data = lines.buffers()[2][: lines.total_values_length]
    wire_types = [_wire_type(column) for column in columns]
    arrays = None
    # Arrow takes the year 0000 for a date.
    if b"0000-" not in data.to_pybytes():
        with contextlib.suppress(pa.ArrowInvalid):
            arrays = _parse_as(data, wire_types)
    arrays = arrays or _parse_as(data, [pa.string()] * len(columns))
    return [_typed(*pair, zeroed) for pair in zip(arrays, columns, strict=True)]


def _parse_as(data: pa.Buffer, types: list[pa.DataType]) -> list[pa.Array]:
    names = [str(place) for place in range(len(types))]
    table = pyarrow.csv.read_csv(
        data,
        # The line break follows a separator, which makes one more column.
        pyarrow.csv.ReadOptions(
            column_names=[*names, "end"], block_size=len(data) + 1, use_threads=False
        ),
        pyarrow.csv.ParseOptions(quote_char=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)),
            include_columns=names,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    return [column.chunk(0) for column in table.columns]


def _wire_type(column: Column) -> pa.DataType:
    if column.type.kind is Kind.TIMESTAMPTZ:
        return pa.timestamp("us")
    return pa.float64() if column.type.kind is Kind.FLOAT else arrow_type(column.type)


def _typed(values: pa.Array, column: Column, zeroed: Counter[str]) -> pa.Array:
    wanted = arrow_type(column.type)
    if values.type == pa.binary() != wanted:
        values = exactly(lambda v: v.cast(pa.string()), values, column.name, "which is not text")
    if values.type == pa.string() != wanted:
        if column.type.kind is Kind.TIME:
            return typed_or_text(values, column.type)
        if column.type.kind in MOMENTS:
            values = _without_zero_dates(values, column.name, zeroed)
        why = f"which is no {column.type}"
        values = exactly(lambda part: part.cast(_wire_type(column)), values, column.name, why)
    return values if values.type == wanted else values.cast(wanted)


def _without_zero_dates(text: pa.Array, column: str, zeroed: Counter[str]) -> pa.Array:
    import pyarrow.compute as pc

    is_zero = pc.match_substring_regex(text, _ZERO_PART)
    if is_zero.true_count:
        zeroed[column] += is_zero.true_count
    return pc.if_else(is_zero, None, text)
