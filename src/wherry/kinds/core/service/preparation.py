"""A Service's defaults, and what an update keeps of, or drops from, the values that the server chose."""

from wherry.api.types.core import (
    ClientIPConfig,
    LoadBalancerIngress,
    LoadBalancerStatus,
    Service,
    ServicePort,
    ServiceSpec,
    ServiceStatus,
    SessionAffinityConfig,
)
from wherry.kinds.core.service import needs
from wherry.kinds.defaulting import changed, compose, defaults_for, each

TRAFFIC_POLICIES = ("Cluster", "Local")
_THREE_HOURS = SessionAffinityConfig(client_ip=ClientIPConfig(timeout_seconds=3 * 3600))
_BLANK = ServiceSpec()
# An update that takes the need away drops these fields too, unless it changes them.
_FIELDS_BY_NEED = (
    (needs.cluster_ip, ("cluster_ip", "cluster_ips")),
    (needs.cluster_ip, ("ip_families",)),
    (needs.cluster_ip, ("ip_family_policy",)),
    (needs.health_check, ("health_check_node_port",)),
    (needs.balancer, ("allocate_load_balancer_node_ports",)),
    (needs.balancer, ("load_balancer_class",)),
    (needs.external_policy, ("external_traffic_policy",)),
)


def _default_port(port: ServicePort) -> ServicePort:
    return changed(port, protocol=port.protocol or "TCP", target_port=port.target_port or port.port)


def _default_by_type(spec: ServiceSpec) -> ServiceSpec:
    config = spec.session_affinity_config
    if spec.session_affinity == "None":
        spec = changed(spec, session_affinity_config=None)
    elif spec.session_affinity == "ClientIP" and not (
        config and config.client_ip and config.client_ip.timeout_seconds is not None
    ):
        spec = spec.replace(session_affinity_config=_THREE_HOURS)
    if needs.external_policy(spec) and not spec.external_traffic_policy:
        spec = spec.replace(external_traffic_policy="Cluster")
    if spec.internal_traffic_policy is None and (spec.type == "ClusterIP" or needs.node_ports(spec)):
        spec = spec.replace(internal_traffic_policy="Cluster")
    if needs.balancer(spec) and spec.allocate_load_balancer_node_ports is None:
        spec = spec.replace(allocate_load_balancer_node_ports=True)
    return spec


def _default_ingress(ingress: LoadBalancerIngress) -> LoadBalancerIngress:
    return ingress.replace(ip_mode="VIP") if ingress.ip and ingress.ip_mode is None else ingress


_default_spec = compose(
    defaults_for(ServiceSpec, type="ClusterIP", session_affinity="None", ports=each(_default_port)), _default_by_type
)
_default_status = defaults_for(
    ServiceStatus, load_balancer=defaults_for(LoadBalancerStatus, ingress=each(_default_ingress))
)


def default(service: Service) -> Service:
    status = _default_status(service.status) if needs.balancer(service.spec) else service.status
    return changed(service, spec=_default_spec(service.spec), status=status)


def for_create(service: Service, *_: object) -> Service:
    return service.replace(spec=_without_idle_policy(service.spec), status=ServiceStatus())


def for_update(new: Service, old: Service, *_: object) -> Service:
    spec = _with_allocations(new.spec, old.spec)
    if spec.cluster_ip != old.spec.cluster_ip and spec.cluster_ips == old.spec.cluster_ips:
        spec = spec.replace(cluster_ips=(spec.cluster_ip,) if spec.cluster_ip else ())
    elif spec.cluster_ip == old.spec.cluster_ip and not spec.cluster_ips:  # A client from before dual stack.
        spec = changed(spec, cluster_ips=old.spec.cluster_ips)
    status = old.status if needs.balancer(spec) else changed(old.status, load_balancer=LoadBalancerStatus())
    return new.replace(spec=_without_idle_policy(_without_unneeded(spec, old.spec)), status=status)


def _without_idle_policy(spec: ServiceSpec) -> ServiceSpec:
    is_idle = not needs.cluster_ip(spec) and spec.internal_traffic_policy in TRAFFIC_POLICIES
    return spec.replace(internal_traffic_policy=None) if is_idle else spec


def _with_allocations(spec: ServiceSpec, old: ServiceSpec) -> ServiceSpec:
    """Keep the allocated IPs and ports that an update omits, so that resending a manifest changes nothing."""
    if needs.cluster_ip(spec) and needs.cluster_ip(old):
        spec = changed(
            spec, cluster_ip=spec.cluster_ip or old.cluster_ip, cluster_ips=spec.cluster_ips or old.cluster_ips
        )
    if needs.automatic_node_ports(spec) and needs.automatic_node_ports(old):
        taken = {port.node_port for port in spec.ports}
        spare = {port.name: port.node_port for port in old.ports if port.node_port not in taken}
        ports = tuple(changed(port, node_port=port.node_port or spare.get(port.name, 0)) for port in spec.ports)
        spec = changed(spec, ports=ports)
    if needs.health_check(spec) and needs.health_check(old):
        spec = changed(spec, health_check_node_port=spec.health_check_node_port or old.health_check_node_port)
    return spec


def _without_unneeded(spec: ServiceSpec, old: ServiceSpec) -> ServiceSpec:
    for need, fields in _FIELDS_BY_NEED:
        if need(old) and not need(spec) and all(getattr(spec, name) == getattr(old, name) for name in fields):
            spec = changed(spec, **{name: getattr(_BLANK, name) for name in fields})
    if needs.node_ports(old) and not needs.node_ports(spec):
        before = {0, *(port.node_port for port in old.ports)}
        if all(port.node_port in before for port in spec.ports):
            spec = changed(spec, ports=tuple(changed(port, node_port=0) for port in spec.ports))
    return spec
