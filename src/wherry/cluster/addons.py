"""Starts the add-ons that the settings ask for, and withdraws what the others left in the cluster."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wherry.addons import localpath, metrics
from wherry.api.requests import User
from wherry.client.base import Client
from wherry.client.context import Context
from wherry.cluster.nodes import node_names
from wherry.cluster.settings import Settings
from wherry.server.api import ApiServer
from wherry.server.authz.components import INFORMERS, controller_user

if TYPE_CHECKING:
    from wherry.cluster.real.nodes import RealNodes


@dataclass(frozen=True)
class AddOns:
    settings: Settings
    server: ApiServer
    client: Client
    new_context: Callable[[User, str], Context]
    real: "RealNodes | None"
    stack: AsyncExitStack

    async def start(self) -> None:
        await self._local_path()
        await self._metrics()

    def _context(self, name: str) -> Context:
        return self.new_context(controller_user(name), name)

    async def _local_path(self) -> None:
        if not self.settings.runs(localpath.NAME):
            await localpath.withdraw(self.client)
            return
        await localpath.offer(self.client)
        root = self.real.directory.volumes if self.real else None
        localpath.start(self._context(localpath.Provisioner.name), root, frozenset(node_names(self.settings)))

    async def _metrics(self) -> None:
        if not self.real or not self.settings.runs(metrics.NAME):
            await metrics.withdraw(self.client)
            return
        measured = metrics.Metrics(self.new_context(INFORMERS, metrics.NAME), self.real.summaries)
        for kind, compute in ((metrics.NODES, measured.of_nodes), (metrics.PODS, measured.of_pods)):
            endpoint = self.server.catalog.add(kind)
            endpoint.compute, endpoint.published = compute, metrics.SCHEMA
        await metrics.offer(self.client)
