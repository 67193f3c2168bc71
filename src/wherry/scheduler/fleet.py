"""Running totals of what each node holds, so that placing a pod never means counting pods."""

from collections import Counter

from wherry.api.types.core import Node, Pod
from wherry.placement import resources


def demand(pod: Pod) -> dict[str, int]:
    return resources.requests(pod) | {"pods": 1000}


class Berth:
    """One node, and the pods that are bound to it or on their way."""

    def __init__(self) -> None:
        self.node = Node()  # Pods can be bound to a node before it is registered.
        self.allocatable: dict[str, int] = {}
        self.requested: Counter[str] = Counter()
        self.pods: dict[str, Pod] = {}  # By UID.

    def add(self, pod: Pod) -> None:
        known = self.pods.get(pod.metadata.uid)
        if not known or known.spec is not pod.spec:
            self.remove(pod)
            self.requested.update(demand(pod))
        self.pods[pod.metadata.uid] = pod

    def remove(self, pod: Pod) -> None:
        if known := self.pods.pop(pod.metadata.uid, None):
            self.requested.subtract(demand(known))


class Fleet:
    def __init__(self) -> None:
        self.berths: list[Berth] = []  # Of the nodes that exist.
        self._by_name: dict[str, Berth] = {}
        self._by_pod: dict[str, str] = {}

    def put_node(self, node: Node) -> None:
        berth = self._by_name.setdefault(node.metadata.name, Berth())
        if not berth.node.metadata.name:
            self.berths.append(berth)
        berth.node, berth.allocatable = node, resources.in_milli(node.status.allocatable)

    def remove_node(self, name: str) -> None:
        berth = self._by_name[name]
        self.berths.remove(berth)
        berth.node = Node()
        self._forget_if_empty(name)

    def put_pod(self, pod: Pod, node_name: str) -> None:
        if self._by_pod.get(pod.metadata.uid, node_name) != node_name:
            self.remove_pod(pod)
        self._by_pod[pod.metadata.uid] = node_name
        self._by_name.setdefault(node_name, Berth()).add(pod)

    def remove_pod(self, pod: Pod) -> bool:
        name = self._by_pod.pop(pod.metadata.uid, None)
        if name:
            self._by_name[name].remove(pod)
            self._forget_if_empty(name)
        return bool(name)

    def holds(self, pod: Pod) -> bool:
        return pod.metadata.uid in self._by_pod

    def _forget_if_empty(self, name: str) -> None:
        if not (self._by_name[name].pods or self._by_name[name].node.metadata.name):
            del self._by_name[name]
