"""Making fixed ranges follow a table that grew or shrank."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from freshline.workbook.book import Table
from freshline.workbook.references import Area, Corner, Reference, rewrite


@dataclass(frozen=True)
class Resize:
    table: Table
    rows: int

    @property
    def body(self) -> Area:
        """The new body. A table with no rows keeps a blank one."""
        return self.table.body._replace(bottom=self.table.body.top + max(self.rows, 1) - 1)

    @property
    def area(self) -> Area:
        return self.table.area._replace(bottom=self.body.bottom + self.table.has_totals)

    @property
    def claimed(self) -> Area:
        """The cells that the table gains; no rows if it does not grow."""
        return self.area._replace(top=self.table.area.bottom + 1)

    @property
    def rewritten(self) -> Area:
        """Every cell below the header that the table had or will have."""
        return self.body._replace(bottom=max(self.area.bottom, self.table.area.bottom))


class Use(Enum):
    """What a reference is for, which decides how it follows a table."""

    FORMULA = auto()
    """A lone cell means that cell."""
    FILLED = auto()
    """A formula that is filled down, so that its relative rows differ in each of its cells."""
    SERIES = auto()
    """The data of a chart, pivot or name. A lone cell may be the body of a table of one row."""
    FORMAT = auto()
    """As SERIES, but it may begin in any row, and missing rows is not worth a warning."""
    PAGE = auto()
    """A print area, which may be wider than the table."""


class Follower:
    def __init__(self, resizes: Sequence[Resize]) -> None:
        self._resizes = [resize for resize in resizes if resize.body != resize.table.body]
        self.warnings: dict[tuple[str, str], str] = {}

    def follow(self, formula: str, sheet: str, owner: str, use: Use, row: int = 0) -> str:
        """`formula` of `sheet`, with the ranges that reached a table's last row reaching it again.

        `owner` names the formula in warnings; `row` is that of its cell, if it has one.
        """

        def corners(reference: Reference) -> tuple[Corner, ...]:
            if use is Use.FILLED and not reference.corners[-1].fixed_row:
                return reference.corners
            for resize in self._resizes:
                table = resize.table
                if (reference.sheet or sheet) == table.sheet.key:
                    own_row = row if sheet == table.sheet.key else 0
                    if moved := _moved(reference, resize, use, own_row):
                        return moved
                    if _left_behind(reference, resize, use):
                        self.warnings.setdefault(
                            (owner, table.name),
                            f"{owner} refers to {reference.area}, which does not follow "
                            f"{table.name} to {resize.body}. To cover all its rows, make it "
                            "refer to the table's whole column.",
                        )
            return reference.corners

        return rewrite(formula, corners) if self._resizes else formula


def _moved(reference: Reference, resize: Resize, use: Use, row: int) -> tuple[Corner, ...] | None:
    """The reference's new corners, or None if it stays."""
    area, table = reference.area, resize.table
    first, last = reference.corners[0], reference.corners[-1]
    is_outgrown = table.area.bottom <= area.bottom < resize.area.bottom
    if use is Use.PAGE and is_outgrown and area.top <= table.area.top and area.overlaps(table.area):
        return first, last._replace(row=resize.area.bottom)
    is_inside = table.area.left <= area.left and area.right <= table.area.right
    if not is_inside or not first.row or first.row > last.row:
        return None
    if table.has_totals and area.top == area.bottom == table.area.bottom:
        return tuple(corner._replace(row=resize.area.bottom) for corner in reference.corners)
    # Editing splits a format's range into pieces, of which the last must reach the new rows.
    lowest_top = min(table.body.bottom, resize.body.bottom) if use is Use.FORMAT else table.body.top
    if area.top > lowest_top:
        return None
    if table.has_totals and area.bottom == table.area.bottom:
        return first, last._replace(row=resize.area.bottom)
    # A range that ends on the formula's own row is a running total, or a sum across the row.
    means_this_row = row == last.row and not last.fixed_row and first != last
    means_one_cell = use in (Use.FORMULA, Use.FILLED) and len(reference.corners) == 1
    if means_this_row or means_one_cell:
        return None
    if area.bottom == table.body.bottom:
        bottom = resize.body.bottom
    elif is_outgrown:
        bottom = resize.area.bottom
    else:
        return None
    # Without a $, a range that comes to end on the formula's row would never follow again.
    return first, last._replace(row=bottom, fixed_row=last.fixed_row or row == bottom)


def _left_behind(reference: Reference, resize: Resize, use: Use) -> bool:
    """Whether a reference that stays may now miss rows that it was meant to have."""
    area, old = reference.area, resize.table.body
    if use in (Use.FORMAT, Use.PAGE) or area.top == area.bottom or not area.overlaps(old):
        return False
    if area.top > old.top or area.bottom < old.bottom:
        return use is Use.SERIES or area.bottom == old.bottom
    is_running_total = area.bottom == old.bottom and reference.corners[0].fixed_row
    is_inside = old.left <= area.left and area.right <= old.right
    return area.bottom < resize.body.bottom and not (is_running_total and is_inside)
