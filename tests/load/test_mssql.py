"""SQL Server's adapter against a stand-in for its driver."""

import re
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import mssql_python
import pyarrow as pa
import pytest

from freshline.columns import BINARY, INTEGER, TEXT, TIMESTAMP, Column
from freshline.config.urls import parse_url
from freshline.databases.database import Access, LockTimeout
from freshline.databases.mssql.connection import Connection
from freshline.databases.mssql.session import SqlServerSession
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, Held, RetryableError
from freshline.names import TableName
from freshline.source import catalogue
from freshline.warehouse import open_warehouse
from tests.databases import new_database
from tests.load import mssql_stand_in, test_values
from tests.load.rig import Rig, counts
from tests.load.value_cases import CASES, GUID, Stops
from tests.servers import free_port

STAND_IN = SimpleNamespace(engine="mssql", url="mssql://etl:word@127.0.0.1/dw")
DESCRIBE, TOTALS = "describe_first_result_set", r"select sum\(_fl_come\)"


@pytest.fixture
def server(monkeypatch):
    stand_in = mssql_stand_in.StandIn()
    monkeypatch.setattr(mssql_python, "connect", stand_in.connect)
    return stand_in


@pytest.fixture
def session(server, tmp_path):
    access = Access("the warehouse", 1, tmp_path)
    return SqlServerSession(Connection(parse_url(STAND_IN.url, tmp_path), access, Deadline()))


@pytest.fixture
def into(server, request, tmp_path):
    """A rig from a real source into the stand-in."""
    return lambda source: Rig(new_database(source, request, tmp_path, "a"), STAND_IN, tmp_path)


@pytest.fixture
def out_of(server, request, tmp_path):
    """A rig from the stand-in, whose table t has these columns and gives this Arrow table."""

    def rig(warehouse, declared, rows):
        server.tables["[dbo].[t]"] = declared
        server.answers = {
            DESCRIBE: [(*column, None) for column in declared.items()],
            r"select top \(\d+\) case": [(0, rows.num_rows, Decimal(-5))],
            r"select count_big\(\*\), sum": [(rows.num_rows, Decimal(-5))],
            r"min\(.*max\(": [(None, None)],
            r"select [^,]*,? ?[^,]*\bmin\(": [(None,)],
            r"^(with .*)?select (\[id\]|convert\(smallint)": rows,
        }
        return Rig(STAND_IN, new_database(warehouse, request, tmp_path, "dw"), tmp_path)

    return rig


@pytest.mark.parametrize(
    "statement",
    [
        "select 1 limit 1",
        "select * from (with a as (select 1 as n) select n from a) q",
        "select * from (select n from t order by n) q",
        "select * from (select count(*) from t) q",
        "select * from (select n from t)",
        "select (1 from t",
        "vacuum t",
        "select 1 from sys.dm_exec_describe_first_result_set(N'select * from #_freshline_a', 0, 0)",
    ],
)
def test_the_stand_in_refuses_what_is_not_tsql(statement):
    with pytest.raises(Exception, match=re.escape(statement[-6:]) + r"|Expecting \)"):
        mssql_stand_in.check(statement)


@pytest.mark.parametrize(
    ("url", "login"),
    [
        ("u:p%3B%7D@db:1444/a", {"server": "db,1444", "uid": "u", "pwd": "p;}"}),
        ("db/a?instance=SQLEXPRESS", {"server": "db\\SQLEXPRESS", "trusted_connection": "yes"}),
        (
            "app@db/a?authentication=ActiveDirectoryServicePrincipal&client_secret=s3cret",
            {"server": "db", "uid": "app", "pwd": "s3cret"}
            | {"authentication": "ActiveDirectoryServicePrincipal"},
        ),
        (
            "db/a?Authentication=ActiveDirectoryDefault&TrustServerCertificate=true&driver=ODBC",
            {"server": "db", "authentication": "ActiveDirectoryDefault"}
            | {"trustservercertificate": "yes"},
        ),
    ],
)
def test_logins(server, url, login):
    server.answers = {"has_perms_by_name": [(7, "dbo", "t", "U")], "is_hidden": [(7, "n", "money")]}
    (entry,) = catalogue(parse_url(f"mssql://{url}", Path()))
    assert (str(entry.name), str(entry.columns[0].type)) == ("dbo.t", "decimal(19,4)")
    assert server.logins == [login | {"database": "a", "autocommit": True, "timeout": 20}]
    parser = mssql_python.connection_string_parser._ConnectionStringParser
    assert all(map(parser.normalize_key, login)), "the driver would ignore it"


def test_the_real_driver_finds_a_server_that_is_down_a_passing_fault(request, tmp_path):
    rig = Rig(new_database("sqlite", request, tmp_path, "a"), STAND_IN, tmp_path)
    rig.settings["warehouse"] = f"mssql://etl:word@127.0.0.1:{free_port()}/dw"
    with pytest.raises(RetryableError, match="Could not connect to the warehouse"):
        open_warehouse(rig.config()).size(Deadline(2))
    rig.settings["warehouse"] += "?encrypted=no"
    with pytest.raises(FreshlineError, match="Did you mean 'encrypt'"):
        open_warehouse(rig.config()).size()


@pytest.mark.parametrize(
    ("state", "number", "error", "words"),
    [
        ("42000", 1222, LockTimeout, "holds a lock in the warehouse"),
        ("40001", 1205, RetryableError, "says: Why"),
        ("HY000", 596, RetryableError, "says: Why"),
        ("08S01", 10054, RetryableError, "was lost: Why"),
        ("42000", 1105, FreshlineError, r"SQL Server \(the warehouse\) says: Why\.$"),
    ],
)
def test_faults_are_told_apart_by_their_numbers(server, into, state, number, error, words):
    rig = into("sqlite")
    rig.numbered(1)
    rig.table()
    server.answers[r"^insert into \[dbo\].\[t\]"] = mssql_python.OperationalError(
        "", "[Microsoft][ODBC Driver 18][SQL Server]Why.", sqlstate=state, native_error=number
    )
    with pytest.raises(FreshlineError, match=words) as raised:
        rig.load()
    assert type(raised.value) is error
    assert "rollback" in server.statements[-1]
    assert not [name for name in server.tables if re.search(r"_freshline_\w{20}", name)]


@pytest.mark.parametrize("source", ["postgres", "mariadb", "sqlite", "duckdb"])
def test_a_first_load_declares_the_types_of_the_matrix_and_commits_last(server, into, source):
    rig = into(source)
    cases = [c for c in CASES if c.source == source and isinstance(c.into["mssql"], str)]
    test_values.fill(rig.source, cases)
    rig.table(checks=[{"not_null": "id"}, {"unique": ["id", "c0"]}, {"sql": "select 1 from t"}])
    assert rig.load().rows_added == server.copied[0].num_rows
    assert list(server.tables["[dbo].[t]"].values())[1:] == [c.into["mssql"] for c in cases]
    assert set(server.tables) == {"[dbo].[t]", "[dbo].[_freshline_tables]"}
    steps = [
        "sp_getapplock",
        r"create table \[dbo\].\[t\]",
        r"insert into \[dbo\].\[t\] with \(tablockx\)",
        r"count_big\(\*\) from \(select 1 as \[column1\] from t",
        r"insert into \[dbo\].\[_freshline_tables\]",
        "commit transaction",
    ]
    places = [server.statements.index(server.sent(step)[-1], -60) for step in steps[:-1]]
    assert places == sorted(places)
    assert server.statements[places[-1] + 1] == steps[-1]


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if isinstance(case.into["mssql"], Stops)],
    ids=lambda case: case.declared,
)
def test_a_value_that_sql_server_cannot_hold_is_never_sent(server, into, case):
    rig = into(case.source)
    test_values.fill(rig.source, [case])
    rig.table()
    value = case.into["mssql"].value
    with pytest.raises(FreshlineError, match=f"Column c0 holds '{value}', which SQL Server's"):
        rig.load()
    assert not server.copied


@pytest.mark.parametrize("mode", ["full", "upsert", "append", "window", "archive"])
def test_every_statement_of_a_merge_is_tsql(server, into, mode):
    """The answers lead through each branch: repeats, foreign keys, new types, a vanished column."""
    rig = into("postgres")
    rig.source.run(
        "create table t(id uuid, k text, c timestamptz, v bigint, w text, new date)",
        f"insert into t values ('{GUID}', 'k', now(), 1, 'w', null)",
    )
    server.tables["[dbo].[t]"] = {
        "id": "uniqueidentifier",
        "k": "varchar(max)",
        "c": "datetimeoffset(7)",
        "v": "int",
        "w": "float",
        "old": "xml",
    }
    server.answers = {
        r"^select count_big\(\*\), sum": [(5, Decimal(1))],
        "^select is_nullable": [(True, None)],
        r"^select top \(1\) 1 from #": [(1,)],
        r"^select count_big\(\*\) - count": [(0, 0)],
        r"^select count_big\(\*\) from #": [(1,)],
        TOTALS: [(2, 2, 2, 1, 1, 1)],
        "sys.foreign_keys": [("notes", 0)],
        "^update t set": [(1,)],
        r"^delete from \[dbo\].\[t\].* in \(select _fl_hash": [(1,)],
        r"^insert.*o._fl_id is null": [(1,)],
    }
    settings = {"cursor": "c"} if mode != "full" else {}
    settings |= {"keep": "9999d"} if mode == "window" else {}
    rig.table(mode=mode, key=["id", "k"], tag={"site": "o'w"}, **settings)
    with pytest.raises(Held):
        rig.load()
    assert rig.load(accept=True).rows_changed == 2
    for purpose in ("stage", "tally", "identities", "edited", "saved"):
        assert server.sent(rf"^select \* into #_freshline_{purpose}_\d+ ")
    assert server.sent(r"alter column \[v\] bigint null")
    assert server.sent(r"set _freshline_spare = convert\(nvarchar\(4000\), \[w\], 3\)")
    assert server.sent(r"collation_name from tempdb.sys.columns .*N'tempdb..#_freshline_stage_1'")
    assert server.sent(r"try_convert\(varchar\(max\), \(c1 collate Greek_CI_AS\)\)")


def test_derived_tables_samples_queries_and_scripts_are_tsql(server, into):
    rig = into("sqlite")
    declared = {"n": "real", "g": "uniqueidentifier", "at": "time(7)", "r": "timestamp"}
    server.answers = {
        DESCRIBE: [(*column, None) for column in declared.items()],
        r"^with c .* select count_big\(\*\)": [(1,)],
        r"select top \(5\)": [("1", GUID, "01:02:03", "7")],
        "with result sets": pa.table(
            [[0.5], [GUID.upper()], ["01:02:03.1234567"], [b"\0" * 6 + b"\1\0"]], list(declared)
        ),
        "fileproperty": [(2,)],
    }
    query = "with c as (select * from u) select * from c order by n"
    rig.table(sql=query, to="dw.t", checks=[{"sql": query, "level": "warn"}])
    server.answers["^select schema_id"] = [(None,)]
    rig.load()
    assert server.sent(r"^with c as \(select \* from u\) insert into \[dw\].\[t\]")
    assert f"n=1, g={GUID}" in rig.warnings
    with open_warehouse(rig.config()) as warehouse:
        with warehouse.query(query, Deadline()) as reader:
            row = [column.cast(pa.string())[0].as_py() for column in reader.read_all().columns]
        warehouse.execute("delete from u\r\nGO\r\ndelete from v\ngo -- done\r\n", Deadline())
        assert warehouse.size() == 16_384
    assert row == ["0.5", GUID, "01:02:03.123456700", "256"]
    assert [sql.strip() for sql in server.sent("^.?delete")] == ["delete from u", "delete from v"]


@pytest.mark.parametrize(
    ("old", "new", "statements"),
    [
        (
            "varbinary(max)",
            TEXT,
            [r"_spare = \(N'\\x' \+ lower\(convert\(nvarchar\(max\), \[v\], 2"],
        ),
        ("date", BINARY, [r"column \[v\] int null", r"column \[v\] varbinary\(max\) null"]),
        (
            "datetime",
            TIMESTAMP,
            [r"_spare = convert\(datetime2\(3\)", r"\[v\] datetime null", r"set \[v\] = null"],
        ),
    ],
)
def test_a_type_that_alter_column_would_spoil_is_changed_by_a_copy(
    server, session, old, new, statements
):
    server.tables["[dbo].[t]"] = {"v": old}
    table = session.locate(TableName(None, "t"))
    session.retype_column(table, Column("v", new), discard=new == BINARY)
    assert re.search(".*".join(statements), " ".join(server.statements), re.DOTALL)


@pytest.mark.parametrize("old", ["ntext", "image", "xml", "geometry", "hierarchyid"])
def test_a_type_that_alter_column_cannot_leave_is_replaced(server, session, old):
    server.tables["[dbo].[t]"] = {"v": old}
    session.retype_column(session.locate(TableName(None, "t")), Column("v", INTEGER), discard=True)
    assert not server.sent("alter column")
    assert server.statements[-2:] == [
        "alter table [dbo].[t] drop column [v]",
        "exec sp_rename N'[dbo].[t]._freshline_spare', N'v', 'COLUMN'",
    ]


def test_json_that_becomes_text_is_not_cut(server, session):
    server.tables["[dbo].[t]"] = {"v": "json"}
    session.retype_column(session.locate(TableName(None, "t")), Column("v", TEXT), discard=False)
    (copy,) = server.sent("set _freshline_spare =")
    assert "nvarchar(max), [v]" in copy
    assert "4000" not in copy


def test_a_changed_row_keeps_the_number_that_an_identity_column_gave_it(server, into):
    rig = into("sqlite")
    rig.numbered(2)
    server.tables["[dbo].[t]"] = {"row": "int", "id": "bigint", "v": "nvarchar(max)"}
    server.answers = {
        "sys.identity_columns.*\\[t]": [("row",)],
        r"^select count_big\(\*\), sum": [(1, Decimal(1))],
        TOTALS: [(2, 1, 1, 0, 0, 0)],
        r"^delete from \[dbo\].\[t\]|^insert.*o._fl_id is (not )?null": [(1,)],
    }
    rig.table()
    assert counts(rig.load(accept=True)) == (1, 1, 0)
    sent = server.sent(r"^set identity_insert|^insert into \[dbo\].\[t\]")
    assert [sql.partition(" select ")[0] for sql in sent[-4:]] == [
        "set identity_insert [dbo].[t] on",
        "insert into [dbo].[t] with (tablockx) ([id], [v], [row])",
        "set identity_insert [dbo].[t] off",
        "insert into [dbo].[t] with (tablockx) ([id], [v])",
    ]


def test_verify_shows_rows_without_describing_a_temporary_table(server, into):
    rig = into("sqlite")
    rig.numbered(1)
    declared = {"id": "bigint", "v": "nvarchar(max)"}
    server.tables = {"[dbo].[t]": declared, "tempdb..#_freshline_shape": declared}
    server.answers = {TOTALS: [(1, 0, 0, 0, 0, 0)], r"^select top \(20\).*_stage": [("1", "v1")]}
    rig.table()
    assert rig.verify().samples == [("source", ("1", "v1"))]
    assert server.sent(r"from tempdb.sys.columns c\s+join tempdb.sys.types")


def test_whole_seconds_land_in_a_column_of_microseconds(server, into):
    rig = into("postgres")
    rig.source.run("create table t as select localtimestamp(0) as a, current_timestamp(0) as z")
    rig.table()
    rig.load()
    assert server.tables["[dbo].[t]"] == {"a": "datetime2(0)", "z": "datetimeoffset(0)"}
    assert server.sent(r"\(c0 datetime2\(6\) null, c1 datetimeoffset\(6\) null\)")
    assert server.sent(r"select convert\(datetime2\(0\), c0, 121\), convert\(datetimeoffset\(0\)")


def test_a_script_is_sent_as_it_is_written(server, session):
    session.execute_script("select count(*) as n into u from t")
    assert server.sent(r"^select count\(\*\) as n into u from t$")


def test_a_frozen_holder_is_ended_outside_any_transaction(server, session):
    statuses = iter([-1, 0, 0])
    server.answers = {
        "sp_getapplock": lambda _: [(next(statuses),)],
        r"sys.dm_tran_locks.* in \('GRANT', 'GRANTED'\)": [(57,)],
    }
    session.begin_locked(TableName("dbo", "t"), "run 1", Deadline())
    place = server.statements.index("kill 57")
    assert "rollback" in server.statements[place - 2]
