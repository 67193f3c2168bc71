"""One node's addresses and ranges in the cluster's network."""

from ipaddress import collapse_addresses

from wherry.frozen import Frozen
from wherry.kinds.addresses import Address, Network

SERVER_LABEL = "wherry.dev/server"  # Of a Node on the machine of a server, and so of an Ingress controller.


class NodeNetworkConfig(Frozen, kw_only=True):
    node: str
    tag: str  # In the name of each link and rule, so that two clusters on one machine leave each other's alone.
    address: Address
    own_pods: Network | None  # None where another CNI makes the pods' network.
    all_pods: Network
    services: Network
    dns: Address | None = None  # Where the node answers for itself.
    ingress: Address | None = None  # Where, to a policy, the Ingress controller's connections come from.
    host_ports: tuple[int, ...] = ()  # The TCP ports of the machine that pods must reach.

    @property
    def pod_ranges(self) -> list[Network]:
        return merged([self.all_pods, self.own_pods or self.all_pods])

    @property
    def proxy_sources(self) -> list[Address]:
        """The addresses from which a proxy on this node connects to pods."""
        if not self.ingress:
            return []
        return [self.ingress, ingress_alias(self.own_pods)] if self.own_pods else [self.ingress]

    @property
    def gateway(self) -> Address:
        """The address at which the node's pods see it."""
        return self.own_pods[1] if self.own_pods else self.address


def ingress_alias(pods: Network) -> Address:
    """Return the address from which the Ingress controller on a node with this range reaches other machines' pods.

    No pod is ever given it, and every node has a route to it.
    """
    return pods[0]


def merged(ranges: list[Network]) -> list[Network]:
    """Return the same addresses, all of one family, in as few ranges as can be.

    A firewall refuses ranges that overlap.
    """
    return list(collapse_addresses(ranges))  # type: ignore[type-var]
