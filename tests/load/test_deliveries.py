"""Files that arrive, grow, correct each other and are removed."""

import os
import random
from collections import Counter

import pytest

from tests.load.rig import counts, only

pytestmark = only(["sqlite"])
HEADER = "id,day,amount\n"
TEA = "1,2026-03-04,3\n"


class Inbox:
    def __init__(self, folder):
        self.folder = folder / "in"
        self.folder.mkdir()
        self.clock = 1_700_000_000

    def save(self, name, rows, header=HEADER):
        (self.folder / name).write_bytes(f"{header}{rows}".encode())
        self.clock += 60
        os.utime(self.folder / name, (self.clock, self.clock))

    def remove(self, name):
        (self.folder / name).unlink()


@pytest.fixture
def inbox(rig):
    return Inbox(rig.folder)


def lines(numbers, amount=1, day=lambda n: 1):
    return "".join(f"{n},2026-03-{day(n):02},{amount}\n" for n in numbers)


def table(rig, mode, **settings):
    rig.table(file="in/*.csv", mode=mode, cursor="day", **settings)


def totals(rig):
    return rig.warehouse.rows("select count(*), sum(amount) from t")[0]


@pytest.mark.parametrize("mode", ["append", "archive", "upsert"])
@pytest.mark.parametrize("together", [False, True])
def test_a_later_file_corrects_an_earlier_one_in_every_kind_of_load(rig, inbox, mode, together):
    table(rig, mode, key="id")
    inbox.save("sales.csv", lines(range(110)))
    if not together:
        rig.run()
    inbox.save("corrections.csv", lines(range(10), 2))
    rig.run()
    assert totals(rig) == (110, 120)
    assert (rig.run(full=True).outcome, totals(rig)) == ("unchanged", (110, 120))
    assert rig.verify().ok
    inbox.remove("corrections.csv")
    assert (rig.run(full=True).outcome, totals(rig)) == ("held", (110, 120))


@pytest.mark.parametrize("mode", ["append", "archive"])
def test_two_teas_sold_on_one_day_are_two_rows(rig, inbox, mode):
    table(rig, mode)
    inbox.save("1.csv", TEA)
    rig.run()
    inbox.remove("1.csv")
    inbox.save("2.csv", TEA)
    assert counts(rig.run()) == (1, 0, 0)
    inbox.save("2.csv", TEA * 2)
    assert counts(rig.run()) == (1, 0, 0)
    (inbox.folder / "2.csv").rename(inbox.folder / "done.csv")
    assert rig.run().outcome == "unchanged"
    inbox.save("1.csv", TEA)
    assert rig.run().outcome == "unchanged", "a file that comes back adds nothing"
    assert totals(rig) == (3, 9)


def test_an_export_that_overlaps_a_removed_one_is_held(rig, inbox):
    table(rig, "append")
    inbox.save("week1.csv", lines(range(210), day=lambda n: 1 + n // 30))
    rig.run()
    inbox.remove("week1.csv")
    inbox.save("week2.csv", lines(range(180, 390), day=lambda n: 1 + n // 30))
    assert "30 kept rows (100%) come again in a new file" in rig.run().message
    table(rig, "append", key="id")
    assert (rig.run().outcome, totals(rig)) == ("updated", (390, 390))


@pytest.mark.parametrize("mode", ["append", "archive", "upsert", "keyless archive", "full"])
@pytest.mark.parametrize("cut", ["2026-03-02,9,12", "2026-03-02,9,", "2026-03-02,"])
def test_a_row_that_was_cut_off_does_not_outlive_its_complete_version(rig, inbox, mode, cut):
    # With the key last, a cut can also give the row another key.
    header, whole = "day,amount,id\n", "2026-03-02,9,1234\n2026-03-03,5,7\n"
    table(rig, mode.split()[-1], **({} if "keyless" in mode else {"key": "id"}))
    inbox.save("1.csv", "2026-03-01,4,12\n", header)
    inbox.save("2.csv", f"2026-03-01,1,1\n{cut}", header)
    rig.run()
    inbox.save("2.csv", f"2026-03-01,1,1\n{whole}", header)
    assert rig.run().outcome == "updated"
    rows = rig.warehouse.rows("select id, amount from t order by id")
    assert rows == [(1, 1), (7, 5), (12, 4), (1234, 9)]


@pytest.mark.parametrize("then", ["rolled", "renamed", "range", "new filter"])
def test_a_cut_row_is_also_found_in_a_file_that_changed_otherwise(rig, inbox, then):
    table(rig, "archive")
    inbox.save("1.csv", "1,2026-03-01,1\n2,2026-03-02,2\n3,2026-03-03,12")
    rig.run()
    whole = "1,2026-03-01,1\n" * (then != "rolled") + "2,2026-03-02,2\n3,2026-03-03,1234\n"
    inbox.remove("1.csv")
    inbox.save("done.csv" if then == "renamed" else "1.csv", whole)
    if then == "range":
        rig.run(start="2026-03-01", end="2026-03-09")
    table(rig, "archive", **({"where": "id > 0"} if then == "new filter" else {}))
    rig.run()
    assert totals(rig) == (3, 1237)


@pytest.mark.parametrize("more", [0, 3])
def test_a_rotated_file_adds_only_what_it_gained(rig, inbox, more):
    table(rig, "append")
    inbox.save("sales.csv", lines(range(10)))
    rig.run()
    if more:
        inbox.save("sales.csv", lines(range(10 + more)))
    (inbox.folder / "sales.csv").rename(inbox.folder / "old.csv")
    inbox.save("sales.csv", lines(range(100, 110)))
    assert counts(rig.run()) == (10 + more, 0, 0)


@pytest.mark.parametrize("mode", ["upsert", "archive"])
@pytest.mark.parametrize("setting", [{"ready": {"sql": "select 1"}}, {"where": "id >= 0"}])
def test_a_removed_correction_is_not_undone(rig, inbox, mode, setting):
    table(rig, mode, key="id")
    for name, rows in (("1.csv", lines(range(50))), ("2.csv", lines(range(5), 2))):
        inbox.save(name, rows)
        rig.run()
    inbox.remove("2.csv")
    table(rig, mode, key="id", **setting)
    assert rig.run().outcome == ("held" if "where" in setting else "unchanged")
    assert totals(rig) == (50, 55)


def test_a_rolling_export_that_blanks_its_rows_is_held_and_scattered_corrections_are_not(
    rig, inbox
):
    def export(numbers, amount=1, name="export.csv"):
        inbox.save(name, lines(numbers, amount, lambda n: 1 + n // 20))
        return rig.run()

    table(rig, "archive", key="id")
    export(range(500)), export(range(450, 520))
    assert export(range(0, 500, 20), 2, "corrections.csv").rows_changed == 25
    assert "would be overwritten" in export(range(450, 520), "").message


def test_another_branchs_file_may_use_the_same_numbers(rig, inbox):
    table(rig, "archive", key="id")
    for amount, name in enumerate(("east.csv", "west.csv"), 1):
        inbox.save(name, lines(range(40), amount, lambda n, shift=amount: 1 + (n + shift) % 9))
        assert counts(rig.run()) == (40, 0, 0)


def test_a_last_row_without_a_line_end_may_be_complete(rig, inbox):
    table(rig, "archive")
    inbox.save("1.csv", TEA.strip())
    rig.run()
    inbox.save("1.csv", TEA * 2)
    assert counts(rig.run()) == (1, 0, 0)


def test_one_file_of_a_mirror_that_loses_its_rows_is_held(rig, inbox):
    rig.table(file="in/*.csv")
    inbox.save("east.csv", lines(range(100)))
    inbox.save("west.csv", lines(range(5)))
    rig.run()
    inbox.save("west.csv", "")
    assert "in/west.csv had rows at the last good load, and now has none" in rig.run().message
    assert rig.run(accept=True).rows_total == 100


@pytest.mark.parametrize("mode", ["full", "append"])
def test_a_new_file_that_renames_a_column_is_held(rig, inbox, mode):
    table(rig, mode)
    inbox.save("1.csv", TEA)
    rig.run()
    inbox.save("2.csv", TEA, "id,day,net\n")
    held = rig.run()
    assert (held.outcome, totals(rig)) == ("held", (1, 3))
    assert "amount" in held.message
    assert rig.run(accept=True).rows_total == 2
    inbox.save("3.csv", TEA, "id,day,net\n")
    assert rig.run(accept=True).rows_total == 3


@pytest.mark.parametrize("seed", range(3))
def test_an_inbox_gives_each_row_that_was_delivered_once(rig, inbox, seed):
    chance, delivered, files = random.Random(seed), Counter(), {}
    table(rig, "archive")
    for number in range(14):
        event = (
            chance.choice(["new", "new", "grow", "remove", "rename", "full"]) if files else "new"
        )
        name = f"{number}.csv" if event == "new" else chance.choice(sorted(files))
        if event in ("new", "grow"):
            ids = [chance.randrange(3) for _ in range(chance.randint(1, 4))]
            delivered.update(ids)
            files[name] = files.get(name, "") + lines(ids)
            inbox.save(name, files[name])
        elif event == "remove":
            inbox.remove(name)
            del files[name]
        elif event == "rename":
            (inbox.folder / name).rename(inbox.folder / f"{number}.csv")
            files[f"{number}.csv"] = files.pop(name)
        rig.run(full=event == "full")
        assert Counter(rig.ids()) == delivered, (number, event)


def test_a_mirror_reads_only_the_files_that_were_added(rig, inbox):
    rig.table(file="in/*.csv", file_column="origin", mask="amount")
    inbox.save("2.csv", lines(range(50)))
    rig.load()
    inbox.save("1.csv", lines(range(3)))
    inbox.save("3.csv", "")
    added = rig.load()
    assert (added.rows_read, counts(added)) == (3, (3, 0, 0))
    assert len(rig.warehouse.rows("select distinct amount from t")) == 1
    verified = rig.verify()
    assert (verified.ok, verified.source_rows) == (True, 53)
    assert not rig.load(full=True).updated


def test_a_mirrors_old_files_are_read_again_when_a_new_one_changes_a_type(rig, inbox):
    rig.table(file="in/*.csv")
    inbox.save("1.csv", '1,2026-03-04,"1,234.5"\n')
    rig.run()
    inbox.save("2.csv", "2,2026-03-04,free\n")
    rig.run(accept=True)
    assert rig.warehouse.column("select amount from t order by id") == ["1,234.5", "free"]


def test_a_mirror_of_files_with_both_orders_of_dates_never_guesses(rig, inbox):
    rig.table(file="in/*.csv")
    for name, day in (("uk", "31/01/2026"), ("us1", "01/30/2026"), ("us2", "01/29/2026")):
        inbox.save(f"{name}.csv", f"1,{day},1\n")
        assert rig.run().outcome == "updated"
    inbox.save("uk2.csv", "1,01/02/2026,1\n")
    assert "no other value settles which" in rig.run().message


@pytest.mark.parametrize("seed", range(3))
def test_a_mirror_has_just_the_rows_of_its_files(rig, inbox, seed):
    chance, files = random.Random(seed), {}
    rig.table(file="in/*.csv", file_column="origin", max_shrink=1, monitor="off")
    for number in range(14):
        events = ["new", "new", "new and renamed", "new and removed", "new and rewritten"]
        event, new = chance.choice(events) if files else "new", f"{chance.random()}.csv"
        old = chance.choice(sorted(files)) if files else ""
        if "renamed" in event:
            (inbox.folder / old).rename(inbox.folder / f"{number}.csv")
            files[f"{number}.csv"] = files.pop(old)
        elif "removed" in event:
            inbox.remove(old)
            del files[old]
        for name in [new, old] if "rewritten" in event else [new]:
            files[name] = [chance.randrange(3) for _ in range(chance.randint(1, 4))]
            inbox.save(name, lines(files[name]))
        rig.load()
        wanted = Counter((name, id_) for name, ids in files.items() for id_ in ids)
        assert Counter(rig.warehouse.rows("select origin, id from t")) == wanted, (number, event)


@pytest.mark.parametrize(("mode", "outcome"), [("full", "held"), ("append", "failed")])
def test_euros_do_not_join_dollars(rig, inbox, mode, outcome):
    table(rig, mode)
    inbox.save("1.csv", lines([1], "$12"))
    rig.run()
    inbox.save("2.csv", lines([2], "€12"))
    assert (rig.run().outcome, rig.ids()) == (outcome, [1])


def test_a_mirror_loses_the_rows_of_a_file_that_was_removed_before_a_range_was_loaded(rig, inbox):
    rig.table(file="in/*.csv", cursor="id")
    inbox.save("1.csv", lines(range(5)))
    inbox.save("2.csv", lines([5]))
    rig.run()
    inbox.remove("2.csv")
    rig.run(start="0", end="2")
    inbox.save("3.csv", lines([6]))
    rig.run()
    assert rig.ids() == [0, 1, 2, 3, 4, 6]


def test_a_mirror_refuses_an_added_file_that_a_full_load_would(rig, inbox):
    rig.table(file="in/*")
    inbox.save("1.csv", "1\n", "id\n")
    rig.run()
    inbox.save("2.jsonl", '{"id": 2}\n', "")
    assert "is a JSON file but 1.csv is not" in rig.run().message


@pytest.mark.parametrize(("hidden", "settings"), [("pay", {"exclude": "pay"}), ("password", {})])
def test_a_hidden_column_that_a_new_file_renames_is_held(rig, inbox, hidden, settings):
    rig.table(file="in/*.csv", **settings)
    inbox.save("1.csv", "1,first\n", f"id,{hidden}\n")
    rig.run()
    inbox.save("2.csv", "2,second\n", "id,other\n")
    assert f"{hidden} was hidden, and the source now has other" in rig.run().message
    assert list(rig.warehouse.types("t")) == ["id"]
