"""Formulas as people leave them: edited, pasted over, begun by hand and filled far down."""

import re

import pyarrow as pa
import pytest

from tests.workbook.books import (
    SHEET,
    TABLE,
    add_pivot,
    cells,
    edit,
    opened_in_office,
    plain_book,
    refresh,
    sales,
    sales_book,
    sheet_of,
    text,
)


def declare(path, formula):
    """Give the column Extra the formula that Excel remembers for it."""
    own = f"<calculatedColumnFormula>{formula}</calculatedColumnFormula>"
    edit(path, TABLE, 'name="Extra"/>', f'name="Extra">{own}</tableColumn>')


def book_with_extra(path, column, declared=None):
    rows = [["old", 1]] * len(column)
    with sales_book(path, rows=rows, columns=[{"header": "Extra"}]) as (_, sheet):
        sheet.write_column("D3", column)
    if declared:
        declare(path, declared)


def column(path, area, sheet="Data"):
    return [cell.value for (cell,) in sheet_of(path, sheet)[area]]


def test_the_formula_in_the_cells_wins_over_one_that_excel_remembers(path):
    book_with_extra(path, ["=C3*1.21", "=C4*1.21", "=C5*1.21"], declared="C3*1.19")
    for count in (0, 2):
        refresh(path, Sales=sales(count))
    assert column(path, "D3:D4") == ["=C3*1.21", "=C4*1.21"]


def test_a_formula_that_was_pasted_over_gives_way_to_the_rows(path):
    book_with_extra(path, [5, 6, 7], declared="C3*1.19")
    for count in (0, 2):
        refresh(path, Sales=sales(count).append_column("extra", pa.array([8] * count, pa.int64())))
    assert column(path, "D3:D4") == [8, 8]


def test_one_cell_that_was_typed_over_does_not_change_the_column(path):
    book_with_extra(path, ["=C3*2", "=C4*2", "=C5*3"], declared="C3*2")
    refresh(path, Sales=sales(3))
    assert column(path, "D3:D5") == ["=C3*2", "=C4*2", "=C5*2"]


@pytest.mark.parametrize("declared", [None, "D2+C3"])
@pytest.mark.parametrize("opening", ["=100+C3", 110])
def test_a_running_balance_keeps_its_opening_cell(path, tmp_path, opening, declared):
    book_with_extra(path, [opening, "=D3+C4", "=D4+C5"], declared)
    for count in (5, 1, 2, 0, 4):
        refresh(path, Sales=sales(count))
    assert column(path, "D3:D6") == [opening, "=D3+C4", "=D4+C5", "=D5+C6"]
    if declared and opening == 110:
        [calculated] = opened_in_office([path], tmp_path / "office")
        assert cells(calculated, "D3:D6") == [[110], [130], [160], [200]]


def test_a_moving_average_never_reaches_above_the_sheet(path):
    averages = [None, None, None, "n/a", "=AVERAGE(C3:C7)", "=AVERAGE(C4:C8)"]
    book_with_extra(path, averages, declared="AVERAGE(C1048575:C3)")
    refresh(path, Sales=sales(7))
    assert column(path, "D3:D9") == [*averages, "=AVERAGE(C5:C9)"]
    for count in (1, 5):
        refresh(path, Sales=sales(count))
    assert column(path, "D3:D7") == [None, None, *(f"=AVERAGE(C{n}:C{n + 4})" for n in (1, 2, 3))]


@pytest.mark.parametrize("shared", [False, True])
def test_formulas_that_were_filled_down_elsewhere_keep_to_their_rows(path, shared):
    to_date = [f"=SUM(Data!$C$3:C{row})" for row in range(3, 9)]
    shares = [f"=Data!C{row}/Data!$C$6" for row in range(3, 9)]
    with sales_book(path, totals=True) as (book, _):
        other = book.add_worksheet("Year")
        other.write_column("A1", to_date)
        other.write_column("B1", shares)
    if shared:
        part = "xl/worksheets/sheet2.xml"
        edit(path, part, r"<f>(SUM.*?C4\))", r'<f t="shared" si="0" ref="A2:A6">\1')
        edit(path, part, r"<f>SUM[^<]*C[5-8]\)</f>", '<f t="shared" si="0"/>')
    assert refresh(path, Sales=sales(9)).warnings == []
    assert column(path, "A1:A6", "Year") == to_date
    assert column(path, "B1:B6", "Year") == [share.replace("$6", "$12") for share in shares]


def test_a_range_with_room_to_spare_follows_once_it_is_outgrown(path):
    with sales_book(path) as (book, _):
        book.add_worksheet("Sum").write("A1", "=SUM(Data!C3:C9)")
    source = '<cacheSource><worksheetSource ref="B2:C9" sheet="Data"/></cacheSource>'
    cache = add_pivot(path, 1, source)
    for count, last in ((5, 9), (20, 22), (30, 32)):
        assert refresh(path, Sales=sales(count)).warnings == []
        assert f"SUM(Data!C3:C{last})" in text(path, "xl/worksheets/sheet2.xml")
        assert f'ref="B2:C{last}"' in text(path, cache)


def test_a_range_of_the_last_rows_is_warned_of(path):
    with sales_book(path) as (book, _):
        book.add_worksheet("Sum").write("A1", "=AVERAGE(Data!C4:C5)")
    [warning] = refresh(path, Sales=sales(9)).warnings
    assert "refers to C4:C5, which does not follow" in warning


def test_a_format_that_was_split_by_editing_reaches_the_new_rows(path):
    rule = {"type": "cell", "criteria": "<", "value": 0, "multi_range": "C3 C4:C5"}
    with sales_book(path) as (_, sheet):
        sheet.conditional_format("C3", rule)
    refresh(path, Sales=sales(9))
    assert re.findall('sqref="(.*?)"', text(path, SHEET)) == ["C3 C4:C11"]


def test_a_workbook_that_calculates_by_hand_would_stay_empty_and_so_no_longer_does(path):
    plain_book(path, columns=[{"header": "Double", "formula": "=[@Amount]*2"}])
    edit(path, "xl/workbook.xml", "<calcPr ", '<calcPr calcMode="manual" ')
    [warning] = refresh(path, Sales=sales(2)).warnings
    assert "now calculates automatically" in warning
    assert "calcMode" not in text(path, "xl/workbook.xml")


def test_a_rule_for_many_rows_keeps_its_relative_rows(path):
    rule = "C3>AVERAGE(C3:C7)+MAX($C$3:$C$5)"
    with sales_book(path) as (_, sheet):
        sheet.conditional_format("C3:C5", {"type": "formula", "criteria": f"={rule}"})
    refresh(path, Sales=sales(9))
    assert "C3&gt;AVERAGE(C3:C7)+MAX($C$3:$C$11)" in text(path, SHEET)
