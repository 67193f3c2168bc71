"""Chooses a real node's addresses."""

from ipaddress import ip_network

from wherry.host import facts
from wherry.kinds.addresses import Address, parse_ip
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.settings import NodeSettings


def addresses_of(settings: NodeSettings) -> tuple[str, ...]:
    """Return the node's address in each family of its pods. Raises RuntimeFailure.

    With no default route it is that of the pods' gateway, which the node and its pods can always reach. A node
    that has no range yet has the addresses that are stated, or else those of its default routes.
    """
    gateways = {each.version: str(each[1]) for each in map(ip_network, settings.pod_cidrs)}
    stated: dict[int, str] = {}
    for text in filter(None, settings.ip.split(",")):
        if not (address := parse_ip(text)):
            raise RuntimeFailure(f"the node's address, {text!r}, is not an IP address")
        if gateways and address.version not in gateways:
            raise RuntimeFailure(
                f"the node's address, {address}, is IPv{address.version}, and its pods' ranges are not"
            )
        if address.version in stated:
            raise RuntimeFailure(f"the node can have only one IPv{address.version} address")
        if text != gateways.get(address.version) and not _is_reachable(address):
            raise RuntimeFailure(
                f"the node's address must be one at which pods can reach this machine, and {address} is not"
            )
        stated[address.version] = str(address)
    if not gateways:
        if not (found := tuple(stated.values()) or tuple(filter(None, map(facts.default_address, (4, 6))))):
            raise RuntimeFailure("this machine has no default route, by which to choose its address. Pass --node-ip")
        return found
    return tuple(stated.get(version) or facts.default_address(version) or own for version, own in gateways.items())


def _is_reachable(address: Address) -> bool:
    is_special = address.is_loopback or address.is_unspecified or address.is_multicast
    return not is_special and facts.has_address(str(address))
