"""Sets a workload's replicas from its metrics.

Metrics cannot be watched, so this is the one controller that polls, and only while there is something to ask.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from wherry.api import conditions, selectors
from wherry.api.errors import ApiError
from wherry.api.types.apiregistration import APIService
from wherry.api.types.autoscaling import HorizontalPodAutoscaler, HorizontalPodAutoscalerCondition, MetricStatus
from wherry.api.types.autoscaling_v1 import Scale
from wherry.api.types.core import Pod
from wherry.api.types.objects import Key
from wherry.api.values import Time
from wherry.client.base import ignoring
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue
from wherry.controllers.workloads.autoscaler.behavior import Record
from wherry.controllers.workloads.autoscaler.metrics import GROUPS, Metrics, Unmeasurable
from wherry.controllers.workloads.autoscaler.reading import Reading
from wherry.controllers.workloads.scales import Scales

_PERIOD = timedelta(seconds=15)


@dataclass
class _Memory:
    seen: HorizontalPodAutoscaler
    next_look: datetime | None = None  # None while only an event can change the outcome.
    record: Record | None = None
    selector: selectors.Selector = selectors.NOTHING


class _Round:
    """Gathers the status as one look goes on."""

    def __init__(self, autoscaler: HorizontalPodAutoscaler, memory: _Memory, now: datetime) -> None:
        self.autoscaler, self.status, self.memory, self.now = autoscaler, autoscaler.status, memory, now
        self._said: dict[str, HorizontalPodAutoscalerCondition] = {}  # Only the last word on each type counts.

    def record(self, present: int) -> Record:
        self.memory.record = self.memory.record or Record([(self.now, present)])
        return self.memory.record

    def say(self, type: str, holds: bool, reason: str, message: str) -> None:
        self._said[type] = HorizontalPodAutoscalerCondition(
            type=type, status=str(holds), reason=reason, message=message
        )

    def look_again(self) -> None:
        self.memory.next_look = self.now + _PERIOD

    def outcome(self) -> HorizontalPodAutoscaler:
        said = self.status.conditions
        for condition in self._said.values():
            said = conditions.put(said, condition, self.now)
        return self.autoscaler.replace(status=self.status.replace(conditions=said))


class Autoscalers(Controller[HorizontalPodAutoscaler]):
    name = "horizontal-pod-autoscaler"

    def __init__(self, context: Context) -> None:
        super().__init__(context, HorizontalPodAutoscaler)
        self._memories: dict[Key, _Memory] = {}
        self._pods = self.read(Pod)
        self._metrics = Metrics(self.client, self.follow(APIService, self._served_by))
        self._scales = Scales(context, self.queue.add)

    def _served_by(self, service: APIService) -> list[Key]:
        return [each.key for each in self.objects] if service.spec.group in GROUPS.values() else []

    async def reconcile_absent(self, key: Key) -> None:
        self._memories.pop(key, None)

    async def reconcile(self, autoscaler: HorizontalPodAutoscaler) -> Requeue | None:
        memory, now = self._memories.get(autoscaler.key), self.clock.now()
        if not memory or memory.seen.metadata.uid != autoscaler.metadata.uid:
            memory = self._memories[autoscaler.key] = _Memory(autoscaler)
        # To look at each event would be to act again and again on metrics from before the last change.
        if memory.next_look and memory.next_look > now and memory.seen.spec == autoscaler.spec:
            return Requeue(memory.next_look)
        memory.seen, memory.next_look = autoscaler, None
        look = _Round(autoscaler, memory, now)
        await self._look(look)
        await self.client.change(autoscaler, look.outcome(), "status", if_unchanged=False)
        return Requeue.at_first(memory.next_look)

    def _fail(self, look: _Round, type: str, reason: str, message: str) -> None:
        look.say(type, False, reason, message)
        self.events.warn(look.autoscaler, reason, message)

    async def _look(self, look: _Round) -> None:
        spec = look.autoscaler.spec
        try:
            scale = await self._scales.read(look.autoscaler.key, spec.scale_target_ref)
        except ApiError as error:
            if error.code != 404:
                look.look_again()
            self._fail(look, "AbleToScale", "FailedGetScale", error.message)
            return
        look.say("AbleToScale", True, "SucceededGetScale", "the target's scale was read")
        present, least = scale.spec.replicas, spec.min_replicas or 0
        look.status = look.status.replace(current_replicas=present, current_metrics=())
        if not present and least:
            look.say("ScalingActive", False, "ScalingDisabled", "a target that is scaled to zero is left alone")
            look.status = look.status.replace(desired_replicas=0)
        elif not least <= present <= spec.max_replicas:
            await self._rescale(look, scale, min(max(present, least), spec.max_replicas), "it was out of range")
        elif advice := await self._advice(look, scale):
            await self._rescale(look, scale, self._tempered(look, present, advice[0]), advice[1])

    def _pods_of(self, look: _Round, scale: Scale) -> list[Pod] | None:
        """None if the target's selector is of no use."""
        key, text = look.autoscaler.key, scale.status.selector
        selector = selectors.NOTHING
        with ignoring("BadRequest"):
            selector = selectors.parse_labels(text) or selectors.NOTHING
        look.memory.selector = selector
        if selector is selectors.NOTHING:
            look.look_again()
            self._fail(look, "ScalingActive", "InvalidSelector", f"the target's scale has no valid selector: {text!r}")
            return None
        found = self._pods.selected(key[0], selector)
        for rival in self.objects.in_namespace(key[0]):
            memory = self._memories.get(rival.key) if rival.key != key else None
            if memory and any(memory.selector.matches(pod.metadata.labels) for pod in found):
                message = f"the autoscaler {rival.metadata.name} selects some of the same pods"
                self._fail(look, "ScalingActive", "AmbiguousSelector", message)
                return None
        return found

    async def _advice(self, look: _Round, scale: Scale) -> tuple[int, str] | None:
        """The most that any metric asks for, and why. While one is missing, the others can only scale up."""
        metrics = look.autoscaler.spec.metrics
        if any(self._metrics.version(GROUPS[metric.type]) for metric in metrics):
            look.look_again()
        if (found := self._pods_of(look, scale)) is None:
            return None
        reading, shown, asked = Reading(self._metrics, self._scales, scale, found, look.now), [], []
        for metric in metrics:
            try:
                replicas, status = await reading.of(metric)
                asked.append((replicas, f"its {metric.type} metric asks for {replicas}"))
            except Unmeasurable as error:
                status = MetricStatus()
                self._fail(look, "ScalingActive", f"FailedGet{metric.type}Metric", str(error))
            shown.append(status)
        look.status = look.status.replace(current_metrics=tuple(shown))
        if not asked or (len(asked) < len(metrics) and max(asked)[0] < scale.spec.replicas):
            message = f"{len(metrics) - len(asked)} of {len(metrics)} metrics cannot be read"
            self.events.warn(look.autoscaler, "FailedComputeMetricsReplicas", message)
            return None
        look.say("ScalingActive", True, "ValidMetricFound", "the replicas could be worked out from the metrics")
        return max(asked)

    def _tempered(self, look: _Round, present: int, advised: int) -> int:
        spec, record = look.autoscaler.spec, look.record(present)
        wanted = record.stabilized(spec, present, advised, look.now)
        if wanted == advised:
            look.say("AbleToScale", True, "ReadyForNewScale", "no recent advice holds it back")
        else:
            reason = "ScaleUpStabilized" if advised > wanted else "ScaleDownStabilized"
            look.say("AbleToScale", True, reason, "advice that is still in the stabilization window holds it back")
        replicas, reason, message = record.bounded(spec, present, wanted, look.now)
        look.say("ScalingLimited", replicas != wanted, reason, message)
        return replicas

    async def _rescale(self, look: _Round, scale: Scale, replicas: int, why: str) -> None:
        autoscaler, present = look.autoscaler, scale.spec.replicas
        look.look_again()
        if replicas != present:
            try:
                await self._scales.write(autoscaler.spec.scale_target_ref, scale, replicas)
            except ApiError as error:
                look.say("AbleToScale", False, "FailedUpdateScale", error.message)
                self.events.warn(autoscaler, "FailedRescale", f"New size: {replicas}; reason: {why}; error: {error}")
                return
            look.say("AbleToScale", True, "SucceededRescale", f"the target was scaled to {replicas}")
            self.events.note(autoscaler, "SuccessfulRescale", f"New size: {replicas}; reason: {why}")
            look.record(present).note_change(replicas - present, look.now)
            look.status = look.status.replace(last_scale_time=Time.of(look.now))
        look.status = look.status.replace(desired_replicas=replicas)
