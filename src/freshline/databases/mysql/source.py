"""One connection to MySQL or MariaDB, for all that a source needs."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from freshline.columns import TEXT, Column, ColumnType, Kind, fitted_decimal
from freshline.databases.mysql import catalogue, snapshot
from freshline.databases.mysql.connection import Connection
from freshline.databases.mysql.dialect import MySqlDialect
from freshline.databases.mysql.types import (
    is_instant,
    result_columns,
)
from freshline.databases.overlap import at_once
from freshline.databases.session import (
    CatalogueEntry,
    Reads,
    Relation,
    Session,
)
from freshline.errors import FreshlineError
from freshline.names import TableName

if TYPE_CHECKING:
    import pyarrow as pa

    from freshline.reporting import Reporter


class SourceSession(Session):
    dialect: MySqlDialect = MySqlDialect()

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.dialect = connection.dialect
        self._declared: dict[str, list[Column]] = {}
        self._reusable = True
        self._is_in_snapshot = False

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self._connection.fetch(sql)

    def reset(self) -> bool:
        self._declared.clear()
        self._connection.answers.clear()
        self.has_snapshots = True
        try:
            if self._is_in_snapshot:
                self._connection.execute("rollback")
        except FreshlineError:
            return False
        self._is_in_snapshot = False
        return self._reusable

    def close(self) -> None:
        self._connection.close()

    def begin_snapshot(self, reads: Sequence[str] = ()) -> None:
        self._is_in_snapshot = True
        snapshot.begin(self._connection, reads)

    def share_snapshot(self, reads: Mapping[str, Reads], others: Iterator[Self]) -> list[Self]:
        queries, sessions = snapshot.sound_queries(self._connection, reads), [self]
        with contextlib.closing(snapshot.WriteLock(self._connection, reads)) as lock:
            # First as a trial, so that no writer waits while the others connect.
            if lock.take():
                lock.release()
                sessions += others
            is_locked = len(sessions) > 1 and lock.take()
            sessions = sessions if is_locked else [self]
            # Side by side, since the source's writers are waiting.
            at_once(lambda session: session._join(queries, is_locked=is_locked), sessions)
            if is_locked:
                lock.release()
        return sessions

    def _join(self, queries: Sequence[str], *, is_locked: bool) -> None:
        self._is_in_snapshot = True
        snapshot.begin_shared(self._connection, queries, at_once=is_locked)

    def rewind(self) -> bool:
        self._declared.clear()
        self.has_snapshots = True
        return snapshot.is_intact(self._connection)

    def interrupt(self) -> None:
        self._reusable = False
        self._connection.interrupt()

    def catalogue(self) -> list[CatalogueEntry]:
        return catalogue.entries(self._connection)

    def relation(self, name: TableName) -> Relation | None:
        if not (name.schema or self._connection.url.database):
            return None
        sql = self.dialect.table(name)
        self._connection.prefetch(self._relation_queries(name))
        if not (columns := catalogue.columns(self._connection, sql, writable=False)):
            return None
        self._declared[sql] = columns
        engine = catalogue.engine(self._connection, self._located(name))
        self.has_snapshots = engine in ("", *catalogue.TRANSACTIONAL)
        return Relation(sql, catalogue.primary_key(self._connection, sql))

    def relations(self, names: Sequence[TableName]) -> list[Relation | None]:
        self._connection.prefetch(query for name in names for query in self._relation_queries(name))
        return super().relations(names)

    def _relation_queries(self, name: TableName) -> list[str]:
        sql, engine = self.dialect.table(name), catalogue.engine_query(self._located(name))
        return [catalogue.columns_query(sql), engine, catalogue.keys_query(sql)]

    def _located(self, name: TableName) -> TableName:
        return TableName(name.schema or self._connection.url.database, name.name)

    def _columns_of(self, rows: str) -> list[Column]:
        # A result does not tell MariaDB's UUID from text, as the catalogue does.
        return self._declared.get(rows) or result_columns(
            self._connection.result(f"select * from {rows} limit 0").fields
        )

    def describe(self, rows: str) -> list[Column]:
        columns = self._columns_of(rows)
        if not self._connection.is_mariadb and any(is_instant(c.type) for c in columns):
            # Through a view or query that it has merged, MySQL gives UNIX_TIMESTAMP the local time.
            self._connection.execute("set optimizer_switch = 'derived_merge=off'")
            self._reusable = False
        return columns

    def actual_types(
        self, rows: str, columns: Sequence[Column], preferred: Mapping[str, ColumnType]
    ) -> list[Column]:
        """A TIME may be a length of time, of up to 838 hours either way."""
        if not (times := [column for column in columns if column.type.kind is Kind.TIME]):
            return list(columns)
        names = (self.dialect.quote(column.name) for column in times)
        tests = ", ".join(f"max({name} < '00:00:00' or {name} >= '24:00:00')" for name in names)
        outside = self.fetch(f"select {tests} from {rows}")[0]
        lengths = {
            column: Column(column.name, ColumnType(Kind.INTERVAL, native=column.type.native))
            for column, found in zip(times, outside, strict=True)
            if found or preferred.get(column.name, TEXT).kind is Kind.INTERVAL
        }
        return [lengths.get(column, column) for column in columns]

    def narrow(self, rows: str, columns: Sequence[Column]) -> list[Column]:
        measures = ", ".join(
            f"cast(max(abs({name})) as char),"
            f" max(length(trim(trailing '0' from substring_index({name}, '.', -1))))"
            for name in (self.dialect.quote(column.name) for column in columns)
        )
        found = self.fetch(f"select {measures} from {rows}")[0]
        return [
            Column(
                c.name, fitted_decimal(largest, c.type.scale, significant if c.type.scale else 0)
            )
            for c, largest, significant in zip(columns, found[::2], found[1::2], strict=True)
        ]

    def row_hash(self, columns: Sequence[Column]) -> str:
        return f"cast(conv({self.dialect.hash_digits(columns)}, 16, 10) as unsigned)"

    def read(
        self, rows: str, columns: Sequence[Column], reporter: Reporter
    ) -> Generator[pa.RecordBatch]:
        from freshline.databases.mysql import reading

        return reading.read(self._connection, rows, columns, reporter)

    def hashes_as_it_reads(self, relation: Relation) -> bool:
        # Without a snapshot, only a second look can tell that a read came at a bad moment.
        return self.has_snapshots

    def read_hashed(
        self, rows: str, columns: Sequence[Column], numbers: Sequence[str], reporter: Reporter
    ) -> Generator[tuple[pa.RecordBatch, list[pa.Array]]]:
        from freshline.databases.mysql import reading

        return reading.read_hashed(self._connection, rows, columns, numbers, reporter)
