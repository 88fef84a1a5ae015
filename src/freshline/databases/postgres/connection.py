"""Connecting to PostgreSQL, and telling its passing faults from its final ones."""

import contextlib
from collections.abc import Iterator
from typing import Any

import psycopg

from freshline.config.urls import DatabaseUrl
from freshline.databases.database import Access, lock_not_released
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, PassingError

# Each of these, left to the server's default, can change or hide values without an error.
_EXACT = {
    "DateStyle": "ISO",
    "IntervalStyle": "postgres_verbose",
    "extra_float_digits": "3",
    "array_nulls": "on",
    "bytea_output": "hex",
    "standard_conforming_strings": "on",
}
_DRIVER_DEFAULTS = {
    "application_name": "freshline",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}
_LOCK_NOT_AVAILABLE = "55P03"
# Lost connections, conflicts with other transactions, restarts, and too many connections.
_PASSING = ("08", "40001", "40P01", "57P01", "57P02", "57P03", "57P05", "25P03", "53300")
# libpq gives no code for a failed connection, only the server's text.
_PASSING_REFUSALS = ("starting up", "shutting down", "recovery", "too many", "slots", "accepting")


def connect(url: DatabaseUrl, access: Access, deadline: Deadline) -> psycopg.Connection[Any]:
    options = dict(url.options)
    settings = _EXACT | {
        "row_security": options.pop("row_security", "off"),
        "lock_timeout": f"{max(1, round(access.lock_timeout * 1000))}ms",
        # Compiling a long condition on ranges takes longer than running it.
        "jit": "off",
    }
    if access.zone:
        settings["TimeZone"] = access.zone
    if schema := options.pop("schema", None):
        settings["search_path"] = '"' + schema.replace('"', '""') + '"'
    login = {"host": url.host, "port": url.port, "dbname": url.database, "user": url.user}
    arguments: dict[str, Any] = {
        **_DRIVER_DEFAULTS,
        "connect_timeout": round(min(20, max(2, deadline.remaining))),
        **{name: value for name, value in (login | {"password": url.password}).items() if value},
        **options,
        "client_encoding": "UTF8",
    }
    try:
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **arguments)
    except psycopg.Error as error:
        raise _refusal(error, url, access) from None
    with translated(access):
        connection.execute(
            "select set_config(name, value, false)"
            " from unnest(%s::text[], %s::text[]) s(name, value)"
            " where current_setting(name, true) is not null",
            [list(settings), list(settings.values())],
        )
    return connection


def _refusal(error: psycopg.Error, url: DatabaseUrl, access: Access) -> FreshlineError:
    text = " ".join(str(error).split("Multiple connection attempts")[0].split())
    cause = text.rpartition("failed: ")[2].removeprefix("FATAL: ").rstrip(".")
    cause = cause.partition(" Is the server running")[0]
    who = f" as user {url.user}" if url.user else ""
    message = f"Could not connect to {access.label} at {url}{who}: {cause}."
    refused = "FATAL" in text or "password" in text or "certificate" in text
    if isinstance(error, psycopg.OperationalError) and (
        not refused or any(words in text for words in _PASSING_REFUSALS)
    ):
        return PassingError(message)
    return FreshlineError(message, remedy="Check the database's URL and login.")


@contextlib.contextmanager
def translated(access: Access) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise _translation(error, access) from error


def _translation(error: psycopg.Error, access: Access) -> FreshlineError:
    code, diagnosis = error.sqlstate, error.diag
    cause = diagnosis.message_primary or " ".join(str(error).split())
    if code == _LOCK_NOT_AVAILABLE:
        return lock_not_released(access)
    if code is None and isinstance(error, psycopg.OperationalError):
        return PassingError(f"The connection to {access.label} was lost: {cause}")
    place = diagnosis.context if (diagnosis.context or "").startswith("COPY") else None
    details = (f"{cause}.", diagnosis.message_detail, diagnosis.message_hint, place)
    message = f"PostgreSQL ({access.label}) says: {' '.join(d[:500] for d in details if d)}"
    if code and code.startswith(_PASSING):
        return PassingError(message)
    if "row-level security" in cause:
        remedy = "To load only the rows that this login may see, add ?row_security=on to the URL."
        return FreshlineError(message, remedy=remedy)
    return FreshlineError(message)
