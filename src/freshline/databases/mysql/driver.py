"""What asyncmy does not offer in public. Only this module reaches inside it."""

import struct
from typing import Any

import asyncmy.connection
from asyncmy.constants import CLIENT, COMMAND
from asyncmy.protocol import OKPacketWrapper

_PACKET_BYTES = 2**16


class Driver(asyncmy.connection.Connection):  # type: ignore[misc]
    """Its `local_infile` stays off, so no request of a server ever makes it open a file."""

    def __init__(self, *, tls_is_optional: bool, **arguments: Any) -> None:
        super().__init__(client_flag=CLIENT.LOCAL_FILES | CLIENT.FOUND_ROWS, **arguments)
        self._client_flag &= ~CLIENT.MULTI_STATEMENTS
        self._tls_is_optional = tls_is_optional

    async def _get_server_information(self) -> None:
        await super()._get_server_information()
        if self._client_flag & CLIENT.SSL and not self.server_capabilities & CLIENT.SSL:
            if not self._tls_is_optional:
                raise asyncmy.errors.OperationalError(2026, "the server does not offer TLS")
            self._ssl_context = None
            self._client_flag &= ~CLIENT.SSL

    @property
    def result(self) -> Any:
        """The latest statement's fields, rows and count of warnings."""
        return self._result

    async def allow_scripts(self) -> None:
        await self._execute_command(COMMAND.COM_SET_OPTION, struct.pack("<H", 0))
        await self.read_packet()

    async def load_data(self, sql: str, data: memoryview) -> tuple[int, int]:
        """Answer LOAD DATA LOCAL with `data`, whatever file it names. Gives rows and warnings."""
        await self._execute_command(COMMAND.COM_QUERY, sql)
        answer = await self.read_packet()
        if answer.is_load_local_packet():
            for start in range(0, len(data), _PACKET_BYTES):
                self.write_packet(bytes(data[start : start + _PACKET_BYTES]))
                await self._proto.drain()
            self.write_packet(b"")
            answer = await self.read_packet()
        done = OKPacketWrapper(answer)
        return done.affected_rows, done.warning_count

    def abort(self) -> None:
        """Disconnect at once, though there be data yet to send."""
        if self._transport:
            self._transport.abort()
        self.close()
