"""Every table of the public sample workbooks, which Excel itself saved."""

import re
from datetime import date, timedelta

import openpyxl
import pyarrow as pa
import pytest

from freshline.errors import FreshlineError
from freshline.workbook.model import model_tables
from tests.support import shared_data
from tests.workbook.books import (
    cells,
    changed_parts,
    opened,
    opened_in_office,
    parts,
    refresh,
    rendered,
    sales,
    sales_book,
    words,
)

TABLES = {
    "DataTableCities.xlsx": ["BigCity", "SmallCity"],
    "ExcelPivotTableSample.xlsx": ["Tabelle1"],
    "StructuredRefs-lots-with-lookups.xlsx": [
        *("Table_Query_from_RDS24", "Table_Query_from_RDS", "Table_Query_from_RDS2")
    ],
    "print_area_table_defined_name.xlsx": ["InvoiceData"],
    "simple-monthly-budget.xlsx": ["tblIncome", "tblExpenses"],
    "table-sample.xlsx": ["Tabelle1"],
    "table_with_insertrow_attribute.xlsx": ["Table1", "Table2", "Table3", "Table4"],
}
IN_THE_WAY = {"tblIncome": "the merged cell B8:C8", "Table2": "the cell I39"}
MAY_CHANGE = (
    r"\[Content_Types\]|xl/(workbook|_rels/workbook|calcChain|sharedStrings)\."
    r"|xl/(worksheets/sheet|charts/chart|pivotCache/pivotCacheDefinition)\d"
)


def rows_for(table, count):
    """Text in the first column that is not calculated, and 1, 2, 3... or dates in the others."""
    headers = [h for h, column in zip(table.headers, table.columns, strict=True) if not len(column)]
    numbers = pa.array(range(1, count + 1), pa.int64())
    texts = pa.array([f"row {n}" for n in range(count)], pa.string())
    days = pa.array([date(2026, 1, 1) + timedelta(n) for n in range(count)], pa.date32())
    special = {headers[0]: texts, "Field3": days}
    return pa.table({header: special.get(header, numbers) for header in headers})


def table_of(path, name):
    with opened(path) as book:
        return book.table(name)


def test_the_list_has_every_table():
    for path in shared_data("workbooks").glob("*.xls?"):
        with opened(path) as book:
            assert sorted(t.name for t in book.tables) == sorted(TABLES.get(path.name, []))


@pytest.mark.parametrize("change", ["grow", "shrink", "empty"])
@pytest.mark.parametrize(("file", "name"), [(f, name) for f in TABLES for name in TABLES[f]])
def test_each_table(path, file, name, change):
    original = shared_data("workbooks", file)
    old = table_of(original, name)
    count = {"grow": len(old.body.rows) + 7, "shrink": min(len(old.body.rows), 2), "empty": 0}
    rows = rows_for(old, count[change])
    if change == "grow" and name in IN_THE_WAY:
        with pytest.raises(FreshlineError, match=IN_THE_WAY[name]):
            refresh(original, to=path, **{name: rows})
        return
    refresh(original, to=path, **{name: rows})

    new = table_of(path, name)
    found = cells(path, str(new.body), new.sheet.name)
    assert len(found) == max(len(rows), 1)
    for header, values in rows.to_pydict().items():
        assert [row[new.headers.index(header)] for row in found] == (values or [""])
    if new.area.bottom < old.area.bottom:
        vacated = cells(path, str(old.area._replace(top=new.area.bottom + 1)), new.sheet.name)
        assert {value for row in vacated for value in row} == {""}
    for other in (table_of(original, other) for other in TABLES[file] if other != name):
        place = (str(other.area), other.sheet.name)
        assert cells(path, *place) == cells(original, *place)
    changed = changed_parts(parts(original), parts(path))
    assert {part for part in changed if not re.match(MAY_CHANGE, part)} <= {old.part}


def test_only_what_depends_on_the_table_changes(path):
    original = shared_data("workbooks", "ExcelPivotTableSample.xlsx")
    refresh(original, to=path, Tabelle1=rows_for(table_of(original, "Tabelle1"), 5))
    assert changed_parts(parts(original), parts(path)) == {
        *("xl/workbook.xml", "xl/worksheets/sheet1.xml", "xl/tables/table1.xml"),
        *("xl/pivotCache/pivotCacheDefinition2.xml", "xl/sharedStrings.xml"),
    }


def test_models_are_traced_to_their_sources():
    for file, sources in {
        "CubeFromRange-Input.xlsx": ("_xlcn.WorksheetConnection_Sheet1A1C4",),
        "print_area_table_defined_name.xlsx": ("Table1",),
        "null_data_id.xlsx": (),
    }.items():
        with opened(shared_data("workbooks", file)) as book:
            [table] = model_tables(book)
        assert (table.sheet_sources, table.reads_database) == (sources, False)


def test_libreoffice_shows_the_right_totals(tmp_path):
    expected = {
        ("table-sample.xlsx", "Tabelle1", 9): ("Tabelle1", "C14:G14", ["Ergebnis", 5, 45, 90, 1]),
        ("table-sample.xlsx", "Tabelle1", 2): ("Tabelle1", "C7:G7", ["Ergebnis", 1.5, 3, 6, 1]),
        ("DataTableCities.xlsx", "BigCity", 20): ("Table", "C23:F23", ["Total", 10.5, 10.5, 210]),
        ("DataTableCities.xlsx", "SmallCity", 4): ("Table", "I7:L7", ["Total", 2.5, 2.5, 10]),
        ("simple-monthly-budget.xlsx", "tblExpenses", 20): ("Simple Monthly Budget", "F9", [210]),
    }
    results = [tmp_path / f"{number}.xlsx" for number in range(len(expected))]
    for (file, name, count), result in zip(expected, results, strict=True):
        original = shared_data("workbooks", file)
        refresh(original, to=result, **{name: rows_for(table_of(original, name), count)})
    shown = opened_in_office(results, tmp_path / "office")
    for (sheet, area, totals), path in zip(expected.values(), shown, strict=True):
        assert cells(path, area, sheet) == [totals]
    summary = openpyxl.load_workbook(shown[2], data_only=True)["Formula"]
    values = {value for row in summary.values for value in row}
    assert {"Total city proper population in world's 20 largest cities", 210} <= values


def test_a_table_beside_real_macros(tmp_path):
    macros = tmp_path / "vbaProject.bin"
    macros.write_bytes(parts(shared_data("workbooks", "SimpleMacro.xlsm"))["xl/vbaProject.bin"])
    with sales_book(path := tmp_path / "macros.xlsm") as (book, _):
        book.add_vba_project(macros)
    refresh(path, Sales=sales(5))
    assert parts(path)["xl/vbaProject.bin"] == macros.read_bytes()
    assert words(rendered(path, None, "pdf"))[-3:] == ["item", "5", "50.00"]
