"""SQLite's rows as Arrow batches. Its driver has no bulk route, so they come as Python objects."""

import sqlite3
from collections.abc import Generator, Sequence
from typing import Any

import pyarrow as pa

from freshline.columns import MOMENTS, Column, Kind
from freshline.databases.arrow import arrow_type, exactly
from freshline.databases.session import BATCH_BYTES, UnfitValue

_MOST_ROWS = 20_000


def batches(cursor: sqlite3.Cursor, columns: Sequence[Column]) -> Generator[pa.RecordBatch]:
    wanted = 64
    while rows := cursor.fetchmany(wanted):
        arrays = list(map(_array, zip(*rows, strict=True), columns))
        batch = pa.RecordBatch.from_arrays(arrays, names=[column.name for column in columns])
        yield batch
        fitting = len(rows) * BATCH_BYTES // (4 * batch.nbytes + 1)
        wanted = max(1, min(fitting, wanted * 8, _MOST_ROWS))


def _array(values: tuple[Any, ...], column: Column) -> pa.Array:
    kind, wanted = column.type.kind, arrow_type(column.type)
    if kind is Kind.BOOLEAN:
        return pa.array(values, pa.int8()).cast(wanted)
    if kind not in (Kind.TEXT, Kind.DECIMAL, *MOMENTS):
        return pa.array(values, wanted)
    if kind is Kind.TEXT and bytes in set(map(type, values)):
        blob = next(value for value in values if isinstance(value, bytes))
        raise UnfitValue(column.name, blob, "a blob among values that are not")
    try:
        text = pa.array(values, pa.string())
    except pa.ArrowTypeError:
        # A float's shortest spelling is the decimal that was stored.
        text = pa.array([None if value is None else str(value) for value in values], pa.string())
    return exactly(
        lambda part: part.cast(wanted), text, column.name, f"which is not a valid {column.type}"
    )
