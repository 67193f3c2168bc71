"""`Environment`: the API server of one process, and what the components beside it share."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from wherry.addons import metrics
from wherry.api.ids import IdGenerator
from wherry.api.requests import User
from wherry.assembly import listening
from wherry.assembly.certificates import CertificateRotation
from wherry.client.base import Client
from wherry.client.context import Context, Informers
from wherry.clock import VirtualClock
from wherry.config.settings import Settings
from wherry.extensions.registry import Functions
from wherry.metrics import Metrics
from wherry.pki.keyring import Keyring
from wherry.server.api import ApiServer
from wherry.server.assembly import assemble
from wherry.server.authz.components import INFORMERS, ComponentClient
from wherry.server.local import LocalClient
from wherry.server.security import Security
from wherry.store.journals import Journal
from wherry.store.store import Store
from wherry.tasks import Tasks

if TYPE_CHECKING:
    from wherry.assembly.kubelet_client import KubeletClient

SCHEDULER, CONTROLLER_MANAGER = "kube-scheduler", "kube-controller-manager"


class Environment:
    def __init__(
        self, settings: Settings, server: ApiServer, functions: Functions, tasks: Tasks, stack: AsyncExitStack
    ) -> None:
        self.settings, self.server, self.functions = settings, server, functions
        self.tasks, self.stack = tasks, stack
        self.client: Client = LocalClient(server, listening.ADMINISTRATOR, "wherry")
        self.rotation = CertificateRotation(server.keyring, settings)
        server.component_metrics |= {SCHEDULER: Metrics(), CONTROLLER_MANAGER: Metrics()}
        self.component_tasks = tasks.scope()
        self.informers = Informers(ComponentClient(server, INFORMERS, "wherry"), self.component_tasks)

    def context(
        self, user: User, manager: str, informers: Informers | None = None, metrics: Metrics | None = None
    ) -> Context:
        """Return what a component needs to act as this user, under this field manager's name.

        Unless it is given `metrics`, it counts as the scheduler or as a part of the controller manager.
        """
        metrics = metrics or self.server.component_metrics[manager if manager == SCHEDULER else CONTROLLER_MANAGER]
        client = ComponentClient(self.server, user, manager)
        informers = informers or self.informers
        return Context(client, informers, informers.tasks.scope(metrics), self.server.ids, self.server.level)

    async def stop_components(self) -> None:
        """Stop all that was given a context. Contexts that are made afterwards have fresh informers."""
        await self.component_tasks.stop()
        self.component_tasks = self.tasks.scope()
        self.informers = Informers(self.informers.client, self.component_tasks)

    @cached_property
    def kubelet_client(self) -> "KubeletClient":
        from wherry.assembly.kubelet_client import ClusterTrust, KubeletClient

        trust = ClusterTrust(self.server.keyring.authority(), self.rotation)
        return KubeletClient(("InternalIP",), trust, stand_in=self.server.outbound.stand_in)


@asynccontextmanager
async def environment(
    settings: Settings,
    journal: Journal,
    keyring: Keyring,
    tasks: Tasks,
    seed: int | None = None,
    *,
    is_sealed: bool = False,
    archive: Path | None = None,
    decodes_late: bool = False,
) -> AsyncIterator[Environment]:
    """Open the store and start the API server. On the way out, whatever was started last stops first.

    People's changes are kept in the file `archive`. With `decodes_late`, the caller must await `Store.decode_all`.
    """
    async with AsyncExitStack() as stack:
        security = Security.read(settings.server)
        store = Store(security.guarded(journal), decodes_late=decodes_late)
        stack.push_async_callback(store.close)
        kept = None
        if archive:
            from wherry.server.rest.archive import Archive

            kept = Archive(archive, tasks.clock, security.encrypts)
            stack.push_async_callback(kept.close)
        functions_end = await stack.enter_async_context(AsyncExitStack())  # Their threads unwind as the tasks stop.
        stack.push_async_callback(tasks.stop)
        await store.open()
        ids = IdGenerator(seed)
        server = await assemble(
            settings.server, settings.level(), store, tasks.scope(), ids, keyring, security, is_sealed=is_sealed
        )
        stack.push_async_callback(server.close)
        server.pipeline.archive = kept
        is_repeatable = seed is not None and isinstance(tasks.clock, VirtualClock)
        functions = Functions(server, is_repeatable=is_repeatable, serves_metrics=settings.runs(metrics.NAME))
        functions_end.callback(functions.runner.close)
        shared = Environment(settings, server, functions, tasks, stack)
        stack.callback(shared.rotation.stop)
        yield shared
