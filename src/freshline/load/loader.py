"""The loads of one run, which share their connections."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from freshline.config.references import tables_read
from freshline.databases import Database, open_database
from freshline.databases.session import MemoryRaised
from freshline.load.preview import preview
from freshline.load.table_load import TableLoad
from freshline.load.verify import Verification, verify
from freshline.source.from_database import DatabaseOrigin
from freshline.source.from_warehouse import WarehouseOrigin
from freshline.source.snapshot import WrongGuess
from freshline.warehouse import Warehouse, access_to
from freshline.warehouse.bookkeeping import Bookkeeping, Feed

if TYPE_CHECKING:
    from freshline.config import Config
    from freshline.config.jobs import Login
    from freshline.databases.session import WarehouseSession
    from freshline.load.request import LoadRequest, LoadResult
    from freshline.source.snapshot import Origin

T = TypeVar("T")


class Loader:
    """Safe to share between threads. Whenever a method raises, the table is as it was."""

    def __init__(
        self, config: Config, warehouse: Warehouse, logins: Mapping[str, Login] | None = None
    ) -> None:
        self._config = config
        self._warehouse = warehouse
        self._logins = logins or {}
        self._sources: dict[str, Database] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for database in self._sources.values():
            database.close()

    def load(self, request: LoadRequest) -> LoadResult:
        try:
            return self._load(request, may_guess=True)
        except WrongGuess as wrong:
            request.reporter.log(f"{wrong} Starting again.")
        return self._load(request, may_guess=False)

    def _load(self, request: LoadRequest, *, may_guess: bool) -> LoadResult:
        def load(session: WarehouseSession) -> LoadResult:
            origin = self._origin(request, session, may_guess=may_guess)
            return TableLoad(self._config, request, session, origin).run()

        return self._locked(request, load)

    def preview(self, request: LoadRequest) -> list[str]:
        """What a load would do, in lines for a person. Writes nothing."""
        if self._warehouse.is_absent():
            derived = self._config.tables[request.table].is_derived
            origin = None if derived else self._outside_origin(request)
            return preview(self._config, request, origin, None, self._warehouse.dialect)
        with self._warehouse.session(request.deadline) as session:
            origin = self._origin(request, session)
            return preview(self._config, request, origin, session, session.dialect)

    def verify(self, request: LoadRequest, limit: int = 20) -> Verification:
        """Compare every row of the source with the warehouse. Changes nothing."""

        def compare(session: WarehouseSession) -> Verification:
            return verify(self._config, request, self._origin(request, session), session, limit)

        return self._locked(request, compare)

    def _locked(self, request: LoadRequest, work: Callable[[WarehouseSession], T]) -> T:
        table, holder, deadline = request.table, request.holder, request.deadline
        while True:
            try:
                with self._warehouse.locked(table, holder, deadline) as session:
                    return work(session)
            except MemoryRaised as raised:
                request.reporter.log(f"{raised} Starting again.")

    def _origin(
        self, request: LoadRequest, session: WarehouseSession, *, may_guess: bool = False
    ) -> Origin:
        table = self._config.tables[request.table]
        if not table.is_derived:
            return self._outside_origin(request, may_guess=may_guess)
        return WarehouseOrigin(session, table, self._versions_read(request.table, session))

    def _outside_origin(self, request: LoadRequest, *, may_guess: bool = False) -> Origin:
        table = self._config.tables[request.table]
        if not table.source:
            from freshline.source.from_files import FileOrigin

            return FileOrigin(
                table, self._config.folder, request.deadline, request.reporter, may_guess=may_guess
            )
        database = self._source(table.source)
        url = database.url
        path, folder = Path(url.database), self._config.folder
        in_project = url.is_file and path.is_relative_to(folder)
        place = path.relative_to(folder).as_posix() if in_project else str(url)
        return DatabaseOrigin(database, table, request.deadline, place)

    def _source(self, name: str) -> Database:
        with self._lock:
            if name not in self._sources:
                url = self._config.sources[name].url
                if login := self._logins.get(name):
                    url = url.with_login(login.user, login.password.get_secret_value())
                access = access_to(f"the source {name}", self._config)
                self._sources[name] = open_database(url, access)
            return self._sources[name]

    def _versions_read(self, step: str, session: WarehouseSession) -> dict[str, str] | None:
        """The versions of a derived table's needs, or None if more than those can change it."""
        config, books = self._config, Bookkeeping(session)
        needs = config.needs[step]
        if None in tables_read(config, config.tables[step].sql or "") or not books.exists():
            return None
        if any(need in config.actions for need in needs):
            return None
        records = books.records()
        found = {need: records.get(Feed.of(config, need, session)) for need in needs}
        versions = {need: record.version for need, record in found.items() if record}
        return versions if len(versions) == len(needs) else None
