"""`status`, `history` and `log`."""

from datetime import datetime, tzinfo
from typing import Annotated, Any

import typer

from freshline.cli.options import ConfigOption, JsonOption, open_project
from freshline.cli.output import grid, print_json, say, step_block, visible, width
from freshline.cli.progress import closing_line, outcome_lines
from freshline.errors import UsageError, suggest
from freshline.runs.messages import some_of
from freshline.runs.results import RunResult, StepResult
from freshline.runs.status import StepStatus
from freshline.wording import count, duration


def status(ctx: typer.Context, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show how fresh each table and action is."""
    found = open_project(ctx, config).status()
    if as_json:
        return print_json(found)
    name_width = max((width(step.name) for step in found.steps), default=0)
    for step in found.steps:
        outcome = step.state or ("loaded" if step.succeeded_at else "never run")
        say(step_block(step.name, name_width, outcome, _freshness(step, found.checked_at)))
    notes = list(found.notes)
    if found.warehouse:
        notes.append(f"Warehouse: {found.warehouse}.")
        if found.warehouse.warning:
            notes.append(f"Warning: {found.warehouse.warning}")
    return say(visible("\n".join(["", *notes]))) if notes else None


def _freshness(step: StepStatus, now: datetime) -> list[str]:
    def ago(moment: datetime) -> str:
        seconds = (now - moment).total_seconds()
        return f"{duration(seconds)} ago" if seconds >= 10 else "just now"

    facts = [] if step.rows_total is None else [count(step.rows_total)]
    if step.newest:
        facts.append(f"newest {step.newest}")
    if step.changed_at:
        facts.append(f"{'changed' if step.kind == 'table' else 'last done'} {ago(step.changed_at)}")
    if step.succeeded_at and ago(step.succeeded_at) != ago(step.changed_at or now):
        facts.append(f"checked {ago(step.succeeded_at)}")
    sentence = ", ".join(facts)
    lines = [f"{sentence[:1].upper()}{sentence[1:]}."] if facts else []
    if step.cancelled or (step.outcome and not step.outcome.is_good):
        lines += [step.message, step.remedy]
    if step.behind:
        lines.append(f"It has not caught up with {some_of(step.behind)}.")
    if step.safe_until:
        left = (step.safe_until - now).total_seconds()
        day = f"{step.safe_until.astimezone(now.tzinfo):%Y-%m-%d}"
        lines.append(
            f"Without another load, rows would be lost in {duration(left)}, from {day}."
            if left > 0
            else f"Since {day} the source has been dropping rows that the archive lacks."
        )
    lines += [f"Gap: rows between {g['after']} and {g['before']} are missing." for g in step.gaps]
    return lines + [f"Warning: {warning}" for warning in step.warnings]


def history(
    ctx: typer.Context,
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="A job, table or action, even a removed one."),
    ] = None,
    limit: Annotated[
        int,
        typer.Option("--limit", "-n", metavar="N", min=1, max=1_000_000, help="How many to show."),
    ] = 20,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List past runs, or one step's results, newest first."""
    project = open_project(ctx, config)
    zone = project.config.zone
    is_step = name and name not in project.config.jobs
    if name and is_step and (steps := project.step_history(name, limit=limit)):
        return print_json(steps) if as_json else say("\n".join(_step_grid(steps, zone)))
    runs = project.history(name, limit=limit)
    known = [*project.config.jobs, *project.config.needs]
    if name and not runs and name not in known:
        raise UsageError(f"Nothing called '{name}' has run.{suggest(name, known)}")
    if as_json:
        return print_json([_run_json(run) for run in runs])
    return say("\n".join(_run_grid(runs, zone)) if runs else "Nothing has run yet.")


def _run_json(run: RunResult) -> dict[str, Any]:
    return {"run": run.id} | {k: v for k, v in vars(run).items() if k not in ("id", "steps")}


def _when(moment: datetime | None, zone: tzinfo) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S}" if moment else ""


def _asked(run: RunResult) -> str:
    return " ".join([some_of(run.names) or "every step", *run.options])


def _run_grid(runs: list[RunResult], zone: tzinfo) -> list[str]:
    rows = [
        (r.id, _when(r.started_at, zone), duration(r.seconds), _asked(r), r.state, r.message)
        for r in runs
    ]
    return grid(("run", "started", "took", "of", "outcome", "steps"), rows, right={2})


def _step_grid(steps: list[StepResult], zone: tzinfo) -> list[str]:
    counts = ("read", "added", "changed", "removed", "total")
    rows = [
        (
            *(step.run, _when(step.started_at, zone), step.state, duration(step.seconds)),
            *("" if (n := getattr(step, f"rows_{c}")) is None else f"{n:,}" for c in counts),
            step.message.partition("\n")[0],
        )
        for step in steps
    ]
    return grid(("run", "started", "outcome", "took", *counts, "message"), rows, range(3, 9))


def log(
    ctx: typer.Context,
    run: Annotated[
        str, typer.Argument(metavar="[RUN]", help="A run's id, its last characters, or `last`.")
    ] = "last",
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show one run's steps, checks and log lines."""
    project = open_project(ctx, config)
    found, lines = project.log(run)
    if as_json:
        return print_json(_run_json(found) | {"steps": found.steps, "lines": lines})
    zone = project.config.zone
    say(closing_line(found))
    who = ", ".join(filter(None, (found.triggered_by, found.user_name, found.worker)))
    heading = f"Started {_when(found.started_at, zone)} for {_asked(found)} ({who})."
    of_the_run = (f"Warning: {line.message}" for line in lines if not line.step)
    say(visible("\n".join([heading, *of_the_run, ""])))
    logged: dict[str, list[str]] = {}
    for line in lines:
        if line.level != "warning":
            clock = line.logged_at.astimezone(zone)
            logged.setdefault(line.step, []).append(f"  {clock:%H:%M:%S} {line.message}")
    name_width = max((width(step.name) for step in found.steps), default=0)
    for step in found.steps:
        text = [*outcome_lines(step), *logged.get(step.name, ())]
        if step.ended_at and step.attempts:
            passed = sum(not check.failures for check in step.checks)
            checks = f"; {count(passed, 'check')} passed" if passed else ""
            text.append(
                f"  Took {duration(step.seconds)}, {count(step.attempts, 'attempt')}{checks}."
            )
        say(step_block(step.name, name_width, step.state, text))
    return None
