"""What MySQL's catalogue says about tables."""

import re
import uuid
from collections import defaultdict

from freshline.columns import Column
from freshline.databases.mysql.connection import Connection
from freshline.databases.mysql.dialect import MySqlDialect
from freshline.databases.mysql.faults import DENIED, NO_SUCH_TABLE, Refused, suppressed
from freshline.databases.mysql.types import column_type
from freshline.databases.session import CatalogueEntry, RightLacking
from freshline.names import BOOKKEEPING_PREFIX, TableName

TRANSACTIONAL = ("InnoDB", "ROCKSDB")
ROW_ID = f"{BOOKKEEPING_PREFIX}_row"
# Invisible keys that fill themselves: ours, and the one that MySQL generates.
_ROW_IDS = (ROW_ID, "my_row_id")
_DIALECT = MySqlDialect()
_USES = (
    "select 1 from {}",
    "insert into {} () values ()",
    "update {} set id = 1",
    "delete from {}",
)
_LOAD_RIGHTS = (
    "select, insert, update, delete, create, alter, drop, trigger, create temporary tables"
)
_SYSTEM = "('mysql', 'information_schema', 'performance_schema', 'sys')"


def is_named(name: TableName, schema: str = "table_schema", table: str = "table_name") -> str:
    return f"{schema} = {_DIALECT.text(name.schema or '')} and {table} = {_DIALECT.text(name.name)}"


def engine_query(name: TableName) -> str:
    return f"select engine from information_schema.tables where {is_named(name)}"


def columns_query(table: str) -> str:
    return f"show columns from {table}"


def keys_query(table: str) -> str:
    return f"show keys from {table}"


def engine(connection: Connection, name: TableName) -> str | None:
    """A table's storage engine, blank for a view, or None if there is no such thing."""
    found = connection.fetch(engine_query(name))
    return str(found[0][0] or "") if found else None


def existing(connection: Connection, names: list[TableName]) -> list[TableName]:
    """Each is asked for by itself, which spares the server a look at all of its tables."""
    selects = (
        f"select {place} from information_schema.tables where {is_named(name)}"
        for place, name in enumerate(names)
    )
    return [names[place] for (place,) in connection.fetch(" union all ".join(selects))]


def columns(connection: Connection, table: str, *, writable: bool) -> list[Column]:
    """Those of `select *`, or those that can be written. None at all if there is no table."""
    listed = []
    with suppressed(*NO_SUCH_TABLE):
        listed = connection.fetch(columns_query(table))
    return [
        Column(name, column_type(declared))
        for name, declared, *_, extra in listed
        if (" GENERATED" if writable else "INVISIBLE") not in extra
        and not (name in _ROW_IDS and "INVISIBLE" in extra)
    ]


def primary_key(connection: Connection, table: str) -> tuple[str, ...]:
    parts = connection.fetch(keys_query(table))
    return tuple(part[4] for part in parts if part[2] == "PRIMARY")


def entries(connection: Connection) -> list[CatalogueEntry]:
    """Those in the URL's database, or if it names none, in all."""
    where = "table_schema = database()"
    if not connection.url.database:
        where = f"table_schema not in {_SYSTEM}"

    def select(values: str, view: str, rest: str = "") -> dict[TableName, list[list[str]]]:
        by_table = defaultdict(list)
        for schema, table, *found in connection.fetch(
            f"select table_schema, table_name, {values} from information_schema.{view}"
            f" where {where} {rest}"
        ):
            by_table[TableName(schema, table)].append(found)
        return by_table

    kinds = select("table_type", "tables", "and table_type <> 'SEQUENCE'")
    keys = select("column_name", "statistics", "and index_name = 'PRIMARY' order by seq_in_index")
    declared = select(
        "column_name, column_type",
        "columns",
        "and extra not like '%INVISIBLE%' order by ordinal_position",
    )

    def visible_key(name: TableName) -> tuple[str, ...]:
        key = tuple(part for (part,) in keys[name])
        return key if set(key) <= {column for column, _ in declared[name]} else ()

    return [
        CatalogueEntry(
            name,
            kinds[name] == [["VIEW"]],
            [Column(column, column_type(spelled)) for column, spelled in declared[name]],
            visible_key(name),
        )
        for name in sorted(kinds)
        if declared[name]
    ]


def referrers(connection: Connection, name: TableName) -> dict[str, bool]:
    found = connection.fetch(
        "select concat(constraint_schema, '.', table_name),"
        " max(delete_rule not in ('RESTRICT', 'NO ACTION'))"
        " from information_schema.referential_constraints"
        f" where {is_named(name, 'unique_constraint_schema', 'referenced_table_name')} group by 1"
    )
    return {table: bool(cascades) for table, cascades in found}


def spare_connections(connection: Connection) -> int:
    most, most_own, own = connection.fetch(
        "select @@max_connections, @@max_user_connections, count(*)"
        " from information_schema.processlist where user = substring_index(user(), '@', 1)"
    )[0]
    used = connection.fetch("show global status like 'Threads_connected'")[0][1]
    return min(int(most) - int(used), int(most_own or most) - int(own))


def account(connection: Connection) -> str:
    """The login, as GRANT names it."""
    user, _, host = connection.fetch("select current_user()")[0][0].rpartition("@")
    return f"{_DIALECT.quote(user)}@{_DIALECT.quote(host)}"


def require_rights(connection: Connection, name: TableName) -> None:
    table, schema = _DIALECT.table(name), _DIALECT.quote(name.schema or "")

    def attempt(action: str, *statements: str) -> None:
        try:
            for statement in statements:
                connection.execute(statement)
        except Refused as refused:
            if refused.code in DENIED:
                grant = f"grant {_LOAD_RIGHTS} on {schema}.* to {account(connection)}"
                raise RightLacking(connection.access.label, action, grant) from refused

    def prepare(action: str, template: str) -> None:
        # Preparing a statement checks the rights to run it, whichever role they come from.
        statement = connection.escaped(template.format(table))
        attempt(action, f"prepare probe from '{statement}'", "deallocate prepare probe")

    if engine(connection, name) is None:
        prepare(f"create tables in {name.schema}", "create table {} (id int)")
        # A new table is loaded under another name. Only running a RENAME checks its rights.
        absent = f"{schema}.{BOOKKEEPING_PREFIX}_{uuid.uuid4().hex}"
        attempt(f"create tables in {name.schema}", f"rename table {absent} to {absent}_")
    # Scratch tables are always in the URL's database.
    if name.schema == connection.url.database:
        prepare("create temporary tables", "create temporary table {} (id int)")
    for template in _USES:
        prepare(f"read and write {name}", template)


def has_ties(connection: Connection, name: TableName) -> bool:
    """Whether a table may have triggers or foreign keys, which a copy of it would lack."""
    return bool(
        not _sees_triggers(connection, name)
        or referrers(connection, name)
        or connection.fetch(
            "select 1 from information_schema.triggers"
            f" where {is_named(name, 'event_object_schema', 'event_object_table')}"
            " union all select 1 from information_schema.table_constraints"
            f" where {is_named(name)} and constraint_type = 'FOREIGN KEY'"
        )
    )


def _sees_triggers(connection: Connection, name: TableName) -> bool:
    """The catalogue hides them from a login that lacks the TRIGGER privilege."""
    places = ("*.*", f"{name.schema}.*", str(name))
    grants = (re.sub(r'[`"\\]', "", grant) for (grant,) in connection.fetch("show grants"))
    pattern = r"(GRANT|REVOKE) .*(?:ALL PRIVILEGES|TRIGGER).* ON (.*) (?:TO|FROM) "
    found = (re.match(pattern, grant) for grant in grants)
    # MySQL can revoke, for one database, what it grants on all.
    return {match[1] for match in found if match and match[2] in places} == {"GRANT"}
