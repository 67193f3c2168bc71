"""Gives each LoadBalancer Service the nodes' addresses. The service proxy carries the traffic."""

from collections.abc import Collection, Iterable
from datetime import datetime

from wherry.addons.addresses import NodeAddresses
from wherry.addons.slices import service_of
from wherry.api import conditions
from wherry.api.types.core import LoadBalancerIngress, LoadBalancerStatus, Node, Service, ServiceStatus
from wherry.api.types.discovery import EndpointSlice
from wherry.api.types.meta import Condition
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.kinds.addresses import STEERED


def is_ours(service: Service) -> bool:
    return service.spec.type == "LoadBalancer" and service.spec.load_balancer_class is None


def is_local(service: Service) -> bool:
    return service.spec.external_traffic_policy == "Local"


def nodes_with_endpoints(slices: Iterable[EndpointSlice]) -> set[str]:
    endpoints = (endpoint for part in slices for endpoint in part.endpoints or ())
    return {each.node_name for each in endpoints if each.node_name and each.conditions.ready is not False}


def marked(service: Service, balancer: LoadBalancerStatus, now: datetime, *, is_steered: bool) -> ServiceStatus:
    """Return the Service's status with these addresses, and with the condition that the nodes steer by."""
    kept = conditions.without(service.status.conditions, STEERED)
    if is_steered:
        message = "A node that has no endpoint passes its clients on to one that has."
        steered = Condition(type=STEERED, status="True", reason="SharedAddresses", message=message)
        kept = conditions.put(service.status.conditions, steered, now)
    return service.status.replace(load_balancer=balancer, conditions=kept)


def _claims(service: Service | None) -> list[tuple[int, str]]:
    return [(port.port, port.protocol) for port in service.spec.ports] if service and is_ours(service) else []


def allocate_ports(services: Iterable[Service], reserved: Collection[int]) -> dict[Key, str]:
    """Return, for each Service in turn, why it cannot have its ports, or nothing. It gets all of them or none."""
    holders = {(port, "TCP"): "the nodes themselves" for port in reserved}
    problems = {}
    for service in services:
        if taken := next((claim for claim in _claims(service) if claim in holders), None):
            problems[service.key] = (
                f"port {taken[0]}/{taken[1]} is held by {holders[taken]}, and all load balancers share the nodes' "
                "addresses. Choose another port, or use the Service's node port or an Ingress"
            )
        else:
            problems[service.key] = ""
            holders |= dict.fromkeys(_claims(service), f"the Service {'/'.join(service.key)}")
    return problems


class LoadBalancer(Controller[Service]):
    """Writes the status of LoadBalancer Services.

    The API server itself clears the status of a Service whose type changes.
    """

    name = "load-balancer-controller"

    def __init__(self, context: Context, reserved: Collection[int], address: str = "") -> None:
        """Start the controller. An IPv4 `address` stands in for those of all nodes."""
        super().__init__(context, Service, only=is_ours)
        self._address = address
        self._reserved = reserved
        self._ours = self.objects.index(lambda service: [True] if is_ours(service) else [])
        self._problems: dict[Key, str] = {}
        self._is_allocated = False
        self.objects.on_change(self._service_changed)
        self._slices = self.watches(EndpointSlice, self._concerned).index(service_of)
        self.lister(Node)
        self._addresses = context.informers.shared(NodeAddresses)
        self._addresses.on_change(self._nodes_changed)

    def _service_changed(self, old: Service | None, new: Service | None) -> None:
        if _claims(old) != _claims(new):
            self._is_allocated = False

    def _concerned(self, part: EndpointSlice) -> Iterable[Key]:
        for namespace, name in service_of(part):
            service = self.objects.get(name, namespace)
            if service and is_ours(service) and is_local(service):
                yield service.key

    def _nodes_changed(self) -> None:
        for key, problem in self._problems.items():
            if not problem:
                self.queue.add(key)

    def _allocate(self) -> None:
        if self._is_allocated:
            return
        before = self._problems

        def oldest_first(service: Service) -> tuple[object, ...]:
            # Times are in whole seconds. Within one, whoever has the port keeps it.
            is_served = before.get(service.key) == "" or service.status.load_balancer.ingress
            return service.metadata.creation_timestamp, not is_served, service.key

        self._problems = allocate_ports(sorted(self._ours[True], key=oldest_first), self._reserved)
        self._is_allocated = True
        for key, problem in self._problems.items():
            if before.get(key, problem) != problem:
                self.queue.add(key)

    async def reconcile_absent(self, key: Key) -> None:
        self._allocate()

    async def reconcile(self, service: Service) -> None:
        self._allocate()
        if not is_ours(service):
            return
        if problem := self._problems.get(service.key):
            self.events.warn(service, "SyncLoadBalancerFailed", problem)
        addresses = [] if problem else self._addresses.published(service.spec.ip_families, self._nodes_for(service))
        if addresses and self._address:
            addresses = [self._address]
        wanted = LoadBalancerStatus(ingress=tuple(LoadBalancerIngress(ip=each, ip_mode="VIP") for each in addresses))
        is_steered = bool(addresses) and is_local(service) and not self._address
        status = marked(service, wanted, self.clock.now(), is_steered=is_steered)
        await self.client.patch_from(service, service.replace(status=status), "status")

    def _nodes_for(self, service: Service) -> set[str] | None:
        return nodes_with_endpoints(self._slices[service.key]) if is_local(service) else None
