"""DuckDB's types and SQL."""

import re
from collections.abc import Sequence
from dataclasses import replace

from freshline import columns as types
from freshline.columns import Column, ColumnType, Kind
from freshline.databases.dialect import Value, WarehouseDialect
from freshline.databases.duckdb.views import DEFINITIONS

NATIVE = "duckdb:"

_BY_NAME = {
    "BOOLEAN": types.BOOLEAN,
    "TINYINT": ColumnType(Kind.INTEGER, 8),
    "SMALLINT": types.SMALLINT,
    "INTEGER": types.INTEGER,
    "BIGINT": types.BIGINT,
    "FLOAT": types.REAL,
    "DOUBLE": types.DOUBLE,
    "VARCHAR": types.TEXT,
    "BLOB": types.BINARY,
    "DATE": types.DATE,
    "TIME": types.TIME,
    "TIMESTAMP": types.TIMESTAMP,
    "TIMESTAMP_NS": ColumnType(Kind.TIMESTAMP, scale=9),
    "TIMESTAMP WITH TIME ZONE": types.TIMESTAMPTZ,
    "INTERVAL": types.INTERVAL,
    "UUID": types.UUID,
    "JSON": types.JSON,
}
_NAMES = {column_type: name for name, column_type in _BY_NAME.items()}
_READ_AS = {
    "UTINYINT": types.SMALLINT,
    "USMALLINT": types.INTEGER,
    "UINTEGER": types.BIGINT,
    "UBIGINT": types.decimal(20, 0),
    # What sum() gives. A value of 39 digits fails the cast.
    "HUGEINT": types.decimal(38, 0),
    "UHUGEINT": types.decimal(38, 0),
    "TIMESTAMP_S": ColumnType(Kind.TIMESTAMP, scale=0),
    "TIMESTAMP_MS": ColumnType(Kind.TIMESTAMP, scale=3),
}


def column_type(declared: str) -> ColumnType:
    if match := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", declared):
        found = types.decimal(int(match[1]), int(match[2]))
    else:
        found = _BY_NAME.get(declared) or _READ_AS.get(declared, types.TEXT)
    return replace(found, native=NATIVE + declared)


def is_nested(of_type: ColumnType) -> bool:
    declared = of_type.native.removeprefix(NATIVE)
    return declared.endswith("]") or declared.startswith(("STRUCT", "MAP"))


class DuckDbDialect(WarehouseDialect):
    name = "duckdb"
    most_spans = 100
    row_estimates = (
        "select schema_name, table_name, estimated_size from duckdb_tables() "
        "where database_name = current_database()"
    )
    definitions = DEFINITIONS
    ignores_name_case = True

    def operand(self, column: Column) -> str:
        # DuckDB would round the other side of a comparison to a FLOAT.
        return super().operand(column) + "::double" * (column.type == types.REAL)

    def as_text(self, sql: str, of_type: ColumnType) -> str:
        if of_type.kind is Kind.TIMESTAMPTZ:
            return f"({sql} at time zone 'UTC')::varchar || '+00'"
        return super().as_text(sql, of_type)

    def compare(self, column: Column, operator: str, value: Value) -> str:
        kind, scale = column.type.kind, column.type.scale or 0
        if kind is Kind.DECIMAL and isinstance(value, int) and len(str(value)) + scale > 38:
            # No decimal has room for both the number and the column's digits after the point.
            return f"floor({self.quote(column.name)}) {operator} {value}"
        return super().compare(column, operator, value)

    def position(self, column: Column) -> str | None:
        name = self.quote(column.name)
        match column.type.kind:
            case Kind.INTEGER:
                return f"{name}::bigint"
            case Kind.DECIMAL | Kind.FLOAT:
                return f"floor({name})::bigint"
            case Kind.DATE:
                return f"({name} - date '1970-01-01')"
            case Kind.TIMESTAMP if (column.type.scale or 0) > 6:
                whole = f"epoch_ns({name})"
                return (
                    f"(({whole} - ({whole} % 1000000000 + 1000000000) % 1000000000) // 1000000000)"
                )
            case Kind.TIMESTAMP | Kind.TIMESTAMPTZ:
                return f"floor(epoch_us({name}) / 1e6)::bigint"
            case Kind.UUID:
                return f"('0x' || left({name}::varchar, 8))::bigint"
            case Kind.TEXT if not is_nested(column.type):
                return f"('0x' || left(md5({name}::varchar), 8))::bigint"
        return None

    def storable(self, wanted: ColumnType) -> ColumnType:
        if wanted.native.startswith(NATIVE) and is_nested(wanted):
            return wanted
        match wanted.kind:
            case Kind.DECIMAL if wanted.size and wanted.size <= 38:
                return types.decimal(wanted.size, wanted.scale)
            case Kind.TIMESTAMP if (wanted.scale or 0) > 6:
                return _BY_NAME["TIMESTAMP_NS"]
            case Kind.TIME | Kind.TIMESTAMP | Kind.TIMESTAMPTZ if (wanted.scale or 0) <= 6:
                return ColumnType(wanted.kind, scale=6)
        return replace(wanted, native="") if wanted in _NAMES else types.TEXT

    def declare(self, stored: ColumnType) -> str:
        if stored.native.startswith(NATIVE):
            return stored.native.removeprefix(NATIVE)
        return _NAMES.get(stored) or f"DECIMAL({stored.size},{stored.scale})"

    def differs(self, column: Column, one: str, other: str) -> str:
        name = self.quote(column.name)
        return f"{one}{name}::text is distinct from {other}{name}::text"

    def digest(self, columns: Sequence[Column], prefix: str = "") -> str:
        # DuckDB's own hash() takes a month for 30 days, and is too short to identify rows by.
        return f"md5_number(row({self.names(columns, prefix)})::varchar)"
