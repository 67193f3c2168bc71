"""Explains why traffic to a Service reaches no pod."""

from collections.abc import Iterator, Mapping, Sequence

from wherry.api.pods import is_active, is_ready
from wherry.api.subjects import Subject
from wherry.api.types.apps import DaemonSet, Deployment, StatefulSet
from wherry.api.types.core import Pod, Service, ServicePort
from wherry.api.types.discovery import EndpointSlice
from wherry.api.types.networking import NetworkPolicy
from wherry.explain.causes import isolation, pods
from wherry.explain.explanation import Explanation, healthy, trouble
from wherry.explain.inquiry import Inquiry, quoted
from wherry.explain.text import counted, labelled, listed, suggestion

_MANAGER = "app.kubernetes.io/managed-by"


async def service(inquiry: Inquiry, service: Service) -> Explanation:
    spec = service.spec
    if service.key == ("default", "kubernetes"):  # In a cluster that does not listen, it has no endpoints.
        return healthy(service, "it stands for the API server, which answers")
    if service.key == ("kube-system", "kube-dns") and service.metadata.labels.get(_MANAGER) == "wherry":
        return healthy(service, "it needs no endpoints, since each node answers DNS at its address")
    if spec.type == "ExternalName":
        return healthy(service, f"it is another name for {spec.external_name}")
    matching = await inquiry.list(Pod, service.key[0], labels=labelled(spec.selector)) if spec.selector else None
    found = await (_by_slices(inquiry, service) if matching is None else _by_pods(inquiry, service, matching))
    if found.healthy and spec.type == "LoadBalancer" and not service.status.load_balancer.ingress:
        events = quoted(await inquiry.warnings(service))
        remedy = "Mend what its events name" if events else "Run a load balancer controller, or use type NodePort"
        return trouble(
            service, "NoAddress", "has endpoints, but no load balancer has given it an address", remedy, events
        )
    return found


async def _by_slices(inquiry: Inquiry, service: Service) -> Explanation:
    namespace, name = service.key
    slices = await inquiry.list(EndpointSlice, namespace, labels=f"kubernetes.io/service-name={name}")
    if slices is None:
        return trouble(service, "Unreadable", "cannot be judged without its endpoints", "Ask with more rights")
    if ready := sum(each.conditions.ready is not False for part in slices for each in part.endpoints or ()):
        return healthy(service, f"it has {counted(ready, 'ready endpoint')}")
    if service.spec.selector:
        state = f"has no ready endpoints behind its selector {labelled(service.spec.selector)}"
        return trouble(service, "NoEndpoints", state, "Check that ready pods bear these labels")
    return trouble(service, "NoSelector", "has no selector, and no endpoints", "Add a selector, or an EndpointSlice")


async def _by_pods(inquiry: Inquiry, service: Service, matching: Sequence[Pod]) -> Explanation:
    if not (active := [*filter(is_active, matching)]):
        return await _unmatched(inquiry, service)
    for port in service.spec.ports:
        if stray := _undeclared_port(service, port, active):
            return stray
    ready = [pod for pod in active if is_ready(pod) or (service.spec.publish_not_ready_addresses and pod.status.pod_ip)]
    if not ready:
        state = f"has no ready endpoints: it selects {counted(len(active), 'pod')}, and none is ready"
        return trouble(
            service, "NoEndpoints", state, "Ask why of its pods", causes=await inquiry.faults(active, pods.group_key)
        )
    policies = await inquiry.list(NetworkPolicy, service.key[0], is_needed=False) or ()
    if all(blocking := [_blocking_policy(pod, policies) for pod in ready]):
        state = f"has ready pods, but NetworkPolicy {blocking[0]} lets no traffic in to them"
        return trouble(service, "NetworkPolicy", state, "Add a NetworkPolicy that allows their clients")
    return healthy(service, f"it sends traffic to {len(ready)} of the {counted(len(active), 'pod')} that it selects")


def _blocking_policy(pod: Pod, policies: Sequence[NetworkPolicy]) -> str:
    """Return the name of a NetworkPolicy that isolates the pod, if no policy allows any ingress."""
    guards = isolation.isolating(pod, policies)
    return guards[0].metadata.name if guards and not any(policy.spec.ingress for policy in guards) else ""


def _undeclared_port(service: Service, port: ServicePort, selected: Sequence[Pod]) -> Explanation | None:
    target = port.target_port
    is_named = isinstance(port.target_port, str)
    declared = [each for pod in selected for c in (*pod.spec.containers, *pod.spec.init_containers) for each in c.ports]
    is_served = any(target in (each.name, each.container_port) and each.protocol == port.protocol for each in declared)
    if is_served or not (declared or is_named):  # A program may listen without saying so.
        return None
    known = dict.fromkeys(f"{e.container_port}/{e.protocol}" + (f" ({e.name})" if e.name else "") for e in declared)
    hint = suggestion(str(target), (each.name for each in declared))
    return trouble(
        service,
        "PortMismatch",
        f"sends port {port.port}/{port.protocol} to the targetPort {target}, which none of its pods declares",
        f"Correct the targetPort or, if the program does listen there, declare the port in its container.{hint}",
        [f"Their ports: {listed(known)}." if known else "They declare no ports."],
    )


async def _unmatched(inquiry: Inquiry, service: Service) -> Explanation:
    namespace, selector = service.metadata.namespace, service.spec.selector
    state = f"has no endpoints: its selector {labelled(selector)} matches no pod in namespace {namespace}"
    workloads: list[Deployment | StatefulSet | DaemonSet] = [
        *(await inquiry.list(Deployment, namespace, is_needed=False) or ()),
        *(await inquiry.list(StatefulSet, namespace, is_needed=False) or ()),
        *(await inquiry.list(DaemonSet, namespace, is_needed=False) or ()),
    ]
    if makers := [each for each in workloads if selector.items() <= each.spec.template.metadata.labels.items()]:
        details = [f"The pods of {Subject.of(maker)} would match, but it has none." for maker in makers]
        return trouble(service, "NoEndpoints", state, "Scale that up from 0", details, await inquiry.faults(makers))
    elsewhere = await inquiry.list(Pod, labels=labelled(selector), is_needed=False) or ()
    places = sorted({pod.metadata.namespace for pod in elsewhere} - {namespace})
    details = [*_near_misses(selector, await inquiry.list(Pod, namespace) or ())]
    if places:
        details.append(f"Pods in namespace {listed(places)} match, but a Service looks only in its own.")
    return trouble(service, "SelectorMatchesNothing", state, "Correct the selector, or the pods' labels", details)


def _near_misses(selector: Mapping[str, str], namespace_pods: Sequence[Pod]) -> Iterator[str]:
    def nearness(pod: Pod) -> tuple[int, ...]:
        labels = pod.metadata.labels
        is_misspelt = any(suggestion(value, labels.values()) for value in selector.values())
        return len(selector.items() & labels.items()), is_misspelt, len(selector.keys() & labels.keys())

    samples = {pod.controlled_by or labelled(pod.metadata.labels): pod for pod in namespace_pods if is_active(pod)}
    for pod in sorted(samples.values(), key=nearness, reverse=True)[:3]:
        if any(nearness(pod)):
            yield f"Pod {pod.metadata.name} comes near, with {labelled(pod.metadata.labels)}."
