"""Gives a kubelet a `Client` that fails over between API servers and takes rotated certificates."""

from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager

from wherry.api.errors import ApiError
from wherry.api.requests import Change, Listing, Request
from wherry.api.types.objects import Object
from wherry.client.base import Client, Discovery
from wherry.client.remote import RemoteClient
from wherry.frozen import replace
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Signal, Tasks

_SILENT_SECONDS = 10  # Well within a node's grace period.
_SERVER_IN_TROUBLE = (503, 504)


class FailoverClient(Client):
    """Moves to the next server when one fails. The failed call is not repeated, as it may have taken effect."""

    def __init__(self, config: Kubeconfig, tasks: Tasks, manager: str) -> None:
        self._config, self._tasks, self._manager = config, tasks, manager
        self.servers: Sequence[str] = [config.server]
        self._current = self._connect()
        self._calls: Counter[RemoteClient] = Counter()  # Those under way, but for watches.
        self._call_ended = Signal(tasks)

    def _connect(self) -> RemoteClient:
        return RemoteClient.of(self._config, self._tasks, self._manager, _SILENT_SECONDS)

    def _switch(self, config: Kubeconfig) -> RemoteClient:
        """Connect anew, and return the old client. Close it, or its watches may hang on a server that is cut off."""
        self._config, old = config, self._current
        self._current = self._connect()
        return old

    async def present(self, certificate: bytes, key: bytes) -> None:
        """Switch to a new client certificate. Calls that are under way finish with the old one."""
        async with aclosing(self._switch(replace(self._config, certificate=certificate, key=key, token=""))) as old:
            await self._call_ended.until(lambda: not self._calls[old])

    async def close(self) -> None:
        await self._current.close()

    @asynccontextmanager
    async def _server(self) -> AsyncIterator[RemoteClient]:
        used = self._current
        try:
            yield used
        except ApiError as error:
            servers = list(self.servers)
            failed = self._config.server
            following = servers[(servers.index(failed) + 1) % len(servers) if failed in servers else 0]
            if error.code in _SERVER_IN_TROUBLE and used is self._current and following != failed:
                await self._switch(replace(self._config, server=following)).close()
            raise

    @asynccontextmanager
    async def _call(self) -> AsyncIterator[RemoteClient]:
        async with self._server() as server:
            self._calls[server] += 1
            try:
                yield server
            finally:
                self._calls -= Counter([server])  # Which also drops a client that has no call left.
                self._call_ended.set()

    async def send(self, request: Request) -> Object | None:
        async with self._call() as server:
            return await server.send(request)

    async def send_list(self, request: Request) -> Listing[Object]:
        async with self._call() as server:
            return await server.send_list(request)

    async def send_watch(self, request: Request) -> AsyncGenerator[Change[Object], None]:
        async with self._server() as server, aclosing(server.send_watch(request)) as changes:
            async for change in changes:
                yield change

    async def version(self) -> str:
        async with self._call() as server:
            return await server.version()

    async def send_discovery(self) -> Discovery:
        async with self._call() as server:
            return await server.send_discovery()
