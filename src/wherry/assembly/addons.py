"""Starts the add-ons that the settings ask for, and removes what the others left in the cluster."""

from typing import TYPE_CHECKING

from wherry.addons import ingress, loadbalancer, localpath, metrics
from wherry.api.types.autoscaling import HorizontalPodAutoscaler
from wherry.assembly import proxy
from wherry.assembly.environment import Environment
from wherry.assembly.node_pool import AddOnSupport, NodePool
from wherry.client.context import Context, Informers
from wherry.server.authz.components import INFORMERS, controller_user
from wherry.tasks import Signal

if TYPE_CHECKING:
    from wherry.assembly.cloud.manager import CloudControllerManager


class AddOns:
    def __init__(
        self, environment: Environment, nodes: NodePool, cloud: "CloudControllerManager | None", *, is_shared: bool
    ) -> None:
        """Prepare the add-ons of one server. `is_shared` says that there may be other servers."""
        self._environment, self._nodes, self._cloud, self._is_shared = environment, nodes, cloud, is_shared
        self._settings, self._client = environment.settings, environment.client

    def _context(self, controller: str, informers: Informers | None = None) -> Context:
        return self._environment.context(controller_user(controller), controller, informers)

    async def start(self) -> None:
        """Start the parts that run on every server."""
        support = self._nodes.add_on_support()
        await self._start_local_path()
        if support.defers_metrics:
            self._environment.component_tasks.spawn(self._start_metrics_when_needed(support), "the start of metrics")
        else:
            await self._start_metrics(support)
        await self._start_proxy(support)

    def lead(self, informers: Informers) -> None:
        """Start the parts that run on only one server at a time."""
        settings, support = self._settings, self._nodes.add_on_support()

        def context(controller: str) -> Context:
            return self._context(controller, informers)

        if settings.runs(localpath.NAME):
            localpath.start(context(localpath.Provisioner.name))
        if self._cloud:
            self._cloud.lead(context)
        if settings.runs(loadbalancer.NAME) and not (self._cloud and self._cloud.has_load_balancers):
            self._start_load_balancer(context(loadbalancer.LoadBalancer.name), support)
        if self._is_shared:
            proxy.start(settings, context, None, support.publishing)

    def _start_load_balancer(self, context: Context, support: AddOnSupport) -> None:
        if pool := self._settings.network.pool():
            from wherry.addons.loadbalancer.pool import PoolLoadBalancer

            PoolLoadBalancer(context, pool, support.publishing)
        else:
            loadbalancer.LoadBalancer(context, support.reserved_ports, support.load_balancer_address)

    async def _start_local_path(self) -> None:
        if self._settings.runs(localpath.NAME):
            await localpath.install(self._client)
        else:
            await localpath.uninstall(self._client)

    async def _start_proxy(self, support: AddOnSupport) -> None:
        settings = self._settings
        if settings.runs(ingress.NAME):
            await ingress.install(self._client, ",".join(settings.machine_addresses()))
        else:
            await ingress.uninstall(self._client)
        publishing = None if self._is_shared else support.publishing
        if support.proxy_host or publishing:
            proxy.start(settings, self._context, support.proxy_host, publishing, self._environment.stack)

    async def _start_metrics_when_needed(self, support: AddOnSupport) -> None:
        autoscalers, changed = self._environment.informers[HorizontalPodAutoscaler], Signal(self._environment.tasks)
        autoscalers.on_change(lambda *_: changed.set())
        await changed.until(lambda: len(autoscalers))
        await self._start_metrics(support)

    async def _start_metrics(self, support: AddOnSupport) -> None:
        if not (support.summaries and self._settings.runs(metrics.NAME)):
            await metrics.uninstall(self._client)
            return
        measured = metrics.MetricsServer(self._environment.context(INFORMERS, metrics.NAME), support.summaries)
        for kind, compute in ((metrics.NODES, measured.of_nodes), (metrics.PODS, measured.of_pods)):
            storage = self._environment.server.registry.add(kind)
            storage.compute, storage.published = compute, metrics.SCHEMA
        await metrics.install(self._client)
