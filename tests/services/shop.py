"""A small real project, whose actions the tests of services vary."""

import contextlib
import email
import json
import os
import sqlite3
import subprocess
import sys
from datetime import date
from email import policy

from freshline import Project

OAK = "Oak, Elm & Ash"
MAIL = {"to": "boss@example.org", "subject": "KPIs"}


class Shop:
    """Loads the tables `sales` and `branch` from SQLite into `warehouse`."""

    def __init__(self, folder):
        self.folder = folder
        self.file = folder / "freshline.yaml"
        self.warehouse = "duckdb:///warehouse.duckdb"
        self.execute("create table sales (id integer, Branch text, day date, amount real)")
        self.execute("create table branch (name text)")
        self.execute("insert into branch values ('East'), (?)", OAK)
        self.sell("East", 1200.5, "2027-01-04")
        self.sell(OAK, 34.25, "2027-01-05")

    def execute(self, sql, *values):
        with contextlib.closing(sqlite3.connect(self.folder / "shop.db")) as source, source:
            return source.execute(sql, values).fetchall()

    def sell(self, branch="East", amount=10.0, day="2027-01-06"):
        sql = "insert into sales select count(*) + 1, ?, ?, ? from sales"
        self.execute(sql, branch, day, amount)

    def sales(self):
        """The rows that a dashboard on the warehouse would read."""
        return [
            {"Branch": branch, "Day": date.fromisoformat(day), "Amount": amount}
            for _, branch, day, amount in self.execute("select * from sales")
        ]

    def configure(self, actions, **services):
        settings = {
            "timezone": "America/Chicago",
            "warehouse": self.warehouse,
            "retry_delay": "0.01s",
            "timeout": "2m",
            "sources": {"shop": "sqlite:///shop.db"},
            "services": {"mail": {"type": "outbox"}} | services,
            "tables": {"sales": {"from": "shop.sales"}, "branch": {"from": "shop.branch"}},
            "actions": actions,
        }
        self.file.write_text(json.dumps(settings, indent=1, default=str))

    def run(self, *names, **options):
        with Project(self.file) as project:
            return project.run(*names, **options)

    def run_well(self, *names, **options):
        run = self.run(*names, **options)
        assert run.exit_status == 0, [step.text for step in run.steps]
        return run

    def failure(self, name):
        """The text of a step that must fail with no mail written."""
        step = self.run().step(name)
        assert (step.outcome, self.mails()) == ("failed", []), step.text
        return step.text

    def plan(self, name):
        with Project(self.file) as project:
            return project.plan(name)[0]

    def crash_at(self, point, *arguments):
        command = [sys.executable, "-m", "freshline", "run", *arguments]
        environment = os.environ | {"FRESHLINE_DIE_AT": point}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True)
        assert done.returncode == 137, done

    def state(self):
        """Every byte of the state database."""
        files = self.folder.glob(".freshline/state.db*")
        return b"".join(file.read_bytes() for file in files if file.is_file())

    def mails(self):
        files = sorted(self.folder.glob("outbox/*.eml"), key=lambda file: file.stat().st_mtime_ns)
        return [
            email.message_from_bytes(file.read_bytes(), policy=policy.default) for file in files
        ]


def files_in(mail):
    return {
        part.get_filename(): part.get_payload(decode=True)
        for part in mail.walk()
        if part.get_filename()
    }


def body_of(mail, kind="plain"):
    return mail.get_body([kind]).get_content().replace("\r\n", "\n")
