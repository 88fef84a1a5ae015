"""How a database spells SQL. The defaults are standard SQL; a database states its differences."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

from freshline.columns import Column, ColumnType, Kind
from freshline.names import TableName

Value = int | Decimal | date | datetime | UUID
# Marks a statement that holds a user's query.
USERS_QUERY = "/* query */"


class Dialect(ABC):
    name: str
    """What sqlglot calls it."""
    most_spans: int | None = None
    """How many spans of a column one condition should test. More are found by their numbers."""
    row_estimates = ""
    """A query of the statistics for each table's schema, name and rows."""

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def table(self, name: TableName) -> str:
        return ".".join(self.quote(part) for part in name if part)

    def names(self, columns: Sequence[Column], prefix: str = "") -> str:
        return ", ".join(prefix + self.quote(column.name) for column in columns)

    def text(self, value: str) -> str:
        """A string literal."""
        return "'" + value.replace("'", "''") + "'"

    def literal(self, value: Value, compared_with: ColumnType) -> str:
        """A literal to compare with an `operand` of that type. Aware times are in UTC."""
        if isinstance(value, int | Decimal):
            return format(value, "f") if isinstance(value, Decimal) else str(value)
        if isinstance(value, datetime) and compared_with.kind is not Kind.TIMESTAMPTZ:
            value = value.replace(tzinfo=None)
        return self.text(str(value))

    def operand(self, column: Column) -> str:
        """The column as it compares with literals, and is the argument of min and max."""
        return self.quote(column.name)

    def compare(self, column: Column, operator: str, value: Value) -> str:
        """The condition that a column is `>=` or `<` a value."""
        return f"{self.operand(column)} {operator} {self.literal(value, column.type)}"

    def is_null(self, column: Column) -> str:
        """The condition that a column's `operand` is NULL."""
        return f"{self.operand(column)} is null"

    def among(self, sql: str, numbers: Sequence[int]) -> str:
        """The condition that a value is one of these numbers, of which there may be thousands."""
        return f"{sql} in ({', '.join(map(str, numbers))})"

    def written_between(self, first: int, end: int) -> str:
        """The condition that a row's version dates from between two `Relation.clock` values."""
        raise NotImplementedError

    def as_text(self, sql: str, of_type: ColumnType) -> str:
        """An `operand`'s value as text; a date or time in ISO spelling."""
        return f"cast({sql} as text)"

    def grouping(self, columns: Sequence[Column]) -> str:
        """What to GROUP BY so that no collation takes two values of these columns for one."""
        return self.names(columns)

    def subquery(self, sql: str) -> str:
        """A user's query as something to select from, without an alias."""
        # The line break ends a comment on the query's last line.
        return f"{USERS_QUERY} ({without_terminator(sql, self.name)}\n)"

    def without_rows(self, sql: str) -> str:
        """A query that opens and locks the same tables as a user's, and reads none."""
        return self.limited(f"select * from {self.subquery(sql)} q", 0)

    def limited(self, select: str, rows: int) -> str:
        """One of our own queries, which begins "select ", cut to some rows."""
        return f"{select} limit {rows}"

    @abstractmethod
    def position(self, column: Column) -> str | None:
        """A whole number that places a value, or None if this database cannot place that type.

        It is the same in every database: a number rounded down, a date's days or a timestamp's
        whole seconds since 1970 (UTC where it has a zone), and as an unsigned number the first
        four bytes of a UUID or of the MD5 of UTF-8 text.
        """

    def shifted(self, position: str, bits: int) -> str:
        """`position` divided by 2**bits and rounded down, negative numbers too."""
        return f"({position} >> {bits})"


class WarehouseDialect(Dialect):
    max_name_length: int | None = None
    ignores_name_case = False
    """Whether two columns cannot differ in letter case alone."""
    joins_need_indexes = False
    """Whether matching rows on columns that have no index can take quadratic time."""
    any_order = ""
    """What a window must say to take the rows as they come."""
    definitions = ""
    """A query for the schema, name, kind and SQL of all that is called one of `{names}`.

    It looks in every schema. The kinds are table, view and function.
    """

    def name_length(self, name: str) -> int:
        return len(name.encode())

    @abstractmethod
    def storable(self, wanted: ColumnType) -> ColumnType:
        """The narrowest type here that holds every value of `wanted`; text where none does."""

    @abstractmethod
    def declare(self, stored: ColumnType) -> str:
        """A `storable` type as SQL."""

    @abstractmethod
    def digest(self, columns: Sequence[Column], prefix: str = "") -> str:
        """A 128-bit hash of a row's exact values, which no collation affects. Never NULL."""

    def key_digest(self, columns: Sequence[Column], prefix: str = "") -> str:
        """Of `digest`'s type and as telling, but the same for two spellings of one number."""
        return self.digest(columns, prefix)

    def is_plain_text(self, stored: ColumnType) -> bool:
        """False for an array, an address and the like, which a warehouse keeps in its own way."""
        declared = self.declare(stored).lower()
        return not declared.endswith("]") and ("char" in declared or "text" in declared)

    def nullable(self, sql: str) -> str:
        """A value of which LAG and LEAD give NULL, and not zero, where there is no such row."""
        return sql

    def indexable(self, text: str) -> str:
        """A value that stands for exactly this text, however long, and that an index can hold."""
        return text

    def differs(self, column: Column, one: str, other: str) -> str:
        """The condition that two rows, which have these prefixes, differ in a column."""
        return f"{self.digest([column], one)} <> {self.digest([column], other)}"

    def alters_values(self, stored: ColumnType) -> bool:
        """Whether a column of this native type pads, rounds or reorders what it is given."""
        return False

    def insert_into(self, table: str, names: str) -> str:
        return f"insert into {table} ({names})"

    def same_text(self, column: Column, value: str) -> str:
        """The condition that a text column holds exactly `value`."""
        return f"{self.quote(column.name)} = {self.text(value)}"

    def written(self, table: str) -> str:
        """A table as the target of INSERT or DELETE."""
        return table

    def rename_column(self, table: str, old: str, new: str) -> str:
        return f"alter table {table} rename column {self.quote(old)} to {self.quote(new)}"

    def update_from(self, table: str, other: str, columns: Sequence[Column], on: str) -> str:
        """Set `columns` of `table` (alias t) from the row of `other` (alias s) that matches."""
        sets = ", ".join(f"{self.quote(c.name)} = s.{self.quote(c.name)}" for c in columns)
        return f"update {table} as t set {sets} from {other} s where {on}"


def without_terminator(sql: str, dialect: str | None = None) -> str:
    """`sql` without its closing semicolons, and any comment after them."""
    sql = sql.strip()
    if ";" not in sql:
        return sql
    import sqlglot

    try:
        tokens = sqlglot.tokenize(sql, read=dialect)
    except sqlglot.errors.TokenError:
        # The server may quote in a way that sqlglot does not know, and will say so if not.
        return sql.removesuffix(";")
    while tokens and tokens[-1].token_type is sqlglot.TokenType.SEMICOLON:
        sql = sql[: tokens.pop().start]
    return sql
