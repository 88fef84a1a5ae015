"""Tables that must agree with each other, and ways to disturb their source during a run."""

import contextlib
import itertools
import re
import subprocess
import sys
import threading

from freshline import Project
from freshline.runs.observer import Observer
from tests.load.rig import only

NAMES = [f"t{n}" for n in range(6)]
WRITABLE = only(["postgres", "mariadb", "sqlite"], ["duckdb"])
SERVED = only(["postgres", "mariadb"], ["duckdb"])
from_postgres = only(["postgres"], ["duckdb"])
from_mariadb = only(["mariadb"], ["duckdb"])
SESSIONS = {
    "postgres": "select pid from pg_stat_activity where datname = current_database()"
    " and backend_type = 'client backend' and pid <> pg_backend_pid()",
    "mariadb": "select id from information_schema.processlist"
    " where db = database() and id <> connection_id()",
}


def shop(rig, names=NAMES, **settings):
    """Tables to which every transaction adds the same id."""
    if rig.source.engine == "sqlite":
        rig.source.run("pragma journal_mode = wal")
    for name in names:
        rig.source.run(f"create table {name}(id int primary key)", f"insert into {name} values (1)")
        rig.table(name, **settings)


def order(rig, number, names=NAMES):
    rig.source.run("begin", *(f"insert into {name} values ({number})" for name in names), "commit")


class When(Observer):
    """Does something just before a step starts."""

    def __init__(self, **before):
        self.before = before

    def started(self, step):
        self.before.get(step.name, lambda: None)()


def run(rig, *names, observer=None, **before):
    with Project(rig.write_config()) as project:
        result = project.run(*names, observer=observer or When(**before))
    return {step.name: step for step in result.steps}


class Together(Observer):
    """Keeps the first tables in the middle of their reads until all of them are there."""

    def __init__(self, how_many, then=lambda: None):
        self.barrier = threading.Barrier(how_many, then, timeout=60)
        self.waiting = set(NAMES[:how_many])

    def progressed(self, step, rows, of):
        if step.name in self.waiting:
            self.waiting.remove(step.name)
            self.barrier.wait()


def loaded(rig, names=NAMES):
    return [rig.ids(name) for name in names]


def without(steps, *names):
    return {name: step for name, step in steps.items() if name not in names}


def is_free(rig, table):
    """Whether another program could have the table, or its file, to itself right now."""
    if rig.source.engine == "duckdb":
        opening = f"import duckdb; duckdb.connect({str(rig.source.path)!r})"
        return not subprocess.run([sys.executable, "-c", opening], capture_output=True).returncode
    statements = {
        "postgres": ["begin", f"lock table {table} nowait"],
        "mariadb": ["set lock_wait_timeout = 1", f"lock tables {table} write"],
        "sqlite": ["pragma busy_timeout = 0", "begin exclusive"],
    }
    try:
        rig.source.run(*statements[rig.source.engine])
    except Exception as error:
        assert re.search("obtain lock|Lock wait timeout|is locked", str(error))
        return False
    return True


@contextlib.contextmanager
def session(rig, *statements):
    with contextlib.closing(rig.source.connect()) as other:
        for statement in statements:
            other.cursor().execute(statement)
        yield other.cursor()


def locking(rig, table):
    if rig.source.engine == "postgres":
        return session(rig, "begin", f"lock table {table}")
    return session(rig, f"lock tables {table} write")


def assert_clean(steps):
    for step in steps.values():
        assert (step.outcome.is_good, step.warnings, step.attempts) == (True, [], 1), step.message


def as_reader(rig):
    """A login with SELECT alone."""
    name = f"{rig.source.name}_reader"
    rig.source.run(f"create user {name}", f"grant select on {rig.source.name}.* to {name}")
    rig.settings["sources"] = {"src": rig.source.url.replace("root@", f"{name}@")}


def under_writes(rig):
    stop = threading.Event()

    def write():
        for number in itertools.count(2):
            order(rig, number)
            if stop.wait(0.01):
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(3):
            assert_clean(run(rig))
            assert len({tuple(rig.ids(name)) for name in NAMES}) == 1
        assert writer.is_alive()
    finally:
        stop.set()
        writer.join()
