"""Explains why a pod has not been scheduled."""

from collections.abc import Iterator, Mapping, Sequence

from wherry.api import conditions
from wherry.api.pods import claim_names
from wherry.api.types.core import Node, PersistentVolumeClaim, Pod
from wherry.api.types.resource import DeviceClass, ResourceClaim, ResourceClaimTemplate
from wherry.explain.causes.fit import REMEDIES, Objection, survey
from wherry.explain.explanation import Explanation, trouble
from wherry.explain.inquiry import Inquiry
from wherry.explain.text import counted, listed

_MOST_NODES_BY_NAME = 20


async def unplaced(inquiry: Inquiry, pod: Pod) -> Explanation:
    spec = pod.spec
    verdict = conditions.find(pod.status.conditions, "PodScheduled")
    if spec.scheduling_gates:
        state = f"is Pending behind the scheduling gate {listed(gate.name for gate in spec.scheduling_gates)}"
        return trouble(
            pod, "SchedulingGated", state, "Remove it from spec.schedulingGates, or have its controller do so"
        )
    if not verdict and spec.scheduler_name != "default-scheduler":
        state = f"is Pending: it asks for the scheduler {spec.scheduler_name}, which has not looked at it"
        return trouble(pod, "UnknownScheduler", state, "Run that scheduler, or leave spec.schedulerName out")
    said = f"The scheduler says: {verdict.message}" if verdict and verdict.message else ""
    if causes := [*filter(None, await _claims(inquiry, pod))]:
        return trouble(pod, "Unschedulable", "is Pending until its claims are met", details=[said], causes=causes)
    nodes = await inquiry.list(Node)
    if nodes is not None and not nodes:
        return trouble(pod, "Unschedulable", "is Pending: the cluster has no nodes", "Add a node")
    objections = await survey(inquiry, pod, nodes or ())
    if not verdict and not (objections and all(objections.values())):
        return trouble(pod, "Pending", "is Pending: no scheduler has looked at it yet", "Check that a scheduler runs")
    nominated = pod.status.nominated_node_name
    details = [*by_node(objections), said, nominated and f"It waits for pods that it has preempted on {nominated}."]
    state = "is Pending: no node can take it"
    return trouble(pod, "Unschedulable", state, remedy(objections) or "Mend what the scheduler names", details)


async def _claims(inquiry: Inquiry, pod: Pod) -> list[Explanation | None]:
    namespace = pod.metadata.namespace
    found = [await inquiry.follow(PersistentVolumeClaim, name, namespace) for name in claim_names(pod)]
    for reference in pod.spec.resource_claims:
        claim_name = reference.resource_claim_name or ""
        template_name = reference.resource_claim_template_name or ""
        found.append(await inquiry.absence(ResourceClaim, claim_name, namespace))
        found.append(await inquiry.absence(ResourceClaimTemplate, template_name, namespace))
        template = await inquiry.find(ResourceClaimTemplate, template_name, namespace)
        if claim := template.spec if template else await inquiry.find(ResourceClaim, claim_name, namespace):
            exact = filter(None, (request.exactly for request in claim.spec.devices.requests))
            found += [await inquiry.absence(DeviceClass, request.device_class_name) for request in exact]
    return found


def by_node(objections: Mapping[str, Sequence[Objection]]) -> Iterator[str]:
    """Yield a line for each node. In a large cluster, one node stands for all that object on the same grounds."""
    groups: dict[object, list[str]] = {}
    for name, own in objections.items():
        grounds = tuple(each.ground for each in own)
        groups.setdefault(name if len(objections) <= _MOST_NODES_BY_NAME else grounds, []).append(name)
    for first, *others in groups.values():
        text = "; ".join(each.text for each in objections[first]) or "refused on grounds that only the scheduler sees"
        likewise = f" Likewise {counted(len(others), 'other node')}: {listed(others, 3)}." if others else ""
        yield f"{first}: {text}.{likewise}"


def remedy(objections: Mapping[str, Sequence[Objection]]) -> str:
    """Return the remedy for the nodes that have the fewest objections."""
    fewest = min(map(len, objections.values()), default=0)
    grounds = (each.ground for own in objections.values() if len(own) == fewest for each in own)
    return ". ".join(REMEDIES[ground] for ground in dict.fromkeys(grounds))
