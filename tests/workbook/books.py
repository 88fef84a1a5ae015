"""Making workbooks, refreshing them and reading them back."""

import contextlib
import re
import subprocess
import zipfile
from datetime import UTC

import openpyxl
import pyarrow as pa
import pypdfium2
import xlsxwriter
from python_calamine import CalamineWorkbook

from freshline.deadline import Deadline
from freshline.workbook import patch, render
from freshline.workbook.book import Book
from freshline.workbook.package import Package
from tests.support import Notes, missing

MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
SHEET = "xl/worksheets/sheet1.xml"
TABLE = "xl/tables/table1.xml"
OLD_ROWS = [["old one", 1], ["old two", 2], ["old three", 3]]


@contextlib.contextmanager
def sales_book(path, *, totals=False, columns=(), rows=OLD_ROWS, options=None):
    """The table Sales (Item, Amount and `columns`) at Data!B2, in a workbook that is still open."""
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet("Data")
        money = book.add_format({"num_format": "#,##0.00"})
        amount = {"header": "Amount", "format": money}
        item = {"header": "Item"}
        if totals:
            item["total_string"], amount["total_function"], amount["total_value"] = (
                "Total",
                "sum",
                6,
            )
        settings = {"name": "Sales", "columns": [item, amount, *columns], "total_row": totals}
        sheet.add_table(1, 1, 1 + len(rows) + totals, 2 + len(columns), settings | {"data": rows})
        yield book, sheet


def plain_book(path, **options):
    with sales_book(path, **options):
        return path


def add_chart(book, sheet, last_row=5, at="H2"):
    chart = book.add_chart({"type": "column"})
    categories, values = (f"=Data!${c}$3:${c}${last_row}" for c in "BC")
    chart.add_series({"name": "=Data!$C$2", "categories": categories, "values": values})
    sheet.insert_chart(at, chart)


def sales(count):
    numbers = range(1, count + 1)
    items = pa.array([f"item {n}" for n in numbers], pa.string())
    return pa.table({"item": items, "amount": pa.array([n * 10 for n in numbers], pa.int64())})


@contextlib.contextmanager
def opened(path):
    with Package(path, Deadline()) as package:
        yield Book(package)


def refresh(path, to=None, zone=UTC, **tables):
    """Refill tables from Arrow tables, in place unless `to` is given. Returns what was said."""
    notes, result = Notes(), to or path.with_name("result")
    feeds = {name: rows.to_reader for name, rows in tables.items()}
    with opened(path) as book:
        notes.done = patch.refresh(book, feeds, result, zone, notes)
    if not to:
        result.replace(path)
    return notes


def parts(path):
    with zipfile.ZipFile(path) as package:
        return {name: package.read(name) for name in package.namelist()}


def text(path, part):
    return parts(path)[part].decode()


def changed_parts(before, after):
    return {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}


def write_parts(path, contents):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as package:
        for name, content in contents.items():
            package.writestr(name, content)


def edit(path, part, pattern, replacement):
    edited, found = re.subn(pattern, replacement, text(path, part))
    assert found, f"{pattern} is not in {part}"
    write_parts(path, parts(path) | {part: edited})


def add_part(path, owner, kind, part, content):
    """Add a part that `owner` relates to. Returns the relationship's id."""
    contents = parts(path) | {part: content}
    folder, _, name = owner.rpartition("/")
    listing = f"{folder}/_rels/{name}.rels"
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    old = contents.get(listing, f'<Relationships xmlns="{namespace}"></Relationships>'.encode())
    identifier = f"added{len(contents)}"
    entry = f'<Relationship Id="{identifier}" Type="{RELATIONS}/{kind}" Target="/{part}"/>'
    contents[listing] = old.decode().replace("</Relationships>", f"{entry}</Relationships>")
    write_parts(path, contents)
    return identifier


def add_pivot(path, number, source, sheet=SHEET, place="K20:L24"):
    """A pivot table on a cache with this `cacheSource`. Returns the cache's part."""
    cache, pivot = f"xl/pivotCache/cache{number}.xml", f"xl/pivotTables/pivot{number}.xml"
    content = f"<pivotCacheDefinition {MAIN}>{source}</pivotCacheDefinition>"
    add_part(path, "xl/workbook.xml", "pivotCacheDefinition", cache, content)
    layout = f'<pivotTableDefinition {MAIN} name="Pivot{number}"><location ref="{place}"/>'
    add_part(path, sheet, "pivotTable", pivot, f"{layout}</pivotTableDefinition>")
    add_part(path, pivot, "pivotCacheDefinition", cache, content)
    return cache


def cells(path, area, sheet="Data"):
    """Saved values by calamine, row by row; "" is a blank."""
    left, top, right, bottom = openpyxl.utils.range_boundaries(area)
    with CalamineWorkbook.from_path(path) as book:
        rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
            skip_empty_area=False
        )
    rows += [[]] * (bottom - len(rows))
    return [(row + [""] * right)[left - 1 : right] for row in rows[top - 1 : bottom]]


def sheet_of(path, name="Data"):
    """A sheet with its formulas and styles, by openpyxl."""
    return openpyxl.load_workbook(path)[name]


def require_office():
    return render.find_office() or missing("LibreOffice is not installed")


def opened_in_office(paths, folder):
    """Copies that LibreOffice, with its default settings, opened and saved into `folder`."""
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = [require_office(), profile, "--headless", "--convert-to", "xlsx", "--outdir", folder]
    subprocess.run([*command, *paths], check=True, capture_output=True)
    return [folder / f"{path.stem}.xlsx" for path in paths]


def rendered(path, view, kind, notes=None):
    require_office()
    with opened(path) as book:
        return render.render(book, view, kind, True, notes or Notes())


def words(pdf):
    with pypdfium2.PdfDocument(pdf) as document:
        return " ".join(page.get_textpage().get_text_bounded() for page in document).split()
