"""Writes docs/types.md from the cases that the tests assert: python -m tools.type_matrix"""

import sys
from pathlib import Path

from tests.load.value_cases import CASES, SOURCES, WAREHOUSES, Case, Stops

PAGE = Path(__file__).resolve().parents[1] / "docs" / "types.md"

BEFORE = """\
<!-- Written by tools/type_matrix.py. Edit tests/load/value_cases.py, and run that. -->

# Types and names

A column gets the narrowest warehouse type that holds every value exactly, or text where none does,
which the log notes. Where a source's type is too wide for the warehouse, its values decide, and the
column is widened when they grow. `columns: {price: "decimal(12,2)"}` chooses another type.

**stops** means that the load fails with the old rows in place, and names the column and the value.
`columns: {NAME: text}` loads such a column, except a NUL character into PostgreSQL.

The tests load each row below into each warehouse, read it back through another driver, and load it
again without a change. NULL stays distinct from the empty string everywhere. SQL Server has
[not yet been run](sql-server.md): its column and its section show what the tests will demand.
"""

AFTER = """\
## Notes

- A time with a zone keeps its instant, not its offset. MySQL and MariaDB hold it as `datetime` in
  UTC, since their `timestamp` ends in 2038.
- A MySQL date with a zero year, month or day becomes NULL, and the log counts them.
- A MySQL `time` is an interval if any value lies outside 0 to 24 hours.
- JSON is text in MySQL and MariaDB: MySQL's own `json` would round long numbers.
- A timestamp with more than six digits of seconds is text where the warehouse has no such type,
  unless those digits are all zero. When the first one appears, the load is held until `--accept`.

## Names

Names are kept as they are: reserved words, mixed case, spaces, quotes and non-Latin letters. A name
that is too long, or two columns that the warehouse would take for one, stop the load before it
writes. Rename them in `sql`.

| Warehouse | Longest name | Columns `id` and `ID` |
|---|---|---|
| DuckDB | No limit | Stops |
| PostgreSQL | 63 bytes | Both kept |
| MySQL, MariaDB | 64 characters, no emoji, no space at the end | Stops |
| SQL Server | 128 characters | Stops, unless the database's collation is case-sensitive |
"""


def code(text: str) -> str:
    shown = text.replace("\r", "\\r").replace("\n", "\\n").replace("\t", "\\t").replace("|", "\\|")
    return f"`{shown}`"


def row(case: Case) -> str:
    source = code(case.setup.removeprefix("create ") or case.declared)
    values = (
        code(literal) + " to NULL" * (value is None) for literal, value in case.values.items()
    )
    types = ("**stops**" if isinstance(t, Stops) else code(t) for t in case.into.values())
    return f"| {' | '.join([source, ', '.join(values), *types])} |"


def page() -> str:
    head = f"| Type | Values | {' | '.join(WAREHOUSES.values())} |\n{'|---' * 6}|"
    sections = (
        "\n".join([f"## From {title}\n", head, *(row(c) for c in CASES if c.source == source), ""])
        for source, title in SOURCES.items()
    )
    return "\n".join([BEFORE, *sections, AFTER])


if __name__ == "__main__":
    if "--print" in sys.argv:
        sys.stdout.buffer.write(page().encode())
    else:
        PAGE.write_text(page(), encoding="utf-8", newline="\n")
