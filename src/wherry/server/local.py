"""`Client` inside the server's process: the same path as over HTTP, less TLS, authentication and the codecs."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

from wherry.api.objects import Object
from wherry.api.requests import Change, Listing, Request, Served, User
from wherry.client.base import Client
from wherry.clock import checkpoint
from wherry.server import discovery
from wherry.server.aggregation.delegate import Delegate
from wherry.server.api import ApiServer
from wherry.server.authz.access import AUTHENTICATED, MASTERS, Access, Refusal
from wherry.server.call import Call
from wherry.store.entry import Entry

SERVER_ITSELF = User("system:apiserver", (MASTERS, AUTHENTICATED))


class LocalClient(Client):
    def __init__(self, server: ApiServer, user: User = SERVER_ITSELF, manager: str = "kube-apiserver") -> None:
        self._server, self._user, self._manager = server, user, manager

    @asynccontextmanager
    async def _calling(self, request: Request) -> AsyncIterator[Call]:
        await checkpoint()  # A store in memory never waits, so a loop of calls would otherwise hold the event loop.
        namespace = request.namespace if request.resource.namespaced else ""
        if request.resource.namespaced and not namespace and request.verb not in ("list", "watch"):
            namespace = "default"
        call = Call(replace(request, namespace=namespace, manager=request.manager or self._manager), self._user)
        try:
            await self._server.authorizer.require(self._user, Access.of(call.request))
            yield call
        except Refusal as refusal:
            self._refused(refusal)
            raise

    def _refused(self, refusal: Refusal) -> None:
        """Called before the refusal is raised."""

    def _delegate(self, request: Request) -> Delegate | None:
        return self._server.catalog.delegates.get((request.resource.group, request.resource.version))

    async def send(self, request: Request) -> Object | None:
        async with self._calling(request) as call:
            if delegate := self._delegate(request):
                async with delegate.client(self._user) as remote:
                    return await remote.send(call.request)
            if request.verb == "deletecollection":
                await self._server.delete_collection(call)
                return None
            reply = (await self._server.serve(call)).reply
            return reply.object if isinstance(reply, Entry) else None

    async def send_list(self, request: Request) -> Listing[Object]:
        async with self._calling(request) as call:
            if delegate := self._delegate(request):
                async with delegate.client(self._user) as remote:
                    return await remote.send_list(call.request)
            page = await self._server.list(call)
            return Listing(tuple(entry.object for entry in page.entries), page.metadata.resource_version)

    async def send_watch(self, request: Request) -> AsyncGenerator[Change[Object], None]:
        async with self._calling(request) as call:
            if delegate := self._delegate(request):
                async with delegate.client(self._user) as remote, aclosing(remote.send_watch(call.request)) as changes:
                    async for change in changes:
                        yield change
                return
            async with self._server.watch(call) as watch:
                async for events in watch.batches():
                    for happening, entry in events:
                        yield Change(happening, entry.object)

    async def discover(self) -> Sequence[Served]:
        return discovery.preferred(self._server.catalog)
