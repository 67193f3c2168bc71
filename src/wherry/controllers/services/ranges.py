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


def _holds(ranges: ServiceCIDR, address: Address) -> bool:
    return any(network and address in network for network in map(parse_cidr, ranges.spec.cidrs))


class ServiceRanges(Controller[ServiceCIDR]):
    name = "service-cidrs-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, ServiceCIDR, workers=1)
        self._addresses = self.follow(IPAddress, self._leaving)
        self.follow(ServiceCIDR, self._leaving)

    def _leaving(self, _: object) -> list[Key]:
        return [each.key for each in self.objects if each.is_terminating]

    def _is_needed(self, ranges: ServiceCIDR) -> bool:
        others = [each for each in self.objects if not each.is_terminating]
        given = (each.metadata.name for each in self._addresses if _MANAGED_BY in each.metadata.labels.items())
        inside = (address for address in map(parse_ip, given) if address and _holds(ranges, address))
        return any(not any(_holds(other, address) for other in others) for address in inside)

    async def reconcile(self, ranges: ServiceCIDR) -> Requeue | None:
        finalizers, deleted = ranges.metadata.finalizers, ranges.metadata.deletion_timestamp
        if not deleted:
            if _FINALIZER not in finalizers:
                ranges = await self.client.change(ranges, ranges.with_metadata(finalizers=(*finalizers, _FINALIZER)))
            await self._say(ranges, _READY)
        elif self._is_needed(ranges):
            await self._say(ranges, _IN_USE)
        elif self.clock.now() < deleted + _GRACE:
            return Requeue(deleted + _GRACE)
        else:
            kept = tuple(each for each in finalizers if each != _FINALIZER)
            await self.client.change(ranges, ranges.with_metadata(finalizers=kept))
        return None

    async def _say(self, ranges: ServiceCIDR, ready: Condition) -> None:
        said = conditions.find(ranges.status.conditions, ready.type)
        if not said or said.status != ready.status:
            status = ranges.status.replace(conditions=conditions.put(ranges.status.conditions, ready, self.clock.now()))
            await self.client.change(ranges, ranges.replace(status=status), "status")
