"""The guards. Each gives its reasons to hold a load, and `holds` decides what follows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from freshline.config.modes import MODES, Identity
from freshline.load import history
from freshline.load.request import EarlierCopy, Finding
from freshline.load.timeline import stored_cursor
from freshline.source.cursors import parse_cursor
from freshline.source.filters import Above
from freshline.source.ranges import ordinary
from freshline.warehouse.contract import FEWEST_ROWS, Changes, Staged, Target, matching
from freshline.wording import count, listing

if TYPE_CHECKING:
    from freshline.load.goal import Goal
    from freshline.load.plan import Plan
    from freshline.source.snapshot import Description

# As a percentage lost. It is worse than 99.9%, which shows as 100.
_EMPTY = 101


def ownership(goal: Goal) -> Iterator[Finding]:
    """Against taking over rows that the load has no claim to."""
    state, table = goal.state, goal.table
    if goal.wrong_key:
        yield goal.wrong_key
    for tag, other in state.others.items():
        if tag and table.tag and other.rows and not state.record and tag not in goal.tags:
            message = (
                f"{state.name} has {count(other.rows)} of a tag that no entry has any more. "
                f"The load would add its own beside them: {tag}"
            )
            yield Finding(f"beside {tag}", message, other.rows)
    if not state.rows:
        return
    name, rows = state.name, count(state.rows)
    taken_over = [
        record
        for tag, record in state.others.items()
        if not table.tag or (state.has_untagged_rows and not tag)
    ]
    modes = [MODES[record.mode] for record in (state.record, *taken_over) if record]
    if not table.policy.is_permanent and any(mode.is_permanent for mode in modes):
        message = (
            f"{name} is an archive of {rows}. In mode {table.mode} it can lose "
            "those that the source no longer has."
        )
        yield Finding("archive", message, state.rows)
    if any(mode.keeps_versions for mode in modes) and not table.policy.keeps_versions:
        message = (
            f"{name} is a history of {rows}. In mode {table.mode} it would keep no more "
            "versions, and can lose those that it has."
        )
        yield Finding("archive", message, state.rows)
    if state.has_untagged_rows:
        ((column, value),) = table.tag.items()
        message = f"{name} has {rows} with no {column}. They would all be marked as '{value}'."
        yield Finding(f"tag {value}", message, state.rows)
    elif taken_over:
        message = f"{name} is fed by tagged entries, and this one has no `tag`."
        yield Finding("tagged", message, state.rows)
    elif not goal.keeps_rows and not state.record:
        message = (
            f"{name} already exists with {rows}, and freshline did not create it. "
            "The load would replace them."
        )
        yield Finding("foreign", message, state.rows)


def of_files(goal: Goal, source: Description) -> Iterator[Finding]:
    """Against one bad file among several, which the totals would hide."""
    if source.emptied and not (goal.accumulates or goal.table.allow_empty):
        names = listing(source.emptied)
        yield Finding(
            f"empty {names}", f"{names} had rows at the last good load, and now has none."
        )
    for name, columns in source.lacking.items():
        if lost := [column for column in columns if goal.table.renamed(column) in goal.known_types]:
            message = f"{name} lacks {listing(lost)}, so its rows would have NULL there."
            yield Finding(f"lacking {name} {listing(lost)}", message)


def shrinking(goal: Goal, rows_after: int, expired: int) -> Iterator[Finding]:
    state, before = goal.state, goal.state.rows
    if state.record and not state.is_intact and not goal.table.keep:
        # What someone else left in the table says nothing of how large it should be.
        before = state.record.all_rows
    if not before or goal.table.allow_empty:
        return
    if rows_after:
        yield from _shrunk(
            goal, before - expired, rows_after, " in the same window" * bool(expired)
        )
    elif before == expired:
        yield _empty(f"The source has no row within `keep`, and all {count(before)} have aged out.")
    else:
        yield _empty(f"The source is empty; the last good load had {count(before)}.")


def _empty(message: str) -> Finding:
    return Finding("shrink", f"{message} If it may be empty, set `allow_empty: true`.", _EMPTY)


def _shrunk(
    goal: Goal, before: int, after: int, where: str, kind: str = "shrink"
) -> Iterator[Finding]:
    lost = (before - after) / max(1, before)
    if before >= FEWEST_ROWS and lost > goal.table.max_shrink:
        percent = round(lost * 100)
        had = f"the last good load had {before:,}{where}"
        message = f"The source has {count(after)}; {had} (-{percent}%)."
        yield Finding(kind, message, percent)


def needs_consent_to_remove(goal: Goal) -> bool:
    """Whether the table has kept rows that the source lost, and nothing written lets them go."""
    record = goal.state.record or goal.state.others.get("")
    if not (record and MODES[record.mode].keeps_rows):
        return False
    is_routine = goal.is_forced and (goal.table.full or goal.request.is_routine)
    return not (is_routine and goal.table.policy.keeps_rows)


def after_staging(plan: Plan, staged: Staged, target: Target) -> Iterator[Finding]:
    """What only the rows themselves can tell."""
    goal, source, changes = plan.goal, plan.facts.source, staged.changes
    yield from _left_behind(plan, changes, source, target)
    if goal.table.policy.identity is Identity.KEY_AND_CURSOR:
        yield from _bulk_edits(goal, changes)
    if plan.write.versioning:
        if changes.closed or changes.changed:
            yield from history.findings(goal, changes, target.count(target.current))
        return
    if goal.keeps_rows:
        yield from _mistaken_edits(plan, changes)
        return
    yield from shrinking(goal, goal.state.rows + changes.growth, changes.expired)
    if plan.read.compared and changes.removed > changes.added and not goal.table.allow_empty:
        # The table's total would hide a bad source.
        left = target.count([plan.read.compared])
        if not left and plan.facts.is_source_empty:
            yield _empty(f"The source is empty; the last good load had {count(goal.state.rows)}.")
        else:
            before = left + changes.removed - changes.added
            yield from _shrunk(goal, before, left, " in the part compared", "shrink in part")
    elif plan.facts.recent_rows and not goal.table.allow_empty:
        yield from _shrunk(goal, *plan.facts.recent_rows, " in the part compared", "shrink in part")
    # A file that is still here may be older than one that has been removed.
    lost = changes.removed + changes.expired + changes.changed * source.may_be_outdated
    if lost and needs_consent_to_remove(goal):
        message = f"The load would remove {count(lost)} that the source can no longer give."
        yield Finding("removed", message, lost)


def against_undone(staged: Staged, target: Target) -> Iterator[Finding]:
    """Against loading again what `freshline undo` took back."""
    if rows := target.count_undone(staged):
        message = (
            f"The load would repeat changes to {count(rows)} that `freshline undo` took back. "
            "Those rows have not been corrected at the source."
        )
        yield Finding("undone", message, rows)


def _left_behind(
    plan: Plan, changes: Changes, source: Description, target: Target
) -> Iterator[Finding]:
    """Against going on without rows that were kept in another place, or were deleted here."""
    goal = plan.goal
    for copy in _fuller_copies(plan, target) if goal.table.policy.keeps_rows else ():
        # New rows do not make up for old ones.
        rows = goal.state.rows + changes.growth - _rows_after(copy.newest, source, target)
        if (lacking := copy.rows - rows) <= 0:
            continue
        message = (
            f"The table had {count(copy.rows)} in {copy.place}, and would lack {lacking:,} of them "
            "here, since the source no longer has them as they were. Copy them over first, "
            "by renaming that table or with `freshline copy-warehouse`."
            if copy.place
            else f"The last load left {count(copy.rows)}, and the table has since lost {lacking:,} "
            "that the source no longer has. They can only come back from a backup."
        )
        yield Finding(f"left in {copy.place}", message, lacking)


def _fuller_copies(plan: Plan, target: Target) -> Sequence[EarlierCopy]:
    """Where the table may have had rows that it has not got here."""
    goal, state, record = plan.goal, plan.goal.state, plan.goal.state.record
    if record and state.rows < record.all_rows:
        return [EarlierCopy("", record.all_rows, record.newest)]
    if record:
        # While an archive had a gap, another warehouse may have been in use.
        return goal.request.copies if plan.facts.gap and plan.facts.gap not in record.gaps else []
    if state.has_untagged_rows:
        return []
    # A renamed entry, or a new `to`, leaves a table that was loaded from the same source.
    return [
        EarlierCopy(f"the table {name}", other.rows, other.newest)
        for name, other in target.other_tables()
        if other.source_digest == goal.source_digest and MODES[other.mode].keeps_rows
    ] or goal.request.copies


def _rows_after(newest: str | None, source: Description, target: Target) -> int:
    cursor = source.cursor
    if newest and cursor and stored_cursor(target.columns(), cursor):
        # The cursor may have been another column then.
        with contextlib.suppress(ValueError):
            later = Above(cursor.name, parse_cursor(newest, cursor.type))
            return target.count([ordinary(cursor), later])
    return 0


def _mistaken_edits(plan: Plan, changes: Changes) -> Iterator[Finding]:
    """Against what looks like an edit of kept rows, and may be something else."""
    goal, source, record = plan.goal, plan.facts.source, plan.goal.state.record
    if not changes.changed:
        return
    rows, is_permanent = count(changes.changed), goal.table.policy.is_permanent
    stored = matching(goal.state.columns, [column.name for column in source.columns])
    loaded = matching(goal.state.columns, goal.known_types).values()
    back = [c.name for c in stored.values() if c not in loaded and c.name in plan.facts.filled]
    if source.key and not record:
        message = (
            f"freshline did not create {goal.state.name}, and {rows} that it holds "
            "would be overwritten by rows with the same key but other values."
        )
    elif source.key and is_permanent and record and record.source_digest != goal.source_digest:
        message = (
            f"The archive's source, filter, key or cursor is new, and {rows} that it holds "
            "would be overwritten by rows with the same key and cursor but other values."
        )
    elif back and goal.table.policy.identity is Identity.KEY_AND_CURSOR:
        message = (
            f"The source has {listing(back)} again, and its values would overwrite those kept "
            f"in {rows}. To keep these, rename the column in the warehouse first."
        )
    elif source.may_be_outdated and changes.overwritten:
        message = f"{rows} would be overwritten from older files, since later ones were removed."
    else:
        return
    yield Finding("edited", message, changes.changed)


def _bulk_edits(goal: Goal, changes: Changes) -> Iterator[Finding]:
    share, kept = goal.table.max_overwrite, changes.at_risk
    again = "Give the table a `key` if they are the same rows."
    for kind, rows, of, text in (
        ("overwritten", changes.overwritten, kept, "would be overwritten with other values."),
        (
            "repeated",
            changes.repeated,
            kept,
            "were edited at the source, and would be there twice.",
        ),
        (
            "duplicates",
            *changes.duplicates,
            f"come again in a new file, and would be there twice. {again}",
        ),
    ):
        if rows >= FEWEST_ROWS and rows > share * of:
            percent = round(100 * rows / of)
            yield Finding(kind, f"{count(rows, 'kept row')} ({percent}%) {text}", rows)
