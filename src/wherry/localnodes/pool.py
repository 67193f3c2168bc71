"""`LocalNodes`: the pool of a server's real nodes."""

import logging
import socket
from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import cached_property, partial
from ipaddress import ip_network
from pathlib import Path

from msgspec.structs import replace

from wherry.addons.addresses import Publishing
from wherry.api.errors import ApiError
from wherry.api.types.core import Node
from wherry.api.values import Json
from wherry.assembly import listening
from wherry.assembly.environment import Environment
from wherry.assembly.kubelet import Port, in_process_server, on_machine_shutdown
from wherry.assembly.node_pool import AddOnSupport, Machines
from wherry.assembly.proxy import reserved_ports
from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.datadir.directory import DataDirectory
from wherry.datadir.nodes import LocalNodeSpec, configured_node_specs, node_specs
from wherry.datadir.relocating import repoint_volumes
from wherry.kinds.addresses import PROXY_LABEL, SERVERS_MACHINE
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.kubelet import Kubelet
from wherry.kubelet.layout import Layout
from wherry.localnodes import bridge, proxy, single, teardown
from wherry.localnodes.credentials import node_credentials
from wherry.localnodes.images import copy_images
from wherry.localnodes.machines import LocalMachines
from wherry.localnodes.namespaces import NodeNamespaces
from wherry.localnodes.node import node_settings, start_node
from wherry.localnodes.ranges import check_free
from wherry.localnodes.supervisor import NodeProcessSpec, NodeSupervisor
from wherry.metrics import Metrics
from wherry.network.announcer import Announcer, withdraw
from wherry.network.dns import service as dns_service
from wherry.network.node_config import SERVER_LABEL
from wherry.server.authz.components import NETWORK
from wherry.server.authz.node import node_user
from wherry.wire.http import Connection, HttpServer

log = logging.getLogger(__name__)


class LocalNodes:
    """A server's real nodes.

    A single one runs in this process, on the machine's own network. Of several, each has a process and namespaces of
    its own.
    """

    needs_controllers = True  # A node may have to wait for its range of pod addresses.

    def __init__(self, environment: Environment, directory: DataDirectory, host_address: str = "") -> None:
        """Prepare the pool. Without root, published ports are at `host_address`, and at no node's."""
        self._host_address = host_address
        self._environment, self._settings, self._stack = environment, environment.settings, environment.stack
        self.directory, self._specs = directory, configured_node_specs(self._settings, directory)
        self._earlier_names = (directory.settings() or self._settings).node_names()
        self.kubelets: dict[str, Kubelet] = {}  # Those in this process.
        self._supervisors: dict[str, NodeSupervisor] = {}  # Those with a process of their own.
        self._added: dict[str, tuple[LocalNodeSpec, AsyncExitStack]] = {}

    async def prepare(self) -> list[socket.socket]:
        """Clear the way for the nodes, and return the further sockets on which the API must be served.

        Nothing is changed if a range is taken.
        """
        if self._host_address and self._settings.network.load_balancer_pool:
            raise SetupError("without root, no address can be answered for on a link. Drop network.load-balancer-pool")
        if self._settings.adds_nodes():
            await self._check_room_to_add()
        if self._specs:
            await single.check_machine(self._settings, self.directory, self._specs[0])
            single.outlast_logout(self.directory)
        if self._settings.nodes_are_namespaced():
            await self._check_ranges_are_ours()
        all_nodes = [spec.name for spec in node_specs(self._settings, self.directory)]
        await repoint_volumes(self._environment.server, self.directory, all_nodes)
        await teardown.remove_outdated(self._settings, self.directory)
        return listening.bind_inside(self._settings)

    async def _check_ranges_are_ours(self) -> None:
        ours = {spec.pods.partition(",")[0]: spec.name for spec in self._specs[1:]}
        for node in (await self._environment.client.list(Node)).items:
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
        for plan in settings.address_plans():
            await check_free({"network.node-cidr": plan.nodes}, own_links)

    async def start(self) -> None:
        """Return once every node is registered."""
        if self._settings.runs("dns"):  # Even without a node of its own, as others may join.
            await dns_service.install(
                self._environment.client,
                str(self._settings.addresses().dns),
                has_own_proxy=self._settings.runs("service-proxy"),
            )
        else:
            await dns_service.uninstall(self._environment.client)
        if self._settings.nodes_are_namespaced():
            await self._start_namespaced()
        elif self._specs:
            await self._start_in_process(self._specs[0])
        await single.ship_logs(
            self._settings, self.directory, self._specs, self._environment.tasks.scope(), self._stack
        )

    async def _start_in_process(self, spec: LocalNodeSpec) -> None:
        environment, settings, name = self._environment, self._settings, spec.name

        async def open_port(address: str) -> Port | None:
            listener = listening.bind_kubelet(settings, address)
            hosts = (name, address, listening.local_address(settings))
            return Port(listener, environment.rotation.node_context(name, hosts)) if listener else None

        own = environment.context(node_user(name), "kubelet", metrics=Metrics())
        network = environment.context(NETWORK, "kube-proxy", metrics=own.tasks.metrics)
        if settings.store or (await environment.client.list(Node)).items:  # Others may have our range.
            spec = await single.with_claimed_range(settings, spec, own.client)
        self.kubelets[name] = await start_node(settings, spec, own, network, open_port, self._stack)

    async def _start_namespaced(self) -> None:
        settings, tasks = self._settings, self._environment.tasks.scope()
        self._stack.push_async_callback(tasks.stop)
        try:
            await bridge.build(settings, teardown.tag_of(self.directory), node_specs(settings, self.directory), tasks)
            for spec in self._specs:
                own, _ = node_settings(settings, spec)
                await bridge.forward_loopback(own, settings.network, NodeNamespaces(spec.directory), tasks, self._stack)
        except OSError as error:
            raise SetupError(f"cannot give the nodes their namespaces: {error}") from None
        if pool := settings.network.pool():  # The proxy is the machine's, and so are the addresses of Gateways.
            context = self._environment.context(NETWORK, "kube-proxy")
            Announcer(context, SERVERS_MACHINE, teardown.tag_of(self.directory), settings.addresses().machine, pool)
        else:
            await withdraw(teardown.tag_of(self.directory))
        self._supervisors = {
            spec.name: NodeSupervisor(tasks, partial(self._process_spec, settings, spec)) for spec in self._specs
        }
        for supervisor in self._supervisors.values():
            await supervisor.started()
        newcomers = [spec for spec in self._specs[1:] if spec.name not in self._earlier_names]
        await tasks.gather(copy_images(self._specs[0], spec) for spec in newcomers)

        def restart() -> None:
            for supervisor in self._supervisors.values():
                supervisor.restart()

        async def shut_down() -> None:
            await tasks.gather(supervisor.shut_down() for supervisor in self._supervisors.values())

        self._environment.rotation.also.append(restart)
        on_machine_shutdown(tasks, shut_down)
        self._stack.push_async_callback(lambda: tasks.gather(map(self._release, list(self._added))))

    async def add(self, spec: LocalNodeSpec, capacity: Mapping[str, str]) -> None:
        """Start one more node, and return once it is registered.

        Raises OSError or RuntimeFailure, and can then be called again.
        """
        await self._release(spec.name)
        settings = replace(self._settings, node=replace(self._settings.node, capacity=dict(capacity)))
        tasks, stack = self._environment.tasks.scope(), AsyncExitStack()
        self._added[spec.name] = spec, stack
        stack.push_async_callback(tasks.stop)
        await bridge.attach_node(settings, teardown.tag_of(self.directory), spec)
        await bridge.forward_loopback(
            node_settings(settings, spec)[0], settings.network, NodeNamespaces(spec.directory), tasks, stack
        )
        supervisor = self._supervisors[spec.name] = NodeSupervisor(tasks, partial(self._process_spec, settings, spec))
        await supervisor.started()

    async def dismiss(self, name: str) -> None:
        """Stop the process of an added node, and remove the route to it. Raises OSError."""
        if name in self._added:
            await bridge.detach_node(teardown.tag_of(self.directory), self._added[name][0])
            await self._release(name)

    async def _release(self, name: str) -> None:
        if added := self._added.pop(name, None):
            self._supervisors.pop(name, None)
            await added[1].aclose()

    def _process_spec(self, settings: Settings, spec: LocalNodeSpec) -> NodeProcessSpec:
        authority = self._environment.server.keyring.authority()
        server = listening.inside_url(settings)
        credentials = node_credentials(authority, server, spec.name, *spec.address.split(","))
        return NodeProcessSpec(settings, spec, credentials, str(Path.cwd()))

    def machines(self) -> Machines:
        return LocalMachines(self._settings, self.directory, self.add, self.dismiss)

    def add_on_support(self) -> AddOnSupport:
        settings = self._settings
        # With namespaced nodes, the proxy's ports are the machine's and no node's.
        own = settings.machine_addresses() if settings.nodes_are_namespaced() else []
        labels = () if self._host_address else (SERVER_LABEL, PROXY_LABEL)
        return AddOnSupport(
            reserved_ports=reserved_ports(settings),
            load_balancer_address=self._host_address,
            proxy_host=proxy.host_for(settings, teardown.tag_of(self.directory), self._proxy_source),
            publishing=Publishing(
                addresses=(self._host_address,) if self._host_address else tuple(own), node_labels=labels
            ),
            summaries=self._summaries,
        )

    def _proxy_source(self, endpoint: str) -> str:
        own_pods = [ip_network(each) for kubelet in self.kubelets.values() for each in kubelet.settings.pod_cidrs]
        return proxy.source_address(self._settings, own_pods, endpoint, is_server=True)

    @cached_property
    def _server(self) -> HttpServer:
        return in_process_server(self.kubelets, self._stack)

    async def _summaries(self) -> list[Json]:
        """Return the stats summary of each node that answers."""
        try:
            own = [await kubelet.runtime.summary() for kubelet in self.kubelets.values()]
        except RuntimeFailure as failure:
            raise ApiError(503, f"the node cannot be measured: {failure}") from None
        others = [node for node in self._environment.informers[Node] if node.metadata.name not in self.kubelets]
        return [
            *own,
            *filter(None, await self._environment.tasks.gather(map(self._environment.kubelet_client.summary, others))),
        ]

    async def dial(self, node: Node) -> Connection:
        return await self._server.connect()
