"""Endpoints: the addresses behind a Service, in the form that came before EndpointSlice."""

from collections.abc import Iterator, Sequence

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.core import EndpointAddress, EndpointPort, Endpoints, EndpointSubset, ServicePort
from wherry.kinds import addresses, metadata
from wherry.kinds.columns import AGE, NONE, first_few
from wherry.kinds.defaulting import defaults_for, each
from wherry.kinds.kind import Column, Kind
from wherry.kinds.rules import Causes, one_of, optional_text, text_if_set

_SUBSETS = FieldPath("subsets")


def named_ports(ports: Sequence[EndpointPort | ServicePort], at: FieldPath) -> Causes:
    for index, port in enumerate(ports):
        here = at[index]
        if len(ports) > 1 and not port.name:
            yield (here / "name").required("each of several ports needs a name")
        yield from optional_text(port.name, names.dns_label, here / "name")
        yield from addresses.port_number(port.port, here / "port")
        yield from one_of(port.protocol, addresses.PROTOCOLS, here / "protocol")
        yield from text_if_set(port.app_protocol, names.qualified_name, here / "appProtocol")


def _is_ordinary(address: EndpointAddress) -> bool:
    has_sound_node = address.node_name is None or not names.dns_subdomain(address.node_name)
    return bool(has_sound_node and not address.hostname and addresses.is_ordinary_ipv4(address.ip))


def _addresses(endpoints: Endpoints) -> Iterator[tuple[EndpointAddress, FieldPath]]:
    """Yield the addresses that may have a fault."""
    for index, subset in enumerate(endpoints.subsets):
        for field, listed in (("addresses", subset.addresses), ("notReadyAddresses", subset.not_ready_addresses)):
            for position, address in enumerate(listed):
                if not _is_ordinary(address):
                    yield address, (_SUBSETS[index] / field)[position]


def validate(endpoints: Endpoints) -> Causes:
    yield from metadata.strict_finalizers(endpoints)
    for index, subset in enumerate(endpoints.subsets):
        if not subset.addresses and not subset.not_ready_addresses:
            yield _SUBSETS[index].required("list addresses or notReadyAddresses")
        yield from named_ports(subset.ports, _SUBSETS[index] / "ports")
    for address, at in _addresses(endpoints):
        yield from addresses.legacy(address.ip, addresses.routable_ip, at / "ip")
        yield from optional_text(address.hostname, names.dns_label, at / "hostname")
        yield from text_if_set(address.node_name, names.dns_subdomain, at / "nodeName")


def warn(endpoints: Endpoints, _: Endpoints | None) -> Iterator[str]:
    if endpoints.metadata.labels.get("endpoints.kubernetes.io/managed-by") != "endpoint-controller":
        for address, at in _addresses(endpoints):
            yield from addresses.ip_warnings(address.ip, at / "ip")


def _targets(endpoints: Endpoints) -> str:
    targets: list[str] = []
    for subset in endpoints.subsets:
        ips = [address.ip for address in subset.addresses]
        hosts = [f"[{ip}]" if ":" in ip else ip for ip in ips]
        targets += [f"{host}:{port.port}" for port in subset.ports for host in hosts] if subset.ports else ips
    return first_few(targets) if endpoints.subsets else NONE


KIND = Kind(
    Endpoints,
    short_names=("ep",),
    deprecation="v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice",
    default=defaults_for(
        Endpoints, subsets=each(defaults_for(EndpointSubset, ports=each(defaults_for(EndpointPort, protocol="TCP"))))
    ),
    validate=validate,
    warn=warn,
    update_creates=True,
    columns=(Column("Endpoints", _targets), AGE),
)
