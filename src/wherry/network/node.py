"""Starts and removes all of one node's networking."""

import asyncio
import socket
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from wherry.api.types.core import Pod
from wherry.host import facts, forwarding, holders, links
from wherry.kinds.addresses import Address, Network, parse_ip
from wherry.network.announcer import Announcer, withdraw
from wherry.network.family import FamilyNetwork, firewalls
from wherry.network.firewall.choice import Firewall
from wherry.network.host_firewall import firewalld
from wherry.network.host_firewall.guard import HostFirewall
from wherry.network.host_firewall.traffic import ClusterTraffic
from wherry.network.pods import link_local, routes
from wherry.wire.forwarding import bound


class NodeNetwork:
    """One node's networking. What it has put in the kernel stays when it stops, so that traffic flows on."""

    def __init__(self, families: Sequence[FamilyNetwork]) -> None:
        """Prepare the families, of which the first is the primary one."""
        self._families = families
        self._primary = primary = families[0]
        self.context, self.config, self.settings, self.stack = (
            primary.context,
            primary.config,
            primary.settings,
            primary.stack,
        )
        self._ipv6 = next((each.config for each in families if each.config.address.version == 6), None)

    async def start(self) -> None:
        """Start every part but DNS. Raises OSError."""
        for family in self._families:
            await family.make_link()
        traffic = [family.traffic() for family in self._families]
        ranges = [each for part in traffic for each in part.ranges]
        openings = list(dict.fromkeys(each for part in traffic for each in part.openings))
        await HostFirewall(self.context.tasks, self.config.tag, ClusterTraffic(ranges, openings)).start()
        for family in self._families:
            await family.start()
        if self.config.own_pods and not self._ipv6:
            link_local.turn_off_ipv6(link_local.links_to(self.config.own_pods))
        if pool := self.settings.pool():
            Announcer(self.context, self.config.node, self.config.tag, self.config.address, pool)
        else:
            self.context.tasks.spawn(withdraw(self.config.tag), "removal of an earlier pool's addresses")

    async def serve_names(self, domain: str, resolvers: Path) -> None:
        """Serve DNS, if the node has an address for it. Raises OSError."""
        name = _dns_holder(self.config.tag)
        if not (address := self.config.dns):
            await holders.end(name)
            return
        from wherry.network.dns.resolvers import usable
        from wherry.network.dns.server import DnsServer

        try:
            udp, tcp = await holders.held_sockets(name, _dns_places(address), bound, shared=self._primary.is_userspace)
        except OSError as error:
            raise _no_dns(address, error) from None
        upstream = [(each, 53) for each in usable(facts.text_of(resolvers), [str(address)])]
        server = DnsServer(self.context, domain, upstream, udp, tcp, self.settings.stub_resolvers())
        self.stack.push_async_callback(server.close)
        await server.start()

    async def admit(self, pod: Pod, ips: Sequence[str]) -> None:
        """Return once the pod's policies and host ports are in force. Raises OSError."""
        if self.config.own_pods:
            own_links = link_local.links_to(self.config.own_pods, list(filter(None, map(parse_ip, ips))))
            if self._ipv6:
                await link_local.prepare_ipv6(sorted(own_links), self._ipv6.gateway)
            else:
                link_local.turn_off_ipv6(own_links)
        for family in self._families:
            await family.admit(pod, ips)

    def adopt(self, pod: Pod, ips: Sequence[str]) -> None:
        for family in self._families:
            family.adopt(pod, ips)

    def release(self, uid: str) -> None:
        for family in self._families:
            family.release(uid)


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


async def remove_rules(tag: str, sparing: Collection[Firewall | None] = ()) -> None:
    for firewall in (*await firewalls(tag, 4), *await firewalls(tag, 6)):
        if firewall in sparing:
            continue
        with suppress(OSError):  # One that cannot be used holds none of them.
            await firewall.remove()


async def remove_link(tag: str) -> None:
    """Remove a node's link or a machine's bridge, with all that was changed on the machine for its sake."""
    await asyncio.to_thread(firewalld.withdraw, tag)
    await remove_rules(tag)
    if links.exists(tag):
        await withdraw(tag)
        await forwarding.release(tag)
        await links.remove(tag)
    forwarding.ipv6_note(tag).unlink(missing_ok=True)


async def clean_up(tag: str, all_pods: Sequence[Network]) -> None:
    """Undo all that a node's network did to its machine."""
    await holders.end(_dns_holder(tag))
    for whole in all_pods:
        await links.ip([f"route delete {pods}" for pods in await routes.present(whole)])
        await links.remove(routes.tunnel_of(tag, whole.version))
    await remove_link(tag)
