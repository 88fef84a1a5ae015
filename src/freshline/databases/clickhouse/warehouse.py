"""ClickHouse as the warehouse.

A table's copy shares its files, and EXCHANGE TABLES publishes it. In a database with the Replicated
engine, every table is replicated, and the copy reaches each replica before it is exchanged.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from freshline.caching import cached
from freshline.columns import Column
from freshline.databases.clickhouse import rewriting
from freshline.databases.clickhouse.connection import Connection
from freshline.databases.clickhouse.lease import LEASE_SECONDS, Lease
from freshline.databases.clickhouse.session import ClickHouseSession
from freshline.databases.dialect import USERS_QUERY
from freshline.databases.session import Sample, StoredTable
from freshline.databases.swapping import SwappingSession
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.names import BOOKKEEPING_PREFIX, TableName

if TYPE_CHECKING:
    import pyarrow as pa

# For each engine of a database, the engine of its tables.
_ENGINES = {"Atomic": "MergeTree", "Replicated": "ReplicatedMergeTree"}
_COPY = re.compile(rf"{BOOKKEEPING_PREFIX}_[0-9a-f]{{16}}_copy")
_OWN_COLUMNS = ("_fl_", BOOKKEEPING_PREFIX)
_BY_KEY = "sipHash64(assumeNotNull"
_MARK = re.compile(r" ?\[freshline (\w*)\]")


class ClickHouseWarehouseSession(ClickHouseSession, SwappingSession):
    dialect = ClickHouseSession.dialect

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._lease: Lease | None = None
        self._scratches: list[str] = []
        self._keyed: dict[TableName, bool] = {}
        self._engines: dict[str | None, str] = {}

    def execute(self, sql: str) -> int:
        connection = self._connection
        table, rewrite = rewriting.written_by(sql), rewriting.as_rewrite(sql)
        if table and table.schema:
            with self._guarded(table) as lease:
                if rewrite:
                    spare = self.dialect.table(lease.private("spare"))
                    return rewriting.in_partitions(connection, rewrite, spare)
                return connection.execute(sql)
        if rewrite:
            return rewriting.in_scratch(connection, rewrite, f"{BOOKKEEPING_PREFIX}_spare")
        return connection.execute(sql)

    @contextlib.contextmanager
    def _guarded(self, name: TableName) -> Iterator[Lease]:
        """The lease under which to write, so that no rewrite loses another session's rows."""
        if self._lease and name == self._lease.private("copy"):
            yield self._lease
        elif self._lease and self._is_keyed(name):
            self._lease.confirm()
            yield self._lease
        else:
            lease = Lease(
                self._connection, TableName(name.schema, f"statements on {name.name}"), ""
            )
            with contextlib.closing(lease):
                lease.acquire(Deadline(2 * LEASE_SECONDS))
                yield lease

    def _is_keyed(self, name: TableName) -> bool:
        if name not in self._keyed:
            keyed = f"{self._is(name)} and partition_key like '{_BY_KEY}%'"
            self._keyed[name] = bool(self.fetch(f"select 1 from system.tables where {keyed}"))
        return self._keyed[name]

    def execute_script(self, sql: str) -> None:
        self._is_reusable = False
        self._connection.begin_session()
        for statement in _statements(sql):
            self._connection.execute(f"{USERS_QUERY} {statement}")

    def begin_locked(self, name: TableName, holder: str, deadline: Deadline) -> None:
        self._connection.begin_session()
        self._lease = Lease(self._connection, name, holder)
        self._lease.acquire(deadline)

    @property
    def _locked(self) -> Lease:
        assert self._lease, "only after begin_locked"
        return self._lease

    def commit(self) -> None:
        lease, self._lease = self._lease, None
        with contextlib.suppress(FreshlineError):
            while self._scratches:
                self._connection.execute(f"drop table if exists {self._scratches.pop()}")
        self._scratches.clear()
        self._connection.end_session()
        if lease:
            lease.close()

    def reset(self) -> bool:
        self.commit()
        return super().reset()

    def close(self) -> None:
        self.commit()
        super().close()

    def resolve(self, name: TableName) -> TableName:
        if self._lease and _COPY.fullmatch(name.name):
            return self._lease.private("copy")
        return TableName(name.schema or self._connection.database, name.name)

    def locate(self, name: TableName) -> StoredTable:
        name = self.resolve(name)
        found = self.fetch(f"select engine from system.tables where {self._is(name)}")
        if found and found[0][0] != (engine := self._engine(name.schema)):
            # Another would merge rows away, or be exchanged on this server alone.
            raise FreshlineError(
                f"{name} has the engine {found[0][0]}, and a loaded table needs {engine}.",
                remedy="Create it again with that engine, or choose another name with `to`.",
            )
        columns = self._columns(self._is(name, "table"))[name] if found else []
        return StoredTable(name, self.dialect.table(name), columns)

    def _engine(self, schema: str | None) -> str:
        if schema not in self._engines:
            where = f"name = {self.dialect.text(schema or '')}"
            ((engine,),) = self.fetch(f"select any(engine) from system.databases where {where}")
            if engine not in _ENGINES:
                raise FreshlineError(
                    f"The database {schema} has the engine {engine}, so it cannot be a warehouse.",
                    remedy="Use one with the engine Atomic or, on a cluster, Replicated.",
                )
            self._engines[schema] = _ENGINES[engine]
        return self._engines[schema]

    def _is_replicated(self, schema: str | None) -> bool:
        return self._engine(schema) != "MergeTree"

    def create_schema(self, schema: str) -> None:
        if self.fetch(f"select 1 from system.databases where name = {self.dialect.text(schema)}"):
            return
        if self._is_replicated(self._connection.database):
            raise FreshlineError(
                f"There is no database {schema}, and freshline could create it only here.",
                remedy="Create it on every replica, with the engine Replicated.",
            )
        self.execute(f"create database if not exists {self.dialect.quote(schema)}")

    def create_table(
        self, table: StoredTable, columns: Sequence[Column], partitions: str = ""
    ) -> None:
        self.execute(
            f"create table {table.sql} ({', '.join(map(self.dialect.definition, columns))})"
            f" engine = {self._engine(table.name.schema)} {partitions} order by tuple()"
        )

    def create_keyed_table(self, table: StoredTable, columns: Sequence[Column]) -> None:
        # So two loads that each rewrite their own row never replace the same partition.
        key = self.dialect.quote(columns[0].name)
        self.create_table(table, columns, f"partition by {_BY_KEY}({key}))")

    def add_column(self, table: StoredTable, column: Column, value: str | None = None) -> None:
        self.execute(f"alter table {table.sql} add column {self.dialect.definition(column)}")
        if value is not None:
            name = self.dialect.quote(column.name)
            self.execute(f"update {table.sql} set {name} = {self.dialect.text(value)}")

    def retype_column(self, table: StoredTable, column: Column, *, discard: bool) -> None:
        if discard:
            self.execute(f"alter table {table.sql} clear column {self.dialect.quote(column.name)}")
        self.execute(f"alter table {table.sql} modify column {self.dialect.definition(column)}")

    def scratch(self, purpose: str, select: str, indexed: Sequence[str] = ()) -> str:
        name = f"{BOOKKEEPING_PREFIX}_{purpose}"
        columns = ", ".join(
            f"{self.dialect.quote(column)} {_roomy(column, declared)}"
            for column, declared, *_ in self.fetch(f"describe ({select})")
        )
        self.execute(
            f"create temporary table {name} ({columns}) engine = MergeTree order by tuple()"
        )
        self._scratches.append(name)
        self.execute(f"insert into {name} {select}")
        return name

    @cached
    def _years(self) -> tuple[int, int]:
        """Those that its dates can hold. Older servers clamp them to 1900 and 2299."""
        ends = "select toYear(toDate32('0001-01-01')), toYear(toDate32('9999-12-31'))"
        return (1, 9999) if self.fetch(ends) == [(1, 9999)] else (1900, 2299)

    def write(
        self, table: str, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]
    ) -> int:
        from freshline.databases.clickhouse import bulk

        return bulk.write(self._connection, table, columns, batches, self._years)

    def copy_table(self, table: TableName, copy: TableName) -> None:
        live, new = self.qualified(table), self.qualified(copy)
        self._synchronize(table)
        self.execute(f"create table {new} as {live}")
        self.execute(f"alter table {new} attach partition all from {live}")

    def swap(self, table: TableName, copy: TableName, mark: str) -> None:
        live, new, comment = self.qualified(table), self.qualified(copy), self._comment(table)
        marked = f"{_MARK.sub('', comment or '')} [freshline {mark}]".strip()
        self.execute(f"alter table {new} modify comment {self.dialect.text(marked)}")
        self._synchronize(copy)
        self._locked.confirm()
        self.execute(
            f"rename table {new} to {live}"
            if comment is None
            else f"exchange tables {new} and {live}"
        )

    def _synchronize(self, table: TableName) -> None:
        """Wait until every replica has all of a table's rows."""
        schema = self.resolve(table).schema or ""
        if self._is_replicated(schema):
            # A Replicated database is also a cluster of that name.
            cluster = self.dialect.quote(schema)
            self.execute(
                f"system sync replica on cluster {cluster} {self.qualified(table)} lightweight"
            )

    def mark(self, table: TableName) -> str:
        return found[1] if (found := _MARK.search(self._comment(table) or "")) else ""

    def _comment(self, table: TableName) -> str | None:
        found = self.fetch(f"select comment from system.tables where {self._is(table)}")
        return str(found[0][0]) if found else None

    def referrers(self, table: StoredTable) -> dict[str, bool]:
        return {}

    def sample(self, sql: str, limit: int) -> Sample:
        rows = f"{self.dialect.subquery(sql)} q"
        columns, dialect = self.describe(rows), self.dialect
        texts = ", ".join(dialect.as_text(dialect.quote(c.name), c.type) for c in columns)
        found = self.fetch(f"select {texts} from {rows} limit {limit}")
        return Sample(tuple(column.name for column in columns), tuple(found))

    @contextlib.contextmanager
    def query(self, sql: str) -> Iterator[pa.RecordBatchReader]:
        from freshline.databases.arrow import one_schema
        from freshline.databases.clickhouse import bulk

        rows = f"{self.dialect.subquery(sql)} q"
        columns = self.describe(rows)
        with contextlib.closing(
            bulk.read(self._connection, rows, columns, with_bytes=True)
        ) as batches:
            yield one_schema(columns, batches)

    def size(self) -> int:
        total = "select sum(total_bytes) from system.tables where database = currentDatabase()"
        return int(self.fetch(total)[0][0] or 0)


def _roomy(column: str, declared: str) -> str:
    """The type for a scratch column. A literal 0 is a UInt8, and a count cannot be negative."""
    return "Int64" if column.startswith(_OWN_COLUMNS) and "UInt" in declared else declared


def _statements(sql: str) -> Iterator[str]:
    """The HTTP interface takes one at a time."""
    import sqlglot

    try:
        tokens = sqlglot.tokenize(sql, read="clickhouse")
    except sqlglot.errors.TokenError as error:
        raise FreshlineError("The SQL has a quote or a comment that is never closed.") from error
    start = 0
    for is_end, run in itertools.groupby(
        tokens, lambda t: t.token_type is sqlglot.TokenType.SEMICOLON
    ):
        *_, last = run
        if is_end:
            start = last.end + 1
        else:
            yield sql[start : last.end + 1]
