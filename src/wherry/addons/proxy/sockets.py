"""`ListeningSockets`: the proxy's sockets, which a holder keeps open while no wherry runs."""

import socket
from collections.abc import Collection, Mapping
from contextlib import ExitStack

from wherry.addons.proxy.haproxy.config import Inner
from wherry.addons.proxy.haproxy.files import JAIL
from wherry.addons.proxy.host import ProxyHost
from wherry.host import holders
from wherry.routing.model import Bind
from wherry.wire.forwarding import bound

_Place = tuple[str, int] | str  # An address and a port, or the name of a Unix socket's file.


def _place_of(listener: socket.socket) -> _Place:
    name = listener.getsockname()
    return name.rpartition("/")[2] if isinstance(name, str) else (name[0], name[1])


class ListeningSockets:
    def __init__(self, host: ProxyHost) -> None:
        """Take up the sockets that an earlier wherry has left."""
        self._host = host
        self._open = {_place_of(each): each for each in holders.borrow(host.holder)}
        self._held = set(self._open)
        for each in self._open.values() if host.shares_ports else ():
            if each.family != socket.AF_UNIX:
                each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self.is_inherited = bool(self._open)
        self.descriptors: dict[Bind | Inner, list[int]] = {}

    def _places(self, wanted: Bind | Inner) -> list[_Place]:
        if isinstance(wanted, Inner):
            return [wanted.file]
        return [(address, wanted.port) for address in ([wanted.address] if wanted.address else self._host.addresses)]

    def open(self, wanted: Collection[Bind | Inner]) -> Mapping[Bind, OSError]:
        """Open what is not yet open, and return the ports that cannot be had."""
        failures: dict[Bind, OSError] = {}
        self.descriptors = {}
        for each in wanted:
            if isinstance(each, Inner) and each.bind in failures:
                continue
            try:
                self.descriptors[each] = [self._socket(place).fileno() for place in self._places(each)]
            except OSError as error:
                if isinstance(each, Inner):
                    raise
                failures[each] = error
        return failures

    def _socket(self, place: _Place) -> socket.socket:
        if place not in self._open:
            self._open[place] = self._bind_file(place) if isinstance(place, str) else self._bind(*place)
        return self._open[place]

    def _bind(self, address: str, port: int) -> socket.socket:
        """Bind a port. It is shared only if need be, or another cluster could take half of its clients."""
        rivals = [each for place, each in self._open.items() if not isinstance(place, str) and place[1] == port]
        rivals = [each for each in rivals if (each.family == socket.AF_INET6) == (":" in address)]
        for each in rivals:
            each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        shared = self._host.shares_ports or bool(rivals)
        return bound(socket.SOCK_STREAM, address, port, shared=shared)

    def _bind_file(self, name: str) -> socket.socket:
        from wherry.wire.grpc import short_path

        path = self._host.folder / JAIL / name
        path.unlink(missing_ok=True)
        with ExitStack() as stack, short_path(path) as address:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(address)
            path.chmod(0o666)  # The proxy has another user, and nobody else gets into the folder.
            listener.listen(socket.SOMAXCONN)
            stack.pop_all()
        return listener

    async def hold(self) -> None:
        """Close what the last `open` did not ask for, and have the holder keep the rest. Raises OSError."""
        kept = {place for each in self.descriptors for place in self._places(each)}
        for place in self._open.keys() - kept:
            self._open.pop(place).close()
        if self._held != kept:
            await holders.replace(self._host.holder, [each.fileno() for each in self._open.values()])
            self._held = kept

    def close(self) -> None:
        """Close this process's copies. The ports stay open."""
        while self._open:
            self._open.popitem()[1].close()
