"""What the only real node of a machine needs beside `start_node`, be the API in its process or far away."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from ipaddress import IPv4Network

from msgspec.structs import replace

from wherry.client.base import Client
from wherry.client.context import Context
from wherry.cluster.directory import DataDirectory
from wherry.cluster.real.node import node_settings, start_node
from wherry.cluster.real.places import Place
from wherry.cluster.real.ranges import check_free
from wherry.cluster.real.shutdown import stop_pods_on_signal
from wherry.cluster.settings import Settings
from wherry.node.agent import NodeAgent
from wherry.node.layout import Layout
from wherry.node.registration import claim_range
from wherry.tasks import Tasks

log = logging.getLogger(__name__)


async def check_machine(settings: Settings, directory: DataDirectory, first: Place) -> None:
    """Changes nothing. Raises SetupError or RuntimeFailure."""
    own, warnings = node_settings(settings, first)
    for warning in warnings:
        log.warning("%s", warning)
    ranges = {"server.service-cidr": IPv4Network(settings.server.service_networks()[0])}
    if own.has_own_network:
        is_usual = own.pod_cidr == first.pods
        ranges["network.cluster-cidr"] = settings.network.pod_range() if is_usual else IPv4Network(own.pod_cidr)
    if not settings.joined:
        is_alone = settings.nodes == 1
        ranges["network.node-cidr"] = (
            IPv4Network(settings.machine_address()) if is_alone else settings.network.node_range()
        )
    await check_free(ranges, {Layout(directory.path).name, Layout(directory.node).name})


async def ship_logs(
    settings: Settings, directory: DataDirectory, places: Sequence[Place], tasks: Tasks, stack: AsyncExitStack
) -> None:
    if shipping := settings.node.ship_logs:
        from wherry.node.shipping.shipper import Shipper
        from wherry.node.shipping.sinks import open_sink

        sink = await stack.enter_async_context(open_sink(shipping))
        stack.push_async_callback(tasks.stop)
        for place in places:
            Shipper(tasks, sink, place.name, Layout(place.directory), directory.log if place is places[0] else None)


async def with_claimed_range(settings: Settings, place: Place, client: Client) -> Place:
    own, _ = node_settings(settings, place)
    stated = own.pod_cidr if own.pod_cidr != place.pods else ""
    return replace(place, pods=await claim_range(client, place.name, own.taints, stated))


async def start_joined(
    settings: Settings,
    directory: DataDirectory,
    address: str,
    new_context: Callable[[], Context],
    stack: AsyncExitStack,
) -> NodeAgent:
    place = Place(
        settings.node_name, str(directory.node), str(settings.pods_of_node(0)), address, str(directory.volumes)
    )
    await check_machine(settings, directory, place)
    place = await with_claimed_range(settings, place, (context := new_context()).client)
    agent = await start_node(settings, place, context, new_context(), stack)
    await ship_logs(settings, directory, [place], new_context().tasks, stack)
    stop_pods_on_signal(agent.tasks, [agent.shut_down])
    return agent
