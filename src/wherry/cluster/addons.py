"""Starts the add-ons that the settings ask for, and withdraws what the others left in the cluster."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from wherry.addons import ingress, loadbalancer, localpath, metrics
from wherry.api.requests import User
from wherry.client.base import Client
from wherry.client.context import Context
from wherry.cluster.joining import invitation
from wherry.cluster.listening import AGENT_PORT
from wherry.cluster.settings import Settings
from wherry.frozen import Frozen
from wherry.network.site import SERVER_LABEL
from wherry.server.api import ApiServer
from wherry.server.authz.components import INFORMERS, controller_user

if TYPE_CHECKING:
    from wherry.cluster.provider.wiring import Clouding
    from wherry.cluster.real.nodes import RealNodes

_SSH_PORT = 22


class AddOns(Frozen):
    settings: Settings
    server: ApiServer
    client: Client
    new_context: Callable[[User, str], Context]
    real: "RealNodes | None"
    stack: AsyncExitStack
    is_shared: bool  # Whether there may be other servers.
    cloud: "Clouding | None"

    async def start(self) -> None:
        """What every server does."""
        await invitation.refresh(self.client, self.settings)
        await self._local_path()
        await self._metrics()
        await self._ingress()

    def lead(self, new_context: Callable[[User, str], Context]) -> None:
        """What only one server at a time does."""
        settings = self.settings

        def context(name: str) -> Context:
            return new_context(controller_user(name), name)

        if settings.runs(localpath.NAME):
            localpath.start(context(localpath.Provisioner.name))
        if self.cloud:
            self.cloud.lead(context)
        if settings.runs(loadbalancer.NAME) and not (self.cloud and self.cloud.has_load_balancers):
            # A Service on one of these would take it from the machine, and might lock its administrator out.
            reserved = {_SSH_PORT, settings.port, settings.node.port or AGENT_PORT} if self.real else set()
            loadbalancer.LoadBalancer(context(loadbalancer.LoadBalancer.name), reserved)
        if settings.runs(ingress.NAME) and self.is_shared:
            ingress.Ingresses(
                context(ingress.Ingresses.name), None, self._ingress_addresses(), node_label=self._ingress_label()
            )

    async def _local_path(self) -> None:
        if not self.settings.runs(localpath.NAME):
            await localpath.withdraw(self.client)
            return
        await localpath.offer(self.client)

    async def _ingress(self) -> None:
        settings = self.settings
        if not settings.runs(ingress.NAME):
            await ingress.withdraw(self.client)
            return
        await ingress.offer(self.client, str(settings.machine_address()))
        doors = self.real.ingress_doors() if self.real else None
        if doors or not self.is_shared:
            context = self.new_context(controller_user(ingress.Ingresses.name), ingress.Ingresses.name)
            serving = ingress.Ingresses(
                context,
                doors,
                self._ingress_addresses(),
                writes_status=not self.is_shared,
                node_label=self._ingress_label(),
                source=self.real.ingress_source if self.real else lambda _: "",
            )
            self.stack.push_async_callback(serving.close)

    def _ingress_label(self) -> str:
        """Return the label of the nodes that serve Ingresses. A machine that has only joined serves none."""
        return SERVER_LABEL if self.real else ""

    def _ingress_addresses(self) -> Callable[[], list[str]] | None:
        is_apart = self.real and self.settings.encloses_nodes()  # The doors are then the machine's, and no node's.
        return (lambda: [str(self.settings.machine_address())]) if is_apart else None

    async def _metrics(self) -> None:
        if not self.real or not self.settings.runs(metrics.NAME):
            await metrics.withdraw(self.client)
            return
        measured = metrics.Metrics(self.new_context(INFORMERS, metrics.NAME), self.real.summaries)
        for kind, compute in ((metrics.NODES, measured.of_nodes), (metrics.PODS, measured.of_pods)):
            endpoint = self.server.catalog.add(kind)
            endpoint.compute, endpoint.published = compute, metrics.SCHEMA
        await metrics.offer(self.client)
