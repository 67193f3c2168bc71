"""A node must be open, bear no taint that the pod shuns, and be one that the pod selects."""

from wherry.api.types.core import Taint
from wherry.placement import affinity, taints
from wherry.scheduler.fleet import Berth
from wherry.scheduler.plugins.base import Plugin

_CORDON = (Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule"),)


class Suitability(Plugin):
    def objections(self, berth: Berth) -> list[str]:
        node, spec = berth.node, self.pod.spec
        if node.spec.unschedulable and taints.untolerated(_CORDON, spec.tolerations):
            return ["node(s) were unschedulable"]
        for taint in taints.untolerated(node.spec.taints, spec.tolerations):
            return [f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}"]
        return [] if affinity.admits(spec, node) else ["node(s) didn't match Pod's node affinity/selector"]
