"""The part of SPDY 3.1 that exec, attach and port forwarding need. They use no flow control, so there is none."""

import asyncio
import struct
import zlib
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from itertools import count
from typing import NamedTuple

_HEAD = struct.Struct(">II")  # A stream's number or a control frame's type; 8 bits of flags and 24 of length.
_NUMBER = struct.Struct(">I")
_CONTROL = 1 << 31 | 3 << 16  # With the version.
_SYN_STREAM, _SYN_REPLY, _RST_STREAM, _PING = (_CONTROL | number for number in (1, 2, 3, 6))
_FIN = 1 << 24
_LONGEST = 2**24 - 1
_LONGEST_HEADERS = 2**16
_BEFORE_HEADERS = 10  # The bytes of a SYN_STREAM that give its stream, an associated one and a priority.

# The specification's zlib dictionary: these words, each after its length, and then the text.
_WORDS = (
    "options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-ranges,age,allow,"
    "authorization,cache-control,connection,content-base,content-encoding,content-language,content-length,"
    "content-location,content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,"
    "if-modified-since,if-none-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,"
    "proxy-authenticate,proxy-authorization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,"
    "user-agent,vary,via,warning,www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,"
    "keep-alive,origin"
)
_TEXT = (
    b"100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505"
    b"203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized"
    b"403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented503 Service Unavailable"
    b"Jan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMT"
    b"chunked,text/html,image/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,"
    b"text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0."
)


class Opened(NamedTuple):
    stream: int
    headers: dict[str, str]


class Data(NamedTuple):
    stream: int
    data: bytes
    is_last: bool


class Reset(NamedTuple):
    stream: int


def _packed(words: Iterable[str]) -> bytes:
    return b"".join(_NUMBER.pack(len(word)) + word.encode() for word in words)


def _unpacked(block: bytes) -> Iterator[str]:
    at = _NUMBER.size  # After the number of headers.
    while at < len(block):
        (length,) = _NUMBER.unpack_from(block, at)
        at += _NUMBER.size + length
        yield block[at - length : at].decode()


class Session:
    """One SPDY connection. What is sent after the peer has gone is dropped: reading tells of the end."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._streams = count(1, 2)  # A client's numbers are odd.
        self._pings = count(1, 2)
        # All headers are one zlib stream. It names no dictionary, so the peer does without SPDY's.
        self._headers = zlib.compressobj(wbits=9, memLevel=1)

    async def open(self, name: str, value: str) -> int:
        """Open a stream with one header, as a client."""
        stream = next(self._streams)
        await self._write(_SYN_STREAM, struct.pack(">I6x", stream) + self._block(name, value))
        return stream

    async def accept(self, stream: int) -> None:
        await self._write(_SYN_REPLY, _NUMBER.pack(stream) + self._block())

    def _block(self, *names_and_values: str) -> bytes:
        block = _NUMBER.pack(len(names_and_values) // 2) + _packed(names_and_values)
        return self._headers.compress(block) + self._headers.flush(zlib.Z_SYNC_FLUSH)

    async def send(self, stream: int, data: bytes) -> None:
        for start in range(0, len(data), _LONGEST):
            await self._write(stream, data[start : start + _LONGEST])

    async def end(self, stream: int) -> None:
        await self._write(stream, b"", _FIN)

    async def ping(self) -> None:
        await self._write(_PING, _NUMBER.pack(next(self._pings)))

    async def received(self) -> AsyncIterator[tuple[int, bytes]]:
        """As a client, yield data with the number of its stream, until the connection ends."""
        async for kind, _, data in self._frames():
            if data and kind < _CONTROL:
                yield kind, data

    async def requests(self) -> AsyncIterator[Opened | Data | Reset]:
        """As a server, yield what the client does, until the connection ends or makes no sense."""
        headers = zlib.decompressobj(zdict=_packed(_WORDS.split(",")) + _TEXT)
        with suppress(zlib.error, struct.error, ValueError):
            async for kind, is_last, data in self._frames():
                if kind < _CONTROL:
                    yield Data(kind, data, is_last)
                elif kind == _SYN_STREAM:
                    words = _unpacked(headers.decompress(data[_BEFORE_HEADERS:], _LONGEST_HEADERS))
                    yield Opened(_NUMBER.unpack_from(data)[0], dict(zip(words, words, strict=True)))
                elif kind == _RST_STREAM:
                    yield Reset(_NUMBER.unpack_from(data)[0])
                elif kind == _PING:
                    await self._write(_PING, data)

    async def _frames(self) -> AsyncIterator[tuple[int, bool, bytes]]:
        with suppress(OSError, EOFError):
            while True:
                kind, length = _HEAD.unpack(await self._reader.readexactly(_HEAD.size))
                yield kind, bool(length & _FIN), await self._reader.readexactly(length & _LONGEST)

    async def _write(self, kind: int, data: bytes, flags: int = 0) -> None:
        if not self._writer.is_closing():
            with suppress(OSError):
                self._writer.write(_HEAD.pack(kind, flags | len(data)) + data)
                await self._writer.drain()
