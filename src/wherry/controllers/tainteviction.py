"""Deletes the pods that do not tolerate their node's `NoExecute` taints, or no longer do."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from wherry.api.pods import node_of
from wherry.api.types.core import Node, Pod, Taint
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.disruption import disrupt
from wherry.client.queue import Requeue
from wherry.placement.taints import tolerates

_FOREVER = 2**32


def toleration_seconds(pod: Pod, taints: Iterable[Taint]) -> int:
    """Return for how many seconds the pod tolerates all these taints."""

    def with_taint(taint: Taint) -> int:
        tolerations = (each.toleration_seconds for each in pod.spec.tolerations if tolerates(each, taint))
        return next((_FOREVER if seconds is None else max(min(seconds, _FOREVER), 0) for seconds in tolerations), 0)

    return min(map(with_taint, taints), default=_FOREVER)


def _no_execute_taints(node: Node | None) -> list[Taint]:
    return [taint for taint in node.spec.taints if taint.effect == "NoExecute"] if node else []


class TaintEvictionController(Controller[Node]):
    name = "node-controller"
    event_source = "taint-eviction-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Node)
        self._pods = self.watches(Pod, self._if_tainted).index(node_of)
        self._since: dict[Key, dict[str, datetime]] = {}  # For each node, when each pod's time began to run.

    def _if_tainted(self, pod: Pod) -> list[Key]:
        return [("", pod.spec.node_name)] if _no_execute_taints(self.objects.get(pod.spec.node_name)) else []

    async def reconcile_absent(self, key: Key) -> None:
        self._since.pop(key, None)

    async def reconcile(self, node: Node) -> Requeue | None:
        now = self.clock.now()
        taints = _no_execute_taints(node)
        earlier = self._since.pop(node.key, {})
        if not taints:
            return None
        pods = [
            (pod, seconds)
            for pod in self._pods[node.metadata.name]
            if (seconds := toleration_seconds(pod, taints)) < _FOREVER
        ]
        since = self._since[node.key] = {pod.metadata.uid: earlier.get(pod.metadata.uid, now) for pod, _ in pods}
        deadlines = [(pod, since[pod.metadata.uid] + timedelta(seconds=s)) for pod, s in pods if not pod.is_terminating]
        for pod in (pod for pod, due in deadlines if due <= now):
            why = "Taint manager: deleting due to NoExecute taint"
            await disrupt(self.client, pod, "DeletionByTaintManager", why, now)
            self.events.note(pod, "TaintManagerEviction", f"Marking for deletion Pod {'/'.join(pod.key)}")
        next_due = min((due for _, due in deadlines if due > now), default=None)
        return Requeue(next_due) if next_due else None
