"""Cell addresses, and the references to them in formulas."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384

_CORNER = r"\$?[A-Z]{1,3}\$?\d{1,7}"
_AREA = rf"{_CORNER}(?::{_CORNER})?|\$?[A-Z]{{1,3}}:\$?[A-Z]{{1,3}}|\$?\d{{1,7}}:\$?\d{{1,7}}"
_TOKEN = re.compile(
    rf"""
    "(?:[^"]|"")*+"
    | (?:(?P<sheet>'(?:[^']|'')++'|(?:\[\d+\])?[\w.]++(?::[\w.]++)?)!)?
      (?: (?P<area>{_AREA})(?![\w.(\[!]) | (?P<word>[\w.\\?]++) )
    | \[(?:'.|[^\[\]']|\[(?:'.|[^\[\]'])*+\])*+\]
    """,
    re.VERBOSE,
)
_PIECES = re.compile(r"(\$?)([A-Z]*)(\$?)(\d*)")


@functools.cache
def letters(column: int) -> str:
    rest, last = divmod(column - 1, 26)
    return (letters(rest) if rest else "") + chr(ord("A") + last)


@functools.cache
def column_number(name: str) -> int:
    return (column_number(name[:-1]) * 26 if name[:-1] else 0) + ord(name[-1]) - ord("A") + 1


class Area(NamedTuple):
    """A rectangle of cells, counted from 1, edges included."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def parse(cls, text: str) -> "Area":
        """Raises `ValueError` unless `text` is like B2, B2:D9, B:D or 2:9."""
        if not re.fullmatch(_AREA, text):
            raise ValueError(f"'{text}' is not a range of cells")
        return Reference.parse(None, text).area

    def __str__(self) -> str:
        first, last = f"{letters(self.left)}{self.top}", f"{letters(self.right)}{self.bottom}"
        return first if first == last else f"{first}:{last}"

    @property
    def columns(self) -> range:
        return range(self.left, self.right + 1)

    @property
    def rows(self) -> range:
        return range(self.top, self.bottom + 1)

    def holds(self, row: int, column: int) -> bool:
        return self.top <= row <= self.bottom and self.left <= column <= self.right

    def overlaps(self, other: "Area") -> bool:
        rows = max(self.top, other.top) <= min(self.bottom, other.bottom)
        return rows and max(self.left, other.left) <= min(self.right, other.right)

    def union(self, other: "Area") -> "Area":
        return Area(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))


class Corner(NamedTuple):
    """One end of a reference. The row is 0 in B:D, and the column is 0 in 2:9."""

    row: int
    column: int
    fixed_row: bool
    fixed_column: bool

    @classmethod
    def parse(cls, text: str) -> "Corner":
        first, name, second, row = _PIECES.findall(text)[0]
        fixed_row = bool(second if name else first)
        return cls(int(row or 0), column_number(name) if name else 0, fixed_row, bool(first))

    def __str__(self) -> str:
        column = "$" * self.fixed_column + letters(self.column) if self.column else ""
        return column + ("$" * self.fixed_row + str(self.row) if self.row else "")

    def shifted(self, rows: int, columns: int) -> "Corner":
        """As filling a formula moves it; like Excel, it wraps round at the sheet's edge."""
        row, column = self.row, self.column
        if row and not self.fixed_row:
            row = (row + rows - 1) % MAX_ROWS + 1
        if column and not self.fixed_column:
            column = (column + columns - 1) % MAX_COLUMNS + 1
        return self._replace(row=row, column=column)


class Reference(NamedTuple):
    sheet: str | None
    """In lower case; None where the formula means its own sheet."""
    corners: tuple[Corner, ...]

    @classmethod
    def parse(cls, sheet: str | None, text: str) -> "Reference":
        if sheet and sheet.startswith("'"):
            sheet = sheet[1:-1].replace("''", "'")
        return cls(sheet and sheet.lower(), tuple(map(Corner.parse, text.split(":"))))

    @property
    def area(self) -> Area:
        top, bottom = sorted((self.corners[0].row, self.corners[-1].row))
        left, right = sorted((self.corners[0].column, self.corners[-1].column))
        return Area(top or 1, left or 1, bottom or MAX_ROWS, right or MAX_COLUMNS)


def tokens(formula: str) -> Iterator[Reference | str]:
    """A formula's references, and in lower case its names of tables, ranges and functions."""
    for match in _TOKEN.finditer(formula):
        if match["area"]:
            yield Reference.parse(match["sheet"], match["area"])
        elif match["word"]:
            yield match["word"].lower()


def rewrite(formula: str, corners_for: Callable[[Reference], tuple[object, ...]]) -> str:
    """The formula with each reference's corners replaced."""

    def replacement(match: re.Match[str]) -> str:
        if not match["area"]:
            return match[0]
        corners = corners_for(Reference.parse(match["sheet"], match["area"]))
        return (f"{match['sheet']}!" if match["sheet"] else "") + ":".join(map(str, corners))

    return _TOKEN.sub(replacement, formula)


def qualify(formula: str, table: str) -> str:
    """`[Amount]` as `Sales[Amount]`, which is how Excel saves it and all that LibreOffice reads."""

    def replacement(match: re.Match[str]) -> str:
        before, after = formula[: match.start()], formula[match.end() :]
        if not re.fullmatch(r"\[.*\]", match[0], re.DOTALL) or after.startswith("!"):
            return match[0]
        columns = re.sub(r"^(\[\[#This Row\],)([^\[]+)\]$", r"\1[\2]]", match[0])
        return columns if re.search(r"[\w.\\]$", before) else table + columns

    return _TOKEN.sub(replacement, formula)


def shift(formula: str, rows: int, columns: int) -> str:
    """The formula as it reads when filled that far down and to the right."""
    return rewrite(formula, lambda found: tuple(c.shifted(rows, columns) for c in found.corners))


def row_template(formula: str, row: int) -> list[str | int]:
    """A formula of `row` as pieces: text, and offsets from whichever row it is filled into."""

    def marked(corner: Corner) -> str:
        if corner.fixed_row or not corner.row:
            return str(corner)
        # Excel spells a row above the first as one at the bottom of the sheet.
        offset = (corner.row - row + MAX_ROWS // 2) % MAX_ROWS - MAX_ROWS // 2
        return f"{corner._replace(row=0)}\0{offset}\0"

    pieces = rewrite(formula, lambda found: tuple(map(marked, found.corners))).split("\0")
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]
