"""What a run would do. Nothing here writes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from freshline.actions import performer
from freshline.config import Config
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, Held, Waiting
from freshline.load import Loader
from freshline.load.request import LoadRequest
from freshline.runs.database import scrubbed
from freshline.runs.freshness import Freshness
from freshline.runs.host import ActionHost
from freshline.runs.request import Clock, RunRequest, select_steps
from freshline.warehouse import open_warehouse


@dataclass
class PlannedStep:
    name: str
    kind: str
    needs: tuple[str, ...]
    ok: bool = True
    """False if the step would fail, as for a refused login or a missing dashboard."""
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def log(self, text: str) -> None:
        self.lines.append(scrubbed(text))

    def warn(self, text: str) -> None:
        self.warnings.append(scrubbed(text))

    def progress(self, rows: int, of: int | None) -> None:
        pass


def plan_steps(config: Config, request: RunRequest, now: Clock) -> Iterator[PlannedStep]:
    steps = select_steps(config, request)
    with contextlib.ExitStack() as exits:
        warehouse = exits.enter_context(open_warehouse(config))

        def freshness(_: str) -> Freshness:
            """Read within the time limit of the step that is being planned."""
            return Freshness(config, warehouse.records(deadline), {})

        host = ActionHost(config, "plan", now, warehouse, freshness, store=None)
        exits.callback(host.close)
        loaders: dict[str | None, Loader] = {}
        for name, job_name in steps.items():
            job = config.jobs[job_name] if job_name else None
            action = config.actions.get(name)
            step = PlannedStep(name, action.kind if action else "table", config.needs[name])
            deadline = Deadline(config.time_limit(name))
            try:
                if action:
                    context = host.context(name, freshness(name), job, deadline, step)
                    lines = performer(context).plan().splitlines()
                else:
                    if job_name not in loaders:
                        loader = Loader(config, warehouse, job.credentials if job else {})
                        loaders[job_name] = exits.enter_context(loader)
                    full = request.full or bool(job and job.full)
                    lines = loaders[job_name].preview(
                        LoadRequest(name, now(), step, deadline, full)
                    )
            except (Waiting, Held) as error:
                step.warn(str(error))
                lines = []
            except FreshlineError as error:
                step.ok, lines = False, str(error).splitlines()
            step.lines += scrubbed(lines)
            yield step
