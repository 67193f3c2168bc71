"""`Client` for a node, which outlives any one server and any one certificate."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

from wherry.api.errors import ApiError
from wherry.api.objects import Object
from wherry.api.requests import Change, Listing, Request, Served
from wherry.client.base import Client
from wherry.client.remote import RemoteClient
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Tasks

_SILENT_SECONDS = 10  # Well within a node's grace period.
_SERVER_IN_TROUBLE = (503, 504)


class RoamingClient(Client):
    """A failed call is not repeated, as it may have taken effect. The caller's next goes to the next server."""

    def __init__(self, config: Kubeconfig, tasks: Tasks, manager: str) -> None:
        self._config, self._tasks, self._manager = config, tasks, manager
        self.servers: Sequence[str] = [config.server]
        self._current = self._connect()

    def _connect(self) -> RemoteClient:
        return RemoteClient.of(self._config, self._tasks, self._manager, _SILENT_SECONDS)

    async def _reconnect(self, config: Kubeconfig) -> None:
        """Closing the old connections ends their watches, which might otherwise hang on a server that is cut off."""
        self._config, old = config, self._current
        self._current = self._connect()
        await old.close()

    async def present(self, certificate: bytes, key: bytes) -> None:
        await self._reconnect(replace(self._config, certificate=certificate, key=key, token=""))

    async def close(self) -> None:
        await self._current.close()

    @asynccontextmanager
    async def _server(self) -> AsyncIterator[RemoteClient]:
        used = self._current
        try:
            yield used
        except ApiError as error:
            servers, failed = list(self.servers), self._config.server
            following = servers[(servers.index(failed) + 1) % len(servers) if failed in servers else 0]
            if error.code in _SERVER_IN_TROUBLE and used is self._current and following != failed:
                await self._reconnect(replace(self._config, server=following))
            raise

    async def send(self, request: Request) -> Object | None:
        async with self._server() as server:
            return await server.send(request)

    async def send_list(self, request: Request) -> Listing[Object]:
        async with self._server() as server:
            return await server.send_list(request)

    async def send_watch(self, request: Request) -> AsyncGenerator[Change[Object], None]:
        async with self._server() as server, aclosing(server.send_watch(request)) as changes:
            async for change in changes:
                yield change

    async def discover(self) -> Sequence[Served]:
        async with self._server() as server:
            return await server.discover()
