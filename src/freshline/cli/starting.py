"""`demo`, `init` and `schema`."""

from pathlib import Path
from typing import Annotated

import typer

from freshline.cli.options import ConfigOption, config_path, read_password
from freshline.cli.output import print_json, say, visible
from freshline.errors import FreshlineError
from freshline.wording import count


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A new or empty folder.")] = Path(
        "freshline-demo"
    ),
) -> None:
    """Create a sample project and run it. It needs no credentials."""
    from freshline.cli.progress import following
    from freshline.runs.messages import command_line
    from freshline.runs.project import Project
    from freshline.runs.request import RunRequest
    from freshline.starter import demo as story

    path = story.create(folder)
    say(visible(f"Created a project in {folder}, on a made-up library's loans."))
    with Project(path) as project:
        for number, scene in enumerate(story.scenes(folder), 1):
            say(f"\n{typer.style(f'{number}. {scene.title}', bold=True)}\n")
            mails_before = story.mails(folder)
            with following() as observer:
                run = project.prepare(
                    RunRequest([story.JOB], triggered_by="demo"), observer
                ).execute()
            if run.outcome is not scene.expected:
                raise FreshlineError(f"The demo's run should have been {scene.expected}.")
            mails = ", ".join(map(str, story.mails(folder) - mails_before))
            rows = project.query("select count(*) from loans")[0][0].as_py()
            mailed = f"The mail is {mails}" if mails else "No mail went out."
            say(visible(f"\nThe warehouse has {count(rows, 'loan')}. {mailed}"))
    say("\nThe source has since been repaired, and has new loans. Try:\n")
    for words in (["status"], ["run", story.JOB], ["query", "select * from loans_by_branch"]):
        say(visible(f"  {command_line('-c', str(path), *words)}"))
    say("\nTo see it all in a browser, run this and open the link that it prints:\n")
    say(visible(f"  {command_line('-c', str(path), 'serve')}"))


def init(
    ctx: typer.Context,
    source_url: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE_URL",
            help="Such as postgresql://user@host/name or sqlite:///shop.db. It may hold ${NAME}.",
        ),
    ],
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="The source's name. By default, its database's."
        ),
    ] = None,
    warehouse: Annotated[
        str | None,
        typer.Option(
            "--warehouse", metavar="URL", help="The warehouse. By default, a DuckDB file."
        ),
    ] = None,
    ask_password: Annotated[
        bool,
        typer.Option("--ask-password", "-W", help="Ask for the source's password, and hide it."),
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Write a configuration from a source's tables.

    A password goes into .env, not into the configuration. No file is overwritten.
    """
    from freshline.starter.init import write_project

    password = read_password() if ask_password else None
    path = config_path(ctx, config)
    written = write_project(path, source_url, name=name, warehouse=warehouse, password=password)
    say(visible(f"Wrote {path} with {count(written.tables, 'table')}."))
    for variable in written.variables:
        say(visible(f"The password is in {path.parent / '.env'}, as {variable}."))
    say("Look it over, then: freshline plan, and freshline run")


def schema() -> None:
    """Print the configuration's JSON Schema, for editors."""
    from freshline.config.schema import json_schema

    print_json(json_schema())
