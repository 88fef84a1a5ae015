"""PostgreSQL's types and SQL."""

import re
from collections.abc import Sequence
from dataclasses import replace

from freshline import columns as types
from freshline.columns import Column, ColumnType, Kind
from freshline.databases.dialect import WarehouseDialect
from freshline.databases.postgres.views import DEFINITIONS

NATIVE = "postgres:"
MONEY = "money"
_SHORT_KEY = 3

_BY_NAME = {
    "boolean": types.BOOLEAN,
    "smallint": types.SMALLINT,
    "integer": types.INTEGER,
    "bigint": types.BIGINT,
    "real": types.REAL,
    "double precision": types.DOUBLE,
    "text": types.TEXT,
    "bytea": types.BINARY,
    "date": types.DATE,
    "time without time zone": types.TIME,
    "timestamp without time zone": types.TIMESTAMP,
    "timestamp with time zone": types.TIMESTAMPTZ,
    "interval": types.INTERVAL,
    "uuid": types.UUID,
    "json": types.JSON,
    "jsonb": types.JSON,
}
_NAMES = {column_type: name for name, column_type in reversed(_BY_NAME.items())}
# Their values are numbers or formats that mean something else on another server.
_NOT_PORTABLE = ("reg", "money", "aclitem", "pg_", "record", "unknown", "void")


def column_type(declared: str, *, built_in: bool) -> ColumnType:
    """The type that `format_type` spells. Only a portable one keeps its `native` spelling."""
    if declared == "money":
        return replace(types.decimal(22, 3), native=MONEY)
    if not built_in or declared.startswith(_NOT_PORTABLE):
        return types.TEXT
    numbers = [int(number) for number in re.findall(r"-?\d+", declared)]
    name = re.sub(r"\(.*?\)", "", declared)
    found = _BY_NAME.get(name, types.TEXT)
    if name == "numeric":
        digits, scale = numbers or (0, -1)
        found = types.decimal(digits, scale) if 0 <= scale <= digits else types.decimal(None, None)
    elif name in ("character varying", "character") and numbers:
        found = ColumnType(Kind.TEXT, numbers[0])
    elif name.startswith("time") and numbers and found != types.TEXT:
        found = replace(found, scale=numbers[0])
    return replace(found, native=NATIVE + declared)


def plain_name(of_type: ColumnType) -> str:
    """PostgreSQL's own name for a type, without its sizes. Blank for a type that is not its own."""
    is_own = of_type.native.startswith(NATIVE)
    return re.sub(r"\(.*?\)", "", of_type.native.removeprefix(NATIVE)) if is_own else ""


class PostgresDialect(WarehouseDialect):
    name = "postgres"
    row_estimates = (
        "select nspname, relname, greatest(reltuples::bigint, pg_stat_get_live_tuples(c.oid)) "
        "from pg_class c join pg_namespace n on n.oid = c.relnamespace "
        "where c.relkind in ('r', 'p', 'm')"
    )
    definitions = DEFINITIONS
    max_name_length = 63

    def __init__(self, encoding: str | None = "UTF8") -> None:
        self._encoding = encoding

    def written_between(self, first: int, end: int) -> str:
        # A row keeps only the lower half of its transaction's id, which only age() can compare.
        oldest, next_one = (f"(select age('{number % 2**32}'::xid))" for number in (first, end))
        return f"age(xmin) <= {oldest} and age(xmin) > {next_one}"

    def as_text(self, sql: str, of_type: ColumnType) -> str:
        if of_type.kind is not Kind.TIMESTAMPTZ:
            return super().as_text(sql, of_type)
        # As a session in UTC would spell it.
        text = f"({sql} at time zone 'UTC')::text"
        is_usual = f"{sql} >= '0001-01-01 00:00+00' and isfinite({sql})"
        return (
            f"case when {is_usual} then {text} || '+00' else replace({text}, ' BC', '+00 BC') end"
        )

    def position(self, column: Column) -> str | None:
        name = self.quote(column.name)
        match column.type.kind:
            case Kind.INTEGER:
                return f"{name}::bigint"
            case Kind.DECIMAL | Kind.FLOAT:
                return f"floor({name})::bigint"
            case Kind.DATE:
                return f"({name} - date '1970-01-01')::bigint"
            case Kind.TIMESTAMP | Kind.TIMESTAMPTZ:
                return f"floor(date_part('epoch', {name}))::bigint"
            case Kind.UUID:
                return f"('x' || encode(substr(uuid_send({name}), 1, 4), 'hex'))::bit(32)::bigint"
            case Kind.TEXT:
                # Unlike a cast, concat keeps the padding that COPY gives to char(n).
                text = f"concat({name})"
                # SQL_ASCII has nothing to convert, and a bad byte is left for the read to report.
                if self._encoding != "SQL_ASCII":
                    text = f"convert_to({text}, 'UTF8')"
                return f"('x' || left(md5({text}), 8))::bit(32)::bigint"
        return None

    def storable(self, wanted: ColumnType) -> ColumnType:
        if wanted.native.startswith(NATIVE):
            return wanted
        if wanted.kind is Kind.INTEGER:
            return ColumnType(Kind.INTEGER, max(16, wanted.size or 64))
        if wanted.kind is Kind.TEXT and not 0 < (wanted.size or 0) <= 10_485_760:
            return types.TEXT
        if wanted.kind is Kind.DECIMAL:
            return (
                replace(wanted, native="")
                if (wanted.size or 0) <= 1000
                else types.decimal(None, None)
            )
        return types.TEXT if (wanted.scale or 0) > 6 else replace(wanted, native="")

    def declare(self, stored: ColumnType) -> str:
        if stored.native.startswith(NATIVE):
            return stored.native.removeprefix(NATIVE)
        if stored in _NAMES:
            return _NAMES[stored]
        match stored.kind:
            case Kind.DECIMAL:
                return f"numeric({stored.size},{stored.scale})" if stored.size else "numeric"
            case Kind.TEXT:
                return f"character varying({stored.size})"
        return f"{stored.kind}({stored.scale})"

    def differs(self, column: Column, one: str, other: str) -> str:
        name = self.quote(column.name)
        return f"{one}{name}::text is distinct from {other}{name}::text"

    def digest(self, columns: Sequence[Column], prefix: str = "") -> str:
        return f'(md5(row({self.names(columns, prefix)})::text) collate "C")'

    def key_digest(self, columns: Sequence[Column], prefix: str = "") -> str:
        values = (
            f"trim_scale({name})" if column.type == types.decimal(None, None) else name
            for column in columns
            for name in [prefix + self.quote(column.name)]
        )
        text = f"row({', '.join(values)})::text"
        # A short key stands for itself, at a sixth of the cost.
        return f'({text if len(columns) <= _SHORT_KEY else f"md5({text})"} collate "C")'

    def alters_values(self, stored: ColumnType) -> bool:
        declared = stored.native.removeprefix(NATIVE)
        return bool(re.fullmatch(r"character\(\d+\)|jsonb|money|interval.+(?<!\])", declared)) or (
            declared.startswith("numeric(") and stored == types.decimal(None, None)
        )

    def insert_into(self, table: str, names: str) -> str:
        return f"{super().insert_into(table, names)} overriding system value"


def same_values(source: ColumnType, stored: ColumnType) -> bool:
    """Whether a cast to the stored type keeps every value, as text would."""
    if not stored.native.startswith(NATIVE):
        return False
    if source.native == stored.native:
        return True
    return stored.kind in (Kind.INTEGER, Kind.DECIMAL) or (
        stored.native == f"{NATIVE}text" and not source.native
    )
