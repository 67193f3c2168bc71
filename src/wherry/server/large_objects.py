"""Takes the pure work on a large object to a thread, since it would hold the event loop for up to seconds."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar, TypeVarTuple, cast

from wherry.api import remembered
from wherry.clock import Clock, VirtualClock

R = TypeVar("R")
A = TypeVarTuple("A")
LARGE_BYTES = 2**15


class Compute(Protocol):
    async def __call__(self, step: Callable[[*A], R], /, *arguments: *A) -> R: ...


async def on_the_loop(step: Callable[[*A], R], /, *arguments: *A) -> R:
    return step(*arguments)


def finish(work: Callable[[*A], Coroutine[Any, Any, R]], /, *arguments: *A) -> R:
    """Run a coroutine function that never waits, with no event loop."""
    try:
        work(*arguments).send(None)
    except StopIteration as end:
        return cast(R, end.value)
    raise AssertionError(f"{work} waits for something")


class LargeObjects:
    def __init__(self, clock: Clock) -> None:
        self._must_repeat = isinstance(clock, VirtualClock)  # A thread would end at another point of each run.
        self._thread = ThreadPoolExecutor(1, "large objects")  # Each further one would take more turns from the loop.

    def compute_for(self, size: int) -> Compute:
        """Return what runs the pure steps for an object of so many bytes."""
        return on_the_loop if size < LARGE_BYTES or self._must_repeat else self._in_thread

    async def _in_thread(self, step: Callable[[*A], R], /, *arguments: *A) -> R:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, step, *arguments)
        finally:
            remembered.forget_all()  # It bounds the number of parts that it keeps alive, and not their size.

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
