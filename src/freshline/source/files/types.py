"""The type that a column of a file gets, and the cast to it."""

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    NUMBERS,
    TEXT,
    ColumnType,
    Kind,
    common_type,
    decimal,
)
from freshline.databases.arrow import arrow_type
from freshline.source.files.numbers import MAX_DIGITS
from freshline.source.files.spelling import Need

_CLOCKS = (Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)
_FLOAT_DIGITS = 17
"""The most that a program prints of a double."""


def type_for(need: Need, known: ColumnType | None) -> ColumnType:
    """The known type if it holds the values, else a wider one, else one of their own."""
    if known and holds(known, need):
        return known
    own = _own_type(need)
    if known and known.kind is Kind.DECIMAL and known.size and own.kind in NUMBERS:
        whole = max(need.whole, known.size - (known.scale or 0))
        scale = max(need.scale, known.scale or 0)
        # Where room is short, the known type's spare whole digits give way.
        if need.whole + scale <= MAX_DIGITS and own.kind is not Kind.FLOAT:
            return decimal(min(whole + scale, MAX_DIGITS), scale)
    wider = common_type(known, own) if known else None
    if (
        wider is None
        or not holds(wider, need)
        or (wider.kind is Kind.DECIMAL and (wider.size or 99) > MAX_DIGITS)
    ):
        return own
    return wider


def parsed_as(declared: ColumnType) -> ColumnType:
    """What to parse a declared column as. The loader makes any last, checked, narrowing."""
    if declared.kind in _CLOCKS:
        return ColumnType(declared.kind, scale=max(6, declared.scale or 0))
    return DOUBLE if declared.kind is Kind.FLOAT else declared


def _own_type(need: Need) -> ColumnType:
    """With room to spare, so that tomorrow's file seldom changes it."""
    if need.kind in _CLOCKS:
        return ColumnType(need.kind, scale=max(6, need.scale))
    if need.kind not in NUMBERS:
        return BOOLEAN if need.kind is Kind.BOOLEAN else DATE
    if need.kind is Kind.INTEGER and not need.beyond_bigint:
        return BIGINT
    digits = need.whole + need.scale
    if need.kind is Kind.FLOAT or digits > MAX_DIGITS:
        were_floats = need.kind is Kind.FLOAT or need.exponents
        return DOUBLE if were_floats and holds(DOUBLE, need) else TEXT
    return decimal(18 if digits <= 18 and need.scale <= 6 else MAX_DIGITS, need.scale)


def holds(type_: ColumnType, need: Need, *, declared: bool = False) -> bool:
    """Whether a type holds the values. For a `declared` integer, the cast checks the range."""
    if type_.kind in NUMBERS and need.kind in NUMBERS:
        if type_.kind is Kind.FLOAT:
            return type_ == DOUBLE and need.significant <= _FLOAT_DIGITS
        if need.kind is Kind.FLOAT:
            return False
        if type_.kind is Kind.DECIMAL:
            scale = need.used_scale if type_.size is None else type_.scale or 0
            return need.used_scale <= scale and need.whole <= (type_.size or MAX_DIGITS) - scale
        in_range = type_ == BIGINT or declared or 10**need.whole < 2 ** ((type_.size or 64) - 1)
        return in_range and not need.used_scale and not need.beyond_bigint
    if need.distant and (type_.scale or 0) > 6:
        return False
    if type_.kind is Kind.DATE and need.kind is Kind.TIMESTAMP:
        return not need.time_of_day
    if type_.kind is need.kind or (type_.kind, need.kind) == (Kind.TIMESTAMP, Kind.DATE):
        return type_.kind not in _CLOCKS or need.used_scale <= max(6, type_.scale or 0)
    return False


def cast_plain(plain: pa.Array, need: Need, type_: ColumnType) -> pa.Array:
    """Cast values in the plain spelling. Raises ArrowInvalid rather than change one."""
    target = arrow_type(type_)
    if type_.kind in (Kind.INTEGER, Kind.DECIMAL) and need.whole + need.scale > MAX_DIGITS:
        # Arrow's parser overflows quietly, even on zeros that it then drops.
        plain = pc.replace_substring_regex(plain, r"(\.\d*[1-9])0+$|\.0+$", r"\1")
    if type_.kind is Kind.INTEGER and (need.scale or need.exponents):
        plain = plain.cast(pa.decimal128(MAX_DIGITS, 0))
    elif type_.kind is Kind.DATE and need.kind is Kind.TIMESTAMP:
        plain = pc.utf8_slice_codeunits(plain, 0, 10)
    elif type_.kind is Kind.TIME:
        stamps = pc.binary_join_element_wise("1970-01-01", plain, " ")
        plain = stamps.cast(pa.timestamp(target.unit))
    return plain.cast(target)
