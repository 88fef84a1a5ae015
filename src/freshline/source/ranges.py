"""Splitting a table into half-open ranges of one column.

Each value has a whole-number position (see `Dialect.position`), and a range is the positions that
agree in all but their last `bits` bits. Widths are powers of two, so finer ranges nest in coarser
ones. NULL and outlandish values, such as infinity, share the range None.
"""

import calendar
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

from freshline.columns import MOMENTS, NUMBERS, Column, Kind
from freshline.databases.dialect import Value
from freshline.source.filters import Side, Span

RangeNumber = int | None

SPLITTABLE = NUMBERS | MOMENTS | {Kind.UUID, Kind.TEXT}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Within these, a double holds a number's whole part, and a timestamp's microseconds, exactly.
_ORDINARY_NUMBERS = (-(2**52), 2**52)
_ORDINARY_YEARS = (1800, 2200)
_FOUR_BYTES = 2**32
# More than these are found faster by a list of their numbers.
_MOST_UUID_SPANS = 200


def value_at(position: int, kind: Kind) -> Value:
    """The lowest value that has this position."""
    if kind is Kind.UUID:
        return UUID(int=position << 96)
    if kind is Kind.DATE:
        return _EPOCH.date() + timedelta(days=position)
    return _EPOCH + timedelta(seconds=position) if kind in MOMENTS else position


def position_of(value: Value, kind: Kind) -> int:
    if isinstance(value, UUID):
        return value.int >> 96
    if isinstance(value, int | Decimal):
        return math.floor(value)
    seconds = calendar.timegm(value.timetuple())
    return seconds // 86_400 if kind is Kind.DATE else seconds


def ordinary_positions(kind: Kind) -> tuple[int, int]:
    """The half-open span of positions that have numbered ranges."""
    if kind in MOMENTS:
        first, last = (position_of(date(year, 1, 1), kind) for year in _ORDINARY_YEARS)
        return first, last
    if kind is Kind.INTEGER:
        return -(2**63), 2**63
    return _ORDINARY_NUMBERS if kind in NUMBERS else (0, _FOUR_BYTES)


def ordinary(column: Column) -> Span:
    """The rows whose value has a numbered range."""
    kind = column.type.kind
    if kind in (Kind.INTEGER, Kind.UUID, Kind.TEXT):
        return Span(column.name)
    first, last = ordinary_positions(kind)
    return Span(column.name, value_at(first, kind), value_at(last, kind))


@dataclass(frozen=True)
class Split:
    column: Column
    bits: int

    def number_sql(self, side: Side) -> str:
        """SQL for a row's range number."""
        position = side.dialect.position(side.column(self.column.name))
        assert position
        number = side.dialect.shifted(position, self.bits)
        return f"case when {ordinary(self.column).sql(side)} then {number} end"

    def number_of(self, value: Value) -> int:
        return position_of(value, self.column.type.kind) >> self.bits

    def span(self, first: int, last: int) -> Span:
        """The rows of the ranges from `first` to `last`."""
        kind, limits = self.column.type.kind, ordinary(self.column)
        lowest, highest = ordinary_positions(kind)
        start, end = first << self.bits, (last + 1) << self.bits
        return Span(
            self.column.name,
            value_at(start, kind) if start > lowest else limits.start,
            value_at(end, kind) if end < highest else limits.end,
        )


@dataclass(frozen=True)
class InRanges:
    split: Split
    numbers: Collection[RangeNumber]

    def sql(self, side: Side) -> str:
        column = self.split.column
        numbered = sorted(number for number in self.numbers if number is not None)
        tests = []
        runs = _runs(numbered)
        kind = column.type.kind
        most = _MOST_UUID_SPANS if kind is Kind.UUID else side.dialect.most_spans
        # A number means the same in any database, for values of the same kind.
        is_listed = most and len(runs) > most and kind is side.column(column.name).type.kind
        if numbered and (kind is Kind.TEXT or is_listed):
            tests.append(side.dialect.among(self.split.number_sql(side), numbered))
        elif numbered:
            tests.append(_any_of([self.split.span(*run) for run in runs], side))
        if None in self.numbers:
            tests.append(side.is_null(column.name))
            # Two comparisons, where a negation could keep a database from its index.
            limits = ordinary(column)
            if limits.start is not None and limits.end is not None:
                tests.append(side.compare(column.name, "<", limits.start))
                tests.append(side.compare(column.name, ">=", limits.end))
        return " or ".join(f"({test})" for test in tests) or "1 = 0"


@dataclass(frozen=True)
class FromRange:
    """The range None, and the numbered ones from `first` on."""

    split: Split
    first: int

    def sql(self, side: Side) -> str:
        onwards = self.split.span(self.first, 2**64)
        return f"({onwards.sql(side)}) or {InRanges(self.split, [None]).sql(side)}"


def _runs(numbers: Sequence[int]) -> list[tuple[int, int]]:
    runs: list[tuple[int, int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1] = (runs[-1][0], number)
        else:
            runs.append((number, number))
    return runs


def _any_of(spans: Sequence[Span], side: Side) -> str:
    """A binary search, so that a row costs few comparisons however many spans there are."""
    if len(spans) <= 2:
        return " or ".join(f"({span.sql(side)})" for span in spans)
    half = len(spans) // 2
    column, pivot = spans[half].column, spans[half].start
    assert pivot is not None
    return (
        f"({side.compare(column, '<', pivot)} and ({_any_of(spans[:half], side)}))"
        f" or ({side.compare(column, '>=', pivot)} and ({_any_of(spans[half:], side)}))"
    )
