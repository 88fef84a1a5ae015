"""Rows sent to PostgreSQL in binary arrive just as the server itself parses them from CSV."""

import json
import random
import struct
import threading
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal

import pyarrow as pa
import pytest

from freshline.databases.postgres import binary, csv, writing
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.names import TableName
from freshline.warehouse import open_warehouse
from tests.load.rig import only

pytestmark = only(["sqlite"], ["postgres"])


def whole(bits):
    return lambda r: r.choice([-(2**bits), 2**bits - 1, 0, r.randint(-(2**bits), 2**bits - 1)])


def fixed_point(digits, scale):
    def make(r):
        size = 10 ** r.randint(0, digits)
        number = r.choice([size - 1, size // 10, r.randrange(size)]) * r.choice([1, -1])
        return Decimal(number).scaleb(-scale, Context(prec=38))

    return make


def moment(r):
    span = (datetime.max - datetime.min) // timedelta(microseconds=1)
    return datetime.min + timedelta(microseconds=r.choice([0, span, r.randrange(span)]))


def words(r):
    return "".join(r.choices('a é東"\\,\n\r.😀', k=r.randint(0, 9)))


KINDS = [
    ("boolean", pa.bool_(), lambda r: r.random() < 0.5),
    ("smallint", pa.int8(), whole(7)),
    ("integer", pa.int64(), whole(31)),
    ("bigint", pa.int64(), whole(63)),
    ("real", pa.float32(), lambda r: struct.unpack("f", r.randbytes(4))[0]),
    ("double precision", pa.float64(), lambda r: r.choice([-0.0, float("inf"), r.random()])),
    *(
        (declared, pa.decimal128(precision, scale), fixed_point(digits, scale))
        for precision, scale, digits in [
            *((size, scale, size) for size, scale in [(4, 0), (8, 4), (7, 3), (13, 1), (16, 16)]),
            (15, 2, 14),
            (38, 0, 16),
            (38, 30, 14),
        ]
        for declared in (f"numeric({precision},{scale})", "numeric")
    ),
    ("text", pa.string(), words),
    ("varchar(9)", pa.string(), words),
    ("char(9)", pa.string(), words),
    ("json", pa.string(), lambda r: json.dumps([words(r)], indent=1)),
    ("jsonb", pa.string(), lambda r: json.dumps({words(r): 1.5})),
    ("uuid", pa.string(), lambda r: str(uuid.UUID(bytes=r.randbytes(16))).upper()),
    ("bytea", pa.binary(), lambda r: r.randbytes(r.randint(0, 9))),
    ("date", pa.date32(), lambda r: moment(r).date()),
    ("time", pa.time64("us"), lambda r: r.choice([time.min, moment(r).time()])),
    ("timestamp", pa.timestamp("us"), moment),
    ("timestamptz", pa.timestamp("us", "UTC"), lambda r: moment(r).replace(tzinfo=UTC)),
]


def written(rig, declared, batches):
    """What a new table holds, as text, once the batches have been written to it."""
    columns = ", ".join(f"c{place} {type_}" for place, type_ in enumerate(declared))
    rig.warehouse.run("drop table if exists t", f"create table t({columns})")
    rig.table()
    with (
        open_warehouse(rig.config()) as warehouse,
        warehouse.locked("t", "", Deadline()) as session,
    ):
        table = session.locate(TableName(None, "t"))
        assert session.write(table.sql, table.columns, batches) == sum(map(len, batches))
        session.commit()
    return rig.warehouse.column("select t::text from t")


def batch_of(*arrays):
    return pa.record_batch(list(arrays), names=[f"c{place}" for place in range(len(arrays))])


@pytest.mark.parametrize("seed", range(3))
def test_binary_and_csv_agree(rig, seed, monkeypatch):
    r = random.Random(seed)

    def column(arrow, make, rows):
        nulls = r.choice([0, 0, 0.3, 1])
        return pa.array([None if r.random() < nulls else make(r) for _ in range(rows + 3)], arrow)

    batches = [
        batch_of(*(column(arrow, make, rows) for _, arrow, make in KINDS)).slice(
            r.randint(0, 3), rows
        )
        for rows in (0, 1, 1, 2, 2, 5, 60, 60)
    ]
    declared = [kind[0] for kind in KINDS]
    with monkeypatch.context() as patch:
        patch.delattr(csv, "render")
        in_binary = written(rig, declared, batches)
    monkeypatch.setattr(binary, "render", lambda *_: None)
    assert in_binary == written(rig, declared, batches)


def test_a_batch_that_needs_csv_may_come_between_others(rig):
    wide = pa.decimal128(38, 2)
    batches = [
        batch_of(pa.array([Decimal("1.50")], wide), pa.array([date(2026, 1, 31)])),
        batch_of(pa.array([Decimal(10**30)], wide), pa.array([date(2026, 2, 1)])),
        batch_of(pa.array([Decimal(10**14)], wide), pa.array([date(2026, 2, 2)])),
        batch_of(pa.array([None], wide), pa.array(["infinity"])),
        batch_of(pa.array([Decimal("-0.01")], wide), pa.array([None], pa.date32())),
    ]
    assert written(rig, ["numeric", "date"], batches) == [
        "(1.50,2026-01-31)",
        f"({10**30}.00,2026-02-01)",
        f"({10**14}.00,2026-02-02)",
        "(,infinity)",
        "(-0.01,)",
    ]


@pytest.mark.parametrize(
    ("declared", "values", "expected"),
    [
        ("double precision", pa.array([42]), "(42)"),
        ("bigint", pa.array([42.0]), "(42)"),
        ("date", pa.array(["2026-01-31"]), "(2026-01-31)"),
        ("text[]", pa.array(["{a}"]), "({a})"),
        ("uuid", pa.array(["0" * 32]), f"({uuid.UUID(int=0)})"),
    ],
)
def test_bytes_of_one_type_are_never_taken_for_another(rig, declared, values, expected):
    assert written(rig, [declared], [batch_of(values)]) == [expected]


@pytest.mark.parametrize(
    ("declared", "values", "named"),
    [
        ("smallint", pa.array([40_000]), "40000"),
        ("uuid", pa.array(["not-one"]), "not-one"),
        ("text", pa.array(["a\0b"]), "NUL"),
        ("timestamp", pa.array([2**63 - 1], pa.timestamp("us")), "c0"),
    ],
)
def test_a_value_that_does_not_fit_is_named(rig, declared, values, named):
    with pytest.raises(FreshlineError, match=named):
        written(rig, [declared], [batch_of(values)])


def test_a_bounded_number_of_rows_is_read_while_the_server_is_busy(rig, monkeypatch):
    monkeypatch.setattr(writing, "_HEAD_START_BYTES", 3 * writing._PIECE_BYTES)
    rig.warehouse.run("create table t(c0 bigint)", "insert into t values (-1)")
    rig.table()
    taken, is_full = [], threading.Event()

    def batches():
        for number in range(20):
            taken.append(number)
            if number == 3:
                is_full.set()
            yield batch_of(pa.array([number]))

    with (
        open_warehouse(rig.config()) as warehouse,
        warehouse.locked("t", "", Deadline()) as session,
    ):

        def clear():
            assert is_full.wait(60)
            assert session.execute("delete from t") == 1
            assert taken == [0, 1, 2, 3]

        table = session.locate(TableName(None, "t"))
        assert session.write_after(clear, table.sql, table.columns, batches()) == 20
        session.commit()
    assert rig.warehouse.column("select c0 from t") == list(range(20))
