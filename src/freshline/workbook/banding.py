"""Table styles for pictures. LibreOffice draws none, so the copy gets conditional formats instead.

They approximate Excel's built-in styles: the header, the banding and the totals row.
"""

import re

from freshline.workbook.book import Book, Table
from freshline.workbook.package import MAIN, Element, child, is_set, parse, place_after, tag
from freshline.workbook.references import Area, Reference, tokens
from freshline.workbook.sheet import BEFORE_FORMATS, attributes
from freshline.workbook.survey import Survey

_BEFORE_DIFFERENCES = (
    *("numFmts", "fonts", "fills", "borders", "cellStyleXfs", "cellXfs", "cellStyles"),
)
_BLACK, _FIRST_ACCENT = 1, 4


def paint(book: Book, table: Table, survey: Survey) -> None:
    chosen = table.root.find(tag("tableStyleInfo"))
    name = "" if chosen is None else chosen.get("name", "")
    built_in = re.fullmatch(r"TableStyle(Light|Medium|Dark)(\d+)", name)
    part = book.package.first_related(book.part, "styles")
    if not built_in or not part:
        return
    styles = book.package.xml(part)
    # Each family comes in rows of seven: black, and then the theme's six accents.
    row, place = divmod(int(built_in[2]) - 1, 7)
    colour = f'theme="{_FIRST_ACCENT + place - 1 if place else _BLACK}"'
    if built_in[1] == "Light" and row != 1:
        header = f"<font><b/></font>{_line('bottom', colour)}"
    else:
        header = f'<font><b/><color theme="0"/></font>{_fill(colour)}'
    looks = []
    if table.body.top > table.area.top:
        looks.append((table.area._replace(bottom=table.area.top), "TRUE", header))
    if is_set(chosen, "showRowStripes"):
        band = _fill(f'{colour} tint="{0.8 if place else 0.85}"')
        looks.append((table.body, f"MOD(ROW()-{table.body.top},2)=0", band))
    if table.has_totals:
        totals = f"<font><b/></font>{_line('top', colour)}"
        looks.append((table.area._replace(top=table.area.bottom), "TRUE", totals))
    for area, condition, look in looks:
        if not _has_own_colours(area, survey, styles):
            _add_format(survey.frame, styles, area, condition, look)


def _fill(colour: str) -> str:
    return f'<fill><patternFill patternType="solid"><bgColor {colour}/></patternFill></fill>'


def _line(side: str, colour: str) -> str:
    return f'<border><{side} style="thin"><color {colour}/></{side}></border>'


def _has_own_colours(area: Area, survey: Survey, styles: Element) -> bool:
    """In Excel the author's formats lie on top of a table's style; ours would hide them."""
    ranges = " ".join(survey.frame.xpath("*[local-name()='conditionalFormatting']/@sqref"))
    if any(isinstance(found, Reference) and found.area.overlaps(area) for found in tokens(ranges)):
        return True
    fills = [style.get("fillId", "0") for style in styles.iterfind(f"{tag('cellXfs')}/*")]
    filled = {str(index) for index, fill in enumerate(fills) if fill != "0"}
    ends = (area.top, area.bottom)
    own = (cell for cell in survey.cells.values() if cell.row in ends and cell.is_within([area]))
    return any(attributes(cell.attributes).get("s") in filled for cell in own)


def _add_format(frame: Element, styles: Element, area: Area, condition: str, look: str) -> None:
    differences = child(styles, "dxfs", _BEFORE_DIFFERENCES)
    number = len(differences)
    rule = (
        f'<conditionalFormatting xmlns="{MAIN}" sqref="{area}">'
        f'<cfRule type="expression" dxfId="{number}" priority="{9999 + number}">'
        f"<formula>{condition}</formula></cfRule></conditionalFormatting>"
    )
    differences.append(parse(f'<dxf xmlns="{MAIN}">{look}</dxf>'.encode(), "a table's style"))
    differences.set("count", str(len(differences)))
    frame.insert(place_after(frame, BEFORE_FORMATS), parse(rule.encode(), "a table's style"))
