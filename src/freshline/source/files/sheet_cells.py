"""A workbook's cells as text, in the plain form where they hold numbers, dates or durations."""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

import pyarrow as pa
from python_calamine import CellError, CellErrorType

from freshline.source.files.grid import Cells

_NEGATIVE_DATE = CellError(CellErrorType.Unknown, "#####")
_DAY_ZERO = CellError(CellErrorType.Unknown, "1900-01-00")
_MARCH_1900 = (1900, 3, 1)
_ODS_DURATION = re.compile(r"(-?)PT(\d+)H(\d\d)M(\d\d(?:\.\d+)?)S")


def corrected(cells: Sequence[Any], is_negative: Callable[[int], bool]) -> Sequence[Any]:
    """A column's cells as they are meant.

    In any date or time format, the reader gives a number below 1 as a time and others as dates.
    """
    kinds = set(map(type, cells))
    if not (kinds & {time, timedelta} or (datetime in kinds and _are_days_and_hours(cells))):
        return cells
    cells = [
        _NEGATIVE_DATE if type(cell) is time and is_negative(row) else cell
        for row, cell in enumerate(cells)
    ]
    # Excel counts days from 1900 or 1904, so those among times are 24 hours or more.
    if any(isinstance(cell, date) and cell.year > 1904 for cell in cells):
        return [_DAY_ZERO if cell == time() else cell for cell in cells]
    return [_duration(cell) if isinstance(cell, date) else cell for cell in cells]


def _are_days_and_hours(cells: Sequence[Any]) -> bool:
    """As in the format dd:hh:mm. Some programs date all their times on one day of 1900."""
    days = (cell.timetuple()[:3] for cell in cells if isinstance(cell, date))
    first = next(days)
    return first < _MARCH_1900 and len(seen := {first, *days}) > 1 and max(seen) < _MARCH_1900


def _duration(cell: date) -> timedelta:
    moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
    if moment.year == 1904:
        return moment - datetime(1904, 1, 1)
    # Excel counts a 29 February 1900, which there never was.
    return moment - datetime(1899, 12, 31 if moment < datetime(1900, 3, 1) else 30)


def from_ods(cell: Any) -> Any:
    """The reader leaves durations that are not a time of day as an .ods file writes them."""
    if not (isinstance(cell, str) and (match := _ODS_DURATION.fullmatch(cell))):
        return cell
    duration = timedelta(hours=int(match[2]), minutes=int(match[3]), seconds=float(match[4]))
    return -duration if match[1] else duration


def as_cells(cells: Sequence[Any]) -> Cells:
    kinds = set(map(type, cells))
    text = pa.array(cells if kinds == {str} else map(as_text, cells), pa.string())
    stored = pa.array([cell is not None and type(cell) is not str for cell in cells], pa.bool_())
    return Cells(text, stored, timedelta in kinds)


def as_text(cell: Any) -> str | None:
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
