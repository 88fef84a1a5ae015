"""How a delimited file is laid out, judged from its first lines."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass

from freshline.config.tables import Table
from freshline.errors import FreshlineError
from freshline.source.files.grid import filled, shown
from freshline.source.files.header import (
    HEAD_ROWS,
    check_head,
    find_header,
    is_title_above,
    looks_like_data,
    recognised,
)
from freshline.source.files.quoting import Syntax

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


@dataclass(frozen=True)
class Dialect:
    syntax: Syntax
    header: list[str]
    header_line: int
    """0 if there is none."""
    lines_before_data: int
    width: int
    """Fields in a data row, which a separator at the end makes differ from the header's."""


def find_dialect(head: bytes, table: Table, label: str, expected: frozenset[str]) -> Dialect | None:
    """The layout of a file that starts with `head`, or None if that is blank."""
    if re.match(rb'\s*(<(\?xml|!doctype|html|table)|%PDF-|\[?\s*\{\s*")', head, re.IGNORECASE):
        raise FreshlineError(
            f"{label} holds HTML, XML, JSON or PDF, not rows of separated values.",
            remedy="Save it as CSV or as an Excel workbook.",
        )
    declared = re.match(rb'"?sep=([ -~\t])"?[,;\t]*(?=[\r\n]|$)', head, re.IGNORECASE)
    if declared:
        head = head[declared.end() :]
    named = table.separator or (declared and declared[1].decode())
    # A separator that is absent stands for a file of one column.
    absent = [separator for separator in SEPARATORS if separator.encode() not in head]
    possible = [named] if named else [s for s in SEPARATORS if s not in absent[1:]]
    tried = [_Trial(head, Syntax(s, table), table.header_row, expected) for s in possible]
    best = max(tried, key=lambda trial: trial.score)
    # Rows of bare separators are blank, though another separator would take them for text.
    if not best.body or not head.strip(b" \r\n,;\t|"):
        if table.header_row and head.strip():
            raise FreshlineError(
                f"{label} has nothing on line {table.header_row}.", remedy="Correct header_row."
            )
        return None
    first, skip = best.body[0], table.skip_rows or 0
    if table.header_row == 0:
        start = best.body[skip - 1].last_line if 0 < skip <= len(best.body) else first.line - 1
        return Dialect(best.syntax, [""] * len(first.cells), 0, start, len(first.cells))
    is_open = table.header_row is None and not recognised(first.cells, expected)
    if is_open and best.body[1:] and is_title_above(first.cells, best.body[1].cells):
        raise FreshlineError(
            f"{label}, line {first.line} looks like a title: {shown(','.join(first.cells))}.",
            remedy=f"Set header_row: {best.body[1].line} if the names are below it, "
            f"or header_row: {first.line} if these are the names.",
        )
    later_names = [cell for cell in first.cells[1:] if cell]
    if later_names and all(cell.startswith(" ") for cell in later_names):
        best = _Trial(head, Syntax(best.syntax.separator, table, padded=True), first.line, expected)
    first, *data = best.body
    # SQL Server's tools underline the names.
    underline = [r for r in data[:1] if all(re.fullmatch(" *--+ *", cell) for cell in r.cells)]
    skip += len(underline)
    records = [record for record in best.records if record not in underline]
    rows = [record.cells for record in records]
    check_head(rows, table, lambda i: f"{label}, line {records[i].line}", expected, first.line)
    width = _data_width(first.cells, [record.cells for record in data[skip:]])
    start = [first, *data[:skip]][-1].last_line
    return Dialect(best.syntax, first.cells[:width], first.line, start, width)


class _Trial:
    """The first lines, split at one of the possible separators."""

    def __init__(
        self, head: bytes, syntax: Syntax, header_row: int | None, expected: frozenset[str]
    ) -> None:
        self.syntax = syntax
        found = list(itertools.islice(syntax.records(head), HEAD_ROWS + (header_row or 0)))
        if header_row is None:
            start = find_header([record.cells for record in found], expected) or 0
        else:
            start = sum(record.line < header_row for record in found)
        self.records = found[start:]
        """From the header on."""
        self.body = [record for record in self.records if filled(record.cells)]
        if header_row and self.body and self.body[0].line != header_row:
            self.body = []
        header = self.body[0].cells if self.body else []
        width = _data_width(header, [record.cells for record in self.body[1:]])
        agreeing = sum(len(record.cells) == width for record in self.body[1:])
        split = sum(len(record.cells) > 1 for record in self.body)
        # Below a title, the separator must be in most rows. In a first line, it speaks for itself.
        is_first = not any(filled(record.cells) for record in found[:start])
        self.score = (
            len(header) > 1 and (is_first or split * 2 > len(self.body)),
            recognised(header, expected),
            not looks_like_data(header),
            agreeing,
            # A comma is often part of a name or a number; the other separators seldom are.
            len(header) > 1 and syntax.separator != ",",
            len(header),
            syntax.separator.encode() not in head,
        )


def _data_width(header: list[str], rows: list[list[str]]) -> int:
    if not rows:
        return len(header)
    width, times = Counter(map(len, rows)).most_common(1)[0]
    if width < len(header) and not filled(header[width:]):
        return width
    surplus_is_blank = not any(filled(row[len(header) :]) for row in rows)
    return (
        width if width > len(header) and surplus_is_blank and times > len(rows) / 2 else len(header)
    )
