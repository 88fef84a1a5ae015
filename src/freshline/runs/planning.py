"""What a run would do. Nothing here writes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from freshline.actions import runner_for
from freshline.actions.context import ActionContext, Skipped
from freshline.config import Config
from freshline.config.jobs import Job
from freshline.config.needs import reached
from freshline.databases import open_database
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, Held, Waiting
from freshline.load import Loader
from freshline.load.request import LoadRequest
from freshline.names import TableName
from freshline.registry import ACTIONS
from freshline.runs import patterns
from freshline.runs.action_runtime import ActionRuntime
from freshline.runs.database import scrubbed
from freshline.runs.dbt_projects import read_dbt_projects
from freshline.runs.dependencies import Dependencies
from freshline.runs.freshness import Freshness
from freshline.runs.lineage import Lineage, read_lineage
from freshline.runs.messages import some_of
from freshline.runs.old_copies import OldCopies
from freshline.runs.request import Clock, RunRequest, select_steps
from freshline.warehouse import access_to, open_warehouse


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
    if config.patterns:
        config = patterns.with_present_tables(config, request, Deadline, None)
    steps = select_steps(config, request)
    read_dbt_projects(config, lambda name: Deadline(config.time_limit(name)))
    with contextlib.ExitStack() as exits:
        warehouse = exits.enter_context(open_warehouse(config))
        wait = min([config.lock_timeout.total_seconds(), *map(config.time_limit, steps)])
        lineage = read_lineage(config, warehouse, steps, Deadline(wait))
        config, steps = lineage.config, select_steps(lineage.config, request)
        dependencies = Dependencies(lineage, request.names, steps)

        def freshness(_: str) -> Freshness:
            """Read within the time limit of the step that is being planned."""
            return Freshness(config, warehouse.records(deadline), {})

        runtime = ActionRuntime(config, "plan", now, warehouse, freshness, store=None)
        exits.callback(runtime.close)
        loaders: dict[str | None, Loader] = {}
        for name, job_name in steps.items():
            job = config.jobs[job_name] if job_name else None
            action = config.actions.get(name)
            step = PlannedStep(name, action.kind if action else "table", config.needs[name])
            deadline = Deadline(config.time_limit(name))
            try:
                OldCopies(lineage, dependencies, warehouse, deadline, None).refuse(name, step)
                if action:
                    context = runtime.context(name, freshness(name), job, deadline, step)
                    with ACTIONS.blamed(action.kind):
                        lines = _plan_action(context)
                elif why := patterns.report(lineage, name, step, None):
                    lines = [why]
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
                earlier = lineage.builders(name) or reached(dependencies.blockers, [name])
                lines = _awaited(lineage, name, earlier, job, deadline)
                if not lines:
                    step.ok, lines = False, str(error).splitlines()
            step.lines += scrubbed(lines)
            yield step


def _plan_action(context: ActionContext) -> list[str]:
    action = runner_for(context)
    lines = action.plan().splitlines()
    try:
        if context.tables_exist:
            action.check_when()
    except Skipped as reason:
        lines.append(f"As the data stands it would be left out, because {reason}.")
    return lines


def _awaited(
    lineage: Lineage, step: str, earlier: list[str], job: Job | None, deadline: Deadline
) -> list[str]:
    """A line for a step whose input does not exist yet, if an earlier action may create it."""
    config = lineage.config
    actions = [name for name in dict.fromkeys(earlier) if name in config.actions]
    builders = [name for name in actions if config.actions[name].kind in ("command", "sql", "dbt")]
    if not builders:
        return []
    missing = [str(name) for name in lineage.reads(step).missing] if lineage.catalogue else []
    with contextlib.suppress(FreshlineError):
        missing += _missing_at_source(config, step, job, deadline)
    if not missing:
        return []
    names = some_of(list(dict.fromkeys(missing)))
    return [f"It reads {names}, not there yet. It can be tried after {some_of(builders)}."]


def _missing_at_source(config: Config, step: str, job: Job | None, deadline: Deadline) -> list[str]:
    table = config.tables.get(step)
    if not (table and table.source and table.from_):
        return []
    url = config.source_url(table.source, job.credentials if job else {})
    with contextlib.closing(open_database(url, access_to("the source", config))) as source:
        if source.is_absent():
            return [table.from_]
        if table.sql:
            return []
        with source.session(deadline) as session:
            name = TableName.parse(table.source_table)
            return [] if session.relation(name) else [table.from_]
