"""JSON Lines whose records are flat and alike, cut into columns without parsing each record.

That is several times as fast. Every piece is checked to be what JSON allows in its place, so the
result is the parser's. For anything else there is no result, and the parser takes over.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from freshline.databases.arrow import end_to_end
from freshline.source.files.grid import Cells
from freshline.source.files.numbers import NumberParser
from freshline.source.files.parsers import NULL, matches

_NUMBER = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?"
_SPECIAL = r'["\\\x00-\x1f]'
_ORDINARY = bytes(byte for byte in range(256) if not re.match(_SPECIAL, chr(byte)))


class Number(str):
    """A JSON number, as it was written."""

    __slots__ = ()


@dataclass(frozen=True)
class Columns:
    """Some records that all have the same fields."""

    fields: dict[str, tuple[Cells, set[type]]]
    """Each with the Python types that its values would have, NULLs aside."""
    rows: int

    def __len__(self) -> int:
        return self.rows


def cut_into_columns(lines: str, names: Sequence[str]) -> Columns | None:
    """`lines` are whole, and the first has these names."""
    if not names or re.search(_SPECIAL, "".join(names)):
        return None
    start = f'{{"{names[0]}'
    space = " " * lines.startswith(f'{start}": ')
    colon, end = f'":{space}', "}\r\n" if lines.endswith("\r\n") else "}\n"
    if not (lines.startswith(start + colon) and lines.endswith(end)):
        return None
    # Each piece is one value, and what follows it up to the next.
    after = [f',{space}"{name}{colon}' for name in names[1:]] + [end + start + colon]
    pieces = _cut_after_names((lines + start + colon).encode(), colon)
    rows, rest = divmod(len(pieces), len(names))
    fields = {}
    for place, name in enumerate(() if rest else names):
        own = pieces.take(pa.arange(place, len(pieces), len(names)))
        if pc.ends_with(own, after[place]).false_count:
            return None
        if not (
            found := _values(pc.binary_slice(own, 0, -len(after[place].encode())).view(pa.string()))
        ):
            return None
        fields[name] = found
    return Columns(fields, rows) if fields else None


def _cut_after_names(data: bytes, colon: str) -> pa.Array:
    between = pc.split_pattern(pa.array([data]), colon).values
    lengths = pc.binary_length(between)
    ends = pc.cumulative_sum(pc.add(lengths, pa.scalar(len(colon), lengths.type)))
    # A string may itself begin with a colon, or have one after a quote of its own.
    is_name = pc.not_equal(lengths, pa.scalar(0, lengths.type))
    if b"\\" in data:
        is_name = pc.and_not(is_name, pc.ends_with(between, "\\"))
    ends = ends[:-1].filter(is_name[:-1])
    buffers = [None, ends.buffers()[1], pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(ends) - 1, buffers, offset=ends.offset)


def _values(written: pa.Array) -> tuple[Cells, set[type]] | None:
    if (is_null := pc.equal(written, "null")).true_count:
        written = pc.if_else(is_null, NULL, written)
    if written.null_count == len(written):
        return Cells(written), set()
    if not pc.starts_with(written, '"').false_count:
        text = _strings(written)
        return None if text is None else (Cells(text), {str})
    if NumberParser.measure_plain(written.drop_null()):
        return Cells(written, written.is_valid()), {Number}
    for kind, pattern in ((Number, _NUMBER), (bool, "true|false")):
        if not matches(written, pattern).false_count:
            return Cells(written, written.is_valid()), {kind}
    return None


def _strings(quoted: pa.Array) -> pa.Array | None:
    if pc.ends_with(quoted, '"').false_count or pc.equal(quoted, '"').true_count:
        return None
    text = pc.binary_slice(quoted.view(pa.binary()), 1, -1).view(pa.string())
    if not bytes(end_to_end(text)).translate(None, _ORDINARY):
        return text
    is_escaped = pc.fill_null(pc.match_substring_regex(text, _SPECIAL), False)
    try:
        decoded = pa.array(map(json.loads, quoted.filter(is_escaped).to_pylist()), pa.string())
    except ValueError:
        return None
    return pc.replace_with_mask(text, is_escaped, decoded)
