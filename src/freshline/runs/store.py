"""Reading and maintaining the run log. `log_writer` writes a run's own rows."""

from __future__ import annotations

import copy
from collections.abc import Collection
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from freshline.config.urls import DatabaseUrl
from freshline.errors import UsageError
from freshline.names import TableName
from freshline.runs.database import Database, Row, Statement, update, upsert
from freshline.runs.results import KeptExport, Latest, LogLine, Outcome, RunResult, StepResult
from freshline.runs.warehouses import inheritance, warehouse_id

if TYPE_CHECKING:
    from freshline.actions.context import Export
    from freshline.load.request import EarlierCopy

_INTERRUPTED = "The process ended without recording an outcome."
_RUN_AGAIN = "Run it again: it goes on from what was committed."
_EXPORT_COLUMNS = "run, step, file_name, media_type, kept_at, bytes"
_BY_WAREHOUSE = ("runs", "latest", "memory", "sizes", "alerts")


def run_lock(run: str) -> str:
    """The lock that a run's process holds for as long as it lives."""
    return f"run {run}"


def action_lock(action: str) -> str:
    """The lock that is held while an action is carried out."""
    return f"action {action}"


def check_claim(run: str, claim: int) -> Statement:
    """Touches a row only while `claim` is the latest, and keeps it so until the commit."""
    return "update freshline_runs set claim = claim where id = ? and claim = ?", [run, claim]


def save_run(run: RunResult) -> Statement:
    return upsert("freshline_runs", "id", _without(vars(run), "steps"))


def save_step(step: StepResult) -> Statement:
    row = {"step": step.name, **_without(vars(step), "name", "checks")}
    return upsert("freshline_steps", "run, step", row)


def save_latest(warehouse: int, step: StepResult, **success: Any) -> Statement:
    """Make `step` the latest of its name. `success` sets further columns of `Latest`."""
    columns = ("kind", "run", "outcome", "started_at", "ended_at", "message", "remedy", "warnings")
    row = {column: getattr(step, column) for column in (*columns, "cancelled")}
    row |= {"step": step.name, **success}
    return upsert("freshline_latest", "warehouse, step", {"warehouse": warehouse, **row})


def save_target(warehouse: int, step: str, table: TableName) -> Statement:
    """Note that a step has filled a warehouse table."""
    sql = "insert into freshline_targets values (?, ?, ?) on conflict do nothing"
    return sql, [warehouse, str(table), step]


def _without(row: Row, *columns: str) -> Row:
    return {column: value for column, value in row.items() if column not in columns}


def _typed(row: Row) -> Row:
    return {**row, "outcome": Outcome(row["outcome"])}


def _run(row: Row) -> RunResult:
    known = {key: value for key, value in row.items() if key in RunResult.__dataclass_fields__}
    return RunResult(**_typed(known))


def _step(row: Row) -> StepResult:
    row["outcome"] = Outcome(row["outcome"])
    row["cause"] = row["cause"] and Outcome(row["cause"])
    return StepResult(name=row.pop("step"), **row)


class StateStore:
    """Thread-safe, and connects on first use. `database` takes any other query.

    The history covers every warehouse. Latest outcomes, memory and sizes are those of one.
    """

    def __init__(self, url: DatabaseUrl, warehouse: str = "") -> None:
        self.database = Database(url)
        self._name = warehouse
        self._has_claimed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def of_warehouse(self, name: str) -> Self:
        """The state of a warehouse, on the same connection."""
        store = self if name == self._name else copy.copy(self)
        store._name = name
        return store

    @property
    def warehouse(self) -> int:
        return warehouse_id(self._name)

    def claimed_warehouse(self) -> int:
        """The warehouse's id. The first to ask gets the rows that name no warehouse."""
        if self._name and not self._has_claimed:
            if not self.database.rows("select id from freshline_warehouses limit 1"):
                claim = "update freshline_{} set warehouse = ? where warehouse = 0"
                claims = ((claim.format(table), [self.warehouse]) for table in _BY_WAREHOUSE)
                self.database.write(self._registration(), *claims, durable=True)
            self._has_claimed = True
        return self.warehouse

    def _registration(self) -> Statement:
        return upsert("freshline_warehouses", "id", {"id": self.warehouse, "name": self._name})

    def is_new_beside_others(self) -> bool:
        """Whether the state began with another warehouse, and this one has yet to `inherit`."""
        sql = "select id from freshline_warehouses where id = ?"
        return bool(self._name) and not self.database.rows(sql, self.claimed_warehouse())

    def inherit(self, versions: Collection[str]) -> None:
        """Begin with the state of the warehouse that this is a copy of, if it is one."""
        copies = inheritance(self.database, self.warehouse, versions)
        self.database.write(self._registration(), *copies, durable=True)

    def copies(self, step: str) -> list[EarlierCopy]:
        """A table step as it was last loaded into each warehouse, the most recent first."""
        from freshline.load.request import EarlierCopy

        self.claimed_warehouse()
        rows = self.database.rows(
            "select coalesce(w.name, 'another warehouse') as name, l.rows_total, l.newest "
            "from freshline_latest l left join freshline_warehouses w on w.id = l.warehouse "
            "where l.step = ? and l.rows_total is not null order by l.succeeded_at desc",
            step,
        )
        return [EarlierCopy(*row.values()) for row in rows]

    def steps_that_filled(self, table: TableName) -> list[str]:
        sql = "select step from freshline_targets where warehouse = ? and table_name = ?"
        return [row["step"] for row in self.database.rows(sql, self.warehouse, str(table))]

    def runs(
        self,
        *,
        job: str | None = None,
        outcome: Outcome | None = None,
        cancelled: bool | None = None,
        before: datetime | None = None,
        limit: int = 20,
    ) -> list[RunResult]:
        """Runs without their steps, newest first."""
        filters = {
            "job = ?": job,
            "outcome = ?": outcome and str(outcome),
            "started_at < ?": before,
        }
        given: Row = {condition: value for condition, value in filters.items() if value}
        given |= {} if cancelled is None else {"cancelled = ?": cancelled}
        rows = self.database.rows(
            f"select * from freshline_runs where {' and '.join(given) or 'true'} "
            "order by started_at desc, id desc limit ?",
            *given.values(),
            limit,
        )
        return [_run(row) for row in rows]

    def run(self, run: str) -> RunResult | None:
        """A run with its steps and their checks."""
        rows = self.database.rows("select * from freshline_runs where id = ?", run)
        if not rows:
            return None
        result = _run(rows[0])
        steps = {row["step"]: _step(row) for row in self._of_run("freshline_steps", run)}
        for row in self._of_run("freshline_checks", run):
            from freshline.load.request import CheckResult

            row["sample_columns"] = tuple(row["sample_columns"])
            row["sample_rows"] = tuple(map(tuple, row["sample_rows"]))
            check = CheckResult(**_without(row, "run", "step", "position"))
            steps[row["step"]].checks.append(check)
        result.steps = list(steps.values())
        return result

    def _of_run(self, table: str, run: str) -> list[Row]:
        return self.database.rows(f"select * from {table} where run = ? order by position", run)

    def find_run(self, text: str) -> RunResult:
        """The run with this id, the newest whose id ends so, or the newest of all for `last`."""
        if found := self.run(text):
            return found
        ending = "" if text == "last" else text
        rows = self.database.rows(
            "select id from freshline_runs where substr(id, length(id) - ?) = ? "
            "order by started_at desc, id desc limit 1",
            len(ending) - 1,
            ending,
        )
        if rows and (found := self.run(rows[0]["id"])):
            return found
        missing = f"There is no run '{text}'." if ending else "Nothing has run yet."
        raise UsageError(missing, remedy="Runs are listed by: freshline history")

    def step_history(
        self, step: str, *, before: datetime | None = None, limit: int = 20
    ) -> list[StepResult]:
        """One step's results without their checks, newest first."""
        rows = self.database.rows(
            "select * from freshline_steps where step = ? and started_at "
            f"{'< ?' if before else 'is not null'} order by started_at desc, run desc limit ?",
            *(step, *([before] if before else []), limit),
        )
        return [_step(row) for row in rows]

    def updates(self, step: str, *, limit: int) -> list[StepResult]:
        """The results in which a step changed this warehouse, newest first."""
        rows = self.database.rows(
            "select s.* from freshline_steps s join freshline_runs r on r.id = s.run "
            "where s.step = ? and s.outcome = 'updated' and r.warehouse = ? "
            "order by s.started_at desc, s.run desc limit ?",
            *(step, self.claimed_warehouse(), limit),
        )
        return [_step(row) for row in rows]

    def running_steps(self) -> list[StepResult]:
        rows = self.database.rows(
            "select * from freshline_steps where outcome = 'running' "
            "and run in (select id from freshline_runs "
            "where outcome = 'running' and warehouse = ?)",
            self.claimed_warehouse(),
        )
        return [_step(row) for row in rows]

    def latest(self, steps: Collection[str] | None = None) -> dict[str, Latest]:
        """The latest outcome of these steps, or of all that ever ran, removed ones included."""
        which = "" if steps is None else f"and step in ({', '.join('?' * len(steps)) or 'null'})"
        sql = f"select * from freshline_latest where warehouse = ? {which}"
        rows = self.database.rows(sql, self.claimed_warehouse(), *(steps or ()))
        return {row["step"]: Latest(**_typed(_without(row, "warehouse"))) for row in rows}

    def lines(self, run: str, *, after: int = 0) -> list[LogLine]:
        sql = "select * from freshline_lines where run = ? and line > ? order by line"
        return [LogLine(**row) for row in self.database.rows(sql, run, after)]

    def exports(self, run: str) -> list[KeptExport]:
        sql = f"select {_EXPORT_COLUMNS} from freshline_exports where run = ? order by kept_at"
        return [KeptExport(**row) for row in self.database.rows(sql, run)]

    def latest_exports(self) -> list[KeptExport]:
        """Each step's exports from the last run in which it had any."""
        rows = self.database.rows(
            f"select {_EXPORT_COLUMNS} from freshline_exports where (step, run) in ("
            "select step, run from freshline_exports where (step, kept_at) in ("
            "select step, max(kept_at) from freshline_exports group by step)) order by kept_at"
        )
        return [KeptExport(**row) for row in rows]

    def export(self, run: str, step: str, file_name: str) -> Export | None:
        from freshline.actions.context import Export

        rows = self.database.rows(
            "select file_name, media_type, content from freshline_exports "
            "where run = ? and step = ? and file_name = ?",
            *(run, step, file_name),
        )
        return Export(**rows[0]) if rows else None

    def sizes(self, since: datetime) -> list[tuple[datetime, int]]:
        """The warehouse's size in bytes over time, oldest first."""
        sql = "select * from freshline_sizes where warehouse = ? and measured_at >= ?"
        rows = self.database.rows(f"{sql} order by measured_at", self.claimed_warehouse(), since)
        return [(row["measured_at"], row["bytes"]) for row in rows]

    def record_size(self, now: datetime, size: int) -> None:
        hour = now.replace(minute=0, second=0, microsecond=0)
        row = {"warehouse": self.claimed_warehouse(), "measured_at": hour, "bytes": size}
        self.database.write(upsert("freshline_sizes", "warehouse, measured_at", row))

    def recall(self, step: str, key: str) -> Any:
        sql = "select value from freshline_memory where warehouse = ? and step = ? and key = ?"
        rows = self.database.rows(sql, self.claimed_warehouse(), step, key)
        return rows[0]["value"] if rows else None

    def steps_remembering(self, key: str) -> set[str]:
        sql = "select step from freshline_memory where warehouse = ? and key = ?"
        return {row["step"] for row in self.database.rows(sql, self.claimed_warehouse(), key)}

    def remember(self, step: str, key: str, value: Any) -> None:
        """Store a JSON value durably; None forgets it."""
        self.database.write(self.remembering(step, key, value), durable=True)

    def remembering(self, step: str, key: str, value: Any) -> Statement:
        place = {"warehouse": self.claimed_warehouse(), "step": step, "key": key}
        if value is not None:
            return upsert("freshline_memory", "warehouse, step, key", {**place, "value": value})
        sql = "delete from freshline_memory where warehouse = ? and step = ? and key = ?"
        return sql, list(place.values())

    def request_cancel(self, run: str, reason: str = "The run was cancelled.") -> bool:
        """Ask a run, in whichever process, to stop. False if it has already ended."""
        where = "id = ? and outcome in ('pending', 'running', 'interrupted')"
        statement = update("freshline_runs", {"cancel_reason": reason}, where, run)
        return self.database.write(statement, durable=True) > 0

    def mark_interrupted(self) -> list[str]:
        """Close the runs whose process has died, and return their ids."""
        self.claimed_warehouse()
        closed = []
        sql = "select id, warehouse from freshline_runs where outcome = 'running'"
        for row in self.database.rows(sql):
            run = row["id"]
            if self.database.try_lock(run_lock(run)):
                try:
                    if self.database.transaction(partial(self._interrupt, run, row["warehouse"])):
                        closed.append(run)
                finally:
                    self.database.unlock(run_lock(run), last_use=True)
        return closed

    def _interrupt(self, run: str, warehouse: int) -> bool:
        ending = {"outcome": Outcome.INTERRUPTED, "message": _INTERRUPTED}
        write = self.database.write
        if not write(update("freshline_runs", ending, "id = ? and outcome = 'running'", run)):
            return False
        for step in map(_step, self._of_run("freshline_steps", run)):
            if step.outcome.is_final:
                continue
            step.outcome, step.remedy = Outcome.INTERRUPTED, _RUN_AGAIN
            step.message = _INTERRUPTED if step.started_at else "The process ended before this."
            write(save_step(step))
            newer = (
                "select 1 from freshline_latest where warehouse = ? and step = ? and started_at > ?"
            )
            if step.started_at and not self.database.rows(
                newer, warehouse, step.name, step.started_at
            ):
                write(save_latest(warehouse, step))
        return True
