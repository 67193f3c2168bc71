"""Spreads matching pods evenly among zones, nodes or other topology domains."""

import math
from collections.abc import Sequence

from wherry.api.types.core import Pod
from wherry.placement.topologyspread import SpreadCounts
from wherry.scheduler.cache import NodeInfo
from wherry.scheduler.framework import Handle, Plugin

_ZONE = "topology.kubernetes.io/zone"
_NODE_SKEW, _ZONE_SKEW = 3, 5  # Of the default constraints.
_SPREAD_OWNERS = ("ReplicaSet", "ReplicationController", "StatefulSet")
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
        preferred = [tally for tally in self._tallies if not tally.is_required]
        keys = {tally.constraint.topology_key for tally in preferred}
        labelled = [each for each in node_infos if keys <= each.node.metadata.labels.keys()]
        if not (preferred and labelled):
            return []
        crowding = [0.0] * len(labelled)
        for tally in preferred:
            domains = [each.node.metadata.labels[tally.constraint.topology_key] for each in labelled]
            weight = _weight_of_a_pod(len(set(domains)))
            for index, domain in enumerate(domains):
                crowding[index] += tally.counts[domain] * weight + tally.constraint.max_skew - 1
        scores = dict(zip(labelled, _least_first(crowding), strict=True))
        return [scores.get(each, 0) for each in node_infos]


class DefaultPodTopologySpread(Plugin):
    """Spreads a pod that has no constraints away from its controller's other pods, by node and by zone."""

    weight = 2

    @classmethod
    def applies_to(cls, pod: Pod, handle: Handle) -> bool:
        owner = pod.controlled_by
        return owner is not None and owner.kind in _SPREAD_OWNERS and not pod.spec.topology_spread_constraints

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
        on_node, in_zone = _weight_of_a_pod(len(node_infos)), _weight_of_a_pod(len(in_zones))
        by_zone = {zone: count * in_zone + _ZONE_SKEW - 1 if zone else 0 for zone, count in in_zones.items()}
        return _least_first(
            [count * on_node + _NODE_SKEW - 1 + by_zone[zone] for zone, count in zip(zones, on_nodes, strict=True)]
        )


def _weight_of_a_pod(domains: int) -> float:
    """One pod counts for more where there are many domains, since each then has few."""
    return math.log(domains + 2)


def _least_first(crowding: Sequence[float]) -> list[float]:
    """Give the least crowded a score of 1, and the others less in proportion."""
    least, most = min(crowding), max(crowding)
    return [1 - (each - least) / (most or 1) for each in crowding]
