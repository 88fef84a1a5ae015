"""Comparing a value that a dashboard shows with the warehouse's."""

import contextlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple

from freshline.actions.context import ActionContext
from freshline.config.dashboards import Verify
from freshline.errors import FreshlineError, suggest

# Dashboards add up in binary floating point, in an order of their own.
_FLOAT_NOISE = Decimal("1e-11")
_SECOND = timedelta(seconds=1)
_CURRENCY_WORD = re.compile(r"\b(kr|zł|Kč|Ft|lei|CHF|USD|EUR|GBP)\b\.?|\b[A-Z]{1,2}\$")
# In India, all groups but the last have two digits.
_WHOLE = r"\d{1,3}(?:,\d{2,3})*,\d{3}|\d+"
_DAYS = ("%m/%d/%Y", "%d.%m.%Y", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y")
_TIMES = ("", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S", " %H:%M")


class Mismatch(FreshlineError):
    """The dashboard does not show what the warehouse holds."""


class DashboardRows(NamedTuple):
    rows: Sequence[Mapping[str, Any]]
    decimal_marks: str = "."
    """Those that the server's locale may have, for an entry of `verify` that sets none."""


def compare(context: ActionContext, check: Verify, read: DashboardRows) -> str:
    """The value that both agree on, as text."""
    expected = warehouse_value(context, check.sql)
    agrees, shown = _judge_in_locales(check, expected, read, context.now().tzinfo)
    if not agrees:
        if isinstance(expected, datetime):
            expected = _wall_clock(expected, context.now().tzinfo)
        raise Mismatch(
            f"The dashboard is wrong: it shows {shown}, and the warehouse has "
            f"{'NULL' if expected is None else expected} ({' '.join(check.sql.split())}).",
            remedy="Check that the dashboard reads this warehouse, and that no filter or "
            "incremental setting leaves rows out. If the value is misread, set decimal_mark or "
            "date_format. The next run refreshes it again.",
        )
    return shown


def _judge_in_locales(
    check: Verify, expected: Any, read: DashboardRows, zone: tzinfo | None
) -> tuple[bool, str]:
    """1.235 may be read in two ways, and a wrong dashboard is not wrong by just that."""
    is_open = "decimal_mark" not in check.model_fields_set
    marks = read.decimal_marks if is_open else check.decimal_mark
    verdicts, faults = [], []
    # A day and a month that have changed places could well be a stale dashboard's.
    for mark in marks[:1] if isinstance(expected, date) else marks:
        try:
            local = check.model_copy(update={"decimal_mark": mark})
            verdicts.append(judge(local, expected, read.rows, zone))
        except FreshlineError as fault:
            faults.append(fault)
    if not verdicts:
        raise faults[0]
    return max(verdicts, key=lambda verdict: verdict[0])


def judge(
    check: Verify, expected: Any, rows: Sequence[Mapping[str, Any]], zone: tzinfo | None
) -> tuple[bool, str]:
    """Whether the dashboard's rows give the expected value, and what they do give."""
    cells: list[Any]
    if check.take == "count":
        cells = [len(_cells(check, rows) if check.column else rows)]
    else:
        cells = _cells(check, rows)
    if not cells or expected is None:
        return not cells and expected is None, str(cells[0]) if cells else "nothing"
    if len(cells) > 1 and not check.take:
        raise FreshlineError(
            f"verify found {len(cells):,} values in the dashboard.",
            remedy="Add take: with max, min, sum or count.",
        )
    if isinstance(expected, int | float | Decimal) and not isinstance(expected, bool):
        return _judge_numbers(check, expected, cells)
    if check.take in ("sum", "count"):
        raise FreshlineError(f"With take: {check.take}, verify's sql must return a number.")
    choose = min if check.take == "min" else max
    if isinstance(expected, date):
        moment, step, cell = choose((*_moment(check, str(cell), zone), cell) for cell in cells)
        if not isinstance(expected, datetime):
            return moment.date() == expected, str(cell)
        return -_SECOND < _wall_clock(expected, zone) - moment < step, str(cell)
    text = choose(map(str, cells))
    return (text.title() if isinstance(expected, bool) else text) == str(expected), text


def warehouse_value(context: ActionContext, sql: str) -> Any:
    values: list[Any] = []
    with context.warehouse.query(sql, context.deadline) as reader:
        for batch in reader:
            values += [
                value for column in batch.slice(0, 2).columns for value in column.to_pylist()
            ]
            if len(values) > 1:
                break
    if len(values) != 1:
        raise FreshlineError(f"verify's sql must return one row with one column: {sql}")
    return values[0]


def _cells(check: Verify, rows: Sequence[Mapping[str, Any]]) -> list[Any]:
    """The values of the chosen column, without the blank ones."""
    if not rows:
        return []
    names = list(rows[0])
    fitting = [
        name for name in names if check.column in (None, name) or name.endswith(f"[{check.column}]")
    ]
    if len(fitting) != 1:
        raise FreshlineError(
            f"verify cannot tell which column of the dashboard to read."
            f"{suggest(check.column or '', names)}",
            remedy="Name it with column:.",
        )
    return [cell for row in rows if (cell := row.get(fitting[0])) not in (None, "")]


def _judge_numbers(check: Verify, expected: Any, cells: list[Any]) -> tuple[bool, str]:
    numbers = [_number(check, cell) for cell in cells]
    choose = min if check.take == "min" else max
    shown = sum(numbers, Decimal()) if check.take == "sum" else choose(numbers)
    wanted = Decimal(str(expected))
    if not wanted.is_finite():
        return False, f"{shown:,f}"
    slack = check.tolerance
    if wanted != int(wanted) or shown != int(shown):
        slack += abs(wanted) * _FLOAT_NOISE
    # Text may have been rounded for display, but not if it has all of the warehouse's digits.
    places = max(map(_places, numbers))
    if isinstance(cells[0], str) and places < _places(wanted.normalize()):
        rounded = len(numbers) if check.take == "sum" else 1
        slack += Decimal(rounded).scaleb(-places) / 2
    return abs(shown - wanted) <= slack, f"{shown:,f}"


def _places(number: Decimal) -> int:
    return max(0, -int(number.as_tuple().exponent))


def _number(check: Verify, cell: Any) -> Decimal:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return Decimal(str(cell))
    # Currency signs go, and so do the spaces and apostrophes that some locales group digits with.
    text = _CURRENCY_WORD.sub("", str(cell))
    text = "".join(c for c in text if unicodedata.category(c) not in ("Sc", "Zs"))
    text = re.sub(r"(?<=\d)['’](?=\d{3})", "", text)
    text = re.sub(r"^\((.*)\)$", r"-\1", text).replace("−", "-")
    if check.decimal_mark == ",":
        text = text.translate(str.maketrans(".,", ",."))
    match = re.fullmatch(rf"(-?(?:{_WHOLE})(?:\.\d+)?(?:[eE][-+]?\d{{1,3}})?)(%?)", text)
    if not match:
        raise FreshlineError(
            f"verify cannot read the dashboard's '{cell}' as a number.",
            remedy="Show it in full, with no unit such as K or M, or set decimal_mark.",
        )
    number = Decimal(match[1].replace(",", ""))
    return number.scaleb(-2) if match[2] else number


def _moment(check: Verify, cell: str, zone: tzinfo | None) -> tuple[datetime, timedelta]:
    """A time, and the step to which the text was cut off: a day, a minute or a second."""
    text = " ".join(cell.split())
    step = (timedelta(days=1), timedelta(minutes=1), _SECOND)[min(text.count(":"), 2)]
    if not check.date_format:
        with contextlib.suppress(ValueError):
            return _wall_clock(datetime.fromisoformat(text), zone), step
    days = ("%d/%m/%Y", *_DAYS) if check.decimal_mark == "," else _DAYS
    usual = [day + time for day in days for time in _TIMES]
    for pattern in [check.date_format] if check.date_format else usual:
        with contextlib.suppress(ValueError):
            return _wall_clock(datetime.strptime(text, pattern), zone), step
    raise FreshlineError(
        f"verify cannot read the dashboard's '{cell}' as a date.",
        remedy="Say how it is written, as in date_format: '%d/%m/%Y'.",
    )


def _wall_clock(moment: datetime, zone: tzinfo | None) -> datetime:
    return moment.astimezone(zone).replace(tzinfo=None) if moment.tzinfo else moment
