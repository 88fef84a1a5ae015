"""What one connection to a database can do. Every method raises only freshline's own errors.

An argument `rows` is all that follows FROM in a query: a table or subquery, and any WHERE.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from freshline.columns import Column, ColumnType
from freshline.errors import FreshlineError, RetryableError
from freshline.names import TableName

if TYPE_CHECKING:
    import pyarrow as pa

    from freshline.databases.dialect import Dialect
    from freshline.reporting import Reporter

BATCH_BYTES = 8 * 2**20


@dataclass(frozen=True)
class CatalogueEntry:
    name: TableName
    is_view: bool
    columns: list[Column]
    primary_key: tuple[str, ...]


@dataclass(frozen=True)
class Relation:
    """Rows to select from."""

    sql: str
    """A table's name, or a subquery with its alias."""
    primary_key: tuple[str, ...] = ()
    row_version: str = ""
    """A 64-bit hash that changes whenever a row does, and is cheaper than hashing its values."""
    epoch: str = ""
    """Row versions can be compared only while this stays the same."""
    columns: tuple[Column, ...] = ()
    """Where the catalogue gives them; otherwise `describe` does."""
    clock: int = field(default=0, compare=False)
    """With row versions: the number of the next transaction."""


@dataclass(frozen=True)
class Reads:
    """All that one table's load will read."""

    queries: Sequence[str]
    relation: Relation | None
    """The table or view, if it is read with none of the user's own SQL."""


@dataclass(frozen=True)
class StoredTable:
    """A place in the warehouse for a table."""

    name: TableName
    """As `resolve` gives it."""
    sql: str
    columns: list[Column]
    """Those that can be written; none if the table does not exist."""


@dataclass(frozen=True)
class Sample:
    columns: tuple[str, ...]
    rows: tuple[tuple[str | None, ...], ...]


@dataclass(frozen=True)
class Spares:
    """More connections for one table's read."""

    most: int
    borrow: Callable[[], AbstractContextManager[Session | None]]
    """Gives None while there is none to spare. A session is in the same snapshot, or in none."""


class Overtaken(RetryableError):
    """A table was emptied or altered after the snapshot began. Only a later one can read it."""


class TablesLocked(RetryableError):
    """A shared snapshot could not begin without waiting. `tables` are those at fault, if known."""

    def __init__(self, label: str, tables: Sequence[str]) -> None:
        super().__init__(f"Other sessions kept locking or altering the tables of {label}.")
        self.tables = tables


class UnfitValue(FreshlineError):
    """A value that cannot arrive exactly."""

    def __init__(self, column: str, value: object, why: str) -> None:
        shown = repr(value if isinstance(value, bytes) else str(value))
        super().__init__(
            f"Column {column} holds {shown[:200]}{'...' * (len(shown) > 200)}, {why}.",
            remedy="Correct the value at the source, or under the table's `columns` "
            "give the column a type that holds it.",
        )
        self.column = column


class RightLacking(FreshlineError):
    def __init__(self, label: str, action: str, grant: str) -> None:
        super().__init__(
            f"The login of {label} may not {action}, which a load needs.",
            remedy=f"Have an administrator run: {grant}",
        )


class Session(ABC):
    dialect: Dialect
    raw_format = ""
    """Names a stream of bytes that `read_raw` gives and a like database's `write_raw` takes."""
    has_snapshots = True
    """If not, rows may change between two queries that follow `begin_snapshot`."""

    @abstractmethod
    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        """A small result of numbers and text."""

    @abstractmethod
    def begin_snapshot(self, reads: Sequence[str] = ()) -> None:
        """Begin a read-only transaction in which every query sees the same rows.

        `reads` are queries of all that will be read. Where TRUNCATE and ALTER reach past a
        snapshot, their tables are locked first. A faulty one is passed over.
        """

    def share_snapshot(self, reads: Mapping[str, Reads], others: Iterator[Self]) -> list[Self]:
        """Begin a snapshot for several tables, and give the sessions that are at its instant.

        `others` connect if any is taken. In place of waiting for a lock, raise `TablesLocked`.
        """
        self.begin_snapshot()
        return [self]

    @abstractmethod
    def rewind(self) -> bool:
        """Get over the last table's read, however it ended. False if the snapshot is lost."""

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, make the running statement fail."""

    @abstractmethod
    def reset(self) -> bool:
        """Roll back, release locks and drop scratch tables. True if the session can be reused."""

    @abstractmethod
    def close(self) -> None:
        """Roll back and disconnect. Never raises."""

    @abstractmethod
    def catalogue(self) -> list[CatalogueEntry]:
        """The tables and views that the login can read."""

    @abstractmethod
    def relation(self, name: TableName) -> Relation | None:
        """The table or view of exactly this name, if there is one."""

    def relations(self, names: Sequence[TableName]) -> list[Relation | None]:
        """The `relation` of each name."""
        return list(map(self.relation, names))

    def expect_plain_read(self, relation: Relation) -> None:  # noqa: B027
        """Before a table or view is read with none of the user's own SQL."""

    def spread_next_read(self, relation: Relation, spares: Spares) -> None:  # noqa: B027
        """The next read is of all of a large table, whose rows may come in any order."""

    def allow_heavy_queries(self) -> None:  # noqa: B027
        """Widen limits that suit streaming rows but not a user's own joins."""

    def rising_columns(self, relation: Relation) -> list[str]:
        """Columns that statistics show to grow as rows are added, so new rows share few ranges."""
        return []

    @abstractmethod
    def describe(self, rows: str) -> list[Column]:
        """The declared columns of `select * from {rows}`."""

    def actual_types(
        self, rows: str, columns: Sequence[Column], preferred: Mapping[str, ColumnType]
    ) -> list[Column]:
        """Where declared types are not enforced, the types that hold the actual values.

        A `preferred` type is chosen if every value fits it.
        """
        return list(columns)

    def unfit_value(self, rows: str, column: Column, wanted: ColumnType) -> str | None:
        """A value that kept `actual_types` from choosing a type. `rows` ends in a condition."""
        return None

    def narrow(self, rows: str, columns: Sequence[Column]) -> list[Column]:
        """The smallest types that hold the values of columns declared too wide for a warehouse."""
        return list(columns)

    @abstractmethod
    def row_hash(self, columns: Sequence[Column]) -> str:
        """SQL for a strong 64-bit hash of a row's values."""

    def sum_of(self, row_hash: str) -> str:
        """SQL for the sum of row hashes: a whole number, right modulo 2**64, or its digits."""
        return f"sum({row_hash})"

    def totals_by(self, number: str, row_hash: str, rows: str) -> str:
        """A query for each value of `number`, with the count and the sum of its rows' hashes."""
        return f"select {number}, count(*), {self.sum_of(row_hash)} from {rows} group by {number}"

    @abstractmethod
    def read(
        self, rows: str, columns: Sequence[Column], reporter: Reporter
    ) -> Generator[pa.RecordBatch]:
        """Stream columns of `{rows}` in batches of about BATCH_BYTES. A short read raises."""

    def read_raw(
        self, rows: str, columns: Sequence[Column], into: Sequence[Column]
    ) -> Generator[tuple[bytes, int]] | None:
        """Chunks in `raw_format` with their row counts, if they can exactly fill `into`."""
        return None

    def hashes_as_it_reads(self, relation: Relation) -> bool:
        """Whether `read_hashed` costs much less than `totals_by` and then `read`."""
        return False

    def read_hashed(
        self, rows: str, columns: Sequence[Column], numbers: Sequence[str], reporter: Reporter
    ) -> Generator[tuple[pa.RecordBatch, list[pa.Array]]]:
        """As `read`, with arrays of each row's `row_hash`, and then of these whole numbers."""
        raise NotImplementedError

    def read_raw_hashed(
        self, rows: str, columns: Sequence[Column], numbers: Sequence[str], into: Sequence[Column]
    ) -> Generator[tuple[bytes, list[pa.Array]]] | None:
        """As `read_hashed`, with the chunks of `read_raw` in place of batches.

        A chunk may have no arrays. Its rows are then in those of a later one.
        """
        return None
