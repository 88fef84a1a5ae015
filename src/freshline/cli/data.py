"""`query` and `verify`."""

import csv
import io
import itertools
import json
import math
import sys
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Any

import typer

from freshline.cli.options import ConfigOption, JsonOption, open_project
from freshline.cli.output import grid, jsonable, print_json, say
from freshline.errors import UsageError
from freshline.wording import count

_SHOWN_ROWS = 1000


def query(
    ctx: typer.Context,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="A query in the warehouse's dialect.")],
    as_csv: Annotated[bool, typer.Option("--csv", help="Print every row as UTF-8 CSV.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Run a SQL query on the warehouse, read-only.

    Shows the first 1,000 rows. With --json, which gives a list of objects, or --csv, all of them.
    """
    if as_csv and as_json:
        raise UsageError("Choose one of --csv and --json.")
    with open_project(ctx, config).stream(sql) as batches:
        names = batches.schema.names
        rows = (row for batch in batches for row in zip(*map(_values, batch.columns), strict=True))
        (_print_objects if as_json else _print_csv if as_csv else _print_grid)(names, rows)


def _values(column: Any) -> list[Any]:
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError):
        return [_value(scalar) for scalar in column]


def _value(scalar: Any) -> Any:
    try:
        return scalar.as_py()
    except (OverflowError, ValueError):
        # Python's dates stop at the year 9999, and at microseconds.
        if abs(scalar.value) >= 2 ** (scalar.type.bit_width - 1) - 1:
            return "infinity" if scalar.value > 0 else "-infinity"
        return scalar.cast("string").as_py()


def _text(value: Any) -> str | None:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, default=jsonable, ensure_ascii=False)
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value.hex() if isinstance(value, bytes) else None if value is None else str(value)


def _print_grid(names: list[str], rows: Iterator[tuple[Any, ...]]) -> None:
    shown = list(itertools.islice(rows, _SHOWN_ROWS))
    numbers = {n for row in shown for n, v in enumerate(row) if type(v) in (int, float, Decimal)}
    say("\n".join(grid(names, ([_text(value) for value in row] for row in shown), numbers)))
    has_more = next(rows, None) is not None
    say(f"({count(len(shown))}{' shown; for all of them, add --csv' if has_more else ''})")


def _print_csv(names: list[str], rows: Iterator[tuple[Any, ...]]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    writer = csv.writer(sys.stdout)
    writer.writerow(names)
    writer.writerows(map(_text, row) for row in rows)


def _print_objects(names: list[str], rows: Iterator[tuple[Any, ...]]) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise UsageError(f"Two columns are called '{repeated[0]}'. Rename one with AS.")
    keys = [json.dumps(name) for name in names]
    opening = "["
    for row in rows:
        members = ", ".join(f"{key}: {_json(v)}" for key, v in zip(keys, row, strict=True))
        sys.stdout.write(f"{opening}\n  {{{members}}}")
        opening = ","
    print("[]" if opening == "[" else "\n]")


def _json(value: Any) -> str:
    """A decimal keeps all of its digits. NaN and infinity, which JSON lacks, are text."""
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_json, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{json.dumps(k)}: {_json(v)}' for k, v in value.items())}}}"
    text = json.dumps(value, default=jsonable)
    return f'"{text}"' if isinstance(value, float) and not math.isfinite(value) else text


def verify(
    ctx: typer.Context,
    table: Annotated[str, typer.Argument(metavar="TABLE", help="A table of the configuration.")],
    limit: Annotated[
        int,
        typer.Option(
            "--limit", "-n", metavar="N", min=1, max=10_000, help="Rows to show from each side."
        ),
    ] = 20,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Compare every row of a table with its source.

    Nothing is changed. Exits with 1 if they differ.
    """
    found = open_project(ctx, config).verify(table, limit=limit)
    if as_json:
        print_json(found)
    else:
        has = f"{found.warehouse_rows:,}" + f", with {found.rejected:,} more rejected" * bool(
            found.rejected
        )
        say(f"The source has {count(found.source_rows)} and {table} has {has}.")
        if found.ok:
            kept = f" It also keeps {count(found.only_in_warehouse)} that the source no longer has."
            where = "accounted for" if found.rejected else "in it"
            say(f"Every row of the source is {where}.{kept if found.only_in_warehouse else ''}")
        else:
            say(
                f"They differ: {count(found.only_in_source)} only in the source and "
                f"{found.only_in_warehouse:,} only in the warehouse. "
                "A row whose values differ counts on both sides.\n"
            )
            rows = ((side, *row) for side, row in found.samples)
            say("\n".join(grid(("only in", *found.columns), rows)))
    raise typer.Exit(0 if found.ok else 1)
