"""Files loaded into real warehouses."""

import csv
import json
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal as D

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from freshline.errors import FreshlineError, Held, RetryableError, Waiting
from freshline.load import plan
from freshline.source.files import inferred
from freshline.source.files import rows as file_rows
from tests.load.rig import counts
from tests.support import shared_data


@pytest.fixture
def parquet(tmp_path):
    def write(name="data.parquet", **columns):
        pyarrow.parquet.write_table(pa.table(columns), tmp_path / name)

    return write


def held(dw, columns="*"):
    return dw.warehouse.rows(f"select {columns} from t order by 1")


def test_every_kind_of_value_arrives(dw, save):
    save(
        "id,code,fee,due,seen,zoned,clock,ok,name\n"
        "1,00417,7000000000.000003,31/01/2026,2026-01-31 10:00,2026-01-31T10:00+01:00,9:30 PM,TRUE,"
        '"6"" pipe\n\tΩμέγα \\ 東京"\n2,,,,,,,,""\n'
    )
    dw.table(file="data.csv")
    dw.load()
    assert held(dw, "id, code, fee, due, seen, clock, ok, name") == [
        (
            *(1, "00417", D("7000000000.000003"), date(2026, 1, 31), datetime(2026, 1, 31, 10)),
            *(time(21, 30), True, '6" pipe\n\tΩμέγα \\ 東京'),
        ),
        (2, *[None] * 6, ""),
    ]
    assert dw.warehouse.value("select min(zoned)::text from t") == "2026-01-31 09:00:00+00"


def test_an_unchanged_file_is_not_parsed_and_a_resaved_one_changes_nothing(dw, save, monkeypatch):
    save("id,fee\n1,2.50\n")
    dw.table(file="data.csv")
    dw.load()
    with monkeypatch.context() as patch:
        patch.delattr(file_rows, "open_files")
        save("id,fee\n1,2.50\n")
        assert not dw.load().updated
    save("Fees\r\n\r\nFEE ;ID\r\n2,5;1\r\n".encode("utf-16"))
    assert not dw.load().updated
    assert "utf-16" in dw.log


def test_a_changed_setting_reads_the_file_again(dw, save):
    save("id,due\n1,01/02/2026\n")
    for order, due in (("dmy", date(2026, 2, 1)), ("mdy", date(2026, 1, 2))):
        dw.table(file="data.csv", date_order=order)
        dw.load()
        assert held(dw) == [(1, due)]


@pytest.mark.parametrize("content", ["", "id,fee\n", "id,fee\n1,n/a\n", "id,fee\n007,1\n"])
def test_an_empty_file_or_a_change_of_type_is_held(dw, save, content):
    save("id,fee\n1,2.50\n")
    dw.table(file="data.csv")
    dw.load()
    save(content)
    with pytest.raises(Held):
        dw.load()
    assert held(dw) == [(1, 2.5)]


def test_a_type_widens_and_says_so(dw, save):
    save("id,fee\n1,2\n")
    dw.table(file="data.csv")
    dw.load()
    save("id,fee\n1,2.125\n")
    assert dw.load().schema_changes == ("Changed column fee from bigint to decimal(22,3).",)
    assert held(dw) == [(1, 2.125)]


def test_a_column_loaded_as_text_can_be_given_its_type(dw, save):
    save("id,fee\n1,2.5\n2,3\n3,n/a\n")
    dw.table(file="data.csv")
    dw.load()
    assert "'n/a' in column fee" in dw.warnings
    dw.table(file="data.csv", null_values="n/a", columns={"fee": "decimal(9,2)"})
    dw.load()
    assert held(dw) == [(1, 2.5), (2, 3), (3, None)]


def test_a_first_file_that_is_missing_or_blank_is_waited_for(dw, save):
    dw.table(file="data.csv")
    with pytest.raises(Waiting, match="is not there"):
        dw.load()
    save("")
    with pytest.raises(Waiting, match="is empty"):
        dw.load()


def test_a_file_that_changes_during_the_read_is_not_published(dw, save, monkeypatch):
    def reading_while_it_grows(*arguments, original=inferred.read_delimited):
        grid = original(*arguments)
        save("id\n1\n2\n")
        return grid

    save("id\n1\n")
    dw.table(file="data.csv")
    monkeypatch.setattr(inferred, "read_delimited", reading_while_it_grows)
    with pytest.raises(RetryableError, match="changed while it was being read"):
        dw.load()
    assert "t" not in dw.warehouse.tables()
    assert dw.load().rows_added == 2


def test_upsert_keeps_the_newest_version_from_any_file(dw, save):
    save("id,day,state\n5,2026-03-09,shipped\n7,2026-03-02,paid\n7,2026-03-01,open\n", "in/mon.csv")
    dw.table(file="in/*.csv", mode="upsert", key="id", cursor="day")
    dw.load()
    save("ID;Day;State\n5;02.03.2026;packed\n6;02.03.2026;new\n", "in/tue.csv")
    assert counts(dw.load()) == (1, 0, 0)
    assert held(dw, "id, state") == [(5, "shipped"), (6, "new"), (7, "paid")]
    assert "mon.csv" not in dw.log


@pytest.mark.parametrize(
    ("settings", "ids"),
    [
        ({"mode": "full"}, [2, 3]),
        ({"mode": "append"}, [1, 2, 3]),
        ({"mode": "archive"}, [1, 2, 3]),
        ({"mode": "archive", "key": "id"}, [1, 2, 3]),
        ({"mode": "window", "keep": "10d", "ready": {"newest_within": "10d"}}, [3]),
    ],
)
def test_each_mode_follows_a_replaced_file(dw, save, settings, ids):
    save("id,day\n1,2026-06-09\n2,2026-05-01\n")
    dw.table(file="data.csv", cursor="day", **settings)
    dw.load()
    save("id,day\n2,2026-05-01\n3,2026-06-14\n")
    dw.load()
    assert dw.ids() == ids
    assert not dw.load(full=True, accept=True).rows_added


def test_where_may_name_a_column_that_is_not_loaded(dw, save, small_blocks):
    save("id,Net Fee,due\n" + "".join(f"{n},{n % 100 or ''},1/2/2026\n" for n in range(400)))
    dw.table(file="data.csv", columns=["id"], where='"Net Fee" > 98 -- dear')
    assert "Would read all 4 rows" in dw.preview()
    dw.load()
    assert held(dw) == [(99,), (199,), (299,), (399,)]
    dw.table(file="data.csv", columns=["id"], where="price > 1")
    with pytest.raises(FreshlineError, match="price"):
        dw.load()


def test_the_plan_shows_how_a_file_is_read(dw, save):
    save("id;fee\n1;2,5\n")
    dw.table(file="data.csv")
    plan = dw.preview()
    assert "separated by semicolons, header on line 1; numbers with a decimal comma in fee" in plan
    assert "id bigint, fee decimal(18,1)" in plan


def test_declared_types_that_the_loader_checks(dw, save):
    tag = uuid.UUID(int=7)
    save(f'id,tag,doc,ratio,seen\n1,{tag},"{{""n"": 1}}","0,5",2026-01-31 10:00:00.5\n')
    types = {"tag": "uuid", "doc": "json", "ratio": "real"}
    dw.table(file="data.csv", columns=types | {"seen": "timestamp(0)"})
    with pytest.raises(FreshlineError, match="seen"):
        dw.load()
    dw.table(file="data.csv", columns=types)
    dw.load()
    assert held(dw, "tag, doc::text, ratio") == [(tag, '{"n": 1}', 0.5)]


@pytest.mark.parametrize("name", ["issues", "reservations"])
def test_the_librarieswest_files(dw, name):
    path = shared_data("csv", f"librarieswest_{name}_summary.csv")
    with path.open(encoding="utf-8", newline="") as file:
        _, *wanted = csv.reader(file)
    dw.table(file=str(path))
    dw.load()
    loaded = [["" if value is None else str(value) for value in row] for row in held(dw)]
    assert sorted(loaded) == sorted(wanted)
    assert dw.warehouse.types("t")[name] == "bigint"


def test_parquet_numbers_keep_every_digit(dw, parquet):
    wide = D("8" * 50 + ".0000000001")
    fees = [D("7000000000.000003"), D("-0.000009")]
    parquet(
        id=pa.array([255, None], pa.uint8()),
        big=pa.array([2**64 - 1, 0], pa.uint64()),
        fee=pa.array(fees, pa.decimal128(18, 6)),
        roomy=pa.array(fees, pa.decimal256(76, 6)),
        wide=pa.array([wide, D("1e-10")], pa.decimal256(60, 10)),
    )
    dw.table(file="data.parquet")
    dw.load()
    assert held(dw, "id, big, fee, roomy, wide::text") == [
        (255, 2**64 - 1, fees[0], fees[0], str(wide)),
        (None, 0, fees[1], fees[1], "0.0000000001"),
    ]


def test_parquet_times_keep_their_nanoseconds(dw, parquet):
    parquet(
        usual=pa.array([1_000], pa.timestamp("ns")),
        fine=pa.array([1_001], pa.timestamp("ns")),
        zoned=pa.array([datetime(2026, 1, 1, tzinfo=UTC)], pa.timestamp("ms", "Asia/Tokyo")),
        fine_zoned=pa.array([1_001], pa.timestamp("ns", "UTC")),
        clock=pa.array([1_001], pa.time64("ns")),
        took=pa.array([timedelta(hours=30, milliseconds=1)], pa.duration("ms")),
    )
    dw.table(file="data.parquet", where="usual is not null")
    dw.load()
    usual, fine, zoned, fine_zoned, clock, took = held(
        dw, "usual, fine::text, zoned::text, fine_zoned, clock, took"
    )[0]
    assert (usual, took) == (datetime(1970, 1, 1, 0, 0, 0, 1), timedelta(hours=30, milliseconds=1))
    assert (fine, zoned) == ("1970-01-01 00:00:00.000001001", "2026-01-01 00:00:00+00")
    assert fine_zoned.startswith(fine)
    assert clock == "00:00:00.000001001"


def test_spark_s_older_timestamps_neither_wrap_nor_round(dw, tmp_path):
    def write(**columns):
        path = tmp_path / "data.parquet"
        pyarrow.parquet.write_table(pa.table(columns), path, use_deprecated_int96_timestamps=True)

    far, fine = [datetime(9999, 12, 31)], pa.array([1_001], pa.timestamp("ns"))
    dw.table(file="data.parquet")
    write(far=far, fine=fine)
    with pytest.raises(FreshlineError, match="nanoseconds"):
        dw.load()
    write(far=far)
    dw.load()
    assert held(dw) == [tuple(far)]
    write(fine=fine)
    dw.load(accept=True)
    assert held(dw, "fine::text") == [("1970-01-01 00:00:00.000001001",)]


def test_parquet_s_other_types(dw, parquet):
    tag = uuid.UUID(int=9)
    record = {"n": D("0.12345678901234567890123"), "tags": ['a"\n', None], "day": date(2026, 1, 2)}
    parquet(
        id=[1, 2, 3],
        record=[record, None, {"tags": []}],
        lookup=pa.array([[(1, b"\xff")], None, []], pa.map_(pa.int32(), pa.binary())),
        grid=[[[1.5], [float("nan")]], None, [None]],
        tag=pa.array([tag.bytes, None, None], pa.uuid()),
        **{"record.n": pa.array(["x", None, ""]).dictionary_encode()},
        raw=[b"\\\x00", None, b""],
        nothing=[None] * 3,
    )
    dw.table(file="data.parquet")
    dw.load()
    nested = [
        [text and json.loads(text, parse_float=D) for text in row[1:]]
        for row in held(dw, "id, record::text, lookup::text, grid::text")
    ]
    assert nested == [
        [record | {"day": "2026-01-02"}, {"1": "ff"}, [[1.5], ["nan"]]],
        [None, None, None],
        [{"n": None, "tags": [], "day": None}, {}, [None]],
    ]
    assert held(dw, 'id, tag, "record.n", raw, "nothing"')[0] == (1, tag, "x", b"\\\x00", None)


def test_parquet_files_are_matched_by_name_and_widened(dw, parquet, save):
    parquet("1.parquet", id=pa.array([1], pa.int32()), fee=[2**62])
    parquet("2.parquet", FEE=[D("0.25")], id=[2], note=["x"])
    dw.table(file="*.parquet")
    dw.load()
    assert held(dw) == [(1, 2**62, None), (2, 0.25, "x")]
    parquet("3.parquet", id=[3], fee=[0.5])
    with pytest.raises(FreshlineError, match=r"Column fee is .* but double in 3\.parquet"):
        dw.load()
    save(b"PAR1\x15 cut short", "3.parquet")
    with pytest.raises(FreshlineError, match=r"3\.parquet cannot be read as Parquet"):
        dw.load()


def test_damage_inside_a_parquet_file_is_named(dw, parquet, tmp_path):
    parquet(id=list(range(5000)))
    content = bytearray((tmp_path / "data.parquet").read_bytes())
    content[5:40] = bytes(35)
    (tmp_path / "data.parquet").write_bytes(content)
    dw.table(file="data.parquet")
    with pytest.raises(FreshlineError, match=r"data\.parquet cannot be read as Parquet"):
        dw.load()


def test_a_large_file_saved_anew_with_the_same_rows_is_unchanged(dw, save, monkeypatch):
    monkeypatch.setattr(plan, "LARGE_TABLE_ROWS", 10)
    lines = [f"{n},{n}.5,{n % 2 == 0},2026-01-{n:02},{'ab' * (n % 3)}" for n in range(1, 30)]
    header = "id,fee,ok,due,name"
    save("\n".join([header, *lines]))
    dw.table(file="data.csv")
    dw.table("sorted", sql="select id from t order by id")
    dw.load(), dw.load("sorted")
    save("\r\n".join(["Exported today", header, *reversed(lines)]).replace(",", ";"))
    assert not dw.load().updated
    # An edit that keeps every total.
    save("\n".join([header, *lines]).replace("ab", "ba"))
    assert dw.load().updated
    assert dw.warehouse.value("select max(name) from t") == "baba"
    assert not dw.load("sorted").updated
    save("\n".join([header, *lines]).replace("ab", "cd"))
    assert dw.load().updated
    assert "Starting again" not in dw.log


def test_far_and_zoned_times_inside_a_parquet_struct(dw, parquet):
    members = {
        "far": pa.array([1608822900000000, None], pa.timestamp("ms")),
        "day": pa.array([146097 * 100, 0], pa.date32()),
        # A zone that no system knows, as none is known to some versions of Windows.
        "zoned": pa.array([0, None], pa.timestamp("ms", "Nowhere/Else")),
    }
    parquet(id=[1, 2], record=pa.StructArray.from_arrays(members.values(), list(members)))
    dw.table(file="data.parquet")
    dw.load()
    assert [json.loads(text) for _, text in held(dw, "id, record::text")] == [
        {
            "far": "52951-07-27 10:00:00.000",
            "day": "41970-01-01",
            "zoned": "1970-01-01 00:00:00.000Z",
        },
        {"far": None, "day": "1970-01-01", "zoned": None},
    ]


def test_a_workbook_s_durations_arrive_as_intervals(dw, tmp_path):
    spans = [timedelta(hours=-6), timedelta(hours=36, seconds=1.5)]
    book = openpyxl.Workbook()
    for row in [["took"], *zip(spans)]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    dw.table(file="book.xlsx")
    dw.load()
    assert held(dw) == list(zip(spans))
