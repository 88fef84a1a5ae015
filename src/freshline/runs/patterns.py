"""Finding the tables that patterns match, and telling of those that appear or vanish.

A run asks the source. All else goes by what the last run found, which the state database keeps.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from freshline.config import Config
from freshline.config.patterns import Listing, Pattern, Presence, unnamed_schemas
from freshline.errors import FreshlineError, RetryableError, suggest
from freshline.names import TableName
from freshline.runs.database import StateError, Statement
from freshline.runs.messages import some_of
from freshline.runs.request import RunRequest, select_steps
from freshline.runs.store import StateStore

if TYPE_CHECKING:
    from freshline.config.tables import Table
    from freshline.deadline import Deadline
    from freshline.reporting import Reporter
    from freshline.runs.lineage import Lineage

T = TypeVar("T")

APPEARED, VANISHED = "New at the source: ", "Gone from the source: "


def with_known_tables(config: Config, store: StateStore) -> Config:
    """The configuration with the tables that were last found. It is the same one if it has them."""
    if not config.patterns or (config.state.is_file and not Path(config.state.database).exists()):
        return config
    with contextlib.suppress(StateError):
        known = {name: Listing(_recall(store, p)) for name, p in config.patterns.items()}
        return config if known == config.listings else config.with_tables(known)
    return config


def with_present_tables(
    config: Config,
    request: RunRequest,
    deadline: Callable[[float], Deadline],
    store: StateStore | None,
) -> Config:
    """Ask the sources of the patterns that the request involves. A `store` keeps the answers."""
    listings = dict(config.listings)
    for name, job in _involved(config.with_steps(request.names), request).items():
        pattern, known = config.patterns[name], listings.get(name, Listing()).tables
        limit = (pattern.entry.timeout or config.timeout).total_seconds()
        try:
            found = _matching(config, pattern, job, deadline(limit))
        except FreshlineError as error:
            problem = f"No table of {pattern.entry.from_} is loaded. {error.message}"
            listings[name] = Listing(known, problem, error.remedy)
            continue
        first = Presence.NEW if known else Presence.KNOWN
        tables = {table: Presence.GONE for table in known if pattern.matches(table)}
        for table in found:
            tables[table] = (
                Presence.KNOWN if known.get(table) is Presence.GONE else known.get(table, first)
            )
        listings[name] = Listing(tables)
        if store and tables != known:
            changed = (t for t in {*known, *tables} if known.get(t) != tables.get(t))
            store.database.write(*(_save(store, pattern, t, tables.get(t)) for t in changed))
    # If a source did not answer, a step that was asked for may well be one of its tables.
    is_unsure = any(listing.problem for listing in listings.values()) or request.id
    return config.with_tables(listings, request.names if is_unsure else ())


def _involved(config: Config, request: RunRequest) -> dict[str, str | None]:
    """The patterns to ask about, each with the job whose login is used."""
    steps = select_steps(config, replace(request, start=None, end=None))
    tables = ((config.tables.get(step), job) for step, job in steps.items())
    involved = {table.pattern: job for table, job in tables if table and table.pattern}
    # Only the list can tell whether a query reads one of a pattern's tables.
    return dict.fromkeys(config.patterns) | involved if request.with_needs else involved


def _matching(config: Config, pattern: Pattern, job: str | None, deadline: Deadline) -> list[str]:
    from freshline.source import catalogue, column_names
    from freshline.warehouse import access_to

    entry, schema, source = pattern.entry, pattern.source_table.schema, pattern.entry.source or ""
    url = config.source_url(source, config.jobs[job].credentials if job else {})
    access = access_to(f"the source {source}", config)
    everything = _with_retries(config, deadline, lambda: catalogue(url, access, deadline))

    def is_in_schema(name: TableName) -> bool:
        own = (name.schema or "").casefold()
        return own == schema.casefold() if schema else not own or own in unnamed_schemas(url)

    found = [e for e in everything if is_in_schema(e.name) and pattern.matches(e.name.name)]
    if not found:
        schemas = sorted({e.name.schema for e in everything if e.name.schema})
        raise FreshlineError(
            "No table or view that this login can read matches it.",
            remedy=f"It can read in {some_of(schemas)}." if schemas else "",
        )
    if entry.mask or entry.exclude:
        _require_columns(entry, column_names(url, found, deadline))
    return [e.name.name for e in found]


def _require_columns(entry: Table, at_source: set[str]) -> None:
    """Any one table may lack a column, so only here can a misspelling be told from that."""
    columns = set(map(entry.renamed, at_source))
    for setting in ("mask", "exclude"):
        for name in getattr(entry, setting):
            if entry.renamed(name).casefold() not in map(str.casefold, columns):
                raise FreshlineError(
                    f"`{setting}` names '{name}', which none of them has.{suggest(name, columns)}"
                )


def _with_retries(config: Config, deadline: Deadline, work: Callable[[], T]) -> T:
    for attempt in range(config.retries):
        with contextlib.suppress(RetryableError):
            return work()
        deadline.sleep(config.retry_delay.total_seconds() * 2**attempt)
    return work()


def report(lineage: Lineage, step: str, reporter: Reporter, store: StateStore | None) -> str:
    """Say what is new about a pattern's table. If it is not to be loaded, gives the reason."""
    config = lineage.config
    table = config.tables[step]
    if not table.pattern:
        return ""
    pattern, listing = config.patterns[table.pattern], config.listings.get(table.pattern, Listing())
    if listing.problem:
        raise FreshlineError(listing.problem, remedy=listing.remedy)
    if step == config.steps_of(table.pattern)[0]:
        for why in config.left_out[table.pattern]:
            reporter.warn(why)
    if step == pattern.name:
        return "No table is left for it to load."
    name = TableName.parse(table.source_table).name
    presence = listing.tables.get(name)
    if presence is Presence.NEW:
        reporter.warn(f"{APPEARED}{table.from_}, which {pattern.name} matches.")
        if store:
            store.database.write(_save(store, pattern, name, Presence.KNOWN))
    if presence is not Presence.GONE:
        return ""
    if readers := [other for other in config.needs if step in lineage.reads(other).steps]:
        raise FreshlineError(f"{VANISHED}{table.from_}, which is read by {some_of(readers)}.")
    if step in config.named_steps:
        raise FreshlineError(f"{VANISHED}{table.from_}, which the configuration names.")
    reporter.warn(f"{VANISHED}{table.from_}. Its rows stay in the warehouse.")
    if store:
        store.database.write(_save(store, pattern, name, None))
    return "It is no longer at the source, and is left out of runs until it is back."


def _key(pattern: Pattern, table: str = "") -> str:
    return f"table of {pattern.entry.from_}: {table}"


def _recall(store: StateStore, pattern: Pattern) -> Mapping[str, Presence]:
    sql = "select key, value from freshline_memory where warehouse = ? and step = ?"
    rows, start = store.database.rows(sql, store.warehouse, pattern.name), _key(pattern)
    return {
        row["key"].removeprefix(start): Presence(row["value"])
        for row in rows
        if row["key"].startswith(start)
    }


def _save(store: StateStore, pattern: Pattern, table: str, presence: Presence | None) -> Statement:
    return store.remembering(pattern.name, _key(pattern, table), presence and str(presence))
