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
from wherry.controllers.podautoscaler.behavior import ScalingHistory
from wherry.controllers.podautoscaler.calculator import ReplicaCalculator
from wherry.controllers.podautoscaler.metrics import GROUPS, MetricsClient, MetricUnavailable
from wherry.controllers.podautoscaler.proposals import Tolerance
from wherry.controllers.util.scales import ScaleClient

_PERIOD = timedelta(seconds=15)


@dataclass
class _AutoscalerState:
    seen: HorizontalPodAutoscaler
    next_sync: datetime | None = None  # None while only an event can change the outcome.
    history: ScalingHistory | None = None
    selector: selectors.Selector = selectors.NOTHING


class _Sync:
    """Collects an autoscaler's status during one sync."""

    def __init__(self, autoscaler: HorizontalPodAutoscaler, state: _AutoscalerState, now: datetime) -> None:
        self.autoscaler = autoscaler
        self.status = autoscaler.status
        self.state = state
        self.now = now
        self._conditions: dict[str, HorizontalPodAutoscalerCondition] = {}  # Only the last word on each type counts.

    def history(self, present: int) -> ScalingHistory:
        self.state.history = self.state.history or ScalingHistory([(self.now, present)])
        return self.state.history

    def set_condition(self, type: str, holds: bool, reason: str, message: str) -> None:
        self._conditions[type] = HorizontalPodAutoscalerCondition(
            type=type, status=str(holds), reason=reason, message=message
        )

    def requeue(self) -> None:
        self.state.next_sync = self.now + _PERIOD

    def outcome(self) -> HorizontalPodAutoscaler:
        updated = self.status.conditions
        for condition in self._conditions.values():
            updated = conditions.put(updated, condition, self.now)
        return self.autoscaler.replace(status=self.status.replace(conditions=updated))


class HorizontalPodAutoscalerController(Controller[HorizontalPodAutoscaler]):
    name = "horizontal-pod-autoscaler"

    def __init__(self, context: Context) -> None:
        super().__init__(context, HorizontalPodAutoscaler)
        self._has_own_tolerance = context.level.has("HPAConfigurableTolerance")
        self._states: dict[Key, _AutoscalerState] = {}
        self._pods = self.lister(Pod)
        self._metrics = MetricsClient(self.client, self.watches(APIService, self._served_by))
        self._scales = ScaleClient(context, self.queue.add, follows_workloads=True)

    def _served_by(self, service: APIService) -> list[Key]:
        return [each.key for each in self.objects] if service.spec.group in GROUPS.values() else []

    async def reconcile_absent(self, key: Key) -> None:
        self._states.pop(key, None)

    async def reconcile(self, autoscaler: HorizontalPodAutoscaler) -> Requeue | None:
        state = self._states.get(autoscaler.key)
        now = self.clock.now()
        if not state or state.seen.metadata.uid != autoscaler.metadata.uid:
            state = self._states[autoscaler.key] = _AutoscalerState(autoscaler)
        # To look at each event would be to act again and again on metrics from before the last change.
        if state.next_sync and state.next_sync > now and state.seen.spec == autoscaler.spec:
            return Requeue(state.next_sync)
        state.seen = autoscaler
        state.next_sync = None
        sync = _Sync(autoscaler, state, now)
        await self._sync(sync)
        await self.client.patch_from(autoscaler, sync.outcome(), "status", if_unchanged=False)
        return Requeue.at_first(state.next_sync)

    def _fail(self, sync: _Sync, type: str, reason: str, message: str) -> None:
        sync.set_condition(type, False, reason, message)
        self.events.warn(sync.autoscaler, reason, message)

    async def _sync(self, sync: _Sync) -> None:
        spec = sync.autoscaler.spec
        try:
            scale = await self._scales.read(sync.autoscaler.key, spec.scale_target_ref)
        except ApiError as error:
            if error.code != 404:
                sync.requeue()
            self._fail(sync, "AbleToScale", "FailedGetScale", error.message)
            return
        sync.set_condition("AbleToScale", True, "SucceededGetScale", "the target's scale was read")
        present = scale.spec.replicas
        least = spec.min_replicas or 0
        sync.status = sync.status.replace(current_replicas=present, current_metrics=())
        if not present and least:
            sync.set_condition(
                "ScalingActive", False, "ScalingDisabled", "a target that is scaled to zero is left alone"
            )
            sync.status = sync.status.replace(desired_replicas=0)
        elif not least <= present <= spec.max_replicas:
            await self._rescale(sync, scale, min(max(present, least), spec.max_replicas), "it was out of range")
        elif recommendations := await self._recommend(sync, scale):
            await self._rescale(sync, scale, self._normalize(sync, present, recommendations[0]), recommendations[1])

    def _pods_of(self, sync: _Sync, scale: Scale) -> list[Pod] | None:
        """Return the target's pods, or None if its selector is invalid or overlaps another autoscaler's."""
        key, text = sync.autoscaler.key, scale.status.selector
        selector = selectors.NOTHING
        with ignoring("BadRequest"):
            selector = selectors.parse_labels(text) or selectors.NOTHING
        sync.state.selector = selector
        if selector is selectors.NOTHING:
            sync.requeue()
            self._fail(sync, "ScalingActive", "InvalidSelector", f"the target's scale has no valid selector: {text!r}")
            return None
        found = self._pods.selected(key[0], selector)
        for rival in self.objects.in_namespace(key[0]):
            state = self._states.get(rival.key) if rival.key != key else None
            if state and any(state.selector.matches(pod.metadata.labels) for pod in found):
                message = f"the autoscaler {rival.metadata.name} selects some of the same pods"
                self._fail(sync, "ScalingActive", "AmbiguousSelector", message)
                return None
        return found

    async def _recommend(self, sync: _Sync, scale: Scale) -> tuple[int, str] | None:
        """Return the highest proposal of any metric, and why. While one is missing, the others can only scale up."""
        metrics = sync.autoscaler.spec.metrics
        if any(self._metrics.version(GROUPS[metric.type]) for metric in metrics):
            sync.requeue()
        if (found := self._pods_of(sync, scale)) is None:
            return None
        tolerance = Tolerance.of(sync.autoscaler.spec.behavior if self._has_own_tolerance else None)
        calculator = ReplicaCalculator(self._metrics, self._scales, scale, found, sync.now, tolerance)
        shown = []
        asked = []
        for metric in metrics:
            try:
                replicas, status = await calculator.of(metric)
                asked.append((replicas, f"its {metric.type} metric asks for {replicas}"))
            except MetricUnavailable as error:
                status = MetricStatus()
                self._fail(sync, "ScalingActive", f"FailedGet{metric.type}Metric", str(error))
            shown.append(status)
        sync.status = sync.status.replace(current_metrics=tuple(shown))
        if not asked or (len(asked) < len(metrics) and max(asked)[0] < scale.spec.replicas):
            message = f"{len(metrics) - len(asked)} of {len(metrics)} metrics cannot be read"
            self.events.warn(sync.autoscaler, "FailedComputeMetricsReplicas", message)
            return None
        sync.set_condition(
            "ScalingActive", True, "ValidMetricFound", "the replicas could be worked out from the metrics"
        )
        return max(asked)

    def _normalize(self, sync: _Sync, present: int, recommended: int) -> int:
        spec = sync.autoscaler.spec
        history = sync.history(present)
        wanted = history.stabilized(spec, present, recommended, sync.now)
        if wanted == recommended:
            sync.set_condition("AbleToScale", True, "ReadyForNewScale", "no recent advice holds it back")
        else:
            reason = "ScaleUpStabilized" if recommended > wanted else "ScaleDownStabilized"
            sync.set_condition(
                "AbleToScale", True, reason, "advice that is still in the stabilization window holds it back"
            )
        replicas, reason, message = history.bounded(spec, present, wanted, sync.now)
        sync.set_condition("ScalingLimited", replicas != wanted, reason, message)
        return replicas

    async def _rescale(self, sync: _Sync, scale: Scale, replicas: int, why: str) -> None:
        autoscaler, present = sync.autoscaler, scale.spec.replicas
        sync.requeue()
        if replicas != present:
            try:
                await self._scales.write(autoscaler.spec.scale_target_ref, scale, replicas)
            except ApiError as error:
                sync.set_condition("AbleToScale", False, "FailedUpdateScale", error.message)
                self.events.warn(autoscaler, "FailedRescale", f"New size: {replicas}; reason: {why}; error: {error}")
                return
            sync.set_condition("AbleToScale", True, "SucceededRescale", f"the target was scaled to {replicas}")
            self.events.note(autoscaler, "SuccessfulRescale", f"New size: {replicas}; reason: {why}")
            sync.history(present).note_change(replicas - present, sync.now)
            sync.status = sync.status.replace(last_scale_time=Time.of(sync.now))
        sync.status = sync.status.replace(desired_replicas=replicas)
