"""Rows that come with their hash and some other numbers, as leading columns of the same COPY."""

import array
import contextlib
import re
import secrets
import struct
from collections.abc import Generator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import BIGINT, Column
from freshline.databases.arrow import end_to_end
from freshline.databases.postgres.dialect import NATIVE, PostgresDialect

# The planner takes it for dear to pass rows between workers, though hashing them costs far more.
IN_PARALLEL = "set local parallel_tuple_cost = 0"
_BIGINT = replace(BIGINT, native=f"{NATIVE}bigint")
# In COPY's binary format: the length, and the value.
_FIELD_BYTES = 4 + 8
# A chunk has too few rows to be worth the calls into Arrow.
_ROWS_AT_ONCE = 20_000


def leading(
    rows: str, columns: Sequence[Column], numbers: Sequence[str]
) -> tuple[str, list[Column]]:
    """The same rows with a column for each of the `numbers`, and those columns."""
    added = [Column(f"_fl_{place}", _BIGINT) for place in range(len(numbers))]
    named = ", ".join(f"{sql} as {c.name}" for sql, c in zip(numbers, added, strict=True))
    # Without the offset, a view's values would be computed again wherever they are used.
    # Only in quotes is it a constant early enough for the planner to keep the work parallel.
    once = f"select {PostgresDialect().names(columns)} from {rows} offset '0'"
    return f"(select {named}, v.* from ({once}) v) w where 1 = 1", added


class MarkedRows:
    """Takes leading numbers off rows in the binary format, without parsing their other values."""

    def __init__(self, numbers: Sequence[str], others: int) -> None:
        # No row has this number, so it can mark where a row begins, and stand for NULL.
        self._mark = mark = 2**62 + secrets.randbits(62)
        self.selected = [str(mark), *(f"coalesce({sql}, {mark})" for sql in numbers)]
        self._width = _FIELD_BYTES * len(numbers)
        # A row is its count of values, and then each value after its length.
        start = struct.pack(">hiq", len(self.selected) + others, 8, mark)
        self._start = re.compile(b"(?s)%b(.{%d})" % (re.escape(start), self._width))
        self._new_start = struct.pack(">h", others)

    def split(
        self, chunks: Generator[tuple[bytes, int]]
    ) -> Generator[tuple[bytes, list[pa.Array]]]:
        """The chunks without the numbers. Now and then, those of the rows so far come with one."""
        taken: list[bytes] = []
        with contextlib.closing(chunks):
            for chunk, _ in chunks:
                pieces = self._start.split(chunk)
                taken += pieces[1::2]
                is_due = len(taken) > _ROWS_AT_ONCE
                yield self._new_start.join(pieces[::2]), self._numbers(taken) if is_due else []
                taken = [] if is_due else taken
        yield b"", self._numbers(taken)

    def _numbers(self, taken: list[bytes]) -> list[pa.Array]:
        fields = pa.array(taken, pa.binary())
        ends = range(_FIELD_BYTES, self._width + 1, _FIELD_BYTES)
        return [self._integers(pc.binary_slice(fields, end - 8, end)) for end in ends]

    def _integers(self, big_endian: pa.Array) -> pa.Array:
        swapped = array.array("q", bytes(end_to_end(big_endian)))
        swapped.byteswap()
        values = pa.Array.from_buffers(pa.int64(), len(swapped), [None, pa.py_buffer(swapped)])
        return pc.if_else(pc.equal(values, self._mark), None, values)
