"""`mask`: no clear value reaches the warehouse, joins still work, and the key is looked after."""

import hmac
import json
import re
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from freshline.columns import BIGINT, DATE, DOUBLE, TEXT, TIMESTAMP, TIMESTAMPTZ, decimal
from freshline.deadline import Deadline
from freshline.errors import ConfigError, FreshlineError
from freshline.load.sample import sample_of
from freshline.source.masks import masked
from tests.load.rig import counts, only
from tests.load.test_undo import undo

on_each_warehouse = only(["sqlite"])
on_one = only(["sqlite"], ["duckdb"])
ARCHIVE = {"mode": "archive", "cursor": "id"}
KEY = "a key of sixteen or more"
EMAILS = ["ann@x.org", "bo@x.org"]


def mask_of(value, of_type=TEXT, key=KEY):
    return masked(pa.array([value]), of_type, key.encode())[0].as_py()


def patrons(rig, table="t", **settings):
    rig.source.run(f"create table {table}(id int primary key, card int, email varchar(20))")
    rig.source.insert(table, [(1, 71, "ann@x.org"), (2, 72, "bo@x.org"), (3, None, None)])
    rig.table(table, **settings)


def emails(rig, table="t"):
    return rig.warehouse.column(f"select email from {table} order by id")


def test_a_mask_is_a_keyed_hash_that_no_type_changes():
    assert mask_of("42")[:32] == hmac.digest(KEY.encode(), b"42", "sha256").hex()[:32]
    assert mask_of("42") != mask_of("42", key="another key") != mask_of("042")
    for text, value, of_type in [
        ("42", 42, BIGINT),
        ("4200", Decimal("4200.00"), decimal(9, 2)),
        ("0", Decimal("0E-10"), decimal(12, 10)),
        ("1.5", Decimal("1.50"), decimal(9, 2)),
        ("1.5", 1.5, DOUBLE),
        ("4111111111111111", 4111111111111111.0, DOUBLE),
        ("1990-01-02", date(1990, 1, 2), DATE),
        ("1990-01-02 03:04:05", datetime(1990, 1, 2, 3, 4, 5), TIMESTAMP),
        ("1990-01-02 03:04:05", datetime(1990, 1, 2, 3, 4, 5, tzinfo=UTC), TIMESTAMPTZ),
    ]:
        assert mask_of(value, of_type) == mask_of(text), text


def test_a_mask_is_not_masked_again_but_another_hash_is():
    assert mask_of(mask_of("ann")) == mask_of("ann")
    assert mask_of("a" * 40) != "a" * 40


@pytest.mark.parametrize(
    "rig", ["postgres-postgres", "mariadb-mariadb", "duckdb-duckdb", "sqlite-duckdb"], indirect=True
)
def test_tables_files_and_queries_join_on_their_masks(rig):
    rig.settings["mask_key"] = KEY
    patrons(rig, mask=["email", "CARD"], key="card")
    (rig.folder / "loans.csv").write_text("id,card\n1,72\n2,x9\n")
    rig.table("loans", file="loans.csv", mask="card")
    rig.table("clear", sql="select id, 70 + id as card, card as masked from t", mask="card")
    rig.run()
    assert emails(rig) == [mask_of("ann@x.org"), mask_of("bo@x.org"), None]
    assert rig.warehouse.rows("select t.id, l.id from t join loans l using (card)") == [(2, 1)]
    assert rig.warehouse.column("select id from clear where card = masked order by 1") == [1, 2]
    rig.source.run("update t set email = 'new@x.org' where id = 2")
    assert counts(rig.load()) == (0, 1, 0)
    assert emails(rig)[1] == mask_of("new@x.org")
    assert rig.verify().ok and rig.verify("clear").ok
    assert rig.load().rows_read == 0
    assert not (rig.folder / "mask.key").exists()


@only(["postgres"], ["duckdb"])
def test_padding_does_not_change_a_mask(rig):
    rig.settings["mask_key"] = KEY
    rig.source.run("create table t(id int, email char(9))", "insert into t values (1, 'a')")
    rig.table(mask="email")
    rig.load()
    assert emails(rig) == [mask_of("a")]


@on_one
def test_the_key_is_made_once_by_a_run_and_kept_out_of_sight(rig):
    patrons(rig, mask="email")
    patrons(rig, "u", mask="email")
    assert "email masked" in rig.plan()
    assert not (rig.folder / "mask.key").exists()
    rig.run()
    key = (rig.folder / "mask.key").read_text().strip()
    assert emails(rig) == emails(rig, "u") == [*(mask_of(e, key=key) for e in EMAILS), None]
    assert "mask.key" in (rig.folder / ".gitignore").read_text().split()
    for path in (*rig.folder.glob("dw*"), *rig.folder.glob(".freshline/*.db")):
        assert not re.search(f"{key}|ann@x".encode(), path.read_bytes()), path
    shutil.rmtree(rig.folder / ".freshline")
    assert rig.run("t", full=True).outcome == "unchanged"


@on_one
def test_a_key_that_cannot_be_made_private_leaves_no_empty_file(rig, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Access is denied")

    patrons(rig, mask="email")
    with monkeypatch.context() as patch:
        patch.setattr("freshline.load.masking.close_to_others", refuse)
        assert "cannot be written: Access is denied" in rig.run().message
    assert rig.run().outcome == "updated"


@on_one
def test_a_lost_key_holds_every_masked_table_until_it_is_back_or_replaced(rig):
    patrons(rig, mask="email")
    rig.run()
    before, path = emails(rig), rig.folder / "mask.key"
    key = path.read_text()
    path.unlink()
    patrons(rig, "u", mask="email")
    for name in "tu":
        assert "Would be held: mask.key is missing" in rig.plan(name)
        step = rig.run(name)
        assert (step.outcome, path.exists()) == ("held", False)
        assert "mask.key is missing. It has the key that masked" in step.message
    with pytest.raises(FreshlineError, match="is missing"):
        rig.verify()
    path.write_text(KEY)
    assert "not the one that masked t" in rig.run("t").message
    path.write_text(key)
    assert (rig.run("t").outcome, rig.run("u").outcome) == ("unchanged", "updated")
    path.unlink()
    rig.run()
    assert rig.run(accept=True).outcome == "updated"
    assert emails(rig) == emails(rig, "u") != before


@on_each_warehouse
def test_masking_later_masks_the_rows_that_only_the_table_has(rig):
    rig.settings["mask_key"] = KEY
    patrons(rig, **ARCHIVE, key="card")
    rig.run()
    rig.warehouse.run("create view mails as select email from t")
    rig.source.run("delete from t where id = 1")
    rig.tables["t"]["mask"] = ["email", "card"]
    assert "would erase the clear values of card and email" in rig.run().message
    assert emails(rig) == [*EMAILS, None]
    step = rig.run(accept=True)
    assert "Masked column email." in step.message and counts(step) == (0, 0, 0)
    assert emails(rig) == [*map(mask_of, EMAILS), None]
    cards = rig.warehouse.column("select card from t order by id")
    assert cards == [mask_of("71"), mask_of("72"), None]
    assert set(rig.warehouse.column("select email from mails")) == set(emails(rig))
    step = rig.run()
    assert (step.outcome, step.warnings) == ("unchanged", [])


@on_each_warehouse
def test_values_of_any_type_get_the_same_masks_later_as_at_once(rig):
    header = "id,amount,day,seen,ratio,member"
    (rig.folder / "t.csv").write_text(
        f"{header}\n1,1.50,1990-01-02,1990-01-02 03:04:05.10,2,true\n"
    )
    rig.table(file="t.csv", columns={"ratio": "double"}, **ARCHIVE)
    rig.table("u", file="t.csv", columns={"ratio": "double"}, mask=header.split(",")[1:])
    rig.run()
    (rig.folder / "t.csv").write_text(f"{header}\n")
    rig.tables["t"]["mask"] = rig.tables["u"]["mask"]
    assert rig.run("t", accept=True).outcome == "updated"
    assert rig.warehouse.rows("select * from t") == rig.warehouse.rows("select * from u")


@on_each_warehouse
def test_a_mirror_follows_a_change_of_mind_and_so_do_tables_made_from_it(rig):
    patrons(rig)
    rig.table("copy", sql="select * from t")
    rig.run()
    rig.table(mask=["email", "card"])
    rig.run("t")
    if rig.run("copy").outcome == "held":
        rig.run("copy", accept=True)
    assert emails(rig) == emails(rig, "copy") and "@" not in str(emails(rig))
    rig.table()
    assert rig.run("t").outcome == "updated"
    assert rig.warehouse.rows("select * from t where id = 1") == [(1, 71, "ann@x.org")]


@on_one
def test_a_column_that_the_source_has_lost_can_be_masked(rig):
    patrons(rig, **ARCHIVE)
    rig.run()
    rig.source.run("alter table t drop email")
    rig.run(accept=True)
    rig.tables["t"]["mask"] = "email"
    assert (rig.run().outcome, rig.run(accept=True).outcome) == ("held", "updated")
    assert "@" not in str(emails(rig)) and emails(rig)[0]
    assert rig.run().outcome == "unchanged"


@on_one
def test_unmasking_is_held_for_kept_rows_and_for_a_private_name(rig):
    patrons(rig, **ARCHIVE, mask="email")
    rig.source.run("create table u(id int, ssn text)", "insert into u values (1, '078')")
    rig.table("u", mask="ssn")
    assert rig.run().warnings == []
    for name, table in rig.tables.items():
        del table["mask"]
        assert "is no longer masked" in rig.run(name).message


@on_one
def test_a_column_of_masks_cannot_become_the_cursor_of_kept_rows(rig):
    rig.source.run("create table t(id int, born date)", "insert into t values (1, '1990-01-31')")
    rig.table(mode="append", cursor="id", mask="born")
    rig.run()
    rig.table(mode="append", cursor="born")
    refused = rig.run(accept=True)
    assert (refused.outcome, rig.ids()) == ("failed", [1])
    assert "born cannot be the cursor, since the kept rows have only masks" in refused.message


@on_one
def test_the_editors_trial_shows_no_masked_value(rig):
    patrons(rig, mask="email", rename={"card": "number"})
    sample = sample_of(rig.config(), "t", 1, rig.notes, Deadline())
    assert [column.name for column in sample.columns] == ["id", "number", "email"]
    assert sample.rows == [("1", "71", "(masked)")]


@on_one
def test_a_mistaken_mask_loads_nothing(rig):
    patrons(rig, mask="emial")
    assert "`mask` names 'emial', which is not a column here. Did you mean" in rig.run().message
    assert "t" not in rig.warehouse.tables()
    rig.table(mask="id", cursor="ID")
    with pytest.raises(ConfigError, match="ID is the cursor"):
        rig.config()


@on_one
def test_an_error_about_a_masked_column_does_not_quote_its_value(rig):
    (rig.folder / "t.csv").write_text("id,card\n1,4711\n2,secret-9\n")
    rig.table(file="t.csv", columns={"card": "integer"}, mask="card")
    step = rig.run()
    assert step.outcome == "failed" and "card" in step.message and "secret-9" not in step.text


@only(["sqlite", "mariadb"], ["duckdb"])
def test_the_stored_checksums_tell_nothing_of_masked_values(rig):
    def sums():
        text = rig.warehouse.value("select summary from _freshline_tables").partition("\n")[0]
        return {hashes for _, _, hashes in json.loads(text)["ranges"]}

    rig.numbered(3000)
    rig.table(**ARCHIVE)
    rig.load()
    seen = [sums()]
    rig.tables["t"]["mask"] = "v"
    rig.load(accept=True)
    seen.append(sums())
    assert rig.load().rows_read == 0 and sums() == seen[-1]
    rig.source.run("update t set v = 'new' where id = 7")
    assert 0 < rig.load().rows_read < 3000
    # Nor may two versions share a pad, which their difference would cancel.
    seen.append(sums())
    assert len(set.union(*seen)) == sum(map(len, seen))
    undo(rig)
    rig.source.run("update t set v = 'v7' where id = 7")
    again = rig.load()
    assert not again.updated and 0 < again.rows_read < 3000


@only(["postgres"])
def test_a_mirror_can_be_unmasked_though_its_column_is_narrower_than_a_mask(rig):
    patrons(rig, mask="email")
    rig.run()
    rig.table()
    assert rig.run().outcome == "updated"
    assert emails(rig) == [*EMAILS, None]


@on_one
def test_a_hold_against_clear_values_keeps_none_of_them(rig):
    patrons(rig, mask="email")
    rig.run()
    rig.source.run("update t set card = 9 where id = 3")
    rig.run()
    rig.source.run("alter table t rename email to mail")
    assert "would be loaded in the clear" in rig.run().message
    kept = str(rig.warehouse.rows("select * from _freshline_diffs"))
    assert "card" in kept and "@" not in kept


def test_a_date_has_the_mask_of_its_midnight():
    day, midnight = date(1980, 5, 6), datetime(1980, 5, 6)
    assert mask_of("1980-05-06") == mask_of(day, DATE) == mask_of(midnight, TIMESTAMP)
    assert mask_of(midnight.replace(second=1), TIMESTAMP) == mask_of("1980-05-06 00:00:01")


@on_one
def test_masked_times_that_turn_into_text_are_held_where_rows_are_kept(rig):
    path, first = rig.folder / "t.jsonl", '{"id": 1, "at": "2024-01-01T10:00:00Z"}\n'
    path.write_text(first)
    rig.table(file=path.name, mask="at", **ARCHIVE)
    rig.run()
    path.write_text(first + '{"id": 2, "at": "n/a"}\n')
    held = rig.run()
    assert held.outcome == "held" and "new masks may not match" in held.message


@on_one
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", '[{"id": 1, "email": "ann@x.org'),
        ("t.csv", "id,email\n1,bo@x.org\n2,ann@x.org,see column B\n"),
        ("t.csv", 'id,email\n1,bo@x.org\n2,"ann@x.org\n'),
    ],
)
def test_a_message_does_not_quote_a_row_that_may_hold_a_masked_value(rig, name, content):
    (rig.folder / name).write_text(content)
    rig.table(file=name, mask="email")
    failed = rig.run()
    assert failed.outcome == "failed" and ", line " in failed.text and "@" not in failed.text
