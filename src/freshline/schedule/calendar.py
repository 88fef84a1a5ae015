"""A job's slots and schedule, as people read them."""

from __future__ import annotations

import itertools
from datetime import date, datetime, time, timedelta

from freshline.config import Config
from freshline.config.schedule import Schedule
from freshline.config.timetable import DAY, ORIGIN, Timetable, Window
from freshline.config.values import WEEKDAYS
from freshline.errors import UsageError, suggest
from freshline.wording import count, listing

__all__ = ["MOST_AHEAD", "Calendar", "Window", "describe", "require_job"]

MOST_AHEAD = timedelta(days=1)
"""A stored time that is further in the future was written while the clock was wrong."""

_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_MOST_DATES = 4


class Calendar(Timetable):
    @classmethod
    def of(cls, config: Config, job: str) -> Calendar:
        """A job's calendar. Raises `UsageError` if there is no such job, or it has no schedule."""
        require_job(config, job)
        if not (schedule := config.jobs[job].schedule):
            raise UsageError(
                f"The job {job} has no schedule.",
                remedy='Give it one, such as schedule: {cron: "0 6 * * *"}',
            )
        return cls(schedule, config.zone)

    def upcoming(self, moment: datetime, how_many: int) -> list[datetime]:
        """The next slots in the schedule's own zone, for display."""
        return [s.astimezone(self.zone) for s in itertools.islice(self.after(moment), how_many)]

    def label(self, moment: datetime) -> str:
        """A time as messages spell it."""
        local = moment.astimezone(self.zone)
        return f"{local:%Y-%m-%d %H:%M}" + (f":{local:%S}" if local.second else "")


def require_job(config: Config, job: str) -> None:
    if job not in config.jobs:
        raise UsageError(f"There is no job '{job}'.{suggest(job, config.jobs)}")


def describe(schedule: Schedule) -> str:
    """A schedule in plain words: 'Every 30 minutes from 04:00 to 07:00 until done'."""
    if schedule.every:
        seconds = int(schedule.every.total_seconds())
        unit = next(unit for unit, length in _UNITS.items() if not seconds % length)
        text = f"Every {count(seconds // _UNITS[unit], unit).removeprefix('1 ')}"
    elif schedule.at:
        text = f"At {listing(schedule.at)}{'' if schedule.days else ' every day'}"
    else:
        from cronsim import CronSim

        text = CronSim(schedule.cron or "", datetime.combine(ORIGIN, time())).explain()
    if schedule.hours:
        opens, closes = (f"{datetime.min + edge:%H:%M}" for edge in schedule.hours)
        overnight = " the next day" if schedule.hours[1] >= DAY else ""
        text += f" from {opens} to {closes}{overnight}"
        if schedule.until_done:
            text += " until done"
    parts = [text]
    days = sorted(schedule.weekdays)
    if len(days) < len(WEEKDAYS):
        names = [WEEKDAYS[day].title() for day in days]
        unbroken = len(days) > 2 and days[-1] - days[0] == len(days) - 1
        parts.append(f"{names[0]} to {names[-1]}" if unbroken else f"on {listing(names)}")
    if dates := schedule.excluded:
        parts.append(f"except on {_dates(dates)}")
    if schedule.start:
        parts.append(f"starting {schedule.start}")
    return ", ".join(parts) + (f" ({schedule.timezone})" if schedule.timezone else "")


def _dates(texts: tuple[str, ...]) -> str:
    def spelled(text: str) -> str:
        day = date.fromisoformat(f"2000-{text}"[-10:])
        return f"{day.day} {day:%B}" + (f" {day.year}" if text == day.isoformat() else "")

    return listing(map(spelled, texts)) if len(texts) <= _MOST_DATES else f"{len(texts)} dates"
