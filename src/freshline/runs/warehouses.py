"""How the state database tells warehouses apart."""

import hashlib
import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from freshline.config import Config
from freshline.config.urls import DEFAULT_PORTS
from freshline.runs.database import Database, Statement
from freshline.runs.results import Latest

_THIS_MACHINE = ("", "127.0.0.1", "::1")
_INHERITED = {
    "latest": ", ".join(Latest.__dataclass_fields__),
    "memory": "step, key, value",
    "targets": "table_name, step",
}


def warehouse_name(config: Config) -> str:
    """Where the warehouse is, in words that survive a new login or a move of the project."""
    url = config.warehouse.url
    if url.is_file:
        path = Path(url.database)
        # This keeps a leading "..", so that a file beside the project can move with it.
        if path.is_relative_to(config.folder):
            path = path.relative_to(config.folder)
        return Path(os.path.normcase(os.path.normpath(path))).as_posix()
    if not url.is_built_in:
        return f"{url.engine}://{url}{url.public_options}"
    host = url.options.get("host") or url.host
    port = str(url.options.get("port") or url.port or "")
    port = "" if port in ("", str(DEFAULT_PORTS.get(url.engine))) else f":{port}"
    database = url.options.get("dbname") or url.database
    return f"{url.engine}://{'localhost' if host in _THIS_MACHINE else host}{port}/{database}"


def warehouse_id(name: str) -> int:
    """A number, since a name could be masked for holding a secret. It fits a double exactly."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:6]) if name else 0


def inheritance(database: Database, warehouse: int, versions: Collection[str]) -> list[Statement]:
    """Statements that give a warehouse the state of the one with which it shares table versions.

    Versions are random, so only a copy, or the same warehouse at a new address, shares any.
    """
    shared = _shared_versions(database, versions)
    del shared[warehouse]
    copies: list[Statement] = []
    for original, _ in shared.most_common(1):
        # Such rows are of runs that could not reach this warehouse.
        unsuccessful = "delete from freshline_latest where warehouse = ? and version is null"
        copies.append((unsuccessful, [warehouse]))
        copies += (
            (
                f"insert into freshline_{table} (warehouse, {columns}) select ?, {columns} "
                f"from freshline_{table} where warehouse = ? on conflict do nothing",
                [warehouse, original],
            )
            for table, columns in _INHERITED.items()
        )
    return copies


def starting_afresh(
    database: Database, warehouse: int, versions: Collection[str]
) -> list[Statement]:
    """Statements that let a copy inherit, though an earlier warehouse once had its address."""
    shared = _shared_versions(database, versions)
    if shared[warehouse] >= max(shared.values(), default=0):
        return []
    places = {f"freshline_{table}": "warehouse" for table in _INHERITED} | {
        "freshline_warehouses": "id"
    }
    return [(f"delete from {table} where {key} = ?", [warehouse]) for table, key in places.items()]


def _shared_versions(database: Database, versions: Collection[str]) -> Counter[int]:
    known = database.rows(
        "select warehouse, version from freshline_latest where kind = 'table' "
        "and version is not null order by succeeded_at desc"
    )
    return Counter(row["warehouse"] for row in known if row["version"] in versions)
