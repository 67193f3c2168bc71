"""Lets signals and other wherry commands reach the process that runs in a data directory."""

import asyncio
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from wherry.cluster.directory import RENEW, DataDirectory


@contextmanager
def attending(
    directory: DataDirectory, stopping: asyncio.Event, on_renewal: Sequence[Callable[[], object]]
) -> Iterator[None]:
    def drain() -> None:
        if os.read(requests, 4096).strip(RENEW):
            stopping.set()
        else:
            for renew in on_renewal:
                renew()

    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, stopping.set)
    with directory.stop_requests() as requests:
        loop.add_reader(requests, drain)
        directory.pid.write_text(f"{os.getpid()}\n")
        try:
            yield
        finally:
            loop.remove_reader(requests)
            directory.pid.unlink(missing_ok=True)
