"""`copy-warehouse`."""

import contextlib
import time
from typing import Annotated

import typer

from freshline.cli.options import ConfigOption, JsonOption, open_project
from freshline.cli.output import is_terminal, print_json, say, visible
from freshline.load.copying.copy import CopyObserver, CopyResult
from freshline.secrets import redact
from freshline.wording import count, listing

_LINE_SECONDS = 10


def copy_warehouse(
    ctx: typer.Context,
    url: Annotated[
        str | None,
        typer.Argument(metavar="[URL]", help="Where to copy to. By default, your warehouse."),
    ] = None,
    origin: Annotated[
        str | None,
        typer.Option("--from", metavar="URL", help="What to copy. By default, your warehouse."),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Copy nothing; only list what would be left behind or would not run."
        ),
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Move, back up or restore the warehouse.

    Copies every table with its bookkeeping, and compares every row. Nothing is overwritten, and a
    copy that was cut short goes on where it stopped. A URL may hold ${NAME}, as in the
    configuration.
    """
    project = open_project(ctx, config)
    with contextlib.closing(_Lines()) as lines:
        observer = None if as_json else lines
        result = project.copy_warehouse(url, origin=origin, dry_run=dry_run, observer=observer)
    if as_json:
        print_json(result)
    elif dry_run:
        if not result.refused_sql:
            say("No SQL table or check was found that the target cannot run.")
        say("Nothing was copied.")
    else:
        rows = count(sum(result.tables.values()))
        say(f"The copy has {count(len(result.tables), 'table')} and {rows}, all compared.")
        if url:
            say("To load into it from now on, set `warehouse:` to its URL.")


class _Lines(CopyObserver):
    """A line for each table. Below them, one that counts rows: in place on a terminal."""

    def __init__(self) -> None:
        self._doing, self._shown, self._shown_at = "", "", time.monotonic()
        self._tables = self._done = 0

    def surveyed(self, result: CopyResult, tables: int) -> None:
        self._tables = tables
        if result.refused_sql:
            self.warn("The target cannot run these. Change them before you load into it:")
        for name, why in result.refused_sql.items():
            self._say(f"  {name}: {' '.join(why.split())}")
        if result.views:
            self.warn(f"Views are not copied. Create these again: {listing(result.views)}.")
        if schemas := listing(result.other_schemas):
            self.warn(f"Schemas in which freshline has no table are not copied: {schemas}.")

    def started(self, table: str, doing: str) -> None:
        self._doing = f"{table}: {doing}"

    def progress(self, rows: int, of: int | None) -> None:
        line = visible(f"{self._doing}, {f'{rows:,} of {count(of)}' if of else count(rows)}")
        if is_terminal():
            self.close()
            self._shown = line[: typer.get_terminal_size().columns - 1]
            print(self._shown, end="", flush=True)
        elif time.monotonic() - self._shown_at > _LINE_SECONDS:
            self._say(line)

    def warn(self, text: str) -> None:
        self._say(f"Warning: {text}")

    def finished(self, table: str, rows: int, *, was_there: bool) -> None:
        self._done += 1
        what = "already there" if was_there else "copied"
        self._say(f"[{self._done}/{self._tables}] {table}: {count(rows)} {what}, and compared.")

    def close(self) -> None:
        if self._shown:
            print(f"\r{' ' * len(self._shown)}\r", end="", flush=True)
            self._shown = ""

    def _say(self, text: str) -> None:
        self.close()
        self._shown_at = time.monotonic()
        say(visible(redact(text)))
