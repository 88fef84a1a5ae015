"""One load of one table: plan, stage, check, publish."""

from collections.abc import Sequence

from freshline.faultpoints import fault_point
from freshline.load import guards, outcome
from freshline.load.diff import diff_of_hold, diff_of_load
from freshline.load.facts import gather_facts
from freshline.load.goal import Goal
from freshline.load.holds import held_on_error, hold_unless_accepted
from freshline.load.monitors import verdict as monitors
from freshline.load.outcome import StagedLoad
from freshline.load.plan import Plan, plan_load
from freshline.load.renaming import after_renames
from freshline.load.request import LoadResult
from freshline.load.storage import check_names
from freshline.source.contract import Source
from freshline.warehouse.contract import Target


def load_table(goal: Goal, source: Source, target: Target) -> LoadResult:
    """`target` is locked. If this raises, the table is as it was."""
    _check_first(goal, target)
    if goal.is_up_to_date:
        goal.request.reporter.log("Nothing that the table is made from has changed.")
        findings = list(guards.ownership(goal))
        done, watch = StagedLoad(outcome.record_unchanged(goal)), None
    else:
        with source.open(goal.last_load) as snapshot:
            goal = after_renames(goal, snapshot)
            facts = gather_facts(goal, snapshot, target, target.dialect, source.context)
            plan = plan_load(goal, facts, target.dialect)
            _announce(plan)
            watch = monitors.before_staging(plan, target)
            with held_on_error(goal, plan.findings):
                staged = target.stage(snapshot, plan.read, plan.write, source.context)
        findings = [*plan.findings, *guards.after_staging(plan, staged, target)]
        done = outcome.after_staging(plan, staged, target)
    fault_point("written")

    with held_on_error(goal, findings):
        done = _checked(goal, target, done)
    verdict = monitors.after_staging(goal, target, watch, done.staged, done.record)
    findings += [*verdict.findings, *guards.against_undone(done.staged, target), *done.failures]
    with diff_of_hold(goal, target, done):
        accepted = hold_unless_accepted(goal, findings, done.staged.rows_read, done.checks)
    verdict.wait_if_unfilled()

    warnings = [*outcome.warnings(goal, done), *verdict.warnings]
    _tell(goal, [*accepted, *done.schema_changes], warnings)
    diff = diff_of_load(goal, target, done)
    target.publish(done.record, done.summary, goal.request.confirm)
    return outcome.result_of(goal, done, diff)


def _check_first(goal: Goal, target: Target) -> None:
    if tampering := goal.tampering:
        goal.request.reporter.warn(tampering)
    if goal.table.quarantines:
        check_names(goal.state.name.rejected, (), target.dialect)
    if goal.wrong_key:
        # No row is to be masked with it, even unseen.
        hold_unless_accepted(goal, [goal.wrong_key])


def _checked(goal: Goal, target: Target, done: StagedLoad) -> StagedLoad:
    if not (goal.table.checks or (goal.state.record and goal.state.record.rejected)):
        return done
    from freshline.load.checks import checked

    return checked(goal, target, done)


def _announce(plan: Plan) -> None:
    _tell(plan.goal, plan.notes, plan.warnings)
    # Some warehouses cannot undo a widening, and this table may be someone else's.
    alters_another = plan.write.schema.retyped and not plan.goal.state.record
    if alters_another or any(finding.reveals for finding in plan.findings):
        hold_unless_accepted(plan.goal, plan.findings)


def _tell(goal: Goal, lines: Sequence[str], warnings: Sequence[str]) -> None:
    for line in lines:
        goal.request.reporter.log(line)
    for warning in warnings:
        goal.request.reporter.warn(warning)
