"""What to run, and the steps that this comes to."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from freshline.config import Config
from freshline.config.needs import reached
from freshline.errors import UsageError, suggest
from freshline.names import ALL_TABLES

Clock = Callable[[], datetime]


def system_clock() -> datetime:
    return datetime.now(UTC)


def new_run_id(now: datetime) -> str:
    return f"{now:%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


@dataclass(frozen=True)
class RunRequest:
    names: Sequence[str] = ()
    """Jobs and steps; none means every step."""
    full: bool = False
    accept: bool = False
    force: bool = False
    with_needs: bool = False
    start: str | None = None
    end: str | None = None
    accept_only: Sequence[str] = ()
    """With `accept`, the tables that it is for; none means all."""
    accept_seen: str = ""
    """The message of the hold that was accepted, if someone was looking at one."""

    id: str | None = None
    """A run that exists under this id goes on from its unfinished steps."""
    triggered_by: str = "api"
    user_name: str | None = None
    """By default, the operating system's user."""
    worker: str | None = None
    """By default, the machine's name and the process id."""
    labels: frozenset[str] | None = None
    """If set, a step for any other `worker` stays pending, as does the run, to be resumed."""
    only_labelled: bool = False
    """With `labels`, steps that name no `worker` stay pending too."""
    without: Sequence[str] = ()
    """Steps to leave out."""
    lock_timeout: float | None = None
    """Seconds to wait for another run of the same job; by default the configuration's."""
    claim: int | None = None
    """The run's fencing token, if a worker has claimed it. Otherwise the run claims itself."""

    @property
    def options(self) -> list[str]:
        """The request's switches, as the command line spells them."""
        switches = ("full", "accept", "force", "with_needs")
        words = [f"--{name.replace('_', '-')}" for name in switches if getattr(self, name)]
        for option, value in (("--from", self.start), ("--to", self.end)):
            words += [option, value] if value else []
        return words


def all_needs(config: Config, steps: Iterable[str]) -> list[str]:
    return reached(config.needs, steps)


def select_steps(config: Config, request: RunRequest) -> dict[str, str | None]:
    """The steps to run in order of priority, each with the job that it runs for."""
    steps: dict[str, str | None] = {} if request.names else dict.fromkeys(config.needs)
    for name in request.names:
        if name in config.jobs:
            for step in config.job_steps(name):
                earlier = steps.get(step)
                if not earlier or config.jobs[name].full > config.jobs[earlier].full:
                    steps[step] = name
        elif name == ALL_TABLES or name in config.needs or name in config.patterns:
            for step in config.steps_of(name):
                steps.setdefault(step, None)
        else:
            known = [*config.jobs, *config.needs, *config.patterns]
            raise UsageError(f"There is no job, table or action '{name}'.{suggest(name, known)}")
    if request.with_needs:
        for step, job in list(steps.items()):
            for need in all_needs(config, [step]):
                steps.setdefault(need, job)
    for step in request.without:
        steps.pop(step, None)
    if request.start or request.end:
        _check_range(config, request, steps)
    return steps


def label_of(config: Config, step: str, job: str | None) -> str:
    """The label of the workers that may run a step for a job; blank if any may."""
    action = config.actions.get(step)
    return (action and action.worker) or (job and config.jobs[job].worker) or ""


def _check_range(config: Config, request: RunRequest, steps: Iterable[str]) -> None:
    if not (request.start and request.end):
        raise UsageError("--from and --to go together. --to is the first value left out.")
    if request.full:
        raise UsageError("--full reads everything, so it takes no --from and --to.")
    sourced = [s for s in steps if s in config.tables and not config.tables[s].is_derived]
    lacking = [name for name in sourced if not config.tables[name].cursor]
    if lacking or not sourced:
        which = f"'{lacking[0]}' has none" if lacking else "no such table is named"
        raise UsageError(f"--from and --to need tables with a cursor, and {which}.")
