"""What the names in a query stand for: tables, views or the user's functions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from freshline.config.queries import Scan, scan_words
from freshline.config.references import folded, scan_in_warehouse, steps_by_target
from freshline.names import TableName
from freshline.warehouse.bookkeeping import Bookkeeping

if TYPE_CHECKING:
    from freshline.config import Config
    from freshline.databases.warehouse_session import WarehouseSession
    from freshline.warehouse.records import TableRecord

_NAMES_AT_ONCE = 1_000


@dataclass(frozen=True)
class Definition:
    name: TableName
    """Without the default schema."""
    kind: Literal["table", "view", "function"]
    sql: str
    """Blank for a table, and where the login may not see it."""

    def scan(self, config: Config) -> Scan:
        return scan_in_warehouse(config, self.sql) if self.kind == "view" else scan_words(self.sql)


@dataclass(frozen=True)
class Catalogue:
    """The part of the warehouse that some queries reach."""

    default_schema: str = ""
    definitions: dict[str, list[Definition]] = field(default_factory=dict)
    """By case-folded name."""
    left_behind: dict[TableName, list[TableRecord]] = field(default_factory=dict)
    """The tables that freshline once loaded and no step fills now, with their last records."""


def read_catalogue(config: Config, session: WarehouseSession, queries: Iterable[str]) -> Catalogue:
    """Look up the names in the queries, then the names in their definitions, and so on."""
    if not (listing := session.dialect.definitions):
        return Catalogue()
    default_schema = session.resolve(TableName(None, "any")).schema or ""
    definitions: dict[str, list[Definition]] = {}
    asked: set[str] = set()
    scans = [scan_in_warehouse(config, sql) for sql in queries]
    while names := {name for scan in scans for name in _spellings(scan)} - asked:
        asked |= names
        found = _look_up(session, listing, sorted(names), default_schema)
        for definition in found:
            definitions.setdefault(definition.name.name.casefold(), []).append(definition)
        scans = [definition.scan(config) for definition in found if definition.sql]
    tables = [d.name for same in definitions.values() for d in same if d.kind == "table"]
    return Catalogue(default_schema, definitions, _left_behind(config, session, tables))


def _spellings(scan: Scan) -> set[str]:
    # Some databases lower only ASCII letters.
    names = [table.name for table in scan.tables]
    return {*scan.calls, *map(str.lower, names), *(n.encode().lower().decode() for n in names)}


def _look_up(
    session: WarehouseSession, listing: str, names: list[str], default_schema: str
) -> list[Definition]:
    found = []
    for start in range(0, len(names), _NAMES_AT_ONCE):
        listed = ", ".join(map(session.dialect.text, names[start : start + _NAMES_AT_ONCE]))
        for schema, name, kind, sql in session.fetch(listing.format(names=listed)):
            is_default = schema.casefold() == default_schema.casefold()
            found.append(
                Definition(TableName(None if is_default else schema, name), kind, sql or "")
            )
    return found


def _left_behind(
    config: Config, session: WarehouseSession, tables: list[TableName]
) -> dict[TableName, list[TableRecord]]:
    filled, books = steps_by_target(config), Bookkeeping(session)
    others = [table for table in tables if folded(config, table) not in filled]
    if not (others and books.exists()):
        return {}
    records = books.records()
    left: dict[TableName, list[TableRecord]] = {}
    for table in others:
        # As the bookkeeping spells it.
        resolved = session.resolve(table)
        spelled = session.dialect.table(TableName(table.schema and resolved.schema, resolved.name))
        if own := [record for entry, record in records.items() if entry.table_name == spelled]:
            left[table] = own
    return left
