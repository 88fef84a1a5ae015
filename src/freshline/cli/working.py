"""`worker` and `task`, which run jobs on schedule."""

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from freshline.cli.options import ConfigOption, JobName, config_path, open_project
from freshline.cli.output import complain, say, visible
from freshline.cli.running import cancelling_on_signals

if TYPE_CHECKING:
    from freshline.schedule import Worker

Labels = Annotated[
    list[str] | None,
    typer.Option(
        "--label",
        metavar="LABEL",
        help="Also run work whose `worker` is this label. Can be repeated.",
    ),
]
# The system's scheduler may be a moment early by our clock.
_EARLY_SECONDS = 3


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = "" if record.levelno <= logging.INFO else f"{record.levelname.title()}: "
        with contextlib.suppress(OSError):
            complain(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {level}{record.getMessage()}")


@contextlib.contextmanager
def logging_to_console() -> Iterator[None]:
    """Show what the worker logs on standard error."""
    log, handler = logging.getLogger("freshline.worker"), _Console()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def worker(
    ctx: typer.Context,
    labels: Labels = None,
    only_labelled: Annotated[
        bool, typer.Option("--only-labelled", help="Run only work that names one of the labels.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Run jobs on time, until stopped.

    Ctrl-C or SIGTERM lets the runs under way end. A second one leaves them to the next worker.
    """
    from freshline.schedule import Worker

    path = config_path(ctx, config)
    work_until_stopped(Worker(path, labels=labels or (), only_labelled=only_labelled))


def work_until_stopped(running: "Worker") -> None:
    from freshline.schedule import job_states

    signals: list[int] = []
    for name in ("SIGINT", "SIGTERM", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: signals.append(number))
    log = logging.getLogger("freshline.worker")
    with logging_to_console(), running:
        states = job_states(running.live.project).values()
        if coming := [(state.next_slot, state.job) for state in states if state.next_slot]:
            slot, job = min(coming)
            log.info("Next is %s, at %s.", job, f"{slot:%Y-%m-%d %H:%M:%S %Z}")
        else:
            log.info("No job is scheduled. Add a `schedule` to one; no restart is needed.")
        config = running.live.project.config
        heard = [(config.alerts.to, config.alerts.webhook, config.alerts.heartbeat)]
        heard += [(job.alert, job.webhook, job.heartbeat) for job in config.jobs.values()]
        if not any(map(any, heard)):
            log.warning("Nobody will be told of trouble. Set `alerts` in the configuration.")
        while not signals:
            if running.failure:
                raise running.failure
            time.sleep(0.1)
        log.info("Stopping when the runs under way have ended. Stop again to leave them queued.")
        draining = threading.Thread(target=running.stop)
        draining.start()
        while draining.is_alive():
            draining.join(0.1)
            if len(signals) > 1:
                running.stop(drain=False)


def task(
    ctx: typer.Context,
    job: JobName,
    now: Annotated[
        bool, typer.Option("--now", help="Run now, unless the job is done for the day.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Run a job if it is due, and send its alerts.

    Exported tasks call this. It exits as `run` does, and with 0 if there was nothing to do.
    """
    from freshline.cli.progress import closing_line, following
    from freshline.runs.messages import command_line
    from freshline.schedule import Calendar, job_states, run_slot
    from freshline.schedule.task import run_unless_done

    project = open_project(ctx, config)
    with logging_to_console(), following(False) as observer:
        if now:
            ending = run_unless_done(project, job, observer, cancelling_on_signals)
            run, lines = None, [f"{job} was done for the day by run {ending}."]
            lines.append(f"To run it anyway: {command_line('run', job)}")
            if not isinstance(ending, str):
                run, lines = ending, []
        else:
            calendar = Calendar.of(project.config, job)
            coming = calendar.next(project.now())
            wait = (coming - project.now()).total_seconds() if coming else 0
            time.sleep(wait if 0 < wait < _EARLY_SECONDS else 0)
            slots, run = run_slot(project, job, observer, cancelling_on_signals)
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
