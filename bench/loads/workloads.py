"""The tables that the benchmark loads, and how they change from night to night."""

from dataclasses import dataclass

LINEITEM_COLUMNS = """
    l_orderkey bigint, l_partkey bigint, l_suppkey bigint, l_linenumber int,
    l_quantity decimal(15,2), l_extendedprice decimal(15,2), l_discount decimal(15,2),
    l_tax decimal(15,2), l_returnflag varchar(1), l_linestatus varchar(1), l_shipdate date,
    l_commitdate date, l_receiptdate date, l_shipinstruct varchar(25), l_shipmode varchar(10),
    l_comment varchar(44)
"""
LINEITEM_NAMES = [column.split()[0] for column in LINEITEM_COLUMNS.replace(",2", "").split(",")]
LINEITEM_CHECK = (
    "count(*), sum(l_orderkey), sum(l_partkey), sum(cast(l_extendedprice as decimal(15,2))),"
    " sum(length(trim(l_comment))), max(l_shipdate)"
)


# Views, each with its cursor and the totals that verify it.
TENFOLD = (
    "select l.* from lineitem l, (values (0),(1),(2),(3),(4),(5),(6),(7),(8),(9)) copies",
    None,
    "count(*), sum(l_partkey)",
)
TIES = (
    "select g as id, date '2026-01-01' as d, repeat('z', 2000) as t"
    " from generate_series(1, 1000000) g",
    "d",
    "count(*), sum(id)",
)


def lineitem_growth(table, rows):
    """0.1% new rows."""
    return (
        f"insert into {table} select l_orderkey + (select max(l_orderkey) from {table}),"
        f" {', '.join(LINEITEM_NAMES[1:])} from {table} where l_orderkey <= {rows // 1000}"
    )


def scattered_edits(table, column):
    """Ten edits and ten deletes, at random places."""
    sample = f"select ctid from {table} tablesample bernoulli (1) order by random() limit 10"
    ten = f"ctid = any(array({sample}))"
    return [
        f"update {table} set {column} = {column} + 1 where {ten}",
        f"delete from {table} where {ten}",
    ]


@dataclass(frozen=True)
class Shape:
    """A table in PostgreSQL whose row number g gives its values."""

    rows: int
    select: str
    key: str
    check: str = "count(*), sum(n)"
    as_view: bool = False

    def insert(self, start, count):
        return f"select {self.select} from generate_series({start + 1}::bigint, {start + count}) g"


_COMMON = (
    "(g % 1000)::int as n, timestamp '2024-01-01' + g * interval '17 seconds' as happened_at,"
    " ((g % 9973) / 7.0)::numeric(12,2) as amount, md5(g::text) as code, g % 3 = 0 as flag,"
    " 'customer ' || g % 5000 as customer"
)
_WIDE = ", ".join(
    (f"((g * {c}) % 99991)::int as c{c}", f"'v' || (g + {c}) % 777 as c{c}")[c % 2]
    for c in range(198)
)
SHAPES = {
    "200 columns": Shape(200_000, f"g as id, (g % 1000)::int as n, {_WIDE}", "id"),
    "2 KB text and JSON": Shape(
        300_000,
        "g as id, (g % 1000)::int as n, repeat(md5(g::text), 48) as body,"
        " jsonb_build_object('id', g, 'note', repeat('é \"x\"', 60), 'tags', array[1, 2]) as doc",
        "id",
        "count(*), sum(n), sum(length(body))",
    ),
    "UUID key": Shape(3_000_000, f"md5(g::text)::uuid as id, {_COMMON}", "id"),
    "UUID key, no rising column": Shape(
        3_000_000,
        f"md5(g::text)::uuid as id, {_COMMON.replace('+ g *', '+ hashint8(g) % 9000000 *')}",
        "id",
    ),
    "text key": Shape(3_000_000, f"'INV-' || lpad(g::text, 9, '0') as id, {_COMMON}", "id"),
    "composite key": Shape(
        3_000_000, f"(g % 3)::int as tenant, g / 3 as id, {_COMMON}", "tenant, id"
    ),
    "sparse, skewed ids": Shape(
        3_000_000,
        f"case when g % 100 = 0 then g * 1000003 + 4000000 else g end as id, {_COMMON}",
        "id",
    ),
    "a view": Shape(3_000_000, f"g as id, {_COMMON}", "id", as_view=True),
}
