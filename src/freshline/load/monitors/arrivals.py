"""Judging the rows that a load adds, and adding them to the profile."""

import statistics
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from freshline.caching import cached
from freshline.columns import CLOCKS, MOMENTS, Column, Kind
from freshline.load.monitors import learning
from freshline.load.monitors.figures import Measured, by_day, is_identifier, measure, remember
from freshline.load.monitors.observations import Observation
from freshline.load.monitors.profile import BATCHES, DAY, FEWEST_ROWS, SHORTEST_PAST, Profile
from freshline.load.monitors.sampling import SMALL_TABLE, Sample, Sampler
from freshline.load.monitors.values import FEWEST_BATCHES, Judge
from freshline.wording import listing

_ROWS_A_DAY = 1_000
_REPEATED = 0.15
# A number is worth more than a text that is as varied, since the text must be hashed.
_NARROWING = {Kind.INTEGER: 4, Kind.UUID: 2, Kind.TEXT: 1}


@dataclass(frozen=True)
class NewRows:
    sql: str
    """All that follows FROM in a query for them."""
    total: int
    days: Sequence[int] = ()
    is_exact: bool = True
    """If not, `sql` has older rows of the same days too."""


def judge_days_after(
    newest: int, sampler: Sampler, old: Profile, judged: Sequence[Column], horizon: int
) -> list[Observation]:
    """After a change of settings: the new days against the earlier ones as they are now."""
    time = next((column for column in sampler.columns if column.name == old.time), None)
    if not time:
        return []
    whole = sampler.target.current_rows()
    profile = Profile(old.time, old.offset, days=sampler.days(whole, time, old.offset))
    if not (days := sorted(day for day in profile.days if day > newest)):
        return []
    learning.learn_days(profile, sampler, time, before=days[0])
    rows = f"{whole} and {sampler.within(time, old.offset, days[0])}"
    new = NewRows(rows, sum(map(profile.rows_on, days)), days, is_exact=False)
    before = sum(map(profile.rows_on, profile.days)) - new.total
    return Arrivals(sampler, profile, new, newest, horizon).judge_values(judged, before)


class Arrivals:
    def __init__(
        self, sampler: Sampler, profile: Profile, new: NewRows, newest: int | None, horizon: int
    ) -> None:
        """`newest` is the table's last day before the load."""
        self._sampler, self._profile, self._new = sampler, profile, new
        self._newest, self._horizon = newest, horizon
        self._time = next((c for c in sampler.columns if c.name == profile.time), None)
        self._looks_familiar = False

    @cached
    def sample(self) -> Sample:
        limit = _ROWS_A_DAY * max(1, min(14, len(self._new.days)))
        return self._sampler.spaced(self._new.sql, self._new.total, limit)

    def judge_values(self, judged: Sequence[Column], rows_before: int) -> list[Observation]:
        found: dict[str, Observation] = {}
        for part, days in self._parts():
            batch = measure(part.only(judged), self._profile, days, self._horizon)
            batch.is_late = bool(self._time and not days)
            self._looks_familiar |= any(map(batch.batch.has_the_same_means, self._profile.batches))
            seen = Judge(batch, self._profile).observations()
            if any(each.kind not in found for each in seen):
                seen = self._confirmed(seen, batch, rows_before)
                found = {each.kind: each for each in seen} | found
                if days[:1] == [self._newest] and any(each.is_certain for each in seen):
                    # If it is accepted, it must not vanish in the average of its day.
                    batch.batch.days, batch.batch.is_load = [], False
            if batch.batch.sampled >= FEWEST_ROWS or not batch.is_late:
                remember(self._profile, batch)
        return list(found.values())

    def _parts(self) -> Iterator[tuple[Sample, list[int]]]:
        """The new days one by one. Rows that are late, or have no fitting time, have no days."""
        sample, first = self.sample, self._newest or 0
        times = sample.seconds(self._time, self._profile.offset) if self._time else []
        days = [-1 if at is None else at // DAY for at in times] or [-1] * len(sample.rows)
        fits = [first <= day <= self._horizon for day in days]
        if late := [row for row, fit in zip(sample.rows, fits, strict=True) if not fit]:
            yield sample.of(late), []
        dated = [row for row, fit in zip(sample.rows, fits, strict=True) if fit]
        yield from by_day(sample.of(dated), [day for day in days if first <= day <= self._horizon])

    def _confirmed(self, seen: list[Observation], found: Measured, rows: int) -> list[Observation]:
        """What still stands against the most similar rows that the table has.

        The profile is of whole days, or may be of a large table's first rows. It is cheap, and
        this is not, so it is done only upon suspicion.
        """
        sampler, time, days = self._sampler, self._time, found.batch.days
        past = Profile(self._profile.time, self._profile.offset, days=self._profile.days)
        if time and days:
            hours = self._hours(found.sample, time)
            learning.learn_days(past, sampler, time, hours, before=days[0])
        elif not time or self._is_mostly_late(found):
            only = sampler.not_among(self._new.sql)
            learning.learn_undated(past, sampler, rows + self._new.total, self._horizon, only)
        if len(past.batches) <= FEWEST_BATCHES:
            return seen
        again = measure(found.sample, past, days, self._horizon)
        again.is_late = found.is_late
        if not days:
            # Slices of the table do not tell how many rows come at once.
            past.batches += deepcopy([b for b in self._profile.batches if b.is_load])
        second = {each.kind: each for each in Judge(again, past).observations()}
        return [
            replace(each, is_certain=second[each.kind].is_certain)
            for each in seen
            if each.kind in second
        ]

    def _is_mostly_late(self, found: Measured) -> bool:
        return 2 * found.batch.rows >= self._new.total

    def _hours(self, sample: Sample, time: Column) -> str:
        """For rows of only a few hours, the condition for the same hours of other days."""
        if time.type.kind not in CLOCKS:
            return ""
        seconds = [at for at in sample.seconds(time, self._profile.offset) if at is not None]
        first, last = min(seconds) // 3600 * 3600, max(seconds) // 3600 * 3600 + 3599
        if last - first >= DAY / 4 or first // DAY != last // DAY:
            return ""
        return self._sampler.at_hours(time, self._profile.offset, first % DAY, last % DAY)

    def judge_repeats(self, key: Sequence[Column], rows_before: int) -> Iterator[Observation]:
        """Rows that equal others in all but their id, or in all but what an import gives them."""
        profile, new, columns = self._profile, self._new, self._sampler.columns
        ids = [column for column in key or self._unique(named=True)[:1] if column != self._time]
        profile.repeats *= 0.95
        if new.total < FEWEST_ROWS or (ids and len(key) > len(columns) - len(ids)):
            return
        around = self._around(rows_before)
        share, seen = self._repeats(ids, around, rows_before, _REPEATED)
        # With fewer columns to tell rows apart, only a longer past shows how many usually repeat.
        is_known = new.is_exact and rows_before >= 4 * new.total
        if not seen and is_known and (self._looks_familiar or self._swells_a_day()):
            stamps = [c for c in columns if c.type.kind in MOMENTS and c != self._time]
            given = [*ids, *self._unique(named=False), *stamps]
            tries = [(given, around, 0.4)]
            if self._looks_familiar and self._time and new.days and profile.filled_days[8:]:
                # The time may be that of the import.
                first = min(new.days[0], *profile.filled_days[-4:])
                since = self._sampler.within(self._time, profile.offset, first)
                rows = f"{self._sampler.target.current_rows()} and {since}"
                tries.append(([c for c in given if c not in stamps] + [self._time], rows, 0.95))
            found = (self._repeats(*each[:2], rows_before, each[2]) for each in tries)
            share, seen = next((each for each in found if each[1]), (share, None))
        profile.repeats = share or profile.repeats
        yield from filter(None, [seen])

    def _repeats(
        self, ids: Sequence[Column], around: str, rows_before: int, least: float
    ) -> tuple[float, Observation | None]:
        """The share of new rows that repeat others but for `ids`, if it is high for the table."""
        sampler, profile, new = self._sampler, self._profile, self._new
        rest = [column for column in sampler.columns if column not in ids]
        if not rest[1:]:
            return 0, None
        is_large = around and not self._time and rows_before > SMALL_TABLE
        near = f"{around} and {self._like_the_new(rest)}" if is_large else around
        repeated, usual = sampler.repeats(rest, new.sql, near)
        share = repeated / new.total
        fewest = max(FEWEST_ROWS, min(2 * FEWEST_ROWS, new.total / 2))
        if repeated < fewest or share < max(least, 1.2 * profile.repeats):
            return 0, None
        if self._time and self._newest is not None:
            first = min(self._newest, *new.days or [self._newest])
            earlier = [day for day in profile.filled_days if day < first][-14:]
            period = sampler.within(self._time, profile.offset, min(earlier, default=0), first)
            rows = f"{sampler.target.current_rows()} and {period}"
            before = sum(map(profile.rows_on, earlier))
            usual = sampler.repeats(rest, rows)[0] / before if before else usual if around else 1
        elif is_large or not around:
            usual = sampler.repeats(rest, new.sql, sampler.target.current_rows())[1]
        if share < 4 * usual or rows_before < SHORTEST_PAST:
            return share, None
        apart = f" apart from {listing([c.name for c in dict.fromkeys(ids)])}" if ids else ""
        message = f"{repeated:,} of the {new.total:,} new rows repeat other rows{apart}; "
        message += f"usually {usual:.0%} do." if usual >= 0.005 else "usually none do."
        note = "Many of its newest rows repeat others."
        return share, Observation("repeats", message, note, True, figure=round(4 * share))

    def _like_the_new(self, columns: Sequence[Column]) -> str:
        """Hashing all of a large table takes longer than loading it, so one column narrows it."""
        fit = [c for c in self.sample.columns if c in columns and c.type.kind in _NARROWING]
        if not fit:
            return "1 = 1"
        best = max(fit, key=lambda c: len(set(self.sample.values(c))) * _NARROWING[c.type.kind])
        return self._sampler.sharing(best, self._new.sql)

    def _swells_a_day(self) -> bool:
        rows = self._profile.rows_on
        usual = statistics.median([*map(rows, self._profile.filled_days[-BATCHES:])] or [0])
        return any(rows(day) >= 1.5 * usual for day in self._new.days)

    def _around(self, rows_before: int) -> str:
        """The table's rows that new ones may repeat, if they are worth a look."""
        target, new = self._sampler.target, self._new
        if not new.is_exact:
            return ""
        if not self._time:
            is_worth_it = rows_before <= SMALL_TABLE or self._looks_familiar
            return target.current_rows() * is_worth_it
        old = [day for day in new.days if self._newest is not None and day <= self._newest]
        if not old or (len(old) > 31 and rows_before > SMALL_TABLE):
            return ""
        period = self._sampler.within(self._time, self._profile.offset, min(old), max(new.days) + 1)
        return f"{target.current_rows()} and {period}"

    def _unique(self, *, named: bool) -> list[Column]:
        """The columns that look like a key. If not `named`, any text may be one."""
        sample, kinds = self.sample, (Kind.INTEGER, Kind.TEXT, Kind.UUID)

        def is_unique(column: Column) -> bool:
            tops = self._profile.history(column.name, "top")
            is_always = not tops or statistics.median(tops) <= 0.06
            return is_always and len(set(sample.values(column))) == len(sample.rows)

        texts = [c for c in sample.columns if c.type.kind is Kind.TEXT and not named]
        likely = [
            c for n, c in enumerate(sample.columns) if not n or is_identifier(c) or c in texts
        ]
        return [c for c in likely if c.type.kind in kinds and c != self._time and is_unique(c)]
