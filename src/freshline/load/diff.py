"""`freshline diff`. A load describes its rows while it has them, and this completes that later."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from decimal import Context, Decimal
from typing import TYPE_CHECKING, Literal

from freshline.config import Config
from freshline.errors import FreshlineError, UsageError
from freshline.load.goal import Goal
from freshline.load.outcome import StagedLoad
from freshline.load.request import LoadHeld
from freshline.warehouse.contract import Changes, Staged, Target
from freshline.warehouse.records import TableRecord
from freshline.wording import count

if TYPE_CHECKING:
    from freshline.warehouse.diffs import Diff, Values


def diff_of_load(
    goal: Goal, target: Target, done: StagedLoad, kind: Literal["load", "undo"] = "load"
) -> Diff | None:
    """None where the record and the table will tell all that there is to know."""
    last = goal.state.record
    if not last or last.version == done.record.version:
        return None
    diff = _counted(goal, done, kind)
    return _described(goal, target, done, diff) if done.staged.delta else diff


@contextlib.contextmanager
def diff_of_hold(goal: Goal, target: Target, done: StagedLoad) -> Iterator[None]:
    """Give a hold its diff, before its rows are rolled back."""
    try:
        yield
    except LoadHeld as held:
        held.diff = _counted(goal, done, "held")
        # The hold is what must be told, whatever else goes wrong.
        with contextlib.suppress(FreshlineError):
            held.diff = _described(goal, target, done, held.diff)
        raise


def _described(goal: Goal, target: Target, done: StagedLoad, diff: Diff) -> Diff:
    if goal.new_masks_upstream:
        diff.notes.append("No rows are shown, since a table that it is made from has a new mask.")
        return diff
    return target.describe(diff, done.staged)


def _counted(goal: Goal, done: StagedLoad, kind: Literal["load", "held", "undo"]) -> Diff:
    from freshline.warehouse.diffs import Diff

    changes, last = done.staged.changes, goal.state.record
    added, changed, removed = changes.counts
    notes = list(done.schema_changes)
    if changes.expired:
        notes.append(f"The totals do not show that {count(changes.expired)} aged out of `keep`.")
    if done.record.rejected != goal.state.rejected:
        rejected = f"{goal.state.rejected:,} to {done.record.rejected:,}"
        notes.append(f"The rows in {goal.state.name.rejected} go from {rejected}.")
    return Diff(
        table=goal.request.table,
        kind=kind,
        at=goal.request.now,
        version=(last.version if last else "") if kind == "held" else done.record.version,
        added=added,
        changed=changed,
        removed=removed,
        rows_before=goal.state.live_rows,
        rows_after=done.record.rows,
        is_compared=bool(done.staged.delta) or not changes,
        notes=notes,
    )


def read_diff(
    config: Config, table: str, target: Target, kept: Diff | None, *, is_held: bool
) -> Diff:
    record = target.state.record
    if kept and kept.version != (record.version if record else ""):
        kept = None
    if is_held and not kept:
        raise UsageError(
            f"{table} was held before its rows were compared, so only the reasons are known.",
            remedy="They are in: freshline status",
        )
    diff = kept or _from_record(table, record)
    if not diff.is_compared and diff.added == diff.rows_after:
        if not is_held:
            diff = target.describe(diff, Staged(Changes(added=diff.added)))
        if diff.rows_before:
            diff.notes.append("The table is rewritten, so every row counts as removed and added.")
    _add_table_totals(diff, target.sums(list(diff.totals)))
    diff.at = diff.at.astimezone(config.zone)
    return _without_private(diff, config, record)


def _from_record(table: str, record: TableRecord | None) -> Diff:
    from freshline.warehouse.diffs import Diff

    if not record:
        raise UsageError(f"{table} has not been loaded yet.")
    if not record.counts:
        raise UsageError(f"{table} was last loaded by an older freshline, which kept no diff.")
    added, changed, removed, growth = record.counts
    return Diff(
        table=table,
        kind="load",
        at=record.changed_at,
        version=record.version,
        added=added,
        changed=changed,
        removed=removed,
        rows_before=record.rows - growth,
        rows_after=record.rows,
        is_compared=False,
    )


def _add_table_totals(diff: Diff, live: dict[str, Decimal]) -> None:
    """The live table gives one side, and the rows that the load touches give the other."""
    is_rewrite = not diff.is_compared and bool(diff.rows_before)
    for name, total in diff.totals.items():
        now, growth = live.get(name), _exactly(total.new, total.old)
        if diff.kind == "held":
            total.before = now if diff.rows_before else Decimal(0)
            total.after = total.new if is_rewrite else _exactly(total.before, growth.copy_negate())
        else:
            total.after = now
            total.before = None if is_rewrite or now is None else _exactly(now, growth)
        if is_rewrite:
            total.old = total.before


def _exactly(number: Decimal | None, less: Decimal | None) -> Decimal:
    return Context(prec=80).subtract(number or 0, less or 0)


def _without_private(diff: Diff, config: Config, record: TableRecord | None) -> Diff:
    """The next load erases these columns, or their clear values. Till then they are not shown."""
    table = config.tables[diff.table]
    clear = (name for name in table.mask if not record or table.renamed(name) not in record.masked)
    hidden = {table.renamed(name).casefold() for name in (*table.exclude, *clear)}

    def shown(values: Values | None) -> Values | None:
        return values and {name: v for name, v in values.items() if name.casefold() not in hidden}

    for sample in diff.samples:
        sample.old, sample.new = shown(sample.old), shown(sample.new)
    diff.totals = {name: t for name, t in diff.totals.items() if name.casefold() not in hidden}
    return diff
