"""What can be set about a cluster's network, and the ranges that follow from it."""

import re
from ipaddress import IPv4Network, ip_address, ip_network, summarize_address_range
from typing import Annotated, Literal

import msgspec

from wherry.api import names
from wherry.kinds.addresses import Network, parse_ip, routable_ip

NODE_PREFIX = 24  # Of each node's range for its pods.
MOST_NODES = 32_768
# A default range is the smallest around one of these that has room. At their largest they still lie apart.
_PODS = IPv4Network("10.244.0.0/16")
_NODES = IPv4Network("10.95.0.0/24")
_LONGEST_DOMAIN = 200  # It leaves room for the names in it.

Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]


def ipv4_range(text: str, setting: str) -> IPv4Network:
    """Parse a setting's IPv4 range. Raises ValueError."""
    try:
        network = ip_network(text.strip())
    except ValueError as error:
        if not (":" in text and "," in text):
            raise ValueError(f"{setting} must be a range such as 10.20.0.0/16: {error}") from None
        network = None
    if not isinstance(network, IPv4Network):
        raise ValueError(f"{setting} {text!r} is an IPv6 range, and wherry's network carries only IPv4 for now")
    return network


def _pool_ranges(text: str) -> list[Network]:
    first, is_span, last = (each.strip() for each in text.partition("-"))
    try:
        found: list[Network] = [ip_network(first)]
        if is_span:
            found = list(summarize_address_range(ip_address(first), ip_address(last)))
    except (ValueError, TypeError) as error:
        raise ValueError(f"load-balancer-pool must list ranges such as 192.168.1.200-192.168.1.220: {error}") from None
    if problem := next(filter(None, (routable_ip(str(each[0])) for each in found)), None):
        raise ValueError(f"load-balancer-pool {text!r} {problem}")
    return found


def _resolver(text: str) -> tuple[str, int]:
    with_port = re.fullmatch(r"(?:\[(.*)\]|([^:]*)):(\d{1,5})", text.strip(), re.ASCII)
    host, port = (with_port[1] or with_port[2] or "", int(with_port[3])) if with_port else (text.strip(), 53)
    if not (address := parse_ip(host)) or not 0 < port < 2**16:
        raise ValueError(f"a resolver of stub-domains must be like 10.0.0.53 or 10.0.0.53:5353, not {text!r}")
    return str(address), port


def _around(smallest: IPv4Network, addresses: int) -> IPv4Network:
    return smallest.supernet(new_prefix=min(smallest.prefixlen, 32 - (addresses - 1).bit_length()))


class NetworkSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"):
    expected_nodes: Annotated[int, msgspec.Meta(ge=1, le=MOST_NODES)] = 250
    cluster_cidr: str = ""
    node_cidr: str = ""  # For the addresses of real nodes that share a machine.
    transport: Literal["auto", "routes", "vxlan"] = "auto"
    proxy: Literal["auto", "nftables", "iptables", "userspace"] = "auto"
    no_masquerade: tuple[str, ...] = ()
    conceal: tuple[str, ...] = ()
    open_to: tuple[str, ...] = ()  # Other machines that may reach pods, Services and nodes by their addresses.
    ingress_ports: tuple[Port, Port] = (80, 443)
    load_balancer_pool: tuple[str, ...] = ()  # Ranges, each as a CIDR or as its first and its last address.
    stub_domains: dict[str, tuple[str, ...]] = {}  # The resolvers of each, as an address with or without a port.

    def __post_init__(self) -> None:
        for setting, ranges in (("no-masquerade", self.no_masquerade), ("conceal", self.conceal)):
            for text in ranges:
                ipv4_range(text, setting)
        self.open_ranges()
        self.pool()
        self.stub_resolvers()
        if self.pod_range().prefixlen > NODE_PREFIX:
            raise ValueError(f"cluster-cidr must be a /{NODE_PREFIX} or larger, as each node takes one")
        self.node_range()

    def open_ranges(self) -> list[IPv4Network]:
        return [ipv4_range(text, "open-to") for text in self.open_to]

    def pool(self) -> list[Network]:
        return [each for text in self.load_balancer_pool for each in _pool_ranges(text)]

    def stub_resolvers(self) -> dict[str, list[tuple[str, int]]]:
        """Return the address and the port of each stub domain's resolvers."""
        found = {}
        for written, resolvers in self.stub_domains.items():
            domain = written.lower().removesuffix(".")
            if any(map(names.dns_label, domain.split("."))) or len(domain) > _LONGEST_DOMAIN or not resolvers:
                raise ValueError(f"stub-domains must be like corp.example: [10.0.0.53], and {written!r} is not")
            found[domain] = list(map(_resolver, resolvers))
        return found

    def pod_range(self) -> IPv4Network:
        if self.cluster_cidr:
            return ipv4_range(self.cluster_cidr, "cluster-cidr")
        return _around(_PODS, self.expected_nodes << 32 - NODE_PREFIX)

    def node_range(self) -> IPv4Network:
        return ipv4_range(self.node_cidr, "node-cidr") if self.node_cidr else _around(_NODES, self.expected_nodes + 3)


def share_of(pods: IPv4Network, index: int) -> IPv4Network:
    """Return the range of a cluster's own node, counted from 0."""
    return IPv4Network((pods[index << 32 - NODE_PREFIX], NODE_PREFIX))
