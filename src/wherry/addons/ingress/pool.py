"""Connections to endpoints, kept for a moment between requests."""

import asyncio

from wherry.addons.ingress.endpoints import Address
from wherry.wire.http import Connection

_CONNECT_SECONDS = 3
_IDLE_SECONDS = 4  # Less than most servers allow, so that it is rarely they who close.
_MOST_IDLE = 64  # For each endpoint.


async def connect(address: Address) -> Connection:
    async with asyncio.timeout(_CONNECT_SECONDS):
        return await asyncio.open_connection(*address)


def _is_quiet(connection: Connection) -> bool:
    """What has come unasked must not pass for the next client's reply. A stream has no public way to tell."""
    reader, writer = connection
    return not (reader._buffer or reader.at_eof() or writer.is_closing())  # type: ignore[attr-defined]


class Pool:
    def __init__(self) -> None:
        self._idle: dict[Address, dict[Connection, asyncio.TimerHandle]] = {}

    def keep(self, address: Address, connection: Connection) -> None:
        if len(self._idle.get(address, ())) >= _MOST_IDLE:
            connection[1].close()
        else:
            timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._drop, address, connection)
            self._idle.setdefault(address, {})[connection] = timer

    def take(self, address: Address) -> Connection | None:
        while address in self._idle:
            if _is_quiet(connection := next(reversed(self._idle[address]))):
                self._remove(address, connection)
                return connection
            self._drop(address, connection)
        return None

    def close(self) -> None:
        for address, connections in list(self._idle.items()):
            for connection in list(connections):
                self._drop(address, connection)

    def _remove(self, address: Address, connection: Connection) -> None:
        self._idle[address].pop(connection).cancel()
        if not self._idle[address]:
            del self._idle[address]

    def _drop(self, address: Address, connection: Connection) -> None:
        self._remove(address, connection)
        connection[1].close()
