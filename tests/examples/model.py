"""What each step should leave behind, worked out in plain Python from the documented rules.

Nothing here imports freshline or reads its configuration.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta

from tests.examples.sources import at


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return sorted(groups.items())


def total(rows):
    return sum(row["amount"] for row in rows)


class Step:
    def __init__(self, needs=()):
        self.needs = needs
        self.is_good = False
        """Whether its latest try succeeded."""
        self.was_good_on = None
        self.is_read_in_full = False
        """Whether its latest success was a forced full load."""


class Table(Step):
    def __init__(self, query, needs=()):
        super().__init__(needs)
        self.query = query
        self.rows = {}
        self.unspecified = set()
        """Columns about whose values nothing is promised."""

    def differences(self, found, rows=None):
        """The rows that are missing from `found`, and those that it should not have."""

        def counted(rows):
            return Counter(
                frozenset(
                    (name, value)
                    for name, value in row.items()
                    if value is not None and name not in self.unspecified
                )
                for row in rows
            )

        wanted, found = counted((self.rows if rows is None else rows).values()), counted(found)
        return [
            f"{word} {dict(sorted(row))}"
            for word, rows in (("lacks", wanted - found), ("has the extra", found - wanted))
            for row in rows
        ]


class Mirror(Table):
    """Mode `full`."""

    def __init__(self, name, source):
        super().__init__(f"select * from {name}")
        self.source = source
        self.unspecified = getattr(source, "dropped", set())

    def succeed(self, day, full):
        self.rows = dict(self.source.shown)


class RollingYear(Mirror):
    """Mode `window`, with a rebuild in each month's first load."""

    def succeed(self, day, full):
        self.is_read_in_full = not self.was_good_on or self.was_good_on.month != day.month
        start, cursor = at(day - timedelta(days=365)), self.source.cursor
        self.rows = {key: row for key, row in self.source.shown.items() if row[cursor] >= start}


class Keeper(Mirror):
    """Modes `upsert` and `append`, for a source whose ids are unique."""

    def succeed(self, day, full):
        self.is_read_in_full = full
        self.rows = ({} if full else self.rows) | self.source.shown


class Archive(Table):
    def __init__(self, server, source):
        super().__init__(f"select * from circulation where server = '{server}'")
        self.server, self.source = server, source

    def succeed(self, day, full):
        self.rows = dict(self.rows)
        for row in self.source.shown.values():
            key = row["id"], row["happened_at"]
            in_utc = row["happened_at"].replace(tzinfo=None)
            own = {"server": self.server, "happened_at": in_utc, "patron_id": None}
            self.rows[key] = self.rows.get(key, {}) | row | own


class Derived(Table):
    def __init__(self, name, needs, work_out):
        super().__init__(f"select * from {name}", needs)
        self._work_out = work_out

    def succeed(self, day, full):
        self.rows = dict(enumerate(self._work_out()))


class Action(Step):
    """`content` is what its last success delivered, and `done_on` the day of that."""

    def __init__(self, needs, work_out=list):
        super().__init__(needs)
        self.work_out = work_out
        self.content = self.done_on = None

    def succeed(self, day, full):
        self.content, self.done_on = self.work_out(), day


@dataclass
class Job:
    steps: list[str]
    start: tuple[int, int]
    end: tuple[int, int] | None = None
    """With this, it tries again every `minutes` until it is done."""
    minutes: int = 60
    weekday: int | None = None
    full: bool = False

    def starts(self, day):
        """When the system's scheduler would start it: twice, if its time of day comes twice."""
        if self.weekday not in (None, day.weekday()):
            return []
        if not self.end:
            return sorted({at(day, *self.start, fold=fold) for fold in (0, 1)})
        first, every = at(day, *self.start), timedelta(minutes=self.minutes)
        return [first + n * every for n in range((at(day, *self.end) - first) // every + 1)]


def attempt(steps, job, day, stopped=()):
    """One run of a job in which the `stopped` steps do not succeed. Says whether all did."""
    for name in job.steps:
        step = steps[name]
        step.is_good = name not in stopped and all(steps[need].is_good for need in step.needs)
        if step.is_good:
            step.succeed(day, job.full)
            step.was_good_on = day
    return all(steps[name].is_good for name in job.steps)
