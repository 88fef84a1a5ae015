"""Slots on a fake clock, with real runs in this process."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from freshline import Project, RunRequest, UsageError
from freshline.schedule import Scheduler, cancel_run, job_states, pause, queue_run, resume
from freshline.schedule import queued_runs as queued
from freshline.schedule.slots import MOST_LOGGED
from freshline.schedule.task import run_unless_done
from tests.schedule.rig import eventually, failing_while, noting, waiting_for

WINDOW = {"every": "30m", "between": "04:00-07:00"}
SALES = {"from": "shop.sales"}


def hourly(rig, **schedule):
    job = {"run": "note", "schedule": {"every": "1h", **schedule}}
    rig.configure(actions={"note": noting("runs")}, jobs={"hourly": job})


def morning(rig, sales=SALES, **more):
    """A window job whose table was loaded the day before."""
    actions = {"kpi": noting("kpi", needs="sales")} | more.pop("actions", {})
    tables = {"sales": sales} | more.pop("tables", {})
    job = {"run": [*tables, *actions], "schedule": WINDOW | more}
    rig.configure(tables=tables, actions=actions, jobs={"morning": job})
    for table in ("sales", "stock"):
        rig.add(table, "2027-05-01")
    rig.at("09:00", "2027-05-01")
    rig.project.run("morning")
    (rig.folder / "kpi").unlink(missing_ok=True)


def story(rig, job):
    return [(f"{slot.slot_at:%H:%M}", slot.status, bool(slot.run)) for slot in rig.slots(job)]


def test_a_pause_is_followed_by_one_catch_up_run(rig, any_state):
    hourly(rig)
    assert rig.slot("hourly", "08:00") == "updated"
    rig.at("08:10")
    assert pause(rig.project, "hourly", "ann")
    assert not pause(rig.project, "hourly")
    assert rig.slot("hourly", "10:00") is None
    state = job_states(rig.project)["hourly"]
    assert (state.paused_by, state.next_slot, state.overdue) == ("ann", None, None)
    rig.at("13:20")
    assert resume(rig.project, "hourly")
    assert not resume(rig.project, "hourly")
    assert rig.slot("hourly", "13:20") == "updated"
    assert rig.slot("hourly", "13:21") is None
    missed = [(f"{hour:02}:00", "missed", hour == 13) for hour in range(9, 14)]
    assert story(rig, "hourly") == [("08:00", "started", True), *missed]
    assert all("paused by ann" in slot.reason for slot in rig.slots("hourly")[1:])
    assert len(rig.lines("runs")) == 2


def test_catching_up_can_be_turned_off(rig):
    hourly(rig, catch_up=False)
    rig.slot("hourly", "08:00")
    assert rig.slot("hourly", "10:20") is None
    assert rig.slot("hourly", "11:00") == "updated"
    assert [status for _, status, _ in story(rig, "hourly")].count("missed") == 2


def test_a_clock_that_was_once_far_ahead_does_not_stop_a_job(rig):
    morning(rig)
    for day in ("2027-05-02", "2028-01-01", "2027-05-03", "2027-05-04"):
        rig.add("sales", day)
        assert rig.slot("morning", "04:00", day) == "updated"


def test_a_long_outage_is_overdue_and_then_logged_in_brief(rig):
    hourly(rig, every="5s")
    scheduler = Scheduler(rig.project)
    rig.at("08:00:01")
    assert scheduler.tick() == []
    rig.at("08:00:01", "2028-05-03")
    assert "was due at 2027-05-03 08:00:05" in job_states(rig.project)["hourly"].overdue
    *missed, last = scheduler.tick()
    assert len(missed) == MOST_LOGGED
    assert missed[-1].reason.startswith("No worker was running. The slots from here")
    assert (f"{last.slot_at:%Y %X}", [r.run for r in queued(rig.project)]) == (
        "2028 08:00:00",
        [last.run],
    )


@pytest.mark.parametrize("day", ["2027-03-28", "2027-10-31"])
def test_a_daily_job_runs_once_on_the_night_that_the_clocks_change(rig, day):
    hourly(rig, every=None, cron="30 2 * * *", timezone="Europe/Madrid")
    for hour in range(4):
        for minute in range(0, 60, 10):
            rig.slot("hourly", f"{hour:02}:{minute:02}", day)
    assert len(rig.lines("runs")) == 1


def test_schedulers_on_one_database_decide_each_slot_once(rig, any_state):
    job = {"run": "note", "schedule": {"cron": "0 6 * * *"}}
    rig.configure(actions={"note": noting("runs")}, jobs={f"job{n}": job for n in range(20)})
    rig.at("05:59")
    Scheduler(rig.project).tick()
    rig.at("06:00")
    together = threading.Barrier(3)

    def tick(_):
        with Project(rig.project.config, clock=lambda: rig.moment) as project:
            together.wait()
            return [slot.job for slot in Scheduler(project).tick()]

    with ThreadPoolExecutor(3) as pool:
        decided = [job for jobs in pool.map(tick, range(3)) for job in jobs]
    assert sorted(decided) == sorted(rig.project.config.jobs)
    assert len(queued(rig.project)) == len(rig.project.history(limit=100)) == 20


def test_slots_do_not_pile_up_behind_a_run(rig):
    hourly(rig)
    scheduler = Scheduler(rig.project)
    for time in ("07:59", "08:00", "09:00", "10:00"):
        rig.at(time)
        scheduler.tick()
    [waiting] = queued(rig.project)
    assert "has waited 2 h for a worker" in job_states(rig.project)["hourly"].overdue
    rig.at("10:30")
    cancel_run(rig.project, waiting.run)
    nine, ten = scheduler.tick()
    assert (nine.run, nine.reason) == (None, f"Run {waiting.run} had not ended.")
    assert ten.run


def test_a_task_waits_for_a_manual_run_of_its_job(rig):
    job = {"run": "wait", "schedule": {"every": "1h"}}
    rig.configure(actions={"wait": waiting_for("go")}, jobs={"hourly": job})
    rig.at("07:59")
    with ThreadPoolExecutor(2) as pool:
        manual = pool.submit(rig.project.run, "hourly")
        eventually(lambda: rig.lines("began"))
        task = pool.submit(rig.slot, "hourly", "08:00")
        with pytest.raises(TimeoutError):
            task.result(0.7)
        assert len(rig.lines("began")) == 1
        (rig.folder / "go").touch()
    assert (manual.result().outcome, task.result()) == ("updated", "updated")


def test_a_changed_or_enabled_schedule_starts_from_now(rig):
    def tick(time, **job):
        rig.configure(actions={"note": noting("runs")}, jobs={"j": {"run": "note", **job}})
        rig.at(time)
        return Scheduler(rig.project).tick()

    assert not tick("05:00", schedule={"cron": "0 18 * * *"})
    assert not tick("12:00", schedule={"cron": "0 6,13,15 * * *"})
    assert not tick("12:30", schedule={"cron": "0 6,13,15 * * *"}, enabled=False)
    assert not tick("14:00", schedule={"cron": "0 6,13,15 * * *"})
    assert tick("15:00", schedule={"cron": "0 6,13,15 * * *"})


def test_a_window_tries_until_new_data_is_in(rig, any_state):
    morning(rig)
    assert rig.slot("morning", "04:00") == "unchanged"
    rig.add("sales")
    assert rig.slot("morning", "04:30") == "updated"
    rig.add("sales")
    assert rig.slot("morning", "05:00") is None
    *_, done, skipped = rig.slots("morning")
    assert (skipped.status, skipped.reason) == ("skipped", f"Done for the day by run {done.run}.")
    assert run_unless_done(rig.project, "morning") == done.run
    assert rig.slot("morning", "09:00") is None
    assert rig.slot("morning", "04:00", "2027-05-04") == "updated"
    assert len(rig.lines("kpi")) == 2
    assert rig.new_subjects() == []


def test_a_window_is_done_when_ready_holds(rig):
    morning(rig, SALES | {"ready": {"sql": "select count(*) > 1 from stock"}})
    assert rig.slot("morning", "04:00") == "waiting"
    rig.add("stock")
    rig.at("04:00", "2027-05-02")
    rig.project.run("sales", "kpi")
    assert rig.slot("morning", "04:30") == "unchanged"
    assert rig.slot("morning", "05:00") is None
    assert rig.new_subjects() == []


def test_a_later_slot_finishes_what_failed(rig):
    morning(rig, actions={"kpi": failing_while("down", needs="sales")})
    (rig.folder / "down").touch()
    rig.add("sales")
    assert rig.slot("morning", "04:00") == "failed"
    (rig.folder / "down").unlink()
    assert rig.slot("morning", "04:30") == "updated"
    assert rig.slot("morning", "05:00") is None


def test_yesterdays_leftovers_are_not_todays_data(rig):
    morning(rig)
    rig.add("sales")
    rig.project.run("sales")
    assert rig.slot("morning", "04:00") == "updated"
    assert rig.slot("morning", "04:30") == "unchanged"


def test_rows_that_age_out_are_not_new_data(rig):
    morning(rig, SALES | {"mode": "window", "cursor": "day", "keep": "2d"})
    rig.add("sales", "2027-05-03")
    rig.at("12:00")
    rig.project.run("morning")
    assert rig.slot("morning", "04:00", "2027-05-04") == "updated"
    assert rig.slot("morning", "04:30", "2027-05-04") == "unchanged"


@pytest.mark.parametrize("mode", [{"mode": "window", "keep": "2d"}, {"mode": "append"}])
def test_a_full_load_that_only_removes_rows_is_not_new_data(rig, mode, monkeypatch):
    monkeypatch.setattr("freshline.load.plan.LARGE_TABLE_ROWS", 1)
    morning(rig, SALES | mode | {"cursor": "day", "full": "monthly on 4", "max_shrink": "100%"})
    rig.add("sales", "2027-05-03"), rig.add("sales", "2027-05-03")
    rig.at("12:00")
    rig.project.run("morning")
    rig.sql("delete from sales where day < '2027-05-03'")
    assert rig.slot("morning", "04:00", "2027-05-04") == "updated"
    assert rig.slot("morning", "04:30", "2027-05-04") == "unchanged"


def test_what_is_done_is_not_mailed_again_while_the_rest_waits(rig):
    stock = {"from": "shop.stock", "ready": {"sql": "select count(*) > 1 from stock"}}
    morning(rig, tables={"stock": stock})
    for time in ("04:00", "04:30"):
        rig.add("sales")
        assert rig.slot("morning", time) == "waiting"
    assert rig.slots("morning")[-1].reason == "Left out, as done for the day: kpi and sales."
    rig.add("stock")
    assert rig.slot("morning", "05:00") == "updated"
    assert rig.slot("morning", "05:30") is None
    assert len(rig.lines("kpi")) == 1


def test_an_accepted_hold_counts_as_the_days_data(rig):
    morning(rig)
    rig.sql("delete from sales")
    assert rig.slot("morning", "04:00") == "held"
    rig.project.run("sales", accept=True)
    assert rig.slot("morning", "04:30") == "updated"
    assert rig.slot("morning", "05:00") is None


def test_a_window_across_midnight_stays_done(rig):
    morning(rig, between="23:00-01:00")
    rig.add("sales")
    assert rig.slot("morning", "23:30") == "updated"
    assert rig.slot("morning", "00:00", "2027-05-04") is None
    assert rig.slot("morning", "23:00", "2027-05-04") == "unchanged"


def test_until_done_can_be_turned_off(rig):
    morning(rig, until_done=False)
    rig.add("sales")
    assert [rig.slot("morning", time) for time in ("04:00", "04:30")] == ["updated", "unchanged"]


def test_a_queued_run_is_pending_at_once_and_can_be_withdrawn(rig, any_state):
    hourly(rig)
    run = queue_run(rig.project, RunRequest(["hourly"], triggered_by="web", user_name="ann"))
    assert queue_run(rig.project, RunRequest(["hourly"])) == run
    forced = queue_run(rig.project, RunRequest(["hourly"], force=True))
    assert rig.project.store.run(run).step("note").outcome == "pending"
    assert cancel_run(rig.project, run, "bob")
    assert not cancel_run(rig.project, run)
    assert rig.project.store.run(run).message.startswith("The run was cancelled by bob.")
    assert [request.run for request in queued(rig.project)] == [forced]
    with pytest.raises(UsageError, match="Did you mean 'hourly'"):
        queue_run(rig.project, RunRequest(["hourli"]))


def test_old_slots_leave_with_the_log(rig):
    rig.settings["keep_log"] = "2d"
    hourly(rig, every="1d")
    for day in range(3, 8):
        rig.slot("hourly", "00:00", f"2027-05-0{day}")
    assert [slot.slot_at.day for slot in rig.slots("hourly")] == [6, 7]
