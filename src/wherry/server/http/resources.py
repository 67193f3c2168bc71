"""Answers the HTTP requests that are about resources."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from aiohttp import web

from wherry.api import errors
from wherry.api.errors import ApiError
from wherry.api.requests import Request, User
from wherry.api.types.meta import StatusDetails
from wherry.api.types.objects import CustomObject
from wherry.frozen import Frozen
from wherry.kinds.kind import Kind
from wherry.server.api import ApiServer
from wherry.server.audit.auditor import AuditContext
from wherry.server.call import Call
from wherry.server.http import replies
from wherry.server.http.bodies import call_of
from wherry.server.http.negotiation import JSON, METADATA, METADATA_LIST, PROTOBUF, TABLE, YAML, negotiate
from wherry.server.http.rendering import Renderer, render
from wherry.server.http.routes import Route
from wherry.server.http.watches import EventStream
from wherry.server.registry import RestStorage
from wherry.server.rest import history
from wherry.server.rest.scale import scale_kind
from wherry.store.entry import Entry

R = TypeVar("R")
_ON_A_COLLECTION = ("list", "watch", "create", "deletecollection")
_WITH_TABLES = ("", "status", "scale", "finalize")  # Subresources.


class StreamingSubresource(Frozen):
    """A subresource that answers with bytes of its own, such as a log or a terminal."""

    kind: str
    verbs: tuple[str, ...]
    serve: Callable[[web.BaseRequest, Route, Call], Awaitable[web.StreamResponse]]


def method_not_allowed() -> ApiError:
    return ApiError(405, "the server does not allow this method on the requested resource", details=StatusDetails())


class ResourceHandler:
    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self.streams: dict[tuple[str, str], StreamingSubresource] = {}  # By resource and subresource.

    def _resolve(self, route: Route) -> tuple[RestStorage[Any], StreamingSubresource | None]:
        access = route.access
        storage = self._server.registry.find(access.group, access.version, access.resource)
        if not storage:
            raise errors.no_such_path()
        resource = storage.kind.resource
        stream = self.streams.get((resource.name, access.subresource))
        verbs = stream.verbs if stream else storage.verbs(access.subresource)
        is_misplaced = bool(route.namespace) != resource.namespaced and bool(route.namespace or route.name)
        if not verbs and resource.type is CustomObject:
            raise errors.not_found(resource, route.name)
        if not verbs or is_misplaced or (route.rest and access.subresource != "proxy"):
            raise errors.no_such_path()
        if access.subresource == "proxy":  # Passes on any method.
            return storage, stream
        fits = access.verb == "watch" or access.subresource or (access.verb in _ON_A_COLLECTION) != bool(route.name)
        spans_namespaces = resource.namespaced and not route.namespace
        if access.verb not in verbs or not fits or (spans_namespaces and access.verb not in ("list", "watch")):
            raise method_not_allowed()
        return storage, stream

    async def handle(self, http: web.BaseRequest, route: Route, user: User, audit: AuditContext) -> web.StreamResponse:
        storage, stream = self._resolve(route)
        if stream:
            request = Request("get", storage.kind.resource, route.namespace, route.name, route.access.subresource)
            audit.call = Call(request, user)
            return await stream.serve(http, route, audit.call)
        try:
            call = audit.call = await call_of(http, route, storage, user, self._server.large_objects)
        except ApiError as error:
            audit.fail(error)
            return replies.refusal(http, error, filter(None, [storage.warning]))
        try:
            return await self._answer(http, call, storage, audit)
        except ApiError as error:
            audit.fail(error)
            return replies.refusal(http, error, call.warnings)

    async def _answer(
        self, http: web.BaseRequest, call: Call, storage: RestStorage[Any], audit: AuditContext
    ) -> web.StreamResponse:
        server, verb = self._server, call.request.verb
        is_history = verb == "get" and call.request.query.history
        answers = history.HISTORY if is_history else storage.body_type(call.request.subresource)
        media: tuple[str, ...] = (JSON,) if answers.type is CustomObject else (JSON, PROTOBUF)
        if verb != "watch":
            media += (YAML,)
        has_table = call.request.subresource in _WITH_TABLES and call.request.subresource not in storage.actions
        views = (METADATA, METADATA_LIST, TABLE) if has_table else (METADATA, METADATA_LIST)
        accepted = negotiate(http.headers.get("Accept", ""), views, media)
        kind = storage.kind if answers == storage.kind.resource else Kind(answers)
        if call.request.subresource == "scale" and not is_history:
            kind = scale_kind(storage.kind)
        renderer = Renderer(kind, accepted, http.query.get("includeObject", ""), storage.collection)
        if verb == "watch":
            return await EventStream(http, call, renderer, accepted.media, server.clock).serve(server.watch(call))
        if verb in ("list", "deletecollection"):
            page = await (server.list(call) if verb == "list" else self._shielded(server.delete_collection(call)))
            pieces = renderer.many(page.entries, page.metadata, server.clock.now())
            code = 200
            audit.reply = [entry.object for entry in page.entries] if audit.rule else None
        else:
            outcome = await (server.serve(call) if verb == "get" else self._shielded(server.serve(call)))
            reply, code = outcome.reply, outcome.code
            audit.reply = reply.object if isinstance(reply, Entry) else reply
            if isinstance(reply, Entry):
                compute = server.large_objects.compute_for(0 if accepted.media == JSON else reply.size)
                pieces = iter([await compute(renderer.one, reply, server.clock.now())])
            else:
                pieces = iter([render(reply, accepted.media)])
        return await replies.send(http, pieces, accepted.media, code, call.warnings)

    async def _shielded(self, write: Coroutine[Any, Any, R]) -> R:
        """Run a write in a task of its own, so that it goes on if the client hangs up and `settle` waits for it."""

        async def run() -> R | Exception:
            try:
                return await write
            except Exception as error:  # noqa: BLE001
                return error

        task = self._server.tasks.spawn(run(), "a write over HTTP")
        task.add_done_callback(lambda _: write.close())
        with self._server.tasks.idle():  # An operator's request counts as work, but not while the write is held.
            result = await asyncio.shield(task)
        if not isinstance(result, Exception):
            return result
        try:
            raise result
        finally:
            del result, task  # Its traceback leads here, and a cycle would keep the whole request alive.
