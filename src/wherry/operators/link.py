"""All the connections between the cluster and one operator's process."""

import asyncio
import selectors
import socket
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from wherry.operators.certificates import certificates
from wherry.operators.connection import Connection


class Link:
    def __init__(
        self,
        listener: socket.socket,
        selector: selectors.EpollSelector,
        serve: Callable[[], asyncio.Protocol],
        wake: Callable[[], None],
        extra: Mapping[str, Any],
    ) -> None:
        """Take the API's socket for this operator. `wake` is called when there is something to send."""
        self._listener, self._selector, self._serve, self._wake, self._extra = listener, selector, serve, wake, extra
        self._open: dict[Connection, None] = {}  # From the oldest.
        self._with_output: dict[Connection, None] = {}  # In the order in which they got it.
        self.port: int = listener.getsockname()[1]
        listener.setblocking(False)
        selector.register(listener, selectors.EVENT_READ)

    def fileno(self) -> int:
        """Return a descriptor that is readable while the operator has sent something."""
        return self._selector.fileno()

    def has_input(self) -> bool:
        return bool(self._selector.select(0))

    def add(self, peer: socket.socket, tls: ssl.SSLContext, protocol: asyncio.Protocol) -> Connection:
        extra = {"peername": ("127.0.0.1", 0), "sockname": peer.getsockname(), "sslcontext": tls, **self._extra}
        connection = Connection(peer, tls, protocol, self._note_output, extra)
        self._open[connection] = None
        self._selector.register(peer, selectors.EVENT_READ)
        return connection

    def _note_output(self, connection: Connection) -> None:
        if connection in self._open:
            self._with_output[connection] = None
            self._wake()

    def output(self) -> list[Connection]:
        """List who has something to send. Events go before replies, so a cache is as fresh as the reply to a write."""
        return sorted(self._with_output, key=lambda connection: not connection.is_watch)

    def send(self, connection: Connection) -> bool:
        """Send a connection's output, and return whether the operator has anything new to see."""
        if connection not in self._open:
            return False
        has_sent = connection.send()
        if not connection.is_backed_up:
            self._with_output.pop(connection, None)
        return self.end_if_over(connection) or has_sent

    def receive(self) -> list[Connection]:
        """Read all that the operator has sent. Requests that came together are ordered by method and path."""
        while self._listener in (ready := {key.fileobj for key, _ in self._selector.select(0)}):
            with suppress(BlockingIOError, ConnectionError):
                self.add(self._listener.accept()[0], certificates().api, self._serve())
        heard = [connection for connection in self._open if connection.socket in ready]
        for connection in heard:
            connection.receive()
        return sorted(heard, key=lambda connection: _request_line(connection.received))

    def end_if_over(self, connection: Connection) -> bool:
        if is_over := connection in self._open and connection.is_over:
            self._end(connection)
        return is_over

    def _end(self, connection: Connection) -> None:
        del self._open[connection]
        self._with_output.pop(connection, None)
        self._selector.unregister(connection.socket)
        connection.end()

    def close(self) -> None:
        """End every connection, also those that have not been accepted yet."""
        self._selector.unregister(self._listener)
        with suppress(BlockingIOError):
            while True:
                self._listener.accept()[0].close()
        for connection in list(self._open):
            self._end(connection)


def _request_line(data: bytes) -> bytes:
    """Return a request's method and path. Its query can hold a random time-out."""
    return data[:1024].partition(b"\r\n")[0].partition(b"?")[0]
