"""What a load leaves: the table's new record, and the result for the run log."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from freshline.load import plan as planning
from freshline.load.goal import Goal, declared_types, spelled_type
from freshline.load.plan import Plan
from freshline.load.request import CheckResult, Finding, LoadResult
from freshline.warehouse.contract import Staged, Target, matching
from freshline.warehouse.records import TableRecord
from freshline.wording import count

if TYPE_CHECKING:
    from freshline.warehouse.diffs import Diff


@dataclass(frozen=True)
class StagedLoad:
    """What a load would publish."""

    record: TableRecord
    staged: Staged = field(default_factory=Staged)
    summary: str | None = None
    """The checksums to store; None keeps the stored ones."""
    schema_changes: Sequence[str] = ()
    is_source_empty: bool = False
    checks: tuple[CheckResult, ...] = ()
    failures: Sequence[Finding] = ()
    """The checks' reasons to hold it, beyond what was accepted of these very rows."""


def after_staging(plan: Plan, staged: Staged, target: Target) -> StagedLoad:
    goal, summary, text = plan.goal, staged.summary, None
    # A new mask leaves the sums as they were, but they must now be encrypted.
    if summary != plan.facts.stored_summary or goal.why_reread():
        text = summary.encrypted(goal.mask_secret).to_json() if summary else ""
    is_whole = plan.read.is_whole and plan.facts.source.since is None
    is_empty = not summary.rows if summary else is_whole and not staged.rows_read
    return StagedLoad(
        _record_after(plan, staged, target), staged, text, plan.schema.notes, is_empty
    )


def record_unchanged(goal: Goal) -> TableRecord:
    """The record of a load that has read nothing yet."""
    state, now = goal.state, goal.timeline.now
    blank = TableRecord(version="", mode="", rows=0, loaded_at=now, changed_at=now)
    record = (state.record or blank).model_copy(deep=True)
    record.mode, record.loaded_at = goal.table.mode, now
    if goal.why_reread():
        # The cursor may have been another column.
        record.newest = None
    record.safe_until = goal.timeline.safe_until(record.newest)
    record.masks_upstream = list(goal.masks_upstream)
    if not goal.table.checks:
        record.accepted_checks = {}
    if state.has_untagged_rows and "" in state.others:
        record.gaps += state.others[""].gaps
    return record


def new_version(record: TableRecord, staged: Staged, now: datetime) -> None:
    record.version, record.changed_at = uuid.uuid4().hex, now
    record.counts, record.accepted_checks = (*staged.changes.counts, staged.changes.growth), {}


def _record_after(plan: Plan, staged: Staged, target: Target) -> TableRecord:
    goal, source, timeline = plan.goal, plan.facts.source, plan.goal.timeline
    record, last = record_unchanged(goal), goal.state.record
    record.rows, record.rejected = goal.state.rows + staged.changes.growth, 0
    if staged.changes or plan.schema.notes or not last or last.all_rows != record.rows:
        new_version(record, staged, record.loaded_at)
    if (gap := plan.facts.gap) and all(known.after != gap.after for known in record.gaps):
        record.gaps.append(gap)
    if source.cursor and (staged.changes or not plan.read.nothing or not record.newest):
        record.newest = timeline.newest_loaded(target, source.cursor)
        record.safe_until = timeline.safe_until(record.newest)
    record.memory, record.gone = dict(source.memory), list(plan.schema.gone)
    record.erased = list(plan.schema.erased)
    _note_names_and_masks(record, plan)
    if goal.is_range:
        # The rest of the table was not looked at, so any reason to read it again must last.
        record.definition = "" if goal.why_reread(source) else record.definition
        record.inputs, record.mode = {}, last.mode if last else record.mode
        for name in record.gone:
            record.columns.pop(name, None)
        return record
    record.columns, record.is_undone = declared_types(source), False
    record.natives = {column.name: column.type.native for column in source.columns}
    record.definition = goal.definition
    # A new source stays new until its rows have met the table's.
    if staged.rows_read or not record.rows:
        record.source_digest = goal.source_digest
    record.inputs, record.cutoff = dict(goal.source_versions or {}), goal.cutoff
    if goal.is_forced or not record.full_at:
        record.full_at = timeline.now
    return record


def _note_names_and_masks(record: TableRecord, plan: Plan) -> None:
    goal, source = plan.goal, plan.facts.source
    record.renamed = {new: old for new, old in record.renamed.items() if new in record.gone}
    record.renamed |= source.renamed
    # A column that the source has lost may be masked too.
    kept = matching(goal.state.columns, goal.stored_names(goal.table.mask)).values()
    record.masked = {column.name: "" for column in kept if column.name in record.gone}
    record.masked |= {name: spelled_type(source.origins[name]) for name in source.masked}
    record.mask_key = goal.mask_key
    record.left_out = [*source.private, *(() if goal.table.chosen_columns else source.unselected)]


def warnings(goal: Goal, done: StagedLoad) -> list[str]:
    texts = [goal.timeline.retention_warning(done.record.newest), *(c.message for c in done.checks)]
    if done.is_source_empty and goal.accumulates and goal.state.rows and not goal.table.allow_empty:
        texts.append(f"The source is empty. The table keeps its {count(goal.state.rows)}.")
    return [text for text in texts if text]


def result_of(goal: Goal, done: StagedLoad, diff: Diff | None) -> LoadResult:
    changes, record, last = done.staged.changes, done.record, goal.state.record
    updated = not last or last.version != record.version
    removed = changes.removed + changes.expired
    counts = {"added": changes.added, "changed": changes.changed, "removed": removed}
    counts["closed"] = changes.closed
    is_large = removed > planning.LARGE_TABLE_ROWS
    if not updated:
        message = f"No new data; {count(record.rows)}."
    elif changes.added + changes.versions == record.rows and (is_large or not goal.state.rows):
        message = f"Loaded {count(record.rows)}."
    else:
        tally = ", ".join(f"{number:,} {verb}" for verb, number in counts.items() if number)
        total = f"{tally or 'No row changed'}; {count(record.rows)} in all."
        message = " ".join([total, *done.schema_changes])
    if record.rejected:
        message += f" {goal.state.name.rejected} has {count(record.rejected)}."
    return LoadResult(
        updated,
        message,
        record,
        rows_read=done.staged.rows_read,
        rows_added=changes.added,
        rows_changed=changes.changed,
        rows_removed=removed + changes.closed,
        checks=done.checks,
        schema_changes=tuple(done.schema_changes),
        diff=diff,
    )
