"""Telling the rows that a load edited from those that are new."""

from collections.abc import Sequence
from dataclasses import dataclass

from freshline.columns import Column
from freshline.load.monitors import edits
from freshline.load.monitors.arrivals import NewRows
from freshline.load.monitors.profile import FEWEST_ROWS, FULL_BATCH, Profile
from freshline.load.monitors.sampling import HEAD_ROWS, MOST_ROWS_SCANNED, Sample, Sampler
from freshline.warehouse.contract import Delta, Staged


@dataclass(frozen=True)
class Touched:
    staged: Staged
    sampler: Sampler
    profile: Profile
    time: Column | None
    rows_before: int

    def edited(self, head: Sample | None, key: Sequence[Column]) -> edits.Edits | None:
        """Old rows beside their new versions. A rewritten table has only its `head` to show."""
        sampler, delta, changes = self.sampler, self.staged.delta, self.staged.changes
        if not delta:
            if not head:
                return None
            old = head.only(sampler.columns)
            new = sampler.again(old, key)
            return edits.paired(old, new, key, self.rows_before)
        if changes.changed >= FULL_BATCH:
            sides = (_side(delta, delta.outgoing, "in"), _side(delta, delta.incoming, "in"))
            old, new = (sampler.head(side, HEAD_ROWS, "_fl_id") for side in sides)
            identity = [column for column in delta.identity if column in sampler.columns]
            return edits.paired(old, new, identity, changes.changed)
        if min(changes.added, changes.removed) >= FULL_BATCH and not key:
            first = self.time or sampler.columns[0]
            order = sampler.target.dialect.names([*dict.fromkeys([first, sampler.columns[0]])])
            sides = (_side(delta, delta.outgoing), _side(delta, delta.incoming))
            limit = min(HEAD_ROWS, changes.removed)
            old, new = (sampler.head(side, limit, order) for side in sides)
            return edits.paired(old, new, (), changes.removed)
        return None

    def count_new(self, had: dict[int, int], today: int, *, is_edited: bool) -> NewRows | None:
        """Bring the profile's days up to date, and give the rows that are new."""
        sampler, profile, time = self.sampler, self.profile, self.time
        delta, changes = self.staged.delta, self.staged.changes
        whole, new = sampler.target.current_rows(), None
        if not time:
            added = changes.added if delta and not changes.removed else max(0, changes.growth)
            profile.days[today] = [profile.rows_on(today) + added, 0]
            if not delta:
                is_judged = not is_edited and self.rows_before <= MOST_ROWS_SCANNED
                return NewRows(whole, changes.added, is_exact=False) if is_judged else None
        elif not delta:
            profile.days = sampler.days(whole, time, profile.offset)
        else:
            for side, sign in ((delta.incoming, 1), (delta.outgoing, -1)):
                counted = sampler.days(_side(delta, side), time, profile.offset) if side else {}
                for day, (rows, last) in counted.items():
                    so_far, end = profile.days.get(day, (0, 0))
                    profile.days[day] = [so_far + sign * rows, max(end, last * (sign > 0))]
        grown = sorted(day for day in profile.days if profile.rows_on(day) > had.get(day, 0))
        profile.continued = sorted({*profile.continued, *(d for d in grown if had.get(d))})[-8:]
        gained = sum(profile.rows_on(day) - had.get(day, 0) for day in grown)
        profile.is_moving |= bool(time) and gained - changes.added >= max(FEWEST_ROWS, gained / 10)
        # Without a key, an edited row is among the added ones.
        if time and grown and (not delta or (is_edited and not changes.changed)):
            fresh = [day for day in grown if profile.rows_on(day) >= 1.1 * had.get(day, 0)]
            periods = (sampler.within(time, profile.offset, d, d + 1) for d in fresh[-60:])
            within = f"{whole} and ({' or '.join(f'({p})' for p in periods) or '1 = 0'})"
            new = NewRows(within, sum(map(profile.rows_on, fresh[-60:])), fresh, is_exact=False)
        elif delta and changes.added and not (is_edited and not changes.changed):
            added_rows = _side(delta, delta.incoming, "not in" * bool(changes.changed))
            new = NewRows(added_rows, changes.added, grown if time else ())
        return new


def _side(delta: Delta, side: str, test: str = "") -> str:
    """One side's rows; with a `test`, those whose identity is or is not on the other side."""
    other = delta.outgoing if side == delta.incoming else delta.incoming
    condition = f"_fl_id {test} (select _fl_id from ({other}) o)" if test else "1 = 1"
    return f"({side}) r where {condition}"
