"""The sockets at which the Ingress controller listens."""

import socket

from wherry.datadir.directory import DataDirectory
from wherry.host import holders
from wherry.localnodes import teardown
from wherry.wire.forwarding import bound


class IngressListeners:
    """The Ingress ports, on the machine's own addresses. Another process holds them while wherry restarts."""

    def __init__(self, directory: DataDirectory, ports: tuple[int, int], *, shared: bool) -> None:
        self._holder, self._ports, self._shared = teardown.ingress_holder(directory), ports, shared

    async def open(self) -> tuple[socket.socket, socket.socket]:
        addresses = [(int(socket.SOCK_STREAM), "0.0.0.0", port) for port in self._ports]
        plain, secure = await holders.held_sockets(self._holder, addresses, bound, shared=self._shared)
        return plain, secure

    async def close(self) -> None:
        await holders.end(self._holder)
