import contextlib
import os
import sqlite3
from datetime import datetime
from decimal import Decimal
from urllib.parse import quote

import duckdb
import psycopg
import pytest

from freshline import UsageError
from freshline.starter.init import write_project
from tests.support import shared_data


def test_odd_names_load_and_nothing_is_overwritten(site):
    names = ["a.b", 'say "x"', "on", "null", "007", "x: #y", "${HOME}", "nightly", "all-tables"]
    names += ["東京", "two\nlines", "<<", "k" * 70 + "1", "k" * 70 + "2"]
    for name in names:
        quoted = name.replace('"', '""')
        site.sql(f'create table "{quoted}" ("${{id}}" integer primary key, "at: 1" date)')
    site.cli("init", "sqlite:///shop.db")
    written = site.path.read_bytes()
    run = site.project().run("nightly")
    assert [step.text for step in run.steps if step.outcome != "updated"] == []
    assert len(run.steps) == len(names) + 2
    assert "already exists" in site.cli("init", "sqlite:///shop.db", status=2)
    assert site.path.read_bytes() == written


def test_a_large_source_loses_no_table_to_a_name_that_is_taken(site):
    names = ["*", "nightly", "nightly_2", *(f"t{number}" for number in range(30))]
    for name in names:
        site.sql(f'create table "{name}" (id integer)')
    site.cli("init", "sqlite:///shop.db")
    run = site.project().run("nightly")
    assert [step.outcome for step in run.steps] == ["updated"] * (len(names) + 2)


def test_the_source_never_becomes_its_own_warehouse(site):
    source = site.folder / "warehouse.duckdb"
    with duckdb.connect(source) as connection:
        connection.execute("create table sales as select 1 as id")
    before = source.read_bytes()
    site.cli("init", "duckdb:///warehouse.duckdb")
    assert site.project().run().outcome == "updated"
    assert source.read_bytes() == before


def test_awkward_schemas_of_a_large_source_all_load(site, postgres):
    url = postgres.new_database()
    schemas = ["public", "old data", "a.b", "a", "a_b", "Sales", "sales", "${HOME}"]
    with psycopg.connect(url) as source:
        for schema in schemas:
            source.execute(f'create schema if not exists "{schema}"')
            for table in ("c", "b_c", "Order", "order"):
                source.execute(f'create table "{schema}"."{table}" (id int primary key)')
    write_project(site.path, url)
    run = site.project().run()
    assert [step.text for step in run.steps if step.outcome != "updated" or step.warnings] == []
    assert len(run.steps) == 4 * len(schemas)


def test_a_source_that_cannot_be_read_leaves_no_file(site):
    assert "absent.db" in site.cli("init", "sqlite:///absent.db", status=1)
    with pytest.raises(UsageError, match="looks like"):
        write_project(site.path, "shop.db")
    assert [path.name for path in site.folder.iterdir()] == ["shop.db"]


@pytest.mark.parametrize("given", ["in the login", "as an option", "typed"])
def test_the_password_goes_to_dotenv(site, postgres, given):
    password = "$Kiwi@7:/%zz '\\\"#"
    url = postgres.new_database()
    user = url.rpartition("/")[2]
    with psycopg.connect(url) as source:
        source.execute(
            f"create user {user} password $p${password}$p$; create schema old; "
            "create table loan (id int primary key, made date, updated_at timestamp); "
            f"create table old.loan (id int); grant pg_read_all_data to {user}"
        )
    (site.folder / ".env").write_text("ILS_PASSWORD=another")
    (site.folder / ".gitignore").write_text("*.log")
    encoded = quote(password, safe="")
    login = f"{user}:{encoded}@" if given == "in the login" else f"{user}@"
    url = url.replace("postgres@", login) + f"?password={encoded}" * (given == "as an option")
    write_project(site.path, url, name="ils", password=password if given == "typed" else None)
    text = site.path.read_text()
    assert "Kiwi" not in text
    assert (site.folder / ".gitignore").read_text() == "*.log\n.env\n"
    assert "${ILS_PASSWORD_2}" in text
    assert "key: [id]\n    # cursor: updated_at" in text
    assert (site.folder / ".env").read_text().startswith("ILS_PASSWORD=another\n")
    assert os.name == "nt" or (site.folder / ".env").stat().st_mode & 0o777 == 0o600
    run = site.project().run()
    assert {s.name: s.outcome for s in run.steps} == {
        "old_loan": "updated",
        "public_loan": "updated",
    }


def _comparable(value):
    """SQLite hands decimals over as floats, and timestamps as text."""
    if isinstance(value, float | Decimal):
        return Decimal(str(value))
    return str(value) if isinstance(value, datetime) else value


@pytest.mark.parametrize("warehouse", ["duckdb", "postgres"])
@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_all_of_chinook_loads_after_init_and_run(site, postgres, engine, warehouse):
    if engine == "sqlite":
        file = shared_data("chinook", "Chinook_Sqlite.sqlite")
        url, source = f"sqlite:///{file}", sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)
    else:
        script = shared_data("chinook", "Chinook_PostgreSql.sql").read_text(encoding="utf-8")
        url = postgres.new_database()
        source = psycopg.connect(url, autocommit=True)
        source.execute(script.partition("\\c chinook;")[2])
    target = postgres.new_database() if warehouse == "postgres" else None
    write_project(site.path, url, warehouse=target)
    project = site.project()
    run = project.run()
    assert [step.outcome for step in run.steps] == ["updated"] * 11
    with contextlib.closing(source):
        for step in run.steps:
            sql = f'select * from "{step.name}" order by 1, 2'
            loaded = [
                list(map(_comparable, row.values())) for row in project.query(sql).to_pylist()
            ]
            assert loaded == [list(map(_comparable, row)) for row in source.execute(sql)]


def test_a_missing_password_names_the_option(site, postgres):
    url = postgres.url().replace("postgres@", "reader@")
    assert "add --ask-password" in site.cli("init", url, status=1)
