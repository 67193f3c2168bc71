"""The metrics of one work queue, under the names that client-go gives them."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import TypeVar

from wherry.clock import stopwatch
from wherry.metrics import Metrics, counter, gauge, histogram

K = TypeVar("K", bound=Hashable)
R = TypeVar("R")
_ADDS = counter("workqueue_adds_total", "Keys that were queued.", "name")
_RETRIES = counter("workqueue_retries_total", "Keys whose work failed.", "name")
_DEPTH = gauge("workqueue_depth", "Keys that wait.", "name")
_WAIT = histogram("workqueue_queue_duration_seconds", "Time for which a key waited.", "name")
_WORK = histogram("workqueue_work_duration_seconds", "Time of the work on a key.", "name")
_ALL = (_ADDS, _RETRIES, _DEPTH, _WAIT, _WORK)


def _label(name: str) -> str:
    return name.removesuffix("-controller").replace("-", "_").replace(" ", "_")


def declare_queue(metrics: Metrics, name: str) -> None:
    metrics.declare(_ALL, _label(name))


class QueueMetrics:
    def __init__(self, metrics: Metrics, name: str) -> None:
        self._metrics = metrics
        self._name = _label(name)
        self._queued_at: dict[Hashable, float] = {}

    def queued(self, key: Hashable) -> None:
        self._queued_at[key] = stopwatch()
        self._metrics.add(_ADDS, self._name)
        self._metrics.add(_DEPTH, self._name)

    async def measured(self, key: K, work: Callable[[K], Awaitable[R]]) -> R:
        if (queued_at := self._queued_at.pop(key, None)) is not None:
            self._metrics.add(_DEPTH, self._name, amount=-1)
            self._metrics.observe(_WAIT, stopwatch() - queued_at, self._name)
        try:
            with self._metrics.timing(_WORK, self._name):
                return await work(key)
        except Exception:
            self._metrics.add(_RETRIES, self._name)
            raise

    def worker_ended(self, worker: asyncio.Task[None]) -> None:
        """If the queue has stopped, take its keys out of the depth, which a later queue of this name shares."""
        if worker.cancelled():
            self._metrics.add(_DEPTH, self._name, amount=-len(self._queued_at))
            self._queued_at.clear()
