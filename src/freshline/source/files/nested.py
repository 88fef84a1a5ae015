"""Parquet's lists, structs and maps as JSON, with every digit kept."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from freshline.source.files.spelling import NOTHING, joined


def as_json(values: pa.Array) -> pa.Array:
    """Each value as JSON text; null stays null."""
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    type_ = values.type
    if pa.types.is_struct(type_):
        members = [
            joined(json.dumps(field.name, ensure_ascii=False) + ":", _or_null(child))
            for field, child in zip(type_, values.flatten(), strict=True)
        ]
        text = joined("{", pc.binary_join_element_wise(*members, ","), "}")
        return pc.if_else(pc.is_valid(values), text, NOTHING)
    if pa.types.is_map(type_):
        keys = as_json(values.keys)
        names = pc.if_else(pc.starts_with(keys, '"'), keys, _quoted(keys))
        return _enclosed("{", values, joined(names, ":", _or_null(values.items)), "}")
    if pa.types.is_nested(type_):
        lists = values.cast(pa.list_(type_.value_field))
        return _enclosed("[", lists, _or_null(lists.values), "]")
    return _scalars(values.dictionary_decode() if pa.types.is_dictionary(type_) else values)


def plain_decimals(values: pa.Array) -> pa.Array:
    """Numbers as text, without the exponent that Arrow gives small ones."""
    text = values.cast(pa.string())
    if not pc.match_substring(text, "E").true_count:
        return text
    return pa.array([None if v is None else f"{v:f}" for v in values.to_pylist()], pa.string())


def _scalars(values: pa.Array) -> pa.Array:
    type_ = values.type
    if pa.types.is_decimal(type_):
        return plain_decimals(values)
    if "binary" in str(type_):
        found = values.to_pylist()
        return pa.array([None if v is None else f'"{v.hex()}"' for v in found], pa.string())
    text = values.cast(pa.string())
    if pa.types.is_floating(type_):
        return pc.if_else(pc.is_finite(values), text, joined('"', text, '"'))
    return text if pa.types.is_integer(type_) or pa.types.is_boolean(type_) else _quoted(text)


def _quoted(text: pa.Array) -> pa.Array:
    if not pc.match_substring_regex(text, r'["\\\x00-\x1f]').true_count:
        return joined('"', text, '"')
    found = text.to_pylist()
    return pa.array(
        [v if v is None else json.dumps(v, ensure_ascii=False) for v in found], text.type
    )


def _or_null(values: pa.Array) -> pa.Array:
    return pc.fill_null(as_json(values), "null")


def _enclosed(opening: str, lists: pa.Array, items: pa.Array, closing: str) -> pa.Array:
    inside = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, items), ",")
    return pc.if_else(pc.is_valid(lists), joined(opening, inside, closing), NOTHING)
