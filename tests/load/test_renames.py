"""`rename`: a column's name in the warehouse, which its values follow."""

import pytest

from tests.load.rig import counts, only

on_each_warehouse = only(["sqlite"])
on_one = only(["sqlite"], ["duckdb"])
ARCHIVE = {"mode": "archive", "key": "id", "cursor": "day"}


def visits(rig, table="t", **settings):
    rig.source.run(f"create table {table}(id int primary key, day date, code varchar(9))")
    rig.source.insert(table, [(n, f"2026-01-0{n}", f"c{n}") for n in (1, 2, 3)])
    rig.table(table, **settings)
    assert rig.run().outcome == "updated"


def values(rig, column):
    return rig.warehouse.column(f"select {column} from t order by 1")


def columns(rig):
    return list(rig.warehouse.types("t"))


@pytest.mark.parametrize(
    "rig", ["postgres-postgres", "mariadb-mariadb", "duckdb-duckdb", "sqlite-duckdb"], indirect=True
)
@pytest.mark.parametrize(("key", "cursor"), [("code", "day"), ("home", "Seen On")])
def test_settings_take_either_name_and_only_changes_are_read(rig, key, cursor):
    rename = {"id": "nr", "DAY": "Seen On", "code": "home"}
    checks, ready = [{"not_null": "home"}], {"newest_within": "999d"}
    upsert = {"mode": "upsert", "key": key, "cursor": cursor, "where": "id < 9"}
    visits(rig, rename=rename, checks=checks, ready=ready, **upsert)
    assert columns(rig) == ["nr", "Seen On", "home"]
    assert "Columns: nr" in rig.plan()
    rig.source.run("update t set id = 4 where id = 3")
    result = rig.load()
    assert (counts(result), result.rows_read, values(rig, "nr")) == ((0, 1, 0), 1, [1, 2, 4])
    assert result.record.newest == "2026-01-03" and rig.verify().ok


@on_one
def test_a_query_on_the_warehouse_is_renamed_too(rig):
    visits(rig, "u")
    rig.table(sql="select id, code from u", rename={"id": "code", "code": "id"})
    rig.run()
    assert rig.warehouse.rows("select id, code from t order by 1")[0] == ("c1", 1)


@on_each_warehouse
def test_an_archive_goes_on_across_a_rename_at_the_source(rig):
    visits(rig, **ARCHIVE)
    rig.source.run("delete from t where id = 1", "alter table t rename code to branch")
    rig.source.run("alter table t rename id to nr", "insert into t values (4, '2026-01-04', 'c4')")
    rig.tables["t"]["rename"] = {"branch": "code", "nr": "id"}
    assert counts(rig.run()) == (1, 0, 0)
    assert (columns(rig), values(rig, "code")) == (["id", "day", "code"], ["c1", "c2", "c3", "c4"])
    rig.source.run("alter table t rename branch to code")
    rig.tables["t"]["rename"] = {"nr": "id"}
    assert rig.run().outcome == "unchanged"


@on_each_warehouse
def test_a_new_column_that_was_accepted_first_is_joined_to_the_old(rig):
    visits(rig, **ARCHIVE)
    rig.source.run("delete from t where id = 1", "alter table t rename code to branch")
    rig.source.run("insert into t values (4, '2026-01-04', 'c4')")
    assert "If it is now branch, add rename: {branch: code}" in rig.run().message
    rig.run(accept=True)
    rig.source.run("delete from t where id = 4")
    rig.tables["t"]["rename"] = {"branch": "code"}
    assert rig.run().outcome == "updated"
    assert (columns(rig), values(rig, "code")) == (["id", "day", "code"], ["c1", "c2", "c3", "c4"])


@on_each_warehouse
@pytest.mark.parametrize("indexed", [False, True])
def test_kept_values_follow_a_new_name_and_the_old_one_again(rig, indexed):
    visits(rig, **ARCHIVE)
    if indexed:
        rig.warehouse.run("create index by_id on t(id)")
    rig.source.run("delete from t where id = 1")
    rig.table(**ARCHIVE, rename={"code": "home"}, checks=[{"min_rows": 9}])
    assert "Renamed column code to home" in rig.plan()
    assert rig.run().outcome == "held"
    assert (columns(rig), values(rig, "code")) == (["id", "day", "code"], ["c1", "c2", "c3"])
    for name in ("home", "branch", "code"):
        rename = {} if name == "code" else {"code": name, "day": f"{name}_day"}
        rig.table(**ARCHIVE, rename=rename)
        step = rig.run()
        assert (step.outcome, counts(step), step.warnings) == ("updated", (0, 0, 0), [])
        assert (len(columns(rig)), values(rig, name)) == (3, ["c1", "c2", "c3"])
    assert rig.run().outcome == "unchanged"


@on_each_warehouse
def test_entries_of_a_shared_table_move_only_their_own_values(rig):
    visits(rig, **ARCHIVE, tag={"site": "e"})
    visits(rig, "u", **ARCHIVE, tag={"site": "w"}, to="t")
    rig.source.run("delete from t where id = 1", "delete from u where id = 1")
    for name, moved in (("t", 3), ("u", 6)):
        rig.tables[name]["rename"] = {"code": "home"}
        assert rig.run(name).outcome == "updated"
        assert rig.warehouse.value("select count(home) from t") == moved
    assert "code" not in columns(rig)


@on_one
def test_files_with_the_earlier_and_the_later_name_fill_one_column(rig):
    (rig.folder / "t1.csv").write_text("id,day,code\n1,2026-01-01,c1\n")
    rig.table(file="t*.csv", **ARCHIVE)
    rig.run()
    for n, name in ((2, "Branch"), (3, "site")):
        (rig.folder / f"t{n}.csv").write_text(f"id,day,{name}\n{n},2026-01-0{n},c{n}\n")
        rig.tables["t"].setdefault("rename", {})[name] = "code"
        step = rig.run()
        assert (counts(step), step.warnings) == ((1, 0, 0), [])
    assert (columns(rig), values(rig, "code")) == (["id", "day", "code"], ["c1", "c2", "c3"])


@on_one
@pytest.mark.parametrize("hiding", ["mask", "exclude"])
@pytest.mark.parametrize(("name", "rename"), [("code", {}), ("code", None), ("home", None)])
def test_a_renamed_column_is_hidden_by_either_name(rig, hiding, name, rename):
    visits(rig, **ARCHIVE, rename={"code": "home"})
    rig.source.run("delete from t where id = 1")
    rig.tables["t"] |= {hiding: name} | ({} if rename is None else {"rename": rename})
    assert "would erase" in rig.run().message
    assert rig.run(accept=True).outcome == "updated"
    assert "'c1'" not in str(rig.warehouse.rows("select * from t"))
    assert len(columns(rig)) == 2 + (hiding == "mask")
    assert rig.run().outcome == "unchanged"


@on_one
def test_mistaken_renames_change_nothing(rig):
    visits(rig, **ARCHIVE)
    for rename, message in [
        ({"cod": "home"}, "`rename` names 'cod', which is not a column here. Did you mean"),
        ({"code": "day"}, "Two columns are named day."),
        ({"code": "id", "id": "code"}, "source's id, and would now be loaded from code."),
    ]:
        rig.tables["t"]["rename"] = rename
        assert message in rig.run().message
    assert values(rig, "code") == ["c1", "c2", "c3"]


@only(["sqlite"], ["duckdb"])
@pytest.mark.parametrize("setting", [{"rename": {"v": "value"}}, {"mask": "v"}])
def test_a_mirror_goes_on_after_dropping_a_column_that_a_setting_names(rig, setting):
    rig.numbered(3)
    rig.table(**setting)
    rig.run()
    rig.source.run("alter table t drop v")
    assert rig.run(accept=True).outcome == "updated"
    assert [rig.run().outcome for _ in range(3)] == ["unchanged"] * 3


@on_one
def test_swapped_columns_are_held_beside_another_rename(rig):
    rig.source.run("create table t(id int primary key, day date, a text, b text, c text)")
    rig.source.insert("t", [(1, "2026-01-01", "a", "b", "c")])
    rig.table(**ARCHIVE)
    rig.run()
    rig.table(**ARCHIVE, rename={"a": "b", "b": "a", "c": "d"})
    assert "would mean different things" in rig.run().message
    assert values(rig, "a") == ["a"]
