"""Serves the page on loopback, to whoever has the secret in its address."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from importlib.resources import files
from typing import Any

import msgspec
from aiohttp import web

from wherry.api.errors import ApiError
from wherry.api.types.objects import CustomObject, Object, Resource
from wherry.client.remote import RemoteClient
from wherry.dashboard.details import ANSWERS, Question
from wherry.dashboard.model import Model
from wherry.dashboard.overview import Focus, Usage, overview
from wherry.explain.remote import WhoAmI, who_am_i
from wherry.explain.text import one_line
from wherry.tasks import Tasks
from wherry.wire.http import HttpServer

_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_NODE_METRICS = Resource("metrics.k8s.io", "v1beta1", "nodes", "NodeMetrics", False, CustomObject)
_LONGEST_WAIT = 5  # Usage, the time and a lost connection come with no event.
_SAMPLE_LIFE = timedelta(seconds=_LONGEST_WAIT)


class _Site:
    def __init__(self, client: RemoteClient, tasks: Tasks, model: Model, greeting: WhoAmI) -> None:
        self.token = secrets.token_urlsafe(24)
        self._client, self._clock, self._model, self._greeting = client, tasks.clock, model, greeting
        self._resources: dict[tuple[str, str], Resource[Object]] = {}  # By group and kind.
        self._usage: Usage = {}
        self._sampled_at = self._clock.now() - _SAMPLE_LIFE

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        try:
            self._admit(http)
            if http.path in _FILES:
                name, media = _FILES[http.path]
                text = (files(__package__) / "static" / name).read_text("utf-8").replace("{{token}}", self.token)
                return web.Response(text=text, content_type=media, headers=_HEADERS)
            code, answer = 200, await self._answer(http.path.removeprefix("/api/"), http.query)
        except ApiError as error:
            code, answer = error.code, {"error": one_line(error.message)}
        body = msgspec.json.encode(answer)
        return web.Response(body=body, status=code, content_type="application/json", headers=_HEADERS)

    def _admit(self, http: web.BaseRequest) -> None:
        # A site that points its own name at 127.0.0.1 still sends that name. The port may differ, through a tunnel.
        if http.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
            raise ApiError(403, "the dashboard answers only at 127.0.0.1 and localhost")
        if not secrets.compare_digest(http.query.get("token", "").encode(errors="replace"), self.token.encode()):
            raise ApiError(401, "open the whole address that `wherry dashboard` has printed")
        if http.method not in ("GET", "HEAD"):
            raise ApiError(405, "the dashboard is read-only")

    async def _answer(self, topic: str, query: Mapping[str, str]) -> dict[str, Any]:
        if topic == "overview":
            return await self._overview(query)
        if topic not in ANSWERS:
            raise ApiError(404, "the dashboard has no such page")
        name, namespace = query.get("name", ""), query.get("namespace", "")
        if not name or {name, namespace} & {".", ".."} or "/" in name + namespace:
            raise ApiError(400, "that is not the name of an object")
        resource = await self._resource(query.get("api_version", "").rpartition("/")[0], query.get("kind", ""))
        return await ANSWERS[topic](Question(self._client, resource, name, namespace * resource.namespaced, query))

    async def _resource(self, group: str, kind: str) -> Resource[Object]:
        if (group, kind) not in self._resources:
            served = (each.resource for each in await self._client.discover())
            self._resources = {(resource.group, resource.kind): resource for resource in served}
        if (group, kind) not in self._resources:
            raise ApiError(404, f"the cluster has no kind {kind}")
        return self._resources[group, kind]

    async def _overview(self, query: Mapping[str, str]) -> dict[str, Any]:
        """Answer with the overview. Given the version that the page has, it first waits for a change."""
        try:
            focus = msgspec.json.decode(query.get("focus", "{}"), type=Focus)
        except (ValueError, RecursionError) as error:
            raise ApiError(400, f"the focus cannot be read: {error}") from None
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT):
                await self._model.changed.until(lambda: str(self._model.version) != query.get("since"))
        await self._sample()
        return overview(self._model, focus, self._usage) | {"user": self._greeting.user, "now": str(self._greeting.now)}

    async def _sample(self) -> None:
        if self._clock.now() - self._sampled_at < _SAMPLE_LIFE:
            return
        self._sampled_at = self._clock.now()
        try:
            async with asyncio.timeout(1):
                self._greeting = await who_am_i(self._client)
                measured = (await self._client.list(_NODE_METRICS)).items
        except (ApiError, TimeoutError):  # Metrics are optional, and the informers tell of a server that is down.
            measured = ()
        self._usage = {each.metadata.name: each.body.get("usage", {}) for each in measured}


@asynccontextmanager
async def serving(
    client: RemoteClient, tasks: Tasks, listener: socket.socket, namespace: str = "", home: str = "default"
) -> AsyncIterator[str]:
    """Serve the page, and yield its address. `namespace` and `home` are as for `Model.start`."""
    model = Model(client, tasks)
    site = _Site(client, tasks, model, await who_am_i(client))
    await model.start(namespace, home)
    server = HttpServer(site.handle)
    await server.listen(listener, None)
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/?token={site.token}"
    finally:
        await server.close()
