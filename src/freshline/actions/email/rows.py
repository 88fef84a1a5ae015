"""The warehouse's rows as one recipient group may see them."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator, Mapping
from typing import IO, Self

import pyarrow as pa

from freshline.actions.context import ActionContext
from freshline.columns import TEXT, Column
from freshline.config.queries import table_places, without_limit
from freshline.errors import FreshlineError, suggest

Filters = Mapping[str, str]

_ADD_COLUMN = "Add the column, or set filtered: false if every group may see all of it."


class Rows:
    """Answers the queries of one mailing. Filters match exactly, whatever the collation."""

    def __init__(self, context: ActionContext, groups: int) -> None:
        self._context = context
        self._is_shared = groups > 1
        self._spools: dict[str, IO[bytes]] = {}
        self._schemas: dict[str, pa.Schema] = {}
        self._exits = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._exits.enter_context(self._context.warehouse.kept_open())
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    @contextlib.contextmanager
    def read(self, label: str, sql: str, filters: Filters) -> Iterator[pa.RecordBatchReader]:
        """The rows that match every filter. The query must return the filters' columns."""
        sql, kept = self._unlimited(sql, filters)
        with self._shared(sql) as reader, self._matching(label, reader, filters, kept) as matching:
            yield matching

    @contextlib.contextmanager
    def read_summary(
        self, label: str, sql: str, filters: Filters
    ) -> Iterator[pa.RecordBatchReader]:
        """As `read`, but a filter on a column that the query leaves out applies to its tables."""
        inner = {k: v for k, v in filters.items() if find_column(self._schema(sql), k) is None}
        outer = {k: v for k, v in filters.items() if k not in inner}
        sql, kept = self._unlimited(sql, outer)
        opened = self._query(self._on_own_rows(label, sql, inner)) if inner else self._shared(sql)
        with opened as reader, self._matching(label, reader, outer, kept) as matching:
            yield matching

    def _unlimited(self, sql: str, filters: Filters) -> tuple[str, range]:
        """A query's limit must count a group's own rows, so it is applied after the filters."""
        found = without_limit(sql, self._context.warehouse.dialect.name) if filters else None
        return found or (sql, range(sys.maxsize))

    def _query(self, sql: str) -> contextlib.AbstractContextManager[pa.RecordBatchReader]:
        return self._context.warehouse.query(sql, self._context.deadline)

    def _schema(self, sql: str) -> pa.Schema:
        if sql not in self._schemas:
            with self._query(sql) as reader:
                self._schemas[sql] = reader.schema
        return self._schemas[sql]

    def _shared(self, sql: str) -> contextlib.AbstractContextManager[pa.RecordBatchReader]:
        """The query runs once for all groups. Its rows wait on disk, as they may be many."""
        if not self._is_shared:
            return self._query(sql)
        if sql not in self._spools:
            spool = self._exits.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            with self._query(sql) as reader, pa.ipc.new_stream(spool, reader.schema) as writer:
                for batch in reader:
                    self._context.deadline.check()
                    writer.write_batch(batch)
            self._spools[sql] = spool
        self._spools[sql].seek(0)
        return contextlib.nullcontext(pa.ipc.open_stream(self._spools[sql]))

    @contextlib.contextmanager
    def _matching(
        self, label: str, reader: pa.RecordBatchReader, filters: Filters, kept: range
    ) -> Iterator[pa.RecordBatchReader]:
        import pyarrow.compute as pc

        def batches() -> Iterator[pa.RecordBatch]:
            passed = 0
            for batch in reader:
                self._context.deadline.check()
                for index, value in wanted:
                    batch = batch.filter(pc.equal(batch.column(index).cast(value.type), value))
                yield batch[max(0, kept.start - passed) : kept.stop - passed]
                if (passed := passed + batch.num_rows) >= kept.stop:
                    return

        with _explained(label):
            wanted = [_wanted(f"'{label}'", reader.schema, *pair) for pair in filters.items()]
            yield pa.RecordBatchReader.from_batches(reader.schema, batches())

    def _on_own_rows(self, label: str, sql: str, filters: Filters) -> str:
        """The query with each of its tables cut down to the group's rows.

        Every table must have the columns, since nothing tells whose rows the others hold.
        """
        dialect = self._context.warehouse.dialect
        places = table_places(sql, dialect.name)
        if places is None:
            raise FreshlineError(
                f"'{label}' has no column '{next(iter(filters))}' to filter by, and its SQL does "
                "not show all that it reads. No mail was sent.",
                remedy=_ADD_COLUMN,
            )
        for start, end, alias in reversed(places):
            table = sql[start:end]
            schema = self._schema(dialect.limited(f"select * from {table}", 0))
            tests = []
            for pair in filters.items():
                with _explained(label):
                    index, value = _wanted(f"'{label}' reads {table}, which", schema, *pair)
                tests.append(self._test(schema.names[index], value.as_py()))
            own = f"(select * from {table} where {' and '.join(tests)}) {alias}"
            sql = sql[:start] + own + sql[end:]
        return sql

    def _test(self, column: str, value: object) -> str:
        dialect = self._context.warehouse.dialect
        if isinstance(value, str):
            return dialect.same_text(Column(column, TEXT), value)
        # Every database reads '1' as true, and a number or date in quotes as its column's type.
        spelled = str(int(value) if isinstance(value, bool) else value)
        return f"{dialect.quote(column)} = {dialect.text(spelled)}"


def find_column(schema: pa.Schema, field: str) -> int | None:
    """The column that a filter means. Power BI's `Table/Column` stands for its last part."""
    folded = [name.casefold() for name in schema.names]
    for name in (field, field.rpartition("/")[2]):
        if name in schema.names:
            return int(schema.names.index(name))
        if name.casefold() in folded:
            return folded.index(name.casefold())
    return None


def first_rows(reader: pa.RecordBatchReader, most: int) -> pa.Table:
    """Up to one row more than `most`, by which the caller knows that there are too many."""
    batches, rows = [], 0
    for batch in reader:
        batches.append(batch)
        rows += batch.num_rows
        if rows > most:
            break
    return pa.Table.from_batches(batches, reader.schema).slice(0, most + 1)


def without_filter_columns(table: pa.Table, filters: Filters, least: int) -> pa.Table:
    """The columns that are not there just to be filtered by, if at least `least` are left."""
    filtered = {find_column(table.schema, field) for field in filters}
    others = [index for index in range(table.num_columns) if index not in filtered]
    return table.select(others) if len(others) >= least else table


def _wanted(subject: str, schema: pa.Schema, field: str, value: str) -> tuple[int, pa.Scalar]:
    """A filter's column, and its value in that column's type."""
    index = find_column(schema, field)
    if index is None:
        raise FreshlineError(
            f"{subject} has no column '{field}' to filter by.{suggest(field, schema.names)} "
            "No mail was sent.",
            remedy=_ADD_COLUMN,
        )
    kind = schema.field(index).type
    return index, pa.scalar(value).cast(kind.value_type if pa.types.is_dictionary(kind) else kind)


@contextlib.contextmanager
def _explained(label: str) -> Iterator[None]:
    try:
        yield
    except (OverflowError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise FreshlineError(
            f"'{label}' cannot be shown or filtered as it is: {error}. No mail was sent.",
            remedy="Check the filter's value, or cast the column to text in a query.",
        ) from error
