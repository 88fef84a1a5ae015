"""Growing, shrinking and emptying tables, and what shares their sheet."""

import random
import re

import pyarrow as pa
import pytest
import xlsxwriter

from freshline.errors import FreshlineError
from freshline.workbook import package, rows, spool
from tests.workbook.books import (
    OLD_ROWS,
    SHEET,
    TABLE,
    add_chart,
    add_pivot,
    cells,
    changed_parts,
    edit,
    parts,
    plain_book,
    refresh,
    sales,
    sales_book,
    sheet_of,
    text,
)

DOUBLED = {"header": "Double", "formula": "=[@Amount]*2"}


def as_rows(table):
    return [list(row.values()) for row in table.to_pylist()]


@pytest.mark.parametrize("count", [5, 3, 1])
def test_rows_totals_and_styles_move_together(path, count):
    refresh(plain_book(path, totals=True), Sales=sales(count))
    total = ["Total", 5 * count * (count + 1)]
    assert cells(path, "B3:C9") == [*as_rows(sales(count)), total, *[["", ""]] * (6 - count)]
    sheet = sheet_of(path)
    assert sheet.tables["Sales"].ref == f"B2:C{count + 3}"
    assert sheet.tables["Sales"].autoFilter.ref == f"B2:C{count + 2}"
    assert f'<dimension ref="B2:C{count + 3}"/>' in text(path, SHEET)
    assert sheet[f"C{count + 2}"].number_format == "#,##0.00"
    assert sheet[f"C{count + 3}"].value == "=SUBTOTAL(109,Sales[Amount])"


def test_an_emptied_table_keeps_one_blank_row_and_fills_again(path):
    refresh(plain_book(path, totals=True, columns=[DOUBLED]), Sales=sales(0))
    assert cells(path, "B3:D5") == [["", "", ""], ["Total", "", ""], ["", "", ""]]
    assert 'insertRow="1"' in text(path, TABLE)
    refresh(path, Sales=sales(2))
    sheet = sheet_of(path)
    assert "insertRow" not in text(path, TABLE)
    assert (sheet["C4"].value, sheet["C4"].number_format) == (20, "#,##0.00")
    assert sheet["D4"].value == "=Sales[[#This Row],[Amount]]*2"


def test_formulas_with_addresses_are_filled_down_and_outlive_an_emptying(path):
    with sales_book(path, columns=[{"header": "Running"}, {"header": "Share"}]) as (_, sheet):
        for row in (3, 4, 5):
            sheet.write(f"D{row}", f'=SUM($C$3:C{row})&"<C3>"')
            sheet.write(f"E{row}", f"=C{row}/SUM($C$3:$C$5)+LOG10(C{row - 1})")
    refresh(path, Sales=sales(0))
    refresh(path, Sales=sales(6))
    sheet = sheet_of(path)
    assert sheet["D8"].value == '=SUM($C$3:C8)&"<C3>"'
    assert sheet["E8"].value == "=C8/SUM($C$3:$C$8)+LOG10(C7)"


def test_a_column_of_typed_values_is_not_taken_for_a_calculated_one(path):
    with sales_book(path, columns=[{"header": "Target"}]) as (_, sheet):
        sheet.write_column("D3", ["=100*12", 900, 700])
    with pytest.raises(FreshlineError, match="no column 'Target'"):
        refresh(path, Sales=sales(3))


def test_a_shared_formula_survives_the_loss_of_its_first_cell(path):
    with sales_book(path, columns=[DOUBLED]) as (_, sheet):
        sheet.write("D9", "=0")
    edit(path, SHEET, r'(r="D5"[^>]*>)<f>[^<]*', r'\1<f t="shared" si="0" ref="D5:D9">C5+$A$1')
    edit(path, SHEET, r"<f>0</f>", '<f t="shared" si="0"/>')
    refresh(path, Sales=sales(2))
    assert sheet_of(path)["D9"].value == "=C9+$A$1"


def test_an_array_formula_column_stays_one(path):
    plain_book(path, columns=[DOUBLED])
    edit(path, TABLE, "<calculatedColumnFormula", '<calculatedColumnFormula array="1"')
    refresh(path, Sales=sales(4))
    assert sheet_of(path)["D6"].value.ref == "D6"


def test_columns_match_by_header_in_any_order(path):
    plain_book(path, columns=[{"header": "Unit Price "}, DOUBLED])
    new = {"unit_price": [2.5], "spare": ["x"], "double": [9], "AMOUNT": [4], "Item": ["pen"]}
    notes = refresh(path, sales=pa.table(new))
    assert cells(path, "B3:E3") == [["pen", 4, 2.5, ""]]
    assert notes.lines == ["Sales has no column for spare and double; left out."]


def test_a_missing_table_or_column_is_named_with_those_that_exist(path):
    plain_book(path)
    with pytest.raises(FreshlineError, match=r"no table 'Sale'\. Its tables are: Sales\."):
        refresh(path, Sale=sales(1))
    with pytest.raises(FreshlineError, match=r"no column 'Amount'\. Their columns are: item, sum"):
        refresh(path, Sales=sales(1).rename_columns(["item", "sum"]))
    with pytest.raises(FreshlineError, match=r"2 columns .* fit its header 'Item'"):
        refresh(path, Sales=sales(1).append_column("ITEM", [["x"]]))


@pytest.mark.parametrize(
    ("add", "named"),
    [
        (lambda sheet: sheet.write("C8", "note"), "the cell C8"),
        (lambda sheet: sheet.write("B8", "=1+1"), "the cell B8"),
        (lambda sheet: sheet.merge_range("A8:B9", ""), "the merged cell A8:B9"),
        (lambda sheet: sheet.add_table("C8:D10", {"name": "Costs"}), "the table Costs at C8:D10"),
        (None, "the pivot table Pivot1 at A8:B12"),
    ],
)
def test_growing_over_anything_is_refused(path, add, named):
    with sales_book(path, totals=True) as (_, sheet):
        if add:
            add(sheet)
    if not add:
        add_pivot(path, 1, "", place="A8:B12")
    with pytest.raises(
        FreshlineError, match=f"{named} on 'Data' is in the way. There is room for 4"
    ):
        refresh(path, Sales=sales(5))
    refresh(path, Sales=sales(4))
    assert cells(path, "B7:C7") == [["Total", 100]]


def test_growing_under_a_chart_is_a_warning(path):
    with sales_book(path) as (book, sheet):
        add_chart(book, sheet, at="C8")
    assert refresh(path, Sales=sales(5)).warnings == []
    assert "under a chart or shape at C8:" in refresh(path, Sales=sales(6)).warnings[0]


def test_the_row_limit_counts_offset_header_and_totals(path):
    with xlsxwriter.Workbook(path) as book:
        columns = [{"header": "Item"}, {"header": "Amount", "total_function": "sum"}]
        settings = {"name": "Sales", "columns": columns, "total_row": True}
        book.add_worksheet("Data").add_table("A1048570:B1048572", settings)
    with pytest.raises(FreshlineError, match=r"limit of 1,048,576 rows .* room for 5"):
        refresh(path, Sales=sales(6))
    refresh(path, Sales=sales(5))
    assert 'ref="A1048570:B1048576"' in text(path, TABLE)


def test_a_table_without_a_header_row(path):
    with xlsxwriter.Workbook(path) as book:
        columns = [{"header": "Item"}, {"header": "Amount"}]
        settings = {"name": "Sales", "columns": columns, "header_row": False, "data": OLD_ROWS}
        book.add_worksheet("Data").add_table("A1:B3", settings)
    refresh(path, Sales=sales(2))
    assert cells(path, "A1:B3") == [*as_rows(sales(2)), ["", ""]]


def test_a_filter_is_cleared_and_hides_no_new_rows(path):
    with sales_book(path) as (_, sheet):
        sheet.set_row(3, 30, None, {"hidden": True})
        sheet.set_row(20, None, None, {"hidden": True})
    criteria = '<filterColumn colId="0"><filters><filter val="old one"/></filters></filterColumn>'
    sort = '<sortState ref="B3:C5"><sortCondition ref="C3:C5"/></sortState>'
    edit(path, TABLE, '(<autoFilter ref="B2:C5")/>', rf"\1>{criteria}</autoFilter>{sort}")
    notes = refresh(path, Sales=sales(5))
    heights = sheet_of(path).row_dimensions
    assert (heights[4].hidden, heights[4].height, heights[21].hidden) == (False, 30, True)
    assert "filterColumn" not in text(path, TABLE)
    assert sort.replace("5", "7") in text(path, TABLE)
    assert len(notes.warnings) == 2


def test_removed_rows_linger_nowhere(path):
    with sales_book(path) as (book, sheet):
        sheet.write_url("B3", "https://example.org/old one", string="old one")
        sheet.write_url("F1", "https://example.org/help", string="help")
        book.add_worksheet("Other").write_column("A1", ["old two", "kept"])
    before = parts(path)
    refresh(path, Sales=sales(1))
    assert not re.search(b"old.{1,3}(one|three)", b"".join(parts(path).values()))
    assert cells(path, "A1:A2", "Other") == [["old two"], ["kept"]]
    assert sheet_of(path)["F1"].hyperlink.target == "https://example.org/help"
    assert "xl/worksheets/sheet2.xml" not in changed_parts(before, parts(path))


def test_the_same_rows_again_change_nothing(path):
    plain_book(path, totals=True, columns=[DOUBLED])
    assert refresh(path, Sales=sales(4)).done.differs
    assert not refresh(path, Sales=sales(4)).done.differs


@pytest.mark.parametrize(
    "respell",
    [
        [(r"<(/?)(?=[a-z])", r"<\1x:"), ('xmlns="', 'xmlns:x="')],
        [(r'<c r="([A-Z]\d)"([^>/]*)', r"<c\2 r='\1'")],
        [(r'<c r="C\d"', "<c"), (r'<row r="[3-9]"', "<row")],
        [("><(?=row|c |/row|/c|v)", ">\n  <"), ("(?=<row)", "<!-- <c> -->")],
    ],
    ids=["prefix", "attribute order", "no addresses", "indented"],
)
def test_xml_as_other_programs_spell_it(path, respell):
    with sales_book(path, totals=True) as (_, sheet):
        sheet.write("E4", "beside")
    for pattern, replacement in respell:
        edit(path, SHEET, pattern, replacement)
    refresh(path, Sales=sales(4))
    assert cells(path, "B2:C7") == [["Item", "Amount"], *as_rows(sales(4)), ["Total", 100]]
    assert sheet_of(path)["E4"].value == "beside"


def test_a_wrong_result_does_not_pass_the_check(path, monkeypatch):
    merged = rows._merged
    for damage, said in (
        (lambda xml: xml.replace(b"</v>", b"", 1), "XML that cannot be read"),
        (lambda xml: re.sub(b'<row r="4".*?</row>', b"", xml), "4 of the 5 rows"),
        (lambda xml: xml.replace(b'r="C7"', b'r="A7"'), "misplaced in row 7"),
    ):
        monkeypatch.setattr(rows, "_merged", lambda *given, damage=damage: damage(merged(*given)))
        with pytest.raises(FreshlineError, match=f"did not pass its check.*{said}"):
            refresh(plain_book(path), Sales=sales(5))


@pytest.mark.parametrize("seed", range(12))
def test_any_layout_matches_a_model_of_the_sheet(path, seed, monkeypatch):
    """Tables beside and above each other, among loose cells, cut into tiny chunks and batches."""
    chance = random.Random(seed)
    monkeypatch.setattr(package, "CHUNK", chance.choice([400, 3000]))
    monkeypatch.setattr(spool, "_BATCH_CELLS", chance.choice([2, 14, 1000]))
    corners = {"Left": (chance.randrange(3), 1), "Right": (chance.randrange(9), 3), "Low": (45, 2)}
    loose = {
        (chance.randrange(90), chance.choice([0, 5, 30])): f"loose {n}" for n in range(seed * 3)
    }
    contents = {name: as_rows(sales(chance.randrange(1, 30))) for name in corners}
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("Data")
        for name, (top, left) in corners.items():
            columns = [{"header": "Item"}, {"header": "Amount"}]
            settings = {"name": name, "columns": columns, "data": contents[name]}
            sheet.add_table(top, left, top + len(contents[name]), left + 1, settings)
        for place, value in loose.items():
            sheet.write(*place, value)
    for _ in range(4):
        chosen = chance.sample(list(corners), chance.randint(1, 3))
        new = {name: sales(40).slice(chance.randrange(9), chance.randrange(30)) for name in chosen}
        refresh(path, **new)
        contents |= {name: as_rows(table) for name, table in new.items()}
        expected = dict(loose)
        for name, (top, left) in corners.items():
            for row, values in enumerate([["Item", "Amount"], *contents[name]], top):
                expected |= {(row, left): values[0], (row, left + 1): values[1]}
        grid = enumerate(cells(path, "A1:AF95"))
        assert {(r, c): v for r, row in grid for c, v in enumerate(row) if v != ""} == expected
