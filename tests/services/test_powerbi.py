import pytest

from tests.services.fake_entra import CLIENT_SECRET
from tests.services.fake_http import HANG_UP, Reply
from tests.services.fake_jobs import after_polls, after_seconds
from tests.services.pictures import rows_in
from tests.services.shop import MAIL, OAK, files_in
from tests.services.swagger import Swagger
from tests.support import shared_data

TABLES = {"Sales": "sales", "Branch": "branch"}
CHECKS = [
    {"dax": "MAX(Sales[Day])", "sql": "select max(day) from sales"},
    {"dax": 'EVALUATE ROW("n", COUNTROWS(Sales))', "sql": "select count(*) from sales"},
    {
        "dax": "EVALUATE Sales",
        "column": "Amount",
        "take": "sum",
        "sql": "select sum(amount) from sales",
    },
]
PICTURE = {"of": "kpi", "view": "By branch"}


@pytest.fixture
def model(powerbi, shop):
    powerbi.add("Finance", "Other")
    powerbi.add("Archive", "Sales")
    pages = ("Summary", "By branch")
    return powerbi.add("Finance", "Sales", source=shop.sales, tables=tuple(TABLES), pages=pages)


@pytest.fixture
def configure(powerbi, shop, model):
    def configure(mail=None, service=None, needs="sales", **settings):
        actions = {
            "kpi": {"needs": needs, "powerbi": {"model": "Finance/Sales"} | settings},
            "send": {"needs": "kpi", "email": MAIL | (mail or {})},
        }
        shop.configure(actions, powerbi=powerbi.service | (service or {}))

    configure()
    return configure


@pytest.mark.parametrize("headers", [["RequestId"], ["x-ms-request-id"], ["Location"], []])
def test_refreshes_and_verifies(shop, powerbi, model, configure, headers):
    powerbi.id_headers = headers
    configure(verify=CHECKS)
    assert "It shows 2027-01-05T00:00:00, 2 and 1,234.75" in shop.run_well().step("kpi").message
    assert shop.run_well().outcome == "unchanged"
    assert [(job.target, job.kind) for job in powerbi.jobs] == [(model, "ViaApi")]
    assert len(powerbi.seen("POST", "/token")) == 1


def test_an_earlier_success_is_not_taken_for_ours(shop, powerbi, model, configure):
    powerbi.queue(model, after_seconds(0))
    powerbi.unlisted_for = 2
    model.failure = "The credentials are invalid."
    assert "ProcessingError: The credentials are invalid." in shop.failure("kpi")


def test_a_refresh_that_is_not_named_and_listed_late_is_made_once(shop, powerbi, configure):
    powerbi.id_headers, powerbi.unlisted_for = [], 8
    assert shop.run_well().step("kpi").attempts == 1
    assert len(powerbi.seen("POST", "refreshes")) == 1


def test_optional_parts_of_replies_may_be_missing(shop, powerbi, model, configure):
    del model.workspace["isOnDedicatedCapacity"]
    powerbi.workspaces[""] = {"id": "nameless"}
    configure(mail={"images": [PICTURE]})
    shop.run_well()
    assert len(shop.mails()) == 1


def test_a_refresh_that_only_the_extended_status_ends(shop, powerbi, configure):
    entry = {"requestId": "ours", "status": "Unknown", "extendedStatus": "TimedOut"}
    powerbi.fail("POST", "refreshes", Reply(202, b"", {"RequestId": "ours"}))
    powerbi.fail("GET", "refreshes", Reply(200, {"value": [entry]}), times=2)
    assert "ended as TimedOut" in shop.failure("kpi")


def test_a_dropped_request_is_made_again(shop, powerbi, configure):
    powerbi.fail("POST", "refreshes", Reply(202, b"", {"RequestId": "dropped"}))
    assert shop.run_well().step("kpi").attempts == 2
    assert len(powerbi.jobs) == 1


@pytest.mark.parametrize("status", [400, 409])
def test_already_running(shop, powerbi, model, configure, status):
    powerbi.busy_status = status
    powerbi.queue(model, after_polls(6))
    shop.sell()
    shop.run_well()
    assert (len(powerbi.seen("POST", "refreshes")), model.rows) == (2, shop.sales())


def test_expired_token_and_throttling(shop, powerbi, configure):
    def expire_once(job):
        if job.polls == 1 and len(powerbi.seen("POST", "/token")) == 1:
            powerbi.expire_tokens()
        return job.polls > 2

    powerbi.may_end = expire_once
    powerbi.fail("POST", "refreshes", Reply(429, b"", {"Retry-After": 0}), times=2)
    assert shop.run_well().step("kpi").attempts == 1
    assert (len(powerbi.jobs), len(powerbi.seen("POST", "/token"))) == (1, 2)
    assert not any(secret.encode() in shop.state() for secret in (CLIENT_SECRET, *powerbi.scopes))


def test_daily_quota(shop, powerbi, model, configure):
    model.workspace["isOnDedicatedCapacity"] = False
    for _ in range(7):
        powerbi.queue(model, after_seconds(0))
    assert "7 of its 8 daily refreshes" in shop.run_well("sales", "kpi").step("kpi").warnings[0]
    shop.sell()
    assert "allows 8 refreshes a day" in shop.failure("kpi")
    assert len(powerbi.seen("POST", "refreshes")) == 2


@pytest.mark.parametrize(
    ("dedicated", "tables", "force", "refreshed"),
    [
        (True, TABLES, False, ["Branch"]),
        (True, TABLES, True, []),
        (False, TABLES, False, []),
        (True, {"Sales": "sales"}, False, []),
    ],
)
def test_only_changed_tables(shop, powerbi, model, configure, dedicated, tables, force, refreshed):
    model.workspace["isOnDedicatedCapacity"] = dedicated
    configure(needs="branch", tables=tables)
    shop.run_well()
    shop.execute("insert into branch values ('West')")
    shop.run_well(force=force)
    assert [job.tables for job in powerbi.jobs] == [[], refreshed]


def test_a_model_that_missed_earlier_changes_is_refreshed_whole(shop, powerbi, configure):
    powerbi.add("Live", "Sales", source=shop.sales, tables=tuple(TABLES))
    for settings in ({"refresh": False}, {}, {"model": "Live/Sales"}, {"model": "Live/Sales"}):
        configure(needs="branch", tables=TABLES, **settings)
        shop.execute("insert into branch select 'West ' || count(*) from branch")
        shop.run_well()
    assert [job.tables for job in powerbi.jobs] == [[], [], ["Branch"]]


def test_after_a_wrong_value_the_model_is_refreshed_whole(shop, powerbi, model, configure):
    configure(needs="branch", tables=TABLES, verify=CHECKS[1])
    shop.run_well("all-tables", "kpi")
    model.rows = model.rows[:1]
    shop.execute("insert into branch values ('West')")
    assert "The dashboard is wrong" in shop.failure("kpi")
    shop.run_well()
    assert [job.tables for job in powerbi.jobs] == [[], ["Branch"], []]


def test_failure_of_some_tables_gives_the_engines_message(shop, powerbi, configure):
    configure(tables={"Sale": "sales", "Branch": "branch"})
    shop.run_well("all-tables", "kpi")
    shop.sell()
    assert "The specified table 'Sale' is not found." in shop.failure("kpi")


@pytest.mark.parametrize("carried_out", [True, False])
def test_a_lost_answer_never_means_two_refreshes(shop, powerbi, model, configure, carried_out):
    configure(tables=TABLES)
    for refreshes in (1, 2):
        shop.sell()
        powerbi.fail("POST", "refreshes", HANG_UP, carried_out=carried_out)
        shop.run_well()
        assert (len(powerbi.jobs), model.rows) == (refreshes, shop.sales())


def test_after_a_crash_the_same_refresh_is_polled(shop, powerbi, configure):
    shop.crash_at("refresh-recorded")
    shop.run_well()
    assert len(powerbi.seen("POST", "refreshes")) == 1


def test_verify_fails_on_old_rows_bad_dax_and_a_cut_result(shop, powerbi, model, configure):
    model.source = lambda: shop.sales()[:1]
    configure(verify=CHECKS[1])
    assert "it shows 1, and the warehouse has 2" in shop.failure("kpi")
    model.source = shop.sales
    configure(verify=CHECKS[0] | {"dax": "MAX(Sales[Date])"})
    assert "Column 'Date' in table 'Sales' cannot be found" in shop.failure("kpi")
    powerbi.max_rows = 1
    configure(verify=CHECKS[2])
    assert "did not answer EVALUATE Sales in full" in shop.failure("kpi")
    assert len(powerbi.jobs) == 2


def test_plan(shop, powerbi, model, configure):
    for settings, expected in (
        ({"model": f"{model.workspace['id']}/{model.id}"}, "refresh the semantic model 'Finance/"),
        ({"model": "Finanse/Sales"}, "Did you mean 'Finance'?"),
        ({"model": "Finance/Sale"}, "Did you mean 'Sales'?"),
        ({"exports": {"view": "Sumary"}}, "Did you mean 'Summary'?"),
        ({"exports": {"format": "csv"}}, "png or pdf, not csv"),
        ({"service": {"client_secret": "a-wrong-secret"}}, "AADSTS7000215"),
    ):
        configure(**settings)
        assert expected in shop.plan("kpi").lines[0]
    shop.run_well("sales")
    configure(verify=CHECKS[0] | {"sql": "select day from sales"})
    assert "must return one row" in shop.plan("kpi").lines[0]
    powerbi.add("Finance", "Sales")
    configure()
    assert "More than one semantic model" in shop.plan("kpi").lines[0]
    assert not powerbi.jobs


@pytest.mark.parametrize(
    ("filters", "amount"),
    [
        ({"sales/branch name": "O'Neil & Co"}, 7),
        ({"Sales/Amount": "34.25", "Sales/Branch Name": OAK}, 34.25),
    ],
)
def test_filtered_picture(shop, model, configure, filters, amount):
    shop.sell("O'Neil & Co", 7)
    model.source = lambda: [row | {"Branch Name": row["Branch"]} for row in shop.sales()]
    configure(mail={"images": PICTURE | {"filters": filters}, "attach": "kpi"})
    shop.run_well()
    files = files_in(shop.mails()[0])
    assert [row["Amount"] for row in rows_in(files["By branch.png"])] == [amount]
    assert len(rows_in(files["Sales.pdf"])) == 3


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"Branch": "East"}, "as Table/Column"),
        ({"Sales/Brunch": "East"}, "cannot be found"),
        ({"Sales/Amount": "1 or true"}, "must be a number"),
    ],
)
def test_a_filter_that_would_be_dropped_stops_the_mail(shop, configure, filters, expected):
    configure(mail={"images": PICTURE | {"filters": filters}})
    assert expected in shop.failure("send")


def test_export_faults(shop, powerbi, configure):
    configure(mail={"images": PICTURE})
    powerbi.png_allowed = False
    assert "Export reports as image files" in shop.failure("send")
    powerbi.png_allowed = True
    powerbi.fail("GET", "/exports/", Reply(200, {"status": "Failed"}, {"Retry-After": 0}))
    assert shop.run_well().step("send").attempts == 2


def test_every_request_and_reply_fits_the_published_api(shop, powerbi, model, configure):
    swagger = Swagger(shared_data("powerbi", "swagger.json"))
    mail = {"images": PICTURE | {"filters": {"Sales/Branch": OAK}}, "attach": "kpi"}
    configure(mail, tables=TABLES, verify=CHECKS, warm=["Summary", "EVALUATE Sales"])
    assert not shop.run_well().step("kpi").warnings
    shop.sell()
    model.failure = "No."
    shop.run()
    calls = [request for request in powerbi.requests if "/myorg/" in request.path]
    assert len({swagger.check(request) for request in calls}) == 11
    wrong = powerbi.seen("POST", "refreshes")[-1]
    wrong.body = wrong.body.replace(b"commitMode", b"commit_mode")
    with pytest.raises(Exception, match="commit_mode"):
        swagger.check(wrong)
