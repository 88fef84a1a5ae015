"""Connecting to PostgreSQL, and telling its retryable errors from its final ones."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.sql import Literal

from freshline.config.urls import DatabaseUrl
from freshline.databases.database import Access, TooManyConnections, lock_not_released
from freshline.databases.postgres.pooling import is_pooled
from freshline.deadline import Deadline
from freshline.errors import FreshlineError, RetryableError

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
# As VACUUM does, and a procedure that commits.
_NEEDS_NO_TRANSACTION = ("25001", "2D000")
# Lost connections, conflicts with other transactions, restarts, and too many connections.
_RETRYABLE = ("08", "40001", "40P01", "57P01", "57P02", "57P03", "57P05", "25P03", "53300")
# libpq gives no code for a failed connection, only the server's text.
_RETRYABLE_REFUSALS = ("starting up", "shutting down", "recovery", "too many", "slots", "accepting")


class Connection:
    """Its settings last for one transaction each time.

    Behind a pooler, the next transaction may be on another of the server's connections, and this
    one may then serve another program.

    The server may be far away. So a statement whose result is not needed, such as BEGIN, waits
    here and travels in one message with the next.
    """

    def __init__(self, url: DatabaseUrl, access: Access, deadline: Deadline) -> None:
        self.access = access
        self._waiting: list[str] = []
        self.last = ""
        """The statement that was sent last."""
        self.closing = ""
        """A statement that ends each message, within a transaction."""
        options = dict(url.options)
        # How the user's own SQL is understood.
        self._context = {"TimeZone": access.zone} if access.zone else {}
        if schema := options.pop("schema", None):
            self._context["search_path"] = schema
        self._settings = {
            **_EXACT,
            **self._context,
            "row_security": options.pop("row_security", "off"),
            "lock_timeout": f"{max(1, round(access.lock_timeout * 1000))}ms",
            # Compiling a long condition on ranges takes longer than running it.
            "jit": "off",
        }
        login = {"host": url.host, "port": url.port, "dbname": url.database, "user": url.user}
        arguments: dict[str, Any] = {
            **_DRIVER_DEFAULTS,
            "connect_timeout": round(min(20, max(2, deadline.remaining))),
            **{key: value for key, value in (login | {"password": url.password}).items() if value},
            **options,
            "client_encoding": "UTF8",
        }
        try:
            self.driver = psycopg.connect(autocommit=True, prepare_threshold=None, **arguments)
        except psycopg.Error as error:
            raise _refusal(error, url, access) from None

    def _set(self, scope: str) -> str:
        # Unlike set_config, SET does not fix the transaction's snapshot.
        return "".join(
            f"set {scope} {name} = {Literal(value).as_string()};"
            for name, value in self._settings.items()
        )

    @property
    def local_settings(self) -> str:
        """The statements that `begin` runs in each transaction."""
        return self._set("local")

    def begin(self, mode: str = "") -> None:
        self.later(f"begin {mode};{self.local_settings}")
        # The server reads all of a message before it runs any of it.
        if self.driver.info.parameter_status("standard_conforming_strings") != "on":
            self.flush()

    def later(self, sql: str) -> None:
        """Run a statement of the open transaction just before the next, which raises its error."""
        self._waiting.append(sql)

    def flush(self) -> None:
        if self._waiting:
            self.run_alone("")

    def commit(self) -> None:
        # Alone. The server would finish a longer message even after this process was killed.
        self.flush()
        self.run_alone("commit")

    def rollback(self) -> None:
        self._waiting.clear()
        self.closing = ""
        self.driver.rollback()

    @contextlib.contextmanager
    def using(self) -> Iterator[psycopg.Connection[Any]]:
        """The driver, within the open transaction."""
        self.flush()
        with translated(self.access):
            yield self.driver

    @contextlib.contextmanager
    def message(self, statements: Sequence[str]) -> Iterator[tuple[str, int]]:
        """The text that runs them within the open transaction, or else within one of their own.

        With it comes the place of the last one's result, counted from the end.
        """
        is_own = not self._waiting and self._is_idle
        if is_own:
            self.begin()
        closing = "commit" if is_own else self.closing
        try:
            with self._sending([*statements, closing] if closing else statements) as text:
                yield text, -2 if closing else -1
        except Exception:
            if is_own:
                with contextlib.suppress(psycopg.Error):
                    self.rollback()
            raise

    @property
    def _is_idle(self) -> bool:
        return self.driver.info.transaction_status == TransactionStatus.IDLE

    @contextlib.contextmanager
    def _sending(self, statements: Sequence[str]) -> Iterator[str]:
        waiting, self._waiting, self.last = self._waiting, [], statements[-1]
        try:
            with translated(self.access):
                # The line break ends a comment.
                yield "\n;".join([*waiting, *statements])
        except FreshlineError:
            # After a syntax error nothing of the message has run, not even its BEGIN.
            if self._is_idle:
                self._waiting = waiting
            raise

    def bound(self, sql: str, *values: object) -> str:
        """A statement with its values in place, as a message of several needs."""
        return psycopg.ClientCursor(self.driver).mogrify(sql, values) if values else sql

    def run(self, sql: str, *values: object) -> psycopg.Cursor[Any]:
        with self.message([self.bound(sql, *values)]) as (text, last):
            return self.driver.execute(text.encode()).set_result(last)

    def fetch_all(self, *queries: str) -> list[list[tuple[Any, ...]]]:
        """The rows of each query, for one round trip."""
        with self.message(queries) as (text, last):
            cursor = self.driver.execute(text.encode())
            places = range(last + 1 - len(queries), last + 1)
            return [cursor.set_result(place).fetchall() for place in places]

    def run_alone(self, sql: str) -> psycopg.Cursor[Any]:
        """With no transaction begun for it, and so perhaps without the settings."""
        with self._sending([sql]) as text:
            return self.driver.execute(text.encode())

    def run_script(self, sql: str) -> None:
        """A user's statements, which may begin and end transactions of their own."""
        with translated(self.access):
            pooled = is_pooled(self.driver)
        if pooled:
            self._run_pooled(sql)
        else:
            self.run_alone(self._set("session"))
            self.run_alone(sql)
        if self.driver.info.transaction_status == TransactionStatus.INTRANS:
            self.run_alone("commit")

    def _run_pooled(self, sql: str) -> None:
        settings = self._set("local")
        sql += "\n;"
        ends = _transaction_ends(sql)
        parts = (sql[start:end] for start, end in itertools.pairwise([0, *ends, len(sql)]))
        try:
            self.run_alone("".join(settings + part for part in parts))
        except FreshlineError as error:
            # Without a COMMIT in the script, nothing of it has been done.
            if ends or getattr(error.__cause__, "sqlstate", None) not in _NEEDS_NO_TRANSACTION:
                raise
            self._require_context(error)
            self.run_alone(sql)

    def _require_context(self, refusal: FreshlineError) -> None:
        shown = "select current_setting('TimeZone'), current_schema()"
        if self.run_alone(shown).fetchall() != self.run(shown).fetchall():
            statements = " ".join(
                f"alter role current_user set {name} = {Literal(value).as_string()};"
                for name, value in self._context.items()
            )
            raise FreshlineError(
                f"{refusal.message} Outside one, a connection pooler cannot keep the project's "
                "time zone and schema, so the script was not run.",
                remedy=f"Connect without the pooler, or make them the login's own: {statements}",
            )


def _transaction_ends(script: str) -> list[int]:
    """The place after each statement that ends a transaction, and with it the local settings."""
    import sqlglot

    try:
        tokens = sqlglot.tokenize(script, read="postgres")
    except sqlglot.errors.TokenError:
        # The server will refuse it too.
        return []
    ends, first = [], ""
    for token in tokens:
        if token.token_type is not sqlglot.TokenType.SEMICOLON:
            first = first or token.text.upper()
            continue
        if first in ("COMMIT", "END", "ROLLBACK", "ABORT"):
            ends.append(token.end + 1)
        first = ""
    return ends


def _refusal(error: psycopg.Error, url: DatabaseUrl, access: Access) -> FreshlineError:
    text = " ".join(str(error).split("Multiple connection attempts")[0].split())
    cause = text.rpartition("failed: ")[2].removeprefix("FATAL: ").rstrip(".")
    # Windows follows its words with their number, as in (0x0000274D/10061).
    cause = re.split(r" Is the server running| \(0x", cause)[0]
    who = f" as user {url.user}" if url.user else ""
    message = f"Could not connect to {access.label} at {url}{who}: {cause}."
    refused = "FATAL" in text or "password" in text or "certificate" in text
    if isinstance(error, psycopg.OperationalError) and (
        not refused or any(words in text for words in _RETRYABLE_REFUSALS)
    ):
        is_full = "too many" in text or "slots" in text
        return TooManyConnections(message) if is_full else RetryableError(message)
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
        return RetryableError(f"The connection to {access.label} was lost: {cause}")
    place = diagnosis.context if (diagnosis.context or "").startswith("COPY") else None
    details = (f"{cause}.", diagnosis.message_detail, diagnosis.message_hint, place)
    message = f"PostgreSQL ({access.label}) says: {' '.join(d[:500] for d in details if d)}"
    if code and code.startswith(_RETRYABLE):
        return RetryableError(message)
    if "row-level security" in cause:
        remedy = "To load only the rows that this login may see, add ?row_security=on to the URL."
        return FreshlineError(message, remedy=remedy)
    return FreshlineError(message)
