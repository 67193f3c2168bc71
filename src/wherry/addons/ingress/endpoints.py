"""Chooses the endpoint that gets a request."""

from collections import deque
from collections.abc import Container, Iterable
from itertools import chain

from wherry.addons.slices import service_of
from wherry.api.types.core import Service, ServicePort
from wherry.api.types.discovery import EndpointSlice
from wherry.api.types.networking import IngressBackend
from wherry.api.types.objects import Key
from wherry.client.context import Informers

Address = tuple[str, int]


def _addresses(parts: Iterable[EndpointSlice], port_name: str) -> tuple[deque[Address], deque[Address]]:
    """Return the addresses that are ready, and those that still serve while they terminate."""
    ready: dict[Address, None] = {}
    leaving: dict[Address, None] = {}
    for part in parts:
        for port in (each.port for each in part.ports if each.port and (each.name or "") == port_name):
            for endpoint in part.endpoints:
                state = endpoint.conditions
                if state.ready is not False:
                    ready[endpoint.addresses[0], port] = None
                elif state.terminating and state.serving is not False:
                    leaving[endpoint.addresses[0], port] = None
    return deque(ready), deque(leaving)


class Endpoints:
    def __init__(self, informers: Informers) -> None:
        self._services = informers[Service]
        self._slices = informers[EndpointSlice].index(service_of)
        self._turns: dict[Key, dict[str, tuple[deque[Address], deque[Address]]]] = {}  # By Service and port name.
        informers[EndpointSlice].on_change(self._forget)

    def _forget(self, *versions: EndpointSlice | None) -> None:
        for key in chain.from_iterable(map(service_of, filter(None, versions))):
            self._turns.pop(key, None)

    def problem(self, namespace: str, backend: IngressBackend) -> str:
        found = self._find(namespace, backend)
        return found if isinstance(found, str) else ""

    def pick(self, namespace: str, backend: IngressBackend, tried: Container[Address]) -> Address | None:
        if isinstance(found := self._find(namespace, backend), str):
            return None
        service, port = found
        if service.key not in self._slices:
            return None
        turns = self._turns.setdefault(service.key, {})
        if port.name not in turns:
            parts = [part for part in self._slices[service.key] if part.address_type != "FQDN"]
            turns[port.name] = _addresses(parts, port.name)
        for line in turns[port.name]:
            for _ in range(len(line)):
                line.rotate()
                if line[0] not in tried:
                    return line[0]
        return None

    def _find(self, namespace: str, backend: IngressBackend) -> tuple[Service, ServicePort] | str:
        if not backend.service:
            return "a resource back end is not supported: name a Service"
        name = backend.service.name
        wanted = backend.service.port
        if not (service := self._services.get(name, namespace)):
            return f"the Service {name} does not exist"
        if service.spec.type == "ExternalName":
            return f"the Service {name} is of type ExternalName, which is not supported: give it endpoints"
        for port in service.spec.ports:
            if port.protocol == "TCP" and (port.name == wanted.name if wanted.name else port.port == wanted.number):
                return service, port
        return f"the Service {name} has no TCP port {wanted.name or wanted.number}"
