"""Judging a table's size and its rhythm, by the record of its latest loads."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta

from freshline.load.monitors.observations import Observation
from freshline.load.request import Chart
from freshline.warehouse.contract import FEWEST_ROWS, Changes
from freshline.wording import count

_LONGEST_DRAIN = 8
_SMALLEST_LOOKUP = 6
_DAY = timedelta(days=1)


def drained(sizes: Sequence[int], max_shrink: float) -> Iterator[Observation]:
    """Several loads in a row have each lost rows. `sizes` ends with this one's."""
    loads = 0
    while loads < min(_LONGEST_DRAIN, len(sizes) - 1) and sizes[-loads - 2] > sizes[-loads - 1]:
        loads += 1
    peak, rows, earlier = sizes[-loads - 1], sizes[-1], sizes[: -loads - 1]
    lost = 1 - rows / max(1, peak)
    # A queue goes down and comes up again.
    lows = [size for n, size in enumerate(earlier) if n and size < earlier[n - 1]]
    is_usual = any(low <= 1.15 * rows for low in lows)
    if loads > 1 and peak >= FEWEST_ROWS and lost > max_shrink * 5 / 6 and not is_usual:
        yield Observation(
            "drain",
            f"The table has lost rows in {loads} loads in a row, from {peak:,} to {rows:,} "
            f"(-{lost:.0%}).",
            "It has lost many rows over its last loads.",
            is_certain=True,
            figure=round(100 * lost),
            chart=Chart("Rows after each load", tuple(("", size) for size in sizes[:-1]), rows),
        )


def cut_down(sizes: Sequence[int], changes: Changes, max_shrink: float) -> Iterator[Observation]:
    """A list that is too short for `max_shrink`, and has only lost rows: most of them."""
    *earlier, before, rows = [0, *sizes][-max(2, len(sizes)) :]
    is_cut = rows and not changes.added and 1 - rows / max(1, before) > max(0.6, max_shrink)
    has_varied = any(size <= 2 * rows for size in earlier[1:])
    if is_cut and _SMALLEST_LOOKUP <= before < FEWEST_ROWS and not has_varied:
        lost = round(100 * (1 - rows / before))
        message = f"The source has {count(rows)}; the last good load had {before} (-{lost}%)."
        yield Observation("shrink", message, "It has lost most of its rows.", True, lost)


def stopped(
    changes: Sequence[datetime], also_on: Sequence[date], now: datetime
) -> Iterator[Observation]:
    """A table that changes on certain days of every week, and has missed one.

    `changes` has the time of each day's first, and `also_on` the days that its rows tell of.
    """
    days = sorted({*also_on, *(moment.date() for moment in changes)})[-28:]
    if len(days) < 5 or now.date() - days[-1] > 14 * _DAY:
        return
    # Today counts once the hour has come by which it always had changed.
    hours = [moment.time() for moment in changes[-7:]]
    is_late = len(hours) >= 3 and (now + timedelta(minutes=10)).time() >= max(hours)
    since = [days[-1] + n * _DAY for n in range(1, (now.date() - days[-1]).days + is_late)]

    def is_due(day: date) -> bool:
        peers = [day - 7 * n * _DAY for n in range(1, 5)]
        peers = [peer for peer in peers if days[0] <= peer <= days[-1]]
        is_daily = (days[-1] - days[0]).days < len(days)
        return all(peer in days for peer in peers) if peers else is_daily and day.weekday() < 5

    if 2 * len(days) > (days[-1] - days[0]).days and any(map(is_due, since)):
        message = f"The table usually changes every day, and has not since {days[-1]}."
        yield Observation("stopped", message, f"It has had no new data since {days[-1]}.")
