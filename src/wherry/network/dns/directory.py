"""Finds Services and their endpoints in the informers' indexes."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_address
from typing import NamedTuple

from wherry.api.types.core import Service
from wherry.api.types.discovery import EndpointPort, EndpointSlice
from wherry.api.types.objects import Key
from wherry.client.context import Informers


class EndpointHost(NamedTuple):
    """One address of an endpoint that may be published."""

    address: str
    hostname: str | None
    ports: Sequence[EndpointPort]


def cluster_addresses(service: Service) -> list[str]:
    return [_canonical(address) for address in service.spec.cluster_ips if address != "None"]


def _canonical(address: str) -> str:
    return str(ip_address(address)) if ":" in address else address


def _namespace(service: Service) -> tuple[str]:
    return (service.metadata.namespace,)


def _owner(part: EndpointSlice) -> list[Key]:
    name = part.metadata.labels.get("kubernetes.io/service-name")
    return [(part.metadata.namespace, name)] if name and part.address_type != "FQDN" else []


def _addresses(part: EndpointSlice) -> list[str]:
    return [_canonical(address) for each in part.endpoints for address in each.addresses] if _owner(part) else []


def _hosts(service: Service, part: EndpointSlice) -> Iterator[EndpointHost]:
    for endpoint in part.endpoints:
        if endpoint.conditions.ready is not False or service.spec.publish_not_ready_addresses:
            yield from (
                EndpointHost(_canonical(address), endpoint.hostname, part.ports) for address in endpoint.addresses
            )


class Directory:
    def __init__(self, informers: Informers) -> None:
        self._services = informers[Service]
        self._slices = informers[EndpointSlice]
        self._services_in = self._services.index(_namespace)
        self._services_at = self._services.index(cluster_addresses)
        self._slices_of = self._slices.index(_owner)
        self._slices_at = self._slices.index(_addresses)

    async def synced(self) -> None:
        await self._services.synced()
        await self._slices.synced()

    def service(self, name: str, namespace: str) -> Service | None:
        return self._services.get(name, namespace)

    def has_services(self, namespace: str) -> bool:
        return namespace in self._services_in

    def hosts(self, service: Service) -> list[EndpointHost]:
        return [host for part in self._slices_of[service.key] for host in _hosts(service, part)]

    def services_at(self, address: str) -> list[Service]:
        return self._services_at[address]

    def hosts_at(self, address: str) -> Iterator[tuple[Service, EndpointHost]]:
        for part in self._slices_at[address]:
            for namespace, name in _owner(part):
                if service := self.service(name, namespace):
                    yield from ((service, host) for host in _hosts(service, part) if host.address == address)
