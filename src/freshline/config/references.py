"""How the parts of a configuration refer to each other: names, services and needs."""

from __future__ import annotations

import functools
import graphlib
import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from freshline.config.jobs import ALL_TABLES
from freshline.config.values import Misplaced
from freshline.errors import suggest
from freshline.names import BOOKKEEPING_PREFIX, TableName

if TYPE_CHECKING:
    from freshline.config.model import Config


def check_names(config: Config) -> None:
    sections: dict[str, Collection[str]] = {
        "tables": config.tables,
        "actions": config.actions,
        "jobs": config.jobs,
    }
    taken: dict[str, str] = {}
    for section, names in sections.items():
        for name in names:
            if name == ALL_TABLES or not name.strip() or not name.isprintable():
                raise Misplaced(f"{name!r} cannot be used as a name.", section, name)
            if taken.setdefault(name, section) != section:
                raise Misplaced(f"'{name}' is already a name under {taken[name]}.", section, name)
    _check_tables(config)
    for name in config.actions:
        service_of(config, name)
    steps = [*config.tables, *config.actions, ALL_TABLES]
    for name, job in config.jobs.items():
        _require(job.run, steps, "table or action", "jobs", name, "run")
        _require(job.credentials, config.sources, "source", "jobs", name, "credentials")


def _require(names: Iterable[str], known: Collection[str], what: str, *keys: str) -> None:
    for name in names:
        if name not in known:
            raise Misplaced(f"There is no {what} '{name}'.{suggest(name, known)}", *keys)


def _check_tables(config: Config) -> None:
    feeds: dict[str, list[str]] = {}
    for name, table in config.tables.items():
        try:
            target = config.target(name)
            if table.origin and not table.sql:
                TableName.parse(table.origin.partition(".")[2])
        except ValueError as error:
            raise Misplaced(str(error), "tables", name) from None
        if table.source:
            _require([table.source], config.sources, "source", "tables", name, "from")
        if target.name.lower().startswith(BOOKKEEPING_PREFIX):
            raise Misplaced(f"Names that begin {BOOKKEEPING_PREFIX} are reserved.", "tables", name)
        others = feeds.setdefault(str(target).casefold(), [])
        for other in others:
            tag = config.tables[other].tag
            if tag == table.tag or tag.keys() != table.tag.keys():
                raise Misplaced(
                    f"'{other}' already fills {target}. To feed one table from several sources, "
                    "give each its own value of one column, as in tag: {server: east}.",
                    "tables",
                    name,
                )
        others.append(name)


def service_of(config: Config, name: str) -> str | None:
    action = config.actions[name]
    types = action.work.service_types()
    fitting = [key for key, service in config.services.items() if service.type in types]
    wanted = f"service of type {' or '.join(types)}"
    if action.service:
        if not types:
            raise Misplaced("This action uses no service.", "actions", name, "service")
        _require([action.service], fitting, wanted, "actions", name, "service")
        return action.service
    if types and not fitting:
        raise Misplaced(f"This action needs a {wanted} under services.", "actions", name)
    if len(fitting) > 1:
        raise Misplaced(f"Add service: with one of {', '.join(fitting)}.", "actions", name)
    return fitting[0] if fitting else None


def resolve_needs(config: Config) -> dict[str, tuple[str, ...]]:
    steps = {*config.tables, *config.actions, ALL_TABLES}
    needs: dict[str, list[str]] = {}
    for name, table in config.tables.items():
        _require(table.needs, steps, "table or action", "tables", name, "needs")
        read = tables_read(config, table.sql) if table.is_derived and table.sql else []
        needs[name] = [*table.needs, *(step for step in read if step)]
    for name, action in config.actions.items():
        _require(action.needs, steps, "table or action", "actions", name, "needs")
        named = action.work.named_steps()
        _require(named, steps, "table or action", "actions", name, action.kind)
        read = [step for sql in action.work.queries() for step in tables_read(config, sql)]
        needs[name] = [*action.needs, *named, *(step for step in read if step)]
    for name, listed in needs.items():
        if ALL_TABLES in listed:
            listed.remove(ALL_TABLES)
            listed.extend(table for table in config.tables if table != name)
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        section = "tables" if cycle[0] in config.tables else "actions"
        message = f"These steps need each other in a cycle: {' -> '.join(cycle)}."
        raise Misplaced(message, section, cycle[0]) from None
    return {name: tuple(dict.fromkeys(listed)) for name, listed in needs.items()}


def tables_read(config: Config, sql: str) -> list[str | None]:
    """The table steps that a warehouse query reads, with None for anything that is not a step."""
    steps: list[str | None] = []
    for read in _names_in(sql, config.warehouse.url.sql_dialect):
        found = [name for name in config.tables if read and _matches(read, config.target(name))]
        steps += found or [None]
    return steps


def _matches(read: TableName, target: TableName) -> bool:
    default_schemas = ("", "public", "main", "dbo")
    schemas = [(name.schema or "").casefold() for name in (read, target)]
    same_schema = schemas[0] == schemas[1] or all(s in default_schemas for s in schemas)
    return same_schema and read.name.casefold() == target.name.casefold()


@functools.lru_cache(maxsize=4096)
def _names_in(sql: str, dialect: str) -> tuple[TableName | None, ...]:
    """The tables in a query, with None for what else its result may depend on."""
    import sqlglot
    from sqlglot import exp
    from sqlglot.optimizer.scope import traverse_scope

    try:
        tree = sqlglot.parse_one(sql, dialect=dialect)
        sources = [source for scope in traverse_scope(tree) for source in scope.sources.values()]
    except sqlglot.errors.SqlglotError:
        # The database may know syntax that sqlglot does not; any word may then be a table.
        return (None, *_words_in(sql))
    names: list[TableName | None] = [
        TableName(source.db or None, source.name)
        for source in sources
        if isinstance(source, exp.Table)
    ]
    # The clock, chance and functions that sqlglot does not know can change by themselves.
    for function in tree.find_all(exp.Func):
        name = type(function).__name__
        if name.startswith(("Current", "Local", "Utc", "Rand", "Uuid", "Anonymous", "Today")):
            names.append(None)
    moving = ("now", "today", "yesterday", "tomorrow")
    names += (None for text in tree.find_all(exp.Literal) if text.name.lower() in moving)
    return tuple(names)


def _words_in(sql: str) -> list[TableName]:
    pairs = re.findall(r'(?:(\w+)"?\."?)?(\w+)', sql)
    return [TableName(schema or None, name) for schema, name in pairs]
