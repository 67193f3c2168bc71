"""TaintNodesByCondition: a new node takes no pods until it has said that it is ready."""

from wherry.api.types.core import Node, Taint
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes

_NOT_READY = Taint(key="node.kubernetes.io/not-ready", effect="NoSchedule")


class TaintNodesByCondition(AdmissionPlugin):
    name = "TaintNodesByCondition"
    resources = ("nodes",)

    def __init__(self, _: ApiServer) -> None:
        pass

    async def mutate(self, attributes: Attributes) -> None:
        node: Node = attributes.object
        if all(Taint(key=taint.key, effect=taint.effect) != _NOT_READY for taint in node.spec.taints):
            attributes.object = node.replace(spec=node.spec.replace(taints=(*node.spec.taints, _NOT_READY)))
