"""What a load asks of the monitors. Those that read rows are imported only when there are some."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from freshline.columns import MOMENTS, Column, Kind
from freshline.errors import FreshlineError, Waiting
from freshline.load.goal import Goal
from freshline.load.monitors import sizes
from freshline.load.monitors.observations import Observation, is_watched
from freshline.load.plan import Plan
from freshline.load.request import FLAG, Finding
from freshline.source.selection import find_column
from freshline.warehouse.contract import Staged, Target
from freshline.warehouse.records import TableRecord

if TYPE_CHECKING:
    from freshline.load.monitors.watch import Watch

_LOADS_KEPT = 30


@dataclass(frozen=True)
class Verdict:
    findings: Sequence[Finding] = ()
    warnings: Sequence[str] = ()
    unfilled: Sequence[str] = ()
    """Why the load should wait, unless something else holds it."""

    def wait_if_unfilled(self) -> None:
        if self.unfilled:
            raise Waiting(
                "\n".join([*self.unfilled, "The day looks incomplete."]),
                remedy="The job tries again at its next slot, and loads what is there at its last.",
            )


def before_staging(plan: Plan, target: Target) -> Watch | None:
    """Look at the table as it is, if the load has rows to judge or to learn from."""
    goal, source, watch = plan.goal, plan.facts.source, None
    _check_settings(goal, source.columns)
    if is_watched(goal) and (not plan.read.nothing or source.arrivals.added):
        watch = _watch(goal, target, plan)
        watch.before_staging(plan)
    elif not goal.state.record and goal.monitor.level != "off":
        watch = _watch(goal, target, plan)
    if goal.state.record and (goal.why_reread() or goal.monitor.level == "off"):
        target.keep_profile("")
    return watch


def after_staging(
    goal: Goal, target: Target, watch: Watch | None, staged: Staged, record: TableRecord
) -> Verdict:
    """Also notes the load, and its flags, in `record`."""
    last = goal.state.record
    is_changed = not last or last.version != record.version
    if is_changed:
        _note_change(goal, record)
    if goal.monitor.level == "off":
        record.flags = {}
        return Verdict()
    seen, unfilled = watch.judge(staged, record) if watch and is_changed else ([], [])
    if not is_changed:
        now, zone, also_on = goal.timeline.now, goal.zone, []
        changed_on = record.changed_at.astimezone(zone).date()
        if len(record.changes) < 7 and 1 < (now.date() - changed_on).days <= 14:
            watch = watch or _watch(goal, target, None)
            also_on = watch.days_of_change(changed_on)
        seen += sizes.stopped([moment.astimezone(zone) for moment in record.changes], also_on, now)
    if watch:
        watch.keep_profile()
    return _decided(goal, seen, unfilled, record, is_changed=is_changed)


def _watch(goal: Goal, target: Target, plan: Plan | None) -> Watch:
    from freshline.load.monitors.watch import Watch

    return Watch(goal, target, plan)


def _check_settings(goal: Goal, columns: Sequence[Column]) -> None:
    own = goal.table.monitor
    for name in own.ignore if own else ():
        find_column(goal.table.renamed(name), columns, "monitor.ignore")
    if own and own.time:
        time = find_column(goal.table.renamed(own.time), columns, "monitor.time")
        if time.type.kind not in (*MOMENTS, Kind.TEXT):
            raise FreshlineError(f"`monitor.time` names {time.name}, which is {time.type}.")


def _note_change(goal: Goal, record: TableRecord) -> None:
    last, now = goal.state.record, goal.timeline.now
    earlier = (last.sizes or [last.all_rows]) if last and not goal.why_reread() else []
    record.sizes = [*earlier, record.all_rows][-_LOADS_KEPT:]
    if all(moment.astimezone(goal.zone).date() != now.date() for moment in record.changes[-1:]):
        record.changes = [*record.changes, now.replace(microsecond=0)][-_LOADS_KEPT:]


def _decided(
    goal: Goal,
    seen: list[Observation],
    unfilled: list[Observation],
    record: TableRecord,
    *,
    is_changed: bool,
) -> Verdict:
    request, holds = goal.request, goal.monitor.level == "hold"
    findings = [each.finding for each in seen if each.is_certain and holds]
    flags = {each.kind: each for each in (*seen, *unfilled) if not (each.is_certain and holds)}
    known = record.flags.keys() - {"stopped"}
    warnings = [FLAG + each.message for kind, each in flags.items() if kind not in known]
    kept = {} if is_changed else {kind: record.flags[kind] for kind in known}
    record.flags = kept | {kind: each.note for kind, each in flags.items()}
    if any(finding.kind == "drain" for finding in findings):
        # If this is accepted, the table's size starts afresh.
        record.sizes = record.sizes[-1:]
    waits = holds and request.may_wait and not request.accept
    return Verdict(findings, warnings, [each.message for each in unfilled if waits])
