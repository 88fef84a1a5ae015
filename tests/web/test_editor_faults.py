"""The editors when the file changes under them, and what they refuse to save."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from freshline.schedule import job_states, pause, queued_runs
from tests.web.rig import CONFIG, alert, form_values, parsed, words

MORNING, REPORT = "/edit/job?name=morning", "/edit/action?name=report"


def again(admin, response, changes=None):
    """Submit the form that came back."""
    form = parsed(response).find(id="editor")
    return admin.post(form["action"], data=form_values(form) | (changes or {}))


def test_an_unrelated_edit_of_the_file_is_no_conflict(shop):
    admin = shop.person()
    opened = admin.get(MORNING)
    by_hand = CONFIG.replace("subject: Sales", "subject: Takings") + "# by hand\n"
    shop.rewrite(by_hand)
    assert again(admin, opened, {"full": "on"}).status_code == 303
    assert shop.path.read_text() == by_hand.replace("report]\n", "report]\n    full: true\n")


def test_a_change_to_the_same_job_is_shown_and_both_can_be_kept(shop):
    admin = shop.person()
    opened = admin.get(MORNING)
    shop.rewrite(by_hand := CONFIG + "    worker: theirs\n    alert: them@example.org\n")
    refused = again(admin, opened, {"worker": "ours", "full": "on"})
    assert (refused.status_code, shop.path.read_text()) == (409, by_hand)
    assert "Worker label is now 'theirs' in the file" in alert(refused)
    assert again(admin, refused).status_code == 303
    job = shop.project.config.jobs["morning"]
    assert (job.worker, job.full, job.alert) == ("ours", True, ("them@example.org",))


@pytest.mark.parametrize(
    "broken", ["jobs: [\n", "", CONFIG.replace("from: shop.b", "form: shop.b")]
)
def test_what_was_typed_outlasts_a_broken_file(shop, broken):
    admin = shop.person()
    opened = admin.get(REPORT)
    shop.rewrite(broken)
    refused = again(admin, opened, {"email.text": "A long text"})
    assert (refused.status_code, shop.path.read_text()) == (400, broken)
    shop.rewrite(CONFIG)
    assert again(admin, refused).status_code == 303
    assert shop.project.config.actions["report"].email.text == "A long text"


@pytest.mark.parametrize(
    ("by_hand", "said", "jobs"),
    [
        (CONFIG.replace("morning:", "dawn:"), "renamed to dawn", ["dawn"]),
        (CONFIG[: CONFIG.index("jobs:")], "renamed or deleted", ["morning"]),
    ],
)
def test_what_was_typed_outlasts_the_loss_of_its_job(shop, by_hand, said, jobs):
    admin = shop.person()
    opened = admin.get(MORNING)
    shop.rewrite(by_hand)
    refused = again(admin, opened, {"worker": "typed"})
    assert (refused.status_code, said in alert(refused)) == (409, True)
    assert again(admin, refused).status_code == 303
    assert {n: job.worker for n, job in shop.project.config.jobs.items()} == {jobs[0]: "typed"}


@pytest.mark.parametrize(
    ("address", "changes"),
    [
        (MORNING, {"full": "on"}),
        (MORNING, {"name": "dawn"}),
        (MORNING, {"do": "delete"}),
        ("/edit/action?kind=sql&job=morning", {"name": "tidy", "sql": "select 1"}),
    ],
)
def test_a_double_click_saves_once_and_says_so(shop, address, changes):
    admin = shop.person()
    opened, before = admin.get(address), len(shop.audit())
    with ThreadPoolExecutor(2) as clicks:
        first, second = clicks.map(lambda _: again(admin, opened, changes), range(2))
    assert (first.status_code, second.status_code) == (303, 303)
    assert first.headers["location"] == second.headers["location"]
    assert len(shop.audit()) == before + 1


def test_an_unsaved_job_waits_while_an_action_is_added(shop):
    admin = shop.person()
    left = admin.edit("/edit/job", {"name": "late", "worker": "typed", "do": "add-action"})
    kinds = admin.page(left.headers["location"])
    sql = next(a["href"] for a in kinds.select("a.choice") if words(a).startswith("SQL"))
    back = admin.edit(sql, {"name": "tidy", "sql": "select 1"}).headers["location"]
    assert "late" not in shop.project.config.jobs
    assert admin.edit(back).status_code == 303
    job = shop.project.config.jobs["late"]
    assert (job.run, job.worker) == (("tidy",), "typed")


def test_a_step_is_not_deleted_from_under_what_depends_on_it(open_shop):
    extra = "  tidy: {sql: select 1}\n  after: {sql: select 2, needs: report}\n\njobs:\n"
    jobs = "  only: {run: tidy}\n  both: {run: [tidy, branch]}\n"
    shop = open_shop(config := CONFIG.replace("\njobs:\n", extra + jobs))
    admin, delete = shop.person(), {"do": "delete"}
    for address, cause in (
        (REPORT, "report is needed by after."),
        ("/edit/action?name=tidy", "tidy is the only step of the job only."),
        ("/edit/table?name=sales", "sales is needed by totals."),
        ("/edit/source?name=shop", "shop is used by sales and branch."),
        ("/edit/service?name=mail", "mail is used by report."),
    ):
        assert alert(admin.edit(address, delete)).startswith(cause)
    assert shop.path.read_text() == config
    button = admin.page("/edit/table?name=branch").find(value="delete")
    assert "It is also taken out of both, morning." in button["data-confirm"]
    then = admin.page(admin.edit("/edit/table?name=branch", delete).headers["location"])
    assert "It was also taken out of both, morning." in words(then)


def test_a_renamed_job_keeps_its_runs_and_a_deleted_one_leaves_nothing_waiting(shop):
    admin = shop.person()
    past = shop.project.run("morning")
    admin.press("/runs", name="morning")
    pause(shop.project, "morning")
    admin.edit(MORNING, {"name": "dawn"})
    [waiting] = queued_runs(shop.project)
    assert (waiting.job, waiting.request.names) == ("dawn", ["dawn"])
    assert {run.id for run in shop.project.history("dawn")} == {past.id, waiting.run}
    admin.edit("/edit/job?name=dawn", {"do": "delete"})
    admin.edit("/edit/job", {"name": "dawn", "run": ["sales"]})
    assert (queued_runs(shop.project), job_states(shop.project)["dawn"].paused_at) == ([], None)


@pytest.mark.parametrize(
    ("changes", "written"),
    [
        ({"starts": "cron", "schedule.cron": "22:35"}, 'schedule: {at: ["22:35"]}'),
        ({"starts": "cron", "schedule.cron": "6:30 and 2:00 pm"}, '{at: ["6:30", "2:00 pm"]}'),
        (
            {"starts": "every", "schedule.every": "30 min", "schedule.timezone": "europe/berlin"},
            '{every: "30 min", timezone: europe/berlin}',
        ),
        (
            {"alert": "a@example.org; b@example.org,c@example.org"},
            "[a@example.org, b@example.org, c@",
        ),
        ({"alert": "Lee, Ann <a@example.org>; b@example.org"}, '["Lee, Ann <a@example.org>", b@'),
    ],
)
def test_a_job_takes_what_people_type(shop, changes, written):
    admin = shop.person()
    assert admin.edit(MORNING, changes).status_code == 303
    assert written in (saved := shop.path.read_text())
    assert (admin.edit(MORNING).status_code, shop.path.read_text()) == (303, saved)


@pytest.mark.parametrize(
    ("address", "changes", "message"),
    [
        (REPORT, {"email.to": "lead"}, "To: 'lead' is not one mail address."),
        (REPORT, {"email.subject": ""}, "Fill in Subject."),
        (REPORT, {"email.to": ""}, "The mail has no recipients."),
        (REPORT, {"email.tables.0.max_rows": "0"}, "Tables in the mail 1, Max rows: This should"),
        (REPORT, {"email.images": "sales"}, "sales is a table, so report can show it only under"),
        (
            MORNING,
            {"run": ["sales", "report"]},
            "The job morning could not finish: its steps need totals",
        ),
        (
            MORNING,
            {"starts": "cron", "schedule.cron": "0 6 * * mon", "schedule.days": "sun"},
            "Only on: The job would never start",
        ),
        ("/edit/action?kind=command", {"name": "c", "command": "a | b"}, "No shell runs"),
    ],
)
def test_a_mistake_is_told_in_the_words_of_the_form(shop, address, changes, message):
    assert alert(shop.person().edit(address, changes)).startswith(message)
    assert shop.path.read_text() == CONFIG


def test_a_job_may_leave_its_needs_to_earlier_runs(shop):
    shop.project.run("morning")
    assert shop.person().edit("/edit/job", {"name": "late", "run": "report"}).status_code == 303


def test_a_command_on_one_line_runs(shop):
    admin, address = shop.person(), "/edit/action?kind=command"
    line = f""""{sys.executable}" -c "import sys; print(sys.argv[1:])" C:\\temp 'a b'"""
    admin.edit(address, {"name": "say", "command": line})
    run = shop.project.run("say")
    assert "['C:\\\\temp', 'a b']" in [line.message for line in shop.project.log(run.id)[1]]
    (shop.folder / "my tool").touch()
    admin.edit(address, {"name": "tool", "command": "./my tool"})
    assert shop.project.config.actions["tool"].command == ("./my tool",)


def test_stars_that_hide_no_secret_are_text(open_shop):
    shop = open_shop(CONFIG.replace("subject: Sales", 'subject: "*** Sales ***"'))
    saved = shop.person().edit(REPORT, {"email.subject": "*** Takings ***"})
    assert saved.status_code == 303, alert(saved)
    assert shop.project.config.actions["report"].email.subject == "*** Takings ***"


def test_a_list_keeps_a_comma_in_quotes(shop):
    to = ('"Lee, Ann" <ann@example.org>', "Bo <bo@example.org>")
    assert shop.person().edit(REPORT, {"email.to": ", ".join(to)}).status_code == 303
    assert shop.project.config.actions["report"].email.to == to


def test_a_name_on_two_lines_is_refused(shop):
    typed = {"name": "tidy", "command": "tidy", "env": "REGION: north\r\nREGION: south"}
    assert "REGION is on two lines" in alert(shop.person().edit("/edit/action?kind=command", typed))


def test_awkward_secrets_reach_dotenv_as_they_were_meant(shop):
    admin = shop.person()
    env = "API_TOKEN: kiwi-plum \r\nTARGET: postgresql://ann:fig%40lime@db/shop"
    typed = {"name": "tidy", "command": "tidy", "env": env}
    assert admin.edit("/edit/action?kind=command", typed).status_code == 303
    typed = {"name": "erp", "host": "db", "user": "ann", "password": "***pear", "untested": "on"}
    assert admin.edit("/edit/source", typed | {"database": "erp"}).status_code == 303
    assert not any(secret in shop.path.read_text() for secret in ("kiwi", "lime", "pear"))
    config = shop.project.config
    assert config.sources["erp"].url.password == "***pear"
    assert config.actions["tidy"].env == {
        "API_TOKEN": "kiwi-plum",
        "TARGET": "postgresql://ann:fig%40lime@db/shop",
    }


@pytest.mark.parametrize(
    ("section", "entry"),
    [
        ("tables", "far: {file: 'sftp://127.0.0.1/in/a.csv'}"),
        ("actions", "far: {publish: {tables: sales, to: 'sftp://127.0.0.1/out'}}"),
    ],
)
def test_the_login_of_remote_files_is_not_deleted_from_under_them(open_shop, section, entry):
    service = "drop: {type: sftp, host: 127.0.0.1, user: ann, password: kiwi-plum}"
    config = CONFIG.replace("services:\n", f"services:\n  {service}\n")
    shop = open_shop(config.replace(f"\n{section}:\n", f"\n{section}:\n  {entry}\n"))
    refused = shop.person().edit("/edit/service?name=drop", {"do": "delete"})
    assert refused.status_code == 400
    assert "drop is used by far" in alert(refused)


@pytest.mark.parametrize("name", ["freshline.yaml", ".env"])
@pytest.mark.parametrize("refused_modes", ["wa+", "rwa+"], ids=["writing", "reading"])
def test_a_save_waits_for_a_file_that_is_held_briefly(shop, monkeypatch, name, refused_modes):
    admin, real_open, refusals = shop.person(), Path.open, []
    (shop.folder / ".env").write_text("A=1\n")
    opened = admin.get("/edit/action?kind=command")

    def as_on_windows(path, mode="r", *arguments, **options):
        if path.name == name and set(mode) & set(refused_modes) and len(refusals) < 3:
            refusals.append(mode)
            raise PermissionError(13, "Permission denied", str(path))
        return real_open(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", as_on_windows)
    monkeypatch.setattr("freshline.folders._HELD_SECONDS", 60)
    saved = again(admin, opened, {"name": "tidy", "command": "tidy", "env": "API_TOKEN: kiwi-plum"})
    assert (saved.status_code, len(refusals)) == (303, 3)
    assert shop.project.config.actions["tidy"].env == {"API_TOKEN": "kiwi-plum"}
