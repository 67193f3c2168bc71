"""A command's stream over WebSocket, when the node hangs up."""

import asyncio
import json

import aiohttp
import pytest
from aiohttp.test_utils import RawTestServer

from wherry.wire import websockets
from wherry.wire.relay import relay


@pytest.mark.parametrize("last_words", [b"", b"\0\0\0\1\0\0\1\0half a frame"])
async def test_a_lost_command_is_not_taken_for_one_that_succeeded(last_words):
    async def node(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 101 Switching Protocols\r\n\r\n" + last_words)
        writer.close()

    async def front(request):
        translation = websockets.for_terminal(request, stdin=False, stdout=True, stderr=False, tty=False)
        return await relay(request, *await asyncio.open_connection(*far.sockets[0].getsockname()), "/", [], translation)

    async with (
        await asyncio.start_server(node, "127.0.0.1", 0) as far,
        RawTestServer(front) as server,
        aiohttp.ClientSession() as session,
        session.ws_connect(server.make_url("/"), protocols=["v5.channel.k8s.io"]) as socket,
    ):
        ready, outcome = [message.data async for message in socket]

    assert (ready, outcome[0], json.loads(outcome[1:])["status"]) == (b"\1", 3, "Failure")
