"""The only module that reads the time or sleeps, so that a test can replace both."""

import asyncio
import heapq
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def now(self) -> datetime: ...

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer: ...


class RealClock:
    """Also the clock of whatever faces outside (certificates, sockets), whichever clock its cluster follows."""

    def now(self) -> datetime:
        return datetime.now(UTC)

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)


@dataclass(order=True)
class _VirtualTimer:
    due: datetime
    sequence: int  # Timers that are due together fire in the order in which they were set.
    callback: Callable[[], object] | None = field(compare=False)

    def cancel(self) -> None:
        self.callback = None


class VirtualClock:
    """Stands still until it is moved."""

    def __init__(self, start: datetime) -> None:
        self._now = start.astimezone(UTC)
        self.elapsed = timedelta()  # How far `step` has moved it. Unlike the date, this never goes back.
        self._timers: list[_VirtualTimer] = []
        self._sequence = itertools.count()
        self._sweep_at = 1024

    def now(self) -> datetime:
        return self._now

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        if seconds <= 0:
            return asyncio.get_running_loop().call_soon(callback)
        if len(self._timers) >= self._sweep_at:
            self._timers = sorted(timer for timer in self._timers if timer.callback)
            self._sweep_at = 2 * len(self._timers) + 1024
        timer = _VirtualTimer(self._now + timedelta(seconds=seconds), next(self._sequence), callback)
        heapq.heappush(self._timers, timer)
        return timer

    def jump(self, to: datetime) -> None:
        """Back or forth, and fire nothing: each timer still has as long to run."""
        for timer in self._timers:
            timer.due += to - self._now
        self._now = to

    def next_due(self) -> datetime | None:
        while self._timers and not self._timers[0].callback:
            heapq.heappop(self._timers)
        return self._timers[0].due if self._timers else None

    def step(self, until: datetime) -> bool:
        """Move to the next timer, and fire all that are due then. With none by `until`, move there and return False."""
        has_fired = False
        while self._timers and self._timers[0].due <= until:
            timer = heapq.heappop(self._timers)
            if timer.callback:
                self._move_to(until := timer.due)
                timer.callback()
                has_fired = True
        self._move_to(max(self._now, until))
        return has_fired

    def _move_to(self, moment: datetime) -> None:
        self.elapsed += moment - self._now
        self._now = moment


def stopwatch() -> float:
    """Return real seconds since some fixed moment, for measuring how long work takes."""
    return time.perf_counter()


async def checkpoint() -> None:
    """Let the other tasks run."""
    await asyncio.sleep(0)
