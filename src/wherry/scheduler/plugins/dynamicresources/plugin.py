"""Filters out the nodes on which a pod's ResourceClaims neither have devices nor can get them."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from wherry.api.pods import device_claim_names
from wherry.api.types.core import NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Pod
from wherry.api.types.resource import (
    AllocationResult,
    DeviceClass,
    DeviceRequestAllocationResult,
    ResourceClaim,
    ResourceClaimConsumerReference,
    ResourceClaimStatus,
    ResourceSlice,
)
from wherry.api.values import Time
from wherry.placement.affinity import selector_matches
from wherry.placement.devices import DeviceId, id_of, results_of
from wherry.scheduler.cache import NodeInfo
from wherry.scheduler.framework import Edit, Gated, Handle, Plugin, Unschedulable
from wherry.scheduler.plugins.dynamicresources import binding_conditions, extended_resources

if TYPE_CHECKING:
    from wherry.scheduler.plugins.dynamicresources.allocator import AllocatedDevice

_PROTECTION = "resource.kubernetes.io/delete-protection"
_MOST_CONSUMERS = 256


def _devices(claim: ResourceClaim) -> set[DeviceId]:
    return {id_of(each) for each in results_of(claim)}


class DynamicResources(Plugin):
    reads = (ResourceClaim, ResourceSlice, DeviceClass)
    yields_to_preemption = False

    @classmethod
    def applies_to(cls, pod: Pod, handle: Handle) -> bool:
        return bool(pod.spec.resource_claims or extended_resources.classes_for(pod, handle))

    def __init__(self, pod: Pod, handle: Handle) -> None:
        super().__init__(pod, handle)
        self._claims = [self._claim(name) for name in dict.fromkeys(device_claim_names(pod))]
        self._consumer = ResourceClaimConsumerReference(resource="pods", name=pod.metadata.name, uid=pod.metadata.uid)
        has_claim = pod.status.extended_resource_claim_status
        self._unclaimed = {} if has_claim else extended_resources.classes_for(pod, handle)
        self._now = handle.context.clock.now()
        self._awaited: list[str] = []

    def _claim(self, name: str | None) -> ResourceClaim:
        claim = self.handle.informers[ResourceClaim].get(name, self.pod.metadata.namespace) if name else None
        if not claim or claim.is_terminating:
            raise Gated(f'waiting for the resourceclaim "{name}"' if name else "waiting for a resourceclaim to be made")
        if len(claim.status.reserved_for) >= _MOST_CONSUMERS:
            raise Unschedulable(f'the resourceclaim "{name}" is shared by as many pods as it can be')
        return claim

    def _uses_of(self, device: DeviceId) -> list[DeviceRequestAllocationResult]:
        claims = self.handle.informers[ResourceClaim].index(_devices)[device]
        results = (result for claim in claims for result in results_of(claim))
        return [result for result in results if id_of(result) == device and not result.admin_access]

    def _picks(self, node_info: NodeInfo) -> "list[AllocatedDevice] | None":
        from wherry.scheduler.plugins.dynamicresources.allocator import Allocator
        from wherry.scheduler.plugins.dynamicresources.pools import offered_to

        informers = self.handle.informers
        claims = [claim for claim in self._claims if not claim.status.allocation]
        if classes := extended_resources.from_devices(self.pod, self._unclaimed, node_info):
            claims.append(extended_resources.new_claim(self.pod, classes)[0])
        offers = offered_to(node_info.node, informers[ResourceSlice], self.handle.context.level) if claims else []
        return Allocator(offers, self._uses_of, informers[DeviceClass].get).allocate(claims)

    def filter(self, node_info: NodeInfo) -> Sequence[str]:
        allocations = (claim.status.allocation for claim in self._claims)
        if not all(selector_matches(each.node_selector, node_info.node) for each in allocations if each):
            return ["resourceclaim not available on the node"]
        return ["cannot allocate all claims"] if self._picks(node_info) is None else ()

    def edits(self, node_info: NodeInfo) -> Iterator[Edit]:
        if classes := extended_resources.from_devices(self.pod, self._unclaimed, node_info):
            claim, status = extended_resources.new_claim(self.pod, classes)
            if not self.handle.informers[ResourceClaim].get(claim.metadata.name, claim.metadata.namespace):
                yield Edit(None, claim)
            claiming = self.pod.replace(status=self.pod.status.replace(extended_resource_claim_status=status))
            yield Edit(self.pod, claiming, "status")
            self._awaited.append("a ResourceClaim for its extended resources")
            return
        picks = self._picks(node_info) or ()
        for claim in self._claims:
            is_ours_alone = set(claim.status.reserved_for) <= {self._consumer}
            if is_ours_alone and binding_conditions.have_failed(claim, self._now):
                yield Edit(claim, claim.replace(status=ResourceClaimStatus()), "status")
                self._awaited.append(f"a new allocation for {claim.metadata.name}, whose devices did not get ready")
                continue
            finalizers = tuple(dict.fromkeys((*claim.metadata.finalizers, _PROTECTION)))
            yield Edit(claim, claim.with_metadata(finalizers=finalizers))
            reserved = self._reserved(claim, [pick for pick in picks if pick.claim is claim], node_info)
            yield Edit(claim, reserved, "status")
            self._awaited += (f"the device condition {name}" for name in binding_conditions.awaited(reserved))

    def _reserved(self, claim: ResourceClaim, picks: "Sequence[AllocatedDevice]", node_info: NodeInfo) -> ResourceClaim:
        from wherry.scheduler.plugins.dynamicresources.allocator import allocation_result

        context = self.handle.context
        allocation = claim.status.allocation or AllocationResult(
            devices=allocation_result(claim, picks, context.ids),
            node_selector=_node_selector(picks, node_info),
            allocation_timestamp=Time.of(self._now) if context.level.has("DRADeviceBindingConditions") else None,
        )
        consumers = tuple(dict.fromkeys((*claim.status.reserved_for, self._consumer)))
        return claim.replace(status=claim.status.replace(allocation=allocation, reserved_for=consumers))

    def awaited(self) -> str:
        return " and ".join(dict.fromkeys(self._awaited))

    def deadline(self) -> datetime | None:
        return min(
            (due for due in map(binding_conditions.deadline, self._claims) if due and due > self._now), default=None
        )


def _node_selector(picks: "Sequence[AllocatedDevice]", node_info: NodeInfo) -> NodeSelector | None:
    """Return a selector for the nodes that can use all these devices. None stands for every node."""
    specs = [pick.offer.placement for pick in picks]
    if any(spec.node_name for spec in specs) or any(pick.offer.device.binds_to_node for pick in picks):
        only = NodeSelectorRequirement(key="metadata.name", operator="In", values=(node_info.name,))
        return NodeSelector(node_selector_terms=(NodeSelectorTerm(match_fields=(only,)),))
    terms = [term for spec in specs if spec.node_selector for term in spec.node_selector.node_selector_terms]
    joint = NodeSelectorTerm(
        match_expressions=tuple(dict.fromkeys(each for term in terms for each in term.match_expressions)),
        match_fields=tuple(dict.fromkeys(each for term in terms for each in term.match_fields)),
    )
    return NodeSelector(node_selector_terms=(joint,)) if terms else None
