"""What a warehouse holds: its tables, their records, and the types that they are to have."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from freshline.columns import Column, ColumnType, Kind, parse_type
from freshline.config import Config
from freshline.config.modes import MODES, PERIOD
from freshline.config.tables import Table as TableSettings
from freshline.databases.dialect import WarehouseDialect
from freshline.databases.session import Relation, StoredTable
from freshline.databases.warehouse_session import WarehouseSession
from freshline.load.history import period_type
from freshline.load.storage import check_names, stored_types
from freshline.names import BOOKKEEPING_PREFIX, TableName
from freshline.source.snapshot import Snapshot
from freshline.warehouse.bookkeeping import BOOKKEEPING_TABLE, Entry, parse_table
from freshline.warehouse.contract import matching
from freshline.warehouse.quarantine import Quarantine
from freshline.warehouse.records import TableRecord
from freshline.warehouse.sql import bookkeeping
from freshline.warehouse.swap import SwapBookkeeping
from freshline.warehouse.table import Table

PROGRESS_TABLE = TableName(None, f"{BOOKKEEPING_PREFIX}_copying")
# What a load works in, or a killed one has left.
_TRANSIENT = re.compile(rf"{BOOKKEEPING_PREFIX}_[0-9a-f]{{16}}_.+")
_STATE_PREFIX = "freshline_"


@dataclass(frozen=True)
class Item:
    """One table to copy."""

    name: TableName
    """Without the default schema, unless the configuration spells it out."""
    stored: StoredTable
    records: Mapping[str, TableRecord] = field(default_factory=dict)
    """By tag. A table that no load filled has none."""
    meant: Mapping[str, ColumnType] = field(default_factory=dict)
    """The types of the source's columns, for which the stored ones stand."""

    @property
    def versions(self) -> dict[str, str]:
        return {tag: record.version for tag, record in self.records.items()}


@dataclass(frozen=True)
class Inventory:
    items: list[Item]
    views: list[TableName]
    elsewhere: list[str]
    """The schemas that are left out, since freshline has no table in them."""


def take_inventory(config: Config, session: WarehouseSession, *, is_file: bool) -> Inventory:
    """A file is all ours. On a server, so are the schemas that freshline loads into."""
    books, default = bookkeeping(session), session.resolve(BOOKKEEPING_TABLE).schema
    recorded: dict[str, dict[str, TableRecord]] = defaultdict(dict)
    for entry, record in books.records().items() if books.exists() else ():
        recorded[entry.table_name][entry.tag] = record
    steps = {session.resolve(config.target(step)): step for step in config.tables}
    found = {entry.name: entry.is_view for entry in session.catalogue()}
    # Where a schema is a database of its own, the catalogue has only the default one.
    known = {*map(session.resolve, found)}
    loaded = (session.resolve(parse_table(spelled, session)) for spelled in recorded)
    for name in {*steps, *loaded} - known:
        if session.locate(name).columns:
            found[name] = False
    records = {name: recorded.get(Entry.of(name, {}, session).table_name, {}) for name in found}
    ours = {default, *(session.resolve(name).schema for name in found if records[name])}
    own = {session.resolve(name) for name in (*SwapBookkeeping.tables, PROGRESS_TABLE)}
    has_state = any(name.name == f"{_STATE_PREFIX}format" for name in found)
    items, views, elsewhere = [], [], set()
    for name, is_view in sorted(found.items()):
        resolved = session.resolve(name)
        plain = TableName(None if resolved.schema == default else name.schema, name.name)
        is_state = has_state and name.name.startswith(_STATE_PREFIX) and not records[name]
        if resolved in own or is_state or _TRANSIENT.fullmatch(name.name):
            continue
        if not is_file and resolved.schema not in ours:
            elsewhere.add(name.schema or "")
        elif is_view:
            views.append(plain)
        else:
            step, stored = steps.get(resolved), session.locate(name)
            declared = _declared(records[name].values(), config.tables[step] if step else None)
            meant = _meant(stored.columns, declared, session.dialect)
            stored = replace(stored, columns=[_as_meant(c, meant) for c in stored.columns])
            items.append(Item(config.target(step) if step else plain, stored, records[name], meant))
    return Inventory([_like_its_table(item, items) for item in items], views, sorted(elsewhere))


def _declared(
    records: Collection[TableRecord], settings: TableSettings | None
) -> dict[str, ColumnType]:
    """The types that the table's loads asked for."""
    declared = {
        name: replace(parse_type(text), native=record.natives.get(name, ""))
        for record in records
        for name, text in record.columns.items()
        if text
    }
    if not settings:
        return declared
    declared |= {settings.renamed(name): of for name, of in settings.column_types.items()}
    if any(MODES[record.mode].keeps_versions for record in records):
        by_name = {name.casefold(): found for name, found in declared.items()}
        cursor = by_name.get(settings.renamed(settings.cursor or "").casefold())
        declared |= dict.fromkeys(PERIOD, period_type(cursor))
    return declared


def _meant(
    stored: Sequence[Column], declared: Mapping[str, ColumnType], dialect: WarehouseDialect
) -> dict[str, ColumnType]:
    """MySQL keeps a boolean as a number, say, but the next load elsewhere will want a boolean."""
    meant = {}
    for name, column in matching(stored, declared).items():
        wanted, usual = declared[name], dialect.storable(declared[name])
        was_narrowed = usual.kind is Kind.TEXT and wanted.kind is column.type.kind is Kind.DECIMAL
        # Otherwise it was widened, for rows that the source's present type would not hold.
        if usual == column.type or was_narrowed:
            meant[column.name] = wanted
    return meant


def _as_meant(column: Column, meant: Mapping[str, ColumnType]) -> Column:
    """MySQL's TIME stands for a time of day, or for an interval that no time of day could hold."""
    wanted = meant.get(column.name, column.type)
    is_interval = (column.type.kind, wanted.kind) == (Kind.TIME, Kind.INTERVAL)
    return Column(column.name, wanted) if is_interval else column


def _like_its_table(item: Item, items: Sequence[Item]) -> Item:
    """Rows that are kept beside a loaded table have all of its columns, and follow its types."""
    columns = set(item.stored.columns)
    alike = [other for other in items if other.records and columns >= set(other.stored.columns)]
    if item.records or not alike:
        return item
    return replace(item, meant=max(alike, key=lambda other: len(other.stored.columns)).meant)


def snapshot_for(
    item: Item, session: WarehouseSession, dialect: WarehouseDialect, as_stored: Collection[str]
) -> tuple[Snapshot, list[Column], list[str]]:
    """The table as a source, its columns in `dialect`'s types, and notes on those.

    The columns named in `as_stored` keep the type that they have.
    """
    overrides = {}
    for column in item.stored.columns:
        if (meant := item.meant.get(column.name)) and column.name not in as_stored:
            wanted, plain = dialect.storable(meant), dialect.storable(column.type)
            is_held = wanted.kind is not Kind.TEXT or meant.kind is Kind.TEXT
            if is_held and dialect.declare(wanted) != dialect.declare(plain):
                overrides[column.name] = meant
    relation = Relation(item.stored.sql)
    source = Snapshot(
        session=session,
        relation=relation,
        where="",
        columns=item.stored.columns,
        overrides=overrides,
    )
    columns, notes = stored_types(source, dialect, ())
    check_names(item.name, columns, dialect)
    return source, columns, notes


def is_intact(item: Item, tag: str, session: WarehouseSession) -> bool:
    """Whether the rows with a tag are just as their last load left them."""
    table, record = Table(session, item.name, json.loads(tag or "{}")), item.records[tag]
    if record.rejected and not Quarantine(table, item.name, record).is_intact:
        return False
    return session.inspect(table.stored, table.owned, record.signature) == (record.rows, True)
