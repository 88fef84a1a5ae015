"""JSON and JSON Lines."""

import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal as D

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshline.errors import FreshlineError, Held, Waiting
from freshline.source.files import json_text
from freshline.source.files.json_lines import cut_into_columns
from tests.files.reading import read, refusal
from tests.load.rig import counts

TWO = [(1, "é"), (2, "b")]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def column(save, *values, **options):
    found = read(save("".join(f'{{"v": {v}}}\n' for v in values), "a.jsonl"), **options)
    return found.types["v"], found.columns["v"]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.json", '[{"id":1,"n":"é"},\n {"n":"b","id":2}]', {}),
        ("a.json", '{"id":1,"n":"é"}\r\n\r\n{"id":2,"n":"b"}', {}),
        ("a.NDJSON", '\ufeff{"id":1,"n":"\\u00e9"}\n{"id":2,"n":"b"}\n', {}),
        ("a.json", '[{"id":1,"n":"é"},{"id":2,"n":"b"}]'.encode("utf-16"), {}),
        ("export", ' [ {"id":1,"n":"é"},{"id":2,"n":"b"}]', {}),
        ("a.gz", gzip.compress('{"id":1,"n":"é"}\n{"id":2,"n":"b"}'.encode()), {}),
        ("a.jsonl.gz", gzip.compress('{"id":1,"n":"é"}\n{"id":2,"n":"b"}'.encode()), {}),
        (
            "a.json",
            '{"x":[{"id":9}],"d":{"a.b":[{"id":1,"n":"é"},{"id":2,"n":"b"}],"z":1},"y":{}}',
            {"rows": "d.a.b"},
        ),
        ("a.jsonl", '{"d":[{"id":1,"n":"é"}]}\n{"d":[]}\n{"d":[{"id":2,"n":"b"}]}', {"rows": "d"}),
    ],
)
def test_layouts(save, name, content, options):
    assert read(save(content, name), **options).rows == TWO


@pytest.mark.parametrize(
    ("values", "type_", "expected"),
    [
        (["9007199254740993", "null", "-1"], "bigint", [9007199254740993, None, -1]),
        (["18446744073709551615"], "decimal(38,0)", [D("18446744073709551615")]),
        (["0.12345678901234567891", "3"], "decimal(38,20)", [D("0.12345678901234567891"), 3]),
        (["1.10", "1.1", "12E3", "1e-2"], "decimal(18,2)", [D("1.1"), D("1.1"), 12000, D("0.01")]),
        (["1e300", "0.1", "-Infinity"], "double", [1e300, 0.1, float("-inf")]),
        (["1e300", "9007199254740993"], "text", ["1e300", "9007199254740993"]),
        (["1" * 50, "1e9999"], "text", ["1" * 50, "1e9999"]),
        (["true", "null", "false"], "boolean", [True, None, False]),
        (['"12"', '""', '"NULL"', '" a "'], "text", ["12", "", "NULL", " a "]),
        (['"true"'], "text", ["true"]),
        (['"01/02/2026"'], "text", ["01/02/2026"]),
        (['"2026-02-30"'], "text", ["2026-02-30"]),
        (['"2026-01-31"', "null"], "date", [date(2026, 1, 31), None]),
        (
            ['"2026-01-31"', '"2026-01-31T10:00:00.1230000"'],
            "timestamp",
            [datetime(2026, 1, 31), datetime(2026, 1, 31, 10, 0, 0, 123000)],
        ),
        (['"2026-01-31T10:00:00+01:00"'], "timestamptz", [datetime(2026, 1, 31, 9, tzinfo=UTC)]),
        (
            ['"2026-01-31T10:00Z"', '"2026-01-31T10:00"'],
            "text",
            ["2026-01-31T10:00Z", "2026-01-31T10:00"],
        ),
        (["1.50", '"a"', "true"], "text", ["1.50", "a", "true"]),
        (
            ['{"a": [1.10, 1e400, null, NaN], "é": "\\""}', '"1"', "1", "null", "[]"],
            "json",
            ['{"a":[1.10,1e400,null,"NaN"],"é":"\\""}', '"1"', "1", None, "[]"],
        ),
    ],
)
@pytest.mark.parametrize("batch", [1, 100])
def test_values_are_exact(save, monkeypatch, batch, values, type_, expected):
    monkeypatch.setattr(json_text, "_BATCH_RECORDS", batch)
    if batch == 1:
        monkeypatch.setattr(json_text, "cut_into_columns", lambda *_: None)
    assert column(save, *values) == (type_, expected)


def test_declared_and_known_types(save):
    money = {"columns": {"v": "decimal(10,2)"}}
    assert column(save, '"12.50"', "3", '""', **money)[1] == [D("12.5"), 3, None]
    day = {"columns": {"v": "date"}, "date_order": "dmy"}
    assert column(save, '"01/02/2026"', **day)[1] == [date(2026, 2, 1)]
    assert column(save, '"2026-01-31"', columns={"v": "text"})[1] == ["2026-01-31"]
    assert column(save, '"n/a"', "4", null_values="n/a") == ("bigint", [None, 4])
    assert column(save, "4", known={"v": "decimal(18,2)"}) == ("decimal(18,2)", [4])
    assert column(save, '"a"', known={"v": "json"}) == ("json", ['"a"'])
    with pytest.raises(FreshlineError, match=r"record 2: '1\.255' in column v cannot be read as"):
        column(save, "1", "1.255", **money)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('{"a":1}\n{"a":2,}\n', {}, "line 2 cannot be read as JSON"),
        ('{"a":1}\n{"a":"x', {}, "line 2 cannot be read as JSON: it ends too soon"),
        ('[{"a":1}', {}, "it ends too soon"),
        ('[{"a":1},', {}, "it ends too soon"),
        ('{"d":[{"a":1}]', {"rows": "d"}, "it ends too soon"),
        ('[{"a":1} {"a":2}]', {}, "expecting ',' or ']'"),
        ('{"a":1,"a":2}', {}, "the name 'a' has two values"),
        ('{"d":[],"d":[{"a":1}]}', {"rows": "d"}, "the name 'd' comes twice"),
        ('[{"a":1},7]', {}, "record 2 is not an object"),
        ('{"n":2,"r":{"data":[{"a":1}]}}', {}, "set rows: r.data"),
        ('{"data":[{"a":1}]}', {"rows": "date"}, "Did you mean 'data'?"),
        ('{"data":null}', {"rows": "data"}, "no list is there"),
        ('{"a":"\\ud800"}', {}, "record 1: the value in column a has half a character"),
        ('{"a":' + '{"a":' * 300 + "1" + "}" * 301, {}, "nested over 200 deep"),
        ('{"a":' + "[" * 100_000, {}, "nested over 200 deep"),
        (lines(*({f"k{n}": 1} for n in range(2001))), {}, "over 2,000 different fields"),
        ('{"a":1}', {"header_row": 2}, "header_row does not apply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(save, content, options, message):
    assert message in refusal(save(content, "a.json"), **options)


def test_an_object_can_be_the_row_and_a_faulty_field_can_be_left_out(save):
    path = save('{"a":"\\ud800","d":[{"x":1}]}', "a.json")
    assert read(path, rows=".", exclude="a").columns["d"] == ['[{"x":1}]']


def test_a_long_record_is_refused_but_a_long_list_is_not(save, small_blocks, monkeypatch):
    monkeypatch.setattr(json_text, "MAX_RECORD_CHARACTERS", 1000)
    many = [{"id": n} for n in range(2000)]
    path = save(json.dumps({"other": many, "data": many}), "a.json")
    assert "name that list" in refusal(path)
    assert read(path, rows="data").columns["id"] == list(range(2000))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e300, 1e300),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(VALUES, max_size=4), VALUES, st.integers(1, 40), st.sampled_from([None, 1]))
def test_where_the_pieces_end_makes_no_difference(items, other, step, indent):
    data = json.dumps({"a": other, "d": items, "z": other}, indent=indent, ensure_ascii=False)
    pieces = [data.encode()[n : n + step] for n in range(0, len(data.encode()), step)]
    found = [item for batch in json_text.records(pieces, "a", "d") for item in batch]
    assert json_text.spelled(found) == json.dumps(items, separators=(",", ":"), ensure_ascii=False)


GOOD = [
    "1",
    "-0.50",
    "1E3",
    "null",
    "true",
    '"a"',
    '""',
    r'"é\n"',
    '"x,"',
    '"x, "',
    '"::1"',
    '": "',
    r'"\\"',
    r'"\",\"b\":1"',
]
BAD = ["01", "1.", '"', '"a"b"', '"\t"', r'"\"', r'"\,"', r'"\ud800"', '1,"a":2', "1}", "", ',"']
BAD += ['":', '"a":1', "-", "1-", ".5", "--1", "1.2.3", " "]
FLAT = st.sampled_from([*GOOD, *GOOD, *BAD, "[1]"])


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(FLAT, FLAT), min_size=1, max_size=2), st.booleans(), st.booleans())
def test_cutting_lines_into_columns_agrees_with_the_parser(pairs, is_spaced, is_windows):
    space, end = " " * is_spaced, "\r\n" if is_windows else "\n"
    text = "".join(f'{{"a":{space}{a},{space}"b":{space}{b}}}{end}' for a, b in pairs)
    if cut := cut_into_columns(text, ["a", "b"]):
        parsed = [json_text.parse(line.encode(), "a") for line in text.splitlines()]
        for name, (cells, kinds) in cut.fields.items():
            values = [record[name] for record in parsed]
            assert kinds == set(map(type, values)) - {type(None)}
            assert cells.text.to_pylist() == ["true" if v is True else v for v in values]


@pytest.mark.parametrize("space", ["", " "])
@pytest.mark.parametrize("value", GOOD)
def test_any_flat_value_is_cut(value, space):
    text = f'{{"a":{space}{value},{space}"b":{space}{value}}}\n' * 3
    assert cut_into_columns(text, ["a", "b"]).rows == 3


def test_lines_that_are_alike_are_cut_and_the_others_parsed(save, small_blocks):
    records = [{"id": n, "note": None if n % 3 else f'é "{n}"\n'} for n in range(300)]
    records[150] = {"note": 'a, "id": 7', "id": 150}
    text = lines(*records)
    assert cut_into_columns(lines(*records[:150]), ["id", "note"]).rows == 150
    assert read(save(text, "a.jsonl")).rows == [(r["id"], r["note"]) for r in records]
    assert "line 301 cannot be read" in refusal(save(text + '{"id": 01, "note": ""}\n', "a.jsonl"))


def test_a_load_and_fields_that_come_and_go(dw, save):
    dw.table(file="*.jsonl", mode="append", cursor="at")
    save("\n", "1.jsonl")
    with pytest.raises(Waiting, match="no records"):
        dw.load()
    day = {"at": "2026-01-01T10:00:00Z"}
    first = lines({"id": 1, "tags": {"a": [1]}, **day}, {"id": 2, **day})
    save(first.rstrip(), "1.jsonl")
    assert counts(dw.load()) == (2, 0, 0)
    save(first + lines({"id": 2, **day}), "1.jsonl")
    assert counts(dw.load()) == (1, 0, 0)
    save(lines({"id": 3, **day}), "2.jsonl")
    assert counts(dw.load()) == (1, 0, 0)
    assert dw.warehouse.column("select tags->'a'->>0 from t order by id") == ["1", *[None] * 3]
    save(lines({"number": 4, **day}), "3.jsonl")
    with pytest.raises(Held, match="id"):
        dw.load()
