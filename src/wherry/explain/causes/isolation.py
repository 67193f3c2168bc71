"""Explains why NetworkPolicies keep the Ingress controller from a Service's pods."""

from collections.abc import Sequence

from wherry.api import selectors
from wherry.api.pods import is_ready
from wherry.api.types.core import Pod, Service, ServicePort
from wherry.api.types.networking import (
    IPBlock,
    NetworkPolicy,
    NetworkPolicyIngressRule,
    NetworkPolicyPort,
)
from wherry.api.types.objects import Key
from wherry.explain.explanation import Explanation, trouble
from wherry.explain.inquiry import Inquiry
from wherry.explain.text import counted, labelled
from wherry.kinds.addresses import Address, family, parse_cidr, parse_ip


def isolating(pod: Pod, policies: Sequence[NetworkPolicy]) -> list[NetworkPolicy]:
    """Return the policies that decide who may connect to the pod."""
    return [
        policy
        for policy in policies
        if "Ingress" in policy.spec.policy_types and selectors.of(policy.spec.pod_selector).matches(pod.metadata.labels)
    ]


async def closed_to_proxy(inquiry: Inquiry, sources: str, key: Key, wanted: int | str) -> Explanation | None:
    """Explain a Service's port that is closed to a proxy. `sources` lists its addresses, as its class tells them."""
    namespace, name = key
    policies = await inquiry.list(NetworkPolicy, namespace, is_needed=False)
    service = await inquiry.find(Service, name, namespace)
    families = service.spec.ip_families[:1] if service else ()
    source = next((each for each in map(parse_ip, sources.split(",")) if each and family(each) in families), None)
    if not (policies and source and service and service.spec.selector):
        return None
    port = next((each for each in service.spec.ports if wanted in (each.name, each.port)), None)
    pods = await inquiry.list(Pod, namespace, labels=labelled(service.spec.selector)) or ()
    ready = [pod for pod in pods if is_ready(pod) and not pod.spec.host_network]
    closed = [pod for pod in ready if port and not _admits(pod, policies, source, port)]
    if not closed:
        return None
    name = isolating(closed[0], policies)[0].metadata.name
    state = f"has {counted(len(closed), 'ready pod')} that NetworkPolicy {name} closes to the Ingress controller"
    return trouble(service, "NetworkPolicy", state, f"Allow ingress from the ipBlock {source}/{source.max_prefixlen}")


def _admits(pod: Pod, policies: Sequence[NetworkPolicy], source: Address, port: ServicePort) -> bool:
    binding = isolating(pod, policies)
    number = _number(pod, port.target_port or port.port)
    return not binding or any(_allows(rule, pod, source, number) for each in binding for rule in each.spec.ingress)


def _allows(rule: NetworkPolicyIngressRule, pod: Pod, source: Address, number: int) -> bool:
    is_from = not rule.from_ or any(peer.ip_block and _covers(peer.ip_block, source) for peer in rule.from_)
    return is_from and (not rule.ports or any(_spans(port, pod, number) for port in rule.ports))


def _covers(block: IPBlock, address: Address) -> bool:
    whole, *holes = (address in (parse_cidr(text) or ()) for text in (block.cidr, *block.except_))
    return whole and not any(holes)


def _spans(port: NetworkPolicyPort, pod: Pod, number: int) -> bool:
    if (port.protocol or "TCP") != "TCP":
        return False
    if port.port is None:
        return True
    first = _number(pod, port.port)
    return first <= number <= (port.end_port or first)


def _number(pod: Pod, port: int | str) -> int:
    """Return 0 for a name that the pod does not declare."""
    if isinstance(port, int):
        return port
    containers = (*pod.spec.containers, *pod.spec.init_containers)
    return next((each.container_port for container in containers for each in container.ports if each.name == port), 0)
