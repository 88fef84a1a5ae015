"""Each step's needs: those that are written, and those that its SQL implies."""

import functools
import graphlib
from collections.abc import Callable, Iterable, Mapping

from freshline.config.references import (
    builders_by_model,
    folded,
    scan_in_warehouse,
    steps_by_target,
    tables_read,
)
from freshline.config.sections import Sections
from freshline.config.values import Misplaced
from freshline.names import ALL_TABLES, TableName

Links = dict[str, list[str]]
"""For each step, the steps that come before it."""


def reached(links: Mapping[str, Iterable[str]], steps: Iterable[str]) -> list[str]:
    """All that `links` lead to from the steps, directly or not; nearest first."""
    found: dict[str, None] = {}
    queue = list(steps)
    for step in queue:
        for other in links[step]:
            if other not in found:
                found[other] = None
                queue.append(other)
    return list(found)


def followers(links: Mapping[str, Iterable[str]], step: str) -> list[str]:
    """The steps that come after `step`, directly or not; nearest first."""
    return reached(reversed_links(links), [step])


def reversed_links(links: Mapping[str, Iterable[str]]) -> Links:
    reverse: Links = {name: [] for name in links}
    for name, earlier in links.items():
        for other in earlier:
            reverse[other].append(name)
    return reverse


def queries_of(config: Sections, step: str) -> list[str]:
    """The warehouse queries that give a SQL table or an action its rows."""
    if table := config.tables.get(step):
        return [table.sql] if table.is_derived and table.sql else []
    return list(config.actions[step].queries())


def checks_of(config: Sections, step: str, *, with_warnings: bool = True) -> list[str]:
    """The queries of a table's checks, or of those that do more than warn."""
    checks = config.tables[step].checks if step in config.tables else ()
    return [c.sql for c in checks if c.sql and (with_warnings or c.level != "warn")]


def script_of(config: Sections, step: str) -> list[str]:
    """The statements of a `sql` action, as a list of one."""
    action = config.actions.get(step)
    return [action.sql] if action and action.sql else []


def dbt_inputs_of(config: Sections, step: str) -> list[str]:
    """A query for each table that a dbt action reads and does not build."""
    action = config.actions.get(step)
    if not (action and action.dbt):
        return []
    nodes, filling = action.dbt.graph.nodes, steps_by_target(config)
    tables = [table for node in nodes for table in node.inputs if table.name]
    tables += [table for n in nodes for table in n.mentions if folded(config, table) in filling]
    return [select_all(table) for table in dict.fromkeys(tables)]


def select_all(table: TableName) -> str:
    """In the standard spelling, which both of dbt's warehouses have."""
    parts = (part.replace('"', '""') for part in table if part)
    return "select * from " + ".".join(f'"{part}"' for part in parts)


def resolve_needs(
    config: Sections, steps_read: Callable[[str], list[str]] | None = None
) -> dict[str, tuple[str, ...]]:
    """`steps_read` gives the table steps behind some SQL; by default, those that it names."""

    @functools.cache
    def named(sql: str) -> list[str]:
        return [step for step in tables_read(config, sql) if step]

    def with_models(sql: str) -> list[str]:
        tables = scan_in_warehouse(config, sql).tables
        return [*named(sql), *(s for t in tables for s in building.get(folded(config, t), ()))]

    def read(queries: list[str]) -> list[str]:
        return [step for sql in queries for step in (steps_read or with_models)(sql)]

    building = builders_by_model(config)
    needs: Links = {}
    for name in (*config.tables, *config.actions):
        in_sql = (step for sql in queries_of(config, name) for step in named(sql))
        needs[name] = [*_written(config, name), *in_sql]
    _refuse_cycles(config, needs)
    _add_outside_cycles(needs, {name: read(queries_of(config, name)) for name in needs})
    _add_outside_cycles(needs, {name: read(dbt_inputs_of(config, name)) for name in needs})
    # A `sql` action with no written needs runs every time, which a need would end.
    scripts = [name for name, action in config.actions.items() if action.needs or action.when]
    _add_outside_cycles(needs, {name: read(script_of(config, name)) for name in scripts})
    checked = {name: read(checks_of(config, name, with_warnings=False)) for name in config.tables}
    filling = steps_by_target(config)
    for name, steps in checked.items():
        for table in config.referenced(name).values():
            steps += filling.get(folded(config, table), ())
    _add_outside_cycles(needs, {n: other_tables(config, n, steps) for n, steps in checked.items()})
    return {name: tuple(dict.fromkeys(listed)) for name, listed in needs.items()}


def other_tables(config: Sections, table: str, steps: Iterable[str]) -> list[str]:
    """Those of the steps that do not fill the same warehouse table as `table`."""
    own = folded(config, config.target(table))
    return [s for s in steps if s in config.actions or folded(config, config.target(s)) != own]


def _written(config: Sections, name: str) -> list[str]:
    action = config.actions.get(name)
    listed = [*action.needs, *action.work.named_steps()] if action else config.tables[name].needs
    named = [step for step in listed if step != ALL_TABLES]
    if ALL_TABLES not in listed:
        return config.steps_of(*named)
    own = config.steps_of(config.tables[name].pattern or name) if name in config.tables else []
    return config.steps_of(*named, *(table for table in config.tables if table not in own))


def _refuse_cycles(config: Sections, needs: Links) -> None:
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        section = "tables" if cycle[0] in config.tables else "actions"
        message = f"These steps need each other in a cycle: {' -> '.join(cycle)}."
        raise Misplaced(message, section, cycle[0]) from None


def _add_outside_cycles(needs: Links, implied: Links) -> None:
    """Add the implied needs, except all that are part of a cycle.

    Tables whose checks name each other would otherwise block each other for good.
    """
    together = {name: [*listed, *implied.get(name, ())] for name, listed in needs.items()}
    for name, steps in implied.items():
        if new := [step for step in steps if step not in needs[name]]:
            later = {name, *followers(together, name)}
            needs[name] += [step for step in new if step not in later]
