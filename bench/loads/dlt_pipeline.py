"""One dlt load on its fastest settings. Runs in the peers' environment; the job is JSON in argv."""

import json
import sys
from pathlib import Path

import dlt


def from_database(job):
    import sqlalchemy
    from dlt.sources.sql_database import sql_table

    url = job["source"].replace("mariadb:", "mysql+pymysql:")
    url = url.replace("postgresql:", "postgresql+psycopg2:")
    engine = sqlalchemy.create_engine(url)
    for table in job["tables"]:
        yield sql_table(
            credentials=engine,
            table=table,
            backend="connectorx",
            backend_kwargs={"conn": job["source"].replace("mariadb://", "mysql://")},
            incremental=dlt.sources.incremental(job["cursor"]) if job["cursor"] else None,
        )


def from_file(job):
    def batches():
        if job["source"].endswith(".parquet"):
            import pyarrow.parquet

            # dlt does not take the string views that the generator's files declare.
            file = pyarrow.parquet.ParquetFile(job["source"])
            plain = pyarrow.schema(
                field.with_type(pyarrow.string()) if field.type == pyarrow.string_view() else field
                for field in file.schema_arrow
            )
            yield from (batch.cast(plain) for batch in file.iter_batches(250_000))
        else:
            import pyarrow.csv

            reading = pyarrow.csv.ReadOptions(block_size=2**25)
            parsing = pyarrow.csv.ParseOptions(newlines_in_values=job["has_line_breaks"])
            folder, _, name = job["source"].rpartition("/")
            for path in sorted(Path(folder).glob(name)):
                yield from pyarrow.csv.open_csv(path, reading, parsing)

    yield dlt.resource(batches, name=job["tables"][0])


def from_service(job):
    from dlt.sources.rest_api import rest_api_resources

    endpoint = {"path": job["source"], "data_selector": "data"}
    paginator = {"type": "json_link", "next_url_path": "next"}
    return rest_api_resources(
        {
            "client": {"base_url": job["source"], "paginator": paginator},
            "resources": [{"name": job["tables"][0], "endpoint": endpoint}],
        }
    )


def from_arrow_odbc(job):
    """Not a part of dlt, but the fastest reader that its user could write. It checks no value."""
    import arrow_odbc

    select = f"select * from {job['tables'][0]}"
    batches = arrow_odbc.connect(job["source"]).read_arrow_batches(select)
    yield dlt.resource(iter(batches), name=job["tables"][0])


def from_pyodbc(job):
    import sqlalchemy
    from dlt.sources.sql_database import sql_table

    url = sqlalchemy.URL.create("mysql+pyodbc", query={"odbc_connect": job["source"]})
    yield sql_table(sqlalchemy.create_engine(url), job["tables"][0], backend="pyarrow")


def from_json_lines(job):
    from dlt.sources.filesystem import filesystem, read_jsonl

    folder, _, name = job["source"].rpartition("/")
    yield (filesystem(folder, file_glob=name) | read_jsonl(10_000)).with_name(job["tables"][0])


def from_arrow_json(job):
    import pyarrow.json

    batches = pyarrow.json.open_json(job["source"], pyarrow.json.ReadOptions(block_size=2**25))
    yield dlt.resource(iter(batches), name=job["tables"][0])


def _bucket(job):
    import s3fs

    (login,) = job["services"].values()
    return s3fs.S3FileSystem(
        endpoint_url=login["endpoint"], key=login["access_key"], secret=login["secret_key"]
    )


def from_s3(job):
    """The faster of dlt's two readers of CSV."""
    from dlt.sources.filesystem import filesystem, read_csv_duckdb

    folder, _, name = job["source"].rpartition("/")
    files = filesystem(folder, credentials=_bucket(job), file_glob=name)
    yield (files | read_csv_duckdb(250_000, use_pyarrow=True)).with_name(job["tables"][0])


def from_arrow_s3(job):
    import pyarrow.csv

    batches = pyarrow.csv.open_csv(
        _bucket(job).open(job["source"]), pyarrow.csv.ReadOptions(block_size=2**25)
    )
    yield dlt.resource(iter(batches), name=job["tables"][0])


READERS = {
    "rest": from_service,
    "arrow-odbc": from_arrow_odbc,
    "pyodbc": from_pyodbc,
    "jsonl": from_json_lines,
    "arrow-jsonl": from_arrow_json,
    "s3": from_s3,
    "arrow-s3": from_arrow_s3,
}


def main():
    job = json.loads(sys.argv[1])
    if job["warehouse"].startswith("duckdb"):
        destination = dlt.destinations.duckdb(job["warehouse"].removeprefix("duckdb:///"))
        dataset, file_format = "main", "parquet"
    else:
        destination = dlt.destinations.postgres(
            job["warehouse"].replace("postgres@", "postgres:x@")
        )
        dataset, file_format = "public", job["postgres_format"]
    pipeline = dlt.pipeline("bench", "pipelines", destination=destination, dataset_name=dataset)
    usual = from_database if "://" in job["source"] else from_file
    resources = READERS.get(job["reader"], usual)(job)
    disposition = "append" if job["cursor"] else "replace"
    pipeline.run(list(resources), write_disposition=disposition, loader_file_format=file_format)


main()
