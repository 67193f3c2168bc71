"""What a launcher asks of Linux. Where a sandbox refuses, each of these does nothing."""

import ctypes
import os
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_PTRACE_TRACEME, _PTRACE_DETACH = 0, 17
_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND = 0x1000


def adopt_orphans() -> None:
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def children(pid: int, thread: int) -> list[int]:
    try:
        return [int(child) for child in Path(f"/proc/{pid}/task/{thread}/children").read_bytes().split()]
    except OSError:
        return []


def stop_at_exec() -> bool:
    return not libc.ptrace(_PTRACE_TRACEME, 0, None, None)


def leave_stopped(pid: int) -> None:
    """Stop tracing a child that `stop_at_exec` has stopped. It goes on at SIGCONT."""
    libc.ptrace(_PTRACE_DETACH, pid, None, ctypes.c_void_p(signal.SIGSTOP))


def cover_folders(covers: Mapping[str, str]) -> None:
    """Cover each folder with another, for this process and its children."""
    user, group = os.geteuid(), os.getegid()
    if not covers or libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS):
        return
    with suppress(OSError):
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", name).write_text(text)
    for folder, cover in covers.items():
        libc.mount(os.fsencode(cover), os.fsencode(folder), None, _MS_BIND, None)
