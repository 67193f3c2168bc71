"""A real HAProxy on loopback, with its controllers, a client in front of it, and endpoints behind."""

import asyncio
import os
import socket
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from ipaddress import ip_address

import aiohttp
from aiohttp import web
from yarl import URL

from tests.alone import context_for, endpoint, endpoint_slice
from tests.builders import resource, service
from wherry.addons import ingress
from wherry.addons.addresses import Publishing
from wherry.addons.proxy.haproxy.process import Haproxy
from wherry.addons.proxy.host import ProxyHost
from wherry.assembly import proxy
from wherry.config.settings import Settings
from wherry.host import holders, processes
from wherry.pki import tls
from wherry.pki.keyring import Keyring


async def mirror(request):
    headers = {name.lower(): ",".join(request.headers.getall(name)) for name in request.headers}
    seen = {"target": request.raw_path, "headers": headers, "body": await request.text()}
    return web.json_response(seen, headers={"X-File": "café"})


def tls_secret(name, certificate, key):
    data = {"tls.crt": certificate.decode(), "tls.key": key.decode()}
    return resource("v1", "Secret", name, type="kubernetes.io/tls", stringData=data)


async def issue(bare, name, host):
    """What a client needs to trust the new certificate, and no other."""
    authority = Keyring().authority()
    credential = authority.for_server(name, [host])
    await bare.apply(tls_secret(name, credential.certificate, credential.key))
    return tls.trusting(authority.certificate)


class Harness:
    port, secure_port = 18080, 18443

    def __init__(self, bare, stack, folder):
        self.bare, self.stack, self._alone = bare, stack, None
        self.address = str(ip_address("127.64.0.0") + os.getpid())  # No other process has its ports.
        self.host = ProxyHost(
            folder=folder, holder=str(folder), ingress_ports=(self.port, self.secure_port), addresses=(self.address,)
        )

    def start(self):
        self.controllers = AsyncExitStack()
        self.stack.push_async_callback(self.controllers.aclose)
        proxy.start(Settings(), partial(context_for, self.bare.running), self.host, Publishing(), self.controllers)

    @property
    def pid(self):
        return int((self.host.folder / "haproxy.pid").read_text())

    async def replaced(self):
        """Wait for the earlier processes to end. Until one has seen its signal, it accepts beside the new one."""
        if self._alone != self.pid:
            self._alone = self.pid
            for pid in processes.processes_with("-C", str(self.host.folder)).keys() - {self._alone}:
                await processes.exit_of(pid)

    @property
    def is_open(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.address, self.port)) == 0

    async def get_securely(self, host, trust, path="/"):
        await self.replaced()
        url, options = f"https://{self.address}:{self.secure_port}{path}", {"ssl": trust, "server_hostname": host}
        async with aiohttp.ClientSession() as http, http.get(url, headers={"Host": host}, **options) as got:
            return await got.text()

    @property
    def url(self):
        return f"http://{self.address}:{self.port}"

    async def get(self, path="/", host="shop.test", method="GET", **options):
        """The body or, if it is no success, the status."""
        await self.replaced()
        url, headers = URL(self.url + path, encoded=True), {"Host": host, **options.pop("headers", {})}
        async with self.http.request(method, url, headers=headers, allow_redirects=False, **options) as response:
            self.headers = response.headers
            return await response.text() if response.status < 300 or response.status == 304 else response.status

    async def raw(self, request):
        await self.replaced()
        reader, writer = await asyncio.open_connection(self.address, self.port)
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


@asynccontextmanager
async def running_harness(bare, folder):
    async with AsyncExitStack() as stack:
        harness = Harness(bare, stack, folder)
        stack.push_async_callback(holders.end, harness.host.holder)
        stack.push_async_callback(lambda: Haproxy(folder).end())
        await ingress.install(bare.running.client)
        harness.start()
        # A connection that was kept would keep a replaced process from ending.
        harness.http = await stack.enter_async_context(
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))
        )
        yield harness
