"""The shape that CSV files and sheets share: a header, then rows of cells."""

import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from freshline.errors import FreshlineError
from freshline.source.files.names import folded

HEAD_ROWS = 200
"""How far down a header is looked for."""

_VALUE = re.compile(r"[-+(]?[$€£¥]?\d[\d\s.,:/T-]*[$€£%)Z]?")
_FRACTION = re.compile(r"-?\d+[.,]\d+")
_TOTAL = re.compile(
    r"(grand |sub ?)?totals?( général| general| geral)?|sum|summe|gesamt(summe|ergebnis)?"
    r"|totaal|totale|totalt|summa|suma|итого|合計|合计",
    re.IGNORECASE,
)

Row = Sequence[str]


@dataclass(frozen=True)
class Cells:
    """One column of some rows, as text."""

    text: pa.Array
    stored: pa.Array | None = None
    """True where a workbook stores a number or date, whose text is then in the plain spelling."""
    parsed: dict[pa.DataType, pa.Array] = field(default_factory=dict)
    """The text cast to a type, where a survey had to do that."""

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, rows: slice) -> "Cells":
        return Cells(self.text[rows], None if self.stored is None else self.stored[rows])


@dataclass(frozen=True)
class Block:
    """Some consecutive rows."""

    columns: list[Cells]
    place: Callable[[int], str]
    """Where a row is in the file, as in 'line 12'."""
    errors: dict[int, int] = field(default_factory=dict)
    """For each column with an Excel error cell, the first row that has one."""


@dataclass(frozen=True)
class Grid:
    header: list[str]
    blocks: Generator[Block, None, None]
    describe: Callable[[], str]
    """How it was read. The encoding is known only once the blocks have been."""
    comma_separated: bool = False
    faults: dict[int, FreshlineError] = field(default_factory=dict)
    """Why some columns cannot be loaded, by position."""


def filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def looks_like_data(row: Row) -> bool:
    """Whether a row cannot be a header. Years and dates may head the later columns."""
    cells = filled(row)
    starts_with_value = bool(row and _VALUE.fullmatch(row[0].strip()))
    return starts_with_value or any(_FRACTION.fullmatch(cell) for cell in cells)


def recognised(row: Row, expected: frozenset[str]) -> int:
    """How many of the expected names a row holds."""
    return len(expected.intersection(map(folded, filled(row))))


def find_header(rows: Sequence[Row], expected: frozenset[str]) -> int | None:
    """The index of the row of column names, below any titles. None if all rows are blank."""
    counts = [len(filled(row)) for row in rows]
    used = [index for index, count in enumerate(counts) if count]
    if not used:
        return None
    for index in used if len(expected) > 1 else []:
        if recognised(rows[index], expected) >= max(2, len(expected) / 2):
            return index
    widest = max(counts)
    for index in used:
        if counts[index] < widest and _header_follows_gap(rows, counts, index):
            continue
        has_like_below = _shape(rows[index]) in map(_shape, rows[index + 1 : index + 2])
        if _is_title(rows[index], widest) and not (counts[index] > 2 and has_like_below):
            continue
        if (top := _top_of_list(rows, counts, index)) is not None:
            return top
        if index and counts[index - 1] and _is_data(rows, index):
            # What seemed to be titles is the table, which has stray cells beside it further down.
            index -= 1
            while index and counts[index - 1] > 1 and _has_value(rows[index]):
                index -= 1
        return index
    return used[0]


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
    if looks_like_data(row) or any(_has_value([a]) and _has_value([b]) for a, b in below_values):
        return True
    if title[0].startswith("#") or title[0].endswith(":") or _has_value(title):
        return False
    # One column of 'Smith, John' is split at its commas like this.
    is_prose = len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])
    all_text = not any(_has_value(later) for later in rows[index + 1 :])
    return all_text and len(title) > 1 if len(rows[index - 1]) > 1 else is_prose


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
    return len(cells) * 2 <= widest and (len(row) >= widest or _has_value(row))


def _has_value(row: Row) -> bool:
    return any(_VALUE.fullmatch(cell) for cell in filled(row))


def _header_follows_gap(rows: Sequence[Row], counts: list[int], index: int) -> bool:
    """Whether narrow rows from here on end at a blank row, with a wider row of names below."""
    gap = next((i for i in range(index, len(rows)) if not counts[i]), len(rows))
    below = next((i for i in range(gap, len(rows)) if counts[i]), None)
    if below is None or _has_value(rows[below]):
        return False
    block = rows[index:gap]
    return all(len(row) < counts[below] or not filled(row[counts[below] - 1 :]) for row in block)


def refuse_missing_header(row: Row, number: int, place: str, expected: frozenset[str]) -> None:
    if looks_like_data(row) and not recognised(row, expected):
        raise FreshlineError(
            f"{place} looks like data, not column names: {shown(', '.join(row))}.",
            remedy=f"Set header_row: {number} if these are the names, "
            "or header_row: 0 if the file has none.",
        )


def is_total(row: Row) -> bool:
    """Whether a last row is a label such as Total and then only figures."""
    label, *figures = filled(row) or [""]
    is_label = _TOTAL.fullmatch(label.rstrip(": "))
    return bool(is_label and figures and all(_VALUE.fullmatch(cell) for cell in figures))


def total_refusal(row: Row, place: str) -> FreshlineError:
    return FreshlineError(
        f"{place} looks like a row of totals: {shown(', '.join(filled(row)))}. "
        "Loading it would count everything twice.",
        remedy="Set footer_rows: 1 to leave it out, or footer_rows: 0 to load it.",
    )


def shown(value: str) -> str:
    """A value as a message quotes it."""
    return repr(value if len(value) <= 80 else value[:77] + "...")
