"""Values arrive as they are, or are refused by name."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshline.errors import FreshlineError
from tests.workbook.books import SHEET, cells, plain_book, refresh, sales_book, sheet_of, text


def write(path, values, **options):
    """Put `values` in the unformatted column B."""
    return refresh(path, Sales=pa.table({"Item": values, "Amount": [0] * len(values)}), **options)


def round_trip(path, values, **options):
    write(path, values, **options)
    return [row[0] for row in cells(path, f"B3:B{len(values) + 2}")]


def test_text_stays_text(path):
    texts = ["=1+1", "007", "+1", "@x", "1e5", "TRUE", "#N/A", " edges ", "a\r\nb\tc", '<b> & "q"']
    texts += ["_x0041_", "_x0041_x0042_", "_x0041\x01", "\x00\x1b", "Ωμέγα 東京 🙂", "x" * 32_767]
    assert round_trip(plain_book(path), [*texts, None]) == [*texts, ""]
    assert "<f" not in text(path, SHEET)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text() | st.text("_x01F \n&<\x02"), min_size=1, max_size=20))
def test_any_text_comes_back(tmp_path_factory, texts):
    assert round_trip(plain_book(tmp_path_factory.mktemp("text") / "a.xlsx"), texts) == texts


def test_long_ids_keep_their_digits(path):
    ids = [999_999_999_999_999, -999_999_999_999_999, 1_000_000_000_000_001, None, 2**63 - 1]
    notes = write(plain_book(path), ids)
    found = [row[0] for row in cells(path, "B3:B7")]
    assert found == [*ids[:2], "1000000000000001", "", "9223372036854775807"]
    assert "Sales[Item]: 2 values with more than 15 digits went in as text" in notes.warnings[0]


def test_decimals_stay_numbers_and_rounding_is_told(path):
    spelled = ["12.5", "-0.000000009", "0", "33.33333333333333333333", "123456789012.345"]
    notes = write(plain_book(path), pa.array(map(Decimal, spelled), pa.decimal128(38, 20)))
    assert cells(path, "B3:B7") == [[float(number)] for number in spelled]
    assert notes.warnings == ["Sales[Item]: Excel rounds 1 value to the 15 digits that it holds."]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array([0.1, 1e-300, 1.7e308]), [0.1, 1e-300, 1.7e308]),
        (pa.array([0.1], pa.float32()), [0.1]),
        (pa.array([True, None, False]), [True, "", False]),
        (pa.array(["a", "b", "a"]).dictionary_encode(), ["a", "b", "a"]),
        (pa.array(["a"], pa.string_view()), ["a"]),
        (pa.nulls(2), ["", ""]),
        (pa.array([time(13, 30, 5)]), [time(13, 30, 5)]),
        (pa.array([timedelta(hours=30)]), [timedelta(hours=30)]),
        (pa.array([pa.MonthDayNano([0, 1, 6 * 3600 * 10**9])]), [timedelta(hours=30)]),
        (
            pa.array([datetime(2026, 5, 4, 3, 2, 1)], "timestamp[ns]"),
            [datetime(2026, 5, 4, 3, 2, 1)],
        ),
    ],
    ids=lambda given: str(getattr(given, "type", "")),
)
def test_each_type(path, values, expected):
    assert round_trip(plain_book(path), values) == expected


@pytest.mark.parametrize(
    ("is_1904", "serials"),
    [
        (False, ["1899-12-31", 1, 59, 61, 1462, 46243, 2958465]),
        (True, ["1899-12-31", "1900-01-01", "1900-02-28", "1900-03-01", 0, 44781, 2957003]),
    ],
)
def test_date_serials_in_both_calendars(path, is_1904, serials):
    days = ["1899-12-31", "1900-01-01", "1900-02-28", "1900-03-01", "1904-01-01", "2026-08-09"]
    plain_book(path, options={"date_1904": is_1904})
    write(path, [*map(date.fromisoformat, days), date.max])
    for serial in serials:
        assert (f">{serial}</t>" if isinstance(serial, str) else f"<v>{serial}</v>") in text(
            path, SHEET
        )
    assert cells(path, "B8:B8") == [[date(2026, 8, 9)]]


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_infinite_dates_become_words(path, kind):
    sql = f"select unnest(['infinity', '-infinity', null])::{kind} as moment"
    values = pa.table(duckdb.sql(sql))["moment"]
    found = round_trip(plain_book(path), values, zone=ZoneInfo("Asia/Tokyo"))
    assert found == ["infinity", "-infinity", ""]


def test_instants_show_the_projects_wall_clock(path):
    instants = [datetime(2026, 3, 8, 7, 59, tzinfo=UTC), None, datetime(2026, 3, 8, 8, tzinfo=UTC)]
    found = round_trip(plain_book(path), instants, zone=ZoneInfo("America/Chicago"))
    assert found == [datetime(2026, 3, 8, 1, 59), "", datetime(2026, 3, 8, 3)]


def test_dates_get_a_format_and_room_but_keep_the_authors(path):
    with sales_book(path, columns=[{"header": "Due"}]) as (book, sheet):
        sheet.set_column("A:F", 7)
        sheet.write("B3", "old", book.add_format({"bold": True, "num_format": '0 "days"'}))
        sheet.write("D3", 1, book.add_format({"num_format": "mmm yy"}))
    day = [date(2026, 8, 9)]
    new = pa.table({"Item": day, "Amount": [1], "Due": day})
    refresh(path, Sales=new)
    sheet = sheet_of(path)
    assert (sheet["B3"].is_date, sheet["B3"].font.b, sheet["D3"].number_format) == (1, 1, "mmm yy")
    widths = {(d.min, d.max): round(d.width) for d in sheet.column_dimensions.values()}
    assert widths == {(1, 1): 8, (2, 2): 12, (3, 6): 8}
    assert not refresh(path, Sales=new).done.differs


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (float("nan"), "the value nan"),
        (float("-inf"), "the value -inf"),
        ("🙂" * 16_384, "a text of 32,768 characters"),
        (b"\x00", "values of type binary"),
        ([1], "values of type list"),
    ],
    ids=["nan", "infinity", "long", "binary", "list"],
)
def test_what_excel_cannot_hold_is_refused(path, value, named):
    with pytest.raises(FreshlineError, match=rf"Sales\[Item\] would get {named}"):
        write(plain_book(path), [None, value])
