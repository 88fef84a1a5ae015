"""Rows from a table, view or query in a SQL database."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from freshline.config.tables import Table
from freshline.databases import Database
from freshline.databases.session import Reads, Relation, Session, Spares
from freshline.errors import FreshlineError, RetryableError, suggest
from freshline.names import TableName
from freshline.source.contract import LastLoad, Source, SourceContext
from freshline.source.shared import SharedSnapshot
from freshline.source.snapshot import Snapshot, snapshot_of

_READ_AT = "read_at"
_FEW_ROWS = 20_000


class DatabaseSource(Source):
    def __init__(
        self,
        context: SourceContext,
        database: Database,
        shared: SharedSnapshot | None = None,
        spares: int = 0,
        permit: Callable[[], AbstractContextManager[bool]] = lambda: contextlib.nullcontext(False),
    ) -> None:
        """A large table may be read by `spares` more connections, each with a `permit`."""
        super().__init__(context)
        self._shared, self._step = shared, context.name
        self._spares, self._permit = spares, permit
        self._database = database
        self._table = table = context.table
        # A file in the project's folder is the same source after the project has moved.
        url, path = database.url, Path(database.url.database)
        in_project = url.is_file and path.is_relative_to(context.folder)
        place = path.relative_to(context.folder).as_posix() if in_project else str(url)
        self.identity = f"{place} {table.sql or table.source_table}"
        self.description = f"a query on {table.source}" if table.sql else str(table.from_)
        # A query may be dear, so it is run more than once only when the user names a column.
        self.has_checksums = not table.sql or bool(table.cursor or table.key)

    @contextlib.contextmanager
    def open(self, last: LastLoad) -> Iterator[Snapshot]:
        table, shared = self._table, self._shared
        with self._session(last.memory.get(_READ_AT, 0.0)) as (session, began):
            # Looked up again, since it may have been altered while the snapshot waited for it.
            relation = _relation(table, self._database, session)
            if _has_own_sql(table):
                session.allow_heavy_queries()
            else:
                session.expect_plain_read(relation)
            declared = relation.columns or session.describe(relation.sql)
            snapshot = snapshot_of(session, relation, declared, table, last)
            may_spread = self._spares and not _has_own_sql(table)
            spares = Spares(self._spares, self._spare) if may_spread else None
            yield replace(snapshot, memory={_READ_AT: began}, spares=spares, release=self._release)
        if shared and (why := shared.why_apart(self._step)):
            self.context.reporter.warn(read_apart(table.source, why))

    def _release(self) -> None:
        if self._shared:
            self._shared.release(self._step)

    @contextlib.contextmanager
    def _session(self, last_read: float) -> Iterator[tuple[Session, float]]:
        """A session within a snapshot, and the time at which that began."""
        deadline = self.context.deadline
        if self._shared:
            with self._shared.session(self._step, deadline, last_read) as session:
                if session:
                    yield session, self._shared.began
                    return
        with self._database.session(deadline) as session:
            began = time.time()
            relation = _relation(self._table, self._database, session)
            session.begin_snapshot(_reads(self._table, relation).queries)
            yield session, began

    @contextlib.contextmanager
    def _spare(self) -> Iterator[Session | None]:
        shared, deadline = self._shared, self.context.deadline
        with contextlib.ExitStack() as exits:
            if (shared and shared.is_awaited) or not exits.enter_context(self._permit()):
                yield None
                return
            idle = exits.enter_context(shared.spare(self._step, deadline)) if shared else None
            yield idle or exits.enter_context(self._database.session(deadline))


def read_apart(source: str | None, why: str) -> str:
    return (
        f"This table was read at another instant than other tables of {source}, because {why}. "
        "If their rows must agree, run them together again."
    )


def look_up(
    tables: Mapping[str, Table], database: Database, session: Session, steps: list[str]
) -> dict[str, Reads]:
    """What the steps will read, without those whose table is not to be found."""
    named = {s: TableName.parse(tables[s].source_table) for s in steps if not tables[s].sql}
    found, reads = {}, {}
    with _unless_faulty():
        found = dict(zip(named, session.relations(list(named.values())), strict=True))
    for step in steps:
        with _unless_faulty():
            relation = found.get(step) or _relation(tables[step], database, session)
            reads[step] = _reads(tables[step], relation)
    return reads


def with_few_rows(tables: Mapping[str, Table], session: Session) -> list[str]:
    """The steps whose tables are small, by statistics, and can share a snapshot's connections."""
    query = session.dialect.row_estimates if session.has_snapshots else ""
    most: dict[TableName, float] = {}
    for schema, name, rows in session.fetch(query) if query else ():
        # Statistics say nothing of a table until they are first gathered.
        size = int(rows) if rows and int(rows) > 0 else math.inf
        for spelled in (TableName(schema, name), TableName(None, name)):
            most[spelled] = max(size, most.get(spelled, 0))
    named = {s: TableName.parse(t.source_table) for s, t in tables.items() if not t.sql}
    return [step for step, name in named.items() if most.get(name, math.inf) <= _FEW_ROWS]


@contextlib.contextmanager
def _unless_faulty() -> Iterator[None]:
    try:
        yield
    except FreshlineError as error:
        if isinstance(error, RetryableError):
            raise


def _reads(table: Table, relation: Relation) -> Reads:
    # Not `select *`, which would need the right to read every column.
    rows = f"select 1 as one from {relation.sql} where {table.where or '1 = 1'}"
    ready = [table.ready.sql] if table.ready and table.ready.sql else []
    return Reads([rows, *ready], None if _has_own_sql(table) else relation)


def _has_own_sql(table: Table) -> bool:
    return bool(table.sql or table.where or (table.ready and table.ready.sql))


def _relation(table: Table, database: Database, session: Session) -> Relation:
    if table.sql:
        return Relation(f"{session.dialect.subquery(table.sql)} q")
    name = TableName.parse(table.source_table)
    if relation := session.relation(name):
        return relation
    existing = [entry.name for entry in session.catalogue()]
    spelled = [str(found) if name.schema else found.name for found in existing]
    alike = [
        found
        for found, spelling in zip(existing, spelled, strict=True)
        if spelling.casefold() == str(name).casefold()
    ]
    if len(alike) == 1 and (relation := session.relation(alike[0])):
        return relation
    raise FreshlineError(
        f"There is no table or view {name} that this login can read in "
        f"{database.access.label}.{suggest(str(name), spelled)}"
    )


class WarehouseQuery(Source):
    """A SQL table's rows. They are read in the transaction that writes them."""

    description = "a query on the warehouse"

    def __init__(
        self, context: SourceContext, session: Session, versions: dict[str, str] | None
    ) -> None:
        """`versions` are those of the tables that the query reads, if it reads nothing else."""
        super().__init__(context)
        self._session = session
        self.versions = versions
        self.identity = context.table.sql or ""

    @contextlib.contextmanager
    def open(self, last: LastLoad) -> Iterator[Snapshot]:
        session, table = self._session, self.context.table
        session.allow_heavy_queries()
        relation = Relation(f"{session.dialect.subquery(self.identity)} q")
        yield snapshot_of(session, relation, session.describe(relation.sql), table, last)
