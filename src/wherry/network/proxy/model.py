"""Works out, for one node, where the traffic to each address and port of a Service or a pod should go. Pure."""

from collections.abc import Iterable, Iterator, Sequence
from ipaddress import ip_network
from typing import Literal, NamedTuple

from wherry.api.types.core import Pod, Service, ServicePort
from wherry.api.types.discovery import Endpoint, EndpointSlice
from wherry.frozen import Frozen, replace
from wherry.kinds.addresses import Address, Network, parse_cidr, parse_ip
from wherry.network.site import Site, merged

PROTOCOLS = ("tcp", "udp", "sctp")
_OTHER_PROXY = "service.kubernetes.io/service-proxy-name"
_HEADLESS = "service.kubernetes.io/headless"
_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"
_AFFINITY_SECONDS = 10_800


class Door(NamedTuple):
    protocol: str
    address: Address | None  # None stands for each of the node's own.
    port: int

    def __str__(self) -> str:
        return f"{self.protocol.upper()} port {self.port} of {self.address or 'the node'}"


class Backend(NamedTuple):
    address: Address
    port: int


class Forward(Frozen):
    backends: tuple[Backend, ...]  # With none, a client is refused at once.
    # Whose source address gives way to the node's, so that replies come back this way. A stranger is not a pod.
    masquerade: Literal["all", "strangers", "none"]
    inside: tuple[Backend, ...] | None = None  # For pods and the node itself, if they get others than the outside.
    sources: tuple[Network, ...] | None = None  # Who may come in, if not everyone.
    affinity_seconds: int = 0
    affinity_group: str = ""  # Doors of one group send a client to the same backend.

    @property
    def is_plain(self) -> bool:
        return self.inside is None and self.sources is None and not self.affinity_seconds

    @property
    def all_backends(self) -> set[Backend]:
        return {*self.backends, *(self.inside or ())}


def _protocol(name: str | None) -> str:
    return PROTOCOLS[PROTOCOLS.index((name or "TCP").lower())]


def _addresses(texts: Iterable[str], site: Site) -> list[Address]:
    return [each for each in map(parse_ip, texts) if each and each.version == site.address.version]


def _endpoints(port: ServicePort, slices: Sequence[EndpointSlice], site: Site) -> dict[Backend, Endpoint]:
    return {
        Backend(address, offered.port): endpoint
        for each in slices
        for offered in each.ports
        if offered.port and ((offered.name or ""), offered.protocol or "TCP") == (port.name, port.protocol or "TCP")
        for endpoint in each.endpoints
        for address in _addresses(endpoint.addresses[:1], site)
    }


def _usable(endpoints: dict[Backend, Endpoint]) -> dict[Backend, Endpoint]:
    """The ready ones. Failing those, one that is on its way out is better than none."""
    ready = {backend: each for backend, each in endpoints.items() if each.conditions.ready is not False}
    return ready or {
        backend: each
        for backend, each in endpoints.items()
        if each.conditions.terminating and each.conditions.serving is not False
    }


def _nearest(endpoints: dict[Backend, Endpoint], node: str, zone: str) -> dict[Backend, Endpoint]:
    """Hints count only if every endpoint has one, and some are for us."""
    hints = {backend: each.hints for backend, each in endpoints.items() if each.hints}
    for here, places in (
        (node, {backend: [place.name for place in each.for_nodes] for backend, each in hints.items()}),
        (zone, {backend: [place.name for place in each.for_zones] for backend, each in hints.items()}),
    ):
        near = {backend: endpoints[backend] for backend in places if here in places[backend]}
        if near and len(places) == len(endpoints) and all(places.values()):
            return near
    return endpoints


def _sources(service: Service, site: Site) -> tuple[Network, ...] | None:
    texts = service.spec.load_balancer_source_ranges or service.metadata.annotations.get(_SOURCE_RANGES, "").split(",")
    ranges = [parse_cidr(text.strip()) for text in texts if text.strip()]
    return tuple(merged([each for each in ranges if each and each.version == site.address.version])) if ranges else None


def _affinity_seconds(service: Service) -> int:
    config = service.spec.session_affinity_config
    stated = config and config.client_ip and config.client_ip.timeout_seconds
    return (stated or _AFFINITY_SECONDS) if service.spec.session_affinity == "ClientIP" else 0


def is_proxied(service: Service, site: Site) -> bool:
    addresses = _addresses(service.spec.cluster_ips, site)
    return (
        bool(addresses) and site.dns not in addresses and {_OTHER_PROXY, _HEADLESS}.isdisjoint(service.metadata.labels)
    )


def of_service(service: Service, slices: Sequence[EndpointSlice], site: Site, zone: str = "") -> dict[Door, Forward]:
    if not is_proxied(service, site):
        return {}
    return dict(pair for port in service.spec.ports for pair in _of_port(service, port, slices, site, zone))


def _of_port(
    service: Service, port: ServicePort, slices: Sequence[EndpointSlice], site: Site, zone: str
) -> Iterator[tuple[Door, Forward]]:
    spec, protocol, endpoints = service.spec, _protocol(port.protocol), _endpoints(port, slices, site)
    anywhere = tuple(sorted(_nearest(_usable(endpoints), site.node, zone)))
    here = tuple(sorted(_usable({backend: each for backend, each in endpoints.items() if each.node_name == site.node})))
    internal = Forward(here if spec.internal_traffic_policy == "Local" else anywhere, "strangers")
    if seconds := _affinity_seconds(service):
        internal = replace(internal, affinity_seconds=seconds, affinity_group=f"{service.metadata.uid}/{port.name}")
    external = replace(internal, backends=anywhere, masquerade="all")
    if spec.external_traffic_policy == "Local":
        external = replace(internal, backends=here, masquerade="none", inside=anywhere)
    if port.node_port:
        yield Door(protocol, None, port.node_port), external
    for address in _addresses(spec.external_ips, site):
        yield Door(protocol, address, port.port), external
    balanced = (each.ip for each in service.status.load_balancer.ingress if each.ip_mode != "Proxy")
    for address in _addresses(balanced, site) if spec.type == "LoadBalancer" else ():
        if not address.is_loopback:
            yield Door(protocol, address, port.port), replace(external, sources=_sources(service, site))
    for address in _addresses(spec.cluster_ips, site):
        yield Door(protocol, address, port.port), internal


def of_pod(pod: Pod, address: Address) -> dict[Door, Forward]:
    """Its host ports."""
    doors = {}
    for port in (port for each in (*pod.spec.init_containers, *pod.spec.containers) for port in each.ports):
        host = parse_ip(port.host_ip)
        if port.host_port and (not host or host.version == address.version):
            door = Door(_protocol(port.protocol), None if not host or host.is_unspecified else host, port.host_port)
            doors[door] = Forward((Backend(address, port.container_port),), "none")
    return doors


def ready_here(slices: Sequence[EndpointSlice], site: Site) -> int:
    """What a Service's health check reports."""
    endpoints = (endpoint for each in slices for endpoint in each.endpoints if endpoint.node_name == site.node)
    return len({endpoint.addresses[:1] for endpoint in endpoints if endpoint.conditions.ready is not False})


def loopback_of(site: Site) -> Network:
    return ip_network("127.0.0.0/8" if site.address.version == 4 else "::1")
