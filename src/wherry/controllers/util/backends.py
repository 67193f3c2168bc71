"""Finds the pods that a Service selects, for the Endpoints and EndpointSlice controllers."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from wherry.api import selectors
from wherry.api.pods import has_finished, is_ready, is_sidecar
from wherry.api.types.core import ObjectReference, Pod, Service, ServicePort
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller

HEADLESS = "service.kubernetes.io/headless"
FEW = 16  # The pods of a Service that has no more are worked out anew each time.
_WAIT_FOR_EACH_CHANGE = 128  # As long as for a walk through so many pods.
V = TypeVar("V")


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


class Entries(NamedTuple, Generic[V]):
    by_pod: Mapping[str, V]  # By name. A pod keeps its place, and a new one comes last.
    changed: set[str] | None  # The pods whose entries differ from the last time, if that is known.


@dataclass
class _Listing(Generic[V]):
    entries: dict[str, V] = field(default_factory=dict)  # By the pod's name.
    stale: set[str] = field(default_factory=set)
    last_changes: int = 0


class EndpointsControllerBase(Controller[Service], Generic[V]):
    """Keeps the entries of each large Service, so that a change to one pod is not worked out for all."""

    def __init__(self, context: Context) -> None:
        super().__init__(context, Service)
        self._listings: dict[Key, _Listing[V]] = {}
        self._pods = self.watches(Pod, self._note_pod)
        self.objects.on_change(self._service_changed)

    @abstractmethod
    def entry(self, service: Service, pod: Pod) -> V:
        """Return what is listed for one pod, which has an address."""

    def _note_pod(self, pod: Pod) -> list[Key]:
        keys = [service.key for service in self.objects.selecting(_selector, pod)] if pod.status.pod_ip else []
        for key in keys:
            if listing := self._listings.get(key):
                listing.stale.add(pod.metadata.name)
        return keys

    def _service_changed(self, old: Service | None, new: Service | None) -> None:
        if old and not (new and (new.spec, new.metadata.annotations) == (old.spec, old.metadata.annotations)):
            self._listings.pop(old.key, None)

    def forget_entries(self) -> None:
        self._listings.clear()

    def estimated_size(self, key: Key) -> int:
        if listing := self._listings.get(key):  # To wait pays only while changes come thick and fast.
            changes = len(listing.stale) and len(listing.stale) + listing.last_changes
            return min(len(listing.entries), changes * _WAIT_FOR_EACH_CHANGE)
        service = self.objects.get(key[1], key[0])
        selector = _selector(service) if service else None
        return self._pods.most_selected(key[0], selector) if selector else 0

    def entries(self, service: Service) -> Entries[V]:
        """Return the entry of each pod that a Service selects.

        The Service must be the informer's present one, so nothing may be awaited before this call.
        """
        namespace, selector = service.metadata.namespace, selectors.of_labels(service.spec.selector)
        known = self._listings.pop(service.key, None)
        listing = known or _Listing(stale={pod.metadata.name for pod in self._pods.selected(namespace, selector)})
        changed = set()
        for name in sorted(listing.stale):
            pod, before = self._pods.get(name, namespace), listing.entries.get(name)
            if pod and pod.status.pod_ip and not has_finished(pod) and selector.matches(pod.metadata.labels):
                listing.entries[name] = self.entry(service, pod)
            else:
                listing.entries.pop(name, None)
            if listing.entries.get(name) != before:
                changed.add(name)
        listing.last_changes = len(listing.stale) or listing.last_changes
        listing.stale = set()
        if len(listing.entries) > FEW:
            self._listings[service.key] = listing
        return Entries(listing.entries, changed if known else None)
