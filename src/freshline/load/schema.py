"""Bringing a warehouse table's columns in line with its source's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from freshline.columns import (
    DOUBLE,
    MOMENTS,
    TEXT,
    TIMESTAMPTZ,
    UNDECIDED,
    Column,
    ColumnType,
    Kind,
    common_type,
)
from freshline.databases.dialect import WarehouseDialect
from freshline.errors import FreshlineError
from freshline.names import TableName
from freshline.source.filters import RowFilter
from freshline.source.snapshot import Snapshot
from freshline.warehouse.target import Target


def wanted_columns(
    source: Snapshot, dialect: WarehouseDialect, filters: Sequence[RowFilter]
) -> tuple[list[Column], list[str]]:
    """The source's columns in the warehouse's types, and a note on each that became text.

    A type too wide for the warehouse is narrowed to fit the rows in `filters`.
    """
    types = {c.name: source.overrides.get(c.name, c.type) for c in source.columns}

    def is_too_wide(name: str) -> bool:
        found = types[name]
        if found.kind is Kind.TIMESTAMPTZ and not _has_zones(dialect):
            # Were it widened to text later, the old values would be spelled without their zone.
            return False
        # Where there is a type for nanoseconds, it spans only the years 1678 to 2261.
        if found.kind in MOMENTS and (found.scale or 0) > 6:
            return dialect.storable(found) != found
        return found.kind is not Kind.TEXT and dialect.storable(found).kind is Kind.TEXT

    wide = [c for c in source.columns if is_too_wide(c.name) and c.name not in source.overrides]
    sized = [c for c in wide if c.type.kind is Kind.DECIMAL or c.type.scale]
    if sized:
        types |= {c.name: c.type for c in source.session.narrow(source.rows(filters), sized)}
    columns = [Column(name, dialect.storable(found)) for name, found in types.items()]
    notes = []
    for column, stored in zip(source.columns, columns, strict=True):
        native = column.type.native.partition(":")[2]
        plain_text = column.type.kind is Kind.TEXT and not native.endswith("]")
        as_meant = plain_text or stored.type.native or column.name in source.overrides
        if stored.type.kind is Kind.TEXT and not as_meant:
            notes.append(
                f"Column {column.name} ({native or column.type}) is stored as text, "
                "since no other type in the warehouse holds every value exactly."
            )
        elif (types[column.name].kind, stored.type.kind) == (Kind.TIMESTAMPTZ, Kind.TIMESTAMP):
            notes.append(f"Column {column.name} is stored in UTC: the warehouse has no time zones.")
    return columns, notes


def _has_zones(dialect: WarehouseDialect) -> bool:
    return dialect.storable(TIMESTAMPTZ).kind is Kind.TIMESTAMPTZ


def check_names(table: TableName, columns: Sequence[Column], dialect: WarehouseDialect) -> None:
    """Refuse names that the warehouse would cut short or take for one another."""
    most = dialect.max_name_length
    for name in (*filter(None, table), *(column.name for column in columns)):
        if most and dialect.name_length(name) > most:
            raise FreshlineError(
                f"The name {name} is too long for the warehouse: it takes "
                f"{dialect.name_length(name)} and the limit is {most}.",
                remedy="Give a table a shorter name with `to`, or a column in `sql`.",
            )
    seen: dict[str, str] = {}
    for column in columns:
        folded = column.name.lower() if dialect.ignores_name_case else column.name
        if folded in seen:
            raise FreshlineError(
                f"The warehouse would take the columns {seen[folded]} and {column.name} for one.",
                remedy="Rename one of them in `sql`, or leave it out with `exclude`.",
            )
        seen[folded] = column.name


@dataclass
class Drift:
    added: list[Column] = field(default_factory=list)
    retyped: list[tuple[Column, bool]] = field(default_factory=list)
    """Each with its new type, and whether its old values are discarded."""
    changes: list[str] = field(default_factory=list)
    objections: list[str] = field(default_factory=list)
    """Changes that would lose values, and so need `--accept`."""

    def apply(self, target: Target) -> None:
        for column in self.added:
            target.session.add_column(target.stored, column)
        for column, discard in self.retyped:
            target.session.retype_column(target.stored, column, discard=discard)
        if self.added or self.retyped:
            target.refresh()


def find_drift(
    target: Target,
    source: Snapshot,
    wanted: Sequence[Column],
    known: Mapping[str, ColumnType],
    *,
    replacing: bool,
    redefined: bool = False,
) -> Drift:
    """`replacing`: every row of the table is about to be replaced by the source's.

    `redefined`: the user has rewritten the table's query, and so chosen its new types.
    """
    drift = Drift()
    for column, original in zip(wanted, source.columns, strict=True):
        name, new = column.name, column.type
        if not (stored := target.column(name)):
            drift.added.append(column)
            drift.changes.append(f"Added column {name} ({new}).")
            continue
        old = stored.type
        if name in known and not (replacing and redefined):
            drift.objections += _objections(original, known[name], target.dialect)
        as_asked = replacing and new != old and (name in source.overrides or redefined)
        text_cursor = original == source.cursor and old.kind is Kind.TEXT != new.kind
        # Text that holds a seventh digit of the seconds stays text, though the new rows have none.
        text_cursor &= (original.type.scale or 0) <= 6 or original.type.kind not in MOMENTS
        first_values = known.get(name) is UNDECIDED and new != old and not target.has_values(stored)
        if as_asked or text_cursor or first_values:
            becomes = new
        elif holding := _holding_both(target, stored, new):
            becomes = holding
        else:
            # Only text holds both kinds of number, but a cursor must stay a number.
            related = original == source.cursor or {old.kind, new.kind} <= MOMENTS
            becomes = new if replacing or related else TEXT
            drift.objections.append(
                f"Column {name} is {old} in the warehouse, but the source now needs {new}."
            )
        declare = target.dialect.declare
        would_alter = target.dialect.alters_values(old) and old.native != new.native
        if would_alter and becomes == old:
            becomes = new if new == old else replace(old, native="")
        if becomes != old or would_alter:
            unneeded = replacing or first_values
            discard = unneeded and becomes == new and common_type(old, new) is None
            drift.retyped.append((Column(stored.name, becomes), discard))
            spelled = (old.native.rpartition(":")[2], declare(becomes))
            before, after = spelled if becomes == old else (old, becomes)
            drift.changes.append(f"Changed column {name} from {before} to {after}.")
    if drift.objections and not replacing:
        drift.objections.append("A row whose key or cursor now differs would be added anew.")
    return drift


def _objections(column: Column, known: ColumnType, dialect: WarehouseDialect) -> list[str]:
    """Against a change at the source that the warehouse's own type may not show."""
    change = f"Column {column.name} changed from {known} to {column.type} at the source"
    if _is_coarser(column.type, known):
        return [f"{change}, so its loaded values would lose precision."]
    rezoned = {known.kind, column.type.kind} == {Kind.TIMESTAMP, Kind.TIMESTAMPTZ}
    if rezoned and not _has_zones(dialect):
        return [f"{change}, so its loaded values would mean other moments."]
    return []


def _holding_both(target: Target, stored: Column, new: ColumnType) -> ColumnType | None:
    """A type for a column's old and new values that keeps what the column means."""
    old = stored.type
    if old == TEXT and new.kind is not Kind.BINARY and _is_plain_text(target, old):
        return old
    if old.kind is Kind.TEXT is new.kind and not _is_plain_text(target, old):
        return old if old.native == new.native else TEXT
    if old.kind is Kind.INTEGER and new.kind is Kind.FLOAT:
        name = target.dialect.quote(stored.name)
        return None if target.count(f"{name} not between -{2**53} and {2**53}") else DOUBLE
    common = common_type(old, new)
    if common is None or common == old:
        return common and old
    widened = target.dialect.storable(common)
    return widened if widened.kind is common.kind else None


def _is_plain_text(target: Target, stored: ColumnType) -> bool:
    """False for an array, an address and the like, which a warehouse keeps in its own way."""
    declared = target.dialect.declare(stored).lower()
    return not declared.endswith("]") and ("char" in declared or "text" in declared)


def _is_coarser(new: ColumnType, old: ColumnType) -> bool:
    if new.kind is Kind.DATE:
        return old.kind in MOMENTS - {Kind.DATE}
    if new.kind is Kind.FLOAT is old.kind:
        return (new.size or 64) < (old.size or 64)
    if new.kind is Kind.INTEGER:
        return old.kind is Kind.FLOAT or (old.kind is Kind.DECIMAL and bool(old.scale))
    return new.kind is old.kind and (new.scale or 0) < (old.scale or 0) and new.scale is not None
