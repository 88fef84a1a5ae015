"""What may be real is published with a flag, and a day that looks incomplete waits."""

import email.policy
from datetime import UTC, date, datetime, time, timedelta

import pytest

from freshline import Project
from tests.load.rig import only
from tests.monitors.shop import Shop, is_quiet

pytestmark = only(["sqlite"], ["duckdb"])
MORNING = {"run": "t", "schedule": {"every": "1h", "between": "04:00-07:00"}}


def with_mail(rig):
    rig.settings["services"] = {"mail": {"type": "outbox", "path": "outbox"}}
    rig.table("total", sql="select sum(amount) as amount from t")
    mail = {"to": "a@example.org", "subject": "Sales", "tables": [{"sql": "select * from total"}]}
    rig.settings["actions"] = {"report": {"email": mail}}


def last_mail(rig):
    path = max(rig.folder.glob("outbox/*.eml"), key=lambda path: path.stat().st_mtime_ns)
    mail = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
    return mail.get_body("plain").get_content()


def test_a_small_day_is_noted_in_the_mail_until_its_rows_have_come(rig):
    shop = Shop(rig)
    with_mail(rig)
    day = shop.next_day(60)
    shop.insert(day[::3])
    [flag] = shop.run("t").warnings
    assert flag.startswith("Unusual: 2026-03-30 has 20 rows; a Monday usually has about ")
    assert shop.run().outcome == "updated"
    assert "t: 2026-03-30 has far fewer rows than usual." in last_mail(rig)
    shop.insert(day[1::3] + day[2::3])
    assert shop.run().outcome == "updated"
    assert "usual" not in last_mail(rig)


def test_a_day_with_no_rows_and_a_weekday_that_never_has_any(rig):
    shop = Shop(rig)
    rig.source.run("delete from t where strftime('%w', sold_at) = '1'")
    rig.table(where="1 = 1")
    assert shop.run().outcome == "updated"
    shop.next_day(0)
    assert is_quiet(shop.deliver())
    shop.next_day(0)
    assert shop.deliver().warnings[0].startswith("Unusual: 2026-04-01 has 0 rows")


@pytest.mark.parametrize("without", [[], ["sold_at", "due"]], ids=str)
def test_an_absent_branch_is_named_in_the_log_and_not_in_the_mail(rig, without):
    shop = Shop(rig, without=without)
    with_mail(rig)
    shop.insert([row for row in shop.next_day(70) if row["branch"] != "Hilltop"])
    [flag] = shop.run("t").warnings
    assert "1 usual value of branch had no rows" in flag and flag.endswith("\n  Hilltop")
    shop.run()
    assert "A usual branch has no rows" in last_mail(rig) and "Hilltop" not in last_mail(rig)


def test_a_status_that_only_edited_rows_have_is_not_absent(rig):
    def trade(day):
        """Orders are new and open, are shipped the next day, and are paid the day after."""
        at = date(2026, 3, 1) + timedelta(day)
        edit = "update t set status = '{}', updated = '{}' where status = '{}'"
        rig.source.run(edit.format("paid", at, "shipped"), edit.format("shipped", at, "open"))
        rig.source.insert("t", [[60 * day + n, "open", at] for n in range(60)])
        return datetime.combine(at + timedelta(1), time(6), UTC)

    rig.source.run("create table t(id int primary key, status text, updated date)")
    rig.table(mode="upsert", key="id", cursor="updated")
    rig.run(now=max(map(trade, range(40))))
    for day in range(40, 43):
        assert is_quiet(rig.run(now=trade(day)))


def test_a_past_week_that_is_gone_but_not_the_oldest_days(rig):
    shop = Shop(rig, days=42)
    rig.source.run("delete from t where sold_at < '2026-03-04'")
    assert is_quiet(shop.deliver())
    rig.source.run("delete from t where sold_at >= '2026-03-16' and sold_at < '2026-03-23'")
    [flag] = shop.deliver().warnings
    assert "from 2026-03-16 to 2026-03-22 are gone" in flag


def test_a_table_that_changes_daily_and_has_stopped(rig):
    shop = Shop(rig)
    for _ in range(7):
        shop.deliver()
    assert shop.run(at=time(20)).warnings == []
    shop.next_day(0)
    assert shop.run(at=time(4)).warnings == []
    step = shop.run()
    assert step.outcome == "unchanged" and "has not since 2026-04-06" in step.warnings[0]


def test_its_rows_tell_that_it_changes_daily(rig):
    shop = Shop(rig)
    shop.day += 3
    assert "usually changes every day" in shop.run().warnings[0]


def test_an_early_row_does_not_end_the_day(rig):
    rig.settings["jobs"] = {"morning": MORNING}
    shop = Shop(rig)
    day, rows = shop.next_day(60), len(rig.ids())
    for hour, part in ((4, day[:1]), (5, day[1:35])):
        shop.insert(part)
        step = shop.run("morning", at=time(hour))
        assert step.outcome == "waiting" and "The day looks incomplete." in step.message
    assert len(rig.ids()) == rows
    shop.insert(day[35:])
    assert is_quiet(shop.run("morning", at=time(6)))


def test_the_last_slot_takes_what_there_is_with_a_flag(rig):
    rig.settings["jobs"] = {"morning": MORNING}
    shop = Shop(rig)
    shop.insert(shop.next_day(5))
    assert shop.run("morning", at=time(6)).outcome == "waiting"
    step = shop.run("morning", at=time(7))
    assert step.outcome == "updated" and "has 5 rows" in step.warnings[0]


def test_a_live_source_and_a_table_with_ready_do_not_wait(rig):
    rig.settings["jobs"] = {"morning": MORNING}
    shop = Shop(rig)
    yesterday = shop.next_day()
    today = [row | {"sold_at": row["sold_at"] + timedelta(hours=16)} for row in shop.sales(30)[:2]]
    shop.insert(yesterday + today)
    assert is_quiet(shop.run("morning", at=time(4)))
    rig.table(ready={"sql": "select 1"})
    shop.insert(shop.next_day(3))
    assert shop.run("morning", at=time(4)).outcome == "updated"


def test_the_figures_can_be_looked_at(rig):
    shop = Shop(rig)
    shop.deliver(61)
    with Project(rig.write_config()) as project:
        rows, *columns = project.monitors("t")
    assert (rows.value, len(rows.history), rows.history[0][0]) == (61, 28, "2026-03-02")
    assert [chart.title for chart in columns] == ["quantity: average", "amount: average"]


def test_a_day_that_runs_past_midnight_is_one_day(rig):
    shop = Shop(rig, days=0)

    def day(size=None):
        rows = shop.next_day(size)
        return [row | {"sold_at": row["sold_at"] + timedelta(hours=9)} for row in rows]

    shop.insert([row for _ in range(28) for row in day()])
    assert shop.run().outcome == "updated"
    shop.insert(day())
    assert is_quiet(shop.run())
    shop.insert([row for row in day(95) if row["branch"] != "Riverside"])
    assert "branch had no rows on 2026-03-31" in shop.run().warnings[-1]
