"""Filters and scores nodes by a pod's node selector and node affinity."""

from collections.abc import Sequence

from wherry.api.types.core import Pod
from wherry.placement import affinity
from wherry.scheduler.cache import NodeInfo
from wherry.scheduler.framework import Handle, Plugin, shares_of_greatest


class NodeAffinity(Plugin):
    weight = 2
    yields_to_preemption = False

    @classmethod
    def applies_to(cls, pod: Pod, handle: Handle) -> bool:
        return bool(pod.spec.node_selector or (pod.spec.affinity and pod.spec.affinity.node_affinity))

    def filter(self, node_info: NodeInfo) -> Sequence[str]:
        return (
            ()
            if affinity.admits(self.pod.spec, node_info.node)
            else ["node(s) didn't match Pod's node affinity/selector"]
        )

    def score(self, node_infos: Sequence[NodeInfo]) -> list[float]:
        node_affinity = self.pod.spec.affinity and self.pod.spec.affinity.node_affinity
        terms = node_affinity.preferred_during_scheduling_ignored_during_execution if node_affinity else ()
        if not terms:
            return []
        return shares_of_greatest(
            [sum(t.weight for t in terms if affinity.term_matches(t.preference, b.node)) for b in node_infos]
        )
