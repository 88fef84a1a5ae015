"""Commands about one table: `diff`, `verify` and `undo`."""

from dataclasses import dataclass
from datetime import datetime

from freshline.config import Config
from freshline.config.needs import followers
from freshline.deadline import Deadline
from freshline.errors import UsageError
from freshline.load import Loader
from freshline.load.request import LoadRequest, LoadResult
from freshline.load.undo import kept_loads, refuse_mirror
from freshline.load.verify import Verification
from freshline.runs.database import StateError
from freshline.runs.lineage import read_lineage
from freshline.runs.messages import command_line, some_of
from freshline.runs.planning import PlannedStep
from freshline.runs.request import Clock, RunRequest
from freshline.runs.results import Outcome, RunResult, table_facts
from freshline.runs.runner import Run
from freshline.runs.store import StateStore, save_latest, save_run, save_step
from freshline.warehouse import open_warehouse
from freshline.warehouse.diffs import Diff
from freshline.warehouse.journal import KeptLoad


@dataclass(frozen=True)
class Undo:
    table: str
    run: str
    """The entry in the run log."""
    added: int
    changed: int
    removed: int
    rows_total: int
    behind: list[str]
    """The steps that were made from the rows as they were."""
    message: str


def diff_of(config: Config, store: StateStore, table: str, now: datetime) -> Diff:
    latest = store.latest([table]).get(table)
    is_held = bool(latest and latest.outcome is Outcome.HELD)
    with open_warehouse(config) as warehouse, Loader(config, warehouse) as loader:
        if warehouse.is_absent():
            raise UsageError(f"{table} has not been loaded yet.")
        return loader.diff(_request(config, table, now), is_held=is_held)


def verify(config: Config, table: str, now: datetime, limit: int) -> Verification:
    with open_warehouse(config) as warehouse, Loader(config, warehouse) as loader:
        return loader.verify(_request(config, table, now), limit=limit)


def _request(config: Config, table: str, now: datetime) -> LoadRequest:
    deadline = Deadline(config.time_limit(table))
    return LoadRequest(table, now, PlannedStep(table, "table", ()), deadline)


def undoable(config: Config, table: str, now: datetime) -> list[KeptLoad]:
    with open_warehouse(config) as warehouse:
        if not config.tables[table].policy.keeps_rows or warehouse.is_absent():
            return []
        with warehouse.target(table, Deadline(config.time_limit(table)), None) as target:
            return kept_loads(target, now)


def undo(
    config: Config, store: StateStore, request: RunRequest, version: str | None, clock: Clock
) -> Undo:
    """It is never retried or resumed, since a second undo would take back a second load."""
    (table,) = request.names
    refuse_mirror(config, table)
    # This fails now, and not after the undo, if the run log is out of reach.
    store.claimed_warehouse()
    run = Run(config, store, request, clock=clock).describe()
    load = _request(config, table, run.started_at)
    with open_warehouse(config) as warehouse, Loader(config, warehouse) as loader:
        if warehouse.is_absent():
            raise UsageError(f"{table} has not been loaded yet, so there is nothing to undo.")
        followed = read_lineage(config, warehouse, config.needs, load.deadline).config
        result = loader.undo(load, version)
    behind = [
        step
        for step in followers(followed.needs, table)
        if step in config.actions or config.tables[step].is_derived
    ]
    lines = [result.message, "The next run is held if the source still has those rows."]
    if behind:
        are = "is" if len(behind) == 1 else "are"
        lines.append(f"{some_of(behind)} {are} now behind: {command_line('run', *behind)}")
    try:
        _record(store, run, result, clock().astimezone(config.zone))
    except StateError as error:
        lines.append(f"The undo is done, but it is not in the run log. {error.message}")
    counts = result.rows_added, result.rows_changed, result.rows_removed
    return Undo(table, run.id, *counts, result.record.rows, behind, "\n".join(lines))


def _record(store: StateStore, run: RunResult, result: LoadResult, now: datetime) -> None:
    (step,) = run.steps
    run.options, run.message = ["--undo"], f"{step.name}: {result.message}"
    run.outcome = step.outcome = Outcome.UPDATED
    run.ended_at = step.ended_at = now
    run.seconds = step.seconds = round((now - run.started_at).total_seconds(), 3)
    step.started_at, step.attempts, step.worker = run.started_at, 1, run.worker
    step.rows_added, step.rows_changed = result.rows_added, result.rows_changed
    step.rows_removed, step.rows_total = result.rows_removed, result.record.rows
    step.newest, step.message = result.record.newest, result.message
    latest = save_latest(run.warehouse, step, **table_facts(result.record))
    store.database.write(save_run(run), save_step(step), latest, durable=True)
