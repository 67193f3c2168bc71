"""Implements `Client` over HTTPS, for a component on another machine or on another implementation's API server."""

import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from typing import Any
from urllib.parse import quote
from weakref import WeakSet

import aiohttp
import msgspec
from yarl import URL

from wherry.api import errors
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.requests import Change, ChangeType, DiscoveredResource, Listing, PatchType, Request
from wherry.api.types.apidiscovery import APIGroupDiscovery
from wherry.api.types.autoscaling_v1 import Scale
from wherry.api.types.meta import APIResourceList, ListMeta, Status
from wherry.api.types.objects import CustomObject, Object, Resource, resource_of
from wherry.client.base import Client, Discovery
from wherry.client.request_metrics import METHODS
from wherry.kinds.builtin import RESOURCES
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Tasks

_JSON = "application/json"
_WATCH_SECONDS = 600
_WATCH = aiohttp.ClientTimeout(total=_WATCH_SECONDS + 30, sock_connect=10)  # Finds a connection that died silently.


class _Typed(msgspec.Struct):
    kind: str = ""


class _Items(msgspec.Struct):
    metadata: msgspec.Raw
    items: list[msgspec.Raw] | None = None


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Response(aiohttp.ClientResponse):
    def close(self) -> None:
        """Drop an unfinished reply's connection at once: TLS's farewell might outlast the event loop."""
        if self.connection and self.connection.transport:
            self.connection.transport.abort()
        super().close()


class RemoteClient(Client):
    def __init__(
        self,
        server: str,
        tls: ssl.SSLContext,
        tasks: Tasks,
        headers: Sequence[tuple[str, str]] = (),
        server_name: str = "",
        silent_seconds: float | None = None,
    ) -> None:
        """Make a client. A request other than a watch fails if the server says nothing for `silent_seconds`."""
        self._timeout = aiohttp.ClientTimeout(total=70, sock_connect=10, sock_read=silent_seconds)
        self._server, self._server_name, self._tasks = server, server_name, tasks
        self._open: WeakSet[aiohttp.ClientResponse] = WeakSet()
        connector = aiohttp.TCPConnector(limit=0, ssl=tls)  # Each watch holds a connection.
        self._session = aiohttp.ClientSession(connector=connector, headers=headers, response_class=_Response)

    @classmethod
    def of(
        cls, config: Kubeconfig, tasks: Tasks, manager: str = "wherry", silent_seconds: float | None = None
    ) -> "RemoteClient":
        headers = [("User-Agent", manager)]
        if config.token:
            headers.append(("Authorization", f"Bearer {config.token}"))
        return cls(config.server, config.tls(), tasks, headers, config.server_name, silent_seconds)

    async def close(self) -> None:
        for response in list(self._open):  # The session would leave their readers waiting for ever.
            response.close()
        await self._session.close()

    aclose = close  # For `contextlib.aclosing`.

    @asynccontextmanager
    async def _exchange(
        self, method: str, path: Sequence[str], **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        url = URL(f"{self._server}/{'/'.join(quote(part, safe='') for part in path)}", encoded=True)
        options = {"timeout": self._timeout, "server_hostname": self._server_name or None} | options
        try:
            async with self._session.request(method, url, allow_redirects=False, **options) as response:
                self._open.add(response)
                with closing(response):
                    if response.status >= 300:
                        raise _refusal(response.status, await response.read())
                    yield response
        # aiohttp raises RuntimeError for a session or a connection that has closed while nobody was reading.
        except (aiohttp.ClientError, OSError, RuntimeError, msgspec.DecodeError) as error:
            raise ApiError(503, f"no answer from {self._server}: {error or type(error).__name__}") from error

    def _request(self, request: Request, **options: Any) -> Any:
        resource, query, patch = request.resource, request.query, request.patch
        parameters = {
            "labelSelector": query.labels,
            "fieldSelector": query.fields,
            "metricLabelSelector": query.metric_labels,
            "resourceVersion": query.resource_version,
            "resourceVersionMatch": query.match,
            "allowWatchBookmarks": "true" if query.bookmarks else "",
            "history": "true" if query.history else "",
            "watch": "true" if request.verb == "watch" else "",
            "timeoutSeconds": str(_WATCH_SECONDS) if request.verb == "watch" else "",
            "dryRun": "All" if request.dry_run else "",
            "fieldManager": request.manager or ("wherry" if patch and patch.type == PatchType.APPLY else ""),
            "fieldValidation": "" if request.field_validation == "Warn" else request.field_validation,
            "force": "true" if patch and patch.force else "",
        }
        body: object = patch.document if patch else request.body and _stamped(request.body, resource)
        if request.verb.startswith("delete"):
            body = request.deletion.replace(dry_run=("All",)) if request.dry_run else request.deletion
        namespace = request.namespace or ("" if request.verb in ("list", "watch") else "default")
        return self._exchange(
            METHODS.get(request.verb, "GET"),
            resource.path(namespace, request.name, request.subresource),
            params={name: value for name, value in parameters.items() if value},
            data=None if body is None else json.encode(body),
            headers={"Accept": _JSON, "Content-Type": patch.type if patch else _JSON},
            **options,
        )

    async def send(self, request: Request) -> Object | None:
        async with self._request(request) as response:
            data = await response.read()
            if request.verb == "deletecollection" or msgspec.json.decode(data, type=_Typed).kind == "Status":
                return None
        cls = Scale if request.subresource == "scale" else type(request.body) if request.body else request.resource.type
        return json.decode(data, CustomObject if request.query.history else cls)

    async def send_list(self, request: Request) -> Listing[Object]:
        async with self._request(request) as response:
            reply = msgspec.json.decode(await response.read(), type=_Items)
        resource = request.resource
        items = tuple(resource.stamp(json.decode(bytes(item), resource.type)) for item in reply.items or ())
        return Listing(items, json.decode(bytes(reply.metadata), ListMeta).resource_version)

    async def send_watch(self, request: Request) -> AsyncGenerator[Change[Object], None]:
        async with self._request(request, timeout=_WATCH) as response:
            unfinished = b""
            while True:
                with self._tasks.idle():
                    chunk = await response.content.readany()
                if not chunk:
                    return
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in filter(None, lines):
                    yield _change(msgspec.json.decode(line, type=_Event), request.resource)

    async def log(self, pod: Object, container: str, previous: bool, lines: int) -> str:
        """Return the last lines of a container's log."""
        namespace, name = pod.key
        query = {"container": container, "previous": str(previous).lower(), "tailLines": lines, "limitBytes": 2**22}
        async with self._exchange("GET", resource_of(type(pod)).path(namespace, name, "log"), params=query) as response:
            return (await response.read()).decode(errors="replace")

    async def log_chunks(
        self, pod: Object, container: str, previous: bool, lines: int | None
    ) -> AsyncGenerator[bytes, None]:
        """Yield a container's log as it arrives: its last lines, or all of it."""
        query = {"container": container, "previous": str(previous).lower()} | ({"tailLines": lines} if lines else {})
        async with self._exchange("GET", resource_of(type(pod)).path(*pod.key, "log"), params=query) as response:
            async for chunk in response.content.iter_any():
                yield chunk

    async def ask_kubelet(self, node: Object, page: str, method: str = "GET", **query: str) -> bytes:
        path = (*resource_of(type(node)).path("", node.metadata.name, "proxy"), page)
        async with self._exchange(method, path, params=query) as response:
            return await response.read()

    async def version(self) -> str:
        """Return the version of Kubernetes that the server answers as, such as `1.35`."""
        async with self._exchange("GET", ["version"]) as response:
            said = msgspec.json.decode(await response.read(), type=dict[str, str])
        return f"1.{(said.get('emulationMinor') or said['minor']).rstrip('+')}"

    async def resources_of(self, group: str, version: str) -> APIResourceList:
        async with self._exchange("GET", ["apis", group, version]) as response:
            return json.decode(await response.read(), APIResourceList)

    async def send_discovery(self) -> Discovery:
        accept = {"Accept": f"{_JSON};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
        types = {(resource.api_version, resource.plural): resource.type for resource in RESOURCES}
        found: dict[str, DiscoveredResource] = {}
        stale: list[str] = []
        for root in ("api", "apis"):
            async with self._exchange("GET", [root], headers=accept) as response:
                groups = msgspec.json.decode(await response.read(), type=_Items).items or ()
            for group in (json.decode(bytes(item), APIGroupDiscovery) for item in groups):
                stale += (f"{group.metadata.name}/{v.version}" for v in group.versions if v.freshness == "Stale")
                for version, entry in ((v.version, entry) for v in group.versions for entry in v.resources):
                    name = group.metadata.name
                    kind = entry.response_kind.kind if entry.response_kind else ""
                    cls = types.get((f"{name}/{version}".lstrip("/"), entry.resource), CustomObject)
                    resource = Resource(name, version, entry.resource, kind, entry.scope == "Namespaced", cls)
                    served = DiscoveredResource(
                        resource, tuple(entry.verbs), entry.short_names, entry.singular_resource
                    )
                    found.setdefault(resource.name, served)
        return Discovery(list(found.values()), tuple(stale))


def _stamped(body: Object, resource: Resource[Object]) -> Object:
    return (resource if type(body) is resource.type else resource_of(type(body))).stamp(body)


def _change(event: _Event, resource: Resource[Object]) -> Change[Object]:
    if event.type == "ERROR":
        raise _refusal(500, bytes(event.object))
    happening: ChangeType = event.type  # type: ignore[assignment]
    return Change(happening, json.decode(bytes(event.object), resource.type))


def _refusal(code: int, body: bytes) -> ApiError:
    try:
        status = json.decode(body, Status)
    except ApiError:
        status = Status()
    return errors.from_status(status) if status.code else ApiError(code, body[:500].decode(errors="replace").strip())
