"""Replacing values with a keyed hash, which is the same wherever the value comes from."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import ColumnType, Kind
from freshline.databases.arrow import as_hex, as_text, clock_text, is_binary
from freshline.source.mask_text import mask

# These pad their values with spaces, which a join ignores.
_PADDED = re.compile(r"\w+:(n?char|character|bpchar)(\(|$)")


def masked(values: pa.Array, of_type: ColumnType, key: bytes) -> pa.Array:
    """NULL stays NULL."""
    distinct = _spelled(values, of_type).dictionary_encode()
    masks = [mask(text, key) for text in distinct.dictionary.cast(pa.binary()).to_pylist()]
    return pa.array(masks, pa.string()).take(distinct.indices)


def _spelled(values: pa.Array, of_type: ColumnType) -> pa.Array:
    """One spelling for all the types that can hold a value: 42, 42.00 and '42' are alike."""
    if is_binary(values.type):
        return as_hex(values, "\\x")
    if pa.types.is_timestamp(values.type) or pa.types.is_time(values.type):
        # Some warehouses hold an instant in UTC, without its zone, and a date as its midnight.
        return pc.replace_substring_regex(clock_text(values), r"( 00:00:00)?(\+00)?$", "")
    text = as_text(values.cast(pa.int8()) if pa.types.is_boolean(values.type) else values)
    if of_type.kind is Kind.DECIMAL:
        return pc.replace_substring_regex(text, r"(?:\.0+|(\.\d*[1-9])0+|(^0)E-\d+)$", r"\1\2")
    if of_type.kind is Kind.FLOAT:
        # Arrow would give a long whole number, such as a card's, an exponent.
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        whole = pc.if_else(is_whole, values, None).cast(pa.int64())
        return pc.coalesce(whole.cast(pa.string()), text)
    return pc.utf8_rtrim(text, " ") if _PADDED.match(of_type.native) else text
