"""The two WebSocket protocols for a pod's streams that no runtime speaks, each carried on to the node as SPDY."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine
from contextlib import suppress
from enum import IntEnum
from functools import partial
from typing import Any

from aiohttp import WSMsgType, web

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.wire import spdy
from wherry.wire.relay import Translation, read_bytes

LARGEST_MESSAGE = 32 * 2**20
# To hang up on a client that still has output to read would reset the connection, and lose that output.
CLOSE_SECONDS = 600
_END_OF = b"\xff"  # Followed by a channel's number.
_Carry = Callable[[web.WebSocketResponse, asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class Channel(IntEnum):
    """One stream of a terminal.

    Its number begins each of its WebSocket messages. Its name, in lower case, is the type of its SPDY stream.
    """

    STDIN = 0
    STDOUT = 1
    STDERR = 2
    ERROR = 3  # Gives the outcome, as a Status.
    RESIZE = 4


def for_terminal(request: web.BaseRequest, *, stdin: bool, stdout: bool, stderr: bool, tty: bool) -> Translation | None:
    """Translate an exec or an attach, if the client offers version 5.

    Version 5 is version 4, and a way to say that the input has ended.
    """
    wanted = zip(Channel, (stdin, stdout, stderr and not tty, True, tty), strict=True)
    carry = partial(_carry_channels, [channel for channel, is_wanted in wanted if is_wanted])
    return _if_offered(request, "v5.channel.k8s.io", "v4.channel.k8s.io", carry)


def for_ports(request: web.BaseRequest) -> Translation | None:
    """Translate a port forward, if the client offers to tunnel it. The messages are pieces of a SPDY connection."""
    return _if_offered(request, "SPDY/3.1+portforward.k8s.io", "portforward.k8s.io", _carry_bytes)


def _if_offered(request: web.BaseRequest, ours: str, theirs: str, carry: _Carry) -> Translation | None:
    if ours not in map(str.strip, request.headers.get("Sec-WebSocket-Protocol", "").split(",")):
        return None
    socket = web.WebSocketResponse(
        protocols=[ours], timeout=CLOSE_SECONDS, autoping=False, compress=False, max_msg_size=LARGEST_MESSAGE
    )
    if not socket.can_prepare(request):
        return None

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> web.StreamResponse:
        with suppress(ConnectionError):
            await socket.prepare(request)
            await carry(socket, reader, writer)
            await socket.close()
        return socket

    return Translation("SPDY/3.1", {"X-Stream-Protocol-Version": theirs}, serve)


async def _carry_bytes(
    socket: web.WebSocketResponse, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    async def inward() -> None:
        async for data in messages(socket):
            if not writer.is_closing():
                writer.write(data)
                await writer.drain()

    async def outward() -> None:
        async for data in read_bytes(reader, None):
            await socket.send_bytes(data)

    await until_one_ends(inward(), outward())


async def _carry_channels(
    channels: Collection[Channel],
    socket: web.WebSocketResponse,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    session = spdy.Session(reader, writer)
    streams = {bytes([channel]): await session.open("streamtype", channel.name.lower()) for channel in channels}
    prefixes = {stream: prefix for prefix, stream in streams.items()}
    # Nothing reads the runtime's other streams, so that data on one would hold up all.
    inputs = {prefix: stream for prefix, stream in streams.items() if prefix[0] in (Channel.STDIN, Channel.RESIZE)}

    async def inward() -> None:
        async for data in messages(socket, session.ping):  # Or the runtime ends a quiet session as abandoned.
            if data[:1] in inputs:
                await session.send(inputs[data[:1]], data[1:])
            elif data[:1] == _END_OF and data[1:] in inputs:
                await session.end(inputs.pop(data[1:]))

    async def outward() -> None:
        # Clients take an empty message on the first channel of output as the sign that all is ready.
        await socket.send_bytes(bytes([min(set(channels) - {Channel.STDIN})]))
        status = bytes([Channel.ERROR])
        has_status = False
        async for stream, data in session.received():
            if prefix := prefixes.get(stream):
                await socket.send_bytes(prefix + data)
                has_status |= prefix == status
        if not has_status:  # To a client, silence is success.
            lost = ApiError(502, "the connection to the node ended before the command did")
            await socket.send_bytes(status + json.encode(lost.status()))

    await until_one_ends(inward(), outward())


async def messages(
    socket: web.WebSocketResponse, on_ping: Callable[[], Awaitable[None]] | None = None
) -> AsyncIterator[bytes]:
    async for message in socket:
        if message.type is WSMsgType.BINARY:
            yield message.data
        elif message.type is WSMsgType.TEXT:
            yield message.data.encode()
        elif message.type is WSMsgType.PING:
            await socket.pong(message.data)
            if on_ping:
                await on_ping()


async def until_one_ends(*directions: Coroutine[Any, Any, None]) -> None:
    tasks = [asyncio.create_task(direction) for direction in directions]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception) and not isinstance(outcome, OSError):
            raise outcome
