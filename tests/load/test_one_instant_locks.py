"""One instant for a run, where the source has locked tables, or few locks or sessions to give."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conftest import serve
from tests.databases import DuckDb, Postgres
from tests.load.one_instant import (
    NAMES,
    SERVED,
    Together,
    assert_clean,
    from_postgres,
    loaded,
    locking,
    order,
    run,
    session,
    shop,
    without,
)
from tests.load.rig import Rig
from tests.load.test_snapshots import WAITING
from tests.servers import MYSQLD, PgBouncer, PostgresServer


@from_postgres
def test_whatever_the_login_can_read_is_locked_from_the_start(rig):
    shop(rig, ["t0", "t1", "t2"])
    name = f"{rig.source.url.rpartition('/')[2]}_reader"
    rig.source.run(
        "create materialized view stored as table t0; create view seen as table t1",
        "create table shouted as table t0; create schema closed; create table closed.t(id int)",
        f"create role {name} login password 'Tr0ub4dor'",
        f"grant select on t0, stored, seen, shouted to {name}; grant select (id) on t2 to {name}",
    )
    rig.settings["sources"] = {"src": rig.source.url.replace("postgres@", f"{name}:Tr0ub4dor@")}
    rig.settings["parallel"] = 1
    origins = {"t1": "seen", "t3": "stored", "t4": "SHOUTED", "t5": "closed.t"}
    for table, origin in origins.items():
        rig.table(table, from_=f"src.{origin}")
    held = "select relation::regclass::text from pg_locks where mode = 'AccessShareLock'"
    locks = []
    steps = run(rig, t1=lambda: locks.extend(rig.source.column(held)))
    assert {"t1", "t2", "seen", "stored", "shouted"} <= set(locks)
    assert "permission denied" in steps.pop("t5").message
    assert_clean(steps)


@SERVED
def test_a_table_under_a_long_lock_fails_alone(rig):
    shop(rig)
    rig.settings |= {"lock_timeout": "1s", "retries": 0}
    with locking(rig, "t2"):
        steps = run(rig, t5=lambda: order(rig, 2, ["t0", "t5"]))
    assert "holds a lock" in steps["t2"].message
    assert_clean(without(steps, "t2"))
    assert loaded(rig, ["t0", "t5"]) == [[1], [1]]


@SERVED
def test_a_table_whose_lock_ends_too_late_is_read_apart_with_a_warning(rig):
    shop(rig, ["t0", "t1"])
    rig.settings |= {"lock_timeout": "1s", "parallel": 1}
    with locking(rig, "t1") as other:
        end = "commit" if rig.source.engine == "postgres" else "unlock tables"
        steps = run(rig, t1=lambda: other.execute(end))
    assert "another session had locked it" in steps.pop("t1").warnings[0]
    assert_clean(steps)


@from_postgres
def test_a_refill_under_way_is_waited_for_with_no_lock_in_hand(rig):
    shop(rig)
    rig.settings["lock_timeout"] = "10m"
    log = rig.source.server.folder / "log"
    start = log.stat().st_size
    with ThreadPoolExecutor(1) as pool, session(rig, "begin", "truncate t5") as other:
        steps = pool.submit(run, rig)
        while not (steps.done() or b"lock timeout" in log.read_bytes()[start:]):
            time.sleep(0.02)
        for name in NAMES:
            other.execute(f"truncate {name}; insert into {name} values (2)")
        other.execute("commit")
        assert_clean(steps.result())
    assert loaded(rig) == [[2]] * 6


@SERVED
def test_a_truncate_in_mid_run_waits_and_blocks_no_read(rig):
    shop(rig)
    rig.settings |= {"parallel": 1 if MYSQLD else 2, "lock_timeout": "5s"}
    with ThreadPoolExecutor(1) as pool:

        def truncate():
            waiting = pool.submit(rig.source.run, "truncate t5")
            while not (waiting.done() or rig.source.value(WAITING[rig.source.engine])):
                time.sleep(0.02)

        assert_clean(run(rig, observer=Together(rig.settings["parallel"], truncate)))
    assert (loaded(rig), rig.source.rows("select * from t5")) == ([[1]] * 6, [])


@from_postgres
def test_what_only_a_function_reads_may_be_refilled_in_mid_run(rig):
    shop(rig, ["t0"])
    rig.source.run(
        "create table hidden as select 1 as id",
        "create function latest() returns int stable language plpgsql"
        " as 'begin return (select id from hidden); end'",
        "create view t1 as select latest() as id",
    )
    rig.table("t1")
    rig.settings["parallel"] = 1
    steps = run(rig, t1=lambda: rig.source.run("truncate hidden; insert into hidden values (2)"))
    assert (rig.ids("t1"), steps["t1"].attempts) == ([2], 2)
    assert "emptied or altered" in steps["t1"].warnings[0]


@from_postgres
def test_a_login_with_one_connection_reads_in_turn(rig):
    shop(rig)
    name = f"{rig.source.url.rpartition('/')[2]}_reader"
    rig.source.run(
        f"create role {name} login password 'Tr0ub4dor' connection limit 1",
        f"grant select on all tables in schema public to {name}",
    )
    url = rig.source.direct_url.replace("postgres@", f"{name}:Tr0ub4dor@")
    rig.settings["sources"] = {"src": url}
    assert_clean(run(rig, t5=lambda: order(rig, 2)))
    assert loaded(rig) == [[1]] * 6


@from_postgres
@pytest.mark.parametrize("size", [1, 2])
def test_a_small_pooler_gives_as_many_sessions_as_it_has(rig, request, postgres, pgbouncer, size):
    pooler = PgBouncer(postgres, [f"default_pool_size={size}"])
    request.addfinalizer(pooler.remove)
    shop(rig)
    rig.settings["sources"] = {"src": pooler.through(rig.source.direct_url)}
    assert_clean(run(rig, t5=lambda: order(rig, 2)))
    assert loaded(rig) == [[1]] * 6


@pytest.fixture
def cramped():
    """A server with room for 100 locks."""
    settings = ("max_connections=10", "max_locks_per_transaction=10", "fsync=off")
    yield from serve(lambda: PostgresServer(settings))


@pytest.mark.parametrize(("partitions", "most"), [(3, 50), (20, 0)])
def test_half_of_the_servers_locks_are_left_to_others(cramped, tmp_path, partitions, most):
    rig = Rig(Postgres(cramped), DuckDb(tmp_path / "dw.duckdb"), tmp_path)
    for name in NAMES:
        rig.source.run(f"create table {name}(id int) partition by list (id)")
        for n in range(partitions):
            rig.source.run(f"create table {name}_{n} partition of {name} for values in ({n})")
        rig.table(name, needs=NAMES[: NAMES.index(name)][-1:])
    order(rig, 1)
    locks = []

    def look():
        locks.append(rig.source.value("select count(*) from pg_locks where relation >= 16384"))
        order(rig, 2)

    assert_clean(run(rig, t3=look))
    assert loaded(rig) == [[1]] * 6
    assert most / 2 <= locks[0] <= most


def test_a_standby_shares_its_snapshot(cramped, tmp_path):
    rig = Rig(Postgres(cramped), DuckDb(tmp_path / "dw.duckdb"), tmp_path)
    shop(rig, NAMES[:3])
    rig.source.run("checkpoint")
    cramped.stop()
    (cramped.data / "standby.signal").touch()
    cramped.start()
    assert rig.source.value("select pg_is_in_recovery()")
    assert_clean(run(rig, observer=Together(3)))
