"""A sheet or range as a PNG or PDF, made by LibreOffice from a copy that is then discarded."""

import io
import os
import shutil
import threading
from pathlib import Path
from typing import Any, NamedTuple

from freshline.deadline import Deadline
from freshline.errors import FreshlineError, suggest
from freshline.folders import temporary_folder
from freshline.processes import run_quietly
from freshline.reporting import Reporter
from freshline.workbook.banding import paint
from freshline.workbook.book import Book, Sheet, area_of
from freshline.workbook.dependents import BEFORE_NAMES
from freshline.workbook.follow import Resize
from freshline.workbook.package import Element, child, is_set, remove, tag
from freshline.workbook.references import MAX_COLUMNS, MAX_ROWS, Area, Corner
from freshline.workbook.sheet import BEFORE_FORMATS, SheetStream, framed
from freshline.workbook.survey import Survey

MAX_PICTURE_ROWS = 200

_EVERYWHERE = Area(1, 1, MAX_ROWS, MAX_COLUMNS)
_PRINT_AREA = "_xlnm.Print_Area"
_BEFORE_PAGE = (*BEFORE_FORMATS, "dataValidations", "hyperlinks", "printOptions", "pageMargins")
# A picture is cut from a page that is large enough to leave most views at their own size.
_PAGE_MM = (500, 700)
_PIXELS_PER_POINT = 2
_PDFIUM_LOCK = threading.Lock()
_BORDER = 16
_TWO_PAGES = 'pdf:calc_pdf_Export:{"PageRange":{"type":"string","value":"1-2"}}'
_SIGNS_OF_TROUBLE = {
    "#NAME?": "this LibreOffice may lack a function that the workbook uses",
    "###": "a column is too narrow for its numbers; widen it in Excel",
}
_PROFILE = (
    ("Common/Security/Scripting", "DisableMacrosExecution", "true"),
    ("Common/Security/Scripting", "MacroSecurityLevel", "3"),
    ("Common/Security/Scripting", "BlockUntrustedRefererLinks", "true"),
    ("Calc/Content/Update", "Link", "1"),  # never
)
_RECALCULATE = ("Calc/Formula/Load", "OOXMLRecalcMode", "0")  # always


class OfficeMissing(FreshlineError):
    def __init__(self) -> None:
        super().__init__(
            "The picture needs LibreOffice, which was not found.",
            remedy="Install it: apt install libreoffice-calc, or from libreoffice.org.",
        )


class View(NamedTuple):
    sheet: Sheet
    area: Area | None = None


def find_office() -> str | None:
    usual = [
        Path(os.environ.get("PROGRAMFILES", "/"), "LibreOffice", "program"),
        Path("/Applications/LibreOffice.app/Contents/MacOS"),
    ]
    folders = os.pathsep.join([os.environ.get("PATH", ""), *map(str, usual)])
    if not (office := shutil.which("soffice", path=folders) or shutil.which("libreoffice")):
        return None
    # Linux packages let LibreOffice be installed without its spreadsheet.
    home = Path(office).resolve().parent
    lacks_calc = (home / "soffice.bin").exists() and not any(home.glob("*sclo.*"))
    return None if lacks_calc else office


def find_view(book: Book, view: str | None) -> View:
    """The place that `view` names: a sheet, `Sheet!A1:H30` or a table."""
    if not view:
        return View(next((sheet for sheet in book.sheets if sheet.is_visible), book.sheets[0]))
    places = {table.name.lower(): View(table.sheet, table.area) for table in book.tables}
    places |= {sheet.key: View(sheet) for sheet in book.sheets}
    if view.lower() in places:
        return places[view.lower()]
    name, _, cells = view.rpartition("!") if "!" in view else (view, "", "")
    name = name[1:-1].replace("''", "'") if name.startswith("'") else name
    if not cells or name.lower() not in places:
        hint = suggest(name, (sheet.name for sheet in book.sheets))
        raise FreshlineError(f"The workbook has no sheet '{name}'.{hint}")
    try:
        return View(places[name.lower()].sheet, Area.parse(cells.upper()))
    except ValueError as error:
        raise FreshlineError(f"{error}.", remedy="Write the view like Summary!A1:H30.") from None


def render(book: Book, view: str | None, kind: str, recalculate: bool, reporter: Reporter) -> bytes:
    """`kind` is png or pdf. The trees of `book` are edited, so open it again for any other use."""
    import pypdfium2

    if not (office := find_office()):
        raise OfficeMissing
    _print_only(book, find_view(book, view), kind, recalculate)
    _cut_links(book)
    with temporary_folder() as name:
        folder = Path(name)
        book.package.save(folder / "view.xlsx")
        _write_profile(folder / "profile", (*_PROFILE, _RECALCULATE) if recalculate else _PROFILE)
        content = _convert(office, folder, kind, book.package.deadline)
    with _PDFIUM_LOCK, pypdfium2.PdfDocument(content) as document:
        shown = document[0].get_textpage().get_text_bounded()
        for sign, cause in _SIGNS_OF_TROUBLE.items():
            if sign in shown:
                reporter.warn(f"The picture shows {sign}: {cause}.")
        if kind == "png" and len(document) > 1:
            reporter.warn(
                "The view is too long for one picture, which shows only its top. "
                f"Name a range of up to {MAX_PICTURE_ROWS} rows, or ask for a PDF."
            )
        # Debian's libreoffice-calc cannot write PNG itself.
        return _trimmed(document[0]) if kind == "png" else content


def _cut_links(book: Book) -> None:
    package = book.package
    for part in package.parts:
        for entry in package.xml(part) if part.endswith(".rels") else ():
            if entry.get("TargetMode") == "External":
                entry.set("Target", "about:blank")
    package.delete(book.part, "connections")


def _print_only(book: Book, view: View, kind: str, recalculate: bool) -> None:
    """Hidden sheets are not printed, unless they have a print area."""
    sheet, area = view
    number = str(book.sheets.index(sheet))
    for other in book.sheets:
        other.entry.set("state", "visible" if other is sheet else "hidden")
    for window in book.root.iter(tag("workbookView")):
        window.attrib.update({"activeTab": number, "firstSheet": number})
    for name in (name for name in book.names if name.get("name") == _PRINT_AREA):
        if area or name.get("localSheetId") != number:
            remove(name)
    if not sheet.has_cells:
        # Some programs leave the size of a chart sheet's chart to Excel.
        for drawing in book.package.related(sheet.part, "drawing"):
            for size in book.package.xml(drawing.part).iterfind("*/{*}ext[@cx='0']"):
                size.attrib.update({"cx": "8660000", "cy": "6280000"})
        return
    tables = [table for table in book.tables if table.sheet is sheet]
    survey = Survey(book, sheet, [Resize(table, len(table.body.rows)) for table in tables])
    if recalculate:
        _require_no_pending_model(book, survey, area or _EVERYWHERE)
    for table in tables:
        paint(book, table, survey)
    frame = survey.frame
    used = next(map(area_of, frame.iter(tag("dimension"))), Area(1, 1, 1, 1))
    whole = kind == "png" and (len((area or used).rows) <= MAX_PICTURE_ROWS)
    if area:
        name = book.root.makeelement(tag("definedName"), name=_PRINT_AREA, localSheetId=number)
        corners = (Corner(*area[:2], True, True), Corner(*area[2:], True, True))
        name.text = "'{}'!{}:{}".format(sheet.name.replace("'", "''"), *corners)
        child(book.root, "definedNames", BEFORE_NAMES).append(name)
    _set_page(frame, kind, whole)
    rows = SheetStream(book.package, sheet.part).chunks()
    book.package.replace(sheet.part, framed(frame, rows), book.package.parts[sheet.part].file_size)


def _require_no_pending_model(book: Book, survey: Survey, area: Area) -> None:
    """LibreOffice refreshes pivots on cells, but would show a model's old numbers as current."""
    package = book.package
    read = (
        name for column, names in survey.inputs.items() if column in area.columns for name in names
    )
    pending = any(str(name).startswith(("cubevalue", "cubemember")) for name in read)
    for part, pivot in book.pivots(survey.sheet):
        for found in package.related(part, "pivotCacheDefinition"):
            cache = package.xml(found.part)
            is_outside = cache.find(f"{tag('cacheSource')}[@type='external']") is not None
            if is_outside and is_set(cache, "refreshOnLoad"):
                pending |= area_of(pivot.find(tag("location"))).overlaps(area)
    if pending:
        raise FreshlineError(
            f"'{survey.sheet.name}' shows numbers from a Power Pivot model or other outside data, "
            "which only Excel can work out, so its picture would be out of date.",
            remedy="Show another sheet or range, or use engine: excel.",
        )


def _set_page(frame: Element, kind: str, on_one_page: bool) -> None:
    """A PDF keeps the author's page, but is never cut down the side. A picture has no page."""
    fit = child(child(frame, "sheetPr", ()), "pageSetUpPr", ("tabColor", "outlinePr"))
    page = child(frame, "pageSetup", _BEFORE_PAGE)
    if kind == "png":
        page.attrib.clear()
        page.attrib.update({"paperWidth": f"{_PAGE_MM[0]}mm", "paperHeight": f"{_PAGE_MM[1]}mm"})
        page.set("orientation", "portrait")
        for name in ("headerFooter", "printOptions", "rowBreaks", "colBreaks"):
            for element in frame.findall(tag(name)):
                remove(element)
    if kind == "png" or not is_set(fit, "fitToPage"):
        fit.set("fitToPage", "1")
        page.attrib.update({"fitToWidth": "1", "fitToHeight": str(int(on_one_page))})


def _write_profile(folder: Path, settings: tuple[tuple[str, str, str], ...]) -> None:
    items = "".join(
        f'<item oor:path="/org.openoffice.Office.{path}">'
        f'<prop oor:name="{name}" oor:op="fuse"><value>{value}</value></prop></item>'
        for path, name, value in settings
    )
    (folder / "user").mkdir(parents=True)
    (folder / "user" / "registrymodifications.xcu").write_text(
        f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">{items}</oor:items>', "utf-8"
    )


def _convert(office: str, folder: Path, kind: str, deadline: Deadline) -> bytes:
    to = _TWO_PAGES if kind == "png" else "pdf"
    # A profile of its own also keeps it apart from any LibreOffice that a person has open.
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    options = ["--headless", "--norestore", "--convert-to", to, "--outdir", str(folder)]
    said = run_quietly([office, profile, *options, str(folder / "view.xlsx")], deadline)
    result = folder / "view.pdf"
    if not result.exists():
        raise FreshlineError(
            f"LibreOffice made no picture: {said[-300:].strip() or 'it gave no reason'}",
            remedy="Check that its spreadsheet part is installed: apt install libreoffice-calc.",
        )
    return result.read_bytes()


def _trimmed(page: Any) -> bytes:
    from PIL import ImageOps

    picture = page.render(scale=_PIXELS_PER_POINT).to_pil().convert("RGB")
    if not (drawn := ImageOps.invert(picture).getbbox()):
        raise FreshlineError(
            "The picture is blank.", remedy="Name a view that has something in it."
        )
    content = io.BytesIO()
    ImageOps.expand(picture.crop(drawn), _BORDER, "white").save(content, "PNG")
    return content.getvalue()
