"""Many small jobs due at one instant, and the start delay of a lone job.

    python bench/scheduling.py [--jobs 500] [--workers 1] [--state URL] [--warehouse URL]

Each job loads a ten-row table of its own. The URLs must name empty databases; by default the
state is SQLite and the warehouse DuckDB. Exits with 1 unless each job ran exactly once.
"""

import argparse
import contextlib
import json
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

from freshline import Project
from freshline.schedule import past_slots, queued_runs, workers

LONE_SLOTS = 10
LEAD = timedelta(seconds=15)
PATIENCE = 1800


def configure(folder, options, schedules):
    settings = {
        "timezone": "UTC",
        "state": options.state,
        "warehouse": options.warehouse,
        "workers": {"concurrency": options.concurrency},
        "sources": {"shop": "sqlite:///shop.db"},
        "tables": {f"{job}_sales": {"from": "shop.sales"} for job in schedules},
        "jobs": {job: {"run": f"{job}_sales", "schedule": s} for job, s in schedules.items()},
    }
    (folder / "freshline.yaml").write_text(json.dumps(settings))
    return Project(folder / "freshline.yaml")


def wait_until(condition):
    give_up = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > give_up:
            sys.exit("The workers did not finish.")
        time.sleep(0.5)


@contextlib.contextmanager
def working(project, count):
    folder = project.config.folder
    command = [sys.executable, "-m", "freshline", "worker"]
    with (folder / "console").open("a") as console:
        processes = [subprocess.Popen(command, cwd=folder, stderr=console) for _ in range(count)]
    try:
        wait_until(lambda: sum(worker.is_alive for worker in workers(project)) >= count)
        yield
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()


def lone_job(folder, options):
    project = configure(folder, options, {"lone": {"every": "2s"}})
    with project:
        with working(project, options.workers):
            wait_until(lambda: len(past_slots(project, "lone")) > LONE_SLOTS + 1)
        # The first may fall while the worker is starting, and the last while it is stopping.
        slots = [slot for slot in past_slots(project, "lone")[1:-1] if slot.run]
        starts = [project.store.run(slot.run).steps[0].started_at for slot in slots]
    delays = [(at - slot.slot_at).total_seconds() for at, slot in zip(starts, slots, strict=True)]
    return {
        "start_delay_median_s": round(statistics.median(delays), 3),
        "start_delay_worst_s": round(max(delays), 3),
    }


def rush(folder, options):
    due = (datetime.now(UTC) + LEAD + timedelta(minutes=1)).replace(second=0, microsecond=0)
    schedule = {"cron": f"{due.minute} {due.hour} * * *"}
    jobs = [f"job{number}" for number in range(options.jobs)]
    with configure(folder, options, dict.fromkeys(jobs, schedule)) as project:

        def has_drained():
            slots = past_slots(project, limit=len(jobs))
            decided = sum(slot.job != "lone" for slot in slots) == len(jobs)
            return decided and not queued_runs(project)

        with working(project, options.workers):
            wait_until(has_drained)
        runs = [run for run in project.history(limit=10 * len(jobs)) if run.job != "lone"]
        loads = project.store.database.rows(
            "select count(*) as loads from freshline_steps "
            "where step like 'job%' and outcome = 'updated' and attempts = 1 and rows_total = 10"
        )[0]["loads"]
    return {
        "jobs": len(jobs),
        "each_ran_once": Counter(run.job for run in runs) == Counter(jobs) and loads == len(jobs),
        "first_start_s": round((min(run.started_at for run in runs) - due).total_seconds(), 2),
        "drain_s": round((max(run.ended_at for run in runs) - due).total_seconds(), 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--concurrency", type=int, default=4)
    parser.add_argument("--state", default="sqlite:///.freshline/state.db")
    parser.add_argument("--warehouse", default="duckdb:///warehouse.duckdb")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with contextlib.closing(sqlite3.connect(folder / "shop.db")) as shop, shop:
            shop.execute("create table sales(id integer primary key, amount integer)")
            shop.executemany("insert into sales values (?, ?)", [(n, n * n) for n in range(10)])
        results = {"workers": options.workers} | lone_job(folder, options) | rush(folder, options)
    print(json.dumps(results, indent=2))
    sys.exit(not results["each_ran_once"])


if __name__ == "__main__":
    main()
