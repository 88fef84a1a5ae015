"""What happens at each slot. It needs a project and its clock, and no queue or child process."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from freshline.runs.database import Row, Statement, update, upsert
from freshline.runs.messages import some_of
from freshline.runs.project import Project
from freshline.runs.request import RunRequest
from freshline.schedule import alerts, requests
from freshline.schedule.calendar import MOST_AHEAD, Calendar, Window, require_job
from freshline.schedule.done import progress
from freshline.schedule.notices import ping
from freshline.schedule.retrying import retry_of, stalled_jobs

LATE = timedelta(minutes=2)
MOST_LOGGED = 200
# The run of a window's last slot, or one that catches up, cannot have ended when it closes.
_TIME_TO_FINISH = timedelta(minutes=15)
_NO_TASK, _NO_WORKER = "The task was not started.", "No worker was running."
# A task that is new to the system's scheduler still runs the slot for which it was started.
_FIRST_TASK_LOOKS_BACK = timedelta(minutes=15)


@dataclass(frozen=True)
class Slot:
    job: str
    slot_at: datetime
    status: str
    """`started`, `skipped` or `missed`. The last of those missed may have a catch-up run."""
    reason: str
    run: str | None


def pause(project: Project, job: str, user_name: str = "") -> bool:
    """Start no more of a job's slots. A run under way goes on. False if it was paused already."""
    require_job(project.config, job)
    changes = {"paused_at": project.now(), "paused_by": user_name, "resumed_at": None}
    where = "job = ? and (paused_at is null or resumed_at is not null)"
    return _change(project, job, update("freshline_jobs", changes, where, job))


def resume(project: Project, job: str, *, catch_up: bool = True) -> bool:
    """End a pause. False if it was not paused.

    With `catch_up`, one run follows if slots were missed. Without, it waits for its next slot.
    """
    require_job(project.config, job)
    database, now = project.store.database, project.now()
    changes = {"resumed_at": now} | ({} if catch_up else {"decided_until": now})
    where = "job = ? and paused_at is not null and resumed_at is null"

    def end_pause() -> bool:
        for slot in [] if catch_up else paused_slots(project, job):
            database.write(upsert("freshline_slots", "job, slot_at", vars(slot)))
        return database.write(update("freshline_jobs", changes, where, job)) > 0

    return database.transaction(end_pause, durable=True)


def paused_slots(project: Project, job: str | None = None) -> list[Slot]:
    """The slots that have passed in pauses that go on. They are logged only when those end."""
    active, now, slots = calendars(project), project.now(), []
    for row in project.store.database.rows("select * from freshline_jobs"):
        if is_paused(row) and job in (None, row["job"]) and (calendar := active.get(row["job"])):
            since = max(row["paused_at"], row["decided_until"] or row["paused_at"])
            passed = itertools.takewhile(now.__ge__, calendar.after(since))
            slots += [
                Slot(row["job"], slot, "missed", _paused_by(row), None)
                for slot in itertools.islice(passed, MOST_LOGGED)
            ]
    return slots


def overdue_slot(project: Project, job: str) -> datetime | None:
    """The slot that a paused job would run for at once if it were resumed now."""
    calendar, now = calendars(project).get(job), project.now()
    if not (calendar and calendar.schedule.catch_up and paused_slots(project, job)):
        return None
    slot = calendar.previous(now)
    return None if slot and is_done_at(project, job, calendar, slot) else slot


def is_done_at(project: Project, job: str, calendar: Calendar, slot: datetime) -> bool:
    """Whether a slot would be skipped, since the day's data is in."""
    window = calendar.window(slot) if calendar.schedule.stops_when_done else None
    has_opened = window and window.opens <= project.now()
    return bool(window and has_opened and progress(project, job, window, by_group=False).is_done)


def _paused_by(row: Row) -> str:
    return f"The job was paused{' by ' + row['paused_by'] if row['paused_by'] else ''}."


def _closed_in_pause(row: Row, window: Window | None) -> bool:
    """Whoever paused the job knows that this day is not done, and needs no alert."""
    has_ended = window and row["resumed_at"]
    return bool(window and has_ended and row["paused_at"] <= window.closes <= row["resumed_at"])


def _change(project: Project, job: str, statement: Statement) -> bool:
    database = project.store.database
    database.write(("insert into freshline_jobs (job) values (?) on conflict do nothing", [job]))
    return database.write(statement, durable=True) > 0


def is_paused(row: Row) -> bool:
    return bool(row["paused_at"] and not row["resumed_at"])


def calendars(project: Project) -> dict[str, Calendar]:
    """Those of the jobs that start by themselves."""
    config = project.config
    zone = config.zone
    jobs = config.jobs.items()
    return {name: Calendar(j.schedule, zone) for name, j in jobs if j.schedule and j.enabled}


def signature(calendar: Calendar) -> str:
    spelled = f"{calendar.schedule.model_dump_json(exclude_defaults=True)} {calendar.zone}"
    return hashlib.sha256(spelled.encode()).hexdigest()[:16]


class Scheduler:
    """Decides the slots of one configuration. Any number may work on one state database.

    Each job has a cursor, `decided_until`. Whoever moves it past a slot decides that slot, and
    records its run in the same transaction. While a job is paused or running the cursor stays,
    so that the slots which pass are later treated like those of an outage.
    """

    def __init__(self, project: Project, *, task: str | None = None) -> None:
        """With `task`, only that job is decided, and its runs are left to the caller."""
        self._project = project
        self._database = project.store.database
        self._task = task
        self._calendars = {j: c for j, c in calendars(project).items() if task in (None, j)}
        self._signatures = {job: signature(c) for job, c in self._calendars.items()}
        self._next: dict[str, tuple[datetime, datetime | None]] = {}
        self._overruns: dict[str, Window] = {}
        """The window that each job was last found to be running past."""
        self.next_due: datetime | None = None
        """After `tick`, the first slot that is still to come."""

    def tick(self, *, only_windows: bool = False) -> list[Slot]:
        """Decide every slot that is due, and report the windows that have closed undone."""
        now = self._project.now()
        rows = self._job_rows(now)
        due, coming = [], []
        for job, row in rows.items():
            slot = self._next_after(job, row["decided_until"])
            if slot and slot > now:
                coming.append(slot)
            if not is_paused(row) and ((slot and slot <= now) or self._has_closed(job, row, slot)):
                due.append((job, row, slot))
        self.next_due = min(coming, default=None)
        busy = requests.busy_jobs(self._project.store) if due else set()
        decided = []
        for job, row, slot in due:
            if job in busy:
                self._report_overrun(job, row, now)
                continue
            if self._has_closed(job, row, slot):
                self._close_window(job, row)
            if slot and slot <= now and not only_windows:
                decided += self._decide(job, row, now)
        if not self._task:
            self._submit_retries(rows, now)
        return decided

    def _submit_retries(self, rows: dict[str, Row], now: datetime) -> None:
        for job in stalled_jobs(self._project):
            retry = job in rows and not is_paused(rows[job]) and retry_of(self._project, job)
            if retry and retry.due <= now and retry.request.triggered_by == "schedule":
                requests.submit(self._project, retry.request)

    def is_waiting_for_slot(self, job: str) -> bool:
        """Whether the job is not paused, and its next slot has yet to come."""
        now = self._project.now()
        if not (row := self._job_rows(now).get(job)) or is_paused(row):
            return False
        slot = self._next_after(job, row["decided_until"])
        return not slot or slot > now

    def _job_rows(self, now: datetime) -> dict[str, Row]:
        """The jobs' rows. A schedule that is new, changed or switched on starts from now.

        So does one that was decided far into the future, and would wait until then.
        """
        rows = {row["job"]: row for row in self._database.rows("select * from freshline_jobs")}
        changes = []
        for job in [self._task] if self._task else sorted(rows.keys() | self._signatures.keys()):
            old, new = rows[job]["schedule"] if job in rows else "", self._signatures.get(job, "")
            last = rows[job]["decided_until"] if job in rows else None
            is_ahead = last and last > now + MOST_AHEAD
            if old != new or is_ahead:
                start = self._first_cursor(job, now)
                changes += [
                    ("insert into freshline_jobs (job) values (?) on conflict do nothing", [job]),
                    (
                        "update freshline_jobs set schedule = ?, decided_until = ?, "
                        "window_at = null where job = ? and schedule = ?",
                        [new, start if is_ahead else max(start, last or start), job, old],
                    ),
                ]
        if changes:
            self._database.write(*changes)
            rows = {r["job"]: r for r in self._database.rows("select * from freshline_jobs")}
        return {j: rows[j] for j, ours in self._signatures.items() if rows[j]["schedule"] == ours}

    def _first_cursor(self, job: str, now: datetime) -> datetime:
        calendar = self._calendars.get(job) if self._task else None
        slot = calendar.previous(now) if calendar else None
        return slot - timedelta(seconds=1) if slot and now - slot < _FIRST_TASK_LOOKS_BACK else now

    def _next_after(self, job: str, cursor: datetime) -> datetime | None:
        if job not in self._next or self._next[job][0] != cursor:
            self._next[job] = cursor, self._calendars[job].next(cursor)
        return self._next[job][1]

    def _has_closed(self, job: str, row: Row, slot: datetime | None) -> bool:
        """Whether the last slot of a window has been decided, with the day not known as done."""
        window = self._calendars[job].window
        return bool(row["window_at"]) and not (slot and window(slot) == window(row["window_at"]))

    def _close_window(self, job: str, row: Row) -> None:
        slot = row["window_at"]
        is_news = not _closed_in_pause(row, self._calendars[job].window(slot))

        def close() -> None:
            where = "job = ? and window_at = ?"
            statement = update("freshline_jobs", {"window_at": None}, where, job, slot)
            if self._database.write(statement) and is_news:
                alerts.window_closed(self._project, job, slot)

        self._database.transaction(close)

    def _report_overrun(self, job: str, row: Row, now: datetime) -> None:
        """Close a window while its job is still running, since that run may go on for hours."""
        calendar = self._calendars[job]
        slot = calendar.previous(now) if calendar.schedule.stops_when_done else None
        window = slot and calendar.window(slot)
        if not (slot and window) or now <= window.closes or self._overruns.get(job) == window:
            return
        if _closed_in_pause(row, window):
            return
        for run in self._database.rows(
            "select id, names from freshline_runs where outcome in ('pending', 'running') "
            "and started_at < ? and warehouse = ?",
            *(now - _TIME_TO_FINISH, self._project.store.warehouse),
        ):
            if job in run["names"]:
                tell = partial(alerts.window_closed, self._project, job, slot, unfinished=run["id"])
                self._database.transaction(tell)
                self._overruns[job] = window

    def _decide(self, job: str, row: Row, now: datetime) -> list[Slot]:
        calendar, cursor = self._calendars[job], row["decided_until"]
        passed = itertools.takewhile(now.__ge__, calendar.after(cursor))
        slots = list(itertools.islice(passed, MOST_LOGGED + 1))
        is_cut = len(slots) > MOST_LOGGED
        latest = (is_cut and calendar.previous(now)) or slots[-1]

        def decide() -> list[Slot]:
            window_at = latest if calendar.schedule.stops_when_done else None
            changes = {"decided_until": latest, "window_at": window_at}
            where = (
                "job = ? and decided_until = ? and (paused_at is null or resumed_at is not null)"
            )
            if not self._database.write(update("freshline_jobs", changes, where, job, cursor)):
                return []
            decided = list(self._passed_over(job, row, slots[:-1], is_cut and latest != slots[-1]))
            decided.append(self._at_slot(job, row, latest, now - latest > LATE))
            for slot in decided:
                self._database.write(upsert("freshline_slots", "job, slot_at", vars(slot)))
            return decided

        return self._database.transaction(decide)

    def _passed_over(
        self, job: str, row: Row, slots: list[datetime], is_cut: bool
    ) -> Iterable[Slot]:
        for slot in slots:
            reason = self._why_missed(job, row, slot)
            if is_cut and slot == slots[-1]:
                reason += " The slots from here to the next one listed were missed as well."
            yield Slot(job, slot, "missed", reason, None)

    def _at_slot(self, job: str, row: Row, slot: datetime, is_late: bool) -> Slot:
        calendar, project = self._calendars[job], self._project
        status, reason, without = "started", "", []
        if calendar.schedule.stops_when_done and (window := calendar.window(slot)):
            so_far = progress(project, job, window)
            if so_far.is_done:
                ping(project, job)
                return Slot(job, slot, "skipped", f"Done for the day by run {so_far.run}.", None)
            without = so_far.finished
        if is_late:
            status, reason = "missed", self._why_missed(job, row, slot)
            if not calendar.schedule.catch_up:
                if reason in (_NO_TASK, _NO_WORKER):
                    alerts.slot_missed(project, job, slot, f"{reason} catch_up is off.")
                return Slot(job, slot, status, f"{reason} catch_up is off.", None)
            reason += f" Caught up at {calendar.label(project.now())}."
        if without:
            reason += f" Left out, as done for the day: {some_of(without)}."
        name = hashlib.sha256(f"{job} {slot.timestamp()}".encode()).hexdigest()[:12]
        request = RunRequest(
            [job],
            id=f"{slot.astimezone(calendar.zone):%Y%m%d-%H%M%S}-{name}",
            triggered_by="task" if self._task else "schedule",
            user_name=None if self._task else "",
            without=without,
        )
        run = requests.submit(project, request, for_workers=not self._task)
        return Slot(job, slot, status, reason.strip(), run.id)

    def _why_missed(self, job: str, row: Row, slot: datetime) -> str:
        if row["paused_at"] and row["paused_at"] <= slot <= row["resumed_at"]:
            return _paused_by(row)
        for run in self._project.store.runs(job=job, limit=1):
            was_there = run.started_at <= slot or run.triggered_by == "schedule"
            if was_there and run.ended_at and run.ended_at >= slot:
                return f"Run {run.id} had not ended."
        return _NO_TASK if self._task else _NO_WORKER
