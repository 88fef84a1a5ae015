"""What `diff` says of a held load, and of the last one."""

import json
import subprocess
import sys
from decimal import Decimal

import pytest

from freshline import Project, UsageError
from freshline.load import plan
from tests.load.rig import NOW, only

on_each_warehouse = only(["duckdb"])
once = only(["duckdb"], ["duckdb"])


def diff(rig, name="t"):
    with Project(rig.write_config(), clock=lambda: NOW) as project:
        return project.diff(name)


def sales(rig, **settings):
    rig.source.run(
        "create table t(id int primary key, branch_id int, amount decimal(9,2), note varchar)",
        "insert into t select range, 1, 1.5, 'a' from range(1, 101)",
    )
    rig.table(**settings)
    rig.run()


def edit(rig):
    rig.source.run(
        "update t set amount = amount * 100 where id <= 7",
        "update t set note = case when id = 7 then 'A' end where id in (7, 8)",
        "delete from t where id = 100",
        "insert into t values (101, 1, 2.25, 'new'), (102, 1, null, 'new')",
    )


def totals(found):
    return {name: (total.before, total.after) for name, total in found.totals.items()}


@on_each_warehouse
@pytest.mark.parametrize("is_held", [False, True])
def test_counts_columns_totals_and_samples(rig, is_held):
    sales(rig, checks=[{"between": {"column": "amount", "max": 99}}] * is_held)
    edit(rig)
    assert rig.run().outcome == ("held" if is_held else "updated")
    assert rig.run().outcome == ("held" if is_held else "unchanged")
    rig.source.run("drop table t")
    found = diff(rig)
    assert (found.kind, found.at) == ("held" if is_held else "load", NOW)
    assert (found.added, found.changed, found.removed) == (2, 8, 1)
    assert (found.rows_before, found.rows_after) == (100, 101)
    assert found.columns == {"amount": 7, "note": 2}
    assert totals(found) == {"amount": (150, Decimal("1190.25"))}
    shown = [(s.change, (s.new or s.old)["id"]) for s in found.samples]
    assert shown == [
        *[("added", "101"), ("added", "102")],
        *(("changed", str(n)) for n in range(1, 6)),
        ("removed", "100"),
    ]
    assert (found.samples[2].old["amount"], found.samples[2].new["amount"]) == ("1.50", "150.00")


@on_each_warehouse
def test_rows_that_share_a_key_pair_up_once_each(rig):
    rig.source.run("create table t as select 1 as k, range::int as n from range(3)")
    rig.table(key="k")
    rig.run()
    rig.source.run("update t set n = n + 10 where n > 0", "insert into t values (1, 20)")
    rig.run()
    found = diff(rig)
    assert (found.added, found.changed, found.columns) == (1, 2, {"n": 2})
    assert [row.change for row in found.samples] == ["added", "changed", "changed"]
    assert {row.new["n"] for row in found.samples} == {"11", "12", "20"}


@on_each_warehouse
def test_a_first_load_held_or_not(rig):
    sales(rig, checks=[{"min_rows": 500}])
    for kind in ("held", "load"):
        found = diff(rig)
        assert (found.kind, found.added, found.rows_before, len(found.samples)) == (kind, 100, 0, 5)
        assert totals(found) == {"amount": (0, 150)}
        rig.run(accept=True)


@once
def test_a_hold_that_has_cleared_is_not_shown(rig):
    sales(rig)
    rig.source.run("create table spare as from t", "delete from t where id > 10")
    rig.run()
    assert (diff(rig).kind, diff(rig).removed) == ("held", 90)
    rig.source.run("insert into t from spare where id > 10")
    rig.run()
    assert (diff(rig).kind, diff(rig).added) == ("load", 100)


@once
@pytest.mark.parametrize("mode", ["upsert", "history"])
def test_the_modes_that_keep_rows_and_their_undo(rig, mode):
    sales(rig, mode=mode, key="id", cursor="branch_id")
    edit(rig)
    rig.run()
    found, gone = diff(rig), int(mode == "history")
    assert (found.added, found.changed, found.removed) == (2, 8, gone)
    assert (found.columns, found.totals["amount"].before) == ({"amount": 7, "note": 2}, 150)
    assert [row.old["id"] for row in found.samples if row.change == "removed"] == ["100"] * gone
    with Project(rig.write_config(), clock=lambda: NOW) as project:
        project.undo("t", version=found.version)
    back = diff(rig)
    assert (back.kind, back.added, back.removed, back.columns) == ("undo", gone, 2, found.columns)
    assert totals(back) == {"amount": totals(found)["amount"][::-1]}


@once
def test_a_rewrite_says_that_rows_were_not_compared(rig, monkeypatch):
    monkeypatch.setattr(plan, "LARGE_TABLE_ROWS", 10)
    sales(rig, checks=[{"between": {"column": "amount", "max": 99}}])
    rig.source.run("update t set amount = 100")
    for before in (150, None):
        rig.run(accept=not before)
        found = diff(rig)
        assert (found.is_compared, "is rewritten" in found.notes[0]) == (False, True)
        assert totals(found) == {"amount": (before, 10_000)}


@once
def test_a_column_is_hidden_as_soon_as_it_is_excluded(rig):
    sales(rig)
    edit(rig)
    rig.run()
    rig.table(exclude="note", mask="amount")
    found = diff(rig)
    assert (list(found.samples[0].new), found.totals) == (["id", "branch_id"], {})
    rig.run()
    assert "new" not in rig.warehouse.value("select last_load from _freshline_diffs").replace(
        '"new":', ""
    )


@once
def test_what_is_not_known_is_said(rig):
    rig.table()
    with pytest.raises(UsageError, match="not been loaded"):
        diff(rig)
    sales(rig, checks=[{"not_null": "note"}])
    rig.source.run("alter table t drop note")
    assert rig.run().outcome == "held"
    with pytest.raises(UsageError, match="held before its rows were compared"):
        diff(rig)


@once
def test_the_commands(rig):
    def freshline(*words):
        command = [sys.executable, "-m", "freshline", *words]
        return subprocess.run(command, cwd=rig.folder, capture_output=True, text=True)

    sales(rig, mode="upsert", key="id", cursor="branch_id")
    edit(rig)
    freshline("run")
    found = json.loads(freshline("diff", "t", "--json").stdout)
    assert (found["added"], found["changed"], found["columns"]["amount"]) == (2, 8, 7)
    text = freshline("diff", "t").stdout
    assert all(words in text for words in ("2 added, 8 changed", "1.50 -> 150.00", "1,191.75"))
    assert "2 removed, 8 changed back; 100 rows in all" in freshline("undo", "t").stdout
    again = freshline("undo", "t")
    assert (again.returncode, "no load to undo" in again.stderr) == (2, True)
    rig.source.run("delete from t", "insert into t values (200, 2, 4.25, 'new')")
    freshline("run")
    totals = [line.split() for line in freshline("diff", "t").stdout.splitlines()]
    assert ["amount", "150.00", "154.25", "0.00", "4.25"] in totals
