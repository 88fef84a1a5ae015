"""A blocking connection to MySQL. The driver is asynchronous, so it runs in a thread of its own."""

import asyncio
import contextlib
import math
import queue
import threading
from collections.abc import Coroutine, Generator, Iterable, Iterator
from concurrent.futures import Future
from datetime import datetime
from typing import Any, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from asyncmy.cursors import SSCursor
from asyncmy.errors import Error

from freshline.caching import cached
from freshline.config.urls import DatabaseUrl
from freshline.databases.database import Access
from freshline.databases.mysql import driver, faults, login
from freshline.databases.mysql.dialect import MySqlDialect
from freshline.databases.mysql.types import python_value
from freshline.databases.session import BATCH_BYTES
from freshline.deadline import Deadline
from freshline.errors import FreshlineError

T = TypeVar("T")
RawRow = tuple[bytes | None, ...]

UTC = "+00:00"
_DAY = 86_400
# Each of these, left to the server's default, can change or hide values, or end a long load.
_SETTINGS = {
    "sql_select_limit": 2**64 - 1,
    "sql_big_selects": 1,
    "sql_safe_updates": 0,
    "sql_auto_is_null": 0,
    "sql_notes": 1,
    "sql_quote_show_create": 1,
    "group_concat_max_len": 2**30,
    "completion_type": 0,
    "lc_messages": "'en_US'",
    "wait_timeout": _DAY,
    "net_read_timeout": _DAY,
    "net_write_timeout": _DAY,
}
_EXACT_MODES = ("STRICT_ALL_TABLES", "NO_ENGINE_SUBSTITUTION", "NO_AUTO_VALUE_ON_ZERO")
# These stay as the server has them, since users write their SQL to suit.
_SYNTAX_MODES = {
    *("ANSI_QUOTES", "PIPES_AS_CONCAT", "NO_BACKSLASH_ESCAPES", "IGNORE_SPACE"),
    *("HIGH_NOT_PRECEDENCE", "NO_UNSIGNED_SUBTRACTION", "REAL_AS_FLOAT"),
}
# The server cuts a long group_concat short, and makes a long string NULL, with only a warning.
_CUT_SHORT = (1260, 1301)
_KEY_SETTINGS = (
    "sql_require_primary_key",
    "sql_generate_invisible_primary_key",
    "innodb_force_primary_key",
)
_MD5_OF_NOTHING = "d41d8cd98f00b204e9800998ecf8427e"
_FIRST_ROWS, _MOST_ROWS = 16, 30_000


class Notice(NamedTuple):
    level: str
    code: int
    text: str


class Connection:
    def __init__(self, url: DatabaseUrl, access: Access, deadline: Deadline) -> None:
        self.url, self.access = url, access
        self.is_mariadb = False
        self._packet_limit = 2**30
        self.answers: dict[str, list[tuple[Any, ...]]] = {}
        """From `prefetch`. Each is given once, and none after a write."""
        arguments = login.arguments(url, access) | {
            "connect_timeout": min(20, max(2, deadline.remaining))
        }
        self._loop = asyncio.SelectorEventLoop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="mysql", daemon=True)
        self._thread.start()
        self._running: Future[Any] | None = None
        self._driver: Any = None
        try:
            try:
                self._submit(self._connect(arguments)).result()
            except Error as error:
                raise faults.refusal(error, url, access) from None
            self._configure()
        except BaseException:
            self._disconnect()
            raise

    async def _connect(self, arguments: dict[str, Any]) -> None:
        patience = arguments["connect_timeout"] + 1
        try:
            self._driver = await asyncio.wait_for(driver.connect(**arguments), patience)
        except TimeoutError:
            raise Error(2003, "the server did not answer in time") from None
        await driver.allow_scripts(self._driver, False)

    def _configure(self) -> None:
        (version, self.id, modes, zone, *variables), *_ = self.fetch(
            "select version(), connection_id(), @@sql_mode, @@time_zone, @@local_infile,"
            " @@lower_case_table_names, @@max_allowed_packet limit 1"
        )
        self.local_infile, self.folds_table_names, self._packet_limit = variables
        self.is_mariadb = "MariaDB" in version
        self.modes = _SYNTAX_MODES.intersection(modes.split(","))
        wait = max(1, math.ceil(self.access.lock_timeout))
        settings = _SETTINGS | {
            "sql_mode": f"'{','.join([*_EXACT_MODES, *self.modes])}'",
            "lock_wait_timeout": wait,
            "innodb_lock_wait_timeout": wait,
        }
        if self.is_mariadb:
            # This is MySQL's default, which only an administrator may set there.
            settings["max_error_count"] = 1024
        assigned = ", ".join(f"{name} = {value}" for name, value in settings.items())
        self.execute(f"set names utf8mb4, {assigned}")
        self.dialect = MySqlDialect(is_mariadb=self.is_mariadb, has_md5=self._has_md5())
        self.zone = self._enter_zone(self.access.zone) if self.access.zone else str(zone)
        """The time zone of users' SQL, which is the session's outside a load."""

    def _enter_zone(self, name: str) -> str:
        """A server knows no zone by name until someone fills its time zone tables."""
        offset = f"{datetime.now(ZoneInfo(name)):%z}"
        for zone in (name, f"{offset[:3]}:{offset[3:]}"):
            with faults.suppressed(faults.UNKNOWN_ZONE):
                self.set_zone(zone)
                return zone
        raise FreshlineError(
            f"{self.product} ({self.access.label}) does not know the time zone {name}.",
            remedy="Fill the server's time zone tables with mysql_tzinfo_to_sql.",
        )

    def set_zone(self, zone: str, *other_settings: str) -> None:
        self.execute("set " + ", ".join([f"time_zone = '{self.escaped(zone)}'", *other_settings]))

    @property
    def product(self) -> str:
        return "MariaDB" if self.is_mariadb else "MySQL"

    def _has_md5(self) -> bool:
        """MySQL has none from 9.6 on, unless it is installed, and in FIPS mode gives zeros."""
        with contextlib.suppress(faults.Refused):
            return self.fetch("select md5('')") == [(_MD5_OF_NOTHING,)]
        return False

    @cached
    def wants_primary_keys(self) -> bool:
        """Whether the server refuses a table without one, or makes one up."""
        settings = self.fetch(f"show variables where variable_name in {_KEY_SETTINGS}")
        return any(value == "ON" for _, value in settings)

    @property
    def is_busy(self) -> bool:
        return bool(self._running and not self._running.done())

    def escaped(self, text: str) -> str:
        """Text as it is written between quotes, under this session's sql_mode."""
        if "NO_BACKSLASH_ESCAPES" not in self.modes:
            text = text.replace("\\", "\\\\")
        return text.replace("'", "''")

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        self._running = running = asyncio.run_coroutine_threadsafe(work, self._loop)
        return running

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            raise faults.translation(error, self.product, self.access) from error

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        with self._translated():
            return self._submit(work).result()

    def result(self, sql: str) -> Any:
        """The driver's whole result, with its values as bytes."""
        # The server would hang up, which looks like a retryable error.
        if (size := len(sql.encode(errors="replace")) + 1) >= self._packet_limit:
            raise FreshlineError(
                f"A statement of {size:,} bytes is too long for {self.product} "
                f"({self.access.label}), which takes {self._packet_limit:,}.",
                remedy="Raise the server's max_allowed_packet.",
            )
        self._run(self._driver.query(sql))
        result = driver.result(self._driver)
        if result.warning_count:
            self._refuse_if_cut_short()
        return result

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self.answers.pop(sql) if sql in self.answers else _decoded(self.result(sql))

    def execute(self, sql: str) -> int:
        self.answers.clear()
        return int(self.result(sql).affected_rows)

    def prefetch(self, queries: Iterable[str]) -> None:
        """Ask in one round trip what is about to be fetched. None may hold a user's SQL."""

        async def collect(asked: list[str]) -> None:
            await self._driver.query(_block(asked))
            for query in asked:
                self.answers[query] = _decoded(driver.result(self._driver))
                await self._driver.next_result()

        new = [query for query in dict.fromkeys(queries) if query not in self.answers]
        if self.is_mariadb and new and len(_block(new).encode()) < self._packet_limit // 2:
            # One that is refused says why when it is fetched.
            with contextlib.suppress(faults.Refused):
                self._run(collect(new))

    def execute_all(self, *statements: str) -> None:
        """In one round trip, where the server can. None may hold a user's SQL."""
        for sql in [_block(statements)] if self.is_mariadb else statements:
            self.execute(sql)

    def execute_script(self, sql: str) -> None:
        async def run() -> None:
            await driver.allow_scripts(self._driver, True)
            try:
                await self._driver.query(sql)
                while driver.result(self._driver).has_next:
                    await self._driver.next_result()
            except RuntimeError:
                raise FreshlineError(
                    "The server asked for a file on this machine, which freshline never sends.",
                    remedy="In place of LOAD DATA LOCAL, load the file as a table with `file`.",
                ) from None

        self._run(run())

    def notices(self) -> list[Notice]:
        """The warnings of the latest statement."""
        self._run(self._driver.query("show warnings"))
        return [Notice(*row) for row in _decoded(driver.result(self._driver))]

    def _refuse_if_cut_short(self) -> None:
        for notice in self.notices():
            if notice.code in _CUT_SHORT:
                raise FreshlineError(
                    f"{self.product} ({self.access.label}) cut a value short: {notice.text}.",
                    remedy="Raise the server's max_allowed_packet.",
                )

    def load_data(self, sql: str, data: memoryview) -> tuple[int, int]:
        """The rows written, and the count of warnings."""
        counts: tuple[int, int] = self._run(driver.load_data(self._driver, sql, data))
        return counts

    @property
    def fields(self) -> list[Any]:
        """Those of the latest result."""
        return list(driver.result(self._driver).fields or ())

    def stream(self, sql: str) -> Generator[list[RawRow]]:
        """A query's rows as bytes, in lists of which the first is empty and `fields` describes."""
        ready: queue.Queue[list[RawRow] | None] = queue.Queue(2)

        async def produce() -> int:
            try:
                cursor = self._driver.cursor(SSCursor)
                await cursor.execute(sql)
                ready.put([])
                wanted = _FIRST_ROWS
                while rows := await _next_rows(cursor, wanted):
                    # Blocking the loop is what stops the driver from buffering the whole result.
                    ready.put(rows)
                    wanted = min(len(rows) * 8, _MOST_ROWS)
                return int(driver.result(self._driver).warning_count)
            finally:
                ready.put(None)

        producer, finished = self._submit(produce()), False
        try:
            while (rows := ready.get()) is not None:
                yield rows
            finished = True
        finally:
            if not finished:
                # The connection is kept if it can be, since other tables may share its snapshot.
                if not self._kill("query"):
                    self.interrupt()
                while ready.get() is not None:
                    pass
        with self._translated():
            if producer.result():
                self._refuse_if_cut_short()

    def interrupt(self) -> None:
        """From any thread, end the connection and whatever the server is doing for it."""
        # A server goes on with a statement, holding its locks, though its client has gone.
        self._kill("connection")
        self._loop.call_soon_threadsafe(driver.abort, self._driver)

    def _kill(self, what: str) -> bool:
        with contextlib.suppress(FreshlineError):
            other = Connection(self.url, self.access, Deadline(3))
            with contextlib.closing(other):
                other.execute(f"kill {what} {self.id}")
                return True
        return False

    def close(self) -> None:
        if self._loop.is_closed():
            return
        if self.is_busy:
            self.interrupt()
        self._disconnect()

    def _disconnect(self) -> None:
        async def part() -> None:
            if self._driver:
                with contextlib.suppress(Error, OSError):
                    await asyncio.wait_for(self._driver.ensure_closed(), 1)
                driver.abort(self._driver)
                await asyncio.sleep(0)

        self._submit(part()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def _block(statements: Iterable[str]) -> str:
    """Several statements as one, which only MariaDB has.

    So a text still cannot hold more than one, and a semicolon in a user's SQL stays an error.
    """
    return f"begin not atomic {'; '.join(statements)}; end"


async def _next_rows(cursor: Any, most: int) -> list[RawRow]:
    """Up to `most` rows, and fewer if they are long, as judged by one in every few."""
    rows: list[RawRow] = []
    size, step = 0, 1
    while size < BATCH_BYTES // 2 and len(rows) < most:
        if not (more := await cursor.fetchmany(step)):
            break
        rows += more
        width = sum(len(value) + 40 for value in more[-1] if value) + 60
        size += width * len(more)
        step = max(1, min(step * 4, 2**17 // width))
    return rows


def _decoded(result: Any) -> list[tuple[Any, ...]]:
    return [tuple(map(python_value, row, result.fields)) for row in result.rows or ()]
