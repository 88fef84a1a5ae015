"""A view in PostgreSQL is run once for its rows, their checksums and the sizes of its numbers."""

import random
from collections import Counter

import pyarrow as pa
import pytest

from freshline.columns import BIGINT, Column
from freshline.source import single_pass, tuning
from freshline.source.single_pass import RangeTotals
from freshline.source.summary import totals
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


@only(["postgres"], ["duckdb", "postgres"])
def test_a_view_that_several_workers_compute_has_the_checksums_that_one_would_give(rig):
    rig.source.run(
        "create table stored as select md5(g::text) as v, nullif(date '2026-01-01' + g % 900,"
        f" '2026-02-01') as day from generate_series(1, {15 * ROWS}) g",
        "create view t as select day, upper(v) as v from stored",
        "analyze stored",
    )
    rig.table()
    assert rig.load().rows_added == 15 * ROWS
    assert rig.load().rows_read == 0


@only(["mariadb"], ["duckdb"])
def test_wide_decimals_are_sized_alike_with_and_without_a_key(rig):
    for name, key in (("t", ""), ("u", "primary key")):
        rig.source.run(
            f"create table {name}(id int {key}, a decimal(65,30), b decimal(50,2) zerofill)",
            f"insert into {name} values (1, -123456789.125, 0.5), (2, null, 1000)",
        )
        rig.table(name)
        rig.load(name)
        assert rig.load(name).rows_read == 0
    assert rig.warehouse.types("t") == rig.warehouse.types("u")
    assert rig.warehouse.value("select typeof(a) from t") == "DECIMAL(12,3)"
    assert rig.warehouse.rows("from t") == rig.warehouse.rows("from u")


def test_two_groups_of_one_range_are_added_up():
    groups = [(None, 332, 2**64 - 1), (7, 1, 5), (None, 2, 11), (8, 0, None)]
    assert totals(groups) == {None: (334, 10), 7: (1, 5)}


@pytest.mark.parametrize("seed", range(10))
def test_a_tally_is_the_totals_by_the_narrowest_width_that_will_do(seed, monkeypatch):
    monkeypatch.setattr(tuning, "_ORDERED_RANGES", 16)
    monkeypatch.setattr(single_pass, "_MOST_PENDING_ROWS", 70)
    draw = random.Random(seed)
    spread = 2 ** draw.randrange(2, 63)
    positions = [draw.choice([None, *[draw.randrange(-spread, spread)] * 9]) for _ in range(300)]
    hashes = [draw.randrange(2**64) for _ in positions]
    tally = RangeTotals(Column("id", BIGINT))
    for start in range(0, 300, 50):
        tally.add(
            pa.array(positions)[start : start + 50],
            pa.array(hashes, pa.uint64())[start : start + 50],
        )
    found = tally.summary()
    numbers = [None if position is None else position >> found.bits for position in positions]
    sums = Counter()
    for number, row_hash in zip(numbers, hashes, strict=True):
        sums[number] += row_hash
    assert found.ranges == {n: (rows, sums[n] % 2**64) for n, rows in Counter(numbers).items()}
    assert len(found.ranges.keys() - {None}) <= 16
    assert not found.bits or len({p >> (found.bits - 1) for p in positions if p is not None}) > 16
