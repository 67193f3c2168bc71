"""Resolves a pod's affinity and anti-affinity terms, and matches other pods against them."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from wherry.api import selectors
from wherry.api.types.core import Node, Pod, PodAffinityTerm
from wherry.frozen import Frozen

Domain = tuple[str, str]  # A topology key, and its value.
NamespaceLister = Callable[[selectors.Selector], Iterable[str]]


class AffinityTerm(Frozen):
    source: PodAffinityTerm
    selector: selectors.Selector
    namespaces: Sequence[str]
    weight: int  # It is below 0 for anti-affinity.
    is_required: bool

    def matches(self, pod: Pod) -> bool:
        return pod.metadata.namespace in self.namespaces and self.selector.matches(pod.metadata.labels)

    def domain(self, node: Node) -> Domain | None:
        key, labels = self.source.topology_key, node.metadata.labels
        return (key, labels[key]) if key in labels else None


def terms_of(pod: Pod, namespaces_matching: NamespaceLister) -> Iterator[AffinityTerm]:
    """Yield the pod's required and preferred terms, of both affinity and anti-affinity."""

    def resolve(term: PodAffinityTerm, weight: int, is_required: bool) -> AffinityTerm:
        namespaces = list(term.namespaces)
        if term.namespace_selector:
            selected = namespaces_matching(selectors.of(term.namespace_selector))
            namespaces += [name for name in selected if name not in term.namespaces]
        elif not namespaces:
            namespaces = [pod.metadata.namespace]
        return AffinityTerm(term, selectors.of(term.label_selector), namespaces, weight, is_required)

    affinity = pod.spec.affinity
    for side, sign in ((affinity.pod_affinity, 1), (affinity.pod_anti_affinity, -1)) if affinity else ():
        if side:
            for term in side.required_during_scheduling_ignored_during_execution:
                yield resolve(term, sign, True)
            for weighted in side.preferred_during_scheduling_ignored_during_execution:
                yield resolve(weighted.pod_affinity_term, sign * weighted.weight, False)
