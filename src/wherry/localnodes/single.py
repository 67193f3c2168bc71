"""What a machine's only real node needs beside `start_node`, whether or not the API server shares its process."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from ipaddress import ip_network

from msgspec.structs import replace

from wherry.api.types.core import Node
from wherry.assembly.kubelet import OpenPort
from wherry.client.base import Client
from wherry.client.context import Context
from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.datadir.directory import DataDirectory
from wherry.datadir.nodes import LocalNodeSpec
from wherry.host import facts, systemd
from wherry.host.profile import HostProfile
from wherry.kubelet.kubelet import Kubelet
from wherry.kubelet.layout import Layout
from wherry.kubelet.node_status import claim_range
from wherry.localnodes.node import node_settings, start_node
from wherry.localnodes.ranges import check_free
from wherry.tasks import Tasks

log = logging.getLogger(__name__)


async def check_machine(settings: Settings, directory: DataDirectory, first: LocalNodeSpec) -> None:
    """Check the node's settings and ranges, and change nothing. Raises SetupError or RuntimeFailure."""
    if settings.cloud_assigns_ranges() and settings.nodes_are_namespaced():
        raise SetupError("cloud.assigns-ranges needs a machine for each node. Set nodes to 1, and join the others")
    own, warnings = node_settings(settings, first)
    for warning in warnings:
        log.warning("%s", warning)
    for plan in settings.address_plans():
        if plan.version == 6:
            _check_ipv6()
        ranges = {"server.service-cidr": plan.services}
        if own.has_own_network:
            stated = (each for each in map(ip_network, own.pod_cidrs) if each.version == plan.version)
            ranges["network.cluster-cidr"] = plan.pods if own.pod_cidr == first.pods else next(stated, plan.pods)
        if not settings.joined:
            ranges["network.node-cidr"] = ip_network(plan.machine) if settings.nodes == 1 else plan.nodes
        await check_free(ranges, {Layout(directory.path).name, Layout(directory.node).name})


def _check_ipv6() -> None:
    if HostProfile.current().is_rootless:
        raise SetupError("without root, a cluster has only IPv4. Drop its IPv6 ranges, or run wherry with sudo")
    if not facts.has_ipv6():
        raise SetupError(
            "the cluster has an IPv6 range, and this machine has IPv6 turned off. "
            "Set net.ipv6.conf.default.disable_ipv6 to 0, or drop the range"
        )


def outlast_logout(directory: DataDirectory) -> None:
    """Keep a logout from ending this process and the runtime. A cluster without root has seen to that itself."""
    try:
        if not HostProfile.current().is_rootless:
            systemd.leave_login_session(Layout(directory.path).name)
    except OSError as error:
        log.warning("a logout may end wherry and its runtime: %s. Use `wherry service install`", error)


async def ship_logs(
    settings: Settings, directory: DataDirectory, specs: Sequence[LocalNodeSpec], tasks: Tasks, stack: AsyncExitStack
) -> None:
    if shipping := settings.node.ship_logs:
        from wherry.kubelet.shipping.shipper import Shipper
        from wherry.kubelet.shipping.sinks import open_sink

        sink = await stack.enter_async_context(open_sink(shipping))
        stack.push_async_callback(tasks.stop)
        for spec in specs:
            Shipper(tasks, sink, spec.name, Layout(spec.directory), directory.log if spec is specs[0] else None)


def _check_within(settings: Settings, node: str, given: Sequence[str]) -> None:
    wholes = settings.network.pod_ranges()
    for part in (ip_network(text, strict=False) for text in given):
        if not any(part[0] in whole and part[-1] in whole for whole in wholes):
            raise SetupError(f"the cloud gave {node} the range {part}. Set network.cluster-cidr to hold all such")


async def with_claimed_range(settings: Settings, spec: LocalNodeSpec, client: Client) -> LocalNodeSpec:
    if settings.cloud_assigns_ranges():  # The provider may run as a pod on this node, so the node does not wait for it.
        node = await client.find(Node, spec.name)
        given = node.spec.pod_cidrs if node else ()
        _check_within(settings, spec.name, given)
        return replace(spec, pods=",".join(given))
    own, _ = node_settings(settings, spec)
    stated = own.pod_cidr if own.pod_cidr != spec.pods else ""
    return replace(spec, pods=await claim_range(client, spec.name, own.taints, stated))


async def start_joined(
    settings: Settings,
    directory: DataDirectory,
    address: str,
    new_context: Callable[[], Context],
    open_port: OpenPort,
    stack: AsyncExitStack,
) -> Kubelet:
    spec = LocalNodeSpec(
        settings.node_name,
        str(directory.node),
        settings.pods_of_node(0),
        address,
        str(directory.volumes),
    )
    await check_machine(settings, directory, spec)
    outlast_logout(directory)
    spec = await with_claimed_range(settings, spec, (context := new_context()).client)
    kubelet = await start_node(settings, spec, context, new_context(), open_port, stack)
    await ship_logs(settings, directory, [spec], new_context().tasks, stack)
    return kubelet
