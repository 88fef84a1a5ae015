"""A strong 64-bit hash of a row, without the cost of spelling every value as text."""

from collections.abc import Sequence

from freshline.columns import Column
from freshline.databases.postgres.dialect import PostgresDialect, plain_name

_DIALECT = PostgresDialect()
_FIRST_WITH_RECORD_HASH = 140_000
# PostgreSQL's own hashes suit joins: they fold 64 bits into 32, drop a numeric's sign, and take
# equal values for the same. These forms lose nothing.
_HASHED_AS = {
    **dict.fromkeys(["boolean", "smallint", "integer", "date", "uuid", "bytea"], "{}"),
    **dict.fromkeys(["text", "character varying"], '{} collate "C"'),
    "bigint": "int8send({})",
    "real": "float4send({})",
    "double precision": "float8send({})",
    "numeric": "{}::text",
    "timestamp without time zone": "timestamp_send({})",
    "timestamp with time zone": "timestamptz_send({})",
}


def row_hash(columns: Sequence[Column], server_version: int) -> str:
    if server_version < _FIRST_WITH_RECORD_HASH:
        return f"hashtextextended({_as_text(_DIALECT.names(columns))}, 0)"
    values = ", ".join(map(_hashed_as, columns))
    # That hash is a weighted sum, so values that trade rows would leave a range's total alone.
    return f"hash_record_extended(row(int8send(hash_record_extended(row({values}), 0))), 0)"


def _hashed_as(column: Column) -> str:
    name, declared = _DIALECT.quote(column.name), plain_name(column.type)
    return _HASHED_AS[declared].format(name) if declared in _HASHED_AS else _as_text(name)


def _as_text(values: str) -> str:
    return f'row({values})::text collate "C"'
