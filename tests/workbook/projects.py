"""A project that loads a SQLite table and refreshes a workbook from it, through the real runner."""

import contextlib
import json
import sqlite3

from freshline import Project


class Shop:
    def __init__(self, folder):
        self.folder = folder
        self.file = folder / "freshline.yaml"
        self.settings = {
            "retry_delay": "0.01s",
            "sources": {"shop": "sqlite:///shop.db"},
            "services": {},
            "tables": {"sales": {"from": "shop.sales"}, "costs": {"from": "shop.costs"}},
            "actions": {"book": {"excel": {"path": "kpi.xlsx", "tables": {"Sales": "sales"}}}},
        }
        self.excel = self.settings["actions"]["book"]["excel"]
        for table in ("sales", "costs"):
            self.execute(f"create table {table} (item text, amount integer)")
            self.execute(f"insert into {table} values ('pen', 5), ('ink', 7)")

    def execute(self, sql):
        with contextlib.closing(sqlite3.connect(self.folder / "shop.db")) as source, source:
            source.execute(sql)

    def sell(self, item="pad", amount=9):
        self.execute(f"insert into sales values ('{item}', {amount})")

    def project(self):
        self.file.write_text(json.dumps(self.settings), "utf-8")
        return Project(self.file)

    def run(self, *names, step="book", **options):
        """One step's result. Its lines are left in `log`."""
        with self.project() as project:
            run = project.run(*names, **options)
            self.log = "\n".join(line.message for line in project.log(run.id)[1])
        return next(result for result in run.steps if result.name == step)

    def plan(self, step="book"):
        with self.project() as project:
            return next(planned for planned in project.plan() if planned.name == step)

    def versions(self):
        return sorted((self.folder / ".freshline" / "workbooks" / "book").glob("*"))
