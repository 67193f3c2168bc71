"""`NodeNetwork`: all of one node's networking, from its start to its removal."""

import logging
import socket
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from wherry.api.types.core import Pod
from wherry.client.context import Context
from wherry.host import facts, keepers, links
from wherry.kinds.addresses import Address, Network
from wherry.network.firewall import choice, iptables
from wherry.network.firewall.choice import Firewall
from wherry.network.firewall.table import Table
from wherry.network.pods import neighbours, routes
from wherry.network.pods.border import Border
from wherry.network.pods.perimeter import NodePerimeter, Perimeter
from wherry.network.pods.residents import Residents
from wherry.network.policy.enforcer import Enforcer, Refuser
from wherry.network.proxy.kernel import Kernel
from wherry.network.proxy.proxy import BackEnd, Proxy
from wherry.network.proxy.userspace import Userspace
from wherry.network.settings import NetworkSettings, ipv4_range
from wherry.network.site import Site
from wherry.wire.forwarding import bound

log = logging.getLogger(__name__)
_NO_FIREWALL = "the host has neither nftables nor iptables. Install nftables"


@dataclass
class NodeNetwork:
    """What it has put in the kernel stays when it stops, so that traffic flows on."""

    context: Context
    site: Site
    settings: NetworkSettings
    runs: Callable[[str], bool]  # Whether a part is on, by its name.
    stack: AsyncExitStack

    async def start(self, also_at: Sequence[Address], perimeter: Perimeter | None) -> None:
        """`also_at` are further addresses that the node should have. Raises OSError."""
        site, context = self.site, self.context
        self._residents = Residents(context, site)
        firewall = await choice.choose(self.settings.proxy, site.tag)
        self.is_userspace = not firewall or self.settings.proxy == "userspace"
        if firewall and perimeter:  # First, so that the addresses are never open.
            await NodePerimeter(context, site, firewall, perimeter).start()
        await self._make_link(also_at)
        await self._guard_border(firewall)
        back_end: BackEnd
        if firewall and not self.is_userspace:
            back_end = Kernel(context.tasks, firewall, site)
        else:
            back_end = Userspace(context.tasks, site, self._ranges("conceal", self.settings.conceal))
        self._proxy = Proxy(context, site, back_end, self._residents, serves_services=self.runs("service-proxy"))
        self.stack.callback(self._proxy.close)
        self._enforcer = self._new_enforcer(firewall)
        await self._residents.synced()
        for part in (self._proxy, self._enforcer):
            if part:
                await part.start()
        if site.own_pods:
            await routes.Routes(context, site, self.settings.transport).start()
        if self.runs("service-proxy"):
            name = firewall.program if firewall and not self.is_userspace else "userspace"
            log.info("the service proxy of %s uses %s", site.node, name)
        context.tasks.spawn(self._tidy(firewall, has_perimeter=bool(perimeter)), "tidying of the firewall")

    @staticmethod
    def _ranges(setting: str, texts: Sequence[str]) -> list[Network]:
        return [ipv4_range(text, setting) for text in texts]

    async def _make_link(self, also_at: Sequence[Address]) -> None:
        """A link that leads nowhere: it holds the node's addresses in the cluster, and routes that go with it."""
        site, link = self.site, self.site.tag
        own = [*([site.gateway] if site.own_pods else []), *also_at, *filter(None, [site.dns])]
        await links.ensure(link, "bridge", site.gateway, list(map(str, own)), links.USUAL_MTU)
        local, commands = f"local {site.services} dev {link} table local", ["link set lo up"]
        # A host with no default route would refuse a packet for a Service before the proxy saw it.
        commands.append(f"route replace {site.services} dev {link} src {site.gateway}")
        commands.append(f"route replace {local} src {site.gateway}")
        if not (self.is_userspace and self.runs("service-proxy")):
            commands.append(f"route delete {local}")
        if site.own_pods:  # Each pod has a route of its own. A packet for one that has gone must not leave the node.
            commands.append(f"route replace {site.own_pods} dev {link} src {site.gateway}")
        await links.ip(commands)
        links.forward_packets()

    async def _guard_border(self, firewall: Firewall | None) -> None:
        site, settings = self.site, self.settings
        if not firewall:
            if settings.conceal:
                raise OSError(f"network.conceal cannot be honoured: {_NO_FIREWALL}")
            log.warning("pods cannot reach the outside, and neighbours can reach the cluster: %s", _NO_FIREWALL)
            return
        unmasked = [*site.pod_ranges, *self._ranges("no-masquerade", settings.no_masquerade)]
        concealed = self._ranges("conceal", settings.conceal)
        border = Border(site.own_pods or site.all_pods, unmasked, concealed, is_masked=bool(site.own_pods))
        table: Table[None] = firewall.table(self.context.tasks, "pods", border.rules(firewall))
        await table.flush()

    def _new_enforcer(self, firewall: Firewall | None) -> Enforcer | Refuser | None:
        if not self.runs("network-policy"):
            return None
        if not firewall:
            return Refuser(self.context, self.site, _NO_FIREWALL)
        if self.is_userspace and self.runs("service-proxy"):
            why = "the userspace proxy hides who a client is. Choose another network.proxy"
            return Refuser(self.context, self.site, why)
        return Enforcer(self.context, self.site, firewall, self._residents)

    async def _tidy(self, firewall: Firewall | None, *, has_perimeter: bool) -> None:
        """Removes what a start with other settings has left."""
        for other in await _firewalls(self.site.tag):
            unused: list[choice.Purpose] = ["pods"] if other != firewall else []
            unused += ["services"] if other != firewall or self.is_userspace else []
            unused += ["policies"] if other != firewall or not isinstance(self._enforcer, Enforcer) else []
            unused += ["perimeter"] if other != firewall or not has_perimeter else []
            if unused:
                with suppress(OSError):
                    await other.remove(*unused)
        await neighbours.make_way(self.context.tasks, self.site.tag, self.site.pod_ranges)

    async def serve_names(self, domain: str, resolvers: Path) -> None:
        """Raises OSError."""
        name = f"DNS of {self.site.tag}"
        if not (address := self.site.dns):
            await keepers.end(name)
            return
        from wherry.network.dns.resolvers import usable
        from wherry.network.dns.server import DnsServer

        places = [(kind, str(address), 53) for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM)]
        try:
            udp, tcp = await keepers.lasting_sockets(name, places, bound, shared=self.is_userspace)
        except OSError as error:
            remedy = "Have the host's own DNS server listen only on the addresses that it needs, or pass --disable dns"
            raise OSError(f"cannot serve DNS on {address}:53: {error.strerror or error}. {remedy}") from None
        upstream = [(each, 53) for each in usable(facts.text_of(resolvers), [str(address)])]
        server = DnsServer(self.context, domain, upstream, udp, tcp)
        self.stack.push_async_callback(server.close)
        await server.start()

    async def admit(self, pod: Pod, ips: Sequence[str]) -> None:
        """Return once the pod's policies and host ports are in force. Raises OSError."""
        self._residents.arrive(pod, ips)
        if self._enforcer:
            await self._enforcer.admit(pod)
        await self._proxy.sync()

    def adopt(self, pod: Pod, ips: Sequence[str]) -> None:
        self._residents.arrive(pod, ips)

    def release(self, uid: str) -> None:
        self._residents.leave(uid)


async def _firewalls(tag: str) -> list[Firewall]:
    return [Firewall(program, tag) for program in (choice.NFTABLES, *await iptables.variants())]


async def remove_rules(tag: str, sparing: Firewall | None = None) -> None:
    for firewall in await _firewalls(tag):
        if firewall == sparing:
            continue
        with suppress(OSError):  # One that cannot be used holds none of them.
            await firewall.remove()


async def dismantle(tag: str, all_pods: Network) -> None:
    """Undo all that a node's network did to its machine, but for turning forwarding on."""
    await keepers.end(f"DNS of {tag}")
    await remove_rules(tag)
    await links.ip([f"route delete {pods}" for pods in await routes.present(all_pods)])
    for link in (routes.tunnel_of(tag), tag):
        await links.remove(link)
