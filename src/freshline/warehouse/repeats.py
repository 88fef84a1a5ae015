"""Counting the new rows that would double rows of a table that keeps them."""

from collections.abc import Sequence

from freshline.columns import CLOCKS, Column
from freshline.source.ranges import ordinary
from freshline.source.snapshot import Description
from freshline.warehouse import keys
from freshline.warehouse.merge import Difference
from freshline.warehouse.table import Table


def edited_copies(
    table: Table, source: Description, difference: Difference, columns: Sequence[Column]
) -> int:
    """How many added rows stand for rows that left the source at the same time.

    A source that drops old rows and gains new ones is not counted: its new rows are later, and
    have other values.
    """
    assert source.cursor
    (cursor,) = table.own([source.cursor])
    come = table.scratch("come", difference.only_staged())
    gone = table.scratch("gone", difference.only_live())
    rest = [column for column in columns if column != cursor]
    once_on_each_side = "count(*) = 2 and sum(_fl_side) = 1"
    counts = [0]
    # Rows that a new file lacks have not left the source.
    if source.is_current or source.is_rewritten:
        period, within = _period(table, cursor, gone)
        if key := source.key or source.primary_key:
            within += f" and {keys.staged_keys(table, key, gone)}"
        else:
            # New rows may share the last date. There the first column has to do for a key.
            within += f" and {table.dialect.operand(cursor)} < _fl_last"
            counts += _in_common(table, [*rest[:1], cursor], come, gone, once_on_each_side)[:1]
        counts.append(table.number(f"select count(*) from {come}, {period} where {within}"))
    # A daily copy of stock levels has many of yesterday's rows too, but within one day.
    if rest and _spans_days(table, cursor, gone if source.is_current else come):
        counts += _in_common(table, rest, come, gone, once_on_each_side)[:1]
    return max(0, min(max(counts) - difference.changed, difference.added, difference.gone))


def rows_in_period(table: Table, source: Description, staged: str) -> int:
    """How many of the table's rows have a cursor that lies among the staged ones."""
    assert source.cursor
    period, within = _period(table, table.own([source.cursor])[0], staged)
    return table.number(
        f"select count(*) from {table.sql}, {period} where {table.owned} and {within}"
    )


def _spans_days(table: Table, cursor: Column, rows: str) -> bool:
    position = table.dialect.position(cursor)
    day = 86_400 if cursor.type.kind in CLOCKS else 1
    condition = table.condition([ordinary(cursor)], all_tags=True)
    extent = f"select max({position}) - min({position}) from {rows} where {condition}"
    return table.number(extent) > day


def duplicates(
    table: Table, source: Description, staged: str, comparable: Sequence[Column]
) -> tuple[int, int]:
    """How many distinct staged rows the table has, and how many could be, in their period."""
    if not comparable:
        return 0, 0
    assert source.cursor
    period, within = _period(table, table.own([source.cursor])[0], staged)
    kept = f"{table.sql}, {period} where {table.owned} and {within}"
    both = "max(_fl_side) > min(_fl_side)"
    common, *sides = _in_common(table, table.own(comparable), staged, kept, both)
    return common, min(sides)


def _period(table: Table, cursor: Column, rows: str) -> tuple[str, str]:
    """A table to join with, and the condition that a row's cursor lies among those of `rows`."""
    value = table.dialect.operand(cursor)
    ends = f"select min({value}) as _fl_first, max({value}) as _fl_last from {rows}"
    return table.scratch("period", ends), f"{value} between _fl_first and _fl_last"


def _in_common(
    table: Table, columns: Sequence[Column], left: str, right: str, test: str
) -> list[int]:
    """How many distinct values of the columns pass `test`, are on the left, and on the right."""
    digest = table.dialect.digest(columns)
    (counts,) = table.session.fetch(
        "select sum(_fl_passes), sum(_fl_left), sum(_fl_right) from ("
        f" select case when {test} then 1 else 0 end as _fl_passes,"
        "  max(_fl_side) as _fl_left, 1 - min(_fl_side) as _fl_right from ("
        f"  select {digest} as _fl_hash, 1 as _fl_side from {left}"
        f"  union all select {digest}, 0 from {right}) sides group by _fl_hash) grouped"
    )
    return [int(number or 0) for number in counts]
