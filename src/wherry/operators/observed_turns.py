"""The turns of any program but Python's, which is taken to be idle when all its threads sleep."""

import math
import signal

from wherry.clock import Clock
from wherry.operators import goclock
from wherry.operators.child import Child
from wherry.operators.goclock import GoClock
from wherry.operators.link import Link
from wherry.operators.other_services import OtherServices
from wherry.operators.turns import Turns
from wherry.operators.waits import pause, real_seconds

# Clients poll for a full cache, and limit their rate, with short sleeps. Those belong to the work that is in hand.
_SHORT_SLEEP, _MOST_SHORT_SLEEPS = 0.25, 5.0
_ROUNDING = 0.02  # Go tells its next timer in whole milliseconds, and errors add up along a chain of timers.
_STARVING_SECONDS, _MOST_LOOKS = 1, 10
# Go's libraries tick twice a second for nothing. The longer an operator has been quiet, the more ticks are joined.
_STRIDES = (60, 30, 10, 5, 1)
_FINEST_STRIDE, _MOST_LATENESS, _ENOUGH_STEPS = 0.01, 0.05, 200


class ObservedTurns(Turns):
    def __init__(self, child: Child, link: Link, clock: Clock) -> None:
        super().__init__(child, link, clock)
        self._services = OtherServices(link.port)
        self._clocks: dict[int, GoClock] = {}  # By process.
        self._refused: set[int] = set()
        self._lead = 0.0  # How far the short sleeps have moved Go's monotonic clock beyond the cluster's.
        self._short_sleeps = 0.0  # Their sum since the last rest.
        self._heard = self._worked = self._seconds()  # When anything last passed, and anything that was no routine.
        self._printed, self._was_advancing = child.output.size, False
        self._find_clocks()
        child.send_signal(signal.SIGCONT)

    def _seconds(self) -> float:
        """Return the time by the program's own clock."""
        return self._time()[1] / 10**6 + self._lead if self._clocks else real_seconds()

    def _go_time(self) -> tuple[int, int]:
        date, elapsed = self._time()
        return date * 1000, elapsed * 1000 + round(self._lead * 10**9)

    def _find_clocks(self) -> None:
        """Take over the clock of each new Go process, such as one that a script or `go run` has started."""
        had_clocks = bool(self._clocks)
        for pid in [pid for pid in self._clocks if pid not in self._child.pids or self._child.has_ended]:
            self._clocks.pop(pid).close()
        for pid in self._child.pids if self._virtual else ():
            if pid not in self._clocks and pid not in self._refused and goclock.is_go(f"/proc/{pid}/exe"):
                try:
                    self._clocks[pid] = GoClock(pid, *self._go_time())
                except OSError as error:
                    self._refused.add(pid)
                    self._child.output.add(f"wherry cannot move this program's clock: {error}\n".encode())
        if had_clocks != bool(self._clocks):
            self._heard = self._worked = self._seconds()

    async def _fall_asleep(self) -> bool:
        """Wait until it is idle, or has been at work for long while its requests wait."""
        for attempt in range(_MOST_LOOKS):
            if not await self._child.fall_asleep(lambda waited: waited > _STARVING_SECONDS and self._link.has_input()):
                return False
            self._find_clocks()
            if all(clock.find_timer() for clock in self._clocks.values()):
                break
            await pause(attempt / 1000)
        return True

    async def take(self) -> bool:
        has_moved = [clock for clock in self._clocks.values() if clock.set(*self._go_time())]
        is_asleep = await self._fall_asleep()
        for clock in has_moved:  # Only now, as one that was awake may have read the old time.
            clock.wake()
        if has_moved:
            is_asleep = await self._fall_asleep()
        is_backed_up = False
        for connection in self._link.output():  # One by one, so that its threads do not race each other.
            if self._link.send(connection):
                is_asleep = is_asleep and await self._fall_asleep()
                is_backed_up |= connection.is_backed_up
                self._heard = self._seconds()
        if self._printed != self._child.output.size:
            self._printed, self._worked = self._child.output.size, self._seconds()
        return is_backed_up or not is_asleep

    async def linger(self, advancing: float) -> bool:
        if self._services.are_awaited(self._child.pids):
            self._worked = self._seconds()
            await pause(0.002, self._link)
            return True
        has_more = self._skip_short_sleep(advancing) if self._clocks else await self._await_short_sleep()
        if not has_more:
            self._short_sleeps = 0
        return has_more

    def _skip_short_sleep(self, advancing: float) -> bool:
        if self._was_advancing and not advancing:
            self._heard = max(self._heard, self._seconds() - _SHORT_SLEEP + _ROUNDING)
        self._was_advancing = bool(advancing)
        if (wait := self._go_timer()) is None:
            return False
        wait += 0.001
        is_short = self._seconds() + wait <= self._heard + _SHORT_SLEEP and self._short_sleeps < _MOST_SHORT_SLEEPS
        if wait <= self.allowance:
            self.allowance -= wait
        elif advancing or not is_short:
            self._heard = self._heard if advancing else -math.inf
            return False
        self._lead += wait
        self._short_sleeps += wait
        return True

    async def _await_short_sleep(self) -> bool:
        start = real_seconds()
        if start >= self._heard + _SHORT_SLEEP or self._short_sleeps >= _MOST_SHORT_SLEEPS:
            return False
        await pause(self._heard + _SHORT_SLEEP - start, self._link, self._child.news)
        self._short_sleeps += real_seconds() - start
        return True

    def _go_timer(self) -> float | None:
        return min((clock.wait for clock in self._clocks.values() if clock.wait), default=None)

    def next_timer(self, advancing: float) -> float | None:
        if (wait := self._go_timer()) is None:
            return None
        quiet = self._seconds() - self._worked
        longest = min(quiet * _MOST_LATENESS, advancing / _ENOUGH_STEPS)
        stride = next((stride for stride in _STRIDES if stride <= longest), _FINEST_STRIDE)
        # Counted from its last work, so that a timer of a round length which it set then is met exactly.
        return max(math.ceil((quiet + wait) / stride - 1e-6) * stride - quiet, _FINEST_STRIDE)

    def note_request(self, *, is_routine: bool) -> None:
        self._heard = self._seconds()
        if not is_routine:
            self._worked = self._heard

    def close(self) -> None:
        while self._clocks:
            self._clocks.popitem()[1].close()
