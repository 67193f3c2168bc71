"""The server's own calls to Services and URLs: webhooks, aggregated APIs and proxies."""

import io
import posixpath
import ssl
from collections.abc import Awaitable, Callable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Protocol
from urllib.parse import quote, unquote, urlsplit

from wherry.api import errors, selectors
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.pods import SIMULATED
from wherry.api.types.core import Endpoints, Node, Pod, Service, ServicePort
from wherry.api.types.discovery import EndpointSlice
from wherry.api.types.objects import resource_of
from wherry.api.values import Json
from wherry.frozen import Frozen
from wherry.pki import tls
from wherry.server.call import Call
from wherry.server.lister import Lister

if TYPE_CHECKING:
    import aiohttp

_LARGEST_REPLY = 64 * 2**20


class ServiceReference(Protocol):
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def port(self) -> int | None: ...
    @property
    def path(self) -> str | None: ...


class WebhookAddress(Protocol):
    @property
    def url(self) -> str | None: ...
    @property
    def service(self) -> ServiceReference | None: ...
    @property
    def ca_bundle(self) -> bytes: ...


class Target(Frozen):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _normalized(url: str) -> str:
    """Normalize a URL's path, as Kubernetes does. envtest's webhook paths begin with two slashes."""
    parts = urlsplit(url)
    return parts._replace(path=quote(posixpath.normpath("/" + unquote(parts.path).lstrip("/")), "/:@$&+,;=")).geturl()


_trusting = lru_cache(maxsize=64)(tls.trusting)


class NotCalled(ApiError):
    """A copy of a cluster has not called a webhook, since nobody has routed it."""


class Outbound:
    """Makes the server's HTTP calls. It dials a Service's endpoints directly, so it needs no service proxy."""

    def __init__(self, lister: Lister) -> None:
        self._lister = lister
        self._session: aiohttp.ClientSession | None = None
        self._turn = 0
        self.routes: dict[tuple[str, str], Target] = {}
        self.on_route: list[Callable[[str, str], object]] = []
        # Posts a review to an operator that runs inside the simulation. It returns None for any other webhook.
        self.local_webhooks: Callable[[WebhookAddress, bytes, float], Awaitable[bytes | None]] | None = None
        # Returns the loopback address that stands for a pod's or a node's, where that itself cannot be dialled.
        self.stand_in: Callable[[Target], Target | None] = lambda _: None
        # In a copy of another cluster, every address is one of that cluster's. So only what is routed gets called.
        self.is_sealed = False
        self.on_skipped: list[Callable[[str, Call | None], object]] = []  # Told of each webhook that is not called.

    def routed(self, namespace: str, name: str) -> Target | None:
        return self.routes.get((namespace, name))

    def route(self, namespace: str, name: str, target: Target) -> None:
        """Send calls for every port of a Service, which need not exist, to `target`."""
        self.routes[namespace, name] = target
        for listener in self.on_route:
            listener(namespace, name)

    @property
    def session(self) -> "aiohttp.ClientSession":
        import aiohttp

        if not self._session:
            connector = aiohttp.TCPConnector(limit=0)
            self._session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def reach(self, endpoint: Target, node_name: str, what: str) -> Target:
        """Return the address to dial for an endpoint.

        Raises a 503 for a simulated one that nothing stands in for: its address is made up, and could be anyone's.
        """
        if local := self.stand_in(endpoint):
            return local
        node = self._lister.peek(Node, node_name) if node_name else None
        if self.is_sealed or (node and SIMULATED in node.metadata.labels):
            raise ApiError(503, f"{what} is simulated, so nothing listens there")
        return endpoint

    def resolve(self, namespace: str, name: str, port: int | str, *, only_pods: bool = False) -> Target:
        """Return an address to dial for a Service's port, given by number or name. Raises a 404 or a 503.

        With `only_pods`, for a caller who chooses the Service, it never leads to an address outside the cluster.
        """
        if routed := self.routed(namespace, name):
            return routed
        return self.reach(*self.endpoint(namespace, name, port, only_pods=only_pods), f"the pod behind service {name}")

    def endpoint(self, namespace: str, name: str, port: int | str, *, only_pods: bool) -> tuple[Target, str]:
        """Choose one of a Service's ready endpoints, and return it with the name of its node."""
        service = self._lister.peek(Service, name, namespace)
        if not service:
            raise errors.not_found(resource_of(Service), name)
        if service.spec.type == "ExternalName" and isinstance(port, int) and not only_pods:
            return Target(service.spec.external_name, port), ""
        chosen = next((each for each in service.spec.ports if port in (each.port, each.name)), None)
        if not chosen:
            raise ApiError(503, f'no service port {port} found for service "{name}"')
        backends = list(self._in_slices(service, chosen)) or list(self._in_endpoints(service, chosen))
        if only_pods:
            addresses = {each.ip for pod in self._lister.peek_all(Pod, namespace) for each in pod.status.pod_ips}
            backends = [backend for backend in backends if backend[0].host in addresses]
        if not backends:
            raise ApiError(503, f'no endpoints available for service "{name}"')
        self._turn += 1
        return backends[self._turn % len(backends)]

    def _in_slices(self, service: Service, port: ServicePort) -> Iterator[tuple[Target, str]]:
        owned = selectors.of_labels({"kubernetes.io/service-name": service.metadata.name})
        for each in self._lister.peek_all(EndpointSlice, service.metadata.namespace):
            numbers = [p.port for p in each.ports if (p.name or "") == port.name and p.port]
            for endpoint in each.endpoints if numbers and owned.matches(each.metadata.labels) else ():
                if endpoint.conditions.ready is not False:
                    yield Target(endpoint.addresses[0], numbers[0]), endpoint.node_name or ""

    def _in_endpoints(self, service: Service, port: ServicePort) -> Iterator[tuple[Target, str]]:
        endpoints = self._lister.peek(Endpoints, service.metadata.name, service.metadata.namespace)
        for subset in endpoints.subsets if endpoints else ():
            for number in (each.port for each in subset.ports if each.name == port.name):
                yield from ((Target(address.ip, number), address.node_name or "") for address in subset.addresses)

    async def call_webhook(self, address: WebhookAddress, review: Json, seconds: float) -> Json:
        """Send a review to a webhook. Raises a 503 unless JSON comes back within `seconds` of real time."""
        body = json.encode(review)
        if self.local_webhooks and (local := await self.local_webhooks(address, body, seconds)) is not None:
            return json.parse(local)
        if self.is_sealed and not (address.service and self.routed(address.service.namespace, address.service.name)):
            raise NotCalled(503, "a copy of a cluster calls only the webhooks that are routed")
        url, server_name = address.url or "", ""
        if service := address.service:
            server_name = f"{service.name}.{service.namespace}.svc"
            url = f"https://{self.resolve(service.namespace, service.name, service.port or 443)}{service.path or '/'}"
        try:
            url, trust = _normalized(url), _trusting(address.ca_bundle)
        except ValueError as error:
            raise ApiError(503, f'Post "{url}": {error}') from None
        url = f"{url}?timeout={seconds:g}s"
        reply = await self.fetch(url, trust, seconds, body, server_name, is_external=not service)
        return json.parse(reply)

    def note_skipped(self, webhook: str, call: Call | None) -> None:
        for listener in self.on_skipped:
            listener(webhook, call)

    async def fetch(
        self,
        url: str,
        trust: ssl.SSLContext,
        seconds: float,
        body: bytes | None = None,
        server_name: str = "",
        token: str = "",
        *,
        is_external: bool = True,
    ) -> bytes:
        """POST a JSON body, or GET without one. Raises a 503 unless it succeeds within `seconds` of real time."""
        import aiohttp

        from wherry.wire.http_proxy import proxy_for

        method = "Get" if body is None else "Post"
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        try:
            async with self.session.request(
                method.upper(),
                url,
                data=body and io.BytesIO(body),
                headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}),
                ssl=trust,
                server_hostname=server_name or None,
                timeout=aiohttp.ClientTimeout(total=seconds, ceil_threshold=float("inf")),
                allow_redirects=False,
                proxy=proxy_for(url) if is_external else None,
            ) as response:
                reply = bytearray()
                while len(reply) <= _LARGEST_REPLY and (chunk := await response.content.readany()):
                    reply += chunk
        except TimeoutError:
            raise ApiError(503, f'{method} "{url}": context deadline exceeded') from None
        except aiohttp.ClientHttpProxyError as error:  # Its own text has the proxy's URL, with any password.
            raise ApiError(503, f'{method} "{url}": the proxy answered {error.status}') from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise ApiError(503, f'{method} "{url}": {error}') from None
        if response.status // 100 != 2 or len(reply) > _LARGEST_REPLY:
            raise ApiError(503, f'{method} "{url}": status {response.status}: {reply[:200].decode(errors="replace")}')
        return bytes(reply)
