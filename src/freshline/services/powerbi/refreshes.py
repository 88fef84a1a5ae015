"""Starting and following the refreshes of a semantic model."""

import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from freshline.secrets import redact
from freshline.services.http import json_object
from freshline.services.powerbi.client import Api, Model
from freshline.services.remote_jobs import JobFailed, JobLost, pauses

SHARED_QUOTA = 8
_ENDED = ("Completed", "Failed", "Disabled", "Cancelled", "TimedOut")
# Power BI lists a refresh late, and drops some unlisted. This is about ten minutes of polls.
_MAX_POLLS_UNLISTED = 30
_ALREADY_RUNNING = re.compile(r"already (executing|running|in progress)|RefreshInProgress", re.I)
_OVER_QUOTA = re.compile(r"exceed|quota|limit", re.I)


@dataclass
class PowerBiRefreshes:
    api: Api
    model: Model
    tables: Sequence[str]
    """The model's tables to refresh; none means all of it."""
    _polls_unlisted: int = 0

    def used_quota(self) -> int:
        """The refreshes of the last 24 hours that count on a shared capacity."""
        since = f"{datetime.now(UTC) - timedelta(days=1):%Y-%m-%dT%H:%M:%S}"
        return sum(
            (entry.get("startTime") or "") >= since and entry.get("refreshType") != "OnDemand"
            for entry in self._history()
        )

    def baseline(self) -> Any:
        return [entry.get("requestId") for entry in self._history()]

    def start(self, baseline: Any) -> str | None:
        body: dict[str, Any] = {"notifyOption": "NoNotification"}
        if self.tables:
            objects = [{"table": table} for table in self.tables]
            body = {"type": "Full", "commitMode": "Transactional", "objects": objects}
        response = self.api.send("POST", f"{self.model.url}/refreshes", json=body)
        if response.is_success:
            # Which of these names the refresh depends on its kind, so all are kept.
            headers = [response.headers.get(name, "") for name in ("x-ms-request-id", "RequestId")]
            location = response.headers.get("Location", "").rpartition("/")[2]
            ids = dict.fromkeys(filter(None, (location, *headers)))
            return " ".join(ids) if ids else self._listed(baseline)
        said = self.api.client.http.describe(response)
        if response.status_code == 409 or _ALREADY_RUNNING.search(said):
            return None
        remedy = "Check the names under tables, and that the login may write to the workspace."
        if not self.model.dedicated and _OVER_QUOTA.search(said):
            remedy = (
                f"A shared capacity allows {SHARED_QUOTA} refreshes a day, scheduled ones "
                "included. Turn off the model's own schedule, or run this action less often."
            )
        raise JobFailed(f"Power BI would not refresh the {self.model}: {said}.", remedy=remedy)

    def _listed(self, baseline: Any) -> str:
        """Wait for a refresh to appear. Power BI promises to name only an enhanced one."""
        waits = pauses(self.api.service.poll_interval.total_seconds())
        for pause in itertools.islice(waits, _MAX_POLLS_UNLISTED):
            if job := self.started_since(baseline):
                return job
            self.api.deadline.sleep(pause)
        raise JobLost("Power BI accepted the refresh but does not list it.")

    def started_since(self, baseline: Any) -> str | None:
        kind = "ViaEnhancedApi" if self.tables else "ViaApi"
        for entry in reversed(self._history()):
            job = entry.get("requestId")
            if not job or job in baseline or entry.get("refreshType") not in (kind, None):
                continue
            if not self.tables:
                return str(job)
            covered = {each.get("table") for each in self._details(job).get("objects") or []}
            if covered.issuperset(self.tables):
                return str(job)
        return None

    def is_busy(self) -> bool:
        return any(_status(entry) not in _ENDED for entry in self._history()[:1])

    def has_succeeded(self, job: str) -> bool:
        ours = [entry for entry in self._history() if entry.get("requestId") in job.split()]
        if not ours:
            self._polls_unlisted += 1
            if self._polls_unlisted >= _MAX_POLLS_UNLISTED:
                raise JobLost(f"Power BI accepted the refresh {job} but does not list it.")
            return False
        status = _status(ours[0])
        if status == "Completed":
            return True
        if status in _ENDED:
            raise JobFailed(
                f"Power BI's refresh of the {self.model} ended as {status}: "
                f"{self._reason(ours[0]) or 'no reason was given'}.",
                remedy="Correct the cause in Power BI and run again.",
            )
        return False

    def _history(self) -> Any:
        """The latest refreshes, newest first."""
        return self.api.list(f"{self.model.url}/refreshes", **{"$top": 60})

    def _details(self, job: str) -> dict[str, Any]:
        response = self.api.send("GET", f"{self.model.url}/refreshes/{job}")
        return json_object(response) if response.is_success else {}

    def _reason(self, entry: dict[str, Any]) -> str:
        text = entry.get("serviceExceptionJson") or ""
        try:
            error = json.loads(text)
            parts = [": ".join(filter(None, (error["errorCode"], error.get("errorDescription"))))]
        except (ValueError, LookupError, TypeError):
            parts = [text]
        if entry.get("refreshType") == "ViaEnhancedApi":
            messages = self._details(entry["requestId"]).get("messages") or []
            texts = (each.get("message") or "" for each in messages)
            parts += [text for text in texts if text not in parts[0]]
        return redact(" ".join(parts))[:4000].strip(". ")


def _status(entry: dict[str, Any]) -> Any:
    """Only the extended status is documented to tell of a cancelled or timed-out refresh."""
    status, extended = entry.get("status"), entry.get("extendedStatus")
    return extended if status not in _ENDED and extended in ("Cancelled", "TimedOut") else status
