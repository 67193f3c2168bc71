"""`StandIns`: loopback ports that stand for addresses which this process's clients cannot dial."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Hashable
from contextlib import closing

from wherry.tasks import Signal, Tasks
from wherry.wire.forwarding import splice

Dial = Callable[[], Awaitable[tuple[asyncio.StreamReader, asyncio.StreamWriter]]]  # Raises OSError.
LOOPBACK = "127.0.0.1"


class StandIns:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._ports: dict[Hashable, int] = {}

    def port(self, key: Hashable, dial: Dial) -> int:
        """Return the key's port, whose connections go wherever `dial` leads. It is open until the tasks stop."""
        if key not in self._ports:
            listener = socket.create_server((LOOPBACK, 0), backlog=1024)
            self._ports[key] = listener.getsockname()[1]
            listening = self._tasks.spawn(self._listen(listener, dial), "a loopback port")
            listening.add_done_callback(lambda _: listener.close())
        return self._ports[key]

    async def _listen(self, listener: socket.socket, dial: Dial) -> None:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._tasks.spawn(self._forward(reader, writer, dial), "a forwarded connection")

        with closing(await asyncio.start_server(accept, sock=listener, backlog=1024)):
            await Signal(self._tasks).wait()

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, dial: Dial) -> None:
        with closing(writer), self._tasks.idle():
            try:
                onward = await dial()
            except OSError:
                return
            await splice((reader, writer), onward)
