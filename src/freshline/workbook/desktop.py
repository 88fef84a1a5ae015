"""Refreshing connections in desktop Excel, on Windows. It has only ever run against a stand-in."""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from freshline.deadline import Deadline
from freshline.errors import FreshlineError, import_extra
from freshline.secrets import redact
from freshline.workbook.book import Book
from freshline.workbook.model import connections
from freshline.workbook.package import Package

_MACROS_OFF = 3
_SHEET_DATA = 1
# One setting of a connection string; the group is set if it is part of a login.
_LOGIN = re.compile(
    r"""\s*(?:(User ID|UID|Password|PWD|Integrated Security|Trusted_Connection)|[^=;]+)\s*="""
    r"""(?:"(?:[^"]|"")*"|\{(?:[^}]|\}\})*\}|[^;])*;?""",
    re.IGNORECASE,
)
# By Excel's type of connection: its settings, and its words for a user and a password.
_KINDS = {1: ("OLEDBConnection", "User ID", "Password"), 2: ("ODBCConnection", "UID", "PWD")}


@dataclass(frozen=True)
class Login:
    user: str
    password: str = field(repr=False)


def require_excel() -> None:
    if sys.platform != "win32":
        raise FreshlineError(
            "engine: excel needs Windows with desktop Excel, and this machine is not Windows.",
            remedy="Run this action on such a machine; `worker:` sends it to one.",
        )
    import_extra("win32com.client", "excel")


@contextlib.contextmanager
def _excel(deadline: Deadline) -> Iterator[Any]:
    """An Excel of our own, which is ended by its process id if the step is stopped."""
    com, client, process = (
        import_extra(name, "excel") for name in ("pythoncom", "win32com.client", "win32process")
    )
    com.CoInitialize()
    try:
        excel = client.DispatchEx("Excel.Application")
        process_id = process.GetWindowThreadProcessId(excel.Hwnd)[1]
        with deadline.interrupting(lambda: os.kill(process_id, signal.SIGTERM)):
            try:
                excel.DisplayAlerts = excel.EnableEvents = False
                excel.AutomationSecurity = _MACROS_OFF
                yield excel
            finally:
                excel.Quit()
    except com.com_error as error:
        raise FreshlineError(
            redact(f"Excel reported an error: {error}"),
            remedy="Open the workbook in Excel under this account, and refresh it there.",
        ) from None
    finally:
        com.CoUninitialize()


def refresh(path: Path, logins: Mapping[str, Login | None], deadline: Deadline) -> None:
    """Refresh these connections of a private copy, and then its pivots and formulas."""
    with _excel(deadline) as excel:
        workbook = excel.Workbooks.Open(str(path.absolute()), UpdateLinks=0)
        for name, login in logins.items():
            connection = workbook.Connections(name)
            with _prepared(connection, login):
                # Only a query table's own refresh reports a failure.
                tables = [cells.ListObject for cells in connection.Ranges if cells.ListObject]
                if tables and not connection.InModel:
                    for table in tables:
                        table.QueryTable.Refresh(False)
                else:
                    connection.Refresh()
                excel.CalculateUntilAsyncQueriesDone()
        for cache in workbook.PivotCaches():
            # Refreshing a pivot on outside data would run a connection that was not chosen.
            if cache.SourceType == _SHEET_DATA:
                cache.Refresh()
        excel.CalculateUntilAsyncQueriesDone()
        workbook.Save()
        workbook.Close(False)
    _require_no_password(path, [login.password for login in logins.values() if login], deadline)


@contextlib.contextmanager
def _prepared(connection: Any, login: Login | None) -> Iterator[None]:
    """Make a connection run in the foreground and with `login`, and then put it back."""
    attribute, user_key, password_key = _KINDS.get(connection.Type, ("", "", ""))
    settings = getattr(connection, attribute) if attribute else None
    changes: dict[str, object] = {}
    if settings and settings.BackgroundQuery:
        changes["BackgroundQuery"] = False
    if login:
        if not settings or "Microsoft.Mashup" in settings.Connection:
            raise FreshlineError(
                f"'{connection.Name}' is not OLE DB or ODBC, so it cannot be given a login.",
                remedy="List it without a source. Power Query uses this Windows account's logins.",
            )
        quote = _odbc_value if user_key == "UID" else _ole_db_value
        kept = _LOGIN.sub(lambda pair: "" if pair[1] else pair[0], settings.Connection).rstrip(";")
        changes["Connection"] = (
            f"{kept};{user_key}={quote(login.user)};{password_key}={quote(login.password)}"
        )
    before = {name: getattr(settings, name) for name in changes}
    try:
        for name, value in changes.items():
            setattr(settings, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(settings, name, value)


def _odbc_value(text: str) -> str:
    return "{" + text.replace("}", "}}") + "}"


def _ole_db_value(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _require_no_password(path: Path, passwords: list[str], deadline: Deadline) -> None:
    """Look where Excel saves connections, in case it did not take the old text back."""
    with Package(path, deadline) as package:
        texts = [text for c in connections(Book(package)) for text in c.xpath(".//@connection")]
    for password in filter(None, passwords):
        spellings = (password, _odbc_value(password), _ole_db_value(password))
        setting = f"(?i:Password|PWD)\\s*=\\s*['\"{{]?(?:{'|'.join(map(re.escape, spellings))})"
        if any(re.search(setting, text) for text in texts):
            raise FreshlineError(
                "Excel kept a password in the workbook.",
                remedy="In the connection's properties, turn off Save password.",
            )
