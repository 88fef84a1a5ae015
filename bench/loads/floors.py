"""What the databases alone take over the work of a load, driven by their own clients."""

import shlex
import statistics
import subprocess
import sys
import time
from collections import defaultdict

from bench.loads.workloads import LINEITEM_COLUMNS

_CREATE = f"create table lineitem ({LINEITEM_COLUMNS})"
_VACUUM = "vacuum (analyze, truncate false) lineitem"


def _psql(database, *statements):
    commands = [word for statement in statements for word in ("-c", statement)]
    return shlex.join(["psql", "-qX", "-v", "ON_ERROR_STOP=1", database.url, *commands])


def _seconds(bench, command):
    bench.settle()
    began = time.perf_counter()
    subprocess.run(["bash", "-o", "pipefail", "-c", command], check=True)
    return time.perf_counter() - began


def _into_postgres(bench, feed, form):
    warehouse = bench.database("postgres")
    fill = f"copy lineitem from stdin ({form}, freeze {{}})"
    first = ("begin", _CREATE, fill.format(True), "commit")
    again = ("begin", "delete from lineitem", fill.format(False), "commit", _VACUUM)
    for work, statements in (("First load", first), ("Reload", again)):
        yield work, _seconds(bench, f"{feed} {_psql(warehouse, *statements)}")
    warehouse.remove()


def _into_duckdb(bench, file):
    """It is told the types, and rounds what does not fit them."""
    warehouse = bench.work / "floor.duckdb"
    sql = f"{_CREATE}; copy lineitem from '{file}'"
    program = f"import duckdb; duckdb.connect({str(warehouse)!r}).execute({sql!r}).close()"
    seconds = _seconds(bench, shlex.join([sys.executable, "-c", program]))
    warehouse.unlink()
    return seconds


def rows(bench):
    source, csv, events = bench.lineitem("postgres"), bench.files("csv")[0], bench.work / "a.jsonl"
    lines = source.column(f"select row_to_json(l)::text from lineitem l limit {bench.rows // 3}")
    events.write_text("".join(f"{line}\n" for line in lines))
    feeds = {
        "a pipe": (
            _psql(source, "copy lineitem to stdout (format binary)") + " |",
            "format binary",
        ),
        "CSV": (f"< {shlex.quote(str(csv))}", "format csv, header"),
    }
    found = defaultdict(list)
    for _ in range(bench.rounds):
        for origin, feed in feeds.items():
            for work, seconds in _into_postgres(bench, *feed):
                found[f"{work} of PostgreSQL from {origin}"].append(seconds)
        for origin, file in (("CSV", csv), ("JSON Lines", events)):
            found[f"First load of DuckDB from {origin}"].append(_into_duckdb(bench, file))
    return [f"| {title} | {statistics.median(times):.2f} |" for title, times in found.items()]
