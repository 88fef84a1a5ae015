"""The warehouse table that holds each loaded table's record and range summaries."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from freshline.columns import INTEGER, TEXT, Column, ColumnType, Kind
from freshline.errors import FreshlineError
from freshline.names import BOOKKEEPING_PREFIX, TableName
from freshline.warehouse.records import TableRecord, parse_record, tag_text

if TYPE_CHECKING:
    from freshline.databases.warehouse_session import WarehouseSession
    from freshline.deadline import Deadline

FORMAT_VERSION = 2

BOOKKEEPING_TABLE = TableName(None, f"{BOOKKEEPING_PREFIX}_tables")
_COLUMNS = (
    Column("feed_id", ColumnType(Kind.TEXT, 32)),
    Column("table_name", TEXT),
    Column("tag", TEXT),
    Column("format_version", INTEGER),
    Column("record", TEXT),
    Column("summary", TEXT),
)


class Entry(NamedTuple):
    """The rows that one table step owns: a whole table, or those with its tag.

    It is named for the table and not the step, so renaming a step loses nothing.
    """

    table_name: str
    tag: str

    @classmethod
    def of(cls, name: TableName, tag: Mapping[str, str], session: WarehouseSession) -> Entry:
        name = session.resolve(name)
        # Without the default schema, so that a copy of the warehouse under another name is whole.
        if name.schema == session.resolve(BOOKKEEPING_TABLE).schema:
            name = TableName(None, name.name)
        return cls(session.dialect.table(name), tag_text(tag))

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(self).encode()).hexdigest()[:32]


def parse_table(spelled: str, session: WarehouseSession) -> TableName:
    """The table that an entry's `table_name` stands for."""
    import sqlglot

    table = sqlglot.to_table(spelled, dialect=session.dialect.name)
    return TableName(table.db or None, table.name)


def readable(table_name: str, record: str, version: int) -> TableRecord:
    if version > FORMAT_VERSION:
        raise FreshlineError(
            f"A newer freshline loaded {table_name}: its bookkeeping has format {version}.",
            remedy="Upgrade freshline on this machine.",
        )
    return parse_record(record, version)


class Bookkeeping:
    tables: ClassVar[Mapping[TableName, Sequence[Column]]] = {BOOKKEEPING_TABLE: _COLUMNS}
    """In the order in which they are created. The first column is each one's key."""

    def __init__(self, session: WarehouseSession) -> None:
        self._session = session
        self._text = session.dialect.text
        self._table = session.qualified(BOOKKEEPING_TABLE)

    def exists(self) -> bool:
        return bool(self._session.locate(BOOKKEEPING_TABLE).columns)

    def prepare(self, schema: str | None, deadline: Deadline) -> None:
        """Create the bookkeeping and a table's schema, in a transaction of their own."""
        session = self._session
        if not schema and all(session.locate(name).columns for name in self.tables):
            return
        own = session.resolve(BOOKKEEPING_TABLE)
        session.begin_locked(own, "", deadline)
        for name, wanted in self.tables.items():
            if not (stored := session.locate(name)).columns:
                session.create_schema(own.schema or "")
                columns = [Column(c.name, session.dialect.storable(c.type)) for c in wanted]
                session.create_keyed_table(stored, columns)
        if schema:
            session.create_schema(schema)
        session.commit()

    def records(self, table_name: str | None = None) -> dict[Entry, TableRecord]:
        """Every entry's record, or those of one table's entries."""
        rows = self._session.fetch(self._records_query(table_name))
        return {
            Entry(name, tag): readable(name, text, version) for name, tag, version, text in rows
        }

    def summary(self, entry: Entry) -> str:
        rows = self._session.fetch(self._summary_query(entry))
        return str(rows[0][0]) if rows else ""

    def statistics(self, entry: Entry) -> tuple[str, str]:
        """The two lines of the summary: the source's checksums, and the monitors' profile."""
        checksums, _, profile = self.summary(entry).partition("\n")
        return checksums, profile

    def save(self, entry: Entry, record: TableRecord, summary: str | None) -> None:
        """A `summary` of None keeps the stored one."""
        values = {"record": self._text(record.model_dump_json()), "format_version": FORMAT_VERSION}
        if summary is not None:
            values["summary"] = self._text(summary)
        sets = ", ".join(f"{name} = {value}" for name, value in values.items())
        if not self._session.execute(f"update {self._table} set {sets} where {self._is(entry)}"):
            first = {"feed_id": entry.id, **entry._asdict(), "summary": ""}
            values = {name: self._text(text) for name, text in first.items()} | values
            self._session.execute(
                f"insert into {self._table} ({', '.join(values)})"
                f" values ({', '.join(map(str, values.values()))})"
            )

    def forget(self, entry: Entry) -> None:
        self._session.execute(f"delete from {self._table} where {self._is(entry)}")

    def first_queries(self, entry: Entry) -> list[str]:
        """What a load asks here once it has its lock."""
        return [self._records_query(entry.table_name), self._summary_query(entry)]

    def _records_query(self, table_name: str | None) -> str:
        select = f"select table_name, tag, format_version, record from {self._table}"
        return select + self._of_table(table_name)

    def _summary_query(self, entry: Entry) -> str:
        return f"select summary from {self._table} where {self._is(entry)}"

    def _of_table(self, table_name: str | None) -> str:
        return f" where table_name = {self._text(table_name)}" if table_name else ""

    def _is(self, entry: Entry) -> str:
        return f"feed_id = '{entry.id}'"
