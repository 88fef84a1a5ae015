"""Which steps run, which are skipped and which are blocked."""

import shutil

import pytest

from freshline import UsageError
from freshline.runs.observer import Observer
from tests.runs.site import SALES, noting, outcomes
from tests.servers import free_port

KPI = f"kpi: {{needs: sales, {noting('kpi')}}}"
MAIL = f"mail: {{needs: kpi, {noting('mail')}}}"
TOTAL = "total: {sql: select sum(amount) as amount from sales}"


def test_actions_follow_changes_only(any_site):
    project = any_site.configure(actions=[MAIL, KPI])
    assert project.run().outcome == "updated"
    assert set(outcomes(project.run()).values()) == {"unchanged"}
    any_site.add_sales(1)
    assert project.run().step("sales").rows_total == 101
    assert any_site.done() == ["kpi", "mail"] * 2


def test_force_runs_an_action_and_what_follows_it(site):
    project = site.configure(actions=[KPI, MAIL])
    project.run()
    assert project.run("kpi", force=True).outcome == "updated"
    assert outcomes(project.run()) == {"sales": "unchanged", "kpi": "unchanged", "mail": "updated"}


def test_an_action_with_no_needs_always_runs(site):
    project = site.configure(actions=[f"tidy: {{{noting('tidy')}}}"])
    assert [project.run("tidy").outcome for _ in range(2)] == ["updated"] * 2


def test_a_warehouse_out_of_reach_fails_the_loads_and_blocks_the_rest(site):
    top = f"warehouse: postgresql://etl@127.0.0.1:{free_port()}/dw"
    run = site.configure([SALES, TOTAL], [KPI, MAIL], top=top).run()
    assert outcomes(run) == {"sales": "failed"} | dict.fromkeys(["total", "kpi", "mail"], "blocked")
    assert "user etl: Connection refused.\n" in run.step("sales").message
    assert run.step("mail").message == "Not run, because sales failed."


def test_a_held_table_blocks_only_what_needs_it(site):
    other = f"other: {{needs: branch, {noting('other')}}}"
    project = site.configure([SALES, "branch: {from: shop.branch}"], [KPI, other])
    project.run()
    site.sql("delete from sales where id > 5")
    site.sql("insert into branch values (2)")
    run = project.run()
    assert outcomes(run) == {
        "sales": "held",
        "branch": "updated",
        "kpi": "blocked",
        "other": "updated",
    }
    assert (run.outcome, run.exit_status, run.step("sales").rows_total) == ("held", 3, 100)
    assert run.step("sales").text.splitlines()[1:] == [
        "The table is unchanged and kpi was not run.",
        "If this is intended: freshline run sales --accept",
    ]
    alone = project.run("kpi", force=True)
    assert (alone.step("kpi").outcome, alone.exit_status) == ("blocked", 3)
    project.run("sales", accept=True)
    assert project.run("kpi").outcome == "updated"


def test_running_again_resumes_at_the_failed_action(site):
    project = site.configure(actions=[KPI, MAIL])
    (site.folder / "kpi.broken").touch()
    run = project.run()
    assert outcomes(run) == {"sales": "updated", "kpi": "failed", "mail": "blocked"}
    assert (run.exit_status, run.step("kpi").attempts) == (1, 1)
    (site.folder / "kpi.broken").unlink()
    assert outcomes(project.run()) == {"sales": "unchanged", "kpi": "updated", "mail": "updated"}


def test_a_need_that_never_ran_blocks_as_waiting(site):
    project = site.configure(actions=[KPI])
    run = project.run("kpi")
    assert (run.outcome, run.exit_status) == ("waiting", 4)
    assert run.step("kpi").message == "Not run, because sales has not run yet."
    assert outcomes(project.run("kpi", with_needs=True)) == {"kpi": "updated", "sales": "updated"}


def test_a_source_that_is_not_ready_waits(site):
    project = site.configure(["sales: {from: shop.sales, ready: {sql: select 0}}"], [KPI])
    run = project.run()
    assert (outcomes(run), run.exit_status) == ({"sales": "waiting", "kpi": "blocked"}, 4)


@pytest.mark.parametrize(
    "middle",
    [
        {"actions": [KPI, MAIL]},
        {"tables": [SALES, "kpi: {sql: select count(*) as n from sales}"], "actions": [MAIL]},
        {
            "tables": [SALES, "kpi: {sql: 'select count(*) n, current_date d from sales'}"],
            "actions": [MAIL],
        },
    ],
    ids=["action", "sql table", "sql table that reads the clock"],
)
def test_a_step_outside_the_run_must_catch_up_first(site, middle):
    project = site.configure(**middle)
    project.run()
    assert project.run("mail").outcome == "unchanged"
    site.add_sales(1)
    run = project.run("mail", "sales", force=True)
    assert run.step("mail").message == "Not run, because kpi has not caught up with sales."
    assert run.outcome == "waiting"
    assert {step.name: step.behind for step in project.status().steps}["kpi"] == ["sales"]
    project.run("kpi")
    assert project.run("mail").outcome == "updated"


def test_an_old_block_does_not_outlast_its_cause(site):
    project = site.configure(actions=[KPI, MAIL])
    project.run()
    site.sql("alter table sales rename to away")
    assert project.run().step("kpi").outcome == "blocked"
    site.sql("alter table away rename to sales")
    project.run("sales")
    assert project.run("mail").outcome == "unchanged"


def test_tables_are_known_without_the_state_database(site):
    site.configure([SALES, TOTAL], [f"kpi: {{needs: total, {noting('kpi')}}}"]).run("all-tables")
    site.close()
    shutil.rmtree(site.folder / ".freshline")
    assert site.project().run("kpi").outcome == "updated"


def test_a_job_forces_a_full_load(site):
    project = site.configure(jobs=["weekend: {run: sales, full: true}"])
    project.run()
    assert project.run("sales").step("sales").rows_read == 0
    assert project.run("weekend").step("sales").rows_read == 100


def test_a_range_is_reloaded(site):
    project = site.configure([SALES, TOTAL])
    project.run()
    site.sql("update sales set amount = 0 where id in (10, 20)")
    assert project.run(start="10", end="20").step("sales").rows_read == 10
    assert project.query("select amount from total")[0][0].as_py() == 5050 - 10


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["salse"], {}, "Did you mean 'sales'"),
        (["sales"], {"start": "1"}, "go together"),
        (["sales"], {"start": "1", "end": "2", "full": True}, "takes no --from"),
        (["branch"], {"start": "1", "end": "2"}, "'branch' has none"),
    ],
)
def test_bad_usage_touches_nothing(site, names, options, message):
    project = site.configure([SALES, "branch: {from: shop.branch}"])
    with pytest.raises(UsageError, match=message):
        project.run(*names, **options)
    assert {path.name for path in site.folder.iterdir()} == {"freshline.yaml", "shop.db"}


class Meanwhile(Observer):
    """Does something between one step's end and the start of those that need it."""

    def __init__(self, step, work):
        self.step, self.work = step, work

    def finished(self, step):
        if step.name == self.step:
            self.work()


@pytest.mark.parametrize("was_held", [False, True])
def test_a_load_by_another_run_does_not_let_mail_overtake_the_refresh(site, was_held):
    project = site.configure(actions=[KPI, f"mail: {{needs: [kpi, sales], {noting('mail')}}}"])
    project.run()
    site.sql("delete from sales where id > 5")
    if was_held:
        project.run("sales")
    load = Meanwhile("kpi", lambda: site.project().run("sales", accept=True))
    run = project.run("kpi", "mail", observer=load)
    assert run.step("mail").message == "Not run, because kpi has not caught up with sales."
    assert project.run("kpi", "mail").outcome == "updated"
    assert site.done() == ["kpi", "mail"] * 2


def test_the_remedy_repeats_what_was_asked(site):
    project = site.configure(actions=[KPI])
    project.run()
    site.sql("alter table sales rename to gone")
    site.sql("create view sales as select id, abs(-9223372036854775808) amount from gone")
    remedy = project.run("kpi", full=True, with_needs=True).step("sales").remedy
    assert remedy.endswith("freshline run kpi --full --with-needs")


def test_running_again_finishes_a_forced_action_that_failed(site):
    project = site.configure(actions=[KPI, MAIL])
    project.run()
    (site.folder / "kpi.broken").touch()
    assert project.run(force=True).outcome == "failed"
    assert outcomes(project.run()) == {"sales": "unchanged", "kpi": "failed", "mail": "blocked"}
    (site.folder / "kpi.broken").unlink()
    assert [project.run().outcome for _ in range(2)] == ["updated", "unchanged"]
    assert site.done() == ["kpi", "mail"] * 2
