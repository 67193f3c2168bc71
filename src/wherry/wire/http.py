"""Serves one handler over HTTP: on a socket, or to a caller in this process."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_LONGEST_LINE = 2**17  # A token or a selector can be long.
_HANDSHAKE_SECONDS = 10
FIRST_REQUEST_SECONDS = 60
_IDLE_SECONDS = 120  # Longer than Go's clients keep a connection, so that they are the ones to close it.
_GRACE_SECONDS = 0.2

# aiohttp logs each malformed request with a traceback, and any stranger can send one. Handlers log their own faults.
_quiet = logging.Logger("aiohttp", logging.CRITICAL)


class _Server(web.Server):
    """aiohttp times the wait for each request but a connection's first."""

    def __init__(self, handler: Handler, **options: Any) -> None:
        self._unheard: dict[web.RequestHandler, asyncio.TimerHandle] = {}

        def heard(request: web.BaseRequest) -> Awaitable[web.StreamResponse]:
            self._spare(request.protocol)
            return handler(request)

        super().__init__(heard, **options)

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._unheard[handler] = asyncio.get_running_loop().call_later(FIRST_REQUEST_SECONDS, transport.abort)

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        self._spare(handler)
        super().connection_lost(handler, exc)

    def _spare(self, handler: web.RequestHandler) -> None:
        if timer := self._unheard.pop(handler, None):
            timer.cancel()


class HttpServer:
    """A handler is cancelled when its client goes away."""

    def __init__(self, handler: Handler) -> None:
        self._server = _Server(
            handler,
            keepalive_timeout=_IDLE_SECONDS,
            handler_cancellation=True,
            access_log=None,
            logger=_quiet,
            auto_decompress=False,
            max_line_size=_LONGEST_LINE,
            max_field_size=_LONGEST_LINE,
        )
        self._listeners: list[asyncio.Server] = []

    async def listen(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        self._listeners.append(
            await asyncio.get_running_loop().create_server(
                self._server,
                sock=listener,
                ssl=tls,
                backlog=1024,
                ssl_handshake_timeout=_HANDSHAKE_SECONDS if tls else None,
                ssl_shutdown_timeout=1 if tls else None,
            )
        )

    async def connect(self) -> Connection:
        """Over a socket pair, which no other process can reach."""
        near, far = socket.socketpair()
        await asyncio.get_running_loop().connect_accepted_socket(self._server, far)
        return await asyncio.open_connection(sock=near)

    async def close(self) -> None:
        for listener in self._listeners:
            listener.close()
        transports = [connection.transport for connection in self._server.connections if connection.transport]
        for transport in transports:
            transport.abort()  # Watches never end by themselves, and their clients resume.
        await self._server.shutdown(_GRACE_SECONDS)
