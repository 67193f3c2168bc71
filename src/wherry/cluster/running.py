"""`Running`: the parts of one cluster in one process, from their start to their stop."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from wherry.addons import metrics
from wherry.api.chance import Chance
from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.api.types.core import Node, ServiceAccount
from wherry.client.base import Client
from wherry.client.context import Context, Informers
from wherry.client.leadership import Election
from wherry.clock import Clock, RealClock, VirtualClock
from wherry.cluster import listening
from wherry.cluster.addons import AddOns
from wherry.cluster.certificates import Renewal
from wherry.cluster.functions.registry import Functions
from wherry.cluster.nodes import Nodes
from wherry.cluster.settings import Settings
from wherry.controllers import registry
from wherry.pki.keyring import Keyring
from wherry.scheduler.scheduler import Scheduler
from wherry.server.api import ApiServer
from wherry.server.assembly import assemble
from wherry.server.authz.components import INFORMERS, SCHEDULER, ComponentClient, controller_user
from wherry.server.authz.node import node_user
from wherry.server.local import SERVER_ITSELF, LocalClient
from wherry.server.resources.components import report_healthy
from wherry.server.resources.presence import Presence, announce
from wherry.server.security import Security
from wherry.store.journals import Journal
from wherry.store.store import Store
from wherry.tasks import Signal, Tasks

if TYPE_CHECKING:
    from wherry.cluster.reach import Reach
    from wherry.cluster.real.nodes import RealNodes
    from wherry.wire.http import Connection

_LEADER = "kube-controller-manager"  # Upstream's lease, so that its controllers and ours never run at once.
_LEAVE_SECONDS = 0.5


async def _take_leave(farewell: Callable[[], Awaitable[None]]) -> None:
    """It only spares the other servers a wait, so a stop does not hang on it."""
    with suppress(ApiError, TimeoutError):
        async with asyncio.timeout(_LEAVE_SECONDS):
            await farewell()


@dataclass
class Running:
    settings: Settings
    server: ApiServer
    keyring: Keyring
    tasks: Tasks
    stack: AsyncExitStack
    functions: Functions

    def __post_init__(self) -> None:
        self._components = self.tasks.scope()
        self.renewal = Renewal(self.keyring, self.settings)
        self.stack.callback(self.renewal.stop)
        self.informers = Informers(ComponentClient(self.server, INFORMERS, "wherry"), self._components)
        self.client: Client = LocalClient(self.server, listening.ADMINISTRATOR, "wherry")
        self.nodes = Nodes(
            self.settings, lambda name: self.context(node_user(name), "kubelet"), self.stack, self.functions.programs
        )
        self.real: RealNodes | None = None  # Set before anything starts, these take the place of `nodes`.
        self.identity = ""  # Set before anything starts, it makes this one of several servers.

    def context(self, user: User, manager: str, informers: Informers | None = None) -> Context:
        client = ComponentClient(self.server, user, manager)
        informers = informers or self.informers
        return Context(client, informers, informers.tasks.scope(), self.server.chance)

    def start_controllers(self, term: Tasks | None = None) -> None:
        """And the scheduler. They keep only caches, so once `controllers.tasks` has stopped they can start anew."""
        informers = self.controllers = Informers(self.informers.client, (term or self._components).scope())
        registry.start(
            lambda name: self.context(controller_user(name), "kube-controller-manager", informers),
            self.keyring,
            timedelta(seconds=self.settings.server.signing_seconds),
            self.settings.network.pod_range(),
        )
        Scheduler(self.context(SCHEDULER, "kube-scheduler", informers), self.functions.scheduling)
        self.functions.controllers.start(lambda: self.context(SERVER_ITSELF, "wherry", informers))

    async def start_components(self) -> None:
        """Return once a pod can be made and has somewhere to run."""
        cloud = None
        if self.settings.cloud:
            from wherry.cluster.provider import wiring

            cloud = await wiring.prepare(self.settings, self.nodes, self.real, self.stack)
        add_ons = AddOns(
            self.settings, self.server, self.client, self.context, self.real, self.stack, bool(self.identity), cloud
        )

        def lead(term: Tasks) -> None:
            self.start_controllers(term)
            add_ons.lead(lambda user, manager: self.context(user, manager, self.controllers))

        if not self.real:  # First, or the last of thousands would be taken for lost while they wait for their turn.
            await self.nodes.start()
        if self.identity:
            election = Election(LocalClient(self.server), self._components, _LEADER, self.identity, lead)
            self.stack.push_async_callback(_take_leave, election.resign)
        else:
            self.start_controllers()
        for name in ("controller-manager", "scheduler"):
            report_healthy(self.server, name)
        if self.real:
            await self.real.start()
        await add_ons.start()
        if not self.identity:
            add_ons.lead(self.context)
        self.functions.usage.renew_offer()
        self.stack.push_async_callback(lambda: self._components.stop())  # Before the runtimes that they use are closed.
        accounts, changed = self.informers[ServiceAccount], Signal(self.tasks)
        accounts.on_change(lambda *_: changed.set())
        await changed.until(lambda: accounts.get("default", "default"))

    async def stop_components(self) -> None:
        """Of a simulated cluster. They say nothing as they go, and `start_components` can follow."""
        await self._components.stop()
        self.nodes.agents.clear()
        self._components = self.tasks.scope()
        self.informers = Informers(self.informers.client, self._components)

    @cached_property
    def reach(self) -> "Reach":
        from wherry.cluster.reach import Reach

        return Reach(self.keyring.authority(), self.renewal)

    async def _dial(self, node: Node) -> "Connection":
        """To the agent of a node, for logs and streams."""
        own = self.real or self.nodes
        is_far = node.metadata.name not in own.agents and node.status.daemon_endpoints.kubelet_endpoint.port
        return await (self.reach if is_far else own).dial(node)

    async def serve(self, *listeners: socket.socket, tls: ssl.SSLContext | None = None) -> None:
        """All have one port."""
        from wherry.server.http.assembly import assemble_front
        from wherry.wire.http import HttpServer

        trusted = b"".join(trust.pem for trust in self.server.authenticator.trusts)
        context = tls or self.renewal.serving_context(trusted)
        http = HttpServer(assemble_front(self.server, self._dial).handle)
        self.stack.push_async_callback(http.close)
        place = listening.advertised_address(self.settings), listeners[0].getsockname()[1]
        if self.identity:
            presence = Presence(self.server, self.identity, place)
            self.stack.push_async_callback(_take_leave, presence.end)
            await presence.begin()
        else:
            await announce(self.server, place)
        for listener in listeners:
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
        functions_end = await stack.enter_async_context(AsyncExitStack())  # Their threads unwind as the tasks stop.
        stack.push_async_callback(tasks.stop)
        await store.open()
        server = await assemble(settings.server, store, tasks.scope(), Chance(seed), keyring, security)
        stack.push_async_callback(server.close)
        is_repeatable = seed is not None and isinstance(clock, VirtualClock)
        functions = Functions(server, is_repeatable=is_repeatable, serves_metrics=settings.runs(metrics.NAME))
        functions_end.callback(functions.caller.close)
        yield Running(settings, server, keyring, tasks, stack, functions)
