"""Finds the pods that a Service selects, for the Endpoints and EndpointSlice controllers."""

from collections.abc import Iterator, Mapping

from wherry.api import selectors
from wherry.api.pods import has_finished, is_ready, is_sidecar
from wherry.api.types.core import ObjectReference, Pod, Service, ServicePort
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller

HEADLESS = "service.kubernetes.io/headless"


def has_selector(service: Service) -> bool:
    return bool(service.spec.selector) and service.spec.type != "ExternalName"


def inherited_labels(service: Service) -> Mapping[str, str]:
    labels = {key: value for key, value in service.metadata.labels.items() if key != HEADLESS}
    return labels | ({HEADLESS: ""} if service.spec.cluster_ip == "None" else {})


def target_ports(service: Service, pod: Pod) -> Iterator[tuple[ServicePort, int]]:
    """Yield each Service port with its number on the pod. A named port that the pod lacks is left out."""
    containers = (*pod.spec.containers, *filter(is_sidecar, pod.spec.init_containers))
    named = {(port.name, port.protocol): port.container_port for each in reversed(containers) for port in each.ports}
    for port in service.spec.ports:
        target = port.target_port
        if number := target if isinstance(target, int) else named.get((target, port.protocol)):
            yield port, number


def address_in(pod: Pod, family: str) -> str | None:
    return next((each.ip for each in pod.status.pod_ips if (":" in each.ip) == (family == "IPv6")), None)


def takes_traffic(pod: Pod, service: Service) -> bool:
    return service.spec.publish_not_ready_addresses or (is_ready(pod) and not pod.is_terminating)


def host_name(pod: Pod, service: Service) -> str:
    return pod.spec.hostname if pod.spec.subdomain == service.metadata.name else ""


def reference_to(pod: Pod) -> ObjectReference:
    return ObjectReference(kind="Pod", namespace=pod.metadata.namespace, name=pod.metadata.name, uid=pod.metadata.uid)


def _selector(service: Service) -> selectors.Selector | None:
    return selectors.of_labels(service.spec.selector) if has_selector(service) else None


class EndpointsControllerBase(Controller[Service]):
    def __init__(self, context: Context) -> None:
        super().__init__(context, Service)
        self._pods = self.watches(Pod, self._selecting)

    def _selecting(self, pod: Pod) -> list[Key]:
        return [service.key for service in self.objects.selecting(_selector, pod)] if pod.status.pod_ip else []

    def estimated_size(self, key: Key) -> int:
        service = self.objects.get(key[1], key[0])
        selector = _selector(service) if service else None
        return self._pods.most_selected(key[0], selector) if selector else 0

    def backends(self, service: Service) -> list[Pod]:
        pods = self._pods.selected(service.metadata.namespace, selectors.of_labels(service.spec.selector))
        return sorted((pod for pod in pods if pod.status.pod_ip and not has_finished(pod)), key=lambda pod: pod.key)
