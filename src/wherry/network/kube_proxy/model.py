"""Works out, for one node, where the traffic to each address and port of a Service or a pod should go. Pure."""

from collections.abc import Iterable, Iterator, Sequence
from ipaddress import ip_address, ip_network
from typing import Literal, NamedTuple

from wherry.api import conditions
from wherry.api.types.core import Pod, Service, ServicePort
from wherry.api.types.discovery import Endpoint, EndpointSlice
from wherry.frozen import Frozen, replace
from wherry.kinds.addresses import SERVICE_PROXY_NAME, STEERED, Address, Network, parse_cidr, parse_ip
from wherry.network.node_config import NodeNetworkConfig, merged

PROTOCOLS = ("tcp", "udp", "sctp")
_HEADLESS = "service.kubernetes.io/headless"
_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"
_AFFINITY_SECONDS = 10_800


class Frontend(NamedTuple):
    protocol: str
    address: Address | None  # None stands for each of the node's own.
    port: int

    def __str__(self) -> str:
        return f"{self.protocol.upper()} port {self.port} of {self.address or 'the node'}"

    def __repr__(self) -> str:
        # Chains in the kernel are named by a digest of this text, so its spelling must not change.
        return f"Door(protocol={self.protocol!r}, address={self.address!r}, port={self.port})"


class ServiceEndpoint(NamedTuple):
    address: Address
    port: int

    def __repr__(self) -> str:
        # The kernel's lists for session affinity are named by a digest of this text, so its spelling must not change.
        return f"Backend(address={self.address!r}, port={self.port})"


class ServicePortInfo(Frozen):
    backends: tuple[ServiceEndpoint, ...]  # With none, a client is refused at once.
    # Whose source address becomes the node's, so that replies come back this way. An external client is not a pod.
    masquerade: Literal["all", "external", "none"]
    inside: tuple[ServiceEndpoint, ...] | None = (
        None  # For pods and the node itself, if they get others than the outside.
    )
    sources: tuple[Network, ...] | None = None  # Who may come in, if not everyone.
    affinity_seconds: int = 0
    affinity_group: str = ""  # Frontends of one group send a client to the same backend.

    @property
    def is_plain(self) -> bool:
        return self.inside is None and self.sources is None and not self.affinity_seconds

    @property
    def all_backends(self) -> set[ServiceEndpoint]:
        return {*self.backends, *(self.inside or ())}


def _protocol(name: str | None) -> str:
    return PROTOCOLS[PROTOCOLS.index((name or "TCP").lower())]


def _addresses(texts: Iterable[str], config: NodeNetworkConfig) -> list[Address]:
    return [each for each in map(parse_ip, texts) if each and each.version == config.address.version]


def _endpoints(
    port: ServicePort, slices: Sequence[EndpointSlice], config: NodeNetworkConfig
) -> dict[ServiceEndpoint, Endpoint]:
    return {
        ServiceEndpoint(address, offered.port): endpoint
        for each in slices
        for offered in each.ports
        if offered.port and ((offered.name or ""), offered.protocol or "TCP") == (port.name, port.protocol or "TCP")
        for endpoint in each.endpoints
        for address in _addresses(endpoint.addresses[:1], config)
    }


def _usable(endpoints: dict[ServiceEndpoint, Endpoint]) -> dict[ServiceEndpoint, Endpoint]:
    """Return the ready endpoints. Failing those, one that is terminating is better than none."""
    ready = {backend: each for backend, each in endpoints.items() if each.conditions.ready is not False}
    return ready or {
        backend: each
        for backend, each in endpoints.items()
        if each.conditions.terminating and each.conditions.serving is not False
    }


def usable_endpoints(
    port: ServicePort, slices: Sequence[EndpointSlice], config: NodeNetworkConfig
) -> list[ServiceEndpoint]:
    """Return the endpoints of a Service's port that may get new connections, on any node."""
    return sorted(_usable(_endpoints(port, slices, config)))


def _nearest(endpoints: dict[ServiceEndpoint, Endpoint], node: str, zone: str) -> dict[ServiceEndpoint, Endpoint]:
    """Narrow the endpoints by their topology hints. Hints count only if every endpoint has one, and some are for us."""
    hints = {backend: each.hints for backend, each in endpoints.items() if each.hints}
    for here, places in (
        (node, {backend: [place.name for place in each.for_nodes] for backend, each in hints.items()}),
        (zone, {backend: [place.name for place in each.for_zones] for backend, each in hints.items()}),
    ):
        near = {backend: endpoints[backend] for backend in places if here in places[backend]}
        if near and len(places) == len(endpoints) and all(places.values()):
            return near
    return endpoints


def source_ranges(service: Service, version: int) -> tuple[Network, ...] | None:
    """Return who may use a Service's load balancer over this version of IP, or None for everyone."""
    texts = service.spec.load_balancer_source_ranges or service.metadata.annotations.get(_SOURCE_RANGES, "").split(",")
    ranges = [parse_cidr(text.strip()) for text in texts if text.strip()]
    return tuple(merged([each for each in ranges if each and each.version == version])) if ranges else None


def _affinity_seconds(service: Service) -> int:
    config = service.spec.session_affinity_config
    stated = config and config.client_ip and config.client_ip.timeout_seconds
    return (stated or _AFFINITY_SECONDS) if service.spec.session_affinity == "ClientIP" else 0


def is_proxied(service: Service, config: NodeNetworkConfig) -> bool:
    addresses = _addresses(service.spec.cluster_ips, config)
    return (
        bool(addresses)
        and config.dns not in addresses
        and {SERVICE_PROXY_NAME, _HEADLESS}.isdisjoint(service.metadata.labels)
    )


def of_service(
    service: Service, slices: Sequence[EndpointSlice], config: NodeNetworkConfig, zone: str = ""
) -> dict[Frontend, ServicePortInfo]:
    if not is_proxied(service, config):
        return {}
    return dict(pair for port in service.spec.ports for pair in _of_port(service, port, slices, config, zone))


def _of_port(
    service: Service, port: ServicePort, slices: Sequence[EndpointSlice], config: NodeNetworkConfig, zone: str
) -> Iterator[tuple[Frontend, ServicePortInfo]]:
    spec = service.spec
    protocol = _protocol(port.protocol)
    endpoints = _endpoints(port, slices, config)
    anywhere = tuple(sorted(_nearest(_usable(endpoints), config.node, zone)))
    here = tuple(
        sorted(_usable({backend: each for backend, each in endpoints.items() if each.node_name == config.node}))
    )
    internal = ServicePortInfo(here if spec.internal_traffic_policy == "Local" else anywhere, "external")
    if seconds := _affinity_seconds(service):
        internal = replace(internal, affinity_seconds=seconds, affinity_group=f"{service.metadata.uid}/{port.name}")
    external = replace(internal, backends=anywhere, masquerade="all")
    if spec.external_traffic_policy == "Local":
        external = replace(internal, backends=here, masquerade="none", inside=anywhere)
    if port.node_port:
        yield Frontend(protocol, None, port.node_port), external
    for address in _addresses(spec.external_ips, config):
        yield Frontend(protocol, address, port.port), external
    balanced = (each.ip for each in service.status.load_balancer.ingress if each.ip_mode != "Proxy")
    if spec.type == "LoadBalancer":
        for address in _addresses(balanced, config):
            if not address.is_loopback:
                sources = source_ranges(service, address.version)
                yield Frontend(protocol, address, port.port), replace(external, sources=sources)
        if (
            spec.external_traffic_policy == "Local"
            and not here
            and conditions.is_true(service.status.conditions, STEERED)
        ):
            # The node has left the status, but its clients may not have heard. They lose only their source address.
            sources = source_ranges(service, config.address.version)
            steered = replace(internal, backends=anywhere, masquerade="all", sources=sources)
            yield Frontend(protocol, config.address, port.port), steered
    for address in _addresses(spec.cluster_ips, config):
        yield Frontend(protocol, address, port.port), internal


def of_pod(pod: Pod, address: Address) -> dict[Frontend, ServicePortInfo]:
    """Return the frontends of a pod's host ports."""
    frontends = {}
    for port in (port for each in (*pod.spec.init_containers, *pod.spec.containers) for port in each.ports):
        host = parse_ip(port.host_ip)
        if port.host_port and (not host or host.version == address.version):
            frontend = Frontend(
                _protocol(port.protocol), None if not host or host.is_unspecified else host, port.host_port
            )
            frontends[frontend] = ServicePortInfo((ServiceEndpoint(address, port.container_port),), "none")
    return frontends


def ready_here(slices: Sequence[EndpointSlice], config: NodeNetworkConfig) -> int:
    """Count the ready endpoints on this node, for a Service's health check."""
    endpoints = (endpoint for each in slices for endpoint in each.endpoints if endpoint.node_name == config.node)
    ready = (endpoint.addresses[0] for endpoint in endpoints if endpoint.conditions.ready is not False)
    return len(set(_addresses(ready, config)))


def loopback_of(config: NodeNetworkConfig) -> Network:
    return ip_network("127.0.0.0/8" if config.address.version == 4 else "::1")


def localhost_of(config: NodeNetworkConfig) -> Address:
    return ip_address("127.0.0.1" if config.address.version == 4 else "::1")
