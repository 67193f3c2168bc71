"""Tells outside load balancers whether this node has endpoints of a Service that keeps its traffic local."""

import asyncio
import socket
from functools import partial

from aiohttp import web

from wherry.api.types.objects import Key
from wherry.wire.forwarding import bound


class HealthChecks:
    def __init__(self, version: int) -> None:
        self._everywhere = "0.0.0.0" if version == 4 else "::"
        self._listeners: dict[Key, tuple[int, asyncio.Server]] = {}
        self._counts: dict[Key, int] = {}

    async def put(self, service: Key, port: int, endpoints: int) -> None:
        """Serve a Service's health check. Port 0 ends the check. Raises OSError."""
        if service in self._listeners and self._listeners[service][0] != port:
            self._listeners.pop(service)[1].close()
            del self._counts[service]
        if port and service not in self._listeners:
            handler = web.Server(partial(self._answer, service), access_log=None)
            listener = bound(socket.SOCK_STREAM, self._everywhere, port)
            self._listeners[service] = port, await asyncio.get_running_loop().create_server(handler, sock=listener)
        if port:
            self._counts[service] = endpoints

    async def _answer(self, service: Key, request: web.BaseRequest) -> web.Response:
        count = self._counts.get(service, 0)
        (namespace, name) = service
        response = web.json_response(
            {"service": {"namespace": namespace, "name": name}, "localEndpoints": count, "serviceProxyHealthy": True},
            status=200 if count else 503,
            headers={"X-Load-Balancing-Endpoint-Weight": str(count)},
        )
        response.force_close()
        return response

    def close(self) -> None:
        for _, listener in self._listeners.values():
            listener.close()
