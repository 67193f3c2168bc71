"""Reads what the machine is, and how much of it is in use."""

import ipaddress
import os
import platform
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i686": "386"}
_LEADS_NOWHERE = 0x80100200  # RTF_LOCAL, RTF_ANYCAST and RTF_REJECT.
_ADDRESS_PREFERENCES, _PREFER_PUBLIC = 72, 2
_FAR_AWAY = {4: "192.0.2.1", 6: "2001:db8::1"}


class Disk(NamedTuple):
    capacity: int
    available: int
    inodes: int
    inodes_free: int


class KernelRoute(NamedTuple):
    link: str
    network: ipaddress.IPv4Network | ipaddress.IPv6Network
    gateway: ipaddress.IPv4Address | ipaddress.IPv6Address


def architecture() -> str:
    return _ARCHITECTURES.get(platform.machine(), platform.machine())


def text_of(path: str | Path) -> str:
    """Return a file's text, which is empty if the file cannot be read."""
    with suppress(OSError):
        return Path(path).read_text(errors="replace")
    return ""


def first_line(path: str) -> str:
    return text_of(path).partition("\n")[0]


def distribution() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return "Linux"


def memory() -> dict[str, int]:
    """Return the figures of /proc/meminfo by name, in bytes."""
    lines = map(str.split, Path("/proc/meminfo").read_text().splitlines())
    return {words[0].rstrip(":"): int(words[1]) * 1024 for words in lines}


def huge_pages() -> dict[int, int]:
    """Return how many huge pages the kernel has set aside, by their size in bytes."""
    folders = Path("/sys/kernel/mm/hugepages").glob("hugepages-*kB")
    return {int(each.name[10:-2]) * 1024: int(text_of(each / "nr_hugepages") or 0) for each in folders}


def cpu_nanoseconds() -> int:
    user, nice, system, _idle, _wait, hard, soft = map(int, first_line("/proc/stat").split()[1:8])
    return (user + nice + system + hard + soft) * 10**9 // os.sysconf("SC_CLK_TCK")


def page_faults() -> tuple[int, int]:
    """Count all page faults since the boot, and those that had to read from a disk."""
    counters = dict(map(str.split, text_of("/proc/vmstat").splitlines()))
    return int(counters.get("pgfault", 0)), int(counters.get("pgmajfault", 0))


def boot_time() -> int:
    return int(Path("/proc/stat").read_text().partition("btime ")[2].split()[0])


def process_ids() -> tuple[int, int]:
    """Return how many process IDs are in use, and how many there are."""
    limit = min(int(first_line(f"/proc/sys/kernel/{name}")) for name in ("pid_max", "threads-max"))
    return int(first_line("/proc/loadavg").split()[3].partition("/")[2]), limit


def disk(path: Path) -> Disk:
    stats = os.statvfs(path)
    return Disk(stats.f_blocks * stats.f_frsize, stats.f_bavail * stats.f_frsize, stats.f_files, stats.f_favail)


def disk_use(folder: Path) -> int:
    """Return the bytes that a tree takes up on its own filesystem."""
    total = 0
    with suppress(OSError):
        device = folder.stat().st_dev
        for parent, folders, files in os.walk(folder):
            for name in (*files, *folders):
                with suppress(OSError):
                    stats = Path(parent, name).lstat()
                    if stats.st_dev == device:
                        total += stats.st_blocks * 512
                    elif name in folders:
                        folders.remove(name)
    return total


def routes(version: int = 4) -> Iterator[KernelRoute]:
    return _ipv4_routes() if version == 4 else _ipv6_routes()


def _ipv6_routes() -> Iterator[KernelRoute]:
    for line in text_of("/proc/net/ipv6_route").splitlines():
        target, length, _, _, gateway, _, _, _, flags, link = line.split()
        network = ipaddress.IPv6Network((int(target, 16), int(length, 16)))
        if not (int(flags, 16) & _LEADS_NOWHERE or network.is_multicast or network.is_link_local):
            yield KernelRoute(link, network, ipaddress.IPv6Address(int(gateway, 16)))


def _ipv4_routes() -> Iterator[KernelRoute]:
    for line in Path("/proc/net/route").read_text().splitlines()[1:]:
        words = line.split()
        target, gateway, mask = (ipaddress.IPv4Address(int(words[i], 16).to_bytes(4, sys.byteorder)) for i in (1, 2, 7))
        yield KernelRoute(words[0], ipaddress.IPv4Network(f"{target}/{mask}", strict=False), gateway)


def default_address(version: int = 4) -> str | None:
    """Return the address from which the default route leaves, if there is one. No packet is sent."""
    for route in (each for each in routes(version) if each.network.prefixlen == 0):
        family = socket.AF_INET if version == 4 else socket.AF_INET6
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            if version == 6:  # A temporary address would be gone in a day.
                probe.setsockopt(socket.IPPROTO_IPV6, _ADDRESS_PREFERENCES, _PREFER_PUBLIC)
            is_named = int(route.gateway) and not (version == 6 and route.gateway.is_link_local)
            probe.connect((str(route.gateway) if is_named else _FAR_AWAY[version], 9))
            address = str(probe.getsockname()[0])
            return None if address.startswith("fe80:") else address
    return None


def has_ipv6() -> bool:
    return first_line("/proc/sys/net/ipv6/conf/default/disable_ipv6") == "0"


def has_address(address: str) -> bool:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.bind((address, 0))
        return True
    return False
