"""Starts one real node in this process: its network, its runtime and its kubelet."""

import logging
from collections.abc import Awaitable, Iterator
from contextlib import AsyncExitStack
from functools import partial
from ipaddress import ip_address, ip_network
from itertools import zip_longest
from pathlib import Path

import msgspec

from wherry.addons import localpath
from wherry.addons.folders import Folders
from wherry.api.types.core import Node
from wherry.assembly.kubelet import OpenPort, start_kubelet
from wherry.client.context import Context
from wherry.config.addresses import AddressPlan
from wherry.config.settings import Settings
from wherry.datadir.nodes import LocalNodeSpec
from wherry.frozen import replace
from wherry.host import facts, links
from wherry.kinds.addresses import Address
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.kubelet import Kubelet
from wherry.kubelet.kuberuntime.node_ip import addresses_of
from wherry.kubelet.layout import Layout
from wherry.kubelet.runtimes.containerd import open_runtime
from wherry.kubelet.settings import NodeSettings
from wherry.localnodes import exposure, proxy
from wherry.localnodes.stopping import StopRequests
from wherry.network.family import FamilyNetwork
from wherry.network.node import NodeNetwork
from wherry.network.node_config import SERVER_LABEL, NodeNetworkConfig, ingress_alias
from wherry.network.pods.routes import VXLAN_OVERHEADS

log = logging.getLogger(__name__)


def node_settings(cluster: Settings, spec: LocalNodeSpec) -> tuple[NodeSettings, list[str]]:
    """Return the kubelet's settings, with a warning for each that is ignored. Raises RuntimeFailure."""
    stated = msgspec.structs.asdict(cluster.node)
    file, _, _ = map(stated.pop, ("kubelet_config", "port", "ship_logs"))
    settings = NodeSettings(
        name=spec.name,
        ip=spec.address,
        pod_cidr=spec.pods,
        local_path_root=spec.volumes,
        reserves_volumes=True,
        cluster_dns=(str(cluster.addresses().dns),),
        has_own_network=cluster.runs("pod-network") and not cluster.runtime_endpoint,
        **stated,
    )
    if not file:
        return cluster.under_cloud(settings), []
    from wherry.kubelet.configuration import configured

    settings, warnings = configured(settings, Path(file))
    if cluster.nodes_are_namespaced() and settings.pod_cidr != spec.pods:
        raise RuntimeFailure(f"{file}: several nodes cannot have one podCIDR. Set network.cluster-cidr instead")
    return cluster.under_cloud(settings), warnings


def _network_configs(
    cluster: Settings, settings: NodeSettings, tag: str, *, is_the_server: bool
) -> Iterator[tuple[AddressPlan, NodeNetworkConfig, list[Address]]]:
    """Yield for each family its plan, the node's place in it, and the further addresses that the node should have."""
    plans = cluster.address_plans()
    ranges = list(map(ip_network, settings.pod_cidrs))
    if ranges and [each.version for each in ranges] != [plan.version for plan in plans]:
        raise RuntimeFailure(
            f"node {settings.name} has the pods' ranges {settings.pod_cidr}, which lack a family of the cluster's"
        )
    addresses: dict[int, Address] = {each.version: each for each in map(ip_address, addresses_of(settings))}
    if not (served := [plan for plan in plans if plan.version in addresses]):
        raise RuntimeFailure(f"the cluster has IPv{plans[0].version}. Pass --node-ip with such an address")
    for plan, pods in zip_longest(served, ranges):  # A cloud may have yet to give the node its ranges.
        address = addresses[plan.version]
        if cluster.joined and len(plans) > 1 and pods and address == pods[1]:
            raise RuntimeFailure(
                f"the cluster has IPv{plan.version}, and this machine has no default route for that. "
                "Pass --node-ip with an address of each family"
            )
        config = NodeNetworkConfig(
            node=settings.name,
            tag=tag,
            address=address,
            own_pods=pods if settings.has_own_network else None,
            all_pods=plan.pods,
            services=plan.services,
            dns=plan.dns if cluster.runs("dns") and plan is plans[0] else None,
            ingress=plan.machine,
            host_ports=exposure.ports_for_pods(cluster),
        )
        also_at = [] if facts.has_address(str(address)) else [address]
        also_at += [ingress_alias(pods)] if config.own_pods else []
        yield plan, config, [*also_at, *([plan.machine] if is_the_server else [])]


async def start_node(
    cluster: Settings,
    spec: LocalNodeSpec,
    context: Context,
    network_context: Context,
    open_port: OpenPort,
    stack: AsyncExitStack,
    cleared: Awaitable[None] | None = None,
) -> Kubelet:
    """Start the node's network, runtime and kubelet, and return once it is registered. Raises RuntimeFailure.

    If an earlier cluster's pods are still being removed, the runtime waits for that to be `cleared`.
    """
    settings, _ = node_settings(cluster, spec)
    tag = Layout(spec.directory).name
    is_the_server = not cluster.joined and not cluster.nodes_are_namespaced()
    if is_the_server:
        settings = replace(settings, labels={**settings.labels, SERVER_LABEL: "true"})
    families = [
        FamilyNetwork(
            network_context, each, cluster.network, cluster.runs, stack, also_at, exposure.of_node(cluster, plan, each)
        )
        for plan, each, also_at in _network_configs(cluster, settings, tag, is_the_server=is_the_server)
    ]
    network = NodeNetwork(families)
    try:
        overhead = max(VXLAN_OVERHEADS[plan.version] for plan in cluster.address_plans())
        mtu = await links.mtu_at(network.config.address) - overhead * (cluster.network.transport == "vxlan")
        await network.start()
        await network.serve_names(settings.cluster_domain, Path(settings.resolv_conf))
    except OSError as error:
        raise RuntimeFailure(f"cannot set up the network of node {spec.name}: {error}") from None
    settings = replace(settings, pod_mtu=mtu)
    if cleared:
        await cleared
    opening = open_runtime(context, settings, spec.directory, cluster.runtime_endpoint or None, network)
    runtime = await stack.enter_async_context(opening)
    kubelet = await start_kubelet(context, settings, runtime, open_port, stack)
    StopRequests(kubelet, cluster, network_context.informers[Node]).listen(Layout(spec.directory), stack)
    if spec.volumes and cluster.runs(localpath.NAME):
        await Folders(network_context, context.client, spec.name, Path(spec.volumes)).announce()
    if not is_the_server:
        source = partial(proxy.source_address, cluster, list(map(ip_network, settings.pod_cidrs)), is_server=False)
        own_proxy = proxy.NodeProxy(cluster, context, spec.name, tag, source)
        stack.push_async_callback(own_proxy.close)
        own_proxy.follow(network_context.informers[Node])
    return kubelet
