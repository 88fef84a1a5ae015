"""Writing what was read into the live table, inside the load's transaction, as its mode says."""

from collections.abc import Sequence
from dataclasses import dataclass

from freshline.columns import Column
from freshline.config.tables import Mode
from freshline.faultpoints import fault_point
from freshline.load import versions
from freshline.load.guards import Guards
from freshline.load.merge import Changes, Difference
from freshline.load.rewrite import holds_the_same
from freshline.load.transfer import Transfer, stage
from freshline.reporting import Reporter
from freshline.source.filters import RowFilter
from freshline.source.snapshot import Snapshot
from freshline.warehouse.target import Target
from freshline.wording import count


@dataclass(frozen=True)
class Application:
    mode: Mode
    source: Snapshot
    target: Target
    transfer: Transfer
    reporter: Reporter

    @property
    def _columns(self) -> list[Column]:
        return self.target.own(self.source.columns)

    def replace_all(self, *, is_empty: bool = False, compare_first: bool = False) -> Changes:
        """The plain load: delete the table's rows, and write every row read."""
        target, columns = self.target, self._columns
        needs_stage = compare_first or target.tag_column or self._may_repeat()
        staged = self.stage() if needs_stage else None
        if staged and compare_first and holds_the_same(target, target.owned, staged, columns):
            return Changes()
        removed = 0

        def clear() -> None:
            nonlocal removed
            removed = 0 if is_empty else target.delete(target.owned)
            fault_point("deleted")

        if staged or is_empty:
            clear()
        if staged:
            added = target.insert(columns, target.dialect.names(columns), staged)
        else:
            first = None if is_empty else clear
            added = self.transfer.into(target.session, target.sql, columns, first)
        return Changes(added=added, removed=removed)

    def merge(
        self,
        filters: Sequence[RowFilter],
        comparable: Sequence[Column],
        guards: Guards,
        *,
        keep: bool,
    ) -> Changes:
        """Write only what differs within `filters`. With `keep`, nothing is removed.

        `comparable` are the columns that the table's present rows were loaded with.
        """
        target, source, session = self.target, self.source, self.target.session
        by_version = self.mode == "upsert" and bool(keep or filters)
        staged = (
            stage(self.transfer, session, target.sql, self._columns) if by_version else self.stage()
        )
        scope = in_filters = target.condition(filters)
        outdated = 0
        if by_version:
            # A key's old version may be in any range.
            scope = versions.same_keys(target, source, staged)
            outdated = versions.drop_outdated(target, source, staged, scope)
            staged = versions.latest_versions(target, source, staged)
            if not keep:
                replaced = versions.staged_keys(target, source, staged, "replaced")
                scope = f"{target.owned} and ({in_filters} or {replaced})"
        if filters:
            scope = session.pinned(target.stored, scope)
        identity = target.own(self._identity(comparable))
        difference = Difference(target, staged, self._columns, identity, scope)
        if keep:
            guards.overwriting(difference.changed, by_key=bool(source.key))
        # People expect a file's rows, or a sorted query's, to keep their order.
        in_order = not (keep or filters) and (not source.is_live or source.session is session)
        changes = difference.apply_in_order() if in_order else difference.apply(keep=keep)
        if outdated:
            self.reporter.log(f"Skipped {count(outdated, 'outdated row')}: the table has newer.")
        if keep and source.is_live:
            gone = difference.gone
            if self.mode == "upsert":
                current = session.fetch(f"select count(*) from {staged}")[0][0]
                gone = target.count(in_filters) - int(current)
            if gone:
                self.reporter.log(f"Kept {count(gone)} that the source no longer has.")
        return changes

    def stage(self) -> str:
        """The rows read, in a private table, less those that the mode takes for repeats."""
        target, session = self.target, self.target.session
        staged = stage(self.transfer, session, target.sql, self._columns)
        if self.mode == "upsert":
            return versions.latest_versions(target, self.source, staged)
        if self._may_repeat():
            names, digest = (
                target.dialect.names(self._columns),
                target.dialect.digest(self._columns),
            )
            copy = f"row_number() over (partition by {digest} order by {digest}) as _fl_copy"
            numbered = f"select {names}, {copy} from {staged}"
            return session.scratch("once", f"select {names} from ({numbered}) c where _fl_copy = 1")
        return staged

    def _may_repeat(self) -> bool:
        """Whether one row of the table may come more than once: as versions, or in two files."""
        if self.mode == "upsert":
            return not versions.is_unique(self.source)
        keyed = self.mode in ("append", "archive") and bool(self.source.key)
        return keyed and not self.source.is_live

    def _identity(self, comparable: Sequence[Column]) -> list[Column]:
        source = self.source
        if self.mode in ("full", "window"):
            return source.key or source.primary_key
        if self.mode == "upsert":
            return source.key
        assert source.cursor
        return list(dict.fromkeys([*source.key, source.cursor] if source.key else comparable))
