"""Databases that tests fill and inspect through plain drivers, apart from freshline's own code."""

import contextlib
import sqlite3

import duckdb
import psycopg


class Db:
    """Statements are PostgreSQL's, within what every database here understands."""

    engine = ""
    url = ""

    def connect(self):
        raise NotImplementedError

    def run(self, *statements):
        with contextlib.closing(self.connect()) as connection:
            for statement in statements:
                connection.execute(statement)

    def rows(self, sql):
        with contextlib.closing(self.connect()) as connection:
            return [tuple(row) for row in connection.execute(sql).fetchall()]

    def column(self, sql):
        return [row[0] for row in self.rows(sql)]

    def value(self, sql):
        return self.rows(sql)[0][0]

    def insert(self, table, rows):
        if values := ", ".join(f"({', '.join(map(self.literal, row))})" for row in rows):
            self.run(f"insert into {table} values {values}")

    def literal(self, value):
        if value is None or isinstance(value, int):
            return "null" if value is None else str(value)
        return "'" + str(value).replace("'", "''") + "'"

    def tables(self):
        return set(
            self.column(
                "select table_name from information_schema.tables"
                " where table_schema not in ('pg_catalog', 'information_schema')"
            )
        )

    def types(self, table):
        return dict(
            self.rows(
                "select column_name, lower(data_type) from information_schema.columns"
                f" where table_name = {self.literal(table)} order by ordinal_position"
            )
        )


class Postgres(Db):
    engine = "postgres"

    def __init__(self, server):
        self.server = server
        self.url = server.new_database()

    def connect(self):
        return psycopg.connect(self.url, autocommit=True, options="-c timezone=UTC")

    def remove(self):
        with psycopg.connect(self.server.url(), autocommit=True) as connection:
            connection.execute(f"drop database {self.url.rpartition('/')[2]} with (force)")


class DuckDb(Db):
    engine = "duckdb"

    def __init__(self, path):
        self.path = path
        self.url = f"duckdb:///{path.as_posix()}"

    def connect(self):
        connection = duckdb.connect(self.path)
        connection.execute("set TimeZone = 'UTC'")
        return connection


class Sqlite(Db):
    engine = "sqlite"

    def __init__(self, path):
        self.path = path
        self.url = f"sqlite:///{path.as_posix()}"

    def connect(self):
        connection = sqlite3.connect(self.path, isolation_level=None)
        connection.execute("pragma synchronous = off")
        return connection


def new_database(engine, request, folder, name):
    """An empty database that lasts as long as the test."""
    if engine in ("sqlite", "duckdb"):
        return {"sqlite": Sqlite, "duckdb": DuckDb}[engine](folder / f"{name}.{engine}")
    database = {"postgres": Postgres}[engine](request.getfixturevalue(engine))
    request.addfinalizer(database.remove)
    return database
