"""`ControlPlane`: the API server, the controllers, the scheduler and the add-ons of one process, with its nodes."""

import socket
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from wherry.api.types.core import Node, ServiceAccount
from wherry.assembly import listening
from wherry.assembly.addons import AddOns
from wherry.assembly.environment import Environment, environment
from wherry.assembly.node_pool import NodePool
from wherry.assembly.process import on_shutdown
from wherry.assembly.simulated_nodes import SimulatedNodes
from wherry.client.context import Informers
from wherry.client.leaderelection import LeaderElector
from wherry.clock import Clock, RealClock
from wherry.config.settings import Settings
from wherry.controllers import registry
from wherry.pki.keyring import Keyring
from wherry.scheduler.scheduler import Scheduler
from wherry.server.authz.components import SCHEDULER, controller_user
from wherry.server.local import SERVER_ITSELF, LocalClient
from wherry.server.resources.componentstatus import report_healthy
from wherry.server.resources.endpoint_reconciler import LeaseEndpointReconciler, announce
from wherry.store.journals import Journal, JournalError
from wherry.tasks import Signal, Tasks

if TYPE_CHECKING:
    from wherry.assembly.cloud.manager import CloudControllerManager
    from wherry.snapshots.contents import Unread
    from wherry.wire.http import Connection, Handler

_LEADER = "kube-controller-manager"  # Upstream's lease, so that its controllers and ours never run at once.
_SHUTDOWN_SECONDS = 0.5
_LAST_BOOKMARK_SECONDS = 2


class ControlPlane:
    """One server of a cluster.

    Only its API server runs at first: `serve` opens its port, and `start_components` starts the rest.
    """

    def __init__(self, environment: Environment, nodes: NodePool, identity: str = "") -> None:
        """Join an API server to its nodes. An `identity` makes it one of several servers, which elect a leader."""
        self.environment, self.nodes, self._identity = environment, nodes, identity
        self.settings, self.server, self.functions = environment.settings, environment.server, environment.functions
        self.tasks, self.stack, self.client = environment.tasks, environment.stack, environment.client
        self.keyring = environment.server.keyring

    @property
    def unread(self) -> "Mapping[str, Unread]":
        """What a copy lacks of its source."""
        return {}

    @property
    def informers(self) -> Informers:
        return self.environment.informers

    @cached_property
    def handler(self) -> "Handler":
        """Answers the API's HTTP requests."""
        from wherry.server.http.assembly import build_handler_chain

        return build_handler_chain(self.server, self.dial).handle

    async def serve(self, *listeners: socket.socket, handler: "Handler | None" = None) -> None:
        """Serve the API at these sockets, which all have one port. A `handler` must wrap the control plane's own."""
        from wherry.wire.http import HttpServer

        trusted = b"".join(client_ca.pem for client_ca in self.server.client_cas)
        tls = self.environment.rotation.serving_context(trusted)
        http = HttpServer(handler or self.handler)
        self.stack.push_async_callback(http.close)
        on_shutdown(self.stack, self._end_watches, _LAST_BOOKMARK_SECONDS)
        await self.advertise(listeners[0].getsockname()[1])
        for listener in listeners:
            await http.listen(listener, tls)

    async def _end_watches(self) -> None:
        """Give each client the last revision, from which its watch can resume after a restart with no new list."""
        watches = self.server.faults.watches
        ending = [watch for watch, call in watches.items() if call.origin == "outside" and call.request.query.bookmarks]
        if ending:
            with suppress(JournalError):
                await self.server.store.flush()
        for watch in ending:
            watch.ask_for_bookmark()
            watch.end()
        for watch in ending:
            await watch.closed.wait()

    async def advertise(self, port: int, shutdown_seconds: float = _SHUTDOWN_SECONDS) -> None:
        """Put this server among the endpoints of the `kubernetes` Service."""
        endpoint = listening.service_endpoint(self.settings), port
        if not self._identity:
            await announce(self.server, endpoint)
            return
        presence = LeaseEndpointReconciler(self.server, self._identity, endpoint)
        on_shutdown(self.stack, presence.end, shutdown_seconds)
        await presence.begin()

    async def dial(self, node: Node) -> "Connection":
        """Connect to a node's kubelet, in this process or in another."""
        has_port = node.status.daemon_endpoints.kubelet_endpoint.port
        if has_port and not self.server.outbound.is_sealed and node.metadata.name not in self.nodes.kubelets:
            return await self.environment.kubelet_client.dial(node)
        return await self.nodes.dial(node)

    async def start_components(self) -> None:
        """Return once a pod can be made and has somewhere to run."""
        add_ons = AddOns(self.environment, self.nodes, await self._cloud(), is_shared=bool(self._identity))
        # Where they can, nodes go first. Or the last of thousands would be taken for lost while they wait their turn.
        if not self.nodes.needs_controllers:
            await self.nodes.start()
        if self._identity:
            self._stand_for_election(add_ons)
        else:
            self.start_controllers()
        for name in ("controller-manager", "scheduler"):
            report_healthy(self.server, name)
        if self.nodes.needs_controllers:
            await self.nodes.start()
        await add_ons.start()
        if not self._identity:
            add_ons.lead(self.informers)
        self.functions.usage.renew_offer()
        # The components stop before the runtimes that they use are closed.
        self.stack.push_async_callback(lambda: self.environment.component_tasks.stop())
        await self._wait_for_default_account()

    def start_controllers(self, term: Tasks | None = None) -> None:
        """Start the controllers and the scheduler.

        They keep only caches, so they can start anew once `controllers.tasks` has stopped.
        """
        context, scope = self.environment.context, (term or self.environment.component_tasks).scope()
        informers = self.controllers = Informers(self.informers.client, scope)
        registry.start(
            lambda name: context(controller_user(name), "kube-controller-manager", informers),
            self.server.level,
            self.keyring,
            timedelta(seconds=self.settings.server.signing_seconds),
            () if self.settings.cloud_assigns_ranges() else self.settings.network.pod_ranges(),
            self._without_controllers(),
        )
        Scheduler(context(SCHEDULER, "kube-scheduler", informers), self.functions.scheduling)
        self.functions.controllers.start(lambda: context(SERVER_ITSELF, "wherry", informers))

    def _without_controllers(self) -> Collection[type]:
        return ()

    def _stand_for_election(self, add_ons: AddOns) -> None:
        def lead(term: Tasks) -> None:
            self.start_controllers(term)
            add_ons.lead(self.controllers)

        election = LeaderElector(
            LocalClient(self.server), self.environment.component_tasks, _LEADER, self._identity, lead
        )
        on_shutdown(self.stack, election.resign, _SHUTDOWN_SECONDS)

    async def _cloud(self) -> "CloudControllerManager | None":
        if not self.settings.cloud:
            return None
        from wherry.assembly.cloud import manager

        return await manager.prepare(self.settings, self.nodes, self.stack)

    async def _wait_for_default_account(self) -> None:
        accounts, changed = self.informers[ServiceAccount], Signal(self.tasks)
        accounts.on_change(lambda *_: changed.set())
        await changed.until(lambda: accounts.get("default", "default"))


@asynccontextmanager
async def control_plane(
    settings: Settings,
    journal: Journal,
    keyring: Keyring,
    clock: Clock | None = None,
    seed: int | None = None,
    identity: str = "",
) -> AsyncIterator[ControlPlane]:
    """Yield a control plane whose nodes are simulated."""
    async with environment(settings, journal, keyring, Tasks(clock or RealClock()), seed) as shared:
        yield ControlPlane(shared, SimulatedNodes(shared), identity)
