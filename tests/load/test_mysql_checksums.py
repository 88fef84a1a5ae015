"""Summaries that are added up during the read, from a source that hashes as it reads."""

import random

import pytest

from freshline.errors import Held
from freshline.load import plan
from freshline.source import changes, single_pass
from freshline.source.snapshot import Snapshot
from tests.load.rig import counts, only

pytestmark = only(["mariadb"])


@pytest.fixture
def summarized(monkeypatch):
    """The number of rows in each summary that the source has been asked for."""
    sizes, summarize = [], Snapshot.summarize

    def watched(*arguments):
        summary = summarize(*arguments)
        sizes.append(summary.rows)
        return summary

    monkeypatch.setattr(Snapshot, "summarize", watched)
    monkeypatch.setattr(single_pass, "_MOST_PENDING_ROWS", 100)
    monkeypatch.setattr(changes, "PROBED_ROWS", 100)
    monkeypatch.setattr(plan, "LARGE_TABLE_ROWS", 100)
    return sizes


def test_a_first_load_needs_no_pass_of_its_own(rig, summarized):
    rig.numbered(1000)
    rig.table()
    rig.load()
    assert summarized == []
    rig.source.run("update t set v = 'new' where id = 500")
    result = rig.load()
    assert counts(result) == (0, 1, 0)
    assert result.rows_read < 20


def test_a_sample_shows_that_every_row_changed(rig, summarized):
    rig.numbered(1000)
    rig.table(monitor={"ignore": "v"})
    rig.load()
    rig.source.run("update t set v = concat(v, '!')")
    assert rig.load().message == "Loaded 1,000 rows."
    assert "sampled ranges changed" in rig.log
    assert sum(summarized) < 200
    assert rig.verify().ok
    assert rig.load().rows_read == 0


def test_a_shrunken_source_is_held_whichever_way_it_is_read(rig, summarized):
    rig.numbered(1000)
    rig.table()
    rig.load()
    for statement in ("delete from t where id % 2 = 0", "delete from t"):
        rig.source.run(statement)
        with pytest.raises(Held):
            rig.load()
        assert len(rig.ids()) == 1000


def test_outliers_are_met_with_finer_ranges_after_the_read(rig, summarized):
    rig.source.run("create table t(id bigint primary key, v varchar(9))")
    rig.source.insert("t", [(n, "v") for n in (-(2**62), *range(2000), 2**62)])
    rig.table()
    rig.load()
    rig.source.run("update t set v = null where id = 500")
    assert 0 < rig.load().rows_read < 100


def test_text_that_moves_between_columns_is_a_change(rig):
    rig.source.run("create table t(id int primary key, a varchar(9), b varchar(9), c text, n int)")
    rig.source.insert("t", [(1, None, None, None, None)])
    rig.table()
    rig.load()
    for values in [
        ("''", "null", "null", "null"),
        ("null", "''", "null", "null"),
        ("null", "null", "''", "null"),
        ("','", "null", "null", "null"),
        ("'1,x'", "null", "null", "null"),
        ("'1'", "'x'", "null", "null"),
        ("'1'", "'x'", "null", "0"),
    ]:
        rig.source.run("update t set a = {}, b = {}, c = {}, n = {}".format(*values))
        assert counts(rig.load()) == (0, 1, 0), values


@pytest.mark.parametrize("declared", ["smallint", "bigint", "decimal(7,1)"])
def test_the_tally_is_the_summary_that_the_source_would_give(rig, declared):
    r = random.Random(declared)
    rig.source.run(f"create table t(c {declared}, v varchar(9))")
    rig.source.insert(
        "t", [(r.choice([None, r.randint(-30_000, 30_000)]), "v") for _ in range(600)]
    )
    rig.table(mode="append", cursor="c")
    assert rig.load().rows_read == 600
    assert rig.load().rows_read == 0
