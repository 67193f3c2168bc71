"""The part of a SPDY 3.1 client that exec and attach need. Their servers use no flow control, so there is none."""

import asyncio
import struct
import zlib
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import count

_HEAD = struct.Struct(">II")  # A stream's number or a control frame's type; 8 bits of flags and 24 of length.
_CONTROL = 1 << 31
_VERSION = 3 << 16
_SYN_STREAM, _PING = 1, 6
_FIN = 1 << 24
_LONGEST = 2**24 - 1


class Session:
    """One SPDY connection. What is sent after the server has gone is dropped: `received` tells of the end."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._streams = count(1, 2)  # A client's numbers are odd.
        self._pings = count(1, 2)
        # All headers are one zlib stream. It names no dictionary, so the server does without SPDY's.
        self._headers = zlib.compressobj(wbits=9, memLevel=1)

    async def open(self, name: str, value: str) -> int:
        """Open a stream with one header."""
        stream = next(self._streams)
        block = struct.pack(">I", 1) + b"".join(struct.pack(">I", len(each)) + each.encode() for each in (name, value))
        packed = self._headers.compress(block) + self._headers.flush(zlib.Z_SYNC_FLUSH)
        await self._write(_CONTROL | _VERSION | _SYN_STREAM, struct.pack(">I6x", stream) + packed)
        return stream

    async def send(self, stream: int, data: bytes) -> None:
        for start in range(0, len(data), _LONGEST):
            await self._write(stream, data[start : start + _LONGEST])

    async def end(self, stream: int) -> None:
        await self._write(stream, b"", _FIN)

    async def ping(self) -> None:
        await self._write(_CONTROL | _VERSION | _PING, struct.pack(">I", next(self._pings)))

    async def received(self) -> AsyncIterator[tuple[int, bytes]]:
        """Yield data with the number of its stream, until the connection ends."""
        with suppress(OSError, EOFError):
            while True:
                kind, length = _HEAD.unpack(await self._reader.readexactly(_HEAD.size))
                data = await self._reader.readexactly(length & _LONGEST)
                if data and not kind & _CONTROL:
                    yield kind, data

    async def _write(self, kind: int, data: bytes, flags: int = 0) -> None:
        if not self._writer.is_closing():
            with suppress(OSError):
                self._writer.write(_HEAD.pack(kind, flags | len(data)) + data)
                await self._writer.drain()
