"""The time and memory of each feature, on DuckDB: python -m bench.features [--rows N]

A command or a Python program is timed as a whole process, through GNU time. A page is timed from
its request to its answer, and its memory is that of the server. Every result is checked.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import duckdb

DAYS = 200
TOTALS = "select count(*), sum(amount) from {}"
SALES = """
    select i as id, current_date - {days} - 1 + to_seconds(i * 86400 // {a_day}) as sold_at,
        'Branch ' || hash(i) % 12 as branch,
        'reader' || hash(i, 1) % 50000 || '@example.org' as email,
        (1 + hash(i, 2) % 5)::int as quantity,
        (1 + hash(i, 3) % 9900 / 100)::decimal(12, 2) as amount
    from range({start}, {stop}) t(i)
"""
FEEDS = """
import pyarrow.parquet

def arrow():
    yield from pyarrow.parquet.ParquetFile("../sales.parquet").iter_batches()

def dicts():
    for batch in pyarrow.parquet.ParquetFile("../sales.parquet").iter_batches(5000):
        yield from batch.to_pylist()
"""
QUARANTINE = {"between": {"column": "amount", "max": 99}, "level": "quarantine"}
# For each kind of load: its settings, and where all of the source's rows are to be found.
LOADS = {
    "mirror without monitors": ({"monitor": "off"}, "sales"),
    "mirror": ({}, "sales"),
    "history": ({"mode": "history", "key": "id"}, "sales where valid_to is null"),
    "upsert": ({"mode": "upsert", "key": "id", "cursor": "sold_at"}, "sales"),
    "mask": ({"mask": ["email"]}, "sales where email not like '%@%'"),
    "quarantine": (
        {"checks": [QUARANTINE]},
        "(select amount from sales where amount <= 99"
        " union all select amount from sales_rejected where amount > 99)",
    ),
}
PUBLISHED = {
    "parquet": "'{}/sales.parquet'",
    "csv": "read_csv('{}/sales.csv', types = {{amount: 'decimal(12, 2)'}})",
    "delta": "'{}/sales/*.parquet'",
}
FRESHLINE = (sys.executable, "-m", "freshline")
API = (sys.executable, "-c")
PAGE = (sys.executable, __file__, "--page")
OPENED = "from freshline import Project; project = Project(); "


class Bench:
    def __init__(self, folder: Path, rows: int) -> None:
        self.folder, self.rows, self.a_day = folder, rows, rows // DAYS
        self.source = folder / "shop.duckdb"

    def sales(self, start: int, stop: int) -> str:
        return SALES.format(days=DAYS, a_day=self.a_day, start=start, stop=stop)

    def change_source(self, sql: str) -> None:
        with duckdb.connect(self.source) as database:
            database.execute(sql)
            self.totals = database.sql(TOTALS.format("sales")).fetchall()[0]

    def project(self, name: str, table: dict, **sections: object) -> Path:
        (folder := self.folder / name).mkdir(exist_ok=True)
        sources = {"shop": "duckdb:///../shop.duckdb"}
        settings = {"sources": sources, "tables": {"sales": table}, **sections}
        (folder / "freshline.yaml").write_text(json.dumps(settings))
        return folder

    def timed(self, title: str, folder: Path, *command: str, status: int = 0) -> str:
        # Not by wait4, because a child's own peak starts from that of this process.
        timer = ["/usr/bin/time", "-f", "%e %U %S %M", "-o", "time.txt"]
        done = subprocess.run([*timer, *command], cwd=folder, capture_output=True, text=True)
        expect(title, done.returncode, status, done.stdout + done.stderr)
        wall, user, system, peak = map(float, (folder / "time.txt").read_text().split()[-4:])
        cpu = user + system
        if command[: len(PAGE)] == PAGE:
            wall, cpu = map(float, done.stdout.split()[-2:])
        print(f"| {title} | {wall:.2f} | {cpu:.2f} | {peak / 1024:.0f} |", flush=True)
        return done.stdout

    def check(self, title: str, file: Path, rows: str = "sales", totals: object = None) -> None:
        with duckdb.connect(file, read_only=True) as database:
            expect(title, database.sql(TOTALS.format(rows)).fetchall()[0], totals or self.totals)

    def loads(self, when: str) -> None:
        for name, (settings, rows) in LOADS.items():
            folder = self.project(name, {"from": "shop.sales", **settings})
            self.timed(f"{name}, {when}", folder, *FRESHLINE, "run")
            self.check(name, folder / "warehouse.duckdb", rows)

    def python(self) -> None:
        self.change_source(f"copy sales to '{self.folder / 'sales.parquet'}'")
        for name in ("dicts", "arrow"):
            folder = self.project(name, {"python": f"feeds.py:{name}"})
            (folder / "feeds.py").write_text(FEEDS)
            self.timed(f"`python` source of {name}", folder, *FRESHLINE, "run")
            self.check(name, folder / "warehouse.duckdb")

    def undo(self, totals_before: object) -> None:
        folder = self.folder / "upsert"
        saved = shutil.copytree(folder, self.folder / "saved")
        for way, command in {
            "command": (*FRESHLINE, "undo", "sales"),
            "Python": (*API, OPENED + "project.undo('sales')"),
            "page": (*PAGE, "undo"),
        }.items():
            self.timed(f"undo, {way}", folder, *command)
            self.check(way, folder / "warehouse.duckdb", totals=totals_before)
            shutil.rmtree(folder)
            shutil.copytree(saved, folder)

    def copy_and_publish(self) -> None:
        folder = self.folder / "mirror"
        self.timed("copy-warehouse", folder, *FRESHLINE, "copy-warehouse", "duckdb:///copy.duckdb")
        self.check("copy", folder / "copy.duckdb")
        actions = {
            kind: {"publish": {"tables": ["sales"], "to": kind, "format": kind}}
            for kind in (*PUBLISHED, "duckdb")
        }
        self.project("mirror", {"from": "shop.sales"}, actions=actions)
        for kind in actions:
            self.timed(f"publish as {kind}", folder, *FRESHLINE, "run", kind)
        for kind, rows in PUBLISHED.items():
            self.check(kind, self.source, rows.format(folder / kind))
        self.check("duckdb", folder / "duckdb" / "duckdb.duckdb")

    def hold_and_diff(self) -> None:
        folder, totals = self.folder / "mirror", self.totals
        self.change_source("update sales set amount = amount * 100")
        self.timed("held load, all rows changed", folder, *FRESHLINE, "run", "sales", status=3)
        self.check("held", folder / "warehouse.duckdb", totals=totals)
        for way, command in {
            "command": (*FRESHLINE, "diff", "sales"),
            "Python": (*API, OPENED + "print(project.diff('sales').totals['amount'].after)"),
            "page": (*PAGE, "diff"),
        }.items():
            said = self.timed(f"diff of it, {way}", folder, *command)
            expect(way, str(int(self.totals[1])) in said.replace(",", ""), True, said)

    def run(self) -> None:
        rows, a_day = self.rows, self.a_day
        print(f"| {rows:,} rows | Seconds | CPU seconds | Peak MB |\n|---|--:|--:|--:|")
        self.change_source(
            f"create table sales as {self.sales(0, rows)}; alter table sales add primary key (id)"
        )
        self.loads("first load")
        self.python()
        totals_before = self.totals
        self.change_source(
            f"update sales set amount = amount + 1 where id >= {rows - a_day} and id % 20 = 0;"
            f"insert into sales {self.sales(rows, rows + a_day)}"
        )
        self.loads("one more day")
        self.undo(totals_before)
        self.copy_and_publish()
        self.hold_and_diff()


def expect(title: str, found: object, wanted: object, details: str = "") -> None:
    if found != wanted:
        sys.exit(f"{title}: {found}, and not {wanted}.\n{details}")


def ask_page(which: str) -> None:
    """Serve the project in this folder. Prints one request's answer, seconds and CPU seconds."""
    import httpx

    from freshline.schedule import LiveConfig
    from freshline.web.accounts import Role, Visitor
    from freshline.web.server import Listener
    from freshline.web.site import Site

    live = LiveConfig(Path("freshline.yaml").absolute())
    last = live.project.store.latest(["sales"])["sales"]
    with live.project, closing(Listener()) as port, closing(Site(live)) as site, port.serving(site):
        login = {"name": "ada", "password": "a long password"}
        site.accounts.add(*login.values(), Role.ADMIN, Visitor("bench", Role.ADMIN))
        browser = httpx.Client(base_url=port.url, trust_env=False, timeout=60)
        browser.post("/login", data=login)
        csrf = browser.get("/account").text.partition('name="csrf" value="')[2].partition('"')[0]
        began, cpu = time.perf_counter(), time.process_time()
        if which == "diff":
            answer = browser.get("/step/held", params={"name": "sales", "run": last.run})
        else:
            form = {"name": "sales", "version": last.version, "csrf": csrf}
            answer = browser.post("/step/undo", data=form)
        print(answer.text, time.perf_counter() - began, time.process_time() - cpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--page", choices=["diff", "undo"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.page:
        ask_page(options.page)
    elif options.rows < 100 * DAYS:
        parser.error(f"The monitors need at least {100 * DAYS:,} rows.")
    else:
        with tempfile.TemporaryDirectory() as folder:
            Bench(Path(folder), options.rows).run()


if __name__ == "__main__":
    main()
