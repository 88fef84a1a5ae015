"""One connection to MySQL or MariaDB, with all that a warehouse needs besides reading."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from freshline.columns import Column
from freshline.databases.dialect import USERS_QUERY
from freshline.databases.mysql import catalogue, definitions
from freshline.databases.mysql.connection import UTC, Connection
from freshline.databases.mysql.dialect import MySqlDialect
from freshline.databases.mysql.drafts import Draft, SideDraft
from freshline.databases.mysql.faults import Refused
from freshline.databases.mysql.source import SourceSession
from freshline.databases.mysql.types import (
    as_shown,
    as_stored,
    python_value,
    result_columns,
)
from freshline.databases.session import Sample, StoredTable
from freshline.databases.warehouse_session import WarehouseSession
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.names import BOOKKEEPING_PREFIX, TableName

if TYPE_CHECKING:
    import pyarrow as pa


T = TypeVar("T")


class MySqlSession(SourceSession, WarehouseSession):
    dialect: MySqlDialect

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._draft: Draft | None = None
        self._sides: dict[TableName, SideDraft] = {}
        self._scratches: set[str] = set()
        self._reads_committed = False

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self._in_its_zone(self._connection.fetch, sql)

    def execute(self, sql: str) -> int:
        return self._in_its_zone(self._connection.execute, sql)

    def _in_its_zone(self, run: Callable[[str], T], sql: str) -> T:
        """A load is in UTC, where every instant has its own spelling, but for a user's query."""
        if not (self._draft and USERS_QUERY in sql):
            return run(sql)
        self._connection.set_zone(self._connection.zone)
        result = run(sql)
        self._connection.set_zone(UTC)
        return result

    def execute_script(self, sql: str) -> None:
        self._reusable = False
        self._connection.execute_script(sql)
        self.execute("commit")

    def begin_locked(self, name: TableName, holder: str, deadline: Deadline) -> None:
        table_lock, holder_lock = (
            f"'freshline {hashlib.sha256(repr(key).encode()).hexdigest()[:40]}'"
            for key in (name, (name, holder))
        )
        both = f"select if(get_lock({table_lock}, 0), 1 + ifnull(get_lock({holder_lock}, 0), 0), 0)"
        while not self.fetch(both)[0][0]:
            if holder and (earlier := self.fetch(f"select is_used_lock({holder_lock})")[0][0]):
                # It may have just ended, or belong to another login.
                with contextlib.suppress(Refused):
                    self.execute(f"kill {earlier}")
            deadline.sleep(0.05)
        self._draft = Draft(self._connection, name)
        self._draft.recover()
        if not self._reads_committed:
            self.execute("set session transaction isolation level read committed")
            self._reads_committed = True
        # Without autocommit, a new transaction follows each statement that commits by itself.
        self._connection.set_zone(UTC, "autocommit = 0")

    def begin_load(
        self, name: TableName, holder: str, deadline: Deadline, queries: Sequence[str]
    ) -> None:
        self.begin_locked(name, holder, deadline)
        columns = catalogue.columns_query(self.dialect.table(name))
        self._connection.prefetch([*queries, catalogue.engine_query(name), columns])

    def spare_connections(self) -> int:
        return catalogue.spare_connections(self._connection)

    def commit(self) -> None:
        sides, self._sides = self._sides.values(), {}
        self._locked.publish()
        for side in sides:
            side.published()
        # The rows are live, so nothing after this may fail the step.
        try:
            self._release()
        except FreshlineError:
            self._reusable = False

    @property
    def _locked(self) -> Draft:
        assert self._draft, "only in a transaction that begin_locked began"
        return self._draft

    def _draft_of(self, table: StoredTable) -> Draft:
        if table.name == self._locked.name:
            return self._locked
        return self._sides.setdefault(table.name, SideDraft(self._connection, table.name))

    def _release(self) -> None:
        self._draft = None
        if self._scratches:
            self.execute(f"drop temporary table if exists {', '.join(self._scratches)}")
            self._scratches.clear()
        released = "@released = release_all_locks()"
        self._connection.set_zone(self._connection.zone, "autocommit = 1", released)

    def reset(self) -> bool:
        try:
            if self._draft:
                self._draft.discard()
                while self._sides:
                    self._sides.popitem()[1].discard()
                self._release()
        except FreshlineError:
            return False
        return super().reset()

    def close(self) -> None:
        draft = self._draft
        cleared = not draft or (not self._connection.is_busy and self.reset())
        self._connection.close()
        if draft and draft.stand_in and not cleared:
            self._clear_up_after(draft.name)

    def _clear_up_after(self, name: TableName) -> None:
        """Drop the draft that an interrupted connection left, or leave that to the next load."""
        deadline = Deadline(3)
        with contextlib.suppress(FreshlineError):
            other = Connection(self._connection.url, self._connection.access, deadline)
            with contextlib.closing(other):
                MySqlSession(other).begin_locked(name, "", deadline)

    def describe(self, rows: str) -> list[Column]:
        if self._draft:
            # INSERT ... SELECT copies what the query shows.
            return list(map(as_shown, self._columns_of(rows)))
        return super().describe(rows)

    def resolve(self, name: TableName) -> TableName:
        if not (database := self._connection.url.database):
            raise FreshlineError(
                "The warehouse's URL names no database.",
                remedy="Write it like mysql://user@host/name.",
            )
        parts = (name.schema or database, name.name)
        return TableName(*(p.lower() if self._connection.folds_table_names else p for p in parts))

    def locate(self, name: TableName) -> StoredTable:
        actual = located = self.resolve(name)
        dropped: Sequence[str] = ()
        if self._draft and self._draft.name == located:
            self._draft.fill()
            actual, dropped = self._draft.stand_in or located, self._draft.dropped
        elif located in self._sides:
            dropped = self._sides[located].dropped
        sql, engine = self.dialect.table(actual), catalogue.engine(self._connection, actual)
        if engine is None:
            return StoredTable(located, sql, [])
        if engine not in catalogue.TRANSACTIONAL:
            raise FreshlineError(
                f"{located} exists in the warehouse but is "
                + (f"a {engine} table, which cannot roll back." if engine else "not a table."),
                remedy=f"{'Convert it to InnoDB, or choose' if engine else 'Choose'} "
                "another name with `to`.",
            )
        columns = catalogue.columns(self._connection, sql, writable=True)
        return StoredTable(located, sql, [as_stored(c) for c in columns if c.name not in dropped])

    def require_rights(self, name: TableName) -> None:
        catalogue.require_rights(self._connection, self.resolve(name))

    def create_schema(self, schema: str) -> None:
        named = f"schema_name = {self.dialect.text(schema)}"
        if not self.fetch(f"select 1 from information_schema.schemata where {named}"):
            self.execute(f"create database if not exists {self.dialect.quote(schema)}")

    def create_table(self, table: StoredTable, columns: Sequence[Column]) -> None:
        definitions.create_table(self._connection, self._draft_of(table), columns)

    def create_key(self, table: StoredTable, column: Column) -> None:
        definitions.create_key(self._connection, self._locked, column)

    def add_column(self, table: StoredTable, column: Column, value: str | None = None) -> None:
        definitions.add_column(self._connection, self._draft_of(table), column, value)

    def retype_column(self, table: StoredTable, column: Column, *, discard: bool) -> None:
        draft = self._draft_of(table)
        definitions.retype_column(self._connection, draft, table, column, discard=discard)

    def drop_columns(self, table: StoredTable, columns: Sequence[Column]) -> None:
        # The server would drop one that a view selects, and leave the view broken.
        views = self.fetch(
            "select view_definition from information_schema.views"
            f" where locate({self.dialect.text(self.dialect.table(table.name))}, view_definition)"
        )
        quote = self.dialect.quote
        if free := [c.name for c in columns if not any(quote(c.name) in sql for (sql,) in views)]:
            self._draft_of(table).drop(free)

    def redirected(self, sql: str) -> str:
        return self._locked.redirected(sql, self._connection.url.database)

    def scratch(self, purpose: str, select: str, indexed: Sequence[str] = ()) -> str:
        name = self.qualified(TableName(None, f"{BOOKKEEPING_PREFIX}_{purpose}"))
        if name in self._scratches:
            self.execute(f"drop temporary table {name}")
        self._scratches.add(name)
        layout = definitions.scratch_layout(self._connection, indexed)
        create = f"create temporary table {name} {layout} as {select}"
        definitions.however_wide(self._connection, lambda: self.execute(create))
        return name

    def write(
        self, table: str, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]
    ) -> int:
        from freshline.databases.mysql import writing

        return writing.write(self._connection, table, columns, batches)

    def fingerprint(self, table: StoredTable, condition: str) -> tuple[int, str]:
        # The second CRC, of the first's digits, keeps edits in two rows from cancelling out.
        count, checksums = self.fetch(
            f"select count(*), sum(crc32(crc32({self.dialect.serialized(table.columns)})))"
            f" from {table.sql} where {condition}"
        )[0]
        return count, f"{len(table.columns)} {checksums}"

    def inspect(self, table: StoredTable, condition: str, signature: str) -> tuple[int, bool]:
        # A load that added a column and was then killed has left it there, empty.
        width = signature.partition(" ")[0]
        signed = table.columns[: int(width)] if width.isdecimal() else table.columns
        return super().inspect(replace(table, columns=signed), condition, signature)

    def referrers(self, table: StoredTable) -> dict[str, bool]:
        return catalogue.referrers(self._connection, table.name)

    def vacuum(self, table: StoredTable) -> None:
        self.fetch(f"analyze table {self.dialect.table(table.name)}")

    def sample(self, sql: str, limit: int) -> Sample:
        select = f"select * from {self.dialect.subquery(sql)} q limit {limit}"
        result = self._in_its_zone(self._connection.result, select)
        values = (map(python_value, row, result.fields) for row in result.rows)
        return Sample(
            tuple(field.name for field in result.fields),
            tuple(tuple(None if v is None else str(v) for v in row) for row in values),
        )

    @contextlib.contextmanager
    def query(self, sql: str) -> Iterator[pa.RecordBatchReader]:
        from freshline.databases.arrow import one_schema
        from freshline.databases.mysql import reading

        self._reusable = False
        # A statement that commits by itself would escape a transaction that is read-only.
        self.execute("set session transaction read only")
        # It is run as it is, since the server ignores ORDER BY in a subquery.
        with contextlib.closing(self._connection.stream(sql)) as lists:
            next(lists)
            columns = list(map(as_shown, result_columns(self._connection.fields)))
            if not columns:
                raise FreshlineError("Only a single query that reads is allowed here.")
            yield one_schema(columns, reading.as_batches(lists, columns))

    def size(self) -> int:
        if not self._connection.is_mariadb:
            # MySQL would give sizes that it measured up to a day ago.
            self.execute("set information_schema_stats_expiry = 0")
        (total,), *_ = self.fetch(
            "select sum(data_length + index_length) from information_schema.tables"
            " where table_schema = database()"
        )
        return int(total or 0)
