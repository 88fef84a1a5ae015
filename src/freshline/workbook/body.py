"""The new cells of one table: values, calculated columns and the totals row."""

import re
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from freshline.workbook import styles
from freshline.workbook.book import Book
from freshline.workbook.columns import CALCULATED, Calculation, match_columns
from freshline.workbook.follow import Follower, Resize, Use
from freshline.workbook.package import child, remove
from freshline.workbook.references import letters, qualify, row_template
from freshline.workbook.sheet import FORMULA, Cell, attributes, spell, xml_of
from freshline.workbook.spool import Spool
from freshline.workbook.survey import Survey
from freshline.workbook.values import (
    DIGITS,
    Array,
    ColumnWriter,
    Piece,
    as_text,
    is_number,
    join,
    row_numbers,
)

# The usual total of one column, such as SUBTOTAL(109,Sales[Amount]): its function and the column.
_SUBTOTAL = re.compile(r"SUBTOTAL\((?:10)?([1459]),[\w.\\]*\[\[?(.*?)\]?\]\)")


class Body:
    """Gives a table's cells row after row, from its first body row to its last row."""

    def __init__(
        self,
        book: Book,
        resize: Resize,
        spool: Spool,
        survey: Survey,
        follower: Follower,
        zone: tzinfo,
    ) -> None:
        self.resize = resize
        self.table = table = resize.table
        self._spool = spool
        self._survey = survey
        self._follower = follower
        self._origins = match_columns(table, survey, spool.schema.names)
        self._starts: list[str] = []
        """For each column, what follows the row's number in a cell's start tag."""
        self._writers: dict[int, ColumnWriter] = {}
        self._formulas: dict[int, list[str | int]] = {}
        self._opening: dict[int, dict[int, str]] = {}
        """For each calculated column, the cells that do without its formula, by their row."""
        for index, (column, origin) in enumerate(
            zip(table.area.columns, self._origins, strict=True)
        ):
            style = self._style(column)
            if isinstance(origin, Calculation):
                self._formulas[index] = row_template(self._declare(index, origin), table.body.top)
                self._opening[index] = {
                    cell.row: bytes(self._followed(cell, cell.row)).decode()
                    for cell in origin.opening
                }
            else:
                for outdated in table.columns[index].findall(CALCULATED):
                    remove(outdated)
                kind = spool.schema.types[origin]
                place = f"{table.name}[{table.headers[index]}]"
                self._writers[index] = ColumnWriter(place, kind, zone, book.is_1904)
                if wanted := styles.date_format(kind):
                    before, style = style, styles.showing_dates(book, style, wanted)
                    if style != before:
                        styles.widen(survey.frame, column, wanted.width)
            self._starts.append(f'" s="{style}"' if style else '"')
        self._totals = self._totals_row() if table.has_totals else ""
        self._blocks = self._all_blocks()
        self._block = pa.array([], pa.string())

    @property
    def unused_columns(self) -> list[str]:
        names = self._spool.schema.names
        return [name for index, name in enumerate(names) if index not in self._origins]

    @property
    def most_bytes(self) -> int:
        formulas = sum(2 * len(o.formula) for o in self._origins if isinstance(o, Calculation))
        return 2 * self._spool.bytes + self.resize.rows * (100 * len(self._origins) + formulas)

    def remarks(self) -> list[str]:
        return [remark for writer in self._writers.values() for remark in writer.remarks()]

    def ready(self) -> int:
        """How many rows `take` can give now; at least one."""
        if not len(self._block):
            self._block = next(self._blocks)
        return len(self._block)

    def take(self, rows: int) -> Array:
        taken, self._block = self._block[:rows], self._block[rows:]
        return taken

    def _style(self, column: int) -> int:
        if self.table.body.rows and (cell := self._survey.cells.get((self.table.body.top, column))):
            return int(attributes(cell.attributes).get("s", 0))
        span = styles.column_settings(self._survey.frame, column)
        return 0 if span is None else int(span.get("style", 0))

    def _follow(self, formula: str, use: Use) -> str:
        owner, formula = f"A formula of {self.table.name}", qualify(formula, self.table.name)
        return self._follower.follow(formula, self.table.sheet.key, owner, use)

    def _declare(self, index: int, calculation: Calculation) -> str:
        """Follow a column's formula, and keep it in the table, where it outlives an emptying."""
        declared = child(self.table.columns[index], "calculatedColumnFormula", after=())
        declared.text = followed = self._follow(calculation.formula, Use.FILLED)
        if calculation.is_array:
            declared.set("array", "1")
        return followed

    def _all_blocks(self) -> Iterator[Array]:
        row = self.table.body.top
        for batch in self._spool.batches():
            yield self._cells(batch, row)
            row += len(batch)
        if not self.resize.rows:
            yield pa.array([self._blank_row(row)])
        yield pa.array([self._totals])

    def _blank_row(self, row: int) -> str:
        """The one row of an empty table. It keeps any opening cell for the next refresh."""
        cells = []
        for index, column in enumerate(self.table.area.columns):
            blank = f'<c r="{letters(column)}{row}{self._starts[index]}/>'
            cells.append(self._opening.get(index, {}).get(row, blank))
        return "".join(cells)

    def _cells(self, batch: Any, first_row: int) -> Array:
        rows = range(first_row, first_row + len(batch))
        numbers = row_numbers(first_row, len(batch))
        pieces: list[Piece] = []
        for index, origin in enumerate(self._origins):
            start = (f'<c r="{letters(self.table.area.left + index)}', numbers, self._starts[index])
            if isinstance(origin, Calculation):
                pieces.append(self._formula_cells(index, origin, rows, start))
                continue
            cells = self._writers[index].cells(batch.column(origin), start)
            if cells.null_count:
                cells = pc.coalesce(cells, join(*start, "/>"))
            pieces.append(cells)
        return join(*pieces)

    def _formula_cells(
        self, index: int, calculation: Calculation, rows: range, start: Sequence[Piece]
    ) -> Array:
        tag: Sequence[Piece] = ["><f>"]
        if calculation.is_array:
            column = letters(self.table.area.left + index)
            tag = [f'><f t="array" ref="{column}', row_numbers(rows.start, len(rows)), '">']
        formula = (
            xml_of(piece).decode()
            if isinstance(piece, str)
            else row_numbers(rows.start + piece, len(rows))
            for piece in self._formulas[index]
        )
        cells = join(*start, *tag, *formula, "</f></c>")
        opening = self._opening[index]
        if not any(row in rows for row in opening):
            return cells
        return pa.array(map(opening.get, rows, cells.to_pylist()), pa.string())

    def _totals_row(self) -> str:
        old_row, row = self.table.area.bottom, self.resize.area.bottom
        cells = []
        for index, column in enumerate(self.table.area.columns):
            if cell := self._survey.cells.get((old_row, column)):
                cells.append(bytes(self._total(index, cell, row)))
        return b"".join(cells).decode()

    def _total(self, index: int, cell: Cell, row: int) -> Cell:
        moved = self._followed(cell, row)
        result = self._subtotal(index, self._survey.formula(cell) or "")
        if result is None:
            return moved
        return moved._replace(content=moved.content + b"<v>%r</v>" % result)

    def _followed(self, cell: Cell, row: int) -> Cell:
        """An old cell for `row`. Its formula, if it has one, is followed and has no result."""
        formula, found = self._survey.formula(cell), FORMULA.search(cell.content)
        use = Use.FORMULA if cell.row > self.table.body.bottom else Use.FILLED
        cell = cell._replace(row=row)
        if not formula or not found:
            return cell
        is_array = attributes(found[1]).get("t") == "array"
        settings = spell({"t": "array", "ref": cell.address} if is_array else {})
        return cell.without_value(b"<f%s>%s</f>" % (settings, xml_of(self._follow(formula, use))))

    def _subtotal(self, index: int, formula: str) -> float | None:
        """The result of a column's usual total, for readers that do not calculate."""
        origin, usual = self._origins[index], _SUBTOTAL.fullmatch(formula)
        own = formula.startswith(("[", f"{self.table.name}["), formula.find(",") + 1)
        if not usual or not own or usual[2] != self.table.headers[index]:
            return None
        if isinstance(origin, Calculation) or not is_number(self._spool.schema.types[origin]):
            return None
        total, count, ends = 0.0, 0, []
        for batch in self._spool.batches():
            # Through text, as the cells go: 0.1 in single precision is then 0.1.
            values = as_text(batch.column(origin).drop_null()).cast(pa.float64())
            if len(values):
                total, count = total + pc.sum(values).as_py(), count + len(values)
                ends += pc.min_max(values).as_py().values()
        if not count or not all(abs(end) < 10**DIGITS for end in ends):
            return None
        by_function_number = {"1": total / count, "4": max(ends), "5": min(ends), "9": total}
        result = by_function_number[usual[1]]
        return float(f"{result:.{DIGITS}g}")
