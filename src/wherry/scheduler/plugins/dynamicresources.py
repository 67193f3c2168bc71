"""Filters out the nodes on which a pod's ResourceClaims neither have devices nor can get them."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from wherry.api.pods import device_claim_names
from wherry.api.types.core import NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Pod
from wherry.api.types.resource import (
    AllocationResult,
    DeviceClass,
    ResourceClaim,
    ResourceClaimConsumerReference,
    ResourceSlice,
)
from wherry.placement.affinity import selector_matches
from wherry.scheduler.cache import NodeInfo
from wherry.scheduler.framework import Edit, Handle, Plugin, Unschedulable

if TYPE_CHECKING:
    from wherry.scheduler.plugins.device_allocator import AllocatedDevice

_PROTECTION = "resource.kubernetes.io/delete-protection"
_MOST_CONSUMERS = 256


def _node_name(each: ResourceSlice) -> tuple[str]:
    return (each.spec.node_name or "",)


def _pool(each: ResourceSlice) -> tuple[tuple[str, str]]:
    return ((each.spec.driver, each.spec.pool.name),)


def _devices(claim: ResourceClaim) -> list[tuple[str, str, str]]:
    results = claim.status.allocation.devices.results if claim.status.allocation else ()
    return [(each.driver, each.pool, each.device) for each in results if not each.admin_access]


class DynamicResources(Plugin):
    reads = (ResourceClaim, ResourceSlice, DeviceClass)
    yields_to_preemption = False

    @classmethod
    def applies_to(cls, pod: Pod, handle: Handle) -> bool:
        return bool(pod.spec.resource_claims)

    def __init__(self, pod: Pod, handle: Handle) -> None:
        super().__init__(pod, handle)
        self._claims = [self._claim(name) for name in dict.fromkeys(device_claim_names(pod))]
        self._consumer = ResourceClaimConsumerReference(resource="pods", name=pod.metadata.name, uid=pod.metadata.uid)

    def _claim(self, name: str | None) -> ResourceClaim:
        claim = self.handle.informers[ResourceClaim].get(name, self.pod.metadata.namespace) if name else None
        if not claim or claim.is_terminating:
            raise Unschedulable(
                f'waiting for the resourceclaim "{name}"' if name else "waiting for a resourceclaim to be made"
            )
        if len(claim.status.reserved_for) >= _MOST_CONSUMERS:
            raise Unschedulable(f'the resourceclaim "{name}" is shared by as many pods as it can be')
        return claim

    def _picks(self, node_info: NodeInfo) -> "list[AllocatedDevice] | None":
        from wherry.scheduler.plugins.device_allocator import Allocator, SliceDevice

        informers = self.handle.informers
        by_node = informers[ResourceSlice].index(_node_name)
        by_pool = informers[ResourceSlice].index(_pool)
        offers = [
            SliceDevice(each, device)
            for each in sorted((*by_node[node_info.name], *by_node[""]), key=lambda each: each.metadata.name)
            if selector_matches(each.spec.node_selector, node_info.node)
            and each.spec.pool.generation == max(other.spec.pool.generation for other in by_pool[_pool(each)[0]])
            for device in each.spec.devices
        ]
        allocated = informers[ResourceClaim].index(_devices)
        search = Allocator(offers, {offer.id for offer in offers if offer.id in allocated}, informers[DeviceClass].get)
        return search.allocate([claim for claim in self._claims if not claim.status.allocation])

    def filter(self, node_info: NodeInfo) -> Sequence[str]:
        allocations = (claim.status.allocation for claim in self._claims)
        if not all(selector_matches(each.node_selector, node_info.node) for each in allocations if each):
            return ["resourceclaim not available on the node"]
        return ["cannot allocate all claims"] if self._picks(node_info) is None else ()

    def edits(self, node_info: NodeInfo) -> Iterator[Edit]:
        from wherry.scheduler.plugins.device_allocator import allocation_result

        picks = self._picks(node_info) or ()
        for claim in self._claims:
            own = [pick for pick in picks if pick.claim is claim]
            allocation = claim.status.allocation or AllocationResult(
                devices=allocation_result(claim, own), node_selector=_node_selector(own, node_info)
            )
            consumers = tuple(dict.fromkeys((*claim.status.reserved_for, self._consumer)))
            yield Edit(
                claim, claim.with_metadata(finalizers=tuple(dict.fromkeys((*claim.metadata.finalizers, _PROTECTION))))
            )
            yield Edit(
                claim,
                claim.replace(status=claim.status.replace(allocation=allocation, reserved_for=consumers)),
                "status",
            )


def _node_selector(picks: "Sequence[AllocatedDevice]", node_info: NodeInfo) -> NodeSelector | None:
    """Return a selector for the nodes that can use all these devices. None stands for every node."""
    specs = [pick.offer.slice.spec for pick in picks]
    if any(spec.node_name for spec in specs):
        only = NodeSelectorRequirement(key="metadata.name", operator="In", values=(node_info.name,))
        return NodeSelector(node_selector_terms=(NodeSelectorTerm(match_fields=(only,)),))
    terms = [term for spec in specs if spec.node_selector for term in spec.node_selector.node_selector_terms]
    joint = NodeSelectorTerm(
        match_expressions=tuple(dict.fromkeys(each for term in terms for each in term.match_expressions)),
        match_fields=tuple(dict.fromkeys(each for term in terms for each in term.match_fields)),
    )
    return NodeSelector(node_selector_terms=(joint,)) if terms else None
