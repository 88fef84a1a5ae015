"""A worker: it decides slots, takes runs from the queue, watches its peers and sends alerts."""

from __future__ import annotations

import contextlib
import logging
import math
import socket
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from freshline.config import FILE_NAME
from freshline.errors import FreshlineError, UsageError
from freshline.runs.database import StateError, update
from freshline.runs.store import run_lock
from freshline.schedule import alerts, notices, requests
from freshline.schedule.health import Health, StateLost, StateProbe
from freshline.schedule.jobs import follow_jobs
from freshline.schedule.live import ConfigVersion, LiveConfig
from freshline.schedule.membership import Membership, workers
from freshline.schedule.outages import Outage, telling_of_outage
from freshline.schedule.slots import Scheduler
from freshline.schedule.task import housekeeping
from freshline.secrets import redact

if TYPE_CHECKING:
    from freshline.schedule.queue import Queue

log = logging.getLogger("freshline.worker")

_POLL_SECONDS = 0.25
_TICK_SECONDS = 1.0
_HOUSEKEEPING_SECONDS = 60.0
_HAND_BACK_SECONDS = 15
_one_per_process = threading.Lock()


class Worker:
    """Works on threads of its own and sets no signal handlers, so any thread may start it.

    It logs to `freshline.worker`. As a context manager it starts, and stops at the end.
    """

    def __init__(
        self,
        config: LiveConfig | Path | str = FILE_NAME,
        *,
        labels: Iterable[str] = (),
        only_labelled: bool = False,
    ) -> None:
        from freshline.schedule.children import ChildPool
        from freshline.schedule.execution import Executor

        self.live = config if isinstance(config, LiveConfig) else LiveConfig(config)
        self._labels = frozenset(filter(None, labels))
        if only_labelled and not self._labels:
            raise UsageError("--only-labelled needs at least one --label.")
        self._membership = Membership(self.live, self._labels, only_labelled)
        self.id = self._membership.id
        self._queue: Queue | None = None
        self._children = ChildPool(lambda: self.live.project.config)
        self._stopping, self._stopped = threading.Event(), threading.Event()
        self._wake = threading.Event()
        self._executor = Executor(
            self.live,
            self.id,
            self._labels,
            only_labelled,
            self._children,
            self._stopping,
            self._is_current,
        )
        self._threads: list[threading.Thread] = []
        self._exits = contextlib.ExitStack()
        self._version: ConfigVersion | None = None
        self._config_error: str | None = ""
        """The file's fault that was last reported. It begins as neither a fault nor None."""
        self._scheduler = Scheduler(self.live.project)
        self._is_scheduling = False
        """Only workers with the newest configuration decide slots and queue requests."""
        self._due: dict[str, float] = {}
        """When each kind of periodic work is next to be done. Without an entry it is due now."""
        self._checked_in = self._steady_since = time.monotonic()
        self._health = Health()
        self.failure: StateLost | None = None
        """Why the worker has stopped working by itself. It then remains to `stop` it."""

    @property
    def is_well(self) -> bool:
        """Whether a job that fell due now would run."""
        return bool(self._queue) and not (self._stopping.is_set() or self._health.fault)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Return once the worker is at work. A `Worker` starts once, and a process has one."""
        if self._stopping.is_set() or not _one_per_process.acquire(blocking=False):
            raise UsageError("This process already has a worker, or this one has been stopped.")
        with telling_of_outage(self.live.project), contextlib.ExitStack() as exits:
            exits.callback(_one_per_process.release)
            self._membership.refuse_other_warehouse()
            exits.callback(self._children.close)
            self._children.keep_one_ready()
            self._membership.join()
            exits.callback(self._leave)
            self._queue = self._open_queue()
            self._exits = exits.pop_all()
        self._health.succeeded("schedule")
        self._threads = [
            self._repeat("schedule", self._schedule, self._stopping, self._wake),
            self._repeat("check-in", self._check_in, self._stopped, self._stopped),
            self._repeat("alerts", self._deliver, self._stopped, self._stopped),
            # On a thread of its own, since the others wait for a database that is down.
            self._repeat("health", self._report_health, self._stopping, self._stopping),
        ]
        labelled = f", with the labels {', '.join(sorted(self._labels))}" if self._labels else ""
        log.info("Worker %s is at work%s.", self.id, labelled)

    def wake(self) -> None:
        """Look for work now, as after `queue_run` or `resume`. Otherwise it takes a moment."""
        self._due.pop("tick", None)
        self._wake.set()

    def stop(self, *, drain: bool = True) -> None:
        """Take no more work, and return when the runs under way have ended.

        Those that outlast `workers.drain` are handed back, to go on from their unfinished steps
        on another worker or after a restart. `drain=False` does that at once, even to a `stop`
        that another thread is waiting in.
        """
        if not drain:
            self._children.abandon_runs(for_good=True)
        queue, self._queue = self._queue, None
        self._stopping.set()
        if not queue:
            return
        self._wake.set()
        seconds = self.live.project.config.workers.drain.total_seconds()
        timer = threading.Timer(seconds, self._children.abandon_runs, kwargs={"for_good": True})
        timer.daemon = True
        timer.start()
        with self._exits:
            self._threads[0].join(_HAND_BACK_SECONDS)
            queue.close(math.ceil(seconds) + _HAND_BACK_SECONDS)
            timer.cancel()
            self._stopped.set()
            for thread in self._threads:
                thread.join(_HAND_BACK_SECONDS)
            if not self.failure:
                self._guarded("alerts", self._deliver)
        log.info("Worker %s has stopped.", self.id)

    def _open_queue(self) -> Queue:
        from freshline.schedule.queue import Queue, queue_file

        project = self.live.project
        labels = self._labels | (set() if self._executor.only_labelled else {""})
        with project.store.database.locked("queue setup", lambda: time.sleep(0.05)):
            try:
                queue = Queue(project.config, self.id, labels, self._work)
            except Exception as error:
                raise StateError(
                    redact(f"The queue in {project.config.state} could not be opened: {error}"),
                    remedy="On PostgreSQL, the state's user must be allowed to create a schema.",
                ) from None
        self._probe = StateProbe(project.config.state, queue_file(project.config.state))
        return queue

    def _leave(self) -> None:
        with contextlib.suppress(StateError):
            self._membership.leave()

    def _repeat(
        self, name: str, duty: Callable[[], float], until: threading.Event, wake: threading.Event
    ) -> threading.Thread:
        """Call `duty` over and over on a thread, pausing for as long as it says."""

        def loop() -> None:
            while not until.is_set():
                wake.wait(self._guarded(name, duty))
                if wake is not until:
                    wake.clear()

        thread = threading.Thread(target=loop, name=name, daemon=True)
        thread.start()
        return thread

    def _guarded(self, name: str, duty: Callable[[], float | None]) -> float:
        """Do a duty, note its success or fault, and give the pause before it is done again.

        Only the loss of its state ends a worker. Any other fault may pass.
        """
        try:
            pause = duty() or 0
        except StateLost as error:
            self._give_up(error)
        except Exception as error:
            cause = error if isinstance(error, FreshlineError) else repr(error)
            log.error("%s", text := redact(" ".join(str(cause).split())))
            self._health.failed(name, text)
            # All periodic work is due again, so that none hides its fault by being skipped.
            self._due.clear()
        else:
            self._health.succeeded(name)
            return pause
        return 2 * _TICK_SECONDS

    def _give_up(self, error: StateLost) -> None:
        if not self._stopping.is_set():
            self._stopping.set()
            self._children.abandon_runs(for_good=True)
            Outage().tell(self.live.project, str(error))
            self.failure = error

    def _report_health(self) -> float:
        self._health.report(self.live.project)
        return _TICK_SECONDS

    def _work(self, attempt: requests.Attempt) -> None:
        self._guarded("run", lambda: self._executor.carry_out(attempt))
        self._wake.set()

    def _is_due(self, name: str, seconds: float) -> bool:
        now = time.monotonic()
        if now < self._due.get(name, 0):
            return False
        self._due[name] = now + seconds
        return True

    def _is_current(self) -> bool:
        """Whether no working worker has a newer configuration."""
        return any(w.id == self.id and not w.outdated for w in workers(self.live.project))

    def _schedule(self) -> float:
        """One round of the main loop. Gives the pause before the next."""
        if not (queue := self._queue):
            return _POLL_SECONDS
        self._probe.require_same_files()
        self.live.refresh()
        version = self._follow_config(queue)
        project, coming = version.project, self._scheduler.next_due
        if self._is_due("tick", _TICK_SECONDS) or (coming and coming <= project.now()):
            was_scheduling, self._is_scheduling = self._is_scheduling, self._is_current()
            if was_scheduling and not self._is_scheduling:
                log.warning("Another worker has a newer configuration. Bring this one up to date.")
            self._scheduler.next_due = None
            for slot in self._scheduler.tick() if self._is_scheduling else ():
                if slot.reason:
                    at = f"{slot.slot_at.astimezone(project.config.zone):%Y-%m-%d %H:%M:%S}"
                    log.info("%s at %s: %s. %s", slot.job, at, slot.status, slot.reason)
            self._children.keep_one_ready()
        if self._is_scheduling:
            self._queue_requests(queue, version)
        if self._is_due("recover", project.config.workers.check_in.total_seconds()):
            self._recover(queue, version)
        if self._is_scheduling and self._is_due("housekeeping", _HOUSEKEEPING_SECONDS):
            housekeeping(project)
            queue.prune()
        if (
            self._is_scheduling
            and self.is_well
            and self._is_due("heartbeat", _HOUSEKEEPING_SECONDS)
        ):
            alerts.send_heartbeat(project)
        coming = self._scheduler.next_due
        wait = (coming - project.now()).total_seconds() if coming else math.inf
        return max(0.001, min(_POLL_SECONDS, wait))

    def _follow_config(self, queue: Queue) -> ConfigVersion:
        version, error = self.live.version, self.live.error
        if version is not self._version:
            self._membership.check_in("working")
            self._scheduler = Scheduler(version.project)
            self._due.pop("tick", None)
            if self._version:
                log.info("The configuration was reloaded.")
            if self._is_current():
                before = self._version.project.config if self._version else self.live.before
                follow_jobs(version.project, before)
                if self._version:
                    queue.limit(version.project.config.workers.concurrency)
            self._version = version
        if error != self._config_error:
            if error:
                log.error("The last good configuration keeps running. %s", error)
            alerts.config_problem(version.project, socket.gethostname(), error)
            self._config_error = error
        return version

    def _queue_requests(self, queue: Queue, version: ConfigVersion) -> None:
        """Queue the new requests, and bring the plans of all under the current configuration."""
        store, ours = version.project.store, version.fingerprint
        for request in requests.find(
            store, "label is not null and coalesce(config, '') <> ?", ours
        ):
            # A request that no longer fits the configuration is for any worker to close.
            plan, label = None, ""
            with contextlib.suppress(UsageError):
                plan = version.plan(request.request)
                if run := store.run(request.run):
                    label = requests.next_label(version.project.config, request.request, run)
            table, waits = "freshline_requests", "run = ? and process is null"
            store.database.write(
                update(table, {"config": ours, "plan": plan}, "run = ?", request.run),
                update(table, {"label": label}, waits, request.run),
            )
            if not request.config:
                queue.add(replace(request, label=label))
            elif label != request.label:
                self._due.pop("recover", None)

    def _recover(self, queue: Queue, version: ConfigVersion) -> None:
        """Take work back from lost workers, and queue any request that a crash kept out."""
        store = version.project.store
        self._probe.require_new_connection()
        store.mark_interrupted()
        # Read in this order, a request or worker that appears meanwhile is not taken for lost.
        queued = requests.find(store, "config is not null")
        active = queue.active()
        if not queued:
            # Another worker has seen to any run that this one failed at.
            self._health.succeeded("run")
        sql = "select id from freshline_workers where state in ('working', 'draining')"
        alive = {row["id"] for row in store.database.rows(sql)}
        if lost := {run: worker for run, worker in active if worker and worker not in alive}:
            # A frozen run may have its row locked, and runs that wait for its other locks could
            # leave no room for its successor.
            for run in lost:
                store.database.evict(run_lock(run))
            queue.take_back_from(set(lost.values()))
        in_queue = {run for run, _ in active}
        for request in queued:
            if request.run not in in_queue:
                queue.add(request)
        if waiting := {request.run: request.label for request in queued if not request.process}:
            queue.relabel(waiting)

    def _check_in(self) -> float:
        settings = self.live.project.config.workers
        pause = settings.check_in.total_seconds()
        if not self._membership.check_in("draining" if self._stopping.is_set() else "working"):
            log.warning("This worker was silent too long. It gives up its runs and starts again.")
            self._children.abandon_runs()
            self._membership.join()
        now = time.monotonic()
        if now - self._checked_in > settings.takeover_after.total_seconds() / 2:
            self._steady_since = now
        self._checked_in = now
        # After an outage of the database, or a night asleep, the others get time to check in.
        if now - self._steady_since >= 2 * pause:
            for worker in self._membership.mark_lost_workers():
                log.warning("The worker %s has stopped answering.", worker)
                self._due.pop("recover", None)
        return pause

    def _deliver(self) -> float:
        notices.deliver(self.live.project)
        return _TICK_SECONDS
