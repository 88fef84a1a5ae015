"""A user's query as a T-SQL subquery, which may have no WITH, OPTION, ORDER BY or nameless column.

The user's own text is kept: only those parts are moved, dropped or named.
"""

from __future__ import annotations

import functools
import re
import secrets
from typing import TYPE_CHECKING

from freshline.errors import FreshlineError

if TYPE_CHECKING:
    from sqlglot.tokenizer_core import Token

# Marks the parts that belong at the ends of the whole statement. No user's text can hold it.
_MARK = f"/*{secrets.token_hex(8)}*/"
_MARKED = re.compile(f"{re.escape(_MARK)}(.*?){re.escape(_MARK)}", re.DOTALL)
_SET_OPERATORS = {"UNION", "EXCEPT", "INTERSECT"}
_AFTER_COLUMNS = {"FROM", "WHERE", "GROUP BY", "HAVING", "ORDER BY", *_SET_OPERATORS}
_WRITING = {
    *("INSERT", "UPDATE", "DELETE", "INTO", "CREATE", "ALTER", "DROP", "TRUNCATE", "GRANT"),
    *("REVOKE", "DENY", "COMMIT", "ROLLBACK", "EXEC", "EXECUTE", "KILL", "SHUTDOWN", "DBCC"),
    *("BACKUP", "RESTORE", ";"),
}


def hoisted(statement: str) -> str:
    """A statement in which the WITH and OPTION of its `subquery` stand where T-SQL wants them."""
    if not (moved := _MARKED.findall(statement)):
        return statement
    before, after = moved
    return f"{before}{_MARKED.sub('', statement)}\n{after}"


@functools.lru_cache(maxsize=64)
def subquery(sql: str) -> str:
    words = reading_words(sql)
    texts = [text for text, _ in words]
    first = texts.index("SELECT") if texts[0] == "WITH" and "SELECT" in texts else 0
    start, end = words[first][1].start, words[-1][1].end + 1
    before, after = sql[words[0][1].start : start], ""
    if "OPTION" in texts:
        option = words[texts.index("OPTION")][1].start
        after, end = sql[option:end], option
    if "ORDER BY" in texts and not _needs_its_order(texts):
        end = words[texts.index("ORDER BY")][1].start
    body = sql[start:end]
    own = [word for word in words[first:] if word[1].start < end]
    for place, position in reversed(_nameless(body, own)):
        body = f"{body[: position - start]} as [column{place}]{body[position - start :]}"
    moved = f"{_MARK}{before}{_MARK}{_MARK}{after}{_MARK}" if before or after else ""
    return f"({moved}{body}\n)"


def _needs_its_order(texts: list[str]) -> bool:
    # OFFSET is not reserved, so it may be a column.
    ending = set(texts[texts.index("ORDER BY") :])
    is_paged = "OFFSET" in ending and not ending.isdisjoint(("ROW", "ROWS"))
    return is_paged or "FOR" in ending or ("TOP" in texts and _SET_OPERATORS.isdisjoint(texts))


def reading_words(sql: str) -> list[tuple[str, Token]]:
    """The tokens outside brackets of one query that only reads, each after its keyword or sign."""
    import sqlglot
    from sqlglot.tokenizer_core import TokenType

    try:
        tokens = sqlglot.tokenize(sql, read="tsql")
    except sqlglot.errors.TokenError as error:
        raise FreshlineError("The query has a quote or comment that is never closed.") from error
    quoted = (TokenType.STRING, TokenType.NATIONAL_STRING, TokenType.IDENTIFIER)
    words, depth = [], 0
    for token in tokens:
        text = "" if token.token_type in quoted else " ".join(token.text.upper().split())
        depth -= text == ")"
        if depth == 0:
            words.append((text, token))
        depth += text == "("
    while words and words[0][0] == ";":
        words.pop(0)
    while words and words[-1][0] == ";":
        words.pop()
    texts = [text for text, _ in words]
    if not texts or texts[0] not in ("SELECT", "WITH", "(") or _WRITING.intersection(texts):
        raise FreshlineError("Only a single query that reads is allowed here.")
    return words


def _nameless(select: str, words: list[tuple[str, Token]]) -> list[tuple[int, int]]:
    """The number of each column that has no name, and where its text ends."""
    import sqlglot
    from sqlglot import exp

    ends = []
    for (_, token), (following, _) in zip(words, [*words[1:], ("FROM", None)], strict=True):
        if following == "," or following in _AFTER_COLUMNS:
            ends.append(token.end + 1)
        if following in _AFTER_COLUMNS:
            break
    try:
        parsed = sqlglot.parse_one(select, read="tsql")
    except sqlglot.errors.SqlglotError:
        # The server will say so if a name is lacking.
        return []
    columns = parsed.selects if isinstance(parsed, exp.Query) and words[0][0] == "SELECT" else []
    if len(columns) != len(ends):
        return []
    return [
        (place, end)
        for place, (column, end) in enumerate(zip(columns, ends, strict=True), 1)
        if not isinstance(column.unnest(), exp.Alias | exp.Column | exp.Star)
    ]
