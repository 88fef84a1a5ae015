"""What a run gives an action to work with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    import pyarrow as pa

    from freshline.config import Config
    from freshline.config.actions import Action
    from freshline.config.jobs import Job
    from freshline.databases.dialect import WarehouseDialect
    from freshline.deadline import Deadline
    from freshline.reporting import Reporter
    from freshline.warehouse.records import TableRecord
    from freshline.warehouse.views import Catalogue
    from freshline.warehouse.whole import TableRows

T = TypeVar("T")


@dataclass(frozen=True)
class Export:
    """A picture or document made from a dashboard or workbook."""

    file_name: str
    media_type: str
    content: bytes


class Skipped(Exception):
    """The action is not to run this time. Its outcome is `unchanged`, because of the text."""


class Memory(Protocol):
    """One action's JSON values in the state database. A write is durable when it returns."""

    def get(self, key: str) -> Any:
        """The stored value, or None."""

    def put(self, key: str, value: Any) -> None:
        """Store a value; None forgets the key."""


class Queries(Protocol):
    """The part of the warehouse that actions use."""

    dialect: WarehouseDialect

    def kept_open(self) -> AbstractContextManager[object]:
        """Spare a warehouse that is a file from being opened for each of many queries."""

    def query(self, sql: str, deadline: Deadline) -> AbstractContextManager[pa.RecordBatchReader]:
        """Stream a read-only query's rows."""

    def tables(
        self, steps: Sequence[str], deadline: Deadline, reporter: Reporter
    ) -> AbstractContextManager[Callable[[str], TableRows]]:
        """Gives a way to read these table steps' rows, with their types."""

    def execute(self, sql: str, deadline: Deadline) -> None:
        """Run a user's statements and commit them."""

    def catalogue(self, queries: Iterable[str], deadline: Deadline) -> Catalogue:
        """The tables, views and functions that the queries reach."""

    def own_rows(self, table: str) -> str:
        """A query for a table step's rows, without those that other tags put in its table."""


class Host(Protocol):
    """The part of the run that actions use."""

    def shared(self, key: str, opener: Callable[[], AbstractContextManager[T]]) -> T:
        """One value per key for all steps of the run, entered on first use and left at its end."""

    def keep(self, step: str, export: Export) -> None:
        """Keep an export with the run, for its page and as a thumbnail."""

    def context_of(self, action: str, caller: ActionContext) -> ActionContext:
        """Another action's context, under the caller's deadline and reporter, to export from it."""


@dataclass(frozen=True)
class ActionContext:
    name: str
    config: Config
    job: Job | None
    run: str
    now: Callable[[], datetime]
    """The clock, in the project's time zone."""
    change: str
    """Names the change being acted on: the same in every attempt until the needs change again.

    With `--force`, or with no needs, it is new in each run.
    """
    tables: Mapping[str, TableRecord]
    """The tables that the action needs, directly or through other actions."""
    changed_tables: frozenset[str]
    """Those that changed since the action's last success; all of them when forced."""
    forced: bool
    deadline: Deadline
    reporter: Reporter
    memory: Memory
    warehouse: Queries
    host: Host
    unforced_change: str = ""
    """The `change` of a plain rerun, which finishes the work that a forced run began."""
    last_change: str = ""
    """The `change` of the action's last success, if it has had one."""
    accepts: Callable[[Mapping[str, int]], bool] = lambda _: False
    """Whether this run has consent for the figures of what would be `Held`."""

    @property
    def action(self) -> Action:
        return self.config.actions[self.name]

    @property
    def tables_exist(self) -> bool:
        """Whether the tables that the action needs have been loaded, so `plan` can query them."""
        needs = self.config.needs[self.name]
        return all(need in self.tables for need in needs if need in self.config.tables)

    def service(self, of_type: type[T]) -> T:
        """The settings of the action's service."""
        service = self.config.services[self.config.service_name(self.name) or ""]
        assert isinstance(service, of_type)
        return service
