"""One connection to DuckDB."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import duckdb

from freshline.columns import TIMESTAMP, Column, Kind
from freshline.databases.database import Access
from freshline.databases.duckdb import memory
from freshline.databases.duckdb.dialect import DuckDbDialect, column_type
from freshline.databases.session import CatalogueEntry, Reads, Relation, Sample, StoredTable
from freshline.databases.warehouse_session import WarehouseSession
from freshline.errors import FreshlineError, RetryableError, StartAgain
from freshline.names import BOOKKEEPING_PREFIX, TableName

if TYPE_CHECKING:
    import pyarrow as pa

    from freshline.databases.duckdb.file import DuckDbFile
    from freshline.deadline import Deadline
    from freshline.reporting import Reporter

T = TypeVar("T")
_HERE = "database_name = current_database()"
_KIND = duckdb.StatementType
_OWN_TRANSACTIONS = {_KIND.TRANSACTION, _KIND.VACUUM}
# A rollback leaves no trace of these. It would not take back a file that COPY has written.
_UNDONE = {_KIND.SELECT, _KIND.INSERT, _KIND.UPDATE, _KIND.DELETE, _KIND.MERGE_INTO}
_UNDONE |= {_KIND.CREATE, _KIND.ALTER, _KIND.DROP}


class DuckDbSession(WarehouseSession):
    """Values are written into the SQL, since binding any imports pandas and pyarrow if present."""

    dialect = DuckDbDialect()

    def __init__(
        self, cursor: duckdb.DuckDBPyConnection, access: Access, file: DuckDbFile | None = None
    ) -> None:
        self._cursor = cursor
        self._access = access
        self._file = file
        if file:
            file.memory.enter(self)
        self._table_lock: threading.Lock | None = None
        self._to_drop: tuple[StoredTable, Sequence[Column]] | None = None
        zone = f"set TimeZone = {self.dialect.text(access.zone)}" if access.zone else ""
        self.fetch(f"set enable_progress_bar = false; {zone}")
        self._database = self.dialect.quote(self.fetch("select current_database()")[0][0])

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            cause = " ".join(str(error).partition("\nLINE ")[0].split())[:1500]
            message = f"DuckDB ({self._access.label}) says: {cause}"
            if isinstance(error, duckdb.TransactionException) and "onflict" in cause:
                raise RetryableError(message) from error
            if self._file and _is_out_of_memory(error) and self._file.memory.raise_for(self):
                raise StartAgain("These rows need more memory than most.") from error
            raise FreshlineError(message) from error

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        with self._translated():
            return self._cursor.execute(sql).fetchall()

    def execute(self, sql: str) -> int:
        result = self.fetch(sql)
        return int(result[0][0]) if result else 0

    def execute_script(self, sql: str) -> None:
        with self._translated():
            kinds = [statement.type for statement in self._cursor.extract_statements(sql)]
        # Like PostgreSQL, run several statements as one unless they say otherwise.
        is_atomic = not _OWN_TRANSACTIONS.intersection(kinds)
        script = f"begin; {sql}\n; commit" if is_atomic and len(kinds) > 1 else sql
        if not (is_atomic and _UNDONE.issuperset(kinds)):
            self._lift_limit()
        self._with_enough_memory(lambda: self._cursor.execute(script), self._roll_back)

    def _with_enough_memory(self, work: Callable[[], T], undo: Callable[[], object]) -> T:
        """A user's SQL that is no part of a load, and so has nobody else to start it again."""
        while True:
            with contextlib.suppress(StartAgain), self._translated():
                self.allow_heavy_queries()
                return work()
            undo()

    def _lift_limit(self) -> None:
        if self._file:
            # Another statement on this cursor would end the result that it is streaming.
            with self._translated(), self._cursor.cursor() as other:
                self._file.memory.impose(self, memory.UNLIMITED, other.execute)

    def _roll_back(self) -> None:
        if self._file:
            self._file.memory.enter(self)
        with contextlib.suppress(duckdb.Error):
            self._cursor.execute("rollback")

    def begin_snapshot(self, reads: Sequence[str] = ()) -> None:
        self.fetch("begin transaction read only")

    def share_snapshot(self, reads: Mapping[str, Reads], others: Iterator[Self]) -> list[Self]:
        # No other program can write to the file while any session has it open.
        return [self, *others]

    def rewind(self) -> bool:
        self._roll_back()
        with contextlib.suppress(FreshlineError):
            self.begin_snapshot()
            return True
        return False

    def begin_locked(self, name: TableName, holder: str, deadline: Deadline) -> None:
        assert self._file
        lock = self._file.table_locks.setdefault(name, threading.Lock())
        while not lock.acquire(timeout=0.1):
            deadline.check()
        self._table_lock = lock
        self._file.memory.impose(self, memory.LOADING, self.fetch)
        self.fetch("begin")

    def commit(self) -> None:
        self.fetch("commit")
        if self._to_drop:
            self._drop_after_commit(*self._to_drop)
        self._unlock()

    def _unlock(self) -> None:
        lock, self._table_lock = self._table_lock, None
        if lock:
            lock.release()

    def interrupt(self) -> None:
        self._cursor.interrupt()

    def reset(self) -> bool:
        return False

    def close(self) -> None:
        self._roll_back()
        with contextlib.suppress(duckdb.Error):
            self._cursor.close()
        self._unlock()
        if self._file:
            self._file.memory.leave(self)
            self._file.release()

    def catalogue(self) -> list[CatalogueEntry]:
        columns: dict[TableName, list[Column]] = defaultdict(list)
        for schema, table, name, declared in self.fetch(
            "select schema_name, table_name, column_name, data_type from duckdb_columns()"
            f" where {_HERE} and not internal order by 1, 2, column_index"
        ):
            columns[TableName(schema, table)].append(Column(name, column_type(declared)))
        views = self.fetch(f"select schema_name, view_name from duckdb_views() where {_HERE}")
        return [
            CatalogueEntry(name, name in views, found, self._primary_key(name))
            for name, found in columns.items()
        ]

    def _is(self, name: TableName) -> str:
        schema, table = self.dialect.text(name.schema or "main"), self.dialect.text(name.name)
        return f"{_HERE} and schema_name = {schema} and table_name = {table}"

    def _primary_key(self, name: TableName) -> tuple[str, ...]:
        keys = self.fetch(
            "select constraint_column_names from duckdb_constraints()"
            f" where {self._is(name)} and constraint_type = 'PRIMARY KEY'"
        )
        return tuple(keys[0][0]) if keys else ()

    def qualified(self, name: TableName) -> str:
        # With the database too, since a schema may have the same name as the file.
        return f"{self._database}.{self.dialect.table(TableName(name.schema or 'main', name.name))}"

    def relation(self, name: TableName) -> Relation | None:
        if not self.fetch(f"select 1 from duckdb_columns() where {self._is(name)} limit 1"):
            return None
        return Relation(self.qualified(name), self._primary_key(name))

    def expect_plain_read(self, relation: Relation) -> None:
        views = self.fetch(f"select schema_name, view_name from duckdb_views() where {_HERE}")
        if any(self.qualified(TableName(*view)) == relation.sql for view in views):
            self.allow_heavy_queries()
        elif self._file:
            self._file.memory.impose(self, memory.READING, self.fetch)

    def describe(self, rows: str) -> list[Column]:
        described = self.fetch(f"describe select * from {rows}")
        return [Column(name, column_type(declared)) for name, declared, *_ in described]

    def narrow(self, rows: str, columns: Sequence[Column]) -> list[Column]:
        """Nanoseconds are often declared and seldom used."""
        if not (stamps := [column for column in columns if column.type.kind is Kind.TIMESTAMP]):
            return list(columns)
        names = [self.dialect.quote(column.name) for column in stamps]
        tests = ", ".join(f"bool_or(epoch_ns({name}) % 1000 <> 0)" for name in names)
        used = dict(zip(stamps, self.fetch(f"select {tests} from {rows}")[0], strict=True))
        return [c if used.get(c, True) else Column(c.name, TIMESTAMP) for c in columns]

    def row_hash(self, columns: Sequence[Column]) -> str:
        return f"md5_number_lower(row({self.dialect.names(columns)})::varchar)"

    def read(
        self, rows: str, columns: Sequence[Column], reporter: Reporter | None = None
    ) -> Generator[pa.RecordBatch]:
        from freshline.databases.duckdb import bulk

        return self._streamed(bulk.read(self._cursor, rows, columns))

    def resolve(self, name: TableName) -> TableName:
        # DuckDB keeps the case of a name but ignores it, for ASCII letters only.
        return TableName(*(p.encode().lower().decode() for p in (name.schema or "main", name.name)))

    def locate(self, name: TableName) -> StoredTable:
        sql = self.qualified(name)
        exists = self.fetch(
            f"select 1 from duckdb_tables() where {_HERE}"
            f" and lower(schema_name) = lower({self.dialect.text(name.schema or 'main')})"
            f" and lower(table_name) = lower({self.dialect.text(name.name)})"
        )
        going = self._to_drop[1] if self._to_drop and self._to_drop[0].sql == sql else ()
        columns = [column for column in self.describe(sql) if column not in going] if exists else []
        return StoredTable(self.resolve(name), sql, columns)

    def create_schema(self, schema: str) -> None:
        self.fetch(f"create schema if not exists {self._database}.{self.dialect.quote(schema)}")

    def rename_column(self, table: StoredTable, old: str, new: str) -> bool:
        if self._indexes(table):
            return False
        self.fetch(self.dialect.rename_column(table.sql, old, new))
        return True

    def retype_column(self, table: StoredTable, column: Column, *, discard: bool) -> None:
        # An index on any of its columns keeps a table from being altered.
        creations = self._drop_indexes(table)
        super().retype_column(table, column, discard=discard)
        for creation in creations:
            self.fetch(creation)

    def drop_columns(self, table: StoredTable, columns: Sequence[Column]) -> None:
        if not self._indexes(table):
            return super().drop_columns(table, columns)
        # Here even a dropped index is in the way until the commit. Till then they are just emptied.
        emptied = ", ".join(f"{self.dialect.quote(column.name)} = null" for column in columns)
        self.fetch(f"update {table.sql} set {emptied}")
        self._to_drop = (table, columns)
        return None

    def _drop_after_commit(self, table: StoredTable, columns: Sequence[Column]) -> None:
        # The rows are live, so nothing here may fail the step.
        with contextlib.suppress(FreshlineError):
            creations = self._drop_indexes(table)
            with contextlib.suppress(FreshlineError):
                super().drop_columns(table, columns)
            for creation in creations:
                # An index on a dropped column goes with it.
                with contextlib.suppress(FreshlineError):
                    self.fetch(creation)

    def _indexes(self, table: StoredTable) -> list[tuple[Any, ...]]:
        schema, name = (self.dialect.text(part or "") for part in table.name)
        return self.fetch(
            f"select schema_name, index_name, sql from duckdb_indexes() where {_HERE}"
            f" and lower(schema_name) = lower({schema}) and lower(table_name) = lower({name})"
        )

    def _drop_indexes(self, table: StoredTable) -> list[str]:
        """Gives the statements that create them again."""
        indexes = self._indexes(table)
        for schema, name, _ in indexes:
            self.fetch(f"drop index {self.qualified(TableName(schema, name))}")
        return [creation for *_, creation in indexes]

    def scratch(self, purpose: str, select: str, indexed: Sequence[str] = ()) -> str:
        name = f"temp.main.{BOOKKEEPING_PREFIX}_{purpose}"
        self.fetch(f"create or replace temp table {name} as {select}")
        return name

    def row_address(self, table: StoredTable) -> str:
        is_hidden = any(column.name.lower() == "rowid" for column in table.columns)
        return "" if is_hidden else "rowid"

    def write(
        self, table: str, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]
    ) -> int:
        from freshline.databases.duckdb import bulk

        with self._translated():
            return bulk.write(self._cursor, table, columns, batches)

    def fingerprint(self, table: StoredTable, condition: str) -> tuple[int, str]:
        count, hashes = self.fetch(
            f"select count(*), sum(hash({self.dialect.names(table.columns)}))"
            f" from {table.sql} where {condition}"
        )[0]
        return count, str(hashes)

    def referrers(self, table: StoredTable) -> dict[str, bool]:
        # DuckDB has no cascading keys, and refuses to update a referenced row as it does to delete.
        return {}

    def allow_heavy_queries(self) -> None:
        if self._file:
            self._file.memory.impose(self, memory.USERS_SQL, self.fetch)

    def sample(self, sql: str, limit: int) -> Sample:
        rows = self.fetch(
            f"select columns(*)::varchar from {self.dialect.subquery(sql)} q limit {limit}"
        )
        return Sample(tuple(field[0] for field in self._cursor.description), tuple(rows))

    @contextlib.contextmanager
    def query(self, sql: str) -> Iterator[pa.RecordBatchReader]:
        import pyarrow as pa

        def begin() -> pa.RecordBatchReader:
            reader = self._cursor.sql(sql).to_arrow_reader(16_384)
            batches = self._streamed(reader)
            head = list(itertools.islice(batches, 2))
            if head[1:]:
                # Once rows have been handed on, the query cannot start again.
                self._lift_limit()
            return pa.RecordBatchReader.from_batches(reader.schema, itertools.chain(head, batches))

        with self._translated():
            statements = self._cursor.extract_statements(sql)
            reading = (_KIND.SELECT, _KIND.EXPLAIN)
            if len(statements) != 1 or statements[0].type not in reading:
                raise FreshlineError("Only a single query that reads is allowed here.")
        with self._with_enough_memory(begin, self.rewind) as reader:
            yield reader

    def _streamed(self, batches: Iterable[pa.RecordBatch]) -> Generator[pa.RecordBatch]:
        with self._translated():
            try:
                yield from batches
            except OSError as error:
                # Arrow reports a fault in a stream as its own.
                raise duckdb.Error(str(error)) from error

    def size(self) -> int:
        assert self._file
        log = self._file.path.with_name(f"{self._file.path.name}.wal")
        return sum(path.stat().st_size for path in (self._file.path, log) if path.exists())


def _is_out_of_memory(error: duckdb.Error) -> bool:
    # At a commit or in a stream it arrives inside another error, with no code of its own.
    texts = (
        "Out of Memory Error",
        "could not allocate block",
        "failed to pin block",
        "failed to allocate data",
        # What does not fit cannot be spilled beside a source whose folder is read-only.
        "Failed to create directory",
    )
    return isinstance(error, duckdb.OutOfMemoryException) or any(t in str(error) for t in texts)
