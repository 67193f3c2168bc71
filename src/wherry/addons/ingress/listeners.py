"""How the ingress controller comes by its sockets."""

import socket
from typing import Protocol


class Listeners(Protocol):
    async def open(self) -> tuple[socket.socket, socket.socket]:
        """Return listening sockets for HTTP and HTTPS, which the caller closes and never shuts down. Raises OSError."""

    async def close(self) -> None:
        """Give up the ports once the last Ingress has gone.

        A mere stop does not call this, so they can be held across a restart.
        """
