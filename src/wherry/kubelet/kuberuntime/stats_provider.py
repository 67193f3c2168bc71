"""Measures what a real node and its pods use, as upstream's stats provider does."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from wherry.api.pods import claim_names
from wherry.api.types.core import Pod
from wherry.api.types.objects import Key
from wherry.api.values import Json, MicroTime, Time
from wherry.host import cgroup_stats, facts
from wherry.host.cgroup_stats import CgroupReader, LinkCounters, Pressure
from wherry.host.cgroups import Usage
from wherry.kubelet.container.state import ContainerInstance
from wherry.kubelet.container_manager import pod_cgroup, pod_limit
from wherry.kubelet.cri import messages as m
from wherry.kubelet.cri.client import OWNER
from wherry.kubelet.eviction import PodUsage, SignalObservation
from wherry.kubelet.kuberuntime import cadvisor, volume_stats
from wherry.kubelet.kuberuntime.dependencies import Dependencies
from wherry.kubelet.kuberuntime.pleg import SandboxProcess, bare_id
from wherry.kubelet.kuberuntime.pod import CriPod
from wherry.kubelet.plugins.csi import VolumeUse
from wherry.kubelet.volumes.volume_manager import plugin_of
from wherry.metrics import Values, gauge

_Samples = dict[str, tuple[datetime, int, int | None]]  # When, the CPU time then, and the last rate.
_SHORTEST_INTERVAL = 1  # Seconds. A rate over less would be mostly noise.
_VOLUMES = gauge("volume_manager_total_volumes", "Volumes that are wanted, and set up.", "plugin_name", "state")
_VOLUME_FIELDS = ("capacityBytes", "availableBytes", "usedBytes", "inodes", "inodesFree", "inodesUsed")


class _KernelCounters(NamedTuple):
    pressure: dict[str, Mapping[str, Pressure]]  # By a pod's UID, a container's ID, or `node`.
    links: dict[str, Mapping[str, LinkCounters]]  # By a pod's UID.


class _Disks:
    def __init__(self, levels: Mapping[str, SignalObservation], now: datetime) -> None:
        self._levels = levels
        self.time = str(Time.of(now))

    def part(self, name: str, used: int) -> Json:
        """Describe something that takes `used` bytes of that filesystem."""
        space = self._levels[f"{name}.available"]
        inodes = self._levels[f"{name}.inodesFree"]
        return {
            "time": self.time,
            "availableBytes": space.available,
            "capacityBytes": space.capacity,
            "usedBytes": used,
            "inodesFree": inodes.available,
            "inodes": inodes.capacity,
        }

    def whole(self, name: str) -> Json:
        space = self._levels[f"{name}.available"]
        inodes = self._levels[f"{name}.inodesFree"]
        return self.part(name, space.capacity - space.available) | {"inodesUsed": inodes.capacity - inodes.available}


class StatsProvider:
    def __init__(self, node: Dependencies, pods: Mapping[str, CriPod]) -> None:
        self._node = node
        self._pods = pods
        self._samples: _Samples = {}
        self._volume_stats = volume_stats.VolumeStats(node.tasks)
        self._cadvisor = cadvisor.Cadvisor(node)
        self._scraping = asyncio.Lock()  # Many scrapes at once must not take all threads.

    def levels(self) -> dict[str, SignalObservation]:
        memory = facts.memory()
        (pids, most_pids) = facts.process_ids()
        found = {
            "memory.available": SignalObservation(memory["MemAvailable"], memory["MemTotal"]),
            "pid.available": SignalObservation(most_pids - pids, most_pids),
        }
        for name, path in (("nodefs", self._node.layout.kubelet), ("imagefs", self._node.image_folder)):
            disk = facts.disk(path)
            found[f"{name}.available"] = SignalObservation(disk.available, disk.capacity)
            found[f"{name}.inodesFree"] = SignalObservation(disk.inodes_free, disk.inodes)
        return found

    async def _container_stats(self) -> dict[str, m.ContainerStats]:
        own = m.ContainerStatsFilter(label_selector={OWNER: self._node.layout.name})
        reply = await self._node.cri.call(m.ListContainerStatsRequest(filter=own), m.ListContainerStatsResponse)
        return {stats.attributes.id: stats for stats in reply.stats if stats.attributes}

    def _running(self, pod: Pod) -> list[ContainerInstance]:
        real = self._pods.get(pod.metadata.uid)
        return [instance for instance in list(real.pleg.instances.values()) if instance.is_running] if real else []

    async def uses(self, pods: Iterable[Pod]) -> list[PodUsage]:
        stats = await self._container_stats()
        known = [(pod, self._pods[pod.metadata.uid]) for pod in pods if pod.metadata.uid in self._pods]
        return await asyncio.to_thread(lambda: [self._use(pod, real, stats) for pod, real in known])

    def _use(self, pod: Pod, real: CriPod, stats: Mapping[str, m.ContainerStats]) -> PodUsage:
        layers = {
            instance.name: stats.get(bare_id(instance), m.ContainerStats()).writable_layer
            for instance in self._running(pod)
        }
        containers = {
            name: _value(layer.used_bytes if layer else None) + facts.disk_use(real.log_folder / name)
            for name, layer in layers.items()
        }
        on_disk = (each.name for each in pod.spec.volumes if each.empty_dir and not each.empty_dir.medium)
        volumes = {name: facts.disk_use(path) for name in on_disk if (path := real.volumes.path_of(name))}
        group = pod_cgroup(self._node.layout.cgroup, pod)
        usage = self._node.cgroups.usage(group)
        totals = {
            "memory": usage.working_set if usage else 0,
            "ephemeral-storage": sum(containers.values()) + sum(volumes.values()),
            "inodes": sum(_value(layer.inodes_used) for layer in layers.values() if layer),
            "pids": len(self._node.cgroups.processes(group)),
        }
        return PodUsage(pod, totals, containers, volumes)

    def _active(self) -> list[tuple[Pod, CriPod]]:
        pods = self._node.kubelet.active_pods()
        return [(pod, real) for pod in pods if (real := self._pods.get(pod.metadata.uid))]

    async def cadvisor(self) -> list[str]:
        async with self._scraping:
            found = ((pod, self._running(pod), _sandbox_process(real)) for pod, real in self._active())
            pods = [cadvisor.RunningPod(*each) for each in found if each[1] or each[2]]
            return await asyncio.to_thread(self._cadvisor.page, pods, self._node.tasks.clock.now().timestamp())

    async def _claim_uses(self) -> dict[Key, VolumeUse]:
        measures = {
            (pod.metadata.namespace, claim): partial(real.volumes.measure, volume)
            for pod, real in self._active()
            for volume, claim in _claims(pod).items()
            if real.volumes.has(volume)
        }
        return await self._volume_stats.of(measures)

    async def volume_metrics(self) -> list[str]:
        counts: Counter[Values] = Counter()
        for pod, real in self._active():
            for volume in pod.spec.volumes:
                plugin = plugin_of(volume)
                counts[plugin, "desired_state_of_world"] += 1
                counts[plugin, "actual_state_of_world"] += real.volumes.has(volume.name)
        return [*_VOLUMES.lines(counts), *volume_stats.lines(await self._claim_uses())]

    async def summary(self) -> Json:
        node = self._node
        levels = self.levels()
        memory = facts.memory()
        stats = await self._container_stats()
        uses = await self.uses(node.kubelet.active_pods())
        claims = await self._claim_uses()
        kernel = await asyncio.to_thread(self._kernel_counters, self._active())
        now = node.tasks.clock.now()
        before = self._samples
        self._samples = {}
        total = memory["MemTotal"]
        pids = levels["pid.available"]
        disks = _Disks(levels, now)
        used = total - memory["MemFree"]
        working_set = total - memory["MemAvailable"]
        usage = Usage(facts.cpu_nanoseconds(), used, working_set, memory["AnonPages"], *facts.page_faults())
        return {
            "node": {
                "nodeName": node.settings.name,
                "startTime": str(Time.of(datetime.fromtimestamp(facts.boot_time(), UTC))),
                **self._section("node", usage, before, total, kernel.pressure.get("node", {})),
                "fs": disks.whole("nodefs"),
                "runtime": {"imageFs": disks.whole("imagefs")},
                "rlimit": {"time": disks.time, "maxpid": pids.capacity, "curproc": pids.capacity - pids.available},
            },
            "pods": [
                self._pod_summary(use, stats, disks, before, claims, kernel) for use in uses if self._running(use.pod)
            ],
        }

    def _kernel_counters(self, pods: Iterable[tuple[Pod, CriPod]]) -> _KernelCounters:
        node, found = self._node, _KernelCounters({}, {})
        reader, has_psi = CgroupReader(node.cgroups), node.level.has("KubeletPSI")
        if has_psi:
            found.pressure["node"] = cgroup_stats.machine_pressure()
        for pod, real in pods:
            if (sandbox := _sandbox_process(real)) and not pod.spec.host_network:
                found.links[pod.metadata.uid] = cgroup_stats.links_of(sandbox.pid)
            if has_psi:
                path = node.cgroups.path_of(pod_cgroup(node.layout.cgroup, pod))
                found.pressure[pod.metadata.uid] = reader.pressure(path)
                children = reader.children(path)
                for instance in self._running(pod):
                    if group := cadvisor.group_of(bare_id(instance), children):
                        found.pressure[instance.id] = reader.pressure(group)
        return found

    def _pod_summary(
        self,
        use: PodUsage,
        stats: Mapping[str, m.ContainerStats],
        disks: _Disks,
        before: _Samples,
        claims: Mapping[Key, VolumeUse],
        kernel: _KernelCounters,
    ) -> Json:
        metadata = use.pod.metadata
        limit, pressure = pod_limit(use.pod, "memory").value, kernel.pressure.get(metadata.uid, {})
        volumes = [{"name": name, **disks.part("nodefs", used)} for name, used in use.disk_by_volume.items()]
        for name, claim in _claims(use.pod).items():
            if measured := claims.get((metadata.namespace, claim)):
                reference = {"name": claim, "namespace": metadata.namespace}
                sizes = dict(zip(_VOLUME_FIELDS, measured, strict=True))
                volumes.append({"name": name, "time": disks.time, **sizes, "pvcRef": reference})
        usage = self._node.cgroups.usage(pod_cgroup(self._node.layout.cgroup, use.pod))
        containers = [
            {
                "name": instance.name,
                "startTime": str(Time.of(instance.started_at)),
                **self._container_section(instance, stats[bare_id(instance)], before, kernel),
                "rootfs": disks.part("imagefs", use.disk_by_container.get(instance.name, 0)),
            }
            for instance in self._running(use.pod)
            if instance.started_at and bare_id(instance) in stats
        ]
        return {
            "podRef": {"name": metadata.name, "namespace": metadata.namespace, "uid": metadata.uid},
            "startTime": str(use.pod.status.start_time or disks.time),
            "containers": containers,
            **(self._section(metadata.uid, usage, before, limit, pressure) if usage else {}),
            **_network(kernel.links.get(metadata.uid, {}), disks.time),
            "volume": volumes,
            "ephemeral-storage": disks.part("nodefs", use.totals["ephemeral-storage"]),
            "process_stats": {"process_count": use.totals["pids"]},
        }

    def _container_section(
        self, instance: ContainerInstance, stats: m.ContainerStats, before: _Samples, kernel: _KernelCounters
    ) -> Json:
        if not self._node.cgroups.are_usable:  # The runtime reports the cgroup that the container shares with others.
            return {}
        pressure = kernel.pressure.get(instance.id, {})
        return self._section(instance.id, _usage(stats), before, _memory_limit(instance), pressure)

    def _section(
        self, key: str, usage: Usage, before: _Samples, memory_limit: int, pressure: Mapping[str, Pressure]
    ) -> Json:
        """Describe the use of CPU and memory, and the pressure on them and on I/O.

        The rate of CPU use is that since the last summary, so the first has none.
        """
        now = self._node.tasks.clock.now()
        then, spent, rate = self._samples[key] = before.get(key, (now, usage.cpu_nanoseconds, None))
        if (seconds := (now - then).total_seconds()) >= _SHORTEST_INTERVAL:
            rate = max(int((usage.cpu_nanoseconds - spent) / seconds), 0)
            self._samples[key] = now, usage.cpu_nanoseconds, rate
        time = str(MicroTime.of(now))
        measured = {} if rate is None else {"usageNanoCores": rate}
        section: Json = {
            "cpu": {"time": time, "usageCoreNanoSeconds": usage.cpu_nanoseconds, **measured},
            "memory": {
                "time": time,
                "usageBytes": usage.memory,
                "workingSetBytes": usage.working_set,
                "rssBytes": usage.anonymous,
                "pageFaults": usage.page_faults,
                "majorPageFaults": usage.major_page_faults,
                **({"availableBytes": max(memory_limit - usage.working_set, 0)} if memory_limit else {}),
            },
        }
        for resource, (some, full) in pressure.items():
            section.setdefault(resource, {"time": time})["psi"] = {"full": full._asdict(), "some": some._asdict()}
        return section


def _sandbox_process(real: CriPod) -> SandboxProcess | None:
    sandbox = real.pleg.sandbox
    return real.pleg.sandbox_process if sandbox and sandbox.is_ready else None


def _claims(pod: Pod) -> dict[str, str]:
    """Return the names of a pod's claims, by the names of their volumes."""
    volumes = [each.name for each in pod.spec.volumes if each.persistent_volume_claim or each.ephemeral]
    return dict(zip(volumes, claim_names(pod), strict=True))


def _network(links: Mapping[str, LinkCounters], time: str) -> Json:
    interfaces = [
        {
            "name": name,
            "rxBytes": each.received_bytes,
            "rxErrors": each.receive_errors,
            "txBytes": each.sent_bytes,
            "txErrors": each.send_errors,
        }
        for name, each in links.items()
    ]
    usual = next((each for each in interfaces if each["name"] == "eth0"), {"name": ""})
    return {"network": {"time": time, **usual, "interfaces": interfaces}} if interfaces else {}


def _value(number: m.UInt64Value | None) -> int:
    return number.value if number else 0


def _usage(stats: m.ContainerStats) -> Usage:
    cpu = stats.cpu or m.CpuUsage()
    memory = stats.memory or m.MemoryUsage()
    sizes = memory.usage_bytes, memory.working_set_bytes, memory.rss_bytes
    return Usage(*map(_value, (cpu.usage_core_nano_seconds, *sizes, memory.page_faults, memory.major_page_faults)))


def _memory_limit(instance: ContainerInstance) -> int:
    return limit.value if (limit := instance.resources.limits.get("memory")) else 0
