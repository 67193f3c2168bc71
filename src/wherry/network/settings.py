"""What can be set about a cluster's network, and the ranges that follow from it."""

from ipaddress import IPv4Network, ip_network
from typing import Annotated, Literal

import msgspec

NODE_PREFIX = 24  # Of each node's range for its pods.
MOST_NODES = 32_768
# A default range is the smallest around one of these that has room. At their largest they still lie apart.
_PODS = IPv4Network("10.244.0.0/16")
_NODES = IPv4Network("10.95.0.0/24")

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

    def __post_init__(self) -> None:
        for setting, ranges in (("no-masquerade", self.no_masquerade), ("conceal", self.conceal)):
            for text in ranges:
                ipv4_range(text, setting)
        self.open_ranges()
        if self.pod_range().prefixlen > NODE_PREFIX:
            raise ValueError(f"cluster-cidr must be a /{NODE_PREFIX} or larger, as each node takes one")
        self.node_range()

    def open_ranges(self) -> list[IPv4Network]:
        return [ipv4_range(text, "open-to") for text in self.open_to]

    def pod_range(self) -> IPv4Network:
        if self.cluster_cidr:
            return ipv4_range(self.cluster_cidr, "cluster-cidr")
        return _around(_PODS, self.expected_nodes << 32 - NODE_PREFIX)

    def node_range(self) -> IPv4Network:
        return ipv4_range(self.node_cidr, "node-cidr") if self.node_cidr else _around(_NODES, self.expected_nodes + 3)


def share_of(pods: IPv4Network, index: int) -> IPv4Network:
    """Return the range of a cluster's own node, counted from 0."""
    return IPv4Network((pods[index << 32 - NODE_PREFIX], NODE_PREFIX))
