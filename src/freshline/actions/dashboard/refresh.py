"""One remote refresh for each change, across retries and crashes."""

import time
from collections.abc import Callable
from typing import Any

from freshline.actions.context import ActionContext
from freshline.config.dashboards import DashboardService
from freshline.errors import RetryableError, Stopped
from freshline.faultpoints import fault_point
from freshline.services.remote_jobs import JobFailed, JobLost, Refresher, pauses

# A refresh can take hours, and would otherwise use up the step's retries on stray faults.
_FAULTS_IN_A_ROW = 5
# Services allow fewer requests to refresh than polls of a job, so those pause this much longer.
_REQUEST_BACKOFF = 4


class Refresh:
    """Its progress is kept in the action's memory, for a later attempt to go on from.

    Before the request that holds `mark`, the refresher's baseline; then `job`; at last `done`.
    """

    def __init__(self, context: ActionContext, subject: str, service: DashboardService) -> None:
        self._context = context
        self._subject = subject
        self._interval = service.poll_interval.total_seconds()

    @staticmethod
    def finished_at(context: ActionContext) -> float:
        """When the last refresh was seen to have ended, in seconds since 1970."""
        return float(context.memory.get("refreshed_at") or 0)

    def complete(self, refresher: Refresher | None) -> None:
        record = self._context.memory.get("refresh") or {}
        ours = self._context.change in record.get("changes", ())
        if not ours or record["subject"] != self._subject:
            record = {}
        if record.get("done"):
            self._context.reporter.log("The refresh for this change has already been made.")
            return
        if refresher:
            try:
                self._follow(refresher, self._resume(refresher, record) or self._start(refresher))
            except (JobFailed, JobLost) as error:
                # That job will never succeed, so the next attempt must not wait for it.
                self.forget()
                error.message += " The dashboard does not have the new data."
                raise
        self._context.memory.put("refreshed_at", time.time())
        self._record(done=True)

    def forget(self) -> None:
        """Have the next attempt refresh again."""
        self._context.memory.put("refresh", None)

    def _resume(self, refresher: Refresher, record: dict[str, Any]) -> str | None:
        job: str | None = record.get("job")
        if not job and "mark" in record:
            job = refresher.started_since(record["mark"])
        if job:
            self._record(job=job)
            self._context.reporter.log(f"Going on with job {job}, which was started earlier.")
        return job

    def _start(self, refresher: Refresher) -> str:
        waits = pauses(self._interval * _REQUEST_BACKOFF)
        told = False
        while True:
            baseline = refresher.baseline()
            # Stored first, so that after a crash the job can be found and is not started twice.
            self._record(mark=baseline)
            job = refresher.start(baseline)
            fault_point("refresh-requested")
            if job:
                self._record(job=job)
                fault_point("refresh-recorded")
                self._context.reporter.log(f"Started job {job}.")
                return job
            self.forget()
            if not told:
                told = True
                self._context.reporter.log(
                    "Another refresh is under way, and may have read the old rows. "
                    "Ours will start after it."
                )
            self._context.deadline.sleep(next(waits))
            self._until(lambda: not refresher.is_busy())

    def _follow(self, refresher: Refresher, job: str) -> None:
        try:
            self._until(lambda: refresher.has_succeeded(job))
        except Stopped as error:
            raise Stopped(
                f"{error.message} Job {job} was left running.",
                remedy="The next run waits for it instead of starting another.",
            ) from None

    def _until(self, condition: Callable[[], bool]) -> None:
        faults = 0
        for pause in pauses(self._interval):
            try:
                if condition():
                    return
                faults = 0
            except RetryableError as error:
                faults += 1
                if isinstance(error, JobLost) or faults == _FAULTS_IN_A_ROW:
                    raise
                self._context.reporter.log(f"{error.message} Still waiting.")
            self._context.deadline.sleep(pause)

    def _record(self, **progress: Any) -> None:
        context = self._context
        # With both, a plain run goes on with what a forced one began.
        changes = [context.change, context.unforced_change]
        context.memory.put("refresh", {"changes": changes, "subject": self._subject, **progress})
