"""The rule of a `between` window: until done today."""

from collections.abc import Collection
from dataclasses import dataclass

from freshline.config import Config
from freshline.config.needs import reached
from freshline.runs.database import Row
from freshline.runs.dependencies import configured_dependencies
from freshline.runs.project import Project
from freshline.runs.results import Outcome
from freshline.schedule.calendar import MOST_AHEAD, Window


@dataclass(frozen=True)
class Progress:
    is_done: bool
    run: str | None
    """The job's latest run in the window."""
    finished: list[str]
    """Steps that are done, together with all that they need and all that needs them."""


def progress(project: Project, job: str, window: Window, *, by_group: bool = True) -> Progress:
    """How far a job has come since its window opened.

    Success must be the job's own, but new data counts whichever run brought it, such as a
    `run --accept` after a hold. Without `by_group`, `finished` is left empty, which is quicker.
    """
    config = project.config
    steps = config.job_steps(job)
    rows = project.store.database.rows(
        "select s.step, s.run, s.outcome, s.rows_added, s.rows_changed, r.job, "
        "r.outcome as run_outcome "
        "from freshline_steps s join freshline_runs r on r.id = s.run "
        f"where s.step in ({', '.join('?' * len(steps)) or 'null'}) and s.started_at >= ? "
        "and s.started_at < ? and r.warehouse in (0, ?) "
        "order by s.started_at, r.started_at, r.id",
        *steps,
        window.opens,
        project.now() + MOST_AHEAD,
        project.store.warehouse,
    )
    # A run under way neither completes the day nor undoes it.
    own = [r for r in rows if r["job"] == job and r["run_outcome"] not in ("pending", "running")]
    latest = {row["step"]: Outcome(row["outcome"]) for row in own}
    brought = {row["step"] for row in rows if _brought_news(config, row)}

    def is_done(group: Collection[str]) -> bool:
        if not all(step in latest and latest[step].is_good for step in group):
            return False
        tables = [step for step in group if step in config.tables]
        sourced = [step for step in tables if not config.tables[step].is_derived]
        is_ready = any(config.tables[step].ready for step in sourced)
        return is_ready or not brought.isdisjoint(sourced or tables or group)

    groups = _groups(config, job, steps) if by_group else []
    finished = [step for group in groups if is_done(group) for step in group]
    return Progress(is_done(steps), own[-1]["run"] if own else None, finished)


def _brought_news(config: Config, row: Row) -> bool:
    table = config.tables.get(row["step"])
    # Rows age out of a window, and leave by a full load, whether or not any have arrived.
    sheds_rows = table and (table.keep or table.policy.accumulates)
    only_shed = sheds_rows and row["rows_added"] == 0 and not row["rows_changed"]
    return row["outcome"] == Outcome.UPDATED and not only_shed


def _groups(config: Config, job: str, steps: list[str]) -> list[list[str]]:
    """The steps in groups that wait for nothing of each other."""
    after = configured_dependencies(config, [job], steps).after
    group_of = {step: [step] for step in steps}
    for step in steps:
        for need in reached(after, [step]):
            ours, theirs = group_of[step], group_of.get(need)
            if theirs and theirs is not ours:
                ours += theirs
                group_of.update(dict.fromkeys(theirs, ours))
    return list({id(group): group for group in group_of.values()}.values())
