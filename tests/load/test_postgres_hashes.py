"""A view has no row versions, so a hash of its values must tell any two rows apart."""

import pytest

from freshline.databases.postgres import hashing
from tests.load.rig import only

pytestmark = only(["postgres"], ["duckdb"])

# Values that PostgreSQL's own hash, comparison or cast to text takes for the same.
ALIKE = {
    "bigint": ["1", "4294967296"],
    "integer": ["0", "-1"],
    "smallint": ["0", "1"],
    "boolean": ["f", "t"],
    "numeric(5,1)": ["1.5", "-1.5"],
    "numeric": ["1.5", "1.50"],
    "real": ["0", "-0"],
    "double precision": ["0", "-0"],
    "date": ["2000-01-01", "infinity"],
    "timestamp": ["2000-01-01 00:00:00.000001", "2000-01-01 01:11:34.967296"],
    "timestamptz": ["2000-01-01 00:00:00.000001Z", "2000-01-01 01:11:34.967296Z"],
    "time": ["00:00:00.000001", "01:11:34.967296"],
    "interval": ["1 day", "24 hours"],
    "text collate any_case": ["a", "A"],
    "varchar(3)": ["", " "],
    "bpchar": ["a", "a "],
    "bytea": ["", "\\x00"],
    "uuid": ["0" * 32, "0" * 31 + "1"],
    "json": ["[1]", "[ 1]"],
    "jsonb": ["1.5", "-1.5"],
    "bigint[]": ["{1}", "{4294967296}"],
    "point": ["(1,2)", "(2,1)"],
    "amount": ["1", "4294967296"],
}


@pytest.fixture(params=["by type", "as text, before PostgreSQL 14"])
def source(rig, request, monkeypatch):
    if request.param != "by type":
        monkeypatch.setattr(hashing, "_FIRST_WITH_RECORD_HASH", 10**7)
    return rig.source


def test_values_that_pass_for_the_same_are_told_apart(rig, source):
    declared = ", ".join(f"c{place} {type_}" for place, type_ in enumerate(ALIKE))
    source.run(
        "create collation any_case (provider = icu, locale = 'und@colStrength=secondary',"
        " deterministic = false)",
        "create domain amount bigint",
        f"create table stored(id int, {declared})",
        "insert into stored values (1)",
        "create view t as table stored",
    )
    rig.table()
    rig.load()
    for place, values in enumerate(ALIKE.values()):
        for value in values:
            source.run(f"update stored set c{place} = '{value}'")
            assert rig.load().rows_read == 1, (place, value)
    assert rig.load().rows_read == 0


def test_values_that_trade_rows_or_columns_are_noticed(rig, source):
    source.run(
        "create table stored as select 1 as id, n as a, 3 - n as b, n as c from"
        " generate_series(1, 2) n",
        "create view t as table stored",
    )
    rig.table(key="id")
    rig.load()
    for edit in ("c = 3 - c", "a = b, b = a"):
        source.run(f"update stored set {edit}")
        assert rig.load().updated
        assert rig.verify().ok
