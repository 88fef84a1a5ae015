from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshline.config import parse_config
from freshline.errors import ConfigError
from freshline.services.tableau.views import escape_filter
from tests.services.fake_tableau import filter_values

PROJECT = """
sources: {shop: "sqlite:///shop.db"}
tables: {sales: {from: shop.sales}, branch: {from: shop.branch}}
services:
  mail: %s
  bi: {type: tableau, url: "https://bi.example.org", token_name: etl, token: the-token}
actions:
  kpi: {tableau: {workbook: A/B, verify: {view: V, sql: select count(*) from sales}}}
  step: %s
"""


def parse(action="{sql: select 1}", service="{type: outbox}"):
    return parse_config(PROJECT % (service, action), Path("freshline.yaml"))


def test_needs_are_inferred():
    mail = "{email: {to: a@b, subject: s, attach: [kpi], tables: [{sql: select * from branch}]}}"
    needs = parse(mail).needs
    assert (needs["kpi"], needs["step"]) == (("sales",), ("kpi", "branch"))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("{email: {subject: s}}", "no recipients"),
        ("{email: {to: [ann], subject: s}}", "not one mail address"),
        ('{email: {to: ["a@b\\nBcc: c@d"], subject: s}}', "not one mail address"),
        ('{email: {to: "a@b, C <c@d>", subject: s}}', "not one mail address"),
        ('{email: {to: a@b, subject: "{dat}"}}', "Did you mean 'date'"),
        ("{email: {to: a@b, subject: s, attach: kpo}}", "Did you mean 'kpi'"),
        ("{email: {to: a@b, subject: s, images: [{of: kpi, veiw: V}]}}", "Did you mean 'view'"),
        ('{email: {subject: s, groups: {g: {to: a@b, filters: {X: ""}}}}}', "cannot be blank"),
        ("{email: {subject: s, groups: {g: {to: a@b, filters: {X: }}}}}", "cannot be blank"),
        ("{email: {subject: s, groups: {g: {to: a@b, filters: {X: , Y: y}}}}}", "cannot be blank"),
        ("{tableau: {workbook: A, flow: B}}", "exactly one"),
        ("{tableau: {flow: B, incremental: true}}", "not incrementally"),
    ],
)
def test_bad_actions(action, message):
    with pytest.raises(ConfigError, match=message):
        parse(action)


@pytest.mark.parametrize(
    ("service", "message"),
    [
        (
            "{type: smtp, host: mail.test, from: a@b, password: x-y-z, security: none}",
            "unencrypted",
        ),
        ("{type: smtp, host: mail.test, from: a@b, user: u}", "exactly one"),
        ('{type: tableau, url: "https://bi.test", token: x-y-z}', "Sign in with"),
        ('{type: tableau, url: "https://bi.test/#/site/x", user: u, password: x-y-z}', "alone"),
    ],
)
def test_bad_services(service, message):
    with pytest.raises(ConfigError, match=message):
        parse(service=service)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.text("a ,\\&é", min_size=1))
def test_any_filter_value_stays_one_value(value):
    assert filter_values(escape_filter(value)) == [value]
