"""Reads from Linux's /proc what an operator's processes are doing. Elsewhere it finds none."""

import ipaddress
import os
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

_LISTENING = "0A"


def read(path: str) -> bytes:
    """Read a short file, in a third of the time that `Path` takes. It is empty if its process is gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, 4096)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def _entries(path: str) -> list[str]:
    try:
        return os.listdir(path)  # noqa: PTH208
    except OSError:
        return []


def threads(pid: int) -> list[str]:
    """List the folders of a process's threads."""
    return [f"/proc/{pid}/task/{thread}" for thread in _entries(f"/proc/{pid}/task")]


def descendants(pid: int) -> list[int]:
    children = [int(child) for thread in threads(pid) for child in read(f"{thread}/children").split()]
    return [each for child in children for each in (child, *descendants(child))]


def _processor_time(pid: int) -> int:
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)  # As `clock_getcpuclockid` names a process's clock.
    except OSError:
        return 0


def are_asleep(pids: list[int]) -> bool:
    """Return whether there was a moment at which all their threads slept.

    One thread could wake another that has been looked at, and fall asleep. But then it has used the processor.
    """
    before = [*map(_processor_time, pids)]
    for pid in pids:
        for thread in threads(pid):
            if read(f"{thread}/stat").rpartition(b") ")[2][:1] in (b"R", b"D", b""):
                return False
    return before == [*map(_processor_time, pids)]


def sockets(pid: int) -> dict[str, int]:
    """Return a process's sockets, as descriptors by inode."""
    found = {}
    for descriptor in _entries(f"/proc/{pid}/fd"):
        with suppress(OSError):
            if (target := os.readlink(f"/proc/{pid}/fd/{descriptor}")).startswith("socket:["):  # noqa: PTH115
                found[target[8:-1]] = int(descriptor)
    return found


def listeners(pids: list[int]) -> dict[int, str]:
    """Return the TCP ports on which these processes listen, each with an address that leads there."""
    own = {inode for pid in pids for inode in sockets(pid)}
    return {port: host for host, port, inode in _all_listeners() if inode in own}


def _all_listeners() -> Iterator[tuple[str, int, str]]:
    for table in ("tcp6", "tcp"):
        with suppress(OSError), Path("/proc/net", table).open() as lines:
            next(lines)
            for fields in takewhile(lambda fields: fields[3] == _LISTENING, map(str.split, lines)):  # They come first.
                words, port = fields[1].split(":")
                packed = b"".join(struct.pack("=I", int(words[at : at + 8], 16)) for at in range(0, len(words), 8))
                address = ipaddress.ip_address(packed)
                loopback = "::1" if address.version == 6 and socket.has_ipv6 else "127.0.0.1"
                yield loopback if address.is_unspecified else str(address), int(port, 16), fields[9]
