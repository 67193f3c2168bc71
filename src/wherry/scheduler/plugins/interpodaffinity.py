"""Pod affinity: a pod goes near some pods and away from others, and heeds those that shun it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from wherry.api import selectors
from wherry.api.types.core import Namespace, Pod, PodAffinityTerm
from wherry.frozen import Frozen
from wherry.scheduler.cache import NodeInfo
from wherry.scheduler.framework import Handle, Plugin, normalize

Domain = tuple[str, str]  # A topology key, and its value.


class _Term(Frozen):
    selector: selectors.Selector
    namespaces: Sequence[str]
    key: str
    weight: int  # Below 0 to keep away.
    is_required: bool

    def matches(self, pod: Pod) -> bool:
        return pod.metadata.namespace in self.namespaces and self.selector.matches(pod.metadata.labels)

    def domain(self, node_info: NodeInfo) -> Domain | None:
        labels = node_info.node.metadata.labels
        return (self.key, labels[self.key]) if self.key in labels else None


def _terms(pod: Pod, handle: Handle) -> Iterator[_Term]:
    def wish(term: PodAffinityTerm, weight: int, is_required: bool) -> _Term:
        namespaces = list(term.namespaces)
        if term.namespace_selector:
            chosen = handle.informers[Namespace].selected("", selectors.of(term.namespace_selector))
            namespaces += [each.metadata.name for each in chosen if each.metadata.name not in term.namespaces]
        elif not namespaces:
            namespaces = [pod.metadata.namespace]
        return _Term(selectors.of(term.label_selector), namespaces, term.topology_key, weight, is_required)

    affinity = pod.spec.affinity
    for side, sign in ((affinity.pod_affinity, 1), (affinity.pod_anti_affinity, -1)) if affinity else ():
        for term in side.required_during_scheduling_ignored_during_execution if side else ():
            yield wish(term, sign, True)
        for weighted in side.preferred_during_scheduling_ignored_during_execution if side else ():
            yield wish(weighted.pod_affinity_term, sign * weighted.weight, False)


class InterPodAffinity(Plugin):
    weight = 2
    reads = (Namespace,)
    counts_other_pods = True

    @classmethod
    def applies_to(cls, pod: Pod, handle: Handle) -> bool:
        return any(_terms(pod, handle)) or bool(handle.cache.affinity_groups())

    def __init__(self, pod: Pod, handle: Handle) -> None:
        super().__init__(pod, handle)
        self._own = list(_terms(pod, handle))
        self._needed = [wish for wish in self._own if wish.is_required and wish.weight > 0]
        self._affinity_counts: Counter[Domain | None] = Counter()  # Pods that meet all that is needed.
        self._anti_affinity_counts: Counter[Domain | None] = Counter()  # Pods that this one keeps away from.
        self._existing_anti_affinity_counts: Counter[Domain | None] = Counter()  # Pods that keep away from this one.
        self._scores: Counter[Domain | None] = Counter()
        pods, placed = handle.informers[Pod], handle.cache.placed
        named = {
            each.metadata.uid: each
            for wish in self._own
            for space in wish.namespaces
            for each in pods.selected(space, wish.selector)
        }
        for other, node_info in placed(named.values()):
            self._count_own_terms(other, node_info, 1)
        for group in handle.cache.affinity_groups():
            for wish in self._terms_matching_pod(next(iter(group.values()))):
                for _, node_info in placed(group.values()):
                    self._tally(wish, node_info, 1, self._existing_anti_affinity_counts)

    def simulate(self, other: Pod, node_info: NodeInfo, count: int) -> None:
        self._count_own_terms(other, node_info, count)
        for wish in self._terms_matching_pod(other):
            self._tally(wish, node_info, count, self._existing_anti_affinity_counts)

    def _terms_matching_pod(self, other: Pod) -> list[_Term]:
        return [wish for wish in _terms(other, self.handle) if wish.matches(self.pod)]

    def _count_own_terms(self, other: Pod, node_info: NodeInfo, count: int) -> None:
        if self._needed and all(wish.matches(other) for wish in self._needed):
            for domain in {wish.domain(node_info) for wish in self._needed} - {None}:
                self._affinity_counts[domain] += count
        for wish in self._own:
            if wish.matches(other):
                self._tally(wish, node_info, count, self._anti_affinity_counts)

    def _tally(self, wish: _Term, node_info: NodeInfo, count: int, if_barred: Counter[Domain | None]) -> None:
        if not (domain := wish.domain(node_info)):
            return
        if wish.is_required and wish.weight < 0:
            if_barred[domain] += count
        else:
            self._scores[domain] += count * wish.weight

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
        is_first = not any(self._affinity_counts.values()) and all(wish.matches(self.pod) for wish in self._needed)
        return all(
            (domain := wish.domain(node_info)) and (is_first or self._affinity_counts[domain]) for wish in self._needed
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
