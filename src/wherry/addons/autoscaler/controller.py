"""Runs the cluster autoscaler's loop soon after each change that matters, and carries out what is decided."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from wherry.addons.autoscaler import scale_down, scale_up
from wherry.addons.autoscaler.draining import Drains, leaving_since
from wherry.addons.autoscaler.groups import Group, is_in_service
from wherry.addons.autoscaler.scale_down import ScaleDownCandidate
from wherry.addons.autoscaler.snapshot import ClusterSnapshot
from wherry.api.pods import has_finished, node_of
from wherry.api.types.apps import DaemonSet
from wherry.api.types.core import Node, PersistentVolume, PersistentVolumeClaim, Pod
from wherry.api.types.objects import Object
from wherry.api.types.policy import PodDisruptionBudget
from wherry.client.context import Context
from wherry.client.queue import Requeue, WorkQueue
from wherry.cloud.guard import Cloud, CloudFailure
from wherry.frozen import Frozen

_MOST_LEAVING = 10
# Of each kind, what can change a decision.
_RELEVANT_FIELDS: dict[type[Object], Callable[[Any], object]] = {
    Pod: lambda pod: (
        (pod.spec, pod.metadata.labels, pod.metadata.annotations, pod.controlled_by),
        (pod.is_terminating, has_finished(pod), scale_up.is_unschedulable(pod)),
    ),
    Node: lambda node: (
        (node.spec, node.metadata.labels, node.metadata.annotations),
        (node.status.allocatable, is_in_service(node)),
    ),
    PodDisruptionBudget: lambda budget: (budget.spec, budget.status.disruptions_allowed),
    DaemonSet: lambda daemon_set: daemon_set.spec,
    PersistentVolume: lambda volume: volume.spec,
    PersistentVolumeClaim: lambda claim: claim.status.phase,
}


class AutoscalingOptions(Frozen):
    gather: timedelta
    provision: timedelta
    back_off: timedelta
    unneeded: timedelta
    after_growth: timedelta
    drain: timedelta
    idle_below: float


class Autoscaler:
    name = "cluster-autoscaler"

    def __init__(
        self, context: Context, cloud: Cloud, options: AutoscalingOptions, take_snapshot: Callable[[], ClusterSnapshot]
    ) -> None:
        self._clock = context.clock
        self._informers = context.informers
        self._cloud = cloud
        self._options = options
        self._take_snapshot = take_snapshot
        self._events = context.events(self.name)
        self._drains = Drains(context, self._events, cloud, options.drain)
        self._groups: dict[str, Group] = {}
        self._unneeded_since: dict[str, datetime] = {}
        self._explained: dict[str, str] = {}  # By UID, why a pod gets no node.
        self._scale_down_from = self._clock.now()
        self._is_run_scheduled = False  # By a change that no look has seen.
        self._pending = self._informers[Pod].index(lambda pod: [True] if scale_up.is_unschedulable(pod) else [])
        self._queue = WorkQueue(context.tasks, self.name, self._run_once)
        for of, relevant in _RELEVANT_FIELDS.items():
            self._informers[of].on_change(partial(self._changed, relevant))
        self._queue.add(None)

    def _changed(self, relevant: Callable[[Any], object], old: Object | None, new: Object | None) -> None:
        if not self._is_run_scheduled and not (old and new and relevant(old) == relevant(new)):
            self._schedule_run()

    def _schedule_run(self) -> None:
        self._is_run_scheduled = True
        self._queue.add_at(None, self._clock.now() + self._options.gather)

    async def _run_once(self, _: None) -> Requeue | None:
        self._is_run_scheduled = False
        for of in _RELEVANT_FIELDS:
            await self._informers[of].caught_up()
        groups = await self._refresh_groups()
        moments = [await self._give_up_on_missing(group) for group in groups]
        await self._scale_up(groups)
        moments += await self._scale_down(groups)
        recheck = self._clock.now() + self._cloud.recheck if self._cloud.recheck else None
        return Requeue.at_first(*moments, *(group.backoff_until for group in groups), recheck)

    async def _refresh_groups(self) -> list[Group]:
        stated = await self._cloud.node_groups()
        nodes = {node.spec.provider_id: node for node in self._informers[Node]}
        self._groups = {each.name: self._groups.get(each.name) or Group(each) for each in stated}
        for each in stated:
            self._groups[each.name].update(each, nodes, self._clock.now(), self._options.provision)
        return list(self._groups.values())

    def _candidate(self, group: Group, node: Node) -> ScaleDownCandidate:
        name = node.metadata.name
        budgets = self._informers[PodDisruptionBudget]
        pods = self._informers[Pod].index(node_of)[name]
        hosts = self._informers[PersistentVolume].index(scale_down.hosts_of)
        near = [budget for space in {pod.metadata.namespace for pod in pods} for budget in budgets.in_namespace(space)]
        return ScaleDownCandidate(
            group, node, pods, near, name in hosts or node.metadata.labels.get("kubernetes.io/hostname") in hosts
        )

    async def _give_up_on_missing(self, group: Group) -> datetime | None:
        now = self._clock.now()
        timeout = self._options.provision
        for member in [member for member, since in group.missed_since.items() if since + timeout <= now]:
            if member not in group.arrived:
                group.fail(now, self._options.back_off)
            group.arrived.add(member)  # Whatever comes of its removal, no pod waits for it any more.
            group.missed_since[member] = now
            for pod in self._pending[True]:
                self._events.warn(pod, "ScaleUpTimedOut", f"A machine of {group.name} has not become a ready node")
            try:
                if node := group.nodes.get(member):
                    await self._drains.remove_if_empty(self._candidate(group, node))
                else:
                    await self._cloud.remove_instance(group.name, member)
            except CloudFailure:  # It has been logged, and is tried again after as long a wait.
                continue
            self._schedule_run()
        return min((since + timeout for since in group.missed_since.values()), default=None)

    async def _scale_up(self, groups: Sequence[Group]) -> None:
        pending = self._pending[True]
        plan = scale_up.ScaleUpPlan()
        if pending or any(group.size < group.stated.min for group in groups):
            plan = await scale_up.plan(groups, pending, self._take_snapshot())
        for pod, why in plan.unhelpable:
            if self._explained.get(pod.metadata.uid) != why:
                self._events.note(pod, "NotTriggerScaleUp", f"No node is added for it: {why}")
        self._explained = {pod.metadata.uid: why for pod, why in plan.unhelpable}
        for name, count in plan.added.items():
            group = self._groups[name]
            pods = plan.pods.get(name, ())
            self._schedule_run()  # The next look sees the new members, or turns to another group.
            try:
                await self._cloud.grow(name, group.size + count)
            except CloudFailure as failure:
                group.fail(self._clock.now(), self._options.back_off)
                for pod in pods:
                    self._events.warn(pod, "FailedScaleUp", f"{name} cannot grow: {failure.message}")
                continue
            self._scale_down_from = self._clock.now() + self._options.after_growth
            for pod in pods:
                self._events.note(pod, "TriggeredScaleUp", f"{name} grows from {group.size} to {group.size + count}")

    async def _scale_down(self, groups: Sequence[Group]) -> list[datetime | None]:
        arrived = ((group, node) for group in groups for member, node in group.nodes.items() if member in group.arrived)
        members = [self._candidate(group, node) for group, node in arrived]
        leaving = [(each, since) for each in members if (since := leaving_since(each.node))]
        moments = [await self._drains.continue_drain(*each) for each in leaving]
        now = self._clock.now()
        earlier = self._unneeded_since
        idle = sorted(
            filter(self._is_idle, members), key=lambda each: (earlier.get(each.name, now), each.utilisation())
        )
        unneeded = await scale_down.unneeded(idle, (each for each, _ in leaving), self._take_snapshot()) if idle else []
        self._unneeded_since = {each.name: earlier.get(each.name, now) for each in unneeded}
        # Pods move off one node at a time, since the scheduler need not put them where the snapshot did.
        count = len(leaving)
        is_moving = any(each.workload_pods for each, _ in leaving)
        for candidate in unneeded:
            due = max(self._unneeded_since[candidate.name] + self._options.unneeded, self._scale_down_from)
            if due > now:
                moments.append(due)
            elif count < _MOST_LEAVING and not (is_moving and candidate.workload_pods):
                await self._drains.begin(candidate)
                count = count + 1
                is_moving = is_moving or bool(candidate.workload_pods)
        return moments

    def _is_idle(self, candidate: ScaleDownCandidate) -> bool:
        if leaving_since(candidate.node) or candidate.utilisation() >= self._options.idle_below:
            return False
        return not candidate.problem() and candidate.is_within_budgets()
