"""Which other pods keep a pod off a node, by affinity, anti-affinity or topology spread."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from wherry.api import selectors
from wherry.api.types.core import Namespace, Node, Pod, PodAffinityTerm, TopologySpreadConstraint
from wherry.placement import affinity, taints


def _required(pod: Pod, side: str) -> Sequence[PodAffinityTerm]:
    rules = getattr(pod.spec.affinity, side, None)
    return rules.required_during_scheduling_ignored_during_execution if rules else ()


class OtherPods:
    def __init__(
        self, pod: Pod, nodes: Sequence[Node], residents: Mapping[str, Sequence[Pod]], namespaces: Sequence[Namespace]
    ) -> None:
        self._pod, self._nodes = pod, nodes
        self._namespaces = {each.metadata.name: each.metadata.labels for each in namespaces}
        self._placed = [(other, node.metadata.labels) for node in nodes for other in residents[node.metadata.name]]
        self._near = [(term, self._domains(term)) for term in _required(pod, "pod_affinity")]
        self._apart = {
            (term.topology_key, value): f"the pod's anti-affinity keeps it from pod {'/'.join(other.key)}"
            for term in _required(pod, "pod_anti_affinity")
            for value, other in self._domains(term).items()
        }
        for other, labels in self._placed:
            for term in _required(other, "pod_anti_affinity"):
                if term.topology_key in labels and self._selects(other, term, pod):
                    text = f"the anti-affinity of pod {'/'.join(other.key)} keeps the pod away"
                    self._apart.setdefault((term.topology_key, labels[term.topology_key]), text)
        constraints = (
            each for each in pod.spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"
        )
        self._spread = [(each, self._counts(each)) for each in constraints]

    def _selects(self, holder: Pod, term: PodAffinityTerm, other: Pod) -> bool:
        namespace = other.metadata.namespace
        if term.namespaces or term.namespace_selector:
            is_chosen = selectors.of(term.namespace_selector).matches(self._namespaces.get(namespace, {}))
        else:
            is_chosen = namespace == holder.metadata.namespace
        is_in_reach = is_chosen or namespace in term.namespaces
        return is_in_reach and selectors.of(term.label_selector).matches(other.metadata.labels)

    def _domains(self, term: PodAffinityTerm) -> dict[str, Pod]:
        """Those that hold a pod which the term selects, each with one such pod."""
        key = term.topology_key
        return {at[key]: other for other, at in self._placed if key in at and self._selects(self._pod, term, other)}

    def _counts(self, constraint: TopologySpreadConstraint) -> Counter[str]:
        spec, key, selector = self._pod.spec, constraint.topology_key, selectors.of(constraint.label_selector)
        counts = Counter(
            {
                node.metadata.labels[key]: 0
                for node in self._nodes
                if key in node.metadata.labels
                and (constraint.node_affinity_policy == "Ignore" or affinity.admits(spec, node))
                and not (
                    constraint.node_taints_policy == "Honor" and taints.untolerated(node.spec.taints, spec.tolerations)
                )
            }
        )
        for other, labels in self._placed:
            is_like = other.key[0] == self._pod.key[0] and selector.matches(other.metadata.labels)
            if is_like and not other.is_terminating and labels.get(key) in counts:
                counts[labels[key]] += 1
        return counts

    def objections(self, node: Node) -> Iterator[tuple[str, str]]:
        """Each as its ground and its text."""
        labels = node.metadata.labels
        for term, domains in self._near:
            is_first = not domains and self._selects(self._pod, term, self._pod) and term.topology_key in labels
            if not is_first and labels.get(term.topology_key) not in domains:
                wanted = f"a pod with {selectors.spell(term.label_selector)} in the same {term.topology_key}"
                yield "pod affinity", f"the pod's affinity needs {wanted}, and there is none"
        for key, value in labels.items():
            if text := self._apart.get((key, value)):
                yield "anti-affinity", f"{text}, in the same {key}"
        for constraint, counts in self._spread:
            key = constraint.topology_key
            fewest = min(counts.values()) if len(counts) >= (constraint.min_domains or 1) else 0
            if key not in labels:
                yield "spread", f"it lacks the label {key}, which the pod's topology spread needs"
            elif counts[labels[key]] + 1 - fewest > constraint.max_skew:
                figures = f"{key}={labels[key]} holds {counts[labels[key]]} of its like, and the emptiest {fewest}"
                yield "spread", f"the pod's topology spread would pass maxSkew {constraint.max_skew}: {figures}"
