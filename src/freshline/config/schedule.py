"""Settings of a job's schedule, and of the workers that follow it."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from freshline.config.timetable import DAY, ORIGIN, Timetable
from freshline.config.values import (
    Duration,
    Misplaced,
    OneOrMore,
    Settings,
    ZoneName,
    weekday_number,
)

_DAY_GROUPS = {"weekdays": "mon-fri", "weekends": "sat-sun"}
_CLOCK = r"\s*([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)\s*"
_LONGEST_INTERVAL = timedelta(days=366)


def _cron(expression: str) -> str:
    from cronsim import CronSim, CronSimError

    example = 'Write minute, hour, day, month and weekday, like "0 6 * * 1-5".'
    if len(expression.split()) != 5:
        raise ValueError(f"'{expression}' does not have five fields. {example}")
    try:
        next(CronSim(expression, datetime(2001, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        raise ValueError(f"{error} in '{expression}'. {example}") from None
    except StopIteration:
        raise ValueError(f"'{expression}' never comes round.") from None
    return " ".join(expression.split())


def _hours(text: str) -> tuple[timedelta, timedelta]:
    match = re.fullmatch(f"{_CLOCK}-{_CLOCK}", text)
    if not match or match[1] == "24":
        raise ValueError(f"'{text}' is not a range of times. Write it like \"04:00-07:00\".")
    opens, closes = (timedelta(hours=int(match[n]), minutes=int(match[n + 1])) for n in (1, 3))
    if opens == closes:
        raise ValueError('This ends as it begins. For the whole day, write "00:00-24:00".')
    return opens, closes if closes > opens else closes + DAY


def _time_of_day(text: str) -> str:
    match = re.fullmatch(r"(\d\d?)(?:[:.]([0-5]\d))? ?(?:([ap])\.?m\.?)?", text.strip().lower())
    hour, minute, half = match.groups("") if match else ("", "", "")
    if not (minute or half) or int(hour) not in (range(1, 13) if half else range(24)):
        raise ValueError(f"'{text}' is not a time of day. Write it like 06:30 or 22:35.")
    return f"{int(hour) % 12 + 12 * (half == 'p') if half else int(hour):02}:{minute or '00'}"


def _between(text: str) -> str:
    _hours(text)
    return text


def _weekday(name: str) -> int:
    if (number := weekday_number(name)) is None:
        raise ValueError(f"'{name}' is not a day. Write mon, mon-fri, weekdays or weekends.")
    return number


def _weekdays(text: str) -> set[int]:
    numbers: set[int] = set()
    for part in map(str.strip, text.lower().split(",")):
        start, _, end = _DAY_GROUPS.get(part, part).partition("-")
        first, last = _weekday(start.strip()), _weekday((end or start).strip())
        numbers |= {(first + n) % 7 for n in range((last - first) % 7 + 1)}
    return numbers


def _days(text: str) -> str:
    _weekdays(text)
    return text


def _date(value: Any) -> date:
    try:
        day = date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"'{value}' is not a date. Write it like 2027-03-01.") from None
    if not 1970 <= day.year < 3000:
        raise ValueError(f"The year {day.year} is out of range.")
    return day


def _excluded(text: str) -> str:
    yearly = re.fullmatch(r"\d\d-\d\d", text)
    try:
        day = _date(f"2000-{text}" if yearly else text)
    except ValueError:
        raise ValueError(
            f"'{text}' is not a date. Write 2027-12-25, or 12-25 for every year."
        ) from None
    return text if yearly else day.isoformat()


class Schedule(Settings):
    """When a job starts."""

    at: OneOrMore[Annotated[str, AfterValidator(_time_of_day)]] = Field(
        (), max_length=100, description="Times of day, as in `06:30` or `[06:30, 14:00]`."
    )
    cron: Annotated[str, AfterValidator(_cron)] | None = Field(
        None, description="Minute, hour, day, month and weekday, as in `0 6 * * 1-5`."
    )
    every: Duration | None = Field(None, description="The time between starts, from `1s` up.")
    between: Annotated[str, AfterValidator(_between)] | None = Field(
        None,
        description="With `every`, the hours in which to try, as in `04:00-07:00`. "
        "Both ends count, and it may cross midnight.",
    )
    until_done: bool = Field(
        True, description="With `between`, skip the later slots once the day's data is in."
    )
    days: OneOrMore[Annotated[str, AfterValidator(_days)]] = Field(
        (), description="Only on these days, as in `[mon, thu]`, `mon-fri` or `weekends`."
    )
    excluded: OneOrMore[Annotated[str, AfterValidator(_excluded)]] = Field(
        (), alias="except", description="Not on these dates: `2027-12-25`, or `12-25` every year."
    )
    start: Annotated[date, BeforeValidator(_date)] | None = Field(
        None, description="Not before this date."
    )
    timezone: ZoneName | None = Field(None, description="Overrides the top-level `timezone`.")
    catch_up: bool = Field(
        True, description="After an outage or a pause, run once for the slots that were missed."
    )

    @property
    def crons(self) -> list[str]:
        """The set times as cron expressions."""
        return [self.cron] if self.cron else [f"{at[3:]} {at[:2]} * * *" for at in self.at]

    @property
    def hours(self) -> tuple[timedelta, timedelta] | None:
        """When the window opens and closes, counted from the midnight before it opens."""
        return _hours(self.between) if self.between else None

    @property
    def weekdays(self) -> frozenset[int]:
        """Monday is 0."""
        return frozenset(_weekdays(",".join(self.days)) if self.days else range(7))

    @property
    def stops_when_done(self) -> bool:
        return bool(self.between) and self.until_done

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if sum(map(bool, (self.at, self.cron, self.every))) != 1:
            raise ValueError("A schedule has either cron or every, or else times of day under at.")
        if self.every and (self.every.microseconds or self.every > _LONGEST_INTERVAL):
            raise Misplaced("This must be whole seconds, from 1s to 366d.", "every")
        if self.between and not self.every:
            raise Misplaced("between goes with every, as in every: 30m.", "between")
        if self.between and self.every and self.every > DAY:
            raise Misplaced("With between, this can be at most 1d.", "every")
        return self

    def require_a_slot(self) -> Self:
        # A schedule has no last day, so one that starts at all goes on starting.
        beginning = datetime.combine(ORIGIN, time(), UTC)
        if (self.days or self.excluded) and not Timetable(self, UTC).next(beginning):
            raise Misplaced(
                "The job would never start: this rules out every day on which it is due.",
                "days" if self.days else "except",
            )
        return self
