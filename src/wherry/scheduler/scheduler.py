"""Binds pending pods to nodes. A pod that fits nowhere waits for a change that could help it."""

from wherry.api import conditions
from wherry.api.objects import Key
from wherry.api.pods import has_finished
from wherry.api.types.core import Binding, Node, ObjectReference, Pod, PodCondition
from wherry.api.types.meta import ObjectMeta
from wherry.client.context import Context
from wherry.client.queue import WorkQueue
from wherry.scheduler.choice import NoRoom, choose
from wherry.scheduler.fleet import Fleet

NAME = "default-scheduler"
_BINDINGS_AT_ONCE = 32


def _is_pending(pod: Pod) -> bool:
    spec = pod.spec
    return spec.scheduler_name == NAME and not (
        spec.node_name or spec.scheduling_gates or pod.is_terminating or has_finished(pod)
    )


def _offer(node: Node) -> object:
    return node.metadata.labels, node.spec, node.status.allocatable


class Scheduler:
    def __init__(self, context: Context) -> None:
        self._context, self._events = context, context.events(NAME)
        self._fleet = Fleet()
        self._waiting: dict[Key, None] = {}
        self._queue = WorkQueue(context.tasks, NAME, self._schedule, _BINDINGS_AT_ONCE)
        self._nodes, self._pods = context.informers[Node], context.informers[Pod]
        self._nodes.on_change(self._node_changed)
        self._pods.on_change(self._pod_changed)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new:
            self._fleet.put_node(new)
        elif old:
            self._fleet.remove_node(old.metadata.name)
        if new and not (old and _offer(old) == _offer(new)):
            self._retry_waiting()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and _is_pending(new):
            if not old or old.spec != new.spec:
                self._queue.add(new.key)
        elif new and new.spec.node_name and not has_finished(new):
            self._fleet.put_pod(new, new.spec.node_name)
        elif old and self._fleet.remove_pod(old):
            self._retry_waiting()

    def _retry_waiting(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for key in waiting:
            self._queue.add(key)

    async def _schedule(self, key: Key) -> None:
        await self._nodes.synced()
        await self._pods.synced()
        pod = self._pods.get(key[1], key[0])
        if not pod or not _is_pending(pod) or self._fleet.holds(pod):
            return
        choice = choose(pod, self._fleet, self._context.chance.randrange(len(self._fleet.berths) or 1))
        if isinstance(choice, NoRoom):
            self._waiting[key] = None
            await self._explain(pod, choice.message)
        else:
            await self._bind(pod, choice.node.metadata.name)

    async def _bind(self, pod: Pod, node_name: str) -> None:
        self._fleet.put_pod(pod, node_name)  # Before the first wait, so that the next choice counts it.
        binding = Binding(
            metadata=ObjectMeta(uid=pod.metadata.uid), target=ObjectReference(kind="Node", name=node_name)
        )
        try:
            await self._context.client.post(pod, "binding", binding)
        except Exception:
            present = self._pods.get(pod.metadata.name, pod.metadata.namespace)
            if not (present and present.spec.node_name) and self._fleet.remove_pod(pod):
                self._retry_waiting()
            raise
        self._events.note(pod, "Scheduled", f"Successfully assigned {'/'.join(pod.key)} to {node_name}")

    async def _explain(self, pod: Pod, message: str) -> None:
        condition = PodCondition(
            type="PodScheduled",
            status="False",
            reason="Unschedulable",
            message=message,
            observed_generation=pod.metadata.generation,
        )
        status = pod.status.replace(
            conditions=conditions.put(pod.status.conditions, condition, self._context.clock.now())
        )
        if status != pod.status:
            await self._context.client.change(pod, pod.replace(status=status), "status")
            self._events.warn(pod, "FailedScheduling", message)
