"""Runs a real node's periodic work: log rotation, image garbage collection and eviction."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

from wherry.api.quantity import Quantity
from wherry.api.types.core import ContainerImage, NodeCondition
from wherry.host import facts
from wherry.kubelet import container_manager
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.cri import logs
from wherry.kubelet.cri import messages as m
from wherry.kubelet.eviction_manager import EvictionManager
from wherry.kubelet.kuberuntime.dependencies import Dependencies
from wherry.kubelet.kuberuntime.pleg import bare_id
from wherry.kubelet.kuberuntime.pod import CriPod
from wherry.kubelet.kuberuntime.stats_provider import StatsProvider

log = logging.getLogger(__name__)


class ResourceMonitor:
    """The one part of a node that goes by the clock, since nothing announces that a disk or a log has grown."""

    def __init__(self, node: Dependencies, pods: Mapping[str, CriPod], stats_provider: StatsProvider) -> None:
        self._node = node
        self._pods = pods
        self._stats_provider = stats_provider
        self.eviction = EvictionManager(node.kubelet, node.settings, node.tasks, stats_provider, node.image_gc.collect)
        self.conditions: tuple[NodeCondition, ...] = ()
        self.images: tuple[ContainerImage, ...] = ()

    async def run(self) -> None:
        while True:
            before = (self.conditions, self.images)
            errors = []
            try:
                errors = await self._runtime_errors()
                await self._check()
            except RuntimeFailure as failure:
                errors = [str(failure)]
            except OSError as error:
                log.warning("the node's housekeeping failed: %s", error)
            unready = NodeCondition(type="Ready", status="False", reason="KubeletNotReady", message="; ".join(errors))
            self.conditions = tuple(self.eviction.pressures())
            if errors:
                self.conditions += (unready,)
            if before != (self.conditions, self.images):
                self._node.kubelet.machine_changed()
            await self._node.tasks.sleep(1 if errors else self._node.settings.housekeeping_seconds)

    async def _runtime_errors(self) -> list[str]:
        status = (await self._node.cri.call(m.StatusRequest(), m.StatusResponse)).status or m.RuntimeStatus()
        needed = (each for each in status.conditions if each.type in ("RuntimeReady", "NetworkReady"))
        return [f"{each.type} is false: {each.message or each.reason}" for each in needed if not each.status]

    async def _check(self) -> None:
        node = self._node
        await self._rotate_logs()
        await self._collect_images()
        await self.eviction.synchronize()
        self.images = await node.images.listed()
        groups = container_manager.class_limits(
            node.layout.cgroup,
            node.kubelet.active_pods(),
            node.kubelet.allocatable,
            node.settings,
            facts.process_ids()[1],
        )
        for group, limits in groups.items():
            node.cgroups.apply(group, limits)

    async def _rotate_logs(self) -> None:
        settings = self._node.settings
        largest = Quantity.parse(settings.container_log_max_size).value
        for pod in list(self._pods.values()):
            for instance in [instance for instance in pod.pleg.instances.values() if instance.is_running]:
                if logs.rotate(
                    pod.pleg.log_of(instance.name, instance.attempt), largest, settings.container_log_max_files
                ):
                    with suppress(RuntimeFailure):  # It has exited.
                        request = m.ReopenContainerLogRequest(container_id=bare_id(instance))
                        await self._node.cri.call(request, m.ReopenContainerLogResponse)

    async def _collect_images(self) -> None:
        settings = self._node.settings
        disk = self._stats_provider.levels()["imagefs.available"]
        used = disk.capacity - disk.available
        if seconds := settings.image_maximum_gc_age_seconds:
            used -= await self._node.image_gc.collect(0, timedelta(seconds=seconds))
        if used * 100 > disk.capacity * settings.image_gc_high_threshold_percent:
            await self._node.image_gc.collect(used - disk.capacity * settings.image_gc_low_threshold_percent // 100)
