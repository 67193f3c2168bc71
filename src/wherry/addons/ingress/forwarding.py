"""Carries one request to an endpoint, and the reply back."""

import asyncio
from collections.abc import AsyncIterator, Callable, Container
from contextlib import suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError, HttpVersion11

from wherry.addons.ingress import headers, pool
from wherry.addons.ingress.endpoints import Address
from wherry.api.errors import ApiError
from wherry.wire.http import Connection
from wherry.wire.relay import read_bytes, read_chunks, relay

_MOST_TRIES = 5
_LARGEST_HELD = 2**16
_BODY_SECONDS = 60
_REPEATABLE = frozenset({"GET", "HEAD", "OPTIONS", "PUT", "DELETE"})
_BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)


class _NoReply(Exception):
    """The connection ended before the first byte."""


class Forwarding:
    """One request on its way.

    A small body is held, so that it can be sent again. Any other streams, and so takes a new connection.
    """

    def __init__(self, request: web.BaseRequest, idle: pool.ConnectionPool) -> None:
        self._request = request
        self._idle = idle
        sent = list(request.headers.items())
        self._fields = headers.forwarded(sent, request.headers.get("Host", ""), request.remote or "", request.secure)
        self._is_tunnel = headers.wants_tunnel(sent) and not request.body_exists
        self._is_chunked = request.body_exists and request.content_length is None
        self._is_streamed = self._is_chunked or (request.content_length or 0) > _LARGEST_HELD
        self._held = b""

    async def run(self, pick: Callable[[Container[Address]], Address | None]) -> web.StreamResponse:
        """Try endpoints until one answers. `pick` is told which endpoints have failed. Raises `ApiError`."""
        await self._await_body()
        failed: set[Address] = set()
        may_reuse = not self._is_streamed and not self._is_tunnel
        while len(failed) < _MOST_TRIES and (address := pick(failed)):
            if may_reuse and (connection := self._idle.take(address)):
                with suppress(_NoReply):
                    return await self._exchange(address, connection)
                if self._request.method not in _REPEATABLE:  # The endpoint may have acted on it.
                    failed.add(address)
                    break
                may_reuse = False  # The endpoint may be well, and only have closed what it took for idle.
                continue
            failed.add(address)
            try:
                connection = await self._idle.connect(address)
            except OSError:
                continue
            if self._is_tunnel:
                return await relay(self._request, *connection, self._request.raw_path, self._fields)
            with suppress(_NoReply):
                return await self._exchange(address, connection)
            if self._is_streamed or self._request.method not in _REPEATABLE:
                break
        if failed:
            raise ApiError(502, "no endpoint of the Service answered")
        raise ApiError(503, "the Service has no ready endpoint")

    async def _await_body(self) -> None:
        request = self._request
        is_waiting = request.headers.get("Expect", "").lower() == "100-continue" and request.version >= HttpVersion11
        if is_waiting and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if request.body_exists and not self._is_streamed:
            try:
                async with asyncio.timeout(_BODY_SECONDS):
                    self._held = await request.read()
            except TimeoutError:
                raise ApiError(408, "the request's body did not arrive") from None

    def _head(self) -> bytes:
        request = self._request
        lines = [f"{request.method} {request.raw_path} HTTP/1.1", *map(": ".join, self._fields)]
        if self._is_chunked:
            lines.append("Transfer-Encoding: chunked")
        elif request.content_length is not None:
            lines.append(f"Content-Length: {request.content_length}")
        return "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")

    async def _exchange(self, address: Address, connection: Connection) -> web.StreamResponse:
        reader, writer = connection
        is_reusable = False
        upload = None
        try:
            if writer.is_closing():
                raise _NoReply
            writer.write(self._head() + self._held)
            if self._is_streamed:  # Beside the reply, which may begin first.
                upload = asyncio.create_task(self._upload(writer))
            response, is_reusable = await self._pass_reply(reader)
            return response
        finally:
            if is_reusable and not upload:
                self._idle.keep(address, connection)
            else:
                writer.transport.abort()
            if upload:
                upload.cancel()
                await asyncio.wait([upload])  # The server reads what is left of the body next.

    async def _upload(self, writer: asyncio.StreamWriter) -> None:
        try:
            async for data in self._request.content.iter_any():
                if writer.is_closing():
                    return
                writer.write(b"%x\r\n%b\r\n" % (len(data), data) if self._is_chunked else data)
                await writer.drain()
            if self._is_chunked and not writer.is_closing():
                writer.write(b"0\r\n\r\n")
        except (OSError, HttpProcessingError, web.RequestPayloadError):
            writer.transport.abort()  # The endpoint must not take half a body for a whole one.

    async def _pass_reply(self, reader: asyncio.StreamReader) -> tuple[web.StreamResponse, bool]:
        """Pass the reply on, and also tell whether the connection is fit for another request."""
        try:
            status, fields, stays_open = await _final_head(reader)
            length = headers.reply_length(fields)
        except _BROKEN:
            raise ApiError(502, "the endpoint's reply is not valid HTTP") from None
        response = web.StreamResponse(status=status, headers=headers.end_to_end(fields))
        response.headers.setdefault("Server", "wherry")
        response.content_length = length
        is_chunked = bool(headers.listed(fields, "transfer-encoding"))
        try:
            await response.prepare(self._request)
            if self._request.method == "HEAD" or status in (204, 304):
                return response, stays_open
            async for data in _chunked(reader) if is_chunked else read_bytes(reader, length):
                await response.write(data)
        except _BROKEN:
            if self._request.transport:  # The client must not take half a reply for a whole one.
                self._request.transport.close()
            return response, False
        return response, stays_open and (is_chunked or length is not None)


async def _final_head(reader: asyncio.StreamReader) -> tuple[int, headers.Fields, bool]:
    try:
        first = await reader.readexactly(1)
    except (OSError, EOFError):
        raise _NoReply from None
    head = headers.parse_reply(first + await reader.readuntil(b"\r\n\r\n"))
    while head[0] < 200:
        if head[0] == 101:
            raise ValueError("no upgrade was asked for")
        head = headers.parse_reply(await reader.readuntil(b"\r\n\r\n"))
    return head


async def _chunked(reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
    async for data in read_chunks(reader):
        yield data
    while await reader.readuntil(b"\r\n") != b"\r\n":  # Trailers are dropped.
        pass
