"""Passes the connections or datagrams that reach a socket on to other addresses."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from functools import partial

from wherry.tasks import Tasks

Target = tuple[str, int]
Choose = Callable[[str], Sequence[Target]]  # From a client's address, the targets to try in turn.
NewSocket = Callable[[int, int], socket.socket]  # From a family and a type, the socket that leads to a target.
_IP_FREEBIND = 15
_CONNECT_SECONDS = 5
_FLOW_SECONDS = 30
_MOST_FLOWS = 1024
_CHUNK = 2**16


def bound(
    kind: int, address: str, port: int, *, shared: bool = False, new_socket: NewSocket = socket.socket
) -> socket.socket:
    """Return a bound socket.

    The machine need not have the address yet. `shared` lets a port be bound for one address and for all.
    """
    made = new_socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    try:
        made.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shared)
        if made.family == socket.AF_INET6:  # So that the same port can be bound for IPv4 too.
            made.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        made.bind((address, port))
        if kind == socket.SOCK_STREAM:
            made.listen(1024)
    except OSError:
        made.close()
        raise
    return made


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(_CHUNK):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
    except (OSError, RuntimeError):  # uvloop raises the second for a transport that has closed.
        writer.transport.abort()


async def splice(
    near: tuple[asyncio.StreamReader, asyncio.StreamWriter], far: tuple[asyncio.StreamReader, asyncio.StreamWriter]
) -> None:
    """Copy each connection's bytes to the other until both have ended, and close them."""
    with closing(near[1]), closing(far[1]):
        await asyncio.gather(_pump(near[0], far[1]), _pump(far[0], near[1]))


async def connected(
    target: Target, new_socket: NewSocket, connect: Callable[[socket.socket, Target], Awaitable[None]]
) -> socket.socket:
    """Return a new socket that `connect`, a loop's `sock_connect`, has connected to the target."""
    made = new_socket(socket.AF_INET6 if ":" in target[0] else socket.AF_INET, socket.SOCK_STREAM)
    try:
        made.setblocking(False)
        await connect(made, target)
    except BaseException:
        made.close()
        raise
    return made


async def forward_streams(
    listener: socket.socket, choose: Choose, tasks: Tasks, new_socket: NewSocket = socket.socket
) -> Callable[[], None]:
    """Forward connections, and return what stops the listening. They last until they end, or `tasks` stop."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), tasks.idle():
            peer = writer.get_extra_info("peername")
            targets = choose(peer[0]) if peer else ()
            for target in targets:
                try:
                    async with asyncio.timeout(_CONNECT_SECONDS):
                        far = await connected(target, new_socket, asyncio.get_running_loop().sock_connect)
                    onward = await asyncio.open_connection(sock=far)
                except OSError:
                    continue
                await splice((reader, writer), onward)
                return

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.spawn(serve(reader, writer), "forwarded connection")

    return (await asyncio.start_server(accept, sock=listener, backlog=1024)).close


class DatagramForwarder:
    """Forwards datagrams. Each client keeps its target until it falls silent, or the target is dropped."""

    def __init__(
        self, listener: socket.socket, choose: Choose, tasks: Tasks, new_socket: NewSocket = socket.socket
    ) -> None:
        self._new_socket = new_socket
        self._listener = listener
        self._choose = choose
        self._clock = tasks.clock
        self._loop = asyncio.get_running_loop()
        self._flows: dict[Target, socket.socket] = {}  # By client, the oldest first.
        self._heard: set[Target] = set()
        listener.setblocking(False)
        self._loop.add_reader(listener.fileno(), self._ask)

    def _ask(self) -> None:
        with suppress(OSError):  # As on any link, a datagram can be lost.
            data, client = self._listener.recvfrom(_CHUNK)
            if client not in self._flows and (targets := self._choose(client[0])):
                self._begin(client, targets[0])
            if flow := self._flows.get(client):
                self._heard.add(client)
                flow.send(data)

    def _begin(self, client: Target, target: Target) -> None:
        if len(self._flows) >= _MOST_FLOWS:
            self._end(next(iter(self._flows)))
        flow = self._flows[client] = self._new_socket(self._listener.family, socket.SOCK_DGRAM)
        flow.setblocking(False)
        self._loop.add_reader(flow.fileno(), self._answer, client, flow)
        self._clock.call_later(_FLOW_SECONDS, partial(self._expire, client, flow))
        try:
            flow.connect(target)
        except OSError:
            self._end(client)

    def _answer(self, client: Target, flow: socket.socket) -> None:
        with suppress(OSError):
            self._listener.sendto(flow.recv(_CHUNK), client)

    def _expire(self, client: Target, flow: socket.socket) -> None:
        if self._flows.get(client) is not flow:
            return
        if client in self._heard:
            self._heard.remove(client)
            self._clock.call_later(_FLOW_SECONDS, partial(self._expire, client, flow))
        else:
            self._end(client)

    def _end(self, client: Target) -> None:
        self._heard.discard(client)
        with self._flows.pop(client) as flow:
            self._loop.remove_reader(flow.fileno())

    def keep_only(self, targets: Sequence[Target]) -> None:
        for client in [client for client, flow in self._flows.items() if flow.getpeername()[:2] not in targets]:
            self._end(client)

    def close(self) -> None:
        self.keep_only(())
        self._loop.remove_reader(self._listener.fileno())
        self._listener.close()
