"""The framing of netlink, over which the kernel takes requests and sends notifications."""

import asyncio
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

ERROR, DONE = 2, 3
REQUEST, ACKNOWLEDGE, DUMP = 0x1, 0x4, 0x300
NESTED = 0x8000
ROUTING, NETFILTER = 0, 12
_SO_RCVBUFFORCE = 33
_HEADER = struct.Struct("IHHII")
_ATTRIBUTE = struct.Struct("HH")


class Message(NamedTuple):
    type: int
    sender: int
    body: bytes


def connect(subject: int) -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, subject)


async def wait_readable(channel: socket.socket) -> None:
    """Return once there is something to read."""
    loop = asyncio.get_running_loop()
    arrived = asyncio.Event()
    loop.add_reader(channel.fileno(), arrived.set)
    try:
        await arrived.wait()
    finally:
        loop.remove_reader(channel.fileno())


def subscribe(subject: int, groups: int, buffer_bytes: int) -> socket.socket:
    """Return a socket for the kernel's notifications. Reading it never blocks."""
    channel = connect(subject)
    channel.bind((0, groups))
    channel.setblocking(False)
    with suppress(PermissionError):
        channel.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, buffer_bytes)
    return channel


def send(channel: socket.socket, kind: int, flags: int, body: bytes) -> None:
    channel.send(_HEADER.pack(_HEADER.size + len(body), kind, REQUEST | flags, 0, 0) + body)


def _padded(length: int) -> int:
    return length + -length % 4


def receive(channel: socket.socket) -> Iterator[Message]:
    data = channel.recv(2**16)
    at = 0
    while at < len(data):
        length, kind, _, _, sender = _HEADER.unpack_from(data, at)
        yield Message(kind, sender, data[at + _HEADER.size : at + length])
        at += _padded(length)


def attributes(data: bytes) -> dict[int, bytes]:
    found = {}
    at = 0
    while at < len(data):
        length, kind = _ATTRIBUTE.unpack_from(data, at)
        found[kind & 0x3FFF] = data[at + _ATTRIBUTE.size : at + length]
        at += _padded(length)
    return found


def attribute(kind: int, value: bytes) -> bytes:
    length = _ATTRIBUTE.size + len(value)
    return (_ATTRIBUTE.pack(length, kind) + value).ljust(_padded(length), b"\0")
