"""One reading of a sheet, for all that must be known of it before any of it is written."""

import bisect
import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from freshline.workbook.book import Book, Sheet, area_of
from freshline.workbook.follow import Resize
from freshline.workbook.package import serialize, tag
from freshline.workbook.references import (
    MAX_COLUMNS,
    MAX_ROWS,
    Area,
    column_number,
    row_template,
    shift,
    tokens,
)
from freshline.workbook.sheet import (
    FORMULA,
    Cell,
    SheetStream,
    attributes,
    cells_in,
    is_covered,
    row_span,
    rows_in,
    text_of,
)

_FORMULA_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"[^<>/]*+>\s*+<f\b([^<>/]*+)>([^<]++)</f>')
# Enough for a formula that looks back a year of days.
_TOP_ROWS = 370
_SHORTEST_FILL = 3


class Columns(NamedTuple):
    """Whole columns of a sheet: how finely we track what formulas read."""

    sheet: str
    left: int
    right: int


Input = Columns | str
"""What a formula reads: columns, or a table or defined name in lower case."""


@functools.lru_cache(maxsize=1024)
def inputs_of(formula: str, sheet: str, filled_right: int = 0) -> frozenset[Input]:
    found: set[Input] = set()
    for token in tokens(formula):
        if isinstance(token, str):
            if token == "indirect" and _is_on_own_sheet(formula):
                found.add(Columns(sheet, 1, MAX_COLUMNS))
            elif not token[0].isdigit():
                found.add(token)
        elif "OFFSET(" in formula.upper():
            # It reads cells at any distance from those that it names.
            found.add(Columns(token.sheet or sheet, 1, MAX_COLUMNS))
        else:
            reach = 0 if all(corner.fixed_column for corner in token.corners) else filled_right
            right = min(token.area.right + reach, MAX_COLUMNS)
            found.add(Columns(token.sheet or sheet, token.area.left, right))
    return frozenset(found)


def _is_on_own_sheet(formula: str) -> bool:
    """Whether each INDIRECT is like INDIRECT("A"&n), which cannot name another sheet."""
    addresses = re.findall(r'INDIRECT\("\$?[A-Z]{1,2}\$?[\d:"]', formula)
    names_a_sheet = any("!" in text for text in formula.split('"')[1::2])
    return len(addresses) == formula.count("INDIRECT(") and not names_a_sheet


class _Fills:
    """The stretches of one column in which a formula was filled down."""

    def __init__(self) -> None:
        self._stretches: list[range] = []
        self._rows = range(0)
        self._formula = ""
        self._template: list[str | int] = []

    def note(self, formula: str, rows: range) -> None:
        """Call it from the top down. `formula` is that of the first of `rows`."""
        if formula == self._formula and len(rows) == 1:
            return  # It has no relative rows, or was not filled down.
        template = row_template(formula, rows.start)
        if template == self._template and rows.start == self._rows.stop:
            rows = range(self._rows.start, rows.stop)
        self._rows, self._formula, self._template = rows, formula, template
        if len(rows) >= _SHORTEST_FILL:
            if self._stretches and self._stretches[-1].start == rows.start:
                self._stretches.pop()
            self._stretches.append(rows)

    def __contains__(self, row: int) -> bool:
        place = bisect.bisect(self._stretches, row, key=lambda rows: rows.start)
        return place > 0 and row in self._stretches[place - 1]


class Survey:
    """A sheet's frame, what its formulas read, and what lies in and below its tables."""

    def __init__(self, book: Book, sheet: Sheet, resizes: Sequence[Resize] = ()) -> None:
        self.sheet = sheet
        own = [resize for resize in resizes if resize.table.sheet is sheet]
        self.rows_read: set[int] = set()
        """The top rows and the last two of each table being refilled."""
        for table in (resize.table for resize in own):
            self.rows_read.update(table.area.rows[:_TOP_ROWS], table.area.rows[-2:])
        self.cells: dict[tuple[int, int], Cell] = {}
        """Those of the rows that were read, by row and column."""
        self.occupied: dict[Area, Cell] = {}
        """For each area that a table would grow into, the first cell in the way."""
        self.inputs: dict[int, set[Input]] = defaultdict(set)
        """By column, what the formulas in it read."""
        self.arrays: list[Area] = []
        """The cells that array formulas of more than one cell fill."""
        self._shared: dict[str, tuple[int, int, str]] = {}
        self._fills: dict[int, _Fills] = defaultdict(_Fills)
        self._last_row = max((resize.area.bottom for resize in own), default=MAX_ROWS)
        stream = SheetStream(book.package, sheet.part)
        for chunk in stream.chunks():
            if b"<f" in chunk:
                self._note_formulas(chunk)
            self._note_cells(chunk, [resize.claimed for resize in own])
            self._note_last_row(chunk, [resize.rewritten for resize in own])
        self.frame = stream.frame()
        self.is_plain = not stream.was_respelled
        self._frame_before = serialize(self.frame)
        for extent in self.frame.iter(tag("dimension")) if own else ():
            area = functools.reduce(Area.union, (resize.area for resize in own), area_of(extent))
            extent.set("ref", str(area._replace(bottom=self._last_row)))

    @property
    def frame_changed(self) -> bool:
        return serialize(self.frame) != self._frame_before

    def formula(self, cell: Cell) -> str | None:
        """A cell's formula, spelled out if it is shared with other cells."""
        found = FORMULA.search(cell.content)
        if not found:
            return None
        if found[2]:
            return text_of(found[2])
        if not (first := self._shared.get(attributes(found[1]).get("si", ""))):
            return None
        row, column, formula = first
        return shift(formula, cell.row - row, cell.column - column)

    def is_filled_down(self, cell: Cell) -> bool:
        """Whether a cell's formula is one of a stretch that differ only by their rows."""
        return cell.row in self._fills[cell.column]

    def _note_formulas(self, chunk: bytes) -> None:
        for name, number, given, text in _FORMULA_CELL.findall(chunk):
            row, column, formula = int(number), column_number(name.decode()), text_of(text)
            if "ref" in (settings := attributes(given) if given else {}):
                self._note_group(row, column, formula, settings)
            else:
                self.inputs[column] |= inputs_of(formula, self.sheet.key)
                self._fills[column].note(formula, range(row, row + 1))

    def _note_group(self, row: int, column: int, formula: str, settings: dict[str, str]) -> None:
        """A shared or array formula, which is written once for a range of cells."""
        area = Area.parse(settings["ref"])
        if settings.get("t") == "shared":
            self._shared[settings.get("si", "")] = row, column, formula
            for member in area.columns:
                self._fills[member].note(shift(formula, area.top - row, member - column), area.rows)
        elif area[:2] != area[2:]:
            self.arrays.append(area)
        else:
            self._fills[column].note(formula, area.rows)
        # The cells of one formula go stale together.
        group = Columns(self.sheet.key, area.left, area.right)
        read = inputs_of(formula, self.sheet.key, area.right - area.left) | {group}
        for member in area.columns:
            self.inputs[member] |= read

    def _note_last_row(self, chunk: bytes, replaced: Sequence[Area]) -> None:
        if row_span(chunk)[-1] > self._last_row and not is_covered(chunk, replaced):
            staying = (cell.row for cell in cells_in(chunk) if not cell.is_within(replaced))
            self._last_row = max(self._last_row, max(staying, default=0))

    def _note_cells(self, chunk: bytes, vacant: Sequence[Area]) -> None:
        span, rows = row_span(chunk), self.rows_read
        areas = [area for area in vacant if area.top < span.stop and area.bottom >= span.start]
        if not areas and not any(number in span for number in rows):
            return
        for row in rows_in(chunk):
            if row.number in rows:
                self.cells |= {(cell.row, cell.column): cell for cell in cells_in(row.content)}
            for area in areas:
                if area.top <= row.number <= area.bottom and area not in self.occupied:
                    for cell in cells_in(row.content):
                        if area.holds(cell.row, cell.column) and not cell.is_blank:
                            self.occupied.setdefault(area, cell)
