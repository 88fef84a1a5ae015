import psycopg

from tests.runs.site import outcomes


def test_statements_run_in_duckdb(site):
    sql = "create table copied as from sales; delete from copied where id > 3"
    project = site.configure(actions=[f"copy: {{needs: sales, sql: {sql}}}"])
    assert project.run().outcome == "updated"
    assert project.query("from copied").num_rows == 3


def test_a_procedure_is_called_and_an_error_is_not_retried(site, postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as warehouse:
        warehouse.execute(
            "create table seen (n int); create procedure note() language plpgsql "
            "as $$ begin insert into seen select count(*) from sales; end $$"
        )
    actions = ["good: {needs: sales, sql: call note()}", "bad: {sql: call absent()}"]
    project = site.configure(actions=actions, top=f"warehouse: {url}")
    run = project.run()
    assert outcomes(run) == {"sales": "updated", "good": "updated", "bad": "failed"}
    assert "absent" in run.step("bad").message
    assert run.step("bad").attempts == 1
    assert project.query("select n from seen").to_pylist() == [{"n": 100}]
