"""Has the Ingresses of our class served, and writes their addresses into their status."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from wherry.addons.addresses import ProxyAddresses, Publishing
from wherry.addons.ingress import classes
from wherry.api.types.core import Node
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
from wherry.frozen import replace
from wherry.kinds.addresses import parse_ip

if TYPE_CHECKING:
    from wherry.addons.ingress.serving import Serving
    from wherry.addons.proxy.supervisor import ProxySupervisor

_ALL: Key = ("", "")  # No Ingress has this key, so it only brings the proxy up to date.


def _point(address: str) -> IngressLoadBalancerIngress:
    return IngressLoadBalancerIngress(ip=address) if parse_ip(address) else IngressLoadBalancerIngress(hostname=address)


def _status(addresses: Sequence[str]) -> IngressStatus:
    return IngressStatus(load_balancer=IngressLoadBalancerStatus(ingress=tuple(map(_point, addresses))))


class Ingresses(Controller[Ingress]):
    """The ingress controller."""

    name = "ingress-controller"

    def __init__(self, context: Context, proxy: "ProxySupervisor | None", publishing: Publishing | None) -> None:
        """Start the controller.

        Without a `proxy`, as in a simulated cluster, it only writes the status. Without `publishing` it writes none,
        since of several machines only one may.
        """
        super().__init__(replace(context, tasks=context.tasks.scope()), Ingress, workers=1)
        self._proxy = proxy
        self._serving: Serving | None = None
        self._written: dict[Key, IngressStatus] = {}
        self._is_stale = True  # Whether an Ingress, or what one names, has changed since the proxy last heard.
        self._classes = self.lister(IngressClass)
        self._classes.on_change(self._class_changed)
        self.objects.on_change(self._ingress_changed)
        self._addresses = None
        if publishing:
            self.lister(Node)
            self._addresses = ProxyAddresses(context.informers, publishing, self._addresses_changed)
        if proxy:
            self.queue.add(_ALL)

    async def close(self) -> None:
        await self.context.tasks.stop()

    def _class_changed(self, *_: object) -> None:
        self._is_stale = True
        for ingress in self.objects:
            self.queue.add(ingress.key)

    def _ingress_changed(self, old: Ingress | None, new: Ingress | None) -> None:
        if not old or not new or (old.spec, old.metadata.annotations) != (new.spec, new.metadata.annotations):
            self._is_stale = True

    def _reference_changed(self) -> None:
        self._is_stale = True
        self.queue.add(_ALL)

    def _addresses_changed(self) -> None:
        for key in self._written:
            self.queue.add(key)

    async def _serve(self) -> None:
        if not (self._proxy and self._is_stale):
            return
        self._is_stale = False
        ours = [each for each in self.objects if classes.is_ours(each, self._classes)]
        if ours and not self._serving:
            from wherry.addons.ingress.serving import Serving

            self._serving = Serving(self.context, self._proxy, self.queue.add, self._reference_changed)
        await (self._serving.update(ours) if self._serving else self._proxy.serve(classes.NAME, {}))

    async def reconcile_absent(self, key: Key) -> None:
        self._written.pop(key, None)
        await self._serve()

    async def reconcile(self, ingress: Ingress) -> None:
        await self._serve()
        if not classes.is_ours(ingress, self._classes):
            if self._written.get(ingress.key) == ingress.status:  # It has left our class: take back what we wrote.
                await self.client.patch_from(ingress, ingress.replace(status=_status(())), "status")
            self._written.pop(ingress.key, None)
            return
        is_served = not self._serving or self._serving.report(ingress, self.events)
        if self._addresses:
            status = self._written[ingress.key] = _status(self._addresses.current() if is_served else ())
            await self.client.patch_from(ingress, ingress.replace(status=status), "status")
