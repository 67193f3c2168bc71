"""Serves the page on loopback, to whoever has the secret in its address."""

import secrets
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from html import escape
from importlib.resources import files
from typing import Any

import msgspec
from aiohttp import web

from wherry.api.errors import ApiError
from wherry.api.types.core import Pod
from wherry.dashboard.details import ANSWERS, Question, log_chunks
from wherry.dashboard.focus import Focus
from wherry.dashboard.link import Link
from wherry.dashboard.overview import overview
from wherry.explain.text import one_line, sentence
from wherry.wire.http import HttpServer

_MEDIA = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_SCRIPTS = ("address.js", "asking.js", "dom.js", "logs.js", "overview.js", "page.js", "panel.js", "plots.js")
_OPEN_FILES = ("icon.svg", "page.css")  # They hold nothing of the cluster, and the page that refuses needs them.
_FILES = {"/": "index.html"} | {f"/{name}": name for name in (*_SCRIPTS, *_OPEN_FILES)}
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
_OUTDATED = (
    "This address is incomplete, or is from an earlier start of the dashboard. "
    "Open the whole address that the command has printed last"
)


def _file(name: str, status: int = 200, **values: str) -> web.Response:
    text = (files(__package__) / "static" / name).read_text("utf-8")
    for key, value in values.items():
        text = text.replace(f"{{{{{key}}}}}", escape(value))
    return web.Response(text=text, status=status, content_type=_MEDIA[name.rpartition(".")[2]], headers=_HEADERS)


def _json(answer: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(answer)
    return web.Response(body=body, status=status, content_type="application/json", headers=_HEADERS)


class _Site:
    def __init__(self, link: Link) -> None:
        self.token = secrets.token_urlsafe(24)
        self._link = link

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        try:
            if _FILES.get(http.path) in _OPEN_FILES:
                return _file(_FILES[http.path])
            self._admit(http)
            if http.path in _FILES:
                return _file(_FILES[http.path], token=self.token)
            if http.path == "/log":
                return await self._save_log(http)
            return _json(await self._answer(http.path.removeprefix("/api/"), http.query))
        except ApiError as error:
            if http.writer.output_size:  # Too late for a status: only a broken connection tells the browser.
                raise
            if http.path.startswith("/api/"):
                return _json({"error": one_line(error.message)}, error.code)
            return _file("refusal.html", error.code, message=sentence(one_line(error.message)))

    def _admit(self, http: web.BaseRequest) -> None:
        # A site that points its own name at 127.0.0.1 still sends that name. The port may differ, through a tunnel.
        if http.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
            raise ApiError(403, "The dashboard answers only at 127.0.0.1 and localhost")
        if not secrets.compare_digest(http.query.get("token", "").encode(errors="replace"), self.token.encode()):
            raise ApiError(401, _OUTDATED)
        if http.method not in ("GET", "HEAD"):
            raise ApiError(405, "The dashboard is read-only")

    async def _answer(self, topic: str, query: Mapping[str, str]) -> dict[str, Any]:
        if topic == "overview":
            return await self._overview(query)
        if topic not in ANSWERS:
            raise ApiError(404, "The dashboard has no such page")
        return await ANSWERS[topic](await self._question(query))

    async def _question(self, query: Mapping[str, str]) -> Question:
        """Read which object is meant. `why` names none by its group, so a link may lack that."""
        link = self._link
        group, kind, namespace, name = (query.get(key, "") for key in ("group", "kind", "namespace", "name"))
        if not name or {name, namespace} & {".", ".."} or "/" in name + namespace:
            raise ApiError(400, "That is not the name of an object")
        rows = [row for row in link.model.find(kind, namespace, name) if group in ("", row.group)]
        row = min(rows, key=lambda row: row.group, default=None)
        served = [each.resource for each in await link.model.mirror.discover() if each.resource.kind == kind]
        wanted = row.group if row else group
        resource = next((each for each in served if each.group == wanted), None if group else next(iter(served), None))
        if not resource:
            raise ApiError(404, f"The cluster has no kind {kind}")
        uid = row.uid if row else ""
        return Question(link.client, resource, name, namespace * resource.namespaced, query, uid, link.usage.of(uid))

    async def _save_log(self, http: web.BaseRequest) -> web.StreamResponse:
        asked = await self._question(http.query)
        pod = await asked.client.get(Pod, asked.name, asked.namespace)
        headers = {"Content-Type": "text/plain; charset=utf-8", "Content-Disposition": "attachment"}
        response = web.StreamResponse(headers=_HEADERS | headers)
        async with aclosing(log_chunks(asked, pod)) as chunks:
            async for chunk in chunks:
                await response.prepare(http)
                await response.write(chunk)
        return response

    async def _overview(self, query: Mapping[str, str]) -> dict[str, Any]:
        """Answer with the overview. Given the version that the page has, it first waits for a change."""
        try:
            focus = msgspec.json.decode(query.get("focus", "{}"), type=Focus)
        except (ValueError, RecursionError) as error:
            raise ApiError(400, f"The address cannot be read: {error}") from None
        link = self._link
        await link.news(query.get("since", ""))
        state, advice = link.state()
        answer = {"version": link.version, "state": state, "advice": advice}
        answer |= {"user": link.greeting.user, "now": str(link.greeting.now)}
        is_known = str(link.version) == query.get("since")
        return answer if is_known else answer | overview(link.model, focus, link.usage)


@asynccontextmanager
async def serving(link: Link, listener: socket.socket) -> AsyncIterator[str]:
    """Serve the page, and yield its address."""
    site = _Site(link)
    server = HttpServer(site.handle)
    await server.listen(listener, None)
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/?token={site.token}"
    finally:
        await server.close()
