"""A table in a SQL warehouse. It is staged in place, inside a transaction that publishes it."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from freshline.caching import cached
from freshline.columns import TEXT, Column
from freshline.config.modes import Identity
from freshline.databases.dialect import USERS_QUERY
from freshline.databases.session import Sample, StoredTable
from freshline.databases.warehouse_session import WarehouseSession
from freshline.errors import FreshlineError
from freshline.faultpoints import fault_point
from freshline.names import TableName
from freshline.source.changes import Read
from freshline.source.contract import Source, SourceContext
from freshline.source.database import WarehouseQuery
from freshline.source.filters import RowFilter, Span
from freshline.source.snapshot import Snapshot
from freshline.source.summary import Summary
from freshline.warehouse.bookkeeping import Bookkeeping, Entry
from freshline.warehouse.contract import (
    Comparison,
    SchemaChanges,
    Staged,
    TableState,
    Target,
    Write,
    matching,
)
from freshline.warehouse.journal import Journal, Note
from freshline.warehouse.merge import Difference
from freshline.warehouse.records import TableRecord
from freshline.warehouse.sides import SideTable
from freshline.warehouse.staging import Staging
from freshline.warehouse.table import Table
from freshline.warehouse.transfer import Transfer

if TYPE_CHECKING:
    from freshline.warehouse.diffs import Diff
    from freshline.warehouse.quarantine import Rule

# After this many rows were deleted, readers should not have to wait for the server's own upkeep.
_VACUUM_ROWS = 100_000


class SqlTarget(Target):
    has_transactions = True
    """Without them, no other table can be written in the same commit."""

    def __init__(
        self,
        session: WarehouseSession,
        books: Bookkeeping,
        name: TableName,
        tag: Mapping[str, str],
        *,
        is_locked: bool,
        quarantines: bool = False,
    ) -> None:
        self.dialect = session.dialect
        self._session = session
        self._table = table = Table(session, name, tag)
        self._books = books
        self._entry = Entry.of(name, tag, session)
        has_books = is_locked or books.exists()
        self._others = books.records(self._entry.table_name) if has_books else {}
        self._staged, self._is_altered = Staged(), False
        self._profile: str | None = None
        record = self._others.pop(self._entry, None)
        if not record:
            table.look_for_untagged_rows()
        rows, is_as_left = 0, False
        if table.stored.columns:
            signature = record.signature if record else ""
            rows, is_as_left = session.inspect(table.stored, table.owned, signature)
        self.journal, self._quarantine, rejected = Journal(table, name, record), None, 0
        if (quarantines or (record and record.rejected)) and self.has_transactions:
            from freshline.warehouse.quarantine import Quarantine

            self._quarantine = quarantine = Quarantine(table, name, record)
            rejected, is_as_left = quarantine.rows, is_as_left and quarantine.is_intact
        self.state = TableState(
            name,
            table.stored.columns,
            rows + rejected,
            record,
            is_intact=bool(record and is_as_left and rows == record.rows),
            rejected=rejected,
            others={entry.tag: other for entry, other in self._others.items()},
            has_untagged_rows=table.is_claiming,
        )

    @cached
    def _statistics(self) -> tuple[str, str]:
        return self._books.statistics(self._entry) if self.state.record else ("", "")

    def summary(self) -> Summary | None:
        return Summary.from_json(text) if (text := self._statistics[0]) else None

    def profile(self) -> str:
        return self._statistics[1]

    def keep_profile(self, text: str) -> None:
        self._profile = text

    def _statistics_after(self, checksums: str | None) -> str | None:
        """None if they stay as they are."""
        if checksums is None and (self._profile is None or self._profile == self.profile()):
            return None
        checksums = self._statistics[0] if checksums is None else checksums
        profile = self.profile() if self._profile is None else self._profile
        return f"{checksums}\n{profile}".removesuffix("\n")

    def other_tables(self) -> Sequence[tuple[str, TableRecord]]:
        records = self._books.records().items() if self._books.exists() else ()
        return [(f.table_name, r) for f, r in records if f.table_name != self._entry.table_name]

    def stage(self, source: Snapshot, read: Read, write: Write, context: SourceContext) -> Staged:
        table, record, schema = self._table, self.state.record, write.schema
        writes, self._is_altered = self._writes(source, read, write), self._alters(write)
        sides = self._sides(write, context) if writes else []
        for side in sides:
            side.prepare(schema)
        for name in table.alter(schema, [column.name for column in source.columns]):
            context.reporter.warn(
                f"Column {name} was emptied but not dropped, since a view selects it."
            )
        for side in sides:
            side.follow()
        self.journal.follow_renames(schema.renamed)
        self._erase(schema, sides, context)
        if writes and self._quarantine:
            lost = [column for column, discard in schema.retyped if discard]
            self._quarantine.put_back(read.window if write.expires else (), lost)
        staged = Staging(table, source, read, write, context).run(self.state.rows)
        was_empty = record and not (record.all_rows or self.state.rows)
        if was_empty and write.is_undoable and not staged.delta:
            from freshline.warehouse import diffs

            # The table was empty, so this load too can be undone.
            self._staged = replace(staged, delta=diffs.all_rows(table, self.rows(), copied=True))
        else:
            self._staged = staged
        return staged

    def _sides(self, write: Write, context: SourceContext) -> list[SideTable]:
        """The other tables that hold rows of this one, or are about to."""
        sides = [self._quarantine.side] if self._quarantine else []
        if write.is_undoable and self.state.record and self.has_transactions:
            if obstacle := self.journal.start_recording():
                context.reporter.log(f"This load cannot be undone. {obstacle}")
            else:
                return [*sides, self.journal.side]
        may_erase = self._is_altered and self.state.columns and self.has_transactions
        return (
            [*sides, self.journal.side] if may_erase and self.journal.side.stored.columns else sides
        )

    def _erase(
        self, schema: SchemaChanges, sides: Sequence[SideTable], context: SourceContext
    ) -> None:
        """Leave no copy of a value that is now masked, nor a sample of one that is excluded."""
        for column in schema.masked:
            from freshline.warehouse.masking import mask_in_place

            for table in (self._table, *(side for side in sides if side.like([column]))):
                mask_in_place(table, column, context)
        loaded = self.state.record.columns if self.state.record else {}
        lacks_one = len(matching(self.state.columns, loaded)) < len(loaded)
        if self.has_transactions and (
            schema.masked or schema.dropped or schema.cleared or lacks_one
        ):
            from freshline.warehouse.diffs import DiffStore

            DiffStore(self._session, self.state.name, self._table.tag).forget()

    def _writes(self, source: Snapshot, read: Read, write: Write) -> bool:
        has_rows = not read.nothing or source.arrivals.added or source.arrivals.withdrawn
        return bool(has_rows or write.expires or self._alters(write))

    def sift(self, rules: Sequence[Rule], staged: Staged) -> tuple[Staged, int]:
        if not self._quarantine:
            return super().sift(rules, staged)
        return self._quarantine.sift(rules, staged, self.current), self._quarantine.rows

    def rejected_rows(self, reason: str, columns: Sequence[Column]) -> str:
        assert self._quarantine
        names = self.dialect.names(self._quarantine.side.like(columns))
        return f"select {names} from {self._quarantine.with_reason(reason)}"

    def has_value(self, span: Span, *, all_tags: bool) -> bool:
        sides = [self._quarantine.side] if self._quarantine else []
        sides += [self.journal.side] if self.journal.state else []
        holders = [side for side in sides if side.like([Column(span.column, TEXT)])]
        return any(t.count(t.condition([span], all_tags=all_tags)) for t in (self._table, *holders))

    def may_lose_rows(self, source: Snapshot, read: Read, context: SourceContext) -> bool:
        tables = [self._table]
        if self._quarantine and self._quarantine.rows:
            tables.append(self._quarantine.side)
        for table in tables:
            table.match([column.name for column in source.columns])
        key = source.key or source.primary_key or source.columns
        staged = Transfer(source.narrowed(key), read, context).staged(self._table)
        return any(
            Difference(table, staged, table.own(key), [], table.condition(read.filters)).gone
            for table in tables
        )

    def count_undone(self, staged: Staged) -> int:
        return self.journal.count_undone(staged, self.current_rows())

    def describe(self, diff: Diff, staged: Staged) -> Diff:
        from freshline.warehouse import diffs

        if not staged.changes:
            return diff
        delta = staged.delta or diffs.all_rows(self._table, self.current_rows())
        return diffs.described(diff, self._table, delta, staged.changes)

    def sums(self, names: Sequence[str]) -> dict[str, Decimal]:
        from freshline.warehouse import diffs

        return diffs.sums(self._table, self.current_rows(), names)

    def take_back(self, load: Note, near: Sequence[Column], now: datetime) -> Staged:
        """Make the table what it was before the latest load in its journal."""
        sides = [self.journal.side, *([self._quarantine.side] if self._quarantine else [])]
        for side in sides:
            side.prepare(SchemaChanges())
        for side in sides:
            side.follow()
        if self._quarantine:
            self._quarantine.put_back()
        self._staged = self.journal.take_back(load, near, self.current, now)
        return self._staged

    def locate(self, name: TableName) -> StoredTable:
        is_own = self._session.resolve(name) == self._session.resolve(self.state.name)
        return self._table.stored if is_own else self._session.locate(name)

    def scratch(self, purpose: str, select: str, indexed: Sequence[str] = ()) -> str:
        self._session.allow_heavy_queries()
        if USERS_QUERY in select:
            select = self._session.redirected(select)
        return self._table.scratch(purpose, select, indexed)

    def _alters(self, write: Write) -> bool:
        return any(vars(write.schema).values()) or self.state.has_untagged_rows

    def columns(self) -> Sequence[Column]:
        return self._table.stored.columns

    def rows(self, filters: Sequence[RowFilter] = (), *, all_tags: bool = False) -> str:
        return f"{self._table.sql} where {self._table.condition(filters, all_tags=all_tags)}"

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.fetch(sql)

    def count_and_sample(self, sql: str, limit: int) -> tuple[int, Sample]:
        self._session.allow_heavy_queries()
        sql = self._session.redirected(sql)
        rows = self._table.number(f"select count(*) from {self.dialect.subquery(sql)} q")
        return rows, self._session.sample(sql, limit) if rows else Sample((), ())

    def publish(
        self, record: TableRecord, summary: str | None, last_check: Callable[[], object]
    ) -> None:
        table, changes = self._table, self._staged.changes
        quarantine, record = self._quarantine, record.model_copy()
        has_moved = quarantine and quarantine.has_moved
        if changes or has_moved or self._is_altered or not self.state.is_intact:
            record.signature = self._session.signature(table.stored, table.owned)
        record.rejected_signature = quarantine.signed() if quarantine else ""
        record.journal = self.journal.save(self._staged, record)
        self._books.save(self._entry, record, self._statistics_after(summary))
        for entry, other in self._others.items():
            if not (entry.tag and self._entry.tag):
                # A table is fed either by tagged entries or by one without a tag.
                self._books.forget(entry)
            elif self._is_altered:
                self._books.save(entry, other.model_copy(update={"signature": ""}), None)
        fault_point("before-commit")
        last_check()
        self._commit()
        fault_point("committed")
        if changes.removed + changes.expired + changes.changed > _VACUUM_ROWS:
            # The rows are live, so nothing after this may fail the step.
            with contextlib.suppress(FreshlineError):
                self._session.vacuum(table.stored)

    @property
    def session(self) -> WarehouseSession:
        return self._session

    @property
    def stored(self) -> StoredTable:
        """Where the rows are staged."""
        return self._table.stored

    def publish_copy(self, entries: Iterable[tuple[str, TableRecord, str, bool]]) -> None:
        """Publish another warehouse's table, with all that it knew of each tag's rows.

        That is their record, their summary, and whether they were as their last load left them.
        """
        for entry in (self._entry, *self._others):
            self._books.forget(entry)
        for tag, record, summary, is_intact in entries:
            rows = Table(self._session, self.stored.name, json.loads(tag or "{}"))
            signature = self._session.signature(rows.stored, rows.owned) if is_intact else ""
            record = record.model_copy(update={"signature": signature, "rejected_signature": ""})
            self._books.save(self._entry._replace(tag=tag), record, summary)
        fault_point("before-commit")
        self._commit()
        fault_point("committed")

    def _commit(self) -> None:
        self._session.commit()

    def compare(
        self, source: Snapshot, read: Read, identity: Identity, context: SourceContext, limit: int
    ) -> Comparison:
        table = self._table
        table.match([column.name for column in source.columns])
        if self._quarantine:
            self._quarantine.put_back()
        staging = Staging(table, source, read, Write(identity), context)
        columns = table.own(source.columns)
        found = Difference(
            table,
            staging.distinct_rows(),
            columns,
            [],
            table.condition([*read.filters, *self.current]),
        )
        sides = {"source": found.only_staged(), "warehouse": found.only_live()}
        return Comparison(
            staging.transfer.rows_read,
            found.added,
            found.gone,
            tuple(column.name for column in columns),
            {side: self._session.sample(sql, limit) for side, sql in sides.items()},
        )

    def query_source(self, context: SourceContext, versions: dict[str, str] | None) -> Source:
        return WarehouseQuery(context, self._session, versions)
