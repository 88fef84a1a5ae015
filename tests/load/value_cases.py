"""The type matrix: what becomes of each kind of value in each warehouse.

test_values.py asserts these cases, and tools/type_matrix.py writes docs/types.md from them.
"""

from dataclasses import dataclass
from decimal import Decimal as D

WAREHOUSES = {
    "duckdb": "DuckDB",
    "postgres": "PostgreSQL",
    "mariadb": "MariaDB",
    "mssql": "SQL Server",
}
SOURCES = {"postgres": "PostgreSQL", "mariadb": "MariaDB", "sqlite": "SQLite"} | WAREHOUSES


@dataclass(frozen=True)
class Stops:
    """The load fails, naming the column and this value."""

    value: str


class Moment(str):
    """A date or time in UTC, which is compared without trailing zeros or a zone."""


class Single(float):
    """A 32-bit float."""


@dataclass(frozen=True)
class Case:
    source: str
    declared: str
    values: dict
    """Each SQL literal, with the value that arrives; or with that value for each warehouse."""
    into: dict
    """For each warehouse, the column's type there, or that the load stops."""
    setup: str = ""


def same(*values):
    """Literals that arrive as they are written."""
    return {"'" + v.replace("'", "''") + "'" if isinstance(v, str) else str(v): v for v in values}


def moments(*values):
    return same(*map(Moment, values))


def into(*types):
    return dict(zip(WAREHOUSES, types, strict=True))


def spelled(usually, **otherwise):
    return dict.fromkeys(WAREHOUSES, usually) | otherwise


def stops_outside(value, **types):
    return dict.fromkeys(WAREHOUSES, Stops(value)) | types


def decimals(digits, scale):
    decimal = f"decimal({digits},{scale})"
    return into(decimal, f"numeric({digits},{scale})", decimal, decimal)


def varchars(size, units=None):
    units = units or 2 * size
    return into("varchar", f"character varying({size})", f"varchar({size})", f"nvarchar({units})")


def timestamps(scale):
    postgres = f"timestamp{f'({scale})' * (scale != 6)} without time zone"
    return into(
        "timestamp", postgres, f"datetime{f'({scale})' * bool(scale)}", f"datetime2({scale})"
    )


BOOLEAN = into("boolean", "boolean", "tinyint(1)", "bit")
TINYINT = into("tinyint", "smallint", "tinyint", "smallint")
SMALLINT = into("smallint", "smallint", "smallint", "smallint")
INTEGER = into("integer", "integer", "int", "int")
BIGINT = into("bigint", "bigint", "bigint", "bigint")
REAL = into("float", "real", "double", "real")
DOUBLE = into("double", "double precision", "double", "float")
TEXT = into("varchar", "text", "longtext", "nvarchar(max)")
BINARY = into("blob", "bytea", "longblob", "varbinary(max)")
DATE = into("date", "date", "date", "date")
TIME = into("time", "time without time zone", "time(6)", "time(6)")
ZONED = into(*["timestamp with time zone"] * 2, "datetime(6)", "datetimeoffset(6)")
INTERVAL = TEXT | {"duckdb": "interval", "postgres": "interval"}
UUID = into("uuid", "uuid", "varchar(36)", "uniqueidentifier")
JSON = TEXT | {"duckdb": "json", "postgres": "json"}

BIGINTS = same(2**63 - 1, -(2**63) + 1)
DOUBLES = same(0.1, 1.7976931348623157e308, -2.2250738585072014e-308)
SINGLES = {"16777215": Single(16777215), "0.1": Single(0.1)}
TEXTS = same("", "NULL", "\\N", ' 6" pipe ', "Ωμέγα 東京 😀", "a\r\nb\tc\\", "\\.")
NUL = "o\0k"
WITH_NUL = TEXT | {"postgres": Stops("o\\x00k")}
BYTES = b'\x00\xff\\"\n,'
GUID = "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9"
DOCUMENTS = same('{"n": 0.12345678901234567890123}', '"hi"', "null", "[]")
EDGE_DATES = moments("0001-01-01", "1582-10-10", "9999-12-31")
STAMPS = moments("2026-03-29 02:30:00.000001", "1874-01-01 00:00:00", "9999-12-31 23:59:59.999999")
ZONES = {
    "'2026-06-10 09:00:00.5+05:45'": Moment("2026-06-10 03:15:00.5"),
    "'2040-01-01 00:00:00-08:00'": Moment("2040-01-01 08:00:00"),
}
WIDE = D("8" * 50 + ".0000000001")
NOT_FINITE = {"'NaN'": float("nan"), "'-Infinity'": float("-inf")}
FLOATING = stops_outside("nan", duckdb="double", postgres="double precision")
FAR_DATES = stops_outside("infinity", duckdb="date", postgres="date")

POSTGRES = [
    ("boolean", same(True, False), BOOLEAN),
    ("smallint", same(-32768), SMALLINT),
    ("bigint", BIGINTS, BIGINT),
    ("numeric(18,6)", same(D("7000000000.000003"), D("-0.000009")), decimals(18, 6)),
    ("numeric", same(D("12345.678"), D("0.5")), decimals(8, 3) | {"postgres": "numeric"}),
    (
        "numeric(60,10)",
        same(WIDE),
        TEXT | {"postgres": "numeric(60,10)", "mariadb": "decimal(60,10)"},
    ),
    ("numeric", {"'NaN'": D("NaN"), "0": 0}, TEXT | {"postgres": "numeric"}),
    ("numeric(7,1)", {"'NaN'": D("NaN"), "0": 0}, stops_outside("NaN", postgres="numeric(7,1)")),
    ("money", same(D("92233720368547758.07")), decimals(22, 3)),
    ("real", SINGLES, REAL),
    ("double precision", DOUBLES, DOUBLE),
    ("double precision", NOT_FINITE, FLOATING),
    ("text", TEXTS, TEXT),
    ("varchar(2)", same("😀😀"), varchars(2)),
    ("char(4)", {"'ab'": "ab  "}, varchars(4) | {"postgres": "character(4)"}),
    ("bytea", {f"'\\x{BYTES.hex()}'": BYTES, "''": b""}, BINARY),
    ("date", EDGE_DATES, DATE),
    ("date", moments("infinity", "-infinity"), FAR_DATES),
    (
        "date",
        moments("0044-03-15 BC", "12026-01-01"),
        stops_outside("0044-03-15 BC", duckdb="date", postgres="date"),
    ),
    ("time", moments("23:59:59.999999"), TIME),
    ("time", moments("24:00:00"), TIME | {"mssql": Stops("24:00:00")}),
    ("timetz", same("09:00:00+02"), TEXT | {"postgres": "time with time zone"}),
    ("timestamp", STAMPS, timestamps(6)),
    (
        "timestamp",
        moments("infinity", "0044-03-15 12:00:00 BC"),
        timestamps(6) | {"mariadb": Stops("infinity"), "mssql": Stops("infinity")},
    ),
    ("timestamptz", ZONES, ZONED),
    (
        "interval",
        {
            "'1 mon -2 days 00:00:03.5'": spelled(
                "@ 1 mon -2 days 3.5 secs",
                postgres="1 mon -2 days +00:00:03.5",
                duckdb="1 month -2 days 00:00:03.5",
            )
        },
        INTERVAL,
    ),
    ("uuid", same(GUID), UUID),
    ("jsonb", DOCUMENTS, JSON | {"postgres": "jsonb"}),
    ("int[][]", same("{{1,2},{3,NULL}}", "{}"), TEXT | {"postgres": "integer[]"}),
    ("inet", same("192.0.2.0/24"), TEXT | {"postgres": "inet"}),
    ("mood", same("glad"), TEXT, "create type mood as enum ('glad')"),
    ("price", same(D("9.99")), decimals(6, 2), "create domain price as numeric(6,2)"),
]

MARIADB = [
    ("tinyint(1)", same(6, -1), TINYINT),
    ("tinyint unsigned", same(255), SMALLINT),
    ("int unsigned", same(2**32 - 1), BIGINT),
    ("int(5) zerofill", same(417), BIGINT),
    ("bigint", BIGINTS, BIGINT),
    ("bigint unsigned", same(2**64 - 1), decimals(20, 0)),
    ("bit(1)", {"b'1'": True, "b'0'": False}, BOOLEAN),
    ("bit(64)", same(2**64 - 1, 44), decimals(20, 0)),
    ("decimal(30,15)", same(D("-123456789012345.123456789012345")), decimals(30, 15)),
    (
        "decimal(60,10)",
        same(WIDE),
        TEXT | {"postgres": "numeric(60,10)", "mariadb": "decimal(60,10)"},
    ),
    (
        "decimal(65,30)",
        same(D("1234567890.25")),
        decimals(12, 2) | {"postgres": "numeric(65,30)", "mariadb": "decimal(65,30)"},
    ),
    ("float", SINGLES, REAL),
    ("double", DOUBLES, DOUBLE),
    ("text", TEXTS, TEXT),
    ("text", {"x'6f006b'": NUL}, WITH_NUL),
    ("varchar(9) character set latin1", same("Muñoz €", "a "), varchars(9)),
    ("blob", {f"x'{BYTES.hex()}'": BYTES, "''": b""}, BINARY),
    ("date", EDGE_DATES, DATE),
    (
        "date",
        {"'0000-00-00'": None, "'2026-07-00'": None, "'0000-01-01'": None} | moments("2026-07-08"),
        DATE,
    ),
    ("datetime(6)", STAMPS, timestamps(6)),
    ("datetime", {"'0000-00-00 00:00:00'": None} | moments("2026-07-08 09:10:11"), timestamps(0)),
    ("timestamp(6) null", moments("2038-01-19 03:14:07.5"), ZONED),
    ("time(6)", moments("23:59:59.999999"), TIME),
    ("time", moments("838:59:59", "-01:00:00"), INTERVAL | {"mariadb": "time(6)"}),
    ("year", same(2026), SMALLINT),
    ("uuid", same(GUID), UUID),
    ("json", DOCUMENTS, TEXT),
    ("enum('glad','sad')", same("sad"), TEXT),
    ("set('a','b')", same("a,b", ""), TEXT),
]

SQLITE = [
    ("integer", BIGINTS, BIGINT),
    ("boolean", {"1": True, "0": False}, BOOLEAN),
    ("real", DOUBLES, DOUBLE),
    ("decimal(10,2)", same(D("0.99"), 4), decimals(10, 2)),
    ("numeric", {"4": "4", "4.5": "4.5", "'n/a'": "n/a"}, TEXT),
    ("integer", same(1.0, 2.5), DOUBLE),
    ("text", TEXTS, TEXT),
    ("text", {"cast(x'6f006b' as text)": NUL}, WITH_NUL),
    ("blob", {f"x'{BYTES.hex()}'": BYTES, "x''": b""}, BINARY),
    ("date", EDGE_DATES, DATE),
    ("date", same("2026-02-30", "2026-02-28"), TEXT),
    ("datetime", STAMPS, timestamps(6)),
    ("datetime", ZONES, ZONED),
]

DUCKDB = [
    ("tinyint", same(-128), TINYINT),
    ("ubigint", same(2**64 - 1), decimals(20, 0)),
    ("hugeint", same(10**37), decimals(38, 0)),
    ("decimal(38,20)", same(D("6100000000000.5")), decimals(38, 20)),
    ("float", SINGLES, REAL),
    ("double", DOUBLES, DOUBLE),
    ("double", NOT_FINITE, FLOATING),
    ("varchar", TEXTS, TEXT),
    ("varchar", {"'o' || chr(0) || 'k'": NUL}, WITH_NUL),
    ("blob", {f"unhex('{BYTES.hex()}')": BYTES, "''": b""}, BINARY),
    (
        "date",
        {"'infinity'": Moment("infinity"), "'0044-03-15 (BC)'": Moment("0044-03-15 BC")},
        FAR_DATES,
    ),
    ("time", moments("23:59:59.999999"), TIME),
    ("timestamp", STAMPS, timestamps(6)),
    ("timestamp_ns", moments("2026-02-03 04:05:06.123456789"), TEXT | {"duckdb": "timestamp_ns"}),
    (
        "timestamp_ns",
        moments("2026-02-03 04:05:06.123456"),
        timestamps(6) | {"duckdb": "timestamp_ns"},
    ),
    ("timestamptz", ZONES, ZONED),
    (
        "interval",
        {"'1 month 2 days'": spelled("1 month 2 days", postgres="1 mon 2 days")},
        INTERVAL,
    ),
    ("uuid", same(GUID), UUID),
    ("json", DOCUMENTS, JSON),
    ("enum('glad', 'sad')", same("sad"), TEXT),
    (
        "int[][]",
        {"[[1, 2], [null]]": spelled("[[1,2],[null]]", duckdb="[[1, 2], [NULL]]")},
        TEXT | {"duckdb": "integer[][]"},
    ),
]

SEVEN_DIGITS = TEXT | {"mssql": "datetime2(7)"}
MSSQL = [
    ("bit", {"1": True, "0": False}, BOOLEAN),
    ("tinyint", same(255), SMALLINT),
    ("int", same(2**31 - 1), INTEGER),
    ("decimal(38,20)", same(D("6100000000000.5")), decimals(38, 20)),
    ("money", same(D("922337203685477.5807")), decimals(19, 4)),
    ("real", SINGLES, REAL),
    ("float", same(0.1, 1.7976931348623157e308), DOUBLE),
    ("nvarchar(max)", {f"N{literal}": text for literal, text in TEXTS.items()}, TEXT),
    ("varchar(9)", same("Muñoz", "a "), varchars(9, 9)),
    ("varbinary(max)", {f"0x{BYTES.hex()}": BYTES, "0x": b""}, BINARY),
    ("date", EDGE_DATES, DATE),
    ("datetime", moments("2026-02-03 04:05:06.997"), timestamps(3)),
    (
        "datetime2(7)",
        moments("2026-02-03 04:05:06.7654321"),
        SEVEN_DIGITS | {"duckdb": "timestamp_ns"},
    ),
    ("datetime2(7)", STAMPS, timestamps(6) | {"mssql": "datetime2(7)"}),
    ("datetime2(7)", moments("9999-12-31 23:59:59.9999999"), SEVEN_DIGITS),
    ("datetimeoffset(6)", ZONES, ZONED),
    ("time(7)", moments("23:59:59.9999999"), TEXT | {"mssql": "time(7)"}),
    ("uniqueidentifier", same(GUID), UUID),
    ("xml", same("<a>1</a>"), TEXT),
]

CASES = [
    Case(source, *row)
    for source, rows in zip(SOURCES, (POSTGRES, MARIADB, SQLITE, DUCKDB, MSSQL), strict=True)
    for row in rows
]
