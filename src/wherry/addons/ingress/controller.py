"""Has the Ingresses of our class served, and writes their addresses into their status."""

from collections.abc import Callable, Sequence
from ipaddress import ip_address

from wherry.addons.addresses import NodeAddresses
from wherry.addons.ingress import classes, routes
from wherry.addons.ingress.listeners import Listeners
from wherry.api.types.core import Node, Service
from wherry.api.types.discovery import EndpointSlice
from wherry.api.types.networking import (
    Ingress,
    IngressClass,
    IngressLoadBalancerIngress,
    IngressLoadBalancerStatus,
    IngressStatus,
)
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue
from wherry.frozen import replace


def _services(ingress: Ingress) -> list[Key]:
    return [(ingress.metadata.namespace, each.service.name) for each in routes.backends(ingress) if each.service]


def _point(address: str) -> IngressLoadBalancerIngress:
    try:
        return IngressLoadBalancerIngress(ip=str(ip_address(address)))
    except ValueError:
        return IngressLoadBalancerIngress(hostname=address)


def _status(addresses: Sequence[str]) -> IngressStatus:
    return IngressStatus(load_balancer=IngressLoadBalancerStatus(ingress=tuple(map(_point, addresses))))


class Ingresses(Controller[Ingress]):
    """The ingress controller. Without `listeners`, as in a simulated cluster, it only writes the status."""

    name = "ingress-controller"

    def __init__(
        self,
        context: Context,
        listeners: Listeners | None,
        addresses: Callable[[], Sequence[str]] | None = None,
        *,
        writes_status: bool = True,
        node_label: str = "",
        source: Callable[[str], str] = lambda _: "",
    ) -> None:
        """Start the controller. `addresses` is asked again when an Ingress changes, or a node's address or readiness.

        Without it, the status lists the ready nodes or, with `node_label`, those that bear it. `source` gives the
        address from which to connect to an endpoint.
        """
        super().__init__(replace(context, tasks=context.tasks.scope()), Ingress, workers=1)
        self._writes_status = writes_status  # Of several servers, only one may.
        self._written: dict[Key, IngressStatus] = {}
        self._is_stale = True  # Whether an Ingress has changed since `Serving` last heard of them.
        self._classes = self.lister(IngressClass)
        self._classes.on_change(self._class_changed)
        self.objects.on_change(self._ingress_changed)
        self._nodes = self.lister(Node)
        self._node_label = node_label
        self._node_addresses = context.informers.shared(NodeAddresses)
        self._node_addresses.on_change(self._nodes_changed)
        self._nodes.on_change(self._node_changed)
        self._addresses = addresses or self._of_nodes
        self._serving = None
        if listeners:
            from wherry.addons.ingress.serving import Serving

            users = self.objects.index(_services)
            self.watches(Service, lambda service: [each.key for each in users[service.key]])
            self.lister(EndpointSlice)
            self._serving = Serving(self.context, self.events, listeners, self.queue.add, source)

    async def close(self) -> None:
        await self.context.tasks.stop()
        if self._serving:
            await self._serving.close()

    def _class_changed(self, *_: object) -> None:
        self._is_stale = True
        for ingress in self.objects:
            self.queue.add(ingress.key)

    def _ingress_changed(self, old: Ingress | None, new: Ingress | None) -> None:
        if not old or not new or (old.spec, old.metadata.annotations) != (new.spec, new.metadata.annotations):
            self._is_stale = True

    def _of_nodes(self) -> list[str]:
        among = None
        if self._node_label:
            among = [node.metadata.name for node in self._nodes if self._node_label in node.metadata.labels]
        return self._node_addresses.published(["IPv4"], among) or self._node_addresses.published(["IPv6"], among)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and new and old.metadata.labels.get(self._node_label) != new.metadata.labels.get(self._node_label):
            self._nodes_changed()

    def _nodes_changed(self) -> None:
        for key in self._written:
            self.queue.add(key)

    async def _serve(self) -> None:
        if not self._serving:
            return
        if self._is_stale:
            self._is_stale = False
            try:
                await self._serving.update([each for each in self.objects if classes.is_ours(each, self._classes)])
            except OSError:  # Loading a certificate takes a temporary file.
                self._is_stale = True
                raise
        await self._serving.sync_listeners()

    async def reconcile_absent(self, key: Key) -> None:
        self._written.pop(key, None)
        await self._serve()

    async def reconcile(self, ingress: Ingress) -> Requeue | None:
        await self._serve()
        if not classes.is_ours(ingress, self._classes):
            if self._written.get(ingress.key) == ingress.status:  # It has left our class: take back what we wrote.
                await self.client.patch_from(ingress, ingress.replace(status=_status(())), "status")
            self._written.pop(ingress.key, None)
            return None
        is_served = not self._serving or await self._serving.report(ingress)
        if self._writes_status:
            status = self._written[ingress.key] = _status(self._addresses() if is_served else ())
            await self.client.patch_from(ingress, ingress.replace(status=status), "status")
        return Requeue.at_first(self._serving.retry_at) if self._serving else None
