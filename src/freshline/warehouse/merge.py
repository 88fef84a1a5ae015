"""Comparing staged rows with the table's, and writing only those that differ.

Rows are compared by a digest of their values, counting identical ones. Of the rows left over on
each side, those with the same identity pair up as changed; the rest are added, or gone.
"""

from collections.abc import Sequence

from freshline.caching import cached
from freshline.columns import Column
from freshline.errors import FreshlineError
from freshline.faultpoints import fault_point
from freshline.warehouse.contract import Changes, Delta
from freshline.warehouse.table import Table
from freshline.wording import listing

# Of one identity's rows: how many go, how many come, and how many copies of those stay ("twins").
_PER_IDENTITY = """
    select _fl_id,
           sum(case when _fl_old > _fl_new then _fl_old - _fl_new else 0 end) as _fl_gone,
           sum(case when _fl_new > _fl_old then _fl_new - _fl_old else 0 end) as _fl_come,
           sum(case when _fl_old > _fl_new then _fl_new else _fl_old end) as _fl_twins,
           sum(_fl_old + _fl_new) as _fl_rows, count(*) as _fl_distinct
    from {tally} group by _fl_id
"""
# Rows that come, go and pair up as changed; twins; identities that lose more than they gain; and
# rows that repeat another.
_TOTALS = """
    select sum(_fl_come), sum(_fl_gone),
           sum(case when _fl_gone < _fl_come then _fl_gone else _fl_come end), sum(_fl_twins),
           sum(case when _fl_come > 0 and _fl_gone > _fl_come then 1 else 0 end),
           sum(_fl_rows - _fl_distinct)
    from {identities}
"""
_ONE_FOR_ONE = "_fl_gone = 1 and _fl_come = 1 and _fl_rows = 2"


class Difference:
    def __init__(
        self,
        table: Table,
        staged: str,
        columns: Sequence[Column],
        identity: Sequence[Column],
        scope: str,
    ) -> None:
        """Compare with the table's rows in `scope`. With no `identity`, no row is ever changed."""
        self._table, self._session = table, table.session
        self._staged, self._columns, self._identity = staged, columns, identity
        self._whole_scope = scope
        self._scope, self._staged_scope = self._session.unmatched(
            table.stored, scope, staged, columns, identity
        )
        self._hash, self._unwritten = table.dialect.digest(columns), ""
        by_identity = bool(identity) and list(identity) != list(columns)
        own_id = f", {table.dialect.key_digest(identity)} as _fl_id" if by_identity else ""
        address = self._session.row_address(table.stored)
        extras = own_id + (f", {address} as _fl_place" if address else "")
        # Each distinct row of which the two sides have different numbers of copies.
        self._tally = self._table.scratch(
            "tally",
            f"select _fl_hash, {'_fl_id' if by_identity else '_fl_hash as _fl_id'},"
            f"{' min(_fl_place) as _fl_place,' if address else ''}"
            " sum(_fl_live) as _fl_old, sum(1 - _fl_live) as _fl_new from ("
            f" select {self._hash} as _fl_hash{extras}, 1 as _fl_live"
            f" from {table.sql} where {self._scope}"
            f" union all select {self._hash}{extras}, 0"
            f" from {staged} where {self._staged_scope}) sides"
            f" group by _fl_hash{', _fl_id' * by_identity}"
            " having sum(_fl_live) <> sum(1 - _fl_live)",
            indexed=["_fl_hash", "_fl_id"],
        )
        self._identities = self._table.scratch(
            "identities", _PER_IDENTITY.format(tally=self._tally), indexed=["_fl_id"]
        )
        totals = self._session.fetch(_TOTALS.format(identities=self._identities))[0]
        come, gone, self.changed, self._twins, self._surplus, copies = (int(n or 0) for n in totals)
        self.added, self.gone = come - self.changed, gone - self.changed
        self._id = table.dialect.key_digest(identity) if by_identity else self._hash
        # Digests are most of a comparison's cost, and a row without copies is found without one.
        self._address = "" if copies else address

    def delta(self, *, keep: bool) -> Delta:
        """Set aside the rows that `apply` is about to write and to delete."""
        names, table = self._table.dialect.names(self._columns), self._table
        incoming = outgoing = ""
        if self.added or self.changed:
            incoming = f"select {names}, _fl_id from {self._incoming}"
        if self.changed or (self.gone and not keep):
            whole = [*self._columns, *table.others(self._columns)]
            names = table.dialect.names(whole)
            is_going = self._among(self._outgoing(keep=keep), self._scope)
            select = f"select {names}, {self._id} as _fl_id from {table.sql} where {is_going}"
            if self._twins or (keep and self._surplus):
                rows = f"{table.sql} where {self._scope}"
                numbered = self._numbered(whole, rows, "_fl_new", "_fl_old > _fl_new")
                select = f"select {names}, _fl_id from ({numbered}) n where _fl_rank > 0"
                select += " and _fl_rank <= _fl_come" * keep
            outgoing = f"select {names}, _fl_id from {table.scratch('outgoing', select)}"
        return Delta(self._columns, self._identity, incoming, outgoing)

    @cached
    def _incoming(self) -> str:
        """A private table of the staged rows that are to be written."""
        names = self._table.dialect.names(self._columns)
        if self._twins:
            numbered = self._numbered(self._columns, self._staged, "_fl_old", "_fl_new > _fl_old")
            select = f"select {names}, _fl_id from ({numbered}) n where _fl_rank > 0"
        else:
            select = f"select {names}, {self._id} as _fl_id from {self._only_in_staged()}"
        return self._table.scratch("incoming", select)

    def only_staged(self) -> str:
        """A query for the staged rows that the table lacks."""
        return self._selecting(self._only_in_staged())

    def only_live(self) -> str:
        """A query for the table's rows that were not staged."""
        is_gone = self._among(f"{self._tally} where _fl_old > _fl_new", self._scope)
        return self._selecting(f"{self._table.sql} where {is_gone}")

    def _selecting(self, rows: str) -> str:
        return f"select {self._table.dialect.names(self._columns)} from {rows}"

    def _only_in_staged(self) -> str:
        is_new = self._among(f"{self._tally} where _fl_new > _fl_old", self._staged_scope)
        return f"{self._staged} where {is_new}"

    def _among(self, tallied: str, scope: str) -> str:
        """The condition for the rows in `scope` that these rows of the tally stand for."""
        if self._address:
            return f"{self._address} in (select _fl_place from {tallied})"
        return f"{scope} and {self._hash} in (select _fl_hash from {tallied})"

    def apply(self, *, keep: bool) -> Changes:
        """Write the difference. With `keep`, rows that are gone stay in the table."""
        changes = Changes(self.added, self.changed, 0 if keep else self.gone)
        replaced = self.changed
        if (changes.changed or changes.removed) and (referrers := self._referrers()):
            replaced -= self._update_in_place() if changes.changed else 0
            if replaced or changes.removed:
                refuse_cascades(referrers)
        vanished = self._table.others(self._columns) if replaced else []
        balance, saved = 0, None
        if replaced or changes.removed:
            if vanished or self._twins or (keep and self._surplus):
                saved = self._save_outgoing(keep=keep)
            balance -= self._table.delete(self._among(self._outgoing(keep=keep), self._scope))
            fault_point("deleted")
        if saved:
            balance += self._restore_survivors(saved, keep=keep)
        if changes.added or replaced:
            balance += self._insert_incoming(saved, vanished)
        return _confirmed(changes, balance)

    def apply_in_order(self) -> Changes:
        """As `apply`, but if anything differs, rewrite the rows in the order that they came."""
        table, changes = self._table, Changes(self.added, self.changed, self.gone)
        if not changes or table.others(self._columns) or self._referrers():
            return self.apply(keep=False)
        removed = table.delete(self._whole_scope)
        fault_point("deleted")
        added = table.insert(self._columns, self._staged)
        return _confirmed(changes, added - removed)

    def _referrers(self) -> dict[str, bool]:
        return self._session.referrers(self._table.stored)

    def _joined(self) -> str:
        return f"{self._tally} d join {self._identities} i on i._fl_id = d._fl_id"

    def _outgoing(self, *, keep: bool) -> str:
        return f"{self._joined()} where _fl_old > _fl_new{' and _fl_come > 0' * keep}"

    def _update_in_place(self) -> int:
        """Deleting a changed row would break the foreign keys that point at it."""
        dialect, simple = self._table.dialect, f"{self._joined()} where {_ONE_FOR_ONE}"
        edited = self._table.scratch(
            "edited",
            f"select {dialect.names(self._columns)}, {dialect.key_digest(self._identity)} as _fl_id"
            f" from {self._staged} where {self._hash} in (select _fl_hash from {simple})",
            indexed=["_fl_id"],
        )
        on = (
            f"{dialect.key_digest(self._identity, 't.')} = s._fl_id and {self._table.owned}"
            f" and {dialect.digest(self._columns, 't.')} in (select _fl_hash from {simple})"
        )
        updated = self._session.execute(
            dialect.update_from(self._table.sql, edited, self._columns, on)
        )
        done = f"(select _fl_id from {self._identities} where {_ONE_FOR_ONE})"
        self._unwritten = f"{self._incoming} where _fl_id not in {done}"
        self._session.execute(f"delete from {self._tally} where _fl_id in {done}")
        return updated

    def _numbered(self, columns: Sequence[Column], rows: str, matched: str, also: str) -> str:
        """A query for rows in the tally, numbered within their identity as `_fl_rank`.

        The rank is 0 for those copies of a row that the other side has too (`matched` many).
        """
        names = self._table.dialect.names(columns)
        extra = f"case when _fl_copy > {matched} then 1 else 0 end"
        return (
            f"select {names}, _fl_id, _fl_come, {extra} * row_number() over"
            f" (partition by _fl_id, {extra} order by _fl_hash) as _fl_rank from ("
            f"  select {names}, _fl_hash, d._fl_id as _fl_id, _fl_come, {matched},"
            "   row_number() over (partition by _fl_hash order by _fl_hash) as _fl_copy"
            f"  from (select {names}, {self._hash} as _fl_own from {rows}) r"
            f"  join {self._tally} d on _fl_hash = _fl_own"
            f"  join {self._identities} i on i._fl_id = d._fl_id where {also}) copies"
        )

    def _save_outgoing(self, *, keep: bool) -> str:
        """SQL can delete identical rows only all together, so copy them to put some back."""
        columns = [*self._columns, *self._table.others(self._columns)]
        rows = f"{self._table.sql} where {self._scope}"
        also = f"_fl_old > _fl_new{' and _fl_come > 0' * keep}"
        numbered = self._numbered(columns, rows, "_fl_new", also)
        return self._table.scratch("saved", numbered, indexed=["_fl_id"])

    def _restore_survivors(self, saved: str, *, keep: bool) -> int:
        columns = [*self._columns, *self._table.others(self._columns)]
        survivors = f"{saved} where _fl_rank = 0{' or _fl_rank > _fl_come' * keep}"
        return self._table.insert(columns, survivors)

    def _insert_incoming(self, saved: str | None, vanished: Sequence[Column]) -> int:
        table, names = self._table, self._table.dialect.names
        if not (saved and vanished):
            return table.insert(self._columns, self._unwritten or self._incoming)
        numbered = self._numbered(self._columns, self._staged, "_fl_old", "_fl_new > _fl_old")
        incoming = f"({numbered}) n"
        # A changed row keeps its values in the columns that the source no longer has.
        paired = (
            f"{incoming} left join {saved} o on o._fl_id = n._fl_id and o._fl_rank = n._fl_rank"
        )
        fresh = names(self._columns, "n.")
        return table.insert(
            [*self._columns, *vanished],
            f"{paired} where n._fl_rank > 0 and o._fl_id is not null",
            f"{fresh}, {names(vanished, 'o.')}",
        ) + table.insert(
            self._columns, f"{paired} where n._fl_rank > 0 and o._fl_id is null", fresh
        )


def _confirmed(changes: Changes, balance: int) -> Changes:
    if balance != changes.added - changes.removed:
        raise FreshlineError(
            f"The table should have grown by {changes.added - changes.removed:,} rows, "
            f"but grew by {balance:,}.",
            remedy="Look for a trigger or another program that writes to it.",
        )
    return changes


def refuse_cascades(referrers: dict[str, bool]) -> None:
    if cascading := [name for name, cascades in referrers.items() if cascades]:
        raise FreshlineError(
            f"The load has rows to remove, and a foreign key would pass that on to "
            f"{listing(cascading)}, which is not this load's to change.",
            remedy="Remove those rows yourself, or take ON DELETE off the foreign key.",
        )
