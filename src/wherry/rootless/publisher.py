"""Listens on the host at the ports that Services, pods, Ingresses and Gateways publish, for as long as they do."""

import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from wherry.addons.ingress import classes
from wherry.addons.slices import service_of
from wherry.api.types.core import Pod, Service
from wherry.api.types.discovery import EndpointSlice
from wherry.api.types.networking import Ingress, IngressClass, NetworkPolicy
from wherry.api.types.objects import CustomObject, Object, T
from wherry.client.context import Context
from wherry.client.queue import Requeue, WorkQueue
from wherry.config.settings import Settings
from wherry.network.node_config import NodeNetworkConfig
from wherry.rootless import policies, ports
from wherry.rootless.gateway_ports import GatewayPorts
from wherry.rootless.host_network import HostNetwork
from wherry.rootless.ports import EVERYWHERE, HostPort, Route
from wherry.wire.forwarding import DatagramForwarder, Target, bound, forward_streams

_Routes = Iterable[tuple[HostPort, Route]]
_KINDS = {"TCP": socket.SOCK_STREAM, "UDP": socket.SOCK_DGRAM}
_RETRY = timedelta(seconds=10)
_LOW_PORTS = "sudo sysctl net.ipv4.ip_unprivileged_port_start"


class _Claim(NamedTuple):
    owner: Object
    route: Route


class _Listener(NamedTuple):
    at: HostPort
    close: Callable[[], object]
    datagrams: DatagramForwarder | None


class PortPublisher:
    """Forwards from the host into the cluster.

    It connects from the same address as the Ingress controller, as from a node's it would pass every NetworkPolicy.
    """

    def __init__(self, context: Context, settings: Settings, host: HostNetwork, listing: Path) -> None:
        """Prepare to publish. The file `listing` tells `wherry status` which ports are open."""
        self._context, self._settings, self._host = context, settings, host
        self._events = context.events("port-publisher")
        self._listing, self._chance = listing, Random()
        addresses = settings.addresses()
        self._source = str(addresses.machine)
        self._config = NodeNetworkConfig(
            node="",
            tag="",
            address=addresses.machine,
            own_pods=None,
            all_pods=addresses.pods,
            services=addresses.services,
        )
        self._lines: dict[HostPort, str] = {}
        self._claims: dict[HostPort, dict[str, _Claim]] = {}  # By their owners' UIDs.
        self._claimed: dict[str, set[HostPort]] = {}
        self._listeners: dict[HostPort, _Listener] = {}
        self._told: dict[HostPort, set[str]] = {}  # The owners that know where a port is.
        self._queue: WorkQueue[HostPort] = WorkQueue(context.tasks, "published ports", self._sync)

    async def start(self) -> None:
        informers = self._context.informers
        self._classes, self._slices = informers[IngressClass], informers[EndpointSlice].index(service_of)
        await self._classes.synced()
        await informers[NetworkPolicy].synced()
        await informers[Pod].synced()
        self._write_list()
        informers[Service].on_change(partial(self._changed, self._of_service))
        informers[Pod].on_change(partial(self._changed, ports.of_pod))
        informers[Ingress].on_change(partial(self._changed, self._of_ingress))
        informers[EndpointSlice].on_change(self._slice_changed)
        self._classes.on_change(self._class_changed)
        if self._settings.runs("gateway"):
            self._gateways = GatewayPorts(self._context, partial(self._changed, self._of_gateway))

    def _of_service(self, service: Service) -> _Routes:
        return ports.of_service(service, self._slices[service.key], self._config)

    def _of_ingress(self, ingress: Ingress) -> _Routes:
        is_served = self._settings.runs("ingress") and classes.is_ours(ingress, self._classes)
        for port in self._settings.network.ingress_ports if is_served else ():
            yield HostPort("TCP", EVERYWHERE, port), Route(((self._source, port),))

    def _of_gateway(self, gateway: CustomObject) -> _Routes:
        for port in self._gateways.of(gateway):
            yield HostPort("TCP", EVERYWHERE, port), Route(((self._source, port),))

    def _slice_changed(self, *both: EndpointSlice | None) -> None:
        for namespace, name in {key for each in both if each for key in service_of(each)}:
            service = self._context.informers[Service].get(name, namespace)
            self._changed(self._of_service, service, service)

    def _class_changed(self, *_: IngressClass | None) -> None:
        for ingress in self._context.informers[Ingress]:
            self._changed(self._of_ingress, ingress, ingress)

    def close(self) -> None:
        while self._listeners:
            self._listeners.popitem()[1].close()

    def _changed(self, routes_of: Callable[[T], _Routes], old: T | None, new: T | None) -> None:
        if old:
            for port in self._claimed.pop(old.metadata.uid, ()):
                del self._claims[port][old.metadata.uid]
                self._queue.add(port)
        if new:
            for port, route in routes_of(new):
                self._claims.setdefault(port, {})[new.metadata.uid] = _Claim(new, route)
                self._claimed.setdefault(new.metadata.uid, set()).add(port)
                self._queue.add(port)

    def _in_order(self, port: HostPort) -> list[_Claim]:
        claims = self._claims.get(port, {}).values()
        return sorted(claims, key=lambda claim: (str(claim.owner.metadata.creation_timestamp), claim.owner.key))

    def _serving(self, port: HostPort) -> list[_Claim]:
        """Return the oldest claim to a port, and those that may stand in for it: of its replicas, or of the proxy."""
        claims = self._in_order(port)
        return [claim for claim in claims if _family(claim.owner) == _family(claims[0].owner)]

    def _choose(self, port: HostPort, client: str) -> list[Target]:
        targets = (target for claim in self._serving(port) for target in claim.route.targets_for(client, self._chance))
        is_admitted = partial(policies.admit, self._context.informers, client, port.protocol)
        return list(filter(is_admitted, dict.fromkeys(targets)))

    async def _sync(self, port: HostPort) -> Requeue | None:
        if not self._claims.get(port):
            self._claims.pop(port, None)
            self._told.pop(port, None)
            if listener := self._listeners.pop(port, None):
                listener.close()
            self._list(port, "")
            return None
        if port not in self._listeners:
            try:
                self._listeners[port] = await self._listen(port)
            except OSError as error:
                for claim in self._in_order(port):
                    self._events.warn(claim.owner, "PortNotPublished", f"{port} is not open on the host: {error}")
                return Requeue(self._context.clock.now() + _RETRY) if port.protocol in _KINDS else None
        if datagrams := self._listeners[port].datagrams:
            datagrams.keep_only([target for claim in self._serving(port) for target in claim.route.targets])
        if self._claims.get(port):  # Or it has been given up meanwhile, and is queued again.
            self._report(port)
        return None

    def _report(self, port: HostPort) -> None:
        at, serving = self._listeners[port].at, self._serving(port)
        for claim in self._in_order(port):
            if claim not in serving:
                holder = _named(serving[0].owner)
                self._events.warn(claim.owner, "PortNotPublished", f"{port} of the host leads to {holder}")
            elif at != port and claim.owner.metadata.uid not in self._told.get(port, ()):
                self._events.warn(
                    claim.owner,
                    "PortMoved",
                    f"{port} is port {at.port} on the host, as only root may bind {port.port}. "
                    f"To have {port.port}, run `{_LOW_PORTS}={port.port}` and `wherry restart`",
                )
        self._told[port] = {claim.owner.metadata.uid for claim in serving}
        moved = f", in place of {port.port}" if at != port else ""
        self._list(port, f"{at.address}:{at.port}/{at.protocol} for {_named(serving[0].owner)}{moved}")

    def _list(self, port: HostPort, line: str) -> None:
        if self._lines.get(port, "") != line:
            self._lines[port] = line
            self._lines = {each: text for each, text in self._lines.items() if text}
            self._write_list()

    def _write_list(self) -> None:
        with suppress(OSError):  # A full disk must not close a port.
            self._listing.write_text("".join(f"{self._lines[port]}\n" for port in sorted(self._lines)))

    async def _listen(self, port: HostPort) -> _Listener:
        if port.protocol not in _KINDS:
            raise OSError("without root, only TCP and UDP can be published")
        try:
            at, listener = port, self._bind(port)
        except PermissionError:
            at = port.substitute()
            listener = self._bind(at)
        choose, tasks = partial(self._choose, port), self._context.tasks
        if port.protocol == "TCP":
            return _Listener(at, await forward_streams(listener, choose, tasks, self._new_socket), None)
        datagrams = DatagramForwarder(listener, choose, tasks, self._new_socket)
        return _Listener(at, datagrams.close, datagrams)

    def _bind(self, port: HostPort) -> socket.socket:
        try:
            return self._host.call(partial(bound, _KINDS[port.protocol], port.address, port.port))
        except OSError as error:
            raise type(error)(f"cannot listen on {port.address}:{port.port}: {error.strerror}") from None

    def _new_socket(self, family: int, kind: int) -> socket.socket:
        made = socket.socket(family, kind)
        try:
            made.bind((self._source, 0))
        except OSError:
            made.close()
            raise
        return made


def _named(owner: Object) -> str:
    return f"{owner.kind} {'/'.join(owner.key)}"


def _family(owner: Object) -> str:
    """Return what the objects that may share a port have in common."""
    if owner.kind in ("Ingress", "Gateway"):
        return "the proxy"
    return next((each.uid for each in owner.metadata.owner_references if each.controller), owner.metadata.uid)
