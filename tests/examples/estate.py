"""The servers around an example: two PostgreSQL, one MariaDB, SMTP with TLS, and a fake Tableau."""

import contextlib
import os
import sys
from pathlib import Path
from unittest import mock

import psycopg

from tests.servers import MariaDbServer, PostgresServer
from tests.services import fake_tableau, smtp_server
from tests.services.fake_tableau import FakeTableau
from tests.services.smtp_server import PrivateAuthority, SmtpServer

PASSWORD = "p@ss/w:rd&%20?"
ROLES = ("reader", "etl", "finance_batch")
# The usual test settings would lose the last second's commits in a crash.
_KEEPS_COMMITS = (*MariaDbServer.FAST, "innodb-flush-log-at-trx-commit=2")


def connect(server, database="postgres"):
    return psycopg.connect(server.url(database), autocommit=True)


def host(server):
    return f"127.0.0.1:{server.port}"


class Estate:
    def __init__(self, folder, exits):
        def own(server):
            exits.callback(server.remove)
            return server

        self.first, self.second = own(PostgresServer()), own(PostgresServer())
        self.mariadb = own(MariaDbServer(_KEEPS_COMMITS))
        self.stopped = set()
        for server in (self.first, self.second):
            with connect(server) as connection:
                for role in ROLES:
                    connection.execute(f"create role {role} login password '{PASSWORD}'")
        authority = PrivateAuthority(folder)
        with_python = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        variables = {"SSL_CERT_FILE": str(authority.file), "PATH": with_python}
        exits.enter_context(mock.patch.dict(os.environ, variables))
        self.smtp = exits.enter_context(SmtpServer(authority.server_context()))
        self.tableau = exits.enter_context(FakeTableau())
        self.tableau.minute = 0.02

    @property
    def variables(self):
        """What every example's .env may say about the services."""
        return {
            "SMTP_HOST": "127.0.0.1",
            "SMTP_PORT": self.smtp.service["port"],
            "SMTP_USER": smtp_server.USER,
            "SMTP_PASSWORD": smtp_server.PASSWORD,
            "TABLEAU_URL": self.tableau.url,
            "TABLEAU_SITE": fake_tableau.SITE,
            "TABLEAU_TOKEN_NAME": fake_tableau.TOKEN_NAME,
            "TABLEAU_TOKEN": fake_tableau.TOKEN,
            "TABLEAU_CACHE_WAIT": self.tableau.service["cache_wait"],
        }

    def new_database(self, server, name, owner="postgres"):
        if server is self.mariadb:
            with server.connect() as connection:
                connection.query(f"create or replace database {name}")
                connection.query(f"grant all on {name}.* to {owner} identified by '{PASSWORD}'")
            return
        with connect(server) as connection:
            connection.execute(f"drop database if exists {name} with (force)")
            connection.execute(f"create database {name} owner {owner}")

    @contextlib.contextmanager
    def down(self, server):
        """Crash a database server, and start it again after the block."""
        server.stop()
        self.stopped.add(server)
        try:
            yield
        finally:
            server.start()
            self.stopped.remove(server)


@contextlib.contextmanager
def open_estate(folder):
    with contextlib.ExitStack() as exits:
        yield Estate(folder, exits)
