"""`HostNetwork`: what a process in the cluster's network namespace keeps of the host's."""

import asyncio
import errno
import os
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import uvloop

from wherry.kinds.addresses import parse_ip
from wherry.rootless.namespaces import Holder
from wherry.wire.forwarding import connected

R = TypeVar("R")
_UNANSWERED = (errno.ECONNREFUSED, errno.EADDRNOTAVAIL, None)  # The last if several addresses failed.
_FAR_AWAY = ("203.0.113.1", 9)


class HostNetwork:
    """One thread that stays on the host's network. A socket that it makes belongs there, whoever then uses it."""

    def __init__(self, holder: Holder) -> None:
        self.holder = holder
        self._thread = ThreadPoolExecutor(1, "host network")

    def leave(self) -> None:
        """Take the calling thread, and those that it starts from now on, to the cluster's network. Raises OSError."""
        self.call(lambda: None)  # This starts the one that stays.
        self.holder.enter("net")

    def call(self, work: Callable[[], R]) -> R:
        return self._thread.submit(work).result()

    async def in_thread(self, work: Callable[[], R]) -> R:
        """As `asyncio.to_thread`, in a further thread on the host's network."""
        further = ThreadPoolExecutor(1)
        try:
            return await asyncio.wrap_future(self.call(lambda: further.submit(work)))
        finally:
            further.shutdown(wait=False)

    def new_socket(self, family: int, kind: int) -> socket.socket:
        return self.call(lambda: socket.socket(family, kind))

    def address(self) -> str:
        """Return the address from which the host's default route leaves, or else its loopback. No packet is sent."""
        with suppress(OSError), self.new_socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect(_FAR_AWAY)
            return str(probe.getsockname()[0])
        return "127.0.0.1"

    def new_loop(self) -> asyncio.AbstractEventLoop:
        return _Loop(self)


def _is_loopback(text: str) -> bool:
    address = parse_ip(text)
    return bool(address and address.is_loopback)


async def loopback_addresses(host: str) -> list[str]:
    """Return those of a name's addresses that are on loopback. It has none if it cannot be resolved."""
    with suppress(OSError, UnicodeError):
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        return list(dict.fromkeys(filter(_is_loopback, (str(address[0]) for *_, address in found))))
    return []


class _Loop(uvloop.Loop):
    """An event loop whose connections to loopback go to the host's, if nothing listens on the cluster's.

    So a webhook, an etcd or a proxy is found where the user means it, and no pod gets a way there.
    """

    def __init__(self, host: HostNetwork) -> None:
        super().__init__()
        self._host = host

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        try:
            await super().sock_connect(sock, address)
        except OSError:
            if sock.family == socket.AF_UNIX or not _is_loopback(address[0]):
                raise
            with await self._connect_on_host(*address[:2]) as on_host:
                os.dup2(on_host.fileno(), sock.fileno(), inheritable=False)

    async def create_connection(self, protocol_factory: Any, host: Any = None, port: Any = None, **options: Any) -> Any:
        try:
            return await super().create_connection(protocol_factory, host, port, **options)
        except OSError as error:
            is_unanswered = host and error.errno in _UNANSWERED and not options.get("local_addr")
            if not (is_unanswered and (on_host := await self._first_on_host(host, int(port)))):
                raise
        if options.get("ssl") and options.get("server_hostname") is None:
            options["server_hostname"] = host
        return await super().create_connection(protocol_factory, sock=on_host, **options)

    async def _first_on_host(self, host: str, port: int) -> socket.socket | None:
        for address in await loopback_addresses(host):
            with suppress(OSError):
                return await self._connect_on_host(address, port)
        return None

    async def _connect_on_host(self, address: str, port: int) -> socket.socket:
        return await connected((address, port), self._host.new_socket, super().sock_connect)
