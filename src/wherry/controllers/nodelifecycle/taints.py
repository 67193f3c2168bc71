"""Derives a node's `NoSchedule` taints from its conditions, and its beta labels from the stable ones."""

from wherry.api.types.core import Node, Taint
from wherry.client.context import Context
from wherry.client.controller import Controller

_PREFIX = "node.kubernetes.io/"
_CORDONED = f"{_PREFIX}unschedulable"
_TAINTS = {
    ("Ready", "False"): f"{_PREFIX}not-ready",
    ("Ready", "Unknown"): f"{_PREFIX}unreachable",
    ("MemoryPressure", "True"): f"{_PREFIX}memory-pressure",
    ("DiskPressure", "True"): f"{_PREFIX}disk-pressure",
    ("PIDPressure", "True"): f"{_PREFIX}pid-pressure",
    ("NetworkUnavailable", "True"): f"{_PREFIX}network-unavailable",
}


def wanted_taints(node: Node) -> tuple[Taint, ...]:
    keys = [key for each in node.status.conditions if (key := _TAINTS.get((each.type, each.status)))]
    if node.spec.unschedulable:
        keys.append(_CORDONED)
    outdated = {*_TAINTS.values(), _CORDONED} - set(keys)
    kept = [taint for taint in node.spec.taints if taint.effect != "NoSchedule" or taint.key not in outdated]
    present = {taint.key for taint in kept if taint.effect == "NoSchedule"}
    return *kept, *(Taint(key=key, effect="NoSchedule") for key in dict.fromkeys(keys) if key not in present)


def with_beta_labels(node: Node) -> Node:
    """Copy the node's OS and architecture labels to the beta labels, by which old workloads still select."""
    labels = node.metadata.labels
    copies = {f"beta.{key}": labels[key] for key in ("kubernetes.io/os", "kubernetes.io/arch") if key in labels}
    return node if copies.items() <= labels.items() else node.with_metadata(labels={**labels, **copies})


class NodeConditionTaintController(Controller[Node]):
    name = "node-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Node, workers=128)  # Nodes register by the hundred, and each begins with a taint.

    async def reconcile(self, node: Node) -> None:
        tainted = node.replace(spec=node.spec.replace(taints=wanted_taints(node)))
        await self.client.patch_from(node, with_beta_labels(tainted))
