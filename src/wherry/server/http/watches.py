"""A watch as a stream of events, over plain HTTP or a WebSocket."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

from aiohttp import web

from wherry.api.errors import ApiError
from wherry.clock import Clock, RealClock, Timer, checkpoint
from wherry.server.call import Call
from wherry.server.http import replies
from wherry.server.http.bodies import integer
from wherry.server.http.negotiation import JSON
from wherry.server.http.rendering import Renderer, frame, render
from wherry.server.rest.watching import Watch

_BOOKMARK_SECONDS = 60
_USUAL_SECONDS = 1800
_STALL_SECONDS = 10  # How long after its end a watch may still be sending to a client that does not read.
_EVENTS_PER_WRITE = 100


class EventStream:
    """Sends one watch to its client. Bookmarks and the timeout follow the clock that the client follows."""

    def __init__(self, http: web.BaseRequest, call: Call, renderer: Renderer, media: str, clock: Clock) -> None:
        self._http, self._call, self._renderer, self._media, self._clock = http, call, renderer, media, clock
        self._client_clock: Clock = http.get_extra_info("clock") or RealClock()
        # Spread out, so that watches that began together do not come back together. A simulated run must repeat.
        spread = random.random() if isinstance(self._client_clock, RealClock) else 0
        self._seconds = integer(http.query, "timeoutSeconds") or _USUAL_SECONDS * (1 + spread)
        self._timers: dict[str, Timer] = {}

    async def serve(self, opening: AbstractAsyncContextManager[Watch]) -> web.StreamResponse:
        if self._http.headers.get("Upgrade", "").lower() == "websocket":
            return await self._over_websocket(opening)
        media = self._media if self._media == JSON else f"{self._media};stream=watch"
        response = web.StreamResponse(headers=replies.headers(media, self._call.warnings))
        await self._run(opening, lambda: response.prepare(self._http), lambda frames: response.write(b"".join(frames)))
        return response

    async def _over_websocket(self, opening: AbstractAsyncContextManager[Watch]) -> web.StreamResponse:
        offered = [name.strip() for name in self._http.headers.get("Sec-WebSocket-Protocol", "").split(",")]
        socket = web.WebSocketResponse(protocols=[name for name in offered if "bearer" not in name], compress=False)

        async def write(frames: list[bytes]) -> None:
            for framed in frames:
                await (socket.send_str(framed.decode()) if self._media == JSON else socket.send_bytes(framed[4:]))

        async def read() -> None:  # Answers pings, and the client's close frame.
            async for _ in socket:
                pass

        await socket.prepare(self._http)
        async with asyncio.TaskGroup() as group:
            running = group.create_task(self._run(opening, lambda: socket.prepare(self._http), write))
            reading = group.create_task(read())
            running.add_done_callback(lambda _: reading.cancel())
            reading.add_done_callback(lambda _: running.cancel())
        await socket.close()
        return socket

    async def _run(
        self,
        opening: AbstractAsyncContextManager[Watch],
        begin: Callable[[], Awaitable[object]],
        write: Callable[[list[bytes]], Awaitable[object]],
    ) -> None:
        patience = self._seconds + _STALL_SECONDS if isinstance(self._client_clock, RealClock) else None
        try:
            async with asyncio.timeout(patience), opening as watch:
                await begin()  # Only now: a client that has the headers may count on seeing its next write.
                self._set_timers(watch)
                async for events in watch.batches():
                    now = self._clock.now()
                    for start in range(0, len(events), _EVENTS_PER_WRITE):
                        batch = events[start : start + _EVENTS_PER_WRITE]
                        await write([self._renderer.event(*event, now) for event in batch])
                        if len(events) > _EVENTS_PER_WRITE:  # A write to a quick reader never waits.
                            await checkpoint()
        except ApiError as error:
            await begin()
            await write([frame("ERROR", render(error.status(), self._media), self._media)])
        except (TimeoutError, ConnectionError):
            if self._http.transport:
                self._http.transport.abort()
        finally:
            while self._timers:
                self._timers.popitem()[1].cancel()

    def _set_timers(self, watch: Watch) -> None:
        self._timers["end"] = self._client_clock.call_later(self._seconds, lambda: self._end(watch))
        if self._call.request.query.bookmarks:
            self._mark_later(watch)

    def _mark_later(self, watch: Watch) -> None:
        def mark() -> None:
            watch.ask_for_bookmark()
            self._mark_later(watch)

        self._timers["bookmark"] = self._client_clock.call_later(_BOOKMARK_SECONDS, mark)

    def _end(self, watch: Watch) -> None:
        if self._call.request.query.bookmarks:
            watch.ask_for_bookmark()
        watch.end()
