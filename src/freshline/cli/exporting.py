"""`export`, and `task`, which is what an export calls."""

import time
from pathlib import Path
from typing import Annotated

import typer

from freshline.cli.options import ConfigOption, config_path, open_project
from freshline.cli.output import complain, say, visible
from freshline.cli.scheduling import JobName, logging_to_console
from freshline.errors import UsageError

# The system's scheduler may be a moment early by our clock.
_EARLY_SECONDS = 3


def export(
    ctx: typer.Context,
    job: JobName,
    form: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="windows, systemd, cron or launcher. By default, this system's scheduler.",
        ),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write the files.")
    ] = Path(),
    config: ConfigOption = None,
) -> None:
    """Write a task for the system's scheduler, or a launcher to double-click.

    Run it on the machine that will run the job. Nothing is installed; it prints how.
    """
    from tzlocal import get_localzone

    from freshline.schedule import export as forms

    project, path = open_project(ctx, config), config_path(ctx, config).absolute()
    task = forms.Task(project.config, path, job, project.now(), get_localzone())
    exported = forms.export(task, form)
    for name, content in exported.files.items():
        file = output / name
        try:
            output.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            if content.startswith(b"#!"):
                file.chmod(0o755)
        except OSError as error:
            raise UsageError(f"{file} cannot be written: {error.strerror}.") from None
        say(f"Wrote {file}")
    if exported.text:
        say(exported.text)
        complain(f"\nAdd these lines with: {exported.advice}")
    elif exported.advice:
        say(f"\nTo install it, in that folder:\n{exported.advice}")
    if b"${" in path.read_bytes():
        complain("A task does not see this shell's variables. Keep ${NAME} values in .env.")


def task(
    ctx: typer.Context,
    job: JobName,
    now: Annotated[
        bool, typer.Option("--now", help="Run even though no slot is due, unless done for the day.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Run a job if a slot of its schedule is due, and send its alerts.

    Exported tasks call this. It exits as `run` does, and with 0 if there was nothing to do.
    """
    from freshline.cli.progress import closing_line, following
    from freshline.runs.messages import command_line
    from freshline.schedule import Calendar, job_states, run_slot
    from freshline.schedule.task import run_unless_done

    project = open_project(ctx, config)
    with logging_to_console(), following(False) as observer:
        if now:
            ending = run_unless_done(project, job, observer)
            run, lines = None, [f"{job} was done for the day by run {ending}."]
            lines.append(f"To run it anyway: {command_line('run', job)}")
            if not isinstance(ending, str):
                run, lines = ending, []
        else:
            calendar = Calendar.of(project.config, job)
            coming = calendar.next(project.now())
            wait = (coming - project.now()).total_seconds() if coming else 0
            time.sleep(wait if 0 < wait < _EARLY_SECONDS else 0)
            slots, run = run_slot(project, job, observer)
            lines = [
                f"{calendar.label(s.slot_at)} {s.status}. {s.reason}" for s in slots if s.reason
            ]
            if not slots:
                state = job_states(project)[job]
                why = "is paused" if state.paused_at else "has no slot due"
                why = "is running" if state.run else why if state.enabled else "is not enabled"
                lines = [f"{job} {why}. To run it now: {command_line('task', job, '--now')}"]
    for line in lines:
        say(visible(line))
    if run:
        say(f"\n{closing_line(run)}")
        raise typer.Exit(run.exit_status)
