"""A spelling is one way in which text can stand for values, such as day-first dates.

Each rewrites the values that it recognises in the plain spelling, which Arrow can cast.
"""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import Kind

NOTHING = pa.scalar(None, pa.string())
_LONGEST = 120


@dataclass(frozen=True)
class Need:
    """What a type must offer to hold some values."""

    kind: Kind
    whole: int = 0
    """Digits before the point."""
    scale: int = 0
    """Digits after the point, as written."""
    used_scale: int = 0
    """Digits after the point, without the zeros at the end."""
    significant: int = 0
    """No value has more significant digits."""
    beyond_bigint: bool = False
    exponents: bool = False
    currencies: frozenset[str] = frozenset()
    time_of_day: bool = False
    """Whether any timestamp is not at midnight."""
    distant: bool = False
    """Whether any date is outside the centuries that a count of nanoseconds can reach."""
    convincing: bool = True
    """False if the values might as well be codes, such as 555 123 456."""
    vague_year: str = ""
    """A value whose two-digit year could be in either century."""
    parsed: pa.Array | None = field(default=None, compare=False, repr=False)
    """The values, from `Spelling.measure_plain` if it had to parse them."""

    def merge(self, other: "Need | None") -> "Need | None":
        """What holds both, if anything does."""
        if other is None:
            return self
        kind = _JOINED.get(frozenset({self.kind, other.kind}))
        if kind is None and self.kind is not other.kind:
            return None
        if (self.distant or other.distant) and max(self.scale, other.scale) > 6:
            return None
        return replace(
            self,
            kind=kind or self.kind,
            whole=max(self.whole, other.whole),
            scale=max(self.scale, other.scale),
            used_scale=max(self.used_scale, other.used_scale),
            beyond_bigint=self.beyond_bigint or other.beyond_bigint,
            significant=max(self.significant, other.significant),
            distant=self.distant or other.distant,
            exponents=self.exponents or other.exponents,
            currencies=self.currencies | other.currencies,
            time_of_day=self.time_of_day or other.time_of_day,
            convincing=self.convincing or other.convincing,
            vague_year=other.vague_year or self.vague_year,
        )


_JOINED = {
    frozenset({Kind.INTEGER, Kind.DECIMAL}): Kind.DECIMAL,
    frozenset({Kind.INTEGER, Kind.FLOAT}): Kind.FLOAT,
    frozenset({Kind.DECIMAL, Kind.FLOAT}): Kind.FLOAT,
    frozenset({Kind.DATE, Kind.TIMESTAMP}): Kind.TIMESTAMP,
}


class Spelling(ABC):
    noun: str
    """What its values are, as in 'numbers'. Spellings with the same noun are rivals."""
    setting = ""
    """The line of configuration that chooses it over its rivals."""
    description = ""
    pattern: str
    """Matches at least every value that it recognises, in both Python and RE2."""

    @property
    def of_stored_cells(self) -> "Spelling":
        """The spelling in which a workbook's own numbers and dates come."""
        return self

    def resembles(self, value: str) -> bool:
        return len(value) <= _LONGEST and re.match(self.pattern, value) is not None

    def measure_plain(self, values: pa.Array) -> Need | None:
        """The fast path: their need, if the values are in the plain spelling already."""
        return None

    @abstractmethod
    def rewrite(self, values: pa.Array) -> pa.Array:
        """The values in the plain spelling; null for any that is not in this one."""

    @abstractmethod
    def measure(self, values: pa.Array, plain: pa.Array) -> Need | None:
        """The need of values that were all rewritten; None if no one type holds them."""


class Booleans(Spelling):
    noun = "truth values"

    def __init__(self, expected: bool) -> None:
        self._true = ["true", *(["t", "yes", "y", "1"] if expected else [])]
        self._false = ["false", *(["f", "no", "n", "0"] if expected else [])]
        self.pattern = f"(?i)^({'|'.join(self._true + self._false)})$"

    def rewrite(self, values: pa.Array) -> pa.Array:
        lower = pc.ascii_lower(values)
        false = pc.if_else(pc.is_in(lower, pa.array(self._false)), "false", NOTHING)
        return pc.if_else(pc.is_in(lower, pa.array(self._true)), "true", false)

    def measure(self, values: pa.Array, plain: pa.Array) -> Need:
        return Need(Kind.BOOLEAN)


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


def largest(numbers: pa.Array) -> int:
    return int(pc.max(numbers).as_py() or 0)


def anywhere(flags: pa.Array) -> bool:
    return bool(flags.true_count)
