"""Answers on the local link for the load balancers' addresses that this node has been given.

The addresses go on the link itself, so the kernel answers ARP and neighbour discovery, also while wherry restarts.
"""

import json
import logging
import socket
import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address, ip_interface
from typing import Any

from wherry.api.types.core import Service
from wherry.client.context import Context
from wherry.client.queue import WorkQueue
from wherry.host import links
from wherry.host.processes import output_of
from wherry.kinds.addresses import ANNOUNCED_BY, Address, Network, parse_ip

log = logging.getLogger(__name__)
_ARP, _IPV4, _ETHERNET, _REQUEST = 0x806, 0x800, 1, 1
_ADVERTISEMENT, _OVERRIDE, _TARGET_ADDRESS = 136, 0x20, 2
_REPEATS_AFTER = (0, 1, 2)  # Seconds. A frame can be lost.


def _metric(tag: str) -> int:
    """Return the number that marks a node's addresses among a link's, and tells them from another cluster's."""
    return zlib.crc32(tag.encode()) >> 1 | 1


def _announcer_of(service: Service) -> list[str]:
    is_balanced = service.spec.type == "LoadBalancer" and service.spec.load_balancer_class is None
    return [service.metadata.annotations.get(ANNOUNCED_BY, "")] if is_balanced else []


async def _links() -> list[dict[str, Any]]:
    return list(json.loads(await output_of("ip", "-json", "address", "show")))


def _ours(tag: str, listing: Sequence[dict[str, Any]]) -> dict[Address, str]:
    """Return the addresses that have been announced, each with its link."""
    return {
        ip_address(each["local"]): link["ifname"]
        for link in listing
        for each in link["addr_info"]
        if each.get("metric") == _metric(tag) and each["prefixlen"] in (32, 128)
    }


def _link_for(address: Address, own: Address, listing: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """Return the link whose network has the address, or else that of the node's own address."""
    networks = [
        (ip_interface((each["local"], each["prefixlen"])), link) for link in listing for each in link["addr_info"]
    ]
    near = (link for interface, link in networks if address in interface.network and address != interface.ip)
    return next(near, None) or next((link for interface, link in networks if interface.ip == own), None)


def _tell_neighbours(address: Address, link: str, hardware: bytes) -> None:
    """Tell the link's machines where the address now is, so that they need not wait for their caches to age."""
    if address.version == 4:
        header = struct.pack("!HHBBH", _ETHERNET, _IPV4, len(hardware), len(address.packed), _REQUEST)
        with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as sender:
            message = header + hardware + address.packed + bytes(len(hardware)) + address.packed
            sender.sendto(message, (link, _ARP, 0, 0, b"\xff" * len(hardware)))
        return
    with socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as sender:
        sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
        sender.bind((str(address), 0))
        header = struct.pack("!BBHB3x", _ADVERTISEMENT, 0, 0, _OVERRIDE)
        message = header + address.packed + bytes([_TARGET_ADDRESS, 1]) + hardware
        sender.sendto(message, ("ff02::1", 0, 0, socket.if_nametoindex(link)))


class Announcer:
    def __init__(self, context: Context, name: str, tag: str, own: Address, pool: Sequence[Network]) -> None:
        """Follow the Services that name this node. It answers for no address outside the pool, whatever they say."""
        self._tasks = context.tasks
        self._name = name
        self._tag = tag
        self._own = own
        self._pool = pool
        self._services = context.informers[Service]
        self._by_announcer = self._services.index(_announcer_of)
        self._announced: set[Address] | None = None
        self._queue: WorkQueue[None] = WorkQueue(context.tasks, "addresses of load balancers", self._sync)
        self._services.on_change(self._changed)
        self._queue.add(None)

    def _changed(self, *both: Service | None) -> None:
        if any(each and self._name in _announcer_of(each) for each in both):
            self._queue.add(None)

    async def _sync(self, _: None) -> None:
        await self._services.synced()
        points = (each for service in self._by_announcer[self._name] for each in service.status.load_balancer.ingress)
        wanted = {
            found for each in points if (found := parse_ip(each.ip)) and any(found in part for part in self._pool)
        }
        if wanted == self._announced:
            return
        listing = await _links()
        present = _ours(self._tag, listing)
        await _remove({address: link for address, link in present.items() if address not in wanted})
        self._announced = None  # Until all of it is done.
        for address in wanted - present.keys():
            if link := _link_for(address, self._own, listing):
                # An IPv6 address that is not preferred is never the source of the machine's own connections.
                flags = f"metric {_metric(self._tag)} noprefixroute{' preferred_lft 0' * (address.version == 6)}"
                await links.ip([f"{links.assignment(address, link['ifname'])} {flags}"])
                self._tasks.spawn(self._announce(address, link), "announcement of an address")
        self._announced = wanted

    async def _announce(self, address: Address, link: dict[str, Any]) -> None:
        for seconds in _REPEATS_AFTER if link["link_type"] == "ether" else ():
            await self._tasks.sleep(seconds)
            if self._announced is None or address in self._announced:
                try:
                    _tell_neighbours(address, link["ifname"], bytes.fromhex(link["address"].replace(":", "")))
                except OSError as error:
                    log.warning("neighbours will be slow to learn that %s is here: %s", address, error)


async def _remove(addresses: dict[Address, str]) -> None:
    await links.ip([f"address delete {each}/{each.max_prefixlen} dev {link}" for each, link in addresses.items()])


async def withdraw(tag: str) -> None:
    """Stop answering for every address that was announced under this tag."""
    with suppress(OSError):  # A link can go meanwhile.
        await _remove(_ours(tag, await _links()))
