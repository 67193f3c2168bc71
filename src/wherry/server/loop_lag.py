"""Measures how long ready work waits for the event loop, for as long as someone scrapes."""

from wherry.clock import RealClock, stopwatch
from wherry.metrics import histogram
from wherry.tasks import Tasks

_LAG = histogram("wherry_event_loop_lag_seconds", "How late a timer fires, which is how long any request must wait.")
_PERIOD_SECONDS = 2
_SECONDS_AFTER_A_SCRAPE = 300


class LoopLag:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._until = 0.0
        self._due: float | None = None

    def keep_measuring(self) -> None:
        self._until = stopwatch() + _SECONDS_AFTER_A_SCRAPE
        if self._due is None:
            self._tick()

    def _tick(self) -> None:
        now = stopwatch()
        if self._due is not None:
            self._tasks.metrics.observe(_LAG, max(now - self._due, 0))
        self._due = None
        if now < self._until and not self._tasks.stopped:
            self._due = now + _PERIOD_SECONDS
            RealClock().call_later(_PERIOD_SECONDS, self._tick)
