"""Allocates the cluster IPs and node ports of Services.

Each value that is taken has a claim: a stored record of its own, named by the value, so the store's compare-and-swap
decides who gets it. A claim is made before its Service is written and dropped after. A crash can therefore leave a
claim without a Service, which `repair` frees, but never a Service without its claim.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import ClassVar, cast

import msgspec

from wherry.api.types.core import Service
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.networking import IPAddress, IPAddressSpec, ParentReference, ServiceCIDR
from wherry.api.types.objects import Key, Object
from wherry.api.values import Time
from wherry.client.base import ignoring
from wherry.kinds import addresses
from wherry.server.api import ApiServer
from wherry.server.local import LocalClient
from wherry.store.collection import Collection
from wherry.store.entry import Entry, Transition
from wherry.store.journals import RevisionConflict
from wherry.tasks import Signal

# A younger claim may belong to a write that is still under way, here or on another server.
GRACE_SECONDS = 60
_MANAGED_BY, _ALLOCATOR = "ipaddress.kubernetes.io/managed-by", "ipallocator.k8s.io"


class NodePort(Object, frozen=True, kw_only=True):
    """The claim on a node port, which is stored but never served."""

    NAMESPACED: ClassVar[bool] = False
    spec: IPAddressSpec = msgspec.field(default_factory=IPAddressSpec)


def _for(service: Service) -> IPAddressSpec:
    namespace, name = service.key
    return IPAddressSpec(parent_ref=ParentReference(resource="services", namespace=namespace, name=name))


def _claimant(entry: Entry) -> Key | None:
    parent = cast(NodePort | IPAddress, entry.object).spec.parent_ref
    return (parent.namespace, parent.name) if parent else None


class Pool(ABC):
    def __init__(self, server: ApiServer, claims: Collection, needs_repair: Signal) -> None:
        self._server, self._claims, self._needs_repair = server, claims, needs_repair
        self._in_use = Counter(chain.from_iterable(map(self.held_by, server.registry.peek_all(Service))))
        server.registry[Service].collection.observers.append(self._service_changed)
        claims.observers.append(self._claim_changed)

    @abstractmethod
    def held_by(self, service: Service) -> list[str]: ...

    @abstractmethod
    async def _create(self, value: str, service: Service) -> bool:
        """Claim a value for a Service. Return False if it is claimed already."""

    @abstractmethod
    async def _delete(self, claim: Entry) -> None:
        """Delete a claim, unless it has changed."""

    def _is_ours(self, claim: Entry) -> bool:
        return True

    def _service_changed(self, transition: Transition) -> None:
        before, after = (
            self.held_by(cast(Service, at.object)) if at else [] for at in (transition.old, transition.new)
        )
        self._in_use.update(after)
        for value in before:
            self._in_use[value] -= 1
            if not self._in_use[value]:
                del self._in_use[value]
        if not all(self._claims.get("", value) for value in after):
            self._needs_repair.set()

    def _claim_changed(self, transition: Transition) -> None:
        if transition.new is None and transition.path in self._in_use:  # Someone deleted it by hand.
            self._needs_repair.set()

    def is_taken(self, value: str) -> bool:
        return value in self._in_use or self._claims.get("", value) is not None

    async def take(self, value: str, service: Service) -> bool:
        return not self.is_taken(value) and await self._create(value, service)

    async def release(self, values: Iterable[str], service: Service) -> None:
        """Release the values that were claimed for this Service, unless a stored Service uses them."""
        for value in values:
            claim = self._claims.get("", value)
            if claim and value not in self._in_use and self._is_ours(claim) and _claimant(claim) == service.key:
                await self._delete(claim)

    async def repair(self) -> bool:
        """Make the claims match the Services. Return False if some are too young to judge."""
        is_done, now = True, self._server.clock.now()
        for claim in self._claims.entries():
            meta = claim.object.metadata
            if meta.name in self._in_use or not self._is_ours(claim):
                continue
            if meta.creation_timestamp and (now - meta.creation_timestamp).total_seconds() < GRACE_SECONDS:
                is_done = False
            else:
                await self._delete(claim)
        for service in self._server.registry.peek_all(Service):
            for value in self.held_by(service):
                if value in self._in_use and not self._claims.get("", value):
                    await self._create(value, service)
        return is_done

    def _shuffled(self, first: int, last: int, kept_back: int) -> Iterator[int]:
        """Yield a range from a random start. The lowest values come last, as they are left for users to choose."""
        middle = first + kept_back if first + kept_back <= last else first
        start = self._server.ids.randint(middle, last)
        return chain(range(start, last + 1), range(middle, start), range(middle - 1, first - 1, -1))


class NodePorts(Pool):
    def __init__(self, server: ApiServer, needs_repair: Signal) -> None:
        super().__init__(server, server.store.collection("nodeports", NodePort), needs_repair)
        self.first, self.last = server.settings.node_ports

    def held_by(self, service: Service) -> list[str]:
        numbers = {service.spec.health_check_node_port, *(port.node_port for port in service.spec.ports)}
        return [str(number) for number in sorted(numbers) if number]

    def candidates(self) -> Iterator[str]:
        size = self.last - self.first + 1
        return map(str, self._shuffled(self.first, self.last, min(max(16, size // 32), 128)))

    async def _create(self, value: str, service: Service) -> bool:
        meta = ObjectMeta(name=value, creation_timestamp=Time.of(self._server.clock.now()))
        with suppress(RevisionConflict):
            await self._server.store.put(self._claims, NodePort(metadata=meta, spec=_for(service)), None)
            return True
        return False

    async def _delete(self, claim: Entry) -> None:
        with suppress(RevisionConflict):
            await self._server.store.delete(self._claims, claim)


class ClusterIps(Pool):
    def __init__(self, server: ApiServer, needs_repair: Signal) -> None:
        super().__init__(server, server.registry[IPAddress].collection, needs_repair)
        self._client = LocalClient(server)

    def held_by(self, service: Service) -> list[str]:
        return [str(address) for address in map(addresses.parse_ip, service.spec.cluster_ips) if address is not None]

    def networks(self, family: str) -> list[addresses.Network]:
        """Return a family's ready ServiceCIDRs. One counts as ready until a controller says otherwise."""
        return [
            network
            for ranges in self._server.registry.peek_all(ServiceCIDR)
            if not ranges.is_terminating
            and all(condition.status == "True" for condition in ranges.status.conditions if condition.type == "Ready")
            for network in map(addresses.parse_cidr, ranges.spec.cidrs)
            if network and addresses.family(network) == family
        ]

    @staticmethod
    def _bounds(network: addresses.Network) -> tuple[int, int]:
        """Return a network's first and last usable address, which leaves out its own and IPv4's broadcast."""
        return int(network.network_address) + 1, int(network.broadcast_address) - (network.version == 4)

    def covers(self, address: addresses.Address) -> bool:
        bounds = map(self._bounds, self.networks(addresses.family(address)))
        return any(first <= int(address) <= last for first, last in bounds)

    def candidates(self, family: str) -> Iterator[str]:
        for network in self.networks(family):
            first, last = self._bounds(network)
            if first <= last:
                for number in self._shuffled(first, last, min(max(16, network.num_addresses // 16), 256)):
                    yield str(network[number - first + 1])

    def _is_ours(self, claim: Entry) -> bool:
        return claim.object.metadata.labels.get(_MANAGED_BY) == _ALLOCATOR

    async def _create(self, value: str, service: Service) -> bool:
        labels = {"ipaddress.kubernetes.io/ip-family": "IPv6" if ":" in value else "IPv4", _MANAGED_BY: _ALLOCATOR}
        with ignoring("AlreadyExists"):
            await self._client.create(IPAddress(metadata=ObjectMeta(name=value, labels=labels), spec=_for(service)))
            return True
        return False

    async def _delete(self, claim: Entry) -> None:
        await self._client.delete(claim.object)
