"""The way in over HTTP: authenticate, authorize, and hand the request to whoever answers its path."""

import asyncio
import logging
from weakref import WeakKeyDictionary

from aiohttp import web

from wherry.api import errors
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.server.api import ApiServer
from wherry.server.audit.trail import Auditor, Trail
from wherry.server.authn import certificates
from wherry.server.authn.chain import Rejected, bearer_token
from wherry.server.authn.impersonation import impersonated
from wherry.server.authz.access import ANONYMOUS, Access
from wherry.server.discovery import is_built_in
from wherry.server.fairness.gate import Fairness
from wherry.server.http import replies, routes
from wherry.server.http.description import Description
from wherry.server.http.forms import JSON
from wherry.server.http.metrics import Metrics
from wherry.server.http.proxies import to_delegate
from wherry.server.http.resources import Resources, method_not_allowed
from wherry.wire.http import Handler

log = logging.getLogger(__name__)


class Front:
    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self._peers: WeakKeyDictionary[object, certificates.Peer | None] = WeakKeyDictionary()  # By TLS connection.
        self.resources = Resources(server)
        self.description = description = Description(server, self.resources.streams)
        self._fairness = Fairness(server)
        self._metrics = Metrics(server, self._fairness)
        # By the first segment of the path.
        self.paths: dict[str, Handler] = {
            "": self._index,
            "api": description.api,
            "apis": description.api,
            "healthz": description.health,
            "livez": description.health,
            "metrics": self._metrics.handle,
            "readyz": description.health,
            "version": description.version,
        }

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        try:
            route = routes.route(http.method, http.rel_url.raw_path, http.query)
        except ApiError as error:
            return replies.refusal(http, error)
        trail, measurement, code = Trail(route.access, http.raw_path), self._metrics.begin(route.access), 200
        try:
            if auditor := self._server.auditor:
                response = await self._audited(http, route, trail, auditor)
            else:
                response = await self._answer(http, route, trail)
            code = response.status
            return response
        finally:
            self._metrics.end(measurement, code)

    async def _audited(
        self, http: web.BaseRequest, route: routes.Route, trail: Trail, auditor: Auditor
    ) -> web.StreamResponse:
        trail.origin = {"sourceIPs": [http.remote], "userAgent": _printable(http.headers.get("User-Agent", ""))}
        trail.uri = _printable(trail.uri)
        try:
            response = await self._answer(http, route, trail)
            trail.code = response.status
            return response
        finally:
            await auditor.end(trail)

    async def _answer(self, http: web.BaseRequest, route: routes.Route, trail: Trail) -> web.StreamResponse:
        authorizer, auditor = self._server.authorizer, self._server.auditor
        try:
            trail.user = await self._authenticate(http)
            if auditor:
                await auditor.begin(trail)
            user = await impersonated(trail.user, http.headers.items(), authorizer)
            trail.impersonated = None if user is trail.user else user
            return await self._in_turn(http, route, user, trail)
        except ApiError as error:
            trail.fail(error)
            return replies.refusal(http, error)
        except (ConnectionError, web.HTTPException, web.RequestPayloadError):
            raise
        except Exception:
            log.exception("%s %s failed", http.method, http.path)
            if http.writer.output_size:  # Too late for a status: only a broken connection tells the client.
                raise
            return replies.refusal(http, errors.internal("the server's log has the cause"))

    async def _in_turn(
        self, http: web.BaseRequest, route: routes.Route, user: User, trail: Trail
    ) -> web.StreamResponse:
        placing = self._fairness.place(user, route.access)
        if placing and self._fairness.limits(placing, user, route.access):
            async with self._fairness.seated(placing, user, route.access):
                response = await self._authorized(http, route, user, trail)
        else:
            response = await self._authorized(http, route, user, trail)
        if placing and not response.prepared:
            response.headers.update(placing.headers)
        return response

    async def _authorized(
        self, http: web.BaseRequest, route: routes.Route, user: User, trail: Trail
    ) -> web.StreamResponse:
        await self._server.authorizer.require(user, route.access)
        if auditor := self._server.auditor:
            await auditor.admitted(trail)
        if not (seconds := routes.timeout_of(route.access, http.query)):
            return await self._dispatch(http, route, user, trail)
        try:
            async with asyncio.timeout(seconds):
                return await self._dispatch(http, route, user, trail)
        except TimeoutError:
            if http.writer.output_size:  # Too late for a status.
                raise ConnectionAbortedError from None
            raise ApiError(
                504, "Timeout: the request was not done in the time asked for. A write may still happen"
            ) from None

    async def _dispatch(
        self, http: web.BaseRequest, route: routes.Route, user: User, trail: Trail
    ) -> web.StreamResponse:
        first, group, version, *_ = *http.path.removeprefix("/openapi/v3").split("/")[1:], "", "", ""
        if first == "apis" and (delegate := self._server.catalog.delegates.get((group, version))):
            return await to_delegate(http, delegate, user)
        if first == "apis" and group and not is_built_in(group) and not self._serves(route.access, group, version):
            return replies.text("404 page not found\n", 404)
        if route.access.resource:
            return await self.resources.handle(http, route, user, trail)
        handler = self.paths.get(http.path.removeprefix("/").partition("/")[0])
        if handler and http.method not in ("GET", "HEAD"):
            raise method_not_allowed()
        return await handler(http) if handler else replies.text("404 page not found\n", 404)

    def _serves(self, access: Access, group: str, version: str) -> bool:
        if access.resource:
            return self._server.catalog.find(group, version, access.resource) is not None
        versions = self.description.listings().get(group, {})
        return version in versions if version else bool(versions)

    async def _authenticate(self, http: web.BaseRequest) -> User:
        authenticator, connection = self._server.authenticator, http.get_extra_info("ssl_object")
        if connection and connection not in self._peers:
            self._peers[connection] = certificates.peer_of(connection, authenticator.trusts)
        try:
            if (peer := connection and self._peers[connection]) and (user := peer.user(http.headers.items())):
                return user
            token = bearer_token(http.headers)
            return (await authenticator.identify(token, ())).user if token else ANONYMOUS
        except Rejected as rejection:
            log.info("the credential of %s was rejected: %s", http.remote, rejection)
            raise ApiError(401, "Unauthorized") from None

    async def _index(self, http: web.BaseRequest) -> web.StreamResponse:
        paths = {f"/{name}" for name in self.paths if name}
        for group, versions in self.description.listings().items():
            root = f"/apis/{group}" if group else "/api"
            paths |= {root, *(f"{root}/{version}" for version in versions)}
        return await replies.send(http, [json.encode({"paths": sorted(paths)})], JSON)


def _printable(text: str) -> str:
    """A header can hold bytes that are no UTF-8."""
    return text.encode(errors="replace").decode()
