"""Spreads matching pods evenly among zones, nodes or other topology domains."""

from collections.abc import Sequence

from wherry.api.types.core import Pod
from wherry.placement.topologyspread import SpreadCounts
from wherry.scheduler.cache import NodeInfo
from wherry.scheduler.framework import Handle, Plugin, normalize

_ZONE = "topology.kubernetes.io/zone"
_OBJECTION = "node(s) didn't match pod topology spread constraints"


class PodTopologySpread(Plugin):
    weight = 2
    counts_other_pods = True

    @classmethod
    def applies_to(cls, pod: Pod, handle: Handle) -> bool:
        return bool(pod.spec.topology_spread_constraints)

    @staticmethod
    def may_fit_beside(arrived: Pod, pod: Pod) -> bool:
        return arrived.metadata.namespace == pod.metadata.namespace

    @staticmethod
    def may_fit_after(old: Pod, new: Pod, pod: Pod) -> bool:
        return new.metadata.namespace == pod.metadata.namespace

    def __init__(self, pod: Pod, handle: Handle) -> None:
        nodes = [node_info.node for node_info in handle.cache.node_infos]
        self._tallies = [SpreadCounts(constraint, pod, nodes) for constraint in pod.spec.topology_spread_constraints]
        for tally in self._tallies:
            selected = handle.informers[Pod].selected(pod.metadata.namespace, tally.selector)
            for other, node_info in handle.cache.placed(selected):
                tally.add(other, node_info.name)
        self._required = [tally for tally in self._tallies if tally.is_required]

    def simulate(self, other: Pod, node_info: NodeInfo, count: int) -> None:
        for tally in self._tallies:
            tally.add(other, node_info.name, count)

    def filter(self, node_info: NodeInfo) -> Sequence[str]:
        for tally in self._required:
            domain = node_info.node.metadata.labels.get(tally.constraint.topology_key)
            if domain is None:
                return [f"{_OBJECTION} (missing required label)"]
            if tally.exceeds_max_skew(domain):
                return [_OBJECTION]
        return ()

    def score(self, node_infos: Sequence[NodeInfo]) -> list[float]:
        def crowding(tally: SpreadCounts, node_info: NodeInfo) -> float:
            domain = tally.domains.get(node_info.name)
            return (tally.counts.total() + 1 if domain is None else tally.counts[domain]) / tally.constraint.max_skew

        preferred = [tally for tally in self._tallies if not tally.is_required]
        if not preferred:
            return []
        return normalize([-sum(crowding(tally, node_info) for tally in preferred) for node_info in node_infos])


class DefaultPodTopologySpread(Plugin):
    """Spreads a pod that has no constraints away from its controller's other pods, by node and by zone."""

    weight = 2

    @classmethod
    def applies_to(cls, pod: Pod, handle: Handle) -> bool:
        return bool(pod.controlled_by) and not pod.spec.topology_spread_constraints

    def score(self, node_infos: Sequence[NodeInfo]) -> list[float]:
        assert self.pod.controlled_by
        uid = self.pod.controlled_by.uid
        on_nodes = [node_info.by_controller.get(uid, 0) for node_info in node_infos]
        if not any(on_nodes):
            return []
        zones = [node_info.node.metadata.labels.get(_ZONE) for node_info in node_infos]
        in_zones = dict.fromkeys(zones, 0)
        for zone, count in zip(zones, on_nodes, strict=True):
            in_zones[zone] += count
        crowding = [count + in_zones[zone] for zone, count in zip(zones, on_nodes, strict=True)]
        most = max(crowding)
        return [1 - each / (most + 1) for each in crowding]
