"""SQL Server as a source, against the stand-in for its driver."""

import re
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from freshline.columns import Column, parse_type
from freshline.databases.mssql.dialect import SqlServerDialect
from freshline.databases.mssql.types import column_type
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, RetryableError
from freshline.source.filters import Side
from freshline.source.ranges import InRanges, Split
from tests.load import mssql_stand_in
from tests.load.test_mssql import DESCRIBE, out_of, server, session  # noqa: F401
from tests.load.value_cases import GUID, WAREHOUSES

# ruff: noqa: F811


@pytest.mark.parametrize("warehouse", list(WAREHOUSES)[:3])
@pytest.mark.parametrize("snapshots", [1, 0])
def test_a_cursor_of_seven_digits_arrives_whole_and_a_rerun_is_no_change(
    server, out_of, warehouse, snapshots
):
    declared = {
        "id": "tinyint",
        "c": "datetime2(7)",
        "z": "datetimeoffset(7)",
        "g": "uniqueidentifier",
        "m": "money",
    }
    time = "2026-02-03 04:05:06.7654321"
    # In the Arrow types that the driver's own tests expect of it.
    given = [
        pa.array([255], pa.uint8()),
        *(pa.array([text], pa.large_string()) for text in (time, f"{time}+00", GUID.upper())),
        pa.array([Decimal("1.2345")], pa.decimal128(19, 4)),
    ]
    rig = out_of(warehouse, declared, pa.table(given, list(declared)))
    server.snapshots = snapshots
    server.answers[r"datepart\(nanosecond"] = lambda sql: [(100, 0) * sql.string.count("datepart")]
    rig.table(mode="archive", key="id", cursor="c")
    assert rig.load().record.newest == time
    assert [rig.load().rows_read, rig.load(full=True).updated] == [0, False]
    stored = rig.warehouse.declared("t")
    texts = ", ".join(rig.warehouse.text(name, stored[name]) for name in declared)
    assert rig.warehouse.rows(f"select {texts} from t") == [
        ("255", time, f"{time}+00", GUID, "1.2345")
    ]
    assert bool(server.sent("level snapshot; begin")) == bool(snapshots)


@pytest.mark.parametrize(
    ("declared", "values", "newest"),
    [
        ("timestamp", pa.array([2001]), "2001"),
        ("date", pa.array([date(2026, 6, 1)]), "2026-06-01"),
        ("datetime", pa.array([datetime(2026, 6, 1, 0, 0, 0, 3000)]), "2026-06-01 00:00:00.003"),
        ("datetimeoffset(3)", pa.array([datetime(2026, 6, 1)]), "2026-06-01 00:00:00+00"),
        ("float", pa.array([2.5]), "2.5"),
    ],
)
def test_each_kind_of_cursor_is_read_by_ranges_in_tsql(server, out_of, declared, values, newest):
    rig = out_of("duckdb", {"id": "int", "c": declared}, pa.table({"id": [1], "c": values}))
    server.answers[r"^with c .*select top \(1\) \*"] = [(1,)]
    query = "with c as (select * from t) select * from c order by id"
    rig.table(from_="src", sql=query, mode="append", cursor="c", ready={"sql": query})
    assert rig.load().record.newest == newest
    server.answers[r"select top \(\d+\) case"] = [(0, 1, Decimal(6))]
    assert rig.load().rows_read == 1
    assert re.search(r"where \(.*\[c\]\)? < ", server.sent(r"select \[id\]")[-1])


@pytest.mark.parametrize("declared", ["uniqueidentifier", "nvarchar(9)"])
def test_scattered_keys_are_summarized_in_tsql(server, out_of, declared):
    rig = out_of("duckdb", {"id": declared}, pa.table({"id": [GUID]}))
    server.answers["is_primary_key"] = [(1, "id")]
    rig.table()
    assert rig.load().rows_added == 1
    assert server.sent(r"convert\(binary\(4\), .* count_big\(\*\), sum.* group by")


@pytest.mark.parametrize("of_type", ["text", "bigint", "timestamp"])
def test_many_ranges_are_neither_an_in_list_nor_one_long_expression(of_type):
    column = Column("id", parse_type(of_type))
    side = Side(SqlServerDialect(), lambda _: column)
    condition = InRanges(Split(column, 16), range(0, 6000, 2)).sql(side)
    mssql_stand_in.check(f"select 1 from t where {condition}")
    assert "in (select n from (values (0), (2), " in condition


def test_a_query_with_a_time_keeps_its_backslashes_and_letters(server, session):
    server.answers = {
        DESCRIBE: [("at", "time(0)", None), ("name", "varchar(9)", None)],
        "with result sets": pa.table({"c0": ["01:02:03"], "c1": ["Ω"]}),
    }
    query = "select at, name -- see C:\\notes\\\nfrom t"
    with session.query(query) as reader:
        assert reader.read_all()["name"].to_pylist() == ["Ω"]
    assert server.statements[-1].endswith(
        f"0x{query.encode('utf-16-le').hex()});"
        " exec (@query) with result sets ((c0 varchar(16), c1 nvarchar(9)))"
    )


@pytest.mark.parametrize("declared", ["hierarchyid", "Point"])
def test_a_clr_type_is_never_read_as_if_its_bytes_were_text(server, session, declared):
    column = Column("v", column_type(declared))
    assert session.dialect.plain(column) == "convert(nvarchar(max), [v])"
    server.answers = {DESCRIBE: [("v", declared, None)], "^select v": pa.table({"v": [b"X"]})}
    with (
        pytest.raises(FreshlineError, match=f"v is a {declared}"),
        session.query("select v from t"),
    ):
        pass


@pytest.mark.parametrize(
    ("declared", "grouped"),
    [
        ("ntext", "convert(nvarchar(max), [k])"),
        ("xml", "convert(nvarchar(max), [k])"),
        ("image", "convert(varbinary(max), [k])"),
        ("geography", "convert(varbinary(max), [k])"),
        ("varchar(9)", "[k]"),
    ],
)
def test_keys_are_grouped_in_a_type_that_compares(declared, grouped):
    dialect, key = SqlServerDialect(), [Column("k", column_type(declared))]
    assert dialect.grouping(key) == f"{grouped}, {dialect.digest(key)}"


def test_the_end_of_a_range_is_not_rounded_to_a_real():
    condition = SqlServerDialect().compare(Column("c", column_type("real")), "<", 2**24 + 1)
    assert condition == "[c] < convert(float, 16777217)"


def test_a_read_that_the_driver_cannot_cancel_fails_at_its_next_batch(server, session):
    server.answers = {DESCRIBE: [("id", "int", None)], "^select id": pa.table({"id": range(99)})}
    deadline = Deadline()
    with deadline.interrupting(session.interrupt), session.query("select id from t") as reader:
        deadline.cancel()
        with pytest.raises(RetryableError, match="interrupted"):
            reader.read_all()
    with pytest.raises(RetryableError, match="interrupted"):
        session.commit()


def test_a_decimal_too_fine_for_mariadb_arrives_whole(out_of):
    fine = "0." + "1234567" * 5
    rows = pa.table({"id": [1], "v": pa.array([Decimal(fine)], pa.decimal128(38, 35))})
    rig = out_of("mariadb", {"id": "int", "v": "decimal(38,35)"}, rows)
    rig.table()
    rig.load()
    assert rig.warehouse.column("select v from t") == [fine]


def test_a_sql_variant_is_refused_by_name(out_of):
    rig = out_of("duckdb", {"id": "int", "v": "sql_variant"}, pa.table({"id": [1]}))
    rig.table()
    with pytest.raises(FreshlineError, match="Column v is a sql_variant"):
        rig.load()
    rig.table(exclude="v")
    assert rig.load().rows_added == 1
