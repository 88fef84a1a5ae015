"""Throwaway database servers on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path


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
        initdb = packaged[-1] if packaged else shutil.which("initdb")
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
