"""Evicts pods when the node is short of a resource, as upstream's eviction manager does."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Protocol

from wherry.api.quantity import Quantity
from wherry.api.types.core import NodeCondition, Pod
from wherry.kubelet import eviction
from wherry.kubelet.container.runtime import RuntimeHelper
from wherry.kubelet.eviction import SIGNALS, PodUsage, SignalObservation
from wherry.kubelet.settings import NodeSettings
from wherry.metrics import counter
from wherry.tasks import Tasks

_REASONS = {
    "MemoryPressure": "KubeletHasInsufficientMemory",
    "DiskPressure": "KubeletHasDiskPressure",
    "PIDPressure": "KubeletHasInsufficientPID",
}
_EVICTIONS = counter("kubelet_evictions", "Pods evicted for a shortage of the node.", "eviction_signal")


class Stats(Protocol):
    def levels(self) -> dict[str, SignalObservation]: ...

    async def uses(self, pods: Iterable[Pod]) -> list[PodUsage]: ...


class _Thresholds:
    """The hard thresholds or the soft ones, and since when each has been crossed."""

    def __init__(self, stated: Mapping[str, str], grace: Mapping[str, float], settings: NodeSettings) -> None:
        self.by_signal = eviction.parse_thresholds(stated)
        self.crossed_since: dict[str, datetime] = {}
        self._grace = grace
        self._reclaims = eviction.parse_thresholds(settings.eviction_minimum_reclaim)
        self._due: list[str] = []

    def due(self, levels: Mapping[str, SignalObservation], now: datetime) -> list[str]:
        """Return the signals that call for an eviction. One that does goes on until its minimum has been reclaimed."""
        margins = {signal: amount for signal, amount in self._reclaims.items() if signal in self._due}
        crossed = eviction.crossed(self.by_signal, levels, margins)
        self.crossed_since = {signal: self.crossed_since.get(signal, now) for signal in crossed}
        waited = {signal: (now - since).total_seconds() for signal, since in self.crossed_since.items()}
        self._due = [signal for signal in crossed if waited[signal] >= self._grace.get(signal, 0)]
        return self._due


class EvictionManager:
    def __init__(
        self,
        kubelet: RuntimeHelper,
        settings: NodeSettings,
        tasks: Tasks,
        stats_provider: Stats,
        free_images: Callable[[int], Awaitable[object]],
    ) -> None:
        """`free_images` removes unused images of up to so many bytes, and is true if there were any."""
        self._kubelet = kubelet
        self._settings = settings
        self._clock = tasks.clock
        self._metrics = tasks.metrics
        self._free_images = free_images
        self._stats_provider = stats_provider
        self._hard = _Thresholds(settings.eviction_hard, {}, settings)
        self._soft = _Thresholds(settings.eviction_soft, settings.eviction_soft_grace_seconds, settings)
        self._last_pressed: dict[str, datetime] = {}  # By condition.
        self._evicting = ""
        self._is_urgent = False  # Whether that pod was given no grace.
        for signal in self._hard.by_signal | self._soft.by_signal:
            self._metrics.declare((_EVICTIONS,), signal)

    def withheld(self) -> dict[str, Quantity]:
        """Return what the thresholds keep free, which is not there for pods."""
        levels = self._stats_provider.levels()
        hard = self._hard.by_signal
        signals = hard.keys() & {"memory.available", "nodefs.available"}
        return {SIGNALS[each].resource: Quantity.of(hard[each].of(levels[each]), "binary") for each in signals}

    async def synchronize(self) -> None:
        """Evict each pod that is over its own limits, and at most one for a shortage of the node."""
        kubelet = self._kubelet
        levels = self._stats_provider.levels()
        pods = kubelet.active_pods()
        now = self._clock.now()
        hard = self._hard.due(levels, now)
        crossed = [*hard, *self._soft.due(levels, now)]
        for signal in self._hard.crossed_since | self._soft.crossed_since:
            self._last_pressed[SIGNALS[signal].condition] = now
        measured = pods if crossed else list(filter(eviction.has_storage_limit, pods))
        uses = await self._stats_provider.uses(measured) if measured else []
        for use in uses:
            if failure := next(eviction.excesses(use), None):
                kubelet.end(use.pod.metadata.uid, failure)
        # One pod at a time, and images first: either may free enough.
        # A hard threshold does not wait for a pod that is using its grace period.
        is_waiting = any(pod.metadata.uid == self._evicting for pod in pods) and (self._is_urgent or not hard)
        if not crossed or is_waiting:
            return
        signal = crossed[0]
        if SIGNALS[signal].condition == "DiskPressure" and await self._free_images(levels[signal].capacity):
            return
        if pod := eviction.pod_to_evict(SIGNALS[signal].resource, uses):
            self._evicting, self._is_urgent = pod.metadata.uid, bool(hard)
            self._metrics.add(_EVICTIONS, signal)
            threshold = (self._hard if hard else self._soft).by_signal[signal]
            grace = 0 if hard else self._settings.eviction_max_pod_grace_seconds
            kubelet.end(self._evicting, eviction.shortage_failure(signal, threshold, levels[signal], grace))

    def pressures(self) -> list[NodeCondition]:
        """Return the pressure conditions. Each lasts a while after it has eased, so that pods do not come and go."""
        settings = self._settings
        seconds = settings.eviction_pressure_transition_seconds + settings.housekeeping_seconds / 2
        since = self._clock.now() - timedelta(seconds=seconds)
        pressed = (condition for condition, time in self._last_pressed.items() if time >= since)
        return [NodeCondition(type=condition, status="True", reason=_REASONS[condition]) for condition in pressed]
