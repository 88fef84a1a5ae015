"""Comparing every row of a source with the warehouse."""

from dataclasses import dataclass, replace

from freshline.config.modes import VALID_TO
from freshline.errors import FreshlineError
from freshline.load.facts import facts_of_rows
from freshline.load.goal import Goal
from freshline.load.renaming import after_renames
from freshline.load.schema import plan_schema
from freshline.source.changes import Read
from freshline.source.contract import Source
from freshline.warehouse.contract import Target, matching


@dataclass(frozen=True)
class Verification:
    source_rows: int
    warehouse_rows: int
    only_in_source: int
    only_in_warehouse: int
    """A row whose values differ counts on both sides."""
    columns: tuple[str, ...]
    samples: list[tuple[str, tuple[str | None, ...]]]
    """Rows that differ, each after its side: "source" or "warehouse"."""
    ok: bool
    """In the modes that keep rows, those only in the warehouse are as they should be."""
    rejected: int = 0
    """The rows in quarantine. They are compared too, and are not among the `warehouse_rows`."""


def verify(goal: Goal, source: Source, target: Target, limit: int) -> Verification:
    state, mode = goal.state, goal.table.policy
    remedy = f"Load it first: freshline run {goal.request.table}"
    if not state.columns:
        raise FreshlineError(f"{state.name} is not in the warehouse.", remedy=remedy)
    if goal.wrong_key:
        raise FreshlineError(goal.wrong_key.message)
    if target.current and not matching(state.columns, [VALID_TO]):
        raise FreshlineError(f"{state.name} is not a history yet.", remedy=remedy)
    live_rows = target.count(target.current) if target.current else state.live_rows
    with source.open(replace(goal.last_load, keeps_rows=False, is_mirror=False)) as snapshot:
        goal = after_renames(goal, snapshot)
        goal.timeline.check_cursor(snapshot)
        read = Read("", goal.timeline.window(snapshot))
        facts = facts_of_rows(goal, snapshot, read, target, target.dialect)
        if changes := plan_schema(goal, facts, target.dialect, replacing=False).notes:
            raise FreshlineError(
                f"The source's columns no longer fit the table. A load would log: {changes[0]}",
                remedy=remedy,
            )
        if mode.accumulates and goal.table.file_column:
            # A kept row has the name that its file had then.
            label = goal.table.renamed(goal.table.file_column)
            if label not in [column.name for column in snapshot.key]:
                snapshot = snapshot.narrowed([c for c in snapshot.columns if c.name != label])
        found = target.compare(snapshot, read, mode.identity, source.context, limit)
    is_ok = not found.only_in_source and (mode.accumulates or not found.only_in_warehouse)
    return Verification(
        source_rows=found.source_rows,
        warehouse_rows=live_rows,
        only_in_source=found.only_in_source,
        only_in_warehouse=found.only_in_warehouse,
        columns=found.columns,
        samples=[
            (side, row)
            for side, sample in found.samples.items()
            if not is_ok
            for row in sample.rows
        ],
        ok=is_ok,
        rejected=state.rejected,
    )
