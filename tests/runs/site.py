"""A small project on a SQLite source, for tests of runs and of the command line."""

import contextlib
import email
import email.policy
import json
import os
import sqlite3
import subprocess
import sys
import textwrap
import time
from datetime import UTC, datetime, timedelta

from freshline import Project
from tests.support import IS_WINE

SALES = "sales: {from: shop.sales, cursor: id}"
OUTBOX = "services: {post: {type: outbox, path: outbox}}"


def python(code, *arguments):
    """The `command:` setting that runs Python code."""
    return "command: " + json.dumps([sys.executable, "-S", "-c", code, *arguments])


def noting(name, then=""):
    """A command that adds its name to done.txt, and fails while NAME.broken exists."""
    return python(
        f"import os, time\nassert not os.path.exists('{name}.broken'), 'broken'\n"
        f"open('done.txt', 'a').write('{name}\\n')\n{then}"
    )


def mailing(*queries):
    """The action `mail`, which shows the queries' rows."""
    settings = {"to": "a@example.org", "subject": "Sales", "tables": [{"sql": q} for q in queries]}
    return f"mail: {json.dumps({'email': settings})}"


def until_exists(file):
    return f"while not os.path.exists('{file}'): time.sleep(0.02)"


def eventually(condition):
    # An emulated process takes some ten seconds to start.
    give_up = time.monotonic() + (120 if IS_WINE else 30)
    while not (value := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return value


def outcomes(run):
    return {step.name: step.outcome for step in run.steps}


class Site:
    def __init__(self, folder, state=None):
        self.folder = folder
        self.path = folder / "freshline.yaml"
        self.state = state
        self.warehouse = None
        self.ahead = timedelta()
        self.projects = []
        self.sql("create table sales (id integer primary key, amount int)")
        self.sql("create table branch as select 1 id")
        self.add_sales(100)

    def sql(self, statement):
        with contextlib.closing(sqlite3.connect(self.folder / "shop.db")) as shop, shop:
            shop.execute(statement)

    def add_sales(self, rows):
        self.sql(
            f"with n(i) as (select 1 union all select i + 1 from n where i < {rows}) "
            "insert into sales (amount) select i from n"
        )

    def configure(self, tables=(SALES,), actions=(), jobs=(), top="", retry_delay="0.01s"):
        text = f"retry_delay: {retry_delay}\n{textwrap.dedent(top)}\n"
        if "sources:" not in top:
            text += "sources: {shop: 'sqlite:///shop.db'}\n"
        if self.warehouse:
            text += f"warehouse: {self.warehouse}\n"
        if self.state:
            text += f"state: {self.state}\n"
        for section, entries in (("tables", tables), ("actions", actions), ("jobs", jobs)):
            text += f"{section}:\n" + "".join(f"  {entry}\n" for entry in entries)
        self.path.write_text(text, encoding="utf-8")
        return self.project()

    def project(self):
        self.projects.append(Project(self.path, clock=lambda: datetime.now(UTC) + self.ahead))
        return self.projects[-1]

    def close(self):
        for project in self.projects:
            project.close()

    def done(self):
        path = self.folder / "done.txt"
        return path.read_text().split() if path.exists() else []

    def mails(self):
        """The text of each mail in the outbox, oldest first."""
        paths = sorted(self.folder.glob("outbox/*.eml"), key=lambda path: path.stat().st_mtime_ns)
        parsed = (
            email.message_from_bytes(p.read_bytes(), policy=email.policy.default) for p in paths
        )
        return [message.get_body(["plain"]).get_content() for message in parsed]

    def start(self, *arguments, **variables):
        return subprocess.Popen(
            [sys.executable, "-m", "freshline", *arguments],
            cwd=self.folder,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def cli(self, *arguments, status=0, **variables):
        """What the command printed: standard output and then standard error."""
        process = self.start(*arguments, **variables)
        out, errors = process.communicate()
        assert process.returncode == status, out + errors
        assert "Traceback" not in errors
        return out + errors

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options))
