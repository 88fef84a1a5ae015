"""What only a live SQL Server can show. Skipped unless one is given."""

import pytest

from freshline.errors import FreshlineError
from tests.load.rig import GIVEN, counts, only

pytestmark = pytest.mark.skipif(not GIVEN, reason="FRESHLINE_TEST_MSSQL_URL is not set")


@only(["mssql"])
@pytest.mark.parametrize("snapshots", ["on", "off"])
def test_live_rowversion_and_datetime2_cursors(rig, snapshots):
    rig.source.run(
        f"alter database current set allow_snapshot_isolation {snapshots}",
        "create table t(id int primary key, c datetime2(7), r rowversion)",
        "insert into t (id, c) values (1, '2026-02-03 04:05:06.7654321'), (2, null)",
    )
    rig.table(mode="upsert", key="id", cursor="r")
    query = "with c as (select id, c from t) select * from c order by id"
    rig.table("scan", from_="src", sql=query, mode="append", cursor="c")
    assert rig.load("scan").record.newest == "2026-02-03 04:05:06.7654321"
    assert [rig.load("scan").updated for _ in range(2)] == [False, False]
    rig.load()
    rig.source.run("update t set c = null where id = 1")
    assert counts(rig.load()) == (0, 1, 0)


@only(["postgres"], ["mssql"])
def test_live_a_varchar_column_that_would_lose_a_letter_stops_the_load(rig):
    rig.numbered(0)
    rig.source.insert("t", [(1, "東京")])
    rig.warehouse.run("create table t(id int, v varchar(max))")
    rig.table()
    with pytest.raises(FreshlineError, match="Column v holds '東京'"):
        rig.load()
    assert rig.warehouse.tables() == {"t", "_freshline_tables"}
