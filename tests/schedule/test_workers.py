"""Real workers, with their queue and child processes."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from freshline import RunRequest, UsageError
from freshline.schedule import Worker, cancel_run, queue_run, queued_runs, workers
from tests.schedule.rig import QUICK, eventually, noting, python, waiting_for

signals = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")


def ask(rig, *names):
    return queue_run(rig.project, RunRequest(names))


def child_of(rig, run):
    return eventually(lambda: next(r.process for r in queued_runs(rig.project) if r.run == run))


def three_steps(rig, **settings):
    actions = {
        "first": noting("first"),
        "wait": waiting_for("go", needs="first", **settings),
        "last": noting("last", needs="wait"),
    }
    rig.configure(actions=actions, jobs={"j": {"run": list(actions)}})


def is_gone(process):
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return True
    return False


def test_a_worker_runs_slots_and_follows_the_file(rig):
    def job(step):
        return {"j": {"run": step, "schedule": {"every": "1s"}}}

    rig.configure(actions={"old": noting("old"), "new": noting("new")}, jobs=job("old"))
    worker = Worker(rig.path)
    with ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(worker.start).result()
    try:
        with pytest.raises(UsageError, match="already has a worker"):
            Worker(rig.path).start()
        eventually(lambda: rig.lines("old"))
        rig.path.write_text("jobs: {j: {run: nothing}}")
        assert "There is no table or action 'nothing'" in eventually(lambda: worker.live.error)
        assert "is broken" in eventually(rig.new_subjects)[0]
        so_far = len(rig.lines("old"))
        eventually(lambda: len(rig.lines("old")) > so_far + 1)
        assert workers(rig.project)[0].config_error == worker.live.error
        rig.configure(jobs=job("new"))
        eventually(lambda: rig.lines("new"))
        assert "is good again" in eventually(rig.new_subjects)[0]
    finally:
        worker.stop()
    started = {slot.run for slot in rig.slots("j")} - {None}
    started -= {request.run for request in queued_runs(rig.project)}
    assert sorted(rig.lines("old") + rig.lines("new")) == sorted(started)
    assert workers(rig.project)[0].state == "stopped"


def test_run_now_during_a_run_makes_no_second_load_or_mail(rig):
    rig.configure(
        tables={"sales": {"from": "shop.sales"}},
        actions={"kpi": waiting_for("go", needs="sales"), "mail": noting("mail", needs="kpi")},
        jobs={"j": {"run": ["sales", "kpi", "mail"]}},
        lock_timeout="0.2s",
    )
    with Worker(rig.path):
        first = ask(rig, "j")
        eventually(lambda: rig.lines("began"))
        second = ask(rig, "j")
        assert rig.project.run("j").message.startswith("Job j is already running.")
        assert rig.project.store.run(second).outcome == "pending"
        (rig.folder / "go").touch()
        assert [rig.ended(run).outcome for run in (first, second)] == ["updated", "unchanged"]
    assert rig.lines("mail") == [first]


@signals
def test_a_crash_is_resumed_and_then_given_up(rig):
    crash = "import os; print(1, file=open('tries', 'a'), flush=True); os.kill(os.getppid(), 9)"
    actions = {"first": noting("first"), "crash": python(crash, needs="first")}
    rig.configure(actions=actions, jobs={"j": {"run": list(actions)}})
    with Worker(rig.path):
        run = rig.ended(ask(rig, "j"))
        assert (len(rig.lines("first")), len(rig.lines("tries"))) == (1, 3)
        assert rig.ended(ask(rig, "first")).outcome == "updated"
    assert [step.outcome for step in run.steps] == ["updated", "failed"]
    assert "died 3 times. Its process ended with signal 9" in run.step("crash").message
    assert rig.new_subjects() == ["j failed: crash"]


@signals
def test_deaths_of_workers_count_with_those_of_the_runs_process(rig):
    three_steps(rig)
    run = ask(rig, "j")
    worker = rig.start("worker")
    eventually(lambda: rig.lines("began"))
    os.kill(child_of(rig, run), signal.SIGKILL)
    for starts in (2, 3):
        eventually(lambda: len(rig.lines("began")) == starts)  # noqa: B023
        os.killpg(worker.pid, signal.SIGKILL)
        worker = rig.start("worker")
    assert rig.ended(run).message.startswith("The run was given up after its process died 3 times.")
    (rig.folder / "go").touch()
    assert (len(rig.lines("first")), len(rig.lines("began"))) == (1, 3)


@signals
def test_cancel_stops_a_run_and_kills_one_that_ignores_it(rig):
    three_steps(rig)
    rig.configure(workers=QUICK | {"kill_after": "3s"})
    with Worker(rig.path):
        for count, is_stuck in enumerate((False, True), 1):
            run = ask(rig, "j")
            eventually(lambda: len(rig.lines("began")) == count)  # noqa: B023
            child = child_of(rig, run)
            if is_stuck:
                os.kill(child, signal.SIGSTOP)
            assert cancel_run(rig.project, run, "ann")
            assert rig.ended(run).message.startswith("The run was cancelled by ann.")
            assert is_gone(child) == is_stuck
        (rig.folder / "go").touch()
    assert rig.lines("last") == rig.new_subjects() == []


@signals
def test_a_step_that_ignores_its_time_limit_is_killed(rig):
    freeze = "import os, signal, time; time.sleep(0.5); os.kill(os.getppid(), signal.SIGSTOP)"
    actions = {"stuck": python(freeze, timeout="3s"), "other": noting("other", needs=[])}
    rig.configure(actions=actions, jobs={"j": {"run": list(actions)}})
    with Worker(rig.path):
        run = rig.ended(ask(rig, "j"))
    assert "passed its time limit of 3 s and was killed" in run.step("stuck").message
    assert (run.outcome, run.step("other").outcome) == ("failed", "updated")


@signals
def test_sigterm_drains(rig):
    three_steps(rig)
    worker, run = rig.start("worker"), ask(rig, "j")
    eventually(lambda: rig.lines("began"))
    os.killpg(worker.pid, signal.SIGTERM)
    eventually(lambda: workers(rig.project)[0].state == "draining")
    later = ask(rig, "first")
    (rig.folder / "go").touch()
    assert worker.wait(60) == 0
    assert [rig.project.store.run(r).outcome for r in (run, later)] == ["updated", "pending"]


@signals
@pytest.mark.parametrize("ending", ["stopped twice", "killed", "frozen"])
def test_another_worker_on_the_machine_goes_on_from_the_unfinished_step(rig, ending):
    three_steps(rig)
    worker, run = rig.start("worker"), ask(rig, "j")
    [command] = eventually(lambda: rig.lines("began"))
    eventually(lambda: rig.project.store.run(run).step("wait").outcome == "running")
    if ending == "frozen":
        # With both files locked: SQLite cannot go on past a process frozen in a write.
        with contextlib.closing(sqlite3.connect(rig.folder / ".freshline/state.db.queue")) as queue:
            queue.execute("begin immediate")
            rig.project.store.database.transaction(lambda: os.killpg(worker.pid, signal.SIGSTOP))
    elif ending == "killed":
        worker.kill()
    else:
        worker.terminate()
        eventually(lambda: workers(rig.project)[0].state == "draining")
        worker.terminate()
        assert worker.wait(60) == 0
    if ending != "frozen":
        eventually(lambda: is_gone(int(command)))
    (rig.folder / "go").touch()
    with Worker(rig.path):
        assert rig.ended(run).outcome == "updated"
    assert rig.lines("first") == rig.lines("last") == [run]
    assert len(rig.lines("began")) == 2
    assert rig.new_subjects() == []


def test_labels_send_steps_to_their_machines(rig):
    three_steps(rig, worker="excel")
    (rig.folder / "go").touch()
    with Worker(rig.path) as plain:
        run = ask(rig, "j")
        eventually(lambda: [r for r in queued_runs(rig.project) if r.label == "excel"])
        assert (rig.project.store.run(run).outcome, rig.lines("began")) == ("pending", [])
        labelled = rig.start("worker", "--label", "excel", "--only-labelled")
        first, wait, last = rig.ended(run).steps
    assert first.worker == last.worker == plain.id
    # On Windows, a virtual environment's Python starts the real one as its child.
    pids = [labelled.pid, *(child.pid for child in psutil.Process(labelled.pid).children())]
    assert int(wait.worker.split(":")[-2]) in pids
    shown = json.loads(rig.command("workers", "--json").stdout)
    assert [worker["labels"] for worker in shown["workers"]] == [["excel"], []]


def test_a_worker_with_an_older_file_runs_only_what_has_not_changed(rig):
    jobs = {name: {"run": name[0], "worker": "far"} for name in ("same", "changed")}
    rig.configure(actions={"s": noting("same"), "c": noting("old")}, jobs=jobs)
    copy = rig.folder / "copy.yaml"
    copy.write_text(rig.path.read_text())
    os.utime(copy, (0, 0))
    rig.configure(actions={"s": noting("same"), "c": noting("new")})
    with Worker(rig.path):
        rig.start("worker", "--label", "far", "-c", "copy.yaml")
        same, changed = ask(rig, "same"), ask(rig, "changed")
        assert rig.ended(same).outcome == "updated"
        eventually(lambda: [r for r in queued_runs(rig.project) if "out of date" in r.note])
        assert [worker.outdated for worker in workers(rig.project)] == [True, False]
        copy.write_text(f"# The same, with a comment.\n{rig.path.read_text()}")
        assert rig.ended(changed).outcome == "updated"
    assert (rig.lines("old"), rig.lines("new")) == ([], [changed])


def test_a_worker_keeps_to_its_concurrency_and_its_children_show_no_secret(rig):
    (rig.folder / ".env").write_text("API_TOKEN=Kiwi-7-zz\n")
    actions = {f"a{n}": waiting_for("go") for n in range(4)}
    actions["leak"] = python("import os; print(os.environ['T'])", env={"T": "${API_TOKEN}"})
    rig.configure(
        actions=actions,
        jobs={f"j{n}": {"run": f"a{n}", "worker": "x" if n % 2 else None} for n in range(4)},
        workers=QUICK | {"concurrency": 2},
    )
    with Worker(rig.path, labels=["x"]):
        runs = [ask(rig, f"j{n}") for n in range(4)]
        eventually(lambda: len(rig.lines("began")) == 2)
        for request in queued_runs(rig.project):
            line = Path(f"/proc/{request.process}/cmdline")
            assert not line.exists() or b"Kiwi" not in line.read_bytes()
        (rig.folder / "go").touch()
        ended = sorted(map(rig.ended, runs), key=lambda run: run.started_at)
        leak = rig.ended(ask(rig, "leak"))
    assert ended[2].started_at >= min(run.ended_at for run in ended[:2])
    assert [line.message for line in rig.project.store.lines(leak.id)] == ["***"]


def test_a_worker_does_not_start_beside_one_that_has_another_warehouse(rig):
    jobs = {"j": {"run": "note", "schedule": {"every": "1s"}}}
    rig.configure(warehouse="duckdb:///live.duckdb", actions={"note": noting("runs")}, jobs=jobs)
    other = json.loads(rig.path.read_text()) | {"warehouse": "duckdb:///dev.duckdb", "jobs": {}}
    first = rig.start("worker")
    eventually(lambda: rig.lines("runs"))
    path = rig.folder / "other.yaml"
    path.write_text(json.dumps(other))
    with (
        pytest.raises(UsageError, match="has another warehouse"),
        Worker(path),
    ):
        pass
    so_far = len(rig.lines("runs"))
    eventually(lambda: len(rig.lines("runs")) > so_far + 1)
    first.kill()
    first.wait()
    with Worker(path) as worker:
        assert worker.is_well


@pytest.mark.parametrize("own", [{}, {"PYDANTIC_DISABLE_PLUGINS": "1"}])
def test_a_command_inherits_no_variable_that_freshline_set_for_itself(rig, monkeypatch, own):
    monkeypatch.delenv("PYDANTIC_DISABLE_PLUGINS", raising=False)
    for name, value in own.items():
        monkeypatch.setenv(name, value)
    show = python("import os; print(*os.environ, file=open('seen', 'a'))", needs="sales")
    subprocess.run(show["command"], cwd=rig.folder, check=True)
    rig.add("sales")
    rig.configure(tables={"sales": {"from": "shop.sales"}}, actions={"show": show})
    assert rig.command("run").returncode == 0
    rig.add("sales")
    rig.start("worker")
    rig.ended(ask(rig, "sales", "show"))
    plain, by_run, by_worker = (
        {name for name in line.split() if not name.startswith("FRESHLINE_")}
        for line in rig.lines("seen")
    )
    assert by_run == by_worker == plain | {"PYTHONIOENCODING"}
