"""Pod affinity: a pod goes near some pods and away from others, and heeds those that shun it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from wherry.api import selectors
from wherry.api.types.core import Namespace, Pod, PodAffinityTerm
from wherry.frozen import Frozen
from wherry.scheduler.fleet import Berth
from wherry.scheduler.plugins.base import Plugin, View, relative

Domain = tuple[str, str]  # A topology key, and its value.


class _Wish(Frozen):
    selector: selectors.Selector
    namespaces: Sequence[str]
    key: str
    weight: int  # Below 0 to keep away.
    is_required: bool

    def is_about(self, pod: Pod) -> bool:
        return pod.metadata.namespace in self.namespaces and self.selector.matches(pod.metadata.labels)

    def domain(self, berth: Berth) -> Domain | None:
        labels = berth.node.metadata.labels
        return (self.key, labels[self.key]) if self.key in labels else None


def _wishes(pod: Pod, view: View) -> Iterator[_Wish]:
    def wish(term: PodAffinityTerm, weight: int, is_required: bool) -> _Wish:
        namespaces = list(term.namespaces)
        if term.namespace_selector:
            chosen = view.informers[Namespace].selected("", selectors.of(term.namespace_selector))
            namespaces += [each.metadata.name for each in chosen if each.metadata.name not in term.namespaces]
        elif not namespaces:
            namespaces = [pod.metadata.namespace]
        return _Wish(selectors.of(term.label_selector), namespaces, term.topology_key, weight, is_required)

    affinity = pod.spec.affinity
    for side, sign in ((affinity.pod_affinity, 1), (affinity.pod_anti_affinity, -1)) if affinity else ():
        for term in side.required_during_scheduling_ignored_during_execution if side else ():
            yield wish(term, sign, True)
        for weighted in side.preferred_during_scheduling_ignored_during_execution if side else ():
            yield wish(weighted.pod_affinity_term, sign * weighted.weight, False)


class Neighbours(Plugin):
    weight = 2
    reads = (Namespace,)
    counts_other_pods = True

    @classmethod
    def concerns(cls, pod: Pod, view: View) -> bool:
        return any(_wishes(pod, view)) or bool(view.fleet.clans())

    def __init__(self, pod: Pod, view: View) -> None:
        super().__init__(pod, view)
        self._own = list(_wishes(pod, view))
        self._needed = [wish for wish in self._own if wish.is_required and wish.weight > 0]
        self._friends: Counter[Domain | None] = Counter()  # Pods that meet all that is needed.
        self._shunned: Counter[Domain | None] = Counter()  # Pods that this one keeps away from.
        self._shunning: Counter[Domain | None] = Counter()  # Pods that keep away from this one.
        self._liking: Counter[Domain | None] = Counter()
        pods, placed = view.informers[Pod], view.fleet.placed
        named = {
            each.metadata.uid: each
            for wish in self._own
            for space in wish.namespaces
            for each in pods.selected(space, wish.selector)
        }
        for other, berth in placed(named.values()):
            self._heed_own(other, berth, 1)
        for clan in view.fleet.clans():
            for wish in self._about_this_pod(next(iter(clan.values()))):
                for _, berth in placed(clan.values()):
                    self._tally(wish, berth, 1, self._shunning)

    def suppose(self, other: Pod, berth: Berth, count: int) -> None:
        self._heed_own(other, berth, count)
        for wish in self._about_this_pod(other):
            self._tally(wish, berth, count, self._shunning)

    def _about_this_pod(self, other: Pod) -> list[_Wish]:
        return [wish for wish in _wishes(other, self.view) if wish.is_about(self.pod)]

    def _heed_own(self, other: Pod, berth: Berth, count: int) -> None:
        if self._needed and all(wish.is_about(other) for wish in self._needed):
            for domain in {wish.domain(berth) for wish in self._needed} - {None}:
                self._friends[domain] += count
        for wish in self._own:
            if wish.is_about(other):
                self._tally(wish, berth, count, self._shunned)

    def _tally(self, wish: _Wish, berth: Berth, count: int, if_barred: Counter[Domain | None]) -> None:
        if not (domain := wish.domain(berth)):
            return
        if wish.is_required and wish.weight < 0:
            if_barred[domain] += count
        else:
            self._liking[domain] += count * wish.weight

    def objections(self, berth: Berth) -> Sequence[str]:
        if self._needed and not self._has_company(berth):
            return ["node(s) didn't match pod affinity rules"]
        domains = berth.node.metadata.labels.items()
        if self._shunned and any(map(self._shunned.get, domains)):
            return ["node(s) didn't match pod anti-affinity rules"]
        if self._shunning and any(map(self._shunning.get, domains)):
            return ["node(s) didn't satisfy existing pods anti-affinity rules"]
        return ()

    def _has_company(self, berth: Berth) -> bool:
        # The first of a group that wants to be together has nobody to join, and may go anywhere.
        is_first = not any(self._friends.values()) and all(wish.is_about(self.pod) for wish in self._needed)
        return all((domain := wish.domain(berth)) and (is_first or self._friends[domain]) for wish in self._needed)

    def scores(self, berths: Sequence[Berth]) -> list[float]:
        if not self._liking:
            return []
        keys = {domain[0] for domain in self._liking if domain}
        totals = [0] * len(berths)
        for key in keys:
            for index, berth in enumerate(berths):
                if key in (labels := berth.node.metadata.labels):
                    totals[index] += self._liking.get((key, labels[key]), 0)
        return relative(totals)
