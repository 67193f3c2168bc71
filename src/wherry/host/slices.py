"""Control groups as slices of systemd, for a runtime that has the `systemd` cgroup driver."""

import threading
from pathlib import Path, PurePosixPath

from wherry.host import systemd
from wherry.host.cgroups import Cgroups, Limits, cpu_weight


def slice_path(group: str) -> str:
    """Return where systemd keeps a group. `/a-1/b` is `/a_1.slice/a_1-b.slice`, since a dash nests slices."""
    words = [word.replace("-", "_") for word in PurePosixPath(group).parts[1:]]
    return "".join(f"/{'-'.join(words[: depth + 1])}.slice" for depth in range(len(words)))


def _properties(limits: Limits) -> systemd.Properties:
    return {
        "CPUWeight": cpu_weight(limits.cpu_shares),
        "CPUQuotaPerSecUSec": limits.cpu_quota * 10**6 // limits.cpu_period or systemd.INFINITY,
        "CPUQuotaPeriodUSec": limits.cpu_period,
        "MemoryAccounting": True,
        "MemoryMax": limits.memory or systemd.INFINITY,
        "TasksMax": limits.pids or systemd.INFINITY,
    }


class Slices(Cgroups):
    """Groups are read as any others are, and written through systemd, which would overwrite their files."""

    def __init__(self) -> None:
        super().__init__()
        self._applied: dict[str, Limits] = {}
        self._lock = threading.RLock()  # Pods that start side by side share their parents.

    def path_of(self, group: str) -> str:
        return slice_path(group)

    def _unit(self, group: str) -> str:
        return PurePosixPath(slice_path(group)).name

    def _exists(self, group: str) -> bool:
        return "memory" in self._homes and self._folder("memory", group).exists()

    def apply(self, group: str, limits: Limits) -> None:
        with self._lock:
            if not self._exists(group):
                parent = str(Path(group).parent)
                if parent != "/" and not self._exists(
                    parent
                ):  # One that systemd made by itself would not be transient.
                    self.apply(parent, Limits())
                systemd.start_unit(self._unit(group), _properties(limits), until=lambda: self._exists(group))
            elif limits != self._applied.get(group):
                systemd.change_unit(self._unit(group), _properties(limits))
            self._applied[group] = limits
            if limits.huge_pages:  # systemd knows nothing of this controller.
                self._hand_down_huge_pages(group)
                self._limit_huge_pages(group, limits)

    def _hand_down_huge_pages(self, group: str) -> None:
        if not self.is_unified:
            if "hugetlb" in self._homes:
                self._folder("hugetlb", group).mkdir(parents=True, exist_ok=True)
            return
        for parent in reversed(Path(group).parents):
            folder = self._folder("hugetlb", str(parent))
            if "hugetlb" in (folder / "cgroup.controllers").read_text().split():
                (folder / "cgroup.subtree_control").write_text("+hugetlb")

    def remove(self, group: str) -> None:
        self._applied.pop(group, None)
        if self._exists(group):
            systemd.stop_unit(self._unit(group), until=lambda: not self._exists(group))
        super().remove(group)  # Under version 1, the runtime also makes folders in hierarchies that are not systemd's.


def of_each_driver() -> tuple[Cgroups, Cgroups]:
    """Return both places in which a node may have its groups, for those who cannot ask its runtime."""
    return Cgroups(), Slices()
