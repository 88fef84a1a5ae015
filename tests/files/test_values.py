"""The types that columns get, and the spellings of numbers and dates."""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal as D

import pyarrow as pa
import pytest

from freshline.source.files.numbers import NumberParser
from tests.files.reading import read, refusal


@pytest.fixture
def column(save):
    def write(*values, name="data.csv"):
        return save("n;v\n" + "".join(f"{n};{v}\n" for n, v in enumerate(values)), name)

    return write


@pytest.mark.parametrize(
    ("written", "type_", "values"),
    [
        (["1", "-20", "", " 3 ", "NULL"], "bigint", [1, -20, None, 3, None]),
        (["9223372036854775807"], "bigint", [2**63 - 1]),
        (["9223372036854775808"], "decimal(38,0)", [2**63]),
        (["1", "2.6", "-.5"], "decimal(18,1)", [1, D("2.6"), D("-0.5")]),
        (["0.1234567890123456789012"], "decimal(38,22)", [D("0.1234567890123456789012")]),
        (["1.5", "0.3333333333333333"], "decimal(38,20)", [1.5, D("0.3333333333333333")]),
        (["1,234", "1,234,567"], "bigint", [1234, 1234567]),
        (["1.234", "12,5"], "decimal(18,1)", [1234, D("12.5")]),
        (["1,234", "0,125"], "decimal(18,3)", [D("1.234"), D("0.125")]),
        (["1\u00a0234,5", "1 000", "1'000"], "decimal(18,1)", [D("1234.5"), 1000, 1000]),
        (["12,34,567.5"], "decimal(18,1)", [D("1234567.5")]),
        (["(1.5)", "2.5-", "−3.5", "+4.5"], "decimal(18,1)", [-1.5, -2.5, -3.5, 4.5]),
        (["$1,200.50", "-$2", "($3)", "$-4"], "decimal(18,2)", [1200.5, -2, -3, -4]),
        (["1,50 €", "-2 €"], "decimal(18,2)", [1.5, -2]),
        (["1.5E+03", "2e-2"], "decimal(18,2)", [1500, D("0.02")]),
        (["1.5E+03", "7"], "bigint", [1500, 7]),
        (["1.5e300", "2e-30"], "double", [1.5e300, 2e-30]),
        (["TRUE", "false"], "boolean", [True, False]),
        (["13/01/2026", "1/2/2026"], "date", [date(2026, 1, 13), date(2026, 2, 1)]),
        (["1/13/26", "1/2/99"], "date", [date(2026, 1, 13), date(1999, 1, 2)]),
        (["01.02.2026"], "date", [date(2026, 2, 1)]),
        (["01/01/2026"], "date", [date(2026, 1, 1)]),
        (["2026/2/1", "1-Feb-26", "Feb 1, 2026", "01FEB2026"], "date", [date(2026, 2, 1)] * 4),
        (["Sunday, 1st February 2026"], "date", [date(2026, 2, 1)]),
        (["0001-01-01", "9999-12-31"], "date", [date.min, date.max]),
        (
            ["2026-02-01", "1/13/2026 12:05 AM", "1/13/2026 2:30:09 PM"],
            "timestamp",
            [datetime(2026, 2, 1), datetime(2026, 1, 13, 0, 5), datetime(2026, 1, 13, 14, 30, 9)],
        ),
        (["2026-02-01 03:04:05.1234560"], "timestamp", [datetime(2026, 2, 1, 3, 4, 5, 123456)]),
        (
            ["2026-02-01T12:00:00Z", "2026-02-01 07:00:00 -05:00", "2026-02-01 12:00 UTC"],
            "timestamptz",
            [datetime(2026, 2, 1, 12, tzinfo=UTC)] * 3,
        ),
        (["09:30", "2:05:01.5 pm"], "time", [time(9, 30), time(14, 5, 1, 500000)]),
    ],
)
def test_values_are_typed_exactly(column, written, type_, values):
    found = read(column(*written))
    assert (found.types["v"], found.columns["v"]) == (type_, values)


@pytest.mark.parametrize(
    "written",
    [
        ["12", "00417"],
        ["-007"],
        ["01.5"],
        ["0x1F"],
        ["+4930123456"],
        ["12E3"],
        ["555 123 456"],
        ["192.168.100.200"],
        ["1.2.10"],
        ["1-2", "3"],
        ["--1"],
        ["1.", "-"],
        ["$1", "€1"],
        ["12%"],
        ["1.5", "1,5"],
        ["1.5", "NaN"],
        ["1e+999"],
        ["9" * 39],
        ["1e-60", "1234567890123456789.25"],
        ["2026-02-30"],
        ["0000-01-01"],
        ["2026-07"],
        ["13/01/2026", "01/13/2026"],
        ["2026-01-01 10:00", "2026-01-01 10:00Z"],
        ["9999-12-31 23:59:59.9999999"],
        ["25:00:00"],
        ["3:16"],
        ["yes", "no"],
        ["NULL", "x"],
        ["NULL"],
    ],
)
def test_what_no_type_holds_exactly_stays_as_written(column, written):
    found = read(column(*written))
    assert (found.types["v"], found.columns["v"]) == ("text", written)


@pytest.mark.parametrize(
    ("usual", "last", "type_"),
    [
        ("7", "2.6", "decimal(18,1)"),
        ("7", "00417", "text"),
        ("", "7", "bigint"),
        ("2026-01-01", "2026-01-01 10:00:00", "timestamp"),
        ("2026-01-01 10:00:00.1234567", "9999-01-01 10:00:00", "text"),
        ("1/2/2026", "1/13/2026", "date"),
    ],
)
def test_the_last_row_counts_as_much_as_the_first(column, small_blocks, usual, last, type_):
    found = read(column(*[usual] * 300, last))
    assert (found.types["v"], len(found.rows)) == (type_, 301)


def test_the_first_value_that_breaks_a_known_type_is_pointed_out(column, small_blocks):
    found = read(column(*["2026-01-31"] * 50, "7"), known={"v": "bigint"})
    assert "line 2: '2026-01-31' in column v cannot be read as bigint" in found.warnings


def test_a_stray_word_is_pointed_out(column, small_blocks):
    path = column(*["1.5"] * 300, "n/a", "2.5")
    assert "line 302: 'n/a' in column v is not like its other numbers" in read(path).warnings
    assert read(path, null_values="n/a").columns["v"][-2:] == [None, D("2.5")]


@pytest.mark.parametrize(
    ("written", "words", "setting", "value"),
    [
        ("01/02/2026", "2026-02-01 or 2026-01-02", {"date_order": "mdy"}, date(2026, 1, 2)),
        ("26/02/15", "date_order: ymd", {"date_order": "ymd"}, date(2026, 2, 15)),
        ("1,234", "1234 or 1.234", {"decimal_mark": "comma"}, D("1.234")),
        ("1.234", "decimal_mark: comma", {"decimal_mark": "comma"}, 1234),
        ("5-Mar-45", "earliest_year", {"earliest_year": 1930}, date(1945, 3, 5)),
        ("1,234", "in column v", {"columns": {"v": "text"}}, "1,234"),
        ("1,234", "line 2", {"columns": {"v": "integer"}}, 1234),
    ],
)
def test_true_ambiguity_stops_until_a_setting_decides(column, written, words, setting, value):
    assert words in refusal(column(written))
    assert read(column(written), **setting).columns["v"] == [value]


def test_ambiguity_in_a_column_that_is_not_loaded_is_no_matter(column):
    assert read(column("1/2/2026"), exclude="v").columns["n"] == [0]
    assert read(column("1/2/2026"), columns=["n"]).columns["n"] == [0]


def test_other_columns_and_files_settle_a_spelling(save, column, tmp_path):
    assert read(save("a;b\n1.234;2,5\n")).columns["a"] == [1234]
    assert read(save("a,b\n1.234,x\n")).columns["a"] == [D("1.234")]
    assert "decimal_mark" in refusal(save('a,b\n1.234,"2,5"\n'))
    assert read(save("a,b\n1/2/2026,1/13/2026\n")).columns["a"] == [date(2026, 1, 2)]
    column("1/2/2026", name="days/1.csv")
    column("13/2/2026", name="days/2.csv")
    assert read(tmp_path / "days/*.csv").columns["v"] == [date(2026, 2, 1), date(2026, 2, 13)]
    column("2/13/2026", name="days/3.csv")
    assert "1.csv, line 2" in refusal(tmp_path / "days/*.csv")


@pytest.mark.parametrize(
    ("known", "written", "type_", "value"),
    [
        ("text", "12", "text", "12"),
        ("bigint", "12.0", "bigint", 12),
        ("bigint", "", "bigint", None),
        ("bigint", "2.5", "decimal(20,1)", D("2.5")),
        ("smallint", "70000", "bigint", 70000),
        ("decimal(18,2)", "7", "decimal(18,2)", 7),
        ("decimal(18,2)", "0.125", "decimal(19,3)", D("0.125")),
        ("decimal(38,2)", "0.125", "decimal(38,3)", D("0.125")),
        ("double", "-inf", "double", float("-inf")),
        ("date", "20260201", "date", date(2026, 2, 1)),
        ("date", "2026-02-01 00:00:00", "date", date(2026, 2, 1)),
        ("date", "2026-02-01 10:00:00", "timestamp", datetime(2026, 2, 1, 10)),
        ("timestamp", "2026-02-01", "timestamp", datetime(2026, 2, 1)),
        ("boolean", "1", "boolean", True),
        ("bigint", "00417", "text", "00417"),
        ("date", "46037", "bigint", 46037),
    ],
)
def test_a_column_keeps_its_type_while_the_values_fit(column, known, written, type_, value):
    found = read(column(written), known={"v": known})
    assert (found.types["v"], found.columns["v"]) == (type_, [value])


@pytest.mark.parametrize(
    ("declared", "good", "value", "bad"),
    [
        ("integer", "00417", 417, "2.6"),
        ("smallint", "32767", 32767, "32768"),
        ("decimal(5,1)", "1.20", D("1.2"), "1.26"),
        ("decimal(38,10)", "1." + "0" * 40, 1, "4" + "0" * 28),
        ("double", "0.25", 0.25, "0.12345678901234567891"),
        ("date", "31 Jan 2026", date(2026, 1, 31), "2026-01-31 10:00"),
        ("boolean", "Yes", True, "maybe"),
    ],
)
def test_a_declared_type_is_parsed_or_the_value_is_named(column, declared, good, value, bad):
    assert read(column(good), columns={"v": declared}).columns["v"] == [value]
    words = f"line 4: '{bad}' in column v cannot be read as {declared}"
    assert words in refusal(column(good, "", bad, good), columns={"v": declared})


@pytest.mark.parametrize("seed", range(20))
def test_numbers_and_dates_survive_their_spelling(save, small_blocks, seed):
    chance = random.Random(seed)
    scale = chance.randint(1, 6)
    marks = str.maketrans(chance.choice([{}, {",": ".", ".": ","}, {",": "", ".": ","}, {",": ""}]))
    form = chance.choice(["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d %b %Y %H:%M:%S"])
    rows = [
        (
            D(chance.randint(-(10**9), 10 ** chance.randint(9, 24))).scaleb(-scale),
            datetime(1900, 1, 1) + timedelta(seconds=chance.randrange(5 * 10**9)),
        )
        for _ in range(60)
    ]
    lines = [f"{f'{number:,f}'.translate(marks)}\t{moment:{form}}" for number, moment in rows]
    assert read(save("\n".join(["a\tb", *lines]))).rows == rows


@pytest.mark.parametrize("seed", range(20))
def test_long_numbers_are_measured_exactly_without_being_rewritten(seed):
    chance = random.Random(seed)
    numbers = [
        D(chance.randint(-(10**digits), 10**digits)).scaleb(chance.randint(-20, 17 - digits))
        for digits in chance.choices(range(1, chance.randint(15, 23)), k=40)
    ]
    written = [f"{number:f}" for number in [*numbers, D("0.00012345678901234567")]]
    stats = NumberParser.measure_plain(pa.array(written))
    parts = [text.lstrip("-").partition(".") for text in written]
    assert stats.whole == max(len(whole) for whole, _, _ in parts)
    assert stats.scale == max(len(fraction) for _, _, fraction in parts)
    assert stats.significant == max(len((a + b).strip("0")) for a, _, b in parts)
