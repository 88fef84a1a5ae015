"""The monitors' queries. They fetch counts and samples of a bounded size, in any warehouse."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from freshline.columns import MOMENTS, NUMBERS, Column, Kind
from freshline.load.monitors.profile import DAY, date_of, day_of
from freshline.source.filters import Side
from freshline.source.ranges import ordinary, ordinary_positions, value_at
from freshline.warehouse.contract import Target

HEAD_ROWS = 1_000
# In a table of up to this many rows, a look at all of them costs little.
SMALL_TABLE = 50_000
# Beyond this, two scans and a search for repeats would double the time of a rewrite.
MOST_ROWS_SCANNED = 500_000
_MOST_LISTED = 20_000
_MOST_VALUES = 120_000
_LONGEST_TEXT = 80
_GOLDEN = 2_654_435_761
_ISO_DAY = re.compile(r"(\d{4})-(\d\d)(?:-(\d\d)(?:[ T].*)?)?")


@dataclass(frozen=True)
class Sample:
    """Rows as Python values. A date or time is its seconds since 1970."""

    columns: Sequence[Column]
    rows: list[tuple[Any, ...]]
    stride: float = 1
    """How many rows each of these stands for."""

    def values(self, column: Column) -> list[Any]:
        place = self.columns.index(column)
        return [row[place] for row in self.rows]

    def seconds(self, column: Column, offset: int = 0) -> list[int | None]:
        """The values of a column that holds times, perhaps as text."""
        if column.type.kind is Kind.TEXT:
            return list(map(iso_seconds, self.values(column)))
        return [None if value is None else int(value) + offset for value in self.values(column)]

    def of(self, rows: list[tuple[Any, ...]]) -> "Sample":
        return Sample(self.columns, rows, self.stride)

    def only(self, columns: Sequence[Column]) -> "Sample":
        """The same rows in those of the columns that they have, whatever their types now are."""
        places = {column.name: place for place, column in enumerate(self.columns)}
        columns = [column for column in columns if column.name in places]
        if columns == list(self.columns):
            return self
        wanted = [places[column.name] for column in columns]
        return Sample(
            columns, [tuple(map(row.__getitem__, wanted)) for row in self.rows], self.stride
        )


def iso_seconds(text: object) -> int | None:
    """The start of the day or month that a text such as 2026-03 names."""
    if match := isinstance(text, str) and _ISO_DAY.fullmatch(text):
        try:
            return DAY * day_of(date(*(int(part or 1) for part in match.groups())))
        except ValueError:
            pass
    return None


class Sampler:
    """An argument `rows` is all that follows FROM in a query, and ends in a condition."""

    def __init__(self, target: Target, columns: Sequence[Column]) -> None:
        self.target, self.columns, self._dialect = target, columns, target.dialect
        self._side = Side(target.dialect, {c.name: c for c in columns}.__getitem__)
        self.most_rows = max(1_000, _MOST_VALUES // max(1, len(columns)))

    def head(self, rows: str, limit: int, order: str = "") -> Sample:
        select = f"select {self._values()} from {rows}{' order by ' * bool(order)}{order}"
        return Sample(self.columns, self.target.fetch(self._dialect.limited(select, limit)))

    def again(self, sample: Sample, key: Sequence[Column]) -> Sample:
        """A sample's rows as the table now has them, as far as a number can find them."""
        rows, size = self.target.current_rows(), len(sample.rows)
        for column in (key or sample.columns)[:1]:
            numbers = {*sample.values(column)} - {None}
            if column.type.kind is Kind.INTEGER and len(numbers) >= max(1, size / 10):
                name, listed = self._dialect.quote(column.name), sorted(map(int, numbers))
                rows += f" and {name} between {listed[0]} and {listed[-1]}"
                rows += f" and {self._dialect.among(name, listed)}"
        return self.head(rows, size).only(sample.columns)

    def spaced(self, rows: str, total: int, limit: int, only: str = "") -> Sample:
        """Evenly spaced rows out of about `total`, so that the same rows give the same sample."""
        stride = total / max(1, min(limit, self.most_rows))
        if stride > 1:
            number = f"row_number() over ({self._dialect.any_order}) as _fl_n"
            numbered = f"select {self._dialect.names(self.columns)}, {number} from {rows}"
            # Steps of the golden ratio, since every second row might always be the same branch's.
            rows = f"({numbered}) s where _fl_n * {_GOLDEN} % {2**32} < {round(2**32 / stride)}"
        found = self.head(f"{rows}{' and ' * bool(only)}{only}", 2 * self.most_rows)
        return Sample(self.columns, found.rows, max(1, stride))

    def _values(self) -> str:
        return ", ".join(map(self._value, self.columns))

    def _value(self, column: Column) -> str:
        dialect, kind = self._dialect, column.type.kind
        if kind in NUMBERS:
            return dialect.operand(column)
        if kind in MOMENTS:
            span, (first, last) = ordinary(column), ordinary_positions(Kind.TIMESTAMP)
            assert span.start and span.end
            return (
                f"case when {dialect.compare(column, '<', span.start)} then {first}"
                f" when {dialect.compare(column, '>=', span.end)} then {last}"
                f" else {self._seconds(column)} end"
            )
        if kind in (Kind.BINARY, Kind.JSON):
            return f"case when {dialect.quote(column.name)} is not null then 1 end"
        text = dialect.as_text(dialect.operand(column), column.type)
        return f"substring({text}, 1, {_LONGEST_TEXT})"

    def _seconds(self, column: Column, offset: int = 0) -> str:
        position = self._dialect.position(column)
        if column.type.kind is Kind.DATE:
            return f"({position} * {DAY})"
        return f"({position} + {offset})"

    def days(self, rows: str, time: Column, offset: int) -> dict[int, list[int]]:
        """For each day, its number of rows and the second of its last one."""
        if time.type.kind is Kind.TEXT:
            value, day = f"substring({self._dialect.quote(time.name)}, 1, 10)", "_fl_at"
        else:
            rows = f"{rows} and {ordinary(time).sql(self._side)}"
            value, day = self._seconds(time, offset), f"_fl_at - _fl_at % {DAY}"
        found: dict[int, list[int]] = {}
        for count, last in self.target.fetch(
            f"select count(*), max(_fl_at) from (select {value} as _fl_at from {rows}) d"
            f" group by {day}"
        ):
            seconds = iso_seconds(last) if time.type.kind is Kind.TEXT else int(last)
            if seconds is not None:
                so_far = found.get(seconds // DAY, [0])[0]
                found[seconds // DAY] = [so_far + int(count), seconds % DAY]
        return found

    def within(self, time: Column, offset: int, first: int, end: int | None = None) -> str:
        """The condition that a row's day is `first` or later, and before `end`."""
        bounds = [(">=", first), *([] if end is None else [("<", end)])]
        if time.type.kind is Kind.TEXT:
            name = self._dialect.quote(time.name)
            # 2026-03 sorts before 2026-03-01.
            texts = ((op, str(date_of(day)).removesuffix("-01")) for op, day in bounds)
            return " and ".join(f"{name} {op} '{text}'" for op, text in texts)
        kind = time.type.kind
        is_date = kind is Kind.DATE
        ends = ((op, value_at(d if is_date else d * DAY - offset, kind)) for op, d in bounds)
        return " and ".join(self._dialect.compare(time, op, value) for op, value in ends)

    def at_hours(self, time: Column, offset: int, first: int, last: int) -> str:
        """The condition that a row's second of the day lies between these."""
        return f"{self._seconds(time, offset)} % {DAY} between {first} and {last}"

    def not_among(self, rows: str) -> str:
        digest = self._dialect.digest(self.columns)
        return f"{digest} not in (select {digest} from {rows})"

    def repeats(self, columns: Sequence[Column], new: str, around: str = "") -> tuple[int, float]:
        """How many `new` rows repeat another, and the share of the other rows `around` that do.

        The rows `around` include the new ones.
        """
        digest = self._dialect.digest(columns)
        sides = f"select {digest} as _fl_hash, 1 as _fl_new, {-bool(around)} as _fl_old from {new}"
        if around:
            sides += f" union all select {digest}, 0, 1 from {around}"
        (totals,) = self.target.fetch(
            "select sum(_fl_new - case when _fl_old > 0 then 0 else 1 end), sum(_fl_old),"
            " sum(case when _fl_old > 0 then _fl_old - 1 else 0 end) from ("
            f" select sum(_fl_new) as _fl_new, sum(_fl_old) as _fl_old from ({sides}) s"
            " group by _fl_hash) g"
        )
        repeated, others, repeated_others = (int(number or 0) for number in totals)
        return repeated, repeated_others / max(1, others)

    def sharing(self, column: Column, new: str) -> str:
        """A condition that keeps at least the rows that have a `new` row's value in `column`."""
        position, is_null = self._dialect.position(column), self._dialect.is_null(column)
        select = f"select {position} as _fl_v from {new} and not {is_null}"
        select = self._dialect.limited(f"select distinct _fl_v from ({select}) v", _MOST_LISTED)
        found = [int(value) for (value,) in self.target.fetch(select)] if position else []
        if not position or len(found) in (0, _MOST_LISTED):
            return "1 = 1"
        return f"({self._dialect.among(position, found)} or {is_null})"

    def varies(self, column: Column) -> bool:
        name, rows = self._dialect.quote(column.name), self.target.current_rows()
        ((first, last),) = self.target.fetch(
            f"select min(_fl_v), max(_fl_v) from (select {self._value(column)} as _fl_v"
            f" from {rows} and {name} is not null) v"
        )
        return bool(first != last)

    def distinct(self, column: Column, rows: str, limit: int) -> list[Any]:
        select = f"select _fl_v from (select {self._value(column)} as _fl_v from {rows}) v"
        select = self._dialect.limited(f"{select} group by _fl_v", limit)
        return [value for (value,) in self.target.fetch(select)]
