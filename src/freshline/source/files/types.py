"""The type that a column of a file gets, and the cast to it."""

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import (
    BIGINT,
    CLOCKS,
    DOUBLE,
    NUMBERS,
    TEXT,
    ColumnType,
    Kind,
    common_type,
    decimal,
)
from freshline.databases.arrow import arrow_type
from freshline.source.files.parsers import NO_VALUES, Stats

MAX_DIGITS = 38
FLOAT_DIGITS = 17
"""The most that a program prints of a double."""
# From 0.0001 up, a double is printed without an exponent, and so with up to 20 places.
_FLOAT_PLACES = range(15, 21)


def type_for(stats: Stats, known: ColumnType | None) -> ColumnType:
    """The known type if it holds the values, else a wider one, else one of their own."""
    if known and holds(known, stats):
        return known
    own = _own_type(stats)
    if known and known.kind is Kind.DECIMAL and known.size and own.kind in NUMBERS:
        whole = max(stats.whole, known.size - (known.scale or 0))
        scale = max(stats.scale, known.scale or 0)
        # Where room is short, the known type's spare whole digits give way.
        if stats.whole + scale <= MAX_DIGITS and own.kind is not Kind.FLOAT:
            return decimal(min(whole + scale, MAX_DIGITS), scale)
    wider = common_type(known, own) if known else None
    if (
        wider is None
        or not holds(wider, stats)
        or (wider.kind is Kind.DECIMAL and (wider.size or 99) > MAX_DIGITS)
    ):
        return own
    return wider


def parsed_as(declared: ColumnType) -> ColumnType:
    """What to parse a declared column as. The loader makes any last, checked, narrowing."""
    if declared.kind in CLOCKS:
        return ColumnType(declared.kind, scale=max(6, declared.scale or 0))
    return DOUBLE if declared.kind is Kind.FLOAT else declared


def _own_type(stats: Stats) -> ColumnType:
    """With room to spare, so that tomorrow's file seldom changes it."""
    if stats.kind in CLOCKS:
        return ColumnType(stats.kind, scale=max(6, stats.scale))
    if stats.kind not in NUMBERS:
        return ColumnType(stats.kind)
    if stats.kind is Kind.INTEGER and not stats.beyond_bigint:
        return BIGINT
    digits = stats.whole + stats.scale
    if stats.kind is Kind.FLOAT or digits > MAX_DIGITS:
        were_floats = stats.kind is Kind.FLOAT or stats.exponents
        return DOUBLE if were_floats and holds(DOUBLE, stats) else TEXT
    most_places = _FLOAT_PLACES[-1]
    if (
        stats.scale_varies
        and stats.scale in _FLOAT_PLACES
        and stats.whole + most_places <= MAX_DIGITS
    ):
        return decimal(MAX_DIGITS, most_places)
    return decimal(18 if digits <= 18 and stats.scale <= 6 else MAX_DIGITS, stats.scale)


def holds(type_: ColumnType, stats: Stats, *, declared: bool = False) -> bool:
    """Whether a type holds the values. For a `declared` integer, the cast checks the range."""
    if type_.kind in NUMBERS and stats.kind in NUMBERS:
        if type_.kind is Kind.FLOAT:
            return type_ == DOUBLE and stats.significant <= FLOAT_DIGITS
        if stats.kind is Kind.FLOAT:
            return False
        if type_.kind is Kind.DECIMAL:
            scale = stats.used_scale if type_.size is None else type_.scale or 0
            return stats.used_scale <= scale and stats.whole <= (type_.size or MAX_DIGITS) - scale
        in_range = type_ == BIGINT or declared or 10**stats.whole < 2 ** ((type_.size or 64) - 1)
        return in_range and not stats.used_scale and not stats.beyond_bigint
    if stats.distant and (type_.scale or 0) > 6:
        return False
    if type_.kind is Kind.DATE and stats.kind is Kind.TIMESTAMP:
        return not stats.time_of_day
    if type_.kind is stats.kind or (type_.kind, stats.kind) == (Kind.TIMESTAMP, Kind.DATE):
        return type_.kind not in CLOCKS or stats.used_scale <= max(6, type_.scale or 0)
    return False


def fits(plain: pa.Array, stats: Stats, declared: ColumnType) -> bool:
    if not holds(declared, stats, declared=True):
        return stats == NO_VALUES
    try:
        cast_plain(plain, stats, declared)
    except pa.ArrowInvalid:
        return False
    return True


def cast_plain(plain: pa.Array, stats: Stats, type_: ColumnType) -> pa.Array:
    """Cast values in the plain form. Raises ArrowInvalid rather than change one."""
    target = arrow_type(type_)
    if type_.kind in (Kind.INTEGER, Kind.DECIMAL) and stats.whole + stats.scale > MAX_DIGITS:
        # Arrow's parser overflows quietly, even on zeros that it then drops.
        plain = pc.replace_substring_regex(plain, r"(\.\d*[1-9])0+$|\.0+$", r"\1")
    if type_.kind is Kind.INTEGER and (stats.scale or stats.exponents):
        plain = plain.cast(pa.decimal128(MAX_DIGITS, 0))
    elif type_.kind is Kind.DATE and stats.kind is Kind.TIMESTAMP:
        plain = pc.utf8_slice_codeunits(plain, 0, 10)
    elif type_.kind is Kind.TIME:
        stamps = pc.binary_join_element_wise("1970-01-01", plain, " ")
        plain = stamps.cast(pa.timestamp(target.unit))
    return plain.cast(target)
