"""`freshline undo`: take back the last load that changed a table."""

from datetime import datetime

from freshline.columns import MOMENTS, Column
from freshline.config import Config
from freshline.config.modes import MODES
from freshline.errors import UsageError
from freshline.load.checks import quarantine
from freshline.load.diff import diff_of_load
from freshline.load.goal import Goal, with_references
from freshline.load.outcome import StagedLoad, new_version
from freshline.load.request import LoadRequest, LoadResult
from freshline.source.filters import Side
from freshline.source.ranges import Split
from freshline.warehouse.contract import Staged, Target, matching
from freshline.warehouse.journal import UNDO_DAYS, KeptLoad
from freshline.warehouse.target import SqlTarget
from freshline.wording import count


def refuse_mirror(config: Config, name: str) -> None:
    table = config.tables[name]
    if not table.policy.keeps_rows:
        source = "the tables that its SQL reads" if table.is_derived else "its source"
        raise UsageError(
            f"{name} is a mirror of {source}, so it needs no undo. Nothing was changed.",
            remedy="Correct the rows at the source. The next run then puts the table right.",
        )


def kept_loads(target: Target, now: datetime) -> list[KeptLoad]:
    if not isinstance(target, SqlTarget):
        return []
    return [note.load for note in target.journal.loads(now)]


def undo_load(
    config: Config, request: LoadRequest, target: Target, version: str | None
) -> LoadResult:
    """`target` is locked. If this raises, the table is as it was."""
    name, state = request.table, target.state
    goal = with_references(Goal(config.tables[name], state, request, config.zone, ""), config)
    if not (isinstance(target, SqlTarget) and target.has_transactions):
        raise UsageError("This kind of warehouse keeps no rows for an undo.")
    if not state.record:
        raise UsageError(f"{name} has not been loaded yet, so there is nothing to undo.")
    if version not in (None, state.record.version):
        raise UsageError(f"{name} has changed since you looked, so nothing was undone.")
    if not (notes := target.journal.loads(request.now)):
        raise UsageError(
            f"{name} has no load to undo, and is unchanged. A load can be undone for {UNDO_DAYS} "
            "days, unless it was the table's first or the table has been rewritten since."
        )
    if goal.tampering:
        raise UsageError(
            f"{name} was changed outside freshline since its last load, so nothing was undone.",
            remedy="Run the table first, which compares it with its source.",
        )
    if MODES[state.record.mode].keeps_versions != goal.table.policy.keeps_versions:
        raise UsageError(
            f"{name} was last loaded in mode {state.record.mode}, so nothing was undone.",
            remedy="To undo that load, set the mode back first.",
        )
    cursors = goal.known_columns([goal.table.cursor or ""])
    staged = target.take_back(notes[0], cursors or goal.known_columns(goal.table.key), request.now)
    summary = _summary_after(goal, target, staged)
    record = state.record.model_copy(deep=True)
    record.rows, record.rejected, record.is_undone = state.rows + staged.changes.growth, 0, True
    new_version(record, staged, request.now)
    for cursor in cursors:
        record.newest = goal.timeline.newest_loaded(target, cursor)
        record.safe_until = goal.timeline.safe_until(record.newest)
    if not state.is_intact:
        record.definition = ""
    done = quarantine(goal, target, StagedLoad(record, staged))
    diff = diff_of_load(goal, target, done, "undo")
    # The monitors must not take the undone rows for usual ones.
    target.keep_profile("")
    done.record.flags, done.record.sizes = {}, []
    target.publish(done.record, summary, request.confirm)
    added, changed, removed = done.staged.changes.counts
    tally = {"removed": removed, "changed back": changed, "put back": added}
    effect = ", ".join(f"{rows:,} {verb}" for verb, rows in tally.items() if rows)
    message = (
        f"Undid the load of {notes[0].load.at:%Y-%m-%d %H:%M}. "
        f"{effect or 'No live row changed'}; {count(done.record.rows)} in all."
    )
    return LoadResult(True, message, done.record, 0, added, changed, removed, diff=diff)


def _summary_after(goal: Goal, target: Target, staged: Staged) -> str:
    """The checksums, but that the next load will read the ranges of the undone rows again."""
    summary, delta = target.summary(), staged.delta
    if not (summary and delta and (name := summary.column) and name in goal.known_types):
        return ""
    column, stored = Column(name, goal.known_types[name]), matching(delta.columns, [name]).get(name)
    kinds = {column.type.kind, stored and stored.type.kind}
    if not (stored and (len(kinds) == 1 or kinds <= MOMENTS) and target.dialect.position(stored)):
        return ""
    number = Split(column, summary.bits).number_sql(Side(target.dialect, lambda _: stored))
    touched = {
        None if found is None else int(found)
        for rows in filter(None, (delta.incoming, delta.outgoing))
        for (found,) in target.fetch(f"select distinct {number} from ({rows}) r")
    }
    return summary.invalidated(touched).to_json()
