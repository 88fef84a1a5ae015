"""Searching a sheet's XML for the cells that the workbook reader gives wrongly."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

_BOOK = "xl/workbook.xml"
_CELL, _FORMULA = rb'<c r="([A-Z]+)(\d+)"', rb"<f\b(?:[^>]*/>|[^<]*</f>)"
_FORMULA_CELL = re.compile(_CELL + rb"([^>]*)>" + _FORMULA + rb"(?:<v ?/>|<v>([^<]*)</v>)?</c>")
_NEGATIVE_CELL = re.compile(_CELL + rb"[^>]*>(?:" + _FORMULA + rb")?<v>-[0.]*[1-9]")


def uncalculated(path: Path, sheet: str, rows: range) -> dict[int, str]:
    """Formulas without results, as programs other than Excel save them, read as blank or as 0.

    For each column that has one in these rows, counted from 0: the first such cell.
    """
    blank: dict[int, str] = {}
    zero: dict[int, str] = {}
    book = _book(path)
    # XlsxWriter saves 0 for every result, and asks Excel to calculate on opening.
    placeholders = book is not None and book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    for letters, row, attributes, value in _cells(path, sheet, b"<f", _FORMULA_CELL):
        placeholders = placeholders and value == b"0"
        is_blank = not value and b't="str"' not in attributes
        if (is_blank or placeholders) and int(row) in rows:
            found = blank if is_blank else zero
            found.setdefault(_position(letters), (letters + row).decode())
    return zero if placeholders else blank


def negative(path: Path, sheet: str) -> set[tuple[int, int]]:
    """The row number and column of each negative number, which a date format makes a time."""
    cells = _cells(path, sheet, b"<v>-", _NEGATIVE_CELL)
    return {(int(row), _position(letters)) for letters, row in cells}


def is_xml(path: Path) -> bool:
    return _book(path) is not None


def _book(path: Path) -> ElementTree.Element | None:
    """None for the formats that are not XML."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as package:
        return ElementTree.fromstring(package.read(_BOOK)) if _BOOK in package.namelist() else None


def _part(package: zipfile.ZipFile, book: ElementTree.Element, sheet: str) -> str:
    entry = next(found for found in book.iterfind(".//{*}sheet") if found.get("name") == sheet)
    link = next(value for name, value in entry.items() if name.endswith("}id"))
    links = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
    target = next(found.attrib["Target"] for found in links if found.get("Id") == link)
    name = (target[1:] if target.startswith("/") else f"xl/{target}").casefold()
    return next(found for found in package.namelist() if found.casefold() == name)


def _cells(
    path: Path, sheet: str, sign: bytes, pattern: re.Pattern[bytes]
) -> Iterator[tuple[bytes, ...]]:
    """The matches of `pattern`. Each holds `sign`, which is much quicker to look for."""
    if (book := _book(path)) is None:
        return
    with zipfile.ZipFile(path) as package, package.open(_part(package, book, sheet)) as xml:
        rest = b""
        while block := xml.read(1 << 20):
            whole, mark, rest = (rest + block).rpartition(b"</row>")
            if mark and sign in whole:
                yield from pattern.findall(whole)


def _position(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = number * 26 + letter - ord("A") + 1
    return number - 1
