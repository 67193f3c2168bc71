"""The service proxy, in the place of kube-proxy."""

import asyncio
import logging
import socket
from ipaddress import IPv4Network, ip_address
from urllib.parse import urlsplit

from wherry.api.errors import ApiError
from wherry.api.level import KUBELET_SKEW
from wherry.api.types.core import Node
from wherry.api.types.networking import ServiceCIDR
from wherry.client.base import Client
from wherry.components import connecting, ports
from wherry.components.flag_support import CLIENT, CLIENT_FIELDS, EVERY_PROGRAM, FlagSupport
from wherry.components.flags import Flags
from wherry.components.process import Process
from wherry.config.errors import SetupError
from wherry.kinds.addresses import parse_cidr, parse_ip
from wherry.network.firewall import choice
from wherry.network.kube_proxy.kernel import KernelDataplane
from wherry.network.kube_proxy.proxier import Proxier
from wherry.network.node import remove_rules
from wherry.network.node_config import NodeNetworkConfig
from wherry.network.settings import ipv4_range

log = logging.getLogger(__name__)
TAG = "wherry-proxy"

FLAGS = (
    EVERY_PROGRAM
    | CLIENT
    | FlagSupport(
        supported="config cleanup? cluster-cidr healthz-bind-address hostname-override proxy-mode",
        ignored="""bind-address{,-hard-fail?} {boot,machine}-id-file config-sync-period detect-local-mode profiling?
        conntrack-{max-per-core,min,tcp-be-liberal?,tcp-timeout-{close-wait,established},udp-timeout{,-stream}}
        iptables-{masquerade-bit,{,min-}sync-period} masquerade-all? metrics-bind-address oom-score-adj
        ipvs-{exclude-cidrs,{,min-}sync-period,scheduler,strict-arp?,{tcp,tcpfin,udp}-timeout}
        pod-{bridge-interface,interface-name-prefix} show-hidden-metrics-for-version
        .bindAddress{,HardFail} .clientConnection.acceptContentTypes .configSyncPeriod .detectLocalMode
        .conntrack.{maxPerCore,min,tcpBeLiberal,tcp{CloseWait,Established}Timeout,udp{,Stream}Timeout}
        .detectLocal.{bridgeInterface,interfaceNamePrefix} .enableProfiling .metricsBindAddress .oomScoreAdj .portRange
        .{iptables,nftables}.{masqueradeAll,masqueradeBit,minSyncPeriod,syncPeriod} .showHiddenMetricsForVersion
        .ipvs.{excludeCIDRs,minSyncPeriod,scheduler,strictARP,syncPeriod,{tcp,tcpFin,udp}Timeout} .windowsRunAsService
        .winkernel.{enableDSR,forwardHealthCheckVip,networkName,rootHnsEndpointName,sourceVip}
        .logging.{format,flushFrequency,vmodule,options}""",
        rejected="init-only? nodeport-addresses write-config-to",
        only={"iptables-localhost-nodeports?": ("true",)},
        kind="KubeProxyConfiguration",
        fields={
            **CLIENT_FIELDS,
            "clusterCIDR": "cluster-cidr",
            "featureGates": "feature-gates",
            "healthzBindAddress": "healthz-bind-address",
            "hostnameOverride": "hostname-override",
            "iptables.localhostNodePorts": "iptables-localhost-nodeports",
            "logging.verbosity": "v",
            "mode": "proxy-mode",
            "nodePortAddresses": "nodeport-addresses",
        },
    )
)


def _mode(flags: Flags) -> str:
    mode = flags.text("proxy-mode", "auto")
    if mode == "ipvs":
        log.warning("%s: wherry has no ipvs mode, and uses nftables or iptables", flags.origin("proxy-mode"))
    elif mode not in ("auto", "nftables", "iptables"):
        raise SetupError(f"{flags.origin('proxy-mode')} must be nftables or iptables")
    return mode


async def _node_config(client: Client, name: str, pods: IPv4Network | None) -> NodeNetworkConfig:
    """Read the node's addresses and ranges.

    It lists, since upstream's role for a proxy may list what it may not get.
    """
    ranges = (await client.list(ServiceCIDR, fields="metadata.name=kubernetes")).items
    node = await client.get(Node, name)
    services, own = (
        next((each for each in map(parse_cidr, texts) if isinstance(each, IPv4Network)), None)
        for texts in ([text for each in ranges for text in each.spec.cidrs], node.spec.pod_cidrs)
    )
    addresses = (parse_ip(each.address) for each in node.status.addresses if each.type == "InternalIP")
    address = next((each for each in addresses if each and each.version == 4), ip_address("127.0.0.1"))
    if not services:
        raise ApiError(404, "the ServiceCIDR named kubernetes has no IPv4 range")
    if not (pods := pods or own):
        log.warning("without --cluster-cidr or a podCIDR, pods are masqueraded like outside clients")
    all_pods = pods or IPv4Network(address)
    return NodeNetworkConfig(node=name, tag=TAG, address=address, own_pods=None, all_pods=all_pods, services=services)


async def start(process: Process) -> None:
    """Start the proxy. Its rules stay in the kernel when it stops, so that traffic flows on."""
    flags, is_ready = process.flags, asyncio.Event()
    if flags.is_on("cleanup"):
        await remove_rules(TAG)
        process.stopping.set()
        return
    with flags.blamed("cluster-cidr"):
        pods = ipv4_range(flags.text("cluster-cidr"), "it") if flags.text("cluster-cidr") else None
    client = connecting.connect(process, connecting.kubeconfig(flags))
    with flags.blamed("proxy-mode"):
        firewall = await choice.choose(_mode(flags), TAG)
    if not firewall:
        raise SetupError("the proxy needs root, and nftables or iptables. Install nftables")
    with flags.blamed("healthz-bind-address"):
        place = urlsplit(f"//{flags.text('healthz-bind-address', '0.0.0.0')}")
        listener = ports.bind(process, place.hostname or "0.0.0.0", place.port or 10256)
    await ports.serve(process, ports.health(is_ready.is_set, ("healthz", "readyz")), listener, None)
    name = flags.text("hostname-override", socket.gethostname()).lower()
    node_config = await connecting.retry_until_available(process.tasks, lambda: _node_config(client, name, pods))
    level = await connecting.level_beside(process, client, KUBELET_SKEW)
    context = connecting.context_of(client, process.tasks, level)
    proxy = Proxier(
        context, node_config, KernelDataplane(context.tasks, firewall, node_config), None, serves_services=True
    )
    process.stack.callback(proxy.close)
    await proxy.start()
    is_ready.set()
