"""Finding the row of column names in a CSV file or sheet, and checking the rows below it."""

import itertools
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from freshline.config.tables import Table
from freshline.errors import FreshlineError
from freshline.source.files.grid import Block, Place, Row, filled, has_value, is_value, shown
from freshline.source.files.names import folded

HEAD_ROWS = 200
"""How far down a header is looked for."""

_DETAIL_ROWS = 10
_NUMBER = re.compile(r"[-+(]?[$€£¥]?\d[\d ,.]*[$€£%)]?")
_FRACTION = re.compile(r"-?\d+[.,]\d+")
_YEAR = re.compile(r"(19|20)\d\d")
_MONTH = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*")
_NO_VALUE = re.compile(r"null|none|#?n/?a|nan|\\n|[-?.]+", re.IGNORECASE)
_NAMES_TOO = ("NA", "None")


def looks_like_data(row: Row) -> bool:
    """Whether a row cannot be a header. Years and dates may head the later columns."""
    return has_value(row[:1]) or any(map(_FRACTION.fullmatch, filled(row)))


def recognised(row: Row, expected: frozenset[str]) -> int:
    """How many of the expected names a row holds."""
    return len(expected.intersection(map(folded, filled(row))))


def find_header(rows: Sequence[Row], expected: frozenset[str]) -> int | None:
    """The index of the row of column names, below any titles. None if all rows are blank."""
    counts = [len(filled(row)) for row in rows]
    used = [index for index, count in enumerate(counts) if count]
    if not used:
        return None
    enough = max(2, len(expected) / 2)
    for index in used if len(expected) > 1 else []:
        if counts[index] >= enough and recognised(rows[index], expected) >= enough:
            return index
    widest = max(counts)
    used = list(itertools.dropwhile(lambda index: _is_comment(rows, index), used)) or used
    for index in used:
        if counts[index] < widest and _header_follows_gap(rows, counts, index):
            continue
        has_like_below = _shape(rows[index]) in map(_shape, rows[index + 1 : index + 2])
        if _is_title(rows[index], widest) and not (counts[index] > 2 and has_like_below):
            continue
        if (top := _top_of_list(rows, counts, index)) is not None:
            return top
        if index > used[0] and counts[index - 1] and _is_data(rows, index):
            # What seemed to be titles is the table, which has stray cells beside it further down.
            index -= 1
            while index and counts[index - 1] > 1 and has_value(rows[index]):
                index -= 1
        return index
    return used[0]


def _is_comment(rows: Sequence[Row], index: int) -> bool:
    """A line that starts with # may also be the header, as in #id,name."""
    row = rows[index]
    if not "".join(row).startswith("#"):
        return False
    # Windows PowerShell's own first line.
    if row[0].startswith("#TYPE "):
        return True
    below = [later for later in rows[index:] if filled(later) and not later[0].startswith("#")]
    if not below:
        return False
    names_follow = not has_value(below[0]) and any(map(has_value, below[1:2]))
    return names_follow or (_is_prose(row) and not _is_prose(below[0]))


def _is_prose(row: Row) -> bool:
    """Whether it is a sentence, or a name such as 'Smith, John', that was split at its commas."""
    return len(filled(row)) > 1 and all(cell.startswith(" ") for cell in row[1:] if cell)


def is_title_above(row: Row, below: Row) -> bool:
    """Whether it may be a title that was split at its commas, with the names below it."""
    may_be_names = len(filled(below)) > 1 and not (_is_prose(below) or has_value(below))
    return _is_prose(row) and " " in row[0].strip() and may_be_names


def _top_of_list(rows: Sequence[Row], counts: list[int], index: int) -> int | None:
    """Where a single column starts, if this row is only a part of it with something beside it."""
    top = index
    while top and _shape(rows[top - 1]) == _shape(rows[index])[:1]:
        top -= 1
    below = [count for count in counts[index + 1 :] if count]
    wide = sum(count > 1 for count in below)
    is_list = counts[index] == 2 and (wide < index - top or wide * 2 < len(below))
    return top if top < index and is_list else None


def _shape(row: Row) -> list[int]:
    return [position for position, cell in enumerate(row) if cell.strip()]


def _is_data(rows: Sequence[Row], index: int) -> bool:
    """Whether the supposed title just above this row belongs to the table as well."""
    row, title = rows[index], filled(rows[index - 1])
    below_values = zip(row, rows[index - 1], strict=False)
    if looks_like_data(row) or any(is_value(a) and is_value(b) for a, b in below_values):
        return True
    if title[0].startswith("#") or title[0].endswith(":") or has_value(title):
        return False
    all_text = not any(has_value(later) for later in rows[index + 1 :])
    return all_text and len(title) > 1 if len(rows[index - 1]) > 1 else _is_prose(row)


def _is_title(row: Row, widest: int) -> bool:
    cells = filled(row)
    if widest == 1:
        return False
    if cells[0].endswith(":") and len(cells) <= 2 and not cells[-1].endswith(":"):
        return True
    if cells[0].startswith("#") and len(row) < widest:
        return True
    if len(cells) == 1:
        return widest > 2 or bool(row[0].strip())
    return len(cells) * 2 <= widest and (len(row) >= widest or has_value(row))


def _header_follows_gap(rows: Sequence[Row], counts: list[int], index: int) -> bool:
    """Whether narrow rows from here on end at a blank row, with a wider row of names below."""
    gap = next((i for i in range(index, len(rows)) if not counts[i]), len(rows))
    below = next((i for i in range(gap, len(rows)) if counts[i]), None)
    if below is None or has_value(rows[below]):
        return False
    block = rows[index:gap]
    return all(len(row) < counts[below] or not filled(row[counts[below] - 1 :]) for row in block)


def check_head(
    rows: Sequence[Row], table: Table, place: Place, expected: frozenset[str], number: int
) -> None:
    """Stop unless `rows` are names and then data. They start at the header, in row `number`."""
    used = [index for index, row in enumerate(rows) if filled(row) or not index]
    used = used[: max(1, len(used) - (table.footer_rows or 0))]
    data = [rows[index] for index in used[1 + (table.skip_rows or 0) :]]
    is_found = table.header_row is None and not table.table

    def refusal(index: int, what: str, remedy: str) -> FreshlineError:
        cells = shown(", ".join(filled(rows[index])))
        return FreshlineError(f"{place(index)} looks like {what}: {cells}.", remedy=remedy)

    if is_found and not recognised(rows[0], expected):
        names = f"Set header_row: {number} if these are the names, or "
        if _is_like_data(rows[0], data):
            raise refusal(0, "data, not column names", names + "header_row: 0 if there are none.")
        if rows[0][0].startswith("# ") and not any(map(has_value, data)):
            raise refusal(0, "a comment", names + "set it to the row that has them.")
    if table.skip_rows is None and data and _is_more_header(data[0], data[1:], table):
        raise refusal(
            used[1],
            "units or names, not data",
            "Set skip_rows: 1 to leave it out, or skip_rows: 0 to load it. "
            "If it has the column names, set header_row to it.",
        )
    # The first rows are the user's to decide with skip_rows.
    undecided = used if table.skip_rows is None else used[max(1, table.skip_rows) :]
    if is_found and (index := _second_header(rows, undecided, table)):
        raise refusal(
            index,
            "the header of another table",
            f"Set header_row to it, or set header_row: {number} to read from the top. "
            "Then footer_rows can leave out rows at the end.",
        )


def _is_more_header(row: Row, data: Sequence[Row], table: Table) -> bool:
    """Whether it has words on top of values, or a run of years on top of other figures."""
    if not has_value(row):
        return bool(_count_labels(row, data, table))
    places = [place for place, cell in enumerate(row) if is_value(cell)]
    if not (places[1:] and data and all(_YEAR.fullmatch(row[p].strip()) for p in places)):
        return False
    years = sorted({int(row[place]) for place in places})
    below = filled([other[p] for other in data for p in places if p < len(other)])
    is_run = 1 < len(years) == years[-1] - years[0] + 1
    return is_run and sum(map(bool, map(_YEAR.fullmatch, below))) * 2 < len(below)


def _second_header(rows: Sequence[Row], used: list[int], table: Table) -> int | None:
    """A row of words after an unusual gap, or on top of several columns of values."""
    for above, index, below in zip(used, used[1:], used[2:], strict=False):
        if has_value(rows[index]) or min(len(_words(rows[i], table)) for i in (index, below)) < 2:
            continue
        # Some files have blank rows everywhere, so a gap must be wider than the next.
        gap = index - above
        if gap > below - index and (gap > 2 or has_value([*rows[above], *rows[below]])):
            return index
        if (
            index < _DETAIL_ROWS
            and _count_labels(rows[index], rows[below : used[-1] + 1], table) > 1
        ):
            return index
    return None


def _is_like_data(row: Row, data: Sequence[Row]) -> bool:
    """Whether a supposed name is a value, or has the form of the cells in its column."""
    # A series of years, dates or ranges may head columns.
    values = [cell for cell in filled(row) if is_value(cell)]
    if len(values) == 1 or any(_NUMBER.fullmatch(v) and not _YEAR.fullmatch(v) for v in values):
        return True
    others = (other for other in data if other != row)
    columns = list(itertools.zip_longest(*others, fillvalue=""))
    # A first row may lack every one of its figures.
    if any(map(_NO_VALUE.fullmatch, filled(row))):
        tops = filled([top for top, cells in zip(row, columns, strict=False) if has_value(cells)])
        if tops and all(_NO_VALUE.fullmatch(top) and top not in _NAMES_TOO for top in tops):
            return True
    for cell, column in zip(row, columns, strict=False):
        if (form := _form(cell.strip())) and set(map(_form, filled(column))) == {form}:
            return True
    return looks_like_data(row)


def _form(cell: str) -> str:
    """What values of one kind have in common, such as a9 for A100. Nothing for a plain word."""
    if _YEAR.fullmatch(cell):
        return "year"
    if re.fullmatch(r"\S+@\S+\.\w+", cell):
        return "address"
    form = re.sub(r"\d+", "9", _MONTH.sub("m", cell.lower())).replace("false", "true")
    return form if "9" in form or form == "true" else ""


def _count_labels(row: Row, data: Sequence[Row], table: Table) -> int:
    """How many words of a row are on top of a column that has only values."""
    columns = (_words(cells, table) for cells in itertools.zip_longest(*data, fillvalue=""))
    pairs = zip(row, columns, strict=False)
    return sum(all(map(is_value, cells)) for top, cells in pairs if cells and _words([top], table))


def _words(row: Row, table: Table) -> list[str]:
    return [c for c in filled(row) if c not in table.null_values and not _NO_VALUE.fullmatch(c)]


def refuse_repeated_header(block: Block, header: Row) -> None:
    named = [(cells, name) for cells, name in zip(block.columns, header, strict=True) if name]
    if len(named) < 2:
        return
    same = pa.scalar(True)
    for cells, name in named:
        same = pc.and_(same, pc.equal(cells.text, name))
        if not same.true_count:
            return
    raise FreshlineError(
        f"{block.place(pc.index(same, True).as_py())} repeats the header, "
        "as when files have been joined.",
        remedy="Remove it, or load the separate files with a glob. If it is data, set header_row.",
    )
