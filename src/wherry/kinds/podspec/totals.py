"""The defaults and the QoS class that follow from what a pod's containers ask for."""

from wherry.api.amounts import Amounts, of_containers
from wherry.api.types.core import PodSpec, ResourceRequirements
from wherry.kinds.defaulting import changed

COMPUTE = ("cpu", "memory")


def is_huge_pages(name: str) -> bool:
    return name.startswith("hugepages-")


def is_pod_level(name: str) -> bool:
    """Return whether `spec.resources` may name a resource."""
    return name in COMPUTE or is_huge_pages(name)


def with_requests(resources: ResourceRequirements) -> ResourceRequirements:
    """Default each missing request to its limit."""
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
