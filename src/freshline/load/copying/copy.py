"""The copy itself. The original is read at one instant, and each table is published by itself.

Until the last table is in, the target lists those that this copy wrote. Only they may be replaced
when it is taken up again, and only if nothing else has changed them.
"""

from __future__ import annotations

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from freshline.columns import TEXT, Column
from freshline.config.modes import Identity
from freshline.config.tables import Table
from freshline.databases.session import StoredTable, UnfitValue
from freshline.databases.warehouse_session import WarehouseSession
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, RetryableError, StartAgain, Stopped, Waiting
from freshline.load.copying import inventory
from freshline.load.copying.comparing import Side, difference
from freshline.load.copying.inventory import PROGRESS_TABLE, Inventory, Item
from freshline.load.copying.trial import refused_sql
from freshline.names import TableName
from freshline.source.changes import Read
from freshline.source.contract import SourceContext
from freshline.source.filters import ALL_ROWS
from freshline.source.snapshot import Snapshot
from freshline.warehouse.bookkeeping import Entry
from freshline.warehouse.contract import SchemaChanges, Write
from freshline.warehouse.sql import SqlWarehouse, bookkeeping
from freshline.wording import listing


@dataclass
class CopyResult:
    tables: dict[str, int] = field(default_factory=dict)
    """The rows of each table that the target now has, all of them compared."""
    refused_sql: dict[str, str] = field(default_factory=dict)
    """The SQL tables and checks that the target cannot run, and why."""
    views: list[str] = field(default_factory=list)
    """Views are not copied."""
    other_schemas: list[str] = field(default_factory=list)
    """Nor are a server's schemas in which freshline has loaded no table."""


class CopyObserver:
    """Is told how a copy is going."""

    def surveyed(self, result: CopyResult, tables: int) -> None:
        """Before any row moves. `result` has what will not be copied, or will not run."""

    def started(self, table: str, doing: str) -> None:
        """`doing` is "copying" or "comparing"."""

    def progress(self, rows: int, of: int | None) -> None: ...

    def log(self, text: str) -> None: ...

    def warn(self, text: str) -> None: ...

    def finished(self, table: str, rows: int, *, was_there: bool) -> None: ...


class WarehouseCopy:
    def __init__(self, origin: SqlWarehouse, target: SqlWarehouse, observer: CopyObserver) -> None:
        self._origin, self._target, self._observer = origin, target, observer
        self._deadline = Deadline()
        self._as_stored: dict[TableName, set[str]] = defaultdict(set)
        self._outdated: set[TableName] = set()
        self._result: CopyResult | None = None
        self.versions: list[str] = []

    def run(self, *, dry_run: bool = False) -> CopyResult:
        while True:
            with (
                contextlib.suppress(StartAgain),
                self._origin.session(self._deadline) as session,
                self._target.kept_open(),
            ):
                # Listed twice, since a snapshot has to be told which tables to keep from changing.
                tables = [item.stored.sql for item in self._inventory(session).items]
                session.begin_snapshot([f"select 1 as one from {table}" for table in tables])
                return self._attempt(session, dry_run)

    def _inventory(self, session: WarehouseSession) -> Inventory:
        config = self._origin.config
        return inventory.take_inventory(config, session, is_file=config.warehouse.url.is_file)

    def _attempt(self, session: WarehouseSession, dry_run: bool) -> CopyResult:
        found, dialect = self._inventory(session), self._target.dialect
        if not any(item.records for item in found.items):
            raise FreshlineError("The warehouse to copy has no table that freshline loaded.")
        self.versions = [version for item in found.items for version in item.versions.values()]
        sources = {}
        for item in found.items:
            with _about(item):
                as_stored = self._as_stored[item.name]
                sources[item.name] = inventory.snapshot_for(item, session, dialect, as_stored)
        present = self._already_there(found, session)
        if not (result := self._result):
            columns = {name: columns for name, (_, columns, _) in sources.items()}
            refused = refused_sql(self._target, columns, self._deadline)
            result = self._result = CopyResult(
                {}, refused, [*map(str, found.views)], found.elsewhere
            )
            self._observer.surveyed(result, len(found.items))
        if dry_run:
            return result
        for item in found.items:
            if (rows := present.get(item.name)) is None:
                with _about(item):
                    rows = self._copy(item, *sources[item.name])
            if str(item.name) not in result.tables:
                self._observer.finished(str(item.name), rows, was_there=item.name in present)
            result.tables[str(item.name)] = rows
        self._target.drop(PROGRESS_TABLE, self._deadline)
        return result

    def _already_there(self, found: Inventory, origin: WarehouseSession) -> dict[TableName, int]:
        """The tables that need no copying, with their rows. Raises if any other is in the way."""
        present, in_the_way = {}, {}
        with self._target.session(self._deadline, write=True) as session:
            progress = session.locate(PROGRESS_TABLE)
            written = session.fetch(f"select * from {progress.sql}") if progress.columns else []
            for item in found.items:
                if not (there := session.locate(item.name)).columns:
                    continue
                self._observer.started(str(item.name), "comparing")
                how = difference(Side(origin, item.stored), Side(session, there), self._observer)
                if _versions(item, session) != item.versions:
                    how = how or "is not from the same load"
                rows, receipt = self._receipt(item, session, there)
                if not how:
                    present[item.name] = rows
                elif (receipt,) in written:
                    self._outdated.add(item.name)
                else:
                    in_the_way[str(item.name)] = how
        if in_the_way:
            first, *rest = in_the_way
            raise FreshlineError(
                f"The target already has {first}, which {in_the_way[first]}. "
                + f"Also in the way: {listing(rest)}. " * bool(rest)
                + "Nothing is ever overwritten, and nothing was copied.",
                remedy="Copy into a new file or an empty database, or drop those tables there.",
            )
        return present

    def _receipt(
        self, item: Item, session: WarehouseSession, table: StoredTable
    ) -> tuple[int, str]:
        """How many rows the target's table has, and a digest of them and of their origin."""
        rows, hashes = session.fingerprint(table, ALL_ROWS)
        facts = (str(self._origin.config.warehouse.url), str(item.name), rows, hashes)
        return rows, hashlib.sha256(repr(facts).encode()).hexdigest()

    def _copy(self, item: Item, source: Snapshot, columns: list[Column], notes: list[str]) -> int:
        observer, deadline, origin = self._observer, self._deadline, source.session
        assert isinstance(origin, WarehouseSession)
        origin.expect_plain_read(source.relation)
        receipts = [Column("receipt", self._target.dialect.storable(TEXT))]
        progress = self._target.create(PROGRESS_TABLE, receipts, deadline)
        if item.name in self._outdated:
            self._outdated.remove(item.name)
            self._target.drop(item.name, deadline)
        context = SourceContext(
            Table.model_construct(), self._origin.config.folder, deadline, observer
        )
        with self._target.named(item.name, {}, deadline, "") as target:
            if target.state.columns:
                raise FreshlineError("Something else has just created it in the target.")
            with self._minding_types(item, source):
                observer.started(str(item.name), "copying")
                write = Write(Identity.KEY, SchemaChanges(added=columns))
                target.stage(source, Read("", expected=source.count(())), write, context)
                observer.started(str(item.name), "comparing")
                copy = Side(target.session, target.stored)
                if how := difference(Side(origin, item.stored), copy, observer):
                    raise FreshlineError(f"When it was read back, the copy {how}.")
            books, spelled = bookkeeping(origin), Entry.of(item.name, {}, origin).table_name
            if _versions(item, origin) != item.versions:
                # Only where the original has no snapshots.
                raise StartAgain("A load has changed the table.")
            rows, receipt = self._receipt(item, target.session, target.stored)
            target.session.execute(f"insert into {progress} values ('{receipt}')")
            target.publish_copy(
                (
                    tag,
                    record,
                    books.summary(Entry(spelled, tag)),
                    inventory.is_intact(item, tag, origin),
                )
                for tag, record in item.records.items()
            )
        for note in notes:
            observer.warn(f"{item.name}: {note}")
        return rows

    @contextlib.contextmanager
    def _minding_types(self, item: Item, source: Snapshot) -> Iterator[None]:
        """An archive may keep values from before its source's columns had their present types."""
        try:
            yield
        except FreshlineError as error:
            suspects = set(source.overrides)
            if isinstance(error, UnfitValue):
                suspects &= {error.column}
            if not suspects or isinstance(error, RetryableError | Stopped):
                raise
            self._as_stored[item.name] |= suspects
            raise StartAgain(error.message) from error


def _versions(item: Item, session: WarehouseSession) -> dict[str, str]:
    """Those of the table's entries in a warehouse, by tag."""
    books, spelled = bookkeeping(session), Entry.of(item.name, {}, session).table_name
    records = books.records(spelled) if books.exists() else {}
    return {entry.tag: record.version for entry, record in records.items()}


@contextlib.contextmanager
def _about(item: Item) -> Iterator[None]:
    try:
        yield
    except FreshlineError as error:
        if isinstance(error, StartAgain | Waiting):
            raise
        remedy = error.remedy
        if isinstance(error, UnfitValue):
            remedy = "Correct the value, or under `columns` load the column as text."
        raise FreshlineError(
            f"{item.name} was not copied. {error.message}\nThe original is unchanged.",
            remedy=f"{remedy} The same command then goes on from this table.".strip(),
        ) from error
