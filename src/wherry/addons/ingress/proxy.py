"""Takes connections from outside, and hands each request to its route."""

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
from wherry.wire.http import ConnectionLimits, HttpServer

log = logging.getLogger(__name__)

_HOST = re.compile(r"([\w.-]*|\[[\w:.]+\])(:\d*)?", re.ASCII)
_TARGET = re.compile(r"(/[^?#\x00-\x20\x7f]*)(\?[^\x00-\x20\x7f]*)?")
# Connections are bounded because the API server needs descriptors too.
LIMITS = ConnectionLimits(first_request_seconds=75, idle_seconds=75, longest_line=2**15, most_connections=4096)
_GRACE_SECONDS = 1


class IngressProxy:
    def __init__(self, table: RoutingTable, endpoints: Endpoints, certificates: Certificates, source: Source) -> None:
        self.table = table
        self._endpoints = endpoints
        self._certificates = certificates
        self._pool = ConnectionPool(source)
        self._server = HttpServer(self._handle, LIMITS)

    async def listen(self, plain: socket.socket, secure: socket.socket) -> None:
        context = default_certificate()
        context.sni_callback = self._choose_certificate
        await self._server.listen(plain, None)
        await self._server.listen(secure, context)

    async def close(self) -> None:
        """Stop serving. Requests in flight get a moment to end."""
        await self._server.drain(_GRACE_SECONDS)
        self._pool.close()

    def _choose_certificate(self, session: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
        secrets = self.table.secrets_for((name or "").lower())
        if context := next(filter(None, map(self._certificates.get, secrets)), None):
            session.context = context

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await self._forward(request)
        except ApiError as error:
            return web.Response(status=error.code, text=f"{error.message}\n", headers={"Server": "wherry"})
        except Exception:
            log.exception("a request to an Ingress failed")
            raise

    async def _forward(self, request: web.BaseRequest) -> web.StreamResponse:
        host = _HOST.fullmatch(request.headers.get("Host", ""))
        target = _TARGET.fullmatch(request.raw_path)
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
