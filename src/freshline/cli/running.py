"""`run` and `plan`."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from freshline.cli.options import ConfigOption, JsonOption, open_project
from freshline.cli.output import print_json, say, step_block, width

Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="[NAME...]", help="Jobs, tables or actions. By default, every step."),
]
Full = Annotated[bool, typer.Option("--full", help="Read every row of the source again.")]
WithNeeds = Annotated[
    bool, typer.Option("--with-needs", help="Also include every step that these need.")
]


def run(
    ctx: typer.Context,
    names: Names = None,
    full: Full = False,
    accept: Annotated[
        bool,
        typer.Option(
            "--accept", help="Publish held loads, unless they have got worse since the hold."
        ),
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Run actions even though nothing has changed.")
    ] = False,
    with_needs: WithNeeds = False,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="VALUE", help="Reload from this value of the cursor."),
    ] = None,
    end: Annotated[
        str | None,
        typer.Option("--to", metavar="VALUE", help="Reload up to, but not including, this value."),
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show the log's lines as they are written.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Load tables and run actions.

    Exits with 0 for updated or unchanged, 1 for failed, 3 for held and 4 for waiting.
    """
    from freshline.cli.progress import closing_line, following
    from freshline.runs.request import RunRequest

    project = open_project(ctx, config)
    request = RunRequest(
        names or (), full, accept, force, with_needs, start, end, triggered_by="command line"
    )
    with contextlib.nullcontext() if as_json else following(verbose) as observer:
        prepared = project.prepare(request, observer)
        with cancelling_on_signals(prepared.cancel):
            result = prepared.execute()
    if as_json:
        print_json(result.summary())
    else:
        say(f"\n{closing_line(result)}")
    raise typer.Exit(result.exit_status)


@contextlib.contextmanager
def cancelling_on_signals(cancel: Callable[[str], None]) -> Iterator[None]:
    """Ctrl-C or SIGTERM stops the run in good order; a second one ends the process."""
    names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # One that is ignored, as under nohup, stays so.
    heeded = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]

    def stop(number: int, _: object) -> None:
        for each in heeded:
            signal.signal(each, signal.SIG_DFL)
        by = "Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name
        cancel(f"The run was stopped by {by}.")

    earlier = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def plan(
    ctx: typer.Context,
    names: Names = None,
    full: Full = False,
    with_needs: WithNeeds = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Test logins and show what a run would do.

    Nothing is written. Exits with 1 if a step would fail.
    """
    steps = open_project(ctx, config).plan(*names or (), full=full, with_needs=with_needs)
    if as_json:
        print_json({"ok": all(step.ok for step in steps), "steps": steps})
    else:
        name_width = max((width(step.name) for step in steps), default=0)
        for step in steps:
            lines = [*step.lines, *(f"Warning: {warning}" for warning in step.warnings)]
            say(step_block(step.name, name_width, "ok" if step.ok else "failed", lines))
        say("\nNothing was written.")
    raise typer.Exit(0 if all(step.ok for step in steps) else 1)
