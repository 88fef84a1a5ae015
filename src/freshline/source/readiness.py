"""The answer to a table's `ready` query."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from freshline.errors import Waiting

_TRUE = ("t", "true", "y", "yes")


def require_true(sql: str, rows: Sequence[tuple[Any, ...]]) -> None:
    if not rows or not _is_true(rows[0][0]):
        found = _spelled(rows[0][0]) if rows else "no row"
        raise Waiting(f"The `ready` query gave {found}; expected true: {sql.strip()}")


def _spelled(value: object) -> str:
    if value is None:
        return "NULL"
    # Any answer but a plain no is in quotes, which keeps it out of alerts.
    return str(value) if value == 0 else f"'{value}'"


def _is_true(value: object) -> bool:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return value.lower() in _TRUE or (value.isdecimal() and int(value) != 0)
    return isinstance(value, int | float | Decimal) and value != 0
