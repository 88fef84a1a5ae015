"""Writing a commented configuration from a source's catalogue."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from freshline import secrets
from freshline.config import parse_config
from freshline.config.dotenv import Dotenv
from freshline.config.urls import SECRET_OPTIONS, DatabaseUrl, parse_url
from freshline.config.variables import Variables, literal
from freshline.errors import FreshlineError, UsageError
from freshline.names import ALL_TABLES, BOOKKEEPING_PREFIX
from freshline.source import CatalogueEntry, catalogue
from freshline.source.suggestions import likely_cursor, origin
from freshline.starter.patterns import SchemaEntry, as_patterns

_JOB = "nightly"
_WAREHOUSE = "warehouse.duckdb"
_LOGIN_PASSWORD = re.compile(r"(?<=://)([^:/]*:)(.*)(?=@)", re.S)
_OPTION_SECRET = re.compile(rf"([?&](?:{'|'.join(SECRET_OPTIONS)})=)([^&]*)")

_TEMPLATE = """\
# Check this file with `freshline plan`, and load with `freshline run`.
# Paths are relative to it. Secrets come from the environment, or from .env beside it.

warehouse: {warehouse}

sources:
  {source}: {url}

# Each table is an exact copy of its source. To hold something else, add a mode:
#   mode: upsert     the latest version of each key (needs key and cursor)
#   mode: append     each row once, kept when the source drops it (needs cursor)
#   mode: window     the rows of the last `keep: 365d` (needs cursor)
#   mode: archive    every row ever seen, never erased (needs cursor)
#   mode: history    every version of each row (needs key)
tables:
{tables}

# Actions run after the tables that they need, and only when those have changed.
# actions:
#   report:
#     needs: [all-tables]
#     command: [python, report.py]

jobs:
  {job}:
    run: [all-tables]
    # schedule: {{cron: "0 6 * * *"}}
"""


@dataclass(frozen=True)
class Written:
    tables: int
    variables: list[str]
    """The names under which secrets were added to .env."""


def write_project(
    path: Path,
    source_url: str,
    *,
    name: str | None = None,
    warehouse: str | None = None,
    password: str | None = None,
) -> Written:
    """Write the configuration at `path`. Nothing is written unless the source can be read."""
    if path.exists():
        raise UsageError(
            f"{path} already exists, and was left as it is.",
            remedy="Write another file with: freshline init SOURCE_URL -c other.yaml",
        )
    if name and not re.fullmatch(r"[\w-]+", name):
        raise UsageError("A source's name has only letters, digits, _ and -.")
    folder = path.absolute().parent
    if password:
        source_url = _with_password(source_url, password)
    url = _parsed(source_url, folder)
    name = name or re.sub(r"\W+", "_", url.name.lower()).strip("_") or "source"
    entries = _tables_of(url)
    if not entries:
        raise UsageError(f"{url} has no tables that this login can read. Nothing was written.")
    dotenv = Dotenv(folder)
    if warehouse:
        target = _portable(warehouse, "warehouse", folder, dotenv)
    elif url.is_file and Path(url.database).resolve() == (folder / _WAREHOUSE).resolve():
        target = f"duckdb:///new_{_WAREHOUSE}"
    else:
        target = f"duckdb:///{_WAREHOUSE}"
    patterns, own = as_patterns(entries, [_JOB, ALL_TABLES])
    tables = [_pattern(name, pattern) for pattern in patterns]
    tables += [_table(step, name, entry) for step, entry in own.items()]
    text = _TEMPLATE.format(
        warehouse=_yaml(target),
        source=_yaml(name),
        url=_yaml(_portable(source_url, name, folder, dotenv)),
        tables="\n".join(tables),
        job=_JOB,
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        dotenv.save()
        parse_config(text, path)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"{error.filename} cannot be written: {error.strerror}.") from None
    return Written(len(entries), list(dotenv.added))


def _tables_of(url: DatabaseUrl) -> list[CatalogueEntry]:
    try:
        return [e for e in catalogue(url) if not e.name.name.lower().startswith(BOOKKEEPING_PREFIX)]
    except FreshlineError as error:
        if not url.password and re.search("password|login failed", error.message, re.I):
            error.remedy = "To type the password, add --ask-password. It is then kept in .env."
        raise


def _with_password(url: str, password: str) -> str:
    login, at, place = _LOGIN_PASSWORD.sub(lambda match: match[1][:-1], url).rpartition("@")
    if not at:
        raise UsageError("With --ask-password, name the user: postgresql://user@host/name")
    return f"{login}:{quote(password, safe='')}@{place}"


def _is_reference(text: str) -> bool:
    return bool(re.fullmatch(r"\$\{[^}]+\}", text))


def _parsed(text: str, folder: Path) -> DatabaseUrl:
    try:
        # On the command line, a relative path starts from the working folder.
        return parse_url(Variables(folder).expand(text), Path.cwd())
    except ValueError as error:
        remedy = "A password with odd characters can be typed with --ask-password."
        raise UsageError(str(error), remedy=remedy if "@" in text else "") from None


def _portable(text: str, owner: str, folder: Path, dotenv: Dotenv) -> str:
    """The URL as the configuration holds it: no secret, and paths from the file's own folder."""
    url = _parsed(text, folder)
    if url.is_file and "${" not in text:
        file = Path(url.database)
        place = file.relative_to(folder) if file.is_relative_to(folder) else file
        return f"{url.engine}:///{place.as_posix().replace('%', '%25')}"

    def hidden(match: re.Match[str]) -> str:
        if not match[2] or _is_reference(match[2]):
            return match[0]
        spelled = match[2].replace("+", " ") if match.re is _OPTION_SECRET else match[2]
        secret = Variables(folder).expand(unquote(spelled))
        secrets.remember(secret)
        return match[1] + dotenv.reference(owner, secret)

    address, mark, options = text.partition("?")
    return _LOGIN_PASSWORD.sub(hidden, address) + _OPTION_SECRET.sub(hidden, mark + options)


def _pattern(source: str, pattern: SchemaEntry) -> str:
    return (
        "  # Every table of the schema, now and later. An entry of its own takes one over.\n"
        f"  {_yaml(pattern.name)}:\n"
        f"    from: {_value(f'{source}.{pattern.origin}')}\n"
        f'    except: [{", ".join(map(_value, pattern.excepted))}]    # such as "tmp_*"'
    )


def _table(step: str, source: str, entry: CatalogueEntry) -> str:
    view = "    # a view" if entry.is_view else ""
    lines = [f"  {_yaml(step)}:", f"    from: {_value(origin(source, entry.name))}{view}"]
    if entry.primary_key:
        lines.append(f"    key: [{', '.join(map(_value, entry.primary_key))}]")
    if cursor := likely_cursor(entry.columns):
        lines.append(f"    # cursor: {_value(cursor)}")
    return "\n".join(lines)


def _value(text: str) -> str:
    return _yaml(literal(text))


def _yaml(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][\w.-]*|[a-z]+://[\w.@/:${}-]*[\w}]", text, re.ASCII)
    if is_plain and text.lower() not in ("null", "true", "false"):
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())
