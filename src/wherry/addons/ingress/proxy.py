"""Takes connections from outside, and hands each request to its route."""

import asyncio
import logging
import re
import socket
import ssl
from functools import partial

from aiohttp import web

from wherry.addons.ingress.certificates import Certificates, default_certificate
from wherry.addons.ingress.endpoints import Endpoints
from wherry.addons.ingress.forwarding import Forwarding
from wherry.addons.ingress.pool import ConnectionPool, Source
from wherry.addons.ingress.routes import AmbiguousPath, RoutingTable
from wherry.api.errors import ApiError

log = logging.getLogger(__name__)
# aiohttp logs each malformed request with a traceback, and any stranger can send one.
_quiet = logging.Logger("aiohttp", logging.CRITICAL)

_HOST = re.compile(r"([\w.-]*|\[[\w:.]+\])(:\d*)?", re.ASCII)
_TARGET = re.compile(r"(/[^?#\x00-\x20\x7f]*)(\?[^\x00-\x20\x7f]*)?")
_MOST_CONNECTIONS = 4096  # The API server needs descriptors too.
_SILENT_SECONDS = 75.0
_GRACE_SECONDS = 1
_LONGEST_LINE = 2**15


class _Rejected(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


class IngressProxy:
    def __init__(self, table: RoutingTable, endpoints: Endpoints, certificates: Certificates, source: Source) -> None:
        self.table = table
        self._endpoints, self._certificates, self._pool = endpoints, certificates, ConnectionPool(source)
        self._listeners: list[asyncio.Server] = []
        self._silent: dict[web.RequestHandler, asyncio.TimerHandle] = {}  # Those that have yet to send a request.
        self._server = web.Server(
            self._handle,
            handler_cancellation=True,
            access_log=None,
            logger=_quiet,
            auto_decompress=False,
            keepalive_timeout=_SILENT_SECONDS,
            max_line_size=_LONGEST_LINE,
            max_field_size=_LONGEST_LINE,
        )

    async def listen(self, plain: socket.socket, secure: socket.socket) -> None:
        context = default_certificate()
        context.sni_callback = self._choose_certificate
        serve = partial(asyncio.get_running_loop().create_server, self._accept, backlog=1024)
        self._listeners.append(await serve(sock=plain))
        self._listeners.append(await serve(sock=secure, ssl=context, ssl_handshake_timeout=10, ssl_shutdown_timeout=1))

    async def close(self) -> None:
        """Requests in flight get a moment to end."""
        for listener in self._listeners:
            listener.close()
        for timer in self._silent.values():
            timer.cancel()
        transports = [each.transport for each in self._server.connections if each.transport]
        self._server.pre_shutdown()
        await self._server.shutdown(_GRACE_SECONDS)
        for transport in transports:
            transport.abort()
        self._pool.close()

    def _accept(self) -> asyncio.Protocol:
        if len(self._server.connections) >= _MOST_CONNECTIONS:
            return _Rejected()
        connection = self._server()
        self._silent[connection] = asyncio.get_running_loop().call_later(_SILENT_SECONDS, self._dismiss, connection)
        return connection

    def _dismiss(self, connection: web.RequestHandler) -> None:
        del self._silent[connection]
        connection.force_close()

    def _choose_certificate(self, session: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
        secrets = self.table.secrets_for((name or "").lower())
        if context := next(filter(None, map(self._certificates.get, secrets)), None):
            session.context = context

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if timer := self._silent.pop(request.protocol, None):
            timer.cancel()
        try:
            return await self._forward(request)
        except ApiError as error:
            return web.Response(status=error.code, text=f"{error.message}\n", headers={"Server": "wherry"})
        except Exception:
            log.exception("a request to an Ingress failed")
            raise

    async def _forward(self, request: web.BaseRequest) -> web.StreamResponse:
        host, target = _HOST.fullmatch(request.headers.get("Host", "")), _TARGET.fullmatch(request.raw_path)
        if not host or not target:
            raise ApiError(400, "the request's host or path is malformed")
        try:
            route = self.table.route(host[1].lower().removesuffix("."), target[1])
        except AmbiguousPath:
            raise ApiError(400, "the path can be read in more than one way") from None
        if not route:
            raise ApiError(404, "no Ingress has a rule for this host and path")
        if route.is_denied:
            raise ApiError(403, "this Ingress is not served: see its events")
        return await Forwarding(request, self._pool).run(partial(self._endpoints.pick, route.ingress[0], route.backend))
