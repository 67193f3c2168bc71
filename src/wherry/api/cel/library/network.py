"""IP addresses and CIDR ranges."""

import re
from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import ClassVar

from wherry.api.cel import types
from wherry.api.cel.costs import SCAN, by_size, scan
from wherry.api.cel.overloads import define, succeeds
from wherry.api.cel.values import shown

_CLASSES = {
    "isUnspecified": (ip_network("0.0.0.0/32"), ip_network("::/128")),
    "isLoopback": (ip_network("127.0.0.0/8"), ip_network("::1/128")),
    "isLinkLocalUnicast": (ip_network("169.254.0.0/16"), ip_network("fe80::/10")),
    "isLinkLocalMulticast": (ip_network("224.0.0.0/24"), *(ip_network(f"ff{flags:x}2::/16") for flags in range(16))),
}


@dataclass(frozen=True, slots=True)
class Ip:
    cel_type: ClassVar = types.IP
    address: IPv4Address | IPv6Address


@dataclass(frozen=True, slots=True)
class Cidr:
    """A CIDR range, which keeps the host bits that it was written with."""

    cel_type: ClassVar = types.CIDR
    ip: Ip
    length: int

    def masked(self) -> "Cidr":
        return Cidr(Ip(ip_network((self.ip.address, self.length), strict=False).network_address), self.length)

    def holds(self, ip: Ip) -> bool:
        return ip.address.version == self.ip.address.version and Cidr(ip, self.length).masked() == self.masked()

    def covers(self, other: "Cidr") -> bool:
        return self.length <= other.length and self.holds(other.ip)


def _ip(text: str) -> Ip:
    try:
        address = ip_address(text)
    except ValueError:
        raise ValueError(f"{shown(text)} is not an IP address") from None
    if isinstance(address, IPv6Address) and (address.scope_id or address.ipv4_mapped):
        raise ValueError(f"{shown(text)} is not allowed: it has a zone, or is an IPv4 address mapped to IPv6")
    return Ip(address)


def _cidr(text: str) -> Cidr:
    address, _, length = text.partition("/")
    ip = _ip(address)
    if not re.fullmatch(r"0|[1-9][0-9]{0,2}", length) or int(length) > ip.address.max_prefixlen:
        raise ValueError(f"{shown(text)} is not a CIDR range such as 10.0.0.0/8")
    return Cidr(ip, int(length))


def _is(name: str, ip: Ip) -> bool:
    return any(ip.address in network for network in _CLASSES[name])


def _is_global_unicast(ip: Ip) -> bool:
    special = ip.address.is_multicast or str(ip.address) == "255.255.255.255"
    return not special and not any(_is(name, ip) for name in _CLASSES)


OVERLOADS = (
    define("ip(string) -> ip", _ip, SCAN),
    define("isIP(string) -> bool", succeeds(_ip), SCAN),
    define(
        "ip.isCanonical(string) -> bool", lambda text: str(_ip(text).address) == text, by_size(lambda n: scan(2 * n))
    ),
    define("string(ip) -> string", lambda ip: str(ip.address)),
    define(".family(ip) -> int", lambda ip: ip.address.version),
    *(define(f".{name}(ip) -> bool", partial(_is, name)) for name in _CLASSES),
    define(".isGlobalUnicast(ip) -> bool", _is_global_unicast),
    define("cidr(string) -> cidr", _cidr, SCAN),
    define("isCIDR(string) -> bool", succeeds(_cidr), SCAN),
    define("string(cidr) -> string", lambda cidr: f"{cidr.ip.address}/{cidr.length}"),
    define(".ip(cidr) -> ip", lambda cidr: cidr.ip),
    define(".masked(cidr) -> cidr", Cidr.masked),
    define(".prefixLength(cidr) -> int", lambda cidr: cidr.length),
    define(".containsIP(cidr, ip) -> bool", Cidr.holds, by_size(lambda *_: 4)),
    define(
        ".containsIP(cidr, string) -> bool",
        lambda cidr, text: cidr.holds(_ip(text)),
        by_size(lambda _, text: 4 + scan(text)),
    ),
    define(".containsCIDR(cidr, cidr) -> bool", Cidr.covers, by_size(lambda *_: 7)),
    define(
        ".containsCIDR(cidr, string) -> bool",
        lambda cidr, text: cidr.covers(_cidr(text)),
        by_size(lambda _, text: 7 + scan(text)),
    ),
)
