"""The rules and the warnings for a Service."""

from collections.abc import Iterator, Sequence

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.level import ApiLevel
from wherry.api.types.core import Service, ServiceSpec
from wherry.kinds import addresses, metadata
from wherry.kinds.core.endpoints import named_ports
from wherry.kinds.core.service import families, needs
from wherry.kinds.core.service.preparation import TRAFFIC_POLICIES
from wherry.kinds.rules import Causes, between, one_of, optional_text, repeats, required_text, text

_SPEC = FieldPath("spec")
_ANNOTATIONS = FieldPath("metadata.annotations")
_INGRESS = FieldPath("status.loadBalancer.ingress")
TOPOLOGY_HINTS = "service.kubernetes.io/topology-aware-hints"
TOPOLOGY_MODE = "service.kubernetes.io/topology-mode"
_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"
_ONLY_BALANCERS = "may only be used when type is LoadBalancer"


def validate(service: Service) -> Causes:
    spec, annotations = service.spec, service.metadata.annotations
    yield from metadata.strict_finalizers(service)
    if (
        TOPOLOGY_HINTS in annotations
        and annotations.get(TOPOLOGY_MODE, annotations[TOPOLOGY_HINTS]) != annotations[TOPOLOGY_HINTS]
    ):
        yield _ANNOTATIONS[TOPOLOGY_MODE].invalid(
            f"must agree with {TOPOLOGY_HINTS}: keep only this one", annotations[TOPOLOGY_MODE]
        )
    yield from one_of(spec.type, ("ClusterIP", "ExternalName", "LoadBalancer", "NodePort"), _SPEC / "type")
    yield from families.consistency(spec) if needs.cluster_ip(spec) else _external_name(spec)
    if needs.node_ports(spec) and needs.is_headless(spec):
        yield families.CLUSTER_IPS[0].invalid(f"a {spec.type} Service cannot be headless", "None")
    yield from _ports(spec, _SPEC / "ports")
    yield from metadata.labels(spec.selector, _SPEC / "selector")
    for index, ip in enumerate(spec.external_ips):
        yield from addresses.legacy(ip, addresses.routable_ip, (_SPEC / "externalIPs")[index])
    yield from _traffic(spec)
    yield from _balancer(service)


def _external_name(spec: ServiceSpec) -> Causes:
    for at, is_set in (
        (families.CLUSTER_IPS, spec.cluster_ips),
        (families.IP_FAMILIES, spec.ip_families),
        (families.POLICY, spec.ip_family_policy is not None),
    ):
        if is_set:
            yield at.forbidden("may not be set for ExternalName services")
    yield from required_text(spec.external_name.removesuffix("."), names.dns_subdomain, _SPEC / "externalName")


def _ports(spec: ServiceSpec, at: FieldPath) -> Causes:
    if not spec.ports and needs.cluster_ip(spec) and not needs.is_headless(spec):
        yield at.required("list a port, or set clusterIP to None")
    yield from named_ports(spec.ports, at)
    for index, port in enumerate(spec.ports):
        yield from addresses.port_number_or_name(port.target_port, at[index] / "targetPort")
        if port.node_port and spec.type == "ClusterIP":
            yield (at[index] / "nodePort").forbidden("may not be used when type is ClusterIP: use NodePort")
    for index, name in repeats(port.name for port in spec.ports):
        if name:
            yield (at[index] / "name").duplicate(name)
    for index, pair in repeats((port.port, port.protocol) for port in spec.ports):
        yield at[index].duplicate(pair)
    for index, _ in repeats((port.node_port, port.protocol) for port in spec.ports):
        if number := spec.ports[index].node_port:
            yield (at[index] / "nodePort").duplicate(number)


def _traffic(spec: ServiceSpec) -> Causes:
    yield from one_of(spec.session_affinity, ("ClientIP", "None"), _SPEC / "sessionAffinity")
    if spec.session_affinity == "ClientIP" and (config := spec.session_affinity_config) and config.client_ip:
        at = _SPEC / "sessionAffinityConfig.clientIP.timeoutSeconds"
        yield from between(config.client_ip.timeout_seconds, 1, 86400, at)
    policy, at = spec.external_traffic_policy, _SPEC / "externalTrafficPolicy"
    if needs.external_policy(spec):
        yield from one_of(policy, TRAFFIC_POLICIES, at)
    elif policy:
        yield at.invalid("may only be set for a Service with node ports or external IPs", policy)
    port, at = spec.health_check_node_port, _SPEC / "healthCheckNodePort"
    if needs.health_check(spec) and not port:
        yield at.required()
    elif needs.health_check(spec):
        yield from addresses.port_number(port, at)
    elif port:
        yield at.invalid(f"{_ONLY_BALANCERS} and externalTrafficPolicy is Local", port)
    yield from one_of(spec.internal_traffic_policy, TRAFFIC_POLICIES, _SPEC / "internalTrafficPolicy")
    distributions = ("PreferClose", "PreferSameZone", "PreferSameNode")
    yield from one_of(spec.traffic_distribution, distributions, _SPEC / "trafficDistribution")


def _balancer(service: Service) -> Causes:
    spec, annotated = service.spec, service.metadata.annotations.get(_SOURCE_RANGES)
    ranges_at = _SPEC / "LoadBalancerSourceRanges"  # Kubernetes spells the path with a capital.
    for index, cidr in enumerate(spec.load_balancer_source_ranges):
        yield from addresses.legacy(cidr.strip(), addresses.cidr, ranges_at[index])
    if not spec.load_balancer_source_ranges and annotated is not None:
        ranges_at = _ANNOTATIONS[_SOURCE_RANGES]
        for cidr in annotated.split(",") if annotated.strip() else ():
            yield from addresses.legacy(cidr.strip(), addresses.cidr, ranges_at)
    if needs.balancer(spec):
        if spec.load_balancer_class is not None:
            yield from text(spec.load_balancer_class, names.qualified_name, _SPEC / "loadBalancerClass")
        return
    for at, is_set in (
        (ranges_at, spec.load_balancer_source_ranges or annotated is not None),
        (_SPEC / "allocateLoadBalancerNodePorts", spec.allocate_load_balancer_node_ports is not None),
        (_SPEC / "loadBalancerClass", spec.load_balancer_class is not None),
    ):
        if is_set:
            yield at.forbidden(_ONLY_BALANCERS)


def validate_update(new: Service, old: Service) -> Causes:
    spec, before = new.spec, old.spec
    if needs.cluster_ip(spec) and needs.cluster_ip(before):
        yield from _kept(spec.cluster_ips, before.cluster_ips, families.CLUSTER_IPS)
        if not needs.is_headless(spec) and not needs.is_headless(before):
            yield from _kept(spec.ip_families, before.ip_families, families.IP_FAMILIES)
    if needs.balancer(spec) and needs.balancer(before) and spec.load_balancer_class != before.load_balancer_class:
        yield (_SPEC / "loadBalancerClass").invalid("may not change once set", spec.load_balancer_class)
    is_moved = spec.health_check_node_port != before.health_check_node_port
    if is_moved and needs.health_check(spec) and needs.health_check(before):
        yield (_SPEC / "healthCheckNodePort").forbidden("field is immutable")


def _kept(values: Sequence[str], before: Sequence[str], at: FieldPath) -> Causes:
    """Check that the values of a dual-stack list stay the same. A second one may be added or removed."""
    for index, (value, old) in enumerate(zip(values, before, strict=False)):
        if value != old:
            yield at[index].invalid("may not change once set", value)


def validate_status(service: Service, _: Service) -> Causes:
    ingresses = service.status.load_balancer.ingress
    if ingresses and not needs.balancer(service.spec):
        yield _INGRESS.forbidden(_ONLY_BALANCERS)
        return
    for index, ingress in enumerate(ingresses):
        at = _INGRESS[index]
        if ingress.ip:
            yield from addresses.legacy(ingress.ip, addresses.ip, at / "ip")
        yield from optional_text(ingress.hostname, addresses.host_name, at / "hostname")
        if ingress.ip and ingress.ip_mode is None:
            yield (at / "ipMode").required("must be set when ip is")
        elif ingress.ip:
            yield from one_of(ingress.ip_mode, ("Proxy", "VIP"), at / "ipMode")
        elif ingress.ip_mode is not None:
            yield (at / "ipMode").forbidden("may only be set when ip is")


def warn(level: ApiLevel, service: Service, _: Service | None) -> Iterator[str]:
    spec = service.spec
    if TOPOLOGY_HINTS in service.metadata.annotations:
        yield f"annotation {TOPOLOGY_HINTS} is deprecated: use {TOPOLOGY_MODE}"
    for field, ips in (("clusterIPs", spec.cluster_ips), ("externalIPs", spec.external_ips)):
        for index, ip in enumerate(ips):
            yield from addresses.ip_warnings(ip, (_SPEC / field)[index])
    yield from addresses.ip_warnings(spec.load_balancer_ip, _SPEC / "loadBalancerIP")
    for index, cidr in enumerate(spec.load_balancer_source_ranges):
        yield from addresses.cidr_warnings(cidr, (_SPEC / "loadBalancerSourceRanges")[index])
    is_headless = needs.is_headless(spec)
    for field, is_idle, when in (
        ("loadBalancerIP", is_headless and spec.load_balancer_ip, "for headless services"),
        ("externalIPs", is_headless and spec.external_ips, "for headless services"),
        ("sessionAffinity", is_headless and spec.session_affinity != "None", "for headless services"),
        ("externalIPs", not needs.cluster_ip(spec) and spec.external_ips, "when spec.type is ExternalName"),
        ("externalName", needs.cluster_ip(spec) and spec.external_name, "unless spec.type is ExternalName"),
    ):
        if is_idle:
            yield f"spec.{field} is ignored {when}"
    if level.minor >= 35 and spec.traffic_distribution == "PreferClose":
        yield 'spec.trafficDistribution: "PreferClose" is deprecated; use "PreferSameZone"'
    if level.minor >= 36 and spec.external_ips and needs.cluster_ip(spec) and not is_headless:
        yield "spec.externalIPs is deprecated, and some clusters do not serve it: use a LoadBalancer Service"


def warn_status(service: Service, _: Service) -> Iterator[str]:
    for index, ingress in enumerate(service.status.load_balancer.ingress):
        yield from addresses.ip_warnings(ingress.ip, _INGRESS[index])
