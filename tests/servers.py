"""Throwaway database servers on loopback.

These variables name programs to test against in place of the installed ones:

    FRESHLINE_TEST_INITDB     another PostgreSQL's initdb
    FRESHLINE_TEST_MYSQLD     MySQL's mysqld, which then stands in for MariaDB
    FRESHLINE_TEST_PGBOUNCER  a PgBouncer, through which every load then reaches PostgreSQL
"""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path
from urllib.parse import unquote, urlsplit

MYSQLD = os.environ.get("FRESHLINE_TEST_MYSQLD")
PGBOUNCER = os.environ.get("FRESHLINE_TEST_PGBOUNCER")
_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])


class MissingProgram(Exception):
    pass


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def unprivileged():
    """Arguments for subprocess that drop root, which database servers refuse to run as."""
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        return {"user": "nobody", "group": "nogroup", "extra_groups": []}
    return {}


def server_folder(prefix):
    folder = Path(tempfile.mkdtemp(prefix=prefix))
    if owner := unprivileged():
        shutil.chown(folder, owner["user"], owner["group"])
    return folder


class PostgresServer:
    """Its superuser `postgres` needs no password; every other role does."""

    def __init__(self, settings=("fsync=off", "max_connections=200")):
        packaged = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        # Under Wine, that path leads to Linux's programs.
        installed = packaged[-1] if packaged and os.name != "nt" else shutil.which("initdb")
        initdb = os.environ.get("FRESHLINE_TEST_INITDB") or installed
        if not initdb:
            raise MissingProgram("PostgreSQL's initdb is not installed")
        self.programs = Path(initdb).resolve().parent
        self.folder = server_folder("freshline-postgres-")
        self.data = self.folder / "data"
        self.port = free_port()
        self._call("initdb", "-U", "postgres", "-E", "UTF8", "--locale=C", "-N", "-A", "trust")
        (self.data / "pg_hba.conf").write_text(
            "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        own = (f"port={self.port}", "listen_addresses='127.0.0.1'", "unix_socket_directories=''")
        # The default only from version 14 on.
        own += ("password_encryption='scram-sha-256'",)
        with (self.data / "postgresql.conf").open("a") as conf:
            conf.write("\n".join((*own, *settings, "")))
        self.start()

    def _call(self, program, *arguments):
        subprocess.run(
            [self.programs / program, "-D", self.data, *arguments],
            check=True,
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            **unprivileged(),
        )

    def start(self):
        self._call("pg_ctl", "-w", "-l", self.folder / "log", "start")

    def stop(self):
        self._call("pg_ctl", "-w", "-m", "immediate", "stop")

    def skip_to_transaction(self, number):
        """As after that many transactions. It must be a multiple of 2**20."""
        self._call("pg_ctl", "-w", "stop")
        self._call("pg_resetwal", "-x", str(number))
        self.start()

    def remove(self):
        if (self.data / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of a new, empty database."""
        import psycopg

        name = f"test_{uuid.uuid4().hex[:12]}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"create database {name}")
        return self.url(name)


class PgBouncer:
    """A pooler in transaction mode, with the logins of the server behind it."""

    def __init__(self, server, settings=("server_round_robin=1", "min_pool_size=3")):
        program = PGBOUNCER or shutil.which("pgbouncer", path=_PATH)
        if not program:
            raise MissingProgram("pgbouncer is not installed")
        self.server, self.port = server, free_port()
        self.folder = server_folder("freshline-pgbouncer-")
        shutil.copy(server.data / "pg_hba.conf", self.folder / "hba")
        (self.folder / "hba").chmod(0o644)
        (self.folder / "users").write_text('"postgres" ""\n')
        lines = (
            *("[databases]", f"* = host=127.0.0.1 port={server.port} auth_user=postgres"),
            *("[pgbouncer]", "listen_addr=127.0.0.1", f"listen_port={self.port}"),
            *("unix_socket_dir=", "auth_type=hba", "auth_hba_file=hba", "auth_file=users"),
            *("logfile=log", "pool_mode=transaction", "autodb_idle_timeout=5", *settings, ""),
        )
        (self.folder / "ini").write_text("\n".join(lines))
        self.process = subprocess.Popen([program, "-q", "ini"], cwd=self.folder, **unprivileged())
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.05)
        raise RuntimeError((self.folder / "log").read_text(errors="replace"))

    def through(self, url):
        return url.replace(f":{self.server.port}/", f":{self.port}/")

    def remove(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class MariaDbServer:
    """Its `root` needs no password. `settings` are the server's options, without their dashes."""

    FAST = (
        "innodb-flush-log-at-trx-commit=0",
        "innodb-doublewrite=0",
        "innodb-file-per-table=0",
        "innodb-stats-persistent=0",
        "debug-no-sync",
    )

    def __init__(self, settings=FAST):
        self.program = shutil.which("mariadbd", path=_PATH)
        installer = shutil.which("mariadb-install-db", path=_PATH)
        if not (self.program and installer):
            raise MissingProgram("MariaDB's mariadbd is not installed")
        self.folder = server_folder("freshline-mariadb-")
        self.data = self.folder / "data"
        self.port = free_port()
        self.settings = settings
        self.process = None
        options = [f"--datadir={self.data}"]
        if os.name != "nt":
            options = ["--no-defaults", *options, "--skip-test-db", "--debug-no-sync"]
            options.append("--auth-root-authentication-method=normal")
        subprocess.run(
            [installer, *options],
            check=True,
            cwd=self.folder,
            capture_output=True,
            **unprivileged(),
        )
        self.start()

    def start(self):
        own = (
            f"datadir={self.data}",
            f"tmpdir={self.folder}",
            f"log-error={self.folder / 'log'}",
            f"socket={self.folder / 'socket'}",
            f"port={self.port}",
            "bind-address=127.0.0.1",
            "skip-name-resolve",
            "character-set-server=utf8mb4",
        )
        self.process = subprocess.Popen(
            [self.program, "--no-defaults", *(f"--{option}" for option in (*own, *self.settings))],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            **unprivileged(),
        )
        import pymysql

        while self.process.poll() is None:
            try:
                self.connect().close()
                return
            except pymysql.OperationalError:
                time.sleep(0.05)
        raise RuntimeError((self.folder / "log").read_text(errors="replace"))

    def stop(self):
        """As a crash would."""
        self.process.kill()
        self.process.wait()

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def connect(self, database=None, **options):
        """A PyMySQL connection, which shares no code with freshline's driver."""
        import pymysql

        login = {"host": "127.0.0.1", "port": self.port, "user": "root", "database": database}
        return pymysql.connect(**login, autocommit=True, ssl_disabled=True, **options)

    def url(self, database="mysql"):
        return f"mariadb://root@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        with self.connect() as connection:
            connection.query(f"create database {name}")
        return self.url(name)


class MySqlServer(MariaDbServer):
    """MySQL itself, with its own defaults: TLS on, and LOAD DATA LOCAL off."""

    FAST = (
        *("innodb-flush-log-at-trx-commit=0", "innodb-doublewrite=0", "sync-binlog=0"),
        *("innodb-stats-persistent=0", "innodb-flush-method=nosync"),
    )

    def __init__(self, settings=FAST):
        self.program = MYSQLD
        self.folder = server_folder("freshline-mysql-")
        self.data = self.folder / "data"
        self.port = free_port()
        (self.folder / "init.sql").write_text(
            "create user if not exists root@'127.0.0.1';\n"
            "grant all on *.* to root@'127.0.0.1' with grant option;\n"
        )
        base = f"basedir={Path(MYSQLD).parents[1]}"
        subprocess.run(
            [MYSQLD, "--no-defaults", "--initialize-insecure", f"--{base}", f"-h{self.data}"],
            check=True,
            cwd=self.folder,
            capture_output=True,
            **unprivileged(),
        )
        own = (base, f"init-file={self.folder / 'init.sql'}", "secure-file-priv=NULL")
        self.settings = (*own, "loose-mysqlx=OFF", "cte-max-recursion-depth=1000000000", *settings)
        self.start()


def lent_or_new(server_type):
    """Under Wine, the server of this kind that tests/wine.py has started outside it."""
    if not (place := os.environ.get(f"FRESHLINE_TEST_LENT_{server_type.__name__.upper()}")):
        return server_type()

    class Lent(server_type):
        def __init__(self):
            port, folder = place.split(" ", 1)
            self.port, self.folder = int(port), Path(folder)

        def remove(self):
            pass

    return Lent()


class GivenSqlServer:
    """The throwaway server that FRESHLINE_TEST_MSSQL_URL names. Its login can create databases."""

    URL = os.environ.get("FRESHLINE_TEST_MSSQL_URL", "")

    def connect(self, database="master"):
        import mssql_python

        mssql_python.pooling(enabled=False)
        url = urlsplit(self.URL)
        return mssql_python.connect(
            server=f"{url.hostname},{url.port or 1433}",
            database=database,
            uid=unquote(url.username),
            pwd=unquote(url.password),
            trustservercertificate="yes",
            autocommit=True,
        )

    def run(self, *statements):
        connection = self.connect()
        for statement in statements:
            connection.execute(statement)
        connection.close()

    def new_database(self):
        """The URL and name of a new, empty database, set up as the manual recommends."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        self.run(
            f"create database {name}",
            f"alter database {name} set allow_snapshot_isolation on",
            f"alter database {name} set read_committed_snapshot on",
        )
        return urlsplit(self.URL)._replace(path=f"/{name}").geturl(), name

    def drop(self, name):
        self.run(
            f"alter database {name} set single_user with rollback immediate",
            f"drop database {name}",
        )
