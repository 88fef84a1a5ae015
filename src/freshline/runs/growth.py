"""The warehouse's size, and when it will reach its limit."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

from freshline.runs.store import StateStore
from freshline.wording import size

_TREND_OVER = timedelta(days=30)
_SHORTEST_TREND = timedelta(hours=20)
_WARN_AHEAD = timedelta(days=90)
_WARN_SHARE = 0.8
_LONGEST_FORECAST_DAYS = 36_500


@dataclass(frozen=True)
class Growth:
    bytes: int
    limit: int | None
    bytes_per_day: float | None
    """None until the measurements span about a day."""
    full_on: date | None
    warning: str | None

    def __str__(self) -> str:
        text = size(self.bytes) + (f" of {size(self.limit)}" if self.limit else "")
        if self.bytes_per_day and self.bytes_per_day > 0:
            text += f", growing by {size(self.bytes_per_day)} a day"
        return text + (f", full around {self.full_on}" if self.full_on else "")


def growth(store: StateStore, now: datetime, current: int, limit: int | None) -> Growth:
    """Extend the last month's trend from the `current` size."""
    per_day = _trend([*store.sizes(now - _TREND_OVER), (now, current)])
    full_on = None
    if limit and current < limit and per_day and per_day > 0:
        days = (limit - current) / per_day
        full_on = (now + timedelta(days)).date() if days < _LONGEST_FORECAST_DAYS else None
    soon = full_on and full_on <= (now + _WARN_AHEAD).date()
    warning = None
    if limit and (soon or current >= limit * _WARN_SHARE):
        when = f" At this rate it is full around {full_on}." if full_on else ""
        warning = (
            f"The warehouse holds {size(current)}, {current / limit:.0%} of its size_limit of "
            f"{size(limit)}.{when} Free some space, or move to a larger database."
        )
    return Growth(current, limit, per_day, full_on, warning)


def _trend(sizes: list[tuple[datetime, int]]) -> float | None:
    first = sizes[0][0]
    if sizes[-1][0] - first < _SHORTEST_TREND:
        return None
    from statistics import linear_regression

    days = [(moment - first) / timedelta(days=1) for moment, _ in sizes]
    return linear_regression(days, [byte_count for _, byte_count in sizes]).slope
