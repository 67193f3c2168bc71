"""Explains what keeps a node from running pods."""

from datetime import datetime

from wherry.api import conditions
from wherry.api.types.core import Node, Taint
from wherry.explain.explanation import Explanation, healthy, trouble
from wherry.explain.inquiry import Inquiry
from wherry.explain.text import elapsed, joined, listed

_REMEDIES = {
    "MemoryPressure": "Move pods off it, or give them memory limits",
    "DiskPressure": "Free space on its disk",
    "PIDPressure": "Find the pod that starts too many processes",
    "NetworkUnavailable": "Check its network plugin and its routes",
}


def spell(taint: Taint) -> str:
    return f"{taint.key}={taint.value}:{taint.effect}" if taint.value else f"{taint.key}:{taint.effect}"


def outage(node: Node, now: datetime) -> Explanation | None:
    ready = conditions.find(node.status.conditions, "Ready")
    if not ready:
        return trouble(node, "NodeNotReady", "is not ready: it has never reported", "Start its kubelet, or delete it")
    if ready.status == "True":
        return None
    state = f"is not ready (NotReady for {elapsed(ready.last_transition_time, now)})"
    if ready.status == "Unknown":
        remedy = "Start its machine and its kubelet, and check its network. If it is gone for good, delete the Node"
        return trouble(node, "NodeLost", f"{state}: it is unreachable, and has stopped reporting", remedy)
    return trouble(node, "NodeNotReady", joined(state, ready.message), "Mend what it reports; its log has more")


async def node(inquiry: Inquiry, node: Node) -> Explanation:
    if down := outage(node, inquiry.now):
        return down
    for each in node.status.conditions:
        if each.type != "Ready" and each.status == "True":
            remedy = _REMEDIES.get(each.type, "Mend what it reports")
            return trouble(node, each.type, joined(f"has {each.type}", each.message), remedy)
    if node.spec.unschedulable:
        remedy = f"Once its upkeep is done, run `kubectl uncordon {node.metadata.name}`"
        return trouble(node, "Cordoned", "is cordoned, so it takes no new pods", remedy)
    taints = listed(map(spell, node.spec.taints))
    return healthy(node, "it is ready", taints and f"Its taints: {taints}.")
