"""A run reads all tables of one source as they stood at one instant."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from freshline import Project
from freshline.errors import FreshlineError
from freshline.runs.observer import Observer
from freshline.runs.request import RunRequest
from tests.load.one_instant import (
    NAMES,
    SERVED,
    SESSIONS,
    WRITABLE,
    Together,
    When,
    as_reader,
    assert_clean,
    from_mariadb,
    from_postgres,
    is_free,
    loaded,
    order,
    run,
    session,
    shop,
    under_writes,
    without,
)
from tests.load.rig import not_on_mysql, only


@WRITABLE
def test_tables_agree_while_the_source_is_written(rig):
    shop(rig)
    under_writes(rig)


@from_mariadb
def test_tables_agree_for_a_login_that_may_only_select(rig):
    shop(rig)
    as_reader(rig)
    under_writes(rig)


@WRITABLE
@pytest.mark.parametrize("parallel", [1, 4])
def test_a_write_between_two_reads_is_left_for_the_next_run(rig, parallel):
    shop(rig)
    rig.settings["parallel"] = parallel
    assert_clean(run(rig, t5=lambda: order(rig, 2)))
    assert loaded(rig) == [[1]] * 6
    assert_clean(run(rig))
    assert loaded(rig) == [[1, 2]] * 6


@only(["postgres", "sqlite", "duckdb"], ["duckdb"])
def test_tables_are_read_side_by_side(rig):
    shop(rig)
    assert_clean(run(rig, observer=Together(4)))


@not_on_mysql
@from_mariadb
def test_a_login_that_may_lock_tables_reads_side_by_side_and_lets_writers_write(rig):
    shop(rig)
    assert_clean(run(rig, observer=Together(4, lambda: order(rig, 2))))
    assert loaded(rig) == [[1]] * 6


@from_mariadb
def test_an_open_write_is_not_waited_for_and_is_seen_by_no_table(rig):
    shop(rig)
    with session(rig, "begin", *(f"insert into {name} values (2)" for name in NAMES)) as writer:
        sessions, turn = [], threading.Lock()

        class Commits(Observer):
            def progressed(self, step, rows, of):
                # Each step calls this in a thread of its own.
                with turn:
                    if not sessions:
                        open_ones = "select 1 from information_schema.innodb_trx"
                        sessions.extend(rig.source.column(open_ones))
                        writer.execute("commit")

        assert_clean(run(rig, observer=Commits()))
    assert (loaded(rig), len(sessions)) == ([[1]] * 6, 2)


@only(["postgres", "mariadb", "sqlite", "duckdb"], ["duckdb"])
def test_the_source_is_held_until_its_last_read_and_no_longer(rig):
    shop(rig, ["t0", "t1", "t2"])
    if rig.source.engine == "sqlite":
        rig.source.run("pragma journal_mode = delete")
    rig.settings["parallel"] = 1
    rig.table("broken", from_="src", sql="select nothing")
    rig.table("t2", needs=["broken"])
    rig.table("sum", sql="select count(*) as n from t1")
    seen = []

    def look():
        seen.append(is_free(rig, "t1"))

    steps = run(rig, t0=look, t1=look, sum=look)
    assert (steps["t2"].outcome, seen) == ("blocked", [True, False, True])


@only(["postgres", "mariadb", "sqlite"], ["duckdb", "postgres"])
def test_one_tables_trouble_keeps_the_instant_for_the_rest(rig):
    shop(rig, ["t0", "t1"])
    digits = " union all ".join(f"select {n} as n" for n in range(100))
    rig.source.run(
        f"create table d as {digits}",
        "analyze d" if rig.source.engine == "postgres" else "select 1",
        "create table long_one as select a.n as id, 'no number at all, and rather long' as v"
        " from d a, d b, d c where c.n < 50",
    )
    troubles = {
        "misspelt": {"from": "src.t_0"},
        "faulty": {"from": "src.t0", "where": "nothing = 1"},
        "early": {"from": "src.t0", "ready": {"sql": "select 1 = 0 as ready"}},
        "held": {"from": "src.t0", "checks": [{"sql": "select 1 as bad"}]},
        "unfit": {"from": "src.long_one", "columns": {"v": "integer"}},
    }
    rig.tables = {"t0": rig.tables["t0"], **troubles, "t1": rig.tables["t1"]}
    rig.settings["parallel"] = 1
    steps = run(rig, misspelt=lambda: order(rig, 2, ["t0", "t1"]))
    outcomes = [steps[name].outcome for name in troubles]
    assert outcomes == ["failed", "failed", "waiting", "held", "failed"]
    assert "Did you mean 't0'" in steps["misspelt"].message
    assert "no number at all" in steps["unfit"].message
    assert_clean(without(steps, *troubles))
    assert loaded(rig, ["t0", "t1"]) == [[1], [1]]


@from_postgres
def test_a_retry_and_a_time_limit_keep_the_instant(rig):
    shop(rig, ["t0", "t1"])
    rig.source.run(
        "create function jammed() returns boolean language plpgsql as $$ begin"
        " if (select pg_try_advisory_xact_lock(1)) then return true; end if;"
        " raise deadlock_detected; end $$"
    )
    rig.table("slow", from_="src", sql="select pg_sleep(600)::text as v", timeout="3s")
    rig.table("t1", where="jammed()", needs=["t0"])
    rig.tables["t1"] = rig.tables.pop("t1")
    rig.settings["parallel"] = 1
    with session(rig, "select pg_advisory_lock(1)") as other:

        class Unjams(When):
            def logged(self, step, level, text):
                if level == "retry":
                    other.execute("select pg_advisory_unlock(1)")

        steps = run(rig, observer=Unjams(slow=lambda: order(rig, 2, ["t0", "t1"])))
    assert "time limit" in steps["slow"].message
    assert (steps["t1"].attempts, steps["t1"].warnings, rig.ids("t1")) == (2, [], [1])


@from_mariadb
def test_a_time_limit_that_ends_the_only_connection_stops_no_other_table(rig):
    shop(rig, ["t0"])
    rig.table("slow", from_="src", sql="select sleep(600) as v from t0", timeout="3s")
    shop(rig, ["t1"])
    rig.settings["parallel"] = 1
    steps = run(rig)
    assert "time limit" in steps["slow"].message
    assert (rig.ids("t1"), steps["t1"].attempts) == ([1], 1)
    assert "ended early" in steps["t1"].warnings[0]


@SERVED
def test_after_a_lost_snapshot_the_rest_share_a_new_one_and_say_so(rig):
    shop(rig)
    rig.settings |= {"parallel": 1, "retries": 0}

    def disconnect():
        kill = {"postgres": "select pg_terminate_backend({})", "mariadb": "kill {}"}
        for number in rig.source.column(SESSIONS[rig.source.engine]):
            with contextlib.suppress(Exception):
                rig.source.run(kill[rig.source.engine].format(number))
        while rig.source.column(SESSIONS[rig.source.engine]):
            time.sleep(0.02)
        order(rig, 2)

    steps = run(rig, t3=disconnect, t5=lambda: order(rig, 3))
    assert loaded(rig) == [[1]] * 3 + [[1, 2]] * 3
    assert [len(step.warnings) for step in steps.values()] == [0, 0, 0, 1, 1, 1]
    assert "another instant than other tables of src" in steps["t3"].warnings[0]


@only(["sqlite"], ["postgres"])
def test_tables_after_an_action_share_a_later_snapshot(rig):
    shop(rig)
    rig.settings["parallel"] = 1
    rig.settings["actions"] = {"fetch": {"sql": "select 1", "needs": ["t0"]}}
    for name in NAMES[3:]:
        rig.table(name, needs=["fetch"])
    assert_clean(run(rig, fetch=lambda: order(rig, 2), t5=lambda: order(rig, 3)))
    assert loaded(rig) == [[1]] * 3 + [[1, 2]] * 3


@only(["sqlite"], ["postgres"])
def test_an_older_snapshot_does_not_undo_another_runs_load(rig):
    shop(rig, ["t0", "t1", "t2"])
    rig.settings["parallel"] = 1

    def overtake():
        order(rig, 2, ["t2"])
        assert_clean(run(rig, "t2"))

    steps = run(rig, t1=overtake)
    assert rig.ids("t2") == [1, 2]
    assert "another run has loaded newer rows" in steps["t2"].warnings[0]


@only(["sqlite"], ["postgres"])
def test_a_table_that_waits_for_another_runs_action_sees_its_work(rig):
    shop(rig, ["t0", "t1"])
    rig.settings["actions"] = {"fetch": {"sql": "select 1"}}
    rig.table("t1", needs=["fetch"])
    fetching, read = threading.Event(), threading.Event()

    def fetch():
        fetching.set()
        assert read.wait(60)
        order(rig, 2, ["t1"])

    class Reads(Observer):
        def finished(self, step):
            read.set()

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(run, rig, "fetch", fetch=fetch)
        assert fetching.wait(60)
        steps = run(rig, "t0", "t1", observer=Reads())
        assert_clean(other.result())
    assert (steps["t1"].outcome, rig.ids("t1")) == ("updated", [1, 2])


@only(["postgres"], ["postgres"])
def test_a_source_that_is_the_warehouse_sees_what_the_run_has_loaded(rig):
    rig.source = rig.warehouse
    rig.source.run("create table raw as select 1 as id")
    rig.table("first", from_="src.raw")
    rig.table("second", from_="src.first", needs=["first"])
    assert_clean(run(rig))
    rig.source.run("insert into raw values (2)")
    assert_clean(run(rig))
    assert rig.ids("second") == [1, 2]


@only(["sqlite"], ["duckdb"])
def test_a_resumed_run_says_that_its_tables_are_of_two_instants(rig):
    shop(rig, ["t0", "t1"])
    rig.settings["parallel"] = 1
    with Project(rig.write_config()) as project:
        request = RunRequest((), id="resumed")

        def stop():
            while project.log("resumed")[0].step("t0").outcome != "updated":
                time.sleep(0.02)
            first.abandon()

        first = project.prepare(request, When(t1=stop))
        with contextlib.suppress(FreshlineError):
            first.execute()
        t0, t1 = project.prepare(request).execute().steps
    assert (t0.warnings, t1.outcome) == ([], "updated")
    assert "the run was interrupted" in t1.warnings[0]
