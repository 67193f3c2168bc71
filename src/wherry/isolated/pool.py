"""`IsolatedNodes`: the pool of a `Cluster`'s real nodes."""

import asyncio
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from ipaddress import ip_address
from pathlib import Path

import msgspec

from wherry.api.errors import ApiError
from wherry.api.types.core import Node
from wherry.api.values import Json
from wherry.assembly import listening
from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.environment import Environment, environment
from wherry.assembly.node_pool import AddOnSupport, Machines
from wherry.clock import RealClock
from wherry.config.settings import Settings
from wherry.host.processes import exit_of
from wherry.isolated import machine as machines
from wherry.isolated.machine import IsolatedMachine
from wherry.kinds.addresses import parse_ip
from wherry.kubelet.kubelet import Kubelet
from wherry.localnodes.credentials import node_credentials
from wherry.network.dns import service as dns_service
from wherry.pki.keyring import Keyring
from wherry.rootless import slirp
from wherry.server.egress.outbound import Target
from wherry.store.journals.memory import MemoryJournal
from wherry.tasks import Tasks
from wherry.wire.forwarding import bound, connected
from wherry.wire.http import Connection
from wherry.wire.stand_ins import LOOPBACK, StandIns

_CONNECT_SECONDS = 10


class IsolatedNodes:
    needs_controllers = False
    folder: Path  # Known once they have started. It is removed even if this process is killed.

    def __init__(self, environment: Environment, machine: IsolatedMachine) -> None:
        self.machine, self._environment, self._settings = machine, environment, environment.settings
        self.kubelets: Mapping[str, Kubelet] = {}
        self._stand_ins = StandIns(environment.tasks.scope())
        addresses = self._settings.addresses()
        self._ranges = addresses.pods, addresses.nodes, addresses.services, slirp.RANGE
        environment.server.outbound.stand_in = self._stand_in

    def _stand_in(self, address: Target) -> Target | None:
        ip = parse_ip(address.host)
        if not (ip and any(ip in each for each in self._ranges)):
            return None
        return Target(LOOPBACK, self._stand_ins.port(address, partial(self.connect, address)))

    async def connect(self, address: Target) -> Connection:
        """Connect to an address on the nodes' network. Raises OSError."""
        async with asyncio.timeout(_CONNECT_SECONDS):
            connect = asyncio.get_running_loop().sock_connect
            made = await connected((address.host, address.port), self.machine.new_socket, connect)
        return await asyncio.open_connection(sock=made)

    async def start(self) -> None:
        settings, environment = self._settings, self._environment
        await dns_service.install(
            environment.client, str(settings.addresses().dns), has_own_proxy=settings.runs("service-proxy")
        )
        # A single node makes the machine's address itself, and needs the API for that.
        host = settings.addresses().machine if settings.nodes_are_namespaced() else ip_address(LOOPBACK)
        authority, server = environment.server.keyring.authority(), f"https://{host}:{settings.port}"
        credentials = [node_credentials(authority, server, name) for name in settings.node_names()]
        order = msgspec.json.encode((settings, credentials)).decode()
        self.folder = Path(await asyncio.to_thread(self.machine.order, "start", order))
        environment.tasks.spawn(self._report_an_end(), "the real nodes")

    async def _report_an_end(self) -> None:
        with self._environment.tasks.idle():
            await exit_of(self.machine.pid)
        self._environment.functions.runner.report(self.machine.failure())

    async def dial(self, node: Node) -> Connection:
        raise ApiError(503, f"the kubelet of node {node.metadata.name} has no port")

    def machines(self) -> Machines:
        raise NotImplementedError("a Cluster has no cloud provider")

    def add_on_support(self) -> AddOnSupport:
        reserved = frozenset({self._settings.port, listening.KUBELET_PORT})
        return AddOnSupport(reserved_ports=reserved, summaries=self._summaries, defers_metrics=True)

    async def _summaries(self) -> list[Json]:
        asked = map(self._environment.kubelet_client.summary, self._environment.informers[Node])
        return list(filter(None, await self._environment.tasks.gather(asked)))


@asynccontextmanager
async def _machine(nodes: int, kept: machines.Machines | None) -> AsyncIterator[IsolatedMachine]:
    machine = await asyncio.to_thread(kept.take if kept else IsolatedMachine, nodes)
    is_reusable = False
    try:
        yield machine
        is_reusable = True
    finally:
        await asyncio.to_thread(partial(kept.give_back, nodes, machine) if kept and is_reusable else machine.close)


@asynccontextmanager
async def control_plane(
    settings: Settings, seed: int | None, kept: machines.Machines | None
) -> AsyncIterator[ControlPlane]:
    """Yield a control plane in memory whose nodes are real. It serves at one port on loopback and on their network."""
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listening.bind(settings))
        settings = msgspec.structs.replace(settings, port=listener.getsockname()[1])
        machine = await stack.enter_async_context(_machine(settings.nodes, kept))
        opening = environment(settings, MemoryJournal(), Keyring(), Tasks(RealClock()), seed)
        shared = await stack.enter_async_context(opening)
        plane = ControlPlane(shared, IsolatedNodes(shared, machine))
        handler = plane.handler  # It is built while the agent loads.
        inner = await asyncio.to_thread(_bind_inside, machine, settings.port)
        await plane.serve(listener, plane.stack.enter_context(inner), handler=handler)
        yield plane


def _bind_inside(machine: IsolatedMachine, port: int) -> socket.socket:
    try:
        return bound(socket.SOCK_STREAM, "0.0.0.0", port, new_socket=machine.new_socket)
    except ConnectionError:
        raise machine.failure() from None
