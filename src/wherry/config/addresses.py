"""`AddressPlan`: which addresses a cluster's nodes, pods and Services get."""

from ipaddress import IPv4Address, IPv4Network, IPv6Address

from wherry.frozen import Frozen
from wherry.kinds.addresses import Network
from wherry.network.settings import NODE_PREFIX, NetworkSettings, share_of
from wherry.server.config.settings import ServerSettings

# No packet ever goes to a simulated address, so these only have to be roomy and apart from the Services' range.
_SIMULATED_NODES = IPv4Network("172.16.0.0/16")
_SIMULATED_PODS = IPv4Network("10.128.0.0/9")
_DNS_OFFSET = 10
_RESERVED_NODE_ADDRESSES = 3  # The network's, the machine's and the broadcast address.


class AddressPlan(Frozen, kw_only=True):
    """A cluster's ranges, and each node's share of them.

    A node's index counts this server's nodes from 0. Its number is its place among the nodes of all servers.
    """

    pods: IPv4Network
    nodes: IPv4Network
    services: Network
    machine: IPv4Address  # The address that the machine has among its real nodes.
    first_node_offset: int
    node_numbers: tuple[int, ...]

    @classmethod
    def of(
        cls, network: NetworkSettings, server: ServerSettings, node_numbers: tuple[int, ...], *, is_simulated: bool
    ) -> "AddressPlan":
        return cls(
            pods=_SIMULATED_PODS if is_simulated and not network.cluster_cidr else network.pod_range(),
            nodes=_SIMULATED_NODES if is_simulated and not network.node_cidr else network.node_range(),
            services=server.service_networks()[0],
            machine=network.node_range()[1],
            first_node_offset=1 if is_simulated else 2,
            node_numbers=node_numbers,
        )

    @property
    def dns(self) -> IPv4Address | IPv6Address:
        return self.services[_DNS_OFFSET]

    @property
    def pod_range_count(self) -> int:
        return self.pods.num_addresses >> 32 - NODE_PREFIX

    @property
    def node_address_count(self) -> int:
        return self.nodes.num_addresses - _RESERVED_NODE_ADDRESSES

    @property
    def most_nodes(self) -> int:
        return min(self.pod_range_count, self.node_address_count)

    def node_number(self, index: int) -> int:
        if index < len(self.node_numbers):
            return self.node_numbers[index]
        first_unassigned = max(self.node_numbers, default=-1) + 1
        return first_unassigned + index - len(self.node_numbers)

    def pods_of_node(self, index: int) -> IPv4Network:
        return share_of(self.pods, self.node_number(index))

    def node_address(self, index: int) -> IPv4Address:
        return self.nodes[self.node_number(index) + self.first_node_offset]


def is_shareable(address: IPv4Address | IPv6Address) -> bool:
    """Whether the address can stand for this machine on another."""
    return not (address.is_loopback or address.is_unspecified or address.is_link_local)
