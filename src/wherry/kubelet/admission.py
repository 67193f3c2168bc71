"""Decides whether a node has room for a pod, as upstream's kubelet admission does.

A pod may have been bound without the scheduler.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from wherry.api.pods import claimed_resources
from wherry.api.quantity import Quantity
from wherry.api.types.core import Node, Pod
from wherry.kubelet.container.state import PodFailure
from wherry.kubelet.settings import CRITICAL_PRIORITY, OS_LABEL
from wherry.placement.affinity import admits
from wherry.placement.ports import first_taken, host_ports
from wherry.placement.resources import requests

_PRESSURES = ("DiskPressure", "PIDPressure", "MemoryPressure")
CONFIG_SOURCE = "kubernetes.io/config.source"


class AllocatedResources:
    """What the admitted pods of one node take up, in thousandths."""

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self._shares: dict[str, dict[str, int]] = {}
        self._taken: Counter[str] = Counter()

    def add(self, pod: Pod) -> None:
        uid = pod.metadata.uid
        if uid not in self.pods or self.pods[uid].spec is not pod.spec:
            self.remove(uid)
            self._shares[uid] = _share(pod)
            self._taken.update(self._shares[uid])
        self.pods[uid] = pod

    def remove(self, uid: str) -> bool:
        self._taken.subtract(self._shares.pop(uid, {}))
        return self.pods.pop(uid, None) is not None

    def share_of(self, uid: str) -> Mapping[str, int]:
        return self._shares.get(uid, {})

    def shortage(self, pod: Pod, allocatable: Mapping[str, Quantity]) -> PodFailure | None:
        own = self.share_of(pod.metadata.uid)
        for name, wanted in _share(pod).items():
            used = self._taken[name] - own.get(name, 0)
            limit = allocatable.get(name, Quantity())
            if wanted > own.get(name, 0) and used + wanted > limit.milli:
                amounts = [Quantity.of_milli(milli, limit.notation) for milli in (wanted, used)]
                message = f"requested: {amounts[0]}, used: {amounts[1]}, capacity: {limit}"
                return PodFailure(f"OutOf{name}", f"Node didn't have enough resource: {name}, {message}")
        return None

    def refusal(self, pod: Pod, node: Node) -> PodFailure | None:
        failure = next(self._predicate_failures(pod, node), None) or self.shortage(pod, node.status.allocatable)
        return failure and PodFailure(failure.reason, f"Pod was rejected: {failure.message}")

    def _predicate_failures(self, pod: Pod, node: Node) -> Iterator[PodFailure]:
        system = node.status.node_info.operating_system or "linux"
        if pod.metadata.labels.get(OS_LABEL, system) != system:
            yield PodFailure("PodOSSelectorNodeLabelDoesNotMatch", f"its label {OS_LABEL} is not {system}")
        if pod.spec.os and pod.spec.os.name != system:
            yield PodFailure(
                "PodOSNotSupported", f"it is made for {pod.spec.os.name}, and this node runs {system.title()}"
            )
        if not admits(pod.spec, node):
            yield PodFailure("NodeAffinity", "Predicate NodeAffinity failed: the node's labels do not match")
        if port := first_taken(host_ports(pod), self.pods.values()):
            yield PodFailure("NodePorts", f"Predicate NodePorts failed: another pod has host port {port.number}")
        for condition in node.status.conditions:
            if condition.type in _PRESSURES and condition.status == "True" and not _tolerates(pod, condition.type):
                yield PodFailure("Evicted", f"The node had condition: [{condition.type}].")


def is_critical(pod: Pod) -> bool:
    """Tell whether the pod is critical, and so never evicted."""
    return (pod.spec.priority or 0) >= CRITICAL_PRIORITY or pod.metadata.annotations.get(CONFIG_SOURCE) == "file"


def resize_rank(pod: Pod) -> tuple[int, bool]:
    """Rank a pod with a pending resize. Of the pods that wait for room to grow, the lowest gets it first."""
    return -(pod.spec.priority or 0), pod.status.qos_class != "Guaranteed"


def _tolerates(pod: Pod, pressure: str) -> bool:
    if is_critical(pod) or pressure != "MemoryPressure":
        return is_critical(pod)
    tolerated = any(toleration.key == "node.kubernetes.io/memory-pressure" for toleration in pod.spec.tolerations)
    return tolerated or pod.status.qos_class != "BestEffort"


def _share(pod: Pod) -> dict[str, int]:
    claimed = claimed_resources(pod)
    return {"pods": 1000} | {name: amount for name, amount in requests(pod).items() if name not in claimed}
