"""The back end for hosts with no firewall: it listens at each door itself, and copies the bytes."""

import errno
import random
import socket
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta
from ipaddress import ip_address

from wherry.kinds.addresses import Network
from wherry.network.proxy.model import Backend, Door, Forward, loopback_of
from wherry.network.site import Site
from wherry.tasks import Signal, Tasks
from wherry.wire.forwarding import DatagramForwarder, Target, bound, forward_streams

_MOST_CLIENTS = 65_536
_MOST_TRIES = 3


class _Opening:
    def __init__(self, forward: Forward) -> None:
        self.forward = forward
        self.sockets = ExitStack()
        self.datagrams: list[DatagramForwarder] = []


class Userspace:
    """A door without backends is not listened at, so the kernel refuses its clients."""

    def __init__(self, tasks: Tasks, site: Site, concealed: Sequence[Network] = ()) -> None:
        self._tasks, self._site, self._concealed = tasks, site, concealed
        self._open: dict[Door, _Opening] = {}
        self._clients: OrderedDict[tuple[str, str], tuple[Backend, datetime]] = OrderedDict()
        self._chance = random.Random()
        tasks.spawn(self._close_at_last(), "listeners of the proxy")

    async def _close_at_last(self) -> None:
        try:
            await Signal(self._tasks).wait()
        finally:
            for opening in self._open.values():
                opening.sockets.close()

    async def apply(self, changes: Mapping[Door, Forward | None]) -> dict[Door, OSError]:
        refused = {}
        for door, forward in changes.items():
            if not forward or not forward.all_backends:
                if opening := self._open.pop(door, None):
                    opening.sockets.close()
            elif opening := self._open.get(door):
                opening.forward = forward
                for each in opening.datagrams:
                    each.keep_only([(str(address), port) for address, port in forward.all_backends])
            else:
                try:
                    self._open[door] = await self._listen(door, forward)
                except OSError as error:
                    refused[door] = OSError(f"cannot listen on {door}: {error.strerror}")
        return refused

    async def _listen(self, door: Door, forward: Forward) -> _Opening:
        opening, site = _Opening(forward), self._site
        is_shared = not (door.address and door.address.is_loopback)

        def choose(client: str) -> list[Target]:
            return self._choose(opening.forward, client)

        with ExitStack() as sockets:
            if door.protocol == "tcp":
                listener = bound(socket.SOCK_STREAM, str(door.address or ""), door.port, shared=is_shared)
                sockets.callback(await forward_streams(listener, choose, self._tasks))
            elif door.protocol == "udp":
                # A reply must come from the address that was asked, which a socket for all of them does not know.
                for address in {door.address} if door.address else {site.address, site.gateway, loopback_of(site)[1]}:
                    listener = bound(socket.SOCK_DGRAM, str(address), door.port, shared=is_shared)
                    opening.datagrams.append(DatagramForwarder(listener, choose, self._tasks))
                    sockets.callback(opening.datagrams[-1].close)
            else:
                raise OSError(errno.EPROTONOSUPPORT, "the userspace proxy carries only TCP and UDP")
            opening.sockets = sockets.pop_all()
        return opening

    def _choose(self, forward: Forward, client: str) -> list[Target]:
        address, site = ip_address(client), self._site
        if forward.sources is not None and not any(address in each for each in forward.sources):
            return []
        is_inside = address == site.address or any(address in each for each in (*site.pod_ranges, loopback_of(site)))
        offered = forward.inside if forward.inside is not None and is_inside else forward.backends
        backends = [each for each in offered if not any(each.address in hidden for hidden in self._concealed)]
        order = self._chance.sample(backends, min(len(backends), _MOST_TRIES))
        if forward.affinity_seconds and order:
            order = [self._usual(forward, client, backends, order[0])]
        return [(str(each.address), each.port) for each in order]

    def _usual(self, forward: Forward, client: str, backends: Sequence[Backend], otherwise: Backend) -> Backend:
        now = self._tasks.clock.now()
        earlier, until = self._clients.pop((forward.affinity_group, client), (otherwise, now))
        backend = earlier if until > now and earlier in backends else otherwise
        self._clients[forward.affinity_group, client] = backend, now + timedelta(seconds=forward.affinity_seconds)
        if len(self._clients) > _MOST_CLIENTS:
            self._clients.popitem(last=False)
        return backend
