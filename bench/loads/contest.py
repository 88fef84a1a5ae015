"""Running the tools side by side on one job, as whole processes, and verifying each result."""

import os
import shutil
import statistics
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from decimal import Decimal

from bench.loads import clients
from bench.loads.tools import TOOLS, Command
from tests.databases import DuckDb
from tests.relay import Relay

# A peer that took longer than this, and was not the fastest peer, is not run again.
_QUICK_SECONDS = 12


@dataclass
class Timings:
    seconds: list[float] = field(default_factory=list)
    peak_mb: float = 0

    @property
    def median(self):
        return statistics.median(self.seconds)


class Contest:
    """Each tool has a warehouse and a folder of its own, which last from one round to the next."""

    def __init__(self, bench, job, engine, check, tools=None, links=None):
        """`links` gives the delay and bandwidth to the "source" or the "warehouse"."""
        self._bench, self._job, self._engine, self._check = bench, job, engine, check
        self._tools = list(tools or bench.tools)
        self._warehouses, self._links = {}, links or {}
        self._relays = {}
        self.results = defaultdict(lambda: defaultdict(Timings))

    def start_afresh(self):
        self.clear()
        for tool in self._tools:
            folder = self._bench.work / tool
            folder.mkdir()
            is_file = self._engine == "duckdb"
            new = DuckDb(folder / "dw.duckdb") if is_file else self._bench.database(self._engine)
            self._warehouses[tool] = new

    def clear(self):
        for tool, warehouse in self._warehouses.items():
            shutil.rmtree(self._bench.work / tool)
            if self._engine != "duckdb":
                warehouse.remove()
        self._warehouses.clear()
        while self._relays:
            self._relays.popitem()[1].close()

    def round(self, work, truth, *, is_night=False):
        """Run every tool once. `truth` is a database with the rows that should arrive."""
        expected = self._totals(truth)
        for tool in list(self._tools):
            warehouse, folder = self._warehouses[tool], self._bench.work / tool
            job = replace(self._job, warehouse=warehouse.url)
            job = replace(job, **{end: self._far(end, job) for end in self._links})
            only_scans = is_night and tool == "client"
            if only_scans:
                command = Command(clients.scan(job))
            else:
                command = TOOLS[tool](job, folder, self._bench.peers)
            if not command:
                self._tools.remove(tool)
                continue
            self._bench.settle()
            seconds, peak_mb, status = _timed(command, folder)
            found = f"exit status {status}" if status else self._totals(warehouse)
            if status or not (only_scans or found == expected):
                output = (folder / "output.txt").read_text()[-1500:]
                print(f"  {tool} is out: {found}, expected {expected}\n{output}")
                if tool == "freshline":
                    raise SystemExit(1)
                self._tools.remove(tool)
                continue
            print(f"  {work}: {tool} {seconds:.2f} s, {peak_mb:.0f} MB", flush=True)
            timings = self.results[work][tool]
            timings.seconds.append(seconds)
            timings.peak_mb = max(timings.peak_mb, peak_mb)
        others = set(self._tools) - {"freshline", "baseline", "one-connection", "unmonitored"}
        # The headline is against dlt and Sling, so the fastest of those must stay.
        others -= {"pgcopydb", "client"}
        peers = {tool: t.median for tool, t in self.results[work].items() if tool in others}
        for tool, median in peers.items():
            if median > max(_QUICK_SECONDS, min(peers.values())):
                self._tools.remove(tool)

    def _far(self, end, job):
        # The same relay each time, since a source at another address is another source.
        if (url := getattr(job, end)) not in self._relays:
            self._relays[url] = Relay(url, *self._links[end])
        return self._relays[url].url

    def _totals(self, database):
        union = " union all ".join(f"select * from {table}" for table in self._job.tables)
        row = database.rows(f"select {self._check} from ({union}) t")[0]
        return [value if isinstance(value, int | Decimal) else str(value)[:10] for value in row]


def _timed(command, folder):
    # Through GNU time, because a child's own peak starts from that of this large process.
    arguments = ["/usr/bin/time", "-f", "%M", "-o", "peak.txt", *command.arguments]
    with (folder / "output.txt").open("w") as output:
        began = time.perf_counter()
        status = subprocess.call(
            arguments,
            cwd=folder,
            env=os.environ | command.environment,
            stdout=output,
            stderr=output,
        )
        seconds = time.perf_counter() - began
    return seconds, int((folder / "peak.txt").read_text().split()[-1]) / 1024, status


def table_row(title, by_tool):
    ours = by_tool["freshline"]
    cells = []
    for peer in ("dlt", "sling", "pgcopydb"):
        runs = [timings for tool, timings in by_tool.items() if tool.startswith(peer)]
        best = min(runs, key=lambda timings: timings.median, default=None)
        cells.append(best)
    fastest = min((best.median for best in cells if best), default=None)
    shown = [f"{t.median:.2f} s, {t.peak_mb:,.0f} MB" if t else "-" for t in (ours, *cells)]
    ratio = f"{fastest / ours.median:.1f}x" if fastest else "-"
    if own := by_tool.get("client"):
        ratio += f" ({ours.median / own.median:.2f} times the own clients' {own.median:.2f} s)"
    if alone := by_tool.get("one-connection"):
        ratio += f" ({alone.median / ours.median:.1f}x one connection, {alone.median:.2f} s)"
    for name in ("baseline", "unmonitored"):
        if other := by_tool.get(name):
            shown[0] += f" ({ours.median / other.median - 1:+.0%} on {other.median:.2f} s {name})"
    return f"| {title} | {' | '.join(shown)} | {ratio} |"
