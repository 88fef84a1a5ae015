"""Sheets and named tables."""

import re
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal as D

import openpyxl
import pytest
import xlsxwriter
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from tests.files.reading import converted, read, refusal
from tests.support import shared_data

FEES = [["id", "fee"], [1, 2.5], [2, 4]]


@pytest.fixture
def book(tmp_path):
    def write(rows=None, epoch=CALENDAR_WINDOWS_1900, hidden=(), **sheets):
        made = openpyxl.Workbook()
        made.epoch = epoch
        made.remove(made.active)
        for name, content in (sheets or {"Data": rows}).items():
            sheet = made.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in content:
                sheet.append(row)
        made.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
def test_dates_are_right_in_both_date_systems(book, epoch):
    found = read(book([["due", "id"], [None, 1], [date(2026, 8, 9), 2]], epoch))
    assert (found.types["due"], found.columns["due"]) == ("date", [None, date(2026, 8, 9)])


@pytest.mark.parametrize(
    ("cells", "type_", "values"),
    [
        ([1, 2.0, 1234567890123456], "bigint", [1, 2, 1234567890123456]),
        ([19.99, 1.1 * 3], "decimal(18,2)", [D("19.99"), D("3.3")]),
        ([1.234], "decimal(18,3)", [D("1.234")]),
        ([1 / 3, 0.00001], "decimal(38,20)", [D("0.3333333333333333"), D("0.00001")]),
        ([1.234, "1.234,5"], "decimal(18,3)", [D("1.234"), D("1234.5")]),
        ([1.5, None, "2.5"], "decimal(18,1)", [1.5, None, 2.5]),
        ([417, "00417", True, date(2026, 1, 2)], "text", ["417", "00417", "TRUE", "2026-01-02"]),
        ([date(2026, 1, 2), "13/01/2026"], "date", [date(2026, 1, 2), date(2026, 1, 13)]),
        ([datetime(2026, 1, 2, 23, 59, 59), datetime(2026, 1, 3)], "timestamp", None),
        ([time(9, 30, 1)], "time", None),
        ([True, False], "boolean", None),
        ([timedelta(hours=36, seconds=5)], "interval", ["36:00:05"]),
        (["a\nb", " 東京 "], "text", None),
    ],
)
def test_cells_arrive_exactly(book, cells, type_, values):
    found = read(book([["n", "v"], *enumerate(cells)]))
    assert (found.types["v"], found.columns["v"]) == (type_, values or cells)


def test_a_decimal_mark_applies_only_to_text(book):
    path = book([["n", "v"], [1, 1.234], [2, "1.234"]])
    assert "row 3" in refusal(path)
    assert read(path, decimal_mark="comma").columns["v"] == [D("1.234"), 1234]


def test_the_data_is_found_below_a_title_and_away_from_the_corner(book):
    rows = [[], [None, "Fees"], [], *([None, *row] for row in FEES), [], [None, 3, "#N/A"]]
    assert "row 8: column fee holds the Excel error #N/A" in refusal(book(rows))
    found = read(book(rows), null_values="#N/A")
    assert found.columns == {"id": [1, 2, 3], "fee": [2.5, 4, None]}
    assert found.notes == "book.xlsx: sheet Data, header in row 4."
    assert read(book(rows), exclude="fee").columns["id"] == [1, 2, 3]
    assert read(book(rows), header_row=4, footer_rows=1).rows == [(1, 2.5), (2, 4)]


@pytest.mark.parametrize(
    "rows",
    [
        [["who", "fee"], ["Ann", 1], ["Bo", 2], ["Cy", 3]],
        [["id", "fee"], [1, 1], [2, 2], [3, 3]],
        [["who", "city", "team"], ["Ann", "Oslo", "x"], ["Bo", "Rome", "y"], ["Cy", "Bonn", "z"]],
    ],
)
def test_remarks_beside_the_data_do_not_make_the_rows_above_them_titles(book, rows):
    found = read(book([["Fees"], *rows[:-1], [*rows[-1], None, "check", "with", "the", "branch"]]))
    assert [list(row[: len(rows[0])]) for row in found.rows] == rows[1:]


def test_a_remark_beside_a_single_column_is_not_its_header(book):
    found = read(book([["who"], ["Ann"], ["Bo", "left"], ["Cy"]]))
    assert found.columns == {"who": ["Ann", "Bo", "Cy"], "column_2": [None, "left", None]}


def test_totals_are_not_loaded_as_data(book):
    assert "row 4 looks like a row of totals" in refusal(book([*FEES, ["Total", 6.5]]))


def test_the_one_sheet_with_data_is_chosen(book):
    path = book(Intro=[["Read me"]], Old=FEES, Fees=FEES, Blank=[], hidden=["Old"])
    assert "sheet Fees" in read(path).notes


def test_several_sheets_with_data_need_a_name(book):
    path = book(Jan=FEES, Feb=[["day", "rate"], [5, 6]])
    assert "several sheets: Jan and Feb" in refusal(path)
    assert read(path, sheet="feb").rows == [(5, 6)]
    assert read(path, known={"day": "bigint", "rate": "bigint"}).rows == [(5, 6)]
    assert "Did you mean 'Jan'?" in refusal(path, sheet="Jann")


def test_a_named_table_leaves_out_its_totals_and_surroundings(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as made:
        sheet = made.add_worksheet("Plan")
        sheet.write_column("A1", ["beside"] * 9)
        columns = [{"header": "id", "total_string": "Total"}, {"header": "net\nfee"}]
        sheet.add_table(
            "C3:D6", {"name": "tblFees", "data": FEES[1:], "columns": columns, "total_row": True}
        )
    found = read(tmp_path / "book.xlsx", table="tblfees")
    assert found.columns == {"id": [1, 2], "net fee": [2.5, 4]}
    assert "has no table 'other'" in refusal(tmp_path / "book.xlsx", table="other")


@pytest.mark.parametrize("settings", [{}, {"table": "Shifts"}])
@pytest.mark.parametrize("number", [-5, -0.25])
def test_a_negative_date_is_not_taken_for_a_time(tmp_path, settings, number):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as made:
        clock = made.add_format({"num_format": "yyyy-mm-dd h:mm"})
        columns = [{"header": "id"}, {"header": "start", "format": clock}]
        table = {"name": "Shifts", "data": [[-1, 0.25], [2, number]], "columns": columns}
        made.add_worksheet().add_table("C3:D5", table)
    assert "row 5: column start holds the Excel error #####" in refusal(path, **settings)
    found = read(path, null_values=["#####"], **settings)
    assert found.rows == [(-1, time(6)), (2, None)]


@pytest.mark.parametrize(
    ("settings", "place"), [({}, "Row 3 of sheet Sheet1"), ({"table": "Shifts"}, "Table Shifts")]
)
def test_a_negative_date_too_large_for_the_reader_is_refused(tmp_path, settings, place):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as made:
        columns = [{"header": "start", "format": made.add_format({"num_format": "yyyy-mm-dd"})}]
        table = {"name": "Shifts", "data": [[45000], [-1e12]], "columns": columns}
        made.add_worksheet().add_table("A1:A3", table)
    assert f"{place} has a very large negative" in refusal(tmp_path / "book.xlsx", **settings)


def test_a_formula_without_its_result_is_not_taken_for_a_blank(book):
    path = book([[None, "id", "twice"], [None, 1, "=B2*2"]])
    assert "cell C2 holds a formula that was saved without its result" in refusal(path)
    assert read(path, exclude="twice").columns["id"] == [1]


@pytest.mark.parametrize("results", [(0, 0), (0, 4)])
def test_placeholder_results_are_told_from_real_ones(tmp_path, results):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as made:
        sheet = made.add_worksheet()
        sheet.write_column("A1", ["id", 0, 2])
        sheet.write("B1", "twice")
        for row, result in enumerate(results, 2):
            sheet.write_formula(f"B{row}", f"=A{row}*2", None, result)
    if any(results):
        assert read(path).columns["twice"] == [0, 4]
    else:
        assert "cell B2" in refusal(path)


def test_a_damaged_workbook_is_refused(book, save):
    assert "cannot be read as a workbook" in refusal(save(book(FEES).read_bytes()[:900], "x.xlsx"))


def test_text_under_an_excel_name_is_read_as_text(save):
    assert read(save("a\tb\n1\t2\n", "export.xls")).rows == [(1, 2)]


def test_a_table_saved_by_excel():
    path = shared_data("workbooks", "table-sample.xlsx")
    sheet = next(sheet for sheet in openpyxl.load_workbook(path, data_only=True) if sheet.tables)
    name, table = next((name, sheet.tables[name]) for name in sheet.tables)
    header, *rows = ([cell.value for cell in row] for row in sheet[table.ref])
    found = read(path, table=name)
    assert list(found.columns) == [cell.strip() for cell in header]
    assert [row[0] for row in found.rows] == [
        row[0] for row in rows[: len(rows) - (table.totalsRowCount or 0)]
    ]


def edited(path, edit):
    """The workbook with its sheet's XML changed."""
    with zipfile.ZipFile(path) as package:
        parts = {name: package.read(name) for name in package.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    parts[sheet] = edit(parts[sheet].decode())
    with zipfile.ZipFile(path, "w") as package:
        for name, content in parts.items():
            package.writestr(name, content)
    return path


@pytest.mark.parametrize(
    "edit",
    [
        lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
        lambda xml: re.sub(r' r="\w+"', "", xml),
        lambda xml: re.sub(r"(<c |<f>|</c>|<v ?/>)", r"\n  \1", xml),
        lambda xml: re.sub(r"<v ?/>|<v></v>", "", xml).replace('r="B3"', 't="str" r="B3"'),
    ],
    ids=["prefix", "no references", "indented", "no value"],
)
def test_a_formula_without_its_result_is_found_in_any_xml(book, edit):
    path = edited(book([["id", "twice"], [1, 2], [2, "=A3*2"]]), edit)
    assert "cell B3 holds a formula that was saved without its result" in refusal(path)


@pytest.mark.parametrize(("formula", "result"), [("=SUM(B2:B3)", 6.5), ("=AVERAGE(B$2:B3)", 3.25)])
def test_a_formula_that_adds_up_its_column_marks_totals(tmp_path, formula, result):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as made:
        sheet = made.add_worksheet()
        for row, cells in enumerate(FEES):
            sheet.write_row(row, 0, cells)
            sheet.write_formula(row, 2, f"=SUM(B$2:B{row + 1})", None, row or "so far")
        sheet.write_formula("B4", formula, None, result)
    assert "row 4 looks like a row of totals" in refusal(path)
    assert read(path, footer_rows=1).columns["fee"] == [2.5, 4]


@pytest.mark.parametrize("settings", [{}, {"footer_rows": 1}])
def test_a_table_that_is_read_by_its_sheet_comes_without_its_totals(tmp_path, settings):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as made:
        columns = [{"header": "id"}, {"header": "fee", "total_function": "max", "total_value": 4}]
        table = {"data": FEES[1:], "columns": columns, "total_row": True}
        made.add_worksheet().add_table("A1:B4", table)
    assert read(tmp_path / "book.xlsx", **settings).rows == [(1, 2.5), (2, 4)]


def test_the_totals_of_a_table_take_no_row_from_the_one_beside_it(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as made:
        sheet = made.add_worksheet()
        sheet.add_table("A1:A3", {"data": [[1]], "total_row": True})
        sheet.add_table("B1:B4", {"name": "Long", "data": [[4], [5], [6]]})
    assert read(tmp_path / "book.xlsx", table="Long").rows == [(4,), (5,), (6,)]
    assert [row[1] for row in read(tmp_path / "book.xlsx").rows] == [4, 5, 6]


def test_times_are_read_beside_errors_and_text(book):
    found = read(book([["at", "v"], [time(6), "#N/A"], [time(7), True], [None, "x"]]), exclude="v")
    assert found.columns["at"] == [time(6), time(7), None]


def test_a_sheet_is_checked_like_a_csv_file(book):
    assert "row 1 looks like data" in refusal(book([["Leeds", date(2026, 3, 4), 5]]))
    assert "row 6 looks like the header" in refusal(
        book([["By", "Ann"], ["No", 7], *[[]] * 3, *FEES])
    )
    units = book([FEES[0], [None, "EUR"], *FEES[1:]])
    assert "row 2 looks like units" in refusal(units)
    assert read(units, skip_rows=1).rows == [(1, 2.5), (2, 4)]
    tasks = ["1.1", "1.2", "1.10"]
    assert read(book([["task"], *zip(tasks)]), key="task").columns["task"] == tasks
    assert read(book([["task"], [1.5], [1.25]]), key="task").columns["task"] == [1.5, 1.25]


def formatted(folder, form, numbers, **options):
    with xlsxwriter.Workbook(folder / "book.xlsx", options) as made:
        sheet = made.add_worksheet()
        sheet.write("A1", "v")
        sheet.write_column("A2", numbers, made.add_format({"num_format": form}))
    return folder / "book.xlsx"


@pytest.mark.parametrize("saving", ["xlsx", "1904", "xls", "ods"])
@pytest.mark.parametrize("form", ["h:mm", "[h]:mm"])
def test_a_day_or_more_on_the_clock_is_a_duration(tmp_path, form, saving):
    path = formatted(tmp_path, form, [0.25, 1, 1.5, 70], date_1904=saving == "1904")
    found = read(converted(path, saving) if saving in ("xls", "ods") else path)
    assert found.types["v"] == "interval"
    assert found.columns["v"] == ["06:00:00", "24:00:00", "36:00:00", "1680:00:00"]


def test_short_durations_are_durations_unless_they_were_loaded_as_times(tmp_path):
    path = formatted(tmp_path, "[h]:mm", [0.25])
    assert read(path).types["v"] == "interval"
    assert read(path, known={"v": "time"}).columns["v"] == [time(6)]


def test_zero_is_no_date(tmp_path):
    path = formatted(tmp_path, "yyyy-mm-dd", [46023, 0, 1])
    assert "row 3: column v holds the impossible date 1900-01-00" in refusal(path)
    found = read(path, null_values="1900-01-00")
    assert found.columns["v"] == [date(2026, 1, 1), None, date(1900, 1, 1)]


@pytest.mark.parametrize("flawed", ["", "sheet1", "styles"])
def test_zip_headers_that_disagree_on_a_time_are_no_matter(book, save, flawed):
    path = book(FEES)
    content = bytearray(path.read_bytes())
    with zipfile.ZipFile(path) as package:
        for part in (each for each in package.infolist() if flawed in each.filename):
            content[part.header_offset + 10 : part.header_offset + 14] = b"!C!C"
    assert read(save(content, "book.xlsx")).rows == [(1, 2.5), (2, 4)]


def test_an_encrypted_xls_file_is_named_as_such(book, save):
    content = bytearray(converted(book(FEES), "xls").read_bytes())
    # The record after the workbook's first becomes the one that announces encryption.
    start = content.index(b"\x09\x08\x10\x00\x00\x06\x05\x00") + 20
    content[start : start + 6] = b"\x2f\x00\x02\x00\x01\x00"
    assert "is protected by a password" in refusal(save(content, "locked.xls"))


def test_days_and_hours_are_durations_but_times_on_one_day_of_1900_are_not(tmp_path):
    found = read(formatted(tmp_path, "dd:hh:mm", [1.5, 2.25]))
    assert (found.types["v"], found.columns["v"]) == ("interval", ["36:00:00", "54:00:00"])
    assert read(formatted(tmp_path, "yyyy-mm-dd h:mm", [1.5, 1.75])).types["v"] == "timestamp"


def test_a_rounded_sum_is_a_total(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as made:
        sheet = made.add_worksheet()
        sheet.write_column("A1", ["year", 2023, 2024, 2025, 2026])
        sheet.write_column("B1", ["v", 5, 6, 8.25])
        sheet.write_formula("B5", "=ROUND(SUM(B2:B4),0)", value=19)
    assert "row 5 looks like a row of totals" in refusal(tmp_path / "book.xlsx")
