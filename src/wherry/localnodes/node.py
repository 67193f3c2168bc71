"""Starts one real node in this process: its network, its runtime and its kubelet."""

import logging
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from functools import partial
from ipaddress import ip_address, ip_network
from pathlib import Path

import msgspec

from wherry.addons import localpath
from wherry.addons.folders import Folders
from wherry.api.types.core import Node
from wherry.assembly.kubelet import OpenPort, start_kubelet
from wherry.client.context import Context
from wherry.config.settings import Settings
from wherry.datadir.nodes import LocalNodeSpec
from wherry.frozen import replace
from wherry.host import facts, links
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.kubelet import Kubelet
from wherry.kubelet.kuberuntime.runtime import address_of
from wherry.kubelet.layout import Layout
from wherry.kubelet.runtimes.containerd import open_runtime
from wherry.kubelet.settings import NodeSettings
from wherry.localnodes import exposure, proxy
from wherry.localnodes.stopping import StopRequests
from wherry.network.node import NodeNetwork
from wherry.network.node_config import SERVER_LABEL, NodeNetworkConfig, ingress_alias
from wherry.network.pods.routes import VXLAN_OVERHEAD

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
        cluster_dns=(str(cluster.addresses().dns),),
        has_own_network=cluster.runs("pod-network") and not cluster.runtime_endpoint,
        **stated,
    )
    if not file:
        return settings, []
    from wherry.kubelet.configuration import configured

    settings, warnings = configured(settings, Path(file))
    if cluster.nodes_are_namespaced() and settings.pod_cidr != spec.pods:
        raise RuntimeFailure(f"{file}: several nodes cannot have one podCIDR. Set network.cluster-cidr instead")
    return settings, warnings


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
    node_config = NodeNetworkConfig(
        node=spec.name,
        tag=Layout(spec.directory).name,
        address=ip_address(address_of(settings)),
        own_pods=ip_network(settings.pod_cidr) if settings.has_own_network else None,
        all_pods=cluster.network.pod_range(),
        services=cluster.addresses().services,
        dns=cluster.addresses().dns if cluster.runs("dns") else None,
        ingress=cluster.addresses().machine,
        host_ports=exposure.ports_for_pods(cluster),
    )
    also_at = [] if facts.has_address(str(node_config.address)) else [node_config.address]
    also_at += [ingress_alias(node_config.own_pods)] if node_config.own_pods else []
    is_the_server = not cluster.joined and not cluster.nodes_are_namespaced()
    if is_the_server:
        also_at.append(cluster.addresses().machine)
        settings = replace(settings, labels={**settings.labels, SERVER_LABEL: "true"})
    network = NodeNetwork(network_context, node_config, cluster.network, cluster.runs, stack)
    try:
        mtu = await links.mtu_at(node_config.address) - VXLAN_OVERHEAD * (cluster.network.transport == "vxlan")
        await network.start(also_at, exposure.of_node(cluster, node_config))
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
        source = partial(proxy.source_address, cluster, [ip_network(settings.pod_cidr)], is_server=False)
        own_proxy = proxy.NodeProxy(cluster, context, spec.name, node_config.tag, source)
        stack.push_async_callback(own_proxy.close)
        own_proxy.follow(network_context.informers[Node])
    return kubelet
