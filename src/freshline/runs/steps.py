"""Carrying out one step: its preconditions, its attempts and its outcome."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from freshline.caching import cached
from freshline.config.needs import followers
from freshline.config.references import folded
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, Held, RetryableError, Stopped, Waiting
from freshline.faultpoints import fault_point
from freshline.load import Loader
from freshline.load.request import LoadHeld, LoadRequest
from freshline.runs import patterns, samples
from freshline.runs.companions import Companions
from freshline.runs.consent import Consent
from freshline.runs.database import StateError, scrubbed
from freshline.runs.dependencies import Dependencies
from freshline.runs.freshness import Freshness
from freshline.runs.lineage import Lineage
from freshline.runs.log_writer import LogWriter
from freshline.runs.messages import command_line, consequence, done
from freshline.runs.observer import Observer
from freshline.runs.permits import Permits
from freshline.runs.preconditions import Preconditions
from freshline.runs.request import Clock, RunRequest
from freshline.runs.results import Outcome, RunResult, StepResult, table_facts
from freshline.runs.shares import Shares, find_shares
from freshline.runs.store import StateStore, action_lock, save_target
from freshline.source.database import read_apart
from freshline.wording import duration

if TYPE_CHECKING:
    from freshline.warehouse import Warehouse

MAX_LINES = 2_000
MAX_WARNINGS = 50
MAX_TEXT = 8_000
_LONGEST_RETRY_SECONDS = 900
_LOCK_POLL_SECONDS = 0.1
_PROGRESS_SECONDS = 1.0


def fit_for_log(text: str) -> str:
    # Masked before it is cut, or half of a secret could be left.
    clean: str = scrubbed(text)
    return clean if len(clean) <= MAX_TEXT else f"{clean[:MAX_TEXT]} [cut]"


@dataclass
class _Step:
    """A step under way. It is the `Reporter` of its own work."""

    result: StepResult
    job: str | None
    deadline: Deadline
    run_log: LogWriter
    observer: Observer
    now: Clock
    success: dict[str, Any] = field(default_factory=dict)
    lines: int = 0
    progress_saved: float = 0.0

    def log(self, text: str, level: str = "info") -> None:
        self.lines += 1
        if self.lines <= MAX_LINES:
            text = fit_for_log(text) if self.lines < MAX_LINES else "Further lines are left out."
            self.run_log.line(self.result.name, self.now(), level, text)
            self.observer.logged(self.result, level, text)

    def warn(self, text: str) -> None:
        text = fit_for_log(text)
        if text not in self.result.warnings and len(self.result.warnings) < MAX_WARNINGS:
            self.result.warnings.append(text)
            self.log(text, "warning")

    def progress(self, rows: int, of: int | None) -> None:
        self.result.rows_read = rows
        self.observer.progressed(self.result, rows, of)
        if time.monotonic() - self.progress_saved > _PROGRESS_SECONDS:
            self.progress_saved = time.monotonic()
            self.run_log.step(self.result)

    def waits(self, why: str) -> None:
        """While a step runs, its message says what it waits for."""
        if self.result.outcome is Outcome.RUNNING and why != self.result.message:
            self.result.message = why
            self.run_log.step(self.result)
            if why:
                self.log(why, "retry")

    def end(self, outcome: Outcome, message: str, remedy: str = "") -> None:
        self.result.outcome = outcome
        self.result.message, self.result.remedy = fit_for_log(message), fit_for_log(remedy)


class Steps:
    """Carries out the steps of one run, each on the thread that asks."""

    def __init__(
        self,
        lineage: Lineage,
        dependencies: Dependencies,
        companions: Companions,
        request: RunRequest,
        run: RunResult,
        store: StateStore,
        run_log: LogWriter,
        warehouse: Warehouse,
        observer: Observer,
        now: Clock,
    ) -> None:
        self._config = config = lineage.config
        self._lineage = lineage
        self._dependencies = dependencies
        self._companions = companions
        self._preconditions = Preconditions(lineage, dependencies, run, store, warehouse)
        self._request = request
        self._run = run
        self._store = store
        self._run_log = run_log
        self._warehouse = warehouse
        self._observer = observer
        self._now = now
        self._exits = contextlib.ExitStack()
        if any(step.name in config.actions for step in run.steps):
            from freshline.runs.action_runtime import ActionRuntime

            self._runtime = ActionRuntime(
                config, run.id, now, warehouse, self._preconditions.freshness, store
            )
            self._exits.callback(self._runtime.close)
        self._loaders: dict[str | None, Loader] = {}
        self._mutex = threading.Lock()
        tables = [s.name for s in run.steps if s.kind == "table" and not s.outcome.is_final]
        self._tables_left = len(tables)
        # Such a warehouse lets one run load at a time.
        self._permits = Permits(config, None if warehouse.single_process else store.database)
        self._shares = Shares(config)
        self._consent = Consent(
            store, request, [s.name for s in run.steps if not s.outcome.is_final]
        )

    def close(self) -> None:
        # Signing out of a service can fail; the steps' outcomes stand.
        with contextlib.suppress(FreshlineError, OSError):
            self._exits.close()

    def find_shares(self, deadline: Deadline) -> Shares:
        tables = self._companions.with_usual_login()
        small = self._loader(None).small_tables
        self._shares = find_shares(self._config, tables, self._warehouse, small, deadline)
        return self._shares

    def carry_out(self, result: StepResult, job: str | None, deadline: Deadline) -> None:
        began = time.monotonic()
        result.outcome, result.started_at = Outcome.RUNNING, self._now()
        result.worker = self._run.worker
        step = _Step(result, job, deadline, self._run_log, self._observer, self._now)
        result.message, deadline.on_wait = "", step.waits
        self._run_log.step(result)
        self._observer.started(result)
        is_table = result.name in self._config.tables
        with contextlib.ExitStack() as until_saved:
            try:
                if not is_table:
                    until_saved.enter_context(self._action_lock(step))
                    step.waits("")
                self._with_retries(step, self._load if is_table else self._act)
            except Exception as error:
                self._explain(step, error)
            if is_table:
                self._loader(job).leave_snapshot(result.name)
                self._measure_after_last_table(step)
            result.ended_at = self._now()
            result.seconds = round(time.monotonic() - began, 3)
            self._preconditions.finished[result.name] = result
            self._run_log.outcome(result, step.success)
            if not is_table:
                # The next holder of the action's lock must find this outcome.
                with contextlib.suppress(StateError):
                    self._run_log.flush(durable=result.outcome is Outcome.UPDATED)
        self._observer.finished(result)

    def postpone(self, name: str) -> None:
        """The step waits for another run, which may be about to change the source."""
        with self._mutex:
            loaders = list(self._loaders.values())
        for loader, later in itertools.product(loaders, [name, *self._companions.behind(name)]):
            loader.leave_snapshot(later, "it had to wait for another run")

    def _action_lock(self, step: _Step) -> contextlib.AbstractContextManager[None]:
        def wait() -> None:
            step.waits("Another run is doing this action. Waiting for it.")
            step.deadline.sleep(_LOCK_POLL_SECONDS)

        return self._store.database.locked(action_lock(step.result.name), wait)

    @contextlib.contextmanager
    def _source_permit(self, step: _Step) -> Iterator[None]:
        name = step.result.name
        if not (source := self._config.tables[name].source):
            yield
            return
        share = self._shares.of_source(name)
        while not self._permits.take(source, share):
            step.waits(f"Other runs are reading from {source}. Waiting for them.")
            step.deadline.sleep(_LOCK_POLL_SECONDS)
        step.waits("")
        try:
            yield
        finally:
            self._permits.give_back(source, share)

    def _with_retries(self, step: _Step, work: Callable[[_Step], None]) -> None:
        pause = self._config.retry_delay.total_seconds()
        longest = max(pause, _LONGEST_RETRY_SECONDS)
        while True:
            step.result.attempts += 1
            step.deadline.check()
            try:
                return work(step)
            except RetryableError as error:
                if step.result.attempts > self._config.retries:
                    raise
                step.log(f"{error.message} Trying again in {duration(pause)}.", "retry")
            self._run_log.step(step.result)
            step.deadline.sleep(pause)
            pause = min(2 * pause, longest)

    def _unless_blocked(self, step: _Step) -> Freshness | None:
        """What is known of the step's needs. If they block it, it is ended instead."""
        name = step.result.name
        found = self._preconditions.check(name, step.deadline, step)
        if isinstance(found, Freshness):
            return found
        step.result.cause = found.cause
        message = f"Not {done(self._config, name)}, because {found.step} {found.problem}."
        step.end(Outcome.BLOCKED, message, found.remedy)
        return None

    def _confirm_claim(self, step: _Step) -> None:
        """Just before a load commits or an action starts: stop if taken over or out of time."""
        self._run_log.confirm()
        step.deadline.check()

    def _is_full(self, step: _Step) -> bool:
        by_job = bool(step.job and self._config.jobs[step.job].full and not self._request.start)
        return self._request.full or by_job

    def _loader(self, job: str | None) -> Loader:
        logins = self._config.jobs[job].credentials if job else {}
        key = job if logins else None
        with self._mutex:
            if key not in self._loaders:
                loader = Loader(self._config, self._warehouse, logins)
                self._loaders[key] = self._exits.enter_context(loader)
            return self._loaders[key]

    def _load(self, step: _Step) -> None:
        result, name = step.result, step.result.name
        table = self._config.tables[name]
        if why := patterns.report(self._lineage, name, step, self._store):
            step.end(Outcome.UNCHANGED, why)
            return
        if not (known := self._unless_blocked(step)):
            return
        request = LoadRequest(
            table=name,
            now=self._now(),
            reporter=step,
            deadline=step.deadline,
            full=self._is_full(step),
            is_routine=bool(step.job and self._config.jobs[step.job].full),
            accept=self._consent.is_given(name),
            shown=self._consent.shown(name),
            copies=self._store.copies(name) if table.policy.keeps_rows else (),
            holder=f"{self._run.id} {name}",
            companions=lambda: self._companions.of(name),
            spare_permit=lambda: self._permits.spare(name, self._companions.may_be_next(name)),
            before_commit=lambda: self._confirm_claim(step),
        )
        if not (table.is_derived or table.ready):
            request = self._in_window(request, step.job)
        if not table.is_derived:
            request = replace(request, start=self._request.start, end=self._request.end)
        with self._source_permit(step):
            if result.attempts > 1:
                # Cut off by a successor, a retry would cut the successor off in turn.
                self._confirm_claim(step)
            loaded = self._loader(step.job).load(request)
        fault_point("before-log")
        if self._companions.read_before_resuming(name):
            step.warn(read_apart(table.source, "the run was interrupted in between"))
        if table.hides_columns or (loaded.updated and name in self._hid_columns):
            samples.forget_hidden_values(
                self._store, self._warehouse, self._lineage, name, step.deadline
            )
        self._consent.published(name)
        self._preconditions.loaded(name, loaded.record)
        target = folded(self._config, self._config.target(name))
        self._run_log.add(save_target(self._run.warehouse, name, target))
        result.rows_read, result.rows_total = loaded.rows_read, loaded.record.rows
        result.rows_added, result.rows_removed = loaded.rows_added, loaded.rows_removed
        result.rows_changed, result.newest = loaded.rows_changed, loaded.record.newest
        result.checks, result.schema_changes = list(loaded.checks), list(loaded.schema_changes)
        step.success = table_facts(loaded.record)
        step.success["acted_on"] = known.versions_needed(name)
        step.end(Outcome.UPDATED if loaded.updated else Outcome.UNCHANGED, loaded.message)

    @cached
    def _hid_columns(self) -> set[str]:
        """Asked once for all tables, since the state database may be far away."""
        return samples.steps_that_hid_columns(self._store)

    def _in_window(self, request: LoadRequest, job: str | None) -> LoadRequest:
        """Tell the load if its job is tried until the day is in, and whether it will be again."""
        schedule = self._config.jobs[job].schedule if job else None
        if not (schedule and schedule.stops_when_done):
            return request
        from freshline.config.timetable import Timetable

        slots, began = Timetable(schedule, self._config.zone), self._run.started_at
        last, coming = slots.previous(began), slots.next(began)
        may_wait = bool(last and coming and slots.window(last) == slots.window(coming))
        return replace(request, is_day_due=True, may_wait=may_wait)

    def _act(self, step: _Step) -> None:
        from freshline.runs.acting import perform

        name, forced = step.result.name, self._request.force
        if not (known := self._unless_blocked(step)):
            return
        job = self._config.jobs[step.job] if step.job else None
        context = self._runtime.context(name, known, job, step.deadline, step, forced)
        context = replace(context, accepts=lambda figures: self._consent.covers(name, figures))
        outcome, message, step.success = perform(context, known, lambda: self._confirm_claim(step))
        if outcome is Outcome.UPDATED:
            self._consent.published(name)
        step.end(outcome, message)

    def _explain(self, step: _Step, error: Exception) -> None:
        result = step.result
        if isinstance(error, FreshlineError):
            message, remedy = error.message, error.remedy
        else:
            for line in "".join(traceback.format_exception(error)).splitlines():
                step.log(line, "trace")
            message = f"An unexpected error: {type(error).__name__}: {error}"
            remedy = f"The details are in: {command_line('log', result.run)}"
        outcome = Outcome.FAILED
        if isinstance(error, Held):
            outcome = Outcome.HELD
        elif isinstance(error, Waiting):
            outcome, remedy = Outcome.WAITING, remedy or "Run it again later."
        elif isinstance(error, RetryableError) and result.attempts > 1:
            message += f"\nIt was tried {result.attempts} times."
        if isinstance(error, LoadHeld):
            result.rows_read, result.rows_total = error.rows_read, error.rows_total
            result.checks = list(error.checks)
            start, end = self._request.start, self._request.end
            again = RunRequest(full=self._is_full(step), accept=True, start=start, end=end)
            remedy = f"If this is intended: {command_line('run', result.name, *again.options)}"
        elif isinstance(error, Held) and error.figures:
            remedy = f"If this is intended: {command_line('run', result.name, '--accept')}"
        elif outcome is Outcome.FAILED and not remedy:
            advice = "To go on" if isinstance(error, Stopped) else "Once that is put right"
            options = replace(self._request, accept=False, force=False).options
            remedy = f"{advice}: {command_line('run', *self._run.names, *options)}"
        result.cancelled = outcome is Outcome.FAILED and self._run_log.is_cancelled
        later = set(followers(self._dependencies.blockers, result.name))
        blocked = (other.name for other in self._run.steps if other.name in later)
        effect = consequence(self._config, result.name, blocked)
        step.end(outcome, f"{fit_for_log(message)[: MAX_TEXT - 1000]}\n{effect}".strip(), remedy)
        if isinstance(error, Held) and error.figures:
            charts = error.charts if isinstance(error, LoadHeld) else ()
            self._consent.held(result, error.figures, charts)

    def _measure_after_last_table(self, step: _Step) -> None:
        with self._mutex:
            self._tables_left -= 1
            if self._tables_left:
                return
        if not any(s.kind == "table" and s.outcome.is_good for s in self._run.steps):
            return
        try:
            now, size = self._now(), self._warehouse.size()
            self._store.record_size(now, size)
            if limit := self._config.warehouse.size_limit:
                from freshline.runs.growth import growth

                if warning := growth(self._store, now, size, limit).warning:
                    step.warn(warning)
        except FreshlineError as error:
            step.log(f"The warehouse's size was not recorded: {error.message}")
