"""Topology spread: like pods are shared out evenly among zones, nodes or any other domains."""

from collections import Counter
from collections.abc import Sequence

from wherry.api import selectors
from wherry.api.types.core import Pod, TopologySpreadConstraint
from wherry.placement import affinity, taints
from wherry.scheduler.cache import NodeInfo
from wherry.scheduler.framework import Handle, Plugin, normalize

_ZONE = "topology.kubernetes.io/zone"
_OBJECTION = "node(s) didn't match pod topology spread constraints"


class _Tally:
    """Of one constraint: how many like pods each of the domains that the pod could go to holds."""

    def __init__(self, constraint: TopologySpreadConstraint, pod: Pod, handle: Handle) -> None:
        self.constraint, self.pod = constraint, pod
        self.is_required = constraint.when_unsatisfiable == "DoNotSchedule"
        self.selector = selectors.of(constraint.label_selector)
        self._keys = {
            each.topology_key
            for each in pod.spec.topology_spread_constraints
            if each.when_unsatisfiable == constraint.when_unsatisfiable
        }
        self.domains = {
            node_info.name: node_info.node.metadata.labels[constraint.topology_key]
            for node_info in handle.cache.node_infos
            if self._is_eligible(node_info)
        }
        self._is_like_itself = self.selector.matches(pod.metadata.labels)
        self.counts = Counter(dict.fromkeys(self.domains.values(), 0))
        self._fewest: int | None = None
        for other, node_info in handle.cache.placed(
            handle.informers[Pod].selected(pod.metadata.namespace, self.selector)
        ):
            self.add(other, node_info, 1)

    def _is_eligible(self, node_info: NodeInfo) -> bool:
        node, spec, constraint = node_info.node, self.pod.spec, self.constraint
        return (
            self._keys <= node.metadata.labels.keys()
            and (constraint.node_affinity_policy == "Ignore" or affinity.admits(spec, node))
            and not (
                constraint.node_taints_policy == "Honor" and taints.untolerated(node.spec.taints, spec.tolerations)
            )
        )

    def add(self, other: Pod, node_info: NodeInfo, count: int) -> None:
        is_like = (
            other.metadata.namespace == self.pod.metadata.namespace
            and self.selector
            and self.selector.matches(other.metadata.labels)
        )
        if is_like and not other.is_terminating and node_info.name in self.domains:
            self.counts[self.domains[node_info.name]] += count
            self._fewest = None

    def skew(self, domain: str) -> int:
        """If the pod went there."""
        if self._fewest is None:
            self._fewest = min(self.counts.values()) if len(self.counts) >= (self.constraint.min_domains or 1) else 0
        return self.counts[domain] + self._is_like_itself - self._fewest


class PodTopologySpread(Plugin):
    weight = 2
    counts_other_pods = True

    @classmethod
    def applies_to(cls, pod: Pod, handle: Handle) -> bool:
        return bool(pod.spec.topology_spread_constraints)

    def __init__(self, pod: Pod, handle: Handle) -> None:
        self._tallies = [_Tally(constraint, pod, handle) for constraint in pod.spec.topology_spread_constraints]
        self._required = [tally for tally in self._tallies if tally.is_required]

    def simulate(self, other: Pod, node_info: NodeInfo, count: int) -> None:
        for tally in self._tallies:
            tally.add(other, node_info, count)

    def filter(self, node_info: NodeInfo) -> Sequence[str]:
        for tally in self._required:
            domain = node_info.node.metadata.labels.get(tally.constraint.topology_key)
            if domain is None:
                return [f"{_OBJECTION} (missing required label)"]
            if tally.skew(domain) > tally.constraint.max_skew:
                return [_OBJECTION]
        return ()

    def score(self, node_infos: Sequence[NodeInfo]) -> list[float]:
        def crowding(tally: _Tally, node_info: NodeInfo) -> float:
            domain = tally.domains.get(node_info.name)
            return (tally.counts.total() + 1 if domain is None else tally.counts[domain]) / tally.constraint.max_skew

        if all(tally.is_required for tally in self._tallies):
            return []
        return normalize(
            [-sum(crowding(t, node_info) for t in self._tallies if not t.is_required) for node_info in node_infos]
        )


class DefaultPodTopologySpread(Plugin):
    """For a pod that says nothing of its own: away from the other pods of its controller, by node and by zone."""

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
