"""A parser reads one way of writing values, such as dates with the day first.

It rewrites them in the plain form that Arrow can cast: 1234.5, 2026-01-31 14:30:00, true.
"""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import NUMBERS, Kind

NULL = pa.scalar(None, pa.string())
_LONGEST_VALUE = 120


class Stats(NamedTuple):
    """What a type must offer to hold some values."""

    kind: Kind
    whole: int = 0
    """Digits before the point."""
    scale: int = 0
    """Digits after the point, as written."""
    used_scale: int = 0
    """Digits after the point, without the zeros at the end."""
    scale_varies: bool = False
    significant: int = 0
    beyond_bigint: bool = False
    exponents: bool = False
    currency: str = ""
    time_of_day: bool = False
    """Whether any timestamp is not at midnight."""
    distant: bool = False
    """Whether any date is outside the centuries that a count of nanoseconds can reach."""
    vague_year: str = ""
    """A value whose two-digit year could be in either century."""

    def merge(self, other: "Stats") -> "Stats | None":
        """The stats of both sets of values, or None if no one type holds them."""
        if NO_VALUES in (self, other):
            return self if other == NO_VALUES else other
        kinds = {self.kind, other.kind}
        if len(kinds) > 1 and not (kinds <= NUMBERS or kinds == {Kind.DATE, Kind.TIMESTAMP}):
            return None
        pairs: Iterable[Any] = zip(self, other, strict=True)
        both = Stats._make(map(max, pairs))
        if len({self.currency, other.currency} - {""}) > 1 or (both.distant and both.scale > 6):
            return None
        # Within a family, the wider kinds are listed later.
        widest = max(kinds, key=list(Kind).index)
        varies = both.scale_varies or self.scale != other.scale
        return both._replace(kind=widest, scale_varies=varies)


NO_VALUES = Stats(Kind.TEXT)


class Parser(ABC):
    noun: str
    """What it reads, as in 'numbers'. Parsers with the same noun are alternatives."""
    setting = ""
    """The line of configuration that chooses it over its alternatives."""
    description = ""
    pattern: str
    """Matches at least every value that it reads, to rule it out quickly."""
    reads_points = True
    """Whether a point starts a fraction."""
    codes = ""
    """A column that has only such values is text: they are more likely codes."""
    doubtful = ""
    """A column that has only such values, or `neutral` ones, needs a setting."""
    neutral = ""

    @property
    def for_stored_cells(self) -> "Parser":
        """The parser of a workbook's own numbers and dates, which no setting applies to."""
        return self

    def resembles(self, value: str) -> bool:
        return len(value) <= _LONGEST_VALUE and self._compiled.match(value) is not None

    @functools.cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    @staticmethod
    def measure_plain(values: pa.Array) -> Stats | None:
        """The fast path: the stats of values that are in the plain form already."""
        return None

    @abstractmethod
    def rewrite(self, values: pa.Array) -> pa.Array:
        """The values in the plain form; null for any that this parser cannot read."""

    @abstractmethod
    def measure(self, values: pa.Array, plain: pa.Array) -> Stats | None:
        """The stats of values that were all rewritten; None if no one type holds them."""


class BooleanParser(Parser):
    noun = "truth values"

    def __init__(self, expected: bool) -> None:
        self._true = ["true", *(["t", "yes", "y", "1"] if expected else [])]
        self._false = ["false", *(["f", "no", "n", "0"] if expected else [])]
        self.pattern = f"(?i)^({'|'.join(self._true + self._false)})$"

    def rewrite(self, values: pa.Array) -> pa.Array:
        lower = pc.ascii_lower(values)
        false = pc.if_else(pc.is_in(lower, pa.array(self._false)), "false", NULL)
        return pc.if_else(pc.is_in(lower, pa.array(self._true)), "true", false)

    def measure(self, values: pa.Array, plain: pa.Array) -> Stats:
        return Stats(Kind.BOOLEAN)


def matches(values: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(values, f"^(?:{pattern})$")


def parts(values: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """A pattern's named groups: empty where one is absent, null where a value does not match."""
    found = pc.extract_regex(values, pattern)
    return {group.name: array for group, array in zip(found.type, found.flatten(), strict=True)}


def joined(*pieces: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


def present(values: pa.Array) -> pa.Array:
    return pc.not_equal(values, "")


def otherwise(values: pa.Array, default: pa.Array | str) -> pa.Array:
    return pc.if_else(present(values), values, default)


def bounds(numbers: pa.Array) -> tuple[int, int]:
    least, most = (int(bound.as_py() or 0) for bound in pc.min_max(numbers).values())
    return least, most


def largest(numbers: pa.Array) -> int:
    return bounds(numbers)[1]
