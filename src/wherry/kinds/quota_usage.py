"""How much of a ResourceQuota an object uses."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from wherry.api.amounts import Amounts, added, of_containers
from wherry.api.pods import has_finished
from wherry.api.quantity import Quantity
from wherry.api.selectors import Requirement
from wherry.api.types.core import PersistentVolumeClaim, Pod, ResourceQuotaSpec, Service
from wherry.api.types.objects import Object
from wherry.api.types.resource import DeviceSubRequest, ExactDeviceRequest, ResourceClaim
from wherry.kinds.core.service import needs
from wherry.kinds.podspec import resources, totals

_ONE = Quantity.of(1)
_CLAIMS, DEVICE_CLAIMS = "persistentvolumeclaims", "resourceclaims.resource.k8s.io"
_BY_STORAGE_CLASS, BY_DEVICE_CLASS = ".storageclass.storage.k8s.io/", ".deviceclass.resource.k8s.io/devices"
_COUNTED_BY_PLAIN_NAME = ("configmaps", _CLAIMS, "replicationcontrollers", "resourcequotas", "secrets", "services")
_LIMITED = ("cpu", "memory", "ephemeral-storage")
_NEVER_COUNTED = ("events", "events.events.k8s.io", "bindings", "localsubjectaccessreviews.authorization.k8s.io")
_MOST_DEVICES = 32  # What a request for all of them is charged.


def resource_counted_by(name: str) -> str:
    """Return the resource, such as `deployments.apps`, whose objects count towards a name in `spec.hard`."""
    if name.startswith("count/") or name in _COUNTED_BY_PLAIN_NAME:
        return name.removeprefix("count/")
    if name == "requests.storage" or _BY_STORAGE_CLASS in name:
        return _CLAIMS
    return "services" if name.startswith("services.") else DEVICE_CLAIMS if name.endswith(BY_DEVICE_CLASS) else "pods"


def is_measured(name: str) -> bool:
    """Return whether anything counts towards a name in `spec.hard`. Nothing does for `limits.example.com/gpu`."""
    resource = resource_counted_by(name)
    if name.startswith("count/") or resource == DEVICE_CLAIMS:
        return True
    if resource == _CLAIMS:
        return name.rpartition(_BY_STORAGE_CLASS)[2] in (_CLAIMS, "requests.storage")
    if resource != "pods" or name == "pods":
        return True
    if name.startswith("limits."):
        return name.removeprefix("limits.") in _LIMITED
    amount = name.removeprefix("requests.")
    return amount in _LIMITED or totals.is_huge_pages(amount) or (amount != name and not resources.is_native(name))


def counted_until(obj: Object) -> datetime | None:
    """Return when a terminating pod is taken for stuck: a second grace period after its deletion was due."""
    due, grace = obj.metadata.deletion_timestamp, obj.metadata.deletion_grace_period_seconds
    return due + timedelta(seconds=grace) if due and grace is not None else None


def of_object(resource: str, obj: Object, quota: ResourceQuotaSpec, now: datetime) -> Amounts:
    """Return what an object uses of a quota, which is nothing if the quota's scopes leave it out."""
    if not in_scope(obj, quota):
        return {}
    if resource in _NEVER_COUNTED:
        return {}
    counted = {f"count/{resource}": _ONE}
    if resource in _COUNTED_BY_PLAIN_NAME:
        counted[resource] = _ONE
    deadline = counted_until(obj)
    if isinstance(obj, Pod) and (has_finished(obj) or (deadline and now > deadline)):
        return counted
    measure = _MEASURES.get(type(obj))
    return {**counted, **measure(obj)} if measure else counted


def _of_pod(pod: Pod) -> Amounts:
    used, spec = {"pods": _ONE}, pod.spec
    requests, limits = (
        {**of_containers(spec, side), **getattr(spec.resources, side, {})} for side in ("requests", "limits")
    )
    for name, amount in added(requests, spec.overhead).items():
        used[f"requests.{name}"] = amount
        if "/" not in name:
            used[name] = amount
    with_overhead = added(limits, spec.overhead)
    return used | {f"limits.{name}": with_overhead[name] for name in _LIMITED if name in limits}


def _of_service(service: Service) -> Amounts:
    spec = service.spec
    ports = sum(bool(port.node_port or needs.automatic_node_ports(spec)) for port in spec.ports)
    return {"services.nodeports": Quantity.of(ports), "services.loadbalancers": Quantity.of(needs.balancer(spec))}


def _of_claim(claim: PersistentVolumeClaim) -> Amounts:
    sizes = (
        each.get("storage", Quantity()) for each in (claim.spec.resources.requests, claim.status.allocated_resources)
    )
    size = max(sizes)
    used = {"requests.storage": size if size.is_whole else Quantity.of(size.value, size.notation), _CLAIMS: _ONE}
    name = claim.metadata.annotations.get("volume.beta.kubernetes.io/storage-class", claim.spec.storage_class_name)
    return used | {f"{name}{_BY_STORAGE_CLASS}{key}": amount for key, amount in used.items() if name}


def _of_device_claim(claim: ResourceClaim) -> Amounts:
    """Count a claim's devices by class. Of a request's alternatives, the largest in each class counts."""
    counts: Counter[str] = Counter()
    for request in claim.spec.devices.requests:
        largest: Counter[str] = Counter()
        options: Iterable[ExactDeviceRequest | DeviceSubRequest] = (
            [request.exactly] if request.exactly else request.first_available
        )
        for option in options:
            count = _MOST_DEVICES if option.allocation_mode == "All" else option.count
            largest |= Counter({option.device_class_name: count})
        counts += largest
    return {name + BY_DEVICE_CLASS: Quantity.of(count) for name, count in counts.items()}


_MEASURES: Mapping[type[Object], Callable[[Any], Amounts]] = {
    Pod: _of_pod,
    Service: _of_service,
    PersistentVolumeClaim: _of_claim,
    ResourceClaim: _of_device_claim,
}


def in_scope(obj: Object, quota: ResourceQuotaSpec) -> bool:
    expressions: Iterable[Any] = quota.scope_selector.match_expressions if quota.scope_selector else ()
    wanted = [Requirement(scope, "Exists") for scope in quota.scopes]
    wanted += [Requirement(each.scope_name, each.operator, each.values) for each in expressions]
    return all(any(map(requirement.allows, _scope_values(obj, requirement.key))) for requirement in wanted)


def _scope_values(obj: Object, scope: str) -> list[str | None]:
    """Return an object's values for a scope: empty if it is for another kind, and None for a missing value."""
    if isinstance(obj, PersistentVolumeClaim) and scope == "VolumeAttributesClass":
        change = obj.status.modify_volume_status
        names = (obj.spec.volume_attributes_class_name, obj.status.current_volume_attributes_class_name)
        return [name for name in (*names, change and change.target_volume_attributes_class_name) if name] or [None]
    if not isinstance(obj, Pod) or scope == "VolumeAttributesClass":
        return []
    if scope == "PriorityClass":
        return [obj.spec.priority_class_name or None]
    holds = _POD_TRAITS[scope.removeprefix("Not")](obj) != scope.startswith("Not")
    return ["" if holds else None]


def _affinity_terms(pod: Pod) -> Iterator[Any]:
    affinity = pod.spec.affinity
    for side in (affinity.pod_affinity, affinity.pod_anti_affinity) if affinity else ():
        if side:
            yield from side.required_during_scheduling_ignored_during_execution
            yield from (each.pod_affinity_term for each in side.preferred_during_scheduling_ignored_during_execution)


_POD_TRAITS: Mapping[str, Callable[[Pod], bool]] = {
    "Terminating": lambda pod: pod.spec.active_deadline_seconds is not None,
    "BestEffort": lambda pod: totals.qos_class(pod.spec) == "BestEffort",
    "CrossNamespacePodAffinity": lambda pod: any(t.namespaces or t.namespace_selector for t in _affinity_terms(pod)),
}
