"""Measures objects against a quota, where that depends on the cluster's level and on its other objects.

From 1.36 a DeviceClass can stand for an extended resource. A quota of that resource then counts the devices that
ResourceClaims ask for, beside the requests of pods.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

from wherry.api.amounts import Amounts, added
from wherry.api.level import ApiLevel
from wherry.api.pods import EXTENDED_RESOURCE_CLAIM, IMPLICIT_EXTENDED_RESOURCE
from wherry.api.quantity import Quantity
from wherry.api.types.core import Pod, ResourceQuotaSpec
from wherry.api.types.objects import Object, T
from wherry.api.types.resource import DeviceClass, ResourceClaim
from wherry.clock import Clock
from wherry.kinds import quota_usage
from wherry.kinds.quota_usage import BY_DEVICE_CLASS, DEVICE_CLAIMS

_IMPLICIT = f"requests.{IMPLICIT_EXTENDED_RESOURCE}"
_ZERO = Quantity()


class Lister(Protocol):
    def peek(self, of: type[T], name: str, namespace: str = "") -> T | None: ...

    def peek_all(self, of: type[T], namespace: str = "") -> list[T]: ...


@dataclass(frozen=True)
class QuotaEvaluator:
    level: ApiLevel
    lister: Lister
    clock: Clock

    def resources_counted_by(self, name: str) -> tuple[str, ...]:
        """Return the resources whose objects count towards a name in `spec.hard`."""
        if name.startswith(_IMPLICIT) and self.level.minor >= 35:
            return ("pods", DEVICE_CLAIMS) if self._has_extended_resources else ("pods",)
        if not quota_usage.is_measured(name):
            return ()
        resource = quota_usage.resource_counted_by(name)
        if resource == "pods" and name.startswith("requests.") and "/" in name and self._has_extended_resources:
            return resource, DEVICE_CLAIMS
        return (resource,)

    @property
    def _has_extended_resources(self) -> bool:
        return self.level.has("DRAExtendedResource")

    def of_object(self, resource: str, obj: Object, quota: ResourceQuotaSpec) -> Amounts:
        used = quota_usage.of_object(resource, obj, quota, self.clock.now())
        if isinstance(obj, ResourceClaim) and used and self._has_extended_resources:
            return added(used, self._as_extended_resources(obj, used))
        return used

    def of_all(self, resource: str, objects: Iterable[Object], quota: ResourceQuotaSpec) -> Amounts:
        nothing: Amounts = {}
        return reduce(added, (self.of_object(resource, obj, quota) for obj in objects), nothing)

    def _quota_names(self, class_name: str) -> Iterator[str]:
        yield _IMPLICIT + class_name
        device_class = self.lister.peek(DeviceClass, class_name)
        if device_class and device_class.spec.extended_resource_name:
            yield f"requests.{device_class.spec.extended_resource_name}"

    def _as_extended_resources(self, claim: ResourceClaim, used: Amounts) -> Amounts:
        """Count a claim's devices under the names of extended resources, less what its pod was charged for them."""
        pod = self._pod_served_by(claim)
        paid = quota_usage.of_object("pods", pod, ResourceQuotaSpec(), self.clock.now()) if pod else {}
        by_class = {key.removesuffix(BY_DEVICE_CLASS): used[key] for key in used if key.endswith(BY_DEVICE_CLASS)}
        unpaid = {
            name: count - paid.get(name, _ZERO)
            for class_name, count in by_class.items()
            for name in self._quota_names(class_name)
        }
        return {name: count for name, count in unpaid.items() if count > _ZERO}

    def _pod_served_by(self, claim: ResourceClaim) -> Pod | None:
        """Return the pod whose extended resources a claim serves. Any claim can say so, and only one is believed."""
        namespace, owner = claim.metadata.namespace, claim.controlled_by
        pod = self.lister.peek(Pod, owner.name, namespace) if owner else None
        if not pod or not _says_it_serves(claim, pod):
            return None
        if status := pod.status.extended_resource_claim_status:
            return pod if status.resource_claim_name == claim.metadata.name else None
        rivals = (each for each in self.lister.peek_all(ResourceClaim, namespace) if _says_it_serves(each, pod))
        return None if any(_seniority(each) < _seniority(claim) for each in rivals) else pod


def _says_it_serves(claim: ResourceClaim, pod: Pod) -> bool:
    owner = claim.controlled_by
    if not owner or claim.metadata.annotations.get(EXTENDED_RESOURCE_CLAIM) != "true":
        return False
    return (owner.api_version, owner.kind, owner.uid) == ("v1", "Pod", pod.metadata.uid)


def _seniority(claim: ResourceClaim) -> tuple[str, str]:
    return str(claim.metadata.creation_timestamp), claim.metadata.name
