"""Running totals of what each node holds, so that placing a pod never means counting pods."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from wherry.api.codecs import json
from wherry.api.types.core import Node, Pod
from wherry.placement import resources


def demand(pod: Pod) -> dict[str, int]:
    return resources.requests(pod) | {"pods": 1000}


def priority(pod: Pod) -> int:
    return pod.spec.priority or 0


class Berth:
    """One node, and the pods that are bound to it or on their way."""

    def __init__(self) -> None:
        self.node = Node()  # Pods can be bound to a node before it is registered.
        self.allocatable: dict[str, int] = {}
        self.images: dict[str, int] = {}  # The size of each, by every name that it has.
        self.requested: dict[str, int] = {}
        self.pods: dict[str, Pod] = {}  # By UID, as are the nominees.
        self.nominees: dict[str, Pod] = {}  # They wait for victims to leave, or for a volume, and keep their room.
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
        for name, amount in demand(pod).items():
            self.requested[name] = self.requested.get(name, 0) + sign * amount

    def as_seen_by(self, pod: Pod) -> "Berth":
        """With the nominees that come before it. A copy, if there are any."""
        ahead = [
            each for uid, each in self.nominees.items() if uid != pod.metadata.uid and priority(each) >= priority(pod)
        ]
        return self.supposing(ahead) if ahead else self

    def supposing(self, added: Iterable[Pod] = ()) -> "Berth":
        copy = Berth()
        copy.node, copy.allocatable = self.node, self.allocatable
        copy.requested, copy.pods, copy.by_controller = (
            self.requested.copy(),
            self.pods.copy(),
            self.by_controller.copy(),
        )
        for pod in added:
            copy.add(pod)
        return copy


class Fleet:
    def __init__(self) -> None:
        self.berths: list[Berth] = []  # Of the nodes that exist.
        self.image_holders: Counter[str] = Counter()  # How many nodes have each image.
        self._by_name: dict[str, Berth] = {}
        self._by_pod: dict[str, str] = {}
        self._by_nominee: dict[str, str] = {}
        # Pods with affinity to others, by all that decides whom it is about. The replicas of a template are one clan.
        self._clans: dict[bytes, dict[str, Pod]] = {}
        self._clan_of: dict[str, bytes] = {}

    def put_node(self, node: Node) -> None:
        berth = self._by_name.setdefault(node.metadata.name, Berth())
        if not berth.name:
            self.berths.append(berth)
        if node.status.images != berth.node.status.images:
            self._put_images(berth, {name: each.size_bytes for each in node.status.images for name in each.names})
        berth.node, berth.allocatable = node, resources.in_milli(node.status.allocatable)

    def _put_images(self, berth: Berth, images: dict[str, int]) -> None:
        self.image_holders += Counter(images.keys())
        self.image_holders -= Counter(berth.images.keys())
        berth.images = images

    def remove_node(self, name: str) -> None:
        berth = self._by_name[name]
        self.berths.remove(berth)
        berth.node = Node()
        self._put_images(berth, {})
        self._forget_if_empty(name)

    def put_pod(self, pod: Pod, node_name: str) -> None:
        uid, affinity = pod.metadata.uid, pod.spec.affinity
        if self._by_pod.get(uid) != node_name:
            self.remove_pod(pod)
        self._by_pod[uid] = node_name
        self._by_name.setdefault(node_name, Berth()).add(pod)
        if affinity and (affinity.pod_affinity or affinity.pod_anti_affinity):
            if uid not in self._clan_of:
                self._clan_of[uid] = json.encode([pod.metadata.namespace, affinity.replace(node_affinity=None)])
            self._clans.setdefault(self._clan_of[uid], {})[uid] = pod

    def nominate(self, pod: Pod, berth: Berth) -> None:
        self.remove_pod(pod)
        self._by_nominee[pod.metadata.uid] = berth.name
        berth.nominees[pod.metadata.uid] = pod

    def remove_pod(self, pod: Pod) -> bool:
        """Whether that made room."""
        uid = pod.metadata.uid
        name = self._by_pod.pop(uid, None) or self._by_nominee.pop(uid, None)
        if name:
            self._leave_clan(uid)
            self._by_name[name].remove(pod)
            self._by_name[name].nominees.pop(uid, None)
            self._forget_if_empty(name)
        return bool(name)

    def holds(self, pod: Pod) -> bool:
        return pod.metadata.uid in self._by_pod

    def nominated(self, pod: Pod) -> Berth | None:
        berth = self._by_name.get(self._by_nominee.get(pod.metadata.uid) or pod.status.nominated_node_name)
        return berth if berth and berth.name else None

    def placed(self, pods: Iterable[Pod]) -> Iterator[tuple[Pod, Berth]]:
        """Those of them that have a node, or have been given one a moment ago."""
        for pod in pods:
            if (name := self._by_pod.get(pod.metadata.uid)) and (berth := self._by_name[name]).name:
                yield pod, berth

    def clans(self) -> Collection[Mapping[str, Pod]]:
        return self._clans.values()

    def _leave_clan(self, uid: str) -> None:
        if clan := self._clan_of.pop(uid, None):
            del self._clans[clan][uid]
            if not self._clans[clan]:
                del self._clans[clan]

    def _forget_if_empty(self, name: str) -> None:
        berth = self._by_name[name]
        if not (berth.pods or berth.nominees or berth.name):
            del self._by_name[name]
