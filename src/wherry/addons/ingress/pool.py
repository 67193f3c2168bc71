"""Connections to endpoints, kept for a moment between requests."""

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary

from wherry.addons.ingress.endpoints import Address
from wherry.wire.http import Connection

_CONNECT_SECONDS = 3
# A connection is reused for so long after it was made. A NetworkPolicy binds only new ones, and servers rarely close
# an idle one sooner.
_REUSE_SECONDS = 2
_MOST_IDLE = 64  # For each endpoint.

Source = Callable[[str], str]  # From an endpoint's IP, the address to connect from. Empty for any.


async def connect(address: Address, source: str) -> Connection:
    async with asyncio.timeout(_CONNECT_SECONDS):
        return await asyncio.open_connection(*address, local_addr=(source, 0) if source else None)


def _is_quiet(connection: Connection) -> bool:
    """Tell whether a connection is open, with nothing to read.

    What has come unasked must not pass for the next client's reply. A stream has no public way to tell.
    """
    reader, writer = connection
    return not (reader._buffer or reader.at_eof() or writer.is_closing())  # type: ignore[attr-defined]


class ConnectionPool:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._expiries: WeakKeyDictionary[asyncio.StreamWriter, float] = WeakKeyDictionary()
        self._idle: dict[Address, dict[Connection, asyncio.TimerHandle]] = {}

    async def connect(self, address: Address) -> Connection:
        reader, writer = await connect(address, self._source(address[0]))
        self._expiries[writer] = asyncio.get_running_loop().time() + _REUSE_SECONDS
        return reader, writer

    def keep(self, address: Address, connection: Connection) -> None:
        loop = asyncio.get_running_loop()
        seconds_left = self._expiries[connection[1]] - loop.time()
        if seconds_left <= 0 or len(self._idle.get(address, ())) >= _MOST_IDLE:
            connection[1].close()
        else:
            timer = loop.call_later(seconds_left, self._drop, address, connection)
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
