"""`AddressPlan`: which addresses a cluster's nodes, pods and Services get."""

from ipaddress import IPv4Network

from wherry.frozen import Frozen
from wherry.kinds.addresses import Address, Network
from wherry.network.settings import NetworkSettings, share_of, share_size
from wherry.server.config.settings import ServerSettings

# No packet ever goes to a simulated address, so these only have to be roomy and apart from the Services' range.
_SIMULATED_NODES = IPv4Network("172.16.0.0/16")
SIMULATED_PODS = IPv4Network("10.128.0.0/9")
_DNS_OFFSET = 10
_RESERVED_NODE_ADDRESSES = 3  # The network's, the machine's and the broadcast address.


class AddressPlan(Frozen, kw_only=True):
    """A cluster's ranges in one IP family, and each node's share of them.

    A node's index counts this server's nodes from 0. Its number is its place among the nodes of all servers.
    """

    pods: Network
    nodes: Network
    services: Network
    machine: Address  # The address that the machine has among its real nodes.
    first_node_offset: int
    node_numbers: tuple[int, ...]

    @classmethod
    def of_each_family(
        cls, network: NetworkSettings, server: ServerSettings, node_numbers: tuple[int, ...], *, is_simulated: bool
    ) -> list["AddressPlan"]:
        """Return the plans, with that of the primary family first."""
        services = server.service_networks()
        plans = []
        for pods in network.pod_ranges():
            nodes = network.node_range(pods.version)
            is_roomy = is_simulated and pods.version == 4
            plan = cls(
                pods=SIMULATED_PODS if is_roomy and not network.cluster_cidr else pods,
                nodes=_SIMULATED_NODES if is_roomy and not network.node_cidr else nodes,
                # A simulated cluster's Services need not have its pods' families.
                services=next((each for each in services if each.version == pods.version), services[0]),
                machine=nodes[1],
                first_node_offset=1 if is_simulated else 2,
                node_numbers=node_numbers,
            )
            plans.append(plan)
        return plans

    @property
    def version(self) -> int:
        return self.pods.version

    @property
    def dns(self) -> Address:
        return self.services[_DNS_OFFSET]

    @property
    def pod_range_count(self) -> int:
        return self.pods.num_addresses // share_size(self.pods)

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

    def pods_of_node(self, index: int) -> Network:
        return share_of(self.pods, self.node_number(index))

    def node_address(self, index: int) -> Address:
        return self.nodes[self.node_number(index) + self.first_node_offset]


def is_shareable(address: Address) -> bool:
    """Whether the address can stand for this machine on another."""
    return not (address.is_loopback or address.is_unspecified or address.is_link_local)
