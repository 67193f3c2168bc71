"""Deletes the pods that no kubelet will clean up: orphaned, unscheduled and terminating, or finished and too many."""

from datetime import datetime, timedelta

from wherry.api import conditions
from wherry.api.pods import disrupted, has_finished, node_of
from wherry.api.types.core import Node, Pod
from wherry.api.types.objects import Key
from wherry.client.base import ignoring
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue

_QUARANTINE = timedelta(seconds=40)  # A missing node may be about to register.
_MOST_FINISHED = 12_500
_NO_NODE: Key = ("", "")


def _is_out_of_service(node: Node) -> bool:
    is_declared = any(taint.key == "node.kubernetes.io/out-of-service" for taint in node.spec.taints)
    return is_declared and not conditions.is_true(node.status.conditions, "Ready")


def _leftovers(pod: Pod) -> list[str]:
    if has_finished(pod):
        return ["finished"]
    return ["unbound"] if pod.is_terminating and not pod.spec.node_name else []


class PodGCController(Controller[Node]):
    """Reconciles node by node. The key without a name stands for the cluster as a whole."""

    name = "pod-garbage-collector"

    def __init__(self, context: Context) -> None:
        super().__init__(context, Node)
        pods = self.watches(Pod, self._concerns)
        self._by_node = pods.index(node_of)
        self._leftovers = pods.index(_leftovers)
        self._missing_since: dict[Key, datetime] = {}

    def _concerns(self, pod: Pod) -> list[Key]:
        name = pod.spec.node_name
        node = self.objects.get(pod.spec.node_name)
        is_stranded = bool(name) and (not node or _is_out_of_service(node))
        keys = [("", name)] if is_stranded else []
        return [*keys, _NO_NODE] if _leftovers(pod) else keys

    async def reconcile(self, node: Node) -> None:
        self._missing_since.pop(node.key, None)
        for pod in self._by_node[node.metadata.name] if _is_out_of_service(node) else ():
            if pod.is_terminating:
                await self._remove(pod, pod)

    async def reconcile_absent(self, key: Key) -> Requeue | None:
        if key == _NO_NODE:
            await self._sweep()
            return None
        now = self.clock.now()
        stranded = self._by_node[key[1]]
        if stranded and (due := self._missing_since.setdefault(key, now) + _QUARANTINE) > now:
            return Requeue(due)
        for pod in stranded:
            await self._remove(pod, disrupted(pod, "DeletionByPodGC", "PodGC: node no longer exists", now))
        self._missing_since.pop(key, None)
        return None

    async def _sweep(self) -> None:
        surplus = self._leftovers.count("finished") - _MOST_FINISHED
        finished = self._leftovers["finished"] if surplus > 0 else []
        oldest = sorted(finished, key=lambda pod: str(pod.metadata.creation_timestamp))
        for pod in (*self._leftovers["unbound"], *oldest[:surplus]):
            await self._remove(pod, pod)

    async def _remove(self, pod: Pod, marked: Pod) -> None:
        """Force-delete a pod. It is marked as failed first, so that the owner of a finalizer can account for it."""
        if not has_finished(pod):
            with ignoring("NotFound"):
                status = marked.status.replace(phase="Failed", observed_generation=pod.metadata.generation)
                await self.client.patch_from(pod, marked.replace(status=status), "status")
        if pod.metadata.deletion_grace_period_seconds != 0:
            await self.client.delete(pod, grace_seconds=0)
