"""Serves a port forward, in the protocols of upstream's `portforward`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from functools import partial

from aiohttp import web

from wherry.api.errors import bad_request
from wherry.kubelet.container.runtime import PortDialer
from wherry.kubelet.container.terminal import CHUNK, Pipe
from wherry.kubelet.streaming import upgrades
from wherry.wire import spdy
from wherry.wire.relay import Sent, read_bytes
from wherry.wire.websockets import until_one_ends

_MOST_PORTS = 128  # Each takes two channels, whose number is one byte.
_Send = Callable[[bytes], Awaitable[None]]


async def serve(request: web.BaseRequest, ports: Sequence[int], dial: PortDialer) -> web.StreamResponse:
    if upgrades.is_websocket(request):
        return await _over_websocket(request, ports, dial)
    (reader, writer), _ = upgrades.to_spdy(request, ("portforward.k8s.io",))
    with closing(writer):
        await _SpdyForward(spdy.Session(reader, writer), dial).run()
    return Sent(status=101)


async def _forward(dial: PortDialer, port: int, inward: Pipe, send: _Send, send_error: _Send) -> None:
    """Carry one connection, until the pod's end of it is closed."""
    try:
        reader, writer = await dial(port)
    except OSError as error:
        inward.close()
        await send_error(f"error forwarding port {port} to the pod: {error}".encode())
        return

    async def pass_on() -> None:
        with suppress(OSError, RuntimeError):  # uvloop raises the second for a transport that has closed.
            async for data in read_bytes(inward.reader, None):
                writer.write(data)
                await writer.drain()
            writer.write_eof()
        inward.close()
        await asyncio.Event().wait()  # The answer may be yet to come.

    async def pass_back() -> None:
        while data := await reader.read(CHUNK):
            await send(data)

    with closing(writer), closing(inward):
        await until_one_ends(pass_on(), pass_back())


async def _over_websocket(request: web.BaseRequest, ports: Sequence[int], dial: PortDialer) -> web.StreamResponse:
    """Carry one connection to each port. Its data has an even channel, and its errors have the next."""
    if not 0 < len(ports) <= _MOST_PORTS:
        raise bad_request(f"name from 1 to {_MOST_PORTS} ports to forward")
    channels = upgrades.Channels()
    await channels.open(request)
    pipes = {2 * index: Pipe(is_open=True) for index in range(len(ports))}

    async def inward() -> None:
        async for channel, data in channels.received():
            if channel in pipes:
                await pipes[channel].feed(data)

    async def outward() -> None:
        for channel in range(2 * len(ports)):
            await channels.send(channel, ports[channel // 2].to_bytes(2, "little"))
        forwards = (
            _forward(dial, port, pipe, partial(channels.send, channel), partial(channels.send, channel + 1))
            for port, (channel, pipe) in zip(ports, pipes.items(), strict=True)
        )
        await asyncio.gather(*forwards)

    await until_one_ends(inward(), outward())
    await channels.socket.close()
    return channels.socket


class _SpdyForward:
    """Carries any number of connections. Each has a stream for data and one for errors, with one request id."""

    def __init__(self, session: spdy.Session, dial: PortDialer) -> None:
        self._session, self._dial = session, dial
        self._unpaired: dict[str, dict[str, int]] = {}  # By request id, and then by type.
        self._pipes: dict[int, Pipe] = {}  # By the stream of their data, as are the tasks.
        self._tasks: dict[int, asyncio.Task[None]] = {}

    async def run(self) -> None:
        try:
            async for event in self._session.requests():
                if isinstance(event, spdy.Opened):
                    await self._open(event)
                elif isinstance(event, spdy.Reset) and event.stream in self._tasks:
                    self._tasks[event.stream].cancel()
                elif isinstance(event, spdy.Data) and (pipe := self._pipes.get(event.stream)):
                    await pipe.feed(event.data)
                    if event.is_last:
                        pipe.close()
        finally:
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _open(self, opened: spdy.Opened) -> None:
        await self._session.accept(opened.stream)
        request, port = opened.headers.get("requestid", ""), opened.headers.get("port", "")
        pair = self._unpaired.setdefault(request, {})
        pair[opened.headers.get("streamtype", "")] = opened.stream
        if "data" in pair:
            self._pipes.setdefault(pair["data"], Pipe(is_open=True))
        if pair.keys() >= {"data", "error"}:
            del self._unpaired[request]
            number = int(port) if port.isdecimal() and len(port) <= 5 else 0
            self._tasks[pair["data"]] = asyncio.create_task(self._carry(number, pair["data"], pair["error"]))

    async def _carry(self, port: int, data: int, errors: int) -> None:
        session = self._session
        try:
            await _forward(
                self._dial, port, self._pipes[data], partial(session.send, data), partial(session.send, errors)
            )
        finally:
            del self._pipes[data], self._tasks[data]
            await session.end(data)
            await session.end(errors)
