"""A mail's HTML and its plain text."""

from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

from freshline.actions.email.grids import Grid
from freshline.wording import count

# The width of the mail's text, in CSS pixels.
_WIDTH = 784

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("freshline.actions.email", "."),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)


@dataclass(frozen=True)
class Picture:
    id: str
    title: str | None
    description: str
    png: bytes

    @property
    def width(self) -> int:
        """Outlook ignores max-width, so the width is stated: the PNG's own, if that fits."""
        return min(int.from_bytes(self.png[16:20]), _WIDTH)


def render(
    *,
    subject: str,
    facts: Sequence[str],
    paragraphs: Sequence[str],
    pictures: Sequence[Picture],
    grids: Sequence[Grid],
    attached: Sequence[str],
) -> tuple[str, str]:
    """The plain text and the HTML."""
    paragraphs = [paragraph for paragraph in paragraphs if paragraph]
    attachments = f"Attached: {', '.join(attached)}" if attached else ""
    html = _templates.get_template("mail.html").render(
        subject=subject,
        facts=facts,
        paragraphs=paragraphs,
        pictures=pictures,
        grids=grids,
        attachments=attachments,
        note=_note,
        width=_WIDTH,
    )
    blocks = [
        "\n".join([subject, *facts]),
        *paragraphs,
        *(f"[Picture: {picture.title or picture.description}]" for picture in pictures),
        *map(_as_text, grids),
        attachments,
    ]
    return "\n\n".join(filter(None, blocks)) + "\n", html


def _note(grid: Grid) -> str:
    if grid.left_out:
        return f"… and {count(grid.left_out, 'more row')}."
    return "" if grid.rows else "No rows."


def _as_text(grid: Grid) -> str:
    rows = [[" ".join(cell.split()) for cell in row] for row in (grid.columns, *grid.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [
        "  ".join(
            cell.rjust(width) if numeric else cell.ljust(width)
            for cell, width, numeric in zip(row, widths, grid.numeric, strict=True)
        ).rstrip()
        for row in rows
    ]
    return "\n".join(filter(None, [grid.title, *lines, _note(grid)]))
