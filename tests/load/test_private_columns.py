"""An excluded column is gone, and one that looks private does not arrive by itself."""

import pytest

from freshline.columns import BIGINT, TEXT, Column
from freshline.source.selection import looks_private
from tests.load.rig import only

on_each_warehouse = only(["sqlite"])
ARCHIVE = {"mode": "archive", "cursor": "id"}


def staff(rig, table="t", **settings):
    rig.source.run(f"create table {table}(id int, name varchar(9), pay int)")
    rig.source.insert(table, [(1, "a", 10), (2, "b", 20)])
    rig.table(table, **settings)
    assert rig.run().outcome == "updated"


def columns(rig, table="t"):
    return list(rig.warehouse.types(table))


@on_each_warehouse
@pytest.mark.parametrize("leaving_out", [{"exclude": "PAY"}, {"columns": ["id", "name"]}])
@pytest.mark.parametrize("indexed", [False, True])
def test_a_mirror_erases_the_column_and_so_do_tables_made_from_it(rig, leaving_out, indexed):
    staff(rig)
    rig.table("copy", sql="select * from t")
    rig.run()
    if indexed:
        rig.warehouse.run("create unique index by_id on t(id)", "create index by_pay on t(pay)")
    rig.table(**leaving_out)
    assert "Dropped column pay" in rig.plan()
    assert rig.run().outcome == "updated"
    assert columns(rig) == columns(rig, "copy") == ["id", "name"]
    assert rig.warehouse.rows("select * from t order by id") == [(1, "a"), (2, "b")]
    if indexed:
        with pytest.raises(Exception, match=r"(?i)duplicate"):
            rig.warehouse.insert("t", [(1, "twin")])
    again = rig.run("t")
    assert (again.outcome, again.warnings) == ("unchanged", [])
    rig.table()
    rig.run()
    assert rig.warehouse.value("select sum(pay) from t") == 30


@on_each_warehouse
@pytest.mark.parametrize("key", [{"key": "id"}, {}])
@pytest.mark.parametrize("at_source", [True, False])
def test_a_table_that_keeps_rows_erases_it_after_a_hold(rig, key, at_source):
    staff(rig, **ARCHIVE, **key)
    rig.source.run("delete from t where id = 1", *["alter table t drop pay"] * (not at_source))
    rig.tables["t"]["exclude"] = "pay"
    assert "would erase the values of pay" in rig.run().message
    assert rig.warehouse.value("select sum(pay) from t") == 30
    assert rig.run(accept=True).outcome == "updated"
    assert rig.warehouse.rows("select * from t order by id") == [(1, "a"), (2, "b")]
    assert rig.run().outcome == "unchanged"


@on_each_warehouse
def test_one_entry_of_a_shared_table_erases_only_its_own_values(rig):
    staff(rig, tag={"site": "e"})
    staff(rig, "u", to="t", tag={"site": "w"})
    rig.tables["t"]["exclude"] = "pay"
    rig.run()
    assert rig.warehouse.column("select sum(pay) from t group by site order by site") == [None, 30]
    assert rig.run("t").outcome == "unchanged"
    rig.tables["u"]["exclude"] = "pay"
    rig.run()
    assert "pay" not in columns(rig)


@only(["sqlite"], ["postgres", "mariadb"])
def test_a_view_on_the_column_survives_and_shows_nothing(rig):
    staff(rig)
    rig.warehouse.run("create view payroll as select pay from t")
    rig.table(exclude="pay")
    assert "emptied but not dropped" in rig.run().warnings[0]
    assert rig.warehouse.column("select pay from payroll") == [None, None]
    assert rig.run().outcome == "unchanged"


@only(["sqlite"], ["duckdb"])
def test_narrowing_the_columns_erases_one_that_the_source_had_lost(rig):
    staff(rig, **ARCHIVE)
    rig.source.run("alter table t drop pay")
    rig.run(accept=True)
    rig.tables["t"]["columns"] = ["id", "name"]
    assert "would erase the values of pay" in rig.run().message


@only(warehouses=["duckdb"])
def test_a_private_name_is_left_out_until_it_is_asked_for(rig):
    rig.source.run("create table t(id int, password varchar(9), password_age int)")
    rig.source.insert("t", [(1, "hunter2", 3)])
    rig.table()
    assert "password is left out" in rig.plan()
    assert "password is left out" in rig.run().warnings[0]
    rig.source.run("alter table t add ssn varchar(11)")
    assert "password and ssn are left out" in rig.run().warnings[0]
    assert columns(rig) == ["id", "password_age"]
    rig.table(include="SSN", exclude="password")
    assert rig.run().warnings == []
    rig.table(exclude="password")
    assert (rig.run().outcome, columns(rig)) == ("unchanged", ["id", "password_age", "ssn"])
    rig.table(columns=["id", "password"])
    rig.run()
    assert rig.warehouse.rows("select * from t") == [(1, "hunter2")]


@only(["sqlite"], ["duckdb"])
def test_a_files_card_number_is_left_out_though_it_reads_as_a_number(rig):
    (rig.folder / "t.csv").write_text("id,Card Number\n1,4111111111111111\n")
    rig.table(file="t.csv")
    rig.run()
    assert columns(rig) == ["id"]
    rig.table(file="t.csv", include="Card Number")
    rig.run()
    assert columns(rig) == ["id", "Card Number"]


@only(["sqlite"], ["duckdb"])
@pytest.mark.parametrize("is_dropped", [False, True])
def test_a_table_that_already_loads_a_private_name_goes_on_loading_it(rig, is_dropped):
    rig.source.run("create table t(id int, iban varchar(9))", "insert into t values (1, 'DE1')")
    rig.table(include="iban")
    rig.run()
    rig.table()
    rig.warehouse.run(*["drop table t"] * is_dropped)
    rig.source.run("insert into t values (2, 'DE2')")
    assert rig.run().outcome == "updated"
    assert rig.warehouse.column("select iban from t order by id") == ["DE1", "DE2"]


PRIVATE = """password PASSWORD_HASH userPassword encrypted_password passwd pwd pwhash password2
    client_secret secret_key api_key APIKey access_token ssn employeeSSN ssn_encrypted cvv
    social_security_number credit_card CardNo card_number national_id passport_no
    password_old userpwd clientsecret pass_hash social_security CUSTSSN ni_number
    tax_id TaxID customer_tax_id taxpayer_id tax_id_number tax_no tax_file_number
    iban IBAN customerIban iban_number bank_account_no BankAcctNum nhs_number
    drivers_license_number DrivingLicenceNo tin_number itin"""
ORDINARY = """password_changed_by has_password secretary secret_santa passport_country card_type
    discard_number lesson key token compass_heading national_holiday scorecard_no passenger assn
    tax tax_rate tax_code tax_id_type syntax_id iban_country taliban account_number bank_name
    bank_account bank_account_id tin vat_number license_no"""


@pytest.mark.parametrize("name", [*PRIVATE.split(), *ORDINARY.split()])
def test_which_names_look_private(name):
    assert looks_private(Column(name, TEXT)) == (name in PRIVATE.split())
    assert not looks_private(Column(name, BIGINT))
