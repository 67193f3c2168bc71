"""Translates all of Gateway API's objects that are ours."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from wherry.api.subjects import Subject
from wherry.api.types.objects import CustomObject, Key
from wherry.frozen import Frozen
from wherry.kinds.addresses import parse_ip
from wherry.routing.gateway.conditions import Condition, Fault
from wherry.routing.gateway.grants import Grants
from wherry.routing.gateway.listeners import JudgedGateway, Ports, judge_listeners
from wherry.routing.gateway.routes import RouteTranslator, Surroundings
from wherry.routing.gateway.types import CONTROLLER, ROUTE_KINDS, GatewayClassSpec, GatewaySpec, RouteSpec, spec_of
from wherry.routing.model import Part
from wherry.routing.references import Lookups

_NO_PARAMETERS = Fault("InvalidParameters", "wherry takes no parameters. Remove parametersRef")


class Placement(Frozen, kw_only=True):
    """Where Gateways can be served."""

    ingress_ports: tuple[int, int] | None = None
    reserved_ports: Collection[int] = ()
    own_addresses: Mapping[Key, tuple[str, ...]] | None = None  # What each Gateway has of the pool, if there is one.


class Translation(NamedTuple):
    classes: Mapping[str, Fault | None]
    gateways: Mapping[Key, JudgedGateway]
    routes: Mapping[Subject, Mapping[int, Sequence[Condition]]]  # By the place in `parentRefs`.
    parts: Mapping[Subject, Part]


def _oldest_first(objects: Sequence[CustomObject]) -> list[CustomObject]:
    return sorted(objects, key=lambda each: (str(each.metadata.creation_timestamp), each.key))


def translate(
    objects: Mapping[str, Sequence[CustomObject]],
    namespaces: Mapping[str, Mapping[str, str]],
    placement: Placement,
    lookups: Lookups,
) -> Translation:
    """Translate the objects, which are given by their kinds."""
    classes = {
        each.metadata.name: _NO_PARAMETERS if spec.parameters_ref else None
        for each in objects.get("GatewayClass", ())
        if (spec := spec_of(each, GatewayClassSpec)) and spec.controller_name == CONTROLLER
    }
    grants = Grants(objects.get("ReferenceGrant", ()))
    ports = Ports(placement.ingress_ports, placement.reserved_ports)
    gateways: dict[Key, JudgedGateway] = {}
    parts: dict[Subject, Part] = {}
    for each in _oldest_first(objects.get("Gateway", ())):
        if (wanted := spec_of(each, GatewaySpec)) and wanted.gateway_class_name in classes:
            gateway = gateways[each.key] = JudgedGateway(each, judge_listeners(each, wanted, grants, lookups), ())
            gateway.refusal = classes[wanted.gateway_class_name]
            _place(gateway, wanted, placement)
            for listener in gateway.served:
                ports.claim(gateway, listener)
            parts[Subject.of(each)] = Part(str(each.metadata.creation_timestamp), gateway.model())
    surroundings = Surroundings(gateways, namespaces, grants, lookups)
    routes = {}
    for each in _oldest_first([route for kind in ROUTE_KINDS for route in objects.get(kind, ())]):
        if route_spec := spec_of(each, RouteSpec):
            routes[Subject.of(each)], rules = RouteTranslator(each, route_spec, surroundings).run()
            if rules:
                parts[Subject.of(each)] = Part(str(each.metadata.creation_timestamp), rules=rules)
    return Translation(classes, gateways, routes, parts)


def _place(gateway: JudgedGateway, spec: GatewaySpec, placement: Placement) -> None:
    """Give a Gateway its addresses, or the reason why it has none."""
    if spec.infrastructure.parameters_ref:
        gateway.refusal = _NO_PARAMETERS
    if any(each.type != "IPAddress" or (each.value and not parse_ip(each.value)) for each in spec.addresses):
        gateway.refusal = Fault("UnsupportedAddress", "an address must be of type IPAddress")
        return
    asked = asked_addresses(spec)
    if placement.own_addresses is None:
        found: tuple[str, ...] = ("",)
        remedy = "Remove spec.addresses, or set network.load-balancer-pool"
    else:
        found = placement.own_addresses.get(gateway.object.key, ())
        remedy = "See the events of the Gateway's Service"
    if lacking := [each for each in asked if each not in found]:
        gateway.no_address = Fault("AddressNotUsable", f"the proxy cannot have the address {lacking[0]}. {remedy}")
    elif not found:
        gateway.no_address = Fault("AddressNotAssigned", f"the pool has not given it an address. {remedy}")
    else:
        gateway.addresses = found


def asked_addresses(spec: GatewaySpec) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(found) for each in spec.addresses if (found := parse_ip(each.value))))
