"""JSON text as records, read a piece at a time. No number passes through a float."""

import codecs
import json
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from json.encoder import encode_basestring
from typing import Any, cast

from freshline.errors import FreshlineError, suggest
from freshline.source.files.grid import shown
from freshline.source.files.json_lines import Columns, cut_into_columns
from freshline.source.files.json_lines import Number as Number
from freshline.wording import size

MAX_RECORD_CHARACTERS = 64 << 20
MAX_DEPTH = 200
WHOLE = "."
"""As `rows`: each outermost object is a record, whatever lists it holds."""
NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_BATCH_CHARACTERS = 2 << 20
_BATCH_RECORDS = 16_384
_BLANKS = re.compile(r"[ \t\r\n]*")
# A value that ends or fails this near the end of a piece may go on in the next: 1.5 may be 1.5e3.
_MARGIN = 16

Record = dict[str, Any]


class _RepeatedName(ValueError):
    pass


def _object(members: list[tuple[str, Any]]) -> Record:
    found = dict(members)
    if len(found) < len(members):
        for name, value in members:
            if found[name] != value:
                raise _RepeatedName(name)
    return found


_DECODER = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=_object
)


def parse(data: bytes, label: str) -> Any:
    """One whole document in UTF-8, in which every number is a `Number`."""
    text = _Text([data], label)
    value = text.value()
    if text.peek():
        raise text.fault("there is more after the end of the document")
    return value


def outline(pieces: Iterable[bytes], label: str) -> Any:
    """A document of any size, with only the first and the last item of each outer list."""
    text = _Text(pieces, label)
    value = _outline(text, 0)
    if text.peek():
        raise text.fault("there is more after the end of the document")
    return value


def _outline(text: "_Text", depth: int) -> Any:
    if text.peek() == "[":
        ends: list[Any] = []
        for item in _items(text):
            ends[1:] = [item]
        return ends
    if text.peek() == "{" and depth < 8:
        return {text.name(): _outline(text, depth + 1) for _ in text.members("}")}
    return text.value()


def spelled(value: Any, depth: int = 0) -> str:
    """A parsed value as JSON again. Raises RecursionError past `MAX_DEPTH`."""
    kind = type(value)
    if kind is str:
        return encode_basestring(value)
    if kind is Number:
        return f'"{value}"' if value in NOT_FINITE else value
    if depth == MAX_DEPTH:
        raise RecursionError
    if kind is dict:
        members = [f"{encode_basestring(k)}:{spelled(v, depth + 1)}" for k, v in value.items()]
        return f"{{{','.join(members)}}}"
    if kind is list:
        return f"[{','.join([spelled(item, depth + 1) for item in value])}]"
    return json.dumps(value)


def records(pieces: Iterable[bytes], label: str, rows: str | None) -> Generator[list[Any]]:
    """A document's records, in lists of a bounded size. `rows` is the dotted path to their list."""
    text = _Text(pieces, label)
    return cast("Generator[list[Any]]", _batches(text, _records(text, rows, False, may_cut=False)))


def file_records(
    pieces: Iterable[bytes], label: str, rows: str | None, *, is_lines: bool
) -> Generator[list[Any] | Columns]:
    """The same, also of JSON Lines, which may come as columns.

    Without `rows`, a lone object that holds a list of objects is refused, unless it `is_lines`.
    """
    text = _Text(pieces, label)
    return _batches(text, _records(text, rows, is_lines, may_cut=True))


def _batches(text: "_Text", found: Iterator[Any]) -> Generator[list[Any] | Columns]:
    batch: list[Any] = []
    start = 0
    for record in found:
        if type(record) is Columns:
            yield from filter(None, (batch, record))
            batch, start = [], text.passed + text.at
            continue
        batch.append(record)
        if text.passed + text.at - start > _BATCH_CHARACTERS or len(batch) == _BATCH_RECORDS:
            yield batch
            batch, start = [], text.passed + text.at
    if batch:
        yield batch


def _records(text: "_Text", rows: str | None, is_lines: bool, *, may_cut: bool) -> Iterator[Any]:
    is_certain = is_lines or bool(rows)
    while start := text.peek():
        if rows and rows != WHOLE:
            yield from _below(text, rows, rows)
        elif start == "[":
            yield from _items(text)
        elif may_cut and (columns := text.columns()):
            yield columns
        else:
            record = text.value()
            if not is_certain and not text.peek() and (lists := list(lists_in(record))):
                raise FreshlineError(
                    f"{text.label} is one object, which holds a list in {', '.join(lists[:5])}.",
                    remedy=f"To load the list's items, set rows: {lists[0]}\n"
                    f"To load the object as one row, set rows: {WHOLE}",
                )
            yield record
        is_certain = True


def lists_in(value: Any, path: Sequence[str] = ()) -> Iterator[str]:
    """The paths of the lists that could be the rows."""
    if type(value) is list and (not value or type(value[0]) is dict):
        yield ".".join(path)
    elif type(value) is dict and len(path) < 4:
        for name, member in value.items():
            yield from lists_in(member, [*path, name])


def _items(text: "_Text") -> Iterator[Any]:
    for _ in text.members("]"):
        yield text.value()


def _below(text: "_Text", path: str, rows: str) -> Iterator[Any]:
    """The items of the list at `path` within the next value. A name may itself have dots."""
    if text.peek() != ("{" if path else "["):
        raise FreshlineError(
            f"{text.place()}: `rows` names '{rows}', but no list is there.",
            remedy="Correct `rows`, or remove it if the file is itself the list.",
        )
    if not path:
        yield from _items(text)
        return
    names: list[str] = []
    found = ""
    for _ in text.members("}"):
        name = text.name()
        if name == found:
            raise text.fault(f"the name {shown(name)} comes twice")
        if not found and f"{path}.".startswith(f"{name}."):
            found = name
            yield from _below(text, path[len(name) + 1 :], rows)
        elif text.peek() == "[":
            for _ in _items(text):
                pass
        else:
            text.value()
        names += [name] * (len(names) < 100)
    if not found:
        hint = suggest(path.partition(".")[0], names)
        raise FreshlineError(f"`rows` names '{rows}', which is not in {text.label}.{hint}")


class _Text:
    """A position in text of which only the present piece is held."""

    def __init__(self, pieces: Iterable[bytes], label: str) -> None:
        self.label = label
        self._pieces = codecs.iterdecode(pieces, "utf-8-sig")
        self._text, self._lines, self._has_ended = "", 0, False
        self.at = self.passed = 0
        self._is_tried = False

    def peek(self) -> str:
        """The next character that is not blank; none at the end."""
        while True:
            self.at = _BLANKS.match(self._text, self.at).end()  # type: ignore[union-attr]
            if self.at < len(self._text) or not self._read_more():
                return self._text[self.at : self.at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self.at)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or self._is_near_end(error.pos)
                if is_cut and self._read_more():
                    continue
                is_cut = error.msg.startswith("Unterminated") or error.pos == len(self._text)
                self.at = error.pos
                what = error.msg.removesuffix(" at").lower()
                raise self.fault("it ends too soon" if is_cut else what) from None
            except _RepeatedName as error:
                raise self.fault(f"the name {shown(error.args[0])} has two values") from None
            except RecursionError:
                raise self.fault(f"it is nested over {MAX_DEPTH} deep") from None
            if not (self._is_near_end(end) and self._read_more()):
                self.at = end
                return value

    def columns(self) -> Columns | None:
        """All the whole lines that are left of this piece, if they can be cut into columns."""
        if self._is_tried:
            return None
        self._is_tried, end = True, self._text.rfind("\n") + 1
        try:
            first, first_end = _DECODER.raw_decode(self._text, self.at)
        except (ValueError, RecursionError):
            return None
        is_flat = type(first) is dict and {dict, list}.isdisjoint(map(type, first.values()))
        if not is_flat or first_end > end:
            return None
        if columns := cut_into_columns(self._text[self.at : end], list(first)):
            self._drop(end, self._text.count("\n", 0, self.at) + len(columns))
        return columns

    def name(self) -> str:
        name = self.value() if self.peek() == '"' else None
        if name is None or self.peek() != ":":
            raise self.fault("expecting a name in double quotes, and a colon")
        self.at += 1
        return str(name)

    def members(self, closing: str) -> Iterator[None]:
        """Enter a list or an object, and stop before each of its members."""
        self.at += 1
        mark = self.peek()
        if mark == closing:
            self.at += 1
        while mark != closing:
            yield
            if (mark := self.peek()) not in (",", closing):
                raise self.fault(f"expecting ',' or '{closing}'" if mark else "it ends too soon")
            self.at += 1

    def place(self) -> str:
        line = 1 + self._lines + self._text.count("\n", 0, self.at)
        return f"{self.label}, line {line:,}"

    def fault(self, what: str) -> FreshlineError:
        near = self._text[self.at : self.at + 30].partition("\n")[0]
        return FreshlineError(
            f"{self.place()} cannot be read as JSON: {what}{f', at {shown(near)}' * bool(near)}.",
            remedy="Correct it, or have it exported again.",
        )

    def _is_near_end(self, position: int) -> bool:
        return position > len(self._text) - _MARGIN

    def _read_more(self) -> bool:
        """At least doubles what is left, so that a long value is parsed only a few times."""
        if self._has_ended:
            return False
        parts = [self._text[self.at :]]
        wanted = len(parts[0])
        if wanted > MAX_RECORD_CHARACTERS:
            raise FreshlineError(
                f"{self.place()} begins a value of over {size(MAX_RECORD_CHARACTERS)}.",
                remedy="If it holds the list of records, name that list, as in rows: data",
            )
        try:
            while wanted >= 0 and (piece := next(self._pieces, None)) is not None:
                parts.append(piece)
                wanted -= len(piece)
        except UnicodeError:
            raise FreshlineError(f"{self.label} is not in UTF-8, as JSON must be.") from None
        self._has_ended = wanted >= 0
        if not parts[1:]:
            return False
        self._drop(self.at, self._text.count("\n", 0, self.at))
        self._text, self._is_tried = "".join(filter(None, parts)), False
        return True

    def _drop(self, characters: int, lines: int) -> None:
        self._text, self.at = self._text[characters:], 0
        self.passed += characters
        self._lines += lines
