"""Numbers as people write them: 1,234.50 and 1.234,50, $12, (12.50), 1.2E+03."""

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import Kind
from freshline.databases.arrow import end_to_end
from freshline.source.files.parsers import (
    NULL,
    Parser,
    Stats,
    bounds,
    joined,
    largest,
    matches,
    otherwise,
    parts,
    present,
)
from freshline.source.files.types import FLOAT_DIGITS, MAX_DIGITS

_BIGINT_DIGITS = 18
_MAX_EXPONENT = 308
_SPACES = " \u00a0\u202f\u2009"
_CURRENCY = "[$€£¥₹]"
_NOT_FINITE = r"(?i)[-+]?(nan|inf|infinity)"


class NumberParser(Parser):
    noun = "numbers"
    # Telephone numbers, IP addresses and footnotes.
    codes = r"\d{1,3}( \d{3})+|\d{1,3}(\.[12]\d\d){3}|\(\d+\)"

    def __init__(
        self, mark: str, *, chosen: bool = False, declared: bool = False, floats: bool = False
    ) -> None:
        """A column `declared` to hold numbers may have what otherwise marks a code: 007, +49."""
        self._declared = declared
        self._floats = floats
        self.reads_points = mark == "point"
        self._point, self._group = (".", ",") if self.reads_points else (",", ".")
        self.setting = f"decimal_mark: {mark}"
        self.description = f"numbers with a decimal {mark}"
        group = f"[{self._group}'’{_SPACES}]"
        ungrouped = "[0-9]+" if declared else "0|[1-9][0-9]*"
        lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if self.reads_points else ""
        self._number = (
            rf"^(?P<before>[-−+(]?(?:{_CURRENCY}[{_SPACES}]*[-−(]?)?)"
            rf"(?P<whole>{ungrouped}|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+{lakhs})?"
            rf"(?:[{self._point}](?P<fraction>[0-9]+))?(?:[eE](?P<exponent>[-+]?[0-9]{{1,3}}))?"
            rf"(?P<after>[-)]?(?:[{_SPACES}]?{_CURRENCY}\)?)?)$"
        )
        self._usual = (
            rf"-?(0|[1-9][0-9]*|[1-9][0-9]{{0,2}}([{self._group}][0-9]{{3}})+)"
            rf"([{self._point}][0-9]+)?"
        )
        self.pattern = f"{self._number}|^[-+]?[NnIi]" if floats else self._number
        # 101,102,103 may be a list. So may 104,105, unless the setting says what a comma is.
        item = r"[1-9]\d\d"
        fewest_marks = 1 if self.reads_points and not chosen else 2
        self.doubtful = f"{item}([{self._group}]{item}){{{fewest_marks},}}"
        self.neutral = f"{item}([{self._group}]{item})?"

    @property
    def for_stored_cells(self) -> Parser:
        return NumberParser("point", floats=self._floats)

    @staticmethod
    def measure_plain(values: pa.Array) -> Stats | None:
        # Counting the marks is several times as fast as a regular expression.
        marks = bytes(end_to_end(values)).translate(None, b"0123456789")
        minuses, points = marks.count(b"-"), marks.count(b".")
        if minuses + points < len(marks):
            return None
        if minuses and pc.starts_with(values, "-").true_count != minuses:
            return None
        digits = pc.ascii_ltrim(values, "-") if minuses else values
        whole = length = pc.binary_length(digits)
        least_scale = scale = used_scale = 0
        if points:
            point = pc.find_substring(digits, ".")
            has_point = pc.greater_equal(point, pa.scalar(0, point.type))
            if has_point.true_count != points or pc.ends_with(digits, ".").true_count:
                return None
            whole = pc.if_else(has_point, point, length)
            least_scale, scale = (n - 1 for n in bounds(pc.subtract(length, whole)))
            trimmed = pc.binary_length(pc.ascii_rtrim(digits, "0"))
            used_scale = max(0, largest(pc.subtract(trimmed, whole)) - 1)
        fewest, most = bounds(whole)
        if not fewest or most > _BIGINT_DIGITS or most + scale > MAX_DIGITS:
            return None
        if most > 1 and largest(whole.filter(pc.starts_with(digits, "0"))) > 1:
            return None
        kind = Kind.DECIMAL if scale else Kind.INTEGER
        significant = min(most + scale, largest(length))
        if significant > FLOAT_DIGITS:
            # Only beyond a double's digits does the exact count matter.
            core = pc.ascii_trim(digits, "0.")
            significant = largest(
                pc.subtract(pc.binary_length(core), pc.count_substring(core, "."))
            )
        return Stats(kind, most, scale, used_scale, least_scale < scale, significant)

    def rewrite(self, values: pa.Array) -> pa.Array:
        # Most columns need only their marks replaced, which is much faster than the rest.
        if not matches(values, self._usual).false_count:
            ungrouped = pc.replace_substring(values, self._group, "")
            return pc.replace_substring(ungrouped, self._point, ".")
        part = parts(values, self._number)
        fraction, exponent = part["fraction"], part["exponent"]
        around = joined(part["before"], part["after"])
        signs = pc.replace_substring_regex(around, f"{_CURRENCY}|[{_SPACES}]", "")
        negative = pc.is_in(signs, pa.array(["-", "−", "()"]))
        has_fraction = present(fraction)
        valid = pc.or_(negative, pc.is_in(signs, pa.array(["", "+"])))
        valid = pc.and_(valid, pc.or_(present(part["whole"]), has_fraction))
        if not self._declared:
            # +4930123 is a telephone number and 12E3 a part number.
            code = pc.or_(pc.equal(signs, "+"), pc.ascii_is_decimal(exponent))
            valid = pc.and_(valid, pc.or_(has_fraction, pc.invert(code)))
        whole = pc.replace_substring_regex(part["whole"], "[^0-9]", "")
        plain = joined(
            pc.if_else(negative, "-", ""),
            otherwise(pc.ascii_ltrim(whole, "0"), "0"),
            pc.if_else(has_fraction, ".", ""),
            fraction,
            pc.if_else(present(exponent), "e", ""),
            pc.ascii_ltrim(exponent, "+"),
        )
        plain = pc.if_else(valid, plain, NULL)
        return pc.if_else(matches(values, _NOT_FINITE), values, plain) if self._floats else plain

    def measure(self, values: pa.Array, plain: pa.Array) -> Stats | None:
        text = bytes(end_to_end(values)).decode()
        currencies = "".join(sign for sign in _CURRENCY[1:-1] if sign in text)
        stats = self.measure_plain(plain) or _measure_any(plain)
        if len(currencies) > 1 or max(stats.whole, stats.scale) > _MAX_EXPONENT:
            return None
        return stats._replace(currency=currencies)


def _measure_any(plain: pa.Array) -> Stats:
    """For what the fast path leaves: exponents, over 18 digits, NaN and infinity."""
    part = parts(plain, r"^-?(?P<whole>\d+)(?:\.(?P<fraction>\d+))?(?:e(?P<exponent>.+))?$")
    is_finite = not part["whole"].null_count
    part = {name: values.drop_null() for name, values in part.items()}
    digits = pc.ascii_trim(joined(part["whole"], part["fraction"]), "0")
    shift = otherwise(part["exponent"], "0").cast(pa.int32())
    has_exponent = present(part["exponent"])
    whole = largest(pc.add(pc.binary_length(part["whole"]), shift))
    used = pc.subtract(pc.binary_length(pc.ascii_rtrim(part["fraction"], "0")), shift)
    least_scale, scale = bounds(pc.if_else(has_exponent, used, pc.binary_length(part["fraction"])))
    return Stats(
        (Kind.DECIMAL if scale > 0 else Kind.INTEGER) if is_finite else Kind.FLOAT,
        max(1, whole),
        max(0, scale),
        max(0, largest(used)),
        scale_varies=least_scale < scale,
        significant=largest(pc.binary_length(digits)),
        beyond_bigint=whole > _BIGINT_DIGITS and not _are_bigints(plain),
        exponents=bool(has_exponent.true_count),
    )


def _are_bigints(plain: pa.Array) -> bool:
    try:
        plain.cast(pa.int64())
    except pa.ArrowInvalid:
        return False
    return True
