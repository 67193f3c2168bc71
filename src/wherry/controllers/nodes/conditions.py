"""Turns a node's conditions into the taints that keep new pods away."""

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
    keys += [_CORDONED] * node.spec.unschedulable
    outdated = {*_TAINTS.values(), _CORDONED} - set(keys)
    kept = [taint for taint in node.spec.taints if taint.effect != "NoSchedule" or taint.key not in outdated]
    present = {taint.key for taint in kept if taint.effect == "NoSchedule"}
    return *kept, *(Taint(key=key, effect="NoSchedule") for key in dict.fromkeys(keys) if key not in present)


class ConditionTaints(Controller[Node]):
    name = "node-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Node, workers=128)  # Nodes register by the hundred, and each begins with a taint.

    async def reconcile(self, node: Node) -> None:
        await self.client.change(node, node.replace(spec=node.spec.replace(taints=wanted_taints(node))))
