"""Keeps a pod from getting round its policies through the IPv6 address that the kernel gives every link."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from wherry.host import facts, links
from wherry.kinds.addresses import Address, Network

POD_LINKS = 119  # The group of links that the firewall knows for pods'.


def links_to(own_pods: Network, among: Collection[Address] | None = None) -> set[str]:
    """Return the node's ends of the links to all its pods, or to those with one of these addresses."""
    routes = (each for each in facts.routes(own_pods.version) if each.network.num_addresses == 1)
    to_pods = (each for each in routes if each.network[0] in own_pods and each.network[0] != own_pods[1])
    return {
        each.link for each in to_pods if each.link.startswith("veth") and (among is None or each.network[0] in among)
    }


def turn_off_ipv6(names: Collection[str]) -> None:
    """Have the node take no IPv6 from these links. It holds whatever a pod sends, and under any firewall."""
    for name in names:
        with suppress(FileNotFoundError):  # The pod has gone, or the kernel has no IPv6.
            Path("/proc/sys/net/ipv6/conf", name, "disable_ipv6").write_text("1")


async def prepare_ipv6(names: Sequence[str], gateway: Address) -> None:
    """Put new links in their group, and spare their pods the second in which the node's addresses are on trial."""
    for name in names:
        readdressed = (links.assignment(each, name) for each in ("fe80::1/64", gateway))
        await links.ip(
            [f"link set {name} group {POD_LINKS}", f"address flush dev {name} tentative", *readdressed], version=6
        )
