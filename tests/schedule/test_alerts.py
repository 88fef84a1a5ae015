import contextlib
import json
import os
from datetime import UTC, datetime, timedelta

import pytest

from freshline import Outcome, RunRequest, StepResult
from freshline.config.alerts import Webhook
from freshline.processes import end_tree
from freshline.schedule import anomalies, job_states, pause, queue_run, run_slot, undelivered
from freshline.schedule.notices import Notice, payload
from tests.schedule.rig import eventually, failing_while, noting, waiting_for
from tests.services.fake_http import Reply
from tests.services.smtp_server import SmtpServer

HOURLY = {"every": "1h"}
SALES = {"from": "shop.sales"}


def flaky(rig, schedule=HOURLY, **job):
    (rig.folder / "down").touch()
    actions = {"kpi": failing_while("down"), "mail": noting("mailed", needs="kpi")}
    rig.configure(actions=actions, jobs={"j": {"run": list(actions), "schedule": schedule, **job}})


def test_a_failure_is_told_once_and_so_is_its_end(rig, any_state):
    flaky(rig, alert="owner@example.org")
    for time in ("08:00", "09:00", "10:00"):
        assert rig.slot("j", time) == "failed"
    [mail] = rig.new_mails()
    assert mail["Subject"] == "[freshline] j failed: kpi"
    assert mail["To"] == "team@example.org, owner@example.org"
    assert "exited with status 1" in mail.get_content()
    assert "mail was not run" in mail.get_content()
    (rig.folder / "down").unlink()
    for time in ("11:00", "12:00"):
        rig.slot("j", time)
    assert rig.new_subjects() == ["j has recovered"]


def test_a_failure_that_lasts_is_told_once_each_day(rig):
    flaky(rig)
    for day in ("2027-05-03", "2027-05-04", "2027-05-05"):
        assert [rig.slot("j", time, day) for time in ("08:00", "09:00")] == ["failed"] * 2
        assert rig.new_subjects() == ["j failed: kpi"]


def test_what_was_put_right_by_hand_is_told_again_when_it_fails_again(rig):
    flaky(rig)
    rig.slot("j", "08:00")
    (rig.folder / "down").unlink()
    rig.project.run("kpi")
    (rig.folder / "down").touch()
    rig.slot("j", "09:00")
    assert rig.new_subjects() == ["j failed: kpi"] * 2
    (rig.folder / "down").unlink()
    rig.project.run("j")
    assert rig.slot("j", "09:30") is None
    assert rig.new_subjects() == ["j has recovered"]


def test_a_hold_names_the_table_and_the_remedy(rig):
    rig.configure(tables={"sales": SALES}, jobs={"j": {"run": "sales", "schedule": HOURLY}})
    rig.add("sales")
    rig.slot("j", "08:00")
    rig.sql("delete from sales")
    rig.slot("j", "09:00")
    [mail] = rig.new_mails()
    assert mail["Subject"] == "[freshline] j is held: sales"
    assert "freshline run sales --accept" in mail.get_content()


def test_waiting_is_told_only_when_the_window_closes(rig, any_state):
    sales = SALES | {"ready": {"sql": "select count(*) > 0 from sales"}}
    schedule = {"every": "1h", "between": "04:00-06:30"}
    rig.configure(tables={"sales": sales}, jobs={"j": {"run": "sales", "schedule": schedule}})
    for time in ("04:00", "05:00"):
        rig.slot("j", time)
    assert rig.new_subjects() == []
    for time in ("06:00", "07:00"):
        rig.slot("j", time)
    [mail] = rig.new_mails()
    assert mail["Subject"] == "[freshline] j was not done by 06:30 on 2027-05-03"
    assert "sales (waiting): The `ready` query gave 0" in mail.get_content()
    assert "2027-05-03 closed" in job_states(rig.project)["j"].overdue
    rig.add("sales")
    rig.slot("j", "04:00", "2027-05-04")
    assert rig.new_subjects() == ["j has recovered"]
    assert job_states(rig.project)["j"].overdue is None


def test_waiting_is_told_at_once_where_no_window_will_retry(rig):
    sales = SALES | {"ready": {"sql": "select 0"}}
    job = {"run": "sales", "schedule": {"cron": "0 6 * * *"}}
    rig.configure(tables={"sales": sales}, jobs={"j": job})
    rig.slot("j", "06:00")
    assert rig.new_subjects() == ["j is waiting: sales"]


def test_an_archive_that_nears_its_retention_is_told_of_even_while_paused(rig):
    sales = SALES | {"mode": "archive", "key": "id", "cursor": "day", "source_keeps": "20d"}
    job = {"run": "sales", "schedule": {"every": "1d"}}
    rig.configure(tables={"sales": sales}, jobs={"j": job})
    rig.add("sales", "2027-05-01")
    rig.slot("j", "00:00", "2027-05-01")
    pause(rig.project, "j")
    told = []
    for day in range(2, 26):
        rig.slot("j", "00:00", f"2027-05-{day:02}")
        told += [(day, subject) for subject in rig.new_subjects()]
    lose = "The archive sales starts to lose rows"
    assert told == [(11, f"{lose} in 10 days"), (19, f"{lose} in 48 h"), (21, f"{lose} now")]


def test_a_warehouse_that_nears_its_limit_is_told_of_once(rig):
    warehouse = {"url": "duckdb:///w.duckdb", "size_limit": "1KB"}
    job = {"run": "sales", "schedule": HOURLY}
    rig.configure(warehouse=warehouse, tables={"sales": SALES}, jobs={"j": job})
    for time in ("08:00", "09:00"):
        rig.slot("j", time)
    assert rig.new_subjects() == ["The warehouse is nearing its size limit"]


def test_a_run_that_no_worker_takes_is_told_of(rig):
    jobs = {"book": {"run": "note", "worker": "excel"}, "j": {"run": "note", "schedule": HOURLY}}
    rig.configure(actions={"note": noting("runs")}, jobs=jobs)
    rig.at("07:30")
    queue_run(rig.project, RunRequest(["book"]))
    for time in ("08:00", "09:00"):
        rig.slot("j", time)
    [mail] = rig.new_mails()
    assert "waited 30 min for a worker with the label excel" in mail.get_content()


@pytest.mark.skipif(os.name == "nt", reason="a test cannot send Ctrl-C to one Windows process")
def test_a_signal_stops_a_task_in_good_order_and_is_told_of_at_once(rig):
    job = {"run": "wait", "schedule": HOURLY}
    rig.configure(actions={"wait": waiting_for("go")}, jobs={"j": job})
    task = rig.start("task", "j", "--now")
    [command] = eventually(lambda: rig.lines("began"))
    task.terminate()
    assert task.wait() == 1
    with pytest.raises(ProcessLookupError):
        os.kill(int(command), 0)
    [mail] = rig.new_mails()
    assert "stopped by SIGTERM" in mail.get_content()


@pytest.mark.parametrize(("signalled", "runs"), [(True, 1), (False, 2)])
def test_a_task_that_was_stopped_does_not_follow_up_the_next_slot(rig, signalled, runs):
    rig.configure(actions={"a": noting("a")}, jobs={"j": {"run": "a", "schedule": HOURLY}})

    @contextlib.contextmanager
    def stopping(cancel):
        yield
        rig.at("09:00")
        if signalled:
            cancel("Stopped.")

    rig.at("08:00")
    run_slot(rig.project, "j", stopping=stopping)
    assert len(rig.lines("a")) == runs


def test_a_task_that_was_killed_is_told_of_and_the_next_slot_runs(rig):
    job = {"run": "wait", "schedule": HOURLY}
    rig.configure(actions={"wait": waiting_for("go")}, jobs={"j": job})
    task = rig.start("task", "j", "--now")
    eventually(lambda: rig.lines("began"))
    end_tree(task)
    task.wait()
    (rig.folder / "go").touch()
    assert rig.slot("j", "08:00", "2900-01-01") == "updated"
    assert rig.new_subjects() == ["j failed: wait", "j has recovered"]


def test_each_channel_is_retried_by_itself_and_keeps_its_url_secret(rig, server):
    server.fail("POST", "/T0-hush-hush", Reply(500), times=2)
    with SmtpServer() as smtp:
        rig.settings["services"] = {"mail": smtp.service}
        rig.settings["alerts"] = {"to": "team@example.org", "pages": "https://bi.example.org"}
        flaky(rig, webhook=f"{server.url}/T0-hush-hush")
        rig.slot("j", "08:00")
        [problem] = undelivered(rig.project)
        assert "'j failed: kpi' has not gone out" in problem
        for time in ("08:02", "08:03", "08:05", "08:30"):
            rig.slot("j", time)
        assert [delivery.recipients for delivery in smtp.deliveries] == [["team@example.org"]]
    assert [request.reply.status for request in server.requests] == [500, 500, 200]
    body = server.requests[-1].json
    assert (body["level"], body["jobs"]) == ("trouble", ["j"])
    assert body["text"].endswith(f"https://bi.example.org/runs/{body['run']}")
    assert undelivered(rig.project) == []
    stored = b"".join(path.read_bytes() for path in rig.folder.glob(".freshline/state.db*[bl]"))
    assert b"no luck" in stored
    assert b"hush" not in stored


def test_a_recovery_never_arrives_before_its_alert(rig, server):
    server.fail("POST", "/hook", Reply(500), times=3)
    flaky(rig, {"every": "5m"}, webhook=f"{server.url}/hook")
    for time in ("08:00", "08:02", "08:04:30"):
        rig.slot("j", time)
    (rig.folder / "down").unlink()
    for time in ("08:05", "08:10"):
        rig.slot("j", time)
    taken = [request.json["level"] for request in server.requests if request.reply.status == 200]
    assert taken == ["trouble", "recovery"]


def test_an_alert_that_teams_refuses_within_a_200_is_tried_again(rig, server):
    server.fail("POST", "/hook", Reply(200, b"Microsoft Teams endpoint returned HTTP error 502"))
    flaky(rig, webhook=f"{server.url}/hook")
    for time in ("08:00", "08:02", "08:30"):
        rig.slot("j", time)
    assert len(server.requests) == 2


@pytest.fixture
def smtp(rig):
    with SmtpServer() as smtp:
        rig.settings["services"] = {"mail": smtp.service}
        yield smtp


def inbox(smtp, address):
    mails = (each.message for each in smtp.deliveries if address in each.recipients)
    return [mail["Subject"].removeprefix("[freshline] ") for mail in mails]


def test_a_recipient_who_is_put_off_is_tried_again_alone_and_delays_nobody(rig, smtp, any_state):
    ann, told = "ann@example.org", ["j failed: kpi", "j has recovered"]
    smtp.refusals = {ann: "451 4.7.1 Greylisted", "gone@example.org": "550 No such user"}
    flaky(rig, alert=[ann, "gone@example.org"])
    for time in ("08:00", "08:02"):
        rig.slot("j", time)
    [problem] = undelivered(rig.project)
    assert f"{ann} (451 4.7.1 Greylisted)" in problem
    (rig.folder / "down").unlink()
    for time in ("08:59", "09:00"):
        rig.slot("j", time)
    assert inbox(smtp, "team@example.org") == told
    del smtp.refusals[ann]
    # The recovery is due before the alert that it ends.
    for time in ("09:02", "09:30", "10:30"):
        rig.slot("j", time)
    assert [inbox(smtp, "team@example.org"), inbox(smtp, ann)] == [told, told]
    assert undelivered(rig.project) == []


def test_an_alert_reaches_more_people_than_the_server_takes_at_once(rig, smtp):
    smtp.max_recipients = 1
    flaky(rig, alert="ann@example.org")
    rig.slot("j", "08:00")
    assert smtp.recipients == [["team@example.org"], ["ann@example.org"]]


def test_an_alert_keeps_its_pauses_in_the_repeated_hour(rig, server):
    server.fail("POST", "/hook", Reply(500), times=1)
    rig.settings["timezone"] = "America/Chicago"
    flaky(rig, webhook=f"{server.url}/hook")
    for time, tries in (("07:00", 1), ("07:00:30", 1), ("07:02", 2)):
        rig.slot("j", time, "2027-11-07")
        assert len(server.requests) == tries


def test_heartbeats(rig, server):
    rig.settings["alerts"] = {"heartbeat": f"{server.url}/all"}
    flaky(rig, {"every": "1h", "between": "08:00-12:00"}, heartbeat=f"{server.url}/job")
    rig.slot("j", "08:00")
    assert [request.path for request in server.requests] == ["/all"]
    (rig.folder / "down").unlink()
    assert [rig.slot("j", time) for time in ("09:00", "10:00")] == ["updated", None]
    assert len(server.seen("GET", "/job")) == 2


def test_data_cannot_mention_or_link_in_a_chat():
    notice = Notice("trouble", "j failed", ["<!channel> [x](https://example.org) " * 99], ["j"])
    slack = payload(Webhook(url="https://hooks.slack.com/services/x").style, notice)
    assert "&lt;!channel&gt;" in slack["text"]
    assert len(slack["text"]) < 2000
    teams = payload(Webhook(url="https://a.logic.azure.com/x?sig=y").style, notice)
    blocks = teams["attachments"][0]["content"]["body"]
    assert [block["inlines"][0]["type"] for block in blocks] == ["TextRun"] * 2


@pytest.mark.parametrize("style", ["slack", "teams"])
def test_a_long_alert_is_cut_to_what_a_chat_takes(style):
    parts = [f"step{n} (held): " + "金額=-1\n" * 100 for n in range(60)]
    body = json.dumps(payload(style, Notice("trouble", "Held", [*parts, "The whole run"], [])))
    assert len(body) < 28_000 and "step0" in body and "The whole run" in body


def loads(**series):
    [(measure, values)] = series.items()
    start = datetime(2027, 1, 1, tzinfo=UTC)
    return [
        StepResult(
            str(n), "t", 0, "table", Outcome.UPDATED, None, start + timedelta(n), **{measure: value}
        )
        for n, value in enumerate(values)
    ]


@pytest.mark.parametrize(
    ("history", "flagged"),
    [
        (loads(seconds=[10**4, *[500, 520, 490, 510, 530, 30, 25] * 6]), []),
        (loads(seconds=[10**4, *[500] * 12, 4, 500, 2_000]), [4, 2_000]),
        (loads(seconds=[3] * 12 + [60]), []),
        (loads(seconds=[500] * 5 + [10**4]), []),
        (loads(seconds=[2] * 12 + [30, 600]), [600]),
    ],
    ids=["weekends", "dip and spike", "tiny", "young", "slow"],
)
def test_anomalies(history, flagged):
    assert [anomaly.seconds for anomaly in anomalies(reversed(history))] == flagged


def test_an_unusual_load_is_flagged_in_the_log_and_told(rig):
    rig.configure(tables={"sales": SALES}, jobs={"j": {"run": "sales", "schedule": HOURLY}})
    days = [f"('2027-04-{day:02}')" for day in range(1, 30)]
    rig.sql(f"insert into sales (day) values {', '.join(days * 50)}")
    rig.slot("j", "09:00")
    rig.sql(
        f"insert into sales (day) values {', '.join(['(NEW)'] * 1000)}".replace(
            "NEW", "'2027-04-30'"
        )
    )
    rig.slot("j", "10:00")
    [mail] = rig.new_mails()
    flag = "2027-04-30 has 1,000 rows; a Friday usually has about 50."
    assert mail["Subject"] == "[freshline] Unusual load: sales"
    assert flag in " ".join(mail.get_body("plain").get_content().split())
    assert rig.project.log()[0].step("sales").warnings == [f"Unusual: {flag}"]
    rig.slot("j", "11:00")
    assert rig.new_subjects() == []


def test_a_job_that_is_named_like_a_password_still_alerts_its_own_recipients(rig):
    (rig.folder / "down").touch()
    job = {"run": "kpi", "schedule": HOURLY, "alert": "owner@example.org"}
    rig.configure(
        sources={"shop": "postgresql://ann:quokka-7@127.0.0.1/shop"},
        actions={"kpi": failing_while("down")},
        jobs={"quokka-7": job},
        alerts={},
    )
    rig.slot("quokka-7", "08:00")
    [mail] = rig.new_mails()
    assert (mail["To"], mail["Subject"]) == (
        "owner@example.org",
        "[freshline] quokka-7 failed: kpi",
    )


@pytest.mark.parametrize(
    ("old", "new", "is_shown"),
    [("47110815", "47119999", False), ("2027-04-01", "2027-05-01", True)],
)
def test_a_gap_is_told_of_by_its_dates_but_not_by_its_numbers(rig, old, new, is_shown):
    rig.sql(f"create table people (c {'date' if is_shown else 'int'})")
    rig.sql(f"insert into people values ('{old}')")
    people = {"from": "shop.people", "mode": "archive", "cursor": "c"}
    rig.configure(tables={"people": people}, jobs={"j": {"run": "people", "schedule": HOURLY}})
    rig.slot("j", "08:00")
    rig.sql(f"update people set c = '{new}'")
    rig.slot("j", "09:00")
    [mail] = rig.new_mails()
    assert "has a gap" in mail["Subject"]
    assert [end in mail.get_content() for end in (old, new)] == [is_shown, is_shown]


def test_the_text_that_a_ready_query_gives_is_not_told(rig):
    sales = SALES | {"ready": {"sql": "select 'Zoe ' || 'Quill'"}}
    schedule = {"every": "1h", "between": "04:00-04:30"}
    rig.configure(tables={"sales": sales}, jobs={"j": {"run": "sales", "schedule": schedule}})
    rig.slot("j", "04:00")
    assert "Zoe Quill" in rig.project.log()[0].step("sales").message
    [mail] = rig.new_mails()
    assert "The `ready` query gave" in mail.get_content() and "Zoe" not in mail.get_content()
