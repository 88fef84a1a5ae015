"""Once a column is masked or excluded, no copy that freshline keeps has its clear values."""

import contextlib
import sqlite3
from datetime import timedelta

import pytest

from freshline import Project
from tests.load.rig import NOW, WAREHOUSES, only

MODES = {"full": {}, "archive": {"cursor": "id"}, "history": {}}
CHECKS = [
    {"between": {"column": "n", "max": 9}, "level": "quarantine"},
    {"sql": "select * from t where n = 1", "level": "warn"},
]


def copies(rig):
    """The tables of the warehouse and the state, and the files, that have a clear value."""
    everything = "select table_name from information_schema.tables where table_name like '_fresh%'"
    everything += " and table_schema = database()" * (rig.warehouse.engine == "mariadb")
    tables = {*rig.warehouse.tables(), *rig.warehouse.column(everything)}
    found = [t for t in tables if "@clear" in str(rig.warehouse.rows(f"select * from {t}"))]
    own = rig.folder / ".freshline"
    with contextlib.closing(sqlite3.connect(own / "state.db")) as state:
        found += [line.split('"')[1] for line in state.iterdump() if "@clear" in line]
    files = (path for path in own.rglob("*") if path.is_file() and "state.db" not in path.name)
    return {*found, *(path.name for path in files if b"@clear" in path.read_bytes())}


@pytest.mark.parametrize(
    ("rig", "mode", "hiding"),
    [
        *((f"sqlite-{warehouse}", "history", "mask") for warehouse in WAREHOUSES),
        ("sqlite-duckdb", "full", "mask"),
        ("sqlite-duckdb", "archive", "exclude"),
    ],
    indirect=["rig"],
)
def test_no_copy_keeps_a_clear_value(rig, mode, hiding):
    rig.source.run("create table t(id int primary key, mail varchar(30), n int)")
    rig.source.insert("t", [(n, f"{n}@clear", n) for n in (1, 2, 3, 10)])
    rig.source.insert("t", [(n, f"{n % 3}@clear", 5) for n in range(100, 400)])
    rig.table(mode=mode, key="id", rename={"mail": "email"}, checks=CHECKS, **MODES[mode])
    assert rig.run().outcome == "updated"
    rig.source.run("update t set mail = 'new@clear' where id = 2", "delete from t where id = 3")
    assert rig.run(now=NOW + timedelta(hours=1)).outcome == "updated"
    rig.source.run("insert into t values (4, 'held@clear', null)")
    rig.tables["t"]["checks"] = [*CHECKS, {"not_null": "n"}]
    assert rig.run(now=NOW + timedelta(hours=2)).outcome == "held"
    assert {"t", "t_rejected", "_freshline_diffs", "freshline_checks"} <= copies(rig)
    assert mode == "full" or "_freshline_undo_t" in copies(rig)

    rig.source.run("delete from t where id = 4")
    rig.tables["t"] |= {hiding: "mail", "rename": {"mail": "address"}}
    if rig.run(now=NOW + timedelta(hours=3)).outcome == "held":
        assert rig.run(now=NOW + timedelta(hours=3), accept=True).outcome == "updated"
    assert copies(rig) == set()
    if mode == "history":
        before = rig.warehouse.value("select max(address) from t where id = 2 and n = 2")
        with Project(rig.write_config(), clock=lambda: NOW + timedelta(hours=4)) as project:
            project.undo("t")
        assert 3 in rig.ids() and copies(rig) == set()
        assert len(before) == len(rig.warehouse.value("select address from t where id = 2")) == 40


@only(["sqlite"], ["duckdb"])
def test_nor_does_a_table_that_is_made_from_it(rig):
    rig.source.run("create table t(id int primary key, mail varchar(30), n int)")
    rig.table(allow_empty=True)
    rig.table("made", sql="select * from t", key="id")
    for day in range(8):
        rig.source.insert("t", [(100 * day + n, f"{n % 3}@clear", 5) for n in range(100)])
        assert rig.run(now=NOW + timedelta(days=day)).outcome == "updated"
    rig.tables["t"]["mask"] = "mail"
    assert copies(rig) == {"t", "made", "_freshline_diffs"}
    step = rig.run(now=NOW + timedelta(days=8))
    assert step.outcome == "updated", step.message
    assert copies(rig) == set()


@pytest.mark.parametrize(
    ("rig", "place", "hiding"),
    [
        *((f"sqlite-{warehouse}", "t_rejected", "exclude") for warehouse in WAREHOUSES),
        ("sqlite-duckdb", "t_rejected", "mask"),
        ("sqlite-duckdb", "_freshline_undo_t", "exclude"),
        ("sqlite-duckdb", "_freshline_undo_t", "mask"),
    ],
    indirect=["rig"],
)
def test_nor_of_a_lost_column_that_has_no_value_in_the_table_itself(rig, place, hiding):
    rig.source.run("create table t(id int primary key, mail varchar(30), n int)")
    rig.source.insert("t", [(n, None, 5) for n in range(1, 100)])
    rig.source.insert("t", [(100, "a@clear", 10 if place == "t_rejected" else 5)])
    rig.table(mode="upsert", key="id", cursor="id", checks=CHECKS[:1])
    rig.run()
    rig.source.run("update t set mail = null where n = 5")
    rig.run()
    rig.source.run("delete from t where n = 10", "alter table t drop mail")
    assert rig.run(accept=True).outcome != "held"
    assert place in copies(rig) and "t" not in copies(rig)
    rig.tables["t"][hiding] = "mail"
    assert rig.run().outcome == "held"
    assert rig.run(accept=True).outcome == "updated"
    assert copies(rig) == set()
    assert rig.run().outcome == "unchanged"


@only(["sqlite"], ["duckdb"])
@pytest.mark.parametrize("named", ["mail", "address"])
def test_a_column_that_is_renamed_and_excluded_at_once_is_erased(rig, named):
    rig.source.run("create table t(id int, mail varchar(30))")
    rig.source.insert("t", [(1, "a@clear")])
    rig.table(mode="archive", cursor="id")
    rig.run()
    rig.tables["t"] |= {"exclude": named, "rename": {"mail": "address"}}
    assert "would erase the values of mail" in rig.run().message
    assert rig.run(accept=True).outcome == "updated"
    assert copies(rig) == set()


@only(["sqlite"], ["duckdb"])
def test_masking_again_erases_the_samples_of_the_time_between(rig):
    rig.source.run("create table t(id int, mail varchar(30), n int)")
    rig.source.insert("t", [(1, "a@clear", 1)])
    for settings in ({"mask": "mail"}, {}, {"mask": "mail"}):
        rig.table(checks=CHECKS[1:], **settings)
        assert rig.run().outcome == "updated"
        assert ("freshline_checks" in copies(rig)) == (not settings)
    assert copies(rig) == set()
