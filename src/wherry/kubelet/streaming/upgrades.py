"""Turns a request into a connection with several streams, over WebSocket or SPDY."""

import base64
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from aiohttp import web

from wherry.api.errors import ApiError, bad_request
from wherry.wire import websockets
from wherry.wire.http import Connection
from wherry.wire.relay import take_over

_PROTOCOL_HEADER = "X-Stream-Protocol-Version"
_WEBSOCKET_PROTOCOLS = ("v4.channel.k8s.io", "v4.base64.channel.k8s.io", "channel.k8s.io", "base64.channel.k8s.io")


def is_websocket(request: web.BaseRequest) -> bool:
    return request.headers.get("Upgrade", "").lower() == "websocket"


class Channels:
    """A WebSocket whose messages each begin with the number of their channel."""

    def __init__(self) -> None:
        self.socket = web.WebSocketResponse(
            protocols=_WEBSOCKET_PROTOCOLS,
            timeout=websockets.CLOSE_SECONDS,
            autoping=False,
            compress=False,
            max_msg_size=websockets.LARGEST_MESSAGE,
        )
        self.protocol = ""

    async def open(self, request: web.BaseRequest) -> None:
        ready = self.socket.can_prepare(request)
        if not ready or ("Sec-WebSocket-Protocol" in request.headers and not ready.protocol):
            raise bad_request(f"offer a WebSocket with one of the protocols {', '.join(_WEBSOCKET_PROTOCOLS)}")
        await self.socket.prepare(request)
        self.protocol = ready.protocol or ""

    async def send(self, channel: int, data: bytes) -> None:
        if "base64" in self.protocol:
            await self.socket.send_str(chr(ord("0") + channel) + base64.b64encode(data).decode())
        else:
            await self.socket.send_bytes(bytes([channel]) + data)

    async def received(self) -> AsyncIterator[tuple[int, bytes]]:
        with suppress(ValueError):  # What is not base64 ends the connection.
            async for message in websockets.messages(self.socket):
                if message and "base64" in self.protocol:
                    yield message[0] - ord("0"), base64.b64decode(message[1:])
                elif message:
                    yield message[0], message[1:]


def to_spdy(request: web.BaseRequest, protocols: Sequence[str]) -> tuple[Connection, str]:
    """Grant an upgrade to SPDY, with the first of the client's protocols that is among these."""
    if request.headers.get("Upgrade", "").upper() != "SPDY/3.1":
        raise bad_request("upgrade to SPDY/3.1 or to a WebSocket")
    offers = [offer.strip() for listed in request.headers.getall(_PROTOCOL_HEADER, ()) for offer in listed.split(",")]
    protocol = next((offer for offer in offers if offer in protocols), None)
    if not protocol:
        raise ApiError(403, f"unable to upgrade: {_PROTOCOL_HEADER} must offer one of {', '.join(protocols)}")
    reader, writer = take_over(request)
    head = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n"
    writer.write(f"{head}{_PROTOCOL_HEADER}: {protocol}\r\n\r\n".encode())
    return (reader, writer), protocol
