"""Running a view or a query once, for its rows, their checksums and the sizes of their numbers.

Each row comes with its hash, and with its position in each column that might split the table.
"""

from __future__ import annotations

import contextlib
import secrets
import weakref
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from freshline.columns import BIGINT, Column, decimal
from freshline.source.filters import RowFilter
from freshline.source.ranges import Split
from freshline.source.snapshot import Snapshot
from freshline.source.summary import Summary, totals
from freshline.source.tuning import wanted_ranges

if TYPE_CHECKING:
    import pyarrow as pa

    from freshline.reporting import Reporter

# One sum holds both the count of rows, above this bit, and the total of their signed hashes.
_COUNT_BIT = 128


class RangeTotals:
    """Totals for the narrowest ranges of a column that are not too many."""

    def __init__(self, column: Column | None, null: int) -> None:
        """The position `null` stands for the range None."""
        self._column, self._null = column, null
        self._unplaced = 0
        self._sums: defaultdict[int, int] = defaultdict(int)
        self.bits = 0

    def add(self, positions: Iterable[int], hashes: Iterable[int]) -> None:
        sums, bits, null, one = self._sums, self.bits, self._null, 1 << _COUNT_BIT
        for position, row_hash in zip(positions, hashes, strict=True):
            if position == null:
                self._unplaced += one + row_hash
            else:
                sums[position >> bits] += one + row_hash
        while self._column and len(self._sums) > wanted_ranges(self._column):
            finer, self._sums = self._sums, defaultdict(int)
            for number, total in finer.items():
                self._sums[number >> 1] += total
            self.bits += 1

    def summary(self) -> Summary:
        half = 1 << (_COUNT_BIT - 1)
        sums = [(None, self._unplaced), *self._sums.items()]
        ranges = totals((number, (total + half) >> _COUNT_BIT, total) for number, total in sums)
        return Summary(self._column.name if self._column else None, self.bits, "", 0, ranges)


class SinglePass:
    """Its rows can be taken once, by `read` or by `read_raw`."""

    def __init__(
        self, source: Snapshot, filters: Sequence[RowFilter], candidates: Sequence[Column]
    ) -> None:
        self._session, dialect = source.session, source.session.dialect
        self._columns = source.at_source(source.columns)
        # No row has this number, so it can mark where a row begins, and stand for NULL.
        self._mark = mark = 2**62 + secrets.randbits(62)
        self._totals = [RangeTotals(column, mark) for column in candidates] or [
            RangeTotals(None, mark)
        ]
        positions = [
            f"coalesce({Split(c, 0).number_sql(source.side)}, {mark})" for c in candidates
        ] or [str(mark)]
        values = [str(mark), self._session.row_hash(self._columns), *positions]
        self._extras = [Column(f"_fl_{place}", BIGINT) for place in range(len(values))]
        named = ", ".join(f"{v} as {c.name}" for v, c in zip(values, self._extras, strict=True))
        once = dialect.evaluated_once(
            f"select {dialect.names(self._columns)} from {source.rows(filters)}"
        )
        self._rows = f"(select {named}, v.* from ({once}) v) w where 1 = 1"
        self._spooled: Iterator[pa.RecordBatch] | None = None

    def summaries(self) -> list[Summary]:
        """After the read: one for each of the first few candidates."""
        return [column_totals.summary() for column_totals in self._totals]

    def narrow(self, columns: Sequence[Column], reporter: Reporter) -> list[Column]:
        """As `Session.narrow`. The rows then wait in a temporary file until they are read."""
        from freshline.databases.arrow import DecimalSizes, set_aside

        # With no size they come as text, spelled as the source spells them.
        self._columns = [
            Column(c.name, decimal(None, None)) if c in columns else c for c in self._columns
        ]
        sizes, exits = DecimalSizes(columns), contextlib.ExitStack()
        weakref.finalize(self, exits.close)
        with contextlib.closing(self._live(reporter)) as batches:
            self._spooled = exits.enter_context(set_aside(map(sizes.measured, batches)))
        return sizes.fitted()

    def read(self, reporter: Reporter) -> Generator[pa.RecordBatch]:
        yield from self._spooled or self._live(reporter)

    def _live(self, reporter: Reporter) -> Generator[pa.RecordBatch]:
        from freshline.databases.arrow import integers

        extras = self._extras[1:]
        batches = self._session.read(self._rows, [*extras, *self._columns], reporter)
        with contextlib.closing(batches):
            for batch in batches:
                self._add(*map(integers, batch.columns[: len(extras)]))
                yield batch.select(range(len(extras), batch.num_columns))

    def read_raw(self, into: Sequence[Column]) -> Generator[tuple[bytes, int]] | None:
        session, extras = self._session, self._extras
        if self._spooled:
            return None
        stored = session.describe(self._rows)[: len(extras)]
        chunks = session.read_raw(self._rows, [*stored, *self._columns], [*stored, *into])

        def without_extras(chunks: Generator[tuple[bytes, int]]) -> Generator[tuple[bytes, int]]:
            with contextlib.closing(chunks):
                for chunk, rows in chunks:
                    rest, numbers = session.split_raw(chunk, self._mark, len(extras), len(into))
                    if numbers:
                        self._add(*numbers)
                    yield rest, rows

        return chunks and without_extras(chunks)

    def _add(self, hashes: Sequence[int], *positions: Sequence[int]) -> None:
        for place, column_totals in enumerate(self._totals):
            column_totals.add(positions[place], hashes)
            if column_totals.bits:
                # A column with this many values will hardly need another to stand in for it.
                del self._totals[place + 1 :]
