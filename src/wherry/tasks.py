"""Owns a cluster's tasks, and so knows when nothing is left to do.

A task counts as busy from its start, but for the time that it spends in `Signal.wait`, `Tasks.sleep`, `Tasks.gather`
or a `Tasks.idle` block. A wait of any other kind therefore holds `settle` up, and never lets it return early.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from typing import Any, NoReturn, TypeVar

from wherry.clock import Clock, checkpoint
from wherry.metrics import Metrics

R = TypeVar("R")
log = logging.getLogger(__name__)


class _Activity:
    """Shared by all the scopes of one cluster."""

    def __init__(self) -> None:
        self.busy: dict[object, str] = {}
        self.restless: dict[object, str] = {}  # Of those that may be excused: busy since they were last looked at.
        self.starts = 0  # How often anything has turned busy.
        self.yielding = 0  # How many tasks will go on as soon as the others rest.
        self.at_rest = asyncio.Event()
        self.at_rest.set()
        self.failure: BaseException | None = None
        self.failed = asyncio.Event()

    def start(self, worker: object, name: str) -> None:
        self.busy[worker] = name
        self.starts += 1
        self.at_rest.clear()

    def stop(self, worker: object) -> str | None:
        name = self.busy.pop(worker, None)
        if not self.busy:
            self.at_rest.set()
        return name


class _Idle:
    """Counts the present task as idle within a block. Every wait has one, and a generator would cost more."""

    def __init__(self, activity: _Activity) -> None:
        self._activity = activity

    def __enter__(self) -> None:
        self._task = asyncio.current_task()
        name = self._activity.restless.pop(self._task, None)
        self._name = self._activity.stop(self._task) or name

    def __exit__(self, *_: object) -> None:
        if self._name is not None:
            self._activity.start(self._task, self._name)


class Tasks:
    """A scope of tasks. An exception that leaves one of them is a fault in the whole cluster: `settle` raises it."""

    def __init__(self, clock: Clock, parent: "Tasks | None" = None, metrics: Metrics | None = None) -> None:
        self.clock = clock
        self.metrics: Metrics = metrics or (parent.metrics if parent else Metrics())  # Of the component at work here.
        self._parent = parent
        self._activity: _Activity = parent._activity if parent else _Activity()
        self._running: dict[asyncio.Task[Any], None] = {}
        self._scopes: dict[Tasks, None] = {}
        self.on_stop: dict[Callable[[], object], None] = {}  # For what waits without a task.
        self.stopped = False

    def scope(self, metrics: Metrics | None = None) -> "Tasks":
        """Tasks that can be stopped by themselves, and are stopped with these."""
        scope = Tasks(self.clock, self, metrics)
        self._scopes[scope] = None
        return scope

    def spawn(self, work: Coroutine[Any, Any, R], name: str) -> asyncio.Task[R]:
        task = asyncio.create_task(work, name=name)
        self._running[task] = None
        self._activity.start(task, name)
        task.add_done_callback(self._finished)
        if self.stopped:  # A late timer or event must not bring a scope back to life.
            task.cancel()
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        del self._running[task]
        with suppress(asyncio.CancelledError):  # Once it has raised that, a task no longer keeps all its frames alive.
            if error := task.exception():
                log.error("%s failed", task.get_name(), exc_info=error)
                self._activity.failure = self._activity.failure or error
                self._activity.failed.set()
        self._activity.stop(task)

    async def stop(self) -> None:
        """Cancel every task and wait for it: the newest scope first, and then this one's own."""
        self._take_no_more()  # Or the scopes whose turn is yet to come would keep the loop busy meanwhile.
        for scope in reversed(list(self._scopes)):
            await scope.stop()
        while self.on_stop:
            self.on_stop.popitem()[0]()
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(list(self._running))
        if self._parent:
            self._parent._scopes.pop(self, None)

    def _take_no_more(self) -> None:
        self.stopped = True
        for scope in self._scopes:
            scope._take_no_more()

    def idle(self) -> AbstractContextManager[None]:
        """The present task only waits for something to happen."""
        return _Idle(self._activity)

    async def sleep(self, seconds: float) -> None:
        await Signal(self).wait(seconds)

    @asynccontextmanager
    async def timeout(self, seconds: float) -> AsyncIterator[None]:
        """`asyncio.timeout`, by the cluster's clock."""
        async with asyncio.timeout(None) as limit:
            timer = self.clock.call_later(seconds, lambda: limit.reschedule(0))
            try:
                yield
            finally:
                timer.cancel()

    def excuse_if_stuck(self, task: asyncio.Task[Any], seconds: float) -> None:
        """Count a task as idle whenever it has gone so many real seconds without an idle wait, until its next one."""
        activity, loop = self._activity, asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def look() -> None:
            nonlocal timer
            if task in activity.restless:
                activity.stop(task)
            elif task in activity.busy:
                activity.restless[task] = activity.busy[task]
            timer = loop.call_later(seconds, look)

        def forget(_: object) -> None:
            timer.cancel()
            activity.restless.pop(task, None)

        timer = loop.call_later(seconds, look)
        task.add_done_callback(forget)

    async def gather(self, works: Iterable[Coroutine[Any, Any, R]]) -> list[R]:
        """Run side by side. All run to their end before the first exception, if any, is raised."""
        results: dict[int, R] = {}
        errors: list[Exception] = []
        done = Signal(self)

        async def run(index: int, work: Coroutine[Any, Any, R]) -> None:
            try:
                results[index] = await work
            except Exception as error:  # noqa: BLE001
                errors.append(error)
            done.set()

        works = list(works)
        scope = self.scope()
        try:
            for index, work in enumerate(works):
                scope.spawn(run(index, work), getattr(work, "__qualname__", "work"))
            while len(results) + len(errors) < len(works):
                await done.wait()
        finally:
            await scope.stop()
            for work in works:
                work.close()
        if errors:
            del errors[1:]
            raise errors.pop()  # Its traceback leads to the list, and a cycle would outlive the error by far.
        return [results[index] for index in range(len(works))]

    async def settle(self) -> None:
        """Return once every task of the cluster waits for the clock or for the outside."""
        await self._rest()
        while self._activity.yielding or self._activity.busy:
            await self._rest()

    async def settle_others(self) -> None:
        """`settle` for a task that is itself at work."""
        self._activity.yielding += 1
        try:
            with self.idle():
                await self._rest()
        finally:
            self._activity.yielding -= 1

    async def _rest(self) -> None:
        activity = self._activity
        while True:
            await activity.at_rest.wait()
            starts = activity.starts
            # Whoever has been woken runs within two turns of the loop: one for a timer that is due, one for its task.
            await checkpoint()
            await checkpoint()
            if activity.failure:
                raise activity.failure
            if activity.starts == starts and not activity.busy:
                return

    @property
    def starts(self) -> int:
        """How often any task of the cluster has turned busy."""
        return self._activity.starts

    def at_work(self) -> list[str]:
        return sorted(set(self._activity.busy.values()))

    async def raise_failure(self) -> NoReturn:
        """Wait for the first exception that leaves a task, and raise it."""
        await self._activity.failed.wait()
        assert self._activity.failure
        raise self._activity.failure


async def first_of(*works: Coroutine[Any, Any, object]) -> None:
    """Run these until one ends, and cancel the others. For use from outside a cluster: `settle` does not see them."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in done:
        task.result()


class Signal:
    """Wakes the tasks that wait for it. If none does, the next to come is let through."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._is_set = False
        self._waiters: list[asyncio.Future[bool]] = []

    def set(self) -> None:
        self._is_set = True
        for waiter in self._waiters:
            _resolve(waiter, True)

    async def wait(self, timeout: float | None = None) -> bool:
        """False if `timeout` seconds pass on the cluster's clock first."""
        if not self._is_set:
            waiter: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
            timer = None if timeout is None else self._tasks.clock.call_later(timeout, lambda: _resolve(waiter, False))
            self._waiters.append(waiter)
            try:
                with self._tasks.idle():
                    if not await waiter:
                        return False
            finally:
                self._waiters.remove(waiter)
                if timer:
                    timer.cancel()
        self._is_set = False
        return True

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait until `condition` holds. It is looked at each time that the signal is set."""
        while not condition():
            await self.wait()


def _resolve(waiter: asyncio.Future[bool], result: bool) -> None:
    if not waiter.done():
        waiter.set_result(result)
