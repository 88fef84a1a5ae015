"""Charts, names, formulas, pivots and models that depend on a table."""

import re

import pytest

from freshline.workbook.model import model_tables
from freshline.workbook.references import shift
from tests.workbook.books import (
    MAIN,
    SHEET,
    TABLE,
    add_chart,
    add_part,
    add_pivot,
    cells,
    changed_parts,
    edit,
    opened,
    parts,
    plain_book,
    refresh,
    sales,
    sales_book,
    sheet_of,
    text,
)
from tests.workbook.models import FROM_SALES, MODEL, add_model

BOOK = "xl/workbook.xml"
CHART = "xl/charts/chart1.xml"
ON_SALES = '<cacheSource type="worksheet"><worksheetSource name="Sales"/></cacheSource>'


def on_range(area):
    return f'<cacheSource><worksheetSource ref="{area}" sheet="Data"/></cacheSource>'


def test_pivot_slicer_chart_and_macros_all_survive(path):
    with sales_book(path) as (book, sheet):
        add_chart(book, sheet)
        book.add_worksheet("Notes").write_formula("A1", "=1+1", None, 2)
    on_table, on_cells = add_pivot(path, 1, ON_SALES), add_pivot(path, 2, on_range("B2:C5"))
    add_pivot(path, 3, on_range("X1:Y9"))
    add_part(path, SHEET, "slicer", "xl/slicers/slicer1.xml", "<slicers  a='1' />")
    add_part(path, BOOK, "vbaProject", "xl/vbaProject.bin", bytes(range(256)))
    add_part(path, BOOK, "calcChain", "xl/calcChain.xml", f"<calcChain {MAIN}/>")
    edit(path, "[Content_Types].xml", "</Types>", r'<Override PartName="/xl/calcChain.xml"/>\g<0>')
    edit(path, BOOK, ' fullCalcOnLoad="1"', "")
    before = parts(path)
    notes = refresh(path, Sales=sales(5))
    assert changed_parts(before, parts(path)) == {
        *(SHEET, TABLE, CHART, BOOK, on_table, on_cells, "xl/sharedStrings.xml"),
        *("xl/calcChain.xml", "xl/_rels/workbook.xml.rels", "[Content_Types].xml"),
    }
    assert b"calcChain" not in b"".join(parts(path).values())
    assert 'ref="B2:C7"' in text(path, TABLE) and 'ref="B2:C7"' in text(path, on_cells)
    assert all('refreshOnLoad="1"' in text(path, cache) for cache in (on_table, on_cells))
    assert 'fullCalcOnLoad="1"' in text(path, BOOK)
    assert "old one" not in text(path, CHART)
    assert notes.lines == [
        f"The pivot table Pivot{n} on 'Data' refreshes when opened." for n in "12"
    ]


def test_a_pivot_on_a_protected_sheet_is_a_warning(path):
    with sales_book(path) as (_, sheet):
        sheet.protect()
    add_pivot(path, 1, ON_SALES)
    assert "while that sheet is protected" in refresh(path, Sales=sales(1)).warnings[0]


def test_ranges_follow_through_every_size(path):
    with sales_book(path, totals=True) as (book, sheet):
        add_chart(book, sheet)
        book.define_name("Amounts", "=Data!$C$3:$C$5")
        book.define_name("Everything", "=Data!$B$2:$C$6")
        book.define_name("First", "=Data!$C$3")
        sheet.conditional_format("C3:C5", {"type": "formula", "criteria": "=SUM($C$3:$C3)>$C$6"})
        sheet.data_validation("B3:B5", {"validate": "length", "criteria": "<", "value": 20})
        other = book.add_worksheet("Sum up")
        other.write_column("A1", ["=SUM(Data!C3:C5)", "=Data!$C$6", "=Data!C3", '="Data!C3:C5"'])
        other.data_validation("B1", {"validate": "list", "source": "=Data!$B$3:$B$5"})
        other.add_sparkline("C1", {"range": "Data!C3:C5"})
    for count in (7, 1, 0, 2):
        assert refresh(path, Sales=sales(count)).warnings == []
        last = max(count, 1) + 2
        series = re.findall("<c:f>(.*?)<", text(path, CHART))
        assert series == ["Data!$C$2", f"Data!$B$3:$B${last}", f"Data!$C$3:$C${last}"]
        assert re.findall(">(Data!.*?)<", text(path, BOOK)) == [
            *(f"Data!$C$3:$C${last}", f"Data!$B$2:$C${last + 1}", "Data!$C$3")
        ]
        assert re.findall('sqref="(.*?)"', text(path, SHEET)) == [f"C3:C{last}", f"B3:B{last}"]
        assert f"SUM($C$3:$C3)&gt;$C${last + 1}<" in text(path, SHEET)
        assert re.findall(
            "<(?:xm:)?f(?:ormula1)?>(.*?)<", text(path, "xl/worksheets/sheet2.xml")
        ) == [
            *(f"SUM(Data!C3:C{last})", f"Data!$C${last + 1}", "Data!C3", '"Data!C3:C5"'),
            *(f"Data!$B$3:$B${last}", f"Data!C3:C{last}"),
        ]


def test_ranges_that_cannot_follow_are_warned_of(path):
    with sales_book(path) as (book, sheet):
        add_chart(book, sheet, last_row=4)
        book.define_name("Wide", "=Data!$A$3:$C$9")
        book.define_name("Whole", "=Data!$C:$C")
        sheet.write_column("E5", ["=SUM($C$3:C5)", "=VLOOKUP(1,A3:F5,2)"])
        sheet.print_area("A1:H6")
    warnings = refresh(path, Sales=sales(20)).warnings
    assert [warning.partition(", which")[0] for warning in warnings] == [
        "The name Wide refers to A3:C9",
        "A chart on 'Data' refers to B3:B4",
        "A formula on 'Data' refers to A3:F5",
    ]
    sheet = sheet_of(path)
    assert (sheet["E5"].value, sheet.print_area) == ("=SUM($C$3:C5)", "'Data'!$A$1:$H$22")


def test_no_stale_result_is_left_and_other_results_are(path):
    with sales_book(path) as (book, _):
        book.define_name("Doubled", "='It''s next'!$A$1*2")
        following, last = book.add_worksheet("It's next"), book.add_worksheet("Last")
        following.write_formula("A1", "=SUM(sales[Amount])", None, 6)
        following.write_formula("B1", "=2+2", None, 4)
        following.write_array_formula("C1:C2", "{=Data!C3:C4}", None, 1)
        last.write_formula("A1", "=Doubled", None, 12)
        last.write_formula("B1", '=INDIRECT("Data!C3")', None, 1)
        last.write_formula("C1", "='It''s next'!B1", None, 4)
    refresh(path, Sales=sales(5))
    assert cells(path, "A1:C2", "It's next") == [["", 4, ""], ["", "", ""]]
    assert cells(path, "A1:C1", "Last") == [["", "", 4]]


@pytest.mark.parametrize(
    ("formula", "filled"),
    [
        ("A1+$A1+A$1+$A$1+SUM(A:A,1:2)", "B3+$A3+B$1+$A$1+SUM(B:B,3:4)"),
        ("LOG10(A1)&\"A1\"&'A1 ''x'!A1&Q1!A1", "LOG10(B3)&\"A1\"&'A1 ''x'!B3&Q1!B3"),
        ("T[[#This Row],[A1]]+T[B2'] C3]+FY24[A]+A1_x+1E5+x.A1", None),
        ("[1]Data!A1+Jan:Dec!A1", "[1]Data!B3+Jan:Dec!B3"),
    ],
)
def test_only_references_shift(formula, filled):
    assert shift(formula, 2, 1) == (filled or formula)


@pytest.mark.parametrize(
    "feed",
    [
        {"link": "Sales[]"},
        {"link": "Data!$B$2:$C$5"},
        {"queries": {"Facts": FROM_SALES}},
        {"queries": {"Facts": 'Table.Distinct(#"Raw rows")', '#"Raw rows"': FROM_SALES}},
    ],
)
def test_a_model_fed_from_the_table_refreshes_on_opening(path, feed):
    add_model(plain_book(path), **feed)
    cache = add_pivot(path, 1, '<cacheSource type="external" connectionId="2"/>')
    before = parts(path)
    assert refresh(path, Sales=sales(5)).done.model_refreshes
    assert parts(path)[MODEL] == before[MODEL]
    assert re.findall(r'id="(\d)"[^>]*refreshOnLoad', text(path, "xl/connections.xml")) == ["1"]
    assert 'refreshOnLoad="1"' in text(path, cache)
    assert "$C$5" not in text(path, BOOK)


def test_a_model_fed_from_elsewhere_is_not_touched(path):
    add_model(plain_book(path), queries={"Facts": FROM_SALES.replace("Sales", "Gone")})
    before = parts(path)
    notes = refresh(path, Sales=sales(5))
    assert not notes.done.model_refreshes
    assert "reads 'Gone', which is not in the workbook" in notes.warnings[0]
    assert "xl/connections.xml" not in changed_parts(before, parts(path))


@pytest.mark.parametrize(
    ("feed", "reads_database"),
    [
        ({}, True),
        ({"queries": {"Facts": "Base", "Base": 'PostgreSQL.Database("db", "dw")'}}, True),
        (
            {"queries": {"Facts": f'{FROM_SALES} // Sql.Database("old")', "B": 'Odbc.Query("x")'}},
            False,
        ),
    ],
)
def test_models_that_read_a_database_are_recognised(path, feed, reads_database):
    add_model(plain_book(path), **feed)
    with opened(path) as book:
        assert [table.reads_database for table in model_tables(book)] == [reads_database]


def test_a_tables_own_query_is_never_set_to_run(path):
    plain_book(path)
    connections = f'<connections {MAIN}><connection id="1" refreshOnLoad="0"/></connections>'
    add_part(path, BOOK, "connections", "xl/connections.xml", connections)
    add_part(path, TABLE, "queryTable", "xl/query.xml", f'<queryTable {MAIN} connectionId="1"/>')
    assert refresh(path, Sales=sales(5)).warnings == []
    edit(path, "xl/connections.xml", 'refreshOnLoad="0"', 'refreshOnLoad="1"')
    assert "will replace these rows" in refresh(path, Sales=sales(5)).warnings[0]


@pytest.mark.parametrize("row", [3, 4, 7])
def test_a_total_beside_the_table_still_follows_after_ending_on_its_own_row(path, row):
    with sales_book(path) as (_, sheet):
        sheet.write_formula(f"E{row}", "=SUM(C3:C5)")
    for count in (row - 2, 9, 0, 4):
        assert refresh(path, Sales=sales(count)).warnings == []
        total = sheet_of(path)[f"E{row}"].value
        assert total.replace("$", "") == f"=SUM(C3:C{max(count, 1) + 2})"


def test_a_total_beside_a_templates_only_row_follows(path):
    with sales_book(path, rows=[["old", 1]]) as (_, sheet):
        sheet.write_row("E3", ["=SUM(C3:C3)", "=SUM($C$3:C3)", "=COUNTA(B3:C3)"])
    refresh(path, Sales=sales(4))
    formulas = [cell.value for cell in sheet_of(path)["E3:G3"][0]]
    assert formulas == ["=SUM(C3:C6)", "=SUM($C$3:C3)", "=COUNTA(B3:C3)"]


def test_what_may_be_a_total_or_a_moving_window_is_warned_of(path):
    with sales_book(path) as (_, sheet):
        sheet.write_formula("E5", "=SUM(C3:C5)")
    [warning] = refresh(path, Sales=sales(9)).warnings
    assert "refers to C3:C5, which does not follow" in warning


def test_a_calculated_column_follows_only_with_its_fixed_rows(path):
    columns = [{"header": "Ahead", "formula": "=AVERAGE(C3:C5)+C6+SUM(C$3:C$5)/$C$6"}]
    plain_book(path, totals=True, columns=columns)
    assert refresh(path, Sales=sales(9)).warnings == []
    assert sheet_of(path)["D4"].value == "=AVERAGE(C4:C6)+C7+SUM(C$3:C$11)/$C$12"


def test_offset_keeps_no_old_result(path):
    with sales_book(path) as (book, _):
        book.add_worksheet("Sum").write_formula("A1", "=SUM(OFFSET(Data!A1,2,2,99))", None, 6)
    refresh(path, Sales=sales(5))
    assert cells(path, "A1:A1", "Sum") == [[""]]


def test_a_chart_of_formulas_keeps_no_old_rows(path):
    with sales_book(path) as (book, _):
        top = book.add_worksheet("Top")
        top.write_formula("A1", "=Data!B3", None, "old one")
        top.write_number("B1", 77)
        chart = book.add_chart({"type": "column"})
        chart.add_series({"categories": "=Top!$A$1:$A$1", "values": "=Top!$B$1:$B$1"})
        top.insert_chart("D1", chart)
    assert "old one" in text(path, CHART)
    refresh(path, Sales=sales(5))
    assert b"old one" not in b"".join(parts(path).values())
    assert "<c:v>77</c:v>" in text(path, CHART)
