"""Lets signals and other wherry commands reach the process that runs in a data directory."""

import asyncio
import fcntl
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wherry.datadir.directory import RENEW, RESTART, DataDirectory


class RestartRequested(Exception):
    """The process has stopped its parts, and is to replace itself with a new wherry."""

    def __init__(self, directory: DataDirectory, lock: int) -> None:
        self.directory = directory
        self.lock = lock  # A descriptor that the new wherry closes once it is ready, for which `restart` waits.


class Requests:
    """What signals and other commands have asked of this process."""

    def __init__(self) -> None:
        self.stopping = asyncio.Event()
        self.is_to_restart = False
        self.on_renewal: Callable[[], object] = lambda: None  # It issues the certificates afresh.

    def stop(self) -> None:
        self.is_to_restart = False
        self.stopping.set()

    def read_from(self, pipe: int) -> None:
        asked = os.read(pipe, 4096)
        if asked.strip(RENEW + RESTART):
            self.stop()
        elif RESTART in asked:
            self.is_to_restart = self.is_to_restart or not self.stopping.is_set()
            self.stopping.set()
        else:
            self.on_renewal()


@contextmanager
def receiving_requests(directory: DataDirectory) -> Iterator[Requests]:
    """Take requests for the length of the block. After one to restart, raise RestartRequested on the way out."""
    loop, requests = asyncio.get_running_loop(), Requests()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, requests.stop)
    with _locked_pid_file(directory) as lock:
        with directory.stop_requests() as pipe:
            loop.add_reader(pipe, requests.read_from, pipe)
            try:
                yield requests
            finally:
                loop.remove_reader(pipe)
        if requests.is_to_restart:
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
