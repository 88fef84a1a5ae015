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
    """0.1% new rows, each of another part than its model: mere copies would be held."""
    ends = f"select max(l_orderkey) as last_order, max(l_orderkey) % {rows // 7} as first_model,"
    ends += f" max(l_partkey) as parts from {table}"
    return (
        f"insert into {table} select l_orderkey - first_model + last_order + 1,"
        f" 1 + (l_partkey + last_order) % parts, {', '.join(LINEITEM_NAMES[2:])}"
        f" from {table}, ({ends}) e where l_orderkey between first_model and"
        f" first_model + {rows // 1000}"
    )


def create_small_tables(source, count):
    tables = [f"t{number}" for number in range(count)]
    for table in tables:
        create = f"create table {table} as {SMALL_TABLE.insert(0, SMALL_TABLE.rows)}"
        source.run(create, f"alter table {table} add primary key (id)", f"analyze {table}")
    return tables


def scattered_edits(table, column, each=10):
    """So many edits, and as many deletes, at random places."""
    sample = f"select ctid from {table} tablesample bernoulli (1) order by random() limit {each}"
    some = f"ctid = any(array({sample}))"
    return [
        f"update {table} set {column} = {column} + 1 where {some}",
        f"delete from {table} where {some}",
    ]


@dataclass(frozen=True)
class Shape:
    """A table in PostgreSQL whose row number g gives its values."""

    rows: int
    select: str
    key: str
    check: str = "count(*), sum(n)"
    view: str = ""
    """What is loaded in place of the table, which it calls `shaped`."""

    def insert(self, start, count):
        return f"select {self.select} from generate_series({start + 1}::bigint, {start + count}) g"


def _random(salt, most):
    """A number below `most` that depends only on the row."""
    return f"((hashint8extended(g, {salt}) & {2**62 - 1}) % {most})"


_N = f"{_random(11, 1000)}::int as n"
_RISING = "timestamptz '2025-03-01 00:00+00' + g * interval '9.137 seconds'"
_SHUFFLED = f"timestamptz '2025-03-01 00:00+00' + {_random(1, 10**7)} * interval '2.5 seconds'"
# A help desk's tickets, with NULLs, floats and text of uneven length.
_TICKET = f"""
    {_N}, {_RISING} as opened_at, date '2025-03-01' + {_random(2, 700)}::int as due,
    (array['new', 'open', 'waiting', 'solved', 'closed'])[1 + {_random(3, 5)}] as status,
    nullif({_random(4, 40)}, 0)::int as agent, {_random(5, 10**6)} / 977.0::float8 as hours,
    ({_random(6, 10**7)} / 1000.0)::numeric(11,3) as cost, {_random(7, 9)} = 0 as urgent,
    case when g % 4 > 0 then 'Größe ' || left(md5(g::text) || ', "re"', 5 + {_random(8, 35)}::int)
    end as subject
"""
_ANSWERS = (
    "nullif({number}, 3)::smallint",
    "({number} / 8.0)::numeric(9,3)",
    "(array['yes', 'no', 'do not know'])[1 + {number} % 4]",
    "{number} % 2 = 0",
    "date '2020-01-01' + {number}::int",
    "{number} / 7.0::float8",
)
_SURVEY = ", ".join(f"{_ANSWERS[c % 6].format(number=_random(c, 500))} as q{c}" for c in range(198))
# Letters of several lines, some with quotes and some not in Latin script.
_PROSE = f"""
    (select string_agg(
        (array['Dear', 'invoice', 'refund', E'thanks,\\n', '"urgent"', 'доставка', '請求書', 'the'])
        [1 + (hashint8(g * 1000 + w) & 7)]
        || case when w % 5 = 0 then ' ' || g * w else '' end, ' ')
     from generate_series(1, 10 + {_random(9, 300)}::int) w)
"""
_ORDER = f"""
    json_build_object('order', g, 'lines', (
        select json_agg(json_build_object('sku', 'A-' || (g * e) % 9973, 'price', e * 1.25,
                                          'tags', json_build_array('sale', e % 3)))
        from generate_series(1, 1 + {_random(10, 20)}::int) e))
"""
# A few small numbers from an older system, then a clock's ticks with a shard in the low bits.
_SNOWFLAKE = "case when g <= 5000 then g else (g + g / 200000 * 90000000 << 22) + g % 16 end"
SMALL_TABLE = Shape(1000, f"g as id, {_TICKET}", "id")
SHAPES = {
    "200 columns": Shape(300_000, f"g as id, {_N}, {_SURVEY}", "id"),
    "long text and JSON": Shape(
        200_000,
        f"g as id, {_N}, {_PROSE} as body, {_ORDER} as placed",
        "id",
        "count(*), sum(n), sum(length(body))",
    ),
    "UUID key": Shape(3_000_000, f"md5('t' || g)::uuid as id, {_TICKET}", "id"),
    "UUID key, no rising column": Shape(
        3_000_000, f"md5('t' || g)::uuid as id, {_TICKET.replace(_RISING, _SHUFFLED)}", "id"
    ),
    "text key": Shape(3_000_000, f"left(md5(g::text), 6) || '/' || g as id, {_TICKET}", "id"),
    "composite key": Shape(
        3_000_000, f"'desk ' || g % 37 as desk, (g / 37)::int as id, {_TICKET}", "desk, id"
    ),
    "sparse, skewed ids": Shape(3_000_000, f"{_SNOWFLAKE} as id, {_TICKET}", "id"),
    "a view": Shape(
        3_000_000,
        f"g as id, {_TICKET}",
        "id",
        view="select id, n, opened_at, date_trunc('month', due)::date as month, upper(status) as"
        " status, round(cost * 1.19, 2) as gross, hours, coalesce(subject, '(none)') as subject,"
        " rate from shaped join (values (true, 1.5), (false, 1.0)) r(urgent, rate) using (urgent)"
        " where agent is distinct from 7",
    ),
}
