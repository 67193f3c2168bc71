"""`Network`: how a test and its operators reach Services and pods, whose own addresses lead nowhere on this machine."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from wherry.api.errors import ApiError
from wherry.api.types.core import Pod, Service
from wherry.api.types.discovery import EndpointSlice
from wherry.assembly.control_plane import ControlPlane
from wherry.server.egress.outbound import Target

if TYPE_CHECKING:
    from wherry.wire.http import Connection

_DOMAIN = ".cluster.local"


class Address(NamedTuple):
    """A host and a port, as `socket` takes them. As text it is `host:port`."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def service_key(service: str) -> tuple[str, str]:
    namespace, _, name = service.partition("/")
    if not namespace or not name or "/" in name:
        raise ValueError(f"a service is named as namespace/name, not {service!r}")
    return namespace, name


class Network:
    def __init__(self, plane: ControlPlane, dial: "Callable[[Target], Awaitable[Connection]] | None" = None) -> None:
        """Take the way to a real pod's address. Without it, pods are simulated."""
        from wherry.wire.stand_ins import StandIns

        self._registry, self._outbound = plane.server.registry, plane.server.outbound
        self._programs, self._dial_real = plane.functions.programs, dial
        self._stand_ins = StandIns(plane.tasks.scope())

    def of_service(self, service: Service, port: int | str) -> Address:
        """Return a loopback address, each of whose connections goes to one of a Service's ready endpoints."""
        ports = [each for each in service.spec.ports if each.protocol == "TCP"]
        chosen = next((each for each in ports if port in (each.port, each.name)), None)
        if not chosen:
            others = ", ".join(f"{each.port} ({each.name})" if each.name else str(each.port) for each in ports)
            raise ValueError(f"Service {'/'.join(service.key)} has no TCP port {port!r}. It has: {others or 'none'}")
        key = *service.key, chosen.port
        return Address("127.0.0.1", self._stand_ins.port(key, partial(self._dial_service, *key)))

    def of_endpoint(self, endpoint: Target) -> Target:
        return Target("127.0.0.1", self._stand_ins.port(endpoint, partial(self._dial, endpoint)))

    async def _dial_service(self, namespace: str, name: str, port: int) -> "Connection":
        if routed := self._outbound.routed(namespace, name):
            return await asyncio.open_connection(routed.host, routed.port)
        try:
            endpoint, _ = self._outbound.endpoint(namespace, name, port, only_pods=True)
        except ApiError as error:
            raise ConnectionRefusedError(error.message) from None
        return await self._dial(endpoint)

    async def _dial(self, endpoint: Target) -> "Connection":
        if self._dial_real:
            return await self._dial_real(endpoint)
        if server := self._programs.server_at(endpoint):
            return await server.connect(endpoint.port)
        raise ConnectionRefusedError(f"no container serves {endpoint}")

    def addresses_of(self, name: str, namespace: str) -> list[str] | None:
        """Resolve a name as a pod in this namespace would. Return None for a name that is not the cluster's."""
        name = name.lower().removesuffix(".")
        is_ours = name.endswith((".svc", _DOMAIN))
        labels = name.removesuffix(_DOMAIN).removesuffix(".svc").split(".")
        for path in [labels] if is_ours else [[*labels, namespace], labels]:
            service = self._registry.peek(Service, path[-2], path[-1]) if len(path) in (2, 3) else None
            if service and (found := self._addresses_in(service, path[:-2])):
                return found
        return [] if is_ours else None

    def _addresses_in(self, service: Service, host: list[str]) -> list[str]:
        if not host and service.spec.type == "ExternalName":
            return [service.spec.external_name]
        if not host and service.spec.cluster_ip != "None":
            return [service.spec.cluster_ip]
        return [address for name, address in self._ready_hosts(service) if host in ([], [name])]

    def _ready_hosts(self, service: Service) -> Iterator[tuple[str, str]]:
        for part in self._registry.peek_all(EndpointSlice, service.metadata.namespace):
            if part.metadata.labels.get("kubernetes.io/service-name") == service.metadata.name:
                for endpoint in (each for each in part.endpoints if each.conditions.ready is not False):
                    address = endpoint.addresses[0]
                    yield endpoint.hostname or address.replace(".", "-").replace(":", "-"), address

    def port_for(self, host: str, port: int) -> int | None:
        """Return the loopback port for a Service's or a pod's address: 0 if it refuses, and None if it is neither."""
        endpoint = Target(host, port)
        if service := next((each for each in self._registry.peek_all(Service) if host in each.spec.cluster_ips), None):
            if routed := self._outbound.routed(*service.key):
                return routed.port
            try:
                endpoint, _ = self._outbound.endpoint(*service.key, port, only_pods=True)
            except ApiError:
                return 0
        elif not any(each.ip == host for pod in self._registry.peek_all(Pod) for each in pod.status.pod_ips):
            return None
        is_open = self._dial_real or self._programs.server_at(endpoint)
        return self.of_endpoint(endpoint).port if is_open else 0
