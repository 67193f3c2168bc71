"""Reads what the kernel counts for a cgroup, and for a network namespace.

A scrape reads thousands of these files, so they are opened by plain text paths and parsed only as far as needed.
"""

import os
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from wherry.frozen import Frozen
from wherry.host.cgroups import Cgroups

RESOURCES = ("cpu", "memory", "io")
_OPERATIONS = "throttle.io_serviced_recursive"
_MEMORY_V1 = (b"total_inactive_file", b"total_rss", b"total_cache", b"total_mapped_file", b"total_pgfault")
_MEMORY_V2 = (b"inactive_file", b"anon", b"file", b"file_mapped", b"pgfault")


class Stall(NamedTuple):
    """The share of recent time, in percent, for which tasks waited, and the microseconds of it in all."""

    avg10: float = 0
    avg60: float = 0
    avg300: float = 0
    total: int = 0


class Pressure(NamedTuple):
    """Pressure stall information: how long some tasks waited for a resource, and how long all of them did."""

    some: Stall
    full: Stall


class DiskIo(NamedTuple):
    reads: int
    writes: int
    read_bytes: int
    written_bytes: int


class LinkCounters(NamedTuple):
    received_bytes: int
    received_packets: int
    receive_errors: int
    receive_drops: int
    sent_bytes: int
    sent_packets: int
    send_errors: int
    send_drops: int


class GroupStats(Frozen, kw_only=True):
    cpu_nanoseconds: int
    memory: int
    working_set: int
    anonymous: int
    cache: int
    mapped: int
    swap: int
    page_faults: int
    major_page_faults: int
    oom_kills: int = 0
    periods: int = 0
    throttled_periods: int = 0
    throttled_nanoseconds: int = 0
    threads: int = 0
    disks: Mapping[str, DiskIo]  # By device, such as `/dev/vda`.


def _read(path: str) -> bytes:
    """Return a small file's content, which is empty if the kernel has no such file."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(descriptor, 2**16)
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def _counter(text: bytes, name: bytes) -> int:
    """Return a number from lines of `name number`, or 0. The text must begin with a line break."""
    start = text.find(b"\n%s " % name)
    return int(text[start + len(name) + 2 : text.find(b"\n", start + 1)]) if start >= 0 else 0


def _stall(words: list[bytes]) -> Stall:
    if not words:
        return Stall()
    return Stall(float(words[1][6:]), float(words[2][6:]), float(words[3][7:]), int(words[4][6:]))


def _pressures(pattern: str) -> dict[str, Pressure]:
    found = {resource: _read(pattern % resource).split() for resource in RESOURCES}
    return {resource: Pressure(_stall(words[:5]), _stall(words[5:])) for resource, words in found.items() if words}


def machine_pressure() -> dict[str, Pressure]:
    """Return the whole machine's pressure by resource, or nothing if the kernel does not track it."""
    return _pressures("/proc/pressure/%s")


def links_of(pid: int) -> dict[str, LinkCounters]:
    """Return the counters of each link but loopback, in the network namespace of a process."""
    found = {}
    for line in _read(f"/proc/{pid}/net/dev").splitlines()[2:]:
        name, _, rest = line.partition(b":")
        words = rest.split()
        if name.strip() != b"lo" and len(words) >= 12:
            found[name.strip().decode(errors="replace")] = LinkCounters(*map(int, words[:4] + words[8:12]))
    return found


class CgroupReader:
    """Reads groups by their paths as the kernel knows them. It is for one look: it remembers the names of disks."""

    def __init__(self, cgroups: Cgroups) -> None:
        self._is_unified = cgroups.is_unified
        self._homes = {name: str(home) for name, home in cgroups.homes.items()}
        self._device = cache(_device_name)
        # Under version 1, a newer kernel counts only the disks that have had a limit, which is often none.
        if "blkio" in self._homes and b" Read " not in _read(f"{self._homes['blkio']}/blkio.{_OPERATIONS}"):
            del self._homes["blkio"]

    def children(self, path: str) -> list[str]:
        try:
            with os.scandir(self._homes["memory"] + path) as entries:
                return [f"{path}/{entry.name}" for entry in entries if entry.is_dir()]
        except (OSError, KeyError):
            return []

    def pressure(self, path: str) -> dict[str, Pressure]:
        """Return a group's pressure by resource. Only version 2 tracks it, also as a part of the hybrid layout."""
        home = self._homes.get("unified")
        return _pressures(f"{home}{path}".replace("%", "%%") + "/%s.pressure") if home else {}

    def stats(self, path: str) -> GroupStats | None:
        """Return a group's counters, or None if it has gone."""
        try:
            return self._of_version_2(path) if self._is_unified else self._of_version_1(path)
        except (ValueError, KeyError):
            return None

    def _of_version_2(self, path: str) -> GroupStats:
        folder = self._homes["memory"] + path
        used = int(_read(f"{folder}/memory.current"))
        memory = b"\n" + _read(f"{folder}/memory.stat")
        cpu = b"\n" + _read(f"{folder}/cpu.stat")
        reclaimable, anonymous, cached, mapped, faults = (_counter(memory, name) for name in _MEMORY_V2)
        disks = {}
        for device, *pairs in map(bytes.split, _read(f"{folder}/io.stat").splitlines()):
            counts = dict(pair.partition(b"=")[::2] for pair in pairs)
            if b"rios" in counts:
                names = b"rios", b"wios", b"rbytes", b"wbytes"
                disks[self._device(device)] = DiskIo(*(int(counts[name]) for name in names))
        return GroupStats(
            cpu_nanoseconds=_counter(cpu, b"usage_usec") * 1000,
            memory=used,
            working_set=max(used - reclaimable, 0),
            anonymous=anonymous,
            cache=cached,
            mapped=mapped,
            swap=int(_read(f"{folder}/memory.swap.current") or 0),
            page_faults=faults,
            major_page_faults=_counter(memory, b"pgmajfault"),
            oom_kills=_counter(b"\n" + _read(f"{folder}/memory.events"), b"oom_kill"),
            periods=_counter(cpu, b"nr_periods"),
            throttled_periods=_counter(cpu, b"nr_throttled"),
            throttled_nanoseconds=_counter(cpu, b"throttled_usec") * 1000,
            threads=int(_read(f"{folder}/pids.current") or 0),
            disks=disks,
        )

    def _of_version_1(self, path: str) -> GroupStats:
        def read(controller: str, name: str) -> bytes:
            home = self._homes.get(controller)
            return _read(f"{home}{path}/{controller}.{name}") if home else b""

        used = int(read("memory", "usage_in_bytes"))
        memory = b"\n" + read("memory", "stat")
        cpu = b"\n" + read("cpu", "stat")
        reclaimable, anonymous, cached, mapped, faults = (_counter(memory, name) for name in _MEMORY_V1)
        operations = b"\n" + read("blkio", _OPERATIONS)
        devices = [line.split()[0] for line in operations.splitlines() if b" Read " in line]
        sizes = b"\n" + read("blkio", "throttle.io_service_bytes_recursive") if devices else b""
        disks = {
            self._device(device): DiskIo(
                *(_counter(text, device + way) for text in (operations, sizes) for way in (b" Read", b" Write"))
            )
            for device in devices
        }
        return GroupStats(
            cpu_nanoseconds=int(read("cpuacct", "usage")),
            memory=used,
            working_set=max(used - reclaimable, 0),
            anonymous=anonymous,
            cache=cached,
            mapped=mapped,
            swap=_counter(memory, b"total_swap"),
            page_faults=faults,
            major_page_faults=_counter(memory, b"total_pgmajfault"),
            oom_kills=_counter(read("memory", "oom_control"), b"oom_kill"),
            periods=_counter(cpu, b"nr_periods"),
            throttled_periods=_counter(cpu, b"nr_throttled"),
            throttled_nanoseconds=_counter(cpu, b"throttled_time"),
            threads=int(read("pids", "current") or 0),
            disks=disks,
        )


def _device_name(numbers: bytes) -> str:
    name = _read(f"/sys/dev/block/{numbers.decode()}/uevent").partition(b"DEVNAME=")[2].partition(b"\n")[0]
    return f"/dev/{name.decode()}" if name else numbers.decode()
