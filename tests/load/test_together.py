"""Where two features meet: hiding, undo, history, quarantine and `lookback`."""

import pytest

from freshline import UsageError
from tests.load.rig import NOW, WAREHOUSES, counts, only
from tests.load.test_erasure import copies
from tests.load.test_undo import everything, undo

once, on_each_warehouse = only(["sqlite"], ["duckdb"]), only(["sqlite"])
UPSERT = {"mode": "upsert", "key": "id", "cursor": "id"}
SMALL = {"between": {"column": "n", "max": 9}, "level": "quarantine"}


def people(rig, rows=3, **settings):
    rig.source.run("create table t(id int primary key, mail varchar(30), n int)")
    rig.source.insert("t", [(n, f"{n}@clear", 1) for n in range(1, rows + 1)])
    rig.table(**settings)


def accepted(rig, **options):
    assert rig.run(**options).outcome == "held"
    step = rig.run(accept=True, **options)
    assert step.outcome.is_good, step.message


@on_each_warehouse
@pytest.mark.parametrize("hiding", ["mask", "exclude"])
def test_hiding_erases_the_sample_of_a_first_load_that_was_held(rig, hiding):
    people(rig, checks=[{"min_rows": 5}])
    assert rig.run().outcome == "held"
    assert "_freshline_diffs" in copies(rig)
    rig.table(**{hiding: "mail"})
    assert rig.run().outcome == "updated"
    assert copies(rig) == set()


@once
def test_hiding_erases_a_value_that_an_error_quoted(rig):
    people(rig, mode="history", key="mail", sql="select mail, id from t", from_="src")
    rig.source.run("update t set mail = '1@clear'")
    assert "1@clear occurs more than once" in rig.run().message
    rig.table(mask="mail")
    assert rig.run().outcome == "updated"
    assert copies(rig) == set()


@once
@pytest.mark.parametrize("hiding", [{"mask": "mail"}, {"mask": "address"}, {"exclude": "mail"}])
def test_no_note_or_error_about_a_file_quotes_a_hidden_value(rig, hiding):
    rows = "".join(f"{n},{n}\n" for n in range(50))
    (rig.folder / "t.csv").write_text(f"id,mail\n{rows}50,x@clear\n")
    rig.table(file="t.csv", rename={"mail": "address"}, **hiding)
    assert "@clear" not in rig.plan()
    assert rig.run().outcome == "updated"
    rig.tables["t"]["columns"] = {"mail": "integer"}
    rig.run()
    assert copies(rig) == set()


@once
def test_nor_a_value_of_a_column_that_looks_private(rig):
    rows = "".join(f"{n},{n}\n" for n in range(50))
    (rig.folder / "t.csv").write_text(f"id,Tax ID\n{rows}50,x@clear\n")
    rig.table(file="t.csv")
    assert rig.run().outcome == "updated"
    assert copies(rig) == set()


@on_each_warehouse
def test_rejected_rows_are_masked_though_their_table_was_dropped(rig):
    people(rig, 30, checks=[SMALL], **UPSERT)
    rig.source.run("update t set n = 10 where id = 1")
    assert rig.run().outcome == "updated"
    rig.source.run("update t set n = 2 where id = 2", "delete from t where id = 1")
    assert rig.run().outcome == "updated"
    rig.warehouse.run("drop table t")
    rig.tables["t"]["mask"] = "mail"
    assert rig.run(accept=True).outcome == "updated"
    assert copies(rig) == set()
    assert len(rig.warehouse.value("select mail from t_rejected")) == 40


@once
def test_a_history_of_a_table_that_gets_a_mask_is_held_until_it_has_one_too(rig):
    people(rig)
    rig.table(
        "counted", sql="select n, count(*) as rows from t group by n", mode="history", key="n"
    )
    rig.table("past", sql="select id, mail as address from t", mode="history", key="id")
    rig.run()
    rig.tables["t"]["mask"] = "mail"
    assert "may still have the clear values of t.mail" in rig.run().message
    assert rig.run("counted").outcome == "unchanged"
    rig.tables["past"]["mask"] = "address"
    assert rig.run("past", accept=True).outcome == "held"
    assert rig.run("past", accept=True).outcome == "updated"
    assert (copies(rig), len(everything(rig, "past"))) == (set(), 3)


@once
def test_consent_to_something_else_makes_no_new_masking_key(rig):
    people(rig, 30, mask="mail")
    rig.run()
    rig.source.run("delete from t where id > 5")
    assert rig.run().outcome == "held"
    (rig.folder / "mask.key").unlink()
    assert "mask.key is missing" in rig.run(accept=True).message
    assert not (rig.folder / "mask.key").exists()


def without_mail(rig, **settings):
    """A table that keeps a column which its source has lost."""
    people(rig, **settings)
    rig.run()
    rig.source.run("alter table t drop mail")
    accepted(rig)


@on_each_warehouse
@pytest.mark.parametrize("mode", [UPSERT, {"mode": "append", "cursor": "id"}])
def test_undo_puts_back_the_values_of_a_column_that_the_source_had_lost(rig, mode):
    without_mail(rig, **mode)
    before = everything(rig)
    rig.source.run("delete from t where id = 2", "update t set n = 5 where id = 3")
    accepted(rig, full=True)
    undo(rig)
    assert everything(rig) == before


@on_each_warehouse
@pytest.mark.parametrize("mode", [UPSERT, {"mode": "history", "key": "id", "track": "id"}])
def test_undo_after_the_key_is_renamed(rig, mode):
    without_mail(rig, **mode)
    rig.source.run("update t set n = 10 - id")
    rig.run()
    rig.tables["t"]["rename"] = {"id": "number"}
    rig.run()
    done = undo(rig)
    rows = rig.warehouse.rows("select number, mail, n from t order by number")
    assert (rows, done.changed, done.added) == ([(n, f"{n}@clear", 1) for n in (1, 2, 3)], 3, 0)


@once
def test_a_correction_in_a_column_that_was_renamed_after_an_undo_is_not_held(rig):
    people(rig, **UPSERT)
    rig.run()
    rig.source.run("update t set n = 100")
    rig.run()
    undo(rig)
    rig.source.run("update t set n = 1")
    rig.tables["t"]["rename"] = {"n": "amount"}
    rig.run()
    rig.source.run("update t set n = 2")
    assert rig.run().outcome == "updated"


@once
def test_undo_does_not_reach_back_past_a_change_into_a_history(rig):
    people(rig, **UPSERT)
    rig.run()
    rig.source.run("update t set n = 2")
    rig.run()
    rig.tables["t"]["mode"] = "history"
    with pytest.raises(UsageError, match="set the mode back"):
        undo(rig)
    rig.run()
    with pytest.raises(UsageError, match="no load to undo"):
        undo(rig)


def with_many_versions(rig, check):
    people(rig, 10, mode="history", key="id", checks=[check], max_rejected="20%")
    for n in range(2, 7):
        rig.source.run(f"update t set n = {n}")
        assert rig.run().outcome == "updated"


@once
def test_past_versions_do_not_make_up_min_rows(rig):
    with_many_versions(rig, {"min_rows": 10})
    rig.source.run("delete from t where id = 1")
    assert "the table would have 9 current rows" in rig.run().message


@on_each_warehouse
def test_past_versions_do_not_hide_how_many_rows_are_rejected(rig):
    with_many_versions(rig, SMALL)
    for spoiled in range(1, 4):
        rig.source.run(f"update t set n = {spoiled} + 20 * (id in ({spoiled}, {spoiled + 1}))")
        assert rig.run().outcome == "updated"
    rig.source.run("update t set n = 10")
    assert "10 of 10 current rows (100%) would be rejected" in rig.run().message


@once
def test_lookback_keeps_a_row_that_moves_out_of_the_part_compared(rig):
    rig.source.run("create table t(id int primary key, day date)")
    rig.source.insert("t", [(n, f"2026-06-{1 + n % 14:02}") for n in range(700)])
    rig.table(mode="window", cursor="day", keep="30d", lookback="2d")
    rig.run()
    rig.source.run("delete from t where id = 27")
    assert rig.run().rows_read < 200
    rig.source.run("update t set day = '2026-06-01' where id = 13")
    assert rig.run().rows_total == 699
    assert rig.verify().ok


@once
def test_the_newest_value_follows_a_change_of_cursor(rig):
    rig.source.run("create table t(id int, day date)", "insert into t values (7, '2026-06-14')")
    rig.table(cursor="id")
    assert rig.run().newest == "7"
    rig.table(mode="archive", cursor="day", source_keeps="30d")
    assert rig.run().newest == "2026-06-14"
    rig.table()
    rig.run()
    assert rig.run(accept=True, now=NOW).newest is None


def dated(rig, constraint="primary key", **settings):
    rig.source.run(f"create table t(id int {constraint}, day date, n int)")
    rig.source.insert("t", [(n, f"2026-06-{1 + n % 14:02}", 10 * (n == 27)) for n in range(700)])
    rig.table(mode="window", cursor="day", keep="30d", lookback="2d", **settings)
    assert rig.run().outcome == "updated"


@pytest.mark.parametrize(
    ("rig", "key", "settings"),
    [
        *((f"sqlite-{warehouse}", "primary key", {}) for warehouse in WAREHOUSES),
        *((f"sqlite-{warehouse}", "primary key", {"checks": [SMALL]}) for warehouse in WAREHOUSES),
        ("postgres-postgres", "primary key", {}),
        ("mariadb-duckdb", "primary key", {}),
        ("sqlite-duckdb", "", {}),
        ("sqlite-duckdb", "", {"key": "id", "mask": "id", "rename": {"day": "d"}}),
    ],
    indirect=["rig"],
)
def test_lookback_keeps_a_row_that_takes_the_place_of_a_deleted_older_one(rig, key, settings):
    dated(rig, key, **settings)
    rig.source.run("delete from t where id = 0", "update t set day = '2026-06-01' where id = 27")
    rig.run()
    assert rig.verify().ok


@once
def test_lookback_holds_for_edits_and_new_rows(rig):
    dated(rig)
    rig.source.run(
        "update t set n = 1 where id in (0, 13)", "insert into t values (700, '2026-06-14', 0)"
    )
    assert counts(rig.run()) == (1, 1, 0)


@once
def test_an_older_change_does_not_hide_that_the_part_compared_has_shrunk(rig):
    dated(rig)
    rig.source.run("update t set n = 1 where id = 0", "delete from t where day > '2026-06-12'")
    assert "had 150 in the part compared (-67%)" in rig.run().message
    assert counts(rig.run(accept=True)) == (0, 1, 100)


@pytest.mark.parametrize("place", ["rejected", "undo"])
@only(["duckdb"], ["duckdb", "postgres"])
def test_a_change_of_type_rounds_no_value_that_is_kept_beside_the_table(rig, place):
    rig.source.run("create table t(id int, big bigint, n int)")
    rig.source.insert("t", [(1, None, 1), (2, 2**53 + 1, 10 if place == "rejected" else 1)])
    rig.table(**UPSERT, checks=[SMALL], max_rejected="50%")
    rig.run()
    rig.source.run("update t set big = null where id = 2 and n = 1", "delete from t where n = 10")
    rig.run()
    rig.source.run("alter table t alter big type double")
    accepted(rig)
    if place == "undo":
        undo(rig)
    rows = "(select id, big from t union all select id, big from t_rejected) r"
    assert int(rig.warehouse.value(f"select big from {rows} where id = 2")) == 2**53 + 1


@on_each_warehouse
def test_a_column_that_comes_back_is_held_for_the_values_of_rejected_rows(rig):
    people(rig, mode="archive", key="id", cursor="id", checks=[SMALL], max_rejected="50%")
    rig.source.run("update t set mail = null where id < 3", "update t set n = 10 where id = 3")
    rig.run()
    rig.source.run("alter table t drop mail")
    rig.run(accept=True)
    rig.source.run("alter table t add mail varchar(30)")
    assert "has mail again" in rig.run().message
    assert rig.warehouse.column("select mail from t_rejected") == ["3@clear"]


@once
@pytest.mark.parametrize("hiding", ["mask", "exclude"])
def test_hiding_a_column_that_was_dropped_by_hand_leaves_no_copy(rig, hiding):
    people(rig, **UPSERT)
    rig.run()
    rig.source.run("update t set n = 2")
    rig.run()
    rig.warehouse.run("alter table t drop mail")
    rig.tables["t"][hiding] = "mail"
    assert rig.run().outcome.is_good
    assert copies(rig) == set()


@once
@pytest.mark.parametrize("mode", [{}, UPSERT])
@pytest.mark.parametrize("hiding", ["mask", "exclude", "private"])
def test_a_hidden_column_that_the_source_renames_does_not_arrive_unnoticed(rig, mode, hiding):
    people(rig, **mode, **({} if hiding == "private" else {hiding: "mail"}))
    old = "password" if hiding == "private" else "mail"
    rig.source.run(*["alter table t rename mail to password"] * (hiding == "private"))
    rig.run()
    rig.run()
    rig.source.run("alter table t add other int")
    assert rig.run().outcome == "updated"
    rig.source.run(f"alter table t rename {old} to address")
    held = rig.run()
    assert held.outcome == "held" and f"{old} was hidden" in held.message
    rig.tables["t"] |= {"mask": "address", "exclude": []}
    if hiding == "mask":
        rig.tables["t"]["rename"] = {"address": "mail"}
    assert rig.run().outcome.is_good
    assert copies(rig) == set()


@once
@pytest.mark.parametrize("settings", [{"rename": {"mail": "old"}}, {"exclude": "mail"}])
def test_kept_values_are_not_overwritten_by_a_column_that_takes_their_name(rig, settings):
    people(rig, **UPSERT)
    rig.run()
    rig.source.run("delete from t where id = 1")
    rig.tables["t"] |= settings | {"rename": {"n": "mail", **settings.get("rename", {})}}
    assert "mail was loaded from the source's mail" in rig.run().message
    assert rig.warehouse.value("select mail from t where id = 1") == "1@clear"


@only(["postgres", "mariadb"], ["duckdb"])
def test_a_history_keeps_an_edit_that_comes_with_a_change_from_varchar_to_text(rig):
    people(rig, mode="history", key="id")
    rig.run()
    change = "alter mail type" if rig.source.engine == "postgres" else "modify mail"
    rig.source.run(f"alter table t {change} text", "update t set mail = 'new' where id = 1")
    rig.run()
    assert rig.warehouse.column("select mail from t where id = 1 order by 1") == ["1@clear", "new"]
    assert len(rig.ids()) == 4
