"""No recipient group gets more rows than its settings say."""

import re

import pytest

from freshline import ConfigError
from tests.services.shop import OAK, body_of

EAST = {"filters": {"Branch": "East"}}
ONE_SALE = {"filters": {"Sales/branch": "East", "id": "1"}}


def configure(shop, **groups):
    groups = {name: {"to": f"{name}@example.org"} | group for name, group in groups.items()}
    mail = {"subject": "{group}", "tables": "sales", "groups": groups}
    shop.configure({"send": {"email": mail}})


def branches_seen(shop):
    shop.run_well()
    return {
        mail["Subject"]: [branch for branch in ("East", OAK) if branch in body_of(mail)]
        for mail in shop.mails()
    }


@pytest.mark.parametrize(
    ("west", "east", "complaint"),
    [
        ({}, EAST, "no filters, unlike east, .* filters: all"),
        ({"filters": None}, EAST, "no filters"),
        ({"filters": {}}, EAST, "no filters"),
        ({"every": "Branch"}, EAST, "no filters"),
        ({"filters": "West"}, EAST, "should be 'all'"),
        (EAST, ONE_SALE, r"no filter on id, unlike east, .* every: \[id\]"),
        (EAST | {"every": "day"}, ONE_SALE, "no filter on id"),
    ],
)
def test_a_forgotten_filter_is_refused(shop, west, east, complaint):
    configure(shop, west=west, east=east)
    with pytest.raises(ConfigError, match=rf"groups\.west.*{complaint}") as raised:
        shop.run()
    assert len(str(raised.value).splitlines()) == 1


def test_a_group_sees_more_where_it_says_so(shop):
    oak = {"filters": {"Branch": OAK}, "every": "ID"}
    configure(shop, board={"filters": "all"}, oak=oak, one=ONE_SALE)
    assert branches_seen(shop) == {"board": ["East", OAK], "oak": [OAK], "one": ["East"]}


def test_groups_may_filter_on_different_fields(shop):
    configure(shop, east=EAST, second={"filters": {"id": "2"}})
    assert branches_seen(shop) == {"east": ["East"], "second": [OAK]}


def test_groups_need_no_filters_where_none_has_any(shop):
    configure(shop, a={}, b={})
    assert branches_seen(shop) == {"a": ["East", OAK], "b": ["East", OAK]}


@pytest.mark.parametrize(
    ("cut", "east", "oak", "board"),
    [
        ("limit 2", [1200, 900], [34, 20], [1200, 900]),
        ("limit 1 offset 2;", [800], [], [800]),
        ("fetch first 1 rows only -- the best", [1200], [34], [1200]),
    ],
)
def test_a_limit_counts_each_groups_own_rows(shop, cut, east, oak, board):
    for branch, amount in (("East", 900), ("East", 800), (OAK, 20)):
        shop.sell(branch, amount)
    sql = "select Branch, 'sum' || floor(amount)::int as text from sales order by amount desc"
    groups = {"east": EAST, "oak": {"filters": {"Branch": OAK}}}
    mail = {
        "subject": "{group} {best}",
        "values": {"best": "select Branch, id from sales order by amount desc limit 1"},
        "tables": [{"sql": f"{sql} {cut}"}],
        "groups": {name: {"to": f"{name}@example.org"} | each for name, each in groups.items()},
    }
    whole = {"to": "board@example.org", "subject": "board", "tables": mail["tables"]}
    shop.configure({"send": {"email": mail}, "whole": {"email": whole}})
    shop.run_well()
    assert {
        mail["Subject"]: list(map(int, re.findall(r"sum(\d+)", body_of(mail))))
        for mail in shop.mails()
    } == {"east 1": east, "oak 2": oak, "board": board}
