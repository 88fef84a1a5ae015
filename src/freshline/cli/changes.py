"""`diff` and `undo`."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated

import typer

from freshline.cli.options import ConfigOption, JsonOption, open_project
from freshline.cli.output import grid, print_json, say, visible
from freshline.wording import count

if TYPE_CHECKING:
    from freshline.warehouse.diffs import Diff, SampleRow

_Table = Annotated[str, typer.Argument(metavar="TABLE", help="A table of the configuration.")]
_HEADINGS = {
    "load": "What the load of {at} did to {table}",
    "held": "What the load that was held at {at} would do to {table}",
    "undo": "What the undo of {at} did to {table}",
}
_SHOWN_COLUMNS, _SHOWN_CHARACTERS = 8, 40


def diff(
    ctx: typer.Context, table: _Table, as_json: JsonOption = False, config: ConfigOption = None
) -> None:
    """Show what a held load would change, or what the last load did.

    It gives counts, the columns that changed, totals, and some rows with their old and new values.
    """
    found = open_project(ctx, config).diff(table)
    if as_json:
        print_json(found.model_dump(mode="json"))
    else:
        say("\n\n".join("\n".join(lines) for lines in _sections(found)))


def undo(
    ctx: typer.Context, table: _Table, as_json: JsonOption = False, config: ConfigOption = None
) -> None:
    """Take back a table's last load.

    This is for the modes that keep rows: upsert, append, archive and history. Run it again
    for the load before, up to 14 days back.
    """
    done = open_project(ctx, config).undo(table, triggered_by="command line")
    if as_json:
        print_json(done)
    else:
        say(visible(done.message))


def _sections(found: Diff) -> Iterator[list[str]]:
    heading = _HEADINGS[found.kind].format(at=f"{found.at:%Y-%m-%d %H:%M}", table=found.table)
    counts = (
        f"{found.added:,} added, {found.changed:,} changed, {found.removed:,} removed: "
        f"from {found.rows_before:,} to {count(found.rows_after)}."
    )
    yield [visible(line) for line in (f"{heading}:", counts, *found.notes)]
    if found.columns:
        rows = ((name, f"{rows:,}") for name, rows in found.columns.items())
        yield grid(("column", "rows changed"), rows, right=[1])
    if found.totals:
        header = ("total of", "before", "after", "in old rows", "in new rows")
        totals = (
            (name, *_spelled([total.before, total.after, total.old, total.new]))
            for name, total in found.totals.items()
        )
        yield grid(header, totals, right=range(1, 5))
    if found.samples:
        yield _samples(found)


def _spelled(numbers: list[Decimal | None]) -> list[str]:
    """All with the same number of places."""
    places = max(len(f"{number or Decimal(0):f}".partition(".")[2]) for number in numbers)
    return ["unknown" if number is None else f"{number:,.{places}f}" for number in numbers]


def _samples(found: Diff) -> list[str]:
    names = list(found.samples[0].new or found.samples[0].old or ())
    # The first column is most often the key.
    chosen = list(dict.fromkeys([*names[:1], *found.columns, *names]))[:_SHOWN_COLUMNS]
    shown = [name for name in names if name in chosen]
    rows = ((row.change, *(_cell(row, name) for name in shown)) for row in found.samples)
    lines = grid(("", *shown), rows)
    if more := len(names) - len(shown):
        lines.append(f"(--json has {count(more, 'more column')})")
    return lines


def _cell(row: SampleRow, name: str) -> str:
    values = [side[name] for side in (row.old, row.new) if side]
    texts = (
        "NULL" if value is None else value[:_SHOWN_CHARACTERS] for value in dict.fromkeys(values)
    )
    return " -> ".join(texts)
