"""What a run asks of one table's load, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from freshline.deadline import Deadline
from freshline.errors import Held
from freshline.reporting import Reporter
from freshline.warehouse.records import TableRecord


@dataclass(frozen=True)
class LoadRequest:
    table: str
    now: datetime
    reporter: Reporter
    deadline: Deadline = field(default_factory=Deadline)
    full: bool = False
    accept: bool = False
    seen: str = ""
    """The message of the hold being accepted. A source that has since lost more is held again."""
    start: str | None = None
    """`--from`: with `end`, reload only this half-open range of the cursor."""
    end: str | None = None
    holder: str = ""
    """Names the run and step. A lock left by an earlier attempt of the same name is broken."""
    before_commit: Callable[[], object] = lambda: None
    """Called last before the commit, with the table locked. If it raises, nothing changes."""


@dataclass(frozen=True)
class CheckResult:
    name: str
    level: str
    failures: int
    """How many rows failed; 0 means that the check passed."""
    message: str = ""
    sample_columns: tuple[str, ...] = ()
    sample_rows: tuple[tuple[str | None, ...], ...] = ()


@dataclass(frozen=True)
class LoadResult:
    updated: bool
    message: str
    record: TableRecord
    rows_read: int = 0
    rows_added: int = 0
    rows_changed: int = 0
    rows_removed: int = 0
    checks: tuple[CheckResult, ...] = ()
    schema_changes: tuple[str, ...] = ()


class LoadHeld(Held):
    """A held load, with the numbers behind it. `--accept` would publish it."""

    def __init__(
        self,
        message: str,
        *,
        rows_read: int = 0,
        rows_total: int = 0,
        checks: tuple[CheckResult, ...] = (),
    ) -> None:
        super().__init__(message)
        self.rows_read = rows_read
        self.rows_total = rows_total
        """The rows still live."""
        self.checks = checks
