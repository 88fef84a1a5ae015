"""What asyncmy has no public call for. Only this module reaches inside it, and changes nothing.

It uses `_result`, `_execute_command` and `_transport`, which is why the version is pinned.
"""

import struct
from typing import Any

import asyncmy
from asyncmy.constants import CLIENT, COMMAND
from asyncmy.errors import Error
from asyncmy.protocol import OKPacketWrapper

_PACKET_BYTES = 2**16
_NO_TLS = 2026


async def connect(*, tls_is_optional: bool, **arguments: Any) -> Any:
    """Its `local_infile` stays off, so no request of a server ever makes it open a file."""
    driver = asyncmy.Connection(client_flag=CLIENT.LOCAL_FILES | CLIENT.FOUND_ROWS, **arguments)
    try:
        await driver.connect()
    except Error:
        # asyncmy begins TLS whatever the server's greeting says.
        offers_tls = getattr(driver, "server_capabilities", CLIENT.SSL) & CLIENT.SSL
        if offers_tls or not arguments["ssl"]:
            raise
        if not tls_is_optional:
            raise Error(_NO_TLS, "the server does not offer TLS") from None
        return await connect(tls_is_optional=True, **arguments | {"ssl": None})
    return driver


def result(driver: Any) -> Any:
    """The latest statement's fields, rows and count of warnings.

    A cursor's `description` does not tell text from bytes, or signed numbers from unsigned.
    """
    return driver._result


async def allow_scripts(driver: Any, allowed: bool) -> None:
    """Whether one text may hold several statements, which asyncmy allows at first."""
    await driver._execute_command(COMMAND.COM_SET_OPTION, struct.pack("<H", not allowed))
    await driver.read_packet()


async def load_data(driver: Any, sql: str, data: memoryview) -> tuple[int, int]:
    """Answer LOAD DATA LOCAL with `data`, whatever file it names. Gives rows and warnings.

    asyncmy's own way needs the rows in a file, and four times as much of the processor.
    """
    await driver._execute_command(COMMAND.COM_QUERY, sql)
    answer = await driver.read_packet()
    if answer.is_load_local_packet():
        for start in range(0, len(data), _PACKET_BYTES):
            driver.write_packet(bytes(data[start : start + _PACKET_BYTES]))
        driver.write_packet(b"")
        answer = await driver.read_packet()
    done = OKPacketWrapper(answer)
    return done.affected_rows, done.warning_count


def abort(driver: Any) -> None:
    """Disconnect at once. `close` would first wait to send what the server is not taking."""
    if driver._transport:
        driver._transport.abort()
    driver.close()
