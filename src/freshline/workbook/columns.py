"""What fills each column of a table: a column of the query's rows, or a formula."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from freshline.errors import FreshlineError
from freshline.wording import listing
from freshline.workbook.book import Table
from freshline.workbook.package import is_set, tag
from freshline.workbook.references import row_template, shift
from freshline.workbook.sheet import Cell
from freshline.workbook.survey import Survey

CALCULATED = tag("calculatedColumnFormula")

_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda name: name.strip().casefold(),
    lambda name: re.sub(r"[\s_]+", "", name).casefold(),
)


@dataclass(frozen=True)
class Calculation:
    formula: str
    """As it would read in the table's first row."""
    is_array: bool
    opening: list[Cell]
    """The top cells that do without the formula, as the first of a running balance does."""


Origin = int | Calculation
"""A column's position in the query's rows, or how it is calculated."""


def match_columns(table: Table, survey: Survey, names: Sequence[str]) -> list[Origin]:
    """The origin of each of the table's columns, given the `names` of the query's."""
    origins: list[Origin] = []
    missing = []
    for index, header in enumerate(table.headers):
        column = _OldColumn(table, survey, index)
        is_calculated = column.declared and not column.was_pasted_over
        if not is_calculated and (position := _position(header, names, table)) is not None:
            origins.append(position)
        elif formula := column.filled_formula or column.declared:
            origins.append(column.calculation(formula))
        else:
            missing.append(f"'{header}'")
    if missing:
        raise FreshlineError(
            f"The rows for {table.name} have no column {listing(missing)}. "
            f"Their columns are: {', '.join(names)}.",
            remedy="Rename the header in Excel, or feed the table from a query that names its "
            "columns as the headers do.",
        )
    return origins


def _position(header: str, names: Sequence[str], table: Table) -> int | None:
    for spelled in _SPELLINGS:
        found = [index for index, name in enumerate(names) if spelled(name) == spelled(header)]
        if len(found) > 1:
            raise FreshlineError(
                f"{len(found)} columns of the rows for {table.name} fit its header '{header}'.",
                remedy="Feed the table from a query that has only one of them.",
            )
        if found and (names[found[0]] == header or names[found[0]] not in table.headers):
            return found[0]
    return None


class _OldColumn:
    """A column as it was saved.

    The table declares a formula for a calculated column. But other programs declare none, and Excel
    can keep an old one after every cell was changed. So where the cells agree, they are believed.
    """

    def __init__(self, table: Table, survey: Survey, index: int) -> None:
        self._table = table
        self._survey = survey
        self._number = table.area.left + index
        self._top, self._bottom = table.body.top, table.body.bottom
        self._declaration = table.columns[index].find(CALCULATED)
        self.declared: str = table.columns[index].findtext(CALCULATED) or ""

    @property
    def filled_formula(self) -> str | None:
        """The last cell's formula, if it was filled down from the first row that can have it."""
        if self._is_only_opening or not (last := self._formula(self._bottom)):
            return None
        first_row = self._top + self._rows_back(last)
        starts = [self._top, first_row] if first_row < self._bottom else [self._top]
        return last if any(self._formula(row) == last for row in starts) else None

    @property
    def was_pasted_over(self) -> bool:
        """Whether values stand where the declared formula should."""
        rows = (self._top, self._bottom)
        has_values = not all(self._cell(row).is_blank for row in rows)
        return has_values and not any(map(self._formula, rows)) and not self._is_only_opening

    def calculation(self, formula: str) -> Calculation:
        is_array = is_set(self._declaration, "array")
        is_array |= b't="array"' in self._cell(self._bottom).content
        back = self._rows_back(formula)
        rows = range(self._top, self._top + back)
        own = [row for row in rows if self._is_exception(row, formula)]
        # Above row 1, a reference would wrap round to the bottom of the sheet.
        too_high = [row for row in rows if row <= back and row not in own]
        blanks = [Cell(row, self._number, b"", b"") for row in too_high]
        return Calculation(formula, is_array, [*map(self._cell, own), *blanks])

    @property
    def _is_only_opening(self) -> bool:
        """Whether the table is too short for any cell to show the declared formula."""
        return len(self._table.body.rows) <= self._rows_back(self.declared)

    def _is_exception(self, row: int, formula: str) -> bool:
        """Whether the author gave this cell something else, or left it blank on purpose."""
        if row > self._bottom or row not in self._survey.rows_read:
            return False
        if not self._cell(row).is_blank:
            return self._formula(row) != formula
        if self._is_only_opening:
            return not self._was_emptied
        return self._formula(self._bottom) is not None

    @property
    def _was_emptied(self) -> bool:
        cells = (self._survey.cells.get((self._top, column)) for column in self._table.area.columns)
        return is_set(self._table.root, "insertRow") or all(not c or c.is_blank for c in cells)

    def _cell(self, row: int) -> Cell:
        return self._survey.cells.get((row, self._number)) or Cell(row, self._number, b"", b"")

    def _formula(self, row: int) -> str | None:
        """A cell's formula as it would read in the first row."""
        formula = self._survey.formula(self._cell(row))
        return formula and shift(formula, self._top - row, 0)

    def _rows_back(self, formula: str) -> int:
        """How many rows above its own a formula reads."""
        offsets = [piece for piece in row_template(formula, self._top) if isinstance(piece, int)]
        return -min([0, *offsets])
