"""Measures what a real node and its pods use."""

import asyncio
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from wherry.api.types.core import Pod
from wherry.api.values import Json, MicroTime, Time
from wherry.host import facts
from wherry.host.cgroups import Usage
from wherry.node.health.eviction import Level, PodUse
from wherry.node.pods.state import Run
from wherry.node.runtimes.cri import messages as m
from wherry.node.runtimes.cri.client import OWNER
from wherry.node.runtimes.cri.observer import bare_id
from wherry.node.runtimes.cri.pod import CriPod
from wherry.node.runtimes.cri.resources import pod_cgroup
from wherry.node.runtimes.cri.services import NodeServices

_Samples = dict[str, tuple[datetime, int, int | None]]  # When, the CPU time then, and the last rate.
_SHORTEST_INTERVAL = 1  # Seconds. A rate over less would be mostly noise.


class Meter:
    def __init__(self, node: NodeServices, pods: Mapping[str, CriPod]) -> None:
        self._node, self._pods = node, pods
        self._samples: _Samples = {}

    def levels(self) -> dict[str, Level]:
        memory, (pids, most_pids) = facts.memory(), facts.process_ids()
        found = {
            "memory.available": Level(memory["MemAvailable"], memory["MemTotal"]),
            "pid.available": Level(most_pids - pids, most_pids),
        }
        for name, path in (("nodefs", self._node.layout.kubelet), ("imagefs", self._node.image_folder)):
            disk = facts.disk(path)
            found[f"{name}.available"] = Level(disk.available, disk.capacity)
            found[f"{name}.inodesFree"] = Level(disk.inodes_free, disk.inodes)
        return found

    async def _container_stats(self) -> dict[str, m.ContainerStats]:
        own = m.ContainerStatsFilter(label_selector={OWNER: self._node.layout.name})
        reply = await self._node.cri.call(m.ListContainerStatsRequest(filter=own), m.ListContainerStatsResponse)
        return {stats.attributes.id: stats for stats in reply.stats if stats.attributes}

    def _running(self, pod: Pod) -> list[Run]:
        real = self._pods.get(pod.metadata.uid)
        return [run for run in list(real.observer.runs.values()) if run.is_running] if real else []

    async def uses(self, pods: Iterable[Pod]) -> list[PodUse]:
        stats = await self._container_stats()
        known = [(pod, self._pods[pod.metadata.uid]) for pod in pods if pod.metadata.uid in self._pods]
        return await asyncio.to_thread(lambda: [self._use(pod, real, stats) for pod, real in known])

    def _use(self, pod: Pod, real: CriPod, stats: Mapping[str, m.ContainerStats]) -> PodUse:
        layers = {run.name: stats.get(bare_id(run), m.ContainerStats()).writable_layer for run in self._running(pod)}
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
        return PodUse(pod, totals, containers, volumes)

    async def summary(self) -> Json:
        node, levels, memory = self._node, self.levels(), facts.memory()
        stats, uses = await self._container_stats(), await self.uses(node.agent.active_pods())
        now, before = node.tasks.clock.now(), self._samples
        self._samples = {}
        used = memory["MemTotal"] - memory["MemAvailable"]
        whole = self._section(
            "node", Usage(facts.cpu_nanoseconds(), memory["MemTotal"] - memory["MemFree"], used), before
        )
        whole["memory"]["availableBytes"] = memory["MemAvailable"]
        return {
            "node": {
                "nodeName": node.settings.name,
                "startTime": str(Time.of(datetime.fromtimestamp(facts.boot_time(), UTC))),
                **whole,
                "fs": _filesystem(levels, "nodefs", now),
                "runtime": {"imageFs": _filesystem(levels, "imagefs", now)},
            },
            "pods": [self._pod_summary(use, stats, before) for use in uses if self._running(use.pod)],
        }

    def _pod_summary(self, use: PodUse, stats: Mapping[str, m.ContainerStats], before: _Samples) -> Json:
        metadata, now = use.pod.metadata, str(Time.of(self._node.tasks.clock.now()))
        usage = self._node.cgroups.usage(pod_cgroup(self._node.layout.cgroup, use.pod))
        containers = [
            {
                "name": run.name,
                "startTime": str(Time.of(run.started_at)),
                **self._section(run.id, _usage(stats[bare_id(run)]), before),
                "rootfs": {"time": now, "usedBytes": use.disk_by_container.get(run.name, 0)},
            }
            for run in self._running(use.pod)
            if run.started_at and bare_id(run) in stats
        ]
        return {
            "podRef": {"name": metadata.name, "namespace": metadata.namespace, "uid": metadata.uid},
            "startTime": str(use.pod.status.start_time or now),
            "containers": containers,
            **(self._section(metadata.uid, usage, before) if usage else {}),
            "volume": [{"name": name, "time": now, "usedBytes": used} for name, used in use.disk_by_volume.items()],
            "ephemeral-storage": {"time": now, "usedBytes": use.totals["ephemeral-storage"]},
            "process_stats": {"process_count": use.totals["pids"]},
        }

    def _section(self, key: str, usage: Usage, before: _Samples) -> Json:
        """The rate of CPU use is that since the last summary, so the first has none."""
        now = self._node.tasks.clock.now()
        then, spent, rate = self._samples[key] = before.get(key, (now, usage.cpu_nanoseconds, None))
        if (seconds := (now - then).total_seconds()) >= _SHORTEST_INTERVAL:
            rate = max(int((usage.cpu_nanoseconds - spent) / seconds), 0)
            self._samples[key] = now, usage.cpu_nanoseconds, rate
        time, measured = str(MicroTime.of(now)), {} if rate is None else {"usageNanoCores": rate}
        return {
            "cpu": {"time": time, "usageCoreNanoSeconds": usage.cpu_nanoseconds, **measured},
            "memory": {"time": time, "usageBytes": usage.memory, "workingSetBytes": usage.working_set},
        }


def _value(number: m.UInt64Value | None) -> int:
    return number.value if number else 0


def _usage(stats: m.ContainerStats) -> Usage:
    cpu, memory = stats.cpu or m.CpuUsage(), stats.memory or m.MemoryUsage()
    return Usage(_value(cpu.usage_core_nano_seconds), _value(memory.usage_bytes), _value(memory.working_set_bytes))


def _filesystem(levels: Mapping[str, Level], name: str, now: datetime) -> Json:
    space, inodes = levels[f"{name}.available"], levels[f"{name}.inodesFree"]
    return {
        "time": str(Time.of(now)),
        "availableBytes": space.available,
        "capacityBytes": space.capacity,
        "usedBytes": space.capacity - space.available,
        "inodesFree": inodes.available,
        "inodes": inodes.capacity,
    }
