"""Binds pending pods to nodes in order of priority. An unschedulable pod waits for a change that could help it."""

from collections.abc import Collection, Iterable, Sequence
from datetime import timedelta
from functools import partial
from typing import Protocol

from wherry.api import conditions
from wherry.api.errors import ApiError
from wherry.api.pods import has_finished
from wherry.api.types.core import Binding, Node, ObjectReference, Pod, PodCondition
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import Key, Object
from wherry.api.types.policy import PodDisruptionBudget
from wherry.client.context import Context
from wherry.client.disruption import disrupt
from wherry.client.queue import Lane, WorkQueue
from wherry.clock import stopwatch
from wherry.frozen import replace
from wherry.scheduler import preemption
from wherry.scheduler.cache import SchedulerCache, pod_requests, priority
from wherry.scheduler.framework import Edit, ExtenderResult, Handle, Plugin
from wherry.scheduler.metrics import PREEMPTIONS, VOLUME_DURATION, Attempts, pending_lines
from wherry.scheduler.plugins.volumebinding import VolumeBinding
from wherry.scheduler.schedule_one import PLUGINS, FitError, ScheduleResult, schedule_pod
from wherry.scheduler.unschedulable import UnschedulablePods, signature

NAME = "default-scheduler"
_BINDINGS_AT_ONCE = 32
_BIND_RETRY = timedelta(seconds=5)
_READ: tuple[type[Object], ...] = (Node, Pod, PodDisruptionBudget, *(of for plugin in PLUGINS for of in plugin.reads))
_COUNTING_PODS = [plugin for plugin in PLUGINS if plugin.counts_other_pods]


def _node_inputs(node: Node) -> object:
    return node.metadata.labels, node.spec, node.status.allocatable, node.status.declared_features


def _pod_inputs(pod: Pod) -> object:
    return pod.spec, pod.metadata.labels, pod.status.resource_claim_statuses, pod.status.extended_resource_claim_status


class Extender(Protocol):
    @property
    def is_active(self) -> bool: ...

    async def evaluate(self, pod: Pod, nodes: Sequence[Node]) -> ExtenderResult: ...


class Scheduler:
    """Schedules one pod at a time, and assumes that a pod is on its node while its binding is still under way."""

    def __init__(self, context: Context, extender: Extender | None = None, names: Collection[str] = (NAME,)) -> None:
        self._extender, self._names = extender, names
        self._context = context
        self._client = context.client
        self._events = context.events(NAME)
        self._cache = SchedulerCache()
        self._handle = Handle(self._cache, context)
        self._node_changes = 0
        self._chosen: dict[Key, tuple[Pod, str]] = {}
        self._queue = WorkQueue(context.tasks, NAME, self._schedule, 1, self._lane)
        self._unschedulable = UnschedulablePods(self._queue.add)
        self._bindings = WorkQueue(context.tasks, f"bindings of {NAME}", self._bind, _BINDINGS_AT_ONCE)
        self._pods = context.informers[Pod]
        self._metrics = context.tasks.metrics
        self._attempts = Attempts(self._metrics)
        self._metrics.collectors["pending pods"] = self._pending_lines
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

    def _pending_lines(self) -> Iterable[str]:
        pods = () if self._context.tasks.stopped else self._pods
        unbound = (pod for pod in pods if not pod.spec.node_name and pod.spec.scheduler_name in self._names)
        return pending_lines(pod for pod in unbound if not (pod.is_terminating or has_finished(pod)))

    def _lane(self, key: Key) -> Lane:
        pod = self._pods.get(key[1], key[0])
        return Lane(priority(pod), pod.controlled_by.uid if pod.controlled_by else key[0]) if pod else Lane()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        self._node_changes += 1
        if new:
            self._cache.put_node(new)
        elif old:
            self._cache.remove_node(old.metadata.name)
        if not (old and new and _node_inputs(old) == _node_inputs(new)):
            self._retry(None)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and self._is_pending(new):
            if not old or _pod_inputs(old) != _pod_inputs(new):
                self._unschedulable.remove(new.key)
                self._queue.add(new.key)
        elif new and new.spec.node_name and not has_finished(new):
            self._unschedulable.remove(new.key)
            self._cache.put_pod(new, new.spec.node_name)
            self._bound_pod_changed(old if old and old.spec.node_name else None, new)
        elif old:
            self._unschedulable.remove(old.key)
            self._attempts.forget(old.key)
            if self._cache.remove_pod(old):
                self._retry(None)

    def _bound_pod_changed(self, old: Pod | None, new: Pod) -> None:
        if not old:
            for plugin in _COUNTING_PODS:
                self._unschedulable.wake(plugin, partial(plugin.may_fit_beside, new))
        elif old.spec is not new.spec and pod_requests(old) != pod_requests(new):
            self._retry(None)
        elif (old.metadata.labels, old.is_terminating) != (new.metadata.labels, new.is_terminating):
            for plugin in _COUNTING_PODS:
                self._unschedulable.wake(plugin, partial(plugin.may_fit_after, old, new))

    def _retry(self, failed_plugin: type[Plugin] | None, *_: object) -> None:
        self._unschedulable.wake(failed_plugin)

    async def _schedule(self, key: Key) -> None:
        for informer in self._read:
            await informer.caught_up()
        pod = self._pods.get(key[1], key[0])
        if not pod or not self._is_pending(pod) or self._cache.holds(pod):
            self._unschedulable.remove(key)
            return
        handle, changes = self._handle, self._node_changes
        if self._extender and self._extender.is_active:
            nodes = [node_info.node for node_info in self._cache.node_infos]
            handle = replace(handle, extender_result=await self._extender.evaluate(pod, nodes))
            if changes != self._node_changes or pod is not self._pods.get(key[1], key[0]):  # The answer is out of date.
                self._queue.add(key)
                return
        self._attempts.begin(pod)
        result = schedule_pod(pod, handle, self._context.ids.randrange(len(self._cache.node_infos) or 1))
        self._attempts.decided(pod)
        if isinstance(result, ScheduleResult):
            await self._place(pod, result)
        else:
            self._attempts.end(pod, "unschedulable")
            await self._preempt(pod, result)

    async def _place(self, pod: Pod, result: ScheduleResult) -> None:
        node_info = result.node_info
        self._unschedulable.remove(pod.key, has_found_room=True)
        edits = [edit for plugin in result.plugins for edit in plugin.edits(result.node_info)]
        awaiting = {type(plugin): what for plugin in result.plugins if (what := plugin.awaited())}
        if edits:
            self._cache.nominate(pod, node_info)
            self._unschedulable.add(pod, pod.key, awaiting)
            began = stopwatch()
            await self._write(edits)
            if VolumeBinding in awaiting:
                self._metrics.observe(VOLUME_DURATION, stopwatch() - began)
        if awaiting:
            message = f"It will go to {node_info.name} once there is {' and '.join(awaiting.values())}"
            self._events.action(pod, "Scheduling", "Normal", "Waiting", message)
            for due in filter(None, (plugin.deadline() for plugin in result.plugins)):
                self._queue.add_at(pod.key, due)
            if self._context.level.has("NominatedNodeNameForExpectation"):
                expecting = pod.replace(status=pod.status.replace(nominated_node_name=node_info.name))
                await self._client.patch_from(pod, expecting, "status", if_unchanged=False)
        elif (present := self._pods.get(pod.metadata.name, pod.metadata.namespace)) and self._is_pending(present):
            self._cache.put_pod(pod, node_info.name)
            self._chosen[pod.key] = pod, node_info.name
            self._bindings.add(pod.key)

    async def _write(self, edits: Iterable[Edit]) -> None:
        """Write the plugins' edits. A second edit of an object builds on the version that the first has made."""
        versions: dict[str, str] = {}
        for old, new, subresource in edits:
            if not old:
                await self._client.create(new)
                continue
            version = versions.get(old.metadata.uid, old.metadata.resource_version)
            before, after = (obj.with_metadata(resource_version=version) for obj in (old, new))
            written: Object = await self._client.patch_from(before, after, subresource)
            versions[old.metadata.uid] = written.metadata.resource_version

    async def _bind(self, key: Key) -> None:
        pod, node_name = self._chosen.pop(key)
        binding = Binding(
            metadata=ObjectMeta(uid=pod.metadata.uid), target=ObjectReference(kind="Node", name=node_name)
        )
        try:
            await self._client.post(pod, "binding", binding)
        except ApiError as error:
            self._attempts.end(pod, "error")
            present = self._pods.get(key[1], key[0])
            if not (present and present.spec.node_name) and self._cache.remove_pod(pod):
                self._retry(None)
            if error.code not in (404, 409):
                self._report_failure(pod, f"binding to {node_name} was refused: {error}")
            self._queue.add_at(key, self._context.clock.now() + _BIND_RETRY)
            return
        self._attempts.end(pod, "scheduled")
        message = f"Successfully assigned {'/'.join(key)} to {node_name}"
        self._events.action(pod, "Binding", "Normal", "Scheduled", message)

    def _report_failure(self, pod: Pod, message: str) -> None:
        self._events.action(pod, "Scheduling", "Warning", "FailedScheduling", message)

    async def _preempt(self, pod: Pod, refusal: FitError) -> None:
        plan = preemption.find_candidate(pod, refusal, self._handle)
        self._metrics.add(PREEMPTIONS)
        if plan:
            self._cache.nominate(pod, plan.node_info)
            for other in plan.node_info.nominated_pods.values():
                if priority(other) < priority(pod):  # It may have lost its place.
                    self._queue.add(other.key)
        elif self._cache.remove_pod(pod):
            self._retry(None)
        # An extender may tell any two pods apart, and a nominated pod has a node of its own.
        is_alone = plan or (self._extender and self._extender.is_active)
        if plan:
            self._unschedulable.remove(pod.key, has_found_room=True)
        self._unschedulable.add(pod, pod.key if is_alone else signature(pod), refusal.failed_plugins, refusal.message)
        if not refusal.is_gated:
            await self._mark_unschedulable(pod, refusal.message, plan.node_info.name if plan else "")
        for victim in (victim for victim in plan.victims if not victim.is_terminating) if plan else ():
            why = f"{NAME}: preempting to accommodate a higher priority pod"
            await disrupt(self._client, victim, "PreemptionByScheduler", why, self._context.clock.now())
            message = f"Preempted by pod {pod.metadata.uid} on node {victim.spec.node_name}"
            self._events.action(victim, "Preempting", "Normal", "Preempted", message, related=pod)

    async def _mark_unschedulable(self, pod: Pod, message: str, nominated: str) -> None:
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
            await self._client.patch_from(pod, pod.replace(status=status), "status")
            self._report_failure(pod, message)
