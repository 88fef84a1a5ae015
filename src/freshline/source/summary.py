"""A source's summary of each range, which is compared only with its own earlier summaries."""

import functools
import hashlib
import hmac
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Self

from freshline.source.ranges import RangeNumber

_MODULUS = 2**64
UNKNOWN = -1
"""In place of a hash: the range must be read again whatever the source says of it."""


@dataclass(frozen=True)
class Summary:
    column: str | None
    """None where the whole table is the one range None."""
    bits: int
    epoch: str
    tuned_for: int
    """How many rows there were when the column and the width were chosen."""
    ranges: Mapping[RangeNumber, tuple[int, int]]
    """For each range that has rows: their count, and the sum of their hashes."""
    clock: int = field(default=0, compare=False)
    """The relation's clock at the time. It is a hint, on which no change depends to be found."""
    nonce: str = ""
    """Set while the sums are encrypted."""

    @functools.cached_property
    def rows(self) -> int:
        return sum(count for count, _ in self.ranges.values())

    def rows_in(self, numbers: Iterable[RangeNumber]) -> int:
        return sum(self.ranges[number][0] for number in numbers if number in self.ranges)

    @property
    def typical_rows(self) -> int:
        """The size of the range that a row picked at random is likely to be in."""
        passed, half = 0, self.rows / 2
        for count in sorted(count for count, _ in self.ranges.values()):
            passed += count
            if passed >= half:
                return count
        return 0

    @property
    def rows_an_edit(self) -> int:
        """How many rows have to be read, on average, after an edit of one picked at random."""
        return sum(count**2 for count, _ in self.ranges.values()) // max(1, self.rows)

    def coarsened(self, bits: int) -> Self:
        if bits <= self.bits:
            return self
        ranges: dict[RangeNumber, tuple[int, int]] = {}
        for number, (count, hashes) in self.ranges.items():
            wider = None if number is None else number >> (bits - self.bits)
            count_so_far, so_far = ranges.get(wider, (0, 0))
            total = UNKNOWN if UNKNOWN in (hashes, so_far) else (hashes + so_far) % _MODULUS
            ranges[wider] = (count + count_so_far, total)
        return replace(self, bits=bits, ranges=ranges)

    def differences(self, earlier: Self) -> set[RangeNumber]:
        """The ranges that changed. Both summaries have the same column and width."""
        return {number for number, _ in self.ranges.items() ^ earlier.ranges.items()}

    def only_grown(self, earlier: Self, new: Self) -> set[RangeNumber]:
        """The ranges that have just the rows that they had earlier, and the `new` ones."""

        def without(number: RangeNumber) -> tuple[int, int]:
            (count, hashes), (fewer, less) = self.ranges.get(number, (0, 0)), new.ranges[number]
            return count - fewer, (hashes - less) % _MODULUS

        return {n for n in new.ranges if without(n) == earlier.ranges.get(n, (0, 0))}

    def invalidated(self, numbers: Iterable[RangeNumber]) -> Self:
        """The same, but that the next load will read these ranges."""
        unknown = {number: (self.rows_in([number]), UNKNOWN) for number in numbers}
        return replace(self, ranges={**self.ranges, **unknown})

    def encrypted(self, key: bytes) -> Self:
        """With sums that tell nothing without the key. The plain ones could confirm a guess."""
        nonce = os.urandom(16).hex()
        return replace(self, ranges=self._padded(key, nonce), nonce=nonce) if key else self

    def decrypted(self, key: bytes) -> Self:
        return replace(self, ranges=self._padded(key, self.nonce), nonce="") if self.nonce else self

    def _padded(self, key: bytes, nonce: str) -> dict[RangeNumber, tuple[int, int]]:
        """Each range has a pad of its own, so one can be `invalidated` without the key."""
        # No value's mask is made from a text with this first byte.
        secret = hmac.digest(key, b"\xffsums" + nonce.encode(), "sha256")

        def pad(number: RangeNumber) -> int:
            digest = hashlib.blake2b(str(number).encode(), key=secret, digest_size=8).digest()
            return int.from_bytes(digest)

        return {
            number: (count, UNKNOWN if hashes == UNKNOWN else hashes ^ pad(number))
            for number, (count, hashes) in self.ranges.items()
        }

    def to_json(self) -> str:
        ranges = [(number, *totals) for number, totals in self.ranges.items()]
        fields = asdict(replace(self, ranges={})) | {"ranges": ranges}
        return json.dumps(fields, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        ranges = {number: (count, hashes) for number, count, hashes in fields.pop("ranges")}
        return cls(**fields, ranges=ranges)


def totals(rows: Iterable[tuple[object, ...]]) -> dict[RangeNumber, tuple[int, int]]:
    """Ranges from a query's rows of number, count and sum, however its driver types them.

    A number may come twice: on Windows, Arrow has been seen to make two groups of NULL.
    """
    ranges: dict[RangeNumber, tuple[int, int]] = {}
    for given, count, hashes in rows:
        if more := int(str(count)):
            number = None if given is None else int(str(given))
            count_so_far, so_far = ranges.get(number, (0, 0))
            ranges[number] = (count_so_far + more, (so_far + int(str(hashes))) % _MODULUS)
    return ranges
