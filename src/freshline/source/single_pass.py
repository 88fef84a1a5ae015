"""Reading a source once for both its rows and their checksums, where a second query would be slow.

Each row comes with its hash, and with its position in each column that might split the table.
"""

import contextlib
import weakref
from collections.abc import Generator, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import Column, Kind
from freshline.databases.arrow import DecimalSizes, arrow_type, set_aside
from freshline.reporting import Reporter
from freshline.source import tuning
from freshline.source.filters import RowFilter
from freshline.source.ranges import Split
from freshline.source.snapshot import Snapshot
from freshline.source.summary import Summary, totals

_MOST_PENDING_ROWS = 100_000
# The hashes are unsigned, so their sums wrap around as a summary's do.
_TOTALS = pa.schema({"number": pa.int64(), "rows": pa.int64(), "hashes": pa.uint64()})


class RangeTotals:
    """The count and the sum of hashes in each of the narrowest ranges that are few enough."""

    def __init__(self, column: Column | None) -> None:
        self.column, self.bits = column, 0
        self._totals = _TOTALS.empty_table()
        self._pending: list[pa.RecordBatch] = []
        self._pending_rows = 0

    def add(self, positions: pa.Array, hashes: pa.Array) -> None:
        numbers, ones = pc.shift_right(positions, self.bits), pa.repeat(1, len(hashes))
        self._pending.append(pa.record_batch([numbers, ones, hashes], schema=_TOTALS))
        self._pending_rows += len(hashes)
        if self._pending_rows > _MOST_PENDING_ROWS:
            self._add_up()

    def summary(self) -> Summary:
        self._add_up()
        ranges = totals(zip(*self._totals.to_pydict().values(), strict=True))
        return Summary(self.column.name if self.column else None, self.bits, "", 0, ranges)

    def _add_up(self) -> None:
        found = _grouped(
            pa.Table.from_batches([*self._totals.to_batches(), *self._pending], _TOTALS)
        )
        numbers, bits = found["number"].drop_null(), 0
        while self.column and len(numbers) > tuning.wanted_ranges(self.column):
            numbers, bits = pc.unique(pc.shift_right(numbers, 1)), bits + 1
        if bits:
            found = _grouped(found.set_column(0, "number", pc.shift_right(found["number"], bits)))
        self._totals, self._pending, self._pending_rows = found, [], 0
        self.bits += bits


def _grouped(rows: pa.Table) -> pa.Table:
    sums = rows.group_by("number", use_threads=False).aggregate(
        [("rows", "sum"), ("hashes", "sum")]
    )
    return sums.select(["number", "rows_sum", "hashes_sum"]).rename_columns(_TOTALS.names)


class SinglePass:
    """Its rows can be taken once, by `read` or by `read_raw`."""

    def __init__(
        self, source: Snapshot, filters: Sequence[RowFilter], candidates: Sequence[Column]
    ) -> None:
        """`candidates` are the columns by which the rows might be split, the best first."""
        self._source, self._filters, self._candidates = source, filters, candidates
        self._session, self._rows = source.session, source.rows(filters)
        self._columns = source.at_source(source.columns)
        # A position costs the server time for every row, and a key seldom needs a stand-in.
        tried = candidates[:1] if source.primary_key else candidates
        self._totals = [RangeTotals(column) for column in tried] or [RangeTotals(None)]
        self._tried = tried
        self._spooled: Iterator[pa.RecordBatch] | None = None

    def summary(self) -> Summary:
        """After the read: what to store for the next load."""
        made = [column_totals.summary() for column_totals in self._totals]
        return tuning.tuned_summary(self._source, self._candidates, self._filters, made)

    def narrow(self, columns: Sequence[Column], reporter: Reporter) -> list[Column]:
        """As `Session.narrow`. The rows may then wait in a temporary file until they are read."""
        come_as_text = all(arrow_type(column.type) == pa.string() for column in columns)
        # Values that are to be masked may not go on disk.
        if self._source.primary_key or self._source.masked or not come_as_text:
            return self._session.narrow(self._rows, columns)
        sizes, exits = DecimalSizes(columns), contextlib.ExitStack()
        weakref.finalize(self, exits.close)
        with contextlib.closing(self._batches(reporter)) as batches:
            self._spooled = exits.enter_context(set_aside(map(sizes.measured, batches)))
        return sizes.fitted()

    def read(self, reporter: Reporter) -> Generator[pa.RecordBatch]:
        yield from self._spooled or self._batches(reporter)

    def _batches(self, reporter: Reporter) -> Generator[pa.RecordBatch]:
        # A whole number is its own position, which need not be sent a second time.
        asked = [column for column in self._tried if column.type.kind is not Kind.INTEGER]
        found = self._session.read_hashed(self._rows, self._columns, self._sql(asked), reporter)
        with contextlib.closing(found):
            for batch, (hashes, *sent) in found:
                values = dict(zip(self._source.columns, batch.columns, strict=True))
                self._add(hashes, values | dict(zip(asked, sent, strict=True)))
                yield batch

    def read_raw(self, into: Sequence[Column]) -> Generator[tuple[bytes, int]] | None:
        if self._spooled:
            return None
        positions = self._sql(self._tried)
        found = self._session.read_raw_hashed(self._rows, self._columns, positions, into)
        if not found:
            return None

        def chunks() -> Generator[tuple[bytes, int]]:
            with contextlib.closing(found):
                for chunk, arrays in found:
                    if arrays:
                        self._add(arrays[0], dict(zip(self._tried, arrays[1:], strict=True)))
                    yield chunk, len(arrays[0]) if arrays else 0

        return chunks()

    def _sql(self, columns: Sequence[Column]) -> list[str]:
        """For a row's position in each of these columns."""
        return [Split(column, 0).number_sql(self._source.side) for column in columns]

    def _add(self, hashes: pa.Array, positions: dict[Column, pa.Array]) -> None:
        unsigned, nowhere = hashes.view(pa.uint64()), pa.nulls(len(hashes), pa.int64())
        for place, column_totals in enumerate(self._totals):
            column = column_totals.column
            column_totals.add(positions[column] if column else nowhere, unsigned)
            if column_totals.bits:
                # A column with this many values will hardly need another to stand in for it.
                del self._totals[place + 1 :]
