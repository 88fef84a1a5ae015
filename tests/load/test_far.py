"""Servers across a network: the round trips that loads take, and what runs at once meanwhile."""

import threading

import pytest

from freshline import Project
from freshline.databases.postgres import parts
from freshline.databases.postgres.session import PostgresSession
from freshline.load.monitors.sampling import Sampler
from freshline.runs.log_writer import LogWriter
from freshline.warehouse.merge import Difference
from tests.databases import Postgres
from tests.load.rig import not_on_mysql, only
from tests.relay import Relay

FAR = 0.006
LARGE = 40_000


@pytest.fixture
def relayed(request):
    def relay(database, delay=0.0):
        relay = Relay(getattr(database, "direct_url", database.url), delay)
        request.addfinalizer(relay.close)
        return relay

    return relay


def run(rig):
    with Project(rig.write_config()) as project:
        steps = project.run().steps
    assert [step.message for step in steps if step.attempts > 1 or not step.outcome.is_good] == []
    return steps


def small_tables(rig, how_many):
    for name in (f"t{number}" for number in range(how_many)):
        rig.table(name)
        rig.source.run(f"create table {name}(id int primary key, n int)")
        rig.source.insert(name, [(n, n % 7) for n in range(1, 301)])
        if rig.source.engine == "postgres":
            rig.source.run(f"analyze {name}")


def trips_of_each_load(rig, relay):
    """Of a first load, one with a new row in each table, and one with no change."""
    found = []
    for new in (None, 301, 302, None):
        rig.source.run(*(f"insert into {name} values ({new}, 1)" for name in rig.tables if new))
        relay.requests.clear()
        assert {step.rows_added for step in run(rig)} == {1 if new else 0 if found else 300}
        found.append(relay.trips)
    # The first change also creates the table for diffs.
    return found[0], found[2], found[3]


def assert_within(found, most):
    """A little room, for a server whose login takes another step."""
    assert all(trips <= limit + 2 for trips, limit in zip(found, most, strict=True)), found


@only(["postgres"], ["postgres"])
@pytest.mark.parametrize(("tables", "most"), [(1, (18, 19, 10)), (40, (330, 526, 166))])
def test_round_trips_to_a_postgres_warehouse(rig, relayed, tables, most):
    relay = relayed(rig.warehouse)
    rig.settings |= {"warehouse": relay.url, "parallel": 1}
    small_tables(rig, tables)
    assert_within(trips_of_each_load(rig, relay), most)


@not_on_mysql
@only(["postgres"], ["mariadb"])
@pytest.mark.parametrize(("tables", "most"), [(1, (36, 38, 21)), (5, (92, 134, 53))])
def test_round_trips_to_a_mariadb_warehouse(rig, relayed, tables, most):
    relay = relayed(rig.warehouse)
    rig.settings |= {"warehouse": relay.url, "parallel": 1}
    small_tables(rig, tables)
    assert_within(trips_of_each_load(rig, relay), most)


@only(["postgres"], ["postgres"])
@pytest.mark.parametrize(("tables", "most"), [(1, (17, 14, 12)), (40, (133, 92, 52))])
def test_round_trips_to_a_postgres_source(rig, relayed, tables, most):
    relay = relayed(rig.source)
    rig.settings |= {"sources": {"src": relay.url}, "parallel": 1}
    small_tables(rig, tables)
    assert_within(trips_of_each_load(rig, relay), most)


@not_on_mysql
@only(["mariadb"], ["postgres"])
@pytest.mark.parametrize(("tables", "most"), [(2, (39, 39, 37)), (10, (79, 79, 69))])
def test_round_trips_to_a_mariadb_source(rig, relayed, tables, most):
    relay = relayed(rig.source)
    rig.settings |= {"sources": {"src": relay.url}, "parallel": 1}
    small_tables(rig, tables)
    assert_within(trips_of_each_load(rig, relay), most)


@only(["postgres"], ["postgres"])
def test_the_state_database_takes_a_batch_in_one_round_trip(rig, relayed, request):
    state = Postgres(rig.source.server)
    request.addfinalizer(state.remove)
    relay = relayed(state)
    rig.settings["state"] = relay.url
    with Project(rig.write_config()) as project:
        database = project.store.database
        database.write(("create table notes (note text)", []))
        before = relay.trips
        notes = [f"it's 100% \\ {n}?" for n in range(50)]
        assert database.write(*(("insert into notes values (?)", [n]) for n in notes)) == 50
        assert relay.trips - before == 2
    assert state.column("table notes") == notes


@only(["postgres"], ["duckdb"])
@pytest.mark.parametrize(("tables", "most"), [(1, (87, 31, 30)), (10, (123, 67, 66))])
def test_round_trips_to_the_state_database(rig, relayed, request, monkeypatch, tables, most):
    state = Postgres(rig.source.server)
    request.addfinalizer(state.remove)
    relay = relayed(state)
    rig.settings |= {"state": relay.url, "parallel": 1}
    # These writes go by the clock, so their number varies.
    monkeypatch.setattr(LogWriter, "_keep_writing", lambda _: None)
    small_tables(rig, tables)
    assert_within(trips_of_each_load(rig, relay), most)


@only(["postgres"], ["postgres"])
@pytest.mark.parametrize("limit", ["none", "run", "source", "login", "large"])
def test_small_tables_share_places_when_the_warehouse_is_far(rig, relayed, limit):
    warehouse, source = relayed(rig.warehouse, FAR), relayed(rig.source)
    rig.settings |= {"warehouse": warehouse.url, "sources": {"src": source.url}}
    small_tables(rig, 10)
    if limit == "run":
        rig.settings["parallel"] = 4
    elif limit == "source":
        rig.settings["sources"] = {"src": {"url": source.url, "parallel": 4}}
    elif limit == "login":
        rig.warehouse.run(f"alter database {warehouse.url.rpartition('/')[2]} connection limit 9")
    elif limit == "large":
        rig.source.run("update pg_class set reltuples = 1e6 where relname ~ '^t[0-9]$'")
    run(rig)
    assert (len(warehouse.requests) > 4) == (limit == "none")
    assert len(source.requests) <= 4


@only(["postgres"], ["postgres"])
def test_no_table_waits_for_anothers_round_trips_on_the_first_night(rig, relayed, monkeypatch):
    warehouse, source = relayed(rig.warehouse, FAR), relayed(rig.source)
    rig.settings |= {"warehouse": warehouse.url, "sources": {"src": source.url}}
    small_tables(rig, 10)
    run(rig)
    everyone, met = threading.Barrier(10, timeout=60), []

    def meet_in(owner, name):
        method = getattr(owner, name)

        def meeting(*arguments, **options):
            everyone.wait()
            met.append(name)
            return method(*arguments, **options)

        monkeypatch.setattr(owner, name, meeting)

    meet_in(Difference, "__init__")
    meet_in(Sampler, "spaced")
    rig.source.run(*(f"insert into {name} values (301, 1)" for name in rig.tables))
    warehouse.requests.clear()
    source.requests.clear()
    assert [step.rows_added for step in run(rig)] == [1] * 10
    assert (len(met), len(source.requests)) == (20, 4)
    # Three to connect and part. The monitors have learnt already, which takes three more.
    assert warehouse.trips <= 10 * (3 + 17) + 15


@only(["postgres"], ["postgres"])
def test_a_small_table_gives_up_its_source_connection_before_it_is_written(
    rig, relayed, monkeypatch
):
    warehouse, source = relayed(rig.warehouse, FAR), relayed(rig.source)
    rig.settings |= {"warehouse": warehouse.url, "sources": {"src": source.url}}
    small_tables(rig, 10)
    everyone, write = threading.Barrier(10, timeout=30), PostgresSession.write_raw

    def together(*arguments):
        everyone.wait()
        return write(*arguments)

    monkeypatch.setattr(PostgresSession, "write_raw", together)
    assert [step.rows_added for step in run(rig)] == [300] * 10
    assert len(source.requests) == 4


@only(["postgres"], ["postgres"])
def test_tables_take_turns_when_the_warehouse_has_no_more_connections(rig):
    name = rig.warehouse.url.rpartition("/")[2]
    rig.warehouse.run(
        f"create role {name} login password 'Tr0ub4dor' connection limit 2",
        f"grant all on schema public to {name}",
    )
    rig.settings["warehouse"] = rig.warehouse.url.replace("postgres@", f"{name}:Tr0ub4dor@")
    rig.settings["lock_timeout"] = "60s"
    small_tables(rig, 6)
    assert len(run(rig)) == 6


def large_table(rig, relay, name="t", **source):
    rig.settings["sources"] = {"src": {"url": relay.url, **source}}
    rig.table(name)
    rig.source.run(
        f"create table {name} as select g as id, repeat(md5(g::text), 6) as v"
        f" from generate_series(1, {LARGE}) g"
    )


def readers(relay):
    return sum(any(b"copy (" in request for request in each) for each in relay.requests)


@only(["postgres"], ["duckdb", "postgres"])
@pytest.mark.parametrize("with_another", [False, True])
def test_a_large_table_is_read_on_several_connections_at_one_instant(
    rig, relayed, monkeypatch, with_another
):
    relay = relayed(rig.source, FAR)
    relay.bandwidth = 4_000_000
    large_table(rig, relay, parallel=3)
    if with_another:
        rig.numbered(3, "other")
        rig.table("other")
    rows = "select id, md5(v) from t order by id"
    before, page_ranges = rig.source.rows(rows), parts.page_ranges

    def after_a_write(*arguments):
        rig.source.run("update t set v = 'later' where id % 3 = 0", "delete from t where id < 99")
        return page_ranges(*arguments)

    monkeypatch.setattr(parts, "page_ranges", after_a_write)
    run(rig)
    assert rig.warehouse.rows(rows) == before
    if int(rig.source.value("show server_version_num")) < 140_000:
        # It cannot scan a range of pages, so each part would read the whole table.
        assert 1 <= readers(relay) <= len(rig.tables)
    else:
        assert 2 <= readers(relay) <= len(relay.requests) <= 3


@only(["postgres"], ["postgres"])
@pytest.mark.parametrize("limit", ["parallel", "login"])
def test_a_large_table_makes_do_with_one_connection(rig, relayed, limit):
    relay = relayed(rig.source, FAR)
    large_table(rig, relay, parallel=1 if limit == "parallel" else 4)
    if limit == "login":
        name = relay.url.rpartition("/")[2]
        rig.source.run(
            f"create role {name} login password 'Tr0ub4dor' connection limit 1",
            f"grant select on t to {name}",
        )
        rig.settings["sources"] = {"src": relay.url.replace("postgres@", f"{name}:Tr0ub4dor@")}
    run(rig)
    assert (readers(relay), len(rig.ids())) == (1, LARGE)


@only(["postgres"], ["duckdb", "postgres"])
def test_a_part_that_breaks_off_publishes_nothing(rig, relayed, monkeypatch):
    relay = relayed(rig.source, FAR)
    large_table(rig, relay)
    rig.settings["retries"] = 0
    page_ranges = parts.page_ranges

    def with_a_fatal_part(*arguments):
        *others, last = page_ranges(*arguments)
        return [*others, f"{last} and pg_terminate_backend(pg_backend_pid())"]

    monkeypatch.setattr(parts, "page_ranges", with_a_fatal_part)
    assert rig.run().outcome == "failed"
    assert "t" not in rig.warehouse.tables()


@only(["postgres"], ["postgres"])
def test_a_syntax_error_in_one_query_leaves_the_snapshot_to_the_others(rig):
    small_tables(rig, 2)
    rig.table("t0", where="id in in (1)")
    with Project(rig.write_config()) as project:
        assert [step.outcome for step in project.run().steps] == ["failed", "updated"]
