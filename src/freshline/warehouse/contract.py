"""What a run asks of a `Warehouse`, and a load of its `Target`: stage, answer SQL, publish."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from freshline.columns import TEXT, Column
from freshline.databases.session import Sample
from freshline.warehouse import whole
from freshline.warehouse.abilities import OptionalAbilities

if TYPE_CHECKING:
    import pyarrow as pa

    from freshline.config import Config
    from freshline.config.modes import Identity
    from freshline.databases.dialect import WarehouseDialect
    from freshline.deadline import Deadline
    from freshline.names import TableName
    from freshline.reporting import Reporter
    from freshline.source.changes import Read
    from freshline.source.contract import Source, SourceContext
    from freshline.source.filters import IsNull, RowFilter, Span
    from freshline.source.snapshot import Snapshot
    from freshline.source.summary import Summary
    from freshline.warehouse.diffs import Diff
    from freshline.warehouse.records import TableRecord
    from freshline.warehouse.views import Catalogue

# A share of fewer rows says nothing, so it need not be measured.
FEWEST_ROWS = 20


@dataclass(frozen=True)
class TableState:
    """A warehouse table before its load. With a `tag`, only the rows that have that tag."""

    name: TableName
    columns: Sequence[Column] = ()
    """Empty if the table does not exist."""
    rows: int = 0
    """With those in quarantine, since a load works on them too."""
    record: TableRecord | None = None
    is_intact: bool = False
    """Whether the rows are just as the last load left them."""
    others: Mapping[str, TableRecord] = field(default_factory=dict)
    """The records of other entries that fill the table, by their tags."""
    has_untagged_rows: bool = False
    """Whether an entry with a tag finds rows that have none. They count as its own."""
    rejected: int = 0

    @property
    def live_rows(self) -> int:
        return self.rows - self.rejected


@dataclass(frozen=True)
class SchemaChanges:
    added: Sequence[Column] = ()
    """All columns, for a new table."""
    retyped: Sequence[tuple[Column, bool]] = ()
    """Each with its new type, and whether its old values are discarded."""
    dropped: Sequence[Column] = ()
    cleared: Sequence[Column] = ()
    """To be NULL in this entry's rows, since other entries still use them."""
    renamed: Mapping[str, Column] = field(default_factory=dict)
    """By their new names, which the other changes use. The old ones are dropped or cleared."""
    masked: Sequence[Column] = ()
    """Those whose present values are to be masked, with the types that these have."""


@dataclass(frozen=True)
class Versioning:
    """How a table that keeps every version of its rows is written."""

    tracked: Sequence[Column]
    """The source's columns whose changes begin a new version."""
    now: datetime
    """The load's time, on the clock of `valid_from`."""
    undated_since: datetime | None = None
    """If the table may have rows with no `valid_from`: since when it has had them."""


@dataclass(frozen=True)
class Write:
    """How the rows that are read go into the table."""

    identity: Identity
    schema: SchemaChanges = SchemaChanges()
    keeps_rows: bool = False
    """Whether rows that are gone from the source stay."""
    expires: bool = False
    """Whether the table may have rows from before the read's window, which are to go."""
    loaded: Sequence[Column] = ()
    """The source's columns that the table's present rows were loaded with."""
    comparable: Sequence[Column] = ()
    """Those of them by which a row can still be recognized."""
    may_rewrite: bool = False
    """Whether all rows may be replaced without finding those that differ, which is faster."""
    counts_losses: bool = False
    """Whether `Changes.overwritten` and `Changes.repeated` are wanted."""
    is_undoable: bool = False
    """Whether to keep the rows that it touches, for `freshline undo`."""
    versioning: Versioning | None = None


@dataclass(frozen=True)
class Changes:
    added: int = 0
    changed: int = 0
    removed: int = 0
    expired: int = 0
    """Rows that aged out of a window. They are not among the `removed`."""
    overwritten: int = 0
    """Changed rows that lose a value, and do not merely gain a new column's."""
    repeated: int = 0
    """Added rows that look like edited copies of rows that stay."""
    at_risk: int = 0
    """How many of the table's rows the load could have overwritten or repeated."""
    duplicates: tuple[int, int] = (0, 0)
    """Distinct rows of new files that the table already had, and how many it could have been."""
    closed: int = 0
    """Rows that left the source, and stay with a `valid_to`."""
    versions: int = 0
    """Rows gained besides the `added`, since earlier versions stay."""

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed or self.expired or self.closed)

    @property
    def counts(self) -> tuple[int, int, int]:
        """The rows added, changed and removed, as a reader would count them."""
        return self.added, self.changed, self.removed + self.expired + self.closed

    @property
    def growth(self) -> int:
        return self.added + self.versions - self.removed - self.expired


@dataclass(frozen=True)
class Delta:
    """The rows that a load touches, less those that age out of a window.

    Each side is a query for `columns` and `_fl_id`, a digest of the row's identity, or is blank if
    it has no rows. A changed row is on both sides, under one `_fl_id`. If rows are removed,
    `outgoing` has the table's other columns too.
    """

    columns: Sequence[Column]
    identity: Sequence[Column] = ()
    """With none, a row is never changed, but only removed and added."""
    incoming: str = ""
    outgoing: str = ""

    def __or__(self, other: Delta) -> Delta:
        incoming = " union all ".join(filter(None, (self.incoming, other.incoming)))
        outgoing = " union all ".join(filter(None, (self.outgoing, other.outgoing)))
        return Delta(self.columns, self.identity or other.identity, incoming, outgoing)


@dataclass(frozen=True)
class Staged:
    changes: Changes = Changes()
    rows_read: int = 0
    summary: Summary | None = None
    """The source's checksums, to be stored."""
    delta: Delta | None = None
    """None if all rows were written without a comparison: on a first load, or by a rewrite."""
    versions: Callable[[], Delta] | None = None
    """Where `delta` has only the current rows: gives all that were written, with their periods."""


@dataclass(frozen=True)
class Comparison:
    source_rows: int
    only_in_source: int
    only_in_warehouse: int
    columns: tuple[str, ...]
    samples: Mapping[str, Sample]
    """Rows that only "source" has, and rows that only "warehouse" has."""


class Target(OptionalAbilities, ABC):
    """One step's table. Nobody sees what is staged until `publish`, and without it nobody will."""

    state: TableState
    dialect: WarehouseDialect
    current: Sequence[IsNull] = ()
    """The rows that are not past versions."""
    is_far = False
    """Whether the run has found that its loads mostly wait for the warehouse's answers."""

    @abstractmethod
    def summary(self) -> Summary | None:
        """The source's checksums that were published last."""

    @abstractmethod
    def stage(self, source: Snapshot, read: Read, write: Write, context: SourceContext) -> Staged:
        """Make the table what it would be after the load."""

    @abstractmethod
    def columns(self) -> Sequence[Column]:
        """The table's columns as they would be."""

    @abstractmethod
    def rows(self, filters: Sequence[RowFilter] = (), *, all_tags: bool = False) -> str:
        """All that follows FROM in a query for the step's rows as they would be."""

    @abstractmethod
    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        """A small result of numbers and text."""

    @abstractmethod
    def count_and_sample(self, sql: str, limit: int) -> tuple[int, Sample]:
        """Run a user's query, in which the table's name stands for the table as it would be."""

    @abstractmethod
    def publish(
        self, record: TableRecord, summary: str | None, last_check: Callable[[], object]
    ) -> None:
        """Make the rows and their record visible together, unless `last_check` raises.

        A `summary` of None keeps the stored one.
        """

    @abstractmethod
    def compare(
        self, source: Snapshot, read: Read, identity: Identity, context: SourceContext, limit: int
    ) -> Comparison:
        """Compare every row that is read with the table's `current` ones, and change nothing."""

    @abstractmethod
    def query_source(self, context: SourceContext, versions: dict[str, str] | None) -> Source:
        """The source of a table that is defined by SQL in this warehouse."""

    def profile(self) -> str:
        """What the monitors last asked to have kept. Without it, they learn anew in each load."""
        return ""

    def keep_profile(self, text: str) -> None:
        """Have `publish` store this with the record."""

    def current_rows(self) -> str:
        """As `rows`, but without the past versions of a table that keeps them."""
        # A table that is only now becoming a history has no versions yet.
        has_versions = matching(self.columns(), [each.column for each in self.current])
        return self.rows(self.current if has_versions else ())

    def other_tables(self) -> Sequence[tuple[str, TableRecord]]:
        """The names and records of the warehouse's other loaded tables."""
        return ()

    def has_value(self, span: Span, *, all_tags: bool) -> bool:
        """Whether any row has a value in `span`, be it one that is rejected or kept for undo."""
        return bool(self.count([span], all_tags=all_tags))

    def count(self, filters: Sequence[RowFilter] = (), *, all_tags: bool = False) -> int:
        select = f"select count(*) from {self.rows(filters, all_tags=all_tags)}"
        return int(self.fetch(select)[0][0])


class Warehouse(ABC):
    """Safe to share between threads. Connects on first use, and raises only freshline's errors."""

    dialect: WarehouseDialect
    single_process = False
    """Whether other programs are shut out while it is being written."""

    def __init__(self, config: Config) -> None:
        self.config = config

    @abstractmethod
    def target(
        self, table: str, deadline: Deadline, holder: str | None
    ) -> AbstractContextManager[Target]:
        """A step's table, locked for `holder` to load. With no holder, only to look at."""

    @abstractmethod
    def records(self, deadline: Deadline | None = None) -> dict[str, TableRecord]:
        """The record of each table step that has been loaded."""

    @abstractmethod
    def query(self, sql: str, deadline: Deadline) -> AbstractContextManager[pa.RecordBatchReader]:
        """Stream a user's query, which may only read."""

    @abstractmethod
    def execute(self, sql: str, deadline: Deadline) -> None:
        """Run a user's statements and commit them."""

    def close(self) -> None:  # noqa: B027
        """Disconnect."""

    def profile(self, table: str, deadline: Deadline) -> str:
        """What the monitors have kept of a step's table."""
        with self.target(table, deadline, None) as target:
            return target.profile()

    def leftovers(self, deadline: Deadline) -> list[TableName]:
        """The tables, rejected rows and undo data of entries that the configuration has lost."""
        return []

    def is_absent(self) -> bool:
        """Whether it has yet to be created, which the first locked `target` does."""
        return False

    def kept_open(self) -> AbstractContextManager[object]:
        """Keep a `single_process` warehouse open between uses."""
        return nullcontext()

    def require_rights(self, table: str, deadline: Deadline) -> None:  # noqa: B027
        """Raise if the login could not load a step's table."""

    def keep_diff(  # noqa: B027
        self, table: str, diff: Diff | None, deadline: Deadline, *, is_held: bool
    ) -> None:
        """Store what a step's load did, or would have done. None if that is not known."""

    def kept_diff(self, table: str, deadline: Deadline, *, is_held: bool) -> Diff | None:
        return None

    def connections_if_far(self, deadline: Deadline) -> int:
        """How many more connections it has room for, if a load mostly waits for its answers."""
        return 0

    def size(self, deadline: Deadline | None = None) -> int:
        """In bytes, or 0 if that is unknown."""
        return 0

    def sample(self, sql: str, limit: int, deadline: Deadline) -> Sample:
        """The first rows of a query, as text."""
        select = self.dialect.limited(f"select * from {self.dialect.subquery(sql)} q", limit)
        with self.query(select, deadline) as reader:
            found = reader.read_all()
        texts = ([None if v is None else str(v) for v in c.to_pylist()] for c in found.columns)
        return Sample(tuple(found.column_names), tuple(zip(*texts, strict=True)))

    def tables(
        self, steps: Sequence[str], deadline: Deadline, reporter: Reporter
    ) -> AbstractContextManager[whole.Reader]:
        """Gives a way to read these steps' rows, one table after another."""
        return whole.by_queries(self, deadline)

    def catalogue(self, queries: Iterable[str], deadline: Deadline) -> Catalogue:
        """The views and functions that the queries reach. An unknown name may read any table."""
        from freshline.warehouse.views import Catalogue

        return Catalogue()

    def own_rows(self, table: str, *, rejected: bool = False) -> str:
        """A query for a table step's rows, without those that other tags put in its table."""
        name, tags = self.config.target(table), self.config.tables[table].tag.items()
        where = "".join(f" where {self.dialect.same_text(Column(c, TEXT), v)}" for c, v in tags)
        return f"select * from {self.dialect.table(name.rejected if rejected else name)}{where}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def matching(stored: Sequence[Column], names: Collection[str]) -> dict[str, Column]:
    """The table's column for each name: its namesake, or the one spare that differs in case."""
    found = {column.name: column for column in stored if column.name in names}
    spare: dict[str, list[Column]] = {}
    for column in stored:
        if column.name not in found:
            spare.setdefault(column.name.lower(), []).append(column)
    for name in names:
        if name not in found and len(spare.get(name.lower(), ())) == 1:
            found[name] = spare.pop(name.lower())[0]
    return found
