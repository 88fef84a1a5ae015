"""The commands that look at and steer the schedule."""

import sys
from datetime import datetime
from typing import Annotated

import typer

from freshline.cli.options import ConfigOption, JobName, JsonOption, open_project
from freshline.cli.output import grid, print_json, say, visible
from freshline.errors import UsageError

MOST_SLOTS = 10_000


def next_slots(
    ctx: typer.Context,
    job: JobName,
    start: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="TIME", help="After this ISO 8601 time, by default in the job's zone."
        ),
    ] = None,
    count: Annotated[
        int, typer.Option("--count", metavar="N", min=1, max=MOST_SLOTS, help="How many.")
    ] = 10,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show a job's coming start times."""
    from freshline.schedule import Calendar, coming_slots, describe

    project = open_project(ctx, config)
    calendar = Calendar.of(project.config, job)
    try:
        moment = datetime.fromisoformat(start) if start else project.now()
        if not 1970 <= moment.year < 3000:
            raise ValueError
    except ValueError:
        raise UsageError(f"'{start}' is not a time. Write it like 2027-03-28T01:00.") from None
    moment = moment.replace(tzinfo=moment.tzinfo or calendar.zone)
    slots = calendar.upcoming(moment, count) if start else coming_slots(project, job, count)
    if as_json:
        print_json(slots)
        return
    say(describe(calendar.schedule))
    for slot in slots:
        say(f"  {slot:%a} {calendar.label(slot)} {slot:%Z}")
    if not slots:
        say("The schedule has no more start times.")
    if not project.config.jobs[job].enabled:
        say("The job is not enabled, so none of these will start.")


def pause(ctx: typer.Context, job: JobName, config: ConfigOption = None) -> None:
    """Stop a job's schedule until you run `resume`."""
    from freshline import schedule
    from freshline.actions.identity import os_user
    from freshline.runs.messages import command_line

    news = schedule.pause(open_project(ctx, config), job, os_user())
    say(f"{job} {'is' if news else 'was already'} paused. To go on: {command_line('resume', job)}")


def resume(
    ctx: typer.Context,
    job: JobName,
    catch_up: Annotated[
        bool | None,
        typer.Option(
            "--catch-up/--no-catch-up",
            help="Whether to run once for the missed start times. By default, it asks.",
        ),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Start a paused job's schedule again.

    If it missed start times, it can run once to catch up.
    """
    from freshline import schedule
    from freshline.schedule.slots import overdue_slot

    project = open_project(ctx, config)
    is_asked = catch_up is None and sys.stdin.isatty() and sys.stdout.isatty()
    if is_asked and (slot := overdue_slot(project, job)):
        missed = schedule.Calendar.of(project.config, job).label(slot)
        catch_up = typer.confirm(f"{job} missed {missed}. Run it now, with any mail that it sends?")
    news = schedule.resume(project, job, catch_up=catch_up is not False)
    say(f"{job} {'is resumed' if news else 'was not paused'}.")


def cancel(
    ctx: typer.Context,
    run: Annotated[
        str, typer.Argument(metavar="RUN", help="A run's id, its last characters, or `last`.")
    ],
    config: ConfigOption = None,
) -> None:
    """Stop a run that is waiting or under way, on whichever machine."""
    from freshline.actions.identity import os_user
    from freshline.schedule import cancel_run

    project = open_project(ctx, config)
    found = project.store.find_run(run).id
    is_stopping = cancel_run(project, found, os_user())
    say(f"Run {found} {'is cancelled' if is_stopping else 'had already ended'}.")


def list_slots(
    ctx: typer.Context,
    job: Annotated[str | None, typer.Argument(metavar="[JOB]", help="By default, all.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=MOST_SLOTS, help="How many.")] = 20,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show past start times, and why any was skipped or missed."""
    from freshline.schedule import past_slots
    from freshline.schedule.calendar import require_job

    project = open_project(ctx, config)
    slots, zone = past_slots(project, job, limit=limit), project.config.zone
    if job and not slots:
        require_job(project.config, job)
    if as_json:
        print_json(slots)
        return
    rows = (
        (f"{s.slot_at.astimezone(zone):%Y-%m-%d %H:%M:%S}", s.job, s.status, s.run or "", s.reason)
        for s in slots
    )
    header = ("slot", "job", "status", "run", "reason")
    say("\n".join(grid(header, rows)) if slots else "No start time has come yet.")


def list_workers(
    ctx: typer.Context, as_json: JsonOption = False, config: ConfigOption = None
) -> None:
    """Show the workers, the runs that wait for them, and what is overdue."""
    from freshline import schedule

    project = open_project(ctx, config)
    workers, states = schedule.workers(project), schedule.job_states(project).values()
    waiting = [
        {"run": r.run, "job": r.job, "label": r.label, "note": r.note}
        for r in schedule.queued_runs(project)
        if not r.worker
    ]
    problems = [
        *(f"{state.job} is overdue. {state.overdue}" for state in states if state.overdue),
        *(f"{state.job} is paused." for state in states if state.paused_at),
        *(f"On {w.host}: {w.config_error}" for w in workers if w.is_alive and w.config_error),
        *(f"{w.id} has an older configuration." for w in workers if w.is_alive and w.outdated),
        *schedule.undelivered(project),
    ]
    if as_json:
        print_json({"workers": workers, "waiting": waiting, "problems": problems})
        return
    rows = ((w.id, w.state, ", ".join(w.labels), ", ".join(w.runs)) for w in workers)
    header = ("worker", "state", "labels", "runs")
    parts = ["\n".join(grid(header, rows)) if workers else "No worker has run in the last day."]
    if waiting:
        queue = ([value or "" for value in run.values()] for run in waiting)
        parts.append("\n".join(grid(("waiting", "job", "label", "note"), queue)))
    say("\n\n".join(filter(None, [*parts, visible("\n".join(problems))])))
