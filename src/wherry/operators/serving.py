"""Serves an operator's requests as work of the cluster, so that `settle` waits for them."""

import logging
from collections.abc import Callable
from typing import cast

from aiohttp import web

from wherry.operators.connection import Connection
from wherry.operators.waits import real_seconds
from wherry.server.http.routes import is_on
from wherry.tasks import Tasks
from wherry.wire.http import DEFAULT_LIMITS, Handler

_BUFFER_BYTES = 2**30  # A body must be able to arrive whole before anything reads it.
_NEVER_SECONDS, _STREAM_SECONDS = 10**7, 2


class OperatorServer(web.Server):
    """One operator's HTTP server."""

    def __init__(self, handler: Handler, tasks: Tasks, name: str, note: Callable[[web.BaseRequest], None]) -> None:
        """Wrap the API's handler. `note` hears of each request."""
        super().__init__(
            self._handle,
            handler_cancellation=True,
            keepalive_timeout=_NEVER_SECONDS,
            tcp_keepalive=False,
            read_bufsize=_BUFFER_BYTES,
            access_log=None,
            logger=logging.Logger("aiohttp", logging.CRITICAL),
            auto_decompress=False,
            max_line_size=DEFAULT_LIMITS.longest_line,
            max_field_size=DEFAULT_LIMITS.longest_line,
        )
        self._handler, self._tasks, self._name, self._note = handler, tasks, name, note
        self._streams: list[float] = []  # The real times at which those that are open began.

    @property
    def has_new_stream(self) -> bool:
        """Whether an exec or the like has just begun, and so is likely to end soon."""
        return bool(self._streams) and real_seconds() - self._streams[-1] < _STREAM_SECONDS

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        if http.transport:
            cast(Connection, http.transport).is_watch = is_watch(http)
        self._note(http)
        if _is_stream(http):
            self._streams.append(start := real_seconds())
            try:
                return await self._handler(http)
            finally:
                self._streams.remove(start)
        await http.content.wait_eof()  # The rest of the body can only come in the operator's next turn.
        work = self._answer(http)
        task = self._tasks.spawn(work, f"a request of the operator {self._name}")
        task.add_done_callback(lambda _: work.close())
        if isinstance(result := await task, Exception):
            raise result
        return result

    async def _answer(self, http: web.BaseRequest) -> web.StreamResponse | Exception:
        try:
            response = await self._handler(http)
            await response.prepare(http)
            await response.write_eof()
        except Exception as error:  # noqa: BLE001
            return error  # It is the connection's, and no fault of the whole cluster.
        return response


def is_watch(http: web.BaseRequest) -> bool:
    return is_on(http.query.get("watch")) or "/watch/" in http.path


def _is_stream(http: web.BaseRequest) -> bool:
    """Return whether a request may last for ever without an idle wait, so that it must not count as work."""
    subresource = http.path.split("/")[7:8] if http.path.startswith("/api/v1/namespaces/") else []
    is_followed = subresource == ["log"] and is_on(http.query.get("follow"))
    return is_followed or subresource == ["proxy"] or "Upgrade" in http.headers
