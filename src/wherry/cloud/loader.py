"""Loads a provider from its entry point, onto a thread of its own: even one that blocks holds up only itself."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from importlib.metadata import entry_points
from typing import Any

from wherry.cloud.guard import Cloud, CloudFailure, guarded
from wherry.cloud.interface import NodeGroup

GROUP = "wherry.cloud_providers"
_RECHECK = timedelta(minutes=5)
_MOST_CALLS = 256


class _ProviderThread:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._is_closed = asyncio.Event()
        self._free_slots = threading.Semaphore(_MOST_CALLS)
        self._calls: set[asyncio.Task[None]] = set()
        threading.Thread(target=self._run_loop, name="cloud provider", daemon=True).start()

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._is_closed.wait())

    def close(self) -> None:
        """End the thread without waiting for it, since it may never come back."""
        self._loop.call_soon_threadsafe(self._is_closed.set)

    async def run(self, call: Callable[[], Awaitable[Any]]) -> Any:
        if not self._free_slots.acquire(blocking=False):
            raise RuntimeError(f"{_MOST_CALLS} earlier calls have yet to end")
        reply: Future[Any] = Future()
        self._loop.call_soon_threadsafe(self._begin, call, reply)
        return await asyncio.wrap_future(reply)

    def _begin(self, call: Callable[[], Awaitable[Any]], reply: Future[Any]) -> None:
        def cancel(_: object) -> None:
            if reply.cancelled():
                with suppress(RuntimeError):  # The loop has closed, and the task with it.
                    self._loop.call_soon_threadsafe(task.cancel)

        task = self._loop.create_task(_answer(call, reply))
        self._calls.add(task)
        task.add_done_callback(self._ended)
        reply.add_done_callback(cancel)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._calls.remove(task)
        self._free_slots.release()


async def _answer(call: Callable[[], Awaitable[Any]], reply: Future[Any]) -> None:
    if reply.cancelled():  # What was given up on while the loop was blocked must not happen late.
        return
    with suppress(InvalidStateError):  # The caller has stopped waiting.
        try:
            reply.set_result(await call())
        except SystemExit as error:
            reply.set_exception(RuntimeError(f"it tried to exit, with {error.code!r}"))
        except Exception as error:  # noqa: BLE001
            reply.set_exception(error)


@asynccontextmanager
async def loaded(
    name: str, options: Mapping[str, Any], groups: Sequence[NodeGroup], seconds: float
) -> AsyncIterator[Cloud]:
    """Load a provider by its name. Raises CloudFailure."""
    installed = entry_points(group=GROUP)
    if name not in installed.names:
        choices = ", ".join(["external", "local", *sorted(installed.names)])
        raise CloudFailure(f"there is no cloud provider {name!r}. Install its package, or choose from: {choices}")

    async def make() -> object:
        return installed[name].load()(dict(options), list(groups))

    thread = _ProviderThread()
    try:
        provider = await guarded(f"the start of the cloud provider {name}", thread.run(make), seconds)
        yield Cloud(provider, seconds, thread.run, _RECHECK)
    finally:
        thread.close()
