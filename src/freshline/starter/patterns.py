"""Patterns for a source that has too many tables to list."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from freshline.names import TableName
from freshline.source import CatalogueEntry
from freshline.source.suggestions import LONGEST_NAME_BYTES, step_names

MOST_LISTED = 30


@dataclass
class SchemaEntry:
    """An entry of `tables` that stands for a whole schema."""

    name: str
    origin: str
    """What follows the source in `from`."""
    excepted: list[str] = field(default_factory=list)


def as_patterns(
    entries: list[CatalogueEntry], taken: Collection[str]
) -> tuple[list[SchemaEntry], dict[str, CatalogueEntry]]:
    """A pattern for each schema of a large source, and the other tables by their steps' names."""
    patterns = _patterns_by_schema(entries) if len(entries) > MOST_LISTED else {}
    steps = {
        entry.name: patterns[entry.name.schema].name.replace("*", entry.name.name)
        for entry in entries
        if entry.name.schema in patterns
    }
    times = Counter(name.casefold() for name in (*steps.values(), *taken))

    def is_usable(step: str) -> bool:
        is_short = len(step.encode()) <= LONGEST_NAME_BYTES
        return is_short and times[step.casefold()] == 1 and step.isprintable() and "*" not in step

    matched = {table: step for table, step in steps.items() if is_usable(step)}
    own = [entry for entry in entries if entry.name not in matched]
    for schema, name in (entry.name for entry in own):
        if schema in patterns and "*" not in name:
            patterns[schema].excepted.append(name)
    in_use = [*taken, *matched.values(), *(pattern.name for pattern in patterns.values())]
    return list(patterns.values()), step_names(own, in_use)


def _patterns_by_schema(entries: list[CatalogueEntry]) -> dict[str | None, SchemaEntry]:
    """A pattern cannot name a schema that has a star, or tell schemas apart by letter case."""
    schemas = dict.fromkeys(entry.name.schema for entry in entries)
    times = Counter((schema or "").casefold() for schema in schemas)
    return {
        schema: SchemaEntry(
            f"{schema}_*" if len(schemas) > 1 else "*",
            f"{TableName(None, schema).spelled}.*" if schema else "*",
        )
        for schema in schemas
        if "*" not in (schema or "") and times[(schema or "").casefold()] == 1
    }
