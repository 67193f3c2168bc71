"""Moves the clock of a running Go program, on Linux for x86-64.

Go reads the time through the vDSO, a page of code that the kernel maps into each process. That process's own copy of
`clock_gettime` is replaced by code which adds the cluster's time, kept beside it, to a clock that crawls. Neither clock
can stand quite still: Go's scheduler and collector wait for microseconds, and client-go names Events by the nanosecond.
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
_MONOTONIC_SHIFT, _DATE_SHIFT = 6, 12  # They crawl at 1/64 and 1/4096 of real speed.
_NUMBERS = struct.Struct("<qq")  # What is added to the date and to the monotonic clock. The code follows them.
_CODE = bytes.fromhex(
    "4189f8"  # mov r8d, edi          The clock that is asked for: 0 is the date, and 1 the monotonic one.
    "83ff01"  # cmp edi, 1
    "83d700"  # adc edi, 0            For either, ask the kernel for its monotonic time.
    "b8e4000000"  # mov eax, 228
    "0f05"  # syscall
    "4183f801"  # cmp r8d, 1
    "773b"  # ja done
    "48690600ca9a3b"  # imul rax, [rsi], 1000000000
    "48034608"  # add rax, [rsi + 8]
    "48c1e806"  # shr rax, 6
    "4585c0"  # test r8d, r8d
    "7409"  # jz date
    "480305c7ffffff"  # add rax, [the second number]
    "eb0b"  # jmp split
    "48c1e806"  # date: shr rax, 6
    "480305b2ffffff"  # add rax, [the first number]
    "31d2"  # split: xor edx, edx
    "b900ca9a3b"  # mov ecx, 1000000000
    "48f7f1"  # div rcx
    "488906"  # mov [rsi], rax
    "48895608"  # mov [rsi + 8], rdx
    "31c0"  # xor eax, eax
    "c3"  # done: ret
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
        self.wait: float | None = None  # The seconds until the runtime's next timer.
        maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
        if not (ranges := [line.split()[0] for line in maps if line.endswith("[vdso]")]):
            raise OSError("the process has no vDSO")
        start, end = (int(address, 16) for address in ranges[0].split("-"))
        now = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
        # The monotonic clock goes on from where it is.
        self._origins = -(now >> _DATE_SHIFT), now - (now >> _MONOTONIC_SHIFT) - elapsed
        self._numbers = end - _ROOM
        self._shown = date, elapsed
        with Path(f"/proc/{pid}/mem").open("r+b", buffering=0) as memory:
            entry = start + _find_function(os.pread(memory.fileno(), end - start, start), b"__vdso_clock_gettime")
            os.pwrite(memory.fileno(), self._packed() + _CODE, self._numbers)
            jump = b"\xe9" + struct.pack("<i", self._numbers + _NUMBERS.size - entry - 5)
            os.pwrite(memory.fileno(), jump, entry)
            self._memory = os.dup(memory.fileno())  # It stays with this program, whatever the process executes later.

    def _packed(self) -> bytes:
        return _NUMBERS.pack(*(origin + value for origin, value in zip(self._origins, self._shown, strict=True)))

    def close(self) -> None:
        os.close(self._memory)

    def set(self, date: int, elapsed: int) -> bool:
        """Set the clock, and return whether it has changed. The runtime notices only after `wake`."""
        if (date, elapsed) == self._shown:
            return False
        self._shown = date, elapsed
        with suppress(OSError):
            os.pwrite(self._memory, self._packed(), self._numbers)
        return True

    def wake(self) -> None:
        """Have the runtime look at its timers."""
        if self._poller:
            _libc().syscall(_TGKILL, self._pid, self._poller, signal.SIGURG)  # Go's own signal, which is harmless.

    def find_timer(self) -> bool:
        """Set `wait` from the time-out that one thread of an idle runtime gives to `epoll`.

        Return False if that thread is not there just now, although it has been.
        """
        if self._read_timeout(f"/proc/{self._pid}/task/{self._poller}"):  # It is mostly the same thread.
            return True
        return any(map(self._read_timeout, procfs.threads(self._pid))) or not self._poller

    def _read_timeout(self, thread: str) -> bool:
        call = procfs.read(f"{thread}/syscall").split()
        if not call or call[0] not in _EPOLL_WAITS or not (milliseconds := int(call[4], 16)):
            return False
        self._poller = int(thread.rpartition("/")[2])
        self.wait = milliseconds / 1000 if milliseconds < 2**31 else None  # Without a timer it is -1.
        return True


@lru_cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
