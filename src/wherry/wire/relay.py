"""Replays a request on another connection and copies the bytes, knowing neither WebSocket nor SPDY."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from aiohttp import web

from wherry.api.errors import ApiError

_CHUNK = 2**16
_FRAMING = frozenset({"content-length", "transfer-encoding", "connection", "keep-alive", "upgrade", "expect"})


class Translation(NamedTuple):
    """A request for another upgrade than the client's. Once it is granted, `serve` answers the client."""

    upgrade: str
    headers: Mapping[str, str]
    serve: Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[web.StreamResponse]]


async def relay(
    request: web.BaseRequest,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    target: str,
    headers: Iterable[tuple[str, str]],
    translation: Translation | None = None,
) -> web.StreamResponse:
    """Pass a request on, and close the connection when done. Headers that frame a message are set here, whatever
    `headers` says.

    Raises a 502 if no reply comes.
    """
    upgrade = request.headers.get("Upgrade")
    if translation:
        upgrade = translation.upgrade
        headers = [*headers, *translation.headers.items()]
    try:
        try:
            await _send(request, writer, target, headers, upgrade)
            head = await reader.readuntil(b"\r\n\r\n")
            status, fields = _parse(head)
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError) as error:
            raise ApiError(502, f"the request was passed on, but no HTTP reply came: {error}") from None
        if status == 101:
            return await (translation.serve(reader, writer) if translation else _tunnel(request, head, reader, writer))
        return await _stream(request, status, fields, reader)
    finally:
        writer.close()


async def _send(
    request: web.BaseRequest,
    writer: asyncio.StreamWriter,
    target: str,
    headers: Iterable[tuple[str, str]],
    upgrade: str | None,
) -> None:
    fields = [(name, value) for name, value in headers if name.lower() not in _FRAMING]
    body = b"" if upgrade else await request.read()
    fields += [("Connection", "Upgrade"), ("Upgrade", upgrade)] if upgrade else [("Connection", "close")]
    if body or request.method not in ("GET", "HEAD"):
        fields.append(("Content-Length", str(len(body))))
    lines = [f"{request.method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in fields)]
    if " " in target or any("\r" in line or "\n" in line for line in lines):
        raise ApiError(400, "a request's target and headers must not hold a line break, nor its target a space")
    writer.write("\r\n".join([*lines, "", ""]).encode(errors="surrogateescape") + body)
    await writer.drain()


def _parse(head: bytes) -> tuple[int, list[tuple[str, str]]]:
    first, *lines = head.decode("latin-1").split("\r\n")[:-2]
    _version, status, *_ = first.split(" ")
    return int(status), [(name, value.strip()) for name, _, value in (line.partition(":") for line in lines)]


async def _stream(
    request: web.BaseRequest, status: int, fields: list[tuple[str, str]], reader: asyncio.StreamReader
) -> web.StreamResponse:
    response = web.StreamResponse(status=status, headers=[pair for pair in fields if pair[0].lower() not in _FRAMING])
    framing = {name.lower(): value for name, value in fields}
    if framing.get("content-length", "").isdecimal():
        response.content_length = int(framing["content-length"])
    await response.prepare(request)
    if request.method == "HEAD" or status in (204, 304):
        return response
    chunked = "chunked" in framing.get("transfer-encoding", "").lower()
    try:
        async for data in read_chunks(reader) if chunked else read_bytes(reader, response.content_length):
            await response.write(data)
    except (OSError, EOFError, ValueError):
        if request.transport:  # The client must not take half a reply for a whole one.
            request.transport.close()
    return response


async def read_chunks(reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
    while size := int((await reader.readline()).partition(b";")[0], 16):
        async for data in read_bytes(reader, size):
            yield data
        await reader.readexactly(2)


async def read_bytes(reader: asyncio.StreamReader, count: int | None) -> AsyncIterator[bytes]:
    """Yield so many bytes, or all that come."""
    while count != 0 and (data := await reader.read(min(count or _CHUNK, _CHUNK))):
        count = None if count is None else count - len(data)
        yield data
    if count:
        raise EOFError


async def _tunnel(
    request: web.BaseRequest, head: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> web.StreamResponse:
    if request.transport:
        client_reader, client_writer = take_over(request)
        client_writer.write(head)
        copies = [asyncio.create_task(_copy(*ends)) for ends in ((client_reader, writer), (reader, client_writer))]
        try:
            await asyncio.wait(copies, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for copy in copies:
                copy.cancel()
            client_writer.close()
    return Sent(status=101)


def take_over(request: web.BaseRequest) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Take a request's connection from the HTTP server. The handler then returns a `Sent`."""
    if not (transport := request.transport):
        raise ConnectionResetError
    reader = asyncio.StreamReader()
    protocol = _TakenOver(reader, request.protocol)
    transport.set_protocol(protocol)
    protocol.connection_made(transport)
    return reader, asyncio.StreamWriter(transport, protocol, reader, asyncio.get_running_loop())


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(_CHUNK):
            writer.write(data)
            await writer.drain()


class _TakenOver(asyncio.StreamReaderProtocol):
    """Reads a connection in the place of the HTTP server, which must still hear of its end."""

    def __init__(self, reader: asyncio.StreamReader, server: asyncio.Protocol) -> None:
        super().__init__(reader)
        self._server = server

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        # Not at once: the server cancels its handler, which may have the client's last bytes still to pass on.
        asyncio.get_running_loop().call_soon(self._server.connection_lost, error)


class Sent(web.StreamResponse):
    """Stands for a reply that has gone out as raw bytes."""

    async def prepare(self, request: web.BaseRequest) -> None:
        self.force_close()

    async def write_eof(self, data: bytes = b"") -> None:
        """Do nothing, as nothing is left to write."""
