"""A `Client` in the server's process. It takes the same path as HTTP, without TLS, authentication or codecs."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager

from wherry.api import conditions
from wherry.api.errors import ApiError
from wherry.api.requests import Change, Listing, Request, User
from wherry.api.types.apiregistration import APIService
from wherry.api.types.objects import Object, Resource, T
from wherry.client.base import Client, Discovery, Empty
from wherry.clock import checkpoint
from wherry.frozen import replace
from wherry.server import discovery
from wherry.server.api import ApiServer
from wherry.server.audit.auditor import AuditContext
from wherry.server.call import Call, Origin
from wherry.server.chains.authorization import AUTHENTICATED, MASTERS, AccessAttributes, Forbidden
from wherry.server.egress.delegate import Delegate
from wherry.store.entry import Entry

SERVER_ITSELF = User("system:apiserver", (MASTERS, AUTHENTICATED))


class LocalClient(Client):
    def __init__(
        self,
        server: ApiServer,
        user: User = SERVER_ITSELF,
        manager: str = "kube-apiserver",
        origin: Origin = "component",
    ) -> None:
        self._server, self._user, self._manager = server, user, manager
        self._origin: Origin = origin

    @asynccontextmanager
    async def _calling(self, request: Request) -> AsyncIterator[tuple[Call, AuditContext]]:
        await checkpoint()  # A store in memory never waits, so a loop of calls would otherwise hold the event loop.
        namespace = request.namespace if request.resource.namespaced else ""
        if request.resource.namespaced and not namespace and request.verb not in ("list", "watch"):
            namespace = "default"
        manager = request.manager or self._manager
        call = Call(replace(request, namespace=namespace, manager=manager), self._user, self._origin)
        audit = AuditContext(AccessAttributes.of(call.request), "", self._user, call=call)
        auditor, request_log = self._server.auditor, self._server.request_log
        if request_log:
            request_log.begin(audit, is_built_in=self._origin == "component")
        try:
            if auditor:
                audit.uri = "/" + "/".join(request.resource.path(namespace, request.name, request.subresource))
                audit.origin = {"userAgent": self._manager}
                await auditor.begin(audit)
            await self._server.authorizer.require(self._user, audit.access)
            if auditor:
                await auditor.admitted(audit)
            yield call, audit
        except ApiError as error:
            audit.fail(error)
            if isinstance(error, Forbidden):
                self._refused(error)
            raise
        finally:
            if request_log:
                request_log.end(audit)
            if auditor and self._server.auditor:
                await auditor.end(audit)

    def _refused(self, refusal: Forbidden) -> None:
        """React to a 403 before it is raised. Subclasses override this."""

    def _delegate(self, resource: Resource[T]) -> Delegate | None:
        return self._server.registry.delegates.get((resource.group, resource.version))

    async def send(self, request: Request) -> Object | None:
        async with self._calling(request) as (call, audit):
            if delegate := self._delegate(request.resource):
                async with delegate.client(self._user) as remote:
                    return await remote.send(call.request)
            if request.verb == "deletecollection":
                await self._server.delete_collection(call)
                return None
            outcome = await self._server.serve(call)
            reply = outcome.reply
            audit.code = outcome.code
            audit.reply = reply.object if isinstance(reply, Entry) else reply
            return reply.object if isinstance(reply, Entry) else None

    async def send_list(self, request: Request) -> Listing[Object]:
        async with self._calling(request) as (call, audit):
            if delegate := self._delegate(request.resource):
                async with delegate.client(self._user) as remote:
                    return await remote.send_list(call.request)
            page = await self._server.list(call)
            audit.reply = [entry.object for entry in page.entries] if audit.rule else None
            return Listing(tuple(entry.object for entry in page.entries), page.metadata.resource_version)

    async def send_watch(self, request: Request) -> AsyncGenerator[Change[Object], None]:
        async with self._calling(request) as (call, _):
            if delegate := self._delegate(request.resource):
                async with delegate.client(self._user) as remote, aclosing(remote.send_watch(call.request)) as changes:
                    async for change in changes:
                        yield change
                return
            async with self._server.watch(call) as watch:
                async for events in watch.batches():
                    for event_type, entry in events:
                        yield Change(event_type, entry.object)

    def if_empty(self, resource: Resource[T]) -> Empty | None:
        storage = self._server.registry.find(resource.group, resource.version, resource.plural)
        if not storage or storage.compute or storage.collection or self._delegate(resource):
            return None
        return Empty(str(self._server.store.revision), storage.collection.on_next_change)

    async def send_discovery(self) -> Discovery:
        registry = self._server.registry
        # The stored APIServices count, since just after a start they have no delegates yet.
        apis = [api for api in registry.peek_all(APIService) if api.spec.service]
        if self._server.outbound.is_sealed:  # A copy calls none, and so goes by what its source has found.
            apis = [api for api in apis if not conditions.is_true(api.status.conditions, "Available")]
        remote = [(api.spec.group, api.spec.version) for api in apis]
        available = {key for key, delegate in registry.delegates.items() if delegate.listing}
        return Discovery(discovery.preferred(registry), tuple("/".join(key) for key in remote if key not in available))
