"""Writing what is read into the table, inside the load's transaction."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

from freshline.columns import Column
from freshline.config.modes import Identity
from freshline.faultpoints import fault_point
from freshline.source.changes import Read
from freshline.source.contract import SourceContext
from freshline.source.filters import Span
from freshline.source.ranges import SPLITTABLE
from freshline.source.snapshot import Snapshot
from freshline.warehouse import keys, repeats
from freshline.warehouse.contract import FEWEST_ROWS, Changes, Delta, Staged, Versioning, Write
from freshline.warehouse.merge import Difference, refuse_cascades
from freshline.warehouse.table import Table
from freshline.warehouse.transfer import Transfer
from freshline.wording import count

_SAMPLE_ROWS = 100


class Staging:
    def __init__(
        self, table: Table, source: Snapshot, read: Read, write: Write, context: SourceContext
    ) -> None:
        self._table, self._source, self._read, self._write = table, source, read, write
        self._context, self._log = context, context.reporter.log
        self._columns = table.own(source.columns)
        # To merge into kept rows, or into a part of the table, the source is asked about its keys.
        is_last = not (write.keeps_rows or read.compared)
        self.transfer = Transfer(source, read, context, is_last=is_last)
        self._deltas: list[Delta] | None = []

    def run(self, rows: int) -> Staged:
        """`rows` is how many the table has."""
        if self._write.versioning:
            return self._run_versioned(self._write.versioning, rows)
        arrivals, read = self._source.arrivals, self._read
        expired = self._expire(read.window[0]) if self._write.expires else 0
        withdrawn = self._withdraw(arrivals.withdrawn) if arrivals.withdrawn else 0
        # Before the comparison, which then finds these rows present.
        appended = self._append(arrivals.added) if arrivals.added else Changes()
        rows += appended.added - withdrawn - expired
        if read.nothing:
            changes = Changes()
        elif not rows:
            changes = Changes(added=self._write_all(clear=False).added)
        elif self._write.may_rewrite and not self._table.session.referrers(self._table.stored):
            changes = self._rewrite(rows)
        else:
            changes = self._merge(self._staged_for_merge())
        changes = replace(
            changes,
            added=changes.added + appended.added,
            removed=changes.removed + withdrawn,
            expired=expired,
            duplicates=appended.duplicates,
        )
        rows_read = max(self.transfer.rows_read, appended.added)
        delta = None if self._deltas is None else reduce(or_, self._deltas, Delta(self._columns))
        return Staged(changes, rows_read, self.transfer.summary, delta)

    def _note(self, delta: Delta) -> None:
        if self._deltas is not None:
            self._deltas.append(delta)

    def _run_versioned(self, versioning: Versioning, rows: int) -> Staged:
        from freshline.warehouse.history import History

        table, source, transfer = self._table, self._source, self.transfer
        if self._read.nothing:
            return Staged(summary=transfer.summary, delta=Delta(self._columns))
        history, staged = History(table, source, versioning), transfer.staged(table)
        latest = keys.latest_versions(table, source, staged)
        with table.session.joining_in_bulk():
            if versioning.undated_since:
                history.adopt(versioning.undated_since)
            if rows or latest != staged:
                changes, delta = history.write(staged, latest, self._read.filters)
            else:
                changes = history.write_first(staged)
        if not rows:
            return Staged(changes, transfer.rows_read, transfer.summary)
        return Staged(changes, transfer.rows_read, transfer.summary, delta, history.versions)

    def distinct_rows(self) -> str:
        """The rows read, in a private table, less those that the mode takes for repeats."""
        table, source = self._table, self._source
        staged = self.transfer.staged(table)
        if self._write.identity is Identity.LATEST_KEY:
            return keys.latest_versions(table, source, staged)
        return keys.latest_deliveries(table, source, staged) if self._may_repeat() else staged

    def _may_repeat(self) -> bool:
        """Whether one row of the table may come more than once: as versions, or in two files."""
        source, identity = self._source, self._write.identity
        if identity is Identity.LATEST_KEY:
            return not source.is_unique()
        return identity is Identity.KEY_AND_CURSOR and bool(source.key) and not source.is_current

    def _expire(self, window: Span) -> int:
        table = self._table
        condition = table.condition([Span(window.column, end=window.start)])
        referrers = table.session.referrers(table.stored)
        if referrers and table.count(condition):
            refuse_cascades(referrers)
        if expired := table.delete(condition):
            self._log(f"Removed {count(expired)} from before {window.start}.")
        return expired

    def _withdraw(self, rows: Snapshot) -> int:
        """Remove one copy of each of these rows."""
        table, dialect = self._table, self._table.dialect
        staged = Transfer(rows, Read(""), self._context).staged(table)
        names, digest = (
            dialect.names(self._columns),
            dialect.digest(table.own(self._write.comparable)),
        )
        digests = table.scratch("cut", f"select {digest} as _fl_hash from {staged}", ["_fl_hash"])
        scope = f"{table.owned} and {digest} in (select _fl_hash from {digests})"
        copy = f"row_number() over (partition by {digest} order by {digest}) as _fl_copy"
        numbered = f"select {names}, {copy} from {table.sql} where {scope}"
        rest = table.scratch("rest", f"select {names} from ({numbered}) c where _fl_copy > 1")
        difference = Difference(table, rest, self._columns, [], scope)
        self._note(difference.delta(keep=False))
        removed = difference.apply(keep=False).removed
        if removed:
            self._log(f"Removed {count(removed)} that had been cut short when it was loaded.")
        return removed

    def _append(self, rows: Snapshot) -> Changes:
        table = self._table
        staged = Transfer(rows, Read(""), self._context).staged(table)
        comparable = self._write.comparable if self._write.keeps_rows else ()
        duplicates = repeats.duplicates(table, rows, staged, comparable)
        names, digest = table.dialect.names(self._columns), table.dialect.digest(self._columns)
        self._note(
            Delta(self._columns, incoming=f"select {names}, {digest} as _fl_id from {staged}")
        )
        return Changes(added=table.insert(self._columns, staged), duplicates=duplicates)

    def _write_all(self, staged: str | None = None, *, clear: bool) -> Changes:
        """The plain load: every row that is read, in place of the table's."""
        table, removed, self._deltas = self._table, 0, None

        def delete() -> None:
            nonlocal removed
            removed = table.delete(table.owned) if clear else 0
            fault_point("deleted")

        if not staged and (table.tag_column or self._may_repeat()):
            staged = self.distinct_rows()
        if staged or not clear:
            delete()
        if staged:
            added = table.insert(self._columns, staged)
        else:
            added = self.transfer.into(table, table.sql, self._columns, delete if clear else None)
        return Changes(added=added, removed=removed)

    def _rewrite(self, rows: int) -> Changes:
        """Replace every row, if some are new. Whoever sees rows added may take it for new data."""
        table, staged = self._table, None
        if self._may_repeat() or not self._surely_has_new_rows(rows):
            staged = self.distinct_rows()
            if table.number(f"select count(*) from {staged}") < rows:
                return self._merge(staged)
            if self._has_the_same(staged):
                return Changes()
        self._log("The table is rewritten, which is faster than finding the rows that differ.")
        return self._write_all(staged, clear=True)

    def _has_the_same(self, staged: str) -> bool:
        table, session = self._table, self._table.session
        totals = f"select count(*), {session.sum_of(session.row_hash(self._columns))} from"
        live = session.fetch(f"{totals} {table.sql} where {table.owned}")
        return live == session.fetch(f"{totals} {staged}")

    def _surely_has_new_rows(self, rows: int) -> bool:
        source, read = self._source, self._read
        if (read.expected or 0) > rows or self._sample_has_new_rows():
            return True
        # Counting batches is cheap. A query would have to run twice.
        return not source.is_current and source.count(read.filters) > rows

    def _sample_has_new_rows(self) -> bool:
        """A source that was refilled with yesterday's rows has new checksums all over."""
        table, source, read = self._table, self._source, self._read
        if source.is_current and not read.sample:
            return False
        sample = Read("", read.window, part=read.sample)
        head = None if read.sample else _SAMPLE_ROWS
        staged = Transfer(source, sample, self._context, head).staged(table)
        scope = table.condition(sample.filters)
        plain = (c for c in source.columns if table.own([c])[0].type.kind in SPLITTABLE)
        if head and (column := next(plain, None)):
            # This spares hashing all of the table's rows.
            scope = keys.same_keys(table, [column], staged)
        return bool(Difference(table, staged, self._columns, [], scope).added)

    def _staged_for_merge(self) -> str:
        # Of a key's versions, the outdated are dropped before the latest is chosen.
        return self.transfer.staged(self._table) if self._by_version else self.distinct_rows()

    @property
    def _by_version(self) -> bool:
        is_part = self._write.keeps_rows or bool(self._read.filters)
        return self._write.identity is Identity.LATEST_KEY and is_part

    def _merge(self, staged: str) -> Changes:
        """Write only the rows that differ."""
        table, source, filters = self._table, self._source, self._read.filters
        keep, identity = self._write.keeps_rows, self._identity()
        is_keyed = bool(source.key) or self._write.identity is Identity.KEY
        respelled = 0
        if is_keyed and (keep or self._read.compared):
            respelled = keys.respell(table, source, staged, identity)
        staged, scope = self._scoped(staged, identity)
        self.transfer.finish()
        difference = Difference(table, staged, self._columns, table.own(identity), scope)
        losses = self._losses(difference, staged, identity, scope)
        # People expect a file's rows, or a sorted query's, to keep their order.
        is_ordered = not source.is_current or source.session is table.session
        in_order = is_ordered and not (keep or filters)
        self._note(difference.delta(keep=keep))
        changes = difference.apply_in_order() if in_order else difference.apply(keep=keep)
        if keep and source.is_current:
            gone = difference.gone
            if self._by_version:
                current = table.number(f"select count(*) from {staged}")
                gone = table.count(table.condition(filters)) - current
            if gone:
                self._log(f"Kept {count(gone)} that the source no longer has.")
        changed = max(changes.changed, respelled)
        return replace(losses, added=changes.added, changed=changed, removed=changes.removed)

    def _scoped(self, staged: str, identity: Sequence[Column]) -> tuple[str, str]:
        """The rows to write, and the condition for the table's rows that they are compared with."""
        table, source = self._table, self._source
        scope = table.condition(self._read.filters)
        if self._by_version:
            # A key's old version may be in any range.
            same_keys = keys.same_keys(table, source.key, staged)
            if outdated := keys.drop_outdated(table, source, staged):
                self._log(f"Skipped {count(outdated, 'outdated row')}: the table has newer ones.")
            staged = keys.latest_versions(table, source, staged)
            if self._write.keeps_rows:
                return staged, same_keys
            return staged, keys.or_staged_keys(table, source.key, staged, scope)
        if self._write.identity is Identity.KEY and identity and self._read.compared:
            # A row may have moved here from the part that is not looked at.
            wider = keys.or_staged_keys(table, identity, staged, scope)
            if source.is_unique(identity) or not (
                table.count(wider) > table.count(scope) and keys.has_repeats(source, identity)
            ):
                return staged, wider
        return staged, scope

    def _losses(
        self, difference: Difference, staged: str, identity: Sequence[Column], scope: str
    ) -> Changes:
        """How many kept rows would be overwritten or repeated, and of how many."""
        table, source, write = self._table, self._source, self._write
        if not write.counts_losses:
            return Changes()
        overwritten, repeated = difference.changed, 0
        loaded = table.own(dict.fromkeys([*identity, *write.loaded]))
        if overwritten and len(loaded) < len(self._columns):
            overwritten = Difference(table, staged, loaded, table.own(identity), scope).changed
        may_repeat = write.keeps_rows and write.identity is Identity.KEY_AND_CURSOR
        if may_repeat and min(difference.added, difference.gone) >= FEWEST_ROWS:
            repeated = repeats.edited_copies(table, source, difference, loaded)
        at_risk = self._read.unchanged_rows + self.transfer.rows_read - difference.added + repeated
        if source.cursor and not source.is_current and max(overwritten, repeated) >= FEWEST_ROWS:
            # A file of corrections has only the rows that it changes.
            at_risk = max(at_risk, repeats.rows_in_period(table, source, staged))
        return Changes(overwritten=overwritten, repeated=repeated, at_risk=at_risk)

    def _identity(self) -> list[Column]:
        source, identity = self._source, self._write.identity
        if identity is not Identity.KEY_AND_CURSOR:
            return source.key or source.primary_key
        assert source.cursor
        whole_row = self._write.comparable
        return list(dict.fromkeys([*source.key, source.cursor] if source.key else whole_row))
