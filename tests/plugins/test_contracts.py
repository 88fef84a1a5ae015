"""The contract tests, on the built-in sources and warehouses and on plug-ins."""

from datetime import date
from pathlib import Path
from urllib.parse import quote

import pytest

from freshline import plugins
from freshline.faultpoints import KILLED
from freshline.testing import SourceContract, WarehouseContract
from freshline.testing.trial import Trial
from tests.databases import new_database
from tests.load.rig import SOURCES, WAREHOUSES

ROWS = [{"id": n, "made": date(2026, 3, n), "v": v} for n, v in ((1, "a"), (2, "é"), (3, None))]


class ThreeRows(SourceContract):
    key, cursor = "id", "made"

    @pytest.fixture
    def rows(self):
        return ROWS


class TestDatabaseSources(ThreeRows):
    @pytest.fixture(params=SOURCES)
    def source(self, request, tmp_path):
        source = new_database(request.param, request, tmp_path, "origin")
        source.run("create table t(id int primary key, made date, v varchar(9))")
        source.insert("t", [(row["id"], str(row["made"]), row["v"]) for row in ROWS])
        return source

    @pytest.fixture
    def sources(self, source):
        return {"src": source.url}

    @pytest.fixture
    def add_row(self, source):
        return lambda: source.insert("t", [(4, "2026-03-04", "d")])

    @pytest.fixture
    def table(self):
        return {"from": "src.t"}


class TestFiles(ThreeRows):
    @pytest.fixture
    def table(self, tmp_path):
        lines = (f"{row['id']},{row['made']},{row['v'] or ''}\n" for row in ROWS)
        (tmp_path / "t.csv").write_text("id,made,v\n" + "".join(lines), encoding="utf-8")
        return {"file": "t.csv"}

    @pytest.fixture
    def add_row(self, tmp_path):
        path = tmp_path / "t.csv"
        return lambda: path.write_bytes(path.read_bytes() + b"4,2026-03-04,d\n")


def test_the_contract_fails_a_source_whose_versions_miss_a_change(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(toy.Listed, "versions", {"all": "never changes"})
    trial = Trial(tmp_path)
    trial.tables["t"] = {"listed": {"account": "shop"}}
    with pytest.raises(AssertionError, match="No new data"):
        SourceContract().test_a_new_row_is_noticed(
            trial, list(toy.ROWS), lambda: toy.ROWS.append({"id": 3, "name": "three"})
        )


class TestBuiltInWarehouses(WarehouseContract):
    @pytest.fixture(params=WAREHOUSES)
    def url(self, request, tmp_path):
        return new_database(request.param, request, tmp_path, "dw").url


class Installed(WarehouseContract):
    @pytest.fixture
    def url(self, install, tmp_path):
        code = Path(__file__).with_name("autocommit.py").read_text("utf-8")
        install("autocommit", code, warehouses=f"auto = autocommit:{self.name}")
        return f"auto://?file={quote(str(tmp_path / 'dw.duckdb'))}"


class TestABareWarehouse(Installed):
    name, kill_points = "Bare", ["written"]

    def test_it_has_at_most_fifteen_methods_to_implement(self):
        assert (
            len([*plugins.Warehouse.__abstractmethods__, *plugins.Target.__abstractmethods__]) <= 15
        )


class TestWithoutTransactions(Installed):
    name = "Autocommit"
    kill_points = (*WarehouseContract.kill_points, "intended", "swapped", "record-saved")

    def copies(self, trial):
        return trial.rows("select 1 from duckdb_tables() where table_name like '%copy'")

    def test_a_check_may_not_read_a_view_which_would_see_the_old_rows(self, trial, change):
        trial.run()
        trial.execute("create view late as select * from t where id > 3")
        trial.tables["t"]["checks"] = [{"sql": "select * from late"}]
        change("insert into t values (4, null, 'd')")
        assert "a view cannot see the new rows" in trial.run(outcome="failed").message
        assert self.copies(trial) == []

    def test_only_a_change_of_rows_is_swapped_in(self, trial):
        trial.run()
        marks = "select sql from duckdb_views() where view_name = 't'"
        before = trial.rows(marks)
        trial.run(outcome="unchanged", full=True)
        assert (trial.rows(marks), self.copies(trial)) == (before, [])

    @pytest.mark.parametrize("point", ["written", "intended", "swapped", "record-saved"])
    def test_a_first_load_is_killed(self, trial, point):
        assert trial.run_apart(FRESHLINE_DIE_AT=point).returncode == KILLED
        is_live = point in ("swapped", "record-saved")
        assert trial.recorded_rows() == ({"t": 3} if is_live else {})
        assert not trial.run(outcome="unchanged" if is_live else "updated").warnings
        assert len(trial.rows()) == 3
        assert self.copies(trial) == trial.rows("select * from _freshline_swaps") == []

    def test_records_of_several_entries_change_together(self, trial):
        trial.run()
        trial.tables["t"]["tag"] = {"site": "east"}
        # The tagged entry's record has been saved, and the other has yet to be deleted.
        assert trial.run_apart("--accept", FRESHLINE_DIE_AT="record-saved").returncode == KILLED
        trial.tables["t"]["tag"] = {}
        assert trial.recorded_rows() == {}
        trial.tables["t"]["tag"] = {"site": "east"}
        trial.run(outcome="unchanged")
        assert [row["tag"] for row in trial.rows("from _freshline_tables")] == ['{"site": "east"}']
