"""Takes the pure work on a large object, and costly CEL, to a thread. It could hold the event loop for seconds."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Generic, Protocol, TypeVar, TypeVarTuple, cast

from wherry.api import remembered
from wherry.api.allowance import ALLOWANCE, Allowance, AllowanceSpent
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


class BackOnTheLoop(Generic[R]):
    """Marks a wait inside work that `LargeObjects.between_waits` may have taken to a thread."""

    def __init__(self, wait: Callable[[], Awaitable[R]]) -> None:
        self.wait = wait

    def __await__(self) -> Generator[Any, Any, R]:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            return (yield from self.wait().__await__())
        return cast(R, (yield self))


def _resume(go_on: Callable[[], BackOnTheLoop[Any]]) -> tuple[BackOnTheLoop[Any] | None, Any]:
    """Run a coroutine up to its next wait, and return that wait, or else its result."""
    try:
        return go_on(), None
    except StopIteration as end:
        return None, end.value


class LargeObjects:
    def __init__(self, clock: Clock) -> None:
        self._must_repeat = isinstance(clock, VirtualClock)  # A thread would end at another point of each run.
        self._thread = ThreadPoolExecutor(1, "large objects")  # Each further one would take more turns from the loop.

    def compute_for(self, size: int) -> Compute:
        """Return what runs the pure steps for an object of so many bytes."""
        if self._must_repeat:
            return on_the_loop
        return self._unless_costly if size < LARGE_BYTES else self._in_thread

    async def between_waits(self, compute: Compute, work: Coroutine[Any, Any, R]) -> R:
        """Have `compute` run a coroutine that is pure but for its waits, each of which is marked `BackOnTheLoop`."""
        if compute != self._in_thread:
            return await work
        pause, result = await compute(_resume, partial(work.send, None))
        while pause:
            try:
                go_on = partial(work.send, await pause.wait())
            except Exception as error:  # noqa: BLE001
                go_on = partial(work.throw, error)
            pause, result = await compute(_resume, go_on)
        return cast(R, result)

    async def _unless_costly(self, step: Callable[[*A], R], /, *arguments: *A) -> R:
        """Run a step on the loop. If its CEL turns out costly, run it anew in the thread."""
        earlier = ALLOWANCE.set(Allowance())
        try:
            return step(*arguments)
        except AllowanceSpent:
            pass
        finally:
            ALLOWANCE.reset(earlier)
        return await self._in_thread(step, *arguments)

    async def _in_thread(self, step: Callable[[*A], R], /, *arguments: *A) -> R:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, step, *arguments)
        finally:
            remembered.forget_all()  # It bounds the number of parts that it keeps alive, and not their size.

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
