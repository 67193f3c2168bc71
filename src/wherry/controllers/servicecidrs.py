"""Marks a ServiceCIDR as ready, and holds one that is deleted until no address needs it."""

from datetime import timedelta

from wherry.api import conditions
from wherry.api.types.meta import Condition
from wherry.api.types.networking import IPAddress, ServiceCIDR
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.queue import Requeue
from wherry.kinds.addresses import Address, parse_cidr, parse_ip

_FINALIZER = "networking.k8s.io/service-cidr-finalizer"
_MANAGED_BY = ("ipaddress.kubernetes.io/managed-by", "ipallocator.k8s.io")
_GRACE = timedelta(seconds=10)  # For a server that has yet to hear of the deletion, and may still give an address out.
_READY = Condition(type="Ready", status="True", message="Services can get addresses from this range")
_IN_USE = Condition(type="Ready", status="False", reason="Terminating", message="Services still have addresses in it")


def _holds(cidr: ServiceCIDR, address: Address) -> bool:
    return any(network and address in network for network in map(parse_cidr, cidr.spec.cidrs))


class ServiceCIDRController(Controller[ServiceCIDR]):
    name = "service-cidrs-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, ServiceCIDR, workers=1)
        self._addresses = self.watches(IPAddress, self._leaving)
        self.watches(ServiceCIDR, self._leaving)

    def _leaving(self, _: object) -> list[Key]:
        return [each.key for each in self.objects if each.is_terminating]

    def _is_needed(self, cidr: ServiceCIDR) -> bool:
        others = [each for each in self.objects if not each.is_terminating]
        given = (each.metadata.name for each in self._addresses if _MANAGED_BY in each.metadata.labels.items())
        inside = (address for address in map(parse_ip, given) if address and _holds(cidr, address))
        return any(not any(_holds(other, address) for other in others) for address in inside)

    async def reconcile(self, cidr: ServiceCIDR) -> Requeue | None:
        finalizers, deleted = cidr.metadata.finalizers, cidr.metadata.deletion_timestamp
        if not deleted:
            if _FINALIZER not in finalizers:
                cidr = await self.client.patch_from(cidr, cidr.with_metadata(finalizers=(*finalizers, _FINALIZER)))
            await self._set_ready(cidr, _READY)
        elif self._is_needed(cidr):
            await self._set_ready(cidr, _IN_USE)
        elif self.clock.now() < deleted + _GRACE:
            return Requeue(deleted + _GRACE)
        else:
            kept = tuple(each for each in finalizers if each != _FINALIZER)
            await self.client.patch_from(cidr, cidr.with_metadata(finalizers=kept))
        return None

    async def _set_ready(self, cidr: ServiceCIDR, ready: Condition) -> None:
        current = conditions.find(cidr.status.conditions, ready.type)
        if not current or current.status != ready.status:
            status = cidr.status.replace(conditions=conditions.put(cidr.status.conditions, ready, self.clock.now()))
            await self.client.patch_from(cidr, cidr.replace(status=status), "status")
