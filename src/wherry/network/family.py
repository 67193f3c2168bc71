"""`FamilyNetwork`: one node's networking in one IP family."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Literal

from wherry.api.types.core import Pod
from wherry.client.context import Context
from wherry.host import forwarding, links
from wherry.kinds.addresses import Address, Network
from wherry.network.firewall import choice, iptables
from wherry.network.firewall.choice import Firewall
from wherry.network.firewall.table import FirewallTable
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
from wherry.network.settings import NetworkSettings

log = logging.getLogger(__name__)
_NO_FIREWALL = "the host has neither nftables nor iptables. Install nftables"


@dataclass
class FamilyNetwork:
    """Each family has a service proxy, an enforcer of policies and routes of its own, as kube-proxy has."""

    context: Context
    config: NodeNetworkConfig
    settings: NetworkSettings
    runs: Callable[[str], bool]  # Whether a part is on, by its name.
    stack: AsyncExitStack
    also_at: Sequence[Address]  # Further addresses that the node should have.
    perimeter: Perimeter | None

    async def make_link(self) -> None:
        """Give the node its addresses, and guard them. Raises OSError."""
        config = self.config
        self._pod_ips = PodIpIndex(self.context, config)
        firewall = self._firewall = await choice.choose(self.settings.proxy, config.tag, config.address.version)
        self.is_userspace = not firewall or self.settings.proxy == "userspace"
        if firewall and self.perimeter:  # First, so that the addresses are never open.
            await NodePerimeter(self.context, config, firewall, self.perimeter).start()
        await self._add_addresses()
        await self._write_masquerade_rules(firewall)

    async def start(self) -> None:
        """Start the parts that follow the cluster. Raises OSError."""
        config = self.config
        context = self.context
        firewall = self._firewall
        dataplane: Dataplane
        if firewall and not self.is_userspace:
            dataplane = KernelDataplane(context.tasks, firewall, config)
        else:
            dataplane = UserspaceDataplane(context.tasks, config, self._ranges("conceal"))
        self._proxy = Proxier(context, config, dataplane, self._pod_ips, serves_services=self.runs("service-proxy"))
        self.stack.callback(self._proxy.close)
        self._enforcer = self._new_enforcer(firewall)
        await self._pod_ips.synced()
        for part in (self._proxy, self._enforcer):
            if part:
                await part.start()
        if config.own_pods:
            await routes.NodeRoutes(context, config, self.settings.transport).start()
        if self.runs("service-proxy") and config.all_pods == self.settings.pod_ranges()[0]:
            name = firewall.program if firewall and not self.is_userspace else "userspace"
            log.info("the service proxy of %s uses %s", config.node, name)
        context.tasks.spawn(
            self._remove_unused_rules(firewall, has_perimeter=bool(self.perimeter)), "tidying of the firewall"
        )

    def _ranges(self, setting: Literal["conceal", "no-masquerade"]) -> list[Network]:
        return self.settings.listed(setting, self.config.address.version)

    async def _add_addresses(self) -> None:
        """Make a link that leads nowhere, to hold the node's addresses in the cluster and their routes."""
        config = self.config
        link = self.config.tag
        own = [*([config.gateway] if config.own_pods else []), *self.also_at, *filter(None, [config.dns])]
        await links.ensure(link, "bridge", config.gateway, list(map(str, own)), links.USUAL_MTU)
        local = f"local {config.services} dev {link} table local"
        commands = ["link set lo up"]
        # A host with no default route would refuse a packet for a Service before the proxy saw it.
        commands.append(f"route replace {config.services} dev {link} src {config.gateway}")
        if config.address.version == 4:
            commands.append(f"route replace {local} src {config.gateway}")
            if not (self.is_userspace and self.runs("service-proxy")):
                commands.append(f"route delete {local}")
        if config.own_pods:  # Each pod has a route of its own. A packet for one that has gone must not leave the node.
            commands.append(f"route replace {config.own_pods} dev {link} src {config.gateway}")
        await links.ip(commands)
        await forwarding.turn_on(link, config.address.version)

    def traffic(self) -> ClusterTraffic:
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
        unmasked = [*config.pod_ranges, *self._ranges("no-masquerade")]
        concealed = self._ranges("conceal")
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
        for other in await firewalls(self.config.tag, self.config.address.version):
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


async def firewalls(tag: str, version: int) -> list[Firewall]:
    """Return every firewall that may hold rules of ours for this version of IP."""
    others = await iptables.variants() if version == 4 else []
    return [Firewall(program, tag, version) for program in (choice.NFTABLES, *others)]
