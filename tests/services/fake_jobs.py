"""Content and refresh jobs, as the fakes of dashboard services keep them."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime


def new_id():
    return str(uuid.uuid4())


def timestamp():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass(kw_only=True, eq=False)
class Refreshable:
    name: str
    source: Callable[[], list[dict]] = list
    """Reads the rows. A job calls it when it starts, and shows them when it ends."""
    rows: list[dict] = field(default_factory=list)
    failure: str | None = None
    """The reason with which its jobs fail."""
    id: str = field(default_factory=new_id)


@dataclass(kw_only=True, eq=False)
class Job:
    target: Refreshable
    may_end: Callable[["Job"], bool]
    id: str = field(default_factory=new_id)
    created: str = field(default_factory=timestamp)
    started: float = field(default_factory=time.monotonic)
    polls: int = 0
    status: str = "running"
    """Then succeeded, failed or cancelled."""

    def __post_init__(self):
        self.rows = self.target.source()
        self.failure = self.target.failure

    @property
    def running(self):
        return self.status == "running"

    def advance(self):
        if self.running and self.may_end(self):
            self.status = "failed" if self.failure else "succeeded"
            if not self.failure:
                self.target.rows = self.rows


def after_polls(count):
    return lambda job: job.polls >= count


def after_seconds(seconds):
    return lambda job: time.monotonic() - job.started >= seconds


def never(job):
    return False
