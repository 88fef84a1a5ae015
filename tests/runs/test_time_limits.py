"""A step's `timeout` holds in `plan` and `verify` as it does in a run."""

import socket
import time

import duckdb
import pytest

from freshline.deadline import Deadline
from freshline.errors import Stopped
from freshline.warehouse import open_warehouse

pytestmark = pytest.mark.timeout(30)

ENDLESS = (
    "with recursive n(i) as (select 1 union all select 1 from n) "
    "select cast(count(*) as integer) as id from n"
)
SLEEPING = "select 1 as id from pg_sleep(600)"
LIMIT = "time limit of 0.5 s"


@pytest.fixture(params=["sqlite", "duckdb", "postgres", "derived"])
def slow(request, site):
    """A project in which `t`, which has been loaded, and `new` have queries that never end."""
    url = "sqlite:///shop.db"
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").new_database()
    elif request.param == "duckdb":
        url = "duckdb:///shop.duckdb"
        duckdb.connect(site.folder / "shop.duckdb").close()
    top = f"sources: {{shop: '{url}'}}"
    origin = "" if request.param == "derived" else "from: shop, "
    quick = "quick: {from: shop, sql: select 1 as id}"
    site.configure([f"t: {{{origin}sql: select 1 as id}}", quick], top=top).run()
    sql = SLEEPING if request.param == "postgres" else ENDLESS
    tables = [f"{name}: {{{origin}sql: '{sql}', timeout: 0.5s}}" for name in ("t", "new")]
    return site.configure([*tables, quick], top=top)


def test_plan_fails_the_slow_table_and_goes_on(slow):
    table, quick = slow.plan("new", "quick")
    assert (table.ok, quick.ok) == (False, True)
    assert LIMIT in table.lines[0]


def test_verify_stops_and_lets_go_of_the_table(slow):
    with pytest.raises(Stopped, match=LIMIT):
        slow.verify("t")
    assert slow.verify("quick").ok


@pytest.fixture
def silent_port():
    """Takes connections and says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def test_plan_gives_up_on_a_silent_mail_server(site, silent_port):
    mail = f"{{type: smtp, host: 127.0.0.1, port: {silent_port}, from: bi@example.org}}"
    action = "tell: {email: {to: a@example.org, subject: Hello}, timeout: 0.5s}"
    [step] = site.configure(actions=[action], top=f"services: {{mail: {mail}}}").plan("tell")
    assert not step.ok
    assert LIMIT in step.lines[0]


def test_plan_waits_for_a_busy_warehouse_no_longer_than_an_actions_limit(site):
    action = "tidy: {needs: sales, sql: select 1, timeout: 0.5s}"
    project = site.configure(actions=[action], top="lock_timeout: 10m")
    project.run("sales")
    with duckdb.connect(site.folder / "warehouse.duckdb"):
        steps = site.json("plan", "tidy", status=1)["steps"]
    assert LIMIT in steps[-1]["lines"][0]


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_a_limit_that_passes_between_two_queries_stops_the_second(site, request, engine):
    top = ""
    if engine == "postgres":
        top = f"warehouse: {request.getfixturevalue('postgres').new_database()}"
    config, deadline = site.configure(top=top).config, Deadline()
    with (
        open_warehouse(config) as warehouse,
        pytest.raises(Stopped),
        warehouse.session(deadline, write=True) as session,
    ):
        deadline.cancel()
        session.fetch(SLEEPING if top else ENDLESS)


def test_plan_gives_up_on_a_silent_database(site, silent_port):
    top = f"timeout: 0.5s\nsources: {{shop: 'postgresql://etl@127.0.0.1:{silent_port}/shop'}}"
    began = time.monotonic()
    [step] = site.configure(top=top).plan()
    assert "connection timeout expired" in step.lines[0]
    # A connection is otherwise given 20 seconds.
    assert time.monotonic() - began < 15
