"""Rules with edges that need no database server."""

import sqlite3
from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshline import columns
from freshline.columns import BIGINT, Column, common_type, parse_type
from freshline.config.tables import FullRule
from freshline.databases.dialect import without_terminator
from freshline.databases.sqlite.dialect import SqliteDialect
from freshline.source.filters import Side
from freshline.source.ranges import InRanges, Split
from freshline.source.summary import Summary

seeded = settings(derandomize=True, deadline=None, database=None)
bigints = st.integers(-(2**63) + 1, 2**63 - 2) | st.integers(-300, 300)
decimals = st.integers(1, 60).flatmap(
    lambda digits: st.integers(0, digits).map(lambda scale: columns.decimal(digits, scale))
)


@seeded
@given(st.lists(bigints | st.none(), max_size=60), st.integers(0, 52), st.randoms())
def test_a_condition_on_ranges_picks_exactly_their_rows(values, bits, chance):
    column = Column("c", BIGINT)
    side, split = Side(SqliteDialect(), lambda name: column), Split(column, bits)
    numbers = [None if value is None else value >> bits for value in values]
    chosen = {number for number in numbers if chance.random() < 0.5}
    database = sqlite3.connect(":memory:")
    database.execute("create table t(c integer)")
    database.executemany("insert into t values (?)", [(value,) for value in values])
    condition = InRanges(split, chosen).sql(side)
    found = database.execute(f"select {split.number_sql(side)}, ({condition}) is 1 from t")
    assert found.fetchall() == [(number, number in chosen) for number in numbers]
    database.close()


@seeded
@given(
    st.lists(st.tuples(bigints, st.integers(0, 2**64 - 1))), st.integers(0, 20), st.integers(0, 20)
)
def test_a_coarsened_summary_is_the_summary_at_that_width(rows, bits, more):
    def summarized(width):
        ranges = {}
        for key, row_hash in rows:
            count, total = ranges.get(key >> width, (0, 0))
            ranges[key >> width] = (count + 1, (total + row_hash) % 2**64)
        return Summary("c", width, "", 0, ranges)

    stored = Summary.from_json(summarized(bits).to_json())
    assert stored.coarsened(bits + more) == summarized(bits + more)


@seeded
@given(decimals, decimals)
def test_a_common_decimal_has_room_for_both_and_no_more(a, b):
    both = common_type(a, b)
    assert both.scale == max(a.scale, b.scale)
    assert both.size - both.scale == max(a.size - a.scale, b.size - b.scale)
    assert parse_type(str(both)) == both


@seeded
@given(st.dates(date(2020, 1, 1), date(2030, 1, 1)), st.integers(1, 31))
def test_a_monthly_rule_falls_once_a_month(today, day):
    def falls_on(candidate):
        is_last = (candidate + timedelta(days=1)).day == 1
        return candidate.day == day or (is_last and candidate.day < day)

    latest = next(d for n in range(32) if falls_on(d := today - timedelta(days=n)))
    assert FullRule.parse(f"monthly on {day}").last_due(today) == latest


def test_a_weekly_rule_looks_back_to_its_day():
    rule = FullRule.parse("weekly on Sun")
    assert [rule.last_due(date(2026, 6, day)).day for day in (13, 14, 15)] == [7, 14, 14]


@pytest.mark.parametrize(
    ("sql", "bare"),
    [
        ("select 1;\n", "select 1"),
        ("select 1; -- done", "select 1"),
        ("select ';'", "select ';'"),
        ("select '; --'", "select '; --'"),
        ("select 1 -- it's\n;", "select 1 -- it's\n"),
    ],
)
def test_only_a_closing_semicolon_is_removed(sql, bare):
    assert without_terminator(sql) == bare
