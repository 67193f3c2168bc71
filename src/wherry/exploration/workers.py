"""Runs a function on all cores, in forked copies of this process, so that it may be any closure."""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Generic, Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")
_STOP_SECONDS = 10


def usable_cores() -> int:
    """Return how many workers to use. Only Linux can safely fork a process that has loaded arbitrary libraries."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1


class Workers(Generic[T, R]):
    """With a count of 1, it works in this process."""

    def __init__(self, function: Callable[[T], R], count: int) -> None:
        self._function, self._count = function, count if sys.platform == "linux" else 1
        self._processes: dict[Connection, BaseProcess] = {}
        self._busy: dict[Connection, int] = {}  # With the number of each one's item.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection, process in self._processes.items():
            connection.close()  # That ends an idle one.
            if connection in self._busy:
                process.terminate()
        for process in self._processes.values():
            process.join(_STOP_SECONDS)
            process.kill()

    def _start(self) -> Connection:
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()
        process = self._processes[ours] = context.Process(target=self._serve, args=(theirs,), name="wherry explore")
        with warnings.catch_warnings():
            # Idle threads, such as that of pytest-xdist, hold nothing that a worker needs.
            warnings.filterwarnings("ignore", ".*multi-threaded.*", DeprecationWarning)
            process.start()
        theirs.close()
        return ours

    def _serve(self, connection: Connection) -> None:
        for parents_end in self._processes:  # With these closed, the parent's death ends the worker.
            parents_end.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which then asks once.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(EOFError, OSError, KeyboardInterrupt):
            while True:
                connection.send(self._function(connection.recv()))
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def map(self, items: Iterable[T]) -> Iterator[R]:
        """Yield the function's results in the order of the items. An item is taken only when a worker is free."""
        if self._count == 1:
            yield from map(self._function, items)
            return
        free = list(self._processes)
        busy = self._busy
        results: dict[int, R] = {}
        numbered, due = enumerate(items), 0
        while True:
            while len(busy) < self._count and (item := next(numbered, None)):
                connection = free.pop() if free else self._start()
                connection.send(item[1])
                busy[connection] = item[0]
            if not busy:
                return
            ready = wait(list(busy))
            for connection in [each for each in busy if each in ready]:
                results[busy.pop(connection)] = self._receive(connection)
                free.append(connection)
            while due in results:
                yield results.pop(due)
                due += 1

    def _receive(self, connection: Connection) -> R:
        try:
            result: R = connection.recv()
        except EOFError:
            process = self._processes[connection]
            process.join(_STOP_SECONDS)
            raise RuntimeError(f"a worker ended with status {process.exitcode} during a run. Try workers=1") from None
        return result
