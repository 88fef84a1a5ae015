"""The excel action in real runs."""

import email
import email.policy
import os
import shutil
import subprocess
import sys
from datetime import date, datetime
from pathlib import Path
from unittest.mock import Mock

import pytest

from freshline.errors import ConfigError
from freshline.faultpoints import KILLED
from freshline.workbook import patch, render
from tests.workbook.books import (
    OLD_ROWS,
    add_part,
    cells,
    changed_parts,
    parts,
    plain_book,
    require_office,
    sales_book,
    text,
)
from tests.workbook.models import FROM_SALES, MODEL, add_model

FRESH = [["pen", 5], ["ink", 7], ["Total", 12]]


def add_costs(shop, path):
    with sales_book(path) as (book, _):
        columns = [{"header": "Item"}, {"header": "Amount"}]
        book.add_worksheet("Costs").add_table("A1:B2", {"name": "Costs", "columns": columns})
    shop.excel["tables"]["Costs"] = {"sql": "select item, -amount as amount from costs"}


def add_mail(shop, **parts):
    shop.settings["services"]["mail"] = {"type": "outbox", "path": "outbox"}
    mail = {"to": ["team@example.org"], "subject": "KPIs", **parts}
    shop.settings["actions"]["news"] = {"email": mail}


def mailed(shop):
    [file] = (shop.folder / "outbox").glob("*.eml")
    message = email.message_from_bytes(file.read_bytes(), policy=email.policy.default)
    return {part.get_filename(): part for part in message.walk() if part.get_filename()}


def test_it_refreshes_when_the_rows_change_and_only_then(shop, path):
    first = shop.run()
    assert (first.outcome, first.message) == ("updated", "Saved kpi.xlsx: Sales has 2 rows.")
    assert cells(path, "B3:C5") == FRESH
    saved = path.read_bytes()
    assert (shop.run().outcome, path.read_bytes()) == ("unchanged", saved)
    assert shop.run(force=True).message == "kpi.xlsx already holds these rows."
    shop.sell()
    assert (shop.run().outcome, cells(path, "B6:C6")) == ("updated", [["Total", 21]])


def test_only_the_tables_whose_rows_or_queries_changed_are_rewritten(shop, path):
    add_costs(shop, path)
    shop.run()
    before = parts(path)
    shop.sell()
    assert shop.run().message == "Saved kpi.xlsx: Sales has 3 rows."
    assert changed_parts(before, parts(path)) == {
        "xl/worksheets/sheet1.xml",
        "xl/tables/table1.xml",
    }
    shop.excel["tables"]["Costs"]["sql"] += " where amount > 5"
    assert shop.run().message == "Saved kpi.xlsx: Costs has 1 row."
    assert cells(path, "A2:B3", "Costs") == [["ink", -7], ["", ""]]


def test_a_deleted_then_republished_workbook_is_refreshed(shop, path):
    shop.run()
    path.unlink()
    gone = shop.run()
    assert (gone.outcome, "There is no workbook at" in gone.message) == ("failed", True)
    for _ in range(2):
        plain_book(path, totals=True)
        assert (shop.run().outcome, cells(path, "B3:C5")) == ("updated", FRESH)
    assert shop.run().outcome == "unchanged"


def test_two_actions_share_a_workbook_and_come_to_rest(shop, path):
    add_costs(shop, path)
    tables = {"Costs": shop.excel["tables"].pop("Costs")}
    shop.settings["actions"]["other"] = {"excel": {"path": "kpi.xlsx", "tables": tables}}
    shop.run()
    assert (cells(path, "C3:C3"), cells(path, "B2:B2", "Costs")) == ([[5]], [[-5]])
    shop.run()
    assert (shop.run().outcome, shop.run(step="other").outcome) == ("unchanged", "unchanged")


def test_save_as_leaves_the_template_and_rewrites_the_changed_tables(shop, path):
    add_costs(shop, path)
    shop.excel["save_as"], result = "out/today.xlsx", shop.folder / "out" / "today.xlsx"
    template = path.read_bytes()
    shop.run()
    shop.sell()
    assert shop.run().message == "Saved today.xlsx: Sales has 3 rows."
    assert (cells(result, "B5:B5"), cells(result, "B2:B2", "Costs")) == ([["pad"]], [[-5]])
    assert (path.read_bytes(), shop.run().outcome) == (template, "unchanged")
    result.unlink()
    assert (shop.run().outcome, result.exists()) == ("updated", True)


@pytest.mark.parametrize("change", ["template", "saved file", "list"])
def test_save_as_goes_back_to_the_template(shop, path, change):
    add_costs(shop, path)
    shop.excel["save_as"], result = "today.xlsx", shop.folder / "today.xlsx"
    shop.run()
    if change == "list":
        del shop.excel["tables"]["Costs"]
    else:
        edited = path if change == "template" else result
        add_part(edited, "xl/workbook.xml", "image", "xl/logo.png", b"logo")
    shop.sell()
    assert shop.run().outcome == "updated"
    assert ("xl/logo.png" in parts(result)) == (change == "template")
    assert cells(result, "B5:B5") == [["pad"]]
    assert (cells(result, "B2:B2", "Costs") == [[-5]]) == (change != "list")


def test_the_last_few_versions_are_kept(shop, path):
    shop.excel["keep_versions"] = 2
    replaced = []
    for _ in range(3):
        replaced.append(path.read_bytes())
        shop.sell()
        shop.run()
    assert [version.read_bytes() for version in shop.versions()] == replaced[1:]


def denied(*_, **__):
    raise PermissionError(13, "Permission denied")


def test_an_old_version_that_is_held_open_does_not_fail_the_refresh(shop, path, monkeypatch):
    shop.excel["keep_versions"] = 1
    shop.run()
    [held], unlink = shop.versions(), Path.unlink
    with monkeypatch.context() as windows:
        windows.setattr(Path, "unlink", lambda p, **k: (denied if p == held else unlink)(p, **k))
        shop.sell()
        assert (shop.run().outcome, len(shop.versions())) == ("updated", 2)
    shop.sell()
    assert (shop.run().outcome, len(shop.versions())) == ("updated", 1)


def test_a_result_that_could_not_be_cleared_away_is_never_saved(shop, path, monkeypatch):
    shop.excel["save_as"] = "out.xlsx"
    with monkeypatch.context() as windows:
        windows.setattr("freshline.actions.excel.copies.shutil", Mock(wraps=shutil, rmtree=Mock()))
        shop.run()
        for left in (shop.folder / ".freshline").rglob("result.xlsx"):
            shutil.copyfile(path, left)
        shop.excel["model"] = "keep"
        assert shop.run().message == "out.xlsx already holds these rows."


def test_a_workbook_that_excel_keeps_from_being_read_is_waiting(shop, path, monkeypatch):
    shop.run()
    monkeypatch.setattr("freshline.actions.excel.locations.digest", denied)
    assert "cannot be read" in shop.run().message
    path.with_name("~$kpi.xlsx").touch()
    assert shop.run().outcome == "waiting"


def test_a_refusal_names_the_cause_and_leaves_everything(shop, path):
    with sales_book(path) as (_, sheet):
        sheet.write("B6", "in the way")
    shop.sell(), shop.sell()
    before = path.read_bytes()
    result = shop.run()
    assert (result.outcome, path.read_bytes(), shop.versions()) == ("failed", before, [])
    assert "the cell B6" in result.message and "Nothing was saved to kpi.xlsx" in result.message


@pytest.mark.parametrize("marker", ["~$kpi.xlsx", ".~lock.kpi.xlsx#"])
def test_an_open_workbook_is_waiting(shop, path, marker):
    path.with_name(marker).touch()
    assert (shop.run().outcome, cells(path, "B3:C5")) == ("waiting", OLD_ROWS)
    path.with_name(marker).unlink()
    assert shop.run().outcome == "updated"


@pytest.mark.parametrize("retries", [0, 1])
def test_a_colleagues_save_meanwhile_is_never_overwritten(shop, path, monkeypatch, retries):
    shop.settings["retries"] = retries

    def colleague_saves(*arguments):
        monkeypatch.undo()
        with sales_book(path, totals=True) as (_, sheet):
            sheet.write("F1", "my note")
        return patch.verify(*arguments)

    monkeypatch.setattr(patch, "verify", colleague_saves)
    result = shop.run()
    assert cells(path, "F1:F1") == [["my note"]]
    assert cells(path, "B3:C5") == (FRESH if retries else OLD_ROWS)
    assert retries or "Someone changed kpi.xlsx while it was being refreshed" in result.message


@pytest.mark.skipif(sys.platform == "win32", reason="modes and links are POSIX's")
def test_permissions_and_links_are_kept(shop, path):
    real = path.rename(path.with_name("real.xlsx"))
    real.chmod(0o640)
    os.utime(real, (0, 0))
    path.symlink_to(real)
    shop.run()
    assert (path.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert (cells(real, "B3:C5"), real.stat().st_mtime > 0) == (FRESH, True)


@pytest.mark.parametrize(
    ("point", "left"),
    [("writing", OLD_ROWS), ("before_replace", OLD_ROWS), ("after_replace", FRESH)],
)
def test_a_kill_leaves_the_old_file_or_the_new(shop, path, point, left):
    original = path.read_bytes()
    shop.run("sales", step="sales")
    command = [sys.executable, "-m", "freshline", "run", "-c", shop.file]
    dying = os.environ | {"FRESHLINE_DIE_AT": f"workbook.{point}"}
    assert subprocess.run(command, env=dying, capture_output=True).returncode == KILLED
    assert cells(path, "B3:C5") == left
    assert (shop.run().outcome, cells(path, "B3:C5")) == ("updated", FRESH)
    assert shop.versions()[-1].read_bytes() == original
    assert [file.name for file in shop.folder.glob("*kpi*")] == ["kpi.xlsx"]
    assert list(shop.folder.glob(".freshline/workbooks/.*/*")) == []


def test_values_from_a_postgresql_warehouse(shop, path, postgres):
    plain_book(path, columns=[{"header": name} for name in ("Mean", "Id", "Day", "At")])
    shop.settings |= {"warehouse": postgres.new_database(), "timezone": "Asia/Tokyo"}
    shop.excel["tables"]["Sales"] = {
        "sql": "select '007' as item, sum(amount) as amount, avg(amount) / 8 as mean, "
        "9007199254740993 as id, date '2026-08-09' as day, timestamptz '2026-08-09 20:00Z' as at "
        "from sales"
    }
    assert shop.run().outcome == "updated"
    expected = ["007", 12, 0.75, "9007199254740993", date(2026, 8, 9), datetime(2026, 8, 10, 5)]
    assert cells(path, "B3:G3") == [expected]


def test_a_table_with_a_key_arrives_in_its_order(shop, path):
    shop.settings["tables"]["sales"]["key"] = "item"
    shop.run()
    assert cells(path, "B3:B4") == [["ink"], ["pen"]]


@pytest.mark.parametrize(
    "settings", [{"key": "ITEM"}, {"key": "item", "rename": {"item": "Item_"}}], ids=str
)
def test_a_key_orders_the_rows_however_the_warehouse_spells_it(shop, path, postgres, settings):
    shop.settings["warehouse"] = postgres.new_database()
    shop.settings["tables"]["sales"] |= settings
    result = shop.run()
    assert cells(path, "B3:B4") == [["ink"], ["pen"]], result.message


def test_a_tagged_step_gives_only_its_own_rows(shop, path):
    for step in ("sales", "costs"):
        shop.settings["tables"][step] |= {"to": "ledger", "tag": {"side": step}, "key": "item"}
    shop.run("all-tables", step="sales")
    assert shop.run().message == "Saved kpi.xlsx: Sales has 2 rows."
    assert cells(path, "B3:B4") == [["ink"], ["pen"]]


def test_a_sheet_fed_model_is_reported_as_pending(shop, path):
    add_model(path, queries={"Facts": FROM_SALES})
    assert shop.run().message == "Saved kpi.xlsx: Sales has 2 rows; model refreshes when opened."
    assert "model refreshes when opened" in shop.log


def test_a_database_fed_model_is_never_a_success_unless_it_is_to_be_kept(shop, path):
    add_model(path)
    before = parts(path)
    result = shop.run()
    assert (result.outcome, parts(path)) == ("failed", before)
    assert "reads a database through 'Feed'" in result.message and "engine: excel" in result.remedy
    shop.excel["model"] = "keep"
    assert "the model's data is as it was" in shop.run().message
    assert parts(path)[MODEL] == before[MODEL]
    assert "refreshOnLoad" not in text(path, "xl/connections.xml")


def test_plan_finds_faults_and_writes_nothing(shop, path):
    before = path.read_bytes()
    assert shop.plan().lines == ["Would refresh kpi.xlsx: Sales ('Data'!B2:C6) from sales."]
    assert (path.read_bytes(), (shop.folder / ".freshline").exists()) == (before, False)
    shop.run("sales", step="sales")
    shop.excel["tables"] = {"Sales": {"sql": "select item from sales"}}
    assert "no column 'Amount'" in shop.plan().lines[0]
    shop.excel["tables"] = {"Sale": "sales"}
    assert shop.plan().lines == ["The workbook has no table 'Sale'. Its tables are: Sales."]


def test_a_mail_carries_the_workbook_and_its_picture(shop, path, monkeypatch):
    require_office()
    made, real = [], render.render
    monkeypatch.setattr(render, "render", lambda *given: made.append(given) or real(*given))
    shop.excel["image"] = {"view": "Data", "save_as": "out/kpi.png"}
    add_mail(shop, attach=["book"], images=[{"of": "book"}])
    assert shop.run(step="news").outcome == "updated"
    files = mailed(shop)
    assert files["kpi.xlsx"].get_content() == path.read_bytes()
    assert files["kpi Data.png"].get_content() == (shop.folder / "out" / "kpi.png").read_bytes()
    assert len(made) == 1


def test_a_mail_is_not_sent_with_a_filter_dropped(shop):
    add_mail(shop, attach=[{"of": "book", "filters": {"Item": "pen"}}])
    assert "cannot be shown with filters" in shop.run(step="news").message
    assert not (shop.folder / "outbox").exists()


def test_without_libreoffice_everything_says_what_to_install(shop, path, monkeypatch):
    monkeypatch.setattr(render, "find_office", lambda: None)
    shop.excel["image"] = True
    add_mail(shop, images=[{"of": "book"}])
    result = shop.run()
    assert (result.outcome, cells(path, "B3:C5")) == ("updated", FRESH)
    for said in (
        result.warnings[0],
        shop.plan().warnings[0],
        shop.plan("news").lines[-1],
        shop.run(step="news").text,
    ):
        assert "apt install libreoffice-calc" in said
    shop.excel["image"] = {"save_as": "kpi.pdf"}
    assert [shop.run().outcome for _ in range(2)] == ["failed", "failed"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"path": None}, "either path or sharepoint"),
        ({"path": None, "sharepoint": "a.xlsx"}, "needs a service of type sharepoint"),
        ({"save_as": "b.xlsm"}, "keeps the workbook's format"),
        ({"tables": {"Sales": "sale"}}, "Did you mean 'sales'"),
        ({"engine": "excel"}, "engine: excel and connections go together"),
        ({"image": {"save_as": "a.jpg"}}, "must end in .png"),
    ],
)
def test_bad_settings(shop, change, said):
    shop.excel |= change
    with pytest.raises(ConfigError, match=said):
        shop.project()
