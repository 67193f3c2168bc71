"""A TLS connection whose bytes move only when it is told to move them."""

import asyncio
import socket
import ssl
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

_CHUNK_BYTES = 2**16


class Connection(asyncio.Transport):
    """What its protocol writes stays here until `send`. What the peer sends reaches it by `receive` and `deliver`."""

    def __init__(
        self,
        peer: socket.socket,
        tls: ssl.SSLContext,
        protocol: asyncio.Protocol,
        on_output: Callable[["Connection"], None],
        extra: Mapping[str, Any],
    ) -> None:
        super().__init__(extra)
        peer.setblocking(False)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket, self._protocol, self._on_output = peer, protocol, on_output
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = tls.wrap_bio(self._incoming, self._outgoing, server_side=tls.protocol == ssl.PROTOCOL_TLS_SERVER)
        self._written: deque[bytes] = deque()
        self._unsent = bytearray()  # It has been encrypted.
        self._is_closing = self._has_hung_up = False
        self.received = b""  # Not yet delivered.
        self.is_watch = False
        self.error: OSError | None = None
        protocol.connection_made(self)

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if data and not self._is_closing:
            self._written.append(bytes(data))
            self._on_output(self)

    def close(self) -> None:
        if not self._is_closing:
            self._is_closing = True
            self._on_output(self)

    def abort(self) -> None:
        self._written.clear()
        self.close()

    def is_closing(self) -> bool:
        return self._is_closing

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        """An exec or a port-forward takes the connection over."""
        assert isinstance(protocol, asyncio.Protocol)
        self._protocol = protocol

    def can_write_eof(self) -> bool:
        return False

    def get_write_buffer_size(self) -> int:
        return 0

    def pause_reading(self) -> None:
        pass

    def resume_reading(self) -> None:
        pass

    @property
    def is_backed_up(self) -> bool:
        """Whether the peer has to read before the rest can be sent."""
        return bool(self._unsent)

    @property
    def is_over(self) -> bool:
        return self._has_hung_up or (self._is_closing and not self._unsent and not self._written)

    def send(self) -> bool:
        """Send as much as the socket takes, and return whether that was anything."""
        try:
            with suppress(ssl.SSLWantReadError):  # The handshake is not over.
                while self._written:
                    # Each write is a record of its own. The official client reads one WebSocket frame from a record,
                    # and then waits for the socket.
                    if rest := self._written[0][self._tls.write(self._written[0]) :]:
                        self._written[0] = rest
                    else:
                        self._written.popleft()
            self._unsent += self._outgoing.read()
            sent = self.socket.send(self._unsent) if self._unsent else 0
        except BlockingIOError:
            return False
        except OSError as error:
            self._has_hung_up, self.error = True, error
            return False
        del self._unsent[:sent]
        return sent > 0

    def receive(self) -> None:
        """Read and decrypt all that the peer has sent."""
        chunks = [self.received]
        try:
            with suppress(BlockingIOError, ConnectionError):
                while data := self.socket.recv(_CHUNK_BYTES):
                    self._incoming.write(data)
                self._has_hung_up = True
            with suppress(ssl.SSLWantReadError):
                while data := self._tls.read(_CHUNK_BYTES):
                    chunks.append(data)
                self._has_hung_up = True
        except OSError as error:
            self._has_hung_up, self.error = True, error
        self.received = b"".join(chunks)
        if self._outgoing.pending or self._written:
            self._on_output(self)

    def deliver(self) -> None:
        data, self.received = self.received, b""
        if data and not self._is_closing:
            self._protocol.data_received(data)

    def end(self) -> None:
        """Close the socket. The protocol hears of it later, as this may be called from one of its own requests."""
        self._is_closing = self._has_hung_up = True
        self.socket.close()
        asyncio.get_running_loop().call_soon(self._protocol.connection_lost, self.error)
