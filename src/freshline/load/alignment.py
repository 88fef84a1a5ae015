"""Making the warehouse table ready for the rows that a load is about to write."""

from freshline.columns import NUMBERS, TEXT, Column, Kind
from freshline.errors import FreshlineError
from freshline.load import schema
from freshline.load.guards import Guards
from freshline.load.intent import Intent
from freshline.load.plan import ReadPlan
from freshline.load.standing import Standing
from freshline.reporting import Reporter
from freshline.source.snapshot import Snapshot
from freshline.wording import listing


def align(
    standing: Standing,
    intent: Intent,
    source: Snapshot,
    plan: ReadPlan,
    guards: Guards,
    reporter: Reporter,
) -> list[str]:
    """Create the table or change its columns, and say what changed."""
    target = standing.target
    wanted, notes = schema.wanted_columns(source, target.dialect, intent.filters(source, plan))
    tags = [Column(name, target.dialect.storable(TEXT)) for name in standing.table.tag]
    schema.check_names(target.name, [*wanted, *tags], target.dialect)
    _check_stored_cursor(source, wanted)
    for note in notes if plan.is_whole else ():
        reporter.log(note)
    if not target.exists:
        target.session.create_table(target.stored, [*wanted, *tags])
        target.refresh()
        return []
    changes = [f"Added column {tag.name} (text)." for tag in tags if not target.column(tag.name)]
    if target.is_claiming:
        target.claim(*tags)
    drift = intent.drift(source, plan, wanted)
    # Other entries' rows are at stake too.
    if drift.objections and (standing.rows or standing.other_feeds):
        guards.hold(" ".join(drift.objections))
    drift.apply(target)
    changes += drift.changes
    for change in changes:
        reporter.log(change)
    if vanished := standing.vanished_columns(source):
        reporter.warn(
            f"The source no longer has {listing(vanished)}. "
            "The table keeps what was loaded there, and new rows have NULL."
        )
    return changes


def _check_stored_cursor(source: Snapshot, wanted: list[Column]) -> None:
    if not (cursor := source.cursor):
        return
    stored = wanted[source.columns.index(cursor)].type
    is_number = cursor.type.kind in NUMBERS
    as_asked = cursor.name in source.overrides
    if (stored.kind in NUMBERS) != is_number or (as_asked and stored.kind is Kind.TEXT):
        raise FreshlineError(
            f"The cursor {cursor.name} would be stored as {stored}, which sorts differently.",
            remedy="Choose another cursor, or another type under `columns`.",
        )
