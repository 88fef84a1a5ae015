"""One connection to PostgreSQL, for all that a source needs."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import psycopg
from psycopg.pq import TransactionStatus

from freshline.columns import Column, Kind
from freshline.databases.database import is_far
from freshline.databases.overlap import at_once, read_ahead
from freshline.databases.postgres import (
    hashing,
    parts,
    undecodable,
)
from freshline.databases.postgres.catalogue import Catalogue
from freshline.databases.postgres.connection import Connection
from freshline.databases.postgres.copy import copy_out
from freshline.databases.postgres.dialect import MONEY, PostgresDialect, same_values
from freshline.databases.postgres.numerics import narrow
from freshline.databases.postgres.snapshot import Snapshot
from freshline.databases.session import (
    CatalogueEntry,
    Reads,
    Relation,
    Session,
    Spares,
)
from freshline.names import TableName

if TYPE_CHECKING:
    import pyarrow as pa

    from freshline.reporting import Reporter

# Small enough that both servers stay busy on their sockets' buffers, with no thread between.
_RAW_CHUNK_BYTES = 2**17
# Parsing is fastest while a chunk fits the processor's cache.
_CSV_CHUNK_BYTES = 2**20


class ReadingSession(Session):
    dialect: PostgresDialect = PostgresDialect()
    raw_format = "postgres binary copy"

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._driver, self._run = connection.driver, connection.run
        self.dialect = PostgresDialect(self._driver.info.parameter_status("server_encoding"))
        self._catalogue = Catalogue(connection)
        self._reusable = True
        self._snapshot: Snapshot | None = None
        self._spread: tuple[list[str], list[parts.Borrow]] = ([], [])

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        rows = self._run(sql).fetchall()
        if self._snapshot:
            self._snapshot.confirm()
        return rows

    def reset(self) -> bool:
        self._snapshot, self._spread = None, ([], [])
        try:
            self._connection.rollback()
        except psycopg.Error:
            return False
        return self._reusable

    def begin_snapshot(self, reads: Sequence[str] = ()) -> None:
        self._snapshot = Snapshot(self._connection)
        self._snapshot.begin(reads)

    def share_snapshot(self, reads: Mapping[str, Reads], others: Iterator[Self]) -> list[Self]:
        self._snapshot = first = Snapshot(self._connection)
        room = first.export(reads, self._catalogue.relations)
        joining = list(itertools.islice(others, room))
        for other in joining:
            other._snapshot = Snapshot(other._connection)
        joined = at_once(lambda other: other._snapshot and other._snapshot.join(first), joining)
        return [self, *itertools.compress(joining, joined)]

    def rewind(self) -> bool:
        self._spread = ([], [])
        return bool(self._snapshot and self._snapshot.rewind())

    def expect_plain_read(self, relation: Relation) -> None:
        if self._snapshot:
            self._snapshot.expect_only(relation)

    def spread_next_read(self, relation: Relation, spares: Spares) -> None:
        if not ((first := self._snapshot) and relation.row_version and is_far(self)):
            return

        @contextlib.contextmanager
        def borrow() -> Iterator[Connection | None]:
            with spares.borrow() as other:
                assert isinstance(other, ReadingSession | None)
                if other and not other._snapshot:
                    Snapshot(other._connection).assist(first, relation)
                yield other._connection if other else None

        first.allow_assistance()
        self._spread = parts.page_ranges(self._connection, relation.sql), [borrow] * spares.most

    def interrupt(self) -> None:
        self._reusable = False
        self._driver.cancel_safe(timeout=5)

    def close(self) -> None:
        if self._driver.info.transaction_status == TransactionStatus.ACTIVE:
            with contextlib.suppress(psycopg.Error):
                self.interrupt()
        self._driver.close()

    def catalogue(self) -> list[CatalogueEntry]:
        return self._catalogue.entries()

    def relation(self, name: TableName) -> Relation | None:
        return self.relations([name])[0]

    def relations(self, names: Sequence[TableName]) -> list[Relation | None]:
        spelled = list(map(self.dialect.table, names))
        known = self._snapshot.relations if self._snapshot else {}
        if unknown := list(set(spelled) - known.keys()):
            known = known | self._catalogue.relations(unknown)
        return list(map(known.get, spelled))

    def rising_columns(self, relation: Relation) -> list[str]:
        if not relation.row_version:
            return []
        known = self._snapshot.rising if self._snapshot else {}
        if relation.sql not in known:
            others = self._snapshot.relations.keys() - known.keys() if self._snapshot else ()
            known |= self._catalogue.rising_columns(list({relation.sql, *others}))
        return known[relation.sql]

    def describe(self, rows: str) -> list[Column]:
        result = self._run(f"select * from {rows} limit 0").pgresult
        assert result
        return self._catalogue.typed(
            ((result.fname(i) or b"").decode(), result.ftype(i), result.fmod(i))
            for i in range(result.nfields)
        )

    def narrow(self, rows: str, columns: Sequence[Column]) -> list[Column]:
        return narrow(self, rows, columns)

    def row_hash(self, columns: Sequence[Column]) -> str:
        return hashing.row_hash(columns, self._driver.info.server_version)

    def totals_by(self, number: str, row_hash: str, rows: str) -> str:
        # The planner expects a group for each value of the column, and so would sort every row.
        # Of a union it has no statistics, and expects few.
        nothing = "select 0::bigint, 0::bigint from pg_catalog.pg_am where false"
        return super().totals_by(
            "n", "h", f"(select {number} as n, {row_hash} as h from {rows} union all {nothing}) r"
        )

    def _selected(self, column: Column) -> str:
        name = self.dialect.quote(column.name)
        return f"{name}::numeric" if column.type.native == MONEY else name

    def _as_csv(self, column: Column) -> str:
        in_utc = self._driver.info.parameter_status("TimeZone") in ("UTC", "Etc/UTC", "GMT")
        if column.type.kind is Kind.TIMESTAMPTZ and not in_utc:
            return self.dialect.as_text(self._selected(column), column.type)
        return self._selected(column)

    def read(
        self, rows: str, columns: Sequence[Column], reporter: Reporter | None = None
    ) -> Generator[pa.RecordBatch]:
        return self._batches(rows, columns, columns)

    def _batches(
        self, rows: str, columns: Sequence[Column], parsed_as: Sequence[Column]
    ) -> Generator[pa.RecordBatch]:
        from freshline.databases.postgres.csv import parse

        chunks = self._copy_out(map(self._as_csv, columns), rows, columns, "csv")

        def parsed() -> Generator[pa.RecordBatch]:
            with contextlib.closing(read_ahead(chunks, 4, size=lambda c: len(c[0]))) as ahead:
                for chunk, count in ahead:
                    yield parse(chunk, count, parsed_as)

        # Receiving, parsing and the caller's writing each have a thread.
        return read_ahead(parsed(), 16, size=lambda batch: batch.get_total_buffer_size())

    def _copy_out(
        self, values: Iterable[str], rows: str, columns: Sequence[Column], form: str
    ) -> Generator[tuple[Any, int]]:
        select, is_binary = f"select {', '.join(values)} from {rows}", form == "binary"
        size = _RAW_CHUNK_BYTES if is_binary else _CSV_CHUNK_BYTES

        def read(connection: Connection, part: str = "") -> parts.Chunks:
            sql = f"copy ({select}{part and f' and {part}'}) to stdout (format {form})"
            with connection.message([sql]) as (text, _):
                yield from copy_out(connection.driver, text, size, framing=int(is_binary))

        (ranges, spares), self._spread = self._spread, ([], [])
        with undecodable.named(self._connection, rows, columns, self.rewind):
            if ranges:
                yield from parts.read_parts(
                    ranges, read, self._connection, spares, is_binary=is_binary
                )
            else:
                yield from read(self._connection)
        if self._snapshot:
            self._snapshot.confirm()

    def read_raw(
        self, rows: str, columns: Sequence[Column], into: Sequence[Column]
    ) -> Generator[tuple[bytes, int]] | None:
        # The binary format carries no types, so each value must be of exactly the column's own.
        selected = []
        for column, stored in zip(columns, into, strict=True):
            if not same_values(column.type, stored.type):
                return None
            selected.append(f"{self._selected(column)}::{self.dialect.declare(stored.type)}")
        return self._copy_out(selected, rows, columns, "binary")

    def hashes_as_it_reads(self, relation: Relation) -> bool:
        return not relation.row_version

    def read_hashed(
        self, rows: str, columns: Sequence[Column], numbers: Sequence[str], reporter: Reporter
    ) -> Generator[tuple[pa.RecordBatch, list[pa.Array]]]:
        from freshline.databases.postgres import hashed

        rows, added = hashed.leading(rows, columns, [self.row_hash(columns), *numbers])
        self._connection.later(hashed.IN_PARALLEL)
        with contextlib.closing(self.read(rows, [*added, *columns])) as batches:
            for batch in batches:
                yield (
                    batch.select(range(len(added), batch.num_columns)),
                    batch.columns[: len(added)],
                )

    def read_raw_hashed(
        self, rows: str, columns: Sequence[Column], numbers: Sequence[str], into: Sequence[Column]
    ) -> Generator[tuple[bytes, list[pa.Array]]] | None:
        from freshline.databases.postgres import hashed

        marked = hashed.MarkedRows([self.row_hash(columns), *numbers], len(columns))
        rows, added = hashed.leading(rows, columns, marked.selected)
        if not (chunks := self.read_raw(rows, [*added, *columns], [*added, *into])):
            return None
        self._connection.later(hashed.IN_PARALLEL)
        return marked.split(chunks)
