"""What the databases alone take over the work of a load, driven by their own clients.

They are told the types, check nothing, and round what does not fit.
"""

import shlex
import sys
from urllib.parse import urlsplit

import psycopg

from bench.loads.workloads import LINEITEM_COLUMNS

_COLUMNS = """
    select string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' order by attnum)
    from pg_attribute where attrelid = %s::regclass and attnum > 0
"""


def load(job, *, is_first):
    """A shell command that creates or empties the job's one table, and fills it."""
    (table,), is_postgres = job.tables, job.warehouse.startswith("postgres")
    columns, feed, form = _origin(job, table, is_postgres)
    prepare = f"create table {table} ({columns})" if is_first else f"delete from {table}"
    if not is_postgres:
        file = "/dev/stdin" if feed else job.source
        sql = f"begin; {prepare}; copy {table} from '{file}' ({form}); commit"
        path = job.warehouse.removeprefix("duckdb:///")
        program = f"import duckdb; duckdb.connect({path!r}).execute({sql!r}).close()"
        return feed + shlex.join([sys.executable, "-c", program])
    fill = f"copy {table} from stdin ({form}, freeze {is_first})"
    vacuum = [] if is_first else [f"vacuum (analyze, truncate false) {table}"]
    feed = feed or f"< {shlex.quote(job.source)} "
    return feed + _psql(job.warehouse, "begin", prepare, fill, "commit", *vacuum)


def _origin(job, table, is_postgres):
    """The columns, the start of a pipe unless the rows are in a file, and COPY's options."""
    sniffing = "" if is_postgres else ", auto_detect false"
    if job.source.startswith("postgres"):
        with psycopg.connect(job.source) as source:
            (columns,) = source.execute(_COLUMNS, [table]).fetchone()
        form = "format binary" if is_postgres else "format csv"
        feed = _psql(job.source, f"copy (table {table}) to stdout ({form})")
        return columns, f"{feed} | ", form + sniffing
    if job.source.startswith("mariadb"):
        url = urlsplit(job.source)
        login = ["-h", url.hostname, "-P", str(url.port), "-u", url.username, url.path[1:]]
        feed = shlex.join(["mariadb", "--no-defaults", *login, "-qBNe", f"select * from {table}"])
        return LINEITEM_COLUMNS, f"{feed} | ", f"format csv, delimiter '\t'{sniffing}"
    kind = job.source.rpartition(".")[2]
    forms = {"csv": f"format csv, header{sniffing}", "jsonl": "format json"}
    return LINEITEM_COLUMNS, "", forms.get(kind, f"format {kind}")


def _psql(url, *statements):
    commands = [word for statement in statements for word in ("-c", statement)]
    return shlex.join(["psql", "-qX", "-v", "ON_ERROR_STOP=1", url, *commands])


def scan(job):
    """The least that finds edits and deletes: start the drivers, and look at each row once."""
    (table,) = job.tables
    mark = "hashtext(t::text)" if job.is_view else "hashtid(ctid)"
    drivers = "psycopg, duckdb, pyarrow" if job.warehouse.startswith("duckdb") else "psycopg"
    select = f"select count(*), sum({mark}) from {table} t"
    return [
        sys.executable,
        "-c",
        f"import {drivers}; psycopg.connect({job.source!r}).execute({select!r})",
    ]
