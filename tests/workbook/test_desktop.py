"""`engine: excel` against a stand-in for Excel's objects: our calls, not their effect."""

import contextlib
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from freshline.workbook import desktop
from tests.workbook.books import edit, parts
from tests.workbook.models import add_model

ORIGINAL = (
    'OLEDB;Provider=SQLOLEDB;Integrated Security=SSPI;Extended Properties="a;UID=b";User ID=me'
)
WITH_LOGIN = (
    'OLEDB;Provider=SQLOLEDB;Extended Properties="a;UID=b";User ID="batch";Password="p;""w"'
)


@pytest.fixture
def chosen(shop, path):
    add_model(path)
    shop.excel |= {"engine": "excel", "connections": {"Feed": "shop"}}
    login = {"user": "batch", "password": 'p;"w'}
    shop.settings["jobs"] = {"night": {"run": ["sales", "book"], "credentials": {"shop": login}}}


@pytest.fixture
def excel(chosen, monkeypatch):
    excel = MagicMock(seen=[])
    workbook = excel.Workbooks.Open.return_value
    connection = workbook.Connections.return_value
    connection.Type, connection.Ranges = 1, []
    state = connection.OLEDBConnection = SimpleNamespace(Connection=ORIGINAL, BackgroundQuery=True)
    connection.Refresh = lambda: excel.seen.append(("refresh", *vars(state).values()))
    workbook.Save = lambda: excel.seen.append(("save", *vars(state).values()))
    monkeypatch.setattr(desktop, "require_excel", lambda: None)
    monkeypatch.setattr(desktop, "_excel", lambda _: contextlib.nullcontext(excel))
    return excel


def test_the_jobs_login_is_there_for_the_refresh_and_gone_for_the_save(shop, excel):
    assert shop.run("night").message == "Saved kpi.xlsx: Sales has 2 rows; Excel refreshed Feed."
    assert excel.seen == [("refresh", WITH_LOGIN, False), ("save", ORIGINAL, True)]
    excel.Workbooks.Open.return_value.Connections.assert_called_once_with("Feed")


def test_a_password_that_excel_saved_anyway_stops_the_save(shop, path, excel):
    def save():
        copy = Path(excel.Workbooks.Open.call_args.args[0])
        edit(copy, "xl/connections.xml", "Source=dw", "Source=dw;Password='p;&quot;w'")

    excel.Workbooks.Open.return_value.Save = save
    before = parts(path)
    assert "Excel kept a password" in shop.run("night").message
    assert parts(path) == before


@pytest.mark.skipif(sys.platform == "win32", reason="this is about other systems")
def test_other_systems_and_unknown_connections_are_refused(shop, chosen):
    assert "needs Windows with desktop Excel" in shop.run().message
    shop.excel["connections"] = ["Fed"]
    assert "no connection 'Fed'. Did you mean 'Feed'?" in shop.run().message
