"""SQL Server's types."""

import re
from dataclasses import replace

from freshline import columns as types
from freshline.columns import ColumnType, Kind

NATIVE = "mssql:"

NAMES = {
    types.BOOLEAN: "bit",
    types.SMALLINT: "smallint",
    types.INTEGER: "int",
    types.BIGINT: "bigint",
    types.REAL: "real",
    types.DOUBLE: "float",
    types.TEXT: "nvarchar(max)",
    types.BINARY: "varbinary(max)",
    types.DATE: "date",
    types.UUID: "uniqueidentifier",
}
CLOCK_NAMES = {Kind.TIME: "time", Kind.TIMESTAMP: "datetime2", Kind.TIMESTAMPTZ: "datetimeoffset"}
INCOMPARABLE = {"text", "ntext", "image", "xml", "json", "geometry", "geography"}
_CLOCKS = {name: kind for kind, name in CLOCK_NAMES.items()}
_BY_NAME = {name: column_type for column_type, name in NAMES.items()} | {
    "tinyint": types.SMALLINT,
    # The catalogue's name for rowversion.
    "timestamp": types.BIGINT,
    "money": types.decimal(19, 4),
    "smallmoney": types.decimal(10, 4),
    "datetime": ColumnType(Kind.TIMESTAMP, scale=3),
    "smalldatetime": ColumnType(Kind.TIMESTAMP, scale=0),
    "json": types.JSON,
    **dict.fromkeys(("binary", "varbinary", "image", "geometry", "geography"), types.BINARY),
}


def column_type(declared: str) -> ColumnType:
    """The type that sys.dm_exec_describe_first_result_set spells."""
    name = declared.partition("(")[0]
    numbers = [int(number) for number in re.findall(r"\d+", declared[len(name) :])]
    if name in ("decimal", "numeric"):
        found = types.decimal(*numbers)
    elif name in _CLOCKS:
        found = ColumnType(_CLOCKS[name], scale=numbers[0] if numbers else 7)
    elif name.endswith("char") and numbers:
        found = ColumnType(Kind.TEXT, numbers[0])
    else:
        found = _BY_NAME.get(name, types.TEXT)
    return replace(found, native=NATIVE + declared)


def native_name(of_type: ColumnType) -> str:
    """SQL Server's own name for a type, without its size. Blank for another database's."""
    is_own = of_type.native.startswith(NATIVE)
    return of_type.native.removeprefix(NATIVE).partition("(")[0] if is_own else ""


def is_opaque(of_type: ColumnType) -> bool:
    """Whether it is text only once the server has converted it, as a hierarchyid is."""
    name = native_name(of_type)
    return of_type.kind is Kind.TEXT and bool(name) and not name.endswith(("char", "text", "xml"))
