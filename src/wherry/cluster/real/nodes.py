"""The real nodes of a cluster."""

import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from wherry.api.errors import ApiError
from wherry.api.types.core import Node
from wherry.api.values import Json
from wherry.client.context import Context
from wherry.cluster import listening
from wherry.cluster.certificates import Renewal
from wherry.cluster.directory import DataDirectory
from wherry.cluster.nodes import node_names
from wherry.cluster.settings import Settings
from wherry.node.agent import NodeAgent
from wherry.node.runtimes.base import RuntimeFailure
from wherry.node.settings import NodeSettings

if TYPE_CHECKING:
    from wherry.wire.http import Connection, HttpServer

log = logging.getLogger(__name__)


def _real_settings(cluster: Settings, name: str) -> NodeSettings:
    stated = msgspec.structs.asdict(cluster.node)
    file, _, _ = map(stated.pop, ("kubelet_config", "port", "ship_logs"))
    settings = NodeSettings(name=name, ip=cluster.node_ip, **stated)
    if file:
        from wherry.node.configuration import configured

        settings, warnings = configured(settings, Path(file))
        for warning in warnings:
            log.warning("%s", warning)
    return settings


class RealNodes:
    def __init__(
        self,
        settings: Settings,
        new_context: Callable[[str], Context],
        renewal: Renewal,
        stack: AsyncExitStack,
        directory: DataDirectory,
    ) -> None:
        self.directory, self._directory, self._log = directory, directory.node, directory.log
        self._settings, self._new_context, self._renewal, self._stack = settings, new_context, renewal, stack
        self._endpoint: HttpServer | None = None
        self.agents: dict[str, NodeAgent] = {}

    async def start(self) -> None:
        """Return once every node is registered. A real node keeps its state in `directory`."""
        for name in node_names(self._settings):
            await self._start_real(name, self._directory)
            await self._ship_logs(name, self._directory, self._log)
            await self._open_port(name)

    async def _start_real(self, name: str, directory: Path) -> None:
        from wherry.node.runtimes.containerd import open_runtime

        context, settings = self._new_context(name), _real_settings(self._settings, name)
        opening = open_runtime(context, settings, directory, self._settings.runtime_endpoint or None)
        self.agents[name] = NodeAgent(context, settings, await self._stack.enter_async_context(opening))

    async def _ship_logs(self, name: str, directory: Path, own_log: Path | None) -> None:
        if shipping := self._settings.node.ship_logs:
            from wherry.node.layout import Layout
            from wherry.node.shipping.shipper import Shipper
            from wherry.node.shipping.sinks import open_sink

            sink, tasks = await self._stack.enter_async_context(open_sink(shipping)), self.agents[name].tasks.scope()
            self._stack.push_async_callback(tasks.stop)
            Shipper(tasks, sink, name, Layout(directory), own_log)

    async def _open_port(self, name: str) -> None:
        agent = self.agents[name]
        await agent.ready()
        address = agent.runtime.machine().ip
        if listener := listening.bind_agent(self._settings, address):
            from wherry.node.gate import Gate
            from wherry.wire.http import HttpServer

            http = HttpServer(Gate(agent, self._new_context(name).client).handle)
            self._stack.push_async_callback(http.close)
            hosts = (name, address, listening.local_address(self._settings))
            await http.listen(listener, self._renewal.node_context(name, hosts))
            agent.announce_port(listener.getsockname()[1])

    async def summaries(self) -> list[Json]:
        try:
            return [await agent.runtime.summary() for agent in self.agents.values()]
        except RuntimeFailure as failure:
            raise ApiError(503, f"the node cannot be measured: {failure}") from None

    async def dial(self, node: Node) -> "Connection":
        """To the agent of a node, for logs and streams."""
        from wherry.node.endpoint import Endpoint
        from wherry.wire.http import HttpServer

        if not self._endpoint:
            self._endpoint = HttpServer(Endpoint(self.agents).handle)
            self._stack.push_async_callback(self._endpoint.close)
        return await self._endpoint.connect()
