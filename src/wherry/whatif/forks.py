"""Calls a function in a fresh fork of this process for each item, so that every call begins from the same state."""

import multiprocessing
import os
import signal
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
ARE_SAFE = sys.platform == "linux"
_MOST_AT_ONCE = 8  # Each comes to have its own copy of much of the memory.


def results(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield the results in the order of the items, and raise what the function raises."""
    running: deque[tuple[BaseProcess, Connection]] = deque()
    try:
        for item in items:
            if len(running) == min(os.cpu_count() or 1, _MOST_AT_ONCE):
                yield _result(running)
            running.append(_start(function, item))
        while running:
            yield _result(running)
    finally:
        for process, _ in running:
            process.kill()
            process.join()


def _start(function: Callable[[T], R], item: T) -> tuple[BaseProcess, Connection]:
    def work() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C too, and ends its forks.
        try:
            theirs.send((function(item), None))
        except Exception as error:  # noqa: BLE001
            theirs.send((None, error))

    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=work, name="wherry what-if")
    with warnings.catch_warnings(), theirs:
        # The other threads of the process hold nothing that a fork needs.
        warnings.filterwarnings("ignore", ".*multi-threaded.*", DeprecationWarning)
        process.start()
    return process, ours


def _result(running: deque[tuple[BaseProcess, Connection]]) -> Any:
    process, connection = running[0]
    with connection:
        try:
            result, error = connection.recv()
        except EOFError:
            result, error = None, RuntimeError("a trial ended without a result. It may have run out of memory")
    process.join()
    running.popleft()
    if error:
        raise error
    return result
