"""An API server for a test to call over HTTPS, and HTTPS servers for it to call in turn."""

import base64
import socket
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp

from wherry.assembly import listening
from wherry.assembly.control_plane import ControlPlane, control_plane
from wherry.client import applying, manifests
from wherry.config.settings import Settings
from wherry.pki import tls
from wherry.pki.keyring import Keyring
from wherry.pki.kubeconfig import Kubeconfig
from wherry.store.journals.memory import MemoryJournal
from wherry.wire.http import HttpServer


@dataclass
class Api:
    running: ControlPlane
    config: Kubeconfig
    http: aiohttp.ClientSession  # As the administrator.

    async def call(self, method, path, body=None, expect=None, **options):
        """The reply's JSON. Without `expect`, any success will do."""
        async with self.http.request(method, path, json=body, **options) as response:
            text = await response.text()
            assert response.status == expect if expect else response.ok, text
            return await response.json(content_type=None)

    async def apply(self, *objects):
        await applying.apply(self.running.client, manifests.load(objects), self.running.tasks.settle)
        await self.running.tasks.settle()

    def session(self, user=None, **options):
        """With that user's certificate, or with none."""
        authority = self.running.keyring.authority()
        config = (
            listening.kubeconfig(authority, self.config.server, user) if user else Kubeconfig("", authority.certificate)
        )
        return aiohttp.ClientSession(self.config.server, connector=aiohttp.TCPConnector(ssl=config.tls()), **options)


@asynccontextmanager
async def serving(journal=None, clock=None, **settings):
    settings = Settings(runtime="simulated", nodes=0, port=0, **settings)
    async with control_plane(settings, journal or MemoryJournal(), Keyring(), clock) as running:
        listener = listening.bind(settings)
        await running.serve(listener)
        await running.tasks.settle()  # From here on, only the test writes.
        config = listening.kubeconfig(running.keyring.authority(), listening.url(settings, listener.getsockname()[1]))
        async with aiohttp.ClientSession(config.server, connector=aiohttp.TCPConnector(ssl=config.tls())) as http:
            yield Api(running, config, http)


@dataclass
class Backend:
    port: int
    ca_bundle: str


@asynccontextmanager
async def backend(handler, hosts=("127.0.0.1",), client_authority=None):
    """On loopback, with a certificate for `hosts` from an authority of its own."""
    authority = Keyring().authority()
    credential = authority.for_server("backend", hosts)
    server, listener = HttpServer(handler), socket.create_server(("127.0.0.1", 0))
    await server.listen(
        listener, tls.for_server(credential.certificate, credential.key, client_authority or authority.certificate)
    )
    try:
        yield Backend(listener.getsockname()[1], base64.b64encode(authority.certificate).decode())
    finally:
        await server.close()
