"""Linux's system calls that `os` lacks in some builds of Python, such as conda's and uv's. Each raises OSError."""

import ctypes
import os
import signal

_libc = ctypes.CDLL(None, use_errno=True)
_PIDFD_OPEN = 434  # Calls as new as these have one number on every architecture.
_PIDFD_GETFD = 438
_MFD_CLOEXEC = 1
_PR_SET_PDEATHSIG = 1
NEW_MOUNTS, NEW_HOST_NAME, NEW_IPC, NEW_PIDS = 0x20000, 0x4000000, 0x8000000, 0x20000000


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def memfd_create(name: str) -> int:
    return _checked(_libc.memfd_create(name.encode(), _MFD_CLOEXEC))


def pidfd_open(pid: int) -> int:
    return _checked(_libc.syscall(_PIDFD_OPEN, pid, 0))


def pidfd_getfd(pidfd: int, descriptor: int) -> int:
    return _checked(_libc.syscall(_PIDFD_GETFD, pidfd, descriptor, 0))


def enter_namespace(descriptor: int) -> None:
    """Enter a namespace of any kind. For one of users or mounts, the process must have a single thread."""
    _checked(_libc.setns(descriptor, 0))


def unshare(kinds: int) -> None:
    """Enter new namespaces. One of processes is for the children that are yet to come."""
    _checked(_libc.unshare(kinds))


def end_with_parent() -> None:
    _checked(_libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0))
