"""Warehouses as plug-ins. Tests install a copy.

`Autocommit` never begins a transaction. DuckDB runs its SQL, a statement at a time, and a table is
a view that one statement points at a new copy.
"""

import re
import threading
from collections import defaultdict

from freshline import plugins
from freshline.databases.duckdb.file import shared_file
from freshline.databases.duckdb.session import DuckDbSession
from freshline.warehouse.sql import SqlWarehouse

# A DuckDB file admits one writing process, so only threads need keeping apart.
LOCKS = defaultdict(threading.Lock)


class Session(DuckDbSession, plugins.SwappingSession):
    lock = None

    def fetch(self, sql):
        assert not re.search(r"(^|;)\s*(begin|commit)\b", sql, re.I), sql
        return super().fetch(sql)

    def begin_snapshot(self, reads=()):
        pass

    def begin_locked(self, name, holder, deadline):
        while not LOCKS[name].acquire(timeout=0.1):
            deadline.check()
        self.lock = LOCKS[name]

    def commit(self):
        lock, self.lock = self.lock, None
        if lock:
            lock.release()

    def close(self):
        self.commit()
        super().close()

    def locate(self, name):
        if not self.mark(name):
            return super().locate(name)
        sql = self.qualified(name)
        return plugins.StoredTable(self.resolve(name), sql, self.describe(sql))

    def row_address(self, table):
        """Unlike DuckDB's own tables, these views have none."""
        return ""

    def copy_table(self, table, copy):
        self.fetch(f"create table {self.qualified(copy)} as from {self.qualified(table)}")

    def swap(self, table, copy, mark):
        old, new = (copy._replace(name=f"rows_{each}") for each in (self.mark(table), mark))
        self.fetch(f"alter table {self.qualified(copy)} rename to {new.name}")
        self.fetch(f"create or replace view {self.qualified(table)} as from {self.qualified(new)}")
        self.fetch(f"drop table if exists {self.qualified(old)}")

    def mark(self, table):
        schema, name = map(self.dialect.text, self.resolve(table))
        found = self.fetch(
            "select regexp_extract(sql, 'rows_([0-9a-f]{32})', 1) from duckdb_views()"
            f" where schema_name = {schema} and view_name = {name}"
        )
        return found[0][0] if found else ""


class Autocommit(plugins.Database):
    dialect = Session.dialect
    single_process = True

    def __init__(self, url, access):
        super().__init__(url, access)
        self.file = shared_file(url.options["file"])

    def is_absent(self):
        return not self.file.path.exists()

    def connect(self, deadline, *, write):
        return Session(self.file.cursor(self.access, deadline, write=write), self.access, self.file)


class Bare(plugins.Warehouse):
    """No more than `Warehouse` demands, so any use of the SQL form's other methods would fail."""

    dialect = Session.dialect

    def __init__(self, config):
        super().__init__(config)
        access = plugins.Access("the warehouse", 10, config.folder)
        self._inner = SqlWarehouse(config, Autocommit(config.warehouse.url, access))
        self._inner.execute("select 1", plugins.Deadline())

    def target(self, table, deadline, holder):
        return self._inner.target(table, deadline, holder)

    def records(self, deadline=None):
        return self._inner.records(deadline)

    def query(self, sql, deadline):
        return self._inner.query(sql, deadline)

    def execute(self, sql, deadline):
        self._inner.execute(sql, deadline)
