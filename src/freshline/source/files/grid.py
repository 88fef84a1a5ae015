"""The shape that CSV files and sheets share: a header, then blocks of cells."""

import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from freshline.errors import FreshlineError

_VALUE = re.compile(r"[-−+($€£¥₹ ]*\.?\d[\d\s.,:/T'’-]*([eE][-+]?\d+)?[$€£%)Z]?")

Row = Sequence[str]
Place = Callable[[int], str]
"""Says where a row is, as in 'fees.csv, line 12'."""


@dataclass(frozen=True)
class Cells:
    """One column of some rows, as text."""

    text: pa.Array
    stored: pa.Array | None = None
    """True where a workbook stores a number or date, whose text is then in the plain form."""
    are_durations: bool = False

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, rows: slice) -> "Cells":
        return Cells(self.text[rows], None if self.stored is None else self.stored[rows])

    @property
    def are_all_stored(self) -> bool:
        values = len(self) - self.text.null_count
        return self.stored is not None and self.stored.true_count == values


@dataclass(frozen=True)
class Block:
    """Some consecutive rows."""

    columns: list[Cells]
    place: Place
    errors: dict[int, int] = field(default_factory=dict)
    """For each column with an Excel error cell, the first row that has one."""


@dataclass(frozen=True)
class Grid:
    header: list[str]
    blocks: Generator[Block]
    describe: Callable[[], str]
    """How it was read. The encoding is known only once the blocks have been."""
    separator: str = ""
    faults: dict[int, FreshlineError] = field(default_factory=dict)
    """Why some columns cannot be loaded, by position."""
    sum_rows: list[int] = field(default_factory=list)
    """The rows of the blocks so far in which a formula adds up its own column."""


def filled(row: Row) -> list[str]:
    return list(filter(None, map(str.strip, row)))


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, date or time."""
    return _VALUE.fullmatch(cell.strip()) is not None


def has_value(row: Row) -> bool:
    return any(map(is_value, row))


def shown(value: str) -> str:
    """A value as a message quotes it."""
    return repr(value if len(value) <= 80 else value[:77] + "...")
