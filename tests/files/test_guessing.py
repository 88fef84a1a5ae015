"""A long file that is loaded while it is checked ends up as if it had been checked first."""

import random

import pytest

from freshline.config.tables import Table
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.source.files import guessing
from freshline.source.files.inferred import InferredFile
from freshline.source.files.rows import open_files
from freshline.source.files.version import Version

AGAIN = "Starting again"
USUAL = ["12", "1.50", "1,5", "2026-01-31", "01/02/2026", "25/01/2026", "true", "abc", "", "3:16"]
LATE = [*USUAL, "007", "2.125", "9" * 25, "2026-01-31 10:00", "02/25/2026", "NULL", "$5", "é", " "]


@pytest.fixture(autouse=True)
def guess_at_small_files(small_blocks, monkeypatch):
    monkeypatch.setattr(guessing, "LEAST_BYTES", 0)
    monkeypatch.setattr(guessing, "_guessed_wrongly", set())


def long_file(usual, late, at=700):
    cells = [late if row == at else usual for row in range(900)]
    return "id;v\n" + "".join(f"{row};{cell}\n" for row, cell in enumerate(cells))


def outcome(dw, name):
    dw.table(name, file="data.csv")
    try:
        dw.load(name)
    except FreshlineError as error:
        return str(error).replace(name, ""), name in dw.warehouse.tables()
    rows = dw.warehouse.rows(f"select * from {name} order by id")
    notes = [line for line in dw.notes.lines if line.startswith("data.csv")]
    return dw.warehouse.declared(name), rows, dw.warnings, notes


@pytest.mark.parametrize("usual", USUAL)
def test_a_late_value_gives_what_it_gives_without_a_guess(dw, save, usual, monkeypatch):
    r = random.Random(usual + dw.warehouse.engine)
    for number, late in enumerate(r.sample(LATE, 5)):
        save(long_file(usual, late, r.choice([700, 899])))
        guessed = outcome(dw, f"guessed{number}")
        with monkeypatch.context() as patch:
            patch.setattr(guessing, "LEAST_BYTES", 2**30)
            assert guessed == outcome(dw, f"checked{number}"), late


def test_a_right_guess_gives_rows_before_the_file_is_read(dw, save, monkeypatch):
    was_complete, typed = [], InferredFile._typed
    monkeypatch.setattr(
        InferredFile,
        "_typed",
        lambda f, *rest: was_complete.append(f.is_complete) or typed(f, *rest),
    )
    save(long_file("1.50", "NULL"))
    dw.table(file="data.csv")
    assert dw.load().record.rows == 900
    assert was_complete and not any(was_complete)
    assert AGAIN not in dw.log
    assert "1 cell spelling NULL" in dw.log


def test_a_wrong_guess_rounds_nothing(dw, save):
    save(long_file("1.50", "2.125"))
    dw.table(file="data.csv")
    dw.load()
    assert AGAIN in dw.log
    assert str(dw.warehouse.value("select max(v) from t")) == "2.125"


def test_a_fault_that_the_guess_caused_is_not_the_last_word(dw, save):
    save(long_file("12", "abc"))
    dw.table(file="data.csv", where="v like 'a%'")
    dw.load()
    assert dw.ids() == [700]


def test_a_broken_last_line_leaves_the_old_rows(dw, save):
    save(long_file("12", "12"))
    dw.table(file="data.csv")
    dw.load()
    save(long_file("13", "13;surplus", at=899))
    with pytest.raises(FreshlineError, match="line 901 has 3 fields"):
        dw.load()
    assert dw.warehouse.rows("select count(*), max(v) from t") == [(900, 12)]


def test_a_file_that_is_asked_about_before_its_read_is_whole(dw, save):
    save(long_file("2026-06-01", "2026-06-15"))
    dw.table(file="data.csv", mode="append", cursor="v", ready={"newest_within": "2d"})
    assert dw.load().record.rows == 900
    assert AGAIN not in dw.log


def test_blocks_that_were_not_kept_are_parsed_again(save):
    path = save(long_file("12", "NA"))
    table = Table(file=path, null_values=["NA"])
    with open_files(table, {path: "data.csv"}, {}, Deadline(), guessable=Version(path)) as rows:
        first, second = (list(rows.batches(rows.columns)) for _ in range(2))
    assert first == second
    assert [row for batch in second for row in batch["id"].to_pylist()] == list(range(900))
    assert sum(batch["v"].null_count for batch in second) == 1


def test_totals_below_blocks_that_were_not_kept(dw, save):
    save(long_file("12", "12") + ";10800\n")
    dw.table(file="data.csv")
    with pytest.raises(FreshlineError, match="line 902 looks like a row of totals"):
        dw.load()


def test_a_total_that_debits_make_small_is_noticed_too(dw, save):
    amounts = [50, -49] * 450
    save("id;v\n" + "".join(f"{row};{v}\n" for row, v in enumerate(amounts)) + ";450\n")
    dw.table(file="data.csv")
    with pytest.raises(FreshlineError, match="line 902 looks like a row of totals"):
        dw.load()


def test_several_files_share_their_types(dw, save):
    save(long_file("12", "12"), "a.csv")
    save(long_file("12", "0.5"), "b.csv")
    dw.table(file="*.csv")
    dw.load()
    assert dw.warehouse.rows("select count(*), min(v) from t") == [(1800, 0.5)]
