"""Taking back loads, and what the next run then does."""

import random
from datetime import timedelta

import pytest

from freshline import Project, UsageError
from freshline.errors import Stopped
from tests.load.rig import NOW, counts, in_modes, only

on_each_warehouse = only(["sqlite"])
once = only(["sqlite"], ["duckdb"])
MODES = {
    "upsert": {"mode": "upsert", "key": "id", "cursor": "day"},
    "append": {"mode": "append", "cursor": "day"},
    "archive": {"mode": "archive", "key": "id", "cursor": "day"},
    "history": {"mode": "history", "key": "id"},
}


def undo(rig, name="t", now=NOW, **options):
    with Project(rig.write_config(), clock=lambda: now) as project:
        return project.undo(name, **options)


def everything(rig, table="t"):
    return sorted(rig.warehouse.rows(f"select * from {table}"), key=repr)


def day(rig, number, times=1):
    ids = range(10 * number, 10 * number + 5)
    rig.source.insert("t", [(n, f"2026-06-{number:02}", n * times, f"note{n}") for n in ids])


def loaded(rig, days, **settings):
    """Load some days one by one, and give the table after each."""
    rig.source.run("create table t(id int, day date, amount int, note varchar(9))")
    rig.table(**settings)
    states = []
    for number in range(1, days + 1):
        day(rig, number)
        assert rig.run().outcome == "updated"
        states.append(everything(rig))
    return states


@in_modes(MODES, ["upsert"])
def test_a_bad_day_is_taken_back_and_stays_out_until_it_is_corrected(rig, mode):
    first, second = loaded(rig, 2, **MODES[mode])
    day(rig, 3, times=100)
    rig.source.run("update t set amount = 0 where id = 10")
    assert rig.run().outcome == "updated"
    done = undo(rig)
    assert (everything(rig), done.rows_total) == (second, 10)
    assert (done.removed, done.changed) == ((6, 0) if mode == "append" else (5, 1))
    for _ in range(2):
        held = rig.run()
        assert (held.outcome, everything(rig)) == ("held", second)
        assert "to 6 rows that `freshline undo` took back" in held.message
    undo(rig)
    assert everything(rig) == first
    with pytest.raises(UsageError, match="no load to undo"):
        undo(rig)
    rig.source.run("update t set amount = id", "update t set note = 'fixed' where id >= 20")
    fixed = rig.run()
    assert (counts(fixed), fixed.warnings, rig.verify().ok) == ((10, 0, 0), [], True)


@only(warehouses=["duckdb"])
def test_accepting_loads_the_rows_again_and_reads_only_their_ranges(rig):
    rig.source.run("create table t(id int, day date, amount int, note varchar(9))")
    rig.source.insert("t", [(n, f"2026-05-{1 + n % 28:02}", n, "") for n in range(100, 3100)])
    rig.table(**MODES["append"])
    rig.run()
    day(rig, 9)
    rig.run()
    undo(rig)
    held = rig.run()
    assert (held.outcome, held.rows_read < 1500) == ("held", True)
    assert (counts(rig.run(accept=True)), rig.run().outcome) == ((5, 0, 0), "unchanged")
    assert undo(rig).removed == 5


@on_each_warehouse
def test_a_file_is_taken_back_with_only_its_own_copies_of_a_row(rig):
    rig.table(file="*.csv", **MODES["append"])
    for name, lines in (("a", "1,5\n2,5\n"), ("b", "1,5\n3,500\n")):
        text = "".join(f"2026-06-01,{line}\n" for line in lines.split())
        (rig.folder / f"{name}.csv").write_text(f"day,id,amount\n{text}")
        rig.run()
    undo(rig)
    assert (rig.ids(), rig.run().outcome) == ([1, 2], "held")
    (rig.folder / "b.csv").write_text("day,id,amount\n2026-06-01,3,5\n")
    assert (rig.run().outcome, rig.ids(), rig.run().outcome) == ("updated", [1, 2, 3], "unchanged")
    undo(rig)
    (rig.folder / "b.csv").unlink()
    assert (rig.run().outcome, rig.ids()) == ("unchanged", [1, 2])


@on_each_warehouse
@pytest.mark.parametrize("mode", ["upsert", "history"])
def test_rows_that_a_load_removed_or_closed_come_back(rig, mode):
    *_, last = loaded(rig, 2, **MODES[mode])
    rig.source.run("delete from t where id < 12")
    assert rig.run(full=True, accept=True).rows_removed == 2
    assert (undo(rig).added, everything(rig)) == (2, last)
    assert "to 2 rows that `freshline undo` took back" in rig.run(full=True).message


@on_each_warehouse
@pytest.mark.parametrize("setting", ["exclude", "mask"])
def test_private_values_are_erased_from_every_copy_and_undo_still_works(rig, setting):
    loaded(rig, 2, **MODES["upsert"])
    if setting == "mask":
        rig.table("mirror", sql="select id, substr(note, 1, 9) as start from t")
        rig.table("kept", sql="select * from t", **MODES["upsert"])
        rig.run()
    rig.source.run("update t set amount = 0, note = 'note' where id = 10")
    rig.run()
    rig.tables["t"][setting] = "note"
    assert (rig.run("t").outcome, rig.run("t", accept=True).outcome) == ("held", "updated")
    if setting == "mask":
        # A SQL table that keeps rows is held for its own clear values.
        assert (rig.run("kept").outcome, rig.run(accept=True).outcome) == ("held", "updated")
    for table in rig.warehouse.tables() ^ {"_freshline_tables", "_freshline_diffs"}:
        assert "'note" not in repr(everything(rig, table)), table
        assert ':"note' not in repr(everything(rig, table)), table
    assert (undo(rig).changed, undo(rig).removed) == (1, 5)
    assert rig.warehouse.column("select amount from t order by id") == [10, 11, 12, 13, 14]
    assert "note" not in repr(everything(rig))


@on_each_warehouse
def test_undo_reaches_across_changes_of_columns(rig):
    loaded(rig, 2, **MODES["upsert"])
    rig.source.run("alter table t add extra int", "update t set amount = 5000000000, extra = 1")
    rig.run()
    rig.source.run("alter table t drop note", "update t set amount = 1 where id = 10")
    rig.tables["t"]["rename"] = {"extra": "more"}
    assert rig.run(accept=True).outcome == "updated"
    assert [undo(rig).changed for _ in range(3)] == [1, 10, 0]
    assert rig.warehouse.rows("select id, amount, note, more from t order by id") == [
        (n, n, f"note{n}", None) for n in range(10, 15)
    ]


@on_each_warehouse
def test_undo_takes_back_rejected_rows_too(rig):
    check = {"between": {"column": "amount", "max": 1000}, "level": "quarantine"}
    (first,) = loaded(rig, 1, **MODES["upsert"], checks=[check], max_rejected=1)
    day(rig, 2, times=48)
    rig.source.run("update t set amount = 9999 where id = 10")
    assert (counts(rig.run()), rig.ids("t_rejected")) == ((1, 0, 1), [10, 21, 22, 23, 24])
    done = undo(rig)
    assert (done.added, done.removed, everything(rig), rig.ids("t_rejected")) == (1, 1, first, [])
    assert rig.run().outcome == "held"


@on_each_warehouse
def test_only_the_touched_rows_are_kept_and_only_for_two_weeks(rig):
    loaded(rig, 1, **MODES["append"])
    assert rig.warehouse.tables() == {"t", "_freshline_tables"}
    for number in (2, 12):
        day(rig, number)
        rig.run(now=NOW + timedelta(days=number))
    kept = "select id from _freshline_undo_t where id is not null order by id"
    assert rig.warehouse.column(kept) == [*range(20, 25), *range(120, 125)]
    with Project(rig.write_config(), clock=lambda: NOW + timedelta(days=16.1)) as project:
        assert [(load.at, load.added) for load in project.undoable("t")] == [
            (NOW + timedelta(days=12), 5)
        ]
    rig.run(now=NOW + timedelta(days=18))
    assert rig.warehouse.column(kept) == list(range(120, 125))
    with pytest.raises(UsageError, match="for 14 days"):
        undo(rig, now=NOW + timedelta(days=26.1))
    rig.run(now=NOW + timedelta(days=28))
    assert everything(rig, "_freshline_undo_t") == []


@once
def test_what_depends_on_the_table_is_behind_and_can_catch_up(rig):
    loaded(rig, 2, **MODES["append"])
    rig.table("total", sql="select sum(amount) as n from t")
    rig.run()
    done = undo(rig)
    assert (done.behind, "freshline run total" in done.message) == (["total"], True)
    with Project(rig.write_config()) as project:
        for ask in (True, False):
            table, total = project.status(ask_warehouse=ask).steps
            assert (table.rows_total, table.newest, total.behind) == (5, "2026-06-01", ["t"])
        assert project.log(done.run)[0].options == ["--undo"]
    assert rig.run("total").outcome == "updated"
    assert rig.warehouse.value("select n from total") == 60


@on_each_warehouse
def test_an_undo_that_fails_at_its_end_changes_nothing(rig):
    def fail():
        raise Stopped("The time is up.")

    first, second = loaded(rig, 2, **MODES["append"])
    with pytest.raises(Stopped):
        rig._call("undo", "t", NOW, {"before_commit": fail})
    assert (everything(rig), rig.run().outcome) == (second, "unchanged")
    undo(rig)
    assert everything(rig) == first


@once
def test_a_flag_goes_with_the_load_that_raised_it(rig):
    loaded(rig, 0, **MODES["append"])
    rig.source.insert("t", [(n, f"2026-06-{1 + n // 40:02}", n % 9, "") for n in range(480)])
    rig.run()
    rig.source.insert("t", [(999, "2026-06-13", 1, "")])
    assert rig.load().record.flags
    undo(rig)
    rig.source.run("delete from t where id = 999")
    assert rig.load().record.flags == {}


@once
def test_one_entry_of_a_shared_table_is_undone_by_itself(rig):
    rig.table("u", from_="src.t", to="t", tag={"site": "w"}, **MODES["append"])
    loaded(rig, 2, tag={"site": "e"}, **MODES["append"])
    undo(rig, "u")
    assert rig.warehouse.column("select count(*) from t group by site order by site") == [10, 5]
    assert (rig.run("t").outcome, rig.run("u").outcome) == ("unchanged", "held")


@once
def test_refusals_change_nothing(rig):
    rig.table(**MODES["append"])
    with pytest.raises(UsageError, match="not been loaded"):
        undo(rig)
    *_, last = loaded(rig, 2, **MODES["append"])
    with pytest.raises(UsageError, match="has changed since you looked"):
        undo(rig, version="other")
    rig.table()
    with pytest.raises(UsageError, match=r"(?s)is a mirror of its source.*at the source"):
        undo(rig)
    rig.table(**MODES["append"])
    rig.warehouse.run("delete from t where id = 24")
    with pytest.raises(UsageError, match="changed outside freshline"):
        undo(rig)
    assert everything(rig) == last[:-1]


@once
def test_the_first_rows_of_a_table_that_began_empty_can_be_undone(rig):
    loaded(rig, 0, **MODES["append"])
    rig.run()
    day(rig, 1)
    rig.run()
    assert (undo(rig).removed, rig.ids(), rig.run().outcome) == (5, [], "held")


@only(["sqlite"], ["postgres", "mariadb"])
def test_a_row_that_others_refer_to_is_changed_back_in_place(rig):
    (first,) = loaded(rig, 1, **MODES["upsert"])
    rig.warehouse.run(
        "alter table t add primary key (id)",
        "create table child(id bigint, foreign key (id) references t(id) on delete cascade)",
        "insert into child values (10)",
    )
    rig.source.run("update t set amount = 0")
    rig.run()
    undo(rig)
    assert (everything(rig), rig.ids("child")) == (first, [10])


@in_modes(MODES, ["append", "history"])
def test_any_run_of_loads_is_undone_step_by_step(rig, mode):
    chance = random.Random(mode)
    check = {"between": {"column": "amount", "max": 1}, "level": "quarantine"}
    loaded(rig, 0, **MODES[mode], checks=[check], max_rejected=1, allow_empty=True)
    is_unique, states = mode in ("upsert", "history"), []
    for number in range(6):
        ids = (chance.sample if is_unique else lambda of, k: chance.choices(of, k=k))(range(6), 5)
        rig.source.run("delete from t")
        days = ["2026-06-01", "2026-06-01", f"2026-06-0{number + 1}", *[None] * (not is_unique)]
        last = days[2] if is_unique else None
        rig.source.insert(
            "t",
            [
                (n, last or chance.choice(days), chance.randrange(3), chance.choice(["a", None]))
                for n in ids
            ],
        )
        step = rig.run(accept=True, now=NOW + timedelta(hours=number))
        if step.outcome != "unchanged":
            assert step.outcome == "updated", step.message
            states.append((everything(rig), everything(rig, "t_rejected")))
    assert len(states) > 4
    for state in reversed(states[:-1]):
        undo(rig)
        assert (everything(rig), everything(rig, "t_rejected")) == state


@only(["sqlite"], ["postgres"])
def test_a_login_that_may_create_no_table_still_loads(rig):
    loaded(rig, 1, **MODES["append"])
    role = f"writer_{rig.warehouse.url.rpartition('/')[2]}"
    rig.warehouse.run(f"create role {role}", f"grant all on t, _freshline_tables to {role}")
    rig.settings["warehouse"] = f"{rig.warehouse.direct_url}?options=-c%20role%3D{role}"
    day(rig, 2)
    assert rig.load().rows_added == 5
    assert "This load cannot be undone. The login may not create" in rig.log
    with Project(rig.write_config()) as project:
        assert (project.diff("t").added, project.undoable("t")) == (5, [])
