"""The command line. Each command is a function whose module is imported only when it is used."""

import atexit
import gc
import importlib
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from freshline.cli.options import ConfigOption
from freshline.cli.output import complain, prepare_streams
from freshline.errors import FreshlineError, Held, UsageError, Waiting, suggest
from freshline.processes import disable_pydantic_plugins

# A command's module under freshline.cli, and in it a function or, for a group, a `typer.Typer`.
COMMANDS = {
    "demo": "starting:demo",
    "init": "starting:init",
    "plan": "running:plan",
    "run": "running:run",
    "preview": "previewing:preview",
    "status": "reports:status",
    "history": "reports:history",
    "log": "reports:log",
    "query": "data:query",
    "verify": "data:verify",
    "diff": "changes:diff",
    "undo": "changes:undo",
    "connect": "connecting:connect",
    "copy-warehouse": "copying:copy_warehouse",
    "serve": "serving:serve",
    "user": "users:app",
    "next": "scheduling:next_slots",
    "worker": "working:worker",
    "workers": "scheduling:list_workers",
    "slots": "scheduling:list_slots",
    "pause": "scheduling:pause",
    "resume": "scheduling:resume",
    "cancel": "scheduling:cancel",
    "export": "exporting:export",
    "task": "working:task",
    "schema": "starting:schema",
}

_STATUSES = ((UsageError, 2), (Held, 3), (Waiting, 4))
_PLAIN: dict[str, Any] = {
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}


class _Command(TyperCommand):
    """Its help shows arguments as they are typed, without Python's types."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(name for name, _ in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = (p for p in self.get_params(ctx) if p.param_type_name == "option")
        records = [record for option in options if (record := option.get_help_record(ctx))]
        for title, rows in (("Arguments", self._arguments()), ("Options", records)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[tuple[str, str]]:
        found = (p for p in self.params if isinstance(p, TyperArgument))
        return [(str(argument.metavar), str(argument.help)) for argument in found]


class _LazyCommands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            ctx.fail(f"There is no command '{cmd_name}'.{suggest(cmd_name, COMMANDS)}")
        module, _, attribute = COMMANDS[cmd_name].partition(":")
        target = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
        holder = typer.Typer(**_PLAIN)
        if isinstance(target, typer.Typer):
            for each in target.registered_commands:
                each.cls = _Command
            holder.add_typer(target, name=cmd_name)
        else:
            # A summary that is not given is cut off to fit one line.
            summary = target.__doc__.partition("\n")[0]
            holder.command(cmd_name, cls=_Command, short_help=summary)(target)
        return typer.main.get_group(holder).commands[cmd_name]


app = typer.Typer(cls=_LazyCommands, no_args_is_help=True, **_PLAIN)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"freshline {version('freshline')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    config: ConfigOption = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Load warehouse tables, stop bad data, and only then refresh dashboards and send mail.

    To begin, run `freshline demo` or `freshline init SOURCE_URL`.
    """


def main() -> None:
    # A fifth of a small run went into collecting garbage among modules, as they load and at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    disable_pydantic_plugins()
    prepare_streams()
    try:
        # On Windows, expanding arguments would turn the * of a query into file names.
        app(prog_name="freshline", windows_expand_args=False)
    except FreshlineError as error:
        complain(str(error))
        sys.exit(next((status for kind, status in _STATUSES if isinstance(error, kind)), 1))
