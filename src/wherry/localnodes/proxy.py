"""Runs the proxy for Ingresses and Gateways on each server's machine, and on each node that is labelled for it."""

from collections.abc import Callable, Collection
from contextlib import AsyncExitStack
from ipaddress import ip_address
from pathlib import Path

from wherry.addons.proxy.host import ProxyHost
from wherry.api.types.core import Node
from wherry.assembly import proxy
from wherry.client.context import Context, Informers
from wherry.client.informer import Informer
from wherry.client.queue import WorkQueue
from wherry.config.settings import Settings
from wherry.frozen import replace
from wherry.host import facts, holders, processes
from wherry.host.profile import HostProfile
from wherry.kinds.addresses import PROXY_LABEL, Network
from wherry.kubelet.runtimes.preflight import PreflightError, not_installed
from wherry.network.node_config import ingress_alias


def _folder(tag: str) -> Path:
    return Path("/run", f"{tag}.proxy")


def _holder(tag: str) -> str:
    return f"ingress of {tag}"


def host_for(settings: Settings, tag: str, source: Callable[[str], str]) -> ProxyHost:
    return ProxyHost(
        folder=_folder(tag),
        holder=_holder(tag),
        ingress_ports=settings.network.ingress_ports,
        addresses=("0.0.0.0", "::") if any(plan.version == 6 for plan in settings.address_plans()) else ("0.0.0.0",),
        # The userspace proxy makes Services' addresses the machine's own, and listens there on the same ports.
        shares_ports=facts.has_address(str(settings.addresses().services[1])),
        sees_clients=not HostProfile.current().is_rootless,
        source=source,
    )


def source_address(settings: Settings, own_pods: Collection[Network], endpoint: str, *, is_server: bool) -> str:
    """Return the address from which a node's proxy connects to an endpoint, or nothing to leave that to the kernel.

    From the node's usual address it would pass every NetworkPolicy, as probes do.
    """
    address = ip_address(endpoint)
    for plan in (each for each in settings.address_plans() if each.version == address.version):
        for pods in (each for each in own_pods if each.version == address.version):
            if address in pods and is_server:
                return str(plan.machine)
            if settings.runs("pod-network") and not settings.runtime_endpoint and address in plan.pods:
                return str(ingress_alias(pods))
    return ""


def has_sites(tag: str) -> bool:
    """Tell whether the machine or the node with this tag has ports open for a route."""
    return bool(holders.find(_holder(tag)))


def missing_program() -> list[PreflightError]:
    if processes.find_program("haproxy"):
        return []
    return [not_installed("HAProxy, without which no Ingress or Gateway is served,", "haproxy")]


async def remove(tag: str) -> None:
    """End a proxy, and close its ports."""
    await holders.end(_holder(tag))
    if _folder(tag).exists():
        from wherry.addons.proxy.haproxy.process import Haproxy

        await Haproxy(_folder(tag)).end()


class NodeProxy:
    """Runs a proxy on a node for as long as its Node has the label, which also gives it the right to read routes."""

    def __init__(self, settings: Settings, context: Context, name: str, tag: str, source: Callable[[str], str]) -> None:
        """Prepare to run. `context` acts as the node."""
        self._settings = settings
        self._context = context
        self._name = name
        self._tag = tag
        self._host = host_for(settings, tag, source)
        self._is_wanted = False
        self._running: AsyncExitStack | None = None
        self._tasks = context.tasks.scope()
        self._queue: WorkQueue[None] = WorkQueue(self._tasks, "the node's proxy", self._sync)

    def follow(self, nodes: Informer[Node]) -> None:
        nodes.on_change(self._node_changed)
        self._queue.add(None)

    def _node_changed(self, _: Node | None, node: Node | None) -> None:
        if node and node.metadata.name == self._name and self._is_wanted != (PROXY_LABEL in node.metadata.labels):
            self._is_wanted = not self._is_wanted
            self._queue.add(None)

    async def _sync(self, _: None) -> None:
        if not (self._is_wanted and proxy.is_wanted(self._settings)):
            await self._stop()
            await remove(self._tag)
        elif not self._running:
            self._running = AsyncExitStack()
            informers = Informers(self._context.informers.client, self._context.tasks.scope())
            self._running.push_async_callback(informers.tasks.stop)

            def context_for(_: str) -> Context:
                return replace(self._context, informers=informers, tasks=informers.tasks.scope())

            proxy.start(self._settings, context_for, self._host, None, self._running)

    async def _stop(self) -> None:
        if self._running:
            await self._running.aclose()
            self._running = None

    async def close(self) -> None:
        """Stop following routes. The proxy goes on."""
        await self._tasks.stop()
        await self._stop()
