"""One priority level: its seats, and the queues in which flows wait for them."""

import asyncio
import random
from collections import deque
from functools import lru_cache
from typing import NamedTuple

from wherry.api.types.flowcontrol import QueuingConfiguration

LONGEST_WAIT = 15  # Seconds.


class Rejected(Exception):
    """A request got no seat. The argument is the reason, as the metrics name it."""


class _Waiter(NamedTuple):
    seats: int
    seated: asyncio.Future[None]


@lru_cache(maxsize=1024)
def _hand(flow: str, queues: int, size: int) -> list[int]:
    """Choose a flow's queues by shuffle sharding. Two flows seldom share all, so one cannot starve another."""
    return random.Random(flow).sample(range(queues), size)


class PriorityLevel:
    def __init__(self) -> None:
        self.limit, self.taken = 1, 0
        self._queuing: QueuingConfiguration | None = None
        self._queues: dict[int, deque[_Waiter]] = {}  # Those that are not empty, in the order of their turns.

    @property
    def waiting(self) -> int:
        return sum(map(len, self._queues.values()))

    def configure(self, limit: int, queuing: QueuingConfiguration | None) -> None:
        self.limit, self._queuing = limit, queuing
        self._dispatch()

    def _has_room(self, seats: int) -> bool:
        return self.taken + seats <= self.limit or (not self.taken and self.limit > 0)

    async def enter(self, flow: str, seats: int) -> None:
        """Wait for seats, or raise Rejected. The caller must give them back with `leave`."""
        if not self._queues and self._has_room(seats):
            self.taken += seats
            return
        if not (queuing := self._queuing):
            raise Rejected("concurrency-limit")
        number = min(_hand(flow, queuing.queues, queuing.hand_size), key=lambda each: len(self._queues.get(each, ())))
        if len(self._queues.get(number, ())) >= queuing.queue_length_limit:
            raise Rejected("queue-full")
        waiter = _Waiter(seats, asyncio.get_running_loop().create_future())
        self._queues.setdefault(number, deque()).append(waiter)
        try:
            async with asyncio.timeout(LONGEST_WAIT):
                await asyncio.shield(waiter.seated)
        except (TimeoutError, asyncio.CancelledError) as error:
            self._give_up(number, waiter)
            if isinstance(error, TimeoutError):
                raise Rejected("time-out") from None
            raise

    def _give_up(self, number: int, waiter: _Waiter) -> None:
        if not waiter.seated.done():
            self._queues[number].remove(waiter)
            if not self._queues[number]:
                del self._queues[number]
        self.leave(waiter.seats if waiter.seated.done() else 0)

    def leave(self, seats: int) -> None:
        self.taken -= seats
        self._dispatch()

    def _dispatch(self) -> None:
        while self._queues:
            number = next(iter(self._queues))
            if not self._has_room(self._queues[number][0].seats):
                return
            queue = self._queues.pop(number)
            waiter = queue.popleft()
            if queue:
                self._queues[number] = queue
            self.taken += waiter.seats
            waiter.seated.set_result(None)
