"""Does the rounds of a real node: logs, images, and what is running short."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from wherry.api.quantity import Quantity
from wherry.api.types.core import ContainerImage, NodeCondition
from wherry.kubelet import container_manager, eviction
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.cri import logs
from wherry.kubelet.cri import messages as m
from wherry.kubelet.eviction import SIGNALS
from wherry.kubelet.kuberuntime.dependencies import Dependencies
from wherry.kubelet.kuberuntime.pleg import bare_id
from wherry.kubelet.kuberuntime.pod import CriPod
from wherry.kubelet.kuberuntime.stats_provider import StatsProvider

log = logging.getLogger(__name__)
_REASONS = {
    "MemoryPressure": "KubeletHasInsufficientMemory",
    "DiskPressure": "KubeletHasDiskPressure",
    "PIDPressure": "KubeletHasInsufficientPID",
}


class ResourceMonitor:
    """The one part of a node that goes by the clock, since nothing announces that a disk or a log has grown."""

    def __init__(self, node: Dependencies, pods: Mapping[str, CriPod], stats_provider: StatsProvider) -> None:
        self._node, self._pods, self._stats_provider = node, pods, stats_provider
        self._thresholds = eviction.parse_thresholds(node.settings.eviction_hard)
        self._last_pressed: dict[str, datetime] = {}  # By condition.
        self._evicting = ""
        self.conditions: tuple[NodeCondition, ...] = ()
        self.images: tuple[ContainerImage, ...] = ()

    def withheld(self) -> dict[str, Quantity]:
        """What the thresholds keep free is not there for pods."""
        levels, signals = (
            self._stats_provider.levels(),
            self._thresholds.keys() & {"memory.available", "nodefs.available"},
        )
        return {
            SIGNALS[each].resource: Quantity.of(self._thresholds[each].of(levels[each]), "binary") for each in signals
        }

    async def run(self) -> None:
        while True:
            before, errors = (self.conditions, self.images), []
            try:
                errors = await self._runtime_errors()
                await self._round()
            except RuntimeFailure as failure:
                errors = [str(failure)]
            except OSError as error:
                log.warning("the node's housekeeping failed: %s", error)
            unready = NodeCondition(type="Ready", status="False", reason="KubeletNotReady", message="; ".join(errors))
            self.conditions = (*self._pressures(), *([unready] if errors else []))
            if before != (self.conditions, self.images):
                self._node.kubelet.machine_changed()
            await self._node.tasks.sleep(1 if errors else self._node.settings.housekeeping_seconds)

    async def _runtime_errors(self) -> list[str]:
        status = (await self._node.cri.call(m.StatusRequest(), m.StatusResponse)).status or m.RuntimeStatus()
        needed = (each for each in status.conditions if each.type in ("RuntimeReady", "NetworkReady"))
        return [f"{each.type} is false: {each.message or each.reason}" for each in needed if not each.status]

    async def _round(self) -> None:
        node = self._node
        await self._rotate_logs()
        await self._collect_images()
        await self._evict()
        self.images = await node.images.listed()
        groups = container_manager.class_limits(
            node.layout.cgroup, node.kubelet.active_pods(), node.kubelet.allocatable, node.settings
        )
        for group, limits in groups.items():
            node.cgroups.apply(group, limits)

    async def _rotate_logs(self) -> None:
        settings = self._node.settings
        largest = Quantity.parse(settings.container_log_max_size).value
        for pod in list(self._pods.values()):
            for run in [run for run in pod.pleg.instances.values() if run.is_running]:
                if logs.rotate(pod.pleg.log_of(run.name, run.attempt), largest, settings.container_log_max_files):
                    with suppress(RuntimeFailure):  # It has exited.
                        request = m.ReopenContainerLogRequest(container_id=bare_id(run))
                        await self._node.cri.call(request, m.ReopenContainerLogResponse)

    async def _collect_images(self) -> None:
        settings, disk = self._node.settings, self._stats_provider.levels()["imagefs.available"]
        used = disk.capacity - disk.available
        if used * 100 > disk.capacity * settings.image_gc_high_threshold_percent:
            await self._node.images.collect(used - disk.capacity * settings.image_gc_low_threshold_percent // 100)

    async def _evict(self) -> None:
        kubelet, levels = self._node.kubelet, self._stats_provider.levels()
        pods, crossed = kubelet.active_pods(), eviction.crossed(self._thresholds, levels)
        self._last_pressed |= {SIGNALS[signal].condition: self._node.tasks.clock.now() for signal in crossed}
        measured = pods if crossed else list(filter(eviction.has_storage_limit, pods))
        uses = await self._stats_provider.uses(measured) if measured else []
        for use in uses:
            if failure := next(eviction.excesses(use), None):
                kubelet.end(use.pod.metadata.uid, failure)
        # One pod at a time, and images first: either may free enough.
        if not crossed or any(pod.metadata.uid == self._evicting for pod in pods):
            return
        signal = crossed[0]
        if SIGNALS[signal].condition == "DiskPressure" and await self._node.images.collect(levels[signal].capacity):
            return
        if pod := eviction.pod_to_evict(SIGNALS[signal].resource, uses):
            self._evicting = pod.metadata.uid
            kubelet.end(self._evicting, eviction.shortage_failure(signal, self._thresholds[signal], levels[signal]))

    def _pressures(self) -> list[NodeCondition]:
        """A pressure is reported for a while after it has eased, so that pods do not come and go with each ripple."""
        since = self._node.tasks.clock.now() - timedelta(
            seconds=self._node.settings.eviction_pressure_transition_seconds
            + self._node.settings.housekeeping_seconds / 2
        )
        pressed = (condition for condition, time in self._last_pressed.items() if time >= since)
        return [NodeCondition(type=condition, status="True", reason=_REASONS[condition]) for condition in pressed]
