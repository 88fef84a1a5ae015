"""The end of a load: check the new rows, then commit them together with their record."""

import contextlib
import uuid
from dataclasses import dataclass, field

from freshline.errors import FreshlineError
from freshline.faultpoints import fault_point
from freshline.load import rewrite
from freshline.load.checks import run_checks
from freshline.load.guards import Guards
from freshline.load.merge import Changes
from freshline.load.request import CheckResult, LoadRequest, LoadResult
from freshline.load.standing import Standing
from freshline.warehouse.records import TableRecord
from freshline.wording import count


@dataclass
class Draft:
    """What a load has done so far, in a transaction that nobody else can see."""

    record: TableRecord
    summary: str | None = None
    """The range summaries to store; None keeps the stored ones."""
    changes: Changes = field(default_factory=Changes)
    schema_changes: list[str] = field(default_factory=list)


def publish(draft: Draft, standing: Standing, guards: Guards, request: LoadRequest) -> LoadResult:
    record, changes, target = draft.record, draft.changes, standing.target
    recounted = not standing.record or standing.record.rows != record.rows
    updated = bool(changes or draft.schema_changes or recounted)
    if updated:
        record.version, record.accepted_checks = uuid.uuid4().hex, []
        record.changed_at = record.loaded_at
    fault_point("written")
    checks = _check(record, standing, guards, request)
    if updated or not standing.intact:
        record.seal = target.session.seal(target.stored, target.owned)
    _save(draft, standing)
    fault_point("before-commit")
    request.deadline.check()
    request.before_commit()
    target.session.commit()
    fault_point("committed")
    is_large = changes.removed + changes.changed > rewrite.LARGE_TABLE_ROWS
    if is_large:
        # The rows are live, so nothing after this may fail the step.
        with contextlib.suppress(FreshlineError):
            target.session.tidy(target.stored)
    if not updated:
        message = f"No new data; {count(record.rows)}."
    elif changes.added == record.rows and (is_large or not standing.rows):
        message = f"Loaded {count(record.rows)}."
    else:
        message = _tally(draft)
    return LoadResult(
        updated,
        message,
        record,
        rows_read=guards.rows_read,
        rows_added=changes.added,
        rows_changed=changes.changed,
        rows_removed=changes.removed,
        checks=checks,
        schema_changes=tuple(draft.schema_changes),
    )


def _check(
    record: TableRecord, standing: Standing, guards: Guards, request: LoadRequest
) -> tuple[CheckResult, ...]:
    results = run_checks(standing.table.checks, standing.target, record.rows)
    failed = [result for result in results if result.failures]
    blocking = [r for r in failed if r.level == "block" and r.name not in record.accepted_checks]
    if blocking:
        guards.hold("\n".join(result.message for result in blocking), results)
        record.accepted_checks += [result.name for result in blocking]
    for result in failed:
        request.reporter.warn(result.message)
    return results


def _save(draft: Draft, standing: Standing) -> None:
    books = standing.books
    books.save(standing.feed, draft.record, draft.summary)
    for feed, other in standing.other_feeds.items():
        if not (feed.tag and standing.feed.tag):
            # A table is fed either by tagged entries or by one without a tag.
            books.forget(feed)
        elif draft.schema_changes:
            books.save(feed, other.model_copy(update={"seal": ""}), None)


def _tally(draft: Draft) -> str:
    changes = draft.changes
    counts = {"added": changes.added, "changed": changes.changed, "removed": changes.removed}
    done = ", ".join(f"{number:,} {verb}" for verb, number in counts.items() if number)
    total = f"{done or 'No row changed'}; {count(draft.record.rows)} in all."
    return " ".join([total, *draft.schema_changes])
