"""A worksheet's XML as a stream: its rows in chunks of bytes, and the rest as a small tree.

A sheet can hold gigabytes, and a tree of its cells would cost several times that, and seconds for
each million. So rows are first brought into the form that Excel writes, which regular expressions
can cut: no namespace prefix, no comments, and the address first in each row and cell.
"""

import html
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from freshline.workbook.package import (
    MAIN,
    Element,
    Package,
    Unusable,
    parse,
    refuse_if_long,
    serialize,
    split_before,
)
from freshline.workbook.references import Area, column_number, letters

# The children of a sheet that must stand before a new conditional format.
BEFORE_FORMATS = (
    *("sheetData", "sheetCalcPr", "sheetProtection", "protectedRanges", "scenarios", "autoFilter"),
    *("sortState", "dataConsolidate", "customSheetViews", "mergeCells", "phoneticPr"),
    "conditionalFormatting",
)

_SHEET_DATA = re.compile(rb"<((?:[\w.-]+:)?)sheetData\b[^<>]*?(/?)>")
_ROW_START = b'<row r="'
_ROW = re.compile(rb'(\d+)"([^>]*)>')
# Whatever is never closed runs to the end, so that a search takes linear time on any input.
_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"([^<>/]*+)(?:/>|>(.*?)(?:</c>|\Z))', re.DOTALL)
_ODD_TAG = re.compile(rb'<(?:(?:c|row)(?! r=")[\s/>]|[!?])')
_ANY_TAG = re.compile(rb"<(row|c)(?=[\s/>])([^<>]*?)(/?)>")
_ATTRIBUTE = re.compile(rb"""(?<!\S)([\w:.-]++)\s*=\s*(["'])(.*?)\2""")
_CDATA_OR_COMMENT = re.compile(
    rb"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|<\?.*?(?:\?>|\Z)", re.DOTALL
)
FORMULA = re.compile(rb"<f\b([^<>/]*+)(?:/>|>([^<]*+)</f>)")


def attributes(xml: bytes) -> dict[str, str]:
    return {name.decode(): value.decode() for name, _, value in _ATTRIBUTE.findall(xml)}


def spell(values: dict[str, str]) -> bytes:
    return "".join(f' {name}="{value}"' for name, value in values.items()).encode()


def text_of(xml: bytes) -> str:
    return html.unescape(xml.decode())


def xml_of(text: str) -> bytes:
    return html.escape(text, quote=False).encode()


def _escaped_cdata(match: re.Match[bytes]) -> bytes:
    return xml_of((match[1] or b"").decode())


class Cell(NamedTuple):
    row: int
    column: int
    attributes: bytes
    content: bytes

    @classmethod
    def of(cls, match: re.Match[bytes]) -> "Cell":
        return cls(int(match[2]), column_number(match[1].decode()), match[3], match[4] or b"")

    @property
    def address(self) -> str:
        return f"{letters(self.column)}{self.row}"

    @property
    def is_blank(self) -> bool:
        return not re.search(rb"<f\b|<is\b|<v\b[^>/]*>[^<]", self.content)

    def is_within(self, areas: Iterable[Area]) -> bool:
        return any(area.holds(self.row, self.column) for area in areas)

    def without_value(self, content: bytes = b"") -> "Cell":
        """The cell with its look, but `content` in place of its value and that value's type."""
        kept = {k: v for k, v in attributes(self.attributes).items() if k not in ("t", "vm")}
        return self._replace(attributes=spell(kept), content=content)

    def __bytes__(self) -> bytes:
        start = b'<c r="%s"%s' % (self.address.encode(), self.attributes)
        return b"%s>%s</c>" % (start, self.content) if self.content else start + b"/>"


class Row(NamedTuple):
    number: int
    attributes: bytes
    content: bytes


def cells_in(xml: bytes) -> Iterator[Cell]:
    return map(Cell.of, _CELL.finditer(xml))


def rows_in(chunk: bytes) -> Iterator[Row]:
    for piece in chunk.split(_ROW_START)[1:]:
        start = _ROW.match(piece)
        if not start:
            raise Unusable("is damaged: a row has no number")
        content = piece[start.end() :].rpartition(b"</row>")[0]
        yield Row(int(start[1]), start[2].rstrip(b"/"), content)


def row_span(chunk: bytes) -> range:
    """The numbers from a chunk's first row to its last."""
    places = (chunk.find(_ROW_START), chunk.rfind(_ROW_START))
    first, last = (_ROW.match(chunk, place + len(_ROW_START)) for place in places)
    return range(int(first[1]), int(last[1]) + 1) if first and last else range(0)


def is_covered(chunk: bytes, areas: Iterable[Area]) -> bool:
    """True only if every cell is in these areas. Spares looking at cells one by one."""
    span = row_span(chunk)
    tall = [area for area in areas if span[0] in area.rows and span[-1] in area.rows]
    names = "|".join(letters(column) for area in tall for column in area.columns)
    return bool(tall) and not re.search(rb'<c r="(?!(?:%s)\d)' % names.encode(), chunk)


class SheetStream:
    """One pass over a sheet. Once `chunks` is used up, `frame` gives what surrounds the rows."""

    def __init__(self, package: Package, part: str, is_plain: bool = False) -> None:
        """`is_plain` says that the rows are known to be in Excel's form, which saves a search."""
        self._is_plain = is_plain
        self.was_respelled = False
        self._source = package.chunks(part)
        self._part = part
        self._around: list[bytes] = []
        self._row = self._column = 0

    def chunks(self) -> Iterator[bytes]:
        """Whole rows, without a namespace prefix; each row and cell starts with its address."""
        head = b""
        while not (start := _SHEET_DATA.search(head)):
            refuse_if_long(head, self._part)
            if not (more := next(self._source, b"")):
                raise Unusable(f"is damaged: {self._part} is not a sheet in UTF-8")
            head += more
        prefix, ended = start[1], bool(start[2])
        self._around = [head[: start.start()], b"<%ssheetData/>" % prefix]
        rest = itertools.chain([head[start.end() :]], self._source)
        for piece in split_before(rest, b"<%srow" % prefix, self._part):
            if not ended:
                rows, closing, piece = piece.partition(b"</%ssheetData>" % prefix)
                ended = bool(closing)
                if prefix:
                    rows = rows.replace(b"<" + prefix, b"<").replace(b"</" + prefix, b"</")
                if not self._is_plain and _ODD_TAG.search(rows):
                    self.was_respelled = True
                    rows = _CDATA_OR_COMMENT.sub(_escaped_cdata, rows)
                    rows = _ANY_TAG.sub(self._with_address, rows)
                if span := row_span(rows):
                    self._row = span[-1]
                    yield rows
            if piece:
                self._around.append(piece)
                refuse_if_long(b"".join(self._around), self._part)

    def _with_address(self, match: re.Match[bytes]) -> bytes:
        given = attributes(match[2])
        address = given.pop("r", "")
        if match[1] == b"row":
            self._row, self._column = int(address or self._row + 1), 0
            address = str(self._row)
        else:
            name = address.rstrip("0123456789")
            self._column = column_number(name) if name else self._column + 1
            address = f"{letters(self._column)}{self._row}"
        return b"<%s%s%s>" % (match[1], spell({"r": address} | given), match[3])

    def frame(self) -> Element:
        return parse(b"".join(self._around), self._part)


def framed(frame: Element, rows: Iterable[bytes]) -> Iterator[bytes]:
    """A whole sheet from its frame and its rows."""
    head, prefix, _, tail = _SHEET_DATA.split(serialize(frame), maxsplit=1)
    yield head + (b'<sheetData xmlns="%s">' % MAIN.encode() if prefix else b"<sheetData>")
    yield from rows
    yield b"</sheetData>" + tail
