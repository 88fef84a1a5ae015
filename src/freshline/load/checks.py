"""A table's checks. They run on its new rows in the load's transaction, before anyone sees them."""

from collections.abc import Sequence

from freshline.config.tables import Check
from freshline.databases.dialect import without_terminator
from freshline.errors import FreshlineError, PassingError
from freshline.load.request import CheckResult
from freshline.secrets import redact
from freshline.source.snapshot import find_column
from freshline.warehouse.target import Target
from freshline.wording import count

SAMPLE_ROWS = 5
_LONGEST_VALUE = 200
_SHOWN_COLUMNS = 8


def run_checks(checks: Sequence[Check], target: Target, rows: int) -> tuple[CheckResult, ...]:
    return tuple(_run(check, target, rows) for check in checks)


def _run(check: Check, target: Target, rows: int) -> CheckResult:
    if check.min_rows is not None:
        name, lacking = check.name or f"min_rows {check.min_rows}", max(0, check.min_rows - rows)
        message = f"Check {name} failed: the table would have {count(rows)}." if lacking else ""
        return CheckResult(name, check.level, lacking, message)
    name, bad_rows, noun = _query(check, target)
    name = check.name or name
    session = target.session
    session.allow_heavy_queries()
    try:
        bad_rows = session.redirected(bad_rows) if check.sql else bad_rows
        counted = f"select count(*) from {target.dialect.subquery(bad_rows)} q"
        failures = session.fetch(counted)[0][0]
    except FreshlineError as error:
        if isinstance(error, PassingError):
            raise
        cause = f"Check {name} could not run. {error.message}"
        raise FreshlineError(cause, remedy=error.remedy) from error
    if not failures:
        return CheckResult(name, check.level, 0)
    sample = session.sample(bad_rows, SAMPLE_ROWS)
    shortened = tuple(tuple(v and redact(v)[:_LONGEST_VALUE] for v in row) for row in sample.rows)
    lines = [f"Check {name} failed for {count(int(failures), noun)}, such as:"]
    lines += (f"  {_spelled(sample.columns, row)}" for row in shortened)
    return CheckResult(
        name, check.level, int(failures), "\n".join(lines), sample.columns, shortened
    )


def _query(check: Check, target: Target) -> tuple[str, str, str]:
    """The check's default name, a query for what fails it, and what that query's rows are."""
    if check.sql:
        return f"`{' '.join(without_terminator(check.sql).split())[:120]}`", check.sql, "row"
    dialect, setting = target.dialect, "not_null" if check.not_null else "unique"
    stored = target.stored.columns
    columns = [find_column(name, stored, setting) for name in check.not_null or check.unique]
    name = f"{setting}({', '.join(column.name for column in columns)})"
    rows = f"{target.sql} where {target.owned}"
    any_null = " or ".join(f"{dialect.quote(column.name)} is null" for column in columns)
    if check.not_null:
        # The checked columns are among the first, which are all that a message shows.
        shown = dict.fromkeys([stored[0], *columns, *stored])
        return name, f"select {dialect.names(list(shown))} from {rows} and ({any_null})", "row"
    names, groups = dialect.names(columns), dialect.grouping(columns)
    repeated = f"{rows} and not ({any_null}) group by {groups} having count(*) > 1"
    return name, f"select {names}, count(*) as _times from {repeated}", "value"


def _spelled(columns: Sequence[str], row: Sequence[str | None]) -> str:
    pairs = [
        f"{column}={'NULL' if value is None else ' '.join(value.split())[:40]}"
        for column, value in zip(columns, row, strict=True)
    ]
    return ", ".join(pairs[:_SHOWN_COLUMNS]) + ", ..." * (len(pairs) > _SHOWN_COLUMNS)
