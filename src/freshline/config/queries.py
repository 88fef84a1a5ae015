"""What a query reads, as far as its text tells."""

from __future__ import annotations

import functools
import logging
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from freshline.names import TableName

if TYPE_CHECKING:
    from sqlglot import exp

# The clock, chance, variables and functions that sqlglot does not know can change by themselves.
_MOVING_NODES = (
    *("Current", "Local", "Utc", "Today", "Rand", "Uuid", "TableSample", "SessionUser"),
    *("Parameter", "SessionParameter", "NextValueFor", "Anonymous"),
)
# Functions that some database calls without brackets, so that sqlglot takes them for columns.
_MOVING_WORDS = re.compile(
    r"utc_(date|time|timestamp)|localtime(stamp)?|sysdate|(session_|system_)?user"
    r"|current_(catalog|date|path|role|schema|time|timestamp|user)",
    re.I,
)
_MOVING_TEXT = re.compile(r"\s*(now|today|yesterday|tomorrow)(\s+\d[\d:]*.*)?\s*", re.I)
_ALWAYS_RECURSIVE = ("tsql",)
_ANY_NUMBER = 2**31 - 1

_PART = r"""(?:"[^"\n]+"|`[^`\n]+`|\[[^\W\d][\w -]*\]|\w+)"""
_QUOTES = r'["`\[\]]'
_NAME = rf"({_PART}(?:\.{_PART})*)"
_CALL = re.compile(rf"(?<!\w)({_PART})\s*\(")
_TARGET = re.compile(
    r"\b(?:into|update|table|view|truncate(?:\s+table)?|delete\s+from)\s+"
    rf"(?:if\s+(?:not\s+)?exists\s+|concurrently\s+|only\s+)?{_NAME}",
    re.I,
)


@dataclass(frozen=True)
class Scan:
    tables: tuple[TableName, ...]
    """The tables and views that are named."""
    calls: frozenset[str]
    """Every word before a bracket, in lower case. Some may be functions of the user's."""
    is_guess: bool = False
    """Whether `tables` is simply every word, because the text could not be parsed."""
    is_moving: bool = True
    """Whether the result may change though the named tables do not."""
    calls_unknown: bool = True
    """Whether it calls a function that sqlglot does not know."""
    reads_elsewhere: bool = False
    """Whether it names a table of another database."""


@functools.lru_cache(maxsize=4096)
def scan(sql: str, dialect: str, database: str) -> Scan:
    """What one or more statements read, in the case-folded `database`."""
    from sqlglot import exp

    if not (nodes := _nodes(sql, dialect)):
        return scan_words(sql)
    tables = [n for n in nodes if isinstance(n, exp.Table) and not _is_cte(n, dialect)]
    named = [table for table in tables if table.name]
    here = [table for table in named if table.catalog.casefold() in ("", database)]
    return Scan(
        tuple(TableName(table.db or None, table.name) for table in here),
        _calls(sql),
        is_moving=len(here) < len(tables) or any(map(_is_moving, nodes)),
        calls_unknown=any(isinstance(node, exp.Anonymous) for node in nodes),
        reads_elsewhere=len(here) < len(named),
    )


@functools.lru_cache(maxsize=256)
def table_places(sql: str, dialect: str) -> list[tuple[int, int, str]] | None:
    """Where each table's name starts and ends, with the alias that a subquery there would need.

    None if the query may also read rows in some other way, as through a function.
    """
    from sqlglot import exp

    nodes = _nodes(sql, dialect)
    if not nodes or any(isinstance(node, exp.Anonymous | exp.AnonymousAggFunc) for node in nodes):
        return None
    places = []
    for table in nodes:
        if not isinstance(table, exp.Table) or _is_cte(table, dialect):
            continue
        if isinstance(table.this, exp.GenerateSeries):
            continue
        if not all(isinstance(p, exp.Identifier) and "start" in p.meta for p in table.parts):
            return None
        first, last = table.parts[0].meta, table.parts[-1].meta
        alias = "" if table.alias else sql[last["start"] : last["end"] + 1]
        places.append((first["start"], last["end"] + 1, alias))
    # Where the parser takes a table for a column, as in `(table sales)`, the word shows it.
    return None if re.search(r"\btable\s", sql, re.I) else sorted(set(places))


@functools.lru_cache(maxsize=256)
def without_limit(sql: str, dialect: str) -> tuple[str, range] | None:
    """The query with all its rows, and which of them it gave. None if it has no plain limit.

    A limit inside a subquery is left, since it decides what the rows are.
    """
    from sqlglot import exp

    nodes = _nodes(sql, dialect)
    limit, offset = (nodes[0].args.get(part) if nodes else None for part in ("limit", "offset"))
    if not limit or limit.expressions:
        return None
    if (options := limit.args.get("limit_options")) and (
        options.args.get("percent") or options.args.get("with_ties")
    ):
        return None
    most = limit.args.get("count") or limit.expression
    edits = [(most, _ANY_NUMBER), *([(offset.expression, 0)] if offset else [])]
    if not all(isinstance(node, exp.Literal) and node.is_int for node, _ in edits):
        return None
    # Only the numbers are replaced, so the rest stays exactly as the user wrote it.
    for node, number in sorted(edits, key=lambda edit: -edit[0].meta["start"]):
        sql = f"{sql[: node.meta['start']]}{number}{sql[node.meta['end'] + 1 :]}"
    first = int(offset.expression.name) if offset else 0
    return sql, range(first, first + int(most.name))


def _nodes(sql: str, dialect: str) -> list[exp.Expr]:
    """Every node, since sqlglot's scopes pass over some. None at all if it cannot be parsed."""
    import sqlglot
    from sqlglot import exp

    # It would print a warning for each statement that it does not know.
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        trees = [tree for tree in sqlglot.parse(sql, dialect=dialect) if tree]
    except (sqlglot.errors.SqlglotError, RecursionError):
        return []
    nodes = [node for tree in trees for node in tree.walk(bfs=False)]
    return [] if any(isinstance(node, exp.Command) for node in nodes) else nodes


def scan_words(text: str) -> Scan:
    """For syntax that sqlglot does not know, such as a function's body: any word may be a table."""
    # The second pattern finds the names inside SQL that is itself in quotes.
    spelled = [*re.findall(_NAME, text), *re.findall(r"\w+(?:\.\w+)*", re.sub(_QUOTES, "", text))]
    return Scan(tuple(dict.fromkeys(map(_table_name, spelled))), _calls(text), is_guess=True)


def tables_written(sql: str) -> list[TableName]:
    """The tables and views that statements seem to create or change."""
    return [_table_name(spelled) for spelled in _TARGET.findall(sql)]


def _table_name(spelled: str) -> TableName:
    *before, name = (part.strip('"`[]') for part in re.findall(_PART, spelled))
    return TableName(before[-1] if before else None, name)


def _calls(text: str) -> frozenset[str]:
    return frozenset(word.strip('"`[]').lower() for word in _CALL.findall(text))


def _is_moving(node: exp.Expr) -> bool:
    from sqlglot import exp

    if isinstance(node, exp.Literal):
        return bool(_MOVING_TEXT.fullmatch(node.name))
    if isinstance(node, exp.Column):
        return not node.table and bool(_MOVING_WORDS.fullmatch(node.name))
    return type(node).__name__.startswith(_MOVING_NODES)


def _is_cte(table: exp.Table, dialect: str) -> bool:
    """Whether the name stands for a part of a WITH that can be seen from where it is used."""
    from sqlglot import exp

    visible: list[exp.Expr] = []
    node: exp.Expr = table
    while parent := node.parent:
        if isinstance(parent, exp.With):
            is_recursive = parent.recursive or dialect in _ALWAYS_RECURSIVE
            visible += parent.expressions[: None if is_recursive else node.index]
        elif (parts := parent.args.get("with_")) and parts is not node:
            visible += parts.expressions
        node = parent
    return not table.db and table.name.casefold() in (part.alias.casefold() for part in visible)
