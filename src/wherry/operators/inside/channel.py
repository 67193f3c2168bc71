"""JSON messages between two processes, over a socket pair."""

import json
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

Message = dict[str, Any]
_HEADER_BYTES, _MOST_DESCRIPTORS = 4, 4


class Channel:
    """Reads no further than one message, so the socket is readable exactly when another has come."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        connection.setblocking(True)
        self.descriptors: list[int] = []  # Those that came with the last message.

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def send(self, message: Message, descriptors: Sequence[int] = ()) -> None:
        """Send a message. If the peer is gone, the next `receive` says so."""
        body = json.dumps(message).encode()
        data = len(body).to_bytes(_HEADER_BYTES, "big") + body
        with suppress(ConnectionError):
            sent = socket.send_fds(self._socket, [data], descriptors) if descriptors else 0
            while sent < len(data):
                sent += self._socket.sendmsg([data[sent:]])

    def receive(self) -> Message:
        """Wait for a message. It is empty if the peer is gone."""
        try:
            self._socket.setblocking(True)  # uvloop undoes this whenever it watches the socket.
            header, self.descriptors, _, _ = socket.recv_fds(self._socket, _HEADER_BYTES, _MOST_DESCRIPTORS)
            size, body = int.from_bytes(header, "big"), b""
            while len(body) < size and (chunk := self._socket.recvmsg(size - len(body))[0]):
                body += chunk
        except ConnectionError:
            return {}
        return json.loads(body) if size and len(body) == size else {}
