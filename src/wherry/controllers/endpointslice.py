"""Lists the pods that a Service selects in EndpointSlices."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from wherry.api.pods import is_ready
from wherry.api.types.core import Node, Pod, Service
from wherry.api.types.discovery import (
    Endpoint,
    EndpointConditions,
    EndpointHints,
    EndpointPort,
    EndpointSlice,
    ForNode,
    ForZone,
)
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.controllers.util import backends, slices
from wherry.kinds.core.service.validation import TOPOLOGY_HINTS, TOPOLOGY_MODE

_MANAGER = "endpointslice-controller.k8s.io"
_Entry = list[tuple[slices.SliceKey, Endpoint]]  # One for each IP family that the pod has.


def _zone(node: Node | None) -> str | None:
    return node.metadata.labels.get("topology.kubernetes.io/zone") if node else None


def _asks_for_topology_mode(service: Service) -> bool:
    annotations = service.metadata.annotations
    return annotations.get(TOPOLOGY_HINTS, annotations.get(TOPOLOGY_MODE)) in ("Auto", "auto")


def endpoint(pod: Pod, address: str, service: Service, node: Node | None) -> Endpoint:
    zone = _zone(node)
    takes_traffic = backends.takes_traffic(pod, service)
    has_hints = takes_traffic and not _asks_for_topology_mode(service)
    preference = service.spec.traffic_distribution if has_hints else None
    hints = EndpointHints(
        for_zones=(ForZone(name=zone),) if zone and preference else (),
        for_nodes=(ForNode(name=pod.spec.node_name),) if node and preference == "PreferSameNode" else (),
    )
    return Endpoint(
        addresses=(address,),
        conditions=EndpointConditions(ready=takes_traffic, serving=is_ready(pod), terminating=pod.is_terminating),
        hostname=backends.host_name(pod, service) or None,
        target_ref=backends.reference_to(pod),
        node_name=pod.spec.node_name or None,
        zone=zone,
        hints=hints if hints != EndpointHints() else None,
    )


def _pod_of(listed: Endpoint) -> str:
    return listed.target_ref.name if listed.target_ref else ""


class _Written(NamedTuple):
    """A slice as this controller left it."""

    version: str
    form: slices.SliceKey
    pods: frozenset[str]

    @classmethod
    def of(cls, each: EndpointSlice) -> "_Written":
        pods = frozenset(map(_pod_of, each.endpoints))
        return cls(each.metadata.resource_version, slices.SliceKey(each.address_type, tuple(each.ports)), pods)


def _unaffected(
    written: Mapping[str, _Written], changed: set[str], entries: Mapping[str, _Entry]
) -> dict[str, _Written]:
    """Return the slices that list none of the changed pods, and whose room is not needed for them."""
    wanted_room = Counter(form for name in changed for form, _ in entries.get(name, ()))
    found = {}
    for name, each in written.items():
        room = slices.SLICE_SIZE - len(each.pods)
        if room > 0 and wanted_room[each.form] > 0:
            wanted_room[each.form] -= room
        elif each.pods and each.pods.isdisjoint(changed):
            found[name] = each
    return found


class EndpointSliceController(backends.EndpointsControllerBase[_Entry]):
    name = "endpointslice-controller"
    event_source = "endpoint-slice-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._slices = self.watches(EndpointSlice, slices.service_of).index(slices.service_of)
        self._written: dict[Key, tuple[str, dict[str, _Written]]] = {}  # With the version of the Service.
        self._lacking_nodes: dict[Key, None] = {}  # The Services with a pod whose Node does not exist.
        self._nodes = self.lister(Node)
        self._nodes.on_change(self._node_changed)
        self.objects.on_change(self._warn_of_topology_mode)

    def _warn_of_topology_mode(self, _: Service | None, service: Service | None) -> None:
        if service and _asks_for_topology_mode(service):
            message = "wherry gives no hints for the topology mode Auto. Remove it, and set spec.trafficDistribution"
            self.events.warn(service, "TopologyAwareHintsDisabled", message)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if not (old and new) or _zone(old) != _zone(new):
            self.forget_entries()
        if not old:
            for key in self._lacking_nodes:
                self.queue.add(key)
            self._lacking_nodes.clear()

    def entry(self, service: Service, pod: Pod) -> _Entry:
        ports = tuple(
            EndpointPort(name=port.name, protocol=port.protocol, port=number, app_protocol=port.app_protocol)
            for port, number in backends.target_ports(service, pod)
        )
        node = self._nodes.get(pod.spec.node_name)
        if not node and not service.spec.publish_not_ready_addresses:
            self._lacking_nodes[service.key] = None
            return []
        return [
            (slices.SliceKey(family, ports), endpoint(pod, address, service, node))
            for family in service.spec.ip_families
            if (address := backends.address_in(pod, family))
        ]

    async def reconcile(self, service: Service) -> None:
        present = [
            each for each in self._slices[service.key] if each.metadata.labels.get(slices.MANAGED_BY) == _MANAGER
        ]
        if service.is_terminating or not backends.has_selector(service):  # The garbage collector has the last word.
            return
        entries, changed = self.entries(service)
        version, written = self._written.pop(service.key, ("", {}))
        versions = {each.metadata.name: each.metadata.resource_version for each in present}
        is_as_left = versions == {name: each.version for name, each in written.items()}
        kept: dict[str, _Written] = {}
        pods: Iterable[str] = entries
        if changed is not None and is_as_left and version == service.metadata.resource_version:
            kept = _unaffected(written, changed, entries)
            pods = changed.union(*(each.pods for name, each in written.items() if name not in kept))

        wanted: dict[slices.SliceKey, list[Endpoint]] = {}
        for name in sorted(pods):
            for form, listed in entries.get(name, ()):
                wanted.setdefault(form, []).append(listed)
        if len(service.spec.ip_families) > 1:  # A pod's other address may be in a slice that is kept.
            for each in kept.values():
                if not each.pods.isdisjoint(pods) and each.form in wanted:
                    wanted[each.form] = [one for one in wanted[each.form] if _pod_of(one) not in each.pods]
            wanted = {form: endpoints for form, endpoints in wanted.items() if endpoints}
        for family in service.spec.ip_families:
            if not any(form.address_type == family for form in (*wanted, *(each.form for each in kept.values()))):
                wanted[slices.SliceKey(family, ())] = []
        labels = {**backends.inherited_labels(service), slices.MANAGED_BY: _MANAGER}
        others = [each for each in present if each.metadata.name not in kept]
        left = await slices.write(self.client, service, labels, wanted, others)
        if len(entries) > backends.FEW:
            written = kept | {each.metadata.name: _Written.of(each) for each in left}
            self._written[service.key] = service.metadata.resource_version, written

    async def reconcile_absent(self, key: Key) -> None:
        self._lacking_nodes.pop(key, None)
        self._written.pop(key, None)
