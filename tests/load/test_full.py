"""Mode full, its guards and its checks."""

import pytest

from freshline.errors import FreshlineError, Held
from freshline.load import plan
from tests.load.rig import counts, only
from tests.servers import MYSQLD

on_each_warehouse = only(["sqlite"])


def test_mirrors_inserts_edits_and_deletes_reading_little(rig):
    rig.numbered(5000)
    rig.table()
    first = rig.load()
    assert (first.updated, first.rows_read, first.message) == (True, 5000, "Loaded 5,000 rows.")
    second = rig.load()
    assert (second.updated, second.rows_read) == (False, 0)
    assert second.record.version == first.record.version

    rig.source.run(
        "update t set v = 'edited' where id = 77",
        "delete from t where id in (1, 4000)",
        "insert into t values (-5, null), (9000, '')",
    )
    third = rig.load()
    assert counts(third) == (2, 1, 2)
    assert third.rows_read < 100
    assert third.record.version != first.record.version
    everything = "select * from t order by id"
    assert rig.warehouse.rows(everything) == rig.source.rows(everything)
    assert rig.warehouse.tables() == {"t", "_freshline_tables"}


def test_rewriting_rows_with_the_same_values_is_no_change(rig):
    rig.numbered(30)
    rig.table()
    rig.load()
    rig.source.run("update t set v = v")
    assert not rig.load().updated
    forced = rig.load(full=True)
    assert (forced.updated, forced.rows_read) == (False, 30)


def test_identical_rows_are_counted(rig):
    rig.source.run("create table t(v varchar(5))")
    rig.source.insert("t", [("a",), ("a",), ("a",), (None,), ("",)])
    rig.table()
    rig.load()
    rig.source.run("delete from t where v = 'a'")
    rig.source.insert("t", [("a",), ("a",), (None,)])
    assert counts(rig.load()) == (1, 0, 1)
    assert sorted(rig.warehouse.column("select v from t"), key=repr) == ["", "a", "a", None, None]


def test_a_column_may_have_the_name_of_a_rows_address(rig):
    rig.source.run('create table t(id int primary key, "RowId" int)')
    rig.source.insert("t", [(n, n % 2) for n in range(20)])
    rig.table()
    rig.load()
    rig.source.run("update t set id = 99 where id = 3")
    assert counts(rig.load()) == (1, 0, 1)
    assert rig.verify().ok


def test_edits_in_hundreds_of_ranges_that_lie_apart(rig):
    rig.numbered(6000)
    rig.table(monitor="off")
    rig.load()
    rig.source.run("update t set v = 'new' where id % 40 = 0", "delete from t where id % 80 = 20")
    result = rig.load()
    assert counts(result) == (0, 150, 75)
    assert result.rows_read < 3000
    assert rig.verify().ok


def test_a_mostly_changed_large_table_is_rewritten(rig, monkeypatch):
    monkeypatch.setattr(plan, "LARGE_TABLE_ROWS", 100)
    rig.numbered(1000)
    rig.table(monitor={"ignore": "v"})
    rig.load()
    rig.source.run("update t set v = 'new' where id > 300")
    assert rig.load().message == "Loaded 1,000 rows."
    assert "rewritten" in rig.log
    assert rig.warehouse.value("select count(*) from t where v = 'new'") == 700
    assert rig.load().rows_read == 0


def test_a_large_table_refilled_with_the_same_rows_is_unchanged(rig, monkeypatch):
    monkeypatch.setattr(plan, "LARGE_TABLE_ROWS", 100)
    rig.numbered(1000)
    rig.table()
    rig.table("q", from_="src", sql="select * from t")
    rig.load(), rig.load("q")
    rig.source.run("drop table t")
    rig.numbered(1000)
    assert not any(rig.load(name, full=full).updated for name in "tq" for full in (False, True))
    rig.source.run("update t set v = case when id = 500 then 'new' else v end")
    assert all(rig.load(name).updated and rig.verify(name).ok for name in "tq")


@only(["postgres"], ["duckdb"])
def test_a_key_with_a_crowded_corner_gives_way_to_an_even_column(rig):
    rig.source.run(
        "create table t as select case when g <= 4000 then g else g::bigint * 1000003 end as id,"
        " g as place, 0 as v from generate_series(1, 10000) g",
        "alter table t add primary key (id)",
    )
    rig.table()
    rig.load()
    rig.source.run("update t set v = 1 where id = 7")
    assert 0 < rig.load().rows_read < 100


@only(["sqlite"], ["duckdb"])
def test_a_sorted_query_keeps_its_order_when_a_row_changes(rig):
    rig.numbered(5)
    rig.table()
    rig.table("sorted", sql="select * from t order by id desc")
    rig.load(), rig.load("sorted")
    rig.source.run("update t set v = 'new' where id = 4")
    rig.load()
    assert counts(rig.load("sorted")) == (1, 0, 1)
    assert rig.warehouse.column("select id from sorted") == [5, 4, 3, 2, 1]


def test_views_queries_filters_and_chosen_columns(rig):
    rig.numbered(10)
    rig.source.run("create view odd as select id, v from t where id % 2 = 1")
    rig.table("odd", where="id > 3 -- not the first", columns=["ID"])
    rig.table("q", from_="src", sql="select id, v from t where v like 'v1%'; -- two rows")
    rig.table("t", exclude="v")
    for name in rig.tables:
        rig.load(name)
    assert rig.warehouse.rows("select * from odd order by 1") == [(5,), (7,), (9,)]
    assert rig.ids("q") == [1, 10]
    assert list(rig.warehouse.types("t")) == ["id"]
    assert not any(rig.load(name).updated for name in rig.tables)
    rig.source.run("update t set v = 'v1!' where id = 5")
    assert [rig.load(name).updated for name in rig.tables] == [False, True, False]


@pytest.mark.parametrize("key_type", ["varchar(40)", "uuid"])
def test_scattered_keys_are_split_too(rig, key_type):
    import random
    import uuid

    keys = [uuid.UUID(int=random.Random(n).getrandbits(128), version=4) for n in range(3000)]
    keys += [uuid.UUID(int=0), uuid.UUID(int=2**128 - 1)]
    rig.source.run(f"create table t(k {key_type} primary key, v varchar(9))")
    rig.source.insert("t", [(key, "old") for key in keys])
    rig.table()
    rig.load()
    edited = ", ".join(f"'{key}'" for key in keys[-5:])
    rig.source.run(f"update t set v = 'new' where k in ({edited})")
    result = rig.load()
    assert counts(result) == (0, 5, 0)
    # MySQL has no uuid, and from version 9.6 on no md5 by which to split text.
    assert result.rows_read < 200 or (MYSQLD and rig.source.engine == "mariadb")
    assert rig.verify().ok


def test_an_outlier_or_a_coarse_first_key_column_does_not_spoil_the_split(rig):
    rig.source.run("create table t(tenant int, id bigint, v int, primary key (tenant, id))")
    rig.source.insert("t", [(1, n, 0) for n in [*range(4000), 2**63 - 1, -(2**63) + 1]])
    rig.table()
    rig.load()
    rig.source.run("update t set v = 1 where id = 2000 or id > 4000 or id < 0")
    result = rig.load()
    assert counts(result) == (0, 3, 0)
    assert result.rows_read < 100


def test_an_empty_source_is_held_until_accepted(rig):
    rig.numbered(3)
    rig.table()
    rig.load()
    rig.source.run("delete from t")
    with pytest.raises(Held, match="source is empty; the last good load had 3 rows"):
        rig.load()
    assert rig.ids() == [1, 2, 3]
    assert rig.load(accept=True).rows_removed == 3
    assert rig.ids() == []
    assert not rig.load().updated


def test_a_first_load_of_an_empty_source_creates_the_table(rig):
    rig.numbered(0)
    rig.table()
    assert rig.load().updated
    assert list(rig.warehouse.types("t")) == ["id", "v"]
    rig.source.insert("t", [(1, "a")])
    assert counts(rig.load()) == (1, 0, 0)


@on_each_warehouse
@pytest.mark.parametrize(
    ("before", "after", "settings", "held"),
    [
        (100, 70, {}, False),
        (100, 69, {}, True),
        (5, 1, {}, False),
        (19, 1, {}, True),
        (19, 1, {"monitor": "off"}, False),
        (20, 13, {}, True),
        (100, 10, {"max_shrink": "90%"}, False),
        (100, 99, {"max_shrink": 0}, True),
    ],
)
def test_shrinking(rig, before, after, settings, held):
    rig.numbered(before)
    rig.table(**settings)
    rig.load()
    rig.source.run(f"delete from t where id > {after}")
    if held:
        rows = "1 row" if after == 1 else f"{after} rows"
        with pytest.raises(Held, match=f"has {rows}; the last good load had {before} "):
            rig.load()
    else:
        rig.load()
    assert len(rig.ids()) == (before if held else after)


@on_each_warehouse
def test_a_table_that_freshline_did_not_create_is_held(rig):
    rig.numbered(2)
    rig.warehouse.run("create table t(id int, v varchar(20))", "insert into t values (9, 'mine')")
    rig.table()
    with pytest.raises(Held, match="freshline did not create it"):
        rig.load()
    assert rig.ids() == [9]
    rig.load(accept=True)
    assert rig.ids() == [1, 2]


@on_each_warehouse
def test_a_constraint_that_refuses_a_row_leaves_the_old_rows(rig):
    rig.source.run("create table t(id int, pct int)", "insert into t values (1, 2), (2, null)")
    rig.warehouse.run("create table t(id bigint, pct bigint not null)")
    rig.warehouse.insert("t", [(7, 1), (8, 1), (9, 1)])
    rig.table()
    with pytest.raises(FreshlineError, match="pct"):
        rig.load(accept=True)
    assert rig.ids() == [7, 8, 9]


@on_each_warehouse
@pytest.mark.parametrize(
    ("check", "words"),
    [
        ({"not_null": "v"}, "not_null(v) failed for 1 row, such as:\n  id=8, v=NULL"),
        ({"unique": ["v"]}, "unique(v) failed for 1 value, such as:\n  v=v1, _times=2"),
        ({"sql": "select id from t where id > 8;", "name": "small"}, "small failed for 1 row"),
    ],
)
def test_a_failed_check_holds_the_load_and_shows_rows(rig, check, words):
    rig.numbered(3)
    rig.table(checks=[check])
    assert rig.load().checks[0].failures == 0
    rig.source.insert("t", [(8, None), (9, "v1")])
    with pytest.raises(Held) as held:
        rig.load()
    assert words in held.value.message
    assert held.value.checks[0].sample_rows
    assert rig.ids() == [1, 2, 3]

    rig.load(accept=True)
    assert not rig.load().updated, "what was accepted stays accepted until the rows change"
    rig.source.insert("t", [(4, "v4")])
    with pytest.raises(Held):
        rig.load()


@on_each_warehouse
def test_a_first_load_that_fails_a_check_leaves_no_table(rig):
    rig.numbered(3)
    rig.table(checks=[{"min_rows": 4}, {"sql": "select * from t where id < 0"}])
    with pytest.raises(Held, match="min_rows 4 failed: the table would have 3 rows"):
        rig.load()
    assert rig.warehouse.tables() == {"_freshline_tables"}


@on_each_warehouse
def test_a_warning_check_publishes_and_a_broken_check_does_not(rig):
    rig.numbered(3)
    rig.table(checks=[{"sql": "select * from t where id = 2", "level": "warn"}])
    assert rig.load().updated
    assert "id=2, v=v2" in rig.warnings
    rig.source.insert("t", [(4, "v4")])
    rig.table(checks=[{"sql": "select nonsense from t", "level": "warn"}])
    with pytest.raises(FreshlineError, match="could not run"):
        rig.load()
    assert rig.ids() == [1, 2, 3]


def test_unknown_names_get_suggestions(rig):
    rig.numbered(1, "orders")
    rig.table(from_="src.ordrs")
    with pytest.raises(FreshlineError, match=r"no table or view ordrs.*orders'"):
        rig.load()
    rig.table(from_="src.ORDERS", key="idd")
    with pytest.raises(FreshlineError, match="Did you mean 'id'"):
        rig.load()


@on_each_warehouse
def test_a_schema_is_created_even_if_named_like_the_database(rig):
    rig.numbered(2)
    rig.table(to="dw.item")
    rig.load()
    assert not rig.load().updated
    assert rig.verify().warehouse_rows == 2


@on_each_warehouse
def test_a_derived_table_is_rebuilt_only_when_its_needs_changed(rig):
    rig.numbered(3)
    rig.table()
    rig.table("total", sql="with c as (select id from t) select sum(id) as id from c")
    rig.load()
    assert rig.load("total").updated
    assert rig.load("total").rows_read == 0
    rig.source.run("update t set v = 'x'")
    rig.load()
    same = rig.load("total")
    assert (same.updated, same.rows_read) == (False, 1)
    rig.source.insert("t", [(4, "v4")])
    rig.load()
    assert rig.load("total").updated
    assert rig.ids("total") == [10]
    rig.table("total", sql="select max(id) as id from t")
    rig.load("total")
    assert rig.ids("total") == [4]


@on_each_warehouse
def test_a_derived_table_on_a_table_that_others_fill_is_always_rebuilt(rig):
    rig.warehouse.run("create table theirs(id int)", "insert into theirs values (1)")
    rig.table("copy_of", sql="select id from theirs")
    rig.load("copy_of")
    rig.warehouse.run("insert into theirs values (2)")
    assert counts(rig.load("copy_of")) == (1, 0, 0)


def test_verify_lists_the_rows_that_differ_and_changes_nothing(rig):
    rig.numbered(5)
    rig.table()
    rig.load()
    assert rig.verify().ok
    rig.warehouse.run("update t set v = 'oops' where id = 2")
    rig.source.run("delete from t where id = 5")
    found = rig.verify()
    assert (found.ok, found.only_in_source, found.only_in_warehouse) == (False, 1, 2)
    assert sorted(found.samples) == [
        ("source", ("2", "v2")),
        ("warehouse", ("2", "oops")),
        ("warehouse", ("5", "v5")),
    ]
    assert rig.ids() == [1, 2, 3, 4, 5]


def test_preview_says_what_would_happen_and_writes_nothing(rig):
    rig.numbered(40)
    rig.table()
    rig.table("total", sql="select count(*) as n from t")
    assert "Would read all 40 rows" in rig.preview()
    assert "after the first load of t." in rig.preview("total")
    assert not (rig.folder / "dw.duckdb").exists()
    assert rig.warehouse.tables() == set()
    rig.load()
    assert "nothing would be read" in rig.preview()
    rig.source.run("delete from t where id > 2")
    assert "Would be held: The source has 2 rows" in rig.preview()
