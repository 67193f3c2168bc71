"""The scheduler's cache keeps running totals for each node, so that scheduling a pod never means counting pods."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from wherry.api.codecs import json
from wherry.api.types.core import Node, Pod
from wherry.placement import resources

_ASSUMED_CPU, _ASSUMED_MEMORY = 100, 200 * 2**20 * 1000  # In thousandths, as all amounts are here.


def pod_requests(pod: Pod) -> dict[str, int]:
    return resources.requests(pod) | {"pods": 1000}


def assumed_requests(pod: Pod) -> tuple[int, int]:
    """Return the CPU and memory that scoring adds for containers which request none, so that they spread too."""
    of_pod = pod.spec.resources.requests if pod.spec.resources else {}
    cpu = memory = 0
    for container in pod.spec.containers:
        requests = container.resources.requests
        cpu += "cpu" not in requests and "cpu" not in of_pod
        memory += "memory" not in requests and "memory" not in of_pod
    return cpu * _ASSUMED_CPU, memory * _ASSUMED_MEMORY


def priority(pod: Pod) -> int:
    return pod.spec.priority or 0


class NodeInfo:
    """One node, with the pods that are bound to it or assumed to be."""

    def __init__(self) -> None:
        self.node = Node()  # Pods can be bound to a node before it is registered.
        self.allocatable: dict[str, int] = {}
        self.images: dict[str, int] = {}  # The size of each, by every name that it has.
        self.requested: dict[str, int] = {}
        self.assumed_cpu = self.assumed_memory = 0
        self.pods: dict[str, Pod] = {}  # By UID, as are the nominated pods.
        self.nominated_pods: dict[str, Pod] = {}  # They wait for victims to leave, or for a volume.
        self.by_controller: Counter[str] = Counter()

    @property
    def name(self) -> str:
        return self.node.metadata.name

    def add(self, pod: Pod) -> None:
        known = self.pods.get(pod.metadata.uid)
        if not known or known.spec is not pod.spec or known.controlled_by != pod.controlled_by:
            self.remove(pod)
            self._count(pod, 1)
            if owner := pod.controlled_by:
                self.by_controller[owner.uid] += 1
        self.pods[pod.metadata.uid] = pod

    def remove(self, pod: Pod) -> None:
        if known := self.pods.pop(pod.metadata.uid, None):
            self._count(known, -1)
            if owner := known.controlled_by:
                self.by_controller[owner.uid] -= 1
                if not self.by_controller[owner.uid]:
                    del self.by_controller[owner.uid]

    def _count(self, pod: Pod, sign: int) -> None:
        for name, amount in pod_requests(pod).items():
            self.requested[name] = self.requested.get(name, 0) + sign * amount
        cpu, memory = assumed_requests(pod)
        self.assumed_cpu += sign * cpu
        self.assumed_memory += sign * memory

    def as_seen_by(self, pod: Pod) -> "NodeInfo":
        """Return the node with the nominated pods of the same or higher priority added, as a copy if there are any."""
        ahead = [
            each
            for uid, each in self.nominated_pods.items()
            if uid != pod.metadata.uid and priority(each) >= priority(pod)
        ]
        return self.clone(ahead) if ahead else self

    def clone(self, added: Iterable[Pod] = ()) -> "NodeInfo":
        copy = NodeInfo()
        copy.node, copy.allocatable = self.node, self.allocatable
        copy.requested = self.requested.copy()
        copy.assumed_cpu, copy.assumed_memory = self.assumed_cpu, self.assumed_memory
        copy.pods = self.pods.copy()
        copy.by_controller = self.by_controller.copy()
        for pod in added:
            copy.add(pod)
        return copy


class SchedulerCache:
    def __init__(self) -> None:
        self.node_infos: list[NodeInfo] = []  # Of the nodes that exist.
        self.image_holders: Counter[str] = Counter()  # How many nodes have each image.
        self._by_name: dict[str, NodeInfo] = {}
        self._by_pod: dict[str, str] = {}
        self._by_nominated: dict[str, str] = {}
        # Pods with affinity terms, grouped by namespace and terms, so that a template's replicas are matched once.
        self._affinity_groups: dict[bytes, dict[str, Pod]] = {}
        self._group_of: dict[str, bytes] = {}

    def put_node(self, node: Node) -> None:
        node_info = self._by_name.setdefault(node.metadata.name, NodeInfo())
        if not node_info.name:
            self.node_infos.append(node_info)
        if node.status.images != node_info.node.status.images:
            self._put_images(node_info, {name: each.size_bytes for each in node.status.images for name in each.names})
        node_info.node = node
        node_info.allocatable = resources.in_milli(node.status.allocatable)

    def _put_images(self, node_info: NodeInfo, images: dict[str, int]) -> None:
        self.image_holders += Counter(images.keys())
        self.image_holders -= Counter(node_info.images.keys())
        node_info.images = images

    def remove_node(self, name: str) -> None:
        node_info = self._by_name[name]
        self.node_infos.remove(node_info)
        node_info.node = Node()
        self._put_images(node_info, {})
        self._forget_if_empty(name)

    def put_pod(self, pod: Pod, node_name: str) -> None:
        uid, affinity = pod.metadata.uid, pod.spec.affinity
        if self._by_pod.get(uid) != node_name:
            self.remove_pod(pod)
        self._by_pod[uid] = node_name
        self._by_name.setdefault(node_name, NodeInfo()).add(pod)
        if affinity and (affinity.pod_affinity or affinity.pod_anti_affinity):
            if uid not in self._group_of:
                self._group_of[uid] = json.encode([pod.metadata.namespace, affinity.replace(node_affinity=None)])
            self._affinity_groups.setdefault(self._group_of[uid], {})[uid] = pod

    def nominate(self, pod: Pod, node_info: NodeInfo) -> None:
        self.remove_pod(pod)
        self._by_nominated[pod.metadata.uid] = node_info.name
        node_info.nominated_pods[pod.metadata.uid] = pod

    def remove_pod(self, pod: Pod) -> bool:
        """Forget a pod, and return whether that made room on a node."""
        uid = pod.metadata.uid
        name = self._by_pod.pop(uid, None) or self._by_nominated.pop(uid, None)
        if name:
            self._leave_group(uid)
            self._by_name[name].remove(pod)
            self._by_name[name].nominated_pods.pop(uid, None)
            self._forget_if_empty(name)
        return bool(name)

    def holds(self, pod: Pod) -> bool:
        return pod.metadata.uid in self._by_pod

    def nominated(self, pod: Pod) -> NodeInfo | None:
        node_info = self._by_name.get(self._by_nominated.get(pod.metadata.uid) or pod.status.nominated_node_name)
        return node_info if node_info and node_info.name else None

    def placed(self, pods: Iterable[Pod]) -> Iterator[tuple[Pod, NodeInfo]]:
        """Yield those of the pods that are bound or assumed, each with its node."""
        for pod in pods:
            if (name := self._by_pod.get(pod.metadata.uid)) and (node_info := self._by_name[name]).name:
                yield pod, node_info

    def affinity_groups(self) -> Collection[Mapping[str, Pod]]:
        return self._affinity_groups.values()

    def _leave_group(self, uid: str) -> None:
        if group := self._group_of.pop(uid, None):
            del self._affinity_groups[group][uid]
            if not self._affinity_groups[group]:
                del self._affinity_groups[group]

    def _forget_if_empty(self, name: str) -> None:
        node_info = self._by_name[name]
        if not (node_info.pods or node_info.nominated_pods or node_info.name):
            del self._by_name[name]
