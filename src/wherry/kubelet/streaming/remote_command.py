"""Serves an exec or an attach, in the protocols of upstream's `remotecommand`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import closing, suppress

from aiohttp import web

from wherry.api.codecs import json
from wherry.kubelet.container.runtime import Command
from wherry.kubelet.container.terminal import StreamOptions, Terminal
from wherry.kubelet.streaming import upgrades
from wherry.wire import spdy
from wherry.wire.relay import Sent
from wherry.wire.websockets import CLOSE_SECONDS, Channel, until_one_ends

_SPDY_PROTOCOLS = ("v4.channel.k8s.io", "v3.channel.k8s.io", "v2.channel.k8s.io")
_Requests = AsyncIterator[spdy.Opened | spdy.Data | spdy.Reset]


async def serve(request: web.BaseRequest, options: StreamOptions, command: Command) -> web.StreamResponse:
    terminal = Terminal(options)
    try:
        return await (_over_websocket if upgrades.is_websocket(request) else _over_spdy)(request, terminal, command)
    finally:
        terminal.hang_up()


def _outcome(code: int | None, protocol: str) -> bytes:
    """Return what the error channel says. Before version 4 that is only the text of a failure."""
    message = f"command terminated with non-zero exit code: exit status {code}" if code else ""
    if not protocol.startswith("v4."):
        return message.encode()
    if not code:
        return json.encode({"metadata": {}, "status": "Success"})
    details = {"causes": [{"reason": "ExitCode", "message": str(code)}]}
    failure = {"status": "Failure", "message": message, "reason": "NonZeroExitCode", "details": details}
    return json.encode({"metadata": {}, **failure})


def _channels(options: StreamOptions) -> list[Channel]:
    wanted = options.stdin, options.stdout, options.stderr, True, options.tty
    return [channel for channel, is_wanted in zip(Channel, wanted, strict=True) if is_wanted]


async def _over_websocket(request: web.BaseRequest, terminal: Terminal, command: Command) -> web.StreamResponse:
    channels = upgrades.Channels()
    await channels.open(request)

    async def inward() -> None:
        async for channel, data in channels.received():
            if channel == Channel.STDIN:
                await terminal.type(data)

    async def outward() -> None:
        # Clients take an empty message on the first channel of output as the sign that all is ready.
        await channels.send(min(set(_channels(terminal.options)) - {Channel.STDIN}), b"")
        async for channel, data in terminal.output():
            await channels.send(channel, data)
        if outcome := _outcome(terminal.exit_code, channels.protocol):
            await channels.send(Channel.ERROR, outcome)

    command(terminal)
    await until_one_ends(inward(), outward())
    terminal.hang_up()
    await channels.socket.close()
    return channels.socket


async def _accept_streams(session: spdy.Session, requests: _Requests, wanted: list[Channel]) -> dict[int, int]:
    """Return the stream of each channel, or nothing if the client leaves before it has opened all."""
    by_type = {channel.name.lower(): channel for channel in wanted}
    streams: dict[int, int] = {}
    async for event in requests:
        if isinstance(event, spdy.Opened):
            await session.accept(event.stream)
            if (channel := by_type.pop(event.headers.get("streamtype", ""), None)) is not None:
                streams[channel] = event.stream
            if not by_type:
                return streams
    return {}


async def _over_spdy(request: web.BaseRequest, terminal: Terminal, command: Command) -> web.StreamResponse:
    (reader, writer), protocol = upgrades.to_spdy(request, _SPDY_PROTOCOLS)
    session = spdy.Session(reader, writer)
    requests = session.requests()
    wanted = [each for each in _channels(terminal.options) if each != Channel.RESIZE or not protocol.startswith("v2.")]

    async def inward() -> None:
        async for event in requests:
            if event.stream == streams.get(Channel.STDIN):
                if isinstance(event, spdy.Data):
                    await terminal.type(event.data)
                if not isinstance(event, spdy.Data) or event.is_last:
                    terminal.stdin.close()

    async def outward() -> None:
        async for channel, data in terminal.output():
            await session.send(streams[channel], data)
        await session.send(streams[Channel.ERROR], _outcome(terminal.exit_code, protocol))
        for stream in streams.values():
            await session.end(stream)
        # To close with input unread would reset the connection, and the client could lose the last output.
        with suppress(RuntimeError, TimeoutError):  # uvloop raises the first for a transport that has closed.
            writer.write_eof()
            await asyncio.wait_for(terminal.is_abandoned.wait(), CLOSE_SECONDS)

    with closing(writer):
        if streams := await _accept_streams(session, requests, wanted):
            command(terminal)
            await until_one_ends(inward(), outward())
    return Sent(status=101)
