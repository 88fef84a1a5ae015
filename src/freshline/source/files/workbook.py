"""A sheet or a named table of a workbook as blocks of text cells."""

import contextlib
import functools
import itertools
import re
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    CellErrorType,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
    TablesNotSupported,
)

from freshline.config.tables import Table
from freshline.errors import FreshlineError, suggest
from freshline.source.files import grid, sheet_xml
from freshline.source.files.finding import reading
from freshline.source.files.names import folded
from freshline.wording import listing

_BLOCK_CELLS = 200_000
_NOTES = re.compile(r"notes?|read ?me|about|info|cover|instructions|contents", re.IGNORECASE)
_NO_SUCH_DATE = CellError(CellErrorType.Unknown, "#####")

_Row = tuple[int, Sequence[Any]]
"""A row's number on the sheet, and its cells."""


def read_workbook(
    path: Path, table: Table, label: str, expected: frozenset[str]
) -> grid.Grid | None:
    """The rows of the sheet or table, or None if it is blank."""
    try:
        with (
            reading(path),
            path.open("rb") as file,
            CalamineWorkbook.from_filelike(file, load_tables=bool(table.table)) as book,
        ):
            if table.table:
                return _read_table(path, book, table, label)
            sheet = _choose_sheet(book, table, label, expected)
            return _read_sheet(path, sheet, table, label, expected) if sheet else None
    except PasswordError as error:
        raise FreshlineError(
            f"{label} is protected by a password.", remedy="Save a copy without one."
        ) from error
    except TablesNotSupported as error:
        raise FreshlineError(
            f"{label} is in a format whose named tables cannot be read.",
            remedy="Save it as .xlsx, or name a sheet instead.",
        ) from error
    except CalamineError as error:
        raise FreshlineError(
            f"{label} cannot be read as a workbook: {error}.",
            remedy="Delete the stray cells far below or to the right of the data."
            if "Cell limit" in str(error)
            else "If it is a zip archive, unpack it. Otherwise save or copy it again.",
        ) from error


def _named(wanted: str, names: Sequence[str], what: str, label: str) -> str:
    alike = [name for name in names if folded(name) == folded(wanted)]
    if wanted not in names and len(alike) != 1:
        raise FreshlineError(f"{label} has no {what} '{wanted}'.{suggest(wanted, names)}")
    return wanted if wanted in names else alike[0]


def _read_table(path: Path, book: CalamineWorkbook, table: Table, label: str) -> grid.Grid:
    name = _named(table.table or "", book.table_names or [], "table", label)
    found = book.get_table_by_name(name)
    with _refusing_far_dates(lambda: f"Table {name}"):
        cells = found.to_python(preserve_errors=True, empty_as_none=True)
    top, left = found.start or (0, 0)
    rows = _without_false_times(enumerate(cells, top + 1), path, found.sheet, left)
    header = [_unescaped(column) for column in found.columns]
    # The table's own totals row is not among its rows.
    blocks = _blocks(_without_footer(rows, table.footer_rows or 0, label), len(header), table)
    area = range(top + 1, top + 1 + len(cells)), range(left, left + len(header))
    faults = _uncalculated(path, found.sheet, *area, label)
    return grid.Grid(header, blocks, lambda: f"table {name} on sheet {found.sheet}", faults=faults)


def _uncalculated(
    path: Path, sheet: str, rows: range, columns: range, label: str
) -> dict[int, FreshlineError]:
    return {
        position - columns.start: FreshlineError(
            f"{label}: cell {cell} holds a formula that was saved without its result.",
            remedy="Open the workbook in Excel and save it, or leave the column out with exclude.",
        )
        for position, cell in sheet_xml.uncalculated(path, sheet, rows).items()
        if position in columns
    }


def _choose_sheet(
    book: CalamineWorkbook, table: Table, label: str, expected: frozenset[str]
) -> CalamineSheet | None:
    if table.sheet:
        name = _named(table.sheet, book.sheet_names, "sheet", label)
        return book.get_sheet_by_name(name, load_merged_cells=False)
    best: CalamineSheet | None = None
    ranks = {}
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
            head = _head(sheet, grid.HEAD_ROWS)
            index = grid.find_header(head, expected)
            if index is not None:
                ranks[about.name] = (
                    grid.recognised(head[index], expected) * 2 > len(expected),
                    not _NOTES.fullmatch(about.name),
                    len(grid.filled(head[index])) > 1,
                )
                best = sheet if ranks[about.name] == max(ranks.values()) else best
    equals = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(equals) > 1:
        raise FreshlineError(
            f"{label} has data on several sheets: {listing(equals)}.",
            remedy=f"Name one, as in sheet: {equals[0]}",
        )
    return best


def _rows(sheet: CalamineSheet) -> Iterator[_Row]:
    if sheet.start is None:
        return
    number = 0
    with _refusing_far_dates(lambda: f"Row {number + 1:,} of sheet {sheet.name}"):
        rows = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
        for number, cells in enumerate(rows, 1):
            yield number, cells


@contextlib.contextmanager
def _refusing_far_dates(place: Callable[[], str]) -> Iterator[None]:
    """The readers panic at a date below about -100 billion, with an error that has no import."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException" or "TimeDelta" not in str(error):
            raise
        raise FreshlineError(
            f"{place()} has a very large negative number in a date format.",
            remedy="Give that cell, which Excel shows as #####, a number format.",
        ) from None


def _head(sheet: CalamineSheet, rows: int) -> list[list[str]]:
    """The rows from the top of the sheet to `rows` below its first value."""
    first = sheet.start[0] if sheet.start else 0
    return [_texts(row) for _, row in itertools.islice(_rows(sheet), first + rows)]


def _read_sheet(
    path: Path, sheet: CalamineSheet, table: Table, label: str, expected: frozenset[str]
) -> grid.Grid | None:
    head = _head(sheet, max(grid.HEAD_ROWS, table.header_row or 0))
    index = grid.find_header(head, expected)
    if index is None:
        return None
    number = index + 1 if table.header_row is None else table.header_row
    if number > len(head) or (number and not grid.filled(head[number - 1])):
        raise FreshlineError(
            f"{label} has nothing in row {number} of sheet {sheet.name}.",
            remedy="Correct header_row.",
        )
    header = head[number - 1] if number else [""] * len(head[index])
    if table.header_row is None:
        grid.refuse_missing_header(header, number, f"{label}, row {number}", expected)
    place = f"header in row {number}" if number else "no header"
    name = sheet.name
    assert sheet.end
    bottom, right = sheet.end[0] + 1, sheet.end[1] + 1
    # The last rows may look blank only because none of their formulas has a result.
    end = bottom + 1 - table.footer_rows if table.footer_rows else sys.maxsize
    area = range(number + 1, end), range(right - len(header), right)
    body = itertools.islice(_rows(sheet), number, None)
    rows = _without_false_times(body, path, name, area[1].start)
    return grid.Grid(
        header,
        _blocks(_without_footer(rows, table.footer_rows, label), len(header), table),
        lambda: f"sheet {name}, {place}",
        faults=_uncalculated(path, name, *area, label),
    )


def _without_false_times(rows: Iterable[_Row], path: Path, sheet: str, left: int) -> Iterator[_Row]:
    """A negative number in a date format comes as a time of day. Excel shows it as an error."""

    @functools.cache
    def negative() -> set[tuple[int, int]]:
        with reading(path), _refusing_far_dates(lambda: f"Sheet {sheet}"):
            find = sheet_xml.negative if sheet_xml.is_xml(path) else _negative_dates
            return find(path, sheet)

    for number, cells in rows:
        if time in map(type, cells) and negative():
            cells = [
                _NO_SUCH_DATE if type(cell) is time and (number, column) in negative() else cell
                for column, cell in enumerate(cells, left)
            ]
        yield number, cells


def _negative_dates(path: Path, sheet: str) -> set[tuple[int, int]]:
    """With no XML to search, a second reader gives the dates as durations, which keep the sign."""
    import fastexcel
    import pyarrow.compute as pc

    # As bytes, since it would go by a file's extension.
    book = fastexcel.read_excel(path.read_bytes())
    found = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="duration")
    return {
        (row + 1, about.absolute_index)
        for about, cells in zip(found.selected_columns, found.to_arrow().columns, strict=True)
        for row in pc.indices_nonzero(pc.less(cells.cast(pa.int64()), 0)).to_pylist()
    }


def _without_footer(rows: Iterable[_Row], footer_rows: int | None, label: str) -> Iterator[_Row]:
    """Also leaves out blank rows."""
    held: deque[_Row] = deque()
    last, count = None, 0
    for row in rows:
        if any(cell is not None and (type(cell) is not str or cell.strip()) for cell in row[1]):
            held.append(row)
            if len(held) > (footer_rows or 0):
                last, count = held.popleft(), count + 1
                yield last
    if footer_rows is None and last and count > 1 and grid.is_total(_texts(last[1])):
        raise grid.total_refusal(_texts(last[1]), f"{label}, row {last[0]:,}")


def _blocks(rows: Iterator[_Row], width: int, table: Table) -> Generator[grid.Block, None, None]:
    while some := list(itertools.islice(rows, max(1, _BLOCK_CELLS // width))):
        yield _block(some, table.null_values)


def _block(rows: list[_Row], null_values: Sequence[str]) -> grid.Block:
    numbers = [number for number, _ in rows]
    columns = []
    errors = {}
    for position, cells in enumerate(zip(*(row for _, row in rows), strict=True)):
        kinds = set(map(type, cells))
        text = pa.array(cells if kinds == {str} else map(_text, cells), pa.string())
        stored = [cell is not None and type(cell) is not str for cell in cells]
        columns.append(grid.Cells(text, pa.array(stored, pa.bool_())))
        if CellError in kinds:
            for row, cell in enumerate(cells):
                if isinstance(cell, CellError) and cell.value not in null_values:
                    errors[position] = row
                    break
    return grid.Block(columns, lambda row: f"row {numbers[row]:,}", errors)


def _texts(row: Sequence[Any]) -> list[str]:
    return [_text(cell) or "" for cell in row]


def _text(cell: Any) -> str | None:
    """A cell in the plain spelling."""
    match cell:
        case None | str():
            return cell
        case bool():
            return "TRUE" if cell else "FALSE"
        case float():
            return _number(cell)
        case datetime():
            return cell.isoformat(" ")
        case date() | time():
            return cell.isoformat()
        case timedelta():
            minutes, seconds = divmod(abs(cell).total_seconds(), 60)
            sign = "-" if cell < timedelta() else ""
            clock = f"{sign}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
            return clock.removesuffix(".000")
        case CellError():
            return cell.value
    return str(cell)


def _number(number: float) -> str:
    """Excel stores 0.1 + 0.2 as 0.30000000000000004 and means 0.3; a third keeps every digit."""
    if number.is_integer() and abs(number) <= 2**53:
        return str(int(number))
    as_shown = f"{number:.15g}"
    is_round = as_shown == f"{number:.13g}"
    return as_shown if is_round else repr(number)


def _unescaped(name: str) -> str:
    return re.sub(r"_x(00[0-9A-Fa-f]{2})_", lambda code: chr(int(code[1], 16)), name)
