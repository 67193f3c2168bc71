"""Lists the pods that a Service selects in EndpointSlices."""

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
from wherry.client.context import Context
from wherry.controllers.util import backends, slices

_MANAGER = "endpointslice-controller.k8s.io"
_Entry = list[tuple[slices.SliceKey, Endpoint]]  # One for each IP family that the pod has.


def _zone(node: Node | None) -> str | None:
    return node.metadata.labels.get("topology.kubernetes.io/zone") if node else None


def endpoint(pod: Pod, address: str, service: Service, node: Node | None) -> Endpoint:
    zone = _zone(node)
    preference = service.spec.traffic_distribution
    hints = EndpointHints(
        for_zones=(ForZone(name=zone),) if zone and preference else (),
        for_nodes=(ForNode(name=pod.spec.node_name),) if node and preference == "PreferSameNode" else (),
    )
    return Endpoint(
        addresses=(address,),
        conditions=EndpointConditions(
            ready=backends.takes_traffic(pod, service), serving=is_ready(pod), terminating=pod.is_terminating
        ),
        hostname=backends.host_name(pod, service) or None,
        target_ref=backends.reference_to(pod),
        node_name=pod.spec.node_name or None,
        zone=zone,
        hints=hints if hints != EndpointHints() else None,
    )


class EndpointSliceController(backends.EndpointsControllerBase[_Entry]):
    name = "endpointslice-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._slices = self.watches(EndpointSlice, slices.service_of).index(slices.service_of)
        self._nodes = self.lister(Node)
        self._nodes.on_change(self._node_changed)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if not (old and new) or _zone(old) != _zone(new):
            self.forget_entries()

    def entry(self, service: Service, pod: Pod) -> _Entry:
        ports = tuple(
            EndpointPort(name=port.name, protocol=port.protocol, port=number, app_protocol=port.app_protocol)
            for port, number in backends.target_ports(service, pod)
        )
        node = self._nodes.get(pod.spec.node_name)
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
        wanted: dict[slices.SliceKey, list[Endpoint]] = {}
        for entry in self.entries(service):
            for form, listed in entry:
                wanted.setdefault(form, []).append(listed)
        for family in service.spec.ip_families:
            if not any(form.address_type == family for form in wanted):
                wanted[slices.SliceKey(family, ())] = []
        labels = {**backends.inherited_labels(service), slices.MANAGED_BY: _MANAGER}
        await slices.write(self.client, service, labels, wanted, present)
