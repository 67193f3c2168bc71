"""Finds every reason why each node refuses a pod. The scheduler stops at the first, and only counts them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wherry.api import conditions
from wherry.api.pods import claim_names, has_finished
from wherry.api.quantity import Quantity
from wherry.api.types.core import Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, PodSpec, Taint
from wherry.clock import checkpoint
from wherry.explain.causes.nodes import spell
from wherry.explain.causes.other_pods import OtherPods
from wherry.explain.inquiry import Inquiry
from wherry.placement import affinity, ports, resources, taints, volumes

_CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
_OUTAGES = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
REMEDIES = {
    "outage": "Bring the node back",
    "cordon": "Open a node with `kubectl uncordon`",
    "taint": "Give the pod a toleration for the taint, or remove the taint",
    "selector": "Label a node to match, or correct the pod's nodeSelector",
    "node affinity": "Label a node to match, or loosen the pod's node affinity",
    "port": "Use another hostPort or a Service, or add a node",
    "resources": "Lower the pod's requests, free room on a node, or add a node that is large enough",
    "volume": "Run the pod where its volume is, or give it another volume",
    "pod affinity": "Start the pod that it must be near, or make the affinity a preference",
    "anti-affinity": "Add a node, run fewer replicas, or make the anti-affinity a preference",
    "spread": "Add room in the emptier domains, raise maxSkew, or use whenUnsatisfiable: ScheduleAnyway",
}


class Objection(NamedTuple):
    ground: str  # A key of REMEDIES.
    text: str


async def survey(inquiry: Inquiry, pod: Pod, nodes: Sequence[Node]) -> dict[str, list[Objection]]:
    """Return each node's objections to the pod, by node name. Pods that the caller may not see are not counted."""
    if not nodes:
        return {}
    namespace = pod.metadata.namespace
    visible = await inquiry.list(Pod) or await inquiry.list(Pod, namespace) or ()
    node_pods: dict[str, list[Pod]] = {node.metadata.name: [] for node in nodes}
    for other in visible:
        if other.spec.node_name in node_pods and not has_finished(other):
            node_pods[other.spec.node_name].append(other)
    claims = [await inquiry.find(PersistentVolumeClaim, name, namespace) for name in claim_names(pod)]
    bound = [await inquiry.find(PersistentVolume, claim.spec.volume_name) for claim in claims if claim]
    exclusive = {claim.metadata.name for claim in claims if claim and "ReadWriteOncePod" in claim.spec.access_modes}
    rivals = [
        Objection("volume", f"its ReadWriteOncePod claim {name} is in use by pod {other.metadata.name}")
        for other in (visible if exclusive else ())
        if other.spec.node_name and other.metadata.namespace == namespace and not has_finished(other)
        for name in sorted(exclusive.intersection(claim_names(other)))
    ]
    other_pods = OtherPods(pod, nodes, node_pods, await inquiry.list(Namespace, is_needed=False) or ())
    found = {}
    for node in nodes:
        found[node.metadata.name] = [
            *by_taints_and_labels(pod.spec, node),
            *_by_resources(pod, node, node_pods[node.metadata.name]),
            *(
                Objection("volume", f"its volume {volume.metadata.name} has a node affinity or zone that excludes it")
                for volume in filter(None, bound)
                if not (volumes.reaches(volume, node) and volumes.is_in_zone(volume, node))
            ),
            *rivals,
            *(Objection(*each) for each in other_pods.objections(node)),
        ]
        await checkpoint()
    return found


def by_taints_and_labels(spec: PodSpec, node: Node) -> Iterator[Objection]:
    """Yield the objections that follow from the node's taints and labels."""
    labels = node.metadata.labels
    untolerated = taints.untolerated(node.spec.taints, spec.tolerations)
    if any(taint.key in _OUTAGES for taint in untolerated) and not conditions.is_true(node.status.conditions, "Ready"):
        yield Objection("outage", "it is not ready")
        untolerated = [taint for taint in untolerated if taint.key not in _OUTAGES]
    if node.spec.unschedulable and taints.untolerated([_CORDON], spec.tolerations):
        yield Objection("cordon", "it is cordoned (unschedulable)")
    for taint in untolerated:
        if taint.key != _CORDON.key:
            yield Objection("taint", f"the pod does not tolerate its taint {spell(taint)}")
    for key, value in spec.node_selector.items():
        if labels.get(key) != value:
            actual = f"has {key}={labels[key]}" if key in labels else "has no such label"
            yield Objection("selector", f"the pod's nodeSelector wants {key}={value}, and it {actual}")
    node_affinity = spec.affinity and spec.affinity.node_affinity
    required = node_affinity.required_during_scheduling_ignored_during_execution if node_affinity else None
    if required and not affinity.selector_matches(required, node):
        terms = (
            " and ".join(
                f"{each.key} {each.operator}" + (f" ({', '.join(each.values)})" if each.values else "")
                for each in (*term.match_expressions, *term.match_fields)
            )
            for term in required.node_selector_terms
        )
        yield Objection("node affinity", f"it does not match the pod's node affinity: {', or '.join(terms)}")


def _by_resources(pod: Pod, node: Node, node_pods: Sequence[Pod]) -> Iterator[Objection]:
    wanted = ports.host_ports(pod)
    used = Counter[str]()
    for other in node_pods:
        used.update(resources.requests(other))
        if port := ports.first_taken(wanted, [other]):
            yield Objection("port", f"host port {port.number}/{port.protocol} is taken by pod {'/'.join(other.key)}")
    if len(node_pods) >= node.status.allocatable.get("pods", Quantity()).value:
        yield Objection("resources", f"too many pods: it already holds the {len(node_pods)} that it may")
    for name, amount in resources.requests(pod).items():
        total = node.status.allocatable.get(name, Quantity())
        if amount > total.milli - used[name]:
            asked, free = (Quantity.of_milli(n, total.notation) for n in (amount, max(total.milli - used[name], 0)))
            supply = f"{free} of {total} is free" if total else "it has none"
            yield Objection("resources", f"insufficient {name}: the pod requests {asked}, and {supply}")
