"""How a delimited file is laid out, judged from its first lines."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from freshline.config.tables import Table
from freshline.errors import FreshlineError
from freshline.source.files import grid

MAX_ROW_BYTES = 64 << 20
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))


@dataclass(frozen=True)
class Record:
    line: int
    last_line: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    header: list[str]
    header_line: int
    """0 if there is none."""
    lines_before_data: int
    width: int
    """Fields in a data row, which a separator at the end makes differ from the header's."""
    padded: bool
    """Whether a space follows each separator."""


def records(text: str, separator: str, padded: bool = False) -> Iterator[Record]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=padded)
    line = 0
    for cells in reader:
        yield Record(line + 1, reader.line_num, cells)
        line = reader.line_num


def find_dialect(head: str, table: Table, label: str, expected: frozenset[str]) -> Dialect | None:
    """The layout of a file that starts with `head`, or None if that is blank."""
    _refuse_other_formats(head, label)
    declared = re.match(r'"?sep=([ -~\t])"?[,;\t]*(?=[\r\n]|$)', head, re.IGNORECASE)
    if declared:
        head = head[declared.end() :]
    named = table.separator or (declared and declared[1])
    # A separator that is absent stands for a file of one column.
    absent = [separator for separator in SEPARATORS if separator not in head]
    possible = [named] if named else [s for s in SEPARATORS if s not in absent[1:]]
    tried = [_Trial(head, separator, table.header_row, expected) for separator in possible]
    best = max(tried, key=lambda trial: trial.score)
    # Rows of bare separators are blank, though another separator would take them for text.
    if not best.body or not head.strip(" \r\n" + "".join(SEPARATORS)):
        if table.header_row and head.strip():
            raise FreshlineError(
                f"{label} has nothing on line {table.header_row}.", remedy="Correct header_row."
            )
        return None
    first, *data = best.body
    if table.header_row == 0:
        width = len(first.cells)
        return Dialect(best.separator, [""] * width, 0, first.line - 1, width, padded=False)
    if table.header_row is None:
        grid.refuse_missing_header(first.cells, first.line, f"{label}, line {first.line}", expected)
    later_names = [cell for cell in first.cells[1:] if cell]
    padded = bool(later_names) and all(cell.startswith(" ") for cell in later_names)
    if padded:
        first, *data = _Trial(head, best.separator, first.line, expected, padded=True).body
    last_line = first.last_line
    # SQL Server's tools underline the names.
    if data and all(re.fullmatch(" *--+ *", cell) for cell in data[0].cells):
        last_line = data.pop(0).last_line
    width = _data_width(first.cells, [record.cells for record in data])
    return Dialect(best.separator, first.cells[:width], first.line, last_line, width, padded)


class _Trial:
    """The first lines, split at one of the possible separators."""

    def __init__(
        self,
        head: str,
        separator: str,
        header_row: int | None,
        expected: frozenset[str],
        padded: bool = False,
    ) -> None:
        self.separator = separator
        limit = grid.HEAD_ROWS + (header_row or 0)
        found = list(itertools.islice(records(head, separator, padded), limit))
        if header_row is None:
            start = grid.find_header([record.cells for record in found], expected) or 0
        else:
            start = sum(record.line < header_row for record in found)
        self.body = [record for record in found[start:] if grid.filled(record.cells)]
        if header_row and self.body and self.body[0].line != header_row:
            self.body = []
        header = self.body[0].cells if self.body else []
        width = _data_width(header, [record.cells for record in self.body[1:]])
        agreeing = sum(len(record.cells) == width for record in self.body[1:])
        split = sum(len(record.cells) > 1 for record in self.body)
        # Below a title, the separator must be in most rows. In a first line, it speaks for itself.
        is_first = not any(grid.filled(record.cells) for record in found[:start])
        self.score = (
            len(header) > 1 and (is_first or split * 2 > len(self.body)),
            grid.recognised(header, expected),
            not grid.looks_like_data(header),
            agreeing,
            # A comma is often part of a name or a number; the other separators seldom are.
            len(header) > 1 and separator != ",",
            len(header),
            separator not in head,
        )


def _data_width(header: list[str], rows: list[list[str]]) -> int:
    if not rows:
        return len(header)
    width, times = Counter(map(len, rows)).most_common(1)[0]
    if width < len(header) and not grid.filled(header[width:]):
        return width
    surplus_is_blank = not any(grid.filled(row[len(header) :]) for row in rows)
    return (
        width if width > len(header) and surplus_is_blank and times > len(rows) / 2 else len(header)
    )


def _refuse_other_formats(head: str, label: str) -> None:
    if "\0" in head[:4]:
        raise FreshlineError(
            f"{label} is not text, or is UTF-16 without a byte-order mark.",
            remedy="If it is UTF-16, set encoding: utf-16-le",
        )
    if re.match(r'\s*(<(\?xml|!doctype|html|table)|%PDF-|\[?\s*\{\s*")', head, re.IGNORECASE):
        raise FreshlineError(
            f"{label} holds HTML, XML, JSON or PDF, not rows of separated values.",
            remedy="Save it as CSV or as an Excel workbook.",
        )
