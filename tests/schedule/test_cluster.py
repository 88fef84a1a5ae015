"""Several workers and runs on one PostgreSQL server."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest

from freshline import Project, RunRequest
from freshline.schedule import Calendar, Scheduler, queue_run, queued_runs, workers
from tests.schedule.rig import QUICK, eventually, noting, waiting_for
from tests.servers import PostgresServer

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")


class Source:
    """Reading its view `gated` blocks until the test opens the gate."""

    def __init__(self, postgres):
        self.url = postgres.new_database()
        self.connection = psycopg.connect(self.url, autocommit=True)
        self.connection.execute(
            "create table sale as select generate_series(1, 1000) id; select pg_advisory_lock(1);"
            "create view gated as select id from sale, pg_advisory_xact_lock_shared(1)"
        )

    def readers(self):
        return self.connection.execute(
            "select count(*) from pg_stat_activity "
            "where datname = current_database() and wait_event = 'advisory'"
        ).fetchone()[0]

    def open_gate(self):
        self.connection.execute("select pg_advisory_unlock(1)")


@pytest.fixture
def source(rig, postgres):
    source = Source(postgres)
    rig.settings |= {"state": postgres.new_database(), "warehouse": postgres.new_database()}
    rig.settings |= {"sources": {"shop": source.url}, "lock_timeout": "2m"}
    yield source
    source.connection.close()


def test_three_workers_with_one_killed_and_one_frozen(rig, source):
    tables, actions = {}, {"tick": noting("ticks")}
    jobs = {"often": {"run": "tick", "schedule": {"every": "1s"}}}
    for n in "ab":
        tables[n] = {"from": "shop.gated", "needs": f"before_{n}"}
        actions |= {f"before_{n}": noting("before"), f"mail_{n}": noting("mails", needs=n)}
        jobs[f"job_{n}"] = {"run": [f"before_{n}", n, f"mail_{n}"], "schedule": {"every": "366d"}}
    rig.configure(tables=tables, actions=actions, jobs=jobs, workers=QUICK | {"concurrency": 1})
    project = rig.project
    just_before = Calendar.of(project.config, "job_a").previous(project.now()) - timedelta(days=1)
    with Project(project.config, clock=lambda: just_before) as earlier:
        Scheduler(earlier).tick()
    processes = {process.pid: process for process in (rig.start("worker") for _ in range(3))}

    eventually(lambda: source.readers() == 2)
    eventually(lambda: len(workers(project)) == 3)
    loading = [request for request in queued_runs(project) if request.job != "often"]
    killed, frozen = (int(request.worker.split(":")[-2]) for request in loading)
    os.killpg(killed, signal.SIGKILL)
    os.killpg(frozen, signal.SIGSTOP)
    # The frozen worker has the table's lock, and a snapshot without these rows.
    source.connection.execute("insert into sale select generate_series(1001, 1500)")
    source.open_gate()
    runs = [rig.ended(request.run) for request in loading]

    os.killpg(frozen, signal.SIGCONT)
    eventually(lambda: sum(worker.state == "working" for worker in workers(project)) == 2)
    eventually(lambda: any("was taken over" in line for line in rig.lines("console")))
    so_far = len(rig.lines("ticks"))
    eventually(lambda: len(rig.lines("ticks")) > so_far + 1)
    del processes[killed]
    for process in processes.values():
        process.terminate()
    assert [process.wait(60) for process in processes.values()] == [0, 0]

    for table in tables:
        rows = project.query(f"select count(*) n, count(distinct id) ids from {table}")
        assert rows.to_pylist() == [{"n": 1500, "ids": 1500}]
    assert [project.store.run(run.id) for run in runs] == runs
    assert [run.outcome for run in runs] == ["updated", "updated"]
    ids = [run.id for run in runs]
    assert sorted(rig.lines("before")) == sorted(rig.lines("mails")) == sorted(ids)
    assert sorted(slot.run for job in ("job_a", "job_b") for slot in rig.slots(job)) == sorted(ids)
    waiting = {request.run for request in queued_runs(project)}
    started = [slot.run for slot in rig.slots("often") if slot.run and slot.run not in waiting]
    assert rig.lines("ticks") == started
    assert rig.new_subjects() == []


def test_runs_share_a_sources_limit(rig, source):
    rig.configure(
        sources={"shop": {"url": source.url, "parallel": 2}},
        tables={f"t{n}": {"from": "shop.gated"} for n in range(5)},
    )

    def run(table):
        with Project(rig.project.config) as project:
            return project.run(table).outcome

    def held_back():
        sql = "select * from freshline_lines where message like 'Other runs are reading%'"
        return len(rig.project.store.database.rows(sql))

    with ThreadPoolExecutor(5) as pool:
        outcomes = pool.map(run, rig.project.config.tables)
        try:
            eventually(lambda: (held_back(), source.readers()) == (3, 2))
        finally:
            source.open_gate()
    assert list(outcomes) == ["updated"] * 5


def test_workers_and_their_runs_survive_a_restart_of_the_state_database(rig, postgres):
    server = PostgresServer()
    try:
        actions = {"wait": waiting_for("go"), "tick": noting("ticks")}
        jobs = {"often": {"run": "tick", "schedule": {"every": "1s"}}}
        rig.configure(state=server.new_database(), actions=actions, jobs=jobs)
        processes = [rig.start("worker") for _ in range(2)]
        run = queue_run(rig.project, RunRequest(["wait"]))
        eventually(lambda: rig.lines("began") and len(workers(rig.project)) == 2)
        [child] = (request.process for request in queued_runs(rig.project) if request.run == run)
        # The run reconnects last, so that it is taken for dead in between.
        os.kill(child, signal.SIGSTOP)
        server.stop()
        server.start()
        eventually(lambda: rig.project.log(run)[0].outcome == "interrupted")
        os.kill(child, signal.SIGCONT)
        so_far = len(rig.lines("ticks"))
        eventually(lambda: len(rig.lines("ticks")) > so_far + 1)
        eventually(lambda: rig.project.log(run)[0].step("wait").outcome == "running")
        (rig.folder / "go").touch()
        assert rig.ended(run).outcome == "updated"
        assert len(rig.lines("began")) == 1
        assert [process.poll() for process in processes] == [None, None]
    finally:
        rig.close()
        server.remove()
