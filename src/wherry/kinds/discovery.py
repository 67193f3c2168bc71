"""EndpointSlice: some of the addresses behind a Service."""

from collections.abc import Iterator

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.discovery import Endpoint, EndpointHints, EndpointPort, EndpointSlice
from wherry.kinds import addresses, metadata
from wherry.kinds.columns import AGE, first_few
from wherry.kinds.defaulting import changed, defaults_for, each
from wherry.kinds.kind import Column, Kind
from wherry.kinds.rules import (
    Causes,
    at_most,
    distinct,
    indexed,
    one_of,
    optional_text,
    required_choice,
    required_text,
    text,
    text_if_set,
    unchanged,
)
from wherry.kinds.status import dropping_as_change

_TYPE, _ENDPOINTS, _PORTS = FieldPath("addressType"), FieldPath("endpoints"), FieldPath("ports")
_MOST_ENDPOINTS, _MOST_PORTS, _MOST_HINTS = 1000, 20000, 8
_CONTROLLERS = ("endpointslice-controller.k8s.io", "endpointslicemirroring-controller.k8s.io")
_drop_topology = defaults_for(EndpointSlice, endpoints=each(lambda endpoint: changed(endpoint, deprecated_topology={})))


def _address(address: str, address_type: str, at: FieldPath, index: int) -> Causes:
    if address_type == "FQDN":
        yield from required_text(address, lambda name: names.domain_name(name.removesuffix(".")), at[index])
    elif address_type == "IPv6" and (problem := addresses.canonical_ip(address)):
        yield at[index].invalid(problem, address)
    elif address_type == "IPv6" or (address_type == "IPv4" and not addresses.is_ordinary_ipv4(address)):
        yield from addresses.legacy(address, addresses.routable_ip, at[index])
        if (ip := addresses.parse_ip(address)) is not None and addresses.family(ip) != address_type:
            yield at.invalid(f"must be an {address_type} address, as addressType says", address)


def _hints(hints: EndpointHints, at: FieldPath) -> Causes:
    for field, listed, rule in (
        ("forZones", [zone.name for zone in hints.for_zones], names.label_value),
        ("forNodes", [node.name for node in hints.for_nodes], names.dns_subdomain),
    ):
        if len(listed) > _MOST_HINTS:
            yield (at / field).too_many(len(listed), _MOST_HINTS)
            return
        yield from distinct(listed, at / field, "name")
        for name, here in indexed(listed, at / field):
            yield from text(name, rule, here / "name")


def _endpoint(endpoint: Endpoint, address_type: str, at: FieldPath) -> Causes:
    if not endpoint.addresses:
        yield (at / "addresses").required("list at least one address")
    yield from at_most(endpoint.addresses, 100, at / "addresses")
    for index, address in enumerate(endpoint.addresses):
        yield from _address(address, address_type, at / "addresses", index)
    yield from text_if_set(endpoint.node_name, names.dns_subdomain, at / "nodeName")
    yield from text_if_set(endpoint.hostname, names.dns_label, at / "hostname")
    if endpoint.hints:
        yield from _hints(endpoint.hints, at / "hints")


def _endpoints(slice_: EndpointSlice) -> Causes:
    yield from at_most(slice_.endpoints, _MOST_ENDPOINTS, _ENDPOINTS)
    if len(slice_.endpoints) <= _MOST_ENDPOINTS:
        for endpoint, at in indexed(slice_.endpoints, _ENDPOINTS):
            yield from _endpoint(endpoint, slice_.address_type, at)


def validate_update(new: EndpointSlice, old: EndpointSlice) -> Causes:
    yield from unchanged(new.address_type, old.address_type, _TYPE)
    if new.endpoints != old.endpoints:
        yield from _endpoints(new)


def validate(slice_: EndpointSlice) -> Causes:
    yield from metadata.strict_finalizers(slice_)
    yield from required_choice(slice_.address_type, ("FQDN", "IPv4", "IPv6"), _TYPE)
    yield from at_most(slice_.ports, _MOST_PORTS, _PORTS)
    if len(slice_.ports) <= _MOST_PORTS:
        yield from distinct((port.name for port in slice_.ports), _PORTS, "name")
        for port, at in indexed(slice_.ports, _PORTS):
            yield from optional_text(port.name, names.dns_label, at / "name")
            yield from one_of(port.protocol, addresses.PROTOCOLS, at / "protocol")
            yield from text_if_set(port.app_protocol, names.qualified_name, at / "appProtocol")


def warn(slice_: EndpointSlice, old: EndpointSlice | None) -> Iterator[str]:
    if slice_.address_type == "FQDN" and old is None:
        yield "spec.addressType: FQDN endpoints are deprecated: use a Service of type ExternalName"
    if slice_.metadata.labels.get("endpointslice.kubernetes.io/managed-by") not in _CONTROLLERS:
        for endpoint, at in indexed(slice_.endpoints, _ENDPOINTS):
            for address, here in indexed(endpoint.addresses, at / "addresses"):
                yield from addresses.ip_warnings(address, here)


def _ports(slice_: EndpointSlice) -> str:
    return first_few([str(port.name if port.port is None else port.port) for port in slice_.ports]) or "<unset>"


def _addresses(slice_: EndpointSlice) -> str:
    return first_few([address for endpoint in slice_.endpoints for address in endpoint.addresses]) or "<unset>"


KINDS = (
    Kind(
        EndpointSlice,
        default=defaults_for(EndpointSlice, ports=each(defaults_for(EndpointPort, name="", protocol="TCP"))),
        prepare_create=lambda slice_, _: _drop_topology(slice_),
        prepare_update=dropping_as_change(_drop_topology),
        generation=lambda slice_: (slice_.address_type, slice_.endpoints, slice_.ports, slice_.metadata.labels),
        validate=validate,
        validate_create=_endpoints,
        validate_update=validate_update,
        warn=warn,
        columns=(
            Column("AddressType", lambda slice_: slice_.address_type),
            Column("Ports", _ports),
            Column("Endpoints", _addresses),
            AGE,
        ),
    ),
)
