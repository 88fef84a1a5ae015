"""What one connection to a warehouse can do besides reading: lock, stage, write and commit."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from freshline.columns import Column
from freshline.databases.session import Sample, Session, StoredTable
from freshline.names import TableName

if TYPE_CHECKING:
    import pyarrow as pa

    from freshline.databases.dialect import WarehouseDialect
    from freshline.deadline import Deadline


class WarehouseSession(Session):
    dialect: WarehouseDialect

    @abstractmethod
    def execute(self, sql: str) -> int:
        """Run one statement, and give the number of rows that it wrote."""

    def execute_soon(self, sql: str) -> None:
        """Run a statement of the load's transaction before the next, which may raise its error."""
        self.execute(sql)

    @abstractmethod
    def execute_script(self, sql: str) -> None:
        """Run a user's statements outside any transaction of ours. The session is not reused."""

    @abstractmethod
    def begin_locked(self, name: TableName, holder: str, deadline: Deadline) -> None:
        """Wait until no other run is loading the table, then begin a transaction."""

    def begin_load(
        self, name: TableName, holder: str, deadline: Deadline, queries: Sequence[str]
    ) -> None:
        """As `begin_locked`. The `queries` will be fetched next, and may travel with the lock."""
        self.begin_locked(name, holder, deadline)

    def spare_connections(self) -> int:
        """How many more this login could surely open."""
        return 0

    @abstractmethod
    def commit(self) -> None:
        """Publish the transaction and release its lock."""

    @abstractmethod
    def resolve(self, name: TableName) -> TableName:
        """The name with its schema, spelled so that one table has one name."""

    def qualified(self, name: TableName) -> str:
        """A table's name as SQL that nothing else can shadow."""
        return self.dialect.table(self.resolve(name))

    @abstractmethod
    def locate(self, name: TableName) -> StoredTable: ...

    def require_rights(self, name: TableName) -> None:
        """Raise if the login may not create, stage or write this table. Changes nothing."""

    @abstractmethod
    def create_schema(self, schema: str) -> None:
        """Create a schema unless it exists."""

    def create_table(self, table: StoredTable, columns: Sequence[Column]) -> None:
        """Create a table that no reader sees before the commit."""
        quote, declare = self.dialect.quote, self.dialect.declare
        declared = ", ".join(f"{quote(column.name)} {declare(column.type)}" for column in columns)
        self.execute_soon(f"create table {table.sql} ({declared})")

    def create_keyed_table(self, table: StoredTable, columns: Sequence[Column]) -> None:
        """Create a table in which loads change their own rows at once, by its first column."""
        self.create_table(table, columns)
        self.create_key(table, columns[0])

    def create_key(self, table: StoredTable, column: Column) -> None:
        """Make a new table's column its key, where finding a row without one would lock others."""

    def add_column(self, table: StoredTable, column: Column, value: str | None = None) -> None:
        """Add a column, in which the present rows have the text `value`."""
        name, declared = self.dialect.quote(column.name), self.dialect.declare(column.type)
        self.execute(f"alter table {table.sql} add {name} {declared}")
        if value is not None:
            self.execute(f"update {table.sql} set {name} = {self.dialect.text(value)}")

    def rename_column(self, table: StoredTable, old: str, new: str) -> bool:
        """Rename a column, unless a rollback could not undo that. Its values are then copied."""
        return False

    def retype_column(self, table: StoredTable, column: Column, *, discard: bool) -> None:
        """Give a column another type. With `discard`, every row is about to be replaced."""
        name, declared = self.dialect.quote(column.name), self.dialect.declare(column.type)
        values = f"cast({'null' if discard else name} as {declared})"
        self.execute(f"alter table {table.sql} alter column {name} type {declared} using {values}")

    def drop_columns(self, table: StoredTable, columns: Sequence[Column]) -> None:
        """Drop columns, after any other change of columns. One that a view needs may stay."""
        for column in columns:
            self.execute(f"alter table {table.sql} drop column {self.dialect.quote(column.name)}")

    def redirected(self, sql: str) -> str:
        """A user's query, made to see the rows being loaded if they are not yet under its name."""
        return sql

    @abstractmethod
    def scratch(self, purpose: str, select: str, indexed: Sequence[str] = ()) -> str:
        """Fill a private table that ends with the transaction, and give its name as SQL.

        Later statements join on the `indexed` columns, which hold digests.
        """

    def joining_in_bulk(self) -> AbstractContextManager[object]:
        """For statements that join many rows, of which the database may expect only one."""
        return nullcontext()

    def row_address(self, table: StoredTable) -> str:
        """A hidden column, if the table has one, that names a row until the row is written.

        Scratch tables with the same columns have it too.
        """
        return ""

    def materialized(self, table: StoredTable, condition: str) -> str:
        """A condition for the rows that meet `condition` now, which is cheaper to use again."""
        return condition

    def unmatched(
        self, table: StoredTable, scope: str, staged: str, *parts: Sequence[Column]
    ) -> tuple[str, str]:
        """Conditions for the table's rows in `scope`, and for the staged ones, that need a digest.

        They may leave out a row, by the columns in `parts`, that both sides have equally often.
        """
        return scope, "1 = 1"

    @abstractmethod
    def write(
        self, table: str, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]
    ) -> int:
        """Insert batches, whose columns are in this order, exactly. Gives the rows written."""

    def write_after(
        self,
        first: Callable[[], None],
        table: str,
        columns: Sequence[Column],
        batches: Iterable[pa.RecordBatch],
    ) -> int:
        """As `write`, once `first` has used this session. Batches may be taken while it runs."""
        first()
        return self.write(table, columns, batches)

    def write_raw(self, table: str, columns: Sequence[Column], chunks: Iterable[bytes]) -> int:
        raise NotImplementedError(f"{type(self).__name__} has no raw_format")

    def fingerprint(self, table: StoredTable, condition: str) -> tuple[int, str]:
        """The number of rows, and a hash of them all."""
        hashes = self.sum_of(self.row_hash(table.columns))
        select = f"select count(*), {hashes} from {table.sql} where {condition}"
        count, total = self.fetch(select)[0]
        return count, str(total)

    def signature(self, table: StoredTable, condition: str) -> str:
        """Evidence of the rows just written, by which `inspect` notices others' writes."""
        return self.fingerprint(table, condition)[1]

    def inspect(self, table: StoredTable, condition: str, signature: str) -> tuple[int, bool]:
        """The number of rows, and whether nobody has added or changed any since `signature`."""
        count, fingerprint = self.fingerprint(table, condition)
        return count, fingerprint == signature

    @abstractmethod
    def referrers(self, table: StoredTable) -> dict[str, bool]:
        """The tables with a foreign key to this one, and whether deleting here changes them."""

    def vacuum(self, table: StoredTable) -> None:
        """After the commit of a large change, reclaim space and refresh statistics."""

    @abstractmethod
    def sample(self, sql: str, limit: int) -> Sample:
        """The first rows of a query, as text."""

    @abstractmethod
    def query(self, sql: str) -> AbstractContextManager[pa.RecordBatchReader]:
        """Stream a user's query, within a snapshot, in batches of one schema."""

    @abstractmethod
    def size(self) -> int:
        """The bytes that the database takes."""
