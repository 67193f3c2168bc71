"""Points the `kubernetes` Service at the servers that are alive."""

import logging
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from wherry.api.errors import ApiError
from wherry.api.types import core, discovery
from wherry.api.types.coordination import Lease, LeaseSpec
from wherry.api.types.meta import ObjectMeta
from wherry.api.values import MicroTime
from wherry.client.base import Client, ignoring
from wherry.server.api import ApiServer
from wherry.server.local import LocalClient
from wherry.tasks import Signal

log = logging.getLogger(__name__)
Place = tuple[str, int]  # The address is empty if nobody else can reach the server.

_METADATA = ObjectMeta(name="kubernetes", namespace="default")
_OF_THE_SERVICE = {"kubernetes.io/service-name": _METADATA.name}
_ADDRESS, _PORT = "wherry.dev/address", "wherry.dev/port"
_RENEWAL_SECONDS, _LEASE_SECONDS = 3, 15


def _groups(places: Collection[Place]) -> list[tuple[str, int, list[str]]]:
    """Group the addresses by family and port, since an EndpointSlice has only one of each."""
    groups: dict[tuple[str, int], list[str]] = {}
    for address, port in sorted(set(places)):
        if address:
            groups.setdefault(("IPv6" if ":" in address else "IPv4", port), []).append(address)
    return [(*key, addresses) for key, addresses in sorted(groups.items())]


def _slices(places: Collection[Place]) -> Iterator[discovery.EndpointSlice]:
    ready = discovery.EndpointConditions(ready=True)
    for index, (family, port, addresses) in enumerate(_groups(places)):
        yield discovery.EndpointSlice(
            metadata=_METADATA.replace(
                name=f"{_METADATA.name}-{index + 1}" if index else _METADATA.name, labels=_OF_THE_SERVICE
            ),
            address_type=family,
            endpoints=tuple(discovery.Endpoint(addresses=(each,), conditions=ready) for each in addresses),
            ports=(discovery.EndpointPort(name="https", port=port, protocol="TCP"),),
        )


def _endpoints(places: Collection[Place]) -> core.Endpoints:
    return core.Endpoints(
        metadata=_METADATA.replace(labels={"endpointslice.kubernetes.io/skip-mirror": "true"}),
        subsets=tuple(
            core.EndpointSubset(
                addresses=tuple(core.EndpointAddress(ip=each) for each in addresses),
                ports=(core.EndpointPort(name="https", port=port, protocol="TCP"),),
            )
            for _, port, addresses in _groups(places)
        ),
    )


async def announce(server: ApiServer, *places: Place) -> None:
    """Set the endpoints of the `kubernetes` Service. It has none if no server has a reachable address."""
    client: Client = LocalClient(server)
    wanted, registry = {each.metadata.name: each for each in _slices(places)}, server.registry
    for present in registry.peek_all(discovery.EndpointSlice, _METADATA.namespace):
        if _OF_THE_SERVICE.items() <= present.metadata.labels.items():
            match = wanted.get(present.metadata.name)
            if match and match.address_type == present.address_type:  # That cannot change.
                await client.patch_from(present, present.replace(endpoints=match.endpoints, ports=match.ports))
                del wanted[present.metadata.name]
            else:
                await client.delete(present, if_unchanged=True)
    for missing in wanted.values():
        await client.create(missing)

    endpoints = _endpoints(places)
    stored = registry.peek(core.Endpoints, _METADATA.name, _METADATA.namespace)
    if not endpoints.subsets:
        if stored:
            await client.delete(stored, if_unchanged=True)
        return
    await (client.patch_from(stored, stored.replace(subsets=endpoints.subsets)) if stored else client.create(endpoints))
    if service := registry.peek(core.Service, _METADATA.name, _METADATA.namespace):
        ports = tuple(each.replace(target_port=endpoints.subsets[0].ports[0].port) for each in service.spec.ports)
        await client.patch_from(service, service.replace(spec=service.spec.replace(ports=ports)), if_unchanged=False)


class LeaseEndpointReconciler:
    """Keeps a Lease for this server, and derives the endpoints from the Leases of all servers."""

    def __init__(self, server: ApiServer, identity: str, place: Place) -> None:
        self._server = server
        self._client = LocalClient(server)
        self._tasks = server.tasks.scope()
        self._metadata = ObjectMeta(
            name=f"apiserver-{identity}",
            namespace="kube-system",
            labels={"apiserver.kubernetes.io/identity": "kube-apiserver"},
            annotations={_ADDRESS: place[0], _PORT: str(place[1])},
        )
        self._seen: dict[str, tuple[str, datetime]] = {}  # Expiry goes by our clock, not by the holder's.

    async def begin(self) -> None:
        await self._beat()
        self._tasks.spawn(self._keep_up(), "lease of this server")

    async def end(self) -> None:
        await self._tasks.stop()
        await self._client.delete(Lease(metadata=self._metadata))
        if self._leases():  # The last server stays listed, since pods and nodes have nowhere else to try.
            await self._announce()

    async def _keep_up(self) -> None:
        while not await Signal(self._tasks).wait(_RENEWAL_SECONDS):
            await self._beat()

    async def _beat(self) -> None:
        try:
            await self._renew()
            await self._expire()
            await self._announce()
        except ApiError as error:
            self._seen.clear()  # The others may be just as unable to renew.
            log.info("cannot tell the other servers of this one: %s", error)

    async def _renew(self) -> None:
        name, now = self._metadata.name, MicroTime.of(self._server.clock.now())
        spec = LeaseSpec(holder_identity=name, lease_duration_seconds=_LEASE_SECONDS, renew_time=now)
        await self._client.update(
            Lease(metadata=self._metadata, spec=spec).with_metadata(resource_version=self._version())
        )

    def _version(self) -> str:
        own = self._server.registry.peek(Lease, self._metadata.name, self._metadata.namespace)
        return own.metadata.resource_version if own else ""

    def _leases(self) -> list[Lease]:
        leases = self._server.registry.peek_all(Lease, self._metadata.namespace)
        return [lease for lease in leases if lease.metadata.annotations.get(_PORT, "").isdecimal()]

    async def _expire(self) -> None:
        now = self._server.clock.now()
        earlier = self._seen
        self._seen = {}
        for lease in self._leases():
            name, version = lease.metadata.name, lease.metadata.resource_version
            seen = self._seen[name] = earlier[name] if earlier.get(name, ("",))[0] == version else (version, now)
            if now - seen[1] >= timedelta(seconds=_LEASE_SECONDS):
                await self._client.delete(lease, if_unchanged=True)

    async def _announce(self) -> None:
        notes = [lease.metadata.annotations for lease in self._leases()]
        with ignoring("AlreadyExists", "Conflict", "NotFound"):  # Another server is doing the same.
            await announce(self._server, *((each.get(_ADDRESS, ""), int(each[_PORT])) for each in notes))
