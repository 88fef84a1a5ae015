"""SQLite enforces no types, so a column's type is the first that every value in it fits."""

import re
from collections.abc import Iterator

from freshline import columns as types
from freshline.columns import ColumnType, Kind

NATIVE = "sqlite:"
NANOSECONDS = ColumnType(Kind.TIMESTAMP, scale=9)

_MOMENTS = (types.DATE, types.TIMESTAMP, types.TIMESTAMPTZ, NANOSECONDS)


def declared_type(declared: str) -> ColumnType:
    """What a declaration means, by SQLite's rules of affinity and by common use."""
    name = declared.upper()
    sized = re.search(r"(?:DEC|NUM)\w* *\( *(\d+) *(?:, *(\d+))?", name)
    if "INT" in name:
        found = types.BIGINT
    elif re.search("CHAR|CLOB|TEXT", name):
        found = types.TEXT
    elif "BLOB" in name:
        found = types.BINARY
    elif re.search("REAL|FLOA|DOUB", name):
        found = types.DOUBLE
    elif "BOOL" in name:
        found = types.BOOLEAN
    elif re.search("DATETIME|TIMESTAMP", name):
        found = types.TIMESTAMP
    elif "DATE" in name:
        found = types.DATE
    elif sized and 38 >= int(sized[1]) >= max(1, int(sized[2] or 0)):
        found = types.decimal(int(sized[1]), int(sized[2] or 0))
    elif re.search("DEC|NUM|MONEY", name):
        found = types.DOUBLE
    else:
        found = types.TEXT
    return ColumnType(found.kind, found.size, found.scale, native=NATIVE + declared)


def candidates(declared: ColumnType, preferred: ColumnType | None) -> Iterator[ColumnType]:
    """The types to try, best first. Text, which every value but a blob fits, is the last resort."""
    untyped = declared.native == NATIVE
    if preferred and preferred is not types.UNDECIDED:
        yield preferred
        if preferred.kind in types.MOMENTS:
            yield from _MOMENTS
    if not untyped:
        yield declared
        if declared.kind is Kind.TEXT:
            yield types.BINARY
            return
        if declared.kind in types.MOMENTS:
            yield from _MOMENTS
    yield from (types.BIGINT, types.DOUBLE, types.BINARY)


def fits(name: str, candidate: ColumnType) -> str:
    """SQL that is true if the column's value, which is not NULL, arrives exactly as that type."""
    storage = f"typeof({name})"
    match candidate.kind:
        case Kind.BOOLEAN:
            return f"{storage} = 'integer' and {name} in (0, 1)"
        case Kind.INTEGER if candidate.size == 64:
            return f"{storage} = 'integer'"
        case Kind.FLOAT if candidate.size == 64:
            exact = f"{name} between -{2**53} and {2**53}"
            return f"{storage} = 'real' or {storage} = 'integer' and {exact}"
        case Kind.DECIMAL if candidate.size:
            scale = candidate.scale or 0
            limit = f"1e{candidate.size - scale}"
            return (
                f"({storage} = 'integer' or {storage} = 'real' and round({name}, {scale}) = {name})"
                f" and {name} > -{limit} and {name} < {limit}"
            )
        case Kind.TEXT:
            return f"{storage} <> 'blob'"
        case Kind.BINARY:
            return f"{storage} = 'blob'"
        case Kind.DATE:
            return f"{storage} = 'text' and {_is_day(name)}"
        case Kind.TIMESTAMP | Kind.TIMESTAMPTZ:
            return f"{storage} = 'text' and {_is_moment(name, candidate)}"
    return "0"


def _is_day(text: str) -> str:
    # The modifier makes SQLite notice 30 February.
    return f"date({text}, '+0 days') is {text} and {text} >= '0001'"


def _is_moment(name: str, candidate: ColumnType) -> str:
    day, clock = f"substr({name}, 1, 10)", f"substr({name}, 11, 9)"
    zone = f"ltrim(substr({name}, 20), '.0123456789')"
    fraction = f"length({name}) - 19 - length({zone})"
    digits = 9 if candidate == NANOSECONDS else 6
    to_seconds = (
        f"{clock} glob '[ T][0-2][0-9]:[0-5][0-9]:[0-5][0-9]' and substr({name}, 12, 2) < '24'"
        f" and ({fraction} = 0 or {fraction} between 2 and {digits + 1}"
        f" and substr({name}, 20, 1) = '.' and instr(substr({name}, 21), '.') = 0)"
    )
    if candidate.kind is Kind.TIMESTAMPTZ:
        zoned = f"({zone} = 'Z' or {zone} glob '[-+][01][0-9]:[0-5][0-9]')"
        return f"{_is_day(day)} and {to_seconds} and {zoned}"
    to_minutes = f"{clock} glob '[ T][0-2][0-9]:[0-5][0-9]' and substr({name}, 12, 2) < '24'"
    in_range = f" and {day} between '1678' and '2262'" if digits == 9 else ""
    spellings = f"{clock} = '' or {to_minutes} or {to_seconds} and {zone} = ''"
    return f"{_is_day(day)}{in_range} and ({spellings})"
