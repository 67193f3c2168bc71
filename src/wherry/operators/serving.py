"""Serves an operator's requests as work of the cluster, so that `settle` waits for them."""

import asyncio
import logging
from collections.abc import Callable
from typing import cast

from aiohttp import web

from wherry.operators.connection import Connection
from wherry.server.http.routes import is_on
from wherry.tasks import Tasks
from wherry.wire.http import DEFAULT_LIMITS, Handler

_BUFFER_BYTES = 2**30  # A body must be able to arrive whole before anything reads it.
_NEVER_SECONDS = 10**7


def server(handler: Handler, tasks: Tasks, name: str, note: Callable[[web.BaseRequest, bool], None]) -> web.Server:
    """Return one operator's HTTP server. `note` hears of each request, and whether it is a watch."""

    async def answer(http: web.BaseRequest) -> web.StreamResponse | Exception:
        try:
            response = await handler(http)
            await response.prepare(http)
            await response.write_eof()
        except Exception as error:  # noqa: BLE001
            return error  # It is the connection's, and no fault of the whole cluster.
        return response

    async def handle(http: web.BaseRequest) -> web.StreamResponse:
        is_watch = is_on(http.query.get("watch"))
        if http.transport:
            cast(Connection, http.transport).is_watch = is_watch
        note(http, is_watch)
        if _is_stream(http):
            return await handler(http)
        if "Expect" in http.headers:
            await http.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        await http.content.wait_eof()  # The rest of it can only come in the operator's next turn.
        work = answer(http)
        task = tasks.spawn(work, f"a request of the operator {name}")
        task.add_done_callback(lambda _: work.close())
        if isinstance(result := await task, Exception):
            raise result
        return result

    return web.Server(
        handle,
        loop=asyncio.get_running_loop(),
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


def _is_stream(http: web.BaseRequest) -> bool:
    """Return whether a request may last for ever without an idle wait, so that it must not count as work."""
    subresource = http.path.split("/")[7:8] if http.path.startswith("/api/v1/namespaces/") else []
    is_followed = subresource == ["log"] and is_on(http.query.get("follow"))
    return is_followed or subresource == ["proxy"] or "Upgrade" in http.headers
