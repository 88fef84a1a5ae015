"""Where each job stands, for people to look at."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from freshline.runs.project import Project
from freshline.schedule import alerts, requests
from freshline.schedule.calendar import describe
from freshline.schedule.slots import LATE, Slot, calendars, is_paused, signature


@dataclass(frozen=True)
class JobState:
    job: str
    schedule: str
    """In plain words; blank if the job has none."""
    enabled: bool
    paused_at: datetime | None
    """None unless it is paused."""
    paused_by: str
    next_slot: datetime | None
    """In the schedule's zone. None if the job is unscheduled, disabled or paused."""
    overdue: str | None
    """Why the job is overdue, as a sentence; None if it is not."""
    run: str | None
    """The run that is waiting or under way at a worker's or an exported task's request."""


def job_states(project: Project) -> dict[str, JobState]:
    """Every job of the configuration, in its order."""
    database, now = project.store.database, project.now()
    rows = {row["job"]: row for row in database.rows("select * from freshline_jobs")}
    asked = {request.job: request for request in reversed(requests.find(project.store))}
    running = database.rows("select job from freshline_runs where outcome = 'running'")
    busy = asked.keys() | {row["job"] for row in running}
    undone = alerts.undone_windows(project)
    active = calendars(project)
    states = {}
    for name, job in project.config.jobs.items():
        row, request, calendar = rows.get(name), asked.get(name), active.get(name)
        paused = row if row and is_paused(row) else None
        coming = overdue = None
        if calendar and not paused:
            coming = next(iter(calendar.upcoming(now, 1)), None)
            if name in undone:
                overdue = f"The window of {undone[name]} closed with the job not done."
            if row and name not in busy and row["schedule"] == signature(calendar):
                slot = calendar.next(row["decided_until"])
                if slot and now - max(slot, row["resumed_at"] or slot) > LATE:
                    overdue = f"It was due at {calendar.label(slot)}, and nothing started it."
        if request:
            overdue = alerts.long_wait(request, now) or overdue
        states[name] = JobState(
            job=name,
            schedule=describe(job.schedule) if job.schedule else "",
            enabled=job.enabled,
            paused_at=paused["paused_at"] if paused else None,
            paused_by=paused["paused_by"] if paused else "",
            next_slot=coming,
            overdue=overdue,
            run=request.run if request else None,
        )
    return states


def past_slots(
    project: Project, job: str | None = None, *, statuses: Collection[str] = (), limit: int = 50
) -> list[Slot]:
    """What became of a job's slots, or of all jobs', newest first.

    `statuses=("skipped", "missed")` gives those that had no run on time, with the reasons.
    """
    conditions = ["job = ?"] * bool(job)
    if statuses:
        conditions.append(f"status in ({', '.join('?' * len(statuses))})")
    rows = project.store.database.rows(
        f"select * from freshline_slots where {' and '.join(conditions) or 'true'} "
        "order by slot_at desc, job limit ?",
        *filter(None, [job]),
        *statuses,
        limit,
    )
    return [Slot(**row) for row in rows]
