"""What a load changes, in figures and a few rows, and the table in which that is kept."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from freshline.columns import MOMENTS, NUMBERS, TEXT, Column, ColumnType, Kind
from freshline.databases.warehouse_session import WarehouseSession
from freshline.names import BOOKKEEPING_PREFIX, TableName
from freshline.secrets import redact
from freshline.warehouse.contract import Changes, Delta
from freshline.warehouse.records import tag_text
from freshline.warehouse.table import Table

SAMPLE_ROWS = 5
_LONGEST_VALUE = 200
_MOST_SAMPLED, _MOST_TOTALS = 100, 30
# Beyond this, a sum could overflow and fail the load.
_LARGEST = "1e24"
_ID = re.compile(r"(?i:(^|[_ ])id)$|[a-z]I[Dd]$")

Values = dict[str, str | None]


class Total(BaseModel):
    """The sums of one column of numbers. Each is None where it is not known."""

    model_config = ConfigDict(defer_build=True)

    before: Decimal | None = Field(None, description="Of the whole table, before the load.")
    after: Decimal | None = Field(None, description="Of the whole table, after it.")
    old: Decimal | None = Field(None, description="Of the rows that it changes or removes.")
    new: Decimal | None = Field(None, description="Of the rows that it adds or changes.")


class SampleRow(BaseModel):
    model_config = ConfigDict(defer_build=True)

    change: Literal["added", "changed", "removed"]
    old: Values | None = None
    new: Values | None = None


class Diff(BaseModel):
    """What one load did to a table, or would do."""

    model_config = ConfigDict(defer_build=True)

    added: int = 0
    changed: int = 0
    removed: int = 0
    columns: dict[str, int] = Field(
        default_factory=dict, description="For each column, the changed rows in which it changed."
    )
    table: str
    kind: Literal["load", "held", "undo"]
    at: datetime
    version: str = Field(description="Of the table's live rows.")
    rows_before: int
    rows_after: int
    totals: dict[str, Total] = {}
    samples: list[SampleRow] = []
    is_compared: bool = Field(True, description="False if all rows were written, or only counted.")
    notes: list[str] = []


def shortened(value: str | None) -> str | None:
    """A value as a sample shows it."""
    return value and redact(value)[:_LONGEST_VALUE]


def all_rows(table: Table, rows: str, *, copied: bool = False) -> Delta:
    """As if these rows had just come. Unless `copied`, it follows later changes to the table."""
    columns, dialect = table.others([]), table.dialect
    select = f"select {dialect.names(columns)}, {dialect.digest(columns)} as _fl_id"
    select += f" from {rows}"
    return Delta(
        columns, incoming=f"select * from {table.scratch('all', select)}" if copied else select
    )


def described(diff: Diff, table: Table, delta: Delta, changes: Changes) -> Diff:
    """`diff` with all that the rows can tell."""
    details = _Details(table, delta)
    is_paired = bool(changes.changed and delta.incoming and delta.outgoing)
    totals = details.measure(to_pair=is_paired)
    columns = details.changed_columns() if is_paired else {}
    samples = list(details.samples(changes, columns))
    return diff.model_copy(update={"columns": columns, "totals": totals, "samples": samples})


def sums(table: Table, rows: str, names: Sequence[str]) -> dict[str, Decimal]:
    """The totals of those of these columns that the table has as numbers."""
    columns = [c for c in table.stored.columns if c.name in names and c.type.kind in NUMBERS]
    if not columns:
        return {}
    select = f"select {_sums(table, columns)} from {rows}"
    return dict(
        zip((c.name for c in columns), map(_number, table.session.fetch(select)[0]), strict=True)
    )


def _sums(table: Table, columns: Sequence[Column]) -> str:
    def total(column: Column) -> str:
        name, scale = table.dialect.quote(column.name), column.type.scale
        scale = 0 if column.type.kind is Kind.INTEGER else 6 if scale is None else min(scale, 6)
        value = f"cast({name} as decimal(38, {scale}))"
        return f"sum(case when {name} between -{_LARGEST} and {_LARGEST} then {value} end)"

    return ", ".join(map(total, columns))


def _number(value: object) -> Decimal:
    text = f"{Decimal(str(value or 0)):f}"
    # A float's sum has six places, whatever its values have.
    return Decimal(re.sub(r"\.000000$|(\.\d\d\d*?)0+$", r"\1", text))


class _Details:
    def __init__(self, table: Table, delta: Delta) -> None:
        self._table, self._dialect, self._delta = table, table.dialect, delta
        # Where a row is its whole content, no column stands out.
        self._key = list(delta.identity) if len(delta.identity) < len(delta.columns) else []
        self._sides = {"o": delta.outgoing, "n": delta.incoming}
        """A query for the old rows and one for the new, by the aliases that they are given."""
        self._paired = ""

    def measure(self, *, to_pair: bool) -> dict[str, Total]:
        """Give the totals. With `to_pair`, also get ready to match old rows with new ones."""
        numbers = [c for c in self._delta.columns if c.type.kind in NUMBERS and c not in self._key]
        columns = [column for column in numbers if not _ID.search(column.name)][:_MOST_TOTALS]
        if not ((columns or to_pair) and any(self._sides.values())):
            return {}
        repeats = "count(*) - count(distinct _fl_id)" if to_pair else "0"
        figures = ", ".join(filter(None, (repeats, _sums(self._table, columns))))
        selects = (
            f"select '{s}', {figures} from ({rows}) r" for s, rows in self._sides.items() if rows
        )
        found = {
            side: rest for side, *rest in self._table.session.fetch(" union all ".join(selects))
        }
        if to_pair:
            self._pair(has_repeats=any(figures[0] for figures in found.values()))
        old, new = (found.get(side) or [0] * (1 + len(columns)) for side in "on")
        return {
            column.name: Total(old=_number(old[place]), new=_number(new[place]))
            for place, column in enumerate(columns, 1)
        }

    def _pair(self, *, has_repeats: bool) -> None:
        self._paired = "n._fl_id = o._fl_id" + " and n._fl_rank = o._fl_rank" * has_repeats
        for side, rows in self._sides.items():
            ranked = rows
            if has_repeats:
                # Each of an identity's rows pairs up at most once.
                order = self._order("r.") or "_fl_id"
                rank = f"row_number() over (partition by _fl_id order by {order})"
                ranked = f"select r.*, {rank} as _fl_rank from ({rows}) r"
            if self._dialect.joins_need_indexes:
                ranked = f"select * from {self._table.scratch('paired', ranked, ['_fl_id'])}"
            self._sides[side] = ranked

    def changed_columns(self) -> dict[str, int]:
        columns = self._delta.columns
        tests = (self._dialect.differs(column, "o.", "n.") for column in columns)
        counts = ", ".join(f"sum(case when {test} then 1 else 0 end)" for test in tests)
        (found,) = self._table.session.fetch(f"select {counts} from {self._joined('o', 'n')}")
        return {c.name: int(rows) for c, rows in zip(columns, found, strict=True) if rows}

    def samples(self, changes: Changes, changed: Mapping[str, int]) -> Iterator[SampleRow]:
        delta = self._delta
        first = {*self._key, *(column for column in delta.columns if column.name in changed)}
        chosen = sorted(delta.columns, key=lambda column: column not in first)[:_MOST_SAMPLED]
        columns = [column for column in delta.columns if column in chosen]
        if changes.added and delta.incoming:
            for (new,) in self._sample(columns, self._alone("n", "o"), "n."):
                yield SampleRow(change="added", new=new)
        if changed:
            for old, new in self._sample(columns, self._joined("o", "n"), "o.", "n."):
                yield SampleRow(change="changed", old=old, new=new)
        if (changes.removed or changes.closed) and delta.outgoing:
            for (old,) in self._sample(columns, self._alone("o", "n"), "o."):
                yield SampleRow(change="removed", old=old)

    def _joined(self, side: str, other: str, join: str = "join") -> str:
        left, right = self._sides[side], self._sides[other]
        return f"({left}) {side} {join} ({right}) {other} on {self._paired}"

    def _alone(self, side: str, other: str) -> str:
        """The rows of one side that pair up with none of the other's."""
        if not self._paired:
            return f"({self._sides[side]}) {side}"
        return f"{self._joined(side, other, 'left join')} where {other}._fl_id is null"

    def _order(self, prefix: str) -> str:
        """By the first column that is cheap to sort, so that the same rows are shown each time."""
        columns = (*self._key, *self._delta.columns)
        sortable = [column for column in columns if column.type.kind in NUMBERS | MOMENTS]
        return self._dialect.names(sortable[:1], prefix)

    def _sample(self, columns: Sequence[Column], rows: str, *sides: str) -> Iterator[list[Values]]:
        names = [side + self._dialect.quote(column.name) for side in sides for column in columns]
        selected = ", ".join(f"{name} as c{place}" for place, name in enumerate(names))
        order = self._order(sides[0])
        select = f"select {selected} from {rows}" + f" order by {order}" * bool(order)
        select = self._dialect.limited(select, SAMPLE_ROWS)
        for row in self._table.session.sample(select, SAMPLE_ROWS).rows:
            values = map(shortened, row)
            yield [{column.name: next(values) for column in columns} for _ in sides]


class DiffStore:
    """One row for each table of a schema, with the diffs of its last load and of its last hold.

    They hold a few of the table's rows, so they stay in its schema, and out of the run log.
    """

    columns = (
        Column("id", ColumnType(Kind.TEXT, 32)),
        Column("last_load", TEXT),
        Column("held_load", TEXT),
    )

    def __init__(self, session: WarehouseSession, table: TableName, tag: Mapping[str, str]) -> None:
        self._session = session
        self.name = TableName(table.schema, f"{BOOKKEEPING_PREFIX}_diffs")
        self._id = hashlib.sha256(f"{table.name.lower()} {tag_text(tag)}".encode()).hexdigest()[:32]
        self._sql, self._own = session.qualified(self.name), f"where id = '{self._id}'"

    def exists(self) -> bool:
        return bool(self._session.locate(self.name).columns)

    def save(self, diff: Diff | None, *, is_held: bool) -> None:
        text = self._session.dialect.text(diff.model_dump_json() if diff else "")
        last, held = ("''", text) if is_held else (text, "''")
        sets = f"held_load = {held}" + f", last_load = {last}" * (not is_held)
        if not self._session.execute(f"update {self._sql} set {sets} {self._own}"):
            self._session.execute(
                f"insert into {self._sql} (id, last_load, held_load)"
                f" values ('{self._id}', {last}, {held})"
            )

    def read(self, *, is_held: bool) -> Diff | None:
        select = f"select {'held_load' if is_held else 'last_load'} from {self._sql} {self._own}"
        rows = self._session.fetch(select) if self.exists() else []
        return Diff.model_validate_json(rows[0][0]) if rows and rows[0][0] else None

    def forget(self) -> None:
        if self.exists():
            self._session.execute(f"delete from {self._sql} {self._own}")
