"""Options that commands share."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from freshline.errors import UsageError

if TYPE_CHECKING:
    from freshline.runs.project import Project

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", metavar="FILE", help="The configuration. By default, freshline.yaml."
    ),
]
JobName = Annotated[str, typer.Argument(metavar="JOB", help="A job of the configuration.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]


def config_path(ctx: typer.Context, given: Path | None) -> Path:
    """The file named by `-c`, after the command or before it."""
    from freshline.config import FILE_NAME

    return Path(given or ctx.find_root().params.get("config") or FILE_NAME)


def open_project(ctx: typer.Context, given: Path | None) -> Project:
    """The project, which is closed when the command ends."""
    from freshline.runs.project import Project

    project = Project(config_path(ctx, given))
    ctx.call_on_close(project.close)
    return project


def read_password(*, is_new: bool = False) -> str:
    """Never an argument, which every user of the machine could read."""
    if not sys.stdin.isatty():
        # Windows would read it in its code page, and PowerShell may begin with a byte order mark.
        try:
            return sys.stdin.buffer.readline().decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise UsageError(
                "The password is not UTF-8 text.", remedy="Type it at the prompt instead."
            ) from None
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=is_new, err=True))
