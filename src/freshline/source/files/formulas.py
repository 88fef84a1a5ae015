"""Formulas that were saved without their results, as programs other than Excel save them.

The workbook reader shows such a cell as blank or as 0, so the sheet's XML is searched for them.
"""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

_BOOK = "xl/workbook.xml"
_FORMULA_CELL = re.compile(
    rb'<c r="([A-Z]+)(\d+)"([^>]*)><f\b(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v>([^<]*)</v>)?</c>'
)


def uncalculated(path: Path, sheet: str, rows: range) -> dict[int, str]:
    """For each column that has such a cell in these rows, counted from 0: the first one."""
    if not zipfile.is_zipfile(path):
        return {}
    blank: dict[int, str] = {}
    zero: dict[int, str] = {}
    with zipfile.ZipFile(path) as package:
        if _BOOK not in package.namelist():
            return {}
        book = ElementTree.fromstring(package.read(_BOOK))
        # XlsxWriter saves 0 for every result, and asks Excel to calculate on opening.
        placeholders = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        for letters, row, attributes, value in _formulas(package, _part(package, book, sheet)):
            placeholders = placeholders and value == b"0"
            is_blank = not value and b't="str"' not in attributes
            if (is_blank or placeholders) and int(row) in rows:
                found = blank if is_blank else zero
                found.setdefault(_position(letters), (letters + row).decode())
    return zero if placeholders else blank


def _part(package: zipfile.ZipFile, book: ElementTree.Element, sheet: str) -> str:
    entry = next(found for found in book.iterfind(".//{*}sheet") if found.get("name") == sheet)
    link = next(value for name, value in entry.items() if name.endswith("}id"))
    links = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
    target = next(found.attrib["Target"] for found in links if found.get("Id") == link)
    name = (target[1:] if target.startswith("/") else f"xl/{target}").casefold()
    return next(found for found in package.namelist() if found.casefold() == name)


def _formulas(package: zipfile.ZipFile, part: str) -> Iterator[tuple[bytes, ...]]:
    with package.open(part) as xml:
        rest = b""
        while block := xml.read(1 << 20):
            whole, mark, rest = (rest + block).rpartition(b"</row>")
            if mark and b"<f" in whole:
                yield from _FORMULA_CELL.findall(whole)


def _position(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = number * 26 + letter - ord("A") + 1
    return number - 1
