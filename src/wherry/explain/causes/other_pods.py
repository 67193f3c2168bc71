"""Finds the other pods that keep a pod off a node, by affinity, anti-affinity or topology spread."""

from collections.abc import Iterator, Mapping, Sequence

from wherry.api import selectors
from wherry.api.types.core import Namespace, Node, Pod
from wherry.placement.podaffinity import AffinityTerm, Domain, terms_of
from wherry.placement.topologyspread import SpreadCounts


class OtherPods:
    def __init__(
        self, pod: Pod, nodes: Sequence[Node], node_pods: Mapping[str, Sequence[Pod]], namespaces: Sequence[Namespace]
    ) -> None:
        self._pod = pod
        self._placed = [(other, node) for node in nodes for other in node_pods[node.metadata.name]]
        # A namespace that the caller may not read counts as one without labels.
        seen = {pod.metadata.namespace, *(other.metadata.namespace for other, _ in self._placed)}
        self._namespaces: dict[str, Mapping[str, str]] = {name: {} for name in seen}
        self._namespaces |= {each.metadata.name: each.metadata.labels for each in namespaces}
        self._near = [(term, self._domains(term)) for term in self._required(pod) if term.weight > 0]
        self._apart = {
            domain: f"the pod's anti-affinity keeps it from pod {'/'.join(other.key)}"
            for term in self._required(pod)
            if term.weight < 0
            for domain, other in self._domains(term).items()
        }
        spread = (SpreadCounts(constraint, pod, nodes) for constraint in pod.spec.topology_spread_constraints)
        self._spread = [tally for tally in spread if tally.is_required]
        for other, node in self._placed:
            for tally in self._spread:
                tally.add(other, node.metadata.name)
            for term in self._required(other):
                if term.weight < 0 and term.matches(pod) and (domain := term.domain(node)):
                    text = f"the anti-affinity of pod {'/'.join(other.key)} keeps the pod away"
                    self._apart.setdefault(domain, text)

    def _required(self, pod: Pod) -> list[AffinityTerm]:
        terms = terms_of(pod, lambda wanted: (name for name, has in self._namespaces.items() if wanted.matches(has)))
        return [term for term in terms if term.is_required]

    def _domains(self, term: AffinityTerm) -> dict[Domain, Pod]:
        """Return the domains that hold a pod which the term selects, each with one such pod."""
        return {domain: other for other, node in self._placed if term.matches(other) and (domain := term.domain(node))}

    def objections(self, node: Node) -> Iterator[tuple[str, str]]:
        """Yield the ground and the text of each objection to the node."""
        labels = node.metadata.labels
        for term, domains in self._near:
            is_first = not domains and term.matches(self._pod) and term.domain(node)
            if not is_first and term.domain(node) not in domains:
                wanted = f"{selectors.spell(term.source.label_selector)} in the same {term.source.topology_key}"
                yield "pod affinity", f"the pod's affinity needs a pod with {wanted}, and there is none"
        for key, value in labels.items():
            if text := self._apart.get((key, value)):
                yield "anti-affinity", f"{text}, in the same {key}"
        for tally in self._spread:
            key, max_skew = tally.constraint.topology_key, tally.constraint.max_skew
            if key not in labels:
                yield "spread", f"it lacks the label {key}, which the pod's topology spread needs"
            elif tally.exceeds_max_skew(labels[key]):
                count = tally.counts[labels[key]]
                figures = f"{key}={labels[key]} holds {count} of its like, and the emptiest {tally.fewest()}"
                yield "spread", f"the pod's topology spread would pass maxSkew {max_skew}: {figures}"
