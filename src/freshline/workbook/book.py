"""What a workbook holds: its sheets, tables and names."""

import functools
import re
from dataclasses import dataclass

from freshline.errors import FreshlineError
from freshline.workbook.package import (
    MAIN,
    RELATIONSHIP_ID,
    Element,
    Package,
    Unusable,
    is_set,
    tag,
)
from freshline.workbook.references import Area


def area_of(element: Element, attribute: str = "ref") -> Area:
    try:
        return Area.parse(element.get(attribute, ""))
    except ValueError as error:
        raise Unusable(f"is damaged: {error}") from None


def unescaped(text: str) -> str:
    """Text in which _x000A_ and the like stand for the characters that they name."""
    return re.sub(r"_x([0-9A-Fa-f]{4})_", lambda match: chr(int(match[1], 16)), text)


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str
    part: str
    has_cells: bool
    entry: Element
    """Its element in the workbook's list of sheets."""

    @property
    def key(self) -> str:
        """The name as references hold it."""
        return self.name.lower()

    @property
    def is_visible(self) -> bool:
        return bool(self.entry.get("state", "visible") == "visible")


class Table:
    """An Excel table as it was when the file was opened."""

    def __init__(self, sheet: Sheet, part: str, root: Element) -> None:
        self.sheet = sheet
        self.part = part
        self.root = root
        self.name: str = root.get("displayName") or root.get("name", "")
        self.area = area_of(root)
        self.has_totals = root.get("totalsRowCount", "0") != "0"
        top = self.area.top + (root.get("headerRowCount") != "0")
        self.body = self.area._replace(top=top, bottom=self.area.bottom - self.has_totals)
        self.columns: list[Element] = root.findall(f"{tag('tableColumns')}/{tag('tableColumn')}")
        self.headers = [unescaped(column.get("name", "")) for column in self.columns]
        if len(self.columns) != len(self.area.columns):
            raise Unusable(f"is damaged: the columns of {self.name} do not fit {self.area}")


class Book:
    def __init__(self, package: Package) -> None:
        self.package = package
        self.part = package.first_related("", "officeDocument") or ""
        if self.part.endswith(".bin"):
            raise Unusable("is in the binary .xlsb format")
        if not self.part:
            raise Unusable("is not an .xlsx or .xlsm file")
        self.root = package.xml(self.part)
        if self.root.tag != f"{{{MAIN}}}workbook":
            raise Unusable("is a Strict Open XML file, or not an Excel file")
        self.is_1904 = is_set(self.root.find(tag("workbookPr")), "date1904")
        related = {found.id: found for found in package.related(self.part)}
        self.sheets = []
        for entry in self.root.iter(tag("sheet")):
            name = entry.get("name", "")
            if not (found := related.get(entry.get(RELATIONSHIP_ID))):
                raise Unusable(f"is damaged: the sheet '{name}' is missing")
            has_cells = found.kind not in ("chartsheet", "dialogsheet")
            self.sheets.append(Sheet(name, found.part, has_cells, entry))
        self.names: list[Element] = list(self.root.iter(tag("definedName")))

    @functools.cached_property
    def tables(self) -> list[Table]:
        return [
            Table(sheet, found.part, self.package.xml(found.part))
            for sheet in self.sheets
            for found in self.package.related(sheet.part, "table")
        ]

    def table(self, name: str) -> Table:
        for table in self.tables:
            if table.name.casefold() == name.casefold():
                return table
        raise FreshlineError(f"The workbook has no table '{name}'. {self.tables_on_offer()}")

    def tables_on_offer(self) -> str:
        if not self.tables:
            return "It has no tables. In Excel, select the cells and choose Insert > Table."
        return f"Its tables are: {', '.join(table.name for table in self.tables)}."

    def require_unsigned(self) -> None:
        if any(name.lower().startswith("_xmlsignatures/") for name in self.package.parts):
            raise Unusable(
                "is digitally signed, and any change would break the signature",
                "Refresh an unsigned copy, and sign the result.",
            )

    def pivots(self, sheet: Sheet) -> list[tuple[str, Element]]:
        """The part and the tree of each pivot table on a sheet."""
        related = self.package.related(sheet.part, "pivotTable")
        return [(found.part, self.package.xml(found.part)) for found in related]

    def drawn_areas(self, sheet: Sheet) -> list[Area]:
        """The cells that each chart, picture or shape on a sheet lies over."""
        areas = []
        for drawing in self.package.related(sheet.part, "drawing"):
            for anchor in self.package.xml(drawing.part).iter(
                "{*}twoCellAnchor", "{*}oneCellAnchor"
            ):
                rows, columns = (
                    [int(number.text or 0) + 1 for number in anchor.iterfind(f"*/{{*}}{name}")]
                    for name in ("row", "col")
                )
                if rows and columns:
                    areas.append(Area(rows[0], columns[0], rows[-1], columns[-1]))
        return areas

    def charts(self, sheet: Sheet) -> list[Element]:
        return [
            self.package.xml(found.part)
            for drawing in self.package.related(sheet.part, "drawing")
            for found in self.package.related(drawing.part)
            if found.kind in ("chart", "chartEx")
        ]
