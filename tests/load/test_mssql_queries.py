"""How a user's query for SQL Server becomes a subquery, or is refused."""

import pytest

from freshline.databases.mssql.queries import hoisted, subquery
from freshline.errors import FreshlineError
from tests.load import mssql_stand_in


@pytest.mark.parametrize(
    ("query", "statement"),
    [
        ("select a from t; -- end", "select * from (select a from t ) q"),
        (
            ";WITH c AS (select top 1 a from t order by a)\nSELECT a FROM c ORDER  BY a",
            "WITH c AS (select top 1 a from t order by a) select * from (SELECT a FROM c ) q",
        ),
        (
            "select top 5 [order by], 'order by' as x from t order by 1",
            "select * from (select top 5 [order by], 'order by' as x from t order by 1 ) q",
        ),
        (
            "select a from t order by a offset 2 rows",
            "select * from (select a from t order by a offset 2 rows ) q",
        ),
        ("select offset from t order by offset", "select * from (select offset from t ) q"),
        (
            "select top 1 a from t union select 2 order by 1",
            "select * from (select top 1 a from t union select 2 ) q",
        ),
        (
            "select count(*), t.a, n = 1, rank() over (order by a) from t group by a",
            "select * from (select count(*) as [column1], t.a, n = 1,"
            " rank() over (order by a) as [column4] from t group by a ) q",
        ),
        (
            "with c as (select 1 as n) select n + 1 from c option (maxrecursion 0);",
            "with c as (select 1 as n) select * from (select n + 1 as [column1] from c ) q"
            " option (maxrecursion 0)",
        ),
        ("-- why\nselect 1", "select * from (select 1 as [column1] ) q"),
    ],
)
def test_a_query_becomes_a_subquery(query, statement):
    assert " ".join(hoisted(f"select * from {subquery(query)} q").split()) == statement
    mssql_stand_in.check(statement)


def test_for_json_is_not_dropped_with_the_order_before_it():
    assert "for json path" in subquery("select a from t order by a for json path")


@pytest.mark.parametrize(
    "query",
    [
        "exec report",
        "select 1; select 2",
        "select * into u from t",
        "select 1 commit drop table t",
        "with c as (select * from t) delete from c",
        "",
    ],
)
def test_a_query_that_could_write_is_refused(query):
    with pytest.raises(FreshlineError, match="single query that reads"):
        subquery(query)
