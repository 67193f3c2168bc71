"""Words the statuses of Gateway API's objects. A condition keeps its time for as long as it keeps its truth."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from wherry.api.types.objects import CustomObject
from wherry.routing.gateway.conditions import Condition, Fault, judged
from wherry.routing.gateway.listeners import JudgedGateway, JudgedListener
from wherry.routing.gateway.types import CONTROLLER, GROUP
from wherry.routing.model import Problem

_Plain = dict[str, Any]
_LONGEST_MESSAGE = 2000
FEATURES = (
    "GRPCRoute",
    "GRPCRouteNamedRouteRule",
    "Gateway",
    "GatewayAddressEmpty",
    "GatewayHTTPListenerIsolation",
    "GatewayPort8080",
    "HTTPRoute",
    "HTTPRoute303RedirectStatusCode",
    "HTTPRoute307RedirectStatusCode",
    "HTTPRoute308RedirectStatusCode",
    "HTTPRouteBackendProtocolH2C",
    "HTTPRouteBackendProtocolWebSocket",
    "HTTPRouteBackendRequestHeaderModification",
    "HTTPRouteBackendTimeout",
    "HTTPRouteDestinationPortMatching",
    "HTTPRouteHostRewrite",
    "HTTPRouteMethodMatching",
    "HTTPRouteNamedRouteRule",
    "HTTPRouteParentRefPort",
    "HTTPRoutePathRedirect",
    "HTTPRoutePathRewrite",
    "HTTPRoutePortRedirect",
    "HTTPRouteQueryParamMatching",
    "HTTPRouteRequestTimeout",
    "HTTPRouteResponseHeaderModification",
    "HTTPRouteSchemeRedirect",
    "ReferenceGrant",
    "TLSRoute",
    "TLSRouteModeMixed",
    "TLSRouteModeTerminate",
)


def present(obj: CustomObject) -> _Plain:
    status = obj.body.get("status")
    return dict(status) if isinstance(status, Mapping) else {}


def _with_conditions(earlier: _Plain, wanted: Iterable[Condition], obj: CustomObject, now: str) -> _Plain:
    times = {(each["type"], each["status"]): each["lastTransitionTime"] for each in earlier.get("conditions", ())}
    conditions = [
        {
            "type": each.type,
            "status": str(each.holds),
            "reason": each.reason,
            "message": each.message[:_LONGEST_MESSAGE],
            "observedGeneration": obj.metadata.generation,
            "lastTransitionTime": times.get((each.type, str(each.holds)), now),
        }
        for each in wanted
    ]
    return {**earlier, "conditions": conditions}


def of_class(obj: CustomObject, fault: Fault | None, now: str) -> _Plain:
    status = _with_conditions(present(obj), [judged("Accepted", fault)], obj, now)
    return status | {"supportedFeatures": [{"name": name} for name in FEATURES]}


def of_gateway(
    obj: CustomObject, gateway: JudgedGateway, shared: Sequence[str], problem: Problem | None, now: str
) -> _Plain:
    """`shared` are the addresses of the machines that have a proxy, and `problem` is what this one's reports."""
    addresses = [each for own in gateway.addresses for each in ([own] if own else shared)]
    accepted = _acceptance(gateway)
    obstacle = gateway.no_address
    if not accepted.holds:
        obstacle = Fault("Invalid", accepted.message)
    elif not obstacle and not addresses:
        obstacle = Fault("AddressNotAssigned", "no machine that has a proxy is ready")
    elif problem:
        obstacle = Fault("Pending", problem.message)
    earlier = {each["name"]: each for each in present(obj).get("listeners", ())}
    listeners = [
        _with_conditions(earlier.get(each.spec.name, {}), _of_listener(each, obstacle), obj, now)
        | {
            "name": each.spec.name,
            "supportedKinds": [{"group": GROUP, "kind": kind} for kind in each.kinds],
            "attachedRoutes": len(each.attached),
        }
        for each in gateway.listeners
    ]
    if not obstacle and not gateway.served:
        obstacle = Fault("Invalid", "none of its listeners can be served")
    status = _with_conditions(present(obj), [accepted, judged("Programmed", obstacle)], obj, now)
    listed = [{"type": "IPAddress", "value": each} for each in addresses[:16] if accepted.holds]
    return status | {"addresses": listed, "listeners": listeners}


def _acceptance(gateway: JudgedGateway) -> Condition:
    refused = [each for each in gateway.listeners if each.refusal]
    if gateway.refusal or not refused:
        return judged("Accepted", gateway.refusal)
    message = "; ".join(f"listener {each.spec.name}: {each.refusal}" for each in refused)
    return Condition("Accepted", len(refused) < len(gateway.listeners), "ListenersNotValid", message)


def _of_listener(listener: JudgedListener, of_gateway: Fault | None) -> Iterator[Condition]:
    yield judged("Accepted", listener.refusal)
    yield judged("ResolvedRefs", listener.bad_reference)
    conflict = listener.conflict
    yield Condition("Conflicted", bool(conflict), conflict.reason if conflict else "NoConflicts", str(conflict or ""))
    if listener.obstacle:
        yield Condition("Programmed", False, "Invalid", str(listener.obstacle))
    else:
        yield judged("Programmed", of_gateway and Fault("Pending", str(of_gateway)))


def of_route(
    obj: CustomObject, parents: Mapping[int, Sequence[Condition]], problem: Problem | None, now: str
) -> _Plain:
    """The entries of other controllers stay as they are."""
    status = present(obj)
    entries = status.get("parents", [])
    ours = [each for each in entries if each["controllerName"] == CONTROLLER]
    if not (ours or parents):
        return status
    spec: Any = obj.body["spec"]
    wanted = []
    for place, conditions in parents.items():
        reference = spec["parentRefs"][place]
        blank = {"parentRef": reference, "controllerName": CONTROLLER}
        earlier = next((each for each in ours if each["parentRef"] == reference), blank)
        accepted, *rest = conditions
        if problem and accepted.holds:
            accepted = Condition("Accepted", False, "UnsupportedValue", problem.message)
        wanted.append(_with_conditions(earlier, [accepted, *rest], obj, now))
    others = [each for each in entries if each not in ours]
    is_same = len(ours) == len(wanted) and all(each in ours for each in wanted)  # Or two controllers would swap places.
    return status if is_same else status | {"parents": [*others, *wanted]}
