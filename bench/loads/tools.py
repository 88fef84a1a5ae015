"""How each tool is asked to do a job."""

import functools
import json
import sys
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from bench.loads import clients


@dataclass(frozen=True)
class Job:
    source: str
    """A database URL or a file's path."""
    warehouse: str
    tables: list[str]
    cursor: str | None = None
    """Set for an incremental load."""
    reader: str | None = None
    """`rest`, `jsonl` or `s3`. For a connection string, what dlt reads it with."""
    services: dict = field(default_factory=dict)
    is_view: bool = False
    has_line_breaks: bool = False


@dataclass(frozen=True)
class Command:
    arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)


def freshline(job, folder, peers, monitor=None, **limits):
    from_file = "://" not in job.source or job.reader == "s3"
    mode = {"mode": "append", "cursor": job.cursor} if job.cursor else {}
    source = {"url": job.source, **limits} if limits else job.source
    config = {
        "warehouse": job.warehouse,
        "services": job.services,
        "sources": {} if from_file else {"src": source},
        "tables": {
            name: ({"file": job.source} if from_file else {"from": f"src.{name}"}) | mode
            for name in job.tables
        },
    }
    if job.reader in ("pyodbc", "arrow-odbc"):
        config["sources"] = {"src": {"odbc": job.source}}
        config["tables"] = {name: {"from": f"src.{name}"} for name in job.tables}
    elif job.reader == "rest":
        rest = {"url": job.source, "rows": "data", "next": "next"}
        config |= {"sources": {}, "tables": {job.tables[0]: {"rest": rest}}}
    config |= {"monitor": monitor} if monitor else {}
    (folder / "freshline.yaml").write_text(json.dumps(config))
    return Command([str(Path(sys.executable).with_name("freshline")), "run"])


def baseline(source, job, folder, peers):
    """freshline as it is in another `source` folder, such as a release's."""
    return Command(freshline(job, folder, peers).arguments, {"PYTHONPATH": str(source)})


def dlt(job, folder, peers, postgres_format="csv"):
    if job.warehouse.startswith(("mariadb", "clickhouse")):
        # Its only way into MariaDB is row by row, and chdb lacks the native protocol that it needs.
        return None
    settings = json.dumps(asdict(job) | {"postgres_format": postgres_format})
    return Command(
        [str(peers / "bin" / "python"), str(Path(__file__).with_name("dlt_pipeline.py")), settings],
        {
            "RUNTIME__DLTHUB_TELEMETRY": "false",
            "RUNTIME__LOG_LEVEL": "ERROR",
            "DATA_WRITER__DISABLE_COMPRESSION": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "DLT_DATA_DIR": str(folder),
        },
    )


def dlt_adbc(job, folder, peers):
    """Into PostgreSQL dlt can also send Parquet, through ADBC."""
    return dlt(job, folder, peers, "parquet") if job.warehouse.startswith("postgres") else None


def client(job, folder, peers):
    """The databases' own clients."""
    if job.warehouse.startswith("clickhouse"):
        script = Path(__file__).with_name("clickhouse_client.py")
        return Command([str(peers / "bin" / "python"), str(script), json.dumps(asdict(job))])
    if job.tables[1:] or job.reader not in (None, "jsonl"):
        return None
    if job.tables == ["exported"]:
        # Its types are not known beforehand.
        return None
    needs_duckdb = job.source.endswith((".parquet", ".jsonl"))
    if not job.warehouse.startswith("duckdb" if needs_duckdb else ("duckdb", "postgres")):
        return None
    script = clients.load(job, is_first=not (folder / "output.txt").exists())
    return Command(["bash", "-o", "pipefail", "-c", script])


def dlt_arrow(job, folder, peers):
    """Not a part of dlt, but the fastest reader that its user could write. Decimals are floats."""
    has_one = job.reader in ("jsonl", "s3")
    return dlt(replace(job, reader=f"arrow-{job.reader}"), folder, peers) if has_one else None


def sling(job, folder, peers):
    if job.warehouse.startswith("clickhouse"):
        return None
    if job.reader:
        return None
    if job.warehouse.startswith("duckdb") or job.source.endswith(".parquet"):
        # For these it downloads a DuckDB program when it runs.
        return None
    from_file = "://" not in job.source
    schema = {"postgresql": "public"}
    source_schema, target_schema = (
        schema.get(url.partition(":")[0], url.rpartition("/")[2])
        for url in (job.source, job.warehouse)
    )
    mode = {"mode": "incremental", "update_key": job.cursor} if job.cursor else {}
    replication = {
        "source": "LOCAL" if from_file else "SRC",
        "target": "DW",
        "defaults": {"mode": "full-refresh"} | mode,
        "streams": {
            f"file://{job.source}" if from_file else f"{source_schema}.{name}": {
                "object": f"{target_schema}.{name}"
            }
            for name in job.tables
        },
    }
    (folder / "replication.json").write_text(json.dumps(replication))
    program = next(peers.glob("lib/*/site-packages/sling_linux_*/bin/sling-linux-*"))
    urls = {"DW": job.warehouse} | ({} if from_file else {"SRC": job.source})
    return Command(
        [str(program), "run", "-r", "replication.json"],
        {name: url + "?sslmode=disable" * url.startswith("postgres") for name, url in urls.items()}
        | {"SLING_DISABLE_TELEMETRY": "true", "SLING_HOME_DIR": str(folder), "SLING_RETRIES": "0"},
    )


def pgcopydb(job, folder, peers):
    """Like work: it creates the tables and copies their rows, with no keys or indexes."""
    is_postgres = all(url.startswith("postgres") for url in (job.source, job.warehouse))
    if not is_postgres or job.cursor or job.is_view:
        return None
    tables = "".join(f"public.{name}\n" for name in job.tables)
    (folder / "filters.ini").write_text(f"[include-only-table]\n{tables}")
    named = " ".join(f"-t public.{name}" for name in job.tables)
    create = f'pg_dump --section=pre-data {named} "$PGCOPYDB_SOURCE_PGURI"'
    create += ' | psql -qX -v ON_ERROR_STOP=1 "$PGCOPYDB_TARGET_PGURI"'
    empty = f'psql -qX -c "truncate {", ".join(job.tables)}" "$PGCOPYDB_TARGET_PGURI"'
    copy = "pgcopydb copy table-data --dir work --restart --filters filters.ini"
    script = f"{empty if (folder / 'work').exists() else create} && {copy}"
    return Command(
        ["bash", "-o", "pipefail", "-c", script],
        {"PGCOPYDB_SOURCE_PGURI": job.source, "PGCOPYDB_TARGET_PGURI": job.warehouse},
    )


TOOLS = {
    "freshline": freshline,
    "dlt": dlt,
    "dlt-adbc": dlt_adbc,
    "dlt-arrow": dlt_arrow,
    "sling": sling,
    "pgcopydb": pgcopydb,
    "client": client,
}
USUAL_TOOLS = list(TOOLS)
TOOLS["unmonitored"] = functools.partial(freshline, monitor="off")
TOOLS["one-connection"] = functools.partial(freshline, parallel=1)
