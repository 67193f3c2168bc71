"""Gives an operator another port when the one that it binds is taken, so that copies of it can run side by side.

A seccomp filter pauses each `bind`, and the launcher changes the port in the caller's memory.
"""

import ctypes
import errno
import fcntl
import os
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from wherry.operators.inside.linux import libc

# By machine: seccomp's name for it, and the numbers of `seccomp` and `bind`.
_MACHINES = {"x86_64": (0xC000003E, 317, 49), "aarch64": (0xC00000B7, 277, 200)}
_OLDEST_KERNEL = (5, 5)  # It can let a paused call go on.
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NOTIFY, _ALLOW = 0x7FC00000, 0x7FFF0000
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER, _SPEC_ALLOW, _NEW_LISTENER = 38, 1, 4, 8
_RECEIVE, _RESPOND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTIFICATION = struct.Struct("=QI4x16x8xQ32x")  # Its id, the thread, and the call's second argument.


def pause_binds() -> list[int]:
    """Install the filter in this process. Return the descriptor that announces each `bind`, if the system allows it."""
    system = os.uname()
    if system.machine not in _MACHINES:
        return []
    if tuple(int(part) for part in system.release.split("-")[0].split(".")[:2]) < _OLDEST_KERNEL:
        return []
    architecture, seccomp, bind = _MACHINES[system.machine]
    steps = (
        (_LOAD, 0, 0, 4),
        (_JUMP_IF_EQUAL, 0, 3, architecture),
        (_LOAD, 0, 0, 0),
        (_JUMP_IF_EQUAL, 0, 1, bind),
        (_RETURN, 0, 0, _NOTIFY),
        (_RETURN, 0, 0, _ALLOW),
    )
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    listener = libc.syscall(seccomp, _SET_MODE_FILTER, _SPEC_ALLOW | _NEW_LISTENER, program)
    return [listener] if listener >= 0 else []


def _try_port(port: int) -> int:
    with socket.create_server(("", port)) if port else socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Ports:
    """The ports of one process and its children."""

    def __init__(self) -> None:
        self.given: dict[int, int] = {}  # By the port that was asked for.
        self.claims = ExitStack()

    def answer(self, listener: int, announce: Callable[[dict[int, int]], object]) -> None:
        """Announce the ports, and only then let one paused `bind` go on, so that nothing listens at an unknown port."""
        notification = bytearray(_NOTIFICATION.size)
        with suppress(OSError):  # A signal has interrupted the caller, who will call again.
            fcntl.ioctl(listener, _RECEIVE, notification)
            identity, thread, address = _NOTIFICATION.unpack(notification)
            with suppress(OSError):
                self._rewrite(thread, address)
            announce(self.given)
            fcntl.ioctl(listener, _RESPOND, struct.pack("=QqiI", identity, 0, 0, _CONTINUE))

    def _rewrite(self, thread: int, address: int) -> None:
        with Path(f"/proc/{thread}/mem").open("r+b", buffering=0) as memory:
            start = os.pread(memory.fileno(), 4, address)
            family, port = int.from_bytes(start[:2], "little"), int.from_bytes(start[2:], "big")
            if family in (socket.AF_INET, socket.AF_INET6) and port and port not in self.given.values():
                self.given[port] = self.given.get(port) or self._choose(port)
                os.pwrite(memory.fileno(), self.given[port].to_bytes(2, "big"), address + 2)

    def _choose(self, port: int) -> int:
        try:
            # Two launchers could both find the port free. Only one can have this name.
            self.claims.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0wherry-port-{port}")
            return _try_port(port)
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
            return _try_port(0)
