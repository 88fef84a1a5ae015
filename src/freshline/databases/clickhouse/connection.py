"""Statements over ClickHouse's HTTP interface, and their errors."""

import contextlib
import functools
import json
import logging
import re
import ssl
import uuid
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any, cast

import clickhouse_connect
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError
from clickhouse_connect.driver.httputil import check_env_proxy, get_pool_manager
from clickhouse_connect.driver.summary import QuerySummary

from freshline.config.urls import DatabaseUrl
from freshline.databases.database import Access
from freshline.databases.dialect import USERS_QUERY
from freshline.errors import FreshlineError, RetryableError, suggest

_OPTIONS = ("secure", "ca_cert")
_SETTINGS: dict[str, Any] = {
    # Each statement has taken effect when it returns, on every replica.
    "async_insert": 0,
    "alter_sync": 2,
    "mutations_sync": 2,
    "distributed_ddl_output_mode": "none",
    # A replicated table would drop a block of rows that it has seen before.
    "insert_deduplicate": 0,
    "deduplicate_insert": "disable",
    "deduplicate_insert_select": "disable",
    # Or a NULL would become 0 in a column that someone made without Nullable.
    "input_format_null_as_default": 0,
    "insert_null_as_default": 0,
    # A limit in the login's profile must fail a read, and not cut it short.
    **dict.fromkeys(
        ("read_overflow_mode", "result_overflow_mode", "timeout_overflow_mode"), "throw"
    ),
    "use_query_cache": 0,
    # A table's checksums travel in one statement, and its ranges in one condition.
    "max_query_size": 2**28,
    "max_ast_elements": 10**7,
    "max_expanded_ast_elements": 10**7,
    "max_partitions_per_insert_block": 0,
    "max_table_size_to_drop": 0,
    "max_partition_size_to_drop": 0,
    "output_format_arrow_fixed_string_as_fixed_byte_array": 0,
}
# Our own SQL is standard. A user's keeps the meaning that it has in any other client.
_STANDARD_SQL = {
    "prefer_column_name_to_alias": 1,
    "join_use_nulls": 1,
    "cast_keep_nullable": 1,
    "aggregate_functions_null_for_empty": 1,
}
_PASSING = {
    202: "TOO_MANY_SIMULTANEOUS_QUERIES",
    209: "SOCKET_TIMEOUT",
    210: "NETWORK_ERROR",
    242: "TABLE_IS_READ_ONLY",
    252: "TOO_MANY_PARTS",
    372: "SESSION_NOT_FOUND",
    373: "SESSION_IS_LOCKED",
    999: "KEEPER_EXCEPTION",
}
_LONGEST_SESSION_SECONDS = 3600

# It would print each error that it also raises.
logging.getLogger("clickhouse_connect").addHandler(logging.NullHandler())


class Refused(FreshlineError):
    def __init__(self, message: str, code: int | None) -> None:
        super().__init__(message)
        self.code = code


def _python_type(declared: str) -> type | None:
    number = re.match(r"(?:LowCardinality\()?(?:Nullable\()?U?(Int|Float|Decimal)[\d(]", declared)
    return {"Int": int, "Float": float, "Decimal": Decimal}[number[1]] if number else None


def address(url: DatabaseUrl) -> tuple[str, int]:
    """The scheme and the port of the HTTP interface."""
    secure = url.options.get("secure", str(url.port in (443, 8443))).lower()
    is_secure = secure not in ("false", "no", "0")
    return "https" if is_secure else "http", url.port or (8443 if is_secure else 8123)


@functools.cache
def _pool(ca_cert: str, host: str, port: int) -> Any:
    """From Python 3.13 on, the driver's own refuses authorities that lack optional extensions."""
    context, proxy = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), check_env_proxy("https", host, port)
    return get_pool_manager(ca_cert=ca_cert, https_proxy=proxy, ssl_context=context)


class Connection:
    def __init__(self, url: DatabaseUrl, access: Access) -> None:
        self.access, self.database = access, url.database or "default"
        for option in url.options.keys() - set(_OPTIONS):
            raise FreshlineError(
                f"'{option}' is not an option of {access.label}.{suggest(option, _OPTIONS)}"
            )
        (interface, port), self._place = address(url), url
        ca_cert = url.options.get("ca_cert") if interface == "https" else None
        with self.translated():
            self._client = clickhouse_connect.get_client(
                interface=interface,
                host=url.host,
                port=port,
                username=url.user or "default",
                password=url.password,
                database=self.database,
                pool_mgr=_pool(ca_cert, url.host, port) if ca_cert else None,
                client_name="freshline",
                compress=False,
                query_retries=0,
                # A step's own time limit ends a statement.
                send_receive_timeout=7 * 86_400,
                autogenerate_session_id=False,
                show_clickhouse_errors="scrub",
            )
        zone = {"session_timezone": access.zone} if access.zone else {}
        self._settings = self._allowed(_SETTINGS | zone)
        self._standard = self._allowed(_STANDARD_SQL)
        self._session: dict[str, Any] = {}
        self._query_id = ""

    def _allowed(self, settings: dict[str, Any]) -> dict[str, Any]:
        """A read-only login may change none, and an older server lacks some."""
        known = self._client.server_settings
        return {k: v for k, v in settings.items() if k in known and not known[k].readonly}

    @contextlib.contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except ClickHouseError as error:
            code, label = getattr(error, "code", None), self.access.label
            cause = " ".join(re.sub(r"(?s).*?DB::Exception: ", "", str(error), count=1).split())
            message = f"ClickHouse ({label}) says: {cause[:1500]}"
            if code is None and isinstance(error, OperationalError):
                raise RetryableError(
                    f"Could not reach {label} at {self._place}: {error.__cause__ or cause}",
                    remedy="The URL needs the port of ClickHouse's HTTP interface, such as 8123.",
                ) from error
            if code in _PASSING:
                raise RetryableError(message) from error
            raise Refused(message, code) from error

    def begin_session(self) -> None:
        """From now on temporary tables last, and a statement that reaches another server fails."""
        self._session = {
            "session_id": uuid.uuid4().hex,
            "session_timeout": _LONGEST_SESSION_SECONDS,
        }
        self.fetch("select 1")
        self._session["session_check"] = 1

    def end_session(self) -> None:
        self._session = {}

    def _settings_for(self, sql: str) -> dict[str, Any]:
        self._query_id = f"freshline-{uuid.uuid4().hex}"
        standard = {} if USERS_QUERY in sql else self._standard
        return self._settings | standard | self._session | {"query_id": self._query_id}

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        settings = self._settings_for(sql) | {"wait_end_of_query": 1}
        with self.translated():
            text = self._client.raw_query(sql, settings=settings, fmt="JSONCompact")
        # A number may or may not come in quotes, and a decimal must not pass through a float.
        answer = json.loads(text, parse_float=str)
        types = [_python_type(column["type"]) for column in answer["meta"]]
        return [
            tuple(of(v) if of and v is not None else v for v, of in zip(row, types, strict=True))
            for row in answer["data"]
        ]

    def execute(self, sql: str, data: bytes | None = None) -> int:
        """Gives the number of rows written."""
        settings = self._settings_for(sql) | {"wait_end_of_query": 1}
        with self.translated():
            answer = self._client.command(sql, data=data, settings=settings)
        return answer.written_rows if isinstance(answer, QuerySummary) else 0

    def execute_aside(self, sql: str) -> None:
        """From any thread, whatever else is running."""
        with self.translated():
            self._client.command(sql, settings=dict(self._settings))

    def arrow_stream(self, sql: str) -> IO[bytes]:
        with self.translated():
            stream = self._client.raw_stream(
                sql, settings=self._settings_for(sql), fmt="ArrowStream"
            )
        return cast(IO[bytes], stream)

    def interrupt(self) -> None:
        self.execute_aside(f"kill query where query_id = '{self._query_id}' async")

    def close(self) -> None:
        self._client.close()
