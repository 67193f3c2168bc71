"""The simulated nodes of a cluster."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from wherry.api.types.core import Node
from wherry.client.context import Context
from wherry.cluster.settings import Settings
from wherry.node.agent import NodeAgent
from wherry.node.runtimes.simulated import SimulatedRuntime
from wherry.node.settings import NodeSettings

if TYPE_CHECKING:
    from wherry.wire.http import Connection, HttpServer


def node_names(settings: Settings) -> list[str]:
    names = [f"node-{number}" for number in range(1, settings.nodes + 1)]
    return [settings.node_name, *names[1:]] if settings.node_name and names else names


class Nodes:
    def __init__(self, settings: Settings, new_context: Callable[[str], Context], stack: AsyncExitStack) -> None:
        self._settings, self._new_context, self._stack = settings, new_context, stack
        self._endpoint: HttpServer | None = None
        self.agents: dict[str, NodeAgent] = {}

    async def start(self) -> None:
        """Return once every node is registered."""
        for index, name in enumerate(node_names(self._settings)):
            self._start(name, index)
        for agent in self.agents.values():
            await agent.ready()

    async def stop_one(self, name: str) -> None:
        if agent := self.agents.pop(name, None):
            await agent.go_silent()

    async def start_one(self, name: str) -> None:
        if name not in self.agents:
            self._start(name, node_names(self._settings).index(name))
            await self.agents[name].ready()

    def _start(self, name: str, index: int) -> None:
        ip = (self._settings.node_ip if index == 0 else "") or str(self._settings.node_address(index))
        context = self._new_context(name)
        settings = NodeSettings(name=name, ip=ip, pod_cidr=str(self._settings.pods_of_node(index)))
        self.agents[name] = NodeAgent(context, settings, SimulatedRuntime(context, settings))

    async def dial(self, node: Node) -> "Connection":
        """To the agent of a node, for logs and streams."""
        from wherry.node.endpoint import Endpoint
        from wherry.wire.http import HttpServer

        if not self._endpoint:
            self._endpoint = HttpServer(Endpoint(self.agents).handle)
            self._stack.push_async_callback(self._endpoint.close)
        return await self._endpoint.connect()
