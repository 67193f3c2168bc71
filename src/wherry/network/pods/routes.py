"""Keeps a route to the pods of every other node: straight to it where it shares a link, and through VXLAN otherwise."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from ipaddress import ip_network
from typing import NamedTuple

from wherry.api import conditions
from wherry.api.types.core import Node
from wherry.client.context import Context
from wherry.client.queue import Requeue, WorkQueue
from wherry.host import facts, links, netlink
from wherry.host.processes import output_of
from wherry.kinds.addresses import Address, Network, parse_cidr, parse_ip
from wherry.network.node_config import NodeNetworkConfig

VXLAN_OVERHEADS = {4: 50, 6: 70}  # By the version of IP.
_PROTOCOL = _VNI = 119  # The first marks our routes in the kernel's table.
_VXLAN_PORT = 4789
_LINK_AND_ROUTE_NOTIFICATIONS = {4: 0x41, 6: 0x401}
_DEBOUNCE_SECONDS = 0.5
_RETRY = timedelta(seconds=5)


class Hop(NamedTuple):
    node: Address
    is_tunnelled: bool


def tunnel_of(tag: str, version: int) -> str:
    return tag.replace("wherry-", "wh-vx-" if version == 4 else "wh-vx6-")


def hop_to(
    node: Node, config: NodeNetworkConfig, transport: str, near: Sequence[Network]
) -> tuple[Network, Hop] | None:
    """Return a node's pod range and the way to it, if it needs a route.

    No node can draw traffic to itself from outside the pods' range, or from this node's part of it.
    """
    ranges = (each for each in map(parse_cidr, node.spec.pod_cidrs) if each and each.version == config.address.version)
    texts = (each.address for each in node.status.addresses if each.type == "InternalIP")
    addresses = (each for each in map(parse_ip, texts) if each and each.version == config.address.version)
    pods = next(ranges, None)
    address = next(addresses, None)
    if not (pods and address and config.own_pods) or address == config.address or pods.overlaps(config.own_pods):
        return None
    if pods[0] not in config.all_pods or pods[-1] not in config.all_pods or pods.num_addresses < 4:
        return None
    is_near = any(address in link for link in near)
    return pods, Hop(address, transport == "vxlan" or (transport == "auto" and not is_near))


def is_routed_by_cloud(node: Node | None) -> bool:
    """Tell whether a cloud controller manager says that the machines' own network leads to a node's pods."""
    condition = conditions.find(node.status.conditions, "NetworkUnavailable") if node else None
    return bool(condition and condition.status == "False" and condition.reason == "RouteCreated")


def has_same_addresses(old: Node | None, new: Node | None) -> bool:
    """Tell whether a change has left a node's addresses and its pods' ranges as they were."""
    if not (old and new):
        return False
    return (old.spec.pod_cidrs, old.status.addresses) == (new.spec.pod_cidrs, new.status.addresses)


def _commands(pods: Network, hop: Hop, config: NodeNetworkConfig) -> Iterator[str]:
    """Yield the `ip` commands for one route.

    Each tunnel's hardware address follows from its node's range, so nodes have nothing to tell each other.
    """
    way = f"via {hop.node}"
    if hop.is_tunnelled:
        tunnel = tunnel_of(config.tag, pods.version)
        yield f"neighbour replace {pods[1]} lladdr {links.hardware_address(pods[1])} dev {tunnel} nud permanent"
        way = f"via {pods[1]} dev {tunnel} onlink"
    yield f"route replace {pods} {way} proto {_PROTOCOL}"


class NodeRoutes:
    def __init__(self, context: Context, config: NodeNetworkConfig, transport: str) -> None:
        self._config = config
        self._version = config.address.version
        self._transport = transport
        self._nodes = context.informers[Node]
        self._events = context.events("pod-network", config.node)
        self._made: dict[Network, Hop | None] = {}  # None for one that is lost, or that an earlier process made.
        self._tasks = context.tasks
        self._has_tunnel = False
        self._queue = WorkQueue(context.tasks, "routes to other nodes", self._sync)

    async def start(self) -> None:
        self._made = dict.fromkeys(await present(self._config.all_pods))
        await self._nodes.synced()
        if self._transport == "vxlan":
            await self._create_tunnel()
        self._nodes.on_change(self._changed)
        self._queue.add(None)
        self._tasks.spawn(self._guard(), "guard of the routes to other nodes")

    async def _guard(self) -> None:
        """Put back routes that are lost.

        The kernel drops a link's routes when the link goes down, be it only for a moment.
        """
        with netlink.subscribe(netlink.ROUTING, _LINK_AND_ROUTE_NOTIFICATIONS[self._version], 2**16) as notifications:
            while True:
                with self._tasks.idle():
                    await netlink.wait_readable(notifications)
                await self._tasks.sleep(_DEBOUNCE_SECONDS)
                with suppress(OSError):
                    while True:
                        notifications.recv(1)
                there = {route.network for route in facts.routes(self._version)} if self._made else set()
                if lost := self._made.keys() - there:
                    self._made |= dict.fromkeys(lost)
                    self._queue.add(None)

    def _changed(self, old: Node | None, new: Node | None) -> None:
        if not has_same_addresses(old, new) or is_routed_by_cloud(old) != is_routed_by_cloud(new):
            self._queue.add(None)

    async def _create_tunnel(self) -> None:
        config = self._config
        tunnel = tunnel_of(self._config.tag, self._version)
        mtu = await links.mtu_at(config.address) - VXLAN_OVERHEADS[self._version]
        kind = f"vxlan id {_VNI} local {config.address} dstport {_VXLAN_PORT} nolearning"
        try:
            if links.exists(tunnel) and (await links.details(tunnel)).get("local") != str(config.address):
                await links.remove(tunnel)
            await links.ensure(tunnel, kind, config.gateway, [f"{config.gateway}"], mtu)
        except OSError as error:
            raise OSError(
                f"cannot make a VXLAN link ({error}). Load the module vxlan, or set network.transport"
            ) from None
        self._has_tunnel = True

    async def _sync(self, _: None) -> Requeue | None:
        near = [
            route.network for route in facts.routes(self._version) if not int(route.gateway) and route.network.prefixlen
        ]
        ours = (node for node in self._nodes if not is_routed_by_cloud(node))
        found = {node.key: hop_to(node, self._config, self._transport, near) for node in ours}
        wanted = dict(filter(None, found.values()))
        gone = [f"route flush {pods} proto {_PROTOCOL}" for pods in self._made.keys() - wanted.keys()]
        await links.ip(gone, version=self._version)
        self._made = {pods: hop for pods, hop in self._made.items() if pods in wanted}
        new = {pods: hop for pods, hop in wanted.items() if self._made.get(pods) != hop}
        try:
            await self._add(new)
        except OSError:
            for node in self._nodes:
                if (pair := found.get(node.key)) and pair[0] in new:
                    try:
                        await self._add(dict([pair]))
                    except OSError as error:
                        self._events.warn(
                            node, "NoRoute", f"{self._config.node} cannot reach this node's pods: {error}"
                        )
        is_whole = all(self._made.get(pods) == hop for pods, hop in new.items())
        return None if is_whole else Requeue(self._tasks.clock.now() + _RETRY)

    async def _add(self, hops: Mapping[Network, Hop]) -> None:
        if far := {pods: hop for pods, hop in hops.items() if hop.is_tunnelled}:
            if not self._has_tunnel:
                await self._create_tunnel()
            device = f"dev {tunnel_of(self._config.tag, self._version)} self permanent"
            ends = (f"fdb replace {links.hardware_address(pods[1])} {device} dst {far[pods].node}\n" for pods in far)
            await output_of("bridge", "-batch", "-", stdin="".join(ends).encode())
        await links.ip([line for pods, hop in hops.items() for line in _commands(pods, hop, self._config)])
        self._made |= hops


async def present(all_pods: Network) -> list[Network]:
    listing = await output_of(
        "ip", f"-{all_pods.version}", "-json", "route", "show", "root", str(all_pods), "proto", str(_PROTOCOL)
    )
    return [ip_network(route["dst"]) for route in json.loads(listing or "[]")]
