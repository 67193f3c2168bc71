"""Lets signals and other wherry commands reach the process that runs in a data directory."""

import asyncio
import fcntl
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from wherry.cluster.directory import RENEW, RESTART, DataDirectory


class RestartRequested(Exception):
    """The process has stopped its parts, and is to replace itself with a new wherry."""

    def __init__(self, directory: DataDirectory, lock: int) -> None:
        self.directory = directory
        self.lock = lock  # A descriptor that the new wherry closes once it is ready, for which `restart` waits.


@contextmanager
def attending(
    directory: DataDirectory, stopping: asyncio.Event, on_renewal: Sequence[Callable[[], object]]
) -> Iterator[None]:
    """Set `stopping` when asked to stop or to restart. After the latter, raise RestartRequested on the way out."""
    is_to_restart = False

    def stop() -> None:
        nonlocal is_to_restart
        is_to_restart = False
        stopping.set()

    def drain() -> None:
        nonlocal is_to_restart
        asked = os.read(requests, 4096)
        if asked.strip(RENEW + RESTART):
            stop()
        elif RESTART in asked:
            is_to_restart = is_to_restart or not stopping.is_set()
            stopping.set()
        else:
            for renew in on_renewal:
                renew()

    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, stop)
    with _locked_pid_file(directory) as lock:
        with directory.stop_requests() as requests:
            loop.add_reader(requests, drain)
            try:
                yield
            finally:
                loop.remove_reader(requests)
        if is_to_restart:
            raise RestartRequested(directory, os.dup(lock))


@contextmanager
def _locked_pid_file(directory: DataDirectory) -> Iterator[int]:
    with directory.pid.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(os.getpid(), file=file, flush=True)
        try:
            yield file.fileno()
        finally:
            directory.pid.unlink(missing_ok=True)


def restart(directory: DataDirectory) -> bool:
    """Have the running wherry replace itself. True once the new one is ready, and False if none runs any more."""
    if not directory.is_running():
        return False
    with directory.pid.open() as old_pid_file:
        directory.is_running(request_restart=True)
        fcntl.flock(old_pid_file, fcntl.LOCK_SH)
        is_replaced = os.fstat(old_pid_file.fileno()).st_nlink == 0
    if is_replaced and directory.is_running():
        return True
    with directory.locked(wait=True):
        return False
