"""What a monitor has to say, as data."""

from dataclasses import dataclass

from freshline.load.goal import Goal
from freshline.load.request import Chart, Finding


@dataclass(frozen=True)
class Observation:
    kind: str
    """The same whenever the same thing is wrong."""
    message: str
    """Any value from a row is on an indented line, which alerts leave out."""
    note: str
    """For the readers of a mail, who may see only their own rows. So it has no figures."""
    is_certain: bool = False
    """Whether it is all but certain to be damage. If not, it may be real."""
    figure: int = 0
    chart: Chart | None = None

    @property
    def finding(self) -> Finding:
        return Finding(self.kind, self.message, self.figure, self.chart)


def number(value: float) -> str:
    """'310.40', '12,500', '0.0031'."""
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:,.2f}" if abs(value) >= 0.1 or not value else f"{value:.2g}"


def times_as_much(factor: float) -> str:
    """'About 100 times as much.', 'About 60 times less.'"""
    size = float(f"{max(factor, 1 / factor):.2g}")
    shown = f"{size:,.0f}" if size >= 10 else f"{size:g}"
    return f"About {shown} times {'as much' if factor > 1 else 'less'}."


def is_watched(goal: Goal) -> bool:
    """Whether the table is monitored, and has the rows that its last load left."""
    state, is_on = goal.state, goal.monitor.level != "off"
    return bool(is_on and state.record and state.live_rows == state.record.rows > 0)
