"""Starts one real node in this process: its network, its runtime and its agent."""

import logging
from contextlib import AsyncExitStack
from ipaddress import ip_address, ip_network
from pathlib import Path

import msgspec

from wherry.addons import localpath
from wherry.addons.folders import Folders
from wherry.api.types.core import Node
from wherry.client.context import Context
from wherry.cluster.real import exposure
from wherry.cluster.real.places import Place
from wherry.cluster.real.stopping import StopRequests
from wherry.cluster.settings import Settings
from wherry.frozen import replace
from wherry.host import facts, links
from wherry.network.node import NodeNetwork
from wherry.network.pods.routes import VXLAN_OVERHEAD
from wherry.network.site import SERVER_LABEL, Site, ingress_alias
from wherry.node.agent import NodeAgent
from wherry.node.layout import Layout
from wherry.node.runtimes.base import RuntimeFailure
from wherry.node.runtimes.containerd import open_runtime
from wherry.node.runtimes.cri.runtime import address_of
from wherry.node.settings import NodeSettings

log = logging.getLogger(__name__)


def node_settings(cluster: Settings, place: Place) -> tuple[NodeSettings, list[str]]:
    """With a warning for each setting that is passed over. Raises RuntimeFailure."""
    stated = msgspec.structs.asdict(cluster.node)
    file, _, _ = map(stated.pop, ("kubelet_config", "port", "ship_logs"))
    settings = NodeSettings(
        name=place.name,
        ip=place.address,
        pod_cidr=place.pods,
        local_path_root=place.volumes,
        cluster_dns=(str(cluster.dns_address()),),
        has_own_network=cluster.runs("pod-network") and not cluster.runtime_endpoint,
        **stated,
    )
    if not file:
        return settings, []
    from wherry.node.configuration import configured

    settings, warnings = configured(settings, Path(file))
    if cluster.encloses_nodes() and settings.pod_cidr != place.pods:
        raise RuntimeFailure(f"{file}: several nodes cannot have one podCIDR. Set network.cluster-cidr instead")
    return settings, warnings


async def start_node(
    cluster: Settings,
    place: Place,
    context: Context,
    network_context: Context,
    stack: AsyncExitStack,
) -> NodeAgent:
    """Raises RuntimeFailure."""
    settings, _ = node_settings(cluster, place)
    site = Site(
        node=place.name,
        tag=Layout(place.directory).name,
        address=ip_address(address_of(settings)),
        own_pods=ip_network(settings.pod_cidr) if settings.has_own_network else None,
        all_pods=cluster.network.pod_range(),
        services=cluster.server.service_networks()[0],
        dns=cluster.dns_address() if cluster.runs("dns") else None,
        ingress=cluster.machine_address(),
    )
    also_at = [] if facts.has_address(str(site.address)) else [site.address]
    if not cluster.joined and not cluster.encloses_nodes():
        also_at += [cluster.machine_address(), *([ingress_alias(site.own_pods)] if site.own_pods else [])]
        settings = replace(settings, labels={**settings.labels, SERVER_LABEL: "true"})
    network = NodeNetwork(network_context, site, cluster.network, cluster.runs, stack)
    try:
        mtu = await links.mtu_at(site.address) - VXLAN_OVERHEAD * (cluster.network.transport == "vxlan")
        await network.start(also_at, exposure.of_node(cluster, site))
        await network.serve_names(settings.cluster_domain, Path(settings.resolv_conf))
    except OSError as error:
        raise RuntimeFailure(f"cannot set up the network of node {place.name}: {error}") from None
    settings = replace(settings, pod_mtu=mtu)
    opening = open_runtime(context, settings, place.directory, cluster.runtime_endpoint or None, network)
    agent = NodeAgent(context, settings, await stack.enter_async_context(opening))
    await agent.ready()
    StopRequests(agent, cluster, network_context.informers[Node]).listen(Layout(place.directory), stack)
    if place.volumes and cluster.runs(localpath.NAME):
        await Folders(network_context, context.client, place.name, Path(place.volumes)).announce()
    return agent
