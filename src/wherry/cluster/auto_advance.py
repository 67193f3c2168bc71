"""`AutoAdvance`: moves a virtual clock to its next timer whenever all is idle and someone is waiting.

The cluster's own callers say when they wait. A client outside is taken to wait while it watches, follows a log, or
reads the same unchanged thing again. Nothing tells when such a client has dealt with a change, so the clock then
pauses for a moment of real time, and gathers speed from there.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from wherry.api.errors import ApiError
from wherry.assembly.control_plane import ControlPlane
from wherry.clock import VirtualClock
from wherry.server.call import Call, Outcome
from wherry.server.chains.authorization import AccessAttributes
from wherry.store.entry import Entry

if TYPE_CHECKING:
    from aiohttp import web

    from wherry.wire.http import Handler

_HORIZON = timedelta(days=366)  # Of one wait. Timers further off stand for "never".
# The rest are real seconds.
_PAUSE, _DOUBLING, _GLANCE = 0.15, 0.05, 0.02
_FIRST_LEAD, _MOST_LEAD_A_SECOND = 10, 86_400
_POLLING, _POLL_LASTS, _READ_IS_REMEMBERED = 0.2, 0.5, 60


def _lead(quiet_seconds: float, most_a_second: float) -> timedelta:
    """Return how far the clock may have moved, so long after the last thing that a client outside did or saw."""
    seconds = quiet_seconds - _PAUSE
    if seconds <= 0:
        return timedelta()
    return timedelta(seconds=min(_FIRST_LEAD * 2 ** min(seconds / _DOUBLING, 64), most_a_second * seconds))


@dataclass
class _Reads:
    """The reads of one thing since it last changed."""

    first: float
    last: float
    connection: object
    count: int = 1
    waits_until: float = 0


class AutoAdvance:
    def __init__(self, plane: ControlPlane, clock: VirtualClock, after_step: Callable[[], object]) -> None:
        self._plane, self._clock, self._after_step = plane, clock, after_step
        self._real_time = asyncio.get_running_loop().time
        self._horizons: list[timedelta] = []  # One for each of the cluster's own callers that waits.
        self._streams: list[AccessAttributes] = []
        self._reads: dict[AccessAttributes, _Reads] = {}  # The one that was read last comes last.
        self._holds = 0
        self._quiet_since = self._real_time(), clock.elapsed
        self._wanted = asyncio.Event()

    def start(self) -> None:
        self._plane.server.on_write.append(self._note_write)
        self._plane.functions.programs.waiting = self.waiting
        self._task = asyncio.create_task(self._run(), name="the clock")

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)  # A task's failure is for `settle` to raise.

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._horizons.append(horizon := self._clock.elapsed + _HORIZON)
        self._wanted.set()
        try:
            yield
        finally:
            self._horizons.remove(horizon)
            self._pause()

    async def wait_for(self, work: Coroutine[Any, Any, None]) -> None:
        """Do work that waits for the cluster. It counts as the cluster's own, so that it misses no moment."""

        async def run() -> BaseException | None:
            with self.waiting():
                try:
                    await work
                except asyncio.CancelledError:
                    raise
                except BaseException as error:  # noqa: BLE001
                    return error  # It is the caller's, and no fault of the whole cluster.
            return None

        task = self._plane.tasks.spawn(run(), "a wait")
        task.add_done_callback(lambda _: work.close())
        if error := await task:
            raise error

    @contextmanager
    def held(self) -> Iterator[None]:
        """Leave the clock alone, while the test itself acts."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1

    def _pause(self) -> None:
        """Note that somebody outside has done or seen something, and may be about to do more."""
        self._quiet_since = self._real_time(), self._clock.elapsed

    def observing(self, handler: "Handler") -> "Handler":
        """Wrap the handler of the API's port."""
        from wherry.server.http.routes import is_on, route

        async def handle(http: "web.BaseRequest") -> "web.StreamResponse":
            try:
                access = route(http.method, http.rel_url.raw_path, http.query).access
            except ApiError:
                return await handler(http)
            if access.verb == "watch" or access.subresource == "attach" or is_on(http.query.get("follow")):
                with self._streaming(access):
                    return await handler(http)
            if (
                access.verb in ("get", "list")
                and access.subresource in ("", "status", "scale", "log")
                and access.resource
            ):
                self._note_read(access, http.transport)
            else:
                self._pause()
            return await handler(http)

        return handle

    @contextmanager
    def _streaming(self, access: AccessAttributes) -> Iterator[None]:
        self._pause()
        self._streams.append(access)
        self._wanted.set()
        try:
            yield
        finally:
            self._streams.remove(access)
            self._pause()

    def _note_read(self, access: AccessAttributes, connection: object) -> None:
        now = self._real_time()
        while self._reads and now - self._reads[oldest := next(iter(self._reads))].last > _READ_IS_REMEMBERED:
            del self._reads[oldest]
        if not (reads := self._reads.pop(access, None)):
            self._reads[access] = _Reads(now, now, connection)
            self._pause()
            return
        self._reads[access] = reads
        reads.last, reads.count = now, reads.count + 1
        # Two commands that each look once are not a loop yet.
        if now - reads.first >= _POLLING and (connection is reads.connection or reads.count > 2):
            reads.waits_until = now + _POLL_LASTS
            self._wanted.set()

    def _note_write(self, call: Call, outcome: Outcome) -> None:
        request = call.request
        name = outcome.reply.object.metadata.name if isinstance(outcome.reply, Entry) else request.name

        def shows_it(access: AccessAttributes) -> bool:
            is_in_scope = access.namespace in ("", request.namespace, name) and access.name in ("", name, request.name)
            return access.resource == request.resource.plural and is_in_scope

        if any(map(shows_it, self._reads)):
            self._reads.clear()  # A loop often reads several things, and may be content with this one.
            self._pause()
        elif any(map(shows_it, self._streams)):
            self._pause()

    def _limit(self) -> timedelta | None:
        """Return how far the clock may have gone since its start, or None if nobody is waiting."""
        now = self._real_time()
        if self._streams or any(reads.waits_until > now for reads in self._reads.values()):
            since, elapsed = self._quiet_since
            if self._horizons:
                return min(elapsed + _lead(now - since, _HORIZON.total_seconds()), max(self._horizons))
            return elapsed + _lead(now - since, _MOST_LEAD_A_SECOND)
        return max(self._horizons, default=None)

    async def _run(self) -> None:
        while True:
            await self._wanted.wait()
            await self._plane.tasks.settle()
            self._wanted.clear()
            if (limit := self._limit()) is None:
                continue
            due = self._clock.next_due()
            if due and not self._holds and self._clock.elapsed + (due - self._clock.now()) <= limit:
                self._clock.step(due)
                self._after_step()
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wanted.wait(), _GLANCE)
            self._wanted.set()
