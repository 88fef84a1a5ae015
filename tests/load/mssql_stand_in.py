"""In place of SQL Server's driver: it parses each statement as T-SQL, and gives scripted answers.

It runs no SQL, so it shows only that freshline's statements are well formed and in a sound order.
"""

import re
from decimal import Decimal

import mssql_python
import pyarrow as pa
import sqlglot
from sqlglot import exp

# sqlglot reads these in any dialect, and SQL Server has none of them.
FOREIGN = re.compile(r"(?i)\blimit\b|::|\|\||>>|\busing\b|\b(true|false)\b|`|\(\s*with\b(?! \()")
# The statements that sqlglot has no grammar for.
UNPARSED = re.compile(
    r"set (nocount|xact_abort|ansi_warnings|arithabort) on|set (textsize|lock_timeout) \d+"
    r"|set transaction isolation level (snapshot|read committed)|kill \d+"
    r"|(if|while) @@trancount > 0 (rollback|commit) transaction"
    r"|exec @status = sp_getapplock( @\w+ = ('\w+'|0),?){4}"
    r"|set identity_insert \[n\]\.\[n\] (on|off)|exec sp_rename N'', N'', 'COLUMN'"
    r"|exec \(@query\) with result sets \(\((c\d+ \w+(\([\w,]+\))?(, )?)+\)\)"
)


def check(batch):
    """Raise unless the batch is T-SQL."""
    blanks = {"N": "N''", "[": "[n]", "-": ""}
    bare = re.sub(r"\bN'(?:[^']|'')*'|\[(?:[^]]|]])*]|--.*", lambda m: blanks[m[0][0]], batch)
    assert not FOREIGN.search(bare), batch
    assert not re.search(r"describe_first_result_set.*#_freshline", batch, re.DOTALL), batch
    for statement in filter(None, map(str.strip, bare.split(";"))):
        if not UNPARSED.fullmatch(statement):
            # sqlglot does not know that a hint may stand between a table and its columns.
            unhinted = re.sub(r"(insert into \S+) with \(tablockx\)", r"\1", statement)
            parsed = sqlglot.parse_one(unhinted, read="tsql")
            assert not parsed.find(exp.Command), statement
            for derived in parsed.find_all(exp.Subquery):
                _check_subquery(derived, statement)


def _check_subquery(derived, statement):
    query = derived.this
    is_cut = query.args.get("limit") or query.args.get("offset")
    assert is_cut or not query.args.get("order"), statement
    if isinstance(derived.parent, exp.From | exp.Join):
        assert derived.alias, statement
        named = exp.Alias | exp.Column | exp.Star
        assert all(isinstance(column.unnest(), named) for column in query.selects), statement


class StandIn:
    def __init__(self):
        self.logins, self.statements, self.copied = [], [], []
        self.tables = {}
        """The columns of each table that has been created, by its name in SQL."""
        self.answers = {}
        """A test's own, by pattern: rows, an Arrow table, an error, or a function giving one."""
        self.snapshots = 1

    def connect(self, **login):
        self.logins.append(login)
        return _Connection(self)

    def sent(self, pattern):
        return [sql for sql in self.statements if re.search(pattern, sql, re.DOTALL)]

    def answer(self, sql):
        check(sql)
        self.statements.append(sql)
        for pattern, answer in (self.answers | self._usual()).items():
            if found := re.search(pattern, sql, re.DOTALL):
                answer = answer(found) if callable(answer) else answer
                if isinstance(answer, Exception):
                    raise answer
                return answer
        return None

    def _usual(self):
        usual = {
            "snapshot_isolation_state": [("dbo", self.snapshots, 1, 65001)],
            "sp_getapplock": [(0,)],
            "^select name, collation_name": self._collations,
            r"^create table (\S+) \((.*)\)": self._create,
            r"^drop table (?:if exists )?(\S+)": self._drop,
            r"^select rtrim\(type\).*N'(.*)'": lambda found: [("U",)] * (found[1] in self.tables),
            r"^alter table (\S+) (?:add|alter column) \[(\w+)\] (\S+)": self._alter,
            r"is_computed = 0": self._columns,
            r"^insert .*_freshline_\w{20}\]\n": lambda _: [(self.copied[-1].num_rows,)],
            "rowcount_big": [(0,)],
            r"^select count_big\(\*\), sum": [(0, Decimal(0))],
            r"^select (count_big\(\*\) from|schema_id)": [(0,)],
            r"^select (format|convert)\(": [(None,)],
            r"^\s*select": [],
        }
        return {pattern: a for pattern, a in usual.items() if pattern not in self.answers}

    def _create(self, found):
        self.tables[found[1]] = dict(re.findall(r"\[(.+?)\] (\w+(?:\([\w,]+\))?)", found[2]))
        return [(0,)]

    def _alter(self, found):
        self.tables[found[1]][found[2]] = found[3]
        return [(0,)]

    def _drop(self, found):
        self.tables.pop(found[1], None)

    def _collations(self, _):
        return [(name, "Greek_CI_AS") for columns in self.tables.values() for name in columns]

    def _columns(self, found):
        table = re.search(r"object_id\(N'(.*?)'\)", found.string)[1]
        return [(1, name, declared) for name, declared in self.tables[table].items()]


class _Connection:
    """It is its own cursor."""

    def __init__(self, server):
        self._server, self._result = server, None

    def cursor(self):
        return self

    @property
    def description(self):
        return self._result is not None

    def execute(self, sql):
        self._result = self._server.answer(sql)

    def fetchall(self):
        return self._result

    def arrow_batch(self, rows):
        first, self._result = self._result.slice(0, rows), self._result.slice(rows)
        return pa.record_batch([c.combine_chunks() for c in first.columns], schema=first.schema)

    def nextset(self):
        return False

    def bulkcopy_arrow(self, table, rows, **options):
        assert table in self._server.tables
        self._server.copied.append(rows)

    def cancel(self):
        """As the driver answers while it fetches an Arrow batch."""
        raise mssql_python.NotSupportedError("Cancellation is not supported", "")

    def close(self):
        pass
