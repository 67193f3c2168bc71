"""Gives each LoadBalancer Service addresses of its own, and picks the node that answers for them on its link."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256

from wherry.addons.addresses import NodeAddresses, Publishing
from wherry.addons.loadbalancer import shared
from wherry.addons.slices import service_of
from wherry.api.types.core import LoadBalancerIngress, LoadBalancerStatus, Node, Service
from wherry.api.types.discovery import EndpointSlice
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.kinds import addresses
from wherry.kinds.addresses import (
    ANNOUNCED_BY,
    GATEWAY_PROXY,
    POOL_ADDRESSES,
    SERVERS_MACHINE,
    SERVICE_PROXY_NAME,
    Address,
    Network,
)


class Unavailable(Exception):
    """A Service cannot have its addresses. The message says why."""


def _held(service: Service) -> list[Address]:
    found = (addresses.parse_ip(each.ip) for each in service.status.load_balancer.ingress)
    return list(filter(None, found)) if shared.is_ours(service) else []


def _asked(service: Service) -> list[Address]:
    texts = (service.metadata.annotations.get(POOL_ADDRESSES) or service.spec.load_balancer_ip).split(",")
    found = {text: addresses.parse_ip(text) for text in filter(None, map(str.strip, texts))}
    if wrong := [text for text, address in found.items() if not address]:
        raise Unavailable(f"{wrong[0]!r} is not an IP address")
    return list(dict.fromkeys(filter(None, found.values())))


def _usable(pool: Iterable[Network], family: str) -> Iterator[Address]:
    """Yield the pool's addresses, but for those that a neighbour may take for a network's own."""
    for address in (address for each in pool if addresses.family(each) == family for address in each):
        if (address.packed[-1] not in (0, 255)) if address.version == 4 else any(address.packed[8:]):
            yield address


class PoolLoadBalancer(Controller[Service]):
    """The Services' statuses are the record of what is taken."""

    name = shared.LoadBalancer.name

    def __init__(self, context: Context, pool: Sequence[Network], proxies: Publishing) -> None:
        """Start the controller. `proxies` says which machines can answer for a Gateway's addresses."""
        super().__init__(context, Service, workers=1, only=shared.is_ours)
        self._pool = pool
        self._proxies = proxies
        self._holders = self.objects.index(_held)
        self._waiting: set[Key] = set()
        self._slices = self.watches(EndpointSlice, self._concerned).index(service_of)
        self._nodes = self.lister(Node)
        self._nodes.on_change(self._node_changed)
        self._ready = context.informers.shared(NodeAddresses)
        self._ready.on_change(self._queue_all)
        self.objects.on_change(self._service_changed)

    def _concerned(self, part: EndpointSlice) -> list[Key]:
        services = (self.objects.get(name, namespace) for namespace, name in service_of(part))
        return [each.key for each in services if each and shared.is_ours(each) and shared.is_local(each)]

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and new and self._has_proxy(old) != self._has_proxy(new):
            self._queue_all()

    def _queue_all(self) -> None:
        for service in filter(shared.is_ours, self.objects):
            self.queue.add(service.key)

    def _service_changed(self, old: Service | None, new: Service | None) -> None:
        if old and set(_held(old)) - set(_held(new) if new else ()):
            while self._waiting:
                self.queue.add(self._waiting.pop())

    async def reconcile(self, service: Service) -> None:
        if not shared.is_ours(service):
            return
        try:
            allocated = self._allocate(service)
        except Unavailable as why:
            self.events.warn(service, "SyncLoadBalancerFailed", str(why))
            self._waiting.add(service.key)
            allocated = []
        announcer = self._announcer(service) if allocated else ""
        annotations = {**service.metadata.annotations, ANNOUNCED_BY: announcer}
        service = await self.client.patch_from(service, service.with_metadata(annotations=annotations))
        points = tuple(LoadBalancerIngress(ip=str(each), ip_mode="VIP") for each in allocated)
        status = shared.marked(service, LoadBalancerStatus(ingress=points), self.clock.now(), is_steered=False)
        await self.client.patch_from(service, service.replace(status=status), "status")

    def _allocate(self, service: Service) -> list[Address]:
        """Return an address for each of the Service's families that the pool has. Raises Unavailable."""
        if asked := _asked(service):
            for address in asked:
                if not self._is_pooled(address) or addresses.family(address) not in service.spec.ip_families:
                    raise Unavailable(f"{address} is not in network.load-balancer-pool, or of the Service's families")
                if holder := self._other_holder(address, service):
                    raise Unavailable(f"{address} is held by the Service {'/'.join(holder.key)}")
            return asked
        found: list[Address] = []
        for family in service.spec.ip_families:
            kept = (each for each in _held(service) if addresses.family(each) == family and self._is_pooled(each))
            free = (each for each in _usable(self._pool, family) if each not in self._holders)
            found += filter(None, [next(kept, None) or next(free, None)])
        if not found:
            families = " or ".join(service.spec.ip_families)
            raise Unavailable(f"network.load-balancer-pool has no free {families} address. Make it larger")
        return found

    def _is_pooled(self, address: Address) -> bool:
        return any(address in each for each in self._pool)

    def _other_holder(self, address: Address, service: Service) -> Service | None:
        return next((each for each in self._holders[address] if each.key != service.key), None)

    def _has_proxy(self, node: Node) -> bool:
        labels = self._proxies.node_labels
        return labels is None or any(label in node.metadata.labels for label in labels)

    def _announcer(self, service: Service) -> str:
        """Return the node that is to answer. It stays the same while it can, since a move breaks connections."""
        able = set(self._ready.names)
        if service.metadata.labels.get(SERVICE_PROXY_NAME) == GATEWAY_PROXY:
            if self._proxies.addresses:
                return SERVERS_MACHINE
            able &= {node.metadata.name for node in self._nodes if self._has_proxy(node)}
        elif shared.is_local(service):
            able &= shared.nodes_with_endpoints(self._slices[service.key])
        if (present := service.metadata.annotations.get(ANNOUNCED_BY, "")) in able:
            return present
        return min(able, key=lambda name: sha256(f"{service.metadata.uid} {name}".encode()).digest(), default="")
