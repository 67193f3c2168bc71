"""`SimulatedNodes`: a pool of nodes on which nothing runs."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from wherry.api.types.core import Node
from wherry.assembly.environment import Environment
from wherry.assembly.node_pool import AddOnSupport, Machines
from wherry.client.context import Context
from wherry.extensions.simulation.runtime import ProgrammedRuntime
from wherry.kubelet.kubelet import Kubelet
from wherry.kubelet.settings import ARCH_LABEL, OS_LABEL, NodeSettings
from wherry.metrics import Metrics
from wherry.server.authz.node import node_user

if TYPE_CHECKING:
    from wherry.wire.http import Connection, HttpServer

_AT_ONCE = 100  # So that the API stays prompt meanwhile, and heartbeats do not all fall together.


class SimulatedNodes:
    needs_controllers = False

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._plans = environment.settings.address_plans()
        names = environment.settings.node_names()
        self.settings = {name: self.settings_for(name, index, {}) for index, name in enumerate(names)}
        self.kubelets: dict[str, Kubelet] = {}
        self.stopped: set[str] = set()
        environment.server.outbound.stand_in = environment.functions.programs.stand_in

    def __contains__(self, name: object) -> bool:
        return name in self.settings

    def settings_for(
        self, name: str, index: int, capacity: Mapping[str, str], labels: Mapping[str, str] | None = None
    ) -> NodeSettings:
        """Return a node's settings. Of its labels, those that name its platform count."""
        cluster = self._environment.settings
        chosen = cluster.node_ip.split(",") if index == 0 else []
        by_family = {":" in each: each for each in chosen if each}
        ips = [by_family.pop(plan.version == 6, "") or str(plan.node_address(index)) for plan in self._plans]
        ip = ",".join([*ips, *by_family.values()])
        pods = "" if cluster.cloud_assigns_ranges() else ",".join(str(plan.pods_of_node(index)) for plan in self._plans)
        platform = {key: value for key, value in (labels or {}).items() if key in (OS_LABEL, ARCH_LABEL)}
        return cluster.under_cloud(NodeSettings(name=name, ip=ip, pod_cidr=pods, capacity=capacity, labels=platform))

    def labels_of(self, name: str) -> Mapping[str, str]:
        node = self._environment.server.registry.peek(Node, name)
        return node.metadata.labels if node else {}

    async def start(self) -> None:
        names = [name for name in self.settings if name not in self.stopped]
        for first in range(0, len(names), _AT_ONCE):
            for kubelet in [self._start(name) for name in names[first : first + _AT_ONCE]]:
                await kubelet.ready()

    async def stop_one(self, name: str) -> None:
        self.stopped.add(name)
        if kubelet := self.kubelets.pop(name, None):
            await kubelet.power_off()

    async def remove_one(self, name: str) -> None:
        """Forget a node whose Node is gone, and its lease with it."""
        self.settings.pop(name, None)
        self.stopped.discard(name)
        if kubelet := self.kubelets.pop(name, None):
            await kubelet.tasks.stop()

    async def start_one(self, name: str) -> None:
        self.stopped.discard(name)
        await self._start(name).ready()

    def _start(self, name: str) -> Kubelet:
        if name not in self.kubelets:
            context = self._environment.context(node_user(name), "kubelet", metrics=Metrics())
            settings = self.settings[name]
            runtime = self.runtime_for(context, settings)
            self.kubelets[name] = Kubelet(context, settings, runtime)
        return self.kubelets[name]

    def runtime_for(self, context: Context, settings: NodeSettings) -> ProgrammedRuntime:
        return ProgrammedRuntime(context, settings, self._environment.functions.programs)

    def follow_images(self) -> None:
        """Apply new programs and life cycles to the containers that are already running."""
        for kubelet in self.kubelets.values():
            assert isinstance(kubelet.runtime, ProgrammedRuntime)
            kubelet.runtime.follow_images()

    def put_under_pressure(self, name: str, signals: tuple[str, ...]) -> None:
        self._environment.functions.programs.pressures[name] = signals
        if kubelet := self.kubelets.get(name):
            assert isinstance(kubelet.runtime, ProgrammedRuntime)
            kubelet.runtime.follow_pressure()

    @cached_property
    def _server(self) -> "HttpServer":
        from wherry.assembly.kubelet import in_process_server

        return in_process_server(self.kubelets, self._environment.stack)

    async def dial(self, node: Node) -> "Connection":
        return await self._server.connect()

    def machines(self) -> Machines:
        return _SimulatedMachines(self)

    def add_on_support(self) -> AddOnSupport:
        return AddOnSupport()


class _SimulatedMachines:
    def __init__(self, nodes: SimulatedNodes) -> None:
        self._nodes = nodes

    def names(self) -> Collection[str]:
        return ()

    async def start(self, name: str, number: int, capacity: Mapping[str, str]) -> None:
        if name not in self._nodes:
            self._nodes.settings[name] = self._nodes.settings_for(name, number, capacity, self._nodes.labels_of(name))
            await self._nodes.start_one(name)

    async def remove(self, name: str) -> None:
        await self._nodes.remove_one(name)

    def is_shut_down(self, name: str) -> bool:
        return name in self._nodes.stopped
