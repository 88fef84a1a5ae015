"""A view in PostgreSQL is run once for its rows, their checksums and the sizes of its numbers."""

import random
from collections import Counter

import pytest

from freshline.columns import BIGINT, Column
from freshline.source import tuning
from freshline.source.single_pass import RangeTotals
from tests.load.rig import counts, only

from_postgres, into_duckdb = only(["postgres"]), only(["postgres"], ["duckdb"])
ROWS = 20_000
SHAPES = {
    "numbered": "id, v, round(id / 7.0, 2) as gross",
    "poor first column": "id % 2 as parity, nullif(id, 5) - 99 as id, v",
    "nothing to split by": "v",
}


def counted_view(rig, select):
    """A view `t`, and a function that says how often it has been run, by the server's log."""
    word = f"view run in {rig.source.url.rpartition('/')[2]}"
    rig.source.run(
        f"create table stored as select g as id, 'v' || g as v from generate_series(1, {ROWS}) g",
        "create function noted() returns setof stored language plpgsql as"
        f" $$ begin raise log '{word}'; return query table stored; end $$",
        f"create view t as select {select} from noted()",
    )
    log = rig.source.server.folder / "log"
    return lambda: log.read_text(errors="replace").count(word)


@from_postgres
@pytest.mark.parametrize("select", SHAPES.values(), ids=SHAPES)
def test_a_view_is_run_once_and_its_checksums_serve_the_next_load(rig, select):
    runs = counted_view(rig, select)
    rig.table()
    assert rig.load().rows_added == ROWS
    assert runs() == 1
    assert rig.load().rows_read == 0
    rig.source.run("update stored set v = 'edited' where id in (5, 9000)")
    result = rig.load()
    assert counts(result) == (2, 0, 2)
    assert result.rows_read == ROWS if select == "v" else result.rows_read < 100
    assert rig.verify().ok


@into_duckdb
@pytest.mark.parametrize("mode", ["append", "upsert", "archive", "history"])
def test_a_view_is_run_once_in_other_modes(rig, mode):
    runs = counted_view(rig, SHAPES["numbered"])
    rig.table(mode=mode, key="v", **({} if mode == "history" else {"cursor": "id"}))
    assert rig.run().rows_added == ROWS
    assert runs() == 1
    assert rig.load().rows_read == 0


@into_duckdb
def test_a_views_numbers_get_the_types_that_a_tables_would(rig):
    columns = {
        "plain": ["1.50", "-12345.1", "0"],
        "small": ["0.001", "null", "-0.5"],
        "empty": ["null"] * 3,
        "padded": [f"1.5{'0' * 50}", "22", "null"],
        "long": [f"{'9' * 30}.{'1' * 20}", "1", "2"],
        "odd": ["1", "'NaN'", "2"],
    }
    rows = ", ".join(f"({', '.join(row)})" for row in zip(*columns.values(), strict=True))
    rig.source.run(
        f"create table u({', '.join(f'{name} numeric' for name in columns)})",
        f"insert into u values {rows}",
        "alter table u add wide numeric(60, 3) default 1.25",
        "create view t as table u",
    )
    for name in "tu":
        rig.table(name)
        rig.load(name)
    assert rig.warehouse.types("t") == rig.warehouse.types("u")
    assert rig.warehouse.rows("from t") == rig.warehouse.rows("from u")
    assert rig.warehouse.value("select typeof(plain) from t") == "DECIMAL(7,2)"


@pytest.mark.parametrize("seed", range(10))
def test_a_tally_is_the_totals_by_the_narrowest_width_that_will_do(seed, monkeypatch):
    monkeypatch.setattr(tuning, "_ORDERED_RANGES", 16)
    draw, null = random.Random(seed), 2**62
    spread = 2 ** draw.randrange(2, 63)
    positions = [draw.choice([null, *[draw.randrange(-spread, spread)] * 9]) for _ in range(300)]
    hashes = [draw.randrange(-(2**63), 2**63) for _ in positions]
    tally = RangeTotals(Column("id", BIGINT), null)
    for start in range(0, 300, 50):
        tally.add(positions[start : start + 50], hashes[start : start + 50])
    found = tally.summary()
    numbers = [None if position == null else position >> found.bits for position in positions]
    sums = Counter()
    for number, row_hash in zip(numbers, hashes, strict=True):
        sums[number] += row_hash
    assert found.ranges == {n: (rows, sums[n] % 2**64) for n, rows in Counter(numbers).items()}
    assert len(found.ranges.keys() - {None}) <= 16
    assert not found.bits or len({p >> (found.bits - 1) for p in positions if p != null}) > 16
