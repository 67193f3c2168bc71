"""Holds the client of a published port to NetworkPolicies. The firewall cannot, as it sees only wherry's address."""

from wherry.api.pods import has_finished
from wherry.api.types.core import Pod
from wherry.api.types.networking import NetworkPolicy
from wherry.client.context import Informers
from wherry.kinds.addresses import parse_ip
from wherry.network.policy.model import PolicyInputs
from wherry.wire.forwarding import Target


def _own_address(pod: Pod) -> list[str]:
    return [] if pod.spec.host_network or has_finished(pod) else [pod.status.pod_ip]


def admit(informers: Informers, client: str, protocol: str, target: Target) -> bool:
    """Tell whether policies let a client of the host reach a target. One on loopback has no address to go by."""
    policies = informers[NetworkPolicy]
    source = parse_ip(client)
    if not policies or not source or source.is_loopback:
        return True
    address, port = target
    without_pods = PolicyInputs(source.version, {}, lambda _: {})  # No selector matches such a client.
    for pod in informers[Pod].index(_own_address)[address]:
        isolation = without_pods.isolation(pod, "Ingress", policies.in_namespace(pod.metadata.namespace))
        if isolation is not None and not any(rule.allows(source, protocol.lower(), port) for rule in isolation):
            return False
    return True
