"""The simulated nodes of a cluster."""

from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from wherry.api.types.core import Node
from wherry.client.context import Context
from wherry.cluster.functions.programs import ProgrammedRuntime, Programs
from wherry.cluster.settings import Settings
from wherry.node.agent import NodeAgent
from wherry.node.settings import NodeSettings

if TYPE_CHECKING:
    from wherry.wire.http import Connection, HttpServer

_AT_ONCE = 100  # So that the API stays prompt meanwhile, and heartbeats do not all fall together.


def node_names(settings: Settings) -> list[str]:
    names = [f"node-{settings.node_number(index) + 1}" for index in range(settings.nodes)]
    return [settings.node_name, *names[1:]] if settings.node_name and names else names


class Nodes:
    def __init__(
        self, settings: Settings, new_context: Callable[[str], Context], stack: AsyncExitStack, programs: Programs
    ) -> None:
        self._settings, self._new_context, self._stack, self._programs = settings, new_context, stack, programs
        self._endpoint: HttpServer | None = None
        self.agents: dict[str, NodeAgent] = {}
        self.stopped: set[str] = set()

    @cached_property
    def machines(self) -> dict[str, NodeSettings]:
        """Those of the settings, and those added since."""
        return {name: self.machine(name, index, {}) for index, name in enumerate(node_names(self._settings))}

    def __contains__(self, name: object) -> bool:
        return name in self.machines

    def machine(self, name: str, index: int, capacity: Mapping[str, str]) -> NodeSettings:
        ip = (self._settings.node_ip if index == 0 else "") or str(self._settings.node_address(index))
        return NodeSettings(name=name, ip=ip, pod_cidr=str(self._settings.pods_of_node(index)), capacity=capacity)

    async def start(self) -> None:
        """Return once every node is registered."""
        names = [name for name in self.machines if name not in self.stopped]
        for first in range(0, len(names), _AT_ONCE):
            for agent in [self._start(name) for name in names[first : first + _AT_ONCE]]:
                await agent.ready()

    async def stop_one(self, name: str) -> None:
        self.stopped.add(name)
        if agent := self.agents.pop(name, None):
            await agent.go_silent()

    async def remove_one(self, name: str) -> None:
        """Of a node whose Node is gone, and its lease with it."""
        self.machines.pop(name, None)
        self.stopped.discard(name)
        if agent := self.agents.pop(name, None):
            await agent.tasks.stop()

    async def start_one(self, name: str) -> None:
        self.stopped.discard(name)
        await self._start(name).ready()

    def _start(self, name: str) -> NodeAgent:
        if name not in self.agents:
            context, settings = self._new_context(name), self.machines[name]
            self.agents[name] = NodeAgent(context, settings, ProgrammedRuntime(context, settings, self._programs))
        return self.agents[name]

    def launch_new_programs(self) -> None:
        for agent in self.agents.values():
            assert isinstance(agent.runtime, ProgrammedRuntime)
            agent.runtime.launch_new_programs()

    async def dial(self, node: Node) -> "Connection":
        """To the agent of a node, for logs and streams."""
        from wherry.node.endpoint import Endpoint
        from wherry.wire.http import HttpServer

        if not self._endpoint:
            self._endpoint = HttpServer(Endpoint(self.agents).handle)
            self._stack.push_async_callback(self._endpoint.close)
        return await self._endpoint.connect()
