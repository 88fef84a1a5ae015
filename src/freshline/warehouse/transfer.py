"""Moving rows from the source into a warehouse table, by the fastest route that is exact."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from freshline.caching import cached
from freshline.columns import CLOCKS, Column, Kind
from freshline.errors import FreshlineError, RetryableError
from freshline.faultpoints import fault_point
from freshline.source.changes import Read, summary_after
from freshline.wording import count

if TYPE_CHECKING:
    import pyarrow as pa

    from freshline.databases.warehouse_session import WarehouseSession
    from freshline.source.contract import SourceContext
    from freshline.source.snapshot import Snapshot
    from freshline.source.summary import Summary
    from freshline.warehouse.table import Table

T = TypeVar("T")
_MANY_ROWS = 20_000
_FEW_BYTES = 2**20
_SCRATCHES = itertools.count()


class Transfer:
    def __init__(
        self,
        source: Snapshot,
        read: Read,
        context: SourceContext,
        head: int | None = None,
        *,
        is_last: bool = False,
    ) -> None:
        """With `head`, just that many rows of the first batch are moved.

        If this `is_last` of the load's questions to the source, it may `finish` by itself.
        """
        # Without a snapshot, the summary has to wait for the count of rows.
        self._may_finish = is_last and source.session.has_snapshots
        self._source, self._read, self._context, self._head = source, read, context, head
        self._expected = read.expected if source.session.has_snapshots else None
        self.rows_read = 0

    @cached
    def summary(self) -> Summary | None:
        """After the rows have been moved: the source's checksums of them."""
        return summary_after(self._read, self._source, self.rows_read)

    def finish(self) -> None:
        """Ask the source nothing more, so that the next table need not wait for the warehouse."""
        _ = self.summary
        self._source.release()

    def staged(self, table: Table) -> str:
        """Put the rows in a private table with the same types as `table`, and give its name."""
        columns = table.own(self._source.columns)
        names = table.dialect.names(columns)
        if order := self._source.order:
            names += f", 0 as {order.name}"
            columns.append(Column(order.name, table.dialect.storable(order.type)))
        staged = table.scratch("stage", f"select {names} from {table.sql} where 1 = 0")
        self.into(table, staged, columns)
        fault_point("staged")
        return staged

    def into(
        self,
        table: Table,
        name: str,
        columns: Sequence[Column],
        first: Callable[[], None] | None = None,
    ) -> int:
        """Write the rows to `columns`, which match the source's in order, and count them.

        `first` is called before any is written, though some may have been read by then.
        """
        written = self._write(table.session, name, columns, first)
        if written != self.rows_read:
            raise FreshlineError(
                f"{count(self.rows_read)} were read, but the warehouse wrote {written:,}.",
                remedy="Look for a trigger or rule on the table that drops rows.",
            )
        if self._expected not in (None, written):
            raise RetryableError(
                f"The source counted {count(self._expected or 0)} but then sent {written:,}.",
                remedy="If this repeats, its query gives different rows each time that it runs.",
            )
        return written

    def _write(
        self,
        session: WarehouseSession,
        table: str,
        columns: Sequence[Column],
        first: Callable[[], None] | None,
    ) -> int:
        source, reader, reporter = self._source, self._source.session, self._context.reporter
        rows, origins = source.rows(self._read.filters), source.at_source(source.columns)
        is_large = (self._read.expected or 0) >= _MANY_ROWS
        if (
            source.spares
            and is_large
            and not (self._read.filters or self._head or self._read.single_pass)
        ):
            reader.spread_next_read(source.relation, source.spares)
        is_as_read = not (source.overrides or source.masked)
        may_go_raw = reader.raw_format == session.raw_format and is_as_read
        once, chunks = self._read.single_pass, None
        if may_go_raw:
            chunks = once.read_raw(columns) if once else reader.read_raw(rows, origins, columns)
        if first and (reader is session or chunks):
            first()
        if reader is session and source.masked:
            return self._write_masked(session, table, columns, rows)
        if reader is session:
            names, selected = session.dialect.names(columns), session.dialect.names(origins)
            sql = f"{session.dialect.insert_into(table, names)} select {selected} from {rows}"
            self.rows_read = session.execute(sql)
            return self.rows_read
        if chunks:
            with contextlib.closing(chunks):
                return session.write_raw(table, columns, self._counted(self._prefetched(chunks)))
        # A staging table may have the order's column too.
        wanted = [*origins, *filter(None, [source.order])][: len(columns)]
        batches = once.read(reporter) if once else reader.read(rows, wanted, reporter)
        with contextlib.closing(batches):
            taken = (
                (b[: self._head] for b in itertools.islice(batches, 1)) if self._head else batches
            )
            sized = ((self._converted(batch, columns), batch.num_rows) for batch in taken)
            counted = self._counted(self._prefetched(sized))
            if first:
                return session.write_after(first, table, columns, counted)
            return session.write(table, columns, counted)

    def _write_masked(
        self, session: WarehouseSession, table: str, columns: Sequence[Column], rows: str
    ) -> int:
        """A query on the warehouse itself, which does not have the key."""
        from freshline.databases.arrow import set_aside

        origins = self._source.at_source(self._source.columns)
        select = f"select {session.dialect.names(origins)} from {rows}"
        clear = session.scratch(f"clear_{next(_SCRATCHES)}", select)
        batches = session.read(clear, origins, self._context.reporter)
        with set_aside(self._converted(batch, columns) for batch in batches) as masked:
            return session.write(table, columns, self._counted((b, b.num_rows) for b in masked))

    def _prefetched(self, pieces: Iterator[tuple[T, int]]) -> Iterable[tuple[T, int]]:
        """A few rows are all read first, so that the source does not wait on a far warehouse."""
        if not self._may_finish:
            return pieces
        taken, size = [], 0
        for piece, rows in pieces:
            taken.append((piece, rows))
            if (size := size + sys.getsizeof(piece)) > _FEW_BYTES:
                return itertools.chain(iter(taken), pieces)
        self.finish()
        return taken

    def _counted(self, pieces: Iterable[tuple[T, int]]) -> Iterator[T]:
        for piece, rows in pieces:
            self._context.deadline.check()
            self.rows_read += rows
            self._context.reporter.progress(self.rows_read, self._expected)
            yield piece
            fault_point("rows-sent")

    def _converted(self, batch: pa.RecordBatch, stored: Sequence[Column]) -> pa.RecordBatch:
        for index, column in enumerate(self._source.columns):
            wanted = self._source.overrides.get(column.name, column.type)
            if column.name in self._source.masked:
                from freshline.source.masks import masked

                origin = self._source.origins[column.name]
                values = masked(batch.column(index), origin.type, self._context.mask_key)
                batch = batch.set_column(index, column.name, values)
            elif wanted != column.type:
                from freshline.source.convert import convert

                values = convert(batch.column(index), column.name, wanted)
                batch = batch.set_column(index, column.name, values)
            if stored[index].type.kind is Kind.TEXT and wanted.kind in CLOCKS:
                from freshline.databases.arrow import clock_text

                batch = batch.set_column(index, column.name, clock_text(batch.column(index)))
        return batch
