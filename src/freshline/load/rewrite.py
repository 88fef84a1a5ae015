"""The plain load of a large mirror, where finding the rows that differ would cost more."""

from collections.abc import Sequence
from dataclasses import replace

from freshline.columns import Column
from freshline.load.plan import ReadPlan
from freshline.load.request import LoadRequest
from freshline.load.standing import Standing
from freshline.load.transfer import Transfer, stage
from freshline.source.filters import RowFilter
from freshline.source.snapshot import Snapshot
from freshline.warehouse.target import Target
from freshline.wording import count

# Smaller tables are always compared row by row, which costs little and tells exactly what changed.
LARGE_TABLE_ROWS = 100_000
_MOSTLY = 0.3


def as_rewrite(plan: ReadPlan, standing: Standing) -> ReadPlan | None:
    """The plan to read and rewrite the whole table instead, if that is the faster way."""
    target = standing.target
    if standing.rows <= LARGE_TABLE_ROWS or plan.share < _MOSTLY:
        return None
    if (standing.table.lookback and not plan.is_whole) or target.session.referrers(target.stored):
        return None
    outcome = "The table is rewritten if they differ from its own."
    if plan.is_whole:
        return replace(plan, reason=f"{plan.reason} {outcome}")
    assert plan.summary
    rows = plan.summary.rows
    reason = f"Reading all {count(rows)}, because {plan.share:.0%} of them may have changed."
    return replace(plan, reason=f"{reason} {outcome}", part=None, expected=rows)


def surely_differs(
    plan: ReadPlan,
    standing: Standing,
    source: Snapshot,
    window: Sequence[RowFilter],
    request: LoadRequest,
) -> bool:
    """Whether the rows are known to differ, so that they can go straight into the live table.

    A source that was refilled with yesterday's rows has new summaries all over, so one range is
    compared by its values.
    """
    if plan.expected not in (None, standing.rows):
        return True
    if not plan.sample:
        return False
    target, filters = standing.target, [*window, plan.sample]
    columns = target.own(source.columns)
    transfer = Transfer(source, filters, None, request)
    staged = stage(transfer, target.session, target.sql, columns, "sample")
    scope = target.session.pinned(target.stored, target.condition(filters))
    return not holds_the_same(target, scope, staged, columns)


def holds_the_same(target: Target, scope: str, staged: str, columns: Sequence[Column]) -> bool:
    session = target.session
    for measure in ("count(*)", session.sum_of(session.row_hash(columns))):
        live = session.fetch(f"select {measure} from {target.sql} where {scope}")
        if live != session.fetch(f"select {measure} from {staged}"):
            return False
    return True
