"""What a load would do, in words. Nothing is written."""

from freshline.config.tables import Table
from freshline.databases.dialect import WarehouseDialect
from freshline.errors import Waiting
from freshline.load import guards
from freshline.load.facts import gather_facts
from freshline.load.goal import Goal
from freshline.load.plan import Plan, plan_load
from freshline.load.renaming import after_renames
from freshline.load.storage import stored_types
from freshline.source.contract import Source
from freshline.source.snapshot import Snapshot
from freshline.warehouse.contract import TableState, Target
from freshline.wording import count

_SHOWN_COLUMNS = 30


def heading(table: Table, state: TableState, source: str) -> str:
    size = f"which has {count(state.live_rows)}" if state.columns else "a new table"
    return f"From {source} into {state.name}, {size}, in mode {table.mode}."


def preview(
    goal: Goal, source: Source, target: Target | None, dialect: WarehouseDialect
) -> list[str]:
    """There is no `target` before the warehouse exists."""
    lines = [heading(goal.table, goal.state, source.description)]
    with source.open(goal.last_load) as snapshot:
        goal = after_renames(goal, snapshot)
        lines += [*snapshot.notes, *_columns(goal, snapshot, dialect)]
        try:
            facts = gather_facts(goal, snapshot, target, dialect, None)
        except Waiting as waiting:
            return [*lines, f"Would wait: {waiting.message}"]
    plan = plan_load(goal, facts, dialect)
    for warning in plan.warnings:
        goal.request.reporter.warn(warning)
    findings = guards.ownership(goal) if goal.is_up_to_date else plan.findings
    return [*lines, *_work(plan), *(f"Would be held: {finding.message}" for finding in findings)]


def _columns(goal: Goal, source: Snapshot, dialect: WarehouseDialect) -> list[str]:
    goal.timeline.check_cursor(source)
    if source.is_current:
        # A login may be allowed to count a table's rows, and not to read each column.
        sql = source.session.dialect
        select = f"select {sql.names(source.at_source(source.columns))} from {source.rows()}"
        source.session.fetch(sql.limited(select, 0))
    types, notes = stored_types(source, dialect, goal.timeline.window(source))
    spelled = [f"{c.name} {'masked' if c.name in source.masked else c.type}" for c in types]
    shown = ", ".join(spelled[:_SHOWN_COLUMNS])
    more = f", and {len(types) - _SHOWN_COLUMNS} more" * (len(types) > _SHOWN_COLUMNS)
    return [f"Columns: {shown}{more}.", *notes]


def _work(plan: Plan) -> list[str]:
    read = plan.read
    if plan.goal.is_up_to_date:
        return ["Nothing that the table is made from has changed, so nothing would be read."]
    if not plan.goal.state.columns:
        return [f"Would read all {count(read.expected or 0)}."]
    if read.nothing and read.summary and not plan.schema.notes:
        return [f"{read.reason} So nothing would be read into the warehouse."]
    return [f"If run now: {line}" for line in (read.reason, *plan.schema.notes)]
