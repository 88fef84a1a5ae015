"""Servers as people have them: replicated, with old encodings, wide tables and lesser logins."""

from decimal import Decimal

import pytest

from freshline import Project
from freshline.errors import FreshlineError
from tests.load.rig import only
from tests.servers import free_port


def run(rig):
    with Project(rig.write_config()) as project:
        return project.run().steps[-1]


def succeed(rig):
    step = run(rig)
    assert step.outcome in ("updated", "unchanged"), step.message
    return step


@only(["sqlite"], ["postgres"])
@pytest.mark.parametrize("when", ["before", "after", "partitioned"])
def test_a_warehouse_that_publishes_all_its_tables(rig, when):
    publish = "create publication everything for all tables"
    rig.numbered(3)
    rig.table()
    if when == "partitioned":
        rig.warehouse.run(
            "create table t(id bigint, v text) partition by range (id)",
            "create table part partition of t default",
        )
        publish += " with (publish_via_partition_root)"
    if when == "before":
        rig.warehouse.run(publish)
    succeed(rig)
    if when != "before":
        rig.warehouse.run(publish)
    rig.source.run("update t set v = 'new' where id = 1")
    assert succeed(rig).warnings == []
    assert rig.warehouse.column("select v from t order by id") == ["new", "v2", "v3"]


@only(["sqlite"], ["postgres"])
def test_a_publication_made_once_the_side_tables_exist(rig):
    rig.numbered(30)
    check = {"accepted_values": {"column": "v", "values": [f"v{n}" for n in range(99)]}}
    rig.table(
        mode="upsert",
        key="id",
        cursor="id",
        checks=[check | {"level": "quarantine"}],
        max_rejected="50%",
    )
    for number in range(1, 6):
        if number == 3:
            rig.warehouse.run("create publication everything for all tables")
        rig.source.run("update t set v = 'v0' where v = 'bad'")
        rig.source.run(f"update t set v = 'bad' where id = {number}")
        assert not [warning for warning in succeed(rig).warnings if "PostgreSQL" in warning]
    assert rig.warehouse.column("select id from t_rejected") == [5]
    with Project(rig.write_config()) as project:
        assert project.diff("t").removed == 1
        project.undo("t")
    assert rig.warehouse.column("select id from t where v = 'v0' order by id") == [1, 2, 3]


@only(["postgres"], ["duckdb", "postgres"])
def test_nine_hundred_numerics_without_a_size(rig):
    values = ", ".join(f"{n}.25::numeric as c{n}" for n in range(900))
    rig.source.run(f"create table t as select {values}")
    rig.table()
    succeed(rig)
    expected = [n + Decimal("0.25") for n in range(900)]
    with Project(rig.write_config()) as project:
        assert list(project.query("select * from t").to_pylist()[0].values()) == expected


@only(["sqlite"], ["mariadb"])
@pytest.mark.parametrize("width", [3, 30, 300])
def test_a_csv_of_two_hundred_text_columns(rig, width):
    rows = [[f"c{n}" for n in range(200)], ["a" * width] * 200, ["b" * width] * 200]
    rig.table(file="wide.csv")
    for last in ("first", "second"):
        rows[2][-1] = last
        (rig.folder / "wide.csv").write_text("".join(",".join(row) + "\n" for row in rows))
        succeed(rig)
        assert rig.warehouse.rows("select * from t order by c0") == list(map(tuple, rows[1:]))


@only(["postgres"], ["postgres"])
def test_a_url_with_two_hosts_uses_the_one_that_answers(rig):
    rig.numbered(2)
    rig.table()
    source, warehouse = (
        database.url.replace("@", f"@127.0.0.1:{free_port()},")
        for database in (rig.source, rig.warehouse)
    )
    rig.settings["sources"] = {"src": source}
    rig.settings["warehouse"] = f"{warehouse}?target_session_attrs=read-write"
    succeed(rig)
    assert rig.ids() == [1, 2]
    rig.settings["warehouse"] = "mysql://etl@one:3306,two:3306/dw"
    with pytest.raises(FreshlineError, match="Only a PostgreSQL URL may name several hosts"):
        Project(rig.write_config())


@only(["postgres"], ["duckdb", "postgres"])
@pytest.mark.parametrize("key", ["id", "name"])
def test_a_bad_byte_in_a_sql_ascii_database_is_reported_with_its_column(rig, request, key):
    name = f"{rig.source.url.rpartition('/')[2]}_ascii"
    rig.source.run(f"create database {name} encoding sql_ascii template template0")
    rig.source.url += "_ascii"
    rig.source.run(
        f"create table t(id int, fine text, name text, primary key ({key}))",
        "insert into t select g, 'ok', g from generate_series(1, 3000) g",
        "update t set name = e'Ren\\xe9' where id = 7",
    )
    rig.table()
    step = run(rig)
    assert step.outcome == "failed"
    assert step.message.startswith("Column name holds") and "0xe9" in step.message
    converted = step.remedy.partition("select ")[2].partition(" in `sql`")[0]
    rig.table(from_="src", sql=f"select id, {converted} as name from t")
    succeed(rig)
    assert rig.warehouse.value("select name from t where id = 7") == "René"


def lacking(rig):
    """What `plan` says is wrong."""
    with Project(rig.write_config()) as project:
        (step,) = project.plan()
    return None if step.ok else step.lines


@only(["sqlite"], ["postgres", "mariadb"])
@pytest.mark.parametrize("schema", [None, "dw"])
def test_each_right_that_a_login_lacks_is_named_until_a_load_works(rig, schema):
    database = rig.warehouse.url.rpartition("/")[2]
    if rig.warehouse.engine == "postgres":
        rig.warehouse.run(
            f"create role {database} login password 'Tr0ub4dor'",
            f"revoke temporary on database {database} from public",
            "revoke create on schema public from public",
        )
    else:
        rig.warehouse.run(
            f"create user {database} identified by 'Tr0ub4dor'",
            f"grant select on {database}.* to {database}",
        )
    place = rig.warehouse.url.partition("@")[2]
    rig.settings["warehouse"] = f"{rig.warehouse.engine}://{database}:Tr0ub4dor@{place}"
    rig.numbered(2)
    rig.table(to="dw.t" if schema else "t")
    messages = []
    while lines := lacking(rig):
        message, remedy = lines
        assert message not in messages
        messages.append(message)
        rig.warehouse.run(remedy.partition(": ")[2])
    assert "may not create tables" in " ".join(messages)
    assert rig.warehouse.tables() == set()
    succeed(rig)
    rig.source.run("update t set v = 'new'")
    assert succeed(rig).rows_changed == 2
    assert lacking(rig) is None


@only(["sqlite"], ["mariadb"])
@pytest.mark.parametrize("right", ["select", "insert", "update", "delete", "alter", "drop"])
def test_any_one_right_that_a_first_load_needs_is_missed(rig, right):
    database = rig.warehouse.url.rpartition("/")[2]
    rig.warehouse.run(
        f"create user {database} identified by 'Tr0ub4dor'",
        f"grant all on {database}.* to {database}",
        f"revoke {right} on {database}.* from {database}",
    )
    rig.settings["warehouse"] = f"mariadb://{database}:Tr0ub4dor@{rig.warehouse.url.split('@')[1]}"
    rig.numbered(2)
    rig.table()
    assert "may not" in lacking(rig)[0]


@only(["sqlite"], ["postgres"])
def test_a_new_quarantine_needs_the_right_to_create_its_table(rig):
    database = rig.warehouse.url.rpartition("/")[2]
    rig.warehouse.run(
        f"create role {database} login password 'Tr0ub4dor'",
        "revoke create on schema public from public",
        f"grant create on schema public to {database}",
    )
    rig.settings["warehouse"] = f"postgres://{database}:Tr0ub4dor@{rig.warehouse.url.split('@')[1]}"
    rig.numbered(2)
    rig.table()
    succeed(rig)
    rig.warehouse.run(f"revoke create on schema public from {database}")
    assert lacking(rig) is None
    rig.table(checks=[{"not_null": "v", "level": "quarantine"}])
    assert "may not create tables" in lacking(rig)[0]


@only(["sqlite"], ["mariadb"])
def test_a_row_that_no_page_can_hold_has_a_remedy(rig):
    rows = [[f"c{n}" for n in range(220)], ["a" * 40] * 220]
    (rig.folder / "wide.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    rig.table(file="wide.csv")
    assert "Leave some columns out with `exclude`" in run(rig).remedy
    rig.table(file="wide.csv", exclude=rows[0][180:])
    succeed(rig)


@only(["sqlite"], ["postgres"])
def test_a_warehouse_that_only_reads_is_named(rig):
    database = rig.warehouse.url.rpartition("/")[2]
    rig.warehouse.run(f"alter database {database} set default_transaction_read_only = on")
    rig.table()
    assert "read-only" in lacking(rig)[0]
