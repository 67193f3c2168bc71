"""Follows Services, their endpoints and the node's pods for a dataplane, as upstream's proxier does."""

import asyncio
from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple, Protocol

from wherry.api.types.core import Node, Pod, Service
from wherry.api.types.discovery import EndpointSlice
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.queue import Requeue, WorkQueue
from wherry.clock import checkpoint, stopwatch
from wherry.metrics import gauge, histogram
from wherry.network.kube_proxy import model
from wherry.network.kube_proxy.health import HealthChecks
from wherry.network.kube_proxy.model import Frontend, ServicePortInfo
from wherry.network.node_config import NodeNetworkConfig
from wherry.network.pods.ip_index import PodIpIndex

_ZONE = "topology.kubernetes.io/zone"
_RETRY = timedelta(seconds=10)
_SERVICES_A_TURN = 100
_SYNC_DURATION = histogram("kubeproxy_sync_proxy_rules_duration_seconds", "Time to bring the rules up to date.")
_LAST_SYNC = gauge("kubeproxy_sync_proxy_rules_last_timestamp_seconds", "When that last succeeded.")
_PROGRAMMING_DURATION = histogram(
    "kubeproxy_network_programming_duration_seconds", "Time from hearing of a change until it is in force."
)


class Dataplane(Protocol):
    async def apply(self, changes: Mapping[Frontend, ServicePortInfo | None]) -> dict[Frontend, OSError]:
        """Apply the changes, and return the frontends that cannot be served.

        None closes a frontend. Raises OSError if none can be served.
        """


class _Claim(NamedTuple):
    owner: Service | Pod
    info: ServicePortInfo


def _service_of(each: EndpointSlice) -> tuple[Key]:
    return ((each.metadata.namespace, each.metadata.labels.get("kubernetes.io/service-name", "")),)


def _rank(frontend: Frontend, owner: Service | Pod) -> tuple[bool, str, Key]:
    """Rank the owners of a frontend.

    Of several that ask for one frontend, the Service whose own address it is has it, and otherwise the oldest.
    """
    is_its_own = isinstance(owner, Service) and str(frontend.address) in owner.spec.cluster_ips
    return not is_its_own, str(owner.metadata.creation_timestamp), owner.key


class Proxier:
    """Keeps a dataplane up to date with Services, their endpoints, and pods' host ports.

    Without `serves_services` it leaves Services to another proxy. Without `pod_ips` it needs no right to read pods.
    """

    def __init__(
        self,
        context: Context,
        config: NodeNetworkConfig,
        dataplane: Dataplane,
        pod_ips: PodIpIndex | None,
        *,
        serves_services: bool,
    ) -> None:
        self._context = context
        self._stale_since: float | None = None
        self._config = config
        self._dataplane = dataplane
        self._pod_ips = pod_ips
        self._events = context.events("kube-proxy", config.node)
        self._serves_services = serves_services
        self._claims: dict[Frontend, dict[Key | None, _Claim]] = {}  # By Service, with None for the node's pods.
        self._frontends: dict[Key | None, set[Frontend]] = {}
        self._served: dict[Frontend, ServicePortInfo] = {}
        self._stale: set[Key | None] = set()
        self._unapplied: set[Frontend] = set()
        self._refused: set[Frontend] = set()
        self._zone = ""
        self._is_written = False
        self._health = HealthChecks(config.address.version)
        self._lock = asyncio.Lock()
        self._queue = WorkQueue(context.tasks, "service proxy", self._work)

    async def start(self) -> None:
        """Write the first rules.

        The first write replaces all that the kernel has, so it waits until every Service is known.
        """
        async with self._lock:
            if self._serves_services:
                await self._follow_services()
            if self._pod_ips and self._config.own_pods:
                self._pod_ips.on_change(lambda: self._changed(None))
                self._changed(None)
        await self.sync()

    async def _follow_services(self) -> None:
        informers = self._context.informers
        services = informers[Service]
        slices = informers[EndpointSlice]
        nodes = informers[Node]
        for informer in (services, slices, nodes):
            await informer.synced()
        self._services = services
        self._slices = slices.index(_service_of)
        nodes.on_change(self._node_changed)
        services.on_change(lambda *both: self._changed(*(each.key for each in both if each)))
        slices.on_change(lambda *both: self._changed(*(_service_of(each)[0] for each in both if each)))

    def close(self) -> None:
        self._health.close()

    def _changed(self, *owners: Key | None) -> None:
        self._stale.update(owners)
        self._stale_since = self._stale_since or stopwatch()
        self._queue.add(None)

    def _node_changed(self, _: Node | None, node: Node | None) -> None:
        if node and node.metadata.name == self._config.node and node.metadata.labels.get(_ZONE, "") != self._zone:
            self._zone = node.metadata.labels.get(_ZONE, "")
            self._changed(*self._frontends)

    async def _work(self, _: None) -> Requeue | None:
        self._unapplied |= self._refused
        await self.sync()
        return Requeue(self._context.clock.now() + _RETRY) if self._refused else None

    async def sync(self) -> None:
        """Return once all that was known at the call is in force."""
        async with self._lock:
            began, stale_since, self._stale_since = stopwatch(), self._stale_since, None
            for count, owner in enumerate(list(self._stale), 1):
                self._stale.remove(owner)
                self._set_claims(owner, self._claims_of(owner) if owner else self._host_ports())
                if owner:
                    await self._check_health(owner)
                if not count % _SERVICES_A_TURN:
                    await checkpoint()
            await self._apply()
            metrics = self._context.tasks.metrics
            metrics.observe(_SYNC_DURATION, stopwatch() - began)
            metrics.set(_LAST_SYNC, self._context.clock.now().timestamp())
            if stale_since:
                metrics.observe(_PROGRAMMING_DURATION, stopwatch() - stale_since)

    def _claims_of(self, key: Key) -> dict[Frontend, _Claim]:
        if not (service := self._services.get(key[1], key[0])):
            return {}
        frontends = model.of_service(service, self._slices[key], self._config, self._zone)
        return {frontend: _Claim(service, info) for frontend, info in frontends.items()}

    def _host_ports(self) -> dict[Frontend, _Claim]:
        pods = self._pod_ips.by_address().items() if self._pod_ips else ()
        return {frontend: _Claim(pod, info) for at, pod in pods for frontend, info in model.of_pod(pod, at).items()}

    def _set_claims(self, owner: Key | None, claims: Mapping[Frontend, _Claim]) -> None:
        earlier = self._frontends.pop(owner, set())
        for frontend in earlier:
            del self._claims[frontend][owner]
            if not self._claims[frontend]:
                del self._claims[frontend]
        for frontend, claim in claims.items():
            self._claims.setdefault(frontend, {})[owner] = claim
            self._frontends.setdefault(owner, set()).add(frontend)
        self._unapplied |= earlier | claims.keys()

    def _winner(self, frontend: Frontend) -> _Claim | None:
        claims = list(self._claims.get(frontend, {}).values())
        if len(claims) > 1:
            claims.sort(key=lambda claim: _rank(frontend, claim.owner))
            holder = f"{claims[0].owner.kind} {'/'.join(claims[0].owner.key)}"
            for loser in claims[1:]:
                self._events.warn(loser.owner, "PortConflict", f"{frontend} is not served: {holder} has it")
        return claims[0] if claims else None

    async def _apply(self) -> None:
        winners = {frontend: self._winner(frontend) for frontend in self._unapplied}
        wanted = {frontend: claim.info if claim else None for frontend, claim in winners.items()}
        changes = {
            frontend: each
            for frontend, each in wanted.items()
            if each != self._served.get(frontend) or frontend in self._refused
        }
        if changes or not self._is_written:
            self._refused |= changes.keys()  # Until it is known that they are not.
            refused = await self._dataplane.apply(changes)
            self._refused = self._refused - changes.keys() | refused.keys()
            self._is_written = True
            for frontend, error in refused.items():
                if claim := winners[frontend]:
                    self._events.warn(
                        claim.owner, "ProxyFailed", f"{frontend} is not served on {self._config.node}: {error}"
                    )
        for frontend, info in changes.items():
            if info:
                self._served[frontend] = info
            else:
                self._served.pop(frontend, None)
        self._unapplied -= winners.keys()

    async def _check_health(self, key: Key) -> None:
        service = self._services.get(key[1], key[0])
        port = service.spec.health_check_node_port if service and model.is_proxied(service, self._config) else 0
        try:
            await self._health.put(key, port, model.ready_here(self._slices[key], self._config) if port else 0)
        except OSError as error:
            assert service
            self._events.warn(
                service, "ProxyFailed", f"The health check cannot listen on port {port}: {error.strerror}"
            )
