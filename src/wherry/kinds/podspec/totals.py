"""What a pod's containers ask for together, and the defaults and the class of service that follow from it."""

from collections.abc import Mapping
from typing import Literal

from wherry.api.pods import is_sidecar
from wherry.api.quantity import Quantity
from wherry.api.types.core import PodSpec, ResourceRequirements
from wherry.kinds.shaping import changed

Amounts = Mapping[str, Quantity]
COMPUTE = ("cpu", "memory")


def is_huge_pages(name: str) -> bool:
    return name.startswith("hugepages-")


def is_pod_level(name: str) -> bool:
    """Whether `spec.resources` may name it."""
    return name in COMPUTE or is_huge_pages(name)


def added(first: Amounts, second: Amounts) -> Amounts:
    return {**first, **{name: first[name] + amount if name in first else amount for name, amount in second.items()}}


def _larger(first: Amounts, second: Amounts) -> Amounts:
    return {**first, **{name: max(first.get(name, amount), amount) for name, amount in second.items()}}


def of_containers(spec: PodSpec, side: Literal["requests", "limits"]) -> Amounts:
    """The most that is needed at any one time: init containers run in turn, and sidecars stay."""
    sidecars: Amounts = {}
    peak: Amounts = {}
    for container in spec.init_containers:
        running = added(sidecars, getattr(container.resources, side))
        peak = _larger(peak, running)
        if is_sidecar(container):
            sidecars = running
    total: Amounts = {}
    for container in spec.containers:
        total = added(total, getattr(container.resources, side))
    return _larger(added(total, sidecars), peak)


def with_requests(resources: ResourceRequirements) -> ResourceRequirements:
    """A container that sets only a limit asks for all of it."""
    if resources.limits.keys() <= resources.requests.keys():
        return resources
    return resources.replace(requests={**resources.limits, **resources.requests})


def with_pod_level_defaults(spec: PodSpec) -> PodSpec:
    own = spec.resources
    if own is None or not (own.limits or own.requests):
        return spec
    limits = {
        name: amount
        for name, amount in of_containers(spec, "limits").items()
        if is_huge_pages(name) and name not in own.requests
    } | dict(own.limits)
    if not limits:
        return spec
    requests = {name: amount for name, amount in limits.items() if is_pod_level(name)}
    requests |= {name: amount for name, amount in of_containers(spec, "requests").items() if name in COMPUTE}
    return changed(spec, resources=own.replace(limits=limits, requests=requests | dict(own.requests)))


def qos_class(spec: PodSpec) -> str:
    parts = [spec.resources] if spec.resources else [c.resources for c in (*spec.containers, *spec.init_containers)]
    requests = [[_positive(part.requests, name) for part in parts] for name in COMPUTE]
    limits = [[_positive(part.limits, name) for part in parts] for name in COMPUTE]
    if not any(map(any, requests + limits)):
        return "BestEffort"
    is_guaranteed = all(map(all, limits)) and list(map(sum, requests)) == list(map(sum, limits))
    return "Guaranteed" if is_guaranteed else "Burstable"


def _positive(amounts: Amounts, name: str) -> int:
    return max(amounts[name].nanos, 0) if name in amounts else 0
