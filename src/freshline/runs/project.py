"""The Python API, which the command line and the web pages mirror."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self

from freshline.config import FILE_NAME, Config, load_config
from freshline.deadline import Deadline
from freshline.errors import UsageError, suggest
from freshline.runs.observer import Observer
from freshline.runs.patterns import with_known_tables
from freshline.runs.request import Clock, RunRequest, system_clock
from freshline.runs.results import LogLine, RunResult, StepResult
from freshline.runs.store import StateStore
from freshline.runs.warehouses import warehouse_name

if TYPE_CHECKING:
    import pyarrow as pa

    from freshline.actions.email.preview import MailPreview
    from freshline.load.copying.copy import CopyObserver, CopyResult
    from freshline.load.request import Chart
    from freshline.load.verify import Verification
    from freshline.runs.changes import Undo
    from freshline.runs.planning import PlannedStep
    from freshline.runs.runner import Run
    from freshline.runs.status import Status
    from freshline.warehouse.diffs import Diff
    from freshline.warehouse.journal import KeptLoad


class Project:
    """A configuration with its run log. Thread-safe; it connects on first use."""

    def __init__(
        self,
        config: Config | Path | str = FILE_NAME,
        *,
        clock: Clock = system_clock,
        store: StateStore | None = None,
    ) -> None:
        self._given = config if isinstance(config, Config) else load_config(config)
        store = store or StateStore(self._given.state)
        self.store = store.of_warehouse(warehouse_name(self._given))
        self._clock = clock

    @functools.cached_property
    def config(self) -> Config:
        """With the tables that its patterns matched in their last run."""
        return with_known_tables(self._given, self.store)

    def _forget_tables(self) -> None:
        vars(self).pop("config", None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.database.close()

    def now(self) -> datetime:
        """The time in the project's zone."""
        return self._clock().astimezone(self.config.zone)

    def utc_now(self) -> datetime:
        """The time to add a pause to. In a zone, sums follow the clocks when those change."""
        return self._clock().astimezone(UTC)

    def run(
        self,
        *names: str,
        full: bool = False,
        accept: bool = False,
        force: bool = False,
        with_needs: bool = False,
        start: str | None = None,
        end: str | None = None,
        observer: Observer | None = None,
    ) -> RunResult:
        """Run jobs or steps; with no name, every step. A step's failure is in the result."""
        request = RunRequest(names, full, accept, force, with_needs, start, end)
        return self.prepare(request, observer).execute()

    def prepare(self, request: RunRequest, observer: Observer | None = None) -> Run:
        """A run that has its id, to `execute` and perhaps to `cancel` from another thread."""
        from freshline.runs.runner import Run

        return Run(
            self.config,
            self.store,
            request,
            observer=observer,
            clock=self._clock,
            on_listed=self._forget_tables,
        )

    def plan(self, *names: str, full: bool = False, with_needs: bool = False) -> list[PlannedStep]:
        """Test logins and say what each step would do. Nothing is written."""
        from freshline.runs.planning import plan_steps

        request = RunRequest(names, full=full, with_needs=with_needs)
        return list(plan_steps(self.config, request, self.now))

    def preview(self, action: str, group: str | None = None) -> MailPreview:
        """A mail as it would go out now: that of one group, or the first. Nothing is sent."""
        from freshline.runs.previewing import preview_mail

        return preview_mail(self.config, action, group, self.now)

    def status(self, *, ask_warehouse: bool = True) -> Status:
        """Each step's freshness. The run log alone answers faster, and if the warehouse cannot."""
        from freshline.runs.status import read_status

        return read_status(self.config, self.store, self.now(), ask_warehouse)

    def history(self, job: str | None = None, *, limit: int = 20) -> list[RunResult]:
        """Past runs without their steps, newest first."""
        self.store.mark_interrupted()
        return self.store.runs(job=job, limit=limit)

    def step_history(self, step: str, *, limit: int = 20) -> list[StepResult]:
        """One step's past results, newest first, even if it has left the configuration."""
        self.store.mark_interrupted()
        return self.store.step_history(step, limit=limit)

    def monitors(self, table: str) -> list[Chart]:
        """What the monitors know of a table: its rows in each day, and its columns' figures."""
        from freshline.load.monitors.charts import charts_of
        from freshline.warehouse import open_warehouse

        deadline = Deadline(self.config.time_limit(self._table(table)))
        with open_warehouse(self.config) as warehouse:
            return charts_of("" if warehouse.is_absent() else warehouse.profile(table, deadline))

    def log(self, run: str = "last") -> tuple[RunResult, list[LogLine]]:
        """One run with its steps and checks, and its lines. The end of an id is enough."""
        self.store.mark_interrupted()
        found = self.store.find_run(run)
        return found, self.store.lines(found.id)

    def query(self, sql: str) -> pa.Table:
        """Read the warehouse into an Arrow table."""
        with self.stream(sql) as batches:
            return batches.read_all()

    @contextlib.contextmanager
    def stream(self, sql: str) -> Iterator[pa.RecordBatchReader]:
        """Read the warehouse a batch at a time."""
        from freshline.warehouse import open_warehouse

        with (
            open_warehouse(self.config) as warehouse,
            warehouse.query(sql, Deadline(self.config.timeout.total_seconds())) as rows,
        ):
            yield rows

    def copy_warehouse(
        self,
        to: str | None = None,
        *,
        origin: str | None = None,
        dry_run: bool = False,
        observer: CopyObserver | None = None,
    ) -> CopyResult:
        """Copy every table and compare every row. Either URL is by default the warehouse's."""
        from freshline.load.copying.copy import CopyObserver
        from freshline.runs.copying import copy_warehouse

        return copy_warehouse(
            self.config, self.store, to, origin, observer or CopyObserver(), dry_run
        )

    def diff(self, table: str) -> Diff:
        """What a held load would change in a table, or else what its last load did."""
        from freshline.runs.changes import diff_of

        return diff_of(self.config, self.store, self._table(table), self.now())

    def undoable(self, table: str) -> list[KeptLoad]:
        """The loads that `undo` can take back, the latest first."""
        from freshline.runs.changes import undoable

        return undoable(self.config, self._table(table), self.now())

    def undo(
        self,
        table: str,
        *,
        version: str | None = None,
        triggered_by: str = "api",
        user_name: str | None = None,
    ) -> Undo:
        """Take back a table's last load. With a diff's `version`, only if it is still the last."""
        from freshline.runs.changes import undo

        request = RunRequest([self._table(table)], triggered_by=triggered_by, user_name=user_name)
        return undo(self.config, self.store, request, version, self._clock)

    def _table(self, name: str) -> str:
        if name not in self.config.tables:
            raise UsageError(f"There is no table '{name}'.{suggest(name, self.config.tables)}")
        return name

    def verify(self, table: str, *, limit: int = 20) -> Verification:
        """Compare every row of a table with its source, showing up to `limit` differences."""
        from freshline.runs.changes import verify

        return verify(self.config, self._table(table), self.now(), limit)
