"""Defines a work queue that holds each key once, and never gives a key to two workers at a time."""

import heapq
import itertools
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Hashable
from datetime import datetime, timedelta
from typing import Generic, NamedTuple, TypeVar

from wherry.api.errors import ApiError
from wherry.backoff import back_off
from wherry.client.queue_metrics import QueueMetrics, declare_queue
from wherry.clock import Timer, checkpoint
from wherry.frozen import Frozen
from wherry.tasks import Tasks

K = TypeVar("K", bound=Hashable)
log = logging.getLogger(__name__)

# These only say that someone else wrote first, which the next try will see.
RACES = ("Conflict", "NotFound", "AlreadyExists")
_RACES_WITHOUT_DELAY = 5
_NAMESPACES_AT_ONCE = 16


class Requeue(Frozen):
    at: datetime

    @staticmethod
    def at_first(*moments: datetime | None) -> "Requeue | None":
        first = min(filter(None, moments), default=None)
        return Requeue(first) if first else None


class Lane(NamedTuple):
    """A group of keys. Lanes of one priority take turns, so that a flood in one holds up no other."""

    priority: int = 0
    name: str = ""


class WorkQueue(Generic[K]):
    """Runs `work` on each queued key, and retries with back-off if it raises. Workers exist only while needed."""

    def __init__(
        self,
        tasks: Tasks,
        name: str,
        work: Callable[[K], Awaitable[Requeue | None]],
        workers: int = 4,
        lane: Callable[[K], Lane] = lambda _: Lane(),
        namespace_of: Callable[[K], str] | None = None,
    ) -> None:
        """With `namespace_of`, each namespace has so many workers, and one whose requests hang holds up no other."""
        self._tasks, self._name, self._work, self._workers = tasks, name, work, workers
        self._spare_workers = workers * _NAMESPACES_AT_ONCE if namespace_of else workers
        self._lane, self._namespace_of = lane, namespace_of
        self._admitted: dict[str, int] = {}  # How many keys of each namespace are in line or running.
        self._held: dict[str, deque[K]] = {}  # The further ones.
        self._arrivals = itertools.count()
        self._ready: set[K] = set()
        self._order: list[tuple[int, int, int, K]] = []  # A heap of those in line, by priority, turn and arrival.
        self._turn = 0
        self._last_turns: dict[Lane, int] = {}
        self._running: dict[K, bool] = {}  # True once the key has been added again.
        self._timers: dict[K, tuple[datetime, Timer]] = {}
        self._failures: dict[K, int] = {}
        self._metrics: QueueMetrics | None = None  # From the first key after a scrape on.
        declare_queue(tasks.metrics, name)

    def __contains__(self, key: K) -> bool:
        """Tell whether a key is in line, or is being worked on."""
        return key in self._ready or key in self._running

    def add(self, key: K) -> None:
        if key in self._running:
            self._running[key] = True
        elif key not in self._ready and not self._tasks.stopped:
            is_in_line = self._admit(key)
            if is_in_line and self._spare_workers:
                self._spare_workers -= 1
                worker = self._tasks.spawn(self._drain(), self._name)
                if self._metrics:
                    worker.add_done_callback(self._metrics.worker_ended)

    def _admit(self, key: K) -> bool:
        """Put a key in line, unless its namespace has all its workers already."""
        self._ready.add(key)
        if self._tasks.metrics.is_on:
            self._metrics = self._metrics or QueueMetrics(self._tasks.metrics, self._name)
            self._metrics.queued(key)
        if self._namespace_of:
            namespace = self._namespace_of(key)
            if (admitted := self._admitted.get(namespace, 0)) == self._workers:
                self._held.setdefault(namespace, deque()).append(key)
                return False
            self._admitted[namespace] = admitted + 1
        self._line_up(key)
        return True

    def _release(self, namespace: str) -> None:
        if held := self._held.get(namespace):
            self._line_up(held.popleft())
            if not held:
                del self._held[namespace]
        elif self._admitted[namespace] == 1:
            del self._admitted[namespace]
        else:
            self._admitted[namespace] -= 1

    def _line_up(self, key: K) -> None:
        lane = self._lane(key)
        turn = self._last_turns[lane] = max(self._last_turns.get(lane, 0), self._turn) + 1
        heapq.heappush(self._order, (-lane.priority, turn, next(self._arrivals), key))

    def add_at(self, key: K, due: datetime) -> None:
        """Add a key at a later time. A key keeps only its earliest timer, which any work on the key cancels."""
        if (set_for := self._timers.get(key)) and set_for[0] <= due:
            return
        self._cancel_timer(key)
        clock = self._tasks.clock
        self._timers[key] = due, clock.call_later((due - clock.now()).total_seconds(), lambda: self.add(key))

    def _cancel_timer(self, key: K) -> None:
        if set_for := self._timers.pop(key, None):
            set_for[1].cancel()

    async def _drain(self) -> None:
        while self._order:
            _, self._turn, _, key = heapq.heappop(self._order)
            self._ready.remove(key)
            self._cancel_timer(key)
            self._running[key] = False
            requeue = await self._attempt(key)
            if self._namespace_of:
                self._release(self._namespace_of(key))
            if self._running.pop(key):
                self._admit(key)
            elif requeue:
                self.add_at(key, requeue.at)
            await checkpoint()
        self._last_turns.clear()
        self._spare_workers += 1

    async def _attempt(self, key: K) -> Requeue | None:
        try:
            requeue = await (self._metrics.measured(key, self._work) if self._metrics else self._work(key))
        except Exception as error:
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            if not isinstance(error, ApiError):
                log.exception("%s failed on %s", self._name, key)
            elif error.reason in RACES:
                failures -= _RACES_WITHOUT_DELAY
            elif all(cause.reason != "NamespaceTerminating" for cause in error.causes):  # The key will soon be gone.
                log.info("%s will try %s again: %s", self._name, key, error)
            return Requeue(self._tasks.clock.now() + timedelta(seconds=back_off(failures, first=0.01, longest=300)))
        self._failures.pop(key, None)
        return requeue
