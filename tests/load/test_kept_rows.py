"""Rows that the source cannot give again are not lost, doubled or frozen without consent."""

from datetime import datetime, timedelta

import pytest

from freshline import Project
from freshline.load import plan
from tests.databases import DuckDb
from tests.load.rig import NOW, counts, only

on_each_warehouse = only(["sqlite"])
KEEPING = {
    "archive": {"mode": "archive", "key": "id"},
    "keyless archive": {"mode": "archive"},
    "append": {"mode": "append", "key": "id"},
    "keyless append": {"mode": "append"},
    "upsert": {"mode": "upsert", "key": "id"},
}
HISTORIES = [name for name in KEEPING if name != "upsert"]


def hour(number):
    return datetime(2026, 6, 1) + timedelta(hours=number)


def sales(rig, numbers, shift=0):
    rig.source.insert("t", [(n, hour(n + shift), n % 7) for n in numbers])


def start(rig, variant, rows=100, **settings):
    rig.source.run("create table t(id int, c timestamp, amount int)")
    sales(rig, range(rows))
    rig.table(cursor="c", **KEEPING.get(variant, {}), **settings)
    assert rig.run().outcome == "updated"
    return everything(rig)


def everything(rig):
    return rig.warehouse.rows("select id, c, amount from t order by id, c")


@only(["sqlite"], ["duckdb"])
@pytest.mark.parametrize("variant", ["archive", "keyless append", "upsert"])
def test_another_warehouse_is_held_and_the_one_with_the_rows_is_named(rig, variant):
    start(rig, variant)
    rig.source.run("delete from t where id < 95")
    # New rows do not make up for the old.
    sales(rig, range(100, 300))
    rig.warehouse = DuckDb(rig.folder / "second.duckdb")
    held = rig.run()
    assert held.outcome == "held"
    assert "had 100 rows in " in held.message and "dw.duckdb" in held.message
    assert "t" not in rig.warehouse.tables()
    assert rig.run(accept=True).outcome == "updated"
    assert rig.run().outcome == "unchanged"


@only(["sqlite"], ["duckdb"])
@pytest.mark.parametrize("move", ["warehouse", "to", "entry renamed", "file deleted"])
@pytest.mark.parametrize("dropped", [0, 90])
def test_a_fresh_start_is_held_only_if_rows_would_be_left_behind(rig, move, dropped):
    start(rig, "archive")
    rig.source.run(f"delete from t where id < {dropped}")
    if move == "warehouse":
        rig.warehouse = DuckDb(rig.folder / "second.duckdb")
    elif move == "to":
        rig.tables["t"]["to"] = "renamed"
    elif move == "entry renamed":
        rig.tables = {"renamed": rig.tables["t"]}
    else:
        rig.warehouse.path.unlink()
    assert rig.run().outcome == ("held" if dropped else "updated")


@only(["sqlite"], ["duckdb"])
def test_going_back_to_an_earlier_warehouse_does_not_leave_a_gap(rig):
    start(rig, "archive")
    first, rig.warehouse = rig.warehouse, DuckDb(rig.folder / "second.duckdb")
    sales(rig, range(100, 200))
    rig.run()
    rig.source.run("delete from t where id < 190")
    rig.warehouse = first
    assert "200 rows in second.duckdb, and would lack 90" in rig.run().message


@on_each_warehouse
@pytest.mark.parametrize("how", ["lookback", "--from", "--full", "among new rows"])
def test_a_bulk_edit_is_measured_against_the_rows_that_could_be_edited(rig, how):
    before = start(rig, "append", 300, **({"lookback": "2d"} if how == "lookback" else {}))
    rig.source.run("update t set amount = null")
    if how == "among new rows":
        rig.source.run("delete from t where id < 270")
        sales(rig, range(300, 500))
    span = {"start": "2026-06-02", "end": "2026-06-04"}
    held = rig.run(**{"--from": span, "--full": {"full": True}}.get(how, {}))
    assert "(100%) would be overwritten" in held.message
    assert everything(rig) == before


@on_each_warehouse
@pytest.mark.parametrize("blanked", [False, True])
def test_rows_of_one_date_are_told_from_a_drained_queue(rig, blanked):
    rig.source.run("create table t(id int, c date, amount int)")
    rig.table(mode="append", cursor="c")
    for first, amount in ((0, 1), (0, None) if blanked else (50, 1)):
        rig.source.run("delete from t")
        rig.source.insert("t", [(first + n, "2026-06-01", amount) for n in range(50)])
        last = rig.run()
    assert last.outcome == ("held" if blanked else "updated")


@only(["sqlite"], ["duckdb"])
def test_a_range_load_in_a_new_mode_is_no_consent_for_the_rest(rig):
    start(rig, "append")
    rig.source.run("delete from t where id < 5")
    rig.tables["t"]["mode"] = "full"
    rig.run(start="2026-06-03", end="2026-06-04")
    assert "would remove 5 rows" in rig.run().message


@on_each_warehouse
@pytest.mark.parametrize("damage", ["drop table t", "delete from t where id < 50"])
def test_an_archive_that_someone_cut_down_is_not_passed_on(rig, damage):
    start(rig, "archive")
    rig.source.run("delete from t where id < 90")
    rig.warehouse.run(damage)
    assert "only come back from a backup" in rig.run().message
    assert rig.run(accept=True).outcome == "updated"


@on_each_warehouse
@pytest.mark.parametrize("variant", HISTORIES)
@pytest.mark.parametrize("edit", ["blanked", "shifted by an hour", "shifted by years"])
def test_a_bulk_edit_of_kept_rows_is_held(rig, variant, edit):
    before = start(rig, variant, 300)
    # The source has only a fifth of what the table keeps.
    rig.source.run("delete from t where id < 240")
    assert rig.run().outcome == "unchanged"
    if edit == "blanked":
        rig.source.run("update t set amount = null")
    else:
        rig.source.run("delete from t")
        sales(rig, range(240, 300), 1 if "hour" in edit else -30_000)
    held = rig.run()
    assert (held.outcome, everything(rig)) == ("held", before)
    is_overwrite = edit == "blanked" and "keyless" not in variant
    assert ("overwritten" if is_overwrite else "there twice") in held.message
    assert rig.run(accept=True).rows_total == (300 if is_overwrite else 360)


@only(["sqlite", "postgres"], ["duckdb"])
@pytest.mark.parametrize("variant", ["archive", "keyless archive"])
def test_a_change_of_columns_does_not_hide_a_bulk_edit(rig, variant):
    rig.source.run("create table t(id int, c timestamp, name varchar(9))")
    rig.source.insert("t", [(n, hour(n), f"n{n}") for n in range(50)])
    rig.table(cursor="c", **KEEPING[variant])
    rig.run()
    rig.source.run("alter table t add note int", "update t set name = null, note = 1")
    if rig.source.engine == "postgres":
        rig.source.run("alter table t alter name type text")
    assert "50 kept rows (100%)" in rig.run().message


@only(["postgres"], ["duckdb"])
def test_an_edit_of_a_joined_lookup_table_does_not_rewrite_history(rig):
    rig.source.run(
        "create table s as select id, date '2026-01-01' + id as c from generate_series(1, 90) id",
        "create table price as select 5 as amount",
    )
    rig.table(from_="src", sql="select * from s, price", cursor="c", **KEEPING["archive"])
    rig.run()
    rig.source.run("update price set amount = 6")
    assert "90 kept rows (100%)" in rig.run().message
    rig.tables["t"]["max_overwrite"] = "100%"
    assert counts(rig.run()) == (0, 90, 0)


@on_each_warehouse
@pytest.mark.parametrize("variant", KEEPING)
def test_the_ordinary_life_of_a_source_is_not_held(rig, variant):
    start(rig, variant)
    rig.source.run("update t set amount = 99 where id < 10")
    assert rig.run().outcome == "updated"
    rig.source.run("alter table t add note int", "update t set note = id")
    assert counts(rig.run()) == (0, 100, 0)
    rig.source.run("delete from t")
    rig.source.insert("t", [(n, hour(n), 1, 1) for n in range(100, 200)])
    assert counts(rig.run()) == (100, 0, 0)


@on_each_warehouse
@pytest.mark.parametrize("variant", ["archive", "keyless append"])
def test_a_daily_copy_of_unchanged_stock_is_not_held(rig, variant):
    rig.source.run("create table t(id int, c timestamp, amount int)")
    rig.table(cursor="c", **KEEPING[variant])
    for day in (0, 24, 48):
        rig.source.run("delete from t")
        rig.source.insert("t", [(n, hour(day + n / 60), n) for n in range(50)])
        assert counts(rig.run()) == (50, 0, 0)


@on_each_warehouse
@pytest.mark.parametrize("variant", ["append", "keyless append", "upsert"])
@pytest.mark.parametrize("how", ["--full", "--from", "another mode", "large"])
def test_rows_that_nothing_can_bring_back_go_only_with_consent(rig, variant, how, monkeypatch):
    before = start(rig, variant)
    rig.source.run("delete from t where id < 5")
    options = {"start": "2026-01-01", "end": "2027-01-01"} if how == "--from" else {"full": True}
    if how == "another mode":
        rig.tables["t"]["mode"], options = "full", {}
    if how == "large":
        monkeypatch.setattr(plan, "LARGE_TABLE_ROWS", 10)
    assert "would remove 5 rows" in rig.run(**options).message
    assert everything(rig) == before
    assert counts(rig.run(accept=True, **options)) == (0, 0, 5)


@only(["sqlite"], ["duckdb"])
@pytest.mark.parametrize("where", ["table", "job"])
def test_a_written_full_load_is_consent(rig, where):
    start(rig, "upsert", **({"full": "daily"} if where == "table" else {}))
    rig.settings["jobs"] = {"night": {"run": "t", "full": where == "job"}}
    rig.source.run("delete from t where id < 5")
    assert counts(rig.run("night", now=NOW + timedelta(days=1))) == (0, 0, 5)


@pytest.mark.parametrize("how", ["lookback", "--from"])
@pytest.mark.parametrize("keyed", ["key", "primary key"])
def test_a_row_that_moves_into_the_part_compared_stands_once(rig, how, keyed):
    today = NOW.date()
    rig.source.run(f"create table t(id int {keyed * (keyed != 'key')}, c date)")
    rig.source.insert("t", [(n, today - timedelta(days=n)) for n in range(1, 200)])
    settings = {"key": "id"} if keyed == "key" else {}
    settings |= {"lookback": "30d"} if how == "lookback" else {}
    rig.table(mode="window", cursor="c", keep="365d", **settings)
    rig.run()
    rig.source.run(f"update t set c = '{today}' where id = 150")
    span = {"start": "2026-06-10", "end": "2026-06-20"} if how == "--from" else {}
    assert counts(rig.run(**span)) == (0, 1, 0)
    assert rig.verify().ok


@on_each_warehouse
def test_a_key_that_repeats_in_a_window_costs_no_older_row(rig):
    rig.source.run("create table t(id int, c date)")
    rig.source.insert("t", [(n, NOW.date() - timedelta(days=n)) for n in range(1, 200)])
    rig.table(mode="window", key="id", cursor="c", keep="365d", lookback="30d")
    rig.run()
    rig.source.insert("t", [(150, NOW.date())])
    assert counts(rig.run()) == (1, 0, 0)


@only(["mariadb", "postgres"])
@pytest.mark.parametrize("mode", ["upsert", "archive"])
@pytest.mark.parametrize("constraint", ["primary key", ""])
def test_a_key_that_changes_case_is_one_key_where_the_source_says_so(rig, mode, constraint):
    rig.source.run(f"create table t(id varchar(9) {constraint}, c int, v int)")
    rig.source.insert("t", [("abc", 1, 1), ("other", 2, 2)])
    rig.table(mode=mode, key="id", cursor="c")
    rig.run()
    rig.source.run("update t set id = 'ABC' where c = 1")
    assert rig.run().outcome == "updated"
    ignores_case = rig.source.engine == "mariadb"
    assert sorted(rig.ids()) == ["ABC", *["abc"] * (not ignores_case), "other"]


@only(["mariadb"])
def test_two_spellings_that_the_source_both_has_are_two_keys(rig):
    rig.source.run("create table t(id varchar(9), c int)", "insert into t values ('abc', 1)")
    rig.table(mode="upsert", key="id", cursor="c")
    rig.run()
    rig.source.insert("t", [("ABC", 9000)])
    rig.run()
    assert sorted(rig.ids()) == ["ABC", "abc"]


@on_each_warehouse
@pytest.mark.parametrize("variant", [*KEEPING, "full"])
def test_a_renamed_column_is_held_until_accepted(rig, variant):
    before = start(rig, variant)
    rig.source.run("alter table t rename amount to net")
    rig.source.insert("t", [(100, hour(100), 50)])
    assert "Would be held: The source no longer has amount" in rig.plan()
    for _ in range(2):
        assert "no longer has amount" in rig.run().message
    assert everything(rig) == before
    assert list(rig.warehouse.types("t")) == ["id", "c", "amount"]
    assert rig.run(accept=True).rows_total == 101
    assert rig.warehouse.value("select sum(net) from t") == 345
    if variant == "full":
        assert list(rig.warehouse.types("t")) == ["id", "c", "net"]
    else:
        assert everything(rig)[:100] == before
    after = rig.run()
    assert (after.outcome, after.warnings) == ("unchanged", [])


@on_each_warehouse
def test_a_lost_columns_values_outlast_a_rewrite_and_go_only_with_consent(rig, monkeypatch):
    monkeypatch.setattr(plan, "LARGE_TABLE_ROWS", 10)
    start(rig, "upsert", full="daily")
    rig.source.run("alter table t drop amount")
    rig.run(accept=True)
    rig.source.insert("t", [(100, hour(100))])
    rig.run(now=NOW + timedelta(days=1))
    assert rig.warehouse.value("select sum(amount) from t") == 295
    rig.table()
    assert "would erase the values of amount" in rig.run().message


@on_each_warehouse
def test_a_changed_tag_does_not_double_the_table(rig):
    start(rig, "full", tag={"site": "east"})
    rig.tables["t"]["tag"] = {"site": "East"}
    assert "100 rows of a tag that no entry has any more" in rig.run().message
    assert len(rig.ids()) == 100


@on_each_warehouse
def test_a_sql_table_loses_a_column_that_its_query_no_longer_has(rig):
    rig.numbered(3)
    rig.table()
    rig.table("q", sql="select id, v from t")
    rig.run()
    rig.table("q", sql="select id from t")
    assert rig.run().schema_changes == ["Dropped column v."]


@only(["postgres"])
@pytest.mark.parametrize("deleted", [0, 1])
def test_a_full_load_of_a_large_window_reports_no_rows_as_new(rig, deleted, monkeypatch):
    monkeypatch.setattr(plan, "LARGE_TABLE_ROWS", 10)
    rig.source.run("create table t(id int, c date)")
    rig.source.insert("t", [(n, NOW.date() - timedelta(days=n % 50)) for n in range(200)])
    rig.table(mode="window", cursor="c", keep="49d", full="daily")
    rig.run()
    rig.source.run(f"delete from t where id < {deleted}")
    assert counts(rig.run(now=NOW + timedelta(days=1))) == (0, 0, 4 + deleted)


@only(["postgres"], ["duckdb", "postgres"])
def test_a_sql_table_follows_the_projects_time_zone(rig):
    rig.source.run("create table t as select timestamptz '2026-03-01 23:30+00' as at")
    rig.table()
    rig.table("days", sql='select cast(cast(t."at" as date) as text) as id from t')
    for zone, day in (("UTC", "2026-03-01"), ("Asia/Tokyo", "2026-03-02")):
        rig.settings["timezone"] = zone
        assert (rig.run().outcome, rig.ids("days")) == ("updated", [day])


@on_each_warehouse
@pytest.mark.parametrize("origin", ["file", "window"])
def test_plan_foresees_the_hold_of_a_shrunken_source(rig, origin):
    def fill(rows):
        rig.source.run("delete from t")
        rig.source.insert("t", [(n, NOW.date()) for n in range(rows)])
        (rig.folder / "t.csv").write_text("id\n" + "".join(f"{n}\n" for n in range(rows)))

    rig.source.run("create table t(id int, c date)")
    window = {"mode": "window", "cursor": "c", "keep": "9d"}
    rig.table(**({"file": "t.csv"} if origin == "file" else window))
    fill(100)
    rig.run()
    fill(40)
    said = "The source has 40 rows; the last good load had 100 (-60%)."
    assert f"Would be held: {said}" in rig.plan()
    assert said in rig.run().message


@on_each_warehouse
def test_status_names_what_a_removed_entry_left_until_it_is_dropped(rig):
    def notes():
        with Project(rig.write_config()) as project:
            return project.status().notes

    check = {"between": {"column": "id", "min": 2}, "level": "quarantine"}
    rig.numbered(100)
    rig.table(mode="append", cursor="id", checks=[check])
    rig.table("other", sql="select 1 as n")
    rig.run()
    rig.source.insert("t", [(101, "v")])
    rig.run()
    assert notes() == []
    del rig.tables["t"]
    rig.run()
    assert "t, t_rejected and _freshline_undo_t" in notes()[0]
    rig.warehouse.run("alter table t rename to renamed")
    assert "has t_rejected and _freshline_undo_t" in notes()[0]
    rig.warehouse.run("drop table t_rejected", "drop table _freshline_undo_t")
    assert notes() == []
