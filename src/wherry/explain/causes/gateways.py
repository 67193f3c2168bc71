"""Explains why a Gateway is not served, or a route of Gateway API is not accepted or has no back end."""

from collections.abc import Iterator, Mapping
from typing import Any

from wherry.api.types.objects import CustomObject, Object
from wherry.explain.causes import ingresses, isolation
from wherry.explain.explanation import Explanation, healthy, trouble
from wherry.explain.inquiry import Inquiry, quoted
from wherry.explain.text import counted, joined
from wherry.kinds.addresses import INGRESS_SOURCE
from wherry.routing.gateway.status import present
from wherry.routing.gateway.types import GROUP, ROUTE_KINDS, GatewaySpec, ParentReference, RouteSpec, spec_of

_BAD_IF_TRUE = ("Conflicted", "PartiallyInvalid")
_BAD_IF_FALSE = ("Accepted", "Programmed", "ResolvedRefs")
_REMEDIES = {
    "NoMatchingParent": "Correct sectionName or port in its parentRefs",
    "NotAllowedByListeners": "Allow its kind and its namespace in the listener's allowedRoutes",
    "NoMatchingListenerHostname": "Give it one of the listener's host names, or none",
    "RefNotPermitted": "Create a ReferenceGrant in the namespace of what it names",
    "InvalidCertificateRef": "Create or mend the TLS Secret",
}


def is_explained(obj: Object) -> bool:
    return obj.api_version.startswith(f"{GROUP}/") and obj.kind in ("Gateway", *ROUTE_KINDS)


async def gateway_or_route(inquiry: Inquiry, obj: CustomObject) -> Explanation:
    if obj.kind == "Gateway":
        return await _gateway(inquiry, obj, spec_of(obj, GatewaySpec) or GatewaySpec())
    return await _route(inquiry, obj, spec_of(obj, RouteSpec) or RouteSpec())


def _complaints(holder: Mapping[str, Any], where: str) -> Iterator[tuple[str, str]]:
    """Yield the reason and the words of each condition that is bad news."""
    for each in holder.get("conditions", ()):
        is_true = each["status"] == "True"
        if each["type"] in (_BAD_IF_TRUE if is_true else _BAD_IF_FALSE):
            yield each["reason"], joined(f"reports {each['type']}={each['status']}{where}", each["message"])


def _reported(obj: Object, complaints: list[tuple[str, str]], causes: list[Explanation | None]) -> Explanation:
    (reason, state), *more = complaints
    remedy = _REMEDIES.get(reason, "Mend what it reports")
    return trouble(obj, reason, state, remedy, [f"It also {text}" for _, text in more], causes)


async def _find(inquiry: Inquiry, kind: str, name: str, namespace: str = "") -> CustomObject | Explanation | None:
    """Return one of Gateway API's objects, or the explanation that it does not exist."""
    resource = await inquiry.resource(f"{GROUP}/v1", kind)
    if not resource:
        return None
    found = await inquiry.find(resource, name, namespace)
    return found if isinstance(found, CustomObject) else await inquiry.absence(resource, name, namespace)


async def _gateway(inquiry: Inquiry, gateway: CustomObject, spec: GatewaySpec) -> Explanation:
    if isinstance(missing := await _find(inquiry, "GatewayClass", spec.gateway_class_name), Explanation):
        return trouble(gateway, "NoController", "names a class that no controller has", causes=[missing])
    status = present(gateway)
    listeners = status.get("listeners", ())
    complaints = [each for one in listeners for each in _complaints(one, f" for its listener {one['name']}")]
    if complaints := [*complaints, *_complaints(status, "")]:
        return _reported(gateway, complaints, [])
    routes = sum(each["attachedRoutes"] for each in listeners)
    return healthy(gateway, f"its listeners have {counted(routes, 'route')}", *quoted(await inquiry.warnings(gateway)))


async def _route(inquiry: Inquiry, route: CustomObject, spec: RouteSpec) -> Explanation:
    home = route.metadata.namespace
    if not spec.parent_refs:
        return trouble(route, "NoParent", "is attached to nothing", "Name a Gateway in its parentRefs")
    parents = [await _parent(inquiry, each, home) for each in spec.parent_refs]
    gateways = [each for each in parents if isinstance(each, CustomObject)]
    of_parents = [each if isinstance(each, Explanation) else await inquiry.fault(each) for each in parents]
    named = (each for rule in spec.rules for each in rule.backend_refs if each.weight and each.kind in ("", "Service"))
    targets = dict.fromkeys(((each.namespace or home, each.name), each.port) for each in named if not each.group)
    of_backends = [await ingresses.backend(inquiry, *target) for target in targets]
    entries = present(route).get("parents", ())
    complaints = [each for one in entries for each in _complaints(one, f" for {one['parentRef']['name']}")]
    if complaints:
        return _reported(route, complaints, of_backends if complaints[0][0] == "BackendNotFound" else [])
    if not any(of_backends):
        source = await _source(inquiry, gateways[0]) if gateways else ""
        of_backends = [await isolation.closed_to_proxy(inquiry, source, *target) for target in targets]
    if any(causes := [*of_parents, *of_backends]):
        return trouble(route, "BrokenRoute", "cannot serve all its rules", causes=causes)
    if not entries:
        return trouble(route, "NotAccepted", "has not been accepted", "Check that its Gateway's controller runs")
    return healthy(route, "it is accepted, and all its back ends have endpoints")


async def _parent(inquiry: Inquiry, parent: ParentReference, home: str) -> CustomObject | Explanation | None:
    is_gateway = (parent.group, parent.kind) == (GROUP, "Gateway")
    return await _find(inquiry, "Gateway", parent.name, parent.namespace or home) if is_gateway else None


async def _source(inquiry: Inquiry, gateway: CustomObject) -> str:
    """Return the addresses from which the Gateway's proxy connects, if its class tells."""
    found = await _find(inquiry, "GatewayClass", (spec_of(gateway, GatewaySpec) or GatewaySpec()).gateway_class_name)
    return found.metadata.annotations.get(INGRESS_SOURCE, "") if isinstance(found, CustomObject) else ""
