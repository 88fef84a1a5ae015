"""One connection to PostgreSQL, with all that a warehouse needs besides reading."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from freshline.columns import Column, decimal
from freshline.databases.dialect import USERS_QUERY
from freshline.databases.postgres import (
    facts,
    locking,
    retyping,
    rights,
    signatures,
)
from freshline.databases.postgres.connection import Connection
from freshline.databases.postgres.copy import copy_in
from freshline.databases.postgres.dialect import PostgresDialect
from freshline.databases.postgres.facts import Facts, KnownFacts
from freshline.databases.postgres.reading import ReadingSession
from freshline.databases.postgres.snapshot import watching
from freshline.databases.session import Sample, StoredTable
from freshline.databases.warehouse_session import WarehouseSession
from freshline.errors import FreshlineError
from freshline.names import BOOKKEEPING_PREFIX, TableName

if TYPE_CHECKING:
    import pyarrow as pa

    from freshline.deadline import Deadline


class PostgresSession(ReadingSession, WarehouseSession):
    dialect: PostgresDialect

    def __init__(self, connection: Connection, known: KnownFacts) -> None:
        super().__init__(connection)
        self._known = known
        self._created: set[str] = set()
        self._retyped: dict[str, dict[str, int]] = {}
        self._first_snapshot = ""
        self._answers: dict[str, list[tuple[Any, ...]]] = {}
        """To queries that went with the lock. Each is given once, and none after a write."""
        self._childless: set[str] = set()
        self._scratches = itertools.count()

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self._answers.pop(sql) if sql in self._answers else super().fetch(sql)

    def reset(self) -> bool:
        self._created.clear()
        self._retyped.clear()
        self._answers.clear()
        return super().reset()

    def execute(self, sql: str) -> int:
        self._answers.clear()
        holds_users_query = USERS_QUERY in sql
        with watching(self._connection) if holds_users_query else contextlib.nullcontext():
            return max(0, self._run(sql).rowcount)

    def execute_soon(self, sql: str) -> None:
        self._answers.clear()
        self._connection.later(sql)

    def execute_script(self, sql: str) -> None:
        self._reusable = False
        try:
            self._connection.run_script(sql)
        finally:
            self._known.forget()

    @property
    def _facts(self) -> Facts:
        return self._known.get(self._connection)

    def spare_connections(self) -> int:
        return facts.spare_connections(self._connection)

    def begin_locked(self, name: TableName, holder: str, deadline: Deadline) -> None:
        self.begin_load(name, holder, deadline, ())

    def begin_load(
        self, name: TableName, holder: str, deadline: Deadline, queries: Sequence[str]
    ) -> None:
        connection, known = self._connection, self._facts
        # Before the transaction, through which this would shut the table's readers out.
        if known.has_publications:
            rights.allow_deletes(connection, name, name.rejected, prefix=BOOKKEEPING_PREFIX)
        connection.begin("isolation level read committed")
        connection.later("set local work_mem = '64MB'")
        if known.offers_lz4:
            connection.later("set local default_toast_compression = lz4")
        asked = [self._catalogue.place_query(name), *queries]
        [(self._first_snapshot,)], *answers = locking.lock(
            connection, name, holder, deadline, ["select txid_current_snapshot()::text", *asked]
        )
        self._answers = dict(zip(asked, answers, strict=True))

    def commit(self) -> None:
        while self._retyped:
            with self._connection.using() as driver:
                retyping.keep_visible(driver, *self._retyped.popitem())
        self._connection.commit()
        self._created.clear()
        self._answers.clear()

    def resolve(self, name: TableName) -> TableName:
        return TableName(name.schema or self._facts.default_schema, name.name)

    def locate(self, name: TableName) -> StoredTable:
        located = self.resolve(name)
        sql = self.dialect.table(located)
        place = self._catalogue.place(self.fetch(self._catalogue.place_query(located)))
        if not place.is_table:
            raise FreshlineError(
                f"{located} exists in the warehouse but is not a table.",
                remedy="Choose another name with `to`.",
            )
        (self._childless.discard if place.has_children else self._childless.add)(sql)
        return StoredTable(located, sql, place.columns)

    def require_rights(self, name: TableName) -> None:
        rights.require(self._connection, self.resolve(name))

    def create_schema(self, schema: str) -> None:
        # IF NOT EXISTS would demand the right to create schemas even when there is no need.
        if not self._run("select from pg_namespace where nspname = %s", schema).rowcount:
            self._run(f"create schema {self.dialect.quote(schema)}")

    def create_table(self, table: StoredTable, columns: Sequence[Column]) -> None:
        super().create_table(table, columns)
        self._created.add(table.sql)
        if self._facts.has_publications:
            rights.allow_deletes(self._connection, table.name)

    def rename_column(self, table: StoredTable, old: str, new: str) -> bool:
        self.execute(self.dialect.rename_column(table.sql, old, new))
        return True

    def retype_column(self, table: StoredTable, column: Column, *, discard: bool) -> None:
        with self._connection.using() as driver:
            self._retyped.setdefault(table.sql, retyping.storage_of(driver, table.sql))
            with retyping.views_set_aside(driver, table.sql, column.name):
                super().retype_column(table, column, discard=discard)

    def drop_columns(self, table: StoredTable, columns: Sequence[Column]) -> None:
        with self._connection.using() as driver:
            free = [c for c in columns if not retyping.views_on(driver, table.sql, c.name)]
        super().drop_columns(table, free)

    def scratch(self, purpose: str, select: str, indexed: Sequence[str] = ()) -> str:
        name = f"pg_temp.{BOOKKEEPING_PREFIX}_{purpose}"
        self._connection.later(f"create temp table {name} on commit drop as {select}")
        if indexed:
            self._connection.later(f"analyze {name} ({', '.join(indexed)})")
        if USERS_QUERY in select:
            # So that an error is known to be that query's.
            self._connection.flush()
        return name

    @contextlib.contextmanager
    def joining_in_bulk(self) -> Iterator[None]:
        self._connection.later("set local enable_nestloop = off")
        yield
        self._connection.later("set local enable_nestloop to default")

    def row_address(self, table: StoredTable) -> str:
        # Each partition has the same addresses.
        return "ctid" if table.sql in self._childless else ""

    def materialized(self, table: StoredTable, condition: str) -> str:
        # With no index on the table, each use of the condition would be another scan of it.
        if not self.row_address(table):
            return condition
        return _at(self._places(f"select ctid as place from {table.sql} where {condition}"))

    def unmatched(
        self, table: StoredTable, scope: str, staged: str, *parts: Sequence[Column]
    ) -> tuple[str, str]:
        # These hashes cost a third as much as digests, and most rows are usually the same.
        if not self.row_address(table):
            return super().unmatched(table, scope, staged)
        hashes = {f"hash_{n}": self.row_hash(part) for n, part in enumerate(parts) if part}
        select = f"select ctid as place, {', '.join(f'{h} as {n}' for n, h in hashes.items())}"
        places = self._places(
            f"select place, side from (select place, side,"
            f" sum(side) over (partition by {', '.join(hashes)}) as balance from ("
            f"  {select}, 1 as side from {table.sql} where {scope}"
            f"  union all {select}, -1 from {staged}) sides) summed where balance <> 0"
        )
        return _at(f"{places} where side = 1"), _at(f"{places} where side = -1")

    def _places(self, select: str) -> str:
        return self.scratch(f"places_{next(self._scratches)}", select)

    def write(
        self, table: str, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]
    ) -> int:
        return self.write_after(None, table, columns, batches)

    def write_after(
        self,
        first: Callable[[], None] | None,
        table: str,
        columns: Sequence[Column],
        batches: Iterable[pa.RecordBatch],
    ) -> int:
        from freshline.databases.postgres.writing import streams

        with contextlib.closing(streams(batches, columns, first)) as each:
            return sum(self._copy_in(table, columns, form, chunks) for form, chunks in each)

    def write_raw(self, table: str, columns: Sequence[Column], chunks: Iterable[bytes]) -> int:
        return self._copy_in(table, columns, "binary", chunks)

    def _copy_in(
        self, table: str, columns: Sequence[Column], form: str, chunks: Iterable[Any]
    ) -> int:
        options = f"format {form}, freeze {table in self._created}"
        sql = f"copy {table} ({self.dialect.names(columns)}) from stdin ({options})"
        with self._connection.message([sql]) as (text, _):
            return copy_in(self._driver, text, chunks)

    def signature(self, table: StoredTable, condition: str) -> str:
        return signatures.make(self._connection, table.sql, self._first_snapshot)

    def inspect(self, table: StoredTable, condition: str, signature: str) -> tuple[int, bool]:
        return signatures.inspect(self._connection, table.sql, condition, signature)

    def referrers(self, table: StoredTable) -> dict[str, bool]:
        return self._catalogue.referrers(table.sql)

    def vacuum(self, table: StoredTable) -> None:
        self._connection.run_alone(f"vacuum (analyze, skip_locked, truncate false) {table.sql}")

    def sample(self, sql: str, limit: int) -> Sample:
        result = self._run(f"select * from {self.dialect.subquery(sql)} q limit {limit}").pgresult
        assert result
        fields = range(result.nfields)
        values = ((result.get_value(row, i) for i in fields) for row in range(result.ntuples))
        return Sample(
            tuple((result.fname(i) or b"").decode() for i in fields),
            tuple(tuple(None if v is None else v.decode() for v in row) for row in values),
        )

    @contextlib.contextmanager
    def query(self, sql: str) -> Iterator[pa.RecordBatchReader]:
        from freshline.databases.arrow import one_schema

        self._reusable = False
        subquery = self.dialect.subquery(sql)
        described = self.describe(f"{subquery} q")
        # A query may repeat a name, so its columns are selected by their places.
        placed = [Column(f"c{index}", column.type) for index, column in enumerate(described)]
        rows = f"{subquery} q({self.dialect.names(placed)})"
        if unsized := [column for column in placed if column.type == decimal(None, None)]:
            sized = {column.name: column.type for column in self.narrow(rows, unsized)}
            described = [
                Column(column.name, sized.get(place.name, column.type))
                for column, place in zip(described, placed, strict=True)
            ]
        with contextlib.closing(self._batches(rows, placed, described)) as batches:
            yield one_schema(described, batches)

    def size(self) -> int:
        return int(self.fetch("select pg_database_size(current_database())")[0][0])


def _at(places: str) -> str:
    return f"ctid = any(array(select place from {places}))"
