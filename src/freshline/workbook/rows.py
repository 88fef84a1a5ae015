"""A sheet's new rows: the cells that stay, merged in column order with the tables' new cells."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from freshline.workbook.body import Body
from freshline.workbook.follow import Follower, Use
from freshline.workbook.package import Package
from freshline.workbook.references import MAX_ROWS
from freshline.workbook.sheet import (
    FORMULA,
    Cell,
    Row,
    SheetStream,
    attributes,
    cells_in,
    is_covered,
    rows_in,
    spell,
    xml_of,
)
from freshline.workbook.survey import Survey
from freshline.workbook.values import Array, join, row_numbers

# Hints that Excel works out again; a row that has nothing else need not be kept.
_HINTS = re.compile(rb' (?:spans|\w+:dyDescent)="[^"]*"')
_HIDDEN = re.compile(rb' hidden="(?:1|true)"')
_ROW_WITH_SETTINGS = re.compile(rb'<row r="\d+"(?:%s)*+ ?[^ />]' % _HINTS.pattern)


class _Kept(NamedTuple):
    """What stays of an old row."""

    number: int
    attributes: bytes
    cells: list[Cell]


class RowMerger:
    def __init__(
        self,
        package: Package,
        survey: Survey,
        bodies: Sequence[Body],
        stale_columns: set[int],
        follower: Follower,
    ) -> None:
        self._package = package
        self._survey = survey
        self._bodies = sorted(bodies, key=lambda body: body.table.area.left)
        self._areas = [body.resize.rewritten for body in bodies]
        self._stale = stale_columns
        self._stale_arrays = [area for area in survey.arrays if area.left in stale_columns]
        self._follower = follower
        self.unhid_rows = False
        self.dropped_shared_strings = False

    def rows(self) -> Iterator[bytes]:
        kept = self._kept_rows()
        following = next(kept, None)
        row = 1
        while row <= MAX_ROWS:
            bodies, stop = self._stretch_from(row)
            others = []
            while following and following.number < stop:
                if bodies:
                    others.append(following)
                else:
                    cells = b"".join(map(bytes, following.cells))
                    yield b'<row r="%d"%s>%s</row>' % (*following[:2], cells)
                following = next(kept, None)
            if bodies:
                yield _merged(range(row, stop), bodies, others)
            row = stop

    def _stretch_from(self, row: int) -> tuple[list[Body], int]:
        """The tables that have cells in `row`, and the row before which that stays so."""
        bodies, stop = [], MAX_ROWS + 1
        for body in self._bodies:
            if row < body.table.body.top:
                stop = min(stop, body.table.body.top)
            elif row <= body.resize.area.bottom:
                bodies.append(body)
                stop = min(stop, row + body.ready())
        return bodies, stop

    def _kept_rows(self) -> Iterator[_Kept]:
        survey = self._survey
        for chunk in SheetStream(self._package, survey.sheet.part, survey.is_plain).chunks():
            if is_covered(chunk, self._areas) and not _ROW_WITH_SETTINGS.search(chunk):
                self.dropped_shared_strings |= b'"s"' in chunk
                continue
            for row in rows_in(chunk):
                kept = self._keep(row)
                if kept.cells or kept.attributes:
                    yield kept

    def _keep(self, row: Row) -> _Kept:
        areas = [area for area in self._areas if area.top <= row.number <= area.bottom]
        settings = row.attributes
        if areas:
            settings, hidden = _HIDDEN.subn(b"", _HINTS.sub(b"", settings).rstrip())
            self.unhid_rows |= bool(hidden)
        cells = []
        for cell in cells_in(row.content):
            if cell.is_within(areas):
                self.dropped_shared_strings |= b'"s"' in cell.attributes
            else:
                cells.append(self._uncalculated(cell) if cell.column in self._stale else cell)
        return _Kept(row.number, settings, cells)

    def _uncalculated(self, cell: Cell) -> Cell:
        """The cell without a formula's old result, and with its references following."""
        formula, found = self._survey.formula(cell), FORMULA.search(cell.content)
        if not formula or not found:
            return cell.without_value() if cell.is_within(self._stale_arrays) else cell
        settings = attributes(found[1])
        if settings.get("t") == "shared":
            # Its first cell may be gone, and its cells may now differ.
            settings = {k: v for k, v in settings.items() if k not in ("t", "si", "ref")}
        sheet = self._survey.sheet
        owner = f"A formula on '{sheet.name}'"
        use = Use.FILLED if self._survey.is_filled_down(cell) else Use.FORMULA
        formula = self._follower.follow(formula, sheet.key, owner, use, cell.row)
        return cell.without_value(b"<f%s>%s</f>" % (spell(settings), xml_of(formula)))


def _merged(rows: range, bodies: Sequence[Body], others: Sequence[_Kept]) -> bytes:
    # Slot 0 follows a row's number, and each later one follows a table's cells.
    slots: list[Array] = ['">', *[""] * len(bodies)]
    if others:
        edges = [body.table.area.left for body in bodies]
        texts = [[slot] * len(rows) for slot in slots]
        for other in others:
            index = other.number - rows.start
            texts[0][index] = f'"{other.attributes.decode()}>'
            for cell in other.cells:
                texts[bisect.bisect(edges, cell.column)][index] += bytes(cell).decode()
        slots = [pa.array(text, pa.string()) for text in texts]
    cells = zip((body.take(len(rows)) for body in bodies), slots[1:], strict=True)
    numbers = row_numbers(rows.start, len(rows))
    xml = join('<row r="', numbers, slots[0], *itertools.chain(*cells), "</row>")
    as_one_list = pa.ListArray.from_arrays([0, len(xml)], xml)
    return bytes(pc.binary_join(as_one_list, "")[0].as_buffer())
