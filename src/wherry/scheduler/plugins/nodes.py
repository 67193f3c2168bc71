"""A node must be open, bear no taint that the pod shuns, and be one that the pod selects."""

from collections.abc import Sequence

from wherry.api.types.core import Node, Pod, Taint
from wherry.placement import affinity, taints
from wherry.scheduler.fleet import Berth
from wherry.scheduler.plugins.base import Plugin, View, relative

_CORDON = (Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule"),)


class Taints(Plugin):
    weight = 3
    yields_to_preemption = False

    def objections(self, berth: Berth) -> Sequence[str]:
        node, tolerations = berth.node.spec, self.pod.spec.tolerations
        if node.unschedulable and taints.untolerated(_CORDON, tolerations):
            return ["node(s) were unschedulable"]
        if not node.taints:
            return ()
        shunned = taints.untolerated(node.taints, tolerations)[:1]
        return [f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}" for taint in shunned]

    def scores(self, berths: Sequence[Berth]) -> list[float]:
        tolerations, borne = self.pod.spec.tolerations, [berth.node.spec.taints for berth in berths]
        if not any(borne):
            return []
        return relative([-len(taints.untolerated(each, tolerations, ["PreferNoSchedule"])) for each in borne])


class NodeAffinity(Plugin):
    weight = 2
    yields_to_preemption = False

    @classmethod
    def concerns(cls, pod: Pod, view: View) -> bool:
        return bool(pod.spec.node_selector or (pod.spec.affinity and pod.spec.affinity.node_affinity))

    def objections(self, berth: Berth) -> Sequence[str]:
        return (
            () if affinity.admits(self.pod.spec, berth.node) else ["node(s) didn't match Pod's node affinity/selector"]
        )

    def scores(self, berths: Sequence[Berth]) -> list[float]:
        wishes = self.pod.spec.affinity and self.pod.spec.affinity.node_affinity
        terms = wishes.preferred_during_scheduling_ignored_during_execution if wishes else ()
        if not terms:
            return []
        return relative([sum(t.weight for t in terms if affinity.term_matches(t.preference, b.node)) for b in berths])


class Advised(Plugin):
    reads = (Node,)
    yields_to_preemption = False

    @classmethod
    def concerns(cls, pod: Pod, view: View) -> bool:
        return bool(view.advice.objections)

    def objections(self, berth: Berth) -> Sequence[str]:
        objection = self.view.advice.objections.get(berth.name)
        return [objection] if objection else ()
