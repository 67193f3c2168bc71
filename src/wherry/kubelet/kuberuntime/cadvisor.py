"""Writes `/metrics/cadvisor`: what the machine, each pod and each container use, under cAdvisor's names."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from wherry.api.types.core import Pod
from wherry.frozen import Frozen, field
from wherry.host import cgroup_stats, facts
from wherry.host.cgroup_stats import CgroupReader, DiskIo, GroupStats, LinkCounters, Pressure
from wherry.host.cgroups import Limits
from wherry.kubelet import container_manager
from wherry.kubelet.container.state import ContainerInstance, containers_of
from wherry.kubelet.kuberuntime.dependencies import Dependencies
from wherry.kubelet.kuberuntime.pleg import SandboxProcess, bare_id
from wherry.metrics import Metric, counter, gauge, spelled

_LABELS = ("container", "id", "image", "name", "namespace", "pod")
_BILLION = 10**9


class RunningPod(NamedTuple):
    pod: Pod
    instances: Sequence[ContainerInstance]
    sandbox: SandboxProcess | None


class _Group(NamedTuple):
    """The cgroup of a pod or a container. A sandbox has no limits, and is there for the network of its `pid`."""

    labels: str
    path: str
    limits: Limits | None = None
    started: float = 0
    pid: int = 0


class _Subject(Frozen):
    labels: str
    stats: GroupStats | None = None
    limits: Limits | None = None
    started: float = 0
    pressure: Mapping[str, Pressure] = field(default_factory=dict)
    links: Mapping[str, LinkCounters] = field(default_factory=dict)


_CPU = counter("container_cpu_usage_seconds_total", "CPU time.")
_STARTED = gauge("container_start_time_seconds", "When it started.")
_LAST_SEEN = gauge("container_last_seen", "When it was last measured.")
_FAULTS = counter("container_memory_failures_total", "Page faults.")
_OF_GROUPS: Mapping[Metric, Callable[[GroupStats], float]] = {
    gauge("container_memory_usage_bytes", "All memory, with the cache."): lambda each: each.memory,
    gauge("container_memory_working_set_bytes", "Memory without idle cache."): lambda each: each.working_set,
    gauge("container_memory_rss", "Anonymous memory, in bytes."): lambda each: each.anonymous,
    gauge("container_memory_cache", "Page cache, in bytes."): lambda each: each.cache,
    gauge("container_memory_mapped_file", "Mapped files, in bytes."): lambda each: each.mapped,
    gauge("container_memory_swap", "Swap, in bytes."): lambda each: each.swap,
    counter("container_oom_events_total", "Processes killed for lack of memory."): lambda each: each.oom_kills,
    gauge("container_threads", "Threads."): lambda each: each.threads,
}
_OF_QUOTAS: Mapping[Metric, Callable[[GroupStats], float]] = {
    counter("container_cpu_cfs_periods_total", "Periods of the CPU quota."): lambda each: each.periods,
    counter("container_cpu_cfs_throttled_periods_total", "Periods throttled."): lambda each: each.throttled_periods,
    counter("container_cpu_cfs_throttled_seconds_total", "Time throttled."): (
        lambda each: each.throttled_nanoseconds / _BILLION
    ),
}
_OF_LIMITS: Mapping[Metric, Callable[[Limits], float | None]] = {
    gauge("container_spec_cpu_shares", "The weight of its CPU request."): lambda each: each.cpu_shares,
    gauge("container_spec_cpu_period", "The period of the CPU quota, in microseconds."): lambda each: each.cpu_period,
    gauge("container_spec_cpu_quota", "The CPU quota, in microseconds."): lambda each: each.cpu_quota or None,
    gauge("container_spec_memory_limit_bytes", "The memory limit, or 0."): lambda each: each.memory,
}
# These two are in the order of the fields of `DiskIo` and `LinkCounters`.
_OF_DISKS = (
    counter("container_fs_reads_total", "Reads from a disk."),
    counter("container_fs_writes_total", "Writes to a disk."),
    counter("container_fs_reads_bytes_total", "Bytes read from a disk."),
    counter("container_fs_writes_bytes_total", "Bytes written to a disk."),
)
_OF_LINKS = tuple(
    counter(f"container_network_{way}_{what}_total", f"The {what.replace('_', ' ')} that a link counts to {way}.")
    for way in ("receive", "transmit")
    for what in ("bytes", "packets", "errors", "packets_dropped")
)
_OF_PRESSURE = {
    (resource, index): counter(
        f"container_pressure_{resource}_{word}_seconds_total", f"Time for which {who} tasks waited for {resource}."
    )
    for resource in cgroup_stats.RESOURCES
    for index, (word, who) in enumerate((("waiting", "some"), ("stalled", "all")))
}
_CORES = gauge("machine_cpu_cores", "Logical processors.")
_MEMORY = gauge("machine_memory_bytes", "Memory of the machine.")


class Cadvisor:
    """Remembers the groups of each pod, as working them out costs as much as reading them."""

    def __init__(self, node: Dependencies) -> None:
        self._node = node
        self._known: dict[str, tuple[RunningPod, list[_Group]]] = {}  # By UID.

    def page(self, pods: Sequence[RunningPod], now: float) -> list[str]:
        """Measure everything, and return the lines. It blocks."""
        node, earlier, self._known = self._node, self._known, {}
        reader, memory, has_psi = CgroupReader(node.cgroups), facts.memory(), node.level.has("KubeletPSI")
        subjects = [_machine(node, memory)]
        for running in pods:
            known = earlier.get(uid := running.pod.metadata.uid)
            groups = (
                known[1] if known and known[0] == running else [*_groups(node, reader, running, memory["MemTotal"])]
            )
            self._known[uid] = running, groups
            for labels, path, limits, started, pid in groups:
                if not limits:
                    subjects.append(_Subject(labels, links=cgroup_stats.links_of(pid)))
                elif stats := reader.stats(path):
                    subjects.append(_Subject(labels, stats, limits, started, reader.pressure(path) if has_psi else {}))
        lines = [_CORES.line(os.cpu_count() or 1), _MEMORY.line(memory["MemTotal"])]
        for metric, samples in _families(subjects, int(now)):
            if samples:
                name = metric.name
                lines.append(metric.heading)
                lines += [f"{name}{{{labels}}} {value}\n" for labels, value in samples]
        return lines


def group_of(container_id: str, groups: Sequence[str]) -> str:
    """Find a container's cgroup among those of its pod. Each runtime and driver words the name in its own way."""
    return next((group for group in groups if container_id in group and "conmon" not in group), "")


def _machine(node: Dependencies, memory: Mapping[str, int]) -> _Subject:
    faults, major_faults = facts.page_faults()
    stats = GroupStats(
        cpu_nanoseconds=facts.cpu_nanoseconds(),
        memory=memory["MemTotal"] - memory["MemFree"],
        working_set=memory["MemTotal"] - memory["MemAvailable"],
        anonymous=memory["AnonPages"],
        cache=memory["Cached"],
        mapped=memory["Mapped"],
        swap=memory["SwapTotal"] - memory["SwapFree"],
        page_faults=faults,
        major_page_faults=major_faults,
        threads=facts.process_ids()[0],
        disks={},
    )
    links = {name: each for name, each in cgroup_stats.links_of(os.getpid()).items() if not name.startswith("veth")}
    pressure = cgroup_stats.machine_pressure() if node.level.has("KubeletPSI") else {}
    return _Subject(spelled(_LABELS, ("", "/", "", "", "", "")), stats, None, facts.boot_time(), pressure, links)


def _groups(node: Dependencies, reader: CgroupReader, running: RunningPod, node_memory: int) -> Iterator[_Group]:
    pod, instances, sandbox = running
    path = node.cgroups.path_of(container_manager.pod_cgroup(node.layout.cgroup, pod))
    children = reader.children(path)

    start = pod.status.start_time
    labels = spelled(_LABELS, ("", path, "", "", *pod.key))
    yield _Group(labels, path, container_manager.pod_limits(pod, node.settings), start.timestamp() if start else 0)
    specs = {container.name: container for container in containers_of(pod)}
    for instance in instances:
        key = bare_id(instance)
        if (group := group_of(key, children)) and instance.started_at and instance.name in specs:
            spec = specs[instance.name].replace(resources=instance.resources)
            given = container_manager.container_resources(pod, spec, node.settings, node_memory)
            limits = Limits(
                cpu_shares=given.cpu_shares,
                cpu_quota=given.cpu_quota,
                cpu_period=given.cpu_period,
                memory=given.memory_limit_in_bytes,
            )
            labels = spelled(_LABELS, (instance.name, group, instance.image, key, *pod.key))
            yield _Group(labels, group, limits, instance.started_at.timestamp())
    if sandbox and not pod.spec.host_network:
        labels = spelled(_LABELS, ("", group_of(sandbox.id, children), sandbox.image, sandbox.id, *pod.key))
        yield _Group(labels, "", pid=sandbox.pid)


def _families(subjects: Sequence[_Subject], now: int) -> Iterator[tuple[Metric, list[tuple[str, float]]]]:
    groups = [(each.labels, each.stats) for each in subjects if each.stats]
    limited = [(each.labels, each.stats, each.limits) for each in subjects if each.stats and each.limits]
    yield _CPU, [(f'{labels},cpu="total"', stats.cpu_nanoseconds / _BILLION) for labels, stats in groups]
    for metric, read in _OF_GROUPS.items():
        yield metric, [(labels, read(stats)) for labels, stats in groups]
    for metric, read in _OF_QUOTAS.items():
        yield metric, [(labels, read(stats)) for labels, stats, limits in limited if limits.cpu_quota]
    for metric, read_limit in _OF_LIMITS.items():
        yield metric, [(labels, value) for labels, _, limits in limited if (value := read_limit(limits)) is not None]
    faults = [
        (f'{labels},failure_type="{kind}",scope="hierarchy"', count)
        for labels, stats in groups
        for kind, count in (("pgfault", stats.page_faults), ("pgmajfault", stats.major_page_faults))
    ]
    yield _FAULTS, list(faults)
    yield _STARTED, [(each.labels, int(each.started)) for each in subjects if each.stats]
    yield _LAST_SEEN, [(labels, now) for labels, _ in groups]
    yield from _by_device(_OF_DISKS, "device", [(labels, stats.disks) for labels, stats in groups])
    yield from _by_device(_OF_LINKS, "interface", [(each.labels, each.links) for each in subjects])
    for (resource, index), metric in _OF_PRESSURE.items():
        stalls = [(each.labels, each.pressure[resource][index]) for each in subjects if resource in each.pressure]
        yield metric, [(labels, stall.total / 10**6) for labels, stall in stalls]


def _by_device(
    metrics: Sequence[Metric], label: str, owners: Sequence[tuple[str, Mapping[str, DiskIo | LinkCounters]]]
) -> Iterator[tuple[Metric, list[tuple[str, float]]]]:
    devices = [(f"{labels},{spelled([label], [name])}", each) for labels, own in owners for name, each in own.items()]
    for index, metric in enumerate(metrics):
        yield metric, [(labels, counters[index]) for labels, counters in devices]
