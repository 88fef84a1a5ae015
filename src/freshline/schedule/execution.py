"""One attempt at a run on a worker: claiming it, watching its child process, and what follows."""

import contextlib
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from freshline.errors import UsageError
from freshline.runs.database import StateError, upsert
from freshline.runs.patterns import with_known_tables
from freshline.runs.project import Project
from freshline.runs.results import Outcome
from freshline.runs.store import run_lock
from freshline.schedule import alerts, requests
from freshline.schedule.children import Child, ChildPool
from freshline.schedule.live import LiveConfig
from freshline.schedule.requests import Attempt, QueuedRun, close_run
from freshline.wording import duration

log = logging.getLogger("freshline.worker")

MOST_DEATHS = 3
_WATCH_SECONDS = 0.5
_RETRY_SECONDS = 2
_RELEASE_SECONDS = 5


@dataclass
class Executor:
    live: LiveConfig
    worker: str
    labels: frozenset[str]
    only_labelled: bool
    children: ChildPool
    stopping: threading.Event
    is_current: Callable[[], bool]
    """Whether no working worker has a newer configuration."""

    def carry_out(self, attempt: Attempt) -> None:
        """Take a run as far as this worker can. Unless the attempt `is_last`, another follows."""
        # The next attempt's delay if this one cannot claim the run, or raises.
        attempt.delay = _RETRY_SECONDS
        with self.children.acquire() as child:
            project = self.live.project
            if not (found := requests.find(project.store, "run = ?", attempt.run)):
                attempt.is_last = True
            elif held := requests.claim(project.store, found[0], self.worker, child.pid):
                if found[0].worker:
                    # Its holder neither finished it nor handed it back.
                    attempt.deaths += max(1, attempt.recoveries)
                    self._take_over(project, found[0])
                self.live.refresh()
                self._continue(attempt, held, child)

    def _continue(self, attempt: Attempt, held: QueuedRun, child: Child) -> None:
        """Start a claimed run, unless it must end or go back to the queue."""
        version = self.live.version
        project = version.project
        run = project.store.run(held.run)
        if held.cancel_reason or not run or run.outcome.is_final:
            return self._conclude(attempt, held.cancel_reason)
        if attempt.deaths >= MOST_DEATHS:
            why = f"The run was given up after its process died {attempt.deaths} times. {held.note}"
            return self._conclude(attempt, why.strip())
        if self.stopping.is_set():
            return self._hand_back(attempt, held)
        try:
            plan, problem = version.plan(held.request), None
        except UsageError as error:
            plan, problem = None, f"The configuration changed after it was queued. {error.message}"
        if (problem or plan != held.plan) and not self.is_current():
            note = f"The configuration on {socket.gethostname()} is out of date."
            return self._hand_back(attempt, held, _RETRY_SECONDS, note=note)
        if problem:
            return self._conclude(attempt, problem)
        label = requests.next_label(project.config, held.request, run)
        if label not in self.labels and (label or self.only_labelled):
            return self._hand_back(attempt, held, label=label)
        if other := self._in_the_way(project, held):
            note = f"Run {other} has not ended."
            return self._hand_back(attempt, held, _RETRY_SECONDS, note=note)
        return self._run_in(child, project, attempt, held)

    def _in_the_way(self, project: Project, held: QueuedRun) -> str | None:
        """A run that has the same job, or this very run in a process that has not let go."""
        jobs = project.config.jobs.keys() & held.request.names
        sql = "select id, names from freshline_runs where outcome = 'running'"
        for row in project.store.database.rows(sql):
            is_related = row["id"] == held.run or not jobs.isdisjoint(row["names"])
            if is_related and not _is_free(project, row["id"]):
                return str(row["id"])
        return None

    def _run_in(self, child: Child, project: Project, attempt: Attempt, held: QueuedRun) -> None:
        request = replace(
            held.request,
            worker=self.worker,
            claim=held.claim,
            labels=self.labels,
            only_labelled=self.only_labelled,
            lock_timeout=project.config.timeout.total_seconds(),
        )
        log.info("Run %s of %s started.", held.run, " ".join(request.names) or "every step")
        child.assign(project.config, request)
        death, overdue = self._watch(child, project, held)
        self.live.refresh_tables()
        if not (latest := requests.reread(project.store, held)):
            log.warning("Run %s was taken over by another worker.", held.run)
            attempt.is_last = True
            return
        run = project.store.run(held.run)
        if latest.cancel_reason or not run or run.outcome.is_final:
            self._conclude(attempt, latest.cancel_reason)
        elif overdue:
            for step, seconds in overdue.items():
                why = f"The step passed its time limit of {duration(seconds)} and was killed."
                close_run(project, held.run, why, only=[step])
            self._hand_back(attempt, held)
        elif child.dismissed_at:
            _note(project, held.run, f"The worker {self.worker} stopped and handed the run back.")
            self._hand_back(attempt, held)
        elif death or run.outcome is not Outcome.PENDING:
            log.error("Run %s ended unexpectedly. %s", held.run, death)
            _note(project, held.run, f"The run ended unexpectedly. {death}")
            self._hand_back(attempt, held, note=death or "")
            attempt.deaths += 1
        else:
            config = with_known_tables(project.config, project.store)
            label = requests.next_label(config, held.request, run)
            self._hand_back(attempt, held, label=label, queued_at=project.now())

    def _watch(
        self, child: Child, project: Project, held: QueuedRun
    ) -> tuple[str | None, dict[str, float]]:
        """Wait for the run. Gives its error, and the steps killed for passing their limits."""
        config = project.config
        grace = config.workers.kill_after.total_seconds()
        running: dict[str, tuple[float, float]] = {}
        cancelled_at = None
        while True:
            event, subject = child.report(_WATCH_SECONDS)
            now = time.monotonic()
            if event in ("ended", "died"):
                return subject, {}
            if event == "started" and subject:
                running[subject] = now, config.time_limit(subject)
            elif event == "finished" and subject:
                running.pop(subject, None)
            elif not cancelled_at:
                with contextlib.suppress(StateError):
                    latest = requests.reread(project.store, held)
                    cancelled_at = now if latest and latest.cancel_reason else None
            overdue = {s: limit for s, (at, limit) in running.items() if now > at + limit + grace}
            if overdue or child.dismissed_at or (cancelled_at and now > cancelled_at + grace):
                child.end()
                return None, overdue

    def _take_over(self, project: Project, before: QueuedRun) -> None:
        """Get the run's last holder, which may be frozen, to let go of its locks."""
        assert before.worker
        log.warning("Taking run %s over from %s.", before.run, before.worker)
        # The new claim has fenced the old process off. This frees its locks, except on SQLite.
        cut_off = project.store.database.evict(run_lock(before.run))
        _note(project, before.run, f"{self.worker} took the run over from {before.worker}.")
        give_up = time.monotonic() + _RELEASE_SECONDS
        while not _is_free(project, before.run):
            if time.monotonic() > give_up:
                # A file lock ends only with its process, which the held lock shows to be alive.
                is_here = before.worker.rsplit(":", 2)[0] == socket.gethostname()
                if not cut_off and is_here and before.process:
                    with contextlib.suppress(OSError):
                        os.kill(before.process, getattr(signal, "SIGKILL", signal.SIGTERM))
                return
            time.sleep(0.05)

    def _hand_back(
        self, attempt: Attempt, held: QueuedRun, delay: float = 0, **changes: Any
    ) -> None:
        """Let go of the run, with `changes` to its request, so that another attempt follows."""
        attempt.is_last = not requests.amend(self.live.project.store, held, process=None, **changes)
        attempt.label, attempt.delay = changes.get("label", attempt.label), delay

    def _conclude(self, attempt: Attempt, why: str | None) -> None:
        """End the run's request. With `why`, first fail whatever the run has not finished."""
        if why:
            close_run(self.live.project, attempt.run, why)
        if run := alerts.conclude(self.live.project, attempt.run):
            log.info("Run %s: %s. %s", run.id, run.state, run.message)
        attempt.is_last = True


def _is_free(project: Project, run: str) -> bool:
    return project.store.database.is_free(run_lock(run))


def _note(project: Project, run: str, message: str) -> None:
    """Add a line to the log of a run that no process is writing."""
    database = project.store.database
    [row] = database.rows("select max(line) as line from freshline_lines where run = ?", run)
    line = {"run": run, "line": (row["line"] or 0) + 1, "step": "", "logged_at": project.now()}
    line |= {"level": "warning", "message": message}
    database.write(upsert("freshline_lines", "run, line", line))
