"""Whether a step is blocked, checked just before it does its work."""

from __future__ import annotations

import graphlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from freshline.config import Config
from freshline.config.needs import reached, script_of
from freshline.config.references import folded
from freshline.deadline import Deadline
from freshline.reporting import Reporter
from freshline.runs.dependencies import Dependencies
from freshline.runs.freshness import Freshness, Obstacle, obstacle_in, worst_obstacle
from freshline.runs.lineage import Lineage
from freshline.runs.messages import command_line
from freshline.runs.request import all_needs
from freshline.runs.results import Latest, Outcome, RunResult
from freshline.runs.store import StateStore

if TYPE_CHECKING:
    from freshline.warehouse import Warehouse
    from freshline.warehouse.records import TableRecord


class Preconditions:
    """One run's knowledge of its steps' needs. Thread-safe."""

    def __init__(
        self,
        lineage: Lineage,
        dependencies: Dependencies,
        run: RunResult,
        store: StateStore,
        warehouse: Warehouse,
    ) -> None:
        self._lineage = lineage
        self._dependencies = dependencies
        self._run = run
        self._store = store
        self._warehouse = warehouse
        self._mutex = threading.Lock()
        self._records: dict[str, TableRecord] | None = None
        self._seen: dict[str, Latest] = {}
        self.finished = {step.name: step for step in run.steps if step.outcome.is_final}

    @property
    def config(self) -> Config:
        """With the tables behind views among its needs."""
        return self._lineage.config

    def loaded(self, table: str, record: TableRecord) -> None:
        with self._mutex:
            if self._records is not None:
                self._records[table] = record

    def check(self, step: str, deadline: Deadline, reporter: Reporter) -> Obstacle | Freshness:
        """What blocks the step, or else what is known of its needs."""
        # Furthest upstream first, so that the message names the root of the trouble.
        links = {
            name: self._dependencies.blockers[name]
            for name in reached(self._dependencies.blockers, [step])
        }
        earlier = graphlib.TopologicalSorter(links).static_order()
        results = [self.finished[name] for name in earlier if name in self.finished]
        in_run = worst_obstacle(obstacle_in(r) for r in results if r.outcome is not Outcome.BLOCKED)
        if in_run and in_run.cause is Outcome.FAILED:
            # Nothing is worse, and the warehouse may be what is out of reach.
            return in_run
        if not in_run and not self._lineage.is_complete_for([step]):
            # The run could not ask when it began, or an action has created a view since.
            self._lineage = self._lineage.followed(self._warehouse, deadline)
        read = self._tables_outside_run(step)
        needs = list(dict.fromkeys([*read, *all_needs(self.config, [step, *read])]))
        if not (needs or step in self.config.actions):
            known = Freshness(self.config, {}, {})
        else:
            known = self._freshness([step, *needs], deadline)
        found = [known.obstacle(needs, self.finished), in_run, *self._half_loaded(needs, known)]
        # A step that was itself blocked is named only if the root of the trouble is not found.
        if obstacle := worst_obstacle(found) or worst_obstacle(map(obstacle_in, results)):
            return obstacle
        if self._lineage.reads(step).others:
            from freshline.runs.old_copies import OldCopies

            known_now = self._lineage, self._dependencies, self._warehouse
            OldCopies(*known_now, deadline, self._store).refuse(step, reporter)
        return known

    def freshness(self, step: str) -> Freshness:
        return self._freshness([step, *all_needs(self.config, [step])])

    def _tables_outside_run(self, step: str) -> list[str]:
        """What a `sql` action with no needs reads, other than what the run's order covers."""
        if not script_of(self.config, step) or self.config.actions[step].is_freed:
            return []
        reads, ours = self._lineage.reads(step), {result.name for result in self._run.steps}
        return [
            table
            for table in reads.steps
            if table not in ours
            and (
                table in self.config.actions
                or folded(self.config, self.config.target(table)) not in reads.written
            )
            and step not in all_needs(self.config, [table])
        ]

    def _freshness(self, steps: list[str], deadline: Deadline | None = None) -> Freshness:
        """Knowledge of the first of the steps, which needs the rest."""
        with self._mutex:
            latest = self._store.latest(steps)
            if not any(need in self.config.tables for need in steps[1:]):
                return Freshness(self.config, {}, latest)
            # Asking again only after another run's work leaves a DuckDB file free for commands.
            if self._records is None or any(
                row.run != self._run.id and row != self._seen.get(step)
                for step, row in latest.items()
            ):
                self._seen = self._store.latest()
                self._records = self._warehouse.records(deadline)
            return Freshness(self.config, dict(self._records), latest)

    def _half_loaded(self, needs: list[str], known: Freshness) -> Iterator[Obstacle]:
        """The needs that another run never started, though it loaded others of them.

        Each such table looks sound by itself, but together they mix two states of the source.
        """
        tables = self.config.tables
        sourced = [need for need in needs if need in tables and not tables[need].is_derived]
        if len(sourced) < 2 or self.finished.keys() >= set(sourced):
            return
        marks = ", ".join("?" * len(sourced))
        for row in self._store.database.rows(
            "select s.step, o.step as loaded, o.run, o.started_at from freshline_steps s "
            "join freshline_runs r on r.id = s.run join freshline_steps o on o.run = s.run "
            f"where s.step in ({marks}) and s.started_at is null and s.run <> ? "
            f"and r.warehouse = ? and o.step in ({marks}) and o.started_at is not null "
            "and o.outcome in ('updated', 'interrupted')",
            *(*sourced, self._run.id, self._run.warehouse, *sourced),
        ):
            name, latest = row["step"], known.latest.get(row["step"])
            tried_at = latest.started_at if latest else None
            if tried_at and tried_at < row["started_at"] and name not in self.finished:
                problem = f"was left out when run {row['run']} loaded {row['loaded']}"
                remedy = f"Run it first: {command_line('run', name)}"
                yield Obstacle(name, Outcome.WAITING, problem, remedy)
