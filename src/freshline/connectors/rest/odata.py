"""Where OData puts its rows and links, and what it adds to the rows."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from freshline.errors import FreshlineError

ROWS = ("value", "d.results", "d")
LINKS = ("@odata.nextLink", "@nextLink", "odata.nextLink", "d.__next")
_NOTE = re.compile(r"odata\.|__metadata$|.*@odata\.")
_TYPES = ("@odata.type", "@type")
_REMOVED = {"@removed", "@odata.removed"}
_PART = re.compile(r"(.+)@(odata\.)?nextLink")
_MOMENT = re.compile(r"/Date\((-?\d{1,15})([-+]0+)?\)/")


def plain_rows(rows: list[Any], *, is_brief: bool) -> list[Any]:
    """Without the protocol's own fields and deleted rows, with version 2's times as ISO text."""
    records = [row for row in rows if type(row) is dict]
    names = {name for row in records for name in row}
    if part := next(filter(None, map(_PART.fullmatch, names)), None):
        raise FreshlineError(
            f"The service gave only a part of the list in a row's field {part[1]}.",
            remedy="Take that field out of $expand, and load its rows as a table of their own.",
        )
    if names & _REMOVED:
        rows = [row for row in rows if type(row) is not dict or _REMOVED.isdisjoint(row)]
    names -= {*_TYPES}
    notes = [n for n in names if _NOTE.match(n) or (is_brief and n.startswith("@"))]
    for row in records if notes else ():
        is_version_2 = "__metadata" in row
        for name in notes:
            row.pop(name, None)
        for name, value in list(row.items()) if is_version_2 else ():
            if type(value) is dict and "__deferred" in value:
                del row[name]
            elif type(value) is str and (match := _MOMENT.fullmatch(value)):
                row[name] = _moment(int(match[1]), is_zoned=bool(match[2])) or value
    return rows


def _moment(milliseconds: int, *, is_zoned: bool) -> str | None:
    try:
        start = datetime(1970, 1, 1, tzinfo=UTC if is_zoned else None)
        return (start + timedelta(milliseconds=milliseconds)).isoformat()
    except OverflowError:
        return None
