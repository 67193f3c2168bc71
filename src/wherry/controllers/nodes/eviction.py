"""Deletes the pods that do not tolerate their node's `NoExecute` taints, or no longer do."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from wherry.api.pods import disrupted, node_of
from wherry.api.types.core import Node, Pod, Taint
from wherry.api.types.objects import Key
from wherry.client.base import ignoring
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue
from wherry.placement.taints import tolerates

_FOR_EVER = 2**32


def patience(pod: Pod, taints: Iterable[Taint]) -> int:
    """For how many seconds the pod may stay."""

    def with_taint(taint: Taint) -> int:
        tolerations = (each.toleration_seconds for each in pod.spec.tolerations if tolerates(each, taint))
        return next((_FOR_EVER if seconds is None else max(min(seconds, _FOR_EVER), 0) for seconds in tolerations), 0)

    return min(map(with_taint, taints), default=_FOR_EVER)


def _driving_off(node: Node | None) -> list[Taint]:
    return [taint for taint in node.spec.taints if taint.effect == "NoExecute"] if node else []


class TaintEviction(Controller[Node]):
    name = "node-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Node)
        self._pods = self.follow(Pod, self._if_tainted).index(node_of)
        self._since: dict[Key, dict[str, datetime]] = {}  # For each node, when each pod's time began to run.

    def _if_tainted(self, pod: Pod) -> list[Key]:
        return [("", pod.spec.node_name)] if _driving_off(self.objects.get(pod.spec.node_name)) else []

    async def reconcile_absent(self, key: Key) -> None:
        self._since.pop(key, None)

    async def reconcile(self, node: Node) -> Requeue | None:
        now, taints, earlier = self.clock.now(), _driving_off(node), self._since.pop(node.key, {})
        if not taints:
            return None
        pods = [
            (pod, seconds) for pod in self._pods[node.metadata.name] if (seconds := patience(pod, taints)) < _FOR_EVER
        ]
        since = self._since[node.key] = {pod.metadata.uid: earlier.get(pod.metadata.uid, now) for pod, _ in pods}
        deadlines = [(pod, since[pod.metadata.uid] + timedelta(seconds=s)) for pod, s in pods if not pod.is_terminating]
        for pod in (pod for pod, due in deadlines if due <= now):
            marked = disrupted(pod, "DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint", now)
            with ignoring("NotFound"):
                await self.client.change(pod, marked, "status")
            await self.client.delete(pod)
            self.events.note(pod, "TaintManagerEviction", f"Marking for deletion Pod {'/'.join(pod.key)}")
        next_due = min((due for _, due in deadlines if due > now), default=None)
        return Requeue(next_due) if next_due else None
