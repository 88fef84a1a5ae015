"""MySQL's rows as Arrow batches.

The driver makes a Python object of each field, so the server joins a row's short values into one
line, which is parsed as CSV. Long values stay fields of their own, where no limit on a function's
result can cut them short.
"""

import contextlib
import operator
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from freshline.columns import MOMENTS, Column, Kind
from freshline.databases.arrow import arrow_type, end_to_end, exactly, has_far_dates, typed_or_text
from freshline.databases.mysql.connection import Connection, RawRow
from freshline.databases.mysql.dialect import (
    NULL_MARK,
    SEPARATOR,
    is_short,
    joined,
    marked,
)
from freshline.databases.mysql.types import is_bit
from freshline.errors import FreshlineError
from freshline.reporting import Reporter
from freshline.wording import count

_ZERO_PART = r"^(0000|\d{4}-00|\d{4}-\d\d-00)"
# Arrow cuts only at ASCII bytes, so those trade places with bytes that no text has.
_DELIMITER, _LINE_END = b"\x1f", b"\xfd"
_OURS, _ARROWS = SEPARATOR + _LINE_END + b"\xfc", _DELIMITER + b"\n\r"
_TRADED = bytes.maketrans(_OURS + _ARROWS, _ARROWS + _OURS)


def read(
    connection: Connection, rows: str, columns: Sequence[Column], reporter: Reporter
) -> Generator[pa.RecordBatch]:
    found = _read(connection, rows, columns, _line(connection, rows, columns), {}, reporter)
    with contextlib.closing(found):
        for batch, _ in found:
            yield batch


def read_hashed(
    connection: Connection,
    rows: str,
    columns: Sequence[Column],
    numbers: Sequence[str],
    reporter: Reporter,
) -> Generator[tuple[pa.RecordBatch, list[pa.Array]]]:
    line = again = _line(connection, rows, columns)
    if line and connection.is_mariadb:
        # Spelling the line is most of the hash's cost. MySQL has deprecated this way to reuse it.
        line, again = f"@freshline := {line}", "@freshline"
    digits = f"concat('0x', {connection.dialect.hash_digits(columns, again)})"
    extras = {digits: pa.uint64()} | dict.fromkeys(map(marked, numbers), pa.int64())
    return _read(connection, rows, columns, line, extras, reporter)


def _line(connection: Connection, rows: str, columns: Sequence[Column]) -> str:
    texts = [column for column in columns if column.type.kind is Kind.TEXT and is_short(column)]
    if not texts:
        return connection.dialect.line(columns)
    asked = ", ".join(f"charset(min({connection.dialect.quote(column.name)}))" for column in texts)
    no_rows = f"select {connection.dialect.names(texts)} from {rows} limit 0"
    found = zip(texts, connection.fetch(f"select {asked} from ({no_rows}) e")[0], strict=True)
    return connection.dialect.line(
        columns, in_utf8={c.name for c, name in found if name.startswith("utf8")}
    )


def _read(
    connection: Connection,
    rows: str,
    columns: Sequence[Column],
    line: str,
    extras: Mapping[str, pa.DataType],
    reporter: Reporter,
) -> Generator[tuple[pa.RecordBatch, list[pa.Array]]]:
    """Batches, each with the values of the `extras`: SQL for numbers to add to the line."""
    in_line = list(filter(is_short, columns))
    apart = [column for column in columns if not is_short(column)]
    names = [column.name for column in (*in_line, *apart)]
    selected = [connection.dialect.quote(column.name) for column in apart]
    if parts := list(filter(None, [line, *extras])):
        selected.append(joined(*parts) if extras else line)
    zeroed: Counter[str] = Counter()
    lists = connection.stream(f"select {', '.join(selected)} from {rows}")
    with contextlib.closing(lists):
        for raw in filter(None, lists):
            parsed = _parsed(raw, in_line, list(extras.values())) if parts else []
            fields = _fields(raw, len(apart))
            values = zip([*parsed[: len(in_line)], *fields], [*in_line, *apart], strict=True)
            batch = pa.record_batch([_typed(*pair, zeroed) for pair in values], names=names)
            yield batch.select([column.name for column in columns]), parsed[len(in_line) :]
    for name, dates in zeroed.items():
        reporter.log(f"Column {name}: {count(dates, 'zero date')} became NULL.")


def as_batches(
    lists: Iterator[list[RawRow]], columns: Sequence[Column]
) -> Iterator[pa.RecordBatch]:
    """The rows of a user's own query, in which each value is a field."""
    for raw in filter(None, lists):
        arrays = [
            _typed(_bits_as_digits(values) if is_bit(column.type) else values, column, Counter())
            for values, column in zip(_fields(raw, len(columns)), columns, strict=True)
        ]
        yield pa.record_batch(arrays, names=[column.name for column in columns])


def _bits_as_digits(values: pa.Array) -> pa.Array:
    digits = [raw and str(int.from_bytes(raw)) for raw in values.to_pylist()]
    return pa.array(digits, pa.string())


def _fields(rows: list[RawRow], how_many: int) -> list[pa.Array]:
    return [
        pa.array(list(map(operator.itemgetter(place), rows)), pa.binary())
        for place in range(how_many)
    ]


def _parsed(
    rows: list[RawRow], columns: Sequence[Column], extras: list[pa.DataType]
) -> list[pa.Array]:
    """The values in the rows' lines."""
    # A blank line comes first, or Arrow would take a leading U+FEFF for a byte-order mark.
    try:
        lines = _LINE_END.join([b"", *map(operator.itemgetter(-1), rows), b""])
    except TypeError:
        raise FreshlineError(
            "The server sent NULL for a row that was too long for it.",
            remedy="Raise the server's max_allowed_packet.",
        ) from None
    data = pa.py_buffer(lines.translate(_TRADED))
    types = list(map(_wire_type, columns))
    arrays = _parse_as(data, [*types, *extras])
    # Arrow takes the year 0000 for a date.
    if not arrays or any(map(has_far_dates, arrays)):
        as_text = [type_ if type_ == pa.binary() else pa.string() for type_ in types]
        arrays = _parse_as(data, [*as_text, *extras])
    if not arrays or len(arrays[0]) != len(rows):
        raise FreshlineError(
            "A column that is declared as UTF-8 holds bytes that are not text.",
            remedy="Repair the value, or read its hex() in `sql`.",
        )
    return [_traded_back(array) if array.type == pa.binary() else array for array in arrays]


def _parse_as(data: pa.Buffer, types: list[pa.DataType]) -> list[pa.Array] | None:
    names = [str(place) for place in range(len(types))]
    try:
        table = pyarrow.csv.read_csv(
            data,
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=1, block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=_DELIMITER.decode(), quote_char=False, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)),
                null_values=[NULL_MARK],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return [column.chunk(0) for column in table.columns]


def _traded_back(text: pa.Array) -> pa.Array:
    data = bytes(end_to_end(text))
    if data.isascii():
        return text.view(pa.string())
    buffers = [*text.buffers()[:2], pa.py_buffer(data.translate(_TRADED))]
    return pa.Array.from_buffers(pa.binary(), len(text), buffers)


def _wire_type(column: Column) -> pa.DataType:
    match column.type.kind:
        case Kind.TIMESTAMPTZ:
            return pa.timestamp("us")
        case Kind.FLOAT:
            return pa.float64()
        case Kind.TEXT:
            return pa.binary()
    return arrow_type(column.type)


def _typed(values: pa.Array, column: Column, zeroed: Counter[str]) -> pa.Array:
    wanted = arrow_type(column.type)
    if values.type == pa.binary() != wanted:
        values = exactly(
            lambda part: part.cast(pa.string()), values, column.name, "which is not text"
        )
    if values.type == pa.string() != wanted:
        if column.type.kind is Kind.TIME:
            return typed_or_text(values, column.type)
        if column.type.kind in MOMENTS:
            values = _without_zero_dates(values, column.name, zeroed)
        why = f"which is not a valid {column.type}"
        values = exactly(lambda part: part.cast(_wire_type(column)), values, column.name, why)
    return values if values.type == wanted else values.cast(wanted)


def _without_zero_dates(text: pa.Array, column: str, zeroed: Counter[str]) -> pa.Array:
    is_zero = pc.match_substring_regex(text, _ZERO_PART)
    if is_zero.true_count:
        zeroed[column] += is_zero.true_count
    return pc.if_else(is_zero, None, text)
