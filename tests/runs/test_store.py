import sqlite3
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from filelock import FileLock

from freshline import UsageError, secrets
from freshline.actions.context import Export
from freshline.config.urls import parse_url
from freshline.runs import database
from freshline.runs.action_runtime import ActionRuntime
from freshline.runs.growth import growth
from freshline.runs.pruning import prune
from freshline.runs.store import StateStore
from tests.conftest import serve
from tests.runs.site import SALES, eventually, noting, until_exists
from tests.servers import PostgresServer

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.fixture
def url(state_url, tmp_path):
    return parse_url(state_url, tmp_path)


@pytest.fixture
def store(url):
    with StateStore(url) as store:
        yield store


def test_many_create_it_at_once(url, store):
    def write(number):
        with StateStore(url) as own:
            own.remember("step", str(number), number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert [store.recall("step", str(n)) for n in range(8)] == list(range(8))


def test_it_is_migrated_forward_and_a_newer_format_is_refused(url, store, monkeypatch):
    store.remember("step", "key", "kept")
    with monkeypatch.context() as patch, StateStore(url) as newer:
        patch.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, "create table later (a int)"))
        assert newer.database.rows("select * from later") == []
        assert newer.recall("step", "key") == "kept"
    with StateStore(url) as older, pytest.raises(database.StateError, match="Upgrade freshline"):
        older.runs()


def test_texts_are_masked_and_any_text_can_be_stored(store):
    secrets.remember("hunter2!")
    store.remember("step", "key", {"said": ["no: hunter2!", "a\0b \udcff 100% ?"]})
    assert store.recall("step", "key") == {"said": ["no: ***", "a\\0b \\udcff 100% ?"]}
    store.remember("step", "key", None)
    assert store.recall("step", "key") is None


def test_a_password_that_spells_a_name_does_not_break_skipping(site):
    secrets.remember("sales")
    project = site.configure(actions=[f"kpi: {{needs: sales, {noting('kpi')}}}"])
    assert [project.run().outcome for _ in range(2)] == ["updated", "unchanged"]


def test_a_run_is_read_back_as_it_was_and_outlives_its_table(any_site):
    checks = "checks: [{sql: select * from sales where id = 7, level: warn}, {min_rows: 1}]"
    project = any_site.configure([f"sales: {{from: shop.sales, {checks}}}"])
    run = project.run()
    assert run.step("sales").checks[0].sample_rows == (("7", "7"),)
    later = any_site.configure(["branch: {from: shop.branch}"])
    assert later.log()[0] == later.log(run.id[-6:])[0] == run
    assert [step.rows_added for step in later.step_history("sales")] == [100]
    with pytest.raises(UsageError, match="no run 'x'"):
        later.log("x")


def test_old_runs_are_dropped_but_not_what_skipping_needs(any_site):
    actions = [f"kpi: {{needs: sales, {noting('kpi')}}}"]
    project = any_site.configure(actions=actions, top="keep_log: 30d")
    old = project.run()
    any_site.ahead = timedelta(days=31)
    new = project.run("sales")
    assert [run.id for run in project.history()] == [new.id]
    assert project.store.lines(old.id) == project.step_history("kpi") == []
    assert project.run("kpi").outcome == "unchanged"


def test_old_exports_are_dropped_except_each_steps_newest(store):
    def keep(run, step, days_ago):
        host = ActionRuntime(None, run, lambda: NOON - timedelta(days_ago), None, None, store)
        host.keep(step, Export("a.png", "image/png", b"\0png"))

    keep("r1", "kpi", 30), keep("r1", "book", 30), keep("r2", "kpi", 3), keep("r3", "kpi", 1)
    prune(store.database, NOON, timedelta(400), timedelta(14))
    assert [export.step for export in store.exports("r1")] == ["book"]
    assert store.export("r2", "kpi", "a.png").content == b"\0png"
    assert [(e.run, e.step) for e in store.latest_exports()] == [("r1", "book"), ("r3", "kpi")]


def test_growth_gives_the_day_on_which_the_limit_is_reached(store):
    assert growth(store, NOON, 500, 1000).warning is None
    for days_ago in range(1, 10):
        store.record_size(NOON - timedelta(days_ago), 500 - 10 * days_ago)
    assert "full around 2026-04-20" in growth(store, NOON, 500, 1000).warning
    assert growth(store, NOON, 500, 10_000).warning is None


@pytest.mark.parametrize("embedded", [True, False])
def test_a_run_warns_of_the_size_limit(site, postgres, embedded):
    url = "duckdb:///warehouse.duckdb" if embedded else postgres.new_database()
    top = f"warehouse: {{url: '{url}', size_limit: 10KB}}"
    project = site.configure([SALES], top=top)
    assert "size_limit of 10 KB" in project.run().step("sales").warnings[0]
    assert project.status().warehouse.warning


def test_sqlite_tables_work_with_its_date_functions(site):
    run = site.configure().run()
    state = sqlite3.connect(site.folder / ".freshline" / "state.db")
    [(day,)] = state.execute("select date(started_at) from freshline_steps")
    state.close()
    assert day == run.steps[0].started_at.astimezone(UTC).date().isoformat()


@pytest.fixture
def own_server():
    yield from serve(PostgresServer)


def test_a_crash_of_the_state_database_takes_back_nothing_that_was_written(site, own_server):
    site.state = own_server.url()
    database = site.configure().store.database
    for job in ("a", "b", "c"):
        database.write(("insert into freshline_jobs (job) values (?)", [job]))
        own_server.stop()
        own_server.start()
        assert database.rows("select job from freshline_jobs where job = ?", job)


def test_a_run_survives_a_restart_of_the_state_database(site, own_server):
    site.state = own_server.url()
    slow = f"slow: {{needs: sales, {noting('slow', until_exists('go'))}}}"
    project = site.configure(actions=[slow])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(project.run)
        eventually(site.done)
        own_server.stop()
        (site.folder / "go").touch()
        own_server.start()
        run = running.result()
    assert project.store.run(run.id).outcome == "updated"
    assert project.run().outcome == "unchanged"


def test_a_lock_taken_as_its_last_user_lets_go_is_still_exclusive(tmp_path, monkeypatch):
    url = parse_url("sqlite:///state.db", tmp_path)
    first, second, third = (database.Database(url) for _ in range(3))
    release, taken = FileLock.release, []

    def release_to_second(lock, **options):
        patch.undo()
        release(lock, **options)
        taken.append(second.try_lock("run"))

    assert first.try_lock("run")
    with monkeypatch.context() as patch:
        patch.setattr(FileLock, "release", release_to_second)
        first.unlock("run", last_use=True)
    assert [*taken, third.try_lock("run")] == [True, False]
    second.unlock("run")
    for each in (first, second, third):
        each.close()
