"""When a step must wait for another run, so that nothing reads half of a load.

A step waits for what it reads while another run has that pending or running. Likewise, it waits
while a step of another run reads its result. A step says what it reads before it looks at the
others, so of two that start at once, at least one sees the other.
"""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from freshline.runs.database import Statement, upsert
from freshline.runs.lineage import Lineage
from freshline.runs.messages import some_of
from freshline.runs.request import Clock
from freshline.runs.results import Outcome, RunResult
from freshline.runs.store import StateStore
from freshline.runs.wait_graph import WaitGraph
from freshline.wording import duration

# A cycle must last this long, since other runs' rows are read one by one and written in batches.
DEADLOCK_SECONDS = 5.0


@dataclass
class _Wait:
    since: float
    reads: set[str]
    earlier: set[str] | None = None
    """The runs that had work for it when it first asked. Later ones wait for it instead."""
    runs: set[str] = field(default_factory=set)
    deadlocked_since: float | None = None


class Overlaps:
    """Answers one run's dispatcher, and never blocks: a step that waits holds no thread or file."""

    def __init__(
        self,
        store: StateStore,
        run: RunResult,
        lineage: Lineage,
        now: Clock,
        log: Callable[[str, str], None],
    ) -> None:
        self._store = store
        self._database = store.database
        self._run = run
        self._lineage = lineage
        self._now = now
        self._log = log
        self._waits: dict[str, _Wait] = {}
        self._overtaken: set[str] = set()
        self._seen: WaitGraph | None = None
        self.behind: set[str] = set()
        """Steps that were found to wait for another run to finish something that they need."""
        self.timed_out: dict[str, str] = {}
        """Why each step that waited for too long must fail."""
        self._database.write(*self.clearing())

    def clearing(self) -> list[Statement]:
        tables = ("freshline_reads", "freshline_waits")
        return [(f"delete from {table} where run = ?", [self._run.id]) for table in tables]

    def look_again(self) -> None:
        """Until this is called, one look at the other runs serves all steps that read nothing."""
        self._seen = None

    def may_start(self, step: str) -> bool:
        wait = self._waits.get(step) or self._announce(step)
        reasons = self._in_the_way(step, wait)
        # A run whose process has died still shows as running until someone looks.
        if reasons and self._store.mark_interrupted():
            self.look_again()
            reasons = self._in_the_way(step, wait)
        limit = self._lineage.config.time_limit(step)
        if reasons and time.monotonic() > wait.since + limit:
            self.timed_out[step] = (
                f"The step waited for its whole time limit of {duration(limit)}, and was not "
                f"started. {' '.join(reasons.values())}"
            )
            reasons = {}
        elif reasons and self._is_deadlocked(wait, reasons):
            self._log(step, f"Going ahead of run {some_of(list(reasons))} to end a deadlock.")
            self._overtaken.update(reasons)
            reasons = {}
        for run in reasons.keys() - wait.runs:
            self._log(step, f"{reasons[run]} Waiting for it.")
        self._record(step, wait, set(reasons))
        return not reasons

    def _announce(self, step: str) -> _Wait:
        reads = self._lineage.upstream(step)
        if reads:
            row = {"run": self._run.id, "step": step, "names": reads}
            self._database.write(upsert("freshline_reads", "run, step", row))
            self.look_again()
        wait = self._waits[step] = _Wait(time.monotonic(), set(reads))
        return wait

    def _in_the_way(self, step: str, wait: _Wait) -> dict[str, str]:
        """The runs to wait for, each with a sentence that says why."""
        reasons = {}
        others = self._graph().to_wait_for()
        for run in others:
            for name, outcome in self._unfinished(run) if wait.reads else ():
                is_ahead = run not in self._overtaken and (
                    wait.earlier is None or run in wait.earlier
                )
                if name in wait.reads and (is_ahead or outcome == Outcome.RUNNING):
                    reasons[run] = f"Run {run} has not finished {name}."
                    self.behind.add(step)
        if wait.earlier is None:
            wait.earlier = set(reasons)
        for run in others:
            for reader in self._readers(run, step):
                reasons.setdefault(run, f"In run {run}, {reader} is using {step}.")
        return reasons

    def _graph(self) -> WaitGraph:
        jobs = self._lineage.config.jobs
        self._seen = self._seen or WaitGraph(self._database, self._run, jobs, self._now())
        return self._seen

    def _unfinished(self, run: str) -> list[tuple[str, str]]:
        """Interrupted steps count, since such a run is waited for only if it is to be resumed."""
        sql = "select step, outcome from freshline_steps where run = ? and outcome in (?, ?, ?)"
        rows = self._database.rows(sql, run, "pending", "running", "interrupted")
        return [(row["step"], row["outcome"]) for row in rows]

    def _readers(self, run: str, step: str) -> list[str]:
        """The steps of another run that use `step`, unless they are letting this run go first."""
        rows = self._database.rows(
            "select r.step, r.names from freshline_reads r "
            "join freshline_steps s on s.run = r.run and s.step = r.step "
            "where r.run = ? and s.outcome in ('pending', 'running') and not exists (select 1 "
            "from freshline_waits w where w.run = r.run and w.step = r.step and w.other_run = ?)",
            *(run, self._run.id),
        )
        return [row["step"] for row in rows if step in row["names"]]

    def _record(self, step: str, wait: _Wait, runs: set[str]) -> None:
        if runs != wait.runs:
            wait.runs = runs
            self._database.write(
                ("delete from freshline_waits where run = ? and step = ?", [self._run.id, step]),
                *(
                    ("insert into freshline_waits values (?, ?, ?)", [self._run.id, step, other])
                    for other in runs
                ),
            )

    def _is_deadlocked(self, wait: _Wait, runs: Collection[str]) -> bool:
        if not self._graph().must_give_way(runs):
            wait.deadlocked_since = None
            return False
        wait.deadlocked_since = wait.deadlocked_since or time.monotonic()
        return time.monotonic() > wait.deadlocked_since + DEADLOCK_SECONDS
