"""What MySQL does otherwise than MariaDB, or under other settings."""

import ssl
from types import SimpleNamespace

import pytest

from freshline.config.urls import parse_url
from freshline.databases.database import Access
from freshline.databases.mysql import MySqlDatabase, catalogue, login
from freshline.databases.mysql.connection import Connection
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.names import TableName
from tests.load.rig import counts, mysql_itself, not_on_mysql, only
from tests.load.test_mysql import load_numbered, server_set
from tests.servers import MYSQLD

into_mariadb = only(["postgres"], ["mariadb"])
KEY_SETTINGS = ["innodb_force_primary_key"]
if MYSQLD:
    KEY_SETTINGS = ["sql_require_primary_key", "sql_generate_invisible_primary_key"]


def rewriting(monkeypatch, old, new):
    result = Connection.result
    monkeypatch.setattr(Connection, "result", lambda c, sql: result(c, sql.replace(old, new)))


def source_session(rig):
    database = MySqlDatabase(parse_url(rig.source.url, rig.folder), Access("it", 5, rig.folder))
    return database.connect(Deadline(30), write=False)


@into_mariadb
@pytest.mark.parametrize("setting", KEY_SETTINGS)
def test_a_server_that_wants_primary_keys_gets_invisible_ones(rig, setting):
    with server_set(rig.warehouse, setting, 1):
        load_numbered(rig)
        rig.source.run("update t set v = 'new' where id = 1", "alter table t add n int")
        assert counts(rig.load()) == (0, 1, 0)
        rig.table(columns={"id": "text"})
        rig.load()
        assert (rig.load().updated, rig.warnings, rig.verify().ok) == (False, "", True)
    rows = [("1", "new", None), ("2", "v2", None), ("3", "v3", None)]
    assert rig.warehouse.rows("select * from t order by id") == rows
    assert [key[4] for key in rig.warehouse.rows("show keys from _freshline_tables")] == ["feed_id"]


@only(["mariadb"], ["duckdb"])
def test_a_generated_invisible_key_is_neither_loaded_nor_suggested(rig):
    rig.source.run(
        "create table t(my_row_id bigint auto_increment invisible primary key, id int)",
        "insert into t values (7), (7)",
    )
    rig.table()
    rig.load()
    assert rig.warehouse.rows("select * from t") == [(7,), (7,)]
    session = source_session(rig)
    entries = session.catalogue()
    session.close()
    assert [entry.primary_key for entry in entries] == [()]


@only(["mariadb"], ["duckdb"])
def test_a_text_key_needs_no_md5(rig, monkeypatch):
    rig.source.run(
        "create table t(k varchar(9) primary key, v text)",
        "insert into t select seq, 'old' from seq_1_to_3000",
    )
    rig.table()
    rig.load()
    rig.source.run("update t set v = 'new' where k = '1'")
    # MySQL has no md5 from version 9.6 on.
    assert rig.load().rows_read < 3000 or MYSQLD
    rewriting(monkeypatch, "md5(", "no_md5(")
    rig.source.run("update t set v = 'new' where k = '2'")
    assert counts(rig.load()) == (0, 1, 0)
    assert rig.load().rows_read == 0


@into_mariadb
def test_a_row_too_long_for_an_insert_names_the_limit(rig):
    rig.source.run("create table t as select 1 id, repeat('é', 600000) v")
    rig.table()
    with (
        server_set(rig.warehouse, "local_infile", 0),
        server_set(rig.warehouse, "max_allowed_packet", 2**20),
        pytest.raises(
            FreshlineError, match=r"too long for (MariaDB|MySQL).*takes 1,048,576"
        ) as raised,
    ):
        rig.load()
    assert type(raised.value) is FreshlineError
    assert rig.warehouse.tables() == {"_freshline_tables"}


@into_mariadb
@not_on_mysql
def test_a_server_that_keeps_no_warnings_still_stops_a_changed_value(rig, monkeypatch):
    rewriting(monkeypatch, "max_error_count = 1024", "max_error_count = 0")
    rig.numbered(2)
    rig.warehouse.run("create table t(id int check (id < 2), v varchar(20))")
    rig.table()
    with pytest.raises(FreshlineError, match="max_error_count of 0"):
        rig.load()
    assert rig.ids() == []


@into_mariadb
def test_a_widened_column_keeps_its_comment_where_names_are_shown_unquoted(rig):
    load_numbered(rig)
    rig.warehouse.run("alter table t modify id int comment 'the id'")
    rig.source.run("alter table t alter id type bigint")
    with server_set(rig.warehouse, "sql_quote_show_create", 0):
        rig.load()
    created = rig.warehouse.rows("show create table t")[0][1]
    assert "bigint DEFAULT NULL COMMENT 'the id'" in created.replace("(20)", "")


@mysql_itself
@only(["sqlite"], ["mariadb"])
def test_a_login_that_may_not_create_a_wide_table_is_told_what_it_needs(rig):
    name = rig.warehouse.name
    rig.warehouse.run(f"create user {name}", f"grant all on {name}.* to {name}")
    rig.settings["warehouse"] = rig.warehouse.url.replace("root@", f"{name}@")
    texts = ", ".join(f"'a' as c{n}" for n in range(200))
    rig.source.run(f"create table t as select {texts}")
    rig.table()
    with pytest.raises(FreshlineError, match="more text columns than MySQL allows") as raised:
        rig.load()
    rig.warehouse.run(raised.value.remedy.partition(": ")[2])
    assert rig.load().rows_added == 1


@pytest.mark.parametrize(("revoked_on", "may_have_ties"), [("dw", True), ("other", False)])
def test_a_partial_revoke_hides_triggers(revoked_on, may_have_ties):
    grants = [
        ("GRANT SELECT, TRIGGER ON *.* TO `etl`@`%`",),
        (f"REVOKE TRIGGER ON `{revoked_on}`.* FROM `etl`@`%`",),
    ]
    server = SimpleNamespace(fetch=lambda sql: grants if sql == "show grants" else [])
    assert catalogue.has_ties(server, TableName("dw", "t")) is may_have_ties


def test_certificates_are_verified_without_the_strictness_that_mysqls_own_fail(monkeypatch):
    as_in_python_3_13 = ssl.create_default_context()
    as_in_python_3_13.verify_flags |= ssl.VERIFY_X509_STRICT
    monkeypatch.setattr(ssl, "create_default_context", lambda cafile: as_in_python_3_13)
    context = login._tls("verify_ca", {}, None)
    assert context.verify_mode is ssl.CERT_REQUIRED
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
