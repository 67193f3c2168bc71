"""Makes and removes network links, through iproute2."""

import hashlib
import json
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from wherry.host.processes import output_of

USUAL_MTU = 1500


def exists(name: str) -> bool:
    return name in dict(socket.if_nameindex()).values()


def hardware_address(address: IPv4Address | IPv6Address) -> str:
    # Nodes' IPv6 addresses can all end alike.
    own = address.packed if address.version == 4 else hashlib.sha256(address.packed).digest()[:4]
    return (b"\x02\x77" + own).hex(":")


def assignment(address: object, link: str) -> str:
    """Return the command that gives a link an address. Of IPv6, it is usable at once, since nobody else can have it."""
    return f"address replace {address} dev {link}{' nodad' * (':' in str(address))}"


async def ip(commands: Sequence[str], entry: Sequence[str] = (), *, version: int = 4) -> None:
    """Run commands of `ip`. `entry` is a command that runs another in other namespaces. Raises OSError.

    Most commands tell IPv6 by their addresses. Those that flush need its `version`.
    """
    if commands:
        await output_of(*entry, "ip", *["-6"] * (version == 6), "-batch", "-", stdin="\n".join(commands).encode())


async def ensure(name: str, kind: str, seed: IPv4Address | IPv6Address, addresses: Sequence[str], mtu: int) -> None:
    """Make a link if need be, and give it these addresses.

    Its hardware address follows from `seed`. Left alone, a bridge would change its own as ports come and go. The link
    has that address from its first moment, since udev replaces one that the kernel made up.
    """
    hardware = hardware_address(seed)
    commands = [] if exists(name) else [f"link add {name} address {hardware} type {kind}"]
    commands += [f"link set {name} address {hardware} mtu {mtu} up"]
    await ip([*commands, *(assignment(address, name) for address in addresses)])


async def remove(name: str) -> None:
    """Remove a link, with its addresses and routes."""
    if exists(name):
        await ip([f"link delete {name}"])


async def mtu_at(address: IPv4Address | IPv6Address | str | None) -> int:
    """Return the MTU of the link that has the address."""
    listing = await output_of("ip", "-json", "address", "show", "to", str(address)) if address else "[]"
    return min((link["mtu"] for link in json.loads(listing) if "mtu" in link), default=USUAL_MTU)


async def details(name: str) -> dict[str, Any]:
    """Return the settings that belong to a link's kind."""
    (link,) = json.loads(await output_of("ip", "-json", "-details", "link", "show", "dev", name))
    return dict(link["linkinfo"]["info_data"])
