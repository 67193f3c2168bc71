"""The back ends that leave the forwarding to the kernel."""

import asyncio
import logging
from collections.abc import Mapping

from wherry.host import conntrack, facts
from wherry.host.conntrack import Peer
from wherry.network.firewall.choice import Firewall
from wherry.network.firewall.table import Table
from wherry.network.proxy import iptables, nftables
from wherry.network.proxy.model import Backend, Door, Forward, loopback_of
from wherry.network.proxy.userspace import Userspace
from wherry.network.site import Site
from wherry.tasks import Tasks

log = logging.getLogger(__name__)


class Kernel:
    """Loopback is served from userspace: for the kernel to do it, the node's neighbours would have to be let in too."""

    def __init__(self, tasks: Tasks, firewall: Firewall, site: Site) -> None:
        rules = nftables if firewall.is_nftables else iptables
        self._site, self._rules_of = site, rules.of_door
        self._table: Table[Door] = firewall.table(tasks, "services", rules.fixed(site))
        self._loopback = Userspace(tasks, site)

    async def apply(self, changes: Mapping[Door, Forward | None]) -> dict[Door, OSError]:
        on_loopback: dict[Door, Door] = {}
        for door, forward in changes.items():
            if not door.address or door.address.is_loopback:
                on_loopback[door._replace(address=door.address or loopback_of(self._site)[1])] = door
            if not door.address or not door.address.is_loopback:
                self._table.put(door, self._rules_of(door, forward, self._site) if forward else {})
        refused = await self._table.flush()
        await _forget_stale_flows(changes)
        unheard = await self._loopback.apply(
            {near: changes[door] for near, door in on_loopback.items() if door.protocol != "sctp"}
        )
        return {on_loopback[near]: error for near, error in unheard.items()} | refused


async def _forget_stale_flows(changes: Mapping[Door, Forward | None]) -> None:
    """Those to a backend that has gone, and those that began before there was any."""
    wanted = {door: each.all_backends if each else set() for door, each in changes.items() if door.protocol == "udp"}

    def is_stale(sent_to: Peer, arrives_at: Peer) -> bool:
        address, port = sent_to
        backends = wanted.get(Door("udp", address, port))
        if backends is None and Door("udp", None, port) in wanted and facts.has_address(str(address)):
            backends = wanted[Door("udp", None, port)]
        return backends is not None and Backend(*arrives_at) not in backends

    if wanted:
        try:
            await asyncio.to_thread(conntrack.forget_udp, is_stale)
        except OSError as error:
            log.warning("UDP clients may go on sending to backends that have gone: %s", error)
