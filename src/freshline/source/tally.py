"""A summary that is added up from the rows as they are read, where a pass of its own is dear."""

from collections.abc import Generator, Sequence
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import Column, Kind
from freshline.reporting import Reporter
from freshline.source import tuning
from freshline.source.filters import RowFilter
from freshline.source.snapshot import Snapshot
from freshline.source.summary import Summary, totals

_MOST_PENDING_ROWS = 500_000
_SCHEMA = pa.schema({"number": pa.int64(), "rows": pa.int64(), "hashes": pa.uint64()})


class Tally:
    def __init__(
        self, source: Snapshot, candidates: Sequence[Column], filters: Sequence[RowFilter]
    ) -> None:
        self._source, self._candidates, self._filters = source, candidates, filters
        self._split = tuning.first_split(source, candidates[0], filters)
        self._parts: list[pa.RecordBatch] = []

    def read(self, reporter: Reporter) -> Generator[pa.RecordBatch]:
        source, pending = self._source, 0
        column, bits = self._split.column, self._split.bits
        # A whole number is its own position, which need not be sent a second time.
        asked = [] if column.type.kind is Kind.INTEGER else [self._split.number_sql(source.side)]
        rows = source.rows(self._filters)
        with closing(source.session.read_hashed(rows, source.columns, asked, reporter)) as read:
            for batch, hashes, sent in read:
                numbers = sent[0] if sent else pc.shift_right(batch[column.name], bits)
                ones = pa.repeat(1, batch.num_rows)
                self._parts.append(pa.record_batch([numbers, ones, hashes], schema=_SCHEMA))
                pending += batch.num_rows
                if pending > _MOST_PENDING_ROWS:
                    self._parts, pending = self._added_up().to_batches(), 0
                yield batch

    def summary(self) -> Summary:
        """After the read: the same as `tuning.tuned_summary` would have given before it."""
        sums = (column.to_pylist() for column in self._added_up().columns)
        ranges = totals(zip(*sums, strict=True))
        column, bits, epoch = self._split.column, self._split.bits, self._source.relation.epoch
        first = Summary(column.name, bits, epoch, 0, ranges)
        return tuning.tuned_summary(self._source, self._candidates, self._filters, first)

    def _added_up(self) -> pa.Table:
        """The hashes are unsigned, so their sums wrap around just as a summary's do."""
        grouped = pa.Table.from_batches(self._parts, _SCHEMA).group_by("number", use_threads=False)
        sums = grouped.aggregate([("rows", "sum"), ("hashes", "sum")])
        return sums.select(["number", "rows_sum", "hashes_sum"]).rename_columns(_SCHEMA.names)
