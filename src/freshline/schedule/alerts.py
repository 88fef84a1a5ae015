"""Deciding what the technical team is told. `notices` delivers it.

Each trouble has a subject and a state in `freshline_alerts`. It is told when it appears, when
its state changes and when it ends, in the transaction that records this, so once only.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from functools import partial

from freshline.load.request import FLAG
from freshline.runs.database import Row
from freshline.runs.growth import growth
from freshline.runs.messages import command_line, some_of
from freshline.runs.patterns import APPEARED, VANISHED
from freshline.runs.project import Project
from freshline.runs.results import Outcome, RunResult, StepResult
from freshline.runs.store import save_step
from freshline.schedule import requests
from freshline.schedule.anomalies import HISTORY, anomalies
from freshline.schedule.calendar import Calendar
from freshline.schedule.done import progress
from freshline.schedule.excerpts import excerpt
from freshline.schedule.notices import Notice, are_stuck, ping, post
from freshline.schedule.retrying import waits_for_file
from freshline.wording import count, duration

LONG_WAIT = timedelta(minutes=15)
_MOST_STEPS = 15
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# A size that hovers around its threshold is not reported again within this time.
_QUIET = timedelta(days=7)
_STEP = "step "
_WINDOW = "window"
_REFUSED = "The mail server refused"


def _open_alert(project: Project, job: str, subject: str, state: str) -> bool:
    """Record a trouble, and say whether it is news."""
    sql = (
        "insert into freshline_alerts values (?, ?, ?, ?, ?) "
        "on conflict (warehouse, job, subject) do update "
        "set state = excluded.state, raised_at = excluded.raised_at "
        "where freshline_alerts.state <> excluded.state"
    )
    values = [job, subject, state, project.now(), project.store.claimed_warehouse()]
    return project.store.database.write((sql, values)) > 0


def _close_alert(project: Project, job: str, subject: str) -> bool:
    sql = "delete from freshline_alerts where warehouse = ? and job = ? and subject = ?"
    return (
        project.store.database.write((sql, [project.store.claimed_warehouse(), job, subject])) > 0
    )


def _open_alerts(project: Project, where: str, *values: str) -> list[Row]:
    """Only this warehouse's, since a good run in development says nothing about production."""
    sql = f"select * from freshline_alerts where warehouse = ? and {where}"
    return project.store.database.rows(sql, project.store.claimed_warehouse(), *values)


def undone_windows(project: Project) -> dict[str, str]:
    """The jobs whose latest window closed undone, with its date."""
    return {row["job"]: row["state"] for row in _open_alerts(project, "subject = ?", _WINDOW)}


def conclude(project: Project, run_id: str) -> RunResult | None:
    """End the request of a run that has its outcome, and tell of it. None if another has."""

    def conclude_once() -> RunResult | None:
        request = requests.remove(project.store, run_id)
        run = project.store.run(run_id) if request else None
        if request and run and not request.cancel_reason:
            _after_run(project, run)
        return run

    return project.store.database.transaction(conclude_once)


def _after_run(project: Project, run: RunResult) -> None:
    job = run.job or ""
    retries = bool(_windows(project, job))
    troubled = _troubled(run, (Outcome.FAILED, Outcome.HELD, *[Outcome.WAITING] * (not retries)))
    # No later slot is likely to find it free, unless someone is told.
    troubled += [step for step in run.steps if retries and waits_for_file(step)]
    name = job or f"The run of {some_of(run.names) or 'every step'}"
    # Cleared first, so that what was put right by hand and has failed again is news.
    recovered = set(_close_recovered(project, job, run)) - {step.name for step in troubled}
    # Each bad day is told of: by its window closing or, where there is none, by its first run.
    day = "" if retries else f" {project.now().date()}"
    if [s for s in troubled if _open_alert(project, job, _STEP + s.name, s.counts_as + day)]:
        verb = "failed" if run.outcome is Outcome.FAILED else f"is {run.outcome}"
        title = f"{name} {verb}: {some_of([step.name for step in troubled])}"
        post(project, Notice("trouble", title, _details(run, troubled), [job], run.id))
    _tell_of_recovery(project, job, name, recovered, run.id)
    _tell_of_the_unusual(project, run)
    _tell_of_refusals(project, run)
    _tell_of_tables(project, run)
    if run.outcome.is_good and _is_done(project, job):
        ping(project, job)


def _tell_of_refusals(project: Project, run: RunResult) -> None:
    """A mail that some of its readers did not get has succeeded, with a warning."""
    for step in run.steps:
        refusals = [text for text in step.warnings if text.startswith(_REFUSED)]
        if refusals and _open_alert(project, "", f"refused {step.name}", str(project.now().date())):
            title = f"{step.name} did not reach everyone"
            post(project, Notice("warning", title, refusals, [run.job or ""], run.id))


def _tell_of_tables(project: Project, run: RunResult) -> None:
    """A table that appears or vanishes is in one run's warnings only."""
    news = [text for s in run.steps for text in s.warnings if text.startswith((APPEARED, VANISHED))]
    if news:
        more = [f"And {len(news) - _MOST_STEPS:,} more."] * (len(news) > _MOST_STEPS)
        title = f"{count(len(news), 'table')} appeared or vanished at the source"
        post(project, Notice("warning", title, news[:_MOST_STEPS] + more, [run.job or ""], run.id))


def _close_recovered(project: Project, job: str, run: RunResult | None = None) -> Iterator[str]:
    """The troubled steps that have succeeded: in this run, or since then in a manual one."""
    good = {step.name for step in run.steps if step.outcome.is_good} if run else set()
    # A pattern fails under its own name until its tables are known.
    good |= set(map(project.config.entry_of, good))
    database = project.store.database
    for row in _open_alerts(project, "job = ?", job):
        step = row["subject"].removeprefix(_STEP)
        if step == row["subject"]:
            continue
        has_recovered = step in good or database.rows(
            "select 1 from freshline_steps s join freshline_runs r on r.id = s.run "
            "where s.step = ? and s.started_at > ? and s.outcome in ('updated', 'unchanged') "
            "and coalesce(r.job, ?) = ? and r.id not in (select run from freshline_requests) "
            "and r.warehouse = ?",
            *(step, row["raised_at"], job, job, row["warehouse"]),
        )
        if has_recovered and _close_alert(project, job, row["subject"]):
            yield step


def _tell_of_recovery(
    project: Project, job: str, name: str, recovered: Collection[str], run: str | None = None
) -> None:
    parts = [f"Working again: {some_of(sorted(recovered))}."] if recovered else []
    if _has_caught_up(project, job) and _close_alert(project, job, _WINDOW):
        parts.append(
            "The day's data is in." if _windows(project, job) else "Its last run succeeded."
        )
    if parts:
        subjects = {row["subject"] for row in _open_alerts(project, "job = ?", job)}
        steps = project.config.job_steps(job) if job in project.config.jobs else []
        left = [step for step in steps if _STEP + step in subjects]
        parts += [f"Still in trouble: {some_of(left)}."] * bool(left)
        title = f"{name} has {'partly ' * bool(left)}recovered"
        post(project, Notice("recovery", title, parts, [job], run))


def _troubled(run: RunResult, outcomes: Collection[Outcome]) -> list[StepResult]:
    """The steps at the root of the trouble, or the blocked ones if that lies outside the run."""
    steps = [step for step in run.steps if step.counts_as in outcomes]
    return [step for step in steps if step.outcome is not Outcome.BLOCKED] or steps


def _details(run: RunResult, steps: list[StepResult]) -> list[str]:
    parts = [f"{s.name} ({s.state}): {excerpt(run, s)}" for s in steps[:_MOST_STEPS]]
    if rest := steps[_MOST_STEPS:]:
        parts.append(f"And {count(len(rest), 'more step')}.")
    return [
        *parts,
        f"Alerts hold no values from rows. To see the whole run: {command_line('log', run.id)}",
    ]


def _has_caught_up(project: Project, job: str) -> bool:
    """Whether a run has done what a window left undone. A change of settings alone does not."""
    good_runs = project.store.database.rows(
        "select 1 from freshline_alerts a join freshline_runs r on r.job = a.job "
        "where a.job = ? and a.subject = ? and r.ended_at >= a.raised_at "
        "and a.warehouse = ? and r.warehouse = a.warehouse "
        "and r.outcome in ('updated', 'unchanged') limit 1",
        *(job, _WINDOW, project.store.claimed_warehouse()),
    )
    return bool(good_runs) and _is_done(project, job)


def _windows(project: Project, job: str) -> Calendar | None:
    """The calendar of a job that is tried until it is done for the day."""
    schedule = project.config.jobs[job].schedule if job in project.config.jobs else None
    is_tried_again = schedule and schedule.stops_when_done
    return Calendar(schedule, project.config.zone) if schedule and is_tried_again else None


def _is_done(project: Project, job: str) -> bool:
    """Whether the latest window is done. A job without windows asks for no more than a good run."""
    if not (calendar := _windows(project, job)):
        return True
    window = (slot := calendar.previous(project.now())) and calendar.window(slot)
    return bool(window and progress(project, job, window).is_done)


def _tell_of_the_unusual(project: Project, run: RunResult) -> None:
    """The monitors' flags, and loads that took unusually long."""
    parts, names = [], []
    for step in run.steps:
        if step.kind != "table" or not step.outcome.is_good:
            continue
        # A flag's further lines may hold values from rows.
        flags = (text.partition("\n")[0] for text in step.warnings if text.startswith(FLAG))
        found = {text: text.removeprefix(FLAG) for text in flags}
        if step.outcome is Outcome.UPDATED:
            history = project.store.updates(step.name, limit=HISTORY + 1)
            if slow := [each.message for each in anomalies(history) if each.run == run.id]:
                step.warnings += slow
                project.store.database.write(save_step(step))
                found["seconds"] = slow[0]
            elif not found:
                _close_alert(project, "", f"unusual {step.name}")
        if found and _open_alert(project, "", f"unusual {step.name}", " ".join(found)):
            names.append(step.name)
            parts += [f"{step.name}: {text}" for text in found.values()]
    if parts and project.config.alerts.anomalies:
        parts.append("The data passed its checks and is live. See whether the source is right.")
        title = f"Unusual load: {some_of(names)}"
        post(project, Notice("warning", title, parts, [run.job or ""], run.id))


def window_closed(
    project: Project, job: str, slot: datetime, unfinished: str | None = None
) -> None:
    """Tell if this slot's window has left the job undone. `unfinished` is a run that goes on."""
    calendar = Calendar.of(project.config, job)
    window = calendar.window(slot)
    assert window
    so_far = progress(project, job, window)
    if so_far.is_done:
        _close_alert(project, job, _WINDOW)
    elif _open_alert(project, job, _WINDOW, str(window.day)):
        if unfinished:
            parts = [
                f"Run {unfinished} has not ended. To see it: {command_line('log', unfinished)}"
            ]
        else:
            coming = calendar.next(project.now())
            again = f"The next try is at {calendar.label(coming)}. " if coming else ""
            parts = [
                *_why_undone(project, so_far.run),
                f"{again}To try now: {command_line('run', job)}",
            ]
        title = f"{job} was not done by {window.closes.astimezone(calendar.zone):%H:%M on %Y-%m-%d}"
        post(project, Notice("trouble", title, parts, [job], unfinished or so_far.run))


def _why_undone(project: Project, last_run: str | None) -> list[str]:
    if not (last_run and (run := project.store.run(last_run))):
        return ["No run was made."]
    troubled = _troubled(run, (Outcome.FAILED, Outcome.HELD, Outcome.WAITING))
    stale = f"No new data came for {some_of([step.name for step in run.steps])}."
    return [stale] * (not troubled) + _details(run, troubled)


def slot_missed(project: Project, job: str, slot: datetime, reason: str) -> None:
    """Tell, once a day, of a start that nothing will make up for."""
    if not _windows(project, job) and _open_alert(
        project, job, "missed", str(project.now().date())
    ):
        parts = [reason, f"To run it now: {command_line('run', job)}"]
        title = f"{job} was not run at {Calendar.of(project.config, job).label(slot)}"
        post(project, Notice("trouble", title, parts, [job]))


def send_heartbeat(project: Project) -> None:
    """Tell the outside monitor that all is well, unless runs or alerts are stuck."""
    is_waiting = any(_waits(project))
    if not (is_waiting or are_stuck(project, project.utc_now() - LONG_WAIT)):
        ping(project)


def long_wait(request: requests.QueuedRun, now: datetime) -> str | None:
    """A sentence about a run that no worker takes."""
    if request.worker or request.label is None or now - request.queued_at < LONG_WAIT:
        return None
    wanted = f"a worker with the label {request.label}" if request.label else "a worker"
    waited = duration((now - request.queued_at).total_seconds())
    return f"Run {request.run} has waited {waited} for {wanted}. {request.note}".strip()


def config_problem(project: Project, host: str, error: str | None) -> None:
    """Tell that a worker's configuration file is broken, or that it is good again."""

    def tell() -> None:
        subject = f"configuration {host}"
        if error and _open_alert(project, "", subject, "broken"):
            parts = [error, "The last good configuration keeps running until this is put right."]
            title = f"The configuration on {host} is broken"
            post(project, Notice("trouble", title, parts, list(project.config.jobs)))
        elif not error and _close_alert(project, "", subject):
            title = f"The configuration on {host} is good again"
            post(project, Notice("recovery", title, ["It is in use."], list(project.config.jobs)))

    project.store.database.transaction(tell)


def notice_repairs(project: Project) -> None:
    """Tell of the jobs that someone has put right with a manual run."""

    def tell(job: str) -> None:
        _tell_of_recovery(project, job, job, list(_close_recovered(project, job)))

    database = project.store.database
    busy = requests.busy_jobs(project.store)
    for job in sorted({row["job"] for row in _open_alerts(project, "job <> ''")}):
        if job in project.config.jobs and job not in busy:
            database.transaction(partial(tell, job))


def watch(project: Project) -> None:
    """Tell of the troubles that no run announces, since they grow while nothing runs."""
    were_open = {row["subject"]: row for row in _open_alerts(project, "subject like 'watch %'")}

    def tell(subject: str, state: str, notice: Notice) -> None:
        if _open_alert(project, "", subject, state):
            post(project, notice)

    for name, state, notice in (*_archives(project), *_warehouse(project), *_waits(project)):
        subject = f"watch {name}"
        known = were_open.pop(subject, None)
        if not known or known["state"] != state:
            project.store.database.transaction(partial(tell, subject, state, notice))
    for subject, row in were_open.items():
        if subject != "watch warehouse" or project.now() - row["raised_at"] > _QUIET:
            _close_alert(project, "", subject)


def _archives(project: Project) -> Iterable[tuple[str, str, Notice]]:
    config, now = project.config, project.now()
    archives = [name for name, table in config.tables.items() if table.policy.watches_for_gaps]
    for name, latest in project.store.latest(archives).items():
        jobs = [job for job in config.jobs if name in config.job_steps(job)]
        for gap in latest.gaps[-1:]:
            # A cursor that is a number may identify a person, a card or an account.
            ends = gap["after"], gap["before"]
            after, before = (end if _DATE.match(end) else "[...]" for end in ends)
            text = (
                f"The archive ended at {after}, and its source now begins at {before}. "
                "Rows between them may have expired before they were loaded."
            )
            title = f"The archive {name} has a gap"
            yield f"gap {name}", gap["after"], Notice("trouble", title, [text], jobs)
        keeps = config.tables[name].source_keeps
        if not (keeps and latest.safe_until) or (left := latest.safe_until - now) > keeps / 2:
            continue
        stage = "losing" if left <= timedelta() else "urgent" if left < keeps / 10 else "near"
        when = "now" if stage == "losing" else f"in {duration(left.total_seconds())}"
        parts = [
            f"Its newest row is from {latest.newest or 'before its last load'}, and the source "
            f"keeps rows for {duration(keeps.total_seconds())}. From "
            f"{latest.safe_until.astimezone(now.tzinfo):%Y-%m-%d}, rows that it lacks are lost.",
            f"Load it: {command_line('run', name)}",
        ]
        title = f"The archive {name} starts to lose rows {when}"
        yield f"archive {name}", stage, Notice("warning", title, parts, jobs)


def _warehouse(project: Project) -> Iterable[tuple[str, str, Notice]]:
    limit = project.config.warehouse.size_limit
    sql = "select bytes from freshline_sizes where warehouse = ? order by measured_at desc limit 1"
    for row in project.store.database.rows(sql, project.store.claimed_warehouse()) if limit else ():
        if limit and (warning := growth(project.store, project.now(), row["bytes"], limit).warning):
            stage = "urgent" if row["bytes"] >= 0.95 * limit else "near"
            title = "The warehouse is nearing its size limit"
            yield "warehouse", stage, Notice("warning", title, [warning], list(project.config.jobs))


def _waits(project: Project) -> Iterable[tuple[str, str, Notice]]:
    waiting: dict[str, dict[str, str]] = {}
    for request in requests.queued_runs(project):
        if sentence := long_wait(request, project.now()):
            waiting.setdefault(request.label or "", {})[request.job or ""] = sentence
    for label, sentences in waiting.items():
        start = command_line("worker", *["--label", label] * bool(label))
        parts = [*list(sentences.values())[:_MOST_STEPS], f"Start one more with: {start}"]
        notice = Notice("trouble", "Runs are waiting for a worker", parts, list(sentences))
        yield f"queue {label}", "waiting", notice
