"""What a run asks of one table's load, and what it gets back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from freshline.deadline import Deadline
from freshline.errors import Held
from freshline.reporting import Reporter
from freshline.warehouse.records import TableRecord

if TYPE_CHECKING:
    from freshline.warehouse.diffs import Diff

FLAG = "Unusual: "
"""Begins the warning of a monitor's flag."""


@dataclass(frozen=True)
class EarlierCopy:
    """What a step's table held when it was last loaded, somewhere."""

    place: str
    rows: int
    newest: str | None


@dataclass(frozen=True)
class Chart:
    """A figure against its history."""

    title: str
    history: tuple[tuple[str, float], ...]
    """Oldest first, each with its date if it has one."""
    value: float
    is_share: bool = False


@dataclass(frozen=True)
class Finding:
    """A reason to hold a load."""

    kind: str
    """The same whenever the same thing is wrong."""
    message: str
    figure: int = 0
    """How bad it is. Consent to one figure covers the lower ones."""
    chart: Chart | None = None
    reveals: bool = False
    """Whether the rows have values that were hidden, so that none may be read without consent."""


@dataclass(frozen=True)
class LoadRequest:
    table: str
    now: datetime
    reporter: Reporter
    deadline: Deadline = field(default_factory=Deadline)
    full: bool = False
    is_routine: bool = False
    """Whether `full` is written on the job, which is consent to what a full load removes."""
    accept: bool = False
    shown: Mapping[str, int] | None = None
    """The `LoadHeld.figures` that `accept` answers. With None, it accepts whatever is found."""
    copies: Sequence[EarlierCopy] = ()
    """What the run log knows of the table, which counts where the warehouse has no record."""
    is_day_due: bool = False
    """Whether a job is after the day's rows, in its `between`, and the table has no `ready`."""
    may_wait: bool = False
    """Whether that job has a later slot."""
    start: str | None = None
    """`--from`: with `end`, reload only this half-open range of the cursor."""
    end: str | None = None
    holder: str = ""
    """Names the run and step. A lock left by an earlier attempt of the same name is broken."""
    companions: Callable[[], Sequence[str]] = tuple
    """Gives the tables, this one among them, that are to be read from its source at one instant."""
    spare_permit: Callable[[], AbstractContextManager[bool]] = lambda: nullcontext(False)
    """Whether the table may use one more of its source's `parallel` connections in the block."""
    before_commit: Callable[[], object] = lambda: None
    """Called last before the commit, with the table locked. If it raises, nothing changes."""

    def confirm(self) -> None:
        """Raise if the load may no longer commit."""
        self.deadline.check()
        self.before_commit()

    def accepts(self, finding: Finding) -> bool:
        shown = self.shown
        return self.accept and (shown is None or finding.figure <= shown.get(finding.kind, -1))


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
    diff: Diff | None = None
    """To be kept for `freshline diff`. A first load has none."""


class LoadHeld(Held):
    """A held load, with the numbers behind it. `--accept` would publish it."""

    def __init__(
        self,
        findings: Sequence[Finding],
        request: LoadRequest,
        *,
        rows_read: int = 0,
        rows_total: int = 0,
        checks: tuple[CheckResult, ...] = (),
    ) -> None:
        lines = [finding.message for finding in findings]
        if request.accept:
            lines.append("This goes beyond the hold that was accepted.")
        super().__init__("\n".join(lines), figures={f.kind: f.figure for f in findings})
        self.charts = [finding.chart for finding in findings if finding.chart]
        self.rows_read = rows_read
        self.rows_total = rows_total
        """The rows still live."""
        self.checks = checks
        self.diff: Diff | None = None
        """What the load would have changed, if it got as far as its rows."""
