"""A SQL database as the warehouse."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from freshline.columns import Column
from freshline.databases import Database
from freshline.databases.database import is_far
from freshline.databases.dialect import WarehouseDialect
from freshline.databases.session import Sample
from freshline.databases.swapping import SwappingSession
from freshline.databases.warehouse_session import WarehouseSession
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.warehouse import whole
from freshline.warehouse.bookkeeping import BOOKKEEPING_TABLE, Bookkeeping, Entry, parse_table
from freshline.warehouse.contract import Target, Warehouse
from freshline.warehouse.records import TableRecord

if TYPE_CHECKING:
    import pyarrow as pa

    from freshline.config import Config
    from freshline.names import TableName
    from freshline.reporting import Reporter
    from freshline.warehouse.diffs import Diff, DiffStore
    from freshline.warehouse.target import SqlTarget
    from freshline.warehouse.views import Catalogue


def bookkeeping(session: WarehouseSession) -> Bookkeeping:
    if isinstance(session, SwappingSession):
        from freshline.warehouse.swap import SwapBookkeeping

        return SwapBookkeeping(session)
    return Bookkeeping(session)


class SqlWarehouse(Warehouse):
    def __init__(self, config: Config, database: Database) -> None:
        super().__init__(config)
        assert isinstance(database.dialect, WarehouseDialect)
        self.dialect, self.single_process = database.dialect, database.single_process
        self._database = database
        self._prepared: set[str | None] = set()
        self._preparing = threading.Lock()
        self._created: set[TableName] = set()
        self._creating = threading.Lock()
        self._is_far = False

    def close(self) -> None:
        self._database.close()

    def kept_open(self) -> AbstractContextManager[object]:
        return self._database.kept_open()

    def is_absent(self) -> bool:
        return self._database.is_absent()

    @contextlib.contextmanager
    def session(self, deadline: Deadline, *, write: bool = False) -> Iterator[WarehouseSession]:
        if not write and self.is_absent():
            raise FreshlineError(
                "The warehouse does not exist yet.", remedy="Create it with: freshline run"
            )
        with self._database.session(deadline, write=write) as session:
            assert isinstance(session, WarehouseSession)
            yield session

    def locked(
        self, table: str, holder: str, deadline: Deadline
    ) -> AbstractContextManager[WarehouseSession]:
        """A session in which no other run loads this step's table."""
        return self._locked(self.config.target(table), holder, deadline)

    @contextlib.contextmanager
    def _locked(
        self, name: TableName, holder: str, deadline: Deadline, tag: Mapping[str, str] | None = None
    ) -> Iterator[WarehouseSession]:
        """With a `tag`, even an empty one, the table's bookkeeping is about to be read."""
        with self.session(deadline, write=True) as session:
            with self._preparing:
                if name.schema not in self._prepared:
                    bookkeeping(session).prepare(name.schema, deadline)
                    self._prepared.add(name.schema)
            queries = []
            if tag is not None:
                queries = Bookkeeping(session).first_queries(Entry.of(name, tag, session))
            session.begin_load(session.resolve(name), holder, deadline, queries)
            yield session

    def target(
        self, table: str, deadline: Deadline, holder: str | None
    ) -> AbstractContextManager[Target]:
        name, settings = self.config.target(table), self.config.tables[table]
        return self.named(name, settings.tag, deadline, holder, quarantines=settings.quarantines)

    @contextlib.contextmanager
    def named(
        self,
        name: TableName,
        tag: Mapping[str, str],
        deadline: Deadline,
        holder: str | None,
        *,
        quarantines: bool = False,
    ) -> Iterator[SqlTarget]:
        """As `target`, for a table that no step need fill."""
        from freshline.warehouse.target import SqlTarget

        is_locked = holder is not None
        opened = (
            self.session(deadline) if holder is None else self._locked(name, holder, deadline, tag)
        )
        with opened as session:
            if isinstance(session, SwappingSession):
                from freshline.warehouse.swap import SwapTarget

                with contextlib.closing(SwapTarget(session, name, tag, is_locked=is_locked)) as own:
                    yield own
            else:
                books = Bookkeeping(session)
                target = SqlTarget(
                    session, books, name, tag, is_locked=is_locked, quarantines=quarantines
                )
                target.is_far = self._is_far
                yield target

    def create(self, name: TableName, columns: Sequence[Column], deadline: Deadline) -> str:
        """Create a table that has no record, unless it exists, and give its name as SQL."""
        with self._locked(name, "", deadline) as session:
            if not (stored := session.locate(name)).columns:
                session.create_table(stored, columns)
            session.commit()
            return session.qualified(name)

    def drop(self, name: TableName, deadline: Deadline) -> None:
        with self.session(deadline, write=True) as session:
            if session.locate(name).columns:
                session.execute_script(f"drop table {session.qualified(name)}")

    def keep_diff(
        self, table: str, diff: Diff | None, deadline: Deadline, *, is_held: bool
    ) -> None:
        with self.session(deadline, write=True) as session:
            store = self._diffs(session, table)
            # Without transactions, its writers have to take turns.
            if not isinstance(session, SwappingSession):
                # This fails until the table exists. Asking first would cost every load more.
                with contextlib.suppress(FreshlineError):
                    store.save(diff, is_held=is_held)
                    return
        storable = [Column(c.name, self.dialect.storable(c.type)) for c in store.columns]
        with self._creating:
            if store.name not in self._created:
                self.create(store.name, storable, deadline)
                self._created.add(store.name)
        if not isinstance(session, SwappingSession):
            with self.session(deadline, write=True) as session:
                self._diffs(session, table).save(diff, is_held=is_held)
            return
        with self._locked(store.name, "", deadline) as session:
            self._diffs(session, table).save(diff, is_held=is_held)
            session.commit()

    def kept_diff(self, table: str, deadline: Deadline, *, is_held: bool) -> Diff | None:
        with self.session(deadline) as session:
            return self._diffs(session, table).read(is_held=is_held)

    def _diffs(self, session: WarehouseSession, table: str) -> DiffStore:
        from freshline.warehouse.diffs import DiffStore

        return DiffStore(session, self.config.target(table), self.config.tables[table].tag)

    def require_rights(self, table: str, deadline: Deadline) -> None:
        with self.session(deadline) as session:
            session.require_rights(BOOKKEEPING_TABLE)
            session.require_rights(name := self.config.target(table))
            if self.config.tables[table].quarantines:
                session.require_rights(name.rejected)

    def records(self, deadline: Deadline | None = None) -> dict[str, TableRecord]:
        if self.is_absent():
            return {}
        with self.session(deadline or Deadline(self.config.timeout.total_seconds())) as session:
            books = bookkeeping(session)
            stored = books.records() if books.exists() else {}
            entries = {
                name: Entry.of(self.config.target(name), table.tag, session)
                for name, table in self.config.tables.items()
            }
        return {name: stored[entry] for name, entry in entries.items() if entry in stored}

    def leftovers(self, deadline: Deadline) -> list[TableName]:
        if self.is_absent():
            return []
        with self.session(deadline) as session:
            books, targets = bookkeeping(session), map(self.config.target, self.config.tables)
            spelled = {entry.table_name for entry in books.records()} if books.exists() else set()
            filled = {Entry.of(name, {}, session).table_name for name in targets}
            if not spelled - filled:
                return []
            from freshline.warehouse.journal import journal_name

            return [
                name
                for table in (parse_table(text, session) for text in sorted(spelled - filled))
                for name in (table, table.rejected, journal_name(table))
                if Entry.of(name, {}, session).table_name not in filled
                and session.locate(name).columns
            ]

    def profile(self, table: str, deadline: Deadline) -> str:
        with self.session(deadline) as session:
            entry = Entry.of(self.config.target(table), self.config.tables[table].tag, session)
            return books.statistics(entry)[1] if (books := bookkeeping(session)).exists() else ""

    def connections_if_far(self, deadline: Deadline) -> int:
        if self._database.url.is_file:
            return 0
        with self.session(deadline) as session:
            self._is_far = is_far(session)
            return session.spare_connections() if self._is_far else 0

    def size(self, deadline: Deadline | None = None) -> int:
        if self.is_absent():
            return 0
        with self.session(deadline or Deadline(self.config.timeout.total_seconds())) as session:
            return session.size()

    @contextlib.contextmanager
    def query(self, sql: str, deadline: Deadline) -> Iterator[pa.RecordBatchReader]:
        with self.session(deadline) as session:
            session.begin_snapshot([sql])
            with session.query(sql) as reader:
                yield reader

    @contextlib.contextmanager
    def tables(
        self, steps: Sequence[str], deadline: Deadline, reporter: Reporter
    ) -> Iterator[whole.Reader]:
        with self.session(deadline) as session:
            queries = {step: self.own_rows(step) for step in steps}
            with whole.in_one_snapshot(session, queries, reporter) as read:
                yield read

    def execute(self, sql: str, deadline: Deadline) -> None:
        with self.session(deadline, write=True) as session:
            session.execute_script(sql)

    def sample(self, sql: str, limit: int, deadline: Deadline) -> Sample:
        with self.session(deadline) as session:
            return session.sample(sql, limit)

    def catalogue(self, queries: Iterable[str], deadline: Deadline) -> Catalogue:
        from freshline.warehouse.views import read_catalogue

        if self.is_absent():
            return super().catalogue(queries, deadline)
        with self.session(deadline) as session:
            return read_catalogue(self.config, session, queries)
