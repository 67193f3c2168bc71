"""Sizes a new cluster's ranges of addresses, and refuses those that cannot work together."""

from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network
from itertools import combinations

from msgspec.structs import replace

from wherry.config.addresses import SIMULATED_PODS, AddressPlan
from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.kinds.addresses import Network
from wherry.network.settings import IPV6_PODS
from wherry.server.config.settings import ServerSettings

_SERVICES_A_NODE = 32
_LEAST_SERVICES = 16
_IPV6_SERVICES = IPv6Network("fd00:10:96::/108")


def sized(settings: Settings) -> Settings:
    """Return a new cluster's settings, in which a range that was left out has the families of the other."""
    expected, server = max(settings.network.expected_nodes, settings.nodes), settings.server
    usual = IPv4Network(ServerSettings().service_cidr)
    network = replace(settings.network, expected_nodes=expected)
    if server.service_cidr == str(usual):
        prefix = min(usual.prefixlen, 32 - (expected * _SERVICES_A_NODE - 1).bit_length())
        services = {4: usual.supernet(new_prefix=prefix), 6: _IPV6_SERVICES}
        server = replace(server, service_cidr=",".join(str(services[each.version]) for each in network.pod_ranges()))
    versions = [each.version for each in server.service_networks()]
    if not network.cluster_cidr and versions != [4]:
        pods = {4: SIMULATED_PODS if settings.runtime == "simulated" else network.pod_ranges()[0], 6: IPV6_PODS}
        network = replace(network, cluster_cidr=",".join(str(pods[version]) for version in versions))
    return replace(settings, network=network, server=server)


def with_families(settings: Settings, families: Sequence[str]) -> Settings:
    """Return the settings with default ranges of these families, such as `["IPv4", "IPv6"]`. Raises ValueError."""
    services = {"IPv4": settings.server.service_cidr, "IPv6": str(_IPV6_SERVICES)}
    if not families or len(services.keys() & set(families)) != len(families):
        raise ValueError(f'ip_families lists "IPv4", "IPv6" or both, not {families!r}')
    if list(families) == ["IPv4"]:
        return settings
    server = replace(settings.server, service_cidr=",".join(services[each] for each in families))
    return sized(replace(settings, server=server))


def _by_setting(plan: AddressPlan) -> dict[str, Network]:
    return {"network.cluster-cidr": plan.pods, "network.node-cidr": plan.nodes, "server.service-cidr": plan.services}


def check(settings: Settings, remembered: Settings | None) -> None:
    _check_families(settings)
    for plan in settings.address_plans():
        _check_overlaps(settings, plan)
        for name, room in (
            ("network.cluster-cidr", plan.pod_range_count),
            ("network.node-cidr", plan.node_address_count),
        ):
            if room < settings.nodes:
                taken = _by_setting(plan)[name]
                raise SetupError(
                    f"{name}, {taken}, has room for {max(room, 0)} of {settings.nodes} nodes. Make it larger"
                )
    for name in ("network.cluster-cidr", "network.node-cidr") if remembered else ():
        earlier, now = (
            ",".join(str(_by_setting(plan)[name]) for plan in each.address_plans())
            for each in (remembered or settings, settings)
        )
        if earlier != now:
            raise SetupError(
                f"this cluster's nodes have addresses in {earlier}, so {name} cannot become {now}. "
                "Leave it and network.expected-nodes as they were, or delete the cluster with `wherry reset`"
            )


def _check_overlaps(settings: Settings, plan: AddressPlan) -> None:
    ranges, is_real = _by_setting(plan), settings.runtime == "containerd"
    stated = {"network.cluster-cidr": settings.network.cluster_cidr, "network.node-cidr": settings.network.node_cidr}
    for (name, one), (other_name, other) in combinations(ranges.items(), 2):
        # The ranges that simulated nodes take by themselves carry no packets, and may lie anywhere.
        if one.overlaps(other) and (is_real or (stated.get(name, True) and stated.get(other_name, True))):
            raise SetupError(f"{name}, {one}, overlaps {other_name}, {other}. Give one of them another range")
    for name, taken in ranges.items() if is_real else ():
        if clash := next((each for each in settings.network.pool() if each.overlaps(taken)), None):
            raise SetupError(f"network.load-balancer-pool, at {clash}, overlaps {name}, {taken}. Give it another range")


def _check_families(settings: Settings) -> None:
    services = settings.server.service_networks()
    versions = [plan.version for plan in settings.address_plans()]
    is_real = settings.runtime == "containerd"
    if (is_real or 6 in versions) and versions != [each.version for each in services]:
        raise SetupError(
            "network.cluster-cidr and server.service-cidr must have the same IP families, in the same order"
        )
    if not is_real:
        return
    if services[0].num_addresses < _LEAST_SERVICES:
        least = services[0].max_prefixlen - (_LEAST_SERVICES - 1).bit_length()
        raise SetupError(f"server.service-cidr must be a /{least} or larger, as DNS is served at its tenth address")
    if 6 in versions and settings.network.proxy not in ("auto", "nftables"):
        raise SetupError("IPv6 needs nftables. Drop network.proxy")
    if stray := next((each for each in settings.network.pool() if each.version not in versions), None):
        raise SetupError(f"network.load-balancer-pool has {stray}, and the cluster has no IPv{stray.version}")
