"""One run: its locks, and which step starts when."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from freshline.actions.identity import os_user
from freshline.config import Config
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, Stopped, Waiting
from freshline.runs.companions import Companions
from freshline.runs.dbt_projects import read_dbt_projects
from freshline.runs.dependencies import Dependencies
from freshline.runs.lineage import read_lineage
from freshline.runs.log_writer import LogWriter
from freshline.runs.messages import tally
from freshline.runs.observer import Observer
from freshline.runs.overlaps import Overlaps
from freshline.runs.patterns import with_known_tables, with_present_tables
from freshline.runs.pruning import prune, prune_downloads
from freshline.runs.request import (
    Clock,
    RunRequest,
    label_of,
    new_run_id,
    select_steps,
    system_clock,
)
from freshline.runs.results import Outcome, RunResult, StepResult
from freshline.runs.shares import MOST_IN_A_PLACE
from freshline.runs.step_queue import MAX_REMOTE_ACTIONS, StepQueue
from freshline.runs.steps import Steps
from freshline.runs.store import StateStore, action_lock, run_lock
from freshline.warehouse import open_warehouse

if TYPE_CHECKING:
    from freshline.warehouse import Warehouse

# Windows delivers Ctrl-C only between waits.
_WAKE_SECONDS = 0.5
_POLL_SECONDS = 0.2


class Run:
    """Creating one checks the request and touches nothing; `execute` does the work."""

    def __init__(
        self,
        config: Config,
        store: StateStore,
        request: RunRequest,
        *,
        observer: Observer | None = None,
        clock: Clock = system_clock,
        on_listed: Callable[[], object] = lambda: None,
    ) -> None:
        """`on_listed` is called when what is known of the patterns' tables may have changed."""
        self._config = config = config.with_steps(request.names)
        self._on_listed = on_listed
        self._store = store
        self._request = request
        self._observer = observer or Observer()
        self._clock = clock
        self._zone = config.zone
        self._jobs = select_steps(config, request)
        self._deadlines: dict[str, Deadline] = {}
        self._cancelled: str | None = None
        self._run_log: LogWriter | None = None
        self._abandoned = False
        self.id = request.id or new_run_id(self._now())

    def cancel(self, reason: str = "The run was cancelled.") -> None:
        """Stop the running steps and start no more, from any thread."""
        self._cancelled = self._cancelled or reason
        for deadline in list(self._deadlines.values()):
            deadline.cancel(reason)

    def abandon(self) -> None:
        """Stop without recording anything more, so that the run can be resumed. Any thread."""
        self._abandoned = True
        if self._run_log:
            self._run_log.abandon()
        self.cancel("The run was handed to another worker.")

    def describe(self) -> RunResult:
        """The run as it stands before anything has started."""
        names, actions = list(self._request.names), self._config.actions
        jobs = [name for name in names if name in self._config.jobs]
        return RunResult(
            id=self.id,
            started_at=self._now(),
            job=jobs[0] if len(jobs) == 1 else None,
            names=names,
            options=self._request.options,
            triggered_by=self._request.triggered_by,
            user_name=os_user() if self._request.user_name is None else self._request.user_name,
            warehouse=self._store.warehouse,
            worker=self._request.worker or f"{socket.gethostname()}:{os.getpid()}",
            steps=[
                StepResult(self.id, name, n, actions[name].kind if name in actions else "table")
                for n, name in enumerate(self._jobs)
            ],
        )

    def execute(self) -> RunResult:
        """Run the steps. Their errors become outcomes; only the state database's are raised."""
        self._store.mark_interrupted()
        with contextlib.ExitStack() as locks:
            busy = f"Run {self.id} is running in another process."
            locks.enter_context(self._lock(run_lock(self.id), busy, last_use=True))
            earlier = self._store.run(self.id) if self._request.id else None
            if earlier and earlier.outcome.is_final:
                return earlier
            if self._config.patterns:
                locks.callback(self._on_listed)
                self._list_tables(earlier)
            read_dbt_projects(self._config, self._deadline)
            if self._request.with_needs:
                self._add_needs_behind_views()
            run = self.describe()
            if earlier:
                _carry_over(earlier, run)
            run.outcome = Outcome.RUNNING
            run_log = self._run_log = LogWriter(self._store, run, self._request.claim, self.cancel)
            if self._abandoned:
                raise Stopped(self._cancelled or "")
            with run_log.open():
                self._observer.began(run)
                self._work(run, run_log, locks)
        prune(self._store.database, self._now(), self._config.keep_log, self._config.keep_exports)
        prune_downloads(self._config)
        return run

    def _now(self) -> datetime:
        return self._clock().astimezone(self._zone)

    def _lock(
        self, name: str, busy: str, last_use: bool = False
    ) -> contextlib.AbstractContextManager[None]:
        seconds = self._request.lock_timeout
        if seconds is None:
            seconds = self._config.lock_timeout.total_seconds()
        give_up = time.monotonic() + seconds

        def pause() -> None:
            if self._cancelled or time.monotonic() >= give_up:
                raise Waiting(busy, remedy="Run it again when that has ended.")
            time.sleep(0.05)

        return self._store.database.locked(name, pause, last_use=last_use)

    def _work(self, run: RunResult, run_log: LogWriter, locks: contextlib.ExitStack) -> None:
        began = time.monotonic()
        cause, why = Outcome.FAILED, None
        try:
            for job in sorted(self._config.jobs.keys() & self._request.names):
                busy = f"Job {job} is already running."
                locks.enter_context(self._lock(f"job {job}", busy))
                run_log.locks.add(f"job {job}")
            self._end_leftover_commands(run, run_log)
            with open_warehouse(self._config) as warehouse:
                self._run_steps(run, run_log, warehouse)
        except Waiting as busy_job:
            cause, why = Outcome.WAITING, busy_job.message
        except BaseException as error:
            self.cancel(f"The run was stopped by {type(error).__name__}.")
            raise
        finally:
            why = why or self._cancelled
            for step in run.steps:
                if why and not step.outcome.is_final:
                    step.outcome, step.cause = Outcome.BLOCKED, cause
                    step.message, step.cancelled = f"Not started. {why}", run_log.is_cancelled
                    run_log.step(step)
                    self._observer.finished(step)
            run.seconds = round(run.seconds + time.monotonic() - began, 3)
            run.message = f"{why} {tally(run)}" if why else tally(run)
            if all(step.outcome.is_final for step in run.steps):
                run.end(self._now())
            else:
                run.outcome = Outcome.PENDING

    def _list_tables(self, earlier: RunResult | None) -> None:
        config = with_known_tables(self._config, self._store)
        config = with_present_tables(config, self._request, partial(self._limit, ""), self._store)
        # A table that has vanished stays in the run that said so, if that is resumed.
        done = [step.name for step in earlier.steps if step.outcome.is_final] if earlier else []
        self._config = config.with_steps([*done, *self._request.names] if done else ())
        self._jobs = select_steps(self._config, self._request)

    def _add_needs_behind_views(self) -> None:
        with open_warehouse(self._config) as warehouse:
            lineage = read_lineage(self._config, warehouse, self._jobs, self._lookup_deadline())
        self._jobs = select_steps(lineage.config, self._request)

    def _lookup_deadline(self) -> Deadline:
        """For what the run asks the warehouse before its first step."""
        wait = self._config.lock_timeout.total_seconds()
        return self._limit("", min([wait, *map(self._config.time_limit, self._jobs)]))

    def _end_leftover_commands(self, run: RunResult, run_log: LogWriter) -> None:
        """Before any step, since a killed run's command may still have the warehouse open."""
        database = self._store.database
        for step in run.steps:
            if step.kind in ("command", "dbt") and database.try_lock(
                lock := action_lock(step.name)
            ):
                from freshline.actions.command import end_leftover
                from freshline.runs.action_runtime import StoredMemory

                try:
                    # If it cannot be ended, the step tries again and fails.
                    with contextlib.suppress(FreshlineError):
                        if said := end_leftover(StoredMemory(self._store, step.name)):
                            self._log(run, run_log, step.name, said)
                finally:
                    database.unlock(lock)

    def _log(self, run: RunResult, run_log: LogWriter, step: str, text: str) -> None:
        """Add a line to the log of a step that has not started, at a level that is always shown."""
        run_log.line(step, self._now(), "retry", text)
        self._observer.logged(run.step(step), "retry", text)

    def _run_steps(self, run: RunResult, run_log: LogWriter, warehouse: Warehouse) -> None:
        store, request = self._store, self._request
        if store.is_new_beside_others():
            with contextlib.suppress(FreshlineError):
                store.inherit(
                    [r.version for r in warehouse.records(self._lookup_deadline()).values()]
                )
        lineage = read_lineage(self._config, warehouse, self._jobs, self._lookup_deadline())
        dependencies = Dependencies(lineage, request.names, self._jobs)
        overlaps = Overlaps(store, run, lineage, self._now, partial(self._log, run, run_log))
        steps = Steps(
            lineage,
            dependencies,
            Companions(lineage.config, dependencies.after, run, self._jobs, self._is_ours),
            request,
            run,
            store,
            run_log,
            warehouse,
            self._observer,
            self._now,
        )
        try:
            shares = steps.find_shares(self._lookup_deadline())
            queue = StepQueue(
                lineage.config,
                dependencies.after,
                run,
                self._is_ours,
                warehouse.single_process,
                shares,
            )
            self._dispatch(queue, overlaps, steps, warehouse)
        finally:
            steps.close()
            run_log.add(*overlaps.clearing())
        for step in queue.for_others:
            # The scheduler goes by this, as it knows nothing of the order that views give.
            step.message = "Waiting for another worker."
            run_log.step(step)

    def _dispatch(
        self, queue: StepQueue, overlaps: Overlaps, steps: Steps, warehouse: Warehouse
    ) -> None:
        running: dict[Future[None], StepResult] = {}
        threads = (MOST_IN_A_PLACE + 1) * self._config.parallel + MAX_REMOTE_ACTIONS
        with contextlib.ExitStack() as file, ThreadPoolExecutor(threads, "step") as pool:
            # A DuckDB file stays open from table to table, and is closed for the actions.
            is_open = False
            try:
                while True:
                    overlaps.look_again()
                    taken = [] if self._cancelled else queue.take(overlaps.may_start)
                    while overlaps.behind:
                        steps.postpone(overlaps.behind.pop())
                    if queue.is_loading and not is_open:
                        file.enter_context(warehouse.kept_open())
                    elif not queue.is_loading:
                        file.close()
                    is_open = queue.is_loading
                    for step in taken:
                        job, deadline = self._jobs[step.name], self._deadline(step.name)
                        if step.name in overlaps.timed_out:
                            deadline.cancel(overlaps.timed_out[step.name])
                        running[pool.submit(steps.carry_out, step, job, deadline)] = step
                    if running:
                        for future in wait(running, _WAKE_SECONDS, FIRST_COMPLETED).done:
                            future.result()
                            queue.finish(running.pop(future))
                    elif queue.deferred and not self._cancelled:
                        time.sleep(_POLL_SECONDS)
                    else:
                        return
            except BaseException as error:
                # Before the pool waits for its threads.
                self.cancel(f"The run was stopped by {type(error).__name__}.")
                raise

    def _is_ours(self, step: str) -> bool:
        labels, wanted = self._request.labels, label_of(self._config, step, self._jobs[step])
        return labels is None or (wanted in labels if wanted else not self._request.only_labelled)

    def _deadline(self, step: str) -> Deadline:
        return self._limit(step, self._config.time_limit(step))

    def _limit(self, step: str, seconds: float) -> Deadline:
        """A deadline that `cancel` reaches. The run's own work has a blank `step`."""
        deadline = self._deadlines[step] = Deadline(seconds)
        if self._cancelled:
            deadline.cancel(self._cancelled)
        return deadline


def _carry_over(earlier: RunResult, run: RunResult) -> None:
    """Keep what an earlier process finished, and who asked for the run."""
    finished = {step.name: step for step in earlier.steps if step.outcome.is_final}
    run.steps = [finished.get(step.name, step) for step in run.steps]
    run.triggered_by, run.user_name = earlier.triggered_by, earlier.user_name
    if any(step.started_at for step in earlier.steps):
        run.started_at, run.seconds = earlier.started_at, earlier.seconds
