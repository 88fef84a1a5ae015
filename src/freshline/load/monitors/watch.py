"""The monitors that read rows: a look at the table before it is staged, and another after."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from freshline.columns import Column, Kind
from freshline.load.goal import Goal
from freshline.load.monitors import edits, learning, sizes
from freshline.load.monitors.absences import absences
from freshline.load.monitors.arrivals import Arrivals, judge_days_after
from freshline.load.monitors.days import Days, is_rolling
from freshline.load.monitors.figures import is_measure
from freshline.load.monitors.observations import Observation, is_watched
from freshline.load.monitors.profile import Profile, date_of, day_of
from freshline.load.monitors.sampling import (
    HEAD_ROWS,
    MOST_ROWS_SCANNED,
    SMALL_TABLE,
    Sample,
    Sampler,
)
from freshline.load.monitors.touched import Touched
from freshline.load.plan import Plan
from freshline.warehouse.contract import Staged, Target, matching
from freshline.warehouse.records import TableRecord

_MOST_COLUMNS = 200


@dataclass
class Watch:
    """It changes nothing in the warehouse but the profile, which is published with the rows."""

    goal: Goal
    target: Target
    plan: Plan | None = None
    profile: Profile = field(default_factory=Profile)
    _head: Sample | None = None
    _is_known: bool = False
    _is_rolling: bool = False

    def before_staging(self, plan: Plan) -> None:
        self._recall()
        if plan.write.may_rewrite and self._has_a_past:
            self._before_rewrite()

    def _before_rewrite(self) -> None:
        """The old rows will be gone by the verdict, so nothing could be confirmed against them."""
        sampler, profile = self._sampler(), self.profile
        self._head = sampler.head(self.target.current_rows(), HEAD_ROWS)
        if not profile.time and self.goal.state.live_rows <= MOST_ROWS_SCANNED:
            profile.batches, profile.codes, profile.shapes = [], {}, {}
            learning.learn_undated(profile, sampler, self.goal.state.live_rows, self._today)

    def judge(
        self, staged: Staged, record: TableRecord
    ) -> tuple[list[Observation], list[Observation]]:
        """What is unusual in a load that changed the table, and what shows its day incomplete."""
        seen: list[Observation] = []
        is_slow_to_learn = record.rows > (0 if self.target.is_far else SMALL_TABLE)
        unfilled: list[Observation] = []
        if self._is_known and not self._has_a_past:
            for day in self.profile.filled_days[-1:] if staged.changes.added else ():
                known = self._sampler(), self.profile, self._judged, self._horizon(day)
                seen += judge_days_after(day, *known)
        elif self._is_known and staged.changes:
            had = {day: totals[0] for day, totals in self.profile.days.items()}
            newest = max(self.profile.filled_days, default=None)
            self.profile.keep_only(column.name for column in self._judged)
            seen += self._judge_rows(staged, had, newest)
            seen += self._judge_days(had, newest, unfilled)
            seen += self._judge_size(staged, record)
            self.profile.loads += 1
        elif not self.goal.state.record and is_slow_to_learn:
            # A first load can best afford it, and no other table waits for the source meanwhile.
            self._learn(record.rows)
        return seen, unfilled

    def keep_profile(self) -> None:
        if self._is_known and not (self.goal.state.record and self.goal.why_reread()):
            self.profile.keep_only(column.name for column in self._judged)
            self.target.keep_profile(self.profile.to_json())

    @property
    def _has_a_past(self) -> bool:
        """Whether the table has the rows that its last load left, and from the same place."""
        record = self.goal.state.record
        return bool(
            is_watched(self.goal) and record and record.source_digest == self.goal.source_digest
        )

    def _named(self, names: Sequence[str]) -> list[Column]:
        stored = matching(self.target.columns(), [self.goal.table.renamed(n) for n in names])
        return list(stored.values())

    def _sampler(self) -> Sampler:
        """For the columns that have their values both before the load and after it."""
        goal, plan, stored = self.goal, self.plan, self.target.columns()
        if not plan:
            return Sampler(self.target, list(matching(stored, goal.known_types).values()))
        schema, source = plan.write.schema, plan.facts.source
        columns = plan.write.comparable if goal.state.record else source.columns
        altered = {c.name for c in schema.masked} | set(schema.renamed)
        was = {column.name: column.type.kind for column in goal.state.columns}
        for column, _ in schema.retyped:
            if (was[column.name] is Kind.TEXT) != (column.type.kind is Kind.TEXT):
                altered.add(column.name)
        kept = matching(stored, [column.name for column in columns]).values()
        return Sampler(self.target, [c for c in kept if c.name not in altered][:_MOST_COLUMNS])

    @property
    def _key(self) -> list[Column]:
        source = self.plan.facts.source if self.plan else None
        names = [c.name for c in source.key or source.primary_key] if source else []
        return list(matching(self._sampler().columns, names).values())

    @property
    def _judged(self) -> list[Column]:
        """A key of one column has no usual values, and a number in a key has no usual size."""
        key = self._key
        left_out = [column for column in key if len(key) == 1 or is_measure(column)]
        left_out += self._named(self.goal.monitor.ignore)
        return [column for column in self._sampler().columns if column not in left_out]

    @property
    def _today(self) -> int:
        return day_of(self.goal.timeline.now.date())

    @property
    def _days_passed(self) -> int:
        """Since the table last changed."""
        record = self.goal.state.record
        return max(0, (self.goal.timeline.now - record.changed_at).days) if record else 0

    def _time(self) -> Column | None:
        return next((c for c in self._sampler().columns if c.name == self.profile.time), None)

    def _recall(self) -> None:
        if text := self.target.profile():
            self.profile, self._is_known = Profile.from_json(text), True
        wanted = self._named([self.goal.monitor.time or ""])
        is_other = wanted and wanted[0].name != self.profile.time
        is_thin = len(self.profile.batches) <= 3 and not self.profile.loads
        if not text or is_other or is_thin or (self.profile.time and not self._time()):
            self._learn(self.goal.state.live_rows)
        elif (old := self.profile).lacks(column.name for column in self._judged):
            # A column is new, or renamed, or no longer ignored.
            self._learn(self.goal.state.live_rows)
            if (new := self.profile).time == old.time:
                self.profile = replace(old, batches=new.batches, codes=new.codes, shapes=new.shapes)

    def _learn(self, rows: int) -> None:
        goal, sampler = self.goal, self._sampler()
        if not sampler.columns:
            return
        named = self._named([goal.monitor.time or ""]) + self._named([goal.table.cursor or ""])
        self.profile, self._is_known = learning.learn(sampler, rows, named, goal.timeline.now), True

    def _horizon(self, newest: int | None) -> int:
        """The last day that a new row can well have."""
        if newest is None or not self.profile.time:
            return self._today
        longest_pause = max(120, 3 * self.profile.gap)
        latest = max(newest, self._today) + max(30, 3 * self.profile.gap)
        return int(min(newest + self._days_passed + longest_pause, latest))

    def _judge_rows(
        self, staged: Staged, had: dict[int, int], newest: int | None
    ) -> Iterator[Observation]:
        profile, sampler, rows = self.profile, self._sampler(), self.goal.state.live_rows
        horizon = self._horizon(newest)
        touched = Touched(staged, sampler, profile, self._time(), rows)
        found = None if self.goal.why_reread() else touched.edited(self._head, self._key)
        judged, table = self._judged, self.goal.table
        allowed = table.max_overwrite if "max_overwrite" in table.model_fields_set else 0
        known = judged, profile, rows, horizon, max(1, self._days_passed)
        for seen in edits.judge_edits(found, *known) if found else ():
            if seen.kind.endswith("rewritten") and seen.figure <= 10 * allowed:
                continue
            # Another change of scale is news, but a balance is set to zero every month.
            if seen.kind not in profile.accepted or seen.kind.endswith(("larger", "smaller")):
                profile.accepted = [*dict.fromkeys([*profile.accepted, seen.kind])]
                yield seen
        new = touched.count_new(had, self._today, is_edited=bool(found))
        if new and new.total:
            arrivals = Arrivals(sampler, profile, new, newest if profile.time else None, horizon)
            # A day of last edits has rows of every age, while new rows have yet to be filled in.
            unripe = found.kinds_of_states() if found and profile.is_moving else set()
            yield from (s for s in arrivals.judge_values(judged, rows) if s.kind not in unripe)
            yield from arrivals.judge_repeats(self._key, rows)

    def _judge_days(
        self, had: dict[int, int], newest: int | None, unfilled: list[Observation]
    ) -> Iterator[Observation]:
        profile, days = self.profile, Days(self.profile)
        self._is_rolling = is_rolling(had, profile)
        if profile.time:
            yield from () if profile.is_moving else days.gone(had)
        elif days.comes_in_parts and profile.rows_on(self._today) > had.get(self._today, 0):
            yield from days.load_size()
            yield from absences(days, self._today, profile, self._sampler(), None)
            return
        if (last := days.latest_whole(self._today)) is None or self.goal.is_range:
            return
        if self.goal.request.is_day_due:
            record = self.goal.state.record
            changed_on = record and day_of(record.changed_at.astimezone(self.goal.zone).date())
            unfilled += days.unfilled(had, last, self._today, is_first=changed_on != self._today)
        # Until a later day is whole, the last one's flags stand.
        for day in days.since(min(last, last if newest is None else newest + 1), last):
            yield from (found := list(days.size(day)))
            if day == last and not (found and profile.rows_on(day) < 100):
                yield from absences(days, day, profile, self._sampler(), self._time())

    def _judge_size(self, staged: Staged, record: TableRecord) -> Iterator[Observation]:
        table, changes = self.goal.table, staged.changes
        if changes.removed + changes.closed and not (table.allow_empty or self._is_rolling):
            yield from sizes.drained(record.sizes, table.max_shrink)
            yield from sizes.cut_down(record.sizes, changes, table.max_shrink)
        elif changes.growth < 0:
            record.sizes = record.sizes[-1:]

    def days_of_change(self, last: date) -> list[date]:
        """The days on which the table would have changed, going by its rows."""
        if self._has_a_past and not self._is_known:
            self._recall()
        days = self.profile.filled_days if self.profile.time else []
        if days and 0 <= (lag := day_of(last) - days[-1]) <= 3:
            return [date_of(day + lag) for day in days]
        return []
