"""Relays on loopback between the sides of a cluster, so that one side can be cut off."""

import asyncio
import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

_SENDER = re.compile(rb"X-PeerURLs: http://127\.0\.0\.1:(\d+)", re.IGNORECASE)  # How a member of etcd names itself.


class Network:
    """A cut holds bytes back and breaks no connection, as when packets are dropped: what was sent arrives late."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._healed = loop, asyncio.Event()
        self._isolated: int | None = None
        self._sides: dict[int, int] = {}  # Of the far end of each relay, by its port.
        self.listeners: list[asyncio.Server] = []

    def relay(self, port: int, side: int, caller: int | None = None) -> int:
        """The port that leads to `port`. Without the caller's side, it is for the members of etcd."""

        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            ends = [side, side if caller is None else caller]
            with closing(writer), suppress(OSError, asyncio.CancelledError):
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
                await asyncio.gather(self._pump(reader, far_writer, ends), self._pump(far_reader, writer, ends))

        listener = asyncio.run_coroutine_threadsafe(asyncio.start_server(serve, "127.0.0.1", 0), self._loop).result()
        self.listeners.append(listener)
        self._sides[own_port := listener.sockets[0].getsockname()[1]] = side
        return own_port

    async def _pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, ends: list[int]) -> None:
        with closing(writer), suppress(OSError):
            while data := await reader.read(2**16):
                if data.startswith((b"GET ", b"POST ")) and (sender := _SENDER.search(data)):
                    ends[1] = self._sides[int(sender[1])]
                while ends.count(self._isolated) == 1:
                    self._healed.clear()
                    await self._healed.wait()
                writer.write(data)
                await writer.drain()

    @contextmanager
    def cut_off(self, side: int) -> Iterator[None]:
        self._isolated = side
        try:
            yield
        finally:
            self._isolated = None
            self._loop.call_soon_threadsafe(self._healed.set)


@contextmanager
def network() -> Iterator[Network]:
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        loop = runner.get_loop()
        relays, thread = Network(loop), threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield relays
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            for listener in relays.listeners:
                listener.close()
