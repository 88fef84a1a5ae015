"""Settings that suit a source's tables, for `init` and the pages to offer."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from freshline.columns import MOMENTS, Column
from freshline.databases.session import CatalogueEntry
from freshline.names import ALL_TABLES, TableName

# The shortest limit among the warehouses.
LONGEST_NAME_BYTES = 63
_CURSOR_HINTS = ("updat|modif|chang|edit", "creat|insert|add", "")


def likely_cursor(columns: Iterable[Column], *, of_changes: bool = True) -> str | None:
    """The time that says when a row last changed or, if not `of_changes`, when it came about."""
    moments = [column.name for column in columns if column.type.kind in MOMENTS]
    if not of_changes:
        moments = [
            name for name in moments if not re.search(_CURSOR_HINTS[0], name, re.I)
        ] or moments
    return next((n for hint in _CURSOR_HINTS for n in moments if re.search(hint, n, re.I)), None)


def likely_key(columns: Sequence[Column]) -> list[str]:
    """For rows with no primary key: a first column that is named like an id."""
    return [
        c.name for c in columns[:1] if re.search(r"(?i:^id|[_ ](id|no|key|code))$|[a-z]Id$", c.name)
    ]


def origin(source: str, table: TableName) -> str:
    """What `from` says for a table."""
    return f"{source}.{table.spelled}"


def step_names(entries: list[CatalogueEntry], others: Iterable[str]) -> dict[str, CatalogueEntry]:
    """A step's name for each table: its own, unless that is taken or cannot be one."""
    times = Counter(entry.name.name.casefold() for entry in entries)
    taken = {ALL_TABLES, *map(str.casefold, others)}
    named = {}
    for entry in entries:
        schema, stem = entry.name
        if schema and times[stem.casefold()] > 1:
            stem = f"{schema}_{stem}"
        stem = "".join(c if c.isprintable() else "_" for c in stem).strip() or "table"
        step, number = _shortened(stem, ""), 1
        while step.casefold() in taken:
            number += 1
            step = _shortened(stem, f"_{number}")
        taken.add(step.casefold())
        named[step] = entry
    return named


def _shortened(stem: str, suffix: str) -> str:
    return stem.encode()[: LONGEST_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix
