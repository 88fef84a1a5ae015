"""What only the XML of an .xlsx file tells: its formulas, and its tables' totals rows."""

import io
import posixpath
import re
import zipfile
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

from lxml import etree

_BOOK = "xl/workbook.xml"
_FORMULA = rb"<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*</(?:\w+:)?f>)"
_OF_ONE_COLUMN = r"(?:SUM|SUBTOTAL|AVERAGE|COUNTA?)\((?:\d+, ?)?\$?([A-Z]+)[$\d]+:\$?\1[$\d]+\)"


@dataclass
class Findings:
    """Rows are numbered from 1 and columns from 0."""

    uncalculated: dict[int, str] = field(default_factory=dict)
    """For each column, the first cell whose formula was saved without its result."""
    sum_rows: set[int] = field(default_factory=set)
    """Where a formula adds up its own column."""


class SheetXml:
    """Finds nothing in the formats that are not XML."""

    def __init__(self, content: bytes, sheet: str) -> None:
        self._part = ""
        if not content.startswith(b"PK"):
            return
        self._package = zipfile.ZipFile(io.BytesIO(content))
        self._names = {
            name.casefold().replace("\\", "/"): name for name in self._package.namelist()
        }
        if _BOOK in self._names:
            self._book = self._parse(_BOOK)
            entry = next(e for e in self._book.iter("{*}sheet") if e.get("name") == sheet)
            link = next(value for name, value in entry.items() if name.endswith("}id"))
            self._part = self._links(_BOOK)[link]

    def table_totals(self) -> dict[int, range]:
        """The rows that the sheet's named tables mark as their totals, with the tables' columns."""
        parts = self._links(self._part).values() if self._part else ()
        tables = [self._parse(part) for part in parts if "/tables/" in part and part in self._names]
        areas = [t.get("ref").split(":") for t in tables if t.get("totalsRowCount", "0") != "0"]
        return {
            int(re.sub(r"\D", "", last)): range(_position(first), _position(last) + 1)
            for first, last in areas
        }

    def formulas(self, rows: range, columns: range, left_out: Container[int]) -> Findings:
        """Programs other than Excel save formulas without results, which read as blank or as 0."""
        found, zeros = Findings(), dict[int, str]()
        # XlsxWriter saves 0 for every result, and asks Excel to calculate on opening.
        placeholders = bool(self._part and self._book.findall("{*}calcPr[@fullCalcOnLoad='1']"))
        if not self._part or not self._has_suspects(placeholders):
            return found
        for row, column, cell, formula in self._formula_cells():
            result = cell.findtext("{*}v")
            placeholders = placeholders and (result or "").strip() == "0"
            if row not in rows or row in left_out or column not in columns:
                continue
            is_text = cell.get("t") == "inlineStr" or (
                cell.get("t") == "str" and result is not None
            )
            if placeholders or not (is_text or (result or "").strip()):
                blanks = zeros if placeholders else found.uncalculated
                blanks.setdefault(column, f"{_letters(column)}{row}")
            adds_up = re.fullmatch(rf"(?:ROUND\()?{_OF_ONE_COLUMN}(?:, ?\d\))?", formula.strip())
            if adds_up and _position(adds_up[1]) == column:
                found.sum_rows.add(row)
        found.uncalculated |= zeros if placeholders else {}
        return found

    def _has_suspects(self, placeholders: bool) -> bool:
        """A quick search, which spares most sheets the parsing that would triple their time."""
        result = rb"<v>(?!0<)[^<\s]" if placeholders else rb"<v>[^<\s]"
        patterns = [rb"%b(?!%b)" % (_FORMULA, result), _OF_ONE_COLUMN.encode()]
        with self._package.open(self._names[self._part]) as xml:
            rest = b""
            while block := xml.read(1 << 20):
                rows, _, rest = (rest + block).rpartition(b"row>")
                if (b"<f" in rows or b":f" in rows) and any(re.search(p, rows) for p in patterns):
                    return True
        return False

    def _formula_cells(self) -> Iterator[tuple[int, int, Any, str]]:
        with self._package.open(self._names[self._part]) as xml:
            number = 0
            for _, row in etree.iterparse(xml, tag="{*}row", resolve_entities=False):
                number = int(row.get("r") or number + 1)
                for formula in row.iterfind("{*}c/{*}f"):
                    cell = formula.getparent()
                    yield number, _column(cell), cell, formula.text or ""
                row.clear(keep_tail=True)

    def _parse(self, part: str) -> Any:
        parser = etree.XMLParser(resolve_entities=False)
        return etree.fromstring(self._package.read(self._names[part]), parser)

    def _links(self, part: str) -> dict[str, str]:
        folder, name = posixpath.split(part)
        links = f"{folder}/_rels/{name}.rels"
        found = self._parse(links).iter("{*}Relationship") if links in self._names else ()
        paths = {link.get("Id"): posixpath.join(folder, link.get("Target")) for link in found}
        return {id_: posixpath.normpath(path).lstrip("/").casefold() for id_, path in paths.items()}


def _column(cell: Any) -> int:
    """A cell without a reference follows the one before it."""
    steps = 0
    while cell is not None and not cell.get("r"):
        cell, steps = cell.getprevious(), steps + 1
    return steps - 1 if cell is None else _position(cell.get("r")) + steps


def _position(reference: str) -> int:
    number = 0
    for letter in reference.rstrip("0123456789"):
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)
