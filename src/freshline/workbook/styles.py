"""Number formats and widths for dates, which otherwise show as 46023 or as ####."""

import copy
import re
from typing import Any, NamedTuple

import pyarrow as pa

from freshline.workbook.book import Book
from freshline.workbook.package import Element, Unusable, child, tag

_BUILT_IN_DATES = {*range(14, 23), *range(27, 37), *range(45, 48), *range(50, 59), *range(71, 82)}
_NOT_CODES = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|General', re.IGNORECASE)
_DEFAULT_WIDTH = 9.14


class DateFormat(NamedTuple):
    id: int
    """One of Excel's own formats, which follow the reader's language."""
    width: float


def date_format(kind: Any) -> DateFormat | None:
    for test, chosen in (
        (pa.types.is_date, DateFormat(14, 11.7)),
        (pa.types.is_timestamp, DateFormat(22, 17.7)),
        (pa.types.is_time, DateFormat(21, 9)),
        (pa.types.is_duration, DateFormat(46, 11.7)),
        (pa.types.is_interval, DateFormat(46, 11.7)),
    ):
        if test(kind):
            return chosen
    return None


def showing_dates(book: Book, style: int, wanted: DateFormat) -> int:
    """`style` if it shows dates or times, or else one that differs from it only in doing so."""
    part = book.package.first_related(book.part, "styles")
    styles = book.package.xml(part).find(tag("cellXfs")) if part else None
    if styles is None or style >= len(styles):
        raise Unusable("is damaged: it lacks its cell styles")
    current = styles[style].get("numFmtId", "0")
    custom = styles.getparent().iterfind(f"{tag('numFmts')}/{tag('numFmt')}")
    code = {entry.get("numFmtId"): entry.get("formatCode", "") for entry in custom}.get(current)
    if code:
        shows_dates = bool(re.search("(?i)[dmyhs]", _NOT_CODES.sub("", code)))
    else:
        shows_dates = int(current) in _BUILT_IN_DATES
    if shows_dates:
        return style
    dated = copy.deepcopy(styles[style])
    dated.attrib.update({"numFmtId": str(wanted.id), "applyNumberFormat": "1"})
    for index, other in enumerate(styles):
        if _settings(other) == _settings(dated):
            return index
    styles.append(dated)
    styles.set("count", str(len(styles)))
    return len(styles) - 1


def _settings(style: Element) -> list[tuple[str, dict[str, str]]]:
    return [(element.tag, dict(element.attrib)) for element in style.iter()]


def column_settings(frame: Element, column: int) -> Element:
    """The `col` element that covers a column, or None."""
    for span in frame.iter(tag("col")):
        if int(span.get("min")) <= column <= int(span.get("max")):
            return span
    return None


def widen(frame: Element, column: int, width: float) -> None:
    """Make one column at least this wide, as Excel does when a date is typed into it."""
    span = column_settings(frame, column)
    defaults = frame.find(tag("sheetFormatPr"))
    usual = _DEFAULT_WIDTH if defaults is None else defaults.get("defaultColWidth", _DEFAULT_WIDTH)
    if float(usual if span is None else span.get("width", usual)) >= width:
        return
    spans = child(frame, "cols", after=("sheetPr", "dimension", "sheetViews", "sheetFormatPr"))
    if span is None:
        spans.append(span := spans.makeelement(tag("col"), min=str(column), max=str(column)))
    for first, last in ((int(span.get("min")), column - 1), (column + 1, int(span.get("max")))):
        if first <= last:
            spans.append(rest := copy.deepcopy(span))
            rest.attrib.update({"min": str(first), "max": str(last)})
    span.attrib.update(
        {"min": str(column), "max": str(column), "width": str(width), "customWidth": "1"}
    )
    spans[:] = sorted(spans, key=lambda other: int(other.get("min")))
