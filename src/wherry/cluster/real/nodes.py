"""`RealNodes`: a cluster's real nodes, as the rest of it sees them."""

import logging
import socket
from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import cached_property, partial
from ipaddress import ip_address, ip_network
from pathlib import Path

from msgspec.structs import replace

from wherry.api.errors import ApiError
from wherry.api.types.core import Node
from wherry.api.values import Json
from wherry.cluster import listening
from wherry.cluster.directory import DataDirectory
from wherry.cluster.errors import SetupError
from wherry.cluster.nodes import node_names
from wherry.cluster.real import harbour, lone, teardown
from wherry.cluster.real.doors import IngressDoors
from wherry.cluster.real.enclosure import Enclosure
from wherry.cluster.real.images import copy_images
from wherry.cluster.real.node import node_settings, start_node
from wherry.cluster.real.orders import Member, Order, Papers
from wherry.cluster.real.places import Place, first_places, places
from wherry.cluster.real.ranges import check_free
from wherry.cluster.real.shutdown import stop_pods_on_signal
from wherry.cluster.running import Running
from wherry.cluster.settings import Settings
from wherry.host import facts
from wherry.network.dns import service as dns_service
from wherry.network.site import ingress_alias
from wherry.node.agent import NodeAgent
from wherry.node.endpoint import Endpoint
from wherry.node.gate import Gate
from wherry.node.layout import Layout
from wherry.node.runtimes.base import RuntimeFailure
from wherry.server.authz.components import NETWORK
from wherry.server.authz.node import node_user
from wherry.wire.http import Connection, HttpServer

log = logging.getLogger(__name__)


class RealNodes:
    """A lone node runs in this process and on the machine's own network. Of several, each is enclosed."""

    def __init__(self, running: Running, directory: DataDirectory) -> None:
        self._running, self._settings, self._stack = running, running.settings, running.stack
        self.directory, self._places = directory, first_places(running.settings, directory)
        self._earlier_names = node_names(directory.settings() or running.settings)
        self.agents: dict[str, NodeAgent] = {}  # Those in this process.
        self._members: dict[str, Member] = {}  # Those with a process of their own.
        self._added: dict[str, tuple[Place, AsyncExitStack]] = {}

    async def prepare(self) -> list[socket.socket]:
        """Returns the further sockets on which the API must be served. Nothing is changed if a range is taken."""
        if self._settings.adds_nodes():
            await self._check_room_to_add()
        if self._places:
            await lone.check_machine(self._settings, self.directory, self._places[0])
        if self._settings.encloses_nodes():
            await self._check_ranges_are_ours()
        await teardown.remove_outdated(self._settings, self.directory)
        return listening.bind_inside(self._settings)

    async def _check_ranges_are_ours(self) -> None:
        ours = {place.pods: place.name for place in self._places[1:]}
        for node in (await self._running.client.list(Node)).items:
            if ours.get(node.spec.pod_cidr, node.metadata.name) != node.metadata.name:
                raise SetupError(
                    f"node {node.metadata.name} has the pods' range that {ours[node.spec.pod_cidr]} would need. "
                    "Start with fewer --nodes, and delete that node first if it is gone"
                )

    async def _check_room_to_add(self) -> None:
        settings = self._settings
        if not settings.nodes or settings.runtime_endpoint or settings.node_ip or settings.node.port == 0:
            raise SetupError(
                "the local provider adds nodes beside at least one other, each with its own runtime, address and port. "
                "Set nodes to 1 or more, and drop runtime-endpoint, node-ip and node.port"
            )
        own_links = {teardown.tag_of(self.directory), Layout(self.directory.node).name}
        await check_free({"network.node-cidr": settings.network.node_range()}, own_links)

    async def start(self) -> None:
        """Return once every node is registered."""
        if self._settings.runs("dns"):  # Even without a node of its own, as others may join.
            await dns_service.offer(self._running.client, str(self._settings.dns_address()))
        else:
            await dns_service.withdraw(self._running.client)
        if self._settings.encloses_nodes():
            await self._start_enclosed()
        elif self._places:
            await self._start_here(self._places[0])
        await lone.ship_logs(self._settings, self.directory, self._places, self._running.tasks.scope(), self._stack)

    async def _start_here(self, place: Place) -> None:
        running, settings, name = self._running, self._settings, place.name
        contexts = running.context(node_user(name), "kubelet"), running.context(NETWORK, "kube-proxy")
        if settings.store or (await running.client.list(Node)).items:  # Others may have our range.
            place = await lone.with_claimed_range(settings, place, contexts[0].client)
        agent = await start_node(settings, place, *contexts, self._stack)
        self.agents[name], address = agent, agent.runtime.machine().ip
        stop_pods_on_signal(agent.tasks, [agent.shut_down])
        if listener := listening.bind_agent(settings, address):
            http = HttpServer(Gate(agent, contexts[0].client).handle)
            self._stack.push_async_callback(http.close)
            hosts = (name, address, listening.local_address(settings))
            await http.listen(listener, running.renewal.node_context(name, hosts))
            await agent.announce_port(listener.getsockname()[1])

    async def _start_enclosed(self) -> None:
        settings, tasks = self._settings, self._running.tasks.scope()
        self._stack.push_async_callback(tasks.stop)
        try:
            await harbour.build(settings, teardown.tag_of(self.directory), places(settings, self.directory), tasks)
            for place in self._places:
                own, _ = node_settings(settings, place)
                await harbour.lend_loopback(own, Enclosure(place.directory), tasks, self._stack)
        except OSError as error:
            raise SetupError(f"cannot give the nodes their namespaces: {error}") from None
        self._members = {place.name: Member(tasks, partial(self._order, settings, place)) for place in self._places}
        for member in self._members.values():
            await member.started()
        newcomers = [place for place in self._places[1:] if place.name not in self._earlier_names]
        await tasks.gather(copy_images(self._places[0], place) for place in newcomers)

        def restart() -> None:
            for member in self._members.values():
                member.restart()

        async def shut_down() -> None:
            await tasks.gather(member.shut_down() for member in self._members.values())

        self._running.renewal.also.append(restart)
        stop_pods_on_signal(tasks, [shut_down])
        self._stack.push_async_callback(lambda: tasks.gather(map(self._release, list(self._added))))

    async def add(self, place: Place, capacity: Mapping[str, str]) -> None:
        """Return once it is registered. Raises OSError or RuntimeFailure, and can then be called again."""
        await self._release(place.name)
        settings = replace(self._settings, node=replace(self._settings.node, capacity=dict(capacity)))
        tasks, stack = self._running.tasks.scope(), AsyncExitStack()
        self._added[place.name] = place, stack
        stack.push_async_callback(tasks.stop)
        await harbour.moor(settings, teardown.tag_of(self.directory), place)
        await harbour.lend_loopback(node_settings(settings, place)[0], Enclosure(place.directory), tasks, stack)
        member = self._members[place.name] = Member(tasks, partial(self._order, settings, place))
        await member.started()

    async def dismiss(self, name: str) -> None:
        """An added node's process stops, and the machine forgets the way to it. Raises OSError."""
        if name in self._added:
            await harbour.cast_off(teardown.tag_of(self.directory), self._added[name][0])
            await self._release(name)

    async def _release(self, name: str) -> None:
        if added := self._added.pop(name, None):
            self._members.pop(name, None)
            await added[1].aclose()

    def _order(self, settings: Settings, place: Place) -> Order:
        authority = self._running.keyring.authority()
        server = f"https://{settings.machine_address()}:{settings.port}"
        papers = Papers(
            agent=listening.kubeconfig(authority, server, node_user(place.name)),
            network=listening.kubeconfig(authority, server, NETWORK),
            serving=authority.for_server(f"system:node:{place.name}", (place.name, place.address)),
        )
        return Order(settings, place, papers, str(Path.cwd()))

    def ingress_doors(self) -> IngressDoors:
        # The userspace proxy makes Services' addresses the machine's own, and listens there on the same ports.
        is_shared = facts.has_address(str(self._settings.server.service_networks()[0][1]))
        return IngressDoors(self.directory, self._settings.network.ingress_ports, shared=is_shared)

    def ingress_source(self, endpoint: str) -> str:
        """Return the address from which the Ingress controller connects, or nothing to leave that to the kernel.

        From a node's usual address it would pass every NetworkPolicy, as probes do.
        """
        for agent in self.agents.values():
            own_pods, address = ip_network(agent.settings.pod_cidr), ip_address(endpoint)
            if address in own_pods:
                return str(self._settings.machine_address())
            if agent.settings.has_own_network and address in self._settings.network.pod_range():
                return str(ingress_alias(own_pods))
        return ""

    @cached_property
    def _endpoint(self) -> HttpServer:
        server = HttpServer(Endpoint(self.agents).handle)
        self._stack.push_async_callback(server.close)
        return server

    async def summaries(self) -> list[Json]:
        """A node that does not answer is left out."""
        try:
            own = [await agent.runtime.summary() for agent in self.agents.values()]
        except RuntimeFailure as failure:
            raise ApiError(503, f"the node cannot be measured: {failure}") from None
        others = [node for node in self._running.informers[Node] if node.metadata.name not in self.agents]
        return [*own, *filter(None, await self._running.tasks.gather(map(self._running.reach.summary, others)))]

    async def dial(self, node: Node) -> Connection:
        return await self._endpoint.connect()
