"""DuckDB's memory limit, which rises only as far, and only for as long, as the work needs."""

import pytest

from freshline.databases.duckdb import memory
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.warehouse import open_warehouse
from tests.load.rig import only

pytestmark = only(["duckdb"], ["duckdb"])
AGAIN = "These rows need more memory than most. Starting again."


def limit_of(session):
    return session.fetch("select current_setting('memory_limit')")[0][0]


def next_limit(warehouse):
    with warehouse.locked("t", "", Deadline(60)) as session:
        return limit_of(session)


@pytest.fixture
def long_text(rig):
    rig.source.run(
        "create table t as select i id, repeat(md5(i::text), 20) v from range(20000) r(i)"
    )
    rig.table()


def test_a_load_gets_the_first_limit_that_is_enough(rig, long_text, monkeypatch):
    monkeypatch.setattr(memory, "_LIMITS", ("512KiB", "1MiB", "200MiB", "400MiB"))
    assert rig.load().rows_added == 20_000
    assert rig.notes.lines.count(AGAIN) == 2
    assert rig.verify().ok
    with open_warehouse(rig.config()) as warehouse:
        assert next_limit(warehouse) == "200.0 MiB"


def test_after_the_last_limit_there_is_none(rig, long_text, monkeypatch):
    monkeypatch.setattr(memory, "_LIMITS", ("512KiB",))
    assert rig.load().rows_added == 20_000
    assert rig.notes.lines.count(AGAIN) == 1


def test_running_out_without_a_limit_is_an_error(rig, long_text, monkeypatch):
    monkeypatch.setattr(memory, "_LIMITS", ("512KiB",))
    monkeypatch.setattr(memory, "_LIFT", "set memory_limit = '1MiB'")
    with pytest.raises(FreshlineError, match=r"DuckDB \(the warehouse\) says: .*Out of Memory"):
        rig.load()
    assert rig.notes.lines.count(AGAIN) == 1


def test_the_limit_returns_when_a_heavy_query_is_over(rig):
    rig.table()
    rig.table("u")
    with open_warehouse(rig.config()) as warehouse, warehouse.kept_open():
        usual = next_limit(warehouse)
        with warehouse.locked("u", "", Deadline(60)) as session:
            session.allow_heavy_queries()
            assert next_limit(warehouse) == limit_of(session) != usual
        assert next_limit(warehouse) == usual == "122.0 MiB"
