"""Turns requests and limits into the numbers of cgroups, as upstream's container manager (`cm`) does."""

from collections.abc import Mapping, Sequence

from wherry.api.quantity import Quantity
from wherry.api.types.core import Pod
from wherry.frozen import replace
from wherry.host.cgroups import Limits
from wherry.kubelet.container.state import AnyContainer
from wherry.kubelet.cri import messages as m
from wherry.kubelet.settings import NodeSettings
from wherry.placement.resources import limits, requests

_NONE = Quantity()
_SUBGROUPS = {"Burstable": "/burstable", "BestEffort": "/besteffort"}


def pod_cgroup(root: str, pod: Pod) -> str:
    return f"{root}{_SUBGROUPS.get(pod.status.qos_class, '')}/pod{pod.metadata.uid}"


def pod_cgroups(root: str, uid: str) -> list[str]:
    """Return where the cgroup of a pod would be, for each QoS class."""
    return [f"{root}{subgroup}/pod{uid}" for subgroup in ("", *_SUBGROUPS.values())]


def _shares(milli_cpu: int) -> int:
    return min(max(milli_cpu * 1024 // 1000, 2), 262144)


def _quota(milli_cpu: int, settings: NodeSettings) -> int:
    return max(milli_cpu * settings.cpu_cfs_period // 1000, 1000) if milli_cpu and settings.cpu_cfs_quota else 0


def _own_limit(pod: Pod, name: str) -> Quantity:
    return pod.spec.resources.limits.get(name, _NONE) if pod.spec.resources else _NONE


def pod_limit(pod: Pod, name: str) -> Quantity:
    """Return the pod's limit, which is zero unless the pod or every one of its containers has one."""
    containers = (*pod.spec.init_containers, *pod.spec.containers)
    is_bounded = _own_limit(pod, name) or all(each.resources.limits.get(name) for each in containers)
    return Quantity.of_milli(limits(pod)[name]) if is_bounded else _NONE


def _page_sizes(allocatable: Mapping[str, Quantity]) -> dict[str, str]:
    """Return the huge pages that a node has, by resource, as the kernel spells their sizes: `2MB`, for one."""
    names = sorted(name for name, amount in allocatable.items() if name.startswith("hugepages-") and amount)
    sizes = {name: Quantity.of(Quantity.parse(name.partition("-")[2]).value, "binary") for name in names}
    return {name: str(size).upper().replace("I", "B") for name, size in sizes.items()}


def pod_huge_pages(pod: Pod, allocatable: Mapping[str, Quantity]) -> tuple[tuple[str, int], ...]:
    """Return what all of a pod's containers together may have of each size of huge page."""
    return tuple((size, limits(pod).get(name, 0) // 1000) for name, size in _page_sizes(allocatable).items())


def pod_limits(pod: Pod, settings: NodeSettings) -> Limits:
    return Limits(
        cpu_shares=_shares(requests(pod).get("cpu", 0)),
        cpu_quota=_quota(pod_limit(pod, "cpu").milli, settings),
        cpu_period=settings.cpu_cfs_period,
        memory=pod_limit(pod, "memory").value,
        pids=max(settings.pod_pids_limit, 0),
    )


def limits_in_transition(pod: Pod, as_running: Pod, settings: NodeSettings) -> Limits:
    """Return limits that fit both what the pod asks for and what its running containers have so far."""

    def looser(one: int, other: int) -> int:
        return one and other and max(one, other)

    asked = pod_limits(pod, settings)
    had = pod_limits(as_running, settings)
    return replace(asked, cpu_quota=looser(asked.cpu_quota, had.cpu_quota), memory=looser(asked.memory, had.memory))


def class_limits(
    root: str, pods: Sequence[Pod], allocatable: Mapping[str, Quantity], settings: NodeSettings, most_pids: int = 0
) -> dict[str, Limits]:
    """Return the limits of the cgroup of all pods, and of the lower QoS classes.

    `qos_reserved` keeps those classes from the memory of higher ones.
    """

    def requested(qos_class: str, name: str) -> int:
        return sum(requests(pod).get(name, 0) for pod in pods if pod.status.qos_class == qos_class)

    memory = allocatable["memory"].value
    percent = int(settings.qos_reserved.get("memory", "0").rstrip("%"))
    burstable = memory - requested("Guaranteed", "memory") * percent // 100_000 if percent else 0
    best_effort = burstable - requested("Burstable", "memory") * percent // 100_000 if percent else 0
    reservations = (settings.kube_reserved, settings.system_reserved)
    reserved_pids = sum(Quantity.parse(each.get("pid", "0")).value for each in reservations)
    pids = max(most_pids - reserved_pids, 1) if reserved_pids else 0
    huge_pages = tuple((size, allocatable[name].value) for name, size in _page_sizes(allocatable).items())
    return {
        root: Limits(cpu_shares=_shares(allocatable["cpu"].milli), memory=memory, pids=pids, huge_pages=huge_pages),
        f"{root}/burstable": Limits(cpu_shares=_shares(requested("Burstable", "cpu")), memory=burstable),
        f"{root}/besteffort": Limits(memory=best_effort),
    }


def container_resources(
    pod: Pod, container: AnyContainer, settings: NodeSettings, node_memory: int
) -> m.LinuxContainerResources:
    wanted = container.resources
    cpu, memory = (wanted.limits.get(name) or _own_limit(pod, name) for name in ("cpu", "memory"))
    return m.LinuxContainerResources(
        cpu_period=settings.cpu_cfs_period,
        cpu_quota=_quota(cpu.milli, settings),
        cpu_shares=_shares(wanted.requests.get("cpu", cpu).milli),
        memory_limit_in_bytes=memory.value,
        memory_swap_limit_in_bytes=memory.value,  # Memory and swap together: so no swap.
        oom_score_adj=_oom_score(pod, wanted.requests.get("memory", _NONE).value, node_memory),
    )


def huge_page_limits(
    pod: Pod, container: AnyContainer, allocatable: Mapping[str, Quantity]
) -> tuple[m.HugepageLimit, ...]:
    """Return a limit for each size of huge page that the node has. A container that asks for none gets none."""
    return tuple(
        m.HugepageLimit(page_size=size, limit=(container.resources.limits.get(name) or _own_limit(pod, name)).value)
        for name, size in _page_sizes(allocatable).items()
    )


def _oom_score(pod: Pod, requested: int, node_memory: int) -> int:
    """Return a container's OOM score adjustment. The kernel kills the highest first."""
    if pod.status.qos_class == "Guaranteed" or pod.spec.priority_class_name == "system-node-critical":
        return -997
    if pod.status.qos_class == "Burstable":
        return min(max(1000 - 1000 * requested // node_memory, 3), 999)
    return 1000
