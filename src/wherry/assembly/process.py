"""Runs a process's work until the process is told to stop."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any

from wherry.api.errors import ApiError
from wherry.assembly.watchdog import answering_watchdog
from wherry.clock import RealClock
from wherry.tasks import Tasks, first_of

Work = Callable[[Tasks, AsyncExitStack], Coroutine[Any, Any, object]]


def new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


async def run_until_stopped(work: Work, stopping: asyncio.Event) -> None:
    """Run `work` until `stopping` is set or one of its tasks fails, and then unwind its stack.

    If `work` returns, all that it started is stopped, and it is run again.
    """
    with answering_watchdog():
        while not stopping.is_set():
            async with AsyncExitStack() as stack:
                tasks = Tasks(RealClock())
                stack.push_async_callback(tasks.stop)
                await first_of(work(tasks, stack), stopping.wait(), tasks.raise_failure())


def on_shutdown(stack: AsyncExitStack, step: Callable[[], Awaitable[None]], seconds: float) -> None:
    """Take a step as the stack unwinds. It only spares others a wait, so the stop does not hang on it."""

    async def briefly() -> None:
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(seconds):
                await step()

    stack.push_async_callback(briefly)
