"""The bridge that connects a machine's several nodes to each other and to the outside."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from urllib.parse import urlsplit
from urllib.request import getproxies

from wherry.config.settings import Settings
from wherry.datadir.nodes import LocalNodeSpec
from wherry.host import facts, forwarding, holders, links
from wherry.kinds.addresses import parse_ip
from wherry.kubelet.settings import NodeSettings
from wherry.localnodes import exposure
from wherry.localnodes.namespaces import NodeNamespaces
from wherry.network.dns.resolvers import usable
from wherry.network.firewall import choice
from wherry.network.firewall.rules import Rules
from wherry.network.firewall.table import FirewallTable
from wherry.network.host_firewall.guard import HostFirewall
from wherry.network.host_firewall.traffic import ClusterTraffic, Opening
from wherry.network.node import remove_rules
from wherry.network.pods.masquerade import MasqueradeRules
from wherry.network.settings import NetworkSettings
from wherry.tasks import Tasks
from wherry.wire.forwarding import DatagramForwarder, Target, bound, forward_streams


def _places(spec: LocalNodeSpec) -> list[tuple[str, str]]:
    """Return a node's address and its pods' range, in each family."""
    return list(zip(spec.address.split(","), spec.pods.split(","), strict=True))


async def _connect(settings: Settings, tag: str, spec: LocalNodeSpec, mtu: int) -> None:
    namespaces = NodeNamespaces(spec.directory)
    await namespaces.build(spec.name, settings.node.kubelet_dir)
    plans = zip(settings.address_plans(), _places(spec), strict=True)
    await namespaces.connect(tag, {f"{own}/{plan.nodes.prefixlen}": str(plan.machine) for plan, (own, _) in plans}, mtu)


def _route_to(address: str, pods: str) -> str:
    return f"route replace {pods} via {address}"


async def attach_node(settings: Settings, tag: str, spec: LocalNodeSpec) -> None:
    """Connect one more node to a bridge that is already built. Raises OSError."""
    await _connect(settings, tag, spec, await _uplink_mtu(settings))
    await links.ip([_route_to(*place) for place in _places(spec)])


async def detach_node(tag: str, spec: LocalNodeSpec) -> None:
    """Forget the route to a node, and its link address, which the next node there will not have. Raises OSError."""
    for address, pods in _places(spec):
        commands = [f"route flush {pods} dev {tag}", f"neighbour flush to {address} dev {tag}"]
        await links.ip(commands, version=6 if ":" in address else 4)


async def _uplink_mtu(settings: Settings) -> int:
    return await links.mtu_at(facts.default_address(settings.addresses().version))


async def build(settings: Settings, tag: str, nodes: Sequence[LocalNodeSpec], tasks: Tasks) -> None:
    """Build the bridge, so that the machine can reach each node, pod and Service. Raises OSError."""
    plans, mtu = settings.address_plans(), await _uplink_mtu(settings)
    await links.ensure(
        tag, "bridge", plans[0].machine, [f"{each.machine}/{each.nodes.prefixlen}" for each in plans], mtu
    )
    firewalls = [await choice.choose(settings.network.proxy, tag, plan.version) for plan in plans]
    for plan, firewall in zip(plans, firewalls, strict=True):
        if firewall:
            await _write(firewall, tasks, "perimeter", exposure.of_machine(settings, plan, tag).rules(firewall))
    for spec in nodes:
        await _connect(settings, tag, spec, mtu)
    for family, (plan, firewall) in enumerate(zip(plans, firewalls, strict=True)):
        places = [_places(spec)[family] for spec in nodes]
        routes = [*(_route_to(*place) for place in places), _route_to(places[0][0], str(plan.services))]
        routes += (
            f"route replace {each} dev {tag}" for each in settings.network.pool() if each.version == plan.version
        )
        await links.ip([f"route flush dev {tag} proto boot", *routes], version=plan.version)
        await forwarding.turn_on(tag, plan.version)
        if firewall:
            masquerade = MasqueradeRules(plan.nodes, [plan.pods, plan.nodes, plan.services])
            await _write(firewall, tasks, "pods", masquerade.rules(firewall))
    await remove_rules(tag, sparing=firewalls)  # Those of another back end would go on closing what is now open.
    openings = [Opening("tcp", port) for port in exposure.ports_for_pods(settings)]
    ranges = [each for plan in plans for each in (plan.pods, plan.nodes)]
    await HostFirewall(tasks, tag, ClusterTraffic(ranges, openings)).start()


async def _write(firewall: choice.Firewall, tasks: Tasks, purpose: choice.Purpose, rules: Rules) -> None:
    table: FirewallTable[None] = firewall.table(tasks, purpose, rules)
    await table.flush()


def named_servers(node: NodeSettings) -> Iterator[Target]:
    """Yield the host and port of each registry, mirror and proxy that a node's settings name."""
    mirrors = [url for registry in node.registries.values() for url in registry.mirrors]
    proxies = [url for scheme, url in getproxies().items() if scheme != "no"]
    for url in (*mirrors, *proxies, *(f"https://{host}" for host in node.registries if host != "*")):
        with suppress(ValueError):
            parts = urlsplit(url)
            yield parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def named_on_loopback(node: NodeSettings, network: NetworkSettings) -> Iterator[tuple[int, Target]]:
    """Yield the addresses on the machine's loopback that a node's settings name."""
    for host, port in named_servers(node):
        address = parse_ip("127.0.0.1" if host == "localhost" else host)
        if address and address.is_loopback:
            yield socket.SOCK_STREAM, (str(address), port)
    resolvers = [
        (host, 53) for file in {node.resolv_conf, "/etc/resolv.conf"} for host in usable(facts.text_of(file), ())
    ]
    for host, port in (*resolvers, *(each for stub in network.stub_resolvers().values() for each in stub)):
        if (address := parse_ip(host)) and address.is_loopback:
            yield from ((kind, (str(address), port)) for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM))


def _only(target: Target, _client: str) -> list[Target]:
    return [target]


async def forward_loopback(
    node: NodeSettings, network: NetworkSettings, namespaces: NodeNamespaces, tasks: Tasks, stack: AsyncExitStack
) -> None:
    """Make a registry, proxy or resolver on the machine's loopback answer on the node's too. Raises OSError."""
    pid = namespaces.pid
    assert pid
    for kind, target in set(named_on_loopback(node, network)):
        listener = holders.in_namespace_of(pid, "net", partial(bound, kind, *target))
        if kind == socket.SOCK_STREAM:
            stack.callback(await forward_streams(listener, partial(_only, target), tasks))
        else:
            stack.callback(DatagramForwarder(listener, partial(_only, target), tasks).close)
