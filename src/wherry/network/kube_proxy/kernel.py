"""The dataplane that leaves the forwarding to the kernel."""

import asyncio
import logging
from collections.abc import Mapping

from wherry.host import conntrack, facts
from wherry.host.conntrack import Peer
from wherry.network.firewall.choice import Firewall
from wherry.network.firewall.table import FirewallTable
from wherry.network.kube_proxy import iptables, nftables
from wherry.network.kube_proxy.model import Frontend, ServiceEndpoint, ServicePortInfo, localhost_of
from wherry.network.kube_proxy.userspace import UserspaceDataplane
from wherry.network.node_config import NodeNetworkConfig
from wherry.tasks import Tasks

log = logging.getLogger(__name__)


class KernelDataplane:
    """Forwards through nftables or iptables.

    Loopback is served from userspace: for the kernel to do it, the node's neighbours would have to be let in too.
    """

    def __init__(self, tasks: Tasks, firewall: Firewall, config: NodeNetworkConfig) -> None:
        rules = nftables if firewall.is_nftables else iptables
        self._config = config
        self._rules_of = rules.of_frontend
        self._table: FirewallTable[Frontend] = firewall.table(tasks, "services", rules.fixed(config))
        self._loopback = UserspaceDataplane(tasks, config)

    async def apply(self, changes: Mapping[Frontend, ServicePortInfo | None]) -> dict[Frontend, OSError]:
        on_loopback: dict[Frontend, Frontend] = {}
        for frontend, info in changes.items():
            if not frontend.address or frontend.address.is_loopback:
                on_loopback[frontend._replace(address=frontend.address or localhost_of(self._config))] = frontend
            if not frontend.address or not frontend.address.is_loopback:
                self._table.put(frontend, self._rules_of(frontend, info, self._config) if info else {})
        refused = await self._table.flush()
        await _forget_stale_flows(changes, self._config.address.version)
        unheard = await self._loopback.apply(
            {near: changes[frontend] for near, frontend in on_loopback.items() if frontend.protocol != "sctp"}
        )
        return {on_loopback[near]: error for near, error in unheard.items()} | refused


async def _forget_stale_flows(changes: Mapping[Frontend, ServicePortInfo | None], version: int) -> None:
    """Forget the UDP flows to a backend that has gone, and those that began before there was any."""
    wanted = {
        frontend: each.all_backends if each else set()
        for frontend, each in changes.items()
        if frontend.protocol == "udp"
    }

    def is_stale(sent_to: Peer, arrives_at: Peer) -> bool:
        address, port = sent_to
        if address.version != version:
            return False
        backends = wanted.get(Frontend("udp", address, port))
        if backends is None and Frontend("udp", None, port) in wanted and facts.has_address(str(address)):
            backends = wanted[Frontend("udp", None, port)]
        return backends is not None and ServiceEndpoint(*arrives_at) not in backends

    if wanted:
        try:
            await asyncio.to_thread(conntrack.forget_udp, is_stale)
        except OSError as error:
            log.warning("UDP clients may go on sending to backends that have gone: %s", error)
