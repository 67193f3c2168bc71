"""Filters and scores nodes by a pod's affinity and anti-affinity, and by those of the pods already there."""

from collections import Counter
from collections.abc import Iterator, Sequence

from wherry.api.types.core import Namespace, Pod
from wherry.placement.podaffinity import AffinityTerm, Domain, terms_of
from wherry.scheduler.cache import NodeInfo
from wherry.scheduler.framework import Handle, Plugin, normalize


def _terms(pod: Pod, handle: Handle) -> Iterator[AffinityTerm]:
    return terms_of(pod, lambda wanted: (ns.metadata.name for ns in handle.informers[Namespace].selected("", wanted)))


class InterPodAffinity(Plugin):
    weight = 2
    reads = (Namespace,)
    counts_other_pods = True

    @classmethod
    def applies_to(cls, pod: Pod, handle: Handle) -> bool:
        return any(_terms(pod, handle)) or bool(handle.cache.affinity_groups())

    @staticmethod
    def may_fit_beside(arrived: Pod, pod: Pod) -> bool:
        return bool(pod.spec.affinity and pod.spec.affinity.pod_affinity)

    @staticmethod
    def may_fit_after(old: Pod, new: Pod, pod: Pod) -> bool:
        return old.metadata.labels != new.metadata.labels

    def __init__(self, pod: Pod, handle: Handle) -> None:
        super().__init__(pod, handle)
        self._own = list(_terms(pod, handle))
        self._needed = [term for term in self._own if term.is_required and term.weight > 0]
        self._tallied = [term for term in self._own if term not in self._needed]  # A need is no preference.
        self._affinity_counts: Counter[Domain | None] = Counter()  # Pods that meet all that is needed.
        self._anti_affinity_counts: Counter[Domain | None] = Counter()  # Pods that this one keeps away from.
        self._existing_anti_affinity_counts: Counter[Domain | None] = Counter()  # Pods that keep away from this one.
        self._scores: Counter[Domain | None] = Counter()
        pods = handle.informers[Pod]
        placed = handle.cache.placed
        named = {
            each.metadata.uid: each
            for term in self._own
            for namespace in term.namespaces
            for each in pods.selected(namespace, term.selector)
        }
        for other, node_info in placed(named.values()):
            self._count_own_terms(other, node_info, 1)
        for group in handle.cache.affinity_groups():
            for term in self._terms_matching_pod(next(iter(group.values()))):
                for _, node_info in placed(group.values()):
                    self._tally(term, node_info, 1, self._existing_anti_affinity_counts)

    def simulate(self, other: Pod, node_info: NodeInfo, count: int) -> None:
        self._count_own_terms(other, node_info, count)
        for term in self._terms_matching_pod(other):
            self._tally(term, node_info, count, self._existing_anti_affinity_counts)

    def _terms_matching_pod(self, other: Pod) -> list[AffinityTerm]:
        return [term for term in _terms(other, self.handle) if term.matches(self.pod)]

    def _count_own_terms(self, other: Pod, node_info: NodeInfo, count: int) -> None:
        if self._needed and all(term.matches(other) for term in self._needed):
            for domain in {term.domain(node_info.node) for term in self._needed} - {None}:
                self._affinity_counts[domain] += count
        for term in self._tallied:
            if term.matches(other):
                self._tally(term, node_info, count, self._anti_affinity_counts)

    def _tally(self, term: AffinityTerm, node_info: NodeInfo, count: int, if_barred: Counter[Domain | None]) -> None:
        if not (domain := term.domain(node_info.node)):
            return
        if term.is_required and term.weight < 0:
            if_barred[domain] += count
        else:
            self._scores[domain] += count * term.weight

    def filter(self, node_info: NodeInfo) -> Sequence[str]:
        if self._needed and not self._satisfies_affinity(node_info):
            return ["node(s) didn't match pod affinity rules"]
        domains = node_info.node.metadata.labels.items()
        if self._anti_affinity_counts and any(map(self._anti_affinity_counts.get, domains)):
            return ["node(s) didn't match pod anti-affinity rules"]
        if self._existing_anti_affinity_counts and any(map(self._existing_anti_affinity_counts.get, domains)):
            return ["node(s) didn't satisfy existing pods anti-affinity rules"]
        return ()

    def _satisfies_affinity(self, node_info: NodeInfo) -> bool:
        # The first of a group that wants to be together has nobody to join, and may go anywhere.
        is_first = not any(self._affinity_counts.values()) and all(term.matches(self.pod) for term in self._needed)
        return all(
            (domain := term.domain(node_info.node)) and (is_first or self._affinity_counts[domain])
            for term in self._needed
        )

    def score(self, node_infos: Sequence[NodeInfo]) -> list[float]:
        if not self._scores:
            return []
        keys = {domain[0] for domain in self._scores if domain}
        totals = [0] * len(node_infos)
        for key in keys:
            for index, node_info in enumerate(node_infos):
                if key in (labels := node_info.node.metadata.labels):
                    totals[index] += self._scores.get((key, labels[key]), 0)
        return normalize(totals)
