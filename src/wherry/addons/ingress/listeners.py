"""How the ingress controller comes by its sockets."""

import socket
from typing import Protocol


class Listeners(Protocol):
    async def open(self) -> tuple[socket.socket, socket.socket]:
        """Listening sockets for HTTP and HTTPS, which the caller closes and never shuts down. Raises OSError."""

    async def close(self) -> None:
        """The last Ingress has gone. A mere stop does not call this, so the ports can be held across a restart."""
