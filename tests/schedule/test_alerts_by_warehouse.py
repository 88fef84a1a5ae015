"""Development and production share a state database, but neither alerts nor what is usual."""

from freshline.schedule import job_states
from tests.schedule.rig import failing_while


def use(rig, warehouse, **settings):
    rig.configure(warehouse=f"duckdb:///{warehouse}.duckdb", **settings)


def hourly(step):
    return {"j": {"run": step, "schedule": {"every": "1h"}}}


def test_a_good_run_in_development_does_not_end_an_alert_of_production(rig, any_state):
    use(rig, "live", actions={"kpi": failing_while("down")}, jobs=hourly("kpi"))
    (rig.folder / "down").touch()
    rig.slot("j", "08:00")
    assert rig.new_subjects() == ["j failed: kpi"]
    (rig.folder / "down").unlink()
    use(rig, "dev")
    assert rig.project.run("j").outcome == rig.slot("j", "09:00") == "updated"
    use(rig, "live")
    assert rig.slot("j", "09:30") is None
    assert rig.new_subjects() == []
    rig.slot("j", "10:00")
    assert rig.new_subjects() == ["j has recovered"]


def test_a_window_that_production_missed_is_not_overdue_or_caught_up_in_development(rig):
    schedule = {"every": "1h", "between": "04:00-04:30"}
    use(
        rig,
        "live",
        actions={"kpi": failing_while("down")},
        jobs={"j": {"run": "kpi", "schedule": schedule}},
    )
    (rig.folder / "down").touch()
    rig.slot("j", "04:00")
    assert "j was not done by 04:30 on 2027-05-03" in rig.new_subjects()
    (rig.folder / "down").unlink()
    use(rig, "dev")
    assert job_states(rig.project)["j"].overdue is None
    rig.project.run("j")
    rig.slot("j", "05:00")
    use(rig, "live")
    rig.slot("j", "05:01")
    assert rig.new_subjects() == []
    assert "closed with the job not done" in job_states(rig.project)["j"].overdue


def test_a_load_is_compared_with_those_of_its_own_warehouse(rig):
    use(rig, "dev", tables={"sales": {"from": "shop.sales"}}, jobs=hourly("sales"))
    for hour in range(10):
        rig.add("sales")
        rig.slot("j", f"{hour:02}:00")
    rig.sql("insert into sales (day) select a.day from sales a, sales b, sales c")
    use(rig, "live")
    assert rig.slot("j", "10:00") == "updated"
    assert rig.new_subjects() == []


def test_the_size_of_another_warehouse_raises_nothing(rig):
    use(rig, "live", tables={"sales": {"from": "shop.sales"}}, jobs=hourly("sales"))
    rig.slot("j", "08:00")
    rig.configure(warehouse={"url": "duckdb:///dev.duckdb", "size_limit": "1KB"})
    assert rig.slot("j", "08:30") is None
    assert rig.new_subjects() == []


def test_a_task_tells_when_another_warehouse_has_taken_its_slot(rig):
    use(rig, "dev", tables={"sales": {"from": "shop.sales"}}, jobs=hourly("sales"))
    assert rig.slot("j", "08:00") == "updated"
    assert rig.slot("j", "08:01") is None and rig.new_mails() == []
    use(rig, "live")
    assert rig.slot("j", "08:02") is None
    [mail] = rig.new_mails()
    assert "for another warehouse" in mail.get_content()
