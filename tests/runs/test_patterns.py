"""An entry with a `*` stands for every matching table."""

import shutil

import pytest

from freshline import UsageError
from freshline.errors import ConfigError
from freshline.starter.init import write_project
from tests.databases import new_database
from tests.runs.site import noting, outcomes

SHOP = 'shop_*: {from: "shop.*", except: ["TMP_*"]}'
BOTH = {"shop_branch": "updated", "shop_sales": "updated"}


def warnings(run):
    return [text for step in run.steps for text in step.warnings]


def test_each_table_is_a_step_and_newcomers_and_leavers_are_reported_once(site):
    site.sql("create table tmp_x as select 1 id")
    report = f"report: {{needs: [shop_*], {noting('report')}}}"
    project = site.configure([SHOP], [report], ["j: {run: [shop_*, report]}"])
    assert [step.name for step in project.plan()] == [*BOTH, "report"]
    assert not (site.folder / ".freshline/state.db").exists()
    run = project.run("j")
    assert (outcomes(run), warnings(run)) == (BOTH | {"report": "updated"}, [])
    site.sql('create table "new.one" as select 1 id')
    site.sql("drop table branch")
    news = [
        "Gone from the source: shop.branch. Its rows stay in the warehouse.",
        'New at the source: shop."new.one", which shop_* matches.',
    ]
    assert [text for step in project.plan() for text in step.warnings] == news
    run = project.run("j")
    assert (run.outcome, warnings(run), site.done()) == ("updated", news, ["report"] * 2)
    run = project.run("j")
    assert (list(outcomes(run)), run.outcome) == (
        ["shop_new.one", "shop_sales", "report"],
        "unchanged",
    )
    assert not warnings(run) and project.query("select * from shop_branch").num_rows == 1
    assert [step.name for step in site.project().status().steps] == list(outcomes(run))
    assert site.project().verify("shop_sales").ok
    site.close()
    shutil.rmtree(site.folder / ".freshline")
    assert outcomes(site.project().run("shop_*")) == dict.fromkeys(
        list(outcomes(run))[:2], "unchanged"
    )


def test_one_table_is_held_and_accepted_by_itself(site):
    project = site.configure([SHOP])
    project.run()
    site.sql("delete from sales where id > 5")
    site.sql("insert into branch values (2)")
    assert outcomes(project.run()) == BOTH | {"shop_sales": "held"}
    assert "shop_sales  updated" in site.cli("run", "shop_sales", "--accept")


def test_a_table_can_be_named_or_queried_before_any_run_has_found_it(site):
    total = "total: {sql: select count(*) as n from shop_sales}"
    project = site.configure([total, SHOP], jobs=["j: {run: shop_branch}"])
    assert outcomes(project.run("total", with_needs=True)) == {
        "total": "updated",
        "shop_sales": "updated",
    }
    assert outcomes(project.run("j")) == {"shop_branch": "updated"}
    site.sql("create table late as select 1 id")
    assert outcomes(project.run("shop_late")) == {"shop_late": "updated"}
    with pytest.raises(UsageError, match="Did you mean"):
        project.run("shop_sale")
    site.sql("drop table sales")
    site.sql("drop table branch")
    for _ in range(2):
        steps = {step.name: step for step in project.run().steps}
        assert (
            "Gone from the source: shop.sales, which is read by total."
            in steps["shop_sales"].message
        )
        assert (steps["shop_branch"].outcome, steps["total"].outcome) == ("failed", "blocked")


def test_a_source_that_cannot_be_listed_fails_and_blocks(site):
    report = f"report: {{needs: [all-tables], {noting('report')}}}"
    project, path = site.configure([SHOP], [report]), site.folder / "shop.db"
    path.rename(away := site.folder / "away.db")
    run = project.run()
    assert outcomes(run) == {"shop_*": "failed", "report": "blocked"}
    assert "No table of shop.* is loaded." in run.steps[0].message
    assert not project.plan()[0].ok
    away.rename(path)
    assert outcomes(project.run()) == BOTH | {"report": "updated"}
    site.sql("drop table sales")
    site.sql("drop table branch")
    assert outcomes(project.run()) == dict.fromkeys(BOTH, "failed") | {"report": "blocked"}


def test_an_entry_of_its_own_takes_a_table_over(site):
    site.sql("create table staff as select 1 id, 'a@x.org' email")
    site.sql("create table j as select 1 id")
    tables = [
        '"*": {from: "shop.*"}',
        "sales: {from: shop.sales, where: id < 3}",
        "people: {from: shop.STAFF, mask: email}",
        "first_branch: {from: shop.branch, where: id = 1}",
    ]
    run = site.configure(tables, jobs=["j: {run: all-tables}"]).run("j")
    totals = {step.name: step.rows_total for step in run.steps}
    assert totals == {"branch": 1, "sales": 2, "people": 1, "first_branch": 1}
    assert "shop.j is not loaded, because the name j is taken." in warnings(run)[0]


def test_column_settings_apply_where_they_fit_but_must_fit_somewhere(site):
    entry = "shop_*: {{from: 'shop.*', to: 'raw.*', mask: {}, rename: {{amount: paid}}}}"
    run = site.configure([entry.format("amonut")]).run()
    assert "`mask` names 'amonut', which none of them has." in run.steps[0].message
    project = site.configure([entry.format("paid")])
    assert outcomes(project.run()) == BOTH
    assert len(project.query("select paid from raw.sales")["paid"][0].as_py()) == 40
    assert project.query("select * from raw.branch").to_pylist() == [{"id": 1}]


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        ("shop: {from: 'shop.*'}", r"A pattern has one \* in its name"),
        ("s_*: {from: 'shop.*.*'}", r"A pattern has one \*"),
        ("s_*: {from: 'shop.*', to: all}", r"A pattern has one \*"),
        ("s_*: {from: 'shpo.*'}", "There is no source 'shpo'"),
        ("s: {from: shop.sales, except: x}", "except belongs to"),
        ("s_*: {from: 'shop.*', except: x, needs: s_x}", "There is no table or action 's_x'"),
    ],
)
def test_a_mistaken_pattern_is_refused(site, entry, error):
    with pytest.raises(ConfigError, match=error):
        site.configure([entry])


@pytest.mark.parametrize("engine", ["postgres", "mariadb", "duckdb"])
def test_a_pattern_keeps_to_its_schema(site, request, engine):
    source = new_database(engine, request, site.folder, "origin")
    source.run("create table sales_east as select 1 as id", "create table other as select 1 as id")
    source.run("create view sales_all as select * from sales_east")
    tables, expected = ["s_*: {from: 'erp.sales_*'}"], ["s_all", "s_east"]
    if engine != "mariadb":
        source.run("create schema old", "create table old.sales_west as select 1 as id")
        tables, expected = [*tables, "old_*: {from: 'erp.OLD.*'}"], [*expected, "old_sales_west"]
    run = site.configure(tables, top=f"sources: {{erp: '{source.url}'}}").run()
    assert outcomes(run) == dict.fromkeys(expected, "updated")


def test_init_writes_a_pattern_for_a_large_source(site):
    names = [*(f"t{n}" for n in range(30)), "nightly", "a*b", "x" * 70]
    for name in names:
        site.sql(f'create table "{name}" as select 1 id')
    assert write_project(site.path, f"sqlite:///{site.folder}/shop.db").tables == 35
    text = site.path.read_text()
    assert '"*":\n    from: "shop.*"' in text and "t29" not in text
    steps = site.project().plan("nightly")
    assert len(steps) == 35 and all(step.ok and not step.warnings for step in steps)


@pytest.mark.parametrize("way", [1, -1])
def test_of_two_patterns_the_one_that_hides_columns_has_the_table(site, way):
    site.sql("create table hr_staff as select 1 id, 'ann@example.org' email")
    entries = ['all_*: {from: "shop.*"}', 'hr_*: {from: "shop.hr_*", mask: [email]}']
    project = site.configure(entries[::way])
    assert set(outcomes(project.run())) == {"all_branch", "all_sales", "hr_staff"}
    assert "@" not in str(project.query("select email from hr_staff").to_pylist())


def test_of_two_patterns_for_one_step_the_narrower_has_it(site):
    entries = [SHOP, 'shop_sal*: {from: "shop.sal*", where: id <= 3}']
    assert site.configure(entries).run().step("shop_sales").rows_total == 3
