"""Naming the usual values, such as a branch, that a day has no rows for."""

from collections.abc import Iterator

from freshline.columns import Column
from freshline.load.monitors.days import Days
from freshline.load.monitors.figures import code_of
from freshline.load.monitors.observations import Observation
from freshline.load.monitors.profile import Profile, date_of
from freshline.load.monitors.sampling import Sampler
from freshline.wording import count, listing

_MOST_VALUES = 1_000


def absences(
    days: Days, day: int, profile: Profile, sampler: Sampler, time: Column | None
) -> Iterator[Observation]:
    def values(column: Column, first: int, end: int) -> dict[str, str]:
        """By their codes, from the table's rows of these days."""
        rows = sampler.target.current_rows()
        if time:
            rows += f" and {sampler.within(time, profile.offset, first, end)}"
        return {code_of(v): str(v) for v in sampler.distinct(column, rows, _MOST_VALUES)}

    for name, codes in days.absent(day):
        column = next(column for column in sampler.columns if column.name == name)
        # The profile has only a sample of the new rows. An edited row may have the value.
        present = values(column, day, day + 1) if time else {}
        if missing := [code for code in codes if code not in present]:
            earlier = values(column, day - int(max(8, 2 * profile.gap)), day)
            named = sorted(earlier[code] for code in missing if code in earlier)
            when = f"on {date_of(day)}" if time else "among the new rows"
            message = f"{count(len(missing), 'usual value')} of {name} had no rows {when}."
            message += f"\n  {listing(named[:10])}" * bool(named)
            yield Observation(
                f"absent {name} {day}", message, f"A usual {name} has no rows {when}."
            )
