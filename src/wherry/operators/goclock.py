"""Moves the clock of a running Go program, on Linux for x86-64.

Go reads the time through the vDSO, a page of code that the kernel maps into each process. That process's own copy of
`clock_gettime` is replaced by code which reads two numbers that are kept beside it. The date is then the cluster's.
The monotonic clock is moved with the cluster's, and by itself crawls at 1/64 of real speed: Go's scheduler and
collector wait on it for microseconds, and would hang if it stood still.
"""

import ctypes
import mmap
import os
import platform
import signal
import struct
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from wherry.operators import procfs

_IS_POSSIBLE = platform.machine() == "x86_64"
_GO_MARK = b"\xff Go buildinf:"
_TGKILL, _EPOLL_WAITS = 234, (b"232", b"281")
_CRAWL_SHIFT = 6
# The two numbers come first: the date, and what is added to the crawling clock, both in nanoseconds.
_NUMBERS = struct.Struct("<qq")
_CODE = bytes.fromhex(
    "488b05e9ffffff"  # mov rax, [date]
    "85ff 7422"  # If the clock is CLOCK_REALTIME, go to `split`.
    "b8e4000000 0f05"  # Ask the kernel.
    "83ff01 7529"  # If the clock is not CLOCK_MONOTONIC, return.
    "48690600ca9a3b 48034608"  # rax = the answer in nanoseconds
    "48c1e806"  # shr rax, 6
    "480305cbffffff"  # add rax, [offset]
    "31d2 b900ca9a3b 48f7f1"  # split: divide by a billion
    "488906 48895608 31c0"  # Store the seconds and nanoseconds.
    "c3"
)
_ROOM = 128  # At the end of the vDSO, where there is only padding and tables that nothing reads at run time.


def is_go(program: str) -> bool:
    """Return whether a file is a Go program whose clock can be moved. The `go` command keeps its own, to build."""
    try:
        path = Path(program).resolve()
        status = Path(program).stat()
        is_tool = path.name == "go" or path.parent.parent.name == "tool"
        return _IS_POSSIBLE and not is_tool and _has_mark(program, status.st_ino, status.st_mtime_ns)
    except (OSError, ValueError):
        return False


@lru_cache(maxsize=64)
def _has_mark(program: str, *_version: int) -> bool:
    with Path(program).open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return content[:5] == b"\x7fELF\x02" and content.rfind(_GO_MARK) >= 0


def _find_function(image: bytes, name: bytes) -> int:
    """Return where a function begins in an ELF image."""
    (table,), (size, count) = struct.unpack_from("<Q", image, 40), struct.unpack_from("<HH", image, 58)
    sections = [struct.unpack_from("<4xI16xQQI", image, table + index * size) for index in range(count)]
    _, start, length, names = next(section for section in sections if section[0] == 11)  # The dynamic symbols.
    for at, value in struct.iter_unpack("<I4xQ8x", image[start : start + length]):
        if image.startswith(name + b"\0", sections[names][1] + at):
            return int(value)
    raise OSError(f"the vDSO has no {name.decode()}")


class GoClock:
    """The clock of one process. It must be made, and set, while that process is stopped or asleep."""

    def __init__(self, pid: int, date: int, elapsed: int) -> None:
        """Take the clock over. Times are in nanoseconds. Raises OSError if the system does not allow it."""
        self._pid, self._poller = pid, 0
        maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
        if not (ranges := [line.split()[0] for line in maps if line.endswith("[vdso]")]):
            raise OSError("the process has no vDSO")
        start, end = (int(address, 16) for address in ranges[0].split("-"))
        now = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
        self._origin = now - (now >> _CRAWL_SHIFT) - elapsed  # The monotonic clock goes on from where it is.
        self._numbers = end - _ROOM
        self._shown = date, elapsed
        with Path(f"/proc/{pid}/mem").open("r+b", buffering=0) as memory:
            entry = start + _find_function(os.pread(memory.fileno(), end - start, start), b"__vdso_clock_gettime")
            os.pwrite(memory.fileno(), _NUMBERS.pack(date, self._origin + elapsed) + _CODE, self._numbers)
            jump = b"\xe9" + struct.pack("<i", self._numbers + _NUMBERS.size - entry - 5)
            os.pwrite(memory.fileno(), jump, entry)
            self._memory = os.dup(memory.fileno())  # It stays with this program, whatever the process executes later.

    def close(self) -> None:
        os.close(self._memory)

    def set(self, date: int, elapsed: int) -> bool:
        """Set the clock, and have the runtime look at its timers. Return whether the clock has changed."""
        if (date, elapsed) == self._shown:
            return False
        self._shown = date, elapsed
        with suppress(OSError):
            os.pwrite(self._memory, _NUMBERS.pack(date, self._origin + elapsed), self._numbers)
        if self.next_timer() is not None:
            _libc().syscall(_TGKILL, self._pid, self._poller, signal.SIGURG)  # Go's own signal, which is harmless.
        return True

    def next_timer(self) -> float | None:
        """Return the seconds until the runtime's next timer, which one thread gives to `epoll` as its time-out."""
        if wait := _timeout_of(f"/proc/{self._pid}/task/{self._poller}"):  # It is mostly the same thread.
            return wait
        for thread in procfs.threads(self._pid):
            if wait := _timeout_of(thread):
                self._poller = int(thread.rpartition("/")[2])
                return wait
        return None


def _timeout_of(thread: str) -> float:
    call = procfs.read(f"{thread}/syscall").split()
    milliseconds = int(call[4], 16) if call and call[0] in _EPOLL_WAITS else 0
    return milliseconds / 1000 if milliseconds < 2**31 else 0  # Without a timer it is -1.


@lru_cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
