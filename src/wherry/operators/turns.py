"""What the two ways to give an operator its turn have in common."""

from abc import ABC, abstractmethod
from datetime import UTC, datetime, timedelta

from wherry.clock import Clock, VirtualClock
from wherry.operators.child import Child
from wherry.operators.link import Link

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class Turns(ABC):
    def __init__(self, child: Child, link: Link, clock: Clock) -> None:
        self._child, self._link = child, link
        self._virtual = clock if isinstance(clock, VirtualClock) else None
        self.allowance = 0.0  # Seconds that its clock may run ahead, while something waits that moves no time.
        self.stack: list[str] = []  # Where it is, if that is known, in a turn that takes long.

    def _time(self) -> tuple[int, int]:
        """Return the virtual date, and how far the clock has been advanced, both in microseconds."""
        assert self._virtual
        return (self._virtual.now() - _EPOCH) // _MICROSECOND, self._virtual.elapsed // _MICROSECOND

    @abstractmethod
    async def take(self) -> bool:
        """Send the cluster's output, and wait until the operator is idle. Return whether it needs another turn."""

    @abstractmethod
    async def linger(self, advancing: float) -> bool:
        """Return whether an idle operator has more to do after all. `advancing` is the span of an `advance`, or 0."""

    @abstractmethod
    def next_timer(self, advancing: float) -> float | None:
        """Return in how many seconds, by the cluster's clock, the operator needs its next turn."""

    @abstractmethod
    def note_request(self, *, is_routine: bool) -> None:
        """Hear of a request. Watches and the renewals of leases are routine."""

    @abstractmethod
    def close(self) -> None: ...
