"""The filters that every HTTP request passes: authentication, impersonation, flow control and authorization."""

import asyncio
import logging
from functools import partial
from weakref import WeakKeyDictionary

from aiohttp import web

from wherry.api import errors
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.clock import RealClock
from wherry.server.api import ApiServer
from wherry.server.audit.auditor import AuditContext, Auditor
from wherry.server.authn import certificates
from wherry.server.authn.impersonation import impersonation
from wherry.server.chains.authentication import AuthenticationError, bearer_token
from wherry.server.chains.authorization import ANONYMOUS, AccessAttributes
from wherry.server.discovery import is_built_in
from wherry.server.flowcontrol.priority_and_fairness import PriorityAndFairness
from wherry.server.http import replies, routes
from wherry.server.http.discovery_handler import DiscoveryHandler
from wherry.server.http.health import HealthChecks
from wherry.server.http.metrics import MetricsHandler
from wherry.server.http.negotiation import JSON
from wherry.server.http.proxies import to_delegate
from wherry.server.http.resources import ResourceHandler, method_not_allowed
from wherry.server.http.version import serve_version
from wherry.wire.http import Handler
from wherry.wire.zpages import ZPages

log = logging.getLogger(__name__)


class HandlerChain:
    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self._peers: WeakKeyDictionary[object, certificates.Peer | None] = WeakKeyDictionary()  # By TLS connection.
        self.resources = ResourceHandler(server)
        self.discovery = DiscoveryHandler(server, self.resources.streams)
        self._flow_control = PriorityAndFairness(server)
        checks = HealthChecks(server.store)
        self._metrics = MetricsHandler(server, self._flow_control, checks)
        health = checks.handle
        # By the first segment of the path.
        self.paths: dict[str, Handler] = {
            "": self._index,
            "api": self.discovery.api,
            "apis": self.discovery.api,
            "healthz": health,
            "livez": health,
            "metrics": self._metrics.handle,
            "readyz": health,
            "version": partial(serve_version, server.level),
        }
        pages = ZPages("apiserver", server.level, self.paths, RealClock().now())
        self.flags = pages.flags  # What `/flagz` shows. A program that has flags adds them.
        for gate, path, page in (
            ("ComponentFlagz", "flagz", pages.flagz),
            ("ComponentStatusz", "statusz", pages.statusz),
        ):
            if server.level.has(gate):
                self.paths[path] = page

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        try:
            route = routes.route(http.method, http.rel_url.raw_path, http.query)
        except ApiError as error:
            return replies.refusal(http, error)
        audit = AuditContext(route.access, http.raw_path)
        measurement = self._metrics.begin(route.access)
        code = 200
        if request_log := self._server.request_log:
            request_log.begin(audit)
        try:
            if auditor := self._server.auditor:
                response = await self._audited(http, route, audit, auditor)
            else:
                response = await self._answer(http, route, audit)
            code = audit.code = response.status
            return response
        finally:
            if request_log:
                request_log.end(audit)
            self._metrics.end(measurement, code)

    async def _audited(
        self, http: web.BaseRequest, route: routes.Route, audit: AuditContext, auditor: Auditor
    ) -> web.StreamResponse:
        audit.origin = {"sourceIPs": [http.remote], "userAgent": _printable(http.headers.get("User-Agent", ""))}
        audit.uri = _printable(audit.uri)
        try:
            response = await self._answer(http, route, audit)
            audit.code = response.status
            return response
        finally:
            await auditor.end(audit)

    async def _answer(self, http: web.BaseRequest, route: routes.Route, audit: AuditContext) -> web.StreamResponse:
        authorizer, auditor = self._server.authorizer, self._server.auditor
        try:
            audit.user = await self._authenticate(http)
            if auditor:
                await auditor.begin(audit)
            level = self._server.level
            if assumed := await impersonation(audit.user, http.headers.items(), route.access, authorizer, level):
                audit.impersonated, audit.impersonation_constraint = assumed
            return await self._with_flow_control(http, route, audit.impersonated or audit.user, audit)
        except ApiError as error:
            audit.fail(error)
            return replies.refusal(http, error)
        except (ConnectionError, web.HTTPException, web.RequestPayloadError):
            raise
        except Exception:
            log.exception("%s %s failed", http.method, http.path)
            if http.writer.output_size:  # Too late for a status: only a broken connection tells the client.
                raise
            return replies.refusal(http, errors.internal("the server's log has the cause"))

    async def _with_flow_control(
        self, http: web.BaseRequest, route: routes.Route, user: User, audit: AuditContext
    ) -> web.StreamResponse:
        classification = self._flow_control.classify(user, route.access)
        if classification and self._flow_control.limits(classification, user, route.access):
            async with self._flow_control.seated(classification, user, route.access):
                response = await self._authorized(http, route, user, audit)
        else:
            response = await self._authorized(http, route, user, audit)
        if classification and not response.prepared:
            response.headers.update(classification.headers)
        return response

    async def _authorized(
        self, http: web.BaseRequest, route: routes.Route, user: User, audit: AuditContext
    ) -> web.StreamResponse:
        await self._server.authorizer.require(user, route.access)
        if auditor := self._server.auditor:
            await auditor.admitted(audit)
        if not (seconds := routes.timeout_of(route.access, http.query)):
            return await self._dispatch(http, route, user, audit)
        try:
            async with asyncio.timeout(seconds):
                return await self._dispatch(http, route, user, audit)
        except TimeoutError:
            if http.writer.output_size:  # Too late for a status.
                raise ConnectionAbortedError from None
            raise ApiError(
                504, "Timeout: the request was not done in the time asked for. A write may still happen"
            ) from None

    async def _dispatch(
        self, http: web.BaseRequest, route: routes.Route, user: User, audit: AuditContext
    ) -> web.StreamResponse:
        first, group, version, *_ = *http.path.removeprefix("/openapi/v3").split("/")[1:], "", "", ""
        if first == "apis" and (delegate := self._server.registry.delegates.get((group, version))):
            return await to_delegate(http, delegate, user)
        if first == "apis" and group and not is_built_in(group) and not self._serves(route.access, group, version):
            return replies.text("404 page not found\n", 404)
        if route.access.resource:
            return await self.resources.handle(http, route, user, audit)
        handler = self.paths.get(http.path.removeprefix("/").partition("/")[0])
        if handler and http.method not in ("GET", "HEAD"):
            raise method_not_allowed()
        return await handler(http) if handler else replies.text("404 page not found\n", 404)

    def _serves(self, access: AccessAttributes, group: str, version: str) -> bool:
        if access.resource:
            return self._server.registry.find(group, version, access.resource) is not None
        versions = self.discovery.listings().get(group, {})
        return version in versions if version else bool(versions)

    async def _authenticate(self, http: web.BaseRequest) -> User:
        connection = http.get_extra_info("ssl_object")
        if connection and connection not in self._peers:
            self._peers[connection] = certificates.peer_of(connection, self._server.client_cas)
        try:
            peer = self._peers[connection] if connection else None
            if peer and (user := peer.user(http.headers.items())):
                self._metrics.note_certificate(peer.expiry)
                return user
            token = bearer_token(http.headers)
            return (await self._server.authenticator.identify(token, ())).user if token else ANONYMOUS
        except AuthenticationError as rejection:
            log.info("the credential of %s was rejected: %s", http.remote, rejection)
            raise ApiError(401, "Unauthorized") from None

    async def _index(self, http: web.BaseRequest) -> web.StreamResponse:
        paths = {f"/{name}" for name in self.paths if name}
        for group, versions in self.discovery.listings().items():
            root = f"/apis/{group}" if group else "/api"
            paths |= {root, *(f"{root}/{version}" for version in versions)}
        return await replies.send(http, [json.encode({"paths": sorted(paths)})], JSON)


def _printable(text: str) -> str:
    """Replace the bytes in a header that are not UTF-8."""
    return text.encode(errors="replace").decode()
