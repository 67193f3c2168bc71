"""Filters out cordoned nodes and those with an untolerated taint, and avoids `PreferNoSchedule` taints."""

from collections.abc import Sequence

from wherry.api.types.core import Taint
from wherry.placement import taints
from wherry.scheduler.cache import NodeInfo
from wherry.scheduler.framework import Plugin, shares_of_greatest

_CORDON = (Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule"),)


class TaintToleration(Plugin):
    weight = 3
    yields_to_preemption = False

    def filter(self, node_info: NodeInfo) -> Sequence[str]:
        node, tolerations = node_info.node.spec, self.pod.spec.tolerations
        if node.unschedulable and taints.untolerated(_CORDON, tolerations):
            return ["node(s) were unschedulable"]
        if not node.taints:
            return ()
        untolerated = taints.untolerated(node.taints, tolerations)[:1]
        return [f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}" for taint in untolerated]

    def score(self, node_infos: Sequence[NodeInfo]) -> list[float]:
        tolerations = self.pod.spec.tolerations
        borne = [node_info.node.spec.taints for node_info in node_infos]
        if not any(borne):
            return []
        counts = [len(taints.untolerated(each, tolerations, ["PreferNoSchedule"])) for each in borne]
        return [1 - share for share in shares_of_greatest(counts)]
