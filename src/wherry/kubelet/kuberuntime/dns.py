"""Works out a pod's host name, its hosts file and its resolver."""

from collections.abc import Sequence

from wherry.api.types.core import Pod
from wherry.kubelet.container.host_names import host_names
from wherry.kubelet.cri import messages as m
from wherry.kubelet.settings import NodeSettings

_MOST_SERVERS = 3
_MOST_SEARCHES = 32
_LOCAL_HOSTS = (
    "127.0.0.1\tlocalhost",
    "::1\tlocalhost ip6-localhost ip6-loopback",
    "fe00::0\tip6-localnet",
    "fe00::0\tip6-mcastprefix",
    "fe00::1\tip6-allnodes",
    "fe00::2\tip6-allrouters",
)


def hosts_file(pod: Pod, settings: NodeSettings, ips: Sequence[str], of_node: str) -> str:
    if pod.spec.host_network:
        lines = ["# Kubernetes-managed hosts file (host network).", *of_node.splitlines()]
    else:
        own = ("\t".join((ip, *host_names(pod, settings))) for ip in ips)
        lines = ["# Kubernetes-managed hosts file.", *_LOCAL_HOSTS, *own]
    if aliases := ["\t".join((alias.ip, *alias.hostnames)) for alias in pod.spec.host_aliases]:
        lines += ["", "# Entries added by HostAliases.", *aliases]
    return "\n".join([*lines, ""])


def wants_cluster_dns(pod: Pod) -> bool:
    policy = pod.spec.dns_policy
    return policy == "ClusterFirstWithHostNet" or (policy == "ClusterFirst" and not pod.spec.host_network)


def resolver(pod: Pod, settings: NodeSettings, of_node: str) -> m.DNSConfig:
    servers, searches, options = _parse_resolver("" if pod.spec.dns_policy == "None" else of_node)
    if wants_cluster_dns(pod) and settings.cluster_dns:
        domain = settings.cluster_domain
        searches = [f"{pod.metadata.namespace}.svc.{domain}", f"svc.{domain}", domain, *searches]
        servers = list(settings.cluster_dns)
        options = ["ndots:5"]
    if extra := pod.spec.dns_config:
        servers = [*servers, *extra.nameservers]
        searches = [*searches, *extra.searches]
        options += [f"{option.name}:{option.value}" if option.value else option.name for option in extra.options]
    return m.DNSConfig(
        # With no server named, a runtime would copy the node's file.
        servers=tuple(dict.fromkeys(servers or ["127.0.0.1"]))[:_MOST_SERVERS],
        searches=tuple(dict.fromkeys(searches))[:_MOST_SEARCHES],
        options=tuple({option.partition(":")[0]: option for option in options}.values()),
    )


def _parse_resolver(text: str) -> tuple[list[str], list[str], list[str]]:
    servers: list[str] = []
    searches: list[str] = []
    options: list[str] = []
    for line in text.splitlines():
        match line.partition("#")[0].split():
            case ["nameserver", server, *_]:
                servers.append(server)
            case ["search", *domains]:
                searches = [domain.removesuffix(".") for domain in domains if domain != "."]
            case ["options", *words]:
                options += words
    return servers, searches, options
