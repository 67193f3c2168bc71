"""The dataplane for hosts with no firewall: it listens at each frontend itself, and copies the bytes."""

import errno
import random
import socket
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta
from ipaddress import ip_address

from wherry.kinds.addresses import Network
from wherry.network.kube_proxy.model import Frontend, ServiceEndpoint, ServicePortInfo, localhost_of, loopback_of
from wherry.network.node_config import NodeNetworkConfig
from wherry.tasks import Signal, Tasks
from wherry.wire.forwarding import DatagramForwarder, Target, bound, forward_streams

_MOST_CLIENTS = 65_536
_MOST_TRIES = 3


class _Listener:
    def __init__(self, info: ServicePortInfo) -> None:
        self.info = info
        self.sockets = ExitStack()
        self.datagrams: list[DatagramForwarder] = []


class UserspaceDataplane:
    """Forwards in this process. A frontend without backends is not listened at, so the kernel refuses its clients."""

    def __init__(self, tasks: Tasks, config: NodeNetworkConfig, concealed: Sequence[Network] = ()) -> None:
        self._tasks = tasks
        self._config = config
        self._concealed = concealed
        self._open: dict[Frontend, _Listener] = {}
        self._clients: OrderedDict[tuple[str, str], tuple[ServiceEndpoint, datetime]] = OrderedDict()
        self._random = random.Random()
        tasks.spawn(self._close_at_last(), "listeners of the proxy")

    async def _close_at_last(self) -> None:
        try:
            await Signal(self._tasks).wait()
        finally:
            for port_listener in self._open.values():
                port_listener.sockets.close()

    async def apply(self, changes: Mapping[Frontend, ServicePortInfo | None]) -> dict[Frontend, OSError]:
        refused = {}
        for frontend, info in changes.items():
            if not info or not info.all_backends:
                if port_listener := self._open.pop(frontend, None):
                    port_listener.sockets.close()
            elif port_listener := self._open.get(frontend):
                port_listener.info = info
                for each in port_listener.datagrams:
                    each.keep_only([(str(address), port) for address, port in info.all_backends])
            else:
                try:
                    self._open[frontend] = await self._listen(frontend, info)
                except OSError as error:
                    refused[frontend] = OSError(f"cannot listen on {frontend}: {error.strerror}")
        return refused

    async def _listen(self, frontend: Frontend, info: ServicePortInfo) -> _Listener:
        port_listener = _Listener(info)
        config = self._config
        is_shared = not (frontend.address and frontend.address.is_loopback)

        def choose(client: str) -> list[Target]:
            return self._choose(port_listener.info, client)

        with ExitStack() as sockets:
            if frontend.protocol == "tcp":
                listener = bound(socket.SOCK_STREAM, str(frontend.address or ""), frontend.port, shared=is_shared)
                sockets.callback(await forward_streams(listener, choose, self._tasks))
            elif frontend.protocol == "udp":
                # A reply must come from the address that was asked, which a socket for all of them does not know.
                of_node = {config.address, config.gateway, localhost_of(config)}
                addresses = {frontend.address} if frontend.address else of_node
                for address in addresses:
                    listener = bound(socket.SOCK_DGRAM, str(address), frontend.port, shared=is_shared)
                    port_listener.datagrams.append(DatagramForwarder(listener, choose, self._tasks))
                    sockets.callback(port_listener.datagrams[-1].close)
            else:
                raise OSError(errno.EPROTONOSUPPORT, "the userspace proxy carries only TCP and UDP")
            port_listener.sockets = sockets.pop_all()
        return port_listener

    def _choose(self, info: ServicePortInfo, client: str) -> list[Target]:
        address = ip_address(client)
        config = self._config
        if info.sources is not None and not any(address in each for each in info.sources):
            return []
        is_inside = address == config.address or any(
            address in each for each in (*config.pod_ranges, loopback_of(config))
        )
        offered = info.inside if info.inside is not None and is_inside else info.backends
        backends = [each for each in offered if not any(each.address in hidden for hidden in self._concealed)]
        order = self._random.sample(backends, min(len(backends), _MOST_TRIES))
        if info.affinity_seconds and order:
            order = [self._usual(info, client, backends, order[0])]
        return [(str(each.address), each.port) for each in order]

    def _usual(
        self, info: ServicePortInfo, client: str, backends: Sequence[ServiceEndpoint], otherwise: ServiceEndpoint
    ) -> ServiceEndpoint:
        now = self._tasks.clock.now()
        earlier, until = self._clients.pop((info.affinity_group, client), (otherwise, now))
        backend = earlier if until > now and earlier in backends else otherwise
        self._clients[info.affinity_group, client] = backend, now + timedelta(seconds=info.affinity_seconds)
        if len(self._clients) > _MOST_CLIENTS:
            self._clients.popitem(last=False)
        return backend
