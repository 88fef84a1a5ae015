"""Text and JSON on the console."""

import dataclasses
import io
import json
import os
import sys
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from datetime import date, time
from typing import Any

import typer

from freshline.secrets import redact

_COLOURS = {
    "updated": "green",
    "ok": "green",
    "running": "cyan",
    "waiting": "yellow",
    "held": "yellow",
    "blocked": "magenta",
    "failed": "red",
    "interrupted": "red",
}
_OUTCOME_WIDTH = len("unchanged")
# Rows and programs' output must not be able to steer the terminal.
_CONTROLS = {c: f"\\x{c:02x}" for c in (*range(32), *range(127, 160)) if chr(c) not in "\t\n"}


def prepare_streams() -> None:
    """Escape what the console cannot show, instead of failing on it."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def is_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def visible(text: str) -> str:
    return text.translate(_CONTROLS)


def say(text: str = "") -> None:
    # The stream is named so that a live display, which replaces it, prints above its bars.
    typer.echo(text, file=sys.stdout, color=is_terminal() and not os.environ.get("NO_COLOR"))


def complain(text: str) -> None:
    typer.echo(visible(redact(text)), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=jsonable))


def jsonable(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return vars(value)
    if isinstance(value, bytes):
        return value.hex()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def width(text: str) -> int:
    """How many cells of a terminal the text takes."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _padded(text: str, cells: int, right: bool = False) -> str:
    gap = " " * (cells - width(text))
    return gap + text if right else text + gap


def painted(outcome: str) -> str:
    return typer.style(outcome, fg=_COLOURS.get(outcome.strip()), dim=outcome == "unchanged")


def step_block(name: str, name_width: int, outcome: str, lines: Iterable[str]) -> str:
    """A step's name and outcome, with its message hanging beside them."""
    cells = max(len(outcome), _OUTCOME_WIDTH)
    indent = " " * (name_width + cells + 4)
    pieces = [visible(piece) for line in lines for piece in line.splitlines()]
    if is_terminal() and (room := typer.get_terminal_size().columns - len(indent) - 1) >= 40:
        import textwrap

        pieces = [part for piece in pieces for part in textwrap.wrap(piece, room) or [""]]
    head = f"{_padded(name, name_width)}  {painted(outcome)}{' ' * (cells - len(outcome))}  "
    return (head + f"\n{indent}".join(pieces)).rstrip()


def grid(
    header: Sequence[str], rows: Iterable[Sequence[str | None]], right: Collection[int] = ()
) -> list[str]:
    """The lines of a table; `right` has the numbers of the columns to align to the right."""
    cells = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(width(row[n]) for row in cells) for n in range(len(header))]
    cells.insert(1, ["-" * cell_width for cell_width in widths])
    return [
        "  ".join(_padded(cell, widths[n], n in right) for n, cell in enumerate(row)).rstrip()
        for row in cells
    ]


def _cell(value: str | None) -> str:
    return "NULL" if value is None else visible(value).replace("\n", "\\n").replace("\t", "\\t")
