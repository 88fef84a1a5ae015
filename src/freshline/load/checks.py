"""A table's checks. They run on its new rows in the load's transaction, before anyone sees them."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from freshline.config.checks import Check
from freshline.config.modes import VALID_TO
from freshline.errors import FreshlineError, RetryableError, Stopped
from freshline.load.conditions import Conditions
from freshline.load.goal import Goal
from freshline.load.outcome import StagedLoad, new_version
from freshline.load.request import CheckResult, Finding
from freshline.source.selection import find_column
from freshline.warehouse.contract import FEWEST_ROWS, Target
from freshline.warehouse.diffs import SAMPLE_ROWS, shortened
from freshline.warehouse.quarantine import Rule
from freshline.wording import count

_SHOWN_COLUMNS = 8


def checked(goal: Goal, target: Target, done: StagedLoad) -> StagedLoad:
    """The load after its quarantine, with the results of all its checks."""
    arrived, done = done.staged.changes.added, quarantine(goal, target, done)
    conditions = Conditions(goal, target, done.record)
    results: dict[str, CheckResult] = {}
    failures = {}
    for number, check in enumerate(goal.table.checks, 1):
        result = _run(check, conditions)
        # Consent goes by name, so no two may share one.
        name = f"{result.name} ({number})" if result.name in results else result.name
        results[name] = replace(result, name=name)
        if result.failures and check.level == "block":
            figure = _repeats(check, conditions) if check.unique else result.failures
            failures[name] = Finding(f"check {name}", result.message, figure)
    rejected = _rejected_now(conditions)
    if too_many := _too_many_rejected(conditions, rejected, arrived, done.staged.changes.added):
        why = (r.message for r in results.values() if r.level == "quarantine" and r.failures)
        failures["max_rejected"] = Finding("rejected", "\n".join([too_many, *why]), rejected)
    accepted = done.record.accepted_checks
    worse = [found for name, found in failures.items() if found.figure > accepted.get(name, 0)]
    # If this record is published, these have been accepted.
    done.record.accepted_checks = {name: found.figure for name, found in failures.items()}
    return replace(done, checks=tuple(results.values()), failures=worse)


def quarantine(goal: Goal, target: Target, done: StagedLoad) -> StagedLoad:
    """Set aside the rows that fail a check of this level, and let those that pass return."""
    conditions, last = Conditions(goal, target, done.record), goal.state.record
    rules = [_rule(c, conditions) for c in goal.table.checks if c.level == "quarantine"]
    staged, rejected = target.sift(rules, done.staged)
    record = done.record.model_copy()
    record.rows, record.rejected = record.all_rows - rejected, rejected
    if staged.changes or not last or (last.version, last.rows) != (record.version, record.rows):
        new_version(record, staged, goal.timeline.now)
    return replace(done, record=record, staged=staged)


def _rule(check: Check, conditions: Conditions) -> Rule:
    name = conditions.name(check)

    def condition() -> str:
        with _named(name):
            return conditions.failing(check)

    if (cascades := conditions.is_about_itself(check)) or check.unique or check.sql:
        return Rule(conditions.reason(check), condition, is_row_by_row=False, cascades=cascades)
    return Rule(conditions.reason(check), functools.cache(condition))


def _live_now(conditions: Conditions) -> tuple[int, str]:
    """How many rows the table has without its past versions, and what to call them."""
    if (target := conditions.target).current:
        return target.count(target.current), "current row"
    return conditions.record.rows, "row"


def _rejected_now(conditions: Conditions) -> int:
    target, rejected = conditions.target, conditions.record.rejected
    if not (target.current and rejected):
        return rejected
    end = find_column(VALID_TO, target.columns(), "mode")
    reasons = {
        conditions.reason(c) for c in conditions.goal.table.checks if c.level == "quarantine"
    }
    rows = " union all ".join(target.rejected_rows(reason, [end]) for reason in reasons)
    return int(
        target.fetch(f"select count(*) from ({rows}) r where {conditions.any_null([end])}")[0][0]
    )


def _too_many_rejected(conditions: Conditions, rejected: int, arrived: int, added: int) -> str:
    """Of the rows that `arrived`, only those `added` have passed."""
    if not rejected:
        return ""
    allowed, (live, noun) = conditions.goal.table.max_rejected, _live_now(conditions)
    if (share := rejected / (live + rejected)) > allowed:
        return (
            f"{rejected:,} of {count(live + rejected, noun)} ({100 * share:.3g}%) would be "
            f"rejected, and `max_rejected` allows {100 * allowed:.3g}%."
        )
    refused = arrived - added
    # In a large table a whole day is a small share, and the mail would go out without it.
    if refused >= FEWEST_ROWS and refused > max(0.5, allowed) * arrived:
        return f"{refused:,} of the {arrived:,} new rows would be rejected."
    return ""


def _repeats(check: Check, conditions: Conditions) -> int:
    """One value that comes 450 times is worse than one that comes twice."""
    select = f"select sum(_times) from ({_query(check, conditions)}) q"
    return int(conditions.target.fetch(select)[0][0])


@contextlib.contextmanager
def _named(name: str) -> Iterator[None]:
    try:
        yield
    except (RetryableError, Stopped):
        raise
    except FreshlineError as error:
        cause = f"Check {name} could not run. {error.message}"
        raise FreshlineError(cause, remedy=error.remedy) from error


def _run(check: Check, conditions: Conditions) -> CheckResult:
    name, record = conditions.name(check), conditions.record
    if check.min_rows is not None:
        live, noun = _live_now(conditions)
        lacking = max(0, check.min_rows - live)
        message = f"Check {name} failed: the table would have {count(live, noun)}."
        return CheckResult(name, check.level, lacking, message if lacking else "")
    is_aside = check.level == "quarantine"
    if is_aside and not record.rejected:
        return CheckResult(name, check.level, 0)
    with _named(name):
        failures, sample = conditions.target.count_and_sample(
            _query(check, conditions), SAMPLE_ROWS
        )
    if not failures:
        return CheckResult(name, check.level, 0)
    rows = tuple(tuple(map(shortened, row)) for row in sample.rows)
    verdict = f"failed for {count(failures, 'value' if check.unique else 'row')}"
    if is_aside:
        verdict = f"sends {count(failures)} to {conditions.goal.state.name.rejected}"
    lines = [f"Check {name} {verdict}, such as:"]
    lines += (f"  {_spelled(sample.columns, row)}" for row in rows)
    return CheckResult(name, check.level, failures, "\n".join(lines), sample.columns, rows)


def _query(check: Check, conditions: Conditions) -> str:
    """A query for what fails the check."""
    target, columns = conditions.target, conditions.columns(check)
    dialect, stored = target.dialect, target.columns()
    # The checked columns are among the first, which are all that a message shows.
    shown = list(dict.fromkeys([stored[0], *columns, *stored]))
    if check.level == "quarantine":
        return target.rejected_rows(conditions.reason(check), shown)
    if check.sql:
        return check.sql
    rows = target.current_rows()
    if not check.unique:
        return f"select {dialect.names(shown)} from {rows} and {conditions.failing(check)}"
    rows += f" and not ({conditions.any_null(columns)})"
    repeated = f"{rows} group by {dialect.grouping(columns)} having count(*) > 1"
    return f"select {dialect.names(columns)}, count(*) as _times from {repeated}"


def _spelled(columns: Sequence[str], row: Sequence[str | None]) -> str:
    pairs = [
        f"{column}={'NULL' if value is None else ' '.join(value.split())[:40]}"
        for column, value in zip(columns, row, strict=True)
    ]
    return ", ".join(pairs[:_SHOWN_COLUMNS]) + ", ..." * (len(pairs) > _SHOWN_COLUMNS)
