"""How MariaDB as a source can mislead a load, and how it is connected to."""

import random
import struct
import threading
from datetime import date

import pytest
import trustme

from freshline.databases.mysql.dialect import MySqlDialect
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, RetryableError, Stopped
from freshline.warehouse import transfer
from tests.databases import MariaDb
from tests.load.rig import NOW, counts, mysql_itself, not_on_mysql, only
from tests.load.test_mysql import server_set
from tests.servers import MYSQLD, MariaDbServer, MissingProgram, free_port, server_folder
from tests.support import missing

from_mariadb = only(["mariadb"], ["duckdb"])


@only(["mariadb"])
@pytest.mark.parametrize("declared", ["date", "datetime"])
def test_zero_dates_are_null_cursors_and_are_counted(rig, declared):
    rig.source.run(f"create table t(id int, c {declared} not null)")
    rig.source.insert(
        "t", [(1, "0000-00-00"), (2, "2026-06-00"), (3, NOW.date()), (4, "1990-00-09")]
    )
    rig.table(mode="window", cursor="c", keep="30d")
    assert rig.load().record.newest.startswith(str(NOW.date()))
    assert "Column c: 3 zero dates became NULL." in rig.log
    rig.source.run("update t set c = '2026-06-02' where id = 2", "delete from t where id = 4")
    assert counts(rig.load()) == (1, 0, 2)
    assert rig.warehouse.column("select id from t where c is null") == [1]
    assert rig.verify().ok


@from_mariadb
@pytest.mark.parametrize("charsets", [["utf8mb4"], ["latin1", "utf8mb4", "utf16", "utf8mb3"]])
def test_short_text_may_hold_whatever_a_line_is_cut_at(rig, charsets):
    r = random.Random(1)

    def text(charset):
        letters = '\x1f\r\n\0,"\\ aÿþýü' + "\ufeff東" * (charset != "latin1")
        return r.choice([None, "", "".join(r.choices(letters, k=r.randint(1, 4)))])

    rows = [tuple("\ufeffa" if c != "latin1" else "ÿ" for c in charsets)]
    rows += [tuple(map(text, charsets)) for _ in range(200)]
    declared = (f"c{n} varchar(4) character set {c}" for n, c in enumerate(charsets))
    rig.source.run(f"create table t({', '.join(declared)})")
    rig.source.insert("t", rows)
    rig.table()
    rig.load()
    assert rig.warehouse.rows("select * from t") == rows


@from_mariadb
def test_text_that_moves_to_the_next_column_is_a_change(rig):
    rig.source.run(
        "create table t(id int primary key, a varchar(4) character set latin1, b varchar(4))"
    )
    rig.source.insert("t", [(1, "", "")])
    rig.table()
    rig.load()
    assert rig.load().rows_read == 0
    for pair in [("ÿ", ""), ("", "ÿ"), ("", None), (None, ""), ("þ", ""), ("ab", ""), ("a", "b")]:
        rig.source.run("delete from t")
        rig.source.insert("t", [(1, *pair)])
        assert counts(rig.load()) == (0, 1, 0)
        assert rig.warehouse.rows("select a, b from t") == [pair]


@from_mariadb
def test_a_date_that_does_not_exist_is_named(rig):
    rig.source.run(
        "set sql_mode = 'ALLOW_INVALID_DATES'",
        "create table t(d date)",
        "insert into t values ('2026-01-01'), ('2026-02-30')",
    )
    rig.table()
    with pytest.raises(
        FreshlineError, match="Column d holds '2026-02-30', which is not a valid date"
    ):
        rig.load()


@from_mariadb
@pytest.mark.parametrize(
    ("declared", "before", "after"),
    [
        ("varchar(9)", "'a', null", "null, 'a'"),
        ("varchar(9)", "'a,', 'b'", "'a', ',b'"),
        ("varchar(9)", "'', 'a'", "null, 'a'"),
        ("varchar(9)", "'a', 'b'", "'A', 'b '"),
        ("int", "1, null", "null, 1"),
        ("float", "16777215, 0", "16777214, 0"),
        ("longtext", "repeat('x', 9e6), repeat('y', 9e6)", "repeat('x', 9e6), repeat('z', 9e6)"),
    ],
)
def test_no_edit_hides_from_the_summary(rig, declared, before, after):
    rig.source.run(f"create table t(a {declared}, b {declared})", f"insert into t select {before}")
    rig.table()
    rig.load()
    rig.source.run("delete from t", f"insert into t select {after}")
    assert counts(rig.load()) == (1, 0, 1)


@only(["mariadb"], ["duckdb", "mariadb"])
@pytest.mark.parametrize("origin", [{}, {"from_": "src", "sql": "select id, -(-v) as v from t"}])
def test_every_bit_of_a_double_arrives(rig, origin):
    chance = random.Random(4)
    doubles = [struct.unpack("d", chance.randbytes(8))[0] for _ in range(3000)]
    doubles = [number for number in doubles if abs(number) < float("inf")] + [5e-324]
    doubles += [-2.7755575615628914e-17, -1.7976931348623157e308, 100.0, 1e15, -1.25e-13, 0.0]
    rig.source.run("create table t(id int, v double)")
    rig.source.insert("t", enumerate(doubles))
    rig.table(**origin)
    rig.load()
    assert rig.warehouse.column("select v from t order by id") == doubles
    doubles[-6] = -2.775557561562891e-17
    rig.source.run(f"update t set v = {doubles[-6]} where id = {len(doubles) - 6}")
    assert not rig.verify().ok
    rig.load()
    assert rig.warehouse.column("select v from t order by id") == doubles


@mysql_itself
@only(["mariadb"], ["duckdb", "mariadb"])
@pytest.mark.parametrize("settings", [{}, {"mode": "archive", "key": "id", "cursor": "id"}])
def test_doubles_that_the_first_release_cut_short_are_mended_by_a_run(rig, monkeypatch, settings):
    doubles = [-2.7755575615628914e-17, *map(float, range(40))]
    rig.source.run("create table t(id int primary key, v double)")
    rig.source.insert("t", enumerate(doubles))
    rig.table(**settings)
    with monkeypatch.context() as patch:
        patch.setattr(MySqlDialect, "_with_every_digit", lambda _, double: double)
        rig.load()
    assert rig.warehouse.column("select v from t order by id") != doubles
    assert counts(rig.load()) == (0, 1, 0)
    assert rig.warehouse.column("select v from t order by id") == doubles


@only(["mariadb"], ["duckdb", "mariadb"])
@pytest.mark.parametrize("declared", ["bigint", "decimal(12,1)", "float"])
def test_negative_cursors_fall_in_the_same_ranges_on_both_sides(rig, declared):
    rig.source.run(
        f"create table t(id int, c {declared}, v int)",
        "insert into t select seq, (cast(seq as signed) - 3000) * 8.5, 0 from seq_1_to_6000",
    )
    rig.table(mode="append", key="id", cursor="c")
    rig.load()
    rig.source.run("update t set v = 1 where id % 500 in (0, 499)")
    result = rig.load()
    assert (counts(result), result.rows_read < 500) == ((0, 24, 0), True)


@from_mariadb
def test_a_query_has_the_types_of_its_result_and_is_never_cut_short(rig):
    rig.source.run(
        "create table t(id int unsigned, n decimal(5,2), d date, b blob, e enum('x'), f bit(9))",
        "insert into t values (4294967295, -999.99, '2026-01-02', x'ff', 'x', 300)",
    )
    long = rig.source.translated("(select group_concat(seq) from seq_1_to_300000)")
    rig.table(from_="src", sql=f"select t.*, n / 3 as third, null as nothing, {long} as l from t")
    rig.load()
    (row,) = rig.warehouse.rows("select * from t")
    assert list(map(str, row[:2] + row[6:8])) == ["4294967295", "-999.99", "-333.330000", "None"]
    assert row[2:6] == (date(2026, 1, 2), b"\xff", "x", 300)
    assert row[8].endswith(",300000")
    rig.table(from_="src", sql="select repeat('x', 1e8 + id % 2) as v from t")
    with pytest.raises(FreshlineError, match=r"cut a value short.*max_allowed_packet"):
        rig.load()


@from_mariadb
def test_a_limit_that_the_server_puts_on_selects_hides_no_rows(rig):
    rig.numbered(5)
    rig.table(from_="src", sql="select * from t")
    with server_set(rig.source, "sql_select_limit", 2):
        assert rig.load().rows_added == 5


@from_mariadb
def test_a_read_that_is_cut_off_leaves_the_old_rows(rig, monkeypatch):
    rig.numbered(3)
    rig.table(from_="src", sql="select id, repeat(v, 100) as v from t")
    rig.load()
    rig.source.run("insert into t select seq, 'value' from seq_4_to_200000")

    def cut(point):
        reading = "select id from information_schema.processlist where info like 'select `v`%'"
        # A killed session is listed for a moment longer, and a second kill of it may fail.
        for session in set(rig.source.column(reading)) - killed:
            killed.add(session)
            rig.source.run(f"kill {session}")

    killed = set()
    monkeypatch.setattr(transfer, "fault_point", cut)
    with pytest.raises(RetryableError, match="connection to the source src was lost"):
        rig.load()
    assert rig.ids() == [1, 2, 3]


@from_mariadb
def test_a_stuck_query_is_ended_on_the_server_too(rig):
    threads = threading.active_count()
    rig.numbered(3)
    rig.table(from_="src", sql="select id from t where sleep(600)")
    with pytest.raises(Stopped, match="time limit"):
        rig.load(deadline=Deadline(1))
    sleeping = "select count(*) from information_schema.processlist where state = 'User sleep'"
    assert rig.source.value(sleeping) == 0
    assert not [thread for thread in threading.enumerate()[threads:] if thread.name == "mysql"]


@from_mariadb
@pytest.mark.parametrize("engine", ["InnoDB", "MyISAM"])
def test_rows_that_change_during_a_load_are_right_after_the_next(rig, engine, monkeypatch):
    rig.source.run(
        f"create table t(id int primary key, v int) engine = {engine}",
        "insert into t select seq, 0 from seq_1_to_3000",
    )
    rig.table()
    into = transfer.Transfer.into

    def after_an_edit(moving, *arguments):
        # A snapshot dates from its first read.
        assert not moving._source.is_empty()
        rig.source.run("update t set v = 1 where id = 5", "insert into t values (9000, 1)")
        return into(moving, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(transfer.Transfer, "into", after_an_edit)
        assert rig.load().rows_added == (3000 if engine == "InnoDB" else 3001)
    # The summary from before the read is true again, though the warehouse may have the edit.
    rig.source.run("update t set v = 0 where id = 5", "delete from t where id = 9000")
    assert rig.load().rows_read < 100
    assert rig.verify().ok


@from_mariadb
def test_a_source_that_is_refilled_during_a_read_without_a_snapshot_is_tried_again(
    rig, monkeypatch
):
    fill = "insert into t select seq from seq_1_to_50"
    rig.source.run("create table t(id int) engine = MyISAM", fill)
    rig.table()
    into = transfer.Transfer.into

    def while_it_is_empty(*arguments):
        rig.source.run("delete from t")
        written = into(*arguments)
        rig.source.run(fill)
        return written

    monkeypatch.setattr(transfer.Transfer, "into", while_it_is_empty)
    with pytest.raises(RetryableError, match="changed too much while it was being read"):
        rig.load()


@from_mariadb
def test_a_login_that_can_only_read_suffices_and_faults_say_what_to_do(rig, monkeypatch):
    name, password = rig.source.name, "$Kiwi@7:/%zz é"
    rig.numbered(5)
    rig.source.run(
        f"create user {name} identified by '{password}'",
        "create view seen as select * from t",
        f"grant select on seen to {name}",
    )
    monkeypatch.setenv("PASSWORD", password)
    url = rig.source.url.replace("root@", f"{name}:${{PASSWORD}}@")
    rig.table("seen", mode="archive", cursor="id")
    rig.table()

    def load(url, table="seen"):
        rig.settings["sources"] = {"src": url}
        return rig.load(table)

    assert load(url).rows_added == 5
    for wrong, table, error, words in [
        (url, "t", FreshlineError, "no table or view t that this login can read"),
        (url.replace("}@", "}x@"), "seen", FreshlineError, f"as user {name}: Access denied"),
        (f"{url}?sslmod=required", "seen", FreshlineError, "Did you mean 'ssl_mode'"),
        (f"mysql://u@127.0.0.1:{free_port()}/a", "seen", RetryableError, "Could not connect"),
    ]:
        with pytest.raises(FreshlineError, match=words) as raised:
            load(wrong, table)
        assert type(raised.value) is error
        assert password not in str(raised.value)
    if not MYSQLD:
        with pytest.raises(FreshlineError, match="does not offer TLS") as raised:
            load(f"{url}?ssl_mode=required")
        assert type(raised.value) is FreshlineError


@only(["sqlite"], ["duckdb"])
@not_on_mysql
def test_tls_is_used_when_offered_and_verified_when_asked(rig, request, mariadb):
    authority, folder = trustme.CA(), server_folder("freshline-tls-")
    pem = folder / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(rig.folder / "ours.pem")
    trustme.CA().cert_pem.write_to_path(rig.folder / "other.pem")
    try:
        server = MariaDbServer((*MariaDbServer.FAST, f"ssl-cert={pem}", f"ssl-key={pem}"))
    except MissingProgram as error:
        missing(str(error))
    request.addfinalizer(lambda: (server.remove(), pem.unlink(), folder.rmdir()))
    rig.source = MariaDb(server)
    rig.warehouse = MariaDb(server)
    rig.source.run("create table t as select seq as id, repeat('x', 99) as v from seq_1_to_50000")
    rig.source.run("create user secure require ssl", "grant all on *.* to secure")
    source, warehouse = (db.url.replace("root@", "secure@") for db in (rig.source, rig.warehouse))
    rig.table()
    rig.settings |= {"warehouse": warehouse, "sources": {"src": source}}
    assert rig.load().rows_added == 50_000
    rig.settings["sources"] = {"src": f"{source}?ssl_ca={(rig.folder / 'ours.pem').as_posix()}"}
    assert not rig.load().updated
    rig.settings["sources"] = {"src": f"{source}?ssl_ca={(rig.folder / 'other.pem').as_posix()}"}
    with pytest.raises(FreshlineError, match="certificate") as refused:
        rig.load()
    assert not isinstance(refused.value, RetryableError)
