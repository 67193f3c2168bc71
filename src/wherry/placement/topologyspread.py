"""Counts the pods that a topology spread constraint selects, in each of its domains."""

from collections import Counter
from collections.abc import Iterable

from wherry.api import selectors
from wherry.api.types.core import Node, Pod, TopologySpreadConstraint
from wherry.placement import affinity, taints


class SpreadCounts:
    """The number of matching pods in each domain that a pod could go to, under one of its constraints."""

    def __init__(self, constraint: TopologySpreadConstraint, pod: Pod, nodes: Iterable[Node]) -> None:
        self.constraint, self._pod = constraint, pod
        self.is_required = constraint.when_unsatisfiable == "DoNotSchedule"
        self.selector = selectors.of(constraint.label_selector)
        self._keys = {
            each.topology_key
            for each in pod.spec.topology_spread_constraints
            if each.when_unsatisfiable == constraint.when_unsatisfiable
        }
        eligible = filter(self._is_eligible, nodes)
        self.domains = {node.metadata.name: node.metadata.labels[constraint.topology_key] for node in eligible}
        self.counts = Counter(dict.fromkeys(self.domains.values(), 0))
        self._selects_itself = self.selector.matches(pod.metadata.labels)
        self._fewest: int | None = None

    def _is_eligible(self, node: Node) -> bool:
        spec = self._pod.spec
        if not self._keys <= node.metadata.labels.keys():
            return False
        if self.constraint.node_taints_policy == "Honor" and taints.untolerated(node.spec.taints, spec.tolerations):
            return False
        return self.constraint.node_affinity_policy == "Ignore" or affinity.admits(spec, node)

    def add(self, other: Pod, node_name: str, count: int = 1) -> None:
        if other.metadata.namespace != self._pod.metadata.namespace or other.is_terminating:
            return
        if self.selector and self.selector.matches(other.metadata.labels) and node_name in self.domains:
            self.counts[self.domains[node_name]] += count
            self._fewest = None

    def fewest(self) -> int:
        """Return the count of the emptiest domain, or 0 if there are fewer domains than `minDomains`."""
        if self._fewest is None:
            self._fewest = min(self.counts.values()) if len(self.counts) >= (self.constraint.min_domains or 1) else 0
        return self._fewest

    def exceeds_max_skew(self, domain: str) -> bool:
        """Return whether the skew would be too large if the pod went to this domain."""
        return self.counts[domain] + self._selects_itself - self.fewest() > self.constraint.max_skew
