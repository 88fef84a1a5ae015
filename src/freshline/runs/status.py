"""Is the data in, and if not, why?"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from freshline.config import Config
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.names import TableName
from freshline.runs.browsing import never_started
from freshline.runs.growth import Growth, growth
from freshline.runs.results import Cancellable, Latest, Outcome, table_facts
from freshline.runs.store import StateStore
from freshline.secrets import redact
from freshline.wording import listing

if TYPE_CHECKING:
    from freshline.warehouse.records import TableRecord

_BRIEF_WAIT = timedelta(seconds=0.2)
_CANCELS_WITHIN = timedelta(days=35)
_LAST_SIZE_WITHIN = timedelta(days=365)


@dataclass(frozen=True)
class StepStatus(Cancellable):
    name: str
    kind: str
    outcome: Outcome | None = None
    """The latest, or `running`. None if the run log knows of none."""
    run: str | None = None
    message: str = ""
    remedy: str = ""
    warnings: list[str] = field(default_factory=list)
    succeeded_at: datetime | None = None
    """When it was last known to be up to date."""
    changed_at: datetime | None = None
    rows_total: int | None = None
    newest: str | None = None
    safe_until: datetime | None = None
    """When an archive's source starts to drop rows that the archive lacks."""
    gaps: list[dict[str, str]] = field(default_factory=list)
    behind: list[str] = field(default_factory=list)
    """The needs that changed since its last success."""
    cancelled: bool = False
    """Whether a cancel stopped it, or kept it from starting, and it has not run since."""


@dataclass(frozen=True)
class Status:
    checked_at: datetime
    steps: list[StepStatus]
    warehouse: Growth | None
    notes: list[str]


def read_status(config: Config, store: StateStore, now: datetime, ask_warehouse: bool) -> Status:
    store.mark_interrupted()
    latest = store.latest()
    unlogged = config.needs.keys() - latest.keys()
    notes = []
    size = None
    if ask_warehouse:
        try:
            config, records, size, leftovers = _from_warehouse(config)
        except FreshlineError as error:
            notes.append(redact(f"This is from the run log alone. {error.message}"))
        else:
            if leftovers:
                notes.append(
                    f"The warehouse still has {listing(map(str, leftovers))}, which no entry here "
                    "fills any more. Drop what you no longer need."
                )
            for name in config.tables:
                known = latest.get(name) or Latest(name, "table", "", Outcome.UNCHANGED)
                if name in records:
                    seen = known.acted_on | records[name].inputs
                    latest[name] = replace(known, acted_on=seen, **table_facts(records[name]))
                elif known.version:
                    notes.append(f"The warehouse no longer has {name}. The next run loads it.")
    if size is None and (sizes := store.sizes(now - _LAST_SIZE_WITHIN)):
        size = sizes[-1][1]
    running = {step.name: step for step in store.running_steps()}
    skipped = never_started(store.database, store.warehouse, now - _CANCELS_WITHIN)
    steps = []
    for name in config.needs:
        step = _step_status(config, name, latest)
        if name in unlogged:
            step = replace(step, outcome=None, run=None)
        if going := running.get(name):
            step = replace(step, outcome=Outcome.RUNNING, run=going.run, message=going.message)
            step = replace(step, remedy="", cancelled=False)
        elif (row := skipped.get(name)) and (not step.outcome or step.outcome.is_good):
            step = replace(step, cancelled=True, run=row["run"], message=row["message"])
        steps.append(step)
    trend = growth(store, now, size, config.warehouse.size_limit) if size else None
    return Status(now, steps, trend, notes)


def _from_warehouse(
    config: Config,
) -> tuple[Config, Mapping[str, TableRecord], int, list[TableName]]:
    """The configuration with its views followed, the tables' records, the size and leftovers."""
    from freshline.runs.lineage import read_lineage
    from freshline.warehouse import open_warehouse

    with open_warehouse(config.model_copy(update={"lock_timeout": _BRIEF_WAIT})) as warehouse:
        records = warehouse.records()
        wait = Deadline(config.lock_timeout.total_seconds())
        followed = read_lineage(config, warehouse, config.needs, wait).config
        return followed, records, warehouse.size() if records else 0, warehouse.leftovers(wait)


def _step_status(config: Config, name: str, latest: Mapping[str, Latest]) -> StepStatus:
    action = config.actions.get(name)
    kind = action.kind if action else "table"
    known = latest.get(name)
    if not known:
        return StepStatus(name, kind)
    follows = config.needs[name] if action or config.tables[name].is_derived else ()
    behind = [
        need
        for need in follows
        if known.version
        and need in latest
        and (action or need in config.tables)
        and known.acted_on.get(need) != latest[need].version
    ]
    shared = {k: v for k, v in vars(known).items() if k in StepStatus.__dataclass_fields__}
    return replace(StepStatus(name, **shared), kind=kind, behind=behind)
