"""ODBC sources, through Debian's drivers for PostgreSQL, MariaDB and SQLite."""

import gc
import shutil
import subprocess
from datetime import date
from decimal import Decimal
from urllib.parse import urlsplit

import pytest

from freshline import ConfigError
from freshline.config.odbc import connection_string, odbc_url
from freshline.connectors.odbc import dialects
from freshline.connectors.odbc.metadata import Claim
from freshline.source import catalogue
from freshline.testing import SourceContract
from tests.databases import DuckDb, new_database
from tests.load.test_values import fill, is_same
from tests.load.value_cases import CASES, Moment, Single
from tests.support import missing

DRIVERS = {"postgres": "PostgreSQL Unicode", "mariadb": "MariaDB Unicode", "sqlite": "SQLite3"}


def only(*engines):
    return pytest.mark.parametrize("erp", engines, indirect=True)


def odbc_string(database):
    driver = DRIVERS[database.engine]
    ask = ["odbcinst", "-q", "-d", "-n", driver]
    if not shutil.which("odbcinst") or subprocess.run(ask, capture_output=True).returncode:
        missing(f"the ODBC driver {driver} is not installed")
    if database.engine == "sqlite":
        return f"Driver={driver};Database={database.path}"
    url = urlsplit(database.url)
    place = f"Server={url.hostname};Port={url.port};Database={url.path[1:]}"
    return f"Driver={{{driver}}};{place};UID={url.username}"


@pytest.fixture(params=DRIVERS)
def erp(request, tmp_path):
    return new_database(request.param, request, tmp_path, "erp")


@pytest.fixture
def run(erp, trial):
    trial.sections["sources"] = {"erp": {"odbc": odbc_string(erp)}}

    def run(outcome="updated", **settings):
        trial.tables["t"] = {"from": "erp" if "sql" in settings else "erp.t", **settings}
        return trial.run(outcome=outcome)

    return run


@only("sqlite")
class TestOdbc(SourceContract):
    key, cursor = "id", "day"

    @pytest.fixture
    def sources(self, erp):
        erp.run("create table t(id integer primary key, day date, price decimal(9,2))")
        erp.insert("t", [(1, "2026-03-01", "1.25"), (5_000_000_000, "2026-03-02", None)])
        return {"erp": {"odbc": odbc_string(erp)}}

    @pytest.fixture
    def table(self):
        return {"from": "erp.t"}

    @pytest.fixture
    def add_row(self, erp):
        return lambda: erp.insert("t", [(2, "2026-03-03", None)])

    @pytest.fixture
    def rows(self):
        return [
            {"id": 1, "day": date(2026, 3, 1), "price": Decimal("1.25")},
            {"id": 5_000_000_000, "day": date(2026, 3, 2), "price": None},
        ]


# Where a column's type or spelling is another than with the database's own driver.
AS_TEXT = {"interval", "jsonb", "uuid:mariadb"}
OTHERWISE = {
    "'1 mon -2 days 00:00:03.5'": "1 mon -2 days +00:00:03.5",
    "'0000-00-00'": "0000-00-00",
    "'2026-07-00'": "2026-07-00",
    "'0000-01-01'": "0000-01-01",
    "'0000-00-00 00:00:00'": "0000-00-00 00:00:00",
}
UNUSUAL = ("infinity", " BC", "24:00", "838:", "0000-")


def test_the_value_suite(erp, run, trial, tmp_path):
    cases = [case for case in CASES if case.source == erp.engine]
    fill(erp, cases)
    run()
    warehouse, faults = DuckDb(tmp_path / "warehouse.duckdb"), []
    declared = warehouse.declared("t")
    for place, case in enumerate(cases):
        name, wanted = f"c{place}", case.into["duckdb"]
        values = [OTHERWISE.get(literal, value) for literal, value in case.values.items()]
        is_listed = {case.declared, f"{case.declared}:{erp.engine}"} & AS_TEXT
        if is_listed or not isinstance(wanted, str) or any(u in str(values) for u in UNUSUAL):
            wanted = "varchar"
        selected = name if isinstance(values[-1], float | bytes) else f"{name}::text"
        stored = warehouse.column(f"select {selected} from t order by id")
        values += [None] * (len(stored) - len(values))
        # A decimal's size may be found from its values.
        is_like = declared[name].partition("(")[0] == wanted.partition("(")[0]
        if not is_like or not all(map(is_same, values, stored)):
            faults.append(f"{case.declared}: {wanted} {values} came as {declared[name]} {stored}")
    assert faults == []
    run("unchanged")
    assert trial.is_verified()


@only("postgres")
def test_a_database_that_is_not_known_is_read_as_text_too(erp, run, tmp_path, monkeypatch):
    monkeypatch.setattr(dialects.Postgres, "spelled", dialects.Dialect.spelled)
    monkeypatch.setattr(dialects.Postgres, "claimed_type", dialects.Dialect.claimed_type)
    values = {
        "'2026-06-10 09:00:00.5+05:45'::timestamptz": Moment("2026-06-10 03:15:00.5"),
        "0.123456789012345678901::numeric(30,21)": Decimal("0.123456789012345678901"),
        "5000000000": 5_000_000_000,
        "0.1::float8 + 0.2": 0.1 + 0.2,
        "16777215::real": Single(16777215),
    }
    run(sql=f"select {', '.join(f'{sql} as c{n}' for n, sql in enumerate(values))};")
    stored = DuckDb(tmp_path / "warehouse.duckdb").rows(
        "select c0::text, c1::text, c2::text, c3, c4 from t"
    )
    assert all(map(is_same, values.values(), stored[0])), stored


@only("sqlite")
def test_an_unknown_driver_that_claims_too_little_stops_the_load(erp, run, monkeypatch):
    monkeypatch.setattr(dialects, "Sqlite", dialects.Dialect)
    erp.run("create table t(n integer)", f"insert into t values ({2**62})")
    assert "a longer value than its ODBC driver says" in run("failed").message


def test_oracles_number_is_not_fetched_as_the_float_that_is_claimed():
    assert dialects.Dialect('"').spelled("n", Claim("n", 6, 38, 0, "number", False))[1] == "string"


def test_values_longer_than_the_driver_claims(erp, run, trial):
    erp.run(f"create table t(id int, v {'longtext' if erp.engine == 'mariadb' else 'text'})")
    values = ["short", "x" * 1025, "é" * 5_000, "x" + "😀" * 300_000]
    erp.insert("t", list(enumerate(values)))
    run()
    assert [row["v"] for row in trial.rows("select v from t order by id")] == values


@only("mariadb")
def test_a_read_that_begins_again_leaves_no_lock(erp, run, request):
    gc.disable()
    request.addfinalizer(gc.enable)
    erp.run("create table t(id int, v text)")
    for place in range(2):
        erp.insert("t", [(place, "x" * 3000 * 5**place)])
        run(sql=f"select * from t order by id {'desc' * place} limit 9")
    erp.run("set lock_wait_timeout = 5", "drop table t")


@only("sqlite")
def test_a_late_value_widens_the_type_of_all_earlier_ones(erp, run, trial):
    numbers = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 120000)"
    erp.run(
        "create table t(id integer, a integer, b integer, c date, d)",
        f"{numbers} insert into t select i, i, {2**53} + i, '2026-01-01', i from n",
        "insert into t values (0, 0.5, 0.5, 'soon', '007')",
    )
    run()
    assert trial.rows("select * exclude id from t where id < 2 order by id") == [
        {"a": 0.5, "b": Decimal("0.5"), "c": "soon", "d": "007"},
        {"a": 1, "b": 2**53 + 1, "c": "2026-01-01", "d": "1"},
    ]


def test_sql_where_and_ready_run_at_the_source(erp, run, trial):
    erp.run("create table t(id int primary key, hidden int, password text)")
    erp.insert("t", [(1, 1, "a"), (2, 2, "b")])
    ready = {"sql": "select count(*) > 2 from t"}
    assert "The `ready` query gave '0'" in run("waiting", ready=ready).message
    erp.insert("t", [(3, 3, "c")])
    run(ready=ready, where="hidden in (select max(id) from t) -- the last", exclude="hidden")
    assert trial.rows() == [{"id": 3}]
    run(sql="select count(*) as id, 'größer' as v from t;")
    assert trial.rows() == [{"id": 3, "v": "größer"}]


def test_lookback_bounds_what_is_read(erp, run, trial):
    erp.run("create table t(id int primary key, v int, changed timestamp)")
    erp.insert("t", [(n, 0, f"2026-03-{n:02} 10:00:00") for n in range(1, 21)] + [(21, 0, None)])
    settings = {"mode": "upsert", "key": "id", "cursor": "changed", "lookback": "2d"}
    run(**settings)
    erp.run("update t set v = 1 where id > 17")
    step = run(**settings)
    assert (step.rows_read, step.rows_changed) == (5, 4)
    assert trial.is_verified()


@only("mariadb")
@pytest.mark.parametrize("key", ["id", "name, id"])
def test_pages_of_a_table_leave_nothing_out(erp, run, trial, monkeypatch, key):
    monkeypatch.setattr(dialects, "_PAGE_ROWS", 3)
    erp.run(f"create table t(id bigint, name varchar(9), primary key ({key}))")
    rows = [(2**60 + n, "aAbé' ?"[n % 7]) for n in range(40)]
    erp.insert("t", rows)
    run()
    assert [tuple(row.values()) for row in trial.rows("from t order by id")] == rows


def test_the_catalogue_and_names(erp, run, trial):
    erp.run('create table "Größe ""1"" `2`"("a.""b"" `c`" int)', "create view v as select 1 as n")
    erp.run('insert into "Größe ""1"" `2`" values (7)')
    entries = catalogue(odbc_url(odbc_string(erp)))
    assert {e.name.name: e.is_view for e in entries} == {'Größe "1" `2`': False, "v": True}
    run(**{"from": 'erp.größe "1" `2`'})
    assert trial.rows() == [{'a."b" `c`': 7}]
    trial.tables["erp_*"] = {"from": "erp.*", "except": "g*"}
    with trial.project() as project:
        assert project.run().step("erp_v").outcome == "updated"
    assert "no table or view vv " in run("failed", **{"from": "erp.vv"}).message


@only("postgres")
def test_a_pattern_with_a_mask_and_a_history(erp, run, trial):
    erp.run("create table a(id int, mail varchar(9))", "create table b(id int)")
    erp.run("insert into a values (1, 'x@y')")
    entry = trial.tables["erp_*"] = {"from": "erp.*", "mode": "history", "key": "id"}
    for mask, outcomes in (("mial", ["failed"]), ("mail", ["updated"] * 2)):
        entry |= {"mask": mask, "rename": {"mail": "email"}}
        with trial.project() as project:
            assert [step.outcome for step in project.run().steps] == outcomes
    assert len(trial.rows("select email from erp_a where valid_to is null")[0]["email"]) == 40


@only("postgres")
def test_a_read_that_breaks_off_publishes_nothing(erp, run, trial):
    trial.sections["retries"] = 0
    late = "case when g = 20000 then pg_terminate_backend(pg_backend_pid()) end"
    step = run("failed", sql=f"select g, {late} as ended from generate_series(1, 30000) g")
    assert step.message.startswith("The ODBC driver of the source erp says:")
    assert "time limit" in run("failed", sql="select pg_sleep(9)::text", timeout="1s").message
    assert not trial.recorded_rows()


@only("postgres")
def test_a_password_stays_whole_and_secret(erp, run, trial, monkeypatch):
    role, password = f"reader_{erp.url[-8:]}", "se;cr}et=1"
    erp.run(f"create role {role} login password '{password}'")
    text = odbc_string(erp).replace("UID=postgres", f"UID={role};PWD=${{ERP_PASSWORD}}")
    trial.sections["sources"]["erp"]["odbc"] = text
    monkeypatch.setenv("ERP_PASSWORD", password)
    run(sql="select 1 as n")
    assert password not in run("failed", sql=f"select '{password}'::int").message
    monkeypatch.setenv("ERP_PASSWORD", "another")
    step = run("failed", sql="select 1 as n")
    assert "authentication failed" in step.message and step.attempts == 1


@only("sqlite")
def test_mistakes_in_the_connection_string(erp, run, trial):
    assert "The ODBC driver" in run("failed").message and not erp.path.exists()
    trial.sections["sources"]["erp"]["odbc"] = "DSN=no such source"
    assert "Check the name under DSN" in run("failed").remedy
    trial.sections["sources"]["erp"]["odbc"] = "DSN=erp;PWD=half;hidden"
    with pytest.raises(ConfigError, match="braces around a value") as error:
        run()
    assert "hidden" not in str(error.value)


def test_a_jobs_login_replaces_the_strings():
    url = odbc_url("DSN=erp; User=a; Password={b;}}}; Mode={x}").with_login("c", "d;}")
    assert connection_string(url) == "DSN=erp;Mode={x};UID=c;PWD={d;}}}"
