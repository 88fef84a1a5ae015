"""Database URLs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from pydantic import PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema

from freshline import secrets
from freshline.config.values import in_folder, project_folder
from freshline.errors import suggest
from freshline.registry import SOURCES, WAREHOUSES

ENGINES = {
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
    "mssql": "mssql",
    "clickhouse": "clickhouse",
    "sqlite": "sqlite",
    "duckdb": "duckdb",
}
DEFAULT_PORTS = {"postgres": 5432, "mysql": 3306, "mssql": 1433, "clickhouse": 8123}
_FILE_ENGINES = ("sqlite", "duckdb")
_SQL_DIALECTS = {"mssql": "tsql"}
_DEFAULT_SCHEMAS = {
    "postgres": ("public",),
    "mssql": ("dbo",),
    "mysql": ("{database}",),
    "clickhouse": ("{database}",),
    "duckdb": ("main", "{database}"),
    "sqlite": ("main",),
    "odbc": ("public", "dbo"),
}
_HOST = r"(?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d{1,5})?"
SECRET_OPTIONS = ("password", "sslpassword", "pwd", "client_secret")


@dataclass(frozen=True)
class DatabaseUrl:
    engine: str
    """The name of its entry point: a plug-in's scheme, or a folder of `freshline.databases`."""
    host: str = ""
    port: int | None = None
    database: str = ""
    """A database name, or the path of a file."""
    user: str = ""
    password: str = field(default="", repr=False)
    options: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)

    @property
    def is_built_in(self) -> bool:
        return self.engine in ENGINES

    @property
    def is_file(self) -> bool:
        return self.engine in _FILE_ENGINES

    @property
    def sql_dialect(self) -> str:
        """The name that sqlglot knows this warehouse by."""
        if not self.is_built_in:
            return str(WAREHOUSES.load(self.engine).dialect.name)
        return _SQL_DIALECTS.get(self.engine, self.engine)

    @cached_property
    def name(self) -> str:
        """What SQL calls the database."""
        if self.engine == "duckdb":
            return duckdb_name(Path(self.database))
        return Path(self.database).stem if self.is_file else self.database

    @property
    def default_schemas(self) -> list[str]:
        """What may stand before a table's name without making it another table, case-folded."""
        is_known = self.engine in _DEFAULT_SCHEMAS or self.engine not in WAREHOUSES.names()
        schemas = _DEFAULT_SCHEMAS.get(self.engine if is_known else self.sql_dialect, ())
        return [schema.format(database=self.name).casefold() for schema in schemas]

    @property
    def public_options(self) -> str:
        """The options that are no secrets. To a plug-in, any of them may say where the rows are."""
        shown = {k: v for k, v in self.options.items() if not _is_secret(k)}
        return f"?{urlencode(sorted(shown.items()), safe='/')}" if shown else ""

    def with_login(self, user: str, password: str) -> "DatabaseUrl":
        return replace(self, user=user, password=password)

    def __str__(self) -> str:
        """Where the database is, without the login."""
        if self.is_file:
            return self.database
        return f"{self.host}{f':{self.port}' if self.port else ''}/{self.database}"


def _is_secret(option: str) -> bool:
    return option in SECRET_OPTIONS or secrets.is_secret_name(option)


def duckdb_name(path: Path) -> str:
    """What DuckDB's own clients call the file, unless the name is taken."""
    name = path.resolve().name.lstrip(".").partition(".")[0]
    return f"{name}_db" if name.lower() in ("main", "memory", "system", "temp") else name


def parse_url(text: str, folder: Path) -> DatabaseUrl:
    """Parse a URL; a relative file is taken from `folder`. Errors never quote the URL."""
    scheme, separator, rest = text.strip().partition("://")
    scheme = scheme.lower().partition("+")[0]
    # Other text before :// may be a connection string, with its password.
    if not separator or not scheme.isalnum():
        raise ValueError("A database URL looks like postgresql://user@host/name or sqlite:///a.db.")
    if scheme not in ENGINES and scheme not in (known := _schemes()):
        raise ValueError(f"'{scheme}://' is not a known database.{suggest(scheme, known)}")
    engine = ENGINES.get(scheme, scheme)
    if engine in _FILE_ENGINES:
        if not rest.startswith("/") or rest == "/":
            raise ValueError(
                f"Write {scheme}:///name.db for a relative path, {scheme}:////data/name.db "
                f"or {scheme}:///C:/data/name.db for an absolute one."
            )
        return DatabaseUrl(engine, database=str(in_folder(folder, Path(unquote(rest[1:])))))
    rest, hosts = _without_further_hosts(rest)
    if hosts and engine != "postgres":
        raise ValueError("Only a PostgreSQL URL may name several hosts.")
    try:
        parts = urlsplit(f"//{rest}")
        port = parts.port
        if parts.fragment or "@" in parts.path:
            raise ValueError
    except ValueError:
        raise ValueError(
            "The URL's host or port cannot be read. If the password holds / ? # or [, "
            "put it in .env and write ${NAME} in its place."
        ) from None
    options = hosts | dict(parse_qsl(parts.query))
    for secret in (unquote(parts.password or ""), *(options.get(o, "") for o in SECRET_OPTIONS)):
        secrets.remember(secret)
    for option in options if scheme not in ENGINES else ():
        secrets.remember_if_secret(option, options[option])
    user, password = options.pop("user", ""), options.pop("password", "")
    url = DatabaseUrl(
        engine,
        host=unquote(parts.hostname or ""),
        port=port,
        database=unquote(parts.path.removeprefix("/")),
        user=unquote(parts.username or "") or user,
        password=unquote(parts.password or "") or password,
        options=options,
    )
    for name in (url.engine, scheme, url.host, url.database, url.user):
        secrets.remember_name(name)
    return url


def _schemes() -> set[str]:
    added = {*SOURCES.names(), *WAREHOUSES.names()} - {*SOURCES.names(only_built_in=True)}
    return {*ENGINES, *added}


def _without_further_hosts(rest: str) -> tuple[str, dict[str, str]]:
    """A URL with only the first host of a list, and libpq's options for trying them all."""
    found = re.fullmatch(rf"((?:[^/?#]*@)?)({_HOST}(?:,{_HOST})+)((?:[/?][^@]*)?)", rest)
    if not found:
        return rest, {}
    hosts = [urlsplit(f"//{host}") for host in found[2].split(",")]
    if not any(host.port for host in hosts[:-1]):
        # libpq takes this as it is, with one port for every host.
        return rest, {}
    return found[1] + hosts[0].netloc + found[3], {
        "host": ",".join(host.hostname or "" for host in hosts),
        "port": ",".join(str(host.port or 5432) for host in hosts),
    }


def _validate(value: object, info: ValidationInfo) -> DatabaseUrl:
    return value if isinstance(value, DatabaseUrl) else parse_url(str(value), project_folder(info))


Url = Annotated[
    DatabaseUrl,
    PlainValidator(_validate),
    PlainSerializer(str),
    WithJsonSchema({"type": "string"}),
]
