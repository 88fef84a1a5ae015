"""Moving rows from the source into a warehouse table, by the fastest route that is exact."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from freshline.columns import CLOCKS, Column, Kind
from freshline.errors import FreshlineError, PassingError
from freshline.faultpoints import fault_point
from freshline.wording import count

if TYPE_CHECKING:
    import pyarrow as pa

    from freshline.databases.session import WarehouseSession
    from freshline.load.request import LoadRequest
    from freshline.source.filters import RowFilter
    from freshline.source.snapshot import Snapshot
    from freshline.source.tally import Tally

T = TypeVar("T")


class Transfer:
    def __init__(
        self,
        source: Snapshot,
        filters: Sequence[RowFilter],
        expected: int | None,
        request: LoadRequest,
        tally: Tally | None = None,
    ) -> None:
        """A `tally` has been made for the same filters."""
        self._tally = tally
        self._source = source
        self._rows = source.rows(filters)
        self._expected = expected
        self._request = request
        self.rows_read = 0
        self.outline = ""
        """Of the rows read, if they came from files."""

    def into(
        self,
        session: WarehouseSession,
        table: str,
        columns: Sequence[Column],
        first: Callable[[], None] | None = None,
    ) -> int:
        """Write the rows to `columns`, which match the source's in order, and count them.

        `first` is called before any is written, though some may have been read by then.
        """
        written = self._write(session, table, columns, first)
        if written != self.rows_read:
            raise FreshlineError(
                f"{count(self.rows_read)} were read, but the warehouse wrote {written:,}.",
                remedy="Look for a trigger or rule on the table that drops rows.",
            )
        if self._expected not in (None, written):
            raise PassingError(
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
        source, reader = self._source, self._source.session
        may_go_raw = reader.raw_format == session.raw_format and not source.overrides
        chunks = reader.read_raw(self._rows, source.columns, columns) if may_go_raw else None
        if first and (reader is session or chunks):
            first()
        if reader is session:
            names, selected = session.dialect.names(columns), session.dialect.names(source.columns)
            sql = f"{session.dialect.insert_into(table, names)} select {selected} from {self._rows}"
            self.rows_read = session.execute(sql)
            return self.rows_read
        if chunks:
            with contextlib.closing(chunks):
                return session.write_raw(table, columns, self._counted(chunks))
        reporter, tally = self._request.reporter, self._tally
        batches = (
            tally.read(reporter) if tally else reader.read(self._rows, source.columns, reporter)
        )
        if not source.is_live:
            batches = self._outlined(batches)
        with contextlib.closing(batches):
            sized = ((self._converted(batch, columns), batch.num_rows) for batch in batches)
            if first:
                return session.write_after(first, table, columns, self._counted(sized))
            return session.write(table, columns, self._counted(sized))

    def _outlined(self, batches: Generator[pa.RecordBatch]) -> Generator[pa.RecordBatch]:
        from freshline.load.outline import Outline

        outline = Outline()
        with contextlib.closing(batches):
            for batch in batches:
                outline.add(batch)
                yield batch
        self.outline = str(outline)

    def _counted(self, pieces: Iterable[tuple[T, int]]) -> Iterator[T]:
        for piece, rows in pieces:
            self._request.deadline.check()
            self.rows_read += rows
            self._request.reporter.progress(self.rows_read, self._expected)
            yield piece
            fault_point("rows-sent")

    def _converted(self, batch: pa.RecordBatch, stored: Sequence[Column]) -> pa.RecordBatch:
        for index, column in enumerate(self._source.columns):
            wanted = self._source.overrides.get(column.name, column.type)
            if wanted != column.type:
                from freshline.load.convert import convert

                values = convert(batch.column(index), column.name, wanted)
                batch = batch.set_column(index, column.name, values)
            if stored[index].type.kind is Kind.TEXT and wanted.kind in CLOCKS:
                from freshline.databases.arrow import clock_text

                batch = batch.set_column(index, column.name, clock_text(batch.column(index)))
        return batch


def stage(
    transfer: Transfer,
    session: WarehouseSession,
    table: str,
    columns: Sequence[Column],
    purpose: str = "stage",
) -> str:
    """Put the rows in a private table with the same types as `table`, and give its name."""
    names = session.dialect.names(columns)
    staged = session.scratch(purpose, f"select {names} from {table} where 1 = 0")
    transfer.into(session, staged, columns)
    fault_point("staged")
    return staged
