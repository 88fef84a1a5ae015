"""How long each web page takes with many tables and a long run log.

    python bench/pages.py [--tables 500] [--steps 1000000] [--days 90] [--folder DIR]

It makes a project with a synthetic log on SQLite, starts `freshline serve`, signs in, and times
whole responses over loopback. With --folder, the project is kept there and used again.
"""

import argparse
import json
import random
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from freshline import Outcome, Project, RunResult, StepResult
from freshline.runs.store import save_run, save_step
from freshline.web.accounts import Accounts, Role, Visitor

PASSWORD = "benchmark only"
TARGET_MS = 200
TABLES_A_JOB = 25


def write_project(folder: Path, tables: int) -> None:
    with closing(sqlite3.connect(folder / "source.db")) as source:
        source.executescript("create table t (id integer); insert into t values (1), (2)")
    names = [f"table_{n:03}" for n in range(tables)]
    groups = [names[n : n + TABLES_A_JOB] for n in range(0, tables, TABLES_A_JOB)]
    lines = ["timezone: UTC", "sources: {db: sqlite:///source.db}", "tables:"]
    lines += [f"  {name}: {{from: db.t}}" for name in names]
    lines.append("actions:")
    lines += [f"  after_{n}: {{sql: select 1, needs: {g[:5]}}}" for n, g in enumerate(groups)]
    lines += ["jobs:", "  everything: {run: [all-tables]}"]
    for n, group in enumerate(groups):
        job = {"run": [*group, f"after_{n}"], "schedule": {"cron": "0 6 1 * *"}}
        lines.append(f"  job_{n}: {json.dumps(job)}")
    (folder / "freshline.yaml").write_text("\n".join(lines) + "\n")


def write_log(project: Project, steps: int, days: int) -> None:
    """Runs of the smaller jobs in turn, spread evenly up to now."""
    chance, config, now = random.Random(1), project.config, datetime.now(UTC)
    jobs = {job: config.job_steps(job) for job in config.jobs if job != "everything"}
    runs = -(-steps * len(jobs) // sum(map(len, jobs.values())))
    with closing(sqlite3.connect(config.state.database)) as state, state:
        for number in range(runs):
            job = list(jobs)[number % len(jobs)]
            at = now - timedelta(days) * (1 - number / runs)
            run = RunResult(f"{at:%Y%m%d-%H%M%S}-{number}", at, Outcome.UPDATED, job, [job])
            run.ended_at, run.triggered_by, run.message = at, "schedule", "26 updated."
            step = StepResult(run.id, "", 0, "table", Outcome.UPDATED, None, at, at, attempts=1)
            step.rows_total, step.rows_added, step.message = 10_000 + number, 20, "Added 20 rows."
            # Through the product's own statements, but in bulk.
            (run_sql, run_row), (step_sql, row) = save_run(run), save_step(step)
            columns = re.findall(r"\w+", step_sql.split("(")[1].split(")")[0])
            shared = dict(zip(columns, map(stored, row), strict=True))
            state.execute(run_sql, list(map(stored, run_row)))
            own = (
                {"step": name, "position": n, "seconds": chance.uniform(1, 9)}
                | ({"outcome": "failed"} if chance.random() < 0.002 else {})
                for n, name in enumerate(jobs[job])
            )
            state.executemany(step_sql, (list((shared | changes).values()) for changes in own))
    for hour in range(24 * days):
        project.store.record_size(now - timedelta(hours=hour), 10**10 - hour * 10**6)


def stored(value: object) -> object:
    return value.isoformat(" ", "microseconds") if isinstance(value, datetime) else value


def prepare(folder: Path, tables: int, steps: int, days: int) -> None:
    write_project(folder, tables)
    with Project(folder / "freshline.yaml") as project:
        console = Visitor("benchmark", Role.ADMIN)
        Accounts(project.store.database).add("admin", PASSWORD, Role.ADMIN, console)
        write_log(project, steps, days)
        if not project.run("everything", *project.config.actions).outcome.is_good:
            sys.exit("The project's own run failed.")


def measure(client: httpx.Client, repeats: int) -> bool:
    [run] = client.get("/api/runs?job=everything&limit=1").json()
    pages = [
        *("/", "/jobs", "/job?name=everything", "/runs", "/runs?job=job_0&outcome=failed"),
        *(f"/runs/{run['run']}", "/step?name=table_000", "/step/rows?name=table_000"),
        *("/lineage", "/lineage?name=table_000", "/edit/job?name=job_0"),
        *("/edit/action?name=after_0", "/people", "/management", "/management?days=90"),
        *("/management/steps.csv?days=90", "/api/status", "/metrics", "/healthz"),
    ]
    print(f"{'page':38} {'first ms':>9} {'median ms':>10} {'slowest ms':>11} {'KB':>6}")
    medians = []
    for page in pages:
        times = []
        for _ in range(1 + repeats):
            began = time.perf_counter()
            response = client.get(page).raise_for_status()
            times.append(1000 * (time.perf_counter() - began))
        medians.append(statistics.median(times[1:]))
        figures = f"{times[0]:9.0f} {medians[-1]:10.0f} {max(times[1:]):11.0f}"
        print(f"{page:38} {figures} {len(response.content) / 1024:6.0f}", flush=True)
    return max(medians) < TARGET_MS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for option, default in {"tables": 500, "steps": 1_000_000, "days": 90, "repeats": 9}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--settle", type=float, default=10, help="seconds to let the server start")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.folder or Path(scratch)
        if not (folder / "freshline.yaml").exists():
            folder.mkdir(parents=True, exist_ok=True)
            prepare(folder, given.tables, given.steps, given.days)
        with Project(folder / "freshline.yaml") as project:
            [logged] = project.store.database.rows("select count(*) as n from freshline_steps")
            print(f"{len(project.config.tables):,} tables, {logged['n']:,} logged steps")
        command = [sys.executable, "-m", "freshline", "serve", "--port", "0"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().split()[-1]
                time.sleep(given.settle)
                with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                    client.post("/login", data={"name": "admin", "password": PASSWORD})
                    in_time = measure(client, given.repeats)
            finally:
                server.terminate()
    sys.exit(0 if in_time else f"A page took {TARGET_MS} ms or more.")


if __name__ == "__main__":
    main()
