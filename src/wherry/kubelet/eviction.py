"""Decides when a node is short of something, and which pod must go for it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from wherry.api.quantity import Quantity
from wherry.api.types.core import Pod
from wherry.frozen import Frozen, field
from wherry.kubelet.admission import is_critical
from wherry.kubelet.container.state import PodFailure
from wherry.placement.resources import requests


class EvictionSignal(NamedTuple):
    condition: str
    resource: str


# In the order in which they are relieved.
SIGNALS = {
    "memory.available": EvictionSignal("MemoryPressure", "memory"),
    "nodefs.available": EvictionSignal("DiskPressure", "ephemeral-storage"),
    "nodefs.inodesFree": EvictionSignal("DiskPressure", "inodes"),
    "imagefs.available": EvictionSignal("DiskPressure", "ephemeral-storage"),
    "imagefs.inodesFree": EvictionSignal("DiskPressure", "inodes"),
    "pid.available": EvictionSignal("PIDPressure", "pids"),
}


class SignalObservation(NamedTuple):
    available: int
    capacity: int


class Threshold(NamedTuple):
    amount: int = 0
    share: float = 0

    def of(self, level: SignalObservation) -> int:
        return self.amount or int(self.share * level.capacity)


class PodUsage(Frozen):
    pod: Pod
    totals: Mapping[str, int]  # By resource.
    disk_by_container: Mapping[str, int] = field(default_factory=dict)
    disk_by_volume: Mapping[str, int] = field(default_factory=dict)


def parse_thresholds(stated: Mapping[str, str]) -> dict[str, Threshold]:
    """Parse a setting such as `evictionHard`, or raise ValueError. As upstream, 100% turns a threshold off."""
    if unknown := stated.keys() - SIGNALS.keys():
        raise ValueError(f"{min(unknown)} is not one of {', '.join(SIGNALS)}")
    return {
        signal: Threshold(share=float(text[:-1]) / 100) if text.endswith("%") else Threshold(Quantity.parse(text).value)
        for signal in SIGNALS
        if (text := stated.get(signal)) and text != "100%"
    }


def crossed(
    thresholds: Mapping[str, Threshold], levels: Mapping[str, SignalObservation], margins: Mapping[str, Threshold]
) -> list[str]:
    """Return the signals that are below their thresholds, each raised by its margin if it has one."""
    return [
        signal
        for signal, threshold in thresholds.items()
        if levels[signal].available < threshold.of(levels[signal]) + margins.get(signal, Threshold()).of(levels[signal])
    ]


def pod_to_evict(resource: str, uses: Iterable[PodUsage]) -> Pod | None:
    """Choose the pod to evict.

    Those that use more than they asked for go first, then the lowest priority, then the greatest excess.
    """

    def rank(use: PodUsage) -> tuple[bool, int, int]:
        excess = use.totals.get(resource, 0) - requests(use.pod).get(resource, 0) // 1000
        return excess <= 0 and resource not in ("inodes", "pids"), use.pod.spec.priority or 0, -excess

    chosen = min((use for use in uses if not is_critical(use.pod)), key=rank, default=None)
    return chosen.pod if chosen else None


def shortage_failure(
    signal: str, threshold: Threshold, level: SignalObservation, grace_seconds: int | None
) -> PodFailure:
    amounts = f"Threshold quantity: {threshold.of(level)}, available: {level.available}."
    message = f"The node was low on resource: {SIGNALS[signal].resource}. {amounts}"
    return PodFailure("Evicted", message, is_disruption=True, grace_seconds=grace_seconds)


def excesses(use: PodUsage) -> Iterator[PodFailure]:
    """Yield a failure for each of its own limits on local storage that the pod has passed."""
    spec = use.pod.spec
    for volume in spec.volumes:
        limit = volume.empty_dir.size_limit if volume.empty_dir else None
        if limit and use.disk_by_volume.get(volume.name, 0) > limit.value:
            yield PodFailure("Evicted", f'Usage of EmptyDir volume "{volume.name}" exceeds the limit "{limit}".')
    limits = {each.name: each.resources.limits.get("ephemeral-storage", Quantity()) for each in spec.containers}
    for name, limit in limits.items():
        if limit and use.disk_by_container.get(name, 0) > limit.value:
            yield PodFailure("Evicted", f'Container {name} exceeded its local ephemeral storage limit "{limit}".')
    total = sum(limits.values(), Quantity())
    if total and use.totals.get("ephemeral-storage", 0) > total.value:
        yield PodFailure("Evicted", f"Pod ephemeral local storage usage exceeds the total limit of containers {total}.")


def has_storage_limit(pod: Pod) -> bool:
    return any(volume.empty_dir and volume.empty_dir.size_limit for volume in pod.spec.volumes) or any(
        "ephemeral-storage" in container.resources.limits for container in pod.spec.containers
    )
