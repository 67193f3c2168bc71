"""Serves one handler over HTTP: on a socket, or to a caller in this process."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from wherry.tasks import Tasks

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_HANDSHAKE_SECONDS = 32  # As upstream's. On a busy machine either side can stand still for many seconds.
_CLOSING_SECONDS = 120  # For a slow client to take what is still unsent. After that, the rest is lost.
_HANDLER_SECONDS = 0.2  # How long a closing server waits for its cancelled handlers.

# aiohttp logs each malformed request with a traceback, and anyone can send one. Handlers log their own faults.
_quiet = logging.Logger("aiohttp", logging.CRITICAL)


@dataclass(kw_only=True)
class ConnectionLimits:
    first_request_seconds: float = 60
    idle_seconds: float = 120  # Longer than Go's clients keep a connection, so that they are the ones to close it.
    longest_line: int = 2**17  # A token or a selector can be long.


DEFAULT_LIMITS = ConnectionLimits()


class _Server(web.Server):
    """Adds limits to aiohttp's server, which times the wait for each request but a connection's first."""

    def __init__(self, handler: Handler, limits: ConnectionLimits) -> None:
        self._limits = limits
        self.transports: dict[web.RequestHandler, asyncio.Transport] = {}  # Also those that are closing.
        self._unheard: dict[web.RequestHandler, asyncio.TimerHandle] = {}

        def heard(request: web.BaseRequest) -> Awaitable[web.StreamResponse]:
            self._cancel_timer(request.protocol)
            return handler(request)

        super().__init__(
            heard,
            keepalive_timeout=limits.idle_seconds,
            handler_cancellation=True,
            access_log=None,
            logger=_quiet,
            auto_decompress=False,
            max_line_size=limits.longest_line,
            max_field_size=limits.longest_line,
        )

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self.transports[handler] = transport
        self._unheard[handler] = asyncio.get_running_loop().call_later(
            self._limits.first_request_seconds, transport.abort
        )

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        self._cancel_timer(handler)
        self.transports.pop(handler, None)
        super().connection_lost(handler, exc)

    def _cancel_timer(self, handler: web.RequestHandler) -> None:
        if timer := self._unheard.pop(handler, None):
            timer.cancel()


class HttpServer:
    """Serves one handler. A handler is cancelled when its client goes away."""

    def __init__(self, handler: Handler, limits: ConnectionLimits = DEFAULT_LIMITS) -> None:
        self._server = _Server(handler, limits)
        self._listeners: list[asyncio.Server] = []

    async def listen(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        self._listeners.append(
            await asyncio.get_running_loop().create_server(
                self._server,
                sock=listener,
                ssl=tls,
                backlog=1024,
                ssl_handshake_timeout=_HANDSHAKE_SECONDS if tls else None,
                ssl_shutdown_timeout=_CLOSING_SECONDS if tls else None,
            )
        )

    def listen_for(
        self, listener: socket.socket, tls: ssl.SSLContext, admits: Callable[[str], bool], tasks: Tasks
    ) -> None:
        """Serve only the peers whose addresses it `admits`, until `tasks` stop. Others get not even a handshake."""
        loop = asyncio.get_running_loop()

        async def serve(connection: socket.socket) -> None:
            with suppress(OSError), tasks.idle():
                await loop.connect_accepted_socket(
                    self._server, connection, ssl=tls, ssl_handshake_timeout=_HANDSHAKE_SECONDS
                )

        async def accept() -> None:
            while True:
                try:
                    with tasks.idle():
                        connection, (peer, *_) = await loop.sock_accept(listener)
                except OSError:  # The process may be out of descriptors.
                    await tasks.sleep(1)
                    continue
                if admits(peer):
                    tasks.spawn(serve(connection), "a TLS handshake")
                else:
                    connection.close()

        listener.setblocking(False)
        tasks.spawn(accept(), "a listener")

    async def connect(self) -> Connection:
        """Connect over a socket pair, which no other process can reach."""
        near, far = socket.socketpair()
        await asyncio.get_running_loop().connect_accepted_socket(self._server, far)
        return await asyncio.open_connection(sock=near)

    async def close(self) -> None:
        """Close every connection at once, as watches never end by themselves and their clients resume."""
        _abort(self._stop_listening())
        await self._server.shutdown(_HANDLER_SECONDS)

    def _stop_listening(self) -> list[asyncio.Transport]:
        """Close the listeners, and return the connections that are still open."""
        for listener in self._listeners:
            listener.close()
        return list(self._server.transports.values())


def _abort(transports: list[asyncio.Transport]) -> None:
    for transport in transports:
        with suppress(AttributeError):  # Python before 3.11.8 raises it for a TLS transport that was closed twice.
            transport.abort()
