"""Making a profile from the rows that a table has, so that there is no training period."""

import statistics
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

from freshline.columns import MOMENTS, Column, Kind
from freshline.load.monitors.figures import by_day, is_zero_date, measure, remember
from freshline.load.monitors.profile import BATCHES, DAY, FULL_BATCH, Profile, day_of
from freshline.load.monitors.sampling import HEAD_ROWS, SMALL_TABLE, Sample, Sampler
from freshline.load.monitors.values import FEWEST_BATCHES

_SLICES = 12
_UNDATED_ROWS = 2_400
_NEVER = 125 * 365 * DAY


def learn(sampler: Sampler, rows: int, named: Sequence[Column], now: datetime) -> Profile:
    """`named` are the columns by which the settings suggest to date a row."""
    whole, today = sampler.target.current_rows(), day_of(now.date())
    head = sampler.head(whole, HEAD_ROWS)
    dated = time_columns(head)
    time = next((column for column in named if column in dated), None)
    time = time or guess_time(sampler, head, dated, is_large=rows > SMALL_TABLE)
    profile = Profile(time.name if time else "")
    if time:
        if time.type.kind is Kind.TIMESTAMPTZ and (zone_offset := now.utcoffset()):
            profile.offset = int(zone_offset.total_seconds())
        profile.days = sampler.days(whole, time, profile.offset)
        if shift := shift_to_closing_time(profile, head, time):
            profile.offset += shift
            profile.days = sampler.days(whole, time, profile.offset)
        learn_days(profile, sampler, time)
    elif HEAD_ROWS < rows <= SMALL_TABLE:
        learn_undated(profile, sampler, rows, today)
    else:
        learn_slices(profile, head, today)
    return profile


def time_columns(sample: Sample) -> list[Column]:
    """Those that date nearly every row, by their type or in ISO text."""
    found = []
    for column in sample.columns:
        if column.type.kind in MOMENTS or column.type.kind is Kind.TEXT:
            probe = sample.of(sample.rows[:: max(1, len(sample.rows) // 50)])
            if probe.seconds(column).count(None) <= 0.1 * len(probe.rows):
                found.append(column)
    return found


def guess_time(
    sampler: Sampler, sample: Sample, dated: Sequence[Column], *, is_large: bool
) -> Column | None:
    """The column that is most likely to rise with new rows, by the table's first rows."""
    columns = [column for column in dated if not _is_placeholder(sample, column)]
    if columns[1:]:
        # The first rows may all be of one day, so only the whole table shows what never moves.
        still = [column for column in columns if len(set(sample.values(column))) == 1]
        columns = [c for c in columns if c not in still or sampler.varies(c)] or columns

    def rank(column: Column) -> tuple[bool, bool, float]:
        seconds = [at for at in sample.seconds(column) if at is not None]
        steps = [b // DAY - a // DAY for a, b in pairwise(seconds)]
        against = min(sum(step < 0 for step in steps), sum(step > 0 for step in steps))
        # A birth date is spread over decades, and a due date comes after the event.
        is_wide = max(seconds) - min(seconds) > 30 * 365 * DAY
        return against > 0.1 * len(steps), is_wide, statistics.median(seconds) // DAY

    ranked = sorted(((rank(c), n, c) for n, c in enumerate(columns)))
    if not (sample.rows and ranked):
        return None
    (is_shuffled, is_wide, _), _, column = ranked[0]
    # A wrong guess would cost a large table two scans.
    return None if is_shuffled and (is_wide or (is_large and ranked[1:])) else column


def _is_placeholder(sample: Sample, column: Column) -> bool:
    """Whether many rows have a date such as 1900-01-01 or 9999-12-31, which stands for none."""
    seconds = [at for at in sample.seconds(column) if at is not None]
    return 10 * sum(is_zero_date(at) or at > _NEVER for at in seconds) > len(seconds)


def shift_to_closing_time(profile: Profile, head: Sample, time: Column) -> int:
    """Seconds to add to the offset, for a table whose days run past midnight and then pause.

    Times in UTC do so in most of the world. The table must end at such a pause.
    """
    seconds = [at for at in head.seconds(time, profile.offset) if at is not None]
    hours, days = {at % DAY // 3600 for at in seconds}, profile.filled_days
    if not (days and {23, 0} <= hours and max(seconds) - min(seconds) > DAY):
        return 0
    pause = profile.days[days[-1]][1] // 3600 + 3
    if hours & {(pause - 1) % 24, pause % 24}:
        return 0
    return 3600 * (24 - pause if pause > 12 else -pause)


def learn_days(
    profile: Profile, sampler: Sampler, time: Column, only: str = "", before: int | None = None
) -> None:
    """Fill the profile's batches from the table's last days that have rows, `only` some rows."""
    days = [day for day in profile.filled_days if before is None or day < before]
    if not days:
        return
    rows, taken = 0, 0
    # Eight weeks, or more where days have few rows.
    while taken < len(days) and (taken < BATCHES or rows < BATCHES * FULL_BATCH / 2):
        taken += 1
        rows += profile.rows_on(days[-taken])
    period = sampler.within(time, profile.offset, days[-taken], days[-1] + 1)
    sample = sampler.spaced(f"{sampler.target.current_rows()} and {period}", rows, rows, only)
    dated = [
        (at, row)
        for at, row in zip(sample.seconds(time, profile.offset), sample.rows, strict=True)
        if at
    ]
    parts = list(by_day(sample.of([row for _, row in dated]), [at // DAY for at, _ in dated]))
    if len(parts) <= FEWEST_BATCHES:
        learn_slices(profile, sample, days[-1])
        return
    for part, span in parts:
        remember(profile, measure(part, profile, span, days[-1]))


def learn_undated(
    profile: Profile, sampler: Sampler, rows: int, horizon: int, only: str = ""
) -> None:
    sample = sampler.spaced(sampler.target.current_rows(), rows, _UNDATED_ROWS, only)
    learn_slices(profile, sample, horizon)


def learn_slices(profile: Profile, sample: Sample, horizon: int) -> None:
    """Cut rows into batches as they lie in the table, which is mostly as they came."""
    rows = sample.rows[:: max(1, len(sample.rows) // _UNDATED_ROWS)]
    size = max(FULL_BATCH, len(rows) // _SLICES)
    # The last rows by themselves, since a column may be empty until some time has passed.
    ends: Sequence[int] = [*range(0, len(rows) - 2 * FULL_BATCH + 1, size), len(rows) - FULL_BATCH]
    for start, end in pairwise([*ends, len(rows)] if ends[1:] else []):
        found = measure(sample.of(rows[start:end]), profile, (), horizon)
        found.batch.is_load = False
        remember(profile, found)
