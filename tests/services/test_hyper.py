"""Extracts, made by the real Hyper library and published to the fake Tableau.

Where the library has no wheel, FRESHLINE_TEST_HYPER_PYTHON can name a Python that has it.
"""

import importlib.util
import json
import os
import subprocess

import pytest

from freshline.actions import hyper
from tests.services import fake_tableau
from tests.services.shop import MAIL, OAK
from tests.support import IS_WINE

pytestmark = pytest.mark.skipif(IS_WINE, reason="Hyper's server cannot grow a file under Wine")
SALES = "Finance/Data/Sales"
READER = """
import json, sys
from tableauhyperapi import Connection, HyperProcess, Telemetry
with HyperProcess(Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU, parameters={"log_config": ""}) as p:
    query = 'table "Extract"."Extract"'
    with Connection(p.endpoint, sys.argv[1]) as c, c.execute_query(query) as r:
        names = [column.name.unescaped for column in r.schema.columns]
        print(json.dumps([dict(zip(names, row)) for row in r], default=str))
"""


@pytest.fixture
def configure(tableau, shop, tmp_path, monkeypatch):
    if python := os.environ.get("FRESHLINE_TEST_HYPER_PYTHON"):
        monkeypatch.setattr(hyper, "PYTHON", python)
    elif not importlib.util.find_spec("tableauhyperapi"):
        pytest.skip("tableauhyperapi is not installed")

    def read(content):
        (file := tmp_path / "read.hyper").write_bytes(content)
        return json.loads(subprocess.check_output([hyper.PYTHON, "-c", READER, file], cwd=tmp_path))

    def configure(service=None, sql=None, **settings):
        actions = {
            "kpi": {"tableau": {"datasource": SALES, "extract": "sales", **settings}},
            "send": {"needs": "kpi", "email": MAIL},
        }
        shop.configure(actions, tableau=tableau.service | (service or {}))
        if sql:
            whole = json.loads(shop.file.read_text())
            whole["tables"]["sales"] = {"sql": sql}
            shop.file.write_text(json.dumps(whole))

    tableau.read_extract = read
    tableau.add("datasource", "Finance/Data/Other")
    configure()
    return configure


def test_it_is_published_once_for_each_change_and_then_verified(shop, tableau, configure):
    assert "Would publish the data source" in shop.plan("kpi").lines[-1] and not tableau.jobs
    assert shop.run_well().step("kpi").message == f"Published the data source '{SALES}'."
    source = tableau.contents[-1]
    assert [(row["Branch"], row["day"], row["amount"]) for row in source.rows] == [
        ("East", "2027-01-04", 1200.5),
        (OAK, "2027-01-05", 34.25),
    ]
    assert shop.run_well().outcome == "unchanged"
    tableau.add("workbook", "Finance/KPI", ["Total"], reads=source)
    total = {"column": "amount", "take": "sum", "sql": "select sum(amount) from sales"}
    configure(verify={"view": "Finance/KPI/Total", **total})
    shop.sell()
    assert "It shows 1,244.75, as the warehouse does." in shop.run_well().step("kpi").message
    assert (len(tableau.jobs), len(shop.mails()), len(source.rows)) == (2, 2, 3)


def test_values_are_exact_in_an_upload_of_several_parts(shop, tableau, configure, monkeypatch):
    monkeypatch.setenv("TSC_FILESIZE_LIMIT_MB", "0")
    values = {
        "(-128)::tinyint": -128,
        "9007199254740993": 9007199254740993,
        "1234567890123456789012345678.0123456789": "1234567890123456789012345678.0123456789",
        "0.5::real": 0.5,
        "true": True,
        "'é\"' || chr(10)": 'é"\n',
        "''": "",
        "null::integer": None,
        "date '1000-03-01'": "1000-03-01",
        "timestamp '1500-01-31 10:00:00.000001'": "1500-01-31 10:00:00.000001",
        "timestamptz '2026-01-31 10:00+01'": "2026-01-31 09:00:00+00:00",
        "time '23:59:59.5'": "23:59:59.500000",
    }
    selected = ", ".join(f'{sql} as "c {number}"' for number, sql in enumerate(values))
    login = {"token": None, "token_name": None, "user": fake_tableau.USER}
    configure(login | {"connected_app": fake_tableau.CONNECTED_APP}, f"select {selected}")
    shop.run_well()
    assert list(tableau.contents[-1].rows[0].values()) == list(values.values())
    assert tableau.seen("PUT", "fileUploads") and "tableau:datasources:create" in tableau.scopes


def test_nothing_is_sent_after_a_fault(shop, tableau, configure):
    configure(sql="select timestamp_ns '2026-01-31 10:00:00.123456789' as v")
    assert "which Hyper cannot hold exactly" in shop.failure("kpi")
    configure(datasource="Finance/Data/other", sql="select 1 as v")
    assert "was not published by freshline" in shop.failure("kpi")
    configure(datasource="Finance/Date/Sales", sql="select 1 as v")
    assert "Did you mean 'Finance/Data'?" in shop.failure("kpi")
    assert not tableau.jobs
    tableau.add("datasource", SALES, description="From freshline", failure="No space is left")
    configure(sql="select 1 as v")
    assert "No space is left" in shop.failure("kpi")
