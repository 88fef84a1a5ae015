"""One load of one table, from the locked warehouse transaction to its commit."""

import contextlib
import uuid
from dataclasses import replace

from freshline.columns import NUMBERS, TEXT, Column, Kind
from freshline.config import Config
from freshline.databases.session import WarehouseSession
from freshline.errors import FreshlineError
from freshline.faultpoints import fault_point
from freshline.load import rewrite, schema
from freshline.load.apply import Application
from freshline.load.checks import run_checks
from freshline.load.guards import Guards
from freshline.load.intent import Intent
from freshline.load.merge import Changes, refuse_cascades
from freshline.load.plan import ReadPlan
from freshline.load.request import CheckResult, LoadRequest, LoadResult
from freshline.load.standing import Standing, declared_types, definition_digest, origin_digest
from freshline.load.timeline import describe_gap
from freshline.load.transfer import Transfer
from freshline.source.filters import Span
from freshline.source.snapshot import Origin, Snapshot
from freshline.warehouse.bookkeeping import Feed
from freshline.warehouse.records import TableRecord
from freshline.wording import count, listing


class TableLoad:
    def __init__(
        self, config: Config, request: LoadRequest, session: WarehouseSession, origin: Origin
    ) -> None:
        self._request, self._reporter, self._origin = request, request.reporter, origin
        self._standing = standing = Standing(config, request.table, session)
        self._table, self._target = standing.table, standing.target
        self._intent = Intent(config, request, origin, standing)
        self._timeline = self._intent.timeline
        self._guards = Guards(standing, request, origin_digest(self._table, origin))
        now = self._timeline.now
        blank = TableRecord(version="", mode="", rows=0, loaded_at=now, changed_at=now)
        self._record = (standing.record or blank).model_copy(deep=True)
        self._summary: str | None = None
        self._changes = Changes()
        self._schema_changes: list[str] = []

    def run(self) -> LoadResult:
        self._report_tampering()
        self._guards.ownership(replacing=not self._intent.keeps_rows)
        if self._intent.inputs_are_unchanged():
            self._reporter.log("Nothing that the table is made from has changed.")
        else:
            with self._origin.open(self._standing.known_types, self._intent.skippable()) as source:
                self._load(source)
        return self._publish()

    def _report_tampering(self) -> None:
        standing, record = self._standing, self._standing.record
        if not record or standing.intact:
            return
        found = f"has {count(standing.rows)}" if self._target.exists else "is gone"
        lost = self._table.mode not in ("full", "window") and standing.rows < record.rows
        self._reporter.warn(
            f"The table was changed outside freshline: the last load left {count(record.rows)}, "
            f"and it now {found}. It is being compared with the source in full."
            + " Rows that the source no longer has can only come back from a backup."
            * lost
        )

    def _load(self, source: Snapshot) -> None:
        timeline, record = self._timeline, self._record
        for note in source.notes:
            self._reporter.log(note)
        timeline.check_cursor(source)
        timeline.wait_unless_ready(source)
        plan = self._intent.plan(source)
        plain = None if self._intent.keeps_rows else rewrite.as_rewrite(plan, self._standing)
        plan = plain or plan
        self._reporter.log(plan.reason)
        comparable = self._comparable(source)
        if not plan.nothing:
            self._align_schema(source, plan)
        self._look_for_gap(source)
        self._write(source, plan, comparable, plain=bool(plain))
        self._warn_of_vanished(source)
        if source.cursor and (self._changes or not plan.nothing or not record.newest):
            record.newest = timeline.newest_loaded(self._target, source.cursor)
        self._note_progress(source, plan)

    def _comparable(self, source: Snapshot) -> list[Column]:
        """The source's columns that the table's present rows were loaded with."""
        folded = self._target.folded
        loaded = {folded(name) for name in self._record.columns}
        present = [column for column in source.columns if self._target.column(column.name)]
        return [column for column in present if not loaded or folded(column.name) in loaded]

    def _align_schema(self, source: Snapshot, plan: ReadPlan) -> None:
        target, standing = self._target, self._standing
        filters = self._intent.filters(source, plan)
        wanted, notes = schema.wanted_columns(source, target.dialect, filters)
        tag = target.tag_column and Column(target.tag_column.name, target.dialect.storable(TEXT))
        schema.check_names(target.name, [*wanted, *filter(None, [tag])], target.dialect)
        _check_stored_cursor(source, wanted)
        if plan.is_whole:
            for note in notes:
                self._reporter.log(note)
        if not target.exists:
            target.session.create_table(target.stored, [*wanted, *filter(None, [tag])])
            target.refresh()
            return
        if tag and not target.column(tag.name):
            self._start_tagging(tag)
        drift = self._intent.drift(source, plan, wanted)
        if drift.objections and standing.rows:
            self._guards.hold(" ".join(drift.objections))
        drift.apply(target)
        self._schema_changes += drift.changes
        for change in self._schema_changes:
            self._reporter.log(change)

    def _start_tagging(self, tag: Column) -> None:
        """The rows of a table that had one source become this entry's."""
        target, standing = self._target, self._standing
        target.session.add_column(target.stored, tag, target.tag_value)
        target.refresh()
        untagged = Feed(standing.feed.table_name, "")
        if earlier := standing.other_feeds.get(untagged):
            self._record.gaps = earlier.gaps
        self._schema_changes.append(f"Added column {tag.name} ({tag.type}).")

    def _look_for_gap(self, source: Snapshot) -> None:
        standing, record, cursor = self._standing, self._record, source.cursor
        if self._table.mode != "archive" or not standing.rows or not source.is_live:
            return
        assert cursor
        newest = record.newest
        if standing.doubt(self._origin, source):
            newest = self._timeline.newest_loaded(self._target, cursor)
        gap = self._timeline.find_gap(source, newest)
        if gap and all(known.after != gap.after for known in record.gaps):
            record.gaps.append(gap)
            self._reporter.warn(describe_gap(gap))

    def _write(
        self, source: Snapshot, plan: ReadPlan, comparable: list[Column], *, plain: bool
    ) -> None:
        standing, keeps_rows = self._standing, self._intent.keeps_rows
        window = self._timeline.window(source)
        aged_out = self._age_out(window[0]) if window and standing.rows else 0
        if not keeps_rows and plan.is_whole and plan.expected is not None:
            # Before the work, where the count is already known.
            self._guards.rows_read = plan.expected
            if self._table.mode != "upsert":
                self._guards.shrinking(plan.expected, aged_out)
        changes = Changes()
        if not plan.nothing:
            filters = self._intent.filters(source, plan)
            transfer = Transfer(source, filters, plan.expected, self._request)
            application = Application(
                self._table.mode, source, self._target, transfer, self._reporter
            )
            if standing.rows == aged_out:
                changes = application.replace_all(is_empty=True)
            elif plain:
                differs = rewrite.surely_differs(plan, standing, source, window, self._request)
                changes = application.replace_all(compare_first=not differs)
            else:
                changes = application.merge(filters, comparable, self._guards, keep=keeps_rows)
            self._guards.rows_read = transfer.rows_read
        self._changes = replace(changes, removed=changes.removed + aged_out)
        self._record.rows = standing.rows + changes.added - self._changes.removed
        if not keeps_rows:
            self._guards.shrinking(self._record.rows, aged_out)
        elif standing.rows and self._is_empty(plan):
            self._reporter.warn(f"The source is empty. The table keeps its {count(standing.rows)}.")

    def _is_empty(self, plan: ReadPlan) -> bool:
        return (
            not plan.summary.rows if plan.summary else plan.is_whole and not self._guards.rows_read
        )

    def _age_out(self, window: Span) -> int:
        target = self._target
        if self._record.cutoff == self._intent.cutoff and not self._standing.doubt(self._origin):
            return 0
        condition = target.condition([Span(window.column, end=window.start)])
        referrers = target.session.referrers(target.stored)
        if referrers and target.count(condition):
            refuse_cascades(referrers)
        if aged_out := target.delete(condition):
            self._reporter.log(f"Removed {count(aged_out)} from before {window.start}.")
        return aged_out

    def _warn_of_vanished(self, source: Snapshot) -> None:
        folded = self._target.folded
        present = {folded(column.name) for column in source.columns}
        if vanished := [name for name in self._record.columns if folded(name) not in present]:
            self._reporter.warn(
                f"The source no longer has {listing(vanished)}. "
                "The table keeps what was loaded there, and new rows have NULL."
            )

    def _note_progress(self, source: Snapshot, plan: ReadPlan) -> None:
        """Record what the next load can build on."""
        record, intent = self._record, self._intent
        if plan.summary != intent.stored_summary or not self._standing.intact:
            self._summary = plan.summary.to_json() if plan.summary else ""
        if intent.is_range_reload:
            # The rest of the table was not looked at, so any doubt about it must last.
            record.definition = (
                "" if self._standing.doubt(self._origin, source) else record.definition
            )
            record.inputs = {}
            return
        record.columns = declared_types(source)
        record.definition = definition_digest(self._table, self._origin)
        record.origin = origin_digest(self._table, self._origin)
        record.inputs = self._origin.inputs() or {}
        record.cutoff = intent.cutoff
        if intent.forced or not record.full_at:
            record.full_at = self._timeline.now

    def _publish(self) -> LoadResult:
        standing, record, target = self._standing, self._record, self._target
        before, now = standing.record, self._timeline.now
        updated = not before or before.rows != record.rows
        updated = updated or bool(self._changes or self._schema_changes)
        if updated:
            record.version, record.changed_at, record.accepted_checks = uuid.uuid4().hex, now, []
        fault_point("written")
        checks = self._check()
        if updated or not standing.intact:
            record.seal = target.session.seal(target.stored, target.owned)
        record.mode, record.loaded_at = self._table.mode, now
        record.safe_until = self._timeline.safe_until(record.newest)
        if warning := self._timeline.retention_warning(record.newest):
            self._reporter.warn(warning)
        standing.books.save(standing.feed, record, self._summary)
        for feed in standing.other_feeds:
            # A table is fed either by tagged entries or by one without a tag.
            if not (feed.tag and standing.feed.tag):
                standing.books.forget(feed)
        fault_point("before-commit")
        self._request.deadline.check()
        self._request.before_commit()
        target.session.commit()
        fault_point("committed")
        if self._changes.removed + self._changes.changed > rewrite.LARGE_TABLE_ROWS:
            # The rows are live, so nothing after this may fail the step.
            with contextlib.suppress(FreshlineError):
                target.session.tidy(target.stored)
        return LoadResult(
            updated,
            self._message(updated=updated),
            record,
            rows_read=self._guards.rows_read,
            rows_added=self._changes.added,
            rows_changed=self._changes.changed,
            rows_removed=self._changes.removed,
            checks=checks,
            schema_changes=tuple(self._schema_changes),
        )

    def _check(self) -> tuple[CheckResult, ...]:
        record = self._record
        results = run_checks(self._table.checks, self._target, record.rows)
        failed = [result for result in results if result.failures]
        blocking = [
            r for r in failed if r.level == "block" and r.name not in record.accepted_checks
        ]
        if blocking:
            self._guards.hold("\n".join(result.message for result in blocking), results)
            record.accepted_checks += [result.name for result in blocking]
        for result in failed:
            self._reporter.warn(result.message)
        return results

    def _message(self, *, updated: bool) -> str:
        changes, rows = self._changes, self._record.rows
        if not updated:
            return f"No new data; {count(rows)}."
        if changes.added == rows and (
            changes.removed > rewrite.LARGE_TABLE_ROWS or not self._standing.rows
        ):
            return f"Loaded {count(rows)}."
        counts = {"added": changes.added, "changed": changes.changed, "removed": changes.removed}
        done = ", ".join(f"{number:,} {verb}" for verb, number in counts.items() if number)
        summary = f"{done or 'No row changed'}; {count(rows)} in all."
        return " ".join([summary, *self._schema_changes])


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
