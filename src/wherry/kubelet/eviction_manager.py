"""Evicts pods when the node is short of a resource, as upstream's eviction manager does."""

from collections.abc import Awaitable, Callable, Iterable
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
        self._thresholds = eviction.parse_thresholds(settings.eviction_hard)
        self._last_pressed: dict[str, datetime] = {}  # By condition.
        self._evicting = ""
        for signal in self._thresholds:  # So that the first eviction shows as an increase.
            self._metrics.add(_EVICTIONS, signal, amount=0)

    def withheld(self) -> dict[str, Quantity]:
        """Return what the thresholds keep free, which is not there for pods."""
        levels = self._stats_provider.levels()
        signals = self._thresholds.keys() & {"memory.available", "nodefs.available"}
        return {
            SIGNALS[each].resource: Quantity.of(self._thresholds[each].of(levels[each]), "binary") for each in signals
        }

    async def synchronize(self) -> None:
        """Evict each pod that is over its own limits, and at most one for a shortage of the node."""
        kubelet = self._kubelet
        levels = self._stats_provider.levels()
        pods = kubelet.active_pods()
        crossed = eviction.crossed(self._thresholds, levels)
        self._last_pressed |= {SIGNALS[signal].condition: self._clock.now() for signal in crossed}
        measured = pods if crossed else list(filter(eviction.has_storage_limit, pods))
        uses = await self._stats_provider.uses(measured) if measured else []
        for use in uses:
            if failure := next(eviction.excesses(use), None):
                kubelet.end(use.pod.metadata.uid, failure)
        # One pod at a time, and images first: either may free enough.
        if not crossed or any(pod.metadata.uid == self._evicting for pod in pods):
            return
        signal = crossed[0]
        if SIGNALS[signal].condition == "DiskPressure" and await self._free_images(levels[signal].capacity):
            return
        if pod := eviction.pod_to_evict(SIGNALS[signal].resource, uses):
            self._evicting = pod.metadata.uid
            self._metrics.add(_EVICTIONS, signal)
            kubelet.end(self._evicting, eviction.shortage_failure(signal, self._thresholds[signal], levels[signal]))

    def pressures(self) -> list[NodeCondition]:
        """Return the pressure conditions. Each lasts a while after it has eased, so that pods do not come and go."""
        settings = self._settings
        seconds = settings.eviction_pressure_transition_seconds + settings.housekeeping_seconds / 2
        since = self._clock.now() - timedelta(seconds=seconds)
        pressed = (condition for condition, time in self._last_pressed.items() if time >= since)
        return [NodeCondition(type=condition, status="True", reason=_REASONS[condition]) for condition in pressed]
