"""Arrow columns as the XML of cells, a whole batch at a time."""

import html
import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from freshline.errors import FreshlineError
from freshline.wording import count

Array = Any
Piece = Any
"""A string, or an array that has one for each row."""

MAX_TEXT = 32_767
DIGITS = 15

_DAY = 86_400_000_000  # microseconds
_QUARTER_HOUR = timedelta(minutes=15)
_UNIX = date(1970, 1, 1)
_NEEDS_CODE = r"[\x00-\x08\x0b-\x1f\x{fffe}\x{ffff}]|_x[0-9A-Fa-f]{4}_"
_TO_CODE = re.compile(
    r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}[_\x00-\x1f\ufffe\uffff])"
)
_REMARKS = {
    "long": "{} with more than 15 digits went in as text, so that no digit is lost",
    "rounded": "Excel rounds {} to the 15 digits that it holds",
    "early": "{} outside Excel's calendar went in as text",
}


def join(*pieces: Piece) -> Array:
    """The pieces strung together row by row; NULL where any of them is."""
    return pc.binary_join_element_wise(*pieces, "")


def as_text(values: Array) -> Array:
    return pc.cast(values, pa.string())


def row_numbers(first: int, rows: int) -> Array:
    return as_text(pa.arange(first, first + rows))


def is_number(kind: Any) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _any(flags: Array) -> bool:
    return bool(pc.any(flags).as_py())


def coded(text: str | None) -> str | None:
    """With _x000B_ and the like for the characters that XML cannot hold."""
    return text and _TO_CODE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


class ColumnWriter:
    """Turns one column's values into cells, and counts what Excel could not take as it was."""

    def __init__(self, place: str, kind: Any, zone: tzinfo, is_1904: bool) -> None:
        self._place = place
        self._zone = zone
        self._is_1904 = is_1904
        self._noted: Counter[str] = Counter()
        self._kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        self._ending = self._ending_for(self._kind)

    def _ending_for(self, kind: Any) -> Callable[[Array], Sequence[Piece]]:
        """What writes the rest of a cell, from its type to its closing tag."""
        types = pa.types
        if types.is_boolean(kind):
            return lambda values: (' t="b"><v>', pc.if_else(values, "1", "0"), "</v></c>")
        if types.is_floating(kind):
            return self._floats
        if is_number(kind):
            return self._exact_numbers
        if types.is_date(kind) or types.is_timestamp(kind):
            return self._moments
        if types.is_interval(kind):
            return self._intervals
        if types.is_time(kind) or types.is_duration(kind):
            return self._times
        if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
            return lambda values: self._texts(as_text(values))
        raise FreshlineError(
            f"{self._place} would get values of type {kind}, which a cell cannot hold.",
            remedy="Feed the table from a query that casts this column to text.",
        )

    def cells(self, values: Array, start: Sequence[Piece]) -> Array:
        """Each value's cell, or NULL. `start` is the cell up to where its type would stand."""
        return join(*start, *self._ending(values.cast(self._kind)))

    def remarks(self) -> list[str]:
        return [
            f"{self._place}: {_REMARKS[kind].format(count(number, 'value'))}."
            for kind, number in self._noted.items()
            if number
        ]

    def _refuse(self, what: str, remedy: str) -> FreshlineError:
        return FreshlineError(f"{self._place} would get {what}.", remedy=remedy)

    def _texts(self, values: Array) -> Sequence[Piece]:
        if (pc.max(pc.binary_length(values)).as_py() or 0) > MAX_TEXT:
            for text in values.drop_null().to_pylist():
                if (length := len(text.encode("utf-16-le")) // 2) > MAX_TEXT:
                    raise self._refuse(
                        f"a text of {length:,} characters, which begins {text[:30]!r}; "
                        f"a cell holds {MAX_TEXT:,}",
                        "Feed the table from a query that shortens it.",
                    )
        opening: Piece = ' t="inlineStr"><is><t>'
        if _any(pc.match_substring_regex(values, rf"[&<>\t\n]|^ | $|{_NEEDS_CODE}")):
            opening = ' t="inlineStr"><is><t xml:space="preserve">'
            if _any(rare := pc.match_substring_regex(values, _NEEDS_CODE)):
                codes = pa.array(map(coded, values.filter(rare).to_pylist()), pa.string())
                values = pc.replace_with_mask(values, rare.fill_null(False), codes)
            for character in "&<>":
                values = pc.replace_substring(values, character, html.escape(character))
        return opening, values, "</t></is></c>"

    def _numbers_unless(
        self, digits: Array, unfit: Array, remark: str, texts: Callable[[], Array]
    ) -> Sequence[Piece]:
        """Numbers, but text for the values that are `unfit`, which `remark` then counts."""
        number = ("><v>", digits, "</v></c>")
        if not _any(unfit):
            return number
        self._noted[remark] += unfit.true_count
        return [pc.if_else(unfit, join(*self._texts(texts())), join(*number))]

    def _floats(self, values: Array) -> Sequence[Piece]:
        if _any(unfit := pc.invert(pc.is_finite(values))):
            raise self._refuse(
                f"the value {values.filter(unfit)[0]}, for which Excel has no number",
                "Feed the table from a query that turns it into NULL.",
            )
        return "><v>", as_text(values), "</v></c>"

    def _exact_numbers(self, values: Array) -> Sequence[Piece]:
        digits = as_text(values)
        if (pc.max(pc.binary_length(digits)).as_py() or 0) <= DIGITS:
            return "><v>", digits, "</v></c>"
        long = pc.match_substring_regex(digits, rf"^-?\d{{{DIGITS + 1}}}")
        precise = pc.match_substring_regex(digits, rf"^[^E]*[1-9](\.?\d){{{DIGITS - 1},}}\.?[1-9]")
        self._noted["rounded"] += pc.and_not(precise, long).true_count
        return self._numbers_unless(digits, long, "long", lambda: digits)

    def _times(self, values: Array) -> Sequence[Piece]:
        unit = pa.time64("us") if pa.types.is_time(values.type) else pa.duration("us")
        micros = values.cast(unit, safe=False).cast(pa.int64())
        return "><v>", as_text(pc.divide(micros.cast(pa.float64(), safe=False), _DAY)), "</v></c>"

    def _intervals(self, values: Array) -> Sequence[Piece]:
        packed = values.view(pa.binary(16))
        months, days, nanos = (
            pc.binary_slice(packed, start, start + kind.byte_width).view(kind).cast(pa.int64())
            for start, kind in ((0, pa.int32()), (4, pa.int32()), (8, pa.int64()))
        )
        if _any(pc.not_equal(months, 0)):
            raise self._refuse(
                "an interval of months, for which Excel has no number",
                "Feed the table from a query that turns it into days or text.",
            )
        micros = pc.add(pc.multiply(days, _DAY), pc.divide(nanos, 1000))
        return self._times(micros.cast(pa.duration("us")))

    def _moments(self, values: Array) -> Sequence[Piece]:
        if pa.types.is_date(values.type):
            days = values.cast(pa.date32()).cast(pa.int32()).cast(pa.float64())
        else:
            zoned = values.type.tz
            micros = values.cast(pa.timestamp("us", zoned), safe=False).cast(pa.int64())
            if zoned:
                endless = pc.greater(pc.abs(micros), 2**62)
                offsets = self._offsets(pc.if_else(endless, 0, micros))
                micros = pc.if_else(endless, micros, pc.add(micros, offsets))
            values = micros.cast(pa.timestamp("us"))
            days = pc.divide(micros.cast(pa.float64(), safe=False), _DAY)
        first = date(1904 if self._is_1904 else 1900, 1, 1)
        unfit = pc.or_(
            pc.less(days, (first - _UNIX).days), pc.greater_equal(days, (date.max - _UNIX).days + 1)
        )
        serials = pc.add(days, (_UNIX - (first if self._is_1904 else date(1899, 12, 30))).days)
        if not self._is_1904:
            # Excel counts a 29 February 1900 that never was.
            serials = pc.if_else(pc.less(serials, 61), pc.subtract(serials, 1), serials)

        def spelled() -> Array:
            # Arrow has no word for the extremes that stand for infinity.
            beyond = r"^<value out of range: (-?).*"
            return pc.replace_substring_regex(as_text(values), beyond, r"\1infinity")

        return self._numbers_unless(as_text(serials), unfit, "early", spelled)

    def _offsets(self, micros: Array) -> Array:
        """The zone's offset at each instant. Arrow's own zone data is absent on Windows."""
        # Clocks change on the quarter hour. Before 1899 and after 9950, the nearest offset serves.
        quarters = pc.floor_temporal(micros.cast(pa.timestamp("us")), 15, "minute").cast(pa.int64())
        quarters = pc.divide(quarters, _QUARTER_HOUR // timedelta(microseconds=1))
        quarters = pc.min_element_wise(quarters, 280_000_000, skip_nulls=False)
        quarters = pc.max_element_wise(quarters, -2_500_000, skip_nulls=False).dictionary_encode()
        epoch = datetime(1970, 1, 1, tzinfo=UTC)
        offsets = [
            (epoch + quarter * _QUARTER_HOUR).astimezone(self._zone).utcoffset()
            for quarter in quarters.dictionary.to_pylist()
        ]
        return pa.array(offsets, pa.duration("us")).cast(pa.int64()).take(quarters.indices)
