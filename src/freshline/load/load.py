"""One load of one table: plan, stage, check, publish."""

from freshline.faultpoints import fault_point
from freshline.load import guards, outcome
from freshline.load.checks import quarantine, run_checks
from freshline.load.diff import diff_of_hold, diff_of_load
from freshline.load.facts import gather_facts
from freshline.load.goal import Goal
from freshline.load.holds import held_on_error, hold_unless_accepted
from freshline.load.monitors.watch import Watch
from freshline.load.outcome import Outcome
from freshline.load.plan import Plan, plan_load
from freshline.load.renaming import after_renames
from freshline.load.request import LoadResult
from freshline.load.storage import check_names
from freshline.source.contract import Source
from freshline.warehouse.contract import Target


def load_table(goal: Goal, source: Source, target: Target) -> LoadResult:
    """`target` is locked. If this raises, the table is as it was."""
    reporter = goal.request.reporter
    if tampering := goal.tampering:
        reporter.warn(tampering)
    if goal.table.quarantines:
        check_names(goal.state.name.rejected, (), target.dialect)
    if goal.wrong_key:
        # No row is to be masked with it, even unseen.
        hold_unless_accepted(goal, [goal.wrong_key])
    watch = Watch(goal, target)
    if goal.is_met:
        reporter.log("Nothing that the table is made from has changed.")
        findings, done = list(guards.ownership(goal)), Outcome(outcome.record_unchanged(goal))
    else:
        with source.open(goal.last_load) as snapshot:
            goal = after_renames(goal, snapshot)
            facts = gather_facts(goal, snapshot, target, target.dialect)
            plan = plan_load(goal, facts, target.dialect)
            _announce(plan)
            watch.before_staging(plan)
            with held_on_error(goal, plan.findings):
                staged = target.stage(snapshot, plan.read, plan.write, source.context)
        findings = [*plan.findings, *guards.after_staging(plan, staged, target)]
        done = outcome.after_staging(plan, staged, target)
    fault_point("written")
    with held_on_error(goal, findings):
        done = quarantine(goal, target, done)
        checked = run_checks(goal, target, done)
    verdict = watch.verdict(done.staged, done.record)
    findings += verdict.findings
    findings += [*guards.against_undone(done.staged, target), *checked.findings(done.record)]
    with diff_of_hold(goal, target, done):
        accepted = hold_unless_accepted(goal, findings, done.staged.rows_read, checked.results)
    verdict.wait_if_unfilled()
    for line in (*accepted, *done.schema_changes):
        reporter.log(line)
    for warning in (*outcome.warnings(goal, done, checked.results), *verdict.warnings):
        reporter.warn(warning)
    record = done.record.model_copy(update={"accepted_checks": checked.figures})
    diff = diff_of_load(goal, target, done)
    target.publish(record, done.summary, goal.request.confirm)
    return outcome.result_of(goal, done, checked.results, diff)


def _announce(plan: Plan) -> None:
    goal = plan.goal
    for note in plan.notes:
        goal.request.reporter.log(note)
    for warning in plan.warnings:
        goal.request.reporter.warn(warning)
    if plan.write.schema.retyped and not goal.state.record:
        # Some warehouses cannot undo a widening, and this table may be someone else's.
        hold_unless_accepted(goal, plan.findings)
