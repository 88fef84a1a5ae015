"""Tableau in other locales, and with the limits of a connected app."""

import pytest

from tests.services import fake_tableau
from tests.services.fake_http import Reply
from tests.services.fake_tableau import error

APP = {
    "token": None,
    "token_name": None,
    "user": fake_tableau.USER,
    "connected_app": fake_tableau.CONNECTED_APP,
}
TOTAL = {"view": "Summary", "take": "sum", "sql": "select sum(amount) from sales"}
NEWEST = {"view": "Summary", "take": "max", "sql": "select max(day) from sales"}


@pytest.fixture
def configure(shop, tableau):
    tableau.add("workbook", "Finance/KPI", ["Summary"], source=shop.sales)

    def configure(service=None, download=None, **settings):
        action = {"needs": "sales", "tableau": {"workbook": "Finance/KPI", **settings}}
        shop.configure({"kpi": action}, tableau=tableau.service | (service or {}))
        if download is not None:
            tableau.fail("GET", "/data", Reply(200, download), times=9)

    return configure


@pytest.mark.parametrize(
    ("download", "check"),
    [
        ("Ort;Betrag\r\nOst;1.200,5\r\nWest;34,25\r\n", TOTAL | {"column": "Betrag"}),
        ("Betrag\r\n1.234,75\r\n", TOTAL),
        ("Ort;Betrag\r\nOst;1.235\r\n", TOTAL | {"column": "Betrag"}),
        ("Ort;Betrag, netto\r\nOst;1\u202f234,75\r\n", TOTAL | {"column": "Betrag, netto"}),
        ("Betrag\r\n1.235\r\n", TOTAL),
        ('Betrag\r\n"1.234,75"\r\n', TOTAL),
        ("Ort;Tag\r\nOst;05/01/2027\r\n", NEWEST | {"column": "Tag"}),
        ("Ort;Tag\r\nOst;05.01.2027\r\n", NEWEST | {"column": "Tag"}),
        ("Ort;Betrag\r\nOst;1’234.75\r\n", TOTAL | {"column": "Betrag", "decimal_mark": "."}),
        ('Place,Amount\r\nEast; West,"1,234.75"\r\n', TOTAL | {"column": "Amount"}),
        ('Amount\r\n"1,234.75"\r\n\r\n', TOTAL),
        ("", {"view": "Summary", "take": "count", "sql": "select 0"}),
    ],
)
def test_verify_reads_a_download_in_the_servers_locale(shop, configure, download, check):
    configure(download=download.encode("utf-8-sig"), verify=check)
    assert "as the warehouse does" in shop.run_well().step("kpi").message


def test_a_wrong_value_is_found_in_any_locale(shop, configure):
    configure(download=b"Ort;Betrag\nOst;1,235\n", verify=TOTAL | {"column": "Betrag"})
    assert "it shows 1.235, and the warehouse has 1234.75" in shop.failure("kpi")


@pytest.mark.parametrize("download", [b"a,b;c\n1,2,3;4;5\n", b"Betrag\n\xff\n"])
def test_a_download_that_is_no_csv_is_named(shop, configure, download):
    configure(download=download, verify=TOTAL)
    assert "'Summary' cannot be read as CSV" in shop.failure("kpi")


def test_a_connected_app_starts_no_job_that_it_cannot_follow(shop, tableau, configure):
    tableau.version = "3.24"
    configure(APP)
    plan = shop.plan("kpi")
    for text in (" ".join(plan.lines), shop.failure("kpi")):
        assert "needs 3.25" in text and "access token" in text
    assert not plan.ok and not tableau.jobs
    configure(APP, refresh=False, warm="Summary")
    shop.run_well()


def test_a_connected_app_that_is_refused_does_not_keep_signing_in(shop, tableau, configure):
    configure(APP)
    tableau.fail("GET", "/jobs/", error(401002, "Unauthorized Access", "Invalid."), times=999)
    text = shop.failure("kpi")
    assert "401002" in text and "connected app" in text
    assert (len(tableau.seen("POST", "signin")), len(tableau.jobs)) == (2, 1)


def test_a_connected_apps_expired_session_is_renewed(shop, tableau, configure):
    configure(APP)
    tableau.fail("GET", "/jobs/", error(401002, "Unauthorized Access", "Invalid."))
    assert shop.run_well().step("kpi").attempts == 1
