"""The rows that each recent load put into a table and took out of it, so that it can be undone.

The journal is a table beside the loaded one. A load's number is its time, in seconds since 1970.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from freshline.caching import cached
from freshline.columns import BIGINT, INTEGER, TEXT, Column
from freshline.config.modes import MODES
from freshline.databases.session import RightLacking
from freshline.errors import FreshlineError
from freshline.names import BOOKKEEPING_PREFIX, TableName
from freshline.source.filters import RowFilter
from freshline.warehouse import keys
from freshline.warehouse.contract import Changes, Delta, Staged
from freshline.warehouse.merge import Difference
from freshline.warehouse.records import JournalState, TableRecord
from freshline.warehouse.sides import SideTable
from freshline.warehouse.table import Table

UNDO_DAYS = 14
_EXTRA = (Column("_fl_load", BIGINT), Column("_fl_side", INTEGER), Column("_fl_note", TEXT))
# Each load has one header, whose note describes it. An undo leaves the load's rows, marked
# as taken out or put back, so that a later load does not repeat it.
_HEADER, _CAME, _WENT, _TAKEN_OUT, _PUT_BACK = range(5)
_DAY = 86_400
# With its own three, the journal must stay within every warehouse's limit.
_MOST_COLUMNS = 1000


@dataclass(frozen=True)
class KeptLoad:
    """A load that can be undone."""

    at: datetime
    added: int
    changed: int
    removed: int


@dataclass(frozen=True)
class Note:
    """What a load's header says."""

    load: KeptLoad
    omitted: list[str]
    """The table's columns that the load did not fill."""
    identity: list[str]


def journal_name(table: TableName) -> TableName:
    stem = table.name.lower()
    if not re.fullmatch(r"[a-z0-9_]{1,40}", stem):
        stem = hashlib.sha256(stem.encode()).hexdigest()[:16]
    return TableName(table.schema, f"{BOOKKEEPING_PREFIX}_undo_{stem}")


class Journal:
    def __init__(self, table: Table, name: TableName, record: TableRecord | None) -> None:
        self._table, self._name = table, journal_name(name)
        self.state = record.journal if record else None
        self._had_versions = bool(record and MODES[record.mode].keeps_versions)
        self._is_recording = self._is_undoing = False
        self._repeated: list[str] = []

    @cached
    def side(self) -> SideTable:
        return SideTable(self._table, self._name, _EXTRA)

    def start_recording(self) -> str:
        """Keep this load's rows, or say why that is impossible."""
        if len(self._table.stored.columns) > _MOST_COLUMNS:
            return f"The table has over {_MOST_COLUMNS:,} columns."
        if not self.side.stored.columns:
            try:
                self._table.session.require_rights(self._name)
            except RightLacking as error:
                return f"The login may not create {self._name}. {error.remedy}"
        self._is_recording = True
        return ""

    def save(self, staged: Staged, record: TableRecord) -> JournalState | None:
        """Add the load, forget those that are too old, and give what the record is to say."""
        now = int(record.loaded_at.timestamp())
        for accepted in self._repeated:
            self._delete(accepted)
        delta = staged.delta if self._is_recording else None
        is_unrecorded = staged.changes and not (delta or self._is_undoing)
        if self.state and (
            is_unrecorded or self._had_versions != MODES[record.mode].keeps_versions
        ):
            # The earlier loads can no longer be reached.
            self._delete("1 = 1")
            self.state = None
        if staged.changes and delta:
            self._add(staged, staged.versions() if staged.versions else delta, now)
        state, oldest = self.state, now - UNDO_DAYS * _DAY
        # At most once a day, and not while undone rows may still be waiting at the source.
        if state and state.first < oldest - _DAY and not record.is_undone:
            self._delete(f"_fl_load < {oldest}")
            undone = state.undone if state.undone_at >= oldest else []
            state = state.model_copy(update={"first": oldest, "undone": undone})
            self.state = state if state.last >= oldest else None
        return self.state

    def follow_renames(self, renamed: Mapping[str, Column]) -> None:
        """Have the headers call columns by their new names, as the rows already do."""
        if not (renamed and self.state and self.side.stored.columns):
            return
        side, names = self.side, {old.name: new for new, old in renamed.items()}
        headers = f"select _fl_load, _fl_note from {self._rows(f'_fl_side = {_HEADER}')}"
        for number, text in side.session.fetch(headers):
            note = json.loads(text)
            # A column that takes over another's values was filled whenever that one was.
            note["omitted"] = [names.get(n, n) for n in note["omitted"] if n not in renamed]
            note["identity"] = [names.get(n, n) for n in note["identity"]]
            if json.dumps(note) != text:
                side.session.execute(
                    f"update {side.dialect.written(side.sql)}"
                    f" set _fl_note = {side.dialect.text(json.dumps(note))}"
                    f" where {side.owned} and _fl_side = {_HEADER} and _fl_load = {number}"
                )
        undone = [names.get(name, name) for name in self.state.undone]
        self.state = self.state.model_copy(update={"undone": undone})

    def loads(self, now: datetime) -> list[Note]:
        """Those that can be undone, the latest first."""
        if not (self.state and self.side.stored.columns):
            return []
        oldest = int(now.timestamp()) - UNDO_DAYS * _DAY
        rows = self._rows(f"_fl_side = {_HEADER} and _fl_load >= {oldest}")
        found = self._table.session.fetch(f"select _fl_load, _fl_note from {rows}")
        notes = []
        for number, text in sorted(found, reverse=True):
            note, at = json.loads(text), datetime.fromtimestamp(int(number), now.tzinfo)
            notes.append(Note(KeptLoad(at, *note["counts"]), note["omitted"], note["identity"]))
        return notes

    def take_back(
        self, note: Note, near: Sequence[Column], current: Sequence[RowFilter], now: datetime
    ) -> Staged:
        """Reverse the latest load. The columns `near`, which are cheap to match, find its rows."""
        table, dialect, number = self._table, self._table.dialect, int(note.load.at.timestamp())
        whole = [column for column in table.others([]) if self.side.like([column])]
        columns = [column for column in whole if column.name not in note.omitted]
        identity = [column for column in columns if column.name in note.identity]
        names, digest = dialect.names(columns), dialect.digest(columns)
        came, rows_came = self._copied(f"_fl_load = {number} and _fl_side = {_CAME}", columns)
        went, rows_went = self._copied(f"_fl_load = {number} and _fl_side = {_WENT}", whole)
        removed = ""
        if note.load.removed and whole != columns and not current:
            # These come back whole. A changed row has kept the values that the load omitted.
            alone = f"not ({keys.staged_keys(table, identity, came)})" if identity else "1 = 1"
            removed = table.scratch("removed", f"select * from {went} where {alone}")
            rows_went -= table.session.execute(f"delete from {went} where {alone}")
        counted = (
            f"select {digest} as _fl_hash, count(*) as _fl_times from {came} group by {digest}"
        )
        times = table.scratch("times", counted, ["_fl_hash"])
        scope = table.owned
        if near := [column for column in near if column.name in {c.name for c in columns}]:
            values = table.scratch("near", f"select distinct {dialect.names(near)} from {came}")
            scope = keys.same_keys(table, near, values)
        scope += f" and {digest} in (select _fl_hash from {times})"
        scope = table.session.materialized(table.stored, scope)
        # Of identical rows, only as many go as the load brought.
        copy = f"row_number() over (partition by {digest} order by {digest}) as _fl_copy"
        found = table.scratch(
            "found", f"select {names}, {digest} as _fl_own, {copy} from {table.sql} where {scope}"
        )
        before = table.scratch(
            "before",
            f"select {names} from {found} f join {times} t on _fl_hash = _fl_own"
            f" where _fl_copy > _fl_times union all select {names} from {went}",
        )
        difference = Difference(table, before, columns, identity, scope)
        if difference.added - difference.gone != rows_went - rows_came:
            raise FreshlineError(
                "Some of the rows that the load wrote are no longer in the table as it wrote them, "
                "so it cannot be undone."
            )
        delta = difference.delta(keep=False)
        changes = difference.apply(keep=False)
        if removed:
            own_id = dialect.key_digest(identity or columns)
            delta |= Delta(columns, identity, f"select {names}, {own_id} as _fl_id from {removed}")
            changes = replace(changes, added=changes.added + table.insert(whole, removed))
        if current:
            from freshline.warehouse.history import current_side

            load, delta = note.load, current_side(table, delta)
            versions = changes.growth - load.removed
            changes = Changes(load.removed, load.changed, closed=load.added, versions=versions)
        self._mark_undone(note, delta.columns, current, now)
        return Staged(changes, delta=delta)

    def count_undone(self, staged: Staged, all_rows: str) -> int:
        """In how many rows a load would repeat what an undo took back."""
        delta, (_, _, removed) = staged.delta, staged.changes.counts
        if not (self.state and self.state.undone and staged.changes):
            return 0
        known = delta.columns if delta else self._table.stored.columns
        if not (
            columns := [c for c in known if c.name in self.state.undone and self.side.like([c])]
        ):
            return 0
        if not delta:
            return self._count_marked(_TAKEN_OUT, columns, all_rows)
        found = (
            self._count_marked(_TAKEN_OUT, columns, f"({delta.incoming}) i")
            if delta.incoming
            else 0
        )
        if removed and delta.outgoing:
            going = f"({delta.outgoing}) o"
            if delta.incoming:
                going += f" left join (select _fl_id as _fl_other from ({delta.incoming}) n) i"
                going += " on _fl_other = _fl_id where _fl_other is null"
            found += self._count_marked(_PUT_BACK, columns, going)
        return found

    def _count_marked(self, mark: int, columns: Sequence[Column], rows: str) -> int:
        table, digest = self._table, self._table.dialect.digest(columns)
        moving = table.scratch("moving", f"select {digest} as _fl_hash from {rows}", ["_fl_hash"])
        is_moving = f"{digest} in (select _fl_hash from {moving})"
        marked, _ = self._copied(f"_fl_side = {mark}", columns)
        if found := table.number(f"select count(*) from {marked} where {is_moving}"):
            # If this load is published, it was accepted, and the marks have done their work.
            self._repeated.append(f"_fl_side = {mark} and {is_moving}")
        return found

    def _add(self, staged: Staged, delta: Delta, now: int) -> None:
        state, changes, names = self.state, staged.changes, self._table.dialect.names(delta.columns)
        if not state:
            # What an earlier table of this name left.
            self._delete("1 = 1")
        number = max(now, state.last + 1 if state else 0)
        omitted = self._table.others(delta.columns)
        note = {
            "counts": changes.counts,
            "omitted": [column.name for column in omitted],
            "identity": [column.name for column in delta.identity],
        }
        extra, sides = self.side.extra, {_CAME: delta.incoming, _WENT: delta.outgoing}
        if omitted and changes.removed:
            whole = [*delta.columns, *omitted]
            values = f"{self._table.dialect.names(whole)}, {number}, {_WENT}"
            self.side.insert([*whole, *extra[:2]], f"({sides.pop(_WENT)}) s", values)
        selects = (f"select {names}, {n} as _fl_side from ({r}) r" for n, r in sides.items() if r)
        if rows := " union all ".join(selects):
            values = f"{names}, {number}, _fl_side"
            self.side.insert([*delta.columns, *extra[:2]], f"({rows}) s", values)
        header = f"{number}, {_HEADER}, {self._table.dialect.text(json.dumps(note))}"
        self.side.insert(extra, "(select 1 as _fl_one) o", header)
        self.state = (state or JournalState(first=number)).model_copy(update={"last": number})

    def _mark_undone(
        self, note: Note, columns: Sequence[Column], current: Sequence[RowFilter], now: datetime
    ) -> None:
        side, state, own = self.side, self.state, f"_fl_load = {int(note.load.at.timestamp())}"
        assert state
        undone_at = max(int(now.timestamp()), state.last) + 1
        sides = f"{_CAME}, {_WENT}" if note.load.removed else _CAME
        side.session.execute(
            f"update {side.dialect.written(side.sql)}"
            f" set _fl_side = _fl_side + {_TAKEN_OUT - _CAME}, _fl_load = {undone_at}"
            f" where {self._table.condition(current)} and {own} and _fl_side in ({sides})"
        )
        self._delete(own)
        self._is_undoing = True
        # The rows of earlier undos may have fewer columns.
        names = [c.name for c in columns if not state.undone or c.name in state.undone]
        update = {"undone": names, "undone_at": undone_at, "last": undone_at}
        self.state = state.model_copy(update=update)

    def _copied(self, condition: str, columns: Sequence[Column]) -> tuple[str, int]:
        """Some rows in the table's own types, which the journal's may exceed, and how many."""
        table, names = self._table, self._table.dialect.names(columns)
        copy = table.scratch("kept", f"select {names} from {table.sql} where 1 = 0")
        insert = table.dialect.insert_into(copy, names)
        return copy, table.session.execute(f"{insert} select {names} from {self._rows(condition)}")

    def _rows(self, condition: str) -> str:
        return f"{self.side.sql} where {self.side.owned} and {condition}"

    def _delete(self, condition: str) -> None:
        if self.side.stored.columns:
            self.side.delete(f"{self.side.owned} and {condition}")
