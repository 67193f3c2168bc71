"""Works out what other machines may reach in the cluster's ranges."""

from ipaddress import ip_network
from urllib.parse import urlsplit

from wherry.assembly.listening import COMPONENT_PORTS, KUBELET_PORT
from wherry.config.addresses import AddressPlan
from wherry.config.settings import Settings
from wherry.kinds.addresses import Network, parse_ip
from wherry.network.node_config import NodeNetworkConfig
from wherry.network.pods.perimeter import Perimeter, PortRange


def _of_the_machine(settings: Settings) -> list[PortRange]:
    """Return the ports that are published on all of a server's addresses."""
    ports = list(settings.network.ingress_ports) if settings.runs("ingress") else []
    if settings.listen in ("0.0.0.0", "::", *settings.machine_addresses()):
        ports.append(settings.port)
    return [(port, port) for port in ports]


def ports_for_pods(settings: Settings) -> tuple[int, ...]:
    """Return the ports at which pods reach wherry on their own machine: the API's, the Ingresses' and the metrics'."""
    ports = [] if settings.joined else [settings.port, *settings.network.ingress_ports * settings.runs("ingress")]
    if settings.runs("monitoring") and not settings.joined:
        ports += COMPONENT_PORTS.values()
    if settings.node.port != 0 and not settings.nodes_are_namespaced():
        ports.append(settings.node.port or KUBELET_PORT)
    return tuple(ports)


def _of_a_node(settings: Settings) -> list[PortRange]:
    """Return the ports at which a node may itself listen."""
    if settings.network.proxy != "userspace":
        # For the health checks of load balancers, and for a node that is labelled to serve Ingresses.
        return [settings.server.node_ports, *((port, port) for port in settings.network.ingress_ports)]
    kubelet = settings.node.port or KUBELET_PORT
    return [(first, last) for first, last in ((1, kubelet - 1), (kubelet + 1, 65535)) if first <= last]


def of_machine(settings: Settings, plan: AddressPlan, bridge: str) -> Perimeter:
    """Return the perimeter of a machine with several nodes. Each of these guards its own address."""
    pods, nodes = plan.pods, plan.nodes
    return Perimeter(
        closed=[pods, nodes, plan.services],
        trusted=settings.network.listed("open-to", plan.version),
        local=[pods, nodes],
        trusted_links=("lo", bridge),
        published={nodes: _of_the_machine(settings)},
    )


def of_node(settings: Settings, plan: AddressPlan, node_config: NodeNetworkConfig) -> Perimeter | None:
    """Return a node's perimeter, or None where another CNI makes the network and alone knows where its pods are."""
    if not node_config.own_pods:
        return None
    closed: list[Network] = [*node_config.pod_ranges, node_config.services]
    trusted: list[Network] = [node_config.own_pods, *settings.network.listed("open-to", plan.version)]
    published: dict[Network, list[PortRange]] = {}
    if settings.nodes_are_namespaced():
        closed.append(plan.nodes)
        trusted += [node_config.all_pods, plan.nodes]  # The machine keeps out those who forge these.
        published[ip_network(node_config.address)] = _of_a_node(settings)
    elif settings.joined:
        server = parse_ip(urlsplit(settings.joined).hostname or "")  # It may have further addresses than it advertises.
        trusted += [ip_network(server)] if server and server.version == node_config.address.version else []
    else:
        closed.append(inner := ip_network(plan.machine))
        published[inner] = _of_the_machine(settings)
    if node_config.address == node_config.gateway:  # The machine has no default route.
        published[ip_network(node_config.address)] = [*_of_a_node(settings), *_of_the_machine(settings)]
    return Perimeter(closed=closed, trusted=trusted, local=[node_config.own_pods], published=published)
