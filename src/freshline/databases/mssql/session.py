"""One connection to SQL Server."""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from freshline.columns import CLOCKS, MOMENTS, TEXT, Column, ColumnType, Kind, common_type
from freshline.databases.mssql import catalogue, queries
from freshline.databases.mssql.connection import Connection, NoSnapshot
from freshline.databases.mssql.dialect import SqlServerDialect
from freshline.databases.mssql.types import INCOMPARABLE, is_opaque, native_name
from freshline.databases.session import CatalogueEntry, Relation, Sample, StoredTable
from freshline.databases.warehouse_session import WarehouseSession
from freshline.errors import FreshlineError
from freshline.names import BOOKKEEPING_PREFIX, TableName

if TYPE_CHECKING:
    import pyarrow as pa

    from freshline.deadline import Deadline
    from freshline.reporting import Reporter

_FACTS = """
    select schema_name(), snapshot_isolation_state, case when N'a' = N'A' then 1 else 0 end,
           convert(int, collationproperty('Latin1_General_100_BIN2_UTF8', 'CodePage'))
    from sys.databases where name = db_name()
"""
_ROLL_BACK = "if @@trancount > 0 rollback transaction"
_START_AFRESH = f"{_ROLL_BACK}; set transaction isolation level read committed"
_END_OF_BATCH = re.compile(r"^[ \t]*go[ \t]*(?:--.*)?\r?$", re.IGNORECASE | re.MULTILINE)
_COUNTING = re.compile(r"^select count\(\*\)")
_SCRATCH = f"#{BOOKKEEPING_PREFIX}_"


class SqlServerSession(WarehouseSession):
    dialect: SqlServerDialect

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        schema, snapshots, ignores_case, utf8 = connection.fetch(_FACTS)[0]
        self._default_schema = connection.url.options.get("schema") or schema or "dbo"
        self.has_snapshots = self._allows_snapshots = snapshots == 1
        self._snapshot_is_due = False
        self.dialect = SqlServerDialect(has_utf8=bool(utf8), ignores_name_case=bool(ignores_case))
        self._identity_columns: dict[str, str] = {}
        self._landing = ""
        self._may_have_landed = False
        self._reusable = True

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        # COUNT fails at 2**31 rows.
        sql = _COUNTING.sub("select count_big(*)", sql)
        self._enter_snapshot()
        try:
            return self._connection.fetch(sql)
        except NoSnapshot:
            self._leave_snapshot()
        return self._connection.fetch(sql)

    def _stream(self, read: Callable[[], Generator[pa.RecordBatch]]) -> Generator[pa.RecordBatch]:
        self._enter_snapshot()
        batches = read()
        try:
            first = next(batches, None)
        except NoSnapshot:
            self._leave_snapshot()
            batches, first = read(), None
        with contextlib.closing(batches):
            if first is not None:
                yield first
            yield from batches

    def execute(self, sql: str) -> int:
        if not (table := self._identity_filled_by(sql)):
            return self._connection.execute(sql)
        self.fetch(f"set identity_insert {table} on")
        written = self._connection.execute(sql)
        self.fetch(f"set identity_insert {table} off")
        return written

    def _identity_filled_by(self, sql: str) -> str | None:
        """The table whose IDENTITY column an insert names, as when a changed row keeps its own."""
        for table, column in self._identity_columns.items():
            start = f"insert into {self.dialect.written(table)} ("
            names = sql.removeprefix(start).partition(") select ")[0]
            if sql.startswith(start) and f", {self.dialect.quote(column)}, " in f", {names}, ":
                return table
        return None

    def execute_script(self, sql: str) -> None:
        self._reusable = False
        for batch in filter(str.strip, _END_OF_BATCH.split(sql)):
            self._connection.fetch(batch)
        self.fetch("while @@trancount > 0 commit transaction")

    def begin_snapshot(self, reads: Sequence[str] = ()) -> None:
        # The other ways to hold rows still would block the source's own writers during the read.
        # Without a snapshot there is no transaction either, as memory-optimized tables demand.
        self._snapshot_is_due = self.has_snapshots

    def rewind(self) -> bool:
        # Under XACT_ABORT, any error of the server's ends the transaction.
        with contextlib.suppress(FreshlineError):
            is_open = self._connection.fetch("select @@trancount") == [(1,)]
            return is_open or self._snapshot_is_due
        return False

    def _enter_snapshot(self) -> None:
        """It begins with the first query of rows, since the catalogue has no versions.

        A table that is emptied or altered after that gives error 3961, and the step is retried.
        """
        if self._snapshot_is_due:
            self._snapshot_is_due = False
            self._connection.fetch("set transaction isolation level snapshot; begin transaction")

    def _leave_snapshot(self) -> None:
        """Only the server knows what a view reads, and it tells by refusing."""
        self.has_snapshots = False
        self._connection.fetch(_START_AFRESH)

    def begin_locked(self, name: TableName, holder: str, deadline: Deadline) -> None:
        # sys.dm_tran_locks shows only 32 characters of a lock's name.
        table_lock, holder_lock = (
            f"{BOOKKEEPING_PREFIX}_{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}"
            for key in (name, (name, holder))
        )
        self.fetch("set transaction isolation level read committed")
        while not self._take(table_lock, "begin transaction;"):
            self.fetch(_ROLL_BACK)
            if holder:
                self._end_holder_of(holder_lock)
            deadline.sleep(0.1)
        self._take(holder_lock)
        self._landing = self.qualified(TableName(None, table_lock))
        # A run that was killed may have left it.
        self._may_have_landed = catalogue.object_type(self._connection, self._landing) is not None
        self._drop_landing()

    def _take(self, lock: str, first: str = "") -> bool:
        (status,), *_ = self.fetch(
            f"{first} declare @status int; exec @status = sp_getapplock @Resource = '{lock}',"
            " @LockMode = 'Exclusive', @LockOwner = 'Transaction', @LockTimeout = 0; select @status"
        )
        return bool(status >= 0)

    def _end_holder_of(self, lock: str) -> None:
        # A login without VIEW SERVER STATE and ALTER ANY CONNECTION can only wait.
        with contextlib.suppress(FreshlineError):
            for (session,) in self.fetch(
                "select request_session_id from sys.dm_tran_locks"
                " where resource_type = 'APPLICATION' and resource_database_id = db_id()"
                " and request_status in ('GRANT', 'GRANTED')"
                f" and charindex('{lock}', resource_description) > 0"
            ):
                self.fetch(f"kill {session}")

    def _drop_landing(self) -> None:
        if self._may_have_landed:
            with contextlib.closing(self._connection.another()) as outside:
                outside.fetch(f"drop table if exists {self._landing}")
            self._may_have_landed = False

    def commit(self) -> None:
        self.fetch("commit transaction")

    def interrupt(self) -> None:
        self._reusable = False
        self._connection.interrupt()

    def reset(self) -> bool:
        self.has_snapshots, self._snapshot_is_due = self._allows_snapshots, False
        try:
            self.fetch(_START_AFRESH)
        except FreshlineError:
            return False
        return self._reusable

    def close(self) -> None:
        with contextlib.suppress(FreshlineError):
            self._drop_landing()
        self.reset()
        self._connection.close()

    def catalogue(self) -> list[CatalogueEntry]:
        return catalogue.entries(self._connection)

    def relation(self, name: TableName) -> Relation | None:
        sql = self.qualified(name)
        if catalogue.object_type(self._connection, sql) not in ("U", "V", "SN"):
            return None
        columns = tuple(catalogue.partly_readable_columns(self._connection, sql))
        return Relation(sql, catalogue.primary_key(self._connection, sql), columns=columns)

    def describe(self, rows: str) -> list[Column]:
        if _SCRATCH in rows:
            # The server describes no query that reads a temporary table.
            shape = self.scratch("shape", f"select top (0) * from {rows}")
            return catalogue.writable_columns(self._connection, shape)
        return catalogue.describe(self._connection, f"select * from {rows}")

    def actual_types(
        self, rows: str, columns: Sequence[Column], preferred: Mapping[str, ColumnType]
    ) -> list[Column]:
        if loose := next((c for c in columns if native_name(c.type) == "sql_variant"), None):
            raise FreshlineError(
                f"Column {loose.name} is a sql_variant, whose values no one type holds exactly.",
                remedy="Convert it in `sql`, or leave it out with `exclude`.",
            )
        return list(columns)

    def narrow(self, rows: str, columns: Sequence[Column]) -> list[Column]:
        """Only times with seven digits. A decimal that a warehouse cannot hold becomes text."""
        if not (clocks := [column for column in columns if column.type.kind in CLOCKS]):
            return list(columns)
        measures = []
        for column in clocks:
            name = self.dialect.quote(column.name)
            far = f"year({name}) not between 1678 and 2261"
            measures += [
                f"max(datepart(nanosecond, {name}) % 1000)",
                "0" if column.type.kind is Kind.TIME else f"max(case when {far} then 1 else 0 end)",
            ]
        found = self.fetch(f"select {', '.join(measures)} from {rows}")[0]
        narrowed = {}
        for column, is_fine, is_far in zip(clocks, found[::2], found[1::2], strict=True):
            if not is_fine:
                narrowed[column] = Column(column.name, replace(column.type, scale=6, native=""))
            elif is_far:
                narrowed[column] = Column(column.name, TEXT)
        return [narrowed.get(column, column) for column in columns]

    def row_hash(self, columns: Sequence[Column]) -> str:
        return f"convert(bigint, {self.dialect.hashed(columns, 8)})"

    def sum_of(self, row_hash: str) -> str:
        return f"sum(convert(decimal(38, 0), {row_hash}))"

    def totals_by(self, number: str, row_hash: str, rows: str) -> str:
        totals = f"count_big(*), {self.sum_of(row_hash)}"
        return f"select {number}, {totals} from {rows} group by {number}"

    def read(
        self, rows: str, columns: Sequence[Column], reporter: Reporter
    ) -> Generator[pa.RecordBatch]:
        from freshline.databases.mssql import bulk

        return self._stream(lambda: bulk.read(self._connection, rows, columns))

    def resolve(self, name: TableName) -> TableName:
        parts = (name.schema or self._default_schema, name.name)
        return TableName(*(p.lower() if self.dialect.ignores_name_case else p for p in parts))

    def qualified(self, name: TableName) -> str:
        return self.dialect.table(TableName(name.schema or self._default_schema, name.name))

    def locate(self, name: TableName) -> StoredTable:
        sql = self.qualified(name)
        kind = catalogue.object_type(self._connection, sql)
        if kind not in ("U", None):
            raise FreshlineError(
                f"{name} exists in the warehouse but is not a table.",
                remedy="Choose another name with `to`.",
            )
        columns = catalogue.writable_columns(self._connection, sql) if kind else []
        self._identity_columns.pop(sql, None)
        if kind and (identity := catalogue.identity_column(self._connection, sql)):
            self._identity_columns[sql] = identity
        return StoredTable(self.resolve(name), sql, columns)

    def require_rights(self, name: TableName) -> None:
        catalogue.require_rights(self._connection, name.schema or self._default_schema)

    def create_schema(self, schema: str) -> None:
        if self.fetch(f"select schema_id({self.dialect.text(schema)})")[0][0] is None:
            self.fetch(f"create schema {self.dialect.quote(schema)}")

    def create_key(self, table: StoredTable, column: Column) -> None:
        name, declared = self.dialect.quote(column.name), self.dialect.declare(column.type)
        self.fetch(f"alter table {table.sql} alter column {name} {declared} not null")
        self.fetch(f"alter table {table.sql} add primary key ({name})")

    def retype_column(self, table: StoredTable, column: Column, *, discard: bool) -> None:
        dialect, alter = self.dialect, f"alter table {table.sql}"
        old = next(stored for stored in table.columns if stored.name == column.name)
        name, declared = dialect.quote(column.name), dialect.declare(column.type)
        is_widening = not discard and common_type(old.type, column.type) == column.type
        # A datetime counts in 300ths of a second, so its .003 would become .003333.
        if is_widening and native_name(old.type) != "datetime":
            # ALTER COLUMN forgets whatever it is not told again.
            (nullable, collation), *_ = self.fetch(
                "select is_nullable, collation_name from sys.columns where object_id ="
                f" object_id({dialect.text(table.sql)}) and name = {dialect.text(column.name)}"
            )
            declared += f" collate {collation}" if collation else ""
            self.fetch(f"{alter} alter column {name} {declared} {'not ' * (not nullable)}null")
            return
        # Its own conversion would round a float, and refuses many pairs of types even for NULLs.
        spare, values = f"{BOOKKEEPING_PREFIX}_spare", "null" if discard else dialect.plain(old)
        if column.type.kind is Kind.TEXT != old.type.kind and not discard:
            values = dialect.as_text(dialect.operand(old), old.type)
        self.fetch(f"{alter} add {spare} {declared} null")
        self.fetch(f"update {table.sql} set {spare} = {values}")
        if native_name(old.type) in INCOMPARABLE or is_opaque(old.type):
            # ALTER COLUMN has few ways out of these types, or none.
            self.fetch(f"{alter} drop column {name}")
            names = ", ".join(map(dialect.text, (f"{table.sql}.{spare}", column.name)))
            self.fetch(f"exec sp_rename {names}, 'COLUMN'")
            return
        # Only implicit conversions are allowed. Text has one to every type but binary.
        detour = ["nvarchar(max)", *["int"] * (column.type.kind is Kind.BINARY), declared]
        for statement in (
            f"{alter} alter column {name} {dialect.declare(old.type)} null",
            f"update {table.sql} set {name} = null",
            *(f"{alter} alter column {name} {step} null" for step in detour),
            f"update {table.sql} set {name} = {spare}",
            f"{alter} drop column {spare}",
        ):
            self.fetch(statement)

    def drop_columns(self, table: StoredTable, columns: Sequence[Column]) -> None:
        # A view of `select *` goes by the columns' places, so any view would break.
        if not self.fetch(
            "select 1 from sys.dm_sql_referencing_entities("
            f"{self.dialect.text(table.sql)}, 'OBJECT') r join sys.views v"
            " on v.object_id = r.referencing_id"
        ):
            super().drop_columns(table, columns)

    def scratch(self, purpose: str, select: str, indexed: Sequence[str] = ()) -> str:
        name = _SCRATCH + purpose
        self.fetch(f"drop table if exists {name}")
        self.fetch(f"select * into {name} from ({select}) selected")
        # Temporary tables outlast a commit.
        self._reusable = False
        return name

    def write(
        self, table: str, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]
    ) -> int:
        from freshline.databases.mssql import bulk

        self._may_have_landed = True
        written = bulk.write(self._connection, self._landing, table, columns, batches)
        self._may_have_landed = False
        return written

    def referrers(self, table: StoredTable) -> dict[str, bool]:
        return catalogue.referrers(self._connection, table.sql)

    def sample(self, sql: str, limit: int) -> Sample:
        rows = f"{self.dialect.subquery(sql)} q"
        columns = self.describe(rows)
        texts = ", ".join(self.dialect.as_text(self.dialect.operand(c), c.type) for c in columns)
        found = self.fetch(self.dialect.limited(f"select {texts} from {rows}", limit))
        return Sample(tuple(column.name for column in columns), tuple(found))

    @contextlib.contextmanager
    def query(self, sql: str) -> Iterator[pa.RecordBatchReader]:
        from freshline.databases.arrow import one_schema
        from freshline.databases.mssql import bulk

        self._reusable = False
        queries.reading_words(sql)
        columns = [
            # The driver gives microseconds.
            Column(c.name, replace(c.type, scale=6)) if c.type.kind in MOMENTS else c
            for c in catalogue.describe(self._connection, sql)
        ]
        batches = self._stream(lambda: bulk.query(self._connection, sql, columns))
        with contextlib.closing(batches):
            yield one_schema(columns, batches)

    def size(self) -> int:
        """That of the data, which is what SQL Server Express limits."""
        (pages,), *_ = self.fetch(
            "select sum(convert(bigint, fileproperty(name, 'SpaceUsed')))"
            " from sys.database_files where type = 0"
        )
        return int(pages or 0) * 8192
