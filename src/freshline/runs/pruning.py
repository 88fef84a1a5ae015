"""Dropping the old runs, exports and downloads that are no longer needed."""

import shutil
from datetime import datetime, timedelta

from freshline.config import Config
from freshline.config.storage import RemoteUrl
from freshline.folders import DOWNLOADS, downloads_of
from freshline.runs.database import Database, Statement

_PRUNE_BATCH = 200
_YEAR = timedelta(days=365)
_RUN_COLUMNS = {
    "steps": "run",
    "checks": "run",
    "lines": "run",
    "reads": "run",
    "waits": "run",
    "runs": "id",
}


def prune(database: Database, now: datetime, keep_log: timedelta, keep_exports: timedelta) -> None:
    """Drop old runs, a batch at a time, and old exports other than each step's newest."""
    old = database.rows(
        "select id from freshline_runs where started_at < ? and outcome <> 'running' "
        "and id not in (select run from freshline_requests) order by started_at limit ?",
        now - keep_log,
        _PRUNE_BATCH,
    )
    statements: list[Statement] = [
        (f"delete from freshline_{table} where {column} = ?", [row["id"]])
        for row in old
        for table, column in _RUN_COLUMNS.items()
    ]
    database.write(
        *statements,
        ("delete from freshline_sizes where measured_at < ?", [now - max(keep_log, _YEAR)]),
        (
            "delete from freshline_exports where (step, kept_at) in ("
            "select step, kept_at from freshline_exports where kept_at < ?) "
            "and run <> (select run from freshline_exports newer "
            "where newer.step = freshline_exports.step order by kept_at desc limit 1)",
            [now - keep_exports],
        ),
    )


def prune_downloads(config: Config) -> None:
    """No load would erase the copies of an entry that is gone, or that reads local files now."""
    remote = (name for name, table in config.tables.items() if isinstance(table.file, RemoteUrl))
    wanted = {downloads_of(config.folder, name) for name in remote}
    for folder in set(config.folder.glob(f"{DOWNLOADS}/*")) - wanted:
        shutil.rmtree(folder, ignore_errors=True)
