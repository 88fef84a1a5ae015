from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshline.actions.dashboard.verify import judge
from freshline.config.dashboards import Verify
from freshline.errors import FreshlineError


def agrees(expected, cells, **options):
    rows = [{"value": cell} for cell in cells]
    return judge(Verify(sql="", **options), expected, rows, ZoneInfo("America/Chicago"))[0]


@pytest.mark.parametrize(
    ("expected", "right", "wrong", "options"),
    [
        (10**15, [10**15], [10**15 + 1], {}),
        (1234, ["1,234"], ["1,235"], {}),
        (Decimal("1234.56"), ["$1,235"], ["$1,234"], {}),
        (Decimal("1234.56"), ["1,234.56"], ["1,234.57"], {}),
        (Decimal("1234.56"), [1234.5600000001], [1235], {}),
        (Decimal("-1234.5"), ["(1.234,50 €)"], ["1.234,50 €"], {"decimal_mark": ","}),
        (Decimal("1234.75"), ["1 234,75 kr"], ["R$ 1.234,76"], {"decimal_mark": ","}),
        (Decimal("1234567.5"), ["12,34,567.50"], ["CHF 1’234’567.60"], {}),
        (0.1251, ["12.5%"], ["12.6%"], {}),
        (0.1 + 0.2, [0.3], [0.3001], {}),
        (100, [102], [103], {"tolerance": 2}),
        (1000, ["1"] * 1000, ["1"] * 999, {"take": "sum"}),
        (2, ["a", "b"], [], {"take": "count"}),
        (9, ["9", "10"], ["10", ""], {"take": "min"}),
        (None, [""], ["0"], {}),
        (0, ["0"], [], {}),
        (date(2027, 1, 2), ["1/2/2027", "12/31/2026"], ["2/1/2027"], {"take": "max"}),
        (date(2027, 1, 2), ["2/1/2027"], ["1/2/2027"], {"date_format": "%d/%m/%Y"}),
        (date(2027, 1, 2), ["January 2, 2027"], ["2027-01-01T00:00:00"], {}),
        (datetime(2027, 1, 2, 15, 4, 5), ["1/2/2027 3:04\u202fPM"], ["1/2/2027 3:04 AM"], {}),
        (datetime(2027, 1, 2, 15, 4, 5), ["1/2/2027"], ["2027-01-02T00:00:00"], {}),
        (datetime(2027, 1, 2, 3, tzinfo=UTC), ["1/1/2027 21:00"], ["1/2/2027 03:00"], {}),
        ("2027-W01", ["2027-W01"], ["2026-W53"], {}),
        (True, ["true"], [False], {}),
    ],
)
def test_agreement(expected, right, wrong, options):
    assert agrees(expected, right, **options)
    assert not agrees(expected, wrong, **options)


@pytest.mark.parametrize(
    ("expected", "cells", "options", "message"),
    [
        (1200, ["1.2K"], {}, "as a number"),
        (15, ["1,5"], {}, "decimal_mark"),
        (date(2027, 1, 31), ["31/1/2027"], {}, "date_format"),
        (1, ["1", "1"], {}, "Add take"),
        (1, ["1"], {"column": "valu"}, "Did you mean 'value'"),
    ],
)
def test_what_cannot_be_read_is_an_error(expected, cells, options, message):
    with pytest.raises(FreshlineError, match=message):
        agrees(expected, cells, **options)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=20), st.sampled_from([-1, 1]))
def test_a_total_that_is_a_cent_out_is_noticed(cents, slip):
    cells = [f"{Decimal(cent).scaleb(-2):,}" for cent in cents]
    assert agrees(Decimal(sum(cents)).scaleb(-2), cells, take="sum")
    assert not agrees(Decimal(sum(cents) + slip).scaleb(-2), cells, take="sum")
