"""What every warehouse must do."""

import contextlib
import sqlite3
from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest

from freshline.config.modes import MODES
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.faultpoints import KILLED
from freshline.load import Loader
from freshline.load.request import LoadRequest
from freshline.runs.planning import PlannedStep
from freshline.testing.trial import Trial
from freshline.warehouse import open_warehouse

Change = Callable[[str], None]

_OLD = {1: "a", 2: "b", 3: "c"}
_NEW = {2: "edited", 3: "c", 4: "d", 5: "e"}
_EDITS = """
    delete from t where id = 1;
    update t set v = 'edited' where id = 2;
    insert into t values (4, '2026-03-04', 'd'), (5, '2026-03-05', 'e')
"""


def _values(trial: Trial, rows: str = "t") -> dict[int, str]:
    found = trial.rows(f"select id, v from {rows}")
    values = {row["id"]: row["v"] for row in found}
    assert len(values) == len(found), "a row stands twice"
    return values


class WarehouseContract:
    """Subclass it, and give the fixture `url`."""

    kill_points: Sequence[str] = ("deleted", "written", "before-commit", "committed")
    """The `fault_point`s that a load with changed rows passes. A process is killed at each."""

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "kill_point" in metafunc.fixturenames:
            metafunc.parametrize("kill_point", self.kill_points)

    @pytest.fixture
    def url(self) -> str:
        """The URL of a new, empty warehouse."""
        raise NotImplementedError

    @pytest.fixture
    def change(self, tmp_path: Path) -> Change:
        """Runs SQL on the source."""

        def change(script: str) -> None:
            with contextlib.closing(sqlite3.connect(tmp_path / "origin.db")) as source:
                source.executescript(script)

        return change

    @pytest.fixture
    def trial(self, tmp_path: Path, url: str, change: Change) -> Trial:
        change("create table t(id integer primary key, made date, v text)")
        for key, value in _OLD.items():
            change(f"insert into t values ({key}, '2026-03-0{key}', '{value}')")
        trial = Trial(tmp_path, warehouse=url, sources={"src": "sqlite:///origin.db"})
        trial.tables["t"] = {"from": "src.t"}
        return trial

    @pytest.mark.parametrize("mode", MODES)
    def test_each_mode_follows_the_source(self, trial: Trial, change: Change, mode: str) -> None:
        settings = {"cursor": "made", "key": "id", "keep": "36500d"}
        needed = ("key", *MODES[mode].requires)
        trial.tables["t"] |= {"mode": mode, **{name: settings[name] for name in needed}}
        trial.run()
        trial.run(outcome="unchanged")
        change(_EDITS)
        assert not trial.is_verified()
        step, keeps_rows = trial.run(), MODES[mode].accumulates
        current = "t where valid_to is null" if MODES[mode].keeps_versions else "t"
        assert (step.rows_added, step.rows_changed) == (2, 1)
        assert step.rows_removed == (0 if keeps_rows else 1)
        assert _values(trial, current) == (_OLD | _NEW if keeps_rows else _NEW)
        assert trial.is_verified()
        trial.run(outcome="unchanged")

    def test_values_arrive_exactly(self, trial: Trial) -> None:
        columns: dict[str, tuple[str, Any]] = {
            "Big": ("bigint", -(2**63)),
            "exact": ("decimal(28,8)", Decimal("12345678901234567890.12345678")),
            "ratio": ("double", 0.1),
            "it's a name": ("text", "Zoë's \\ 𝄞 %s"),
            "day": ("date", date(1900, 2, 28)),
            "at": ("timestamp", datetime(2026, 3, 29, 2, 30, 0, 1)),
        }
        types = {name: kind for name, (kind, _) in columns.items()}
        row = {name: value for name, (_, value) in columns.items()}
        mostly_null = "1" + "," * (len(row) - 1)
        lines = (",".join(columns), ",".join(map(str, row.values())), mostly_null)
        trial.path.with_name("t.csv").write_text("\n".join([*lines, ""]), encoding="utf-8")
        trial.tables["t"] = {"file": "t.csv", "columns": types}
        trial.run()
        found = sorted(trial.rows(), key=lambda each: each["Big"])
        assert found == [row, dict.fromkeys(row) | {"Big": 1}]

    def test_columns_are_added_and_erased(self, trial: Trial, change: Change) -> None:
        trial.run()
        change("alter table t add more text; update t set more = v || v")
        trial.tables["t"]["exclude"] = ["v", "made"]
        trial.run()
        expected = [{"id": key, "more": value * 2} for key, value in _OLD.items()]
        assert trial.rows("select * from t order by id") == expected

    def test_checks_see_the_new_rows_and_a_hold_leaves_the_old(
        self, trial: Trial, change: Change
    ) -> None:
        trial.tables["t"]["checks"] = [{"unique": "v"}, {"sql": "select t.id from t where id > 3"}]
        trial.run()
        change(f"{_EDITS}; update t set v = 'c' where id = 4")
        assert [check.failures for check in trial.run(outcome="held").checks] == [1, 2]
        assert (_values(trial), trial.recorded_rows()) == (_OLD, {"t": 3})
        trial.run(accept=True)
        assert _values(trial) == _NEW | {4: "c"}

    def test_a_first_load_that_is_held_leaves_no_table(self, trial: Trial) -> None:
        trial.tables["t"]["checks"] = [{"sql": "select * from t"}]
        trial.run(outcome="held")
        assert trial.recorded_rows() == {}
        with pytest.raises(FreshlineError):
            trial.rows()

    def test_until_it_is_published_a_load_is_unseen_and_alone(
        self, trial: Trial, change: Change
    ) -> None:
        trial.run()
        change(_EDITS)

        def look_and_interrupt() -> None:
            assert (_values(trial), trial.recorded_rows()) == (_OLD, {"t": 3})
            with (
                open_warehouse(project.config) as other,
                pytest.raises(FreshlineError),
                other.target("t", Deadline(1), "another run"),
            ):
                pass
            raise InterruptedError

        with trial.project() as project, open_warehouse(project.config) as warehouse:
            notes = PlannedStep("t", "table", ())
            request = LoadRequest(
                "t", project.now(), notes, holder="a run", before_commit=look_and_interrupt
            )
            with Loader(project.config, warehouse) as loader, pytest.raises(InterruptedError):
                loader.load(request)
        assert _values(trial) == _OLD
        trial.run()

    def test_after_a_kill_rows_and_record_agree(
        self, trial: Trial, change: Change, kill_point: str
    ) -> None:
        trial.run()
        change(_EDITS)
        assert trial.run_apart(FRESHLINE_DIE_AT=kill_point).returncode == KILLED
        left = _values(trial)
        assert left in (_OLD, _NEW)
        assert trial.recorded_rows() == {"t": len(left)}
        with trial.project() as project:
            (step,) = project.run().steps
        assert step.outcome.is_good and not step.warnings, step.message
        assert (step.rows_added or 0) == (2 if left == _OLD else 0)
        assert (_values(trial), trial.recorded_rows()) == (_NEW, {"t": 4})

    def test_tagged_entries_keep_to_their_rows(self, trial: Trial, change: Change) -> None:
        for name in ("east", "west"):
            trial.tables[name] = {"from": "src.t", "to": "shared", "tag": {"site": name}}
            trial.run(name)
        change(_EDITS)
        trial.run("west")
        assert _values(trial, "shared where site = 'east'") == _OLD
        assert _values(trial, "shared where site = 'west'") == _NEW
        assert trial.recorded_rows() == {"east": 3, "west": 4}

    def test_sql_tables_and_actions_run_in_it(self, trial: Trial, change: Change) -> None:
        trial.tables["total"] = {"sql": "select count(*) as n from t"}
        trial.sections["actions"] = {"own": {"sql": "create table own(id int)"}}
        trial.run("total", with_needs=True)
        trial.run("total", outcome="unchanged")
        change(_EDITS)
        trial.run("total", with_needs=True)
        assert trial.rows("select n from total") == [{"n": 4}]
        trial.run("own")
        assert trial.rows("select id from own") == []

    def test_plans_and_queries_change_nothing(self, trial: Trial, change: Change) -> None:
        with trial.project() as project:
            assert project.plan()[0].ok and trial.recorded_rows() == {}
            trial.run()
            change(_EDITS)
            assert project.plan()[0].ok
            with open_warehouse(project.config) as warehouse:
                sample = warehouse.sample("select id, v from t where id = 2", 5, Deadline(60))
            assert (sample.columns, sample.rows) == (("id", "v"), (("2", "b"),))
            with pytest.raises(FreshlineError):
                project.query("delete from t")
        assert _values(trial) == _OLD
