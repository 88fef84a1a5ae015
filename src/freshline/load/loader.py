"""The loads of one run, which share their connections."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar

from freshline.config.modes import VALID_TO
from freshline.config.needs import reached
from freshline.config.references import tables_read
from freshline.databases import Database, open_database
from freshline.errors import FreshlineError, StartAgain
from freshline.load.diff import read_diff
from freshline.load.goal import Goal, with_references
from freshline.load.load import load_table
from freshline.load.masking import MaskKey, find_key
from freshline.load.request import LoadHeld
from freshline.registry import SOURCES
from freshline.source.contract import Source, SourceContext
from freshline.source.database import DatabaseSource, WarehouseQuery, look_up, with_few_rows
from freshline.source.filters import IsNull
from freshline.source.redaction import RedactingReporter, redacted_errors
from freshline.source.shared import SharedSnapshot
from freshline.warehouse import Warehouse, access_to
from freshline.warehouse.contract import TableState, Target
from freshline.warehouse.records import tag_text
from freshline.wording import listing

if TYPE_CHECKING:
    from freshline.config import Config
    from freshline.config.jobs import Login
    from freshline.deadline import Deadline
    from freshline.load.request import LoadRequest, LoadResult
    from freshline.load.verify import Verification
    from freshline.warehouse.diffs import Diff

T = TypeVar("T")


class Loader:
    """Safe to share between threads. Whenever a method raises, the table is as it was."""

    def __init__(
        self, config: Config, warehouse: Warehouse, logins: Mapping[str, Login] | None = None
    ) -> None:
        self._config = config
        self._warehouse = warehouse
        self._logins = logins or {}
        self._databases: dict[str, Database] = {}
        self._shared: dict[str, SharedSnapshot | None] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for shared in filter(None, set(self._shared.values())):
            shared.close()
        for database in self._databases.values():
            database.close()

    def leave_snapshot(self, table: str, why: str = "") -> None:
        """Keep no snapshot for the table. If it is read after all, a warning says `why`."""
        with self._lock:
            shared = self._shared.get(table)
        if shared:
            shared.leave(table, why)

    def small_tables(self, steps: Sequence[str], deadline: Deadline) -> list[str]:
        """Those that their source's statistics show to have few rows."""
        tables, small = self._config.tables, []
        for source in {tables[step].source or "" for step in steps}:
            if issubclass(
                SOURCES.load(self._config.source_url(source, self._logins).engine), Database
            ):
                own = {step: tables[step] for step in steps if tables[step].source == source}
                with self._database(source).session(deadline) as session:
                    small += with_few_rows(own, session)
        return small

    def load(self, request: LoadRequest) -> LoadResult:
        try:
            result = self._on_target(request, request.holder, load_table)
        except LoadHeld as held:
            self._keep(request, held.diff, is_held=True)
            raise
        if result.diff:
            self._keep(request, result.diff, is_held=False)
        return result

    def undo(self, request: LoadRequest, version: str | None = None) -> LoadResult:
        """Take back the table's last load, unless its rows are no longer of this `version`."""
        from freshline.load.undo import undo_load

        def attempt() -> LoadResult:
            with self._target(request, request.holder) as target:
                return undo_load(self._config, request, target, version)

        result = starting_again(attempt, request)
        self._keep(request, result.diff, is_held=False)
        return result

    def diff(self, request: LoadRequest, *, is_held: bool) -> Diff:
        """What the table's held load would change, or what its last load did."""
        kept = self._warehouse.kept_diff(request.table, request.deadline, is_held=is_held)
        with self._target(request, None) as target:
            return read_diff(self._config, request.table, target, kept, is_held=is_held)

    def _keep(self, request: LoadRequest, diff: Diff | None, *, is_held: bool) -> None:
        """The outcome is settled by now, and nothing here may change it."""
        try:
            self._warehouse.keep_diff(request.table, diff, request.deadline, is_held=is_held)
        except FreshlineError as error:
            request.reporter.log(f"The details for `freshline diff` were not kept. {error.message}")

    def verify(self, request: LoadRequest, limit: int = 20) -> Verification:
        """Compare every row of the source with the warehouse. Changes nothing."""
        from freshline.load.verify import verify

        return self._on_target(request, request.holder, partial(verify, limit=limit))

    def preview(self, request: LoadRequest) -> list[str]:
        """What a load would do, in lines for a person. Writes nothing."""
        from freshline.load.preview import heading, preview

        config, name, warehouse = self._config, request.table, self._warehouse
        new_table = TableState(config.target(name))
        needs = [need for need in config.needs[name] if need in config.tables]
        is_derived = config.tables[name].is_derived
        if is_derived and needs and not warehouse.is_absent():
            loaded = warehouse.records()
            needs = [need for need in needs if need not in loaded]
        if is_derived and (needs or warehouse.is_absent()):
            return [
                heading(config.tables[name], new_table, WarehouseQuery.description),
                f"It can be built after the first load of {listing(needs) or 'the warehouse'}.",
            ]
        if not warehouse.is_absent():
            warehouse.require_rights(name, request.deadline)
            return self._on_target(request, None, partial(preview, dialect=warehouse.dialect))

        def attempt() -> list[str]:
            key = find_key(config, request, None, may_make=False)
            with contextlib.closing(self._source(request, key, new_table)) as source:
                goal = self._goal(request, new_table, source, key)
                return preview(goal, source, None, warehouse.dialect)

        with redacted_errors(config.tables[name]):
            return starting_again(attempt, request)

    def source(self, request: LoadRequest) -> Source:
        """A table's source, to look at. Its masks are not those of a load."""
        key = find_key(self._config, request, None, may_make=False)
        return self._source(request, key, TableState(self._config.target(request.table)))

    @contextlib.contextmanager
    def _target(self, request: LoadRequest, holder: str | None) -> Iterator[Target]:
        with self._warehouse.target(request.table, request.deadline, holder) as target:
            keeps_versions = self._config.tables[request.table].policy.keeps_versions
            target.current = [IsNull(VALID_TO)] if keeps_versions else []
            yield target

    def _on_target(
        self, request: LoadRequest, holder: str | None, work: Callable[[Goal, Source, Target], T]
    ) -> T:
        table = self._config.tables[request.table]
        # Before the transaction, so that the rows that it sees are never older than these.
        versions = self._versions_read(request) if table.is_derived else None
        masks = self._masks_upstream(request) if table.is_derived else []

        def attempt() -> T:
            with self._target(request, holder) as target:
                key = find_key(self._config, request, target, may_make=work is load_table)
                if table.is_derived:
                    source = target.query_source(self._context(request, key), versions)
                else:
                    source = self._source(request, key, target.state)
                with contextlib.closing(source):
                    goal = self._goal(request, target.state, source, key)
                    return work(replace(goal, masks_upstream=masks), source, target)

        with redacted_errors(table):
            return starting_again(attempt, request)

    def _goal(self, request: LoadRequest, state: TableState, source: Source, key: MaskKey) -> Goal:
        table = self._config.tables[request.table]
        tags = {tag_text(other.tag) for other in self._config.tables.values()}
        monitor = self._config.monitor_of(request.table)
        known = source.identity, source.versions, source.has_checksums
        masking = key.id, key.secret, key.finding
        goal = Goal(table, state, request, self._config.zone, *known, tags, *masking, monitor)
        return with_references(goal, self._config)

    def _context(self, request: LoadRequest, key: MaskKey) -> SourceContext:
        table = self._config.tables[request.table]
        folder, reporter = self._config.folder, RedactingReporter(request.reporter, table)
        return SourceContext(table, folder, request.deadline, reporter, mask_key=key.secret)

    def _source(self, request: LoadRequest, key: MaskKey, state: TableState) -> Source:
        context = replace(
            self._context(request, key),
            name=request.table,
            services=self._config.services,
            memory=state.record.memory if state.record else {},
        )
        if name := context.table.source:
            context = replace(context, url=self._config.source_url(name, self._logins))
        kind: type = SOURCES.load(context.kind)
        if name and issubclass(kind, Database):
            database = self._database(name)
            shared = self._shared_snapshot(request, name, database)
            spares = self._config.sources[name].parallel - 1
            return DatabaseSource(context, database, shared, spares, request.spare_permit)
        if not issubclass(kind, Source):
            raise FreshlineError(f"The source '{context.kind}' does not extend BatchSource.")
        with SOURCES.blamed(context.kind):
            return kind(context)

    def _database(self, name: str) -> Database:
        with self._lock:
            if name not in self._databases:
                access = access_to(f"the source {name}", self._config)
                self._databases[name] = open_database(
                    self._config.source_url(name, self._logins), access
                )
            return self._databases[name]

    def _shared_snapshot(
        self, request: LoadRequest, source: str, database: Database
    ) -> SharedSnapshot | None:
        """The first of a source's tables to start decides which share its snapshot."""
        config = self._config
        with self._lock:
            if request.table not in self._shared:
                tables = [name for name in request.companions() if name not in self._shared]
                find = partial(look_up, config.tables, database)
                size = min(config.parallel, config.sources[source].parallel)
                shared = SharedSnapshot(database, tables, find, size) if len(tables) > 1 else None
                self._shared |= dict.fromkeys(tables, shared)
            return self._shared.get(request.table)

    def _masks_upstream(self, request: LoadRequest) -> list[str]:
        tables = self._config.tables
        earlier = reached(self._config.needs, [request.table])
        masking = [step for step in earlier if step in tables and tables[step].mask]
        records = self._warehouse.records(request.deadline) if masking else {}
        return [f"{s}.{name}" for s in masking if s in records for name in records[s].masked]

    def _versions_read(self, request: LoadRequest) -> dict[str, str] | None:
        """The versions of a SQL table's needs, or None if more than those can change it."""
        config, needs = self._config, self._config.needs[request.table]
        if None in tables_read(config, config.tables[request.table].sql or ""):
            return None
        records = self._warehouse.records(request.deadline)
        if not all(need in records for need in needs):
            return None
        return {need: records[need].version for need in needs}


def starting_again(attempt: Callable[[], T], request: LoadRequest) -> T:
    while True:
        try:
            return attempt()
        except StartAgain as why:
            request.reporter.log(f"{why} Starting again.")
