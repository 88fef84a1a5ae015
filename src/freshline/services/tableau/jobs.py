"""Starting and following Tableau's refresh and flow jobs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import tableauserverclient as tsc

from freshline.deadline import Deadline
from freshline.errors import RetryableError
from freshline.reporting import Reporter
from freshline.secrets import redact
from freshline.services.remote_jobs import JobFailed, JobLost
from freshline.services.tableau.catalog import Content, list_all
from freshline.services.tableau.session import Session, require_api
from freshline.services.tableau.transport import Refused

_ALREADY_QUEUED = "409093"
_NO_EXTRACT = "409090"
_SUCCEEDED, _CANCELLED, _BRIDGE_DONE = 0, 2, 3
# How far this machine's clock may be ahead of the server's when a lost job is looked for.
_CLOCK_SLACK = timedelta(minutes=10)
_MAX_JOBS_INSPECTED = 50


@dataclass
class TableauJobs:
    session: Session
    content: Content
    deadline: Deadline
    reporter: Reporter
    incremental: bool = False
    bridge: bool | None = None
    """Whether Tableau Bridge makes the refresh. None leaves it to be told from the job."""
    _ours: dict[str, bool] = field(default_factory=dict)
    """For each job that was looked at, whether it refreshes our content."""
    _handed_to_bridge: bool = False

    def check(self) -> None:
        """Raise if this server could not make the refresh, or tell how it ended."""
        if self.session.is_connected_app:
            # An older server lets an app start a job, but answers 401 to any question about it.
            feature = "following a refresh as a connected app"
            remedy = "Sign in with a personal access token or a password, or upgrade Tableau."
            self.session.call(
                self.deadline, lambda server: require_api(server, "3.25", feature, remedy)
            )
        if self.incremental:
            self.session.call(
                self.deadline, lambda server: require_api(server, "3.25", "`incremental`")
            )

    def baseline(self) -> Any:
        """The recent jobs, or None if they cannot be listed."""
        since = f"{datetime.now(UTC) - _CLOCK_SLACK:%Y-%m-%dT%H:%M:%SZ}"
        jobs = self._list_or_skip("createdAt", "gte", since)
        return None if jobs is None else {"since": since, "jobs": [job.id for job in jobs]}

    def start(self, baseline: Any) -> str | None:
        def request(server: tsc.Server) -> str:
            options = {"incremental": True} if self.incremental else {}
            endpoint = getattr(server, f"{self.content.kind}s")
            return str(endpoint.refresh(self.content.item.id, **options).id)

        self.check()
        try:
            return self.session.call(self.deadline, request)
        except Refused as refusal:
            if refusal.code == _ALREADY_QUEUED:
                return None
            # Tableau has been seen to answer 403 and queue the job all the same.
            if refusal.status == 403 and (job := self.started_since(baseline)):
                return job
            raise JobFailed(
                f"Tableau would not refresh the {self.content}: {refusal.said}.",
                remedy="If its connection is live, set refresh: false. If it reads a published "
                "data source, refresh that."
                if refusal.code == _NO_EXTRACT
                else "Check that it has an extract, and that the login may refresh it.",
            ) from None

    def started_since(self, baseline: Any) -> str | None:
        if not baseline:
            return None
        jobs = self._list("createdAt", "gte", baseline["since"]) or []
        new = [
            job
            for job in jobs
            if job.id not in baseline["jobs"] and (self.incremental or "increment" not in job.type)
        ]
        return next(self._for_content(new), None)

    def is_busy(self) -> bool:
        return any(
            any(self._for_content([job for job in jobs if job.status == status]))
            for status in ("InProgress", "Pending")
            if (jobs := self._list_or_skip("status", "eq", status))
        )

    def has_succeeded(self, job: str) -> bool:
        state = self._get(job)
        if state.finish_code == _BRIDGE_DONE:
            return True
        if state.completed_at is None:
            return False
        if state.finish_code == _SUCCEEDED:
            return not self._awaits_bridge(state)
        notes = [*(state.notes or []), *(note["text"] for note in state.status_notes or [])]
        reason = redact(" ".join(filter(None, notes)))[:4000].rstrip(". ")
        ending = "was cancelled" if state.finish_code == _CANCELLED else "failed"
        raise JobFailed(
            f"Tableau's job for the {self.content} {ending}: {reason or 'no reason was given'}.",
            remedy="Correct the cause in Tableau and run again.",
        )

    def _awaits_bridge(self, state: tsc.JobItem) -> bool:
        """For a Bridge job, the code of success means only that a client has taken it."""
        bridge = self.bridge
        if bridge is None:
            flagged = getattr(self.content.item, "use_remote_query_agent", False)
            bridge = bool(flagged) or "bridge" in (state.type or "").lower()
        if bridge and not self._handed_to_bridge:
            self._handed_to_bridge = True
            self.reporter.log(
                "A Bridge client has the job; waiting for it to finish. "
                "If Bridge does not refresh this, set bridge: false."
            )
        return bridge

    def _get(self, job: str) -> tsc.JobItem:
        try:
            return self.session.call(self.deadline, lambda server: server.jobs.get_by_id(job))
        except Refused as refusal:
            if refusal.status == 404:
                raise JobLost(f"Tableau no longer knows the job {job}.") from None
            raise

    def _list(self, name: str, operator: str, value: str) -> list[Any] | None:
        """None where the login may not list jobs, which may take an administrator."""
        try:
            chosen = tsc.Filter(name, operator, value)  # type: ignore[no-untyped-call]
            return list_all(self.session, self.deadline, "jobs", chosen)
        except Refused:
            return None

    def _list_or_skip(self, name: str, operator: str, value: str) -> list[Any] | None:
        """As `_list`, for where a refresh can go ahead without: at worst it is asked for twice."""
        try:
            return self._list(name, operator, value)
        except RetryableError:
            return None

    def _for_content(self, jobs: list[Any]) -> Iterator[str]:
        """Those of the listed jobs that refresh our content, which only their details tell."""
        likely = [
            job.id
            for job in jobs
            if job.title in (None, self.content.item.name)
            and any(word in job.type.lower() for word in ("refresh", "increment", "flow"))
        ]
        for job in likely[:_MAX_JOBS_INSPECTED]:
            if job not in self._ours:
                try:
                    state = self._get(job)
                except (Refused, JobLost):
                    continue
                flow = state.flow_run.flow_id if state.flow_run else None
                targets = (state.workbook_id, state.datasource_id, flow)
                self._ours[job] = self.content.item.id in targets
            if self._ours[job]:
                yield job
