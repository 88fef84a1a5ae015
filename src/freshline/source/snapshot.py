"""One table's source rows, as they stand at one instant."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from freshline.columns import DATE, MASK, MOMENTS, TEXT, Column, ColumnType, Kind
from freshline.config.tables import Table
from freshline.databases.dialect import Value
from freshline.databases.session import Relation, Session, Spares
from freshline.source.contract import LastLoad
from freshline.source.cursors import extremes, parse_cursor
from freshline.source.filters import RowFilter, Side
from freshline.source.ranges import Split, ordinary, position_of
from freshline.source.selection import named_columns, select_columns, source_column
from freshline.source.summary import Summary, totals


@dataclass(frozen=True)
class Arrivals:
    """What is new in a source that is delivered in parts, such as files."""

    added: Snapshot | None = None
    """Rows that are new even if the table has their equals."""
    withdrawn: Snapshot | None = None
    """Rows that were loaded while they were cut short."""
    is_all: bool = False
    """Whether nothing else has changed, so that no rows need comparing."""
    whole: Snapshot | None = None
    """For `ready`: the rows of all parts, also those that are not read again."""


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a source says of its rows. A plan is made from this, without the source at hand."""

    columns: list[Column]
    """Those to load, by their names in the warehouse, with the types that hold their values."""
    origins: Mapping[str, Column] = field(default_factory=dict)
    """Those of them that are renamed or masked, as the source has them."""
    masked: Collection[str] = ()
    key: list[Column] = field(default_factory=list)
    primary_key: list[Column] = field(default_factory=list)
    """The source's own key, if all of it is loaded."""
    cursor: Column | None = None
    overrides: Mapping[str, ColumnType] = field(default_factory=dict)
    """The types that the configuration gives to columns."""
    unselected: Sequence[str] = ()
    """The source's columns that `columns` or `exclude` leave out."""
    private: Sequence[str] = ()
    """Those that are left out because they look private."""
    is_current: bool = True
    """Whether this is a database's present state, which outranks what was loaded before.

    A file, by contrast, may be older than the last one, or overlap it.
    """
    is_ready: bool = False
    """Whether the source has itself had a true answer to the `ready` query."""
    since: Value | None = None
    """The cursor value before which the source was not asked for rows."""
    notes: Sequence[str] = ()
    arrivals: Arrivals = Arrivals()
    order: Column | None = None
    """A number that can be read with each row. Of two rows with one identity, the higher wins."""
    lacking: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The new or changed parts that lack columns which other parts have."""
    emptied: Sequence[str] = ()
    """The parts that have changed, and now have no rows."""
    is_rewritten: bool = False
    """Whether a part has been given anew, so that the rows that it lacks have left the source."""
    may_be_outdated: bool = False
    """Whether parts that were loaded later, and may have corrected these, are gone."""
    memory: Mapping[str, Any] = field(default_factory=dict)
    """JSON for the next load's `LastLoad.memory`. It is committed with the rows."""

    def is_unique(self, key: Sequence[Column] = ()) -> bool:
        """Whether the source's own primary key rules out a repeated key."""
        return bool(self.primary_key) and set(self.primary_key) <= set(key or self.key)

    @property
    def renamed(self) -> dict[str, str]:
        """The source's names for the columns that have another in the warehouse."""
        return {name: origin.name for name, origin in self.origins.items() if name != origin.name}

    def at_source(self, columns: Iterable[Column]) -> list[Column]:
        """These columns for use in the source's SQL."""
        return [self.origins.get(column.name, column) for column in columns]


@dataclass(frozen=True, kw_only=True)
class Snapshot(Description):
    session: Session
    relation: Relation
    where: str
    spares: Spares | None = None
    release: Callable[[], None] = lambda: None
    """Lets another table have the session. After this, only the `Description` may be used."""

    @functools.cached_property
    def side(self) -> Side:
        by_name = {**{column.name: column for column in self.columns}, **self.origins}
        return Side(self.session.dialect, by_name.__getitem__, is_source=True)

    def narrowed(self, columns: list[Column]) -> Snapshot:
        """With only these columns to read. Filters may still name the others."""
        origins = {**{column.name: column for column in self.columns}, **self.origins}
        return replace(self, columns=columns, origins=origins)

    def rows(self, filters: Sequence[RowFilter] = ()) -> str:
        """All that follows FROM in a query for these rows."""
        return f"{self.relation.sql} where {self.side.condition(filters, self.where)}"

    def count(self, filters: Sequence[RowFilter]) -> int:
        return int(self.session.fetch(f"select count(*) from {self.rows(filters)}")[0][0])

    def is_empty(self) -> bool:
        return not self.session.fetch(
            self.session.dialect.limited(f"select 1 from {self.rows()}", 1)
        )

    def extreme(self, function: str, column: Column, filters: Sequence[RowFilter]) -> str | None:
        """The `min` or `max` of a column's ordinary values, as text."""
        rows = self._ordinary_rows(column, filters)
        return extremes(self.session, self.side.column(column.name), rows, function)[0]

    def extent(self, column: Column, filters: Sequence[RowFilter]) -> tuple[int, int]:
        """The half-open span of positions that a column's ordinary values take up."""
        if column.type.kind is Kind.UUID:
            low, high = (self._first_position(column, filters, way) for way in ("asc", "desc"))
            return low, high + 1
        rows = self._ordinary_rows(column, filters)
        low, high = (
            position_of(parse_cursor(text, column.type), column.type.kind) if text else 0
            for text in extremes(self.session, self.side.column(column.name), rows, "min", "max")
        )
        return low, high + 1

    def _first_position(self, column: Column, filters: Sequence[RowFilter], way: str) -> int:
        """Not every database has a min and max of UUIDs, but each can sort them by an index."""
        sql, rows = self.session.dialect, self.rows([*filters, ordinary(column)])
        column = self.side.column(column.name)
        ordered = (
            f"select {sql.quote(column.name)} from {rows} order by {sql.operand(column)} {way}"
        )
        first = f"select min({sql.position(column)}) from ({sql.limited(ordered, 1)}) e"
        return int(self.session.fetch(first)[0][0] or 0)

    def _ordinary_rows(self, column: Column, filters: Sequence[RowFilter]) -> str:
        """For min and max, which skip NULL anyway. A test for it keeps MySQL from its index."""
        span = ordinary(column)
        return self.rows(filters if span.start is None else [*filters, span])

    def summarize(self, split: Split, filters: Sequence[RowFilter], most: int) -> Summary | None:
        """None if there would be more than `most` ranges."""
        number = split.number_sql(self.side)
        select = self.session.totals_by(number, self._row_hash, self.rows(filters))
        ranges = totals(self.session.fetch(self.session.dialect.limited(select, most + 1)))
        if len(ranges) > most:
            return None
        return Summary(
            split.column.name, split.bits, self.relation.epoch, 0, ranges, self.relation.clock
        )

    def summarize_whole(self, filters: Sequence[RowFilter]) -> Summary:
        (count, hashes), *_ = self.session.fetch(
            f"select count(*), {self.session.sum_of(self._row_hash)} from {self.rows(filters)}"
        )
        return Summary(None, 0, self.relation.epoch, count, totals([(None, count, hashes)]))

    @property
    def _row_hash(self) -> str:
        return self.relation.row_version or self.session.row_hash(self.at_source(self.columns))


def snapshot_of(
    session: Session,
    relation: Relation,
    declared: Sequence[Column],
    table: Table,
    last: LastLoad,
    *,
    is_current: bool = True,
) -> Snapshot:
    """Apply a table's settings to the columns that its source declares."""
    chosen, private = select_columns(declared, table, last)
    overrides = {
        source_column(name, chosen, table, "columns").name: wanted
        for name, wanted in table.column_types.items()
    }
    cursor = source_column(table.cursor, chosen, table, "cursor") if table.cursor else None
    preferred = {**last.types, **{n: t for n, t in overrides.items() if t.kind in MOMENTS}}
    if cursor and preferred.get(cursor.name, TEXT).kind is Kind.TEXT:
        # Where types are not enforced, a cursor that is declared as text may hold dates.
        preferred.pop(cursor.name, None)
        preferred |= {cursor.name: DATE} if cursor.type.kind is Kind.TEXT else {}
    # The line break ends a comment on the condition's last line.
    where = f"{table.where}\n" if table.where else ""
    rows = f"{relation.sql} where {where}" if where else relation.sql
    columns = session.actual_types(rows, chosen, preferred)
    masked = named_columns(table.mask, declared, table, last, "mask")
    by_name = {
        c.name: Column(table.renamed(c.name), MASK if c.name in masked else c.type) for c in columns
    }
    has_key = all(name in by_name for name in relation.primary_key)
    return Snapshot(
        session=session,
        relation=relation,
        where=where,
        columns=list(by_name.values()),
        origins={
            by_name[c.name].name: c for c in columns if c.name in masked or by_name[c.name] != c
        },
        masked=[by_name[name].name for name in by_name if name in masked],
        key=[by_name[source_column(name, columns, table, "key").name] for name in table.key],
        primary_key=[by_name[name] for name in relation.primary_key if has_key],
        cursor=by_name[cursor.name] if cursor else None,
        overrides={by_name[n].name: wanted for n, wanted in overrides.items() if n not in masked},
        unselected=[c.name for c in declared if c.name not in by_name and c.name not in private],
        private=private,
        is_current=is_current,
    )
