"""Makes the kernel forget UDP flows. Unlike a connection, a flow never ends while its client keeps sending."""

import os
import socket
import struct
from collections.abc import Callable, Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address

from wherry.host import netlink

Peer = tuple[IPv4Address | IPv6Address, int]
_GET, _DELETE = 0x101, 0x102
_ORIGINAL, _REPLY = 1, 2
_ADDRESSES, _TRANSPORT = 1, 2
_PROTOCOL = 1
_SOURCE, _DESTINATION = 0, 1


def _end(flow: bytes, which: int) -> Peer:
    parts = netlink.attributes(flow)
    addresses = netlink.attributes(parts[_ADDRESSES])
    transport = netlink.attributes(parts[_TRANSPORT])
    return ip_address(addresses.get(1 + which) or addresses[3 + which]), int.from_bytes(transport[2 + which], "big")


def _is_udp(flow: bytes) -> bool:
    return netlink.attributes(netlink.attributes(flow)[_TRANSPORT])[_PROTOCOL][0] == socket.IPPROTO_UDP


def _all(channel: socket.socket) -> Iterator[bytes]:
    netlink.send(channel, _GET, netlink.DUMP, bytes(4))
    while True:
        for message in netlink.receive(channel):
            if message.type == netlink.DONE:
                return
            if message.type == netlink.ERROR:
                code = -struct.unpack_from("i", message.body)[0]
                raise OSError(code, f"{os.strerror(code)}: is the module nf_conntrack_netlink there?")
            yield message.body


def forget_udp(is_stale: Callable[[Peer, Peer], bool]) -> None:
    """Delete the stale UDP flows.

    `is_stale` is given where a flow is sent, and where it arrives. This blocks. Raises OSError.
    """
    with netlink.connect(netlink.NETFILTER) as channel:
        stale = []
        for body in _all(channel):
            flows = netlink.attributes(body[4:])
            original = flows[_ORIGINAL]
            if _is_udp(original) and is_stale(_end(original, _DESTINATION), _end(flows[_REPLY], _SOURCE)):
                stale.append(body[:4] + netlink.attribute(_ORIGINAL | netlink.NESTED, original))
        for request in stale:
            netlink.send(channel, _DELETE, netlink.ACKNOWLEDGE, request)
            list(netlink.receive(channel))  # It may have run out meanwhile, which is as good.
