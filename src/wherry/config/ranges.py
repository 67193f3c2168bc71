"""Sizes a new cluster's ranges of addresses, and refuses those that cannot work together."""

from ipaddress import IPv4Network
from itertools import combinations

from msgspec.structs import replace

from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.kinds.addresses import Network
from wherry.network.settings import ipv4_range
from wherry.server.config.settings import ServerSettings

_SERVICES_A_NODE = 32


def sized(settings: Settings) -> Settings:
    expected, server = max(settings.network.expected_nodes, settings.nodes), settings.server
    usual = IPv4Network(ServerSettings().service_cidr)
    if server.service_cidr == str(usual):
        prefix = min(usual.prefixlen, 32 - (expected * _SERVICES_A_NODE - 1).bit_length())
        server = replace(server, service_cidr=str(usual.supernet(new_prefix=prefix)))
    return replace(settings, network=replace(settings.network, expected_nodes=expected), server=server)


def _by_setting(settings: Settings) -> dict[str, Network]:
    return {
        "network.cluster-cidr": settings.addresses().pods,
        "network.node-cidr": settings.addresses().nodes,
        "server.service-cidr": settings.addresses().services,
    }


def check(settings: Settings, remembered: Settings | None) -> None:
    ranges, is_real = _by_setting(settings), settings.runtime == "containerd"
    if is_real:
        _check_services(settings)
    stated = {"network.cluster-cidr": settings.network.cluster_cidr, "network.node-cidr": settings.network.node_cidr}
    for (name, one), (other_name, other) in combinations(ranges.items(), 2):
        # The ranges that simulated nodes take by themselves carry no packets, and may lie anywhere.
        if one.overlaps(other) and (is_real or (stated.get(name, True) and stated.get(other_name, True))):
            raise SetupError(f"{name}, {one}, overlaps {other_name}, {other}. Give one of them another range")
    for name, taken in ranges.items() if is_real else ():
        if clash := next((each for each in settings.network.pool() if each.overlaps(taken)), None):
            raise SetupError(f"network.load-balancer-pool, at {clash}, overlaps {name}, {taken}. Give it another range")
    for name, room in (
        ("network.cluster-cidr", settings.addresses().pod_range_count),
        ("network.node-cidr", settings.addresses().node_address_count),
    ):
        if room < settings.nodes:
            raise SetupError(
                f"{name}, {ranges[name]}, has room for {max(room, 0)} of {settings.nodes} nodes. Make it larger"
            )
        if remembered and (earlier := _by_setting(remembered)[name]) != ranges[name]:
            raise SetupError(
                f"this cluster's nodes have addresses in {earlier}, so {name} cannot become {ranges[name]}. "
                "Leave it and network.expected-nodes as they were, or delete the cluster with `wherry reset`"
            )


def _check_services(settings: Settings) -> None:
    try:
        networks = [ipv4_range(str(each), "server.service-cidr") for each in settings.server.service_networks()]
    except ValueError as error:
        raise SetupError(str(error)) from None
    if networks[0].prefixlen > 28:
        raise SetupError("server.service-cidr must be a /28 or larger, as DNS is served at its tenth address")
