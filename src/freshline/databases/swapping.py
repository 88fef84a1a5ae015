"""What a database needs in order to load a table in a copy, and then swap the two."""

from abc import abstractmethod
from collections.abc import Callable

from freshline.databases.warehouse_session import WarehouseSession
from freshline.errors import FreshlineError
from freshline.names import TableName


class SwappingSession(WarehouseSession):
    """A warehouse without transactions. `begin_locked` only locks, and `commit` only unlocks.

    Each statement must have taken effect, whole or not at all, by the time that it returns.
    """

    has_snapshots = False

    @abstractmethod
    def copy_table(self, table: TableName, copy: TableName) -> None:
        """Create `copy` with the table's rows, and with all else that the table is to keep."""

    @abstractmethod
    def swap(self, table: TableName, copy: TableName, mark: str) -> None:
        """In one step, give the table the copy's contents and this `mark`. It may not exist yet."""

    @abstractmethod
    def mark(self, table: TableName) -> str:
        """The mark of the table's last swap, kept in its comment, say. Blank if there is none."""


def redirected(
    sql: str, dialect: str, stand_in: Callable[[TableName], str | None], parsed_as: str = ""
) -> str:
    """A user's query, in which tables are replaced by the SQL that `stand_in` gives for them.

    `parsed_as` is the same query with the quotes that sqlglot expects, if it has others.
    """
    import sqlglot
    from sqlglot import exp
    from sqlglot.optimizer.scope import traverse_scope

    try:
        scopes = traverse_scope(sqlglot.parse(parsed_as or sql, read=dialect)[0] or exp.Null())
    except sqlglot.errors.SqlglotError as error:
        cause = str(error).splitlines()[0]
        raise FreshlineError(f"Its SQL could not be parsed: {cause}") from error
    tables = {
        table.parts[0].meta["start"]: table
        for scope in scopes
        for table in scope.tables
        if isinstance(table.this, exp.Identifier)
        and (table.db or table.name not in scope.cte_sources)
    }
    # The text is spliced, from its end, since sqlglot would respell the rest of the query.
    for start, table in sorted(tables.items(), reverse=True):
        if other := stand_in(TableName(table.db or None, table.name)):
            begin, end = table.this.meta["start"], table.this.meta["end"] + 1
            alias = "" if table.alias else f" as {sql[begin:end]}"
            sql = f"{sql[:start]}{other}{alias}{sql[end:]}"
    return sql
