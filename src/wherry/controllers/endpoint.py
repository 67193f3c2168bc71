"""Lists the pods that a Service selects in its Endpoints, the forerunner of EndpointSlices."""

from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import NamedTuple

from wherry.api.types.core import EndpointAddress, EndpointPort, Endpoints, EndpointSubset, Pod, Service
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.controllers.util import backends

MANAGED = {"endpoints.kubernetes.io/managed-by": "endpoint-controller"}
_OVER_CAPACITY = "endpoints.kubernetes.io/over-capacity"
_MOST_ADDRESSES = 1000


class _Entry(NamedTuple):
    is_ready: bool
    ports: tuple[EndpointPort, ...]
    address: EndpointAddress | None  # None if the pod is not listed.


def subsets(entries: Iterable[_Entry]) -> tuple[EndpointSubset, ...]:
    groups: dict[tuple[EndpointPort, ...], tuple[list[EndpointAddress], list[EndpointAddress]]] = {}
    for is_ready, ports, address in entries:
        if address:
            ready, unready = groups.setdefault(ports, ([], []))
            (ready if is_ready else unready).append(address)
    return tuple(
        EndpointSubset(addresses=tuple(ready), not_ready_addresses=tuple(unready), ports=ports)
        for ports, (ready, unready) in groups.items()
    )


def _fitting(entries: Mapping[str, _Entry]) -> list[str]:
    """Choose the pods that there is room for. Ready ones come first, and then those that have been here longest."""
    ready = (name for name, entry in entries.items() if entry.is_ready)
    unready = (name for name, entry in entries.items() if not entry.is_ready)
    return list(islice(chain(ready, unready), _MOST_ADDRESSES))


class _Written(NamedTuple):
    versions: tuple[str, str]  # Of the Service, and of its Endpoints.
    pods: set[str]  # Those that it lists.
    is_full: bool  # Whether pods were left out, and all that it lists are ready.


class EndpointsController(backends.EndpointsControllerBase[_Entry]):
    name = "endpoint-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._endpoints = self.watches(Endpoints, lambda endpoints: [endpoints.key])
        self._seen: set[Key] = set()
        self._written: dict[Key, _Written] = {}

    def entry(self, service: Service, pod: Pod) -> _Entry:
        is_ready = backends.takes_traffic(pod, service)
        ip = backends.address_in(pod, service.spec.ip_families[0])
        ports = tuple(
            EndpointPort(name=port.name, protocol=port.protocol, port=number, app_protocol=port.app_protocol)
            for port, number in backends.target_ports(service, pod)
        )
        is_listed = service.spec.publish_not_ready_addresses or not pod.is_terminating
        if not (ip and pod.spec.node_name and is_listed and (ports or not service.spec.ports)):
            return _Entry(is_ready, ports, None)
        address = EndpointAddress(
            ip=ip,
            hostname=backends.host_name(pod, service),
            node_name=pod.spec.node_name,
            target_ref=backends.reference_to(pod),
        )
        return _Entry(is_ready, ports, address)

    async def reconcile(self, service: Service) -> None:
        self._seen.add(service.key)
        if not backends.has_selector(service):
            return
        old = self._endpoints.get(service.metadata.name, service.metadata.namespace)
        new = old or Endpoints(metadata=ObjectMeta(name=service.metadata.name, namespace=service.metadata.namespace))
        entries, changed = self.entries(service)
        written = self._written.pop(service.key, None)
        if written and changed is not None and written.versions == _versions(service, new):
            is_full = written.is_full and len(entries) > _MOST_ADDRESSES
            if not changed or (is_full and written.pods.isdisjoint(changed)):
                self._written[service.key] = written
                return
        pods = _fitting(entries)
        listed = sorted((entries[name] for name in sorted(pods)), key=lambda entry: not entry.is_ready)
        annotations = {key: value for key, value in new.metadata.annotations.items() if key != _OVER_CAPACITY}
        if len(entries) > _MOST_ADDRESSES:
            annotations[_OVER_CAPACITY] = "truncated"
        new = new.replace(subsets=subsets(listed))
        new = new.with_metadata(labels={**backends.inherited_labels(service), **MANAGED}, annotations=annotations)
        new = await (self.client.patch_from(old, new) if old else self.client.create(new))
        if len(entries) > backends.FEW:
            is_full = len(entries) > _MOST_ADDRESSES and listed[-1].is_ready
            self._written[service.key] = _Written(_versions(service, new), set(pods), is_full)

    async def reconcile_absent(self, key: Key) -> None:
        """Delete the Endpoints of a deleted Service. A user's own are kept if their Service has yet to exist."""
        endpoints = self._endpoints.get(key[1], key[0])
        if endpoints and (key in self._seen or MANAGED.items() <= endpoints.metadata.labels.items()):
            await self.client.delete(endpoints)
        self._seen.discard(key)
        self._written.pop(key, None)


def _versions(service: Service, endpoints: Endpoints) -> tuple[str, str]:
    return service.metadata.resource_version, endpoints.metadata.resource_version
