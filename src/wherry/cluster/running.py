"""`Running`: the parts of one cluster in one process, from their start to their stop."""

import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from wherry.addons import localpath, metrics
from wherry.api.chance import Chance
from wherry.api.requests import User
from wherry.api.types.core import ServiceAccount
from wherry.client.base import Client
from wherry.client.context import Context, Informers
from wherry.clock import Clock, RealClock
from wherry.cluster import listening
from wherry.cluster.certificates import Renewal
from wherry.cluster.nodes import Nodes, node_names
from wherry.cluster.settings import Settings
from wherry.controllers import registry
from wherry.pki.keyring import Keyring
from wherry.scheduler.scheduler import Scheduler
from wherry.server.api import ApiServer
from wherry.server.assembly import assemble
from wherry.server.authz.components import INFORMERS, SCHEDULER, ComponentClient, controller_user
from wherry.server.authz.node import node_user
from wherry.server.local import LocalClient
from wherry.server.resources.components import report_healthy
from wherry.server.resources.presence import announce
from wherry.server.security import Security
from wherry.store.journals import Journal
from wherry.store.store import Store
from wherry.tasks import Signal, Tasks


@dataclass
class Running:
    settings: Settings
    server: ApiServer
    keyring: Keyring
    tasks: Tasks
    stack: AsyncExitStack

    def __post_init__(self) -> None:
        self._components = self.tasks.scope()
        self.renewal = Renewal(self.keyring, self.settings)
        self.stack.callback(self.renewal.stop)
        self.informers = Informers(ComponentClient(self.server, INFORMERS, "wherry"), self._components)
        self.client: Client = LocalClient(self.server, listening.ADMINISTRATOR, "wherry")
        self.nodes = Nodes(
            self.settings, lambda name: self._context(node_user(name), "kubelet"), self.renewal, self.stack
        )

    def _context(self, user: User, manager: str, informers: Informers | None = None) -> Context:
        client = ComponentClient(self.server, user, manager)
        informers = informers or self.informers
        return Context(client, informers, informers.tasks.scope(), self.server.chance)

    def start_controllers(self) -> None:
        """And the scheduler. They keep only caches, so once `controllers.tasks` has stopped they can start anew."""
        informers = self.controllers = Informers(self.informers.client, self._components.scope())
        registry.start(
            lambda name: self._context(controller_user(name), "kube-controller-manager", informers),
            self.keyring,
            timedelta(seconds=self.settings.server.signing_seconds),
        )
        Scheduler(self._context(SCHEDULER, "kube-scheduler", informers))

    async def start_components(
        self, node_directory: Path | None = None, volumes: Path | None = None, log: Path | None = None
    ) -> None:
        """Return once a pod can be made and has somewhere to run."""
        self.start_controllers()
        if self.settings.runs(localpath.NAME):
            await localpath.offer(self.client)
            context = self._context(controller_user(localpath.Provisioner.name), localpath.Provisioner.name)
            root = volumes if self.settings.runtime == "containerd" else None
            localpath.start(context, root, frozenset(node_names(self.settings)))
        else:
            await localpath.withdraw(self.client)
        for name in ("controller-manager", "scheduler"):
            report_healthy(self.server, name)
        await self.nodes.start(node_directory, log)
        await self._offer_metrics()
        self.stack.push_async_callback(self._components.stop)  # Before the runtimes that they use are closed.
        accounts, changed = self.informers[ServiceAccount], Signal(self.tasks)
        accounts.on_change(lambda *_: changed.set())
        await changed.until(lambda: accounts.get("default", "default"))

    async def _offer_metrics(self) -> None:
        if self.settings.runtime != "containerd" or not self.settings.runs(metrics.NAME):
            await metrics.withdraw(self.client)
            return
        measured = metrics.Metrics(self._context(INFORMERS, metrics.NAME), self.nodes.summaries)
        for kind, compute in ((metrics.NODES, measured.of_nodes), (metrics.PODS, measured.of_pods)):
            endpoint = self.server.catalog.add(kind)
            endpoint.compute, endpoint.published = compute, metrics.SCHEMA
        await metrics.offer(self.client)

    async def serve(self, listener: socket.socket) -> None:
        from wherry.server.http.assembly import assemble_front
        from wherry.wire.http import HttpServer

        context = self.renewal.serving_context(b"".join(trust.pem for trust in self.server.authenticator.trusts))
        http = HttpServer(assemble_front(self.server, self.nodes.dial).handle)
        self.stack.push_async_callback(http.close)
        await announce(self.server, listening.advertised_address(self.settings), listener.getsockname()[1])
        await http.listen(listener, context)


@asynccontextmanager
async def run(
    settings: Settings, journal: Journal, keyring: Keyring, clock: Clock | None = None, seed: int | None = None
) -> AsyncIterator[Running]:
    """Only the API server runs at first. On the way out, whatever was started last stops first."""
    async with AsyncExitStack() as stack:
        security = Security.read(settings.server)
        store, tasks = Store(security.guarded(journal)), Tasks(clock or RealClock())
        stack.push_async_callback(store.close)
        stack.push_async_callback(tasks.stop)
        await store.open()
        server = await assemble(settings.server, store, tasks.scope(), Chance(seed), keyring, security)
        stack.push_async_callback(server.close)
        yield Running(settings, server, keyring, tasks, stack)
