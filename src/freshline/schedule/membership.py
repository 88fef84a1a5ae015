"""Which workers are alive, which DBOS does not track.

Check-ins go by the database's time, so the machines' clocks do not matter.
"""

import os
import socket
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from freshline.errors import UsageError
from freshline.runs.database import Database, update, upsert
from freshline.runs.project import Project
from freshline.runs.request import system_clock
from freshline.schedule.health import StateLost
from freshline.schedule.live import LiveConfig
from freshline.schedule.requests import queued_runs

_FORGET_AFTER = timedelta(days=1)


@dataclass(frozen=True)
class WorkerState:
    id: str
    host: str
    process: int
    labels: list[str]
    only_labelled: bool
    concurrency: int
    state: str
    """`working`, `draining`, `stopped`, or `lost` if it fell silent."""
    started_at: datetime
    seen_at: datetime
    silent_until: datetime
    """When it counts as lost, unless it checks in again."""
    config: str
    config_saved_at: datetime
    config_error: str | None
    outdated: bool = False
    """Whether a working worker has a different configuration that was saved later."""
    runs: list[str] = field(default_factory=list)

    @property
    def is_alive(self) -> bool:
        return self.state in ("working", "draining")


def workers(project: Project) -> list[WorkerState]:
    """The workers seen in the last day, newest first."""
    database = project.store.database
    rows = database.rows("select * from freshline_workers order by started_at desc, id")
    held = queued_runs(project)
    now = _now(project, database)
    for row in rows:
        del row["warehouse"]
        row["only_labelled"] = bool(row["only_labelled"])
        if row["state"] != "stopped" and row["silent_until"] < now:
            row["state"] = "lost"
    working = [(row["config_saved_at"], row["config"]) for row in rows if row["state"] == "working"]
    newest = max(working)[1] if working else None
    return [
        WorkerState(
            **row,
            outdated=newest not in (None, row["config"]),
            runs=[request.run for request in held if request.worker == row["id"]],
        )
        for row in rows
    ]


def _now(project: Project, database: Database) -> datetime:
    if project.config.state.is_file:
        return system_clock()
    now: datetime = database.rows("select clock_timestamp() as now_at")[0]["now_at"]
    return now


def _lock(worker: str) -> str:
    return f"worker {worker}"


class Membership:
    """One worker's row in the list. It has a connection of its own, which no work holds up."""

    def __init__(self, live: LiveConfig, labels: frozenset[str], only_labelled: bool) -> None:
        host = socket.gethostname()
        self.id = f"{host}:{os.getpid()}:{os.urandom(2).hex()}"
        self._live = live
        self._database = Database(live.project.config.state)
        self._facts = {"id": self.id, "host": host, "process": os.getpid()}
        self._facts |= {"labels": sorted(labels), "only_labelled": only_labelled}
        self._seen_at = system_clock()

    def refuse_other_warehouse(self) -> None:
        """Only the newest configuration starts jobs, so those of the other would stop unnoticed."""
        project = self._live.project
        for row in self._database.rows(
            "select id from freshline_workers "
            "where state = 'working' and silent_until > ? and warehouse not in (0, ?)",
            *(_now(project, self._database), project.store.warehouse),
        ):
            if not self._has_died(row["id"]):
                raise UsageError(
                    f"The worker {row['id']} uses this state database, and has another warehouse. "
                    "This worker was not started.",
                    remedy="Give each project its own `state`. If both have one warehouse, give it "
                    "one host name. If it has moved, stop that worker first.",
                )

    def _has_died(self, worker: str) -> bool:
        # A file lock ends only with its process; a server's also ends with a restart.
        return self._live.project.config.state.is_file and self._database.is_free(_lock(worker))

    def join(self) -> None:
        self._facts["started_at"] = _now(self._live.project, self._database)
        # On the working connection, which is how that can be found and cut off.
        self._live.project.store.database.try_lock(_lock(self.id))
        self._database.write(
            upsert("freshline_workers", "id", self._facts | self._status("working"))
        )
        self._seen_at = system_clock()

    def check_in(self, state: str) -> bool:
        """False if the others have given this worker up for lost. It must then `join` again."""
        where = "id = ? and state <> 'lost'"
        if self._database.write(update("freshline_workers", self._status(state), where, self.id)):
            self._seen_at = system_clock()
            return True
        is_listed = self._database.rows("select 1 from freshline_workers where id = ?", self.id)
        if not is_listed and system_clock() - self._seen_at < _FORGET_AFTER:
            # Not by another worker, so this is a new database, which lacks the queue too.
            raise StateLost(self._live.project.config.state)
        return False

    def leave(self) -> None:
        try:
            self.check_in("stopped")
        finally:
            self._live.project.store.database.unlock(_lock(self.id), last_use=True)
            self._database.close()

    def mark_lost_workers(self) -> list[str]:
        """Mark as lost the workers that are overdue, or are known to have died."""
        database, project = self._database, self._live.project
        now = _now(project, database)
        lost = []
        for row in database.rows(
            "select id, seen_at, silent_until from freshline_workers "
            "where state in ('working', 'draining') and id <> ?",
            self.id,
        ):
            worker = row["id"]
            if not self._has_died(worker) and row["silent_until"] >= now:
                continue
            # A frozen worker may be half way through a transaction.
            database.evict(_lock(worker))
            where = "id = ? and seen_at = ?"
            if database.write(
                update("freshline_workers", {"state": "lost"}, where, worker, row["seen_at"])
            ):
                lost.append(worker)
        forget = "delete from freshline_workers where seen_at < ? and state in ('lost', 'stopped')"
        database.write((forget, [now - _FORGET_AFTER]))
        return lost

    def _status(self, state: str) -> dict[str, object]:
        version = self._live.version
        settings = version.project.config.workers
        now = _now(version.project, self._database)
        return {
            "state": state,
            "seen_at": now,
            "silent_until": now + settings.takeover_after,
            "concurrency": settings.concurrency,
            "warehouse": version.project.store.warehouse,
            "config": version.fingerprint,
            "config_saved_at": version.saved_at,
            "config_error": self._live.error,
        }
