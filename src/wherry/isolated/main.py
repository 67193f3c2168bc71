"""The reaper: makes the namespaces of a `Cluster`'s real nodes, and removes what is left when they end.

Its arguments are the test's process, the number of nodes, and the descriptors of two channels.
"""

import fcntl
import os
import select
import signal
import socket
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from wherry import heap
from wherry.datadir.directory import DataDirectory
from wherry.host import mounts, syscalls
from wherry.host.cgroups import Cgroups
from wherry.isolated import agent
from wherry.kubelet.layout import Layout
from wherry.operators.inside.channel import Channel
from wherry.rootless import filesystem, preflight
from wherry.rootless.namespaces import ClusterNamespaces

_PREFIX, _LOCK = "wherry-nodes-", "reaper.lock"
_TRIES, _PAUSE_SECONDS = 200, 0.025


def _fork(work: Callable[[], object]) -> int:
    if pid := os.fork():
        return pid
    try:
        work()
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
    os._exit(1)


def _init(is_rootless: bool, run_agent: Callable[[], object]) -> NoReturn:
    """Be the first process of the PID namespace: start the agent, and collect orphans until that ends."""
    syscalls.end_with_parent()
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    syscalls.unshare(syscalls.NEW_MOUNTS | syscalls.NEW_HOST_NAME | syscalls.NEW_IPC)
    mounts.keep_to_ourselves()
    mounts.mount_processes()
    if is_rootless:
        mounts.share_all()
    else:
        filesystem.prepare(None, None)
    socket.sethostname("node-1")
    agent_pid = _fork(run_agent)
    while os.wait()[0] != agent_pid:
        pass
    os._exit(0)


def _remove(directory: DataDirectory) -> None:
    """Remove the cgroups and the files of nodes whose processes have all ended."""
    for folder in directory.node_folders():
        for _ in range(_TRIES):  # The kernel takes a moment to see that a cgroup is empty.
            with suppress(OSError):
                Cgroups().remove(Layout(folder).cgroup)
                break
            threading.Event().wait(_PAUSE_SECONDS)
    mounts.remove_tree(directory.path)


def _remove_abandoned(parent: Path, owner: int) -> None:
    """Remove what reapers have left that were killed themselves."""
    for lock in parent.glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(OSError):
            if lock.parent.lstat().st_uid == owner and not lock.parent.is_symlink():
                with lock.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove(DataDirectory(lock.parent))


def _lock(folder: Path) -> None:
    """Hold a lock in the folder for as long as this process lives. It has its name only once it is held."""
    descriptor = os.open(folder / "unlocked", os.O_CREAT | os.O_RDONLY, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    (folder / "unlocked").rename(folder / _LOCK)


def _run(directory: DataDirectory, test: int, told_to_end: int, nodes: int, descriptors: list[int]) -> None:
    """Run the nodes until the test ends or lets go of them, or they end."""
    if is_rootless := preflight.is_needed():
        namespaces = ClusterNamespaces(directory)
        namespaces.enter_to_run()
        namespaces.end()  # This process now holds them, so their holder need not outlast it.
    _remove_abandoned(directory.path.parent, os.geteuid())
    orders, sockets = (Channel(socket.socket(fileno=each)) for each in descriptors)
    syscalls.unshare(syscalls.NEW_PIDS)
    init = _fork(partial(_init, is_rootless, partial(agent.run, directory, nodes, orders, sockets)))
    orders.close()
    sockets.close()
    select.select([sys.stdin, told_to_end, test, syscalls.pidfd_open(init)], [], [])
    os.kill(init, signal.SIGKILL)
    os.waitpid(init, 0)


def main() -> None:
    heap.collect_seldom()
    test, nodes, *descriptors = map(int, sys.argv[1:])
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    test_ended = syscalls.pidfd_open(test)
    told_to_end, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGTERM, lambda *_: None)  # From here on, there is something to remove first.
    # Not /tmp, which is often in memory: images are large.
    parent = Path(os.environ.get("TMPDIR") or "/var/tmp").resolve()
    directory = DataDirectory(Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)))
    try:
        _lock(directory.path)
        os.chdir("/")
        _run(directory, test_ended, told_to_end, nodes, descriptors)
    finally:
        _remove(directory)


if __name__ == "__main__":
    main()
