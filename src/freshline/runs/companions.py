"""Which of a run's tables are read from their source at one instant."""

from collections.abc import Callable, Mapping

from freshline.config import Config
from freshline.config.needs import Links, reached, reversed_links
from freshline.runs.request import label_of
from freshline.runs.results import Outcome, RunResult


class Companions:
    def __init__(
        self,
        config: Config,
        after: Links,
        run: RunResult,
        jobs: Mapping[str, str | None],
        is_ours: Callable[[str], bool],
    ) -> None:
        self._config = config
        self._after = after
        self._run = run
        self._jobs = jobs
        self._is_ours = is_ours
        self._before = reversed_links(after)
        self._resumed = [s.name for s in run.steps if s.kind == "table" and s.outcome.is_good]

    def of(self, table: str) -> list[str]:
        """The unfinished tables with the same source and login that could be read now."""
        config = self._config
        unfinished = [step.name for step in self._run.steps if not step.outcome.is_final]
        elsewhere = [name for name in unfinished if not self._is_ours(name)]
        # An action may change the source, and so may a table if the source is the warehouse.
        is_warehouse = self._is_warehouse(table)
        writers = [name for name in unfinished if name in config.actions or is_warehouse]
        later = {*elsewhere, *self.behind(*elsewhere, *writers)}
        return [n for n in unfinished if n not in later and self._are_alike(n, table)]

    def with_usual_login(self) -> list[str]:
        """Our unfinished tables that are read from a source with the login in its URL."""
        tables = self._config.tables
        names = [s.name for s in self._run.steps if s.name in tables and not s.outcome.is_final]
        return [n for n in names if tables[n].source and self._is_ours(n) and not self._login(n)]

    def may_be_next(self, table: str) -> list[str]:
        """The tables of the same source that have yet to start, and do not wait for this one."""
        tables, later = self._config.tables, set(self.behind(table))
        pending = [s.name for s in self._run.steps if s.outcome is Outcome.PENDING]
        alike = [n for n in pending if n in tables and tables[n].source == tables[table].source]
        return [name for name in alike if name not in later]

    def behind(self, *steps: str) -> list[str]:
        """The steps that start after any of these."""
        return reached(self._before, steps)

    def read_before_resuming(self, table: str) -> list[str]:
        """The tables that would have shared its snapshot, had the run not been interrupted."""
        return [
            name
            for name in self._resumed
            if self._are_alike(name, table)
            and self._label(name) == self._label(table)
            and self._obstacles(table) <= self._obstacles(name)
        ]

    def _obstacles(self, table: str) -> set[str]:
        earlier = self._jobs.keys() & reached(self._after, [table])
        label = self._label(table)
        return {
            name for name in earlier if name in self._config.actions or self._label(name) != label
        }

    def _label(self, step: str) -> str:
        return label_of(self._config, step, self._jobs[step])

    def _are_alike(self, step: str, table: str) -> bool:
        tables = self._config.tables
        source = tables[table].source
        is_same = step in tables and source and tables[step].source == source
        return bool(is_same) and self._login(step) == self._login(table)

    def _login(self, table: str) -> str | None:
        """The job whose logins the table is read with, if it has its own."""
        job = self._jobs[table]
        return job if job and self._config.jobs[job].credentials else None

    def _is_warehouse(self, table: str) -> bool:
        source = self._config.sources[self._config.tables[table].source or ""].url
        warehouse = self._config.warehouse.url
        return str(source) == str(warehouse)
