"""What every source must do."""

import json
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

import pytest

from freshline.config.modes import MODES, PERIOD
from freshline.testing.trial import Trial

Rows = list[dict[str, Any]]


class SourceContract:
    """Subclass it, set `key` and `cursor`, and give the fixtures `table`, `rows` and `add_row`.

    The project's folder is pytest's `tmp_path`, and its warehouse is DuckDB.
    """

    key: str
    """A column that tells the rows apart."""
    cursor: str | None = None
    """A date, timestamp or number column. Without one, only mode `full` is tested."""

    @pytest.fixture
    def table(self) -> dict[str, Any]:
        """The settings of a table that reads from the source."""
        raise NotImplementedError

    @pytest.fixture
    def rows(self) -> Rows:
        """The rows that it has, two at least, as a query of the warehouse should give them."""
        raise NotImplementedError

    @pytest.fixture
    def add_row(self) -> Callable[[], None]:
        """Adds a row with a new key to the source. Without it, `versions` goes untested."""
        pytest.skip("there is no fixture add_row")

    @pytest.fixture
    def sources(self) -> dict[str, str]:
        """The section `sources`, for a source that is named by a URL."""
        return {}

    @pytest.fixture
    def trial(self, tmp_path: Path, table: dict[str, Any], sources: dict[str, str]) -> Trial:
        trial = Trial(tmp_path, sources=sources)
        trial.tables["t"] = dict(table)
        return trial

    def _sorted(self, rows: Rows) -> Rows:
        return sorted(rows, key=lambda row: row[self.key])

    @pytest.mark.parametrize("mode", MODES)
    def test_rows_arrive_exactly_and_once(self, trial: Trial, rows: Rows, mode: str) -> None:
        needed = MODES[mode].requires
        if "cursor" in needed and not self.cursor:
            pytest.skip("the source has no cursor")
        if "keep" in needed and not isinstance(rows[0][self.cursor or ""], date):
            pytest.skip("the cursor is no date")
        settings = {"key": self.key, "cursor": self.cursor, "keep": "36500d"}
        trial.tables["t"] |= {"mode": mode, **{name: settings[name] for name in needed}}
        trial.run()
        trial.run(outcome="unchanged")
        trial.run(outcome="unchanged", full=True)
        columns = f"* exclude ({', '.join(PERIOD)})" if MODES[mode].keeps_versions else "*"
        assert self._sorted(trial.rows(f"select {columns} from t")) == self._sorted(rows)
        assert trial.is_verified()

    def test_a_new_row_is_noticed(
        self, trial: Trial, rows: Rows, add_row: Callable[[], None]
    ) -> None:
        trial.run()
        add_row()
        trial.run()
        assert len(trial.rows()) == len(rows) + 1

    def test_another_process_finds_the_same_source(self, trial: Trial) -> None:
        digest = "select record ->> 'source_digest' from _freshline_tables"
        trial.run()
        before, done = trial.rows(digest), trial.run_apart()
        assert done.returncode == 0, done.stdout + done.stderr
        assert json.loads(done.stdout)["outcome"] == "unchanged"
        assert trial.rows(digest) == before, "its identity has changed"

    def test_a_plan_counts_the_rows_and_writes_nothing(self, trial: Trial, rows: Rows) -> None:
        with trial.project() as project:
            (step,) = project.plan()
            assert not Path(project.config.warehouse.url.database).exists()
        assert f"Would read all {len(rows):,} rows." in step.lines

    def test_a_lost_row_is_noticed_and_restored(self, trial: Trial, rows: Rows) -> None:
        trial.run()
        trial.execute("delete from t where rowid = (select min(rowid) from t)")
        assert not trial.is_verified()
        trial.run()
        assert self._sorted(trial.rows()) == self._sorted(rows)

    def test_where_and_columns_choose(self, trial: Trial, rows: Rows) -> None:
        wanted = rows[0][self.key]
        literal = str(wanted).replace("'", "''")
        trial.tables["t"] |= {"where": f"{self.key} = '{literal}'", "columns": [self.key]}
        trial.run()
        assert trial.rows() == [{self.key: wanted}]

    def test_checks_see_the_rows(self, trial: Trial, rows: Rows) -> None:
        trial.tables["t"]["checks"] = [{"unique": self.key}, {"sql": "select * from t"}]
        held = trial.run(outcome="held")
        assert [check.failures for check in held.checks] == [0, len(rows)]
