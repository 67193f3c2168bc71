"""Starts and removes all of one node's networking."""

import asyncio
import logging
import socket
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from wherry.api.types.core import Pod
from wherry.client.context import Context
from wherry.host import facts, forwarding, holders, links
from wherry.kinds.addresses import Address, Network
from wherry.network.announcer import Announcer
from wherry.network.firewall import choice, iptables
from wherry.network.firewall.choice import Firewall
from wherry.network.firewall.table import FirewallTable
from wherry.network.host_firewall import firewalld
from wherry.network.host_firewall.guard import HostFirewall
from wherry.network.host_firewall.traffic import ClusterTraffic, Opening
from wherry.network.kube_proxy.kernel import KernelDataplane
from wherry.network.kube_proxy.proxier import Dataplane, Proxier
from wherry.network.kube_proxy.userspace import UserspaceDataplane
from wherry.network.node_config import NodeNetworkConfig
from wherry.network.pods import routes
from wherry.network.pods.ip_index import PodIpIndex
from wherry.network.pods.masquerade import MasqueradeRules
from wherry.network.pods.perimeter import NodePerimeter, Perimeter
from wherry.network.policy.enforcer import Enforcer, RejectingEnforcer
from wherry.network.settings import NetworkSettings, ipv4_range
from wherry.wire.forwarding import bound

log = logging.getLogger(__name__)
_NO_FIREWALL = "the host has neither nftables nor iptables. Install nftables"


@dataclass
class NodeNetwork:
    """One node's networking. What it has put in the kernel stays when it stops, so that traffic flows on."""

    context: Context
    config: NodeNetworkConfig
    settings: NetworkSettings
    runs: Callable[[str], bool]  # Whether a part is on, by its name.
    stack: AsyncExitStack

    async def start(self, also_at: Sequence[Address], perimeter: Perimeter | None) -> None:
        """Start every part but DNS. `also_at` are further addresses that the node should have. Raises OSError."""
        config = self.config
        context = self.context
        self._pod_ips = PodIpIndex(context, config)
        firewall = await choice.choose(self.settings.proxy, config.tag)
        self.is_userspace = not firewall or self.settings.proxy == "userspace"
        if firewall and perimeter:  # First, so that the addresses are never open.
            await NodePerimeter(context, config, firewall, perimeter).start()
        await self._make_link(also_at)
        await self._write_masquerade_rules(firewall)
        await HostFirewall(context.tasks, config.tag, self._traffic()).start()
        dataplane: Dataplane
        if firewall and not self.is_userspace:
            dataplane = KernelDataplane(context.tasks, firewall, config)
        else:
            dataplane = UserspaceDataplane(context.tasks, config, self._ranges("conceal", self.settings.conceal))
        self._proxy = Proxier(context, config, dataplane, self._pod_ips, serves_services=self.runs("service-proxy"))
        self.stack.callback(self._proxy.close)
        self._enforcer = self._new_enforcer(firewall)
        await self._pod_ips.synced()
        for part in (self._proxy, self._enforcer):
            if part:
                await part.start()
        if config.own_pods:
            await routes.NodeRoutes(context, config, self.settings.transport).start()
        if pool := self.settings.pool():
            Announcer(context, config.node, config.address, pool)
        if self.runs("service-proxy"):
            name = firewall.program if firewall and not self.is_userspace else "userspace"
            log.info("the service proxy of %s uses %s", config.node, name)
        context.tasks.spawn(
            self._remove_unused_rules(firewall, has_perimeter=bool(perimeter)), "tidying of the firewall"
        )

    @staticmethod
    def _ranges(setting: str, texts: Sequence[str]) -> list[Network]:
        return [ipv4_range(text, setting) for text in texts]

    async def _make_link(self, also_at: Sequence[Address]) -> None:
        """Make a link that leads nowhere, to hold the node's addresses in the cluster and their routes."""
        config = self.config
        link = self.config.tag
        own = [*([config.gateway] if config.own_pods else []), *also_at, *filter(None, [config.dns])]
        await links.ensure(link, "bridge", config.gateway, list(map(str, own)), links.USUAL_MTU)
        local = f"local {config.services} dev {link} table local"
        commands = ["link set lo up"]
        # A host with no default route would refuse a packet for a Service before the proxy saw it.
        commands.append(f"route replace {config.services} dev {link} src {config.gateway}")
        commands.append(f"route replace {local} src {config.gateway}")
        if not (self.is_userspace and self.runs("service-proxy")):
            commands.append(f"route delete {local}")
        if config.own_pods:  # Each pod has a route of its own. A packet for one that has gone must not leave the node.
            commands.append(f"route replace {config.own_pods} dev {link} src {config.gateway}")
        await links.ip(commands)
        await forwarding.turn_on(link)

    def _traffic(self) -> ClusterTraffic:
        config = self.config
        openings = [Opening("tcp", port) for port in config.host_ports]
        if config.dns:
            openings += [Opening(protocol, 53, config.dns) for protocol in ("udp", "tcp")]
        if self.is_userspace and self.runs("service-proxy"):
            openings.append(Opening(address=config.services))
        return ClusterTraffic(config.pod_ranges, openings)

    async def _write_masquerade_rules(self, firewall: Firewall | None) -> None:
        config = self.config
        settings = self.settings
        if not firewall:
            if settings.conceal:
                raise OSError(f"network.conceal cannot be honoured: {_NO_FIREWALL}")
            log.warning("pods cannot reach the outside, and neighbours can reach the cluster: %s", _NO_FIREWALL)
            return
        unmasked = [*config.pod_ranges, *self._ranges("no-masquerade", settings.no_masquerade)]
        concealed = self._ranges("conceal", settings.conceal)
        masquerade = MasqueradeRules(
            config.own_pods or config.all_pods, unmasked, concealed, is_masked=bool(config.own_pods)
        )
        table: FirewallTable[None] = firewall.table(self.context.tasks, "pods", masquerade.rules(firewall))
        await table.flush()

    def _new_enforcer(self, firewall: Firewall | None) -> Enforcer | RejectingEnforcer | None:
        if not self.runs("network-policy"):
            return None
        if not firewall:
            return RejectingEnforcer(self.context, self.config, _NO_FIREWALL)
        if self.is_userspace and self.runs("service-proxy"):
            why = "the userspace proxy hides who a client is. Choose another network.proxy"
            return RejectingEnforcer(self.context, self.config, why)
        return Enforcer(self.context, self.config, firewall, self._pod_ips)

    async def _remove_unused_rules(self, firewall: Firewall | None, *, has_perimeter: bool) -> None:
        """Remove what a start with other settings has left."""
        for other in await _firewalls(self.config.tag):
            unused: list[choice.Purpose] = ["pods"] if other != firewall else []
            if other != firewall or self.is_userspace:
                unused.append("services")
            if other != firewall or not isinstance(self._enforcer, Enforcer):
                unused.append("policies")
            if other != firewall or not has_perimeter:
                unused.append("perimeter")
            if unused:
                with suppress(OSError):
                    await other.remove(*unused)

    async def serve_names(self, domain: str, resolvers: Path) -> None:
        """Serve DNS, if the node has an address for it. Raises OSError."""
        name = _dns_holder(self.config.tag)
        if not (address := self.config.dns):
            await holders.end(name)
            return
        from wherry.network.dns.resolvers import usable
        from wherry.network.dns.server import DnsServer

        try:
            udp, tcp = await holders.held_sockets(name, _dns_places(address), bound, shared=self.is_userspace)
        except OSError as error:
            raise _no_dns(address, error) from None
        upstream = [(each, 53) for each in usable(facts.text_of(resolvers), [str(address)])]
        server = DnsServer(self.context, domain, upstream, udp, tcp, self.settings.stub_resolvers())
        self.stack.push_async_callback(server.close)
        await server.start()

    async def admit(self, pod: Pod, ips: Sequence[str]) -> None:
        """Return once the pod's policies and host ports are in force. Raises OSError."""
        self._pod_ips.add(pod, ips)
        if self._enforcer:
            await self._enforcer.admit(pod)
        await self._proxy.sync()

    def adopt(self, pod: Pod, ips: Sequence[str]) -> None:
        self._pod_ips.add(pod, ips)

    def release(self, uid: str) -> None:
        self._pod_ips.remove(uid)


def _dns_holder(tag: str) -> str:
    return f"DNS of {tag}"


def _dns_places(address: Address) -> list[tuple[int, str, int]]:
    return [(kind, str(address), 53) for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM)]


def _no_dns(address: Address, cause: OSError) -> OSError:
    remedy = "Have the host's own DNS server listen only on the addresses that it needs, or pass --disable dns"
    return OSError(f"cannot serve DNS on {address}:53: {cause.strerror or cause}. {remedy}")


def check_dns_address(tag: str, address: Address) -> None:
    """Raise the OSError that the node would, if another program has the sockets of its DNS."""
    try:
        for place in () if holders.find(_dns_holder(tag)) else _dns_places(address):
            bound(*place).close()
    except OSError as error:
        raise _no_dns(address, error) from None


async def _firewalls(tag: str) -> list[Firewall]:
    return [Firewall(program, tag) for program in (choice.NFTABLES, *await iptables.variants())]


async def remove_rules(tag: str, sparing: Firewall | None = None) -> None:
    for firewall in await _firewalls(tag):
        if firewall == sparing:
            continue
        with suppress(OSError):  # One that cannot be used holds none of them.
            await firewall.remove()


async def remove_link(tag: str) -> None:
    """Remove a node's link or a machine's bridge, with all that was changed on the machine for its sake."""
    await asyncio.to_thread(firewalld.withdraw, tag)
    await remove_rules(tag)
    if links.exists(tag):
        await forwarding.release(tag)
        await links.remove(tag)


async def clean_up(tag: str, all_pods: Network) -> None:
    """Undo all that a node's network did to its machine."""
    await holders.end(_dns_holder(tag))
    await links.ip([f"route delete {pods}" for pods in await routes.present(all_pods)])
    await links.remove(routes.tunnel_of(tag))
    await remove_link(tag)
