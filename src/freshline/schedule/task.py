"""A job's slot from start to end in this process, as when the system's scheduler starts it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

from freshline.runs.database import StateError
from freshline.runs.observer import Observer
from freshline.runs.project import Project
from freshline.runs.request import RunRequest
from freshline.runs.results import Outcome, RunResult
from freshline.runs.store import run_lock
from freshline.schedule import alerts, notices, requests
from freshline.schedule.calendar import Calendar, require_job
from freshline.schedule.done import progress
from freshline.schedule.outages import Outage, telling_of_outage
from freshline.schedule.retrying import retry_of
from freshline.schedule.slots import Scheduler, Slot

_POLL_SECONDS = 0.5
_WATCH_SECONDS = 2
# By then a task has long since begun the run that it recorded.
_NEVER_BEGUN = timedelta(minutes=2)
_JUST_NOW = timedelta(minutes=15)

Stopping = Callable[[Callable[[str], None]], AbstractContextManager[object]]
"""Surrounds a run, and may call the function that it is given with a reason to end the task."""


def run_slot(
    project: Project, job: str, observer: Observer | None = None, stopping: Stopping = nullcontext
) -> tuple[list[Slot], RunResult | None]:
    """Decide a job's due slots, make the run if one is called for, and send the alerts.

    All times come from the project's clock. With no slot due, it only sees to the alerts.
    """
    Calendar.of(project.config, job)
    with _unattended(project):
        return _run_slot(project, job, observer, stopping)


@contextmanager
def _unattended(project: Project) -> Iterator[None]:
    with telling_of_outage(project):
        try:
            yield
            Outage().end(project)
        finally:
            notices.deliver(project)


def _run_slot(
    project: Project, job: str, observer: Observer | None, stopping: Stopping
) -> tuple[list[Slot], RunResult | None]:
    _close_abandoned(project)
    _wait_for_manual_run(project, job)
    scheduler = Scheduler(project, task=job)
    decided: list[Slot] = []
    run, was_stopped = None, False
    give_up = time.monotonic() + project.config.timeout.total_seconds()
    # A run that outlasts its next slot is followed at once: no other start may be coming.
    for _ in range(2):
        slots = scheduler.tick()
        decided += slots
        for held in requests.find(project.store, "run = ?", (slots and slots[-1].run) or ""):
            with _watching_window(project, scheduler):
                run, was_stopped = _execute(project, held, observer, stopping)
                while not was_stopped and (again := _next_try(project, scheduler, job, give_up)):
                    run, was_stopped = _execute(project, again, observer, stopping)
        if was_stopped:
            break
    if not decided:
        _tell_of_taken_slot(project, job)
    scheduler.tick(only_windows=True)
    housekeeping(project)
    alerts.send_heartbeat(project)
    return decided, run


def _tell_of_taken_slot(project: Project, job: str) -> None:
    """All who share a state database share its slots, and each slot is run once."""
    for row in project.store.database.rows(
        "select slot_at, run from freshline_slots s join freshline_runs r on r.id = s.run "
        "where s.job = ? and slot_at > ? and r.warehouse not in (0, ?)",
        *(job, project.now() - _JUST_NOW, project.store.warehouse),
    ):
        reason = (
            f"Run {row['run']} took this slot for another warehouse. "
            "Give each project its own `state`."
        )
        project.store.database.transaction(
            partial(alerts.slot_missed, project, job, row["slot_at"], reason)
        )


def _next_try(
    project: Project, scheduler: Scheduler, job: str, give_up: float
) -> requests.QueuedRun | None:
    """Wait for the job's retry, if it has one before its next slot. No other task would make it."""
    if not (retry := retry_of(project, job)):
        return None
    due = time.monotonic() + (retry.due - project.now()).total_seconds()
    while due < give_up and scheduler.is_waiting_for_slot(job):
        if time.monotonic() >= due:
            run = requests.submit(project, retry.request, for_workers=False)
            return next(iter(requests.find(project.store, "run = ?", run.id)), None)
        time.sleep(min(_POLL_SECONDS, max(0, due - time.monotonic())))
    return None


@contextmanager
def _watching_window(project: Project, scheduler: Scheduler) -> Iterator[None]:
    """Tell if the window closes during the run. The system may start no second task to do so."""
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(_WATCH_SECONDS):
            # If the state stays unusable, the run itself fails and says so.
            with suppress(StateError):
                scheduler.tick(only_windows=True)
                notices.deliver(project)

    watcher = threading.Thread(target=watch, name="window", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def run_unless_done(
    project: Project, job: str, observer: Observer | None = None, stopping: Stopping = nullcontext
) -> RunResult | str:
    """Run a job now as if a slot were due. If it is done for the day, gives that run's id."""
    require_job(project.config, job)
    with _unattended(project):
        return _run_unless_done(project, job, observer, stopping)


def _run_unless_done(
    project: Project, job: str, observer: Observer | None, stopping: Stopping
) -> RunResult | str:
    _close_abandoned(project)
    _wait_for_manual_run(project, job)
    schedule, now, without = project.config.jobs[job].schedule, project.now(), []
    if schedule and schedule.stops_when_done:
        calendar = Calendar.of(project.config, job)
        window = calendar.window(slot) if (slot := calendar.previous(now)) else None
        if window and (now <= window.closes or window.day == now.astimezone(calendar.zone).date()):
            so_far = progress(project, job, window)
            if so_far.is_done and so_far.run:
                return so_far.run
            without = so_far.finished
    request = RunRequest([job], triggered_by="launcher", without=without)
    run = requests.submit(project, request, for_workers=False)
    held = requests.find(project.store, "run = ?", run.id)[0]
    return _execute(project, held, observer, stopping)[0]


def _execute(
    project: Project, held: requests.QueuedRun, observer: Observer | None, stopping: Stopping
) -> tuple[RunResult, bool]:
    """The run, and whether the task was told to stop during it."""
    request = replace(held.request, lock_timeout=project.config.timeout.total_seconds())
    prepared, was_stopped = project.prepare(request, observer), False

    def stop(reason: str) -> None:
        nonlocal was_stopped
        was_stopped = True
        prepared.cancel(reason)

    with stopping(stop):
        run = prepared.execute()
    run = alerts.conclude(project, held.run) or run
    notices.deliver(project)
    return run, was_stopped


def _wait_for_manual_run(project: Project, job: str) -> None:
    """An earlier task follows up the slots that it outlasts. After a manual run, none would."""
    store = project.store
    give_up = time.monotonic() + project.config.timeout.total_seconds()
    while job in requests.busy_jobs(store) and not requests.find(store, "job = ?", job):
        if time.monotonic() > give_up:
            return
        time.sleep(_POLL_SECONDS)
        store.mark_interrupted()


def housekeeping(project: Project) -> None:
    """What is done about once a minute by a worker, and at each start of a task."""
    _close_abandoned(project)
    alerts.notice_repairs(project)
    alerts.watch(project)
    old = project.now() - project.config.keep_log
    project.store.database.write(("delete from freshline_slots where slot_at < ?", [old]))


def _close_abandoned(project: Project) -> None:
    """Tell of the runs whose task died, and stop them from keeping their jobs busy."""
    store = project.store
    store.mark_interrupted()
    for held in requests.find(store, "label is null"):
        run = store.run(held.run)
        is_new = project.now() - held.queued_at < _NEVER_BEGUN
        is_starting = run and run.outcome is Outcome.PENDING and is_new
        if not is_starting and store.database.is_free(run_lock(held.run)):
            requests.close_run(project, held.run, "The task's process ended before the run did.")
            alerts.conclude(project, held.run)
