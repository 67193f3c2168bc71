"""Rules out the nodes that the scheduler's extender has refused."""

from collections.abc import Sequence

from wherry.api.types.core import Node, Pod
from wherry.scheduler.cache import NodeInfo
from wherry.scheduler.framework import Handle, Plugin


class ExtenderFilter(Plugin):
    reads = (Node,)
    yields_to_preemption = False

    @classmethod
    def applies_to(cls, pod: Pod, handle: Handle) -> bool:
        return bool(handle.extender_result.objections)

    def filter(self, node_info: NodeInfo) -> Sequence[str]:
        objection = self.handle.extender_result.objections.get(node_info.name)
        return [objection] if objection else ()
