"""What can be set about a cluster's network, and the ranges that follow from it."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network, summarize_address_range
from typing import Annotated, Literal

import msgspec

from wherry.api import names
from wherry.kinds.addresses import Network, parse_ip, routable_ip

NODE_PREFIXES = {4: 24, 6: 64}  # Of each node's range for its pods, by the version of IP.
MOST_NODES = 32_768
# A default IPv4 range is the smallest around one of these that has room. At their largest they still lie apart.
_PODS = IPv4Network("10.244.0.0/16")
_NODES = IPv4Network("10.95.0.0/24")
IPV6_PODS = IPv6Network("fd00:10:244::/48")
_IPV6_NODES = IPv6Network("fd00:10:95::/64")
_LONGEST_DOMAIN = 200  # It leaves room for the names in it.

Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]


def parse_range(text: str, setting: str) -> Network:
    """Parse a setting's range. Raises ValueError."""
    try:
        return ip_network(text.strip())
    except ValueError as error:
        raise ValueError(f"{setting} must be a range such as 10.20.0.0/16 or fd00:20::/48: {error}") from None


def ipv4_range(text: str, setting: str) -> IPv4Network:
    """Parse a range for a program that has no IPv6. Raises ValueError."""
    if ":" in text:
        raise ValueError(f"{setting} {text!r} is an IPv6 range, and this program carries only IPv4")
    return IPv4Network(parse_range(text, setting))


def _of_each_family(text: str, setting: str) -> dict[int, Network]:
    """Parse a comma list of ranges, and return them by their versions of IP. Raises ValueError."""
    ranges = [parse_range(each, setting) for each in text.split(",")] if text else []
    by_version: dict[int, Network] = {each.version: each for each in ranges}
    if len(by_version) < len(ranges):
        raise ValueError(f"{setting} may have only one range of each IP family")
    return by_version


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
    cluster_cidr: str = ""  # One range, or one of each family. The first is of the primary one.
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
        for setting in ("no-masquerade", "conceal", "open-to"):
            self.listed(setting, 4)
        self.pool()
        self.stub_resolvers()
        for pods in self.pod_ranges():
            prefix = NODE_PREFIXES[pods.version]
            if pods.prefixlen > prefix:
                raise ValueError(f"cluster-cidr must be a /{prefix} or larger, as each node takes one")
            if pods.version == 6 and pods.prefixlen < IPV6_PODS.prefixlen:
                raise ValueError(f"cluster-cidr's IPv6 range must be a /{IPV6_PODS.prefixlen} or smaller")
        self.node_range(4)

    def listed(self, setting: Literal["no-masquerade", "conceal", "open-to"], version: int) -> list[Network]:
        """Return those of a setting's ranges that are of this version of IP."""
        ranges = [parse_range(text, setting) for text in getattr(self, setting.replace("-", "_"))]
        return [each for each in ranges if each.version == version]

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

    def pod_ranges(self) -> list[Network]:
        """Return the pods' range of each of the cluster's families, the primary one first."""
        usual = _around(_PODS, self.expected_nodes << 32 - NODE_PREFIXES[4])
        return list(_of_each_family(self.cluster_cidr, "cluster-cidr").values()) or [usual]

    def node_range(self, version: int) -> Network:
        usual = _around(_NODES, self.expected_nodes + 3) if version == 4 else _IPV6_NODES
        return _of_each_family(self.node_cidr, "node-cidr").get(version, usual)


def share_size(pods: Network) -> int:
    """Return how many addresses each node has of the pods' range."""
    return 1 << pods.max_prefixlen - NODE_PREFIXES[pods.version]


def share_of(pods: Network, index: int) -> Network:
    """Return the range of a cluster's own node, counted from 0."""
    return ip_network((pods[index * share_size(pods)], NODE_PREFIXES[pods.version]))
