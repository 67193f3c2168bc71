"""Starts and finds holders: idle processes that keep sockets or namespaces open, as a pod's pause process does.

What they hold outlasts the wherry that made it.
"""

import os
import socket
import subprocess
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from wherry.host import processes, syscalls

R = TypeVar("R")
# It does without `$$`, which systemd-run would take for one dollar sign.
_IDLE = "read own rest </proc/self/stat; echo $own; exec >&- 2>&-; read line"


def _marker(name: str) -> str:
    return f"keeper of {name}"


def find(name: str) -> tuple[int, list[int]] | None:
    """Return a holder's process, and the descriptors that it holds."""
    for pid, line in processes.processes_with(_marker(name)).items():
        return pid, [int(word) for word in line[line.index(_marker(name)) + 1 :] if word.isdecimal()]
    return None


def start(name: str, held: Sequence[int] = (), entry: Sequence[str] = ()) -> int:
    """Start a holder, which waits for a line on a pipe that only it could write to.

    This blocks until it does, and raises OSError.
    """
    with ExitStack() as stack:
        silent = os.pipe()
        for end in silent:
            stack.callback(os.close, end)
        command = ["setsid", "--fork", *entry, "sh", "-c", _IDLE, _marker(name)]
        answer = subprocess.run(
            [*command, *map(str, held)],
            stdin=silent[0],
            capture_output=True,
            pass_fds=[silent[1], *held],
            cwd="/",
            env={"PATH": processes.search_path()},
            check=False,
        )
    if not answer.stdout.strip().isdigit():
        raise OSError(answer.stderr.decode(errors="replace").strip() or f"the holder of {name} did not start")
    return int(answer.stdout)


async def end(name: str) -> None:
    while found := find(name):
        await processes.end(found[0], 1)


def _borrow(pid: int, descriptors: Sequence[int]) -> list[socket.socket]:
    """Copy a process's sockets. There are none where the kernel does not allow it."""
    process = syscalls.pidfd_open(pid)
    copies = []
    for descriptor in descriptors:
        with suppress(OSError):
            copies.append(socket.socket(fileno=syscalls.pidfd_getfd(process, descriptor)))
    os.close(process)
    return copies


def borrow(name: str) -> list[socket.socket]:
    """Return copies of a holder's sockets. There are none if it does not run, or the kernel does not allow it."""
    found = find(name)
    return _borrow(*found) if found else []


async def replace(name: str, held: Sequence[int]) -> None:
    """Have these descriptors held in place of the holder's present ones, with no moment between. Raises OSError."""
    earlier = processes.processes_with(_marker(name))
    if held:
        start(name, held)
    for pid in earlier:
        await processes.end(pid, 1)


async def held_sockets(
    name: str, places: Sequence[tuple[int, str, int]], make: Callable[..., socket.socket], *, shared: bool
) -> list[socket.socket]:
    """Return a held socket for each type, address and port.

    While no wherry runs, the kernel queues their clients. Raises OSError.
    """
    with ExitStack() as stack:
        kept = [stack.enter_context(each) for each in borrow(name)]
        alike = (each for each in kept if bool(each.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT)) == shared)
        if [(each.type, *each.getsockname()[:2]) for each in alike] != list(places):
            stack.close()
            await end(name)
            kept = [stack.enter_context(make(*place, shared=shared)) for place in places]
            start(name, [each.fileno() for each in kept])
        stack.pop_all()
    return kept


def in_namespace_of(pid: int, kind: str, work: Callable[[], R]) -> R:
    """Run `work` in a process's namespace of this kind, such as `net`, where the sockets that it makes stay.

    Only a thread of its own enters it.
    """
    result: Future[R] = Future()

    def enter_and_work() -> None:
        try:
            with Path(f"/proc/{pid}/ns/{kind}").open("rb") as namespace:
                syscalls.enter_namespace(namespace.fileno())
            result.set_result(work())
        except Exception as error:  # noqa: BLE001
            result.set_exception(error)

    threading.Thread(target=enter_and_work).start()
    return result.result()
