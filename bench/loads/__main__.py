"""Times freshline beside its peers. Run `make bench`, or `python -m bench.loads --help`."""

import argparse
import contextlib
import functools
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import duckdb

from bench.loads import connectors, far, workloads
from bench.loads.contest import Contest, table_row
from bench.loads.tools import TOOLS, USUAL_TOOLS, Job, baseline
from bench.loads.workloads import LINEITEM_CHECK, LINEITEM_COLUMNS, LINEITEM_NAMES, SHAPES
from tests import databases, servers
from tests.clickhouse.server import ClickHouseServer

NAMES = {"postgres": "PostgreSQL", "mariadb": "MariaDB", "duckdb": "DuckDB", "csv": "CSV"}
NAMES["parquet"] = "Parquet"
WAREHOUSES = ("duckdb", "postgres")
_ROWS_AT_SCALE_1 = 6_000_000
_SERVERS = {
    "postgres": lambda: servers.PostgresServer(
        ("shared_buffers=1GB", "max_wal_size=8GB", "max_connections=500")
    ),
    "mariadb": lambda: servers.MariaDbServer(
        ("innodb_buffer_pool_size=2G", "innodb_log_file_size=1G")
    ),
    "clickhouse": ClickHouseServer,
}


class Bench:
    def __init__(self, options, work, exits):
        self.tools, self.rounds, self.rows = options.tools, options.rounds, options.rows
        self.peers, self.work, self._exits = options.peers.absolute(), work, exits
        self._servers = {}
        self.shape, self.shaped_rows = None, 0

    def database(self, engine):
        """A new database on a server that keeps its default durability."""
        if engine not in self._servers:
            self._servers[engine] = _SERVERS[engine]()
            self._exits.callback(self._servers[engine].remove)
        return databases.SERVED[engine](self._servers[engine])

    def settle(self):
        """Let no tool pay for the writes of the one before."""
        self.postgres.run("checkpoint")
        os.sync()

    @functools.cached_property
    def postgres(self):
        database = self.database("postgres")
        database.run("alter system set autovacuum = off", "select pg_reload_conf()")
        return database

    @functools.cache  # noqa: B019
    def files(self, kind):
        """Lineitem as a file, and a second file in which every row differs."""
        paths = [self.work / f"{name}.{kind}" for name in ("lineitem", "changed")]
        scale = str(self.rows / _ROWS_AT_SCALE_1)
        generate = [self.peers / "bin" / "tpchgen-cli", kind, "-s", scale, "--tables=lineitem"]
        subprocess.run([*generate, "--output-dir", self.work], check=True, capture_output=True)
        declared = re.findall(r"(l_\w+) (\S+?),?\s", LINEITEM_COLUMNS)
        rows = (
            f"read_csv('{paths[0]}', columns={dict(declared)})"
            if kind == "csv"
            else f"'{paths[0]}'"
        )
        duckdb.sql(
            f"copy (select * replace (l_partkey + 1 as l_partkey) from {rows}) to '{paths[1]}'"
        )
        return paths

    @functools.cache  # noqa: B019
    def lineitem(self, engine):
        """A database with lineitem, and as `changed` a copy in which every row differs."""
        database = self.postgres if engine == "postgres" else self.database(engine)
        key = "primary key (l_orderkey, l_linenumber)"
        for path in self.files("csv"):
            if engine == "postgres":
                database.run(
                    f"create table {path.stem} ({LINEITEM_COLUMNS})",
                    f"copy {path.stem} from '{path}' csv header",
                    f"alter table {path.stem} add {key}",
                    f"vacuum analyze {path.stem}",
                )
            else:
                database.run(
                    f"create table {path.stem} ({LINEITEM_COLUMNS}, {key})",
                    f"load data infile '{path}' into table {path.stem} fields terminated by ','"
                    f""" optionally enclosed by '"' ignore 1 lines ({", ".join(LINEITEM_NAMES)})""",
                )
        return database


def _swap(rename):
    for old, new in (("lineitem", "spare"), ("changed", "lineitem"), ("spare", "changed")):
        rename(old, new)


def route(bench, source, warehouse):
    is_file = source in ("csv", "parquet")
    truth = bench.lineitem("postgres" if is_file else source)
    place = str(bench.files(source)[0]) if is_file else truth.url

    def change_every_row():
        _swap(lambda old, new: truth.run(f"alter table {old} rename to {new}"))
        if is_file:
            _swap(lambda old, new: Path(place).with_stem(old).rename(Path(place).with_stem(new)))

    contest = Contest(bench, Job(place, "", ["lineitem"]), warehouse, LINEITEM_CHECK)
    for _ in range(bench.rounds):
        contest.start_afresh()
        contest.round("first load", truth)
        if warehouse != "mariadb":
            change_every_row()
            contest.round("every row changed", truth)
            change_every_row()
    return contest


def nights(bench, job, warehouse, check, change, work, rewrite=()):
    """A first load, then rounds that each follow one night's `change`.

    A `rewrite` of every row comes before them. After nights with few edits it would be held.
    """
    source = bench.postgres
    contest = Contest(bench, job, warehouse, check)
    contest.start_afresh()
    contest.round("first load", source)
    if rewrite:
        source.run(*rewrite)
        contest.round("every row changed", source)
    for _ in range(bench.rounds):
        source.run(*change())
        contest.round(work, source, is_night=True)
    return contest


def nightly(bench, warehouse, cursor=None, edited=10):
    source = bench.lineitem("postgres")
    source.run(
        "create table night (like lineitem including all)",
        "insert into night table lineitem",
        "vacuum analyze night",
    )
    edits = [] if cursor else workloads.scattered_edits("night", "l_partkey", edited)
    statements = [workloads.lineitem_growth("night", bench.rows), *edits]
    work = "append 0.1% new rows" if cursor else "nightly full"
    job = Job(source.url, "", ["night"], cursor)
    contest = nights(bench, job, warehouse, LINEITEM_CHECK, lambda: statements, work)
    source.run("drop table night")
    del contest.results["first load"]
    return contest


def shaped(bench, shape, warehouse):
    source, rows = bench.postgres, shape.rows * bench.rows // 3_000_000
    if bench.shape is not shape:
        source.run(
            "drop table if exists shaped cascade",
            f"create table shaped as {shape.insert(0, rows)}",
            f"alter table shaped add primary key ({shape.key})",
            f"create view seen as {shape.view or 'table shaped'}",
            "vacuum analyze shaped",
        )
        bench.shape, bench.shaped_rows = shape, rows

    def change():
        new = shape.insert(bench.shaped_rows, rows // 1000)
        bench.shaped_rows += rows // 1000
        return [f"insert into shaped {new}", *workloads.scattered_edits("shaped", "n")]

    job = Job(source.url, "", ["seen" if shape.view else "shaped"], is_view=bool(shape.view))
    rewrite = ("update shaped set n = n + 1", "vacuum full shaped", "vacuum analyze shaped")
    return nights(bench, job, warehouse, shape.check, change, "nightly full", rewrite)


def exported(bench, shape, rows, files):
    """A shape as CSV files. Where there are several, each night brings one more."""
    source, rows = bench.postgres, rows * bench.rows // 3_000_000
    source.run(f"create table exported as {shape.insert(0, rows)}")
    folder, each = Path(tempfile.mkdtemp(dir=bench.work)), rows // files

    def export(number):
        select = f"copy ({shape.insert(number * each, each)}) to stdout csv header"
        with source.connect() as connection, connection.cursor().copy(select) as lines:
            (path := folder / f"{number:04}.csv").write_bytes(b"".join(lines))
        # A file that was just saved would be watched for a moment.
        os.utime(path, (time.time() - 60,) * 2)

    for number in range(files):
        export(number)
    job = Job(str(folder / "*.csv"), "", ["exported"], has_line_breaks="body" in shape.select)
    contest = Contest(bench, job, "duckdb", shape.check)
    for _ in range(bench.rounds):
        contest.start_afresh()
        contest.round("first load", source)
    for number in range(files, files + bench.rounds) if files > 1 else ():
        source.run(f"insert into exported {shape.insert(number * each, each)}")
        export(number)
        contest.round("one more file", source)
    source.run("drop table exported")
    return contest


def small_tables(bench, count, warehouse):
    source, shape = bench.database("postgres"), workloads.SMALL_TABLE
    tables = workloads.create_small_tables(source, count)
    contest = Contest(bench, Job(source.url, "", tables), warehouse, shape.check)
    for _ in range(bench.rounds):
        contest.start_afresh()
        contest.round("first load", source)
        contest.round("no change", source)
    return contest


def memory(bench, select, cursor, check, warehouse):
    source = bench.lineitem("postgres")
    source.run("drop view if exists large", f"create view large as {select}")
    contest = Contest(
        bench, Job(source.url, "", ["large"], cursor), warehouse, check, ["freshline"]
    )
    contest.start_afresh()
    contest.round("first load", source)
    source.run("drop view large")
    return contest


def cases():
    for source in ("postgres", "mariadb", "csv", "parquet"):
        for warehouse in (*WAREHOUSES, *["mariadb"] * (source == "postgres")):
            yield f"{NAMES[source]} to {NAMES[warehouse]}", route, (source, warehouse)
    for source in ("postgres", "parquet"):
        yield f"{NAMES[source]} to ClickHouse", route, (source, "clickhouse")
    yield "Nights to ClickHouse", nightly, ("clickhouse",)
    for warehouse in WAREHOUSES:
        to = f"to {NAMES[warehouse]}"
        yield f"JSON Lines {to}", connectors.json_lines, (warehouse,)
        yield f"S3 {to}", connectors.s3, (warehouse,)
        yield f"REST {to}", connectors.rest, (warehouse,)
        # dlt's own way to ODBC is SQLAlchemy, which has none for PostgreSQL.
        yield f"ODBC: MariaDB {to}", connectors.odbc, ("mariadb", warehouse, "pyodbc")
        title = f"ODBC: PostgreSQL {to}, with arrow-odbc added to dlt"
        yield title, connectors.odbc, ("postgres", warehouse, "arrow-odbc")
        yield f"Nights {to}", nightly, (warehouse,)
        yield f"Busy nights {to}", nightly, (warehouse, None, 250)
        yield f"Increments {to}", nightly, (warehouse, "l_orderkey")
        yield f"100 small tables {to}", small_tables, (100, warehouse)
        yield f"One small table {to}", small_tables, (1, warehouse)
        yield f"Memory: ten times the rows, {to}", memory, (*workloads.TENFOLD, warehouse)
        yield f"Memory: a million ties of 2 KB, {to}", memory, (*workloads.TIES, warehouse)
        yield f"Far source: one large table {to}", far.large_table, (warehouse,)
    yield "Far source: 40 tables to DuckDB", far.small_tables, ("source", "duckdb")
    for warehouse in ("postgres", "mariadb"):
        title = f"Far warehouse: 40 tables to {NAMES[warehouse]}"
        yield title, far.small_tables, ("warehouse", warehouse)
    for name, rows in (
        ("200 columns", 100_000),
        ("long text and JSON", 100_000),
        ("UUID key", 10**6),
    ):
        yield f"CSV file: {name}", exported, (SHAPES[name], rows, 1)
    yield "CSV files: 1,000 of 300 rows", exported, (workloads.SMALL_TABLE, 300_000, 1000)
    yield "CSV files: 60 of 50,000 rows", exported, (workloads.SMALL_TABLE, 3_000_000, 60)
    for name, shape in SHAPES.items():
        for warehouse in WAREHOUSES:
            yield f"Shape: {name}, to {NAMES[warehouse]}", shaped, (shape, warehouse)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the cases' titles")
    parser.add_argument("--peers", type=Path, default=Path("bench/work/peers"))
    parser.add_argument("--tools", nargs="+", default=USUAL_TOOLS, choices=TOOLS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--baseline", type=Path, help="also time the code in this src folder")
    options = parser.parse_args()
    if options.baseline:
        TOOLS["baseline"] = functools.partial(baseline, options.baseline.absolute())
        options.tools.insert(1, "baseline")
    table = [
        "| Work | freshline | dlt | Sling | pgcopydb | Ratio to the fastest |",
        "|---" * 6 + "|",
    ]
    with contextlib.ExitStack() as exits:
        work = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="freshline-bench-")))
        work.chmod(0o755)
        bench = Bench(options, work, exits)
        for title, run, arguments in cases():
            if re.search(options.only, title):
                print(title, flush=True)
                contest = run(bench, *arguments)
                contest.clear()
                rows = [table_row(f"{title}: {w}", found) for w, found in contest.results.items()]
                print("\n".join(rows), flush=True)
                table += rows
    print("\n" + "\n".join(table))


main()
