"""Binds pending pods to nodes, the most important first. One that fits nowhere waits for a change that could help."""

from collections.abc import Collection, Iterable, Sequence
from datetime import timedelta
from functools import partial
from typing import Protocol

from wherry.api import conditions
from wherry.api.errors import ApiError
from wherry.api.pods import disrupted, has_finished
from wherry.api.types.core import Binding, Node, ObjectReference, Pod, PodCondition
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Key, Object
from wherry.api.types.policy import PodDisruptionBudget
from wherry.client.base import ignoring
from wherry.client.context import Context
from wherry.client.queue import Lane, WorkQueue
from wherry.frozen import replace
from wherry.scheduler import preemption
from wherry.scheduler.choice import PLUGINS, Choice, NoRoom, choose
from wherry.scheduler.fleet import Fleet, demand, priority
from wherry.scheduler.plugins.base import Advice, Edit, Plugin, View

NAME = "default-scheduler"
_BINDINGS_AT_ONCE = 32
_AFTER_A_REFUSAL = timedelta(seconds=5)
_READ: tuple[type[Object], ...] = (Node, Pod, PodDisruptionBudget, *(of for plugin in PLUGINS for of in plugin.reads))


def _offer(node: Node) -> object:
    return node.metadata.labels, node.spec, node.status.allocatable


def _wish(pod: Pod) -> object:
    return pod.spec, pod.metadata.labels, pod.status.resource_claim_statuses


class Adviser(Protocol):
    @property
    def has_a_say(self) -> bool: ...

    async def advise(self, pod: Pod, nodes: Sequence[Node]) -> Advice: ...


class Scheduler:
    """Decides for one pod at a time, and counts a pod as placed while its binding is still on its way."""

    def __init__(self, context: Context, adviser: Adviser | None = None, names: Collection[str] = (NAME,)) -> None:
        self._adviser, self._names = adviser, names
        self._context, self._client, self._events = context, context.client, context.events(NAME)
        self._fleet = Fleet()
        self._view = View(self._fleet, context.informers)
        self._node_changes = 0
        self._waiting: dict[type[Plugin] | None, dict[Key, None]] = {None: {}}  # By who objected, and all under None.
        self._chosen: dict[Key, tuple[Pod, str]] = {}
        self._queue = WorkQueue(context.tasks, NAME, self._schedule, 1, self._lane)
        self._bindings = WorkQueue(context.tasks, f"bindings of {NAME}", self._bind, _BINDINGS_AT_ONCE)
        self._pods = context.informers[Pod]
        self._read = [context.informers[of] for of in _READ]
        context.informers[Node].on_change(self._node_changed)
        self._pods.on_change(self._pod_changed)
        for plugin in PLUGINS:
            for of in plugin.reads:
                context.informers[of].on_change(partial(self._retry, plugin))

    def _is_pending(self, pod: Pod) -> bool:
        spec = pod.spec
        is_out = spec.node_name or spec.scheduling_gates or pod.is_terminating or has_finished(pod)
        return spec.scheduler_name in self._names and not is_out

    def _lane(self, key: Key) -> Lane:
        pod = self._pods.get(key[1], key[0])
        return Lane(priority(pod), pod.controlled_by.uid if pod.controlled_by else key[0]) if pod else Lane()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        self._node_changes += 1
        if new:
            self._fleet.put_node(new)
        elif old:
            self._fleet.remove_node(old.metadata.name)
        if not (old and new and _offer(old) == _offer(new)):
            self._retry(None)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and self._is_pending(new):
            if not old or _wish(old) != _wish(new):
                self._queue.add(new.key)
        elif new and new.spec.node_name and not has_finished(new):
            self._fleet.put_pod(new, new.spec.node_name)
            if old and old.spec.node_name and old.spec is not new.spec and demand(old) != demand(new):
                self._retry(None)
            elif not (
                old
                and old.spec.node_name
                and (old.metadata.labels, old.is_terminating) == (new.metadata.labels, new.is_terminating)
            ):
                for plugin in (plugin for plugin in PLUGINS if plugin.counts_other_pods):
                    self._retry(plugin)
        elif old:
            self._stop_waiting(old.key)
            if self._fleet.remove_pod(old):
                self._retry(None)

    def _retry(self, objector: type[Plugin] | None, *_: object) -> None:
        for key in list(self._waiting.get(objector, ())):
            self._stop_waiting(key)
            self._queue.add(key)

    def _wait(self, key: Key, objectors: Iterable[type[Plugin]]) -> None:
        for objector in (None, *objectors):
            self._waiting.setdefault(objector, {})[key] = None

    def _stop_waiting(self, key: Key) -> None:
        for keys in self._waiting.values():
            keys.pop(key, None)

    async def _schedule(self, key: Key) -> None:
        for informer in self._read:
            await informer.caught_up()
        pod = self._pods.get(key[1], key[0])
        if not pod or not self._is_pending(pod) or self._fleet.holds(pod):
            return
        self._stop_waiting(key)
        view, changes = self._view, self._node_changes
        if self._adviser and self._adviser.has_a_say:
            nodes = [berth.node for berth in self._fleet.berths]
            view = replace(view, advice=await self._adviser.advise(pod, nodes))
            if changes != self._node_changes or pod is not self._pods.get(key[1], key[0]):  # The advice is out of date.
                self._queue.add(key)
                return
        choice = choose(pod, view, self._context.ids.randrange(len(self._fleet.berths) or 1))
        await (self._place(pod, choice) if isinstance(choice, Choice) else self._make_room(pod, choice))

    async def _place(self, pod: Pod, choice: Choice) -> None:
        berth, edits = choice.berth, [edit for plugin in choice.plugins for edit in plugin.edits(choice.berth)]
        awaiting = {type(plugin): what for plugin in choice.plugins if (what := plugin.awaited())}
        if edits:
            self._fleet.nominate(pod, berth)
            self._wait(pod.key, awaiting)
            await self._write(edits)
        if awaiting:
            self._events.note(
                pod, "Waiting", f"It will go to {berth.name} once there is {' and '.join(awaiting.values())}"
            )
        elif (present := self._pods.get(pod.metadata.name, pod.metadata.namespace)) and self._is_pending(present):
            self._fleet.put_pod(pod, berth.name)
            self._chosen[pod.key] = pod, berth.name
            self._bindings.add(pod.key)

    async def _write(self, edits: Iterable[Edit]) -> None:
        """A second edit of an object builds on the version that the first has made."""
        versions: dict[str, str] = {}
        for old, new, subresource in edits:
            version = versions.get(old.metadata.uid, old.metadata.resource_version)
            before, after = (obj.with_metadata(resource_version=version) for obj in (old, new))
            written: Object = await self._client.change(before, after, subresource)
            versions[old.metadata.uid] = written.metadata.resource_version

    async def _bind(self, key: Key) -> None:
        pod, node_name = self._chosen.pop(key)
        binding = Binding(
            metadata=ObjectMeta(uid=pod.metadata.uid), target=ObjectReference(kind="Node", name=node_name)
        )
        try:
            await self._client.post(pod, "binding", binding)
        except ApiError as error:
            present = self._pods.get(key[1], key[0])
            if not (present and present.spec.node_name) and self._fleet.remove_pod(pod):
                self._retry(None)
            if error.code not in (404, 409):
                self._events.warn(pod, "FailedScheduling", f"binding to {node_name} was refused: {error}")
            self._queue.add_at(key, self._context.clock.now() + _AFTER_A_REFUSAL)
            return
        self._events.note(pod, "Scheduled", f"Successfully assigned {'/'.join(key)} to {node_name}")

    async def _make_room(self, pod: Pod, refusal: NoRoom) -> None:
        plan = preemption.cheapest(pod, refusal, self._view)
        if plan:
            self._fleet.nominate(pod, plan.berth)
        elif self._fleet.remove_pod(pod):
            self._retry(None)
        self._wait(pod.key, refusal.objectors)
        await self._explain(pod, refusal.message, plan.berth.name if plan else "")
        for victim in (victim for victim in plan.victims if not victim.is_terminating) if plan else ():
            why = f"{NAME}: preempting to accommodate a higher priority pod"
            with ignoring("NotFound"):
                await self._client.change(
                    victim, disrupted(victim, "PreemptionByScheduler", why, self._context.clock.now()), "status"
                )
            await self._client.delete(victim)
            self._events.note(
                victim, "Preempted", f"Preempted by pod {pod.metadata.uid} on node {victim.spec.node_name}"
            )

    async def _explain(self, pod: Pod, message: str, nominated: str) -> None:
        condition = PodCondition(
            type="PodScheduled",
            status="False",
            reason="Unschedulable",
            message=message,
            observed_generation=pod.metadata.generation,
        )
        status = pod.status.replace(
            conditions=conditions.put(pod.status.conditions, condition, self._context.clock.now()),
            nominated_node_name=nominated,
        )
        if status != pod.status:
            await self._client.change(pod, pod.replace(status=status), "status")
            self._events.warn(pod, "FailedScheduling", message)
