"""Control groups, alike under version 1, version 2 and the hybrid layout."""

import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from wherry.frozen import Frozen
from wherry.host.mounts import mounts_under
from wherry.host.profile import HostProfile

CPU_PERIOD = 100_000  # Microseconds.
_CONTROLLERS = ("cpu", "cpuacct", "memory", "pids", "hugetlb")


class Limits(Frozen, kw_only=True):
    """The limits of a cgroup. Zero is no limit."""

    cpu_shares: int = 2
    cpu_quota: int = 0
    cpu_period: int = CPU_PERIOD
    memory: int = 0
    pids: int = 0
    # Bytes by the size of a page, as in `2MB`. Here zero allows none, and a size that is left out keeps its limit.
    huge_pages: tuple[tuple[str, int], ...] = ()


class Usage(Frozen):
    cpu_nanoseconds: int
    memory: int
    working_set: int
    anonymous: int
    page_faults: int
    major_page_faults: int


def cpu_weight(shares: int) -> int:
    return 1 + (shares - 2) * 9999 // 262142


class Cgroups:
    """The machine's cgroups. A group is named by its path from the root, such as `/wherry/burstable`.

    Where the host's profile allows none, every group is empty and limits are not set.
    """

    def __init__(self, root: Path = Path("/sys/fs/cgroup")) -> None:
        self.are_usable = HostProfile.current().has_cgroups
        self.is_unified = self.are_usable and (root / "cgroup.controllers").exists()
        mounts = [mount for mount in mounts_under(root) if self.are_usable and mount.type in ("cgroup", "cgroup2")]
        self._hierarchies = [root] if self.is_unified else [mount.path for mount in mounts]
        self._homes = {name: mount.path for mount in mounts for name in _CONTROLLERS if name in mount.options}
        if self.is_unified:
            self._homes = dict.fromkeys(_CONTROLLERS, root)
        # For reading, also the hierarchies in which only the runtime makes groups.
        self.homes = self._homes | ({"unified": root} if self.is_unified else {})
        for mount in () if self.is_unified else mounts:
            if mount.type == "cgroup2" or "blkio" in mount.options:
                self.homes["unified" if mount.type == "cgroup2" else "blkio"] = mount.path

    def lacking(self) -> list[str]:
        """Return the controllers that are needed and cannot be used."""
        offered = (self._homes["cpu"] / "cgroup.controllers").read_text().split() if self.is_unified else self._homes
        return [name for name in ("cpu", "memory") if name not in offered or not os.access(self._homes[name], os.W_OK)]

    def is_root_occupied(self) -> bool:
        """Tell whether the root has processes that keep it from delegating.

        In a container the root is a group like any other, which hands no controller down while it has processes.
        """
        if not self.is_unified or not (self._homes["memory"] / "cgroup.type").exists():
            return False
        return bool((self._homes["memory"] / "cgroup.procs").read_text())

    def path_of(self, group: str) -> str:
        """Return a group's path as the kernel and the runtime know it."""
        return group

    def _folder(self, controller: str, group: str) -> Path:
        return self._homes[controller] / self.path_of(group).lstrip("/")

    def apply(self, group: str, limits: Limits) -> None:
        """Set a group's limits, and make the group if need be."""
        if not self.are_usable:
            return
        for controller in self._homes:
            self._folder(controller, group).mkdir(parents=True, exist_ok=True)
        if self.is_unified:
            self._delegate(group)
        for name, value in self._files(limits).items():
            controller = name.partition(".")[0]
            if controller != "pids" or limits.pids:
                (self._folder(controller, group) / name).write_text(str(value))
        self._limit_huge_pages(group, limits)

    def _limit_huge_pages(self, group: str, limits: Limits) -> None:
        """Limit the pages that a group reserves and uses, if it has the controller for that."""
        ending = "max" if self.is_unified else "limit_in_bytes"
        for size, amount in limits.huge_pages if "hugetlb" in self._homes else ():
            for name in (f"hugetlb.{size}.{ending}", f"hugetlb.{size}.rsvd.{ending}"):
                if (file := self._folder("hugetlb", group) / name).exists():
                    file.write_text(str(amount))

    def _delegate(self, group: str) -> None:
        for parent in reversed(Path(group).parents):
            folder = self._folder("cpu", str(parent))
            offered = (folder / "cgroup.controllers").read_text().split()
            (folder / "cgroup.subtree_control").write_text(" ".join(f"+{c}" for c in _CONTROLLERS if c in offered))

    def _files(self, limits: Limits) -> Mapping[str, object]:
        if self.is_unified:
            return {
                "cpu.weight": cpu_weight(limits.cpu_shares),
                "cpu.max": f"{limits.cpu_quota or 'max'} {limits.cpu_period}",
                "memory.max": limits.memory or "max",
                "pids.max": limits.pids,
            }
        # The kernel can refuse a period while the old quota stands, so lifting a quota must not begin with one.
        period = {"cpu.cfs_period_us": limits.cpu_period} if limits.cpu_quota else {}
        return {
            "cpu.shares": limits.cpu_shares,
            **period,
            "cpu.cfs_quota_us": limits.cpu_quota or -1,
            "memory.limit_in_bytes": limits.memory or -1,
            "pids.max": limits.pids,
        }

    def usage(self, group: str) -> Usage | None:
        try:
            memory = self._folder("memory", group)
            counters = _counters(memory / "memory.stat")
            if self.is_unified:
                cpu = _counters(memory / "cpu.stat")["usage_usec"] * 1000
                used = int((memory / "memory.current").read_text())
                reclaimable = counters["inactive_file"]
                others = "anon", "pgfault", "pgmajfault"
            else:
                cpu = int((self._folder("cpuacct", group) / "cpuacct.usage").read_text())
                used = int((memory / "memory.usage_in_bytes").read_text())
                reclaimable = counters["total_inactive_file"]
                others = "total_rss", "total_pgfault", "total_pgmajfault"
        except (OSError, KeyError):
            return None
        return Usage(cpu, used, max(used - reclaimable, 0), *(counters.get(name, 0) for name in others))

    def _subtree(self, group: str) -> Iterator[Path]:
        """Yield a group's folders in every hierarchy, children before their parents."""
        for hierarchy in self._hierarchies:
            top = hierarchy / self.path_of(group).lstrip("/")
            yield from (Path(folder) for folder, _, _ in os.walk(top, topdown=False))

    def processes(self, group: str) -> set[int]:
        found: set[int] = set()
        for folder in self._subtree(group):
            with suppress(OSError):
                found.update(map(int, (folder / "cgroup.procs").read_text().split()))
        return found - {0}  # That stands for any process in another PID namespace.

    def kill(self, group: str) -> set[int]:
        """Kill a group's processes, and return them. They take a moment to go."""
        victims = self.processes(group)
        for pid in victims:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for folder in self._subtree(group):
            if (state := folder / "freezer.state").exists():  # A frozen process cannot die.
                state.write_text("THAWED")
        return victims

    def remove(self, group: str) -> None:
        for folder in self._subtree(group):
            with suppress(FileNotFoundError):
                folder.rmdir()


def _counters(file: Path) -> dict[str, int]:
    return {name: int(value) for name, value in map(str.split, file.read_text().splitlines())}
