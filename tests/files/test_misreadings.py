"""A reading never merges values that differ, and never drops or swallows a row."""

from datetime import date
from decimal import Decimal as D

import pytest

from tests.files.reading import read, refusal


@pytest.fixture
def column(save):
    return lambda *values, name="data.csv": save(
        "n;v\n" + "".join(f"{n};{v}\n" for n, v in enumerate(values)), name
    )


@pytest.mark.parametrize(
    "codes", [["1.1", "1.2", "1.10"], ["1", "1.0"], ["2,5", "2,50"], ["7.3", "7.30", "7.300"]]
)
def test_keys_that_would_be_one_number_stay_text(column, codes):
    assert read(column(*codes), key="V").columns["V"] == codes


def test_keys_do_not_merge_across_files_or_runs(column, tmp_path):
    column("1.1", name="in/1.csv")
    today = column("1.10", name="in/2.csv")
    assert read(tmp_path / "in/*.csv", key="v").columns["v"] == ["1.1", "1.10"]
    for known in ("decimal(18,1)", "bigint"):
        message = refusal(today, key="v", known={"v": known})
        assert "line 2: '1.10' in column v may be a code" in message
    assert read(today, key="v", known={"v": "decimal(18,2)"}).columns["v"] == [D("1.1")]
    assert read(today, key="v", columns={"v": "decimal(9,1)"}).columns["v"] == [D("1.1")]
    assert read(column("7.0"), key="v", known={"v": "bigint"}).columns["v"] == [7]


def test_numbered_items_are_told_from_amounts(column):
    assert "line 2: '1.1' in column v may be a code" in refusal(column("1.1", "1.2", "1.10"))
    assert read(column("2.5", "2.50", "1.10")).columns["v"] == [D("2.5"), D("2.5"), D("1.1")]


@pytest.mark.parametrize("codes", [["10.100.100.200"], ["10.100.100.200"] * 99 + ["10.0.0.1"]])
def test_addresses_stay_text(column, codes):
    assert read(column(*codes)).columns["v"] == codes


def test_a_code_proves_nothing_about_other_columns(save):
    assert "decimal_mark" in refusal(save("host;fee\n10.100.100.200;1.234\n"))


@pytest.mark.parametrize(
    ("written", "setting", "value"),
    [
        (["10.11.12", "11.10.13"], {"date_order": "dmy"}, date(2012, 11, 10)),
        (["2024.1.2"], {"date_order": "ymd"}, date(2024, 1, 2)),
        (["101,102,103", "104,105", "106"], {"columns": {"v": "bigint"}}, 101102103),
        (["101.102.103"], {"columns": {"v": "bigint"}}, 101102103),
    ],
)
def test_what_may_be_a_version_or_a_list_is_asked_about(column, written, setting, value):
    path = column(*written)
    assert f"line 2: '{written[0]}' in column v may be a code" in refusal(path)
    assert read(path, columns={"v": "text"}).columns["v"] == written
    assert read(path, **setting).columns["v"][0] == value


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (["10.11.12", "01.02.26"], date(2012, 11, 10)),
        (["101,102,103", "5,000"], 101102103),
        (["10.100.100.200", "1.234,5"], 10100100200),
        (["3.645.000"], 3645000),
    ],
)
def test_one_plain_value_shows_that_they_are_not_codes(column, small_blocks, written, value):
    assert read(column(*written[:1] * 60, *written[1:])).columns["v"][0] == value


@pytest.mark.parametrize(
    ("rows", "line", "footer"),
    [
        ("a,5\nb,6\n,11\n", 4, 1),
        ("a,5\nb,6\nTotal,11\nSource: the till,\n", 4, 2),
        ("a,5\nb,6\nTotal,5.5\n\nSource,the till\nDo not edit,\n", 4, 3),
        ("a,5\nb,6\nTotal of all shops,11\n", 4, 1),
        ("a,1.10\nb,2.25\nc,3\nd,4\nAll shops,10.35\n", 6, 1),
    ],
)
def test_totals_at_the_end_stop_the_load(save, rows, line, footer):
    path = save("shop,fee\n" + rows)
    message = refusal(path)
    assert f"line {line} looks like a row of totals" in message
    assert f"footer_rows: {footer} " in message
    assert len(read(path, footer_rows=footer).rows) == line - 2
    assert len(read(path, footer_rows=0).rows) == line - 2 + footer


def test_an_id_of_three_is_no_sum(save):
    assert len(read(save("id,kind\n1,rent\n2,fee\n3,lump sum\n")).rows) == 3


def test_other_totals_stop_it_too(save, small_blocks):
    subtotals = save("shop,fee\na,5\nb,6\nEast total,11\nc,1\nd,2\n")
    assert "line 4 looks like a row of totals" in refusal(subtotals)
    assert "line 2 looks like" in refusal(save("shop,fee\nTotal,11\na,5\nb,6\n"))
    assert "footer_rows: 2" in refusal(save("shop,fee\na,5\nb,6\nTotal,11\nEnd\n"), footer_rows=1)
    assert "line 302 looks like" in refusal(save("shop,fee\n" + "a,1.5\n" * 300 + ",450\n"))


@pytest.mark.parametrize(
    "rows",
    ["a,1\nb,2\nc,3\n", "a,1\nb,2\n,3\n", "a,5\nTotal,7\nb,6\n", "a,5\n,5\n", "a,0\nb,0\n,0\n"],
)
def test_rows_that_only_resemble_totals_are_loaded(save, rows):
    assert len(read(save("shop,fee\n" + rows)).rows) == rows.count("\n")


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("ids", ["1234", "abcd"])
def test_two_stray_quotes_do_not_swallow_rows(save, separator, ids):
    rows = zip(ids, ['"Open quote', "plain", 'pipe 6"', "last"], strict=True)
    path = save("".join(f"{a}{separator}{b}\n" for a, b in [("id", "item"), *rows]))
    assert "line 2 has a quote that is closed only on a later line" in refusal(path)
    assert read(path, quote="none").columns["item"] == ['"Open quote', "plain", 'pipe 6"', "last"]
    assert len(read(path, quote='"').rows) == 2


@pytest.mark.parametrize("between", ["\r\n", "\r\n\r\n", "\r"])
def test_swallowed_rows_are_noticed_whatever_ends_their_lines(save, between):
    text = between.join(["id,item", '1,"Open', "2,plain", "3,more", '4,pipe 6"', "5,last", ""])
    assert "has a quote that is closed only on a later line" in refusal(save(text))


def test_numbered_rows_are_not_taken_for_prose(save):
    assert "quote: none" in refusal(save('id, item\n1, "Open\n2, plain\n3, pipe 6"\n'))


def test_an_address_on_two_lines_is_one_field(save):
    assert read(save('who,at\nAnn,"High St\nLeeds, UK"\n')).rows == [("Ann", "High St\nLeeds, UK")]


@pytest.mark.parametrize(
    ("content", "setting", "values"),
    [
        ('n\tv\n1\t"Blue" is a colour\n', {"quote": "none"}, ['"Blue" is a colour']),
        ('n,v\n1,"a \\"b\\", c"\n2,C:\\temp\n', {"escape": "\\"}, ['a "b", c', "C:\\temp"]),
        ('n,v\n1,"6\\""\n2,"C:\\\\x\\y\\\\"\n', {"escape": "\\"}, ['6"', "C:\\x\\y\\"]),
        ("n,v\n1,'a, ''b'''\n", {"quote": "'"}, ["a, 'b'"]),
    ],
)
def test_other_ways_of_quoting_have_settings(save, content, setting, values):
    assert next(iter(setting)) in refusal(save(content)).partition("\n")[2]
    assert read(save(content), **setting).columns["v"] == values


@pytest.mark.parametrize(
    "content",
    [
        "Leeds,2026-03-04,5\nYork,2026-03-05,6\n",
        "Leeds,5\n",
        "Leeds,2026-03-04\nYork,n/a\n",
        "Leeds,4 Mar 2026\nYork,15 Apr 2026\n",
        "Leeds,2025,2026\nYork,2024,2026\n",
        "A100,Leeds\nA101,York\n",
        "Ann,ann@example.org\nBo,bo@example.org\n",
        "Leeds,true\nYork,false\n",
    ],
)
def test_a_first_row_of_data_does_not_become_the_names(save, content):
    assert "line 1 looks like data" in refusal(save(content))
    assert len(read(save(content), header_row=0).rows) == content.count("\n")


@pytest.mark.parametrize("names", ["2025,2026", "2026-01-31,2026-02-28", "Q1,Q2", "0-4,5-9"])
def test_periods_may_head_columns(save, names):
    assert read(save(f"shop,{names}\nx,1,2\n")).rows == [("x", 1, 2)]


@pytest.mark.parametrize("table", ["item,fee\ntea,2\n", "item,fee\ntea,low\n"])
@pytest.mark.parametrize("comments", ["# by the till, do not edit\n", "#one, two\n# three\n\n"])
def test_a_comment_is_not_the_header(save, comments, table):
    assert list(read(save(comments + table)).columns) == ["item", "fee"]


def test_a_header_may_start_like_a_comment(save):
    assert read(save("# x,y\n1,2\n")).columns == {"# x": [1], "y": [2]}
    assert read(save("#id,name\na,b\n")).columns == {"#id": ["a"], "name": ["b"]}
    assert "line 1 looks like a comment" in refusal(save("# made,today\nwho,city\nJo,Oslo\n"))


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("Report,Fees\nMade,2026-03-01\n\n\n\nid,fee\n1,2\n", 6),
        ("Report,Fees\nBy,Ann\n,\nid,fee\n1,2\n", 4),
        ("Report,Fees\nBy,Ann\n\n\nwho,city\nJo,Oslo\n", 5),
        ("Report,Fees\n\nid,fee\n1,2\n", 3),
        ("Report,Fees\n\n\n\nwho,city\nJo,Oslo\n", 5),
        ("Report,Fees\nMade,2026-03-01\nid,fee\n1,2\n", 3),
        ("Sales, March\nid,fee\n1,2\n", 2),
        ("Shop,7\nTill,2\n\nid,fee\n1,2\n", 4),
    ],
)
def test_details_as_wide_as_the_table_are_not_loaded(save, content, line):
    assert "header_row" in refusal(save(content))
    assert len(read(save(content), header_row=line).rows) == 1


@pytest.mark.parametrize("units", [",kg,EUR", "name,(m2),", "-,%,€"])
def test_a_row_of_units_is_not_data(save, units):
    path = save(f"item,weight,fee\n{units}\ntea,1.5,2\n")
    assert "line 2 looks like units" in refusal(path)
    assert "line 2 looks like units" in refusal(path, header_row=1)
    assert read(path, skip_rows=1).rows == [("tea", D("1.5"), 2)]
    assert len(read(path, skip_rows=0).rows) == 2


def test_a_first_row_without_values_is_not_units(save):
    assert len(read(save("item,fee\ntea,1.5e-3\nmilk,2\n")).rows) == 2
    assert len(read(save("item,fee\ntea,n/a\nmilk,2\n")).rows) == 2
    assert read(save("item,fee\ntea,tbd\nmilk,2\n"), null_values="tbd").columns["fee"] == [None, 2]


def test_what_an_earlier_file_proved_decides(column):
    hints = read(column("13/03/2026", "")).hints
    for _ in range(2):
        today = read(column("01/04/2026"), hints=hints)
        assert (today.columns["v"], today.warnings) == ([date(2026, 4, 1)], "")
        hints = today.hints
    assert read(column("01/04/2026"), hints=hints, date_order="mdy").columns["v"][0].month == 1
    hints = read(column("2,5")).hints
    assert read(column("1.234"), hints=hints).columns["v"] == [1234]


def test_a_flip_is_warned_of_and_must_be_proved_again(column):
    hints = read(column("13/03/2026")).hints
    flipped = read(column("04/13/2026"), hints=hints)
    assert flipped.columns["v"] == [date(2026, 4, 13)]
    assert "now show date_order: mdy, where earlier ones showed dmy" in flipped.warnings
    assert "date_order" in refusal(column("01/04/2026"), hints=flipped.hints)
    again = read(column("04/14/2026"), hints=flipped.hints)
    assert not again.warnings
    assert read(column("01/04/2026"), hints=again.hints).columns["v"] == [date(2026, 1, 4)]


def test_hints_do_not_outlive_a_change_of_separator(save):
    hints = read(save("n,fee\n1,2.5\n")).hints
    assert "decimal_mark" in refusal(save("n;fee\n1;1.234\n"), hints=hints)


def test_the_months_of_a_year_are_not_amounts(column):
    months = [f"2026.{month}" for month in range(1, 13)]
    assert "'2026.1' in column v may be a code" in refusal(column(*months))
    assert read(column("2026.1", "2026.10", "512.25")).types["v"] == "decimal(18,2)"


@pytest.mark.parametrize("first", ["Leeds,NULL,NULL", "Leeds,,n/a"])
def test_a_first_row_without_its_figures_is_no_header(save, first):
    path = save(f"{first}\nYork,2026-03-05,6\nHull,2026-03-06,7\n")
    assert "line 1 looks like data" in refusal(path)
    assert list(read(save("product,NA\nx,3\ny,4\n")).columns) == ["product", "NA"]


@pytest.mark.parametrize("rows", ["Ann,Leeds\nBob,York\n", "Ann,5\nBob,6\n"])
def test_a_title_with_a_comma_is_no_header(save, rows):
    path = save(f"Customer list, March\nname,v\n{rows}")
    assert "line 1 looks like a title" in refusal(path)
    assert read(path, header_row=2).columns["name"] == ["Ann", "Bob"]
    assert list(read(save(f"name, v\n{rows}")).columns) == ["name", "v"]


def test_a_closing_comment_is_no_row(save):
    path = save("name,city\nAnn,Leeds\nBob,York\n# end of export, 2 rows\n")
    assert "line 4 looks like a comment" in refusal(path)
    assert len(read(path, footer_rows=1).rows) == 2
    assert len(read(save("place,city\n# 1,Leeds\n# 2,York\n# 3,Hull\n")).rows) == 3
    assert len(read(save("metric,value\nsales,300\ncost,120\n# of orders,57\n")).rows) == 3


def test_a_shell_s_own_lines_are_not_rows_of_a_single_column(save):
    assert read(save('#TYPE System.IO.FileInfo\n"Name"\n"a"\n')).columns == {"Name": ["a"]}
    assert "looks like a comment" in refusal(save("name\n----\nAnn\nBob\n\n(2 rows affected)\n"))


@pytest.mark.parametrize("top", [",Order Date,Order Date", "Sum of Amount,Column Labels,"])
def test_a_second_header_of_years_is_no_row(save, top):
    path = save(f"{top}\nRegion,2023,2024\nEast,120,130\nWest,900,800\n")
    assert "line 2 looks like units or names" in refusal(path)
    assert list(read(path, header_row=2).columns) == ["Region", "2023", "2024"]
    assert len(read(save("who,from,to\nAnn,2023,2024\nBob,1990,2001\n")).rows) == 2


@pytest.mark.parametrize(
    ("rows", "line"),
    [(",1,10.5\n,2,20\n,4,5\n*,,35.5\n", 5), (",7,60\na,1,10\nb,2,20\nc,4,30\n", 2)],
)
def test_totals_with_a_star_or_on_top_stop_the_load(save, rows, line):
    assert f"line {line} looks like a row of totals" in refusal(save("k,n,v\n" + rows))


def test_all_is_a_total_only_if_it_adds_up(save):
    assert "line 5 looks like a row of totals" in refusal(save("k,v\na,5\nb,6\nc,7\nAll,18\n"))
    assert len(read(save("k,v\na,5\nb,6\nc,7\nAll,9\n")).rows) == 4


def test_amounts_in_another_currency_than_before_stop_the_load(column, save):
    hints = read(column("$12")).hints
    assert "is in €" in refusal(save("n,v\n1,€12\n"), hints=hints)
    assert "is in €, and earlier files had $" in refusal(column("€12"), hints=hints)
    assert read(column("€12"), hints=hints, columns={"v": "int"}).columns["v"] == [12]
    assert read(column("$13"), hints=hints).columns["v"] == [13]


def test_the_same_files_are_read_alike_the_second_time(save, tmp_path):
    save("id;v\n1;12,5\n", "in/de.csv")
    save("id,v\n2,1.234\n", "in/us.csv")
    first = read(tmp_path / "in/*.csv")
    assert first.columns["v"] == [D("12.5"), D("1.234")]
    assert read(tmp_path / "in/*.csv", hints=first.hints).columns == first.columns
    save('id,v\n1,"12,5"\n', "in/de.csv")
    assert "can be 1.234 or 1234" in refusal(tmp_path / "in/*.csv")


@pytest.mark.parametrize("setting", ["mask", "exclude"])
@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", "id,email,Email\n1,a,b\n"), ("a.json", '[{"id":1,"email":"a"},{"Email":"b"}]')],
)
def test_a_hidden_column_does_not_come_back_under_a_numbered_name(save, setting, name, content):
    path = save(content, name)
    assert "comes twice, and only the first" in refusal(path, **{setting: ["email"]})
    assert len(read(path, **{setting: ["email", "email_2"]}).columns) == 3
    assert "comes twice" in refusal(path, mask=["mail"], rename={"email": "mail"})


def test_a_new_key_in_capitals_does_not_take_a_known_column(save):
    path = save('[{"name": "a"}, {"Name": "b"}]', "a.json")
    assert read(path, known={"name": "text"}).columns["name"] == ["a", None]


def test_a_faulty_row_is_not_quoted_if_a_column_is_private(save):
    rows = "1,tulip\n2,daisy,3\n3,rose\n"
    assert "line 3 has 3 fields" in (message := refusal(save("id,password\n" + rows)))
    assert "daisy" not in message and "daisy" in refusal(save("id,flower\n" + rows))
