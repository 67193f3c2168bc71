"""Lets signals and other wherry commands reach the process that runs in a data directory."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wherry.datadir.directory import DataDirectory, Request
from wherry.system import system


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

    def handle(self, asked: bytes) -> None:
        """Act on the requests that have come together. A stop outweighs a restart."""
        if Request.STOP.value in asked:
            self.stop()
        elif Request.RESTART.value in asked:
            self.is_to_restart = self.is_to_restart or not self.stopping.is_set()
            self.stopping.set()
        else:
            self.on_renewal()


@contextmanager
def receiving_requests(directory: DataDirectory) -> Iterator[Requests]:
    """Take requests for the length of the block. After one to restart, raise RestartRequested on the way out."""
    requests = Requests()
    system.on_stop_signal(requests.stop, also_on_hangup=True)
    with system.pid_file(directory.pid) as lock:
        with system.receiving(directory.pipe, requests.handle):
            yield requests
        if requests.is_to_restart:
            raise RestartRequested(directory, os.dup(lock))


def restart(directory: DataDirectory) -> bool:
    """Have the running wherry replace itself. Returns True once the new one is ready, or False if none runs."""
    if not directory.is_running():
        return False
    if not system.CAN_REPLACE_PROCESS:
        directory.request(Request.STOP)
    elif system.outlast_pid_file(directory.pid, lambda: directory.request(Request.RESTART)) and directory.is_running():
        return True
    with directory.locked(wait=True):
        return False
