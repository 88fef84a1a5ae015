import itertools
import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from freshline import ConfigError
from freshline.config import parse_config
from freshline.config.schedule import Schedule
from freshline.schedule import Calendar, describe


def calendar(zone="Europe/Madrid", **settings):
    return Calendar(Schedule.model_validate(settings), ZoneInfo(zone))


def coming(calendar, start, count):
    moment = datetime.fromisoformat(start).replace(tzinfo=calendar.zone)
    return [f"{slot:%m-%d %H:%M%z}"[:-2] for slot in calendar.upcoming(moment, count)]


def test_a_monthly_job_runs_once_a_month_across_a_clock_change():
    slots = coming(calendar(cron="0 0 1 * *"), "2024-02-15", 3)
    assert slots == ["03-01 00:00+01", "04-01 00:00+02", "05-01 00:00+02"]


def test_a_skipped_time_runs_once_after_the_jump():
    slots = coming(calendar(cron="30 2 * * *"), "2027-03-27", 3)
    assert slots == ["03-27 02:30+01", "03-28 03:00+02", "03-29 02:30+02"]


@pytest.mark.parametrize(
    "settings", [{"cron": "30 2 * * *"}, {"every": "1d", "between": "02:30-05:00"}]
)
def test_a_repeated_time_runs_once(settings):
    daily = calendar(**settings)
    assert coming(daily, "2027-10-31", 2) == ["10-31 02:30+02", "11-01 02:30+01"]
    second_pass = datetime(2027, 10, 31, 1, 10, tzinfo=UTC)
    assert daily.next(second_pass) == datetime(2027, 11, 1, 1, 30, tzinfo=UTC)
    assert daily.previous(second_pass) == datetime(2027, 10, 31, 0, 30, tzinfo=UTC)


def test_short_intervals_go_on_through_a_repeated_hour_and_long_ones_keep_their_time():
    hourly = coming(calendar(every="1h"), "2027-10-31T01:30", 3)
    assert hourly == ["10-31 02:00+02", "10-31 02:00+01", "10-31 03:00+01"]
    assert coming(calendar(every="6h"), "2027-10-30T23:00", 2) == [
        "10-31 00:00+02",
        "10-31 06:00+01",
    ]
    assert coming(calendar(every="1d"), "2027-03-27T12:00", 2) == [
        "03-28 00:00+01",
        "03-29 00:00+02",
    ]


def test_a_window_has_both_its_ends():
    slots = coming(calendar("UTC", every="90m", between="04:00-07:00"), "2027-05-03", 4)
    assert slots == ["05-03 04:00+00", "05-03 05:30+00", "05-03 07:00+00", "05-04 04:00+00"]


def test_a_window_across_midnight_belongs_to_the_day_on_which_it_opens():
    fridays = calendar("UTC", every="2h", between="22:00-02:00", days="fri")
    slots = coming(fridays, "2027-05-03", 4)
    assert slots == ["05-07 22:00+00", "05-08 00:00+00", "05-08 02:00+00", "05-14 22:00+00"]
    assert str(fridays.window(datetime(2027, 5, 8, 2, tzinfo=UTC)).day) == "2027-05-07"


def test_days_excluded_dates_start_and_zone():
    settings = {"days": "weekdays", "except": ["12-27", "2027-12-29"], "start": "2027-12-24"}
    slots = coming(calendar(cron="0 6 * * *", timezone="Asia/Tokyo", **settings), "2027-01-01", 3)
    assert slots == ["12-24 06:00+09", "12-28 06:00+09", "12-30 06:00+09"]


def test_a_schedule_that_never_comes_has_no_slot():
    never = calendar(cron="0 6 * * mon", days="tue")
    assert never.next(datetime(2027, 1, 1, tzinfo=UTC)) is None


SCHEDULES = [
    *({"cron": c} for c in ("30 2 * * *", "*/20 * * * *", "0,30 1-3 * * *", "0 0 * * sun")),
    *({"every": e} for e in ("7m", "30m", "90m", "2h", "7h", "1d", "2d")),
    *({"every": "25m", "between": b} for b in ("01:00-04:00", "23:00-02:30", "00:00-24:00")),
    {"every": "30m", "between": "02:15-02:45"},
    {"every": "1h", "between": "00:00-24:00"},
]
CHANGES = [
    ("Europe/Madrid", "2027-03-28"),
    ("Europe/Madrid", "2027-10-31"),
    ("America/Santiago", "2027-04-04"),
    ("America/Santiago", "2027-09-05"),
    ("Australia/Lord_Howe", "2027-04-04"),
    ("Australia/Lord_Howe", "2027-10-03"),
]


@pytest.mark.parametrize("settings", SCHEDULES, ids=str)
def test_slots_are_the_same_from_wherever_one_asks(settings):
    chance = random.Random(7)
    for (zone, day), days in itertools.product(CHANGES, ([], ["sat-sun"])):
        subject = calendar(zone, days=days, **settings)
        change = datetime.fromisoformat(day).replace(tzinfo=subject.zone).astimezone(UTC)
        every = subject.after(change - timedelta(days=15))
        slots = list(itertools.takewhile((change + timedelta(days=15)).__gt__, every))
        assert slots == sorted(set(slots))
        for _ in range(15):
            moment = change + timedelta(minutes=chance.randrange(-120, 300, 5))
            assert subject.next(moment) == min(s for s in slots if s > moment)
            slot = subject.previous(moment)
            assert slot == max(s for s in slots if s <= moment)
            if window := subject.window(slot):
                assert window.opens <= slot <= window.closes


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"every": "1h"}, "Every hour"),
        ({"every": "90s", "days": ["mon", "thu"]}, "Every 90 seconds, on Monday and Thursday"),
        (
            {"every": "30m", "between": "22:00-02:00", "days": "weekdays"},
            "Every 30 minutes from 22:00 to 02:00 the next day until done, Monday to Friday",
        ),
        (
            {"cron": "0 6 * * *", "except": ["12-25", "2027-01-01"], "timezone": "Asia/Tokyo"},
            "At 06:00 every day, except on 25 December and 1 January 2027 (Asia/Tokyo)",
        ),
    ],
)
def test_plain_words(settings, words):
    assert describe(Schedule.model_validate(settings)) == words


@pytest.mark.parametrize(
    ("job", "complaint"),
    [
        ({"schedule": {"cron": "0 25 * * *"}}, "Bad hour"),
        ({"schedule": {"cron": "0 6 30 2 *"}}, "Bad day-of-month"),
        ({"schedule": {"cron": "daily"}}, "five fields"),
        ({"schedule": {"cron": "0 6 * * *", "every": "1h"}}, "either cron or every"),
        ({"schedule": {"every": "0.5s"}}, "whole seconds"),
        ({"schedule": {"cron": "0 6 * * *", "between": "04:00-07:00"}}, "goes with every"),
        ({"schedule": {"every": "1h", "between": "4-7"}}, "not a range of times"),
        ({"schedule": {"every": "1h", "between": "04:00-04:00"}}, "ends as it begins"),
        ({"schedule": {"every": "1h", "days": "funday"}}, "not a day"),
        ({"schedule": {"every": "1h", "except": "02-30"}}, "not a date"),
        ({"schedule": {"every": "1h", "start": "soon"}}, "not a date"),
        ({"schedule": {"every": "1h", "betwen": "x"}}, "Did you mean 'between'"),
        ({"alert": "team@example.org"}, "need a mail service"),
        ({"webhook": "hooks.example.org"}, "web address"),
    ],
)
def test_bad_settings_are_refused(job, complaint):
    text = json.dumps({"jobs": {"j": {"run": "all-tables", **job}}})
    with pytest.raises(ConfigError, match=rf"freshline.yaml:1: jobs\.j.*{complaint}"):
        parse_config(text, Path("freshline.yaml"))


def test_next_prints_times_with_offsets(rig):
    schedule = {"cron": "30 2 * * *", "timezone": "Europe/Madrid"}
    rig.configure(jobs={"night": {"run": "all-tables", "schedule": schedule}})
    shown = rig.command("next", "night", "--from", "2027-03-27", "--count", "2", "--json")
    assert json.loads(shown.stdout) == ["2027-03-27T02:30:00+01:00", "2027-03-28T03:00:00+02:00"]
    refused = rig.command("next", "night", "--from", "tomorrow")
    assert (refused.returncode, "is not a time" in refused.stderr) == (2, True)
    assert not (rig.folder / ".freshline").exists()


@pytest.mark.parametrize(
    ("settings", "slots"),
    [
        ({"every": "1w", "days": "sun"}, ["03-07 00:00", "03-14 00:00", "03-21 00:00"]),
        ({"every": "7d", "days": ["mon", "thu"]}, ["03-04 00:00", "03-08 00:00", "03-11 00:00"]),
        (
            {"every": "2 weeks", "days": "sun", "start": "2027-03-10"},
            ["03-14 00:00", "03-28 00:00", "04-11 00:00"],
        ),
        ({"at": ["22:35", "6:30 am"]}, ["03-02 06:30", "03-02 22:35", "03-03 06:30"]),
        ({"at": "12 am", "days": "fri"}, ["03-05 00:00", "03-12 00:00", "03-19 00:00"]),
        (
            {"every": "30 min", "timezone": "europe/berlin"},
            ["03-02 00:30", "03-02 01:00", "03-02 01:30"],
        ),
    ],
)
def test_schedules_as_people_write_them(settings, slots):
    assert [slot[:-3] for slot in coming(calendar(**settings), "2027-03-02", 3)] == slots


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ("{run: a, schedule: {cron: 0 6 * * mon, days: sun}}", "never start"),
        ("{run: a, schedule: {cron: 0 6 25 12 *, except: 12-25}}", "never start"),
        ("{run: a, schedule: {at: '24:10'}}", "not a time of day"),
        ("{run: a, schedule: {at: '6'}}", "not a time of day"),
        ("{run: []}", "no steps"),
    ],
)
def test_a_job_that_could_never_do_anything_is_refused(job, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_config(f"actions: {{a: {{sql: x}}}}\njobs: {{j: {job}}}", Path("freshline.yaml"))
