"""The form of a source, which takes its URL apart into fields."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from freshline.config import Config
from freshline.config.sections import SourceSettings
from freshline.config.splicing import same
from freshline.errors import UsageError
from freshline.web.editors.edit import Edit, Entry
from freshline.web.fields import Field, fields_of
from freshline.web.rendering import link
from freshline.wording import count

SERVERS = {
    "postgresql": "PostgreSQL",
    "mysql": "MySQL or MariaDB",
    "mssql": "SQL Server",
    "clickhouse": "ClickHouse",
}
FILES = {"sqlite": "SQLite file", "duckdb": "DuckDB file"}
OTHER = "other"

_ALIASES = {"postgres": "postgresql", "mariadb": "mysql"}
_SERVER_URL = re.compile(
    r"(?P<engine>\w+)://(?:(?P<user>[^:@/]*)(?::(?P<password>[^/]*))?@)?"
    r"(?P<host>[^:@/?,]+|\[[\w:]+\])(?::(?P<port>[^:@/?,]+))?"
    r"(?:/(?P<database>[^?@]*))?(?:\?(?P<options>.*))?"
)
_PARTS = (
    Field("engine", "Kind", "choice"),
    Field("host", "Server", example="db.example.org"),
    Field("port", "Port", hint="Only if it is not the usual one."),
    Field("database", "Database"),
    Field("user", "User", hint="A login that can only read is enough."),
    Field("password", "Password", is_secret=True),
    Field("path", "File", hint="On the server, from the project's folder.", example="shop.db"),
    Field("options", "Options", hint="What follows ? in a URL.", example="sslmode=require"),
)
_QUOTED = ("user", "database", "path")


class SourceEdit(Edit):
    section, noun = "sources", "source"
    has_failed_test = False

    def fields(self) -> Sequence[Field]:
        url = Field(
            "url",
            "URL",
            hint="A password in it goes to .env.",
            example="postgresql://reader@host/shop",
        )
        own = fields_of(SourceSettings, [url])
        return [*_PARTS, *(replace(f, is_main=True) if f.name == "odbc" else f for f in own)]

    def to_form(self, written: Any) -> Entry:
        entry = dict(written) if isinstance(written, dict) else {"url": written}
        if parts := _parts(str(entry.get("url", ""))):
            del entry["url"]
        return entry | (parts or {"engine": OTHER if written else "postgresql"})

    def from_form(self, entry: Entry) -> Any:
        parts = {field.name: str(entry.pop(field.name, "")) for field in _PARTS}
        is_filled = parts["host"] or parts["path"]
        if parts["engine"] != OTHER and (is_filled or not ({"url", "odbc"} & entry.keys())):
            old = self.written.get("url", "") if isinstance(self.written, dict) else self.written
            is_same = _parts(old) == {key: text for key, text in parts.items() if text}
            entry.pop("odbc", None)
            entry = {"url": old if is_same else _url(parts)} | {
                k: v for k, v in entry.items() if k != "url"
            }
        was_a_mapping = self.name and isinstance(self.written, dict)
        return entry["url"] if entry.keys() == {"url"} and not was_a_mapping else entry

    def dependents(self) -> str:
        config = self.config
        users = [name for name, table in config.entries.items() if table.source == self.name]
        users += [name for name, job in config.jobs.items() if self.name in job.credentials]
        return self.used_by(users)

    def store(self, name: str, entry: Any) -> str:
        if not self.name and not re.fullmatch(r"[\w-]+", name):
            raise UsageError("A source's name has only letters, digits, _ and -.")
        change = self.change(name, entry)
        if (change.secrets or not same(entry, self.written)) and not self.texts.get("untested"):
            self.has_failed_test = True
            _tested(change.config, name)
            self.has_failed_test = False
        self.write(change, name, entry)
        return "/edit?done=saved" if self.name else link("/edit/table", source=name, done="saved")

    def page_values(self) -> dict[str, Any]:
        return {
            "engines": SERVERS | FILES | {OTHER: "Other: a URL, or ODBC"},
            "SERVERS": SERVERS,
            "FILES": FILES,
        }

    def test(self) -> str:
        name = self.typed_name or self.noun
        return _tested(self.trial({"sources": {name: self.entry()}}), name)


def _tested(config: Config, source: str) -> str:
    from freshline.source.browsing import tables_at

    if (tables := tables_at(config, source)) is None:
        return "This kind of source is tested with a table, by its plan."
    return f"The login works, and can read {count(len(tables), 'table')}."


def _parts(url: str) -> dict[str, str]:
    """The fields that a URL comes to. None if it has a form that they cannot hold."""
    engine, _, path = url.partition(":///")
    parts = {"engine": engine, "path": path} if engine in FILES else {}
    if found := _SERVER_URL.fullmatch(url):
        engine = _ALIASES.get(found["engine"], found["engine"])
        parts = found.groupdict() | {"engine": engine} if engine in SERVERS else {}
    return {key: unquote(text) if key in _QUOTED else text for key, text in parts.items() if text}


def _url(parts: dict[str, str]) -> str:
    if parts["engine"] in FILES:
        if not parts["path"]:
            raise UsageError("Fill in File.")
        return f"{parts['engine']}:///{parts['path'].replace('%', '%25')}"
    if not parts["host"]:
        raise UsageError("Fill in Server.")
    user, database = (quote(parts[key], safe="${}") for key in ("user", "database"))
    login = user + _after(":", parts["password"])
    host = parts["host"]
    is_bare_ipv6 = host.count(":") > 1 and "[" not in host
    if is_bare_ipv6:
        host = f"[{host}]"
    place = f"{host}{_after(':', parts['port'])}/{database}{_after('?', parts['options'])}"
    return f"{parts['engine']}://{login and f'{login}@'}{place}"


def _after(sign: str, text: str) -> str:
    return sign + text if text else ""
