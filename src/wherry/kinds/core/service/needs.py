"""What each type of Service has a use for."""

from wherry.api.types.core import ServiceSpec


def cluster_ip(spec: ServiceSpec) -> bool:
    """Return whether a Service has a cluster IP. A headless one does, and it is `None`."""
    return spec.type != "ExternalName"


def is_headless(spec: ServiceSpec) -> bool:
    return spec.cluster_ips == ("None",)


def balancer(spec: ServiceSpec) -> bool:
    return spec.type == "LoadBalancer"


def node_ports(spec: ServiceSpec) -> bool:
    return spec.type in ("NodePort", "LoadBalancer")


def automatic_node_ports(spec: ServiceSpec) -> bool:
    return spec.type == "NodePort" or (balancer(spec) and spec.allocate_load_balancer_node_ports is not False)


def health_check(spec: ServiceSpec) -> bool:
    return balancer(spec) and spec.external_traffic_policy == "Local"


def external_policy(spec: ServiceSpec) -> bool:
    return node_ports(spec) or (spec.type == "ClusterIP" and bool(spec.external_ips))
