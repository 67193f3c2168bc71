import asyncio
import errno
import socket
from contextlib import AsyncExitStack, closing

import aiohttp
import pytest
from aiohttp import web

from tests.alone import context_for, endpoint, endpoint_slice
from tests.builders import service
from wherry.addons import ingress
from wherry.addons.ingress import pool


class Harness:
    """The controller's listeners on loopback, a client in front of them, and endpoints behind."""

    def __init__(self, bare, stack):
        self.bare, self.stack = bare, stack
        self.is_open, self.is_blocked = False, False
        self.held = None  # Sockets that outlast the controller.

    async def open(self):
        if self.is_blocked:
            raise OSError(errno.EADDRINUSE, "port 80 is in use")
        self.held = self.held or [self.stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        self.is_open, (self.port, self.secure_port) = True, (each.getsockname()[1] for each in self.held)
        return tuple(each.dup() for each in self.held)

    async def close(self):
        for each in self.held:
            each.close()
        self.is_open, self.held = False, None

    def start(self):
        self.controller = ingress.Ingresses(context_for(self.bare.running, ingress.Ingresses.name), self)
        self.stack.push_async_callback(self.controller.close)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    async def get(self, path="/", host="shop.test", method="GET", **options):
        """The body or, if it is no success, the status."""
        async with self.http.request(method, self.url + path, headers={"Host": host}, **options) as response:
            return await response.text() if response.ok else response.status

    async def raw(self, request):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        with closing(writer):
            writer.write(request)
            return await reader.read()

    async def pod(self, handler):
        """The port of a new HTTP server. A string stands for a handler that says it."""

        async def say(_):
            return web.Response(text=handler)

        runner = web.ServerRunner(web.Server(say if isinstance(handler, str) else handler), shutdown_timeout=0.1)
        await runner.setup()
        self.stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return runner.addresses[0][1]

    async def raw_pod(self, converse):
        async def connected(reader, writer):
            self.stack.callback(writer.close)
            with closing(writer):
                await converse(reader, writer)

        server = await asyncio.start_server(connected, "127.0.0.1", 0)
        self.stack.callback(server.close)
        return server.sockets[0].getsockname()[1]

    async def enlist(self, name, port, **state):
        part = endpoint_slice(name, endpoint("192.0.2.9", **state), ports=[{"port": port}], name=f"{name}-{port}")
        await self.bare.apply(service(name), part)

    async def serve(self, name, handler=None):
        await self.enlist(name, await self.pod(handler or name))


@pytest.fixture
async def harness(bare, monkeypatch):
    connect = pool.connect  # The API refuses an endpoint on loopback, so tests tell theirs apart by the port.
    monkeypatch.setattr(pool, "connect", lambda address, source: connect(("127.0.0.1", address[1]), source))
    async with AsyncExitStack() as stack:
        harness = Harness(bare, stack)
        await ingress.install(bare.running.client)
        harness.start()
        harness.http = await stack.enter_async_context(aiohttp.ClientSession())
        yield harness
