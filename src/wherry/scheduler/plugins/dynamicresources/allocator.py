"""Allocates devices to ResourceClaims on one node, by a backtracking search."""

from collections.abc import Callable, Iterator, Sequence

from wherry.api.ids import IdGenerator
from wherry.api.types import resource
from wherry.api.types.resource import DeviceClass, DeviceSubRequest, ExactDeviceRequest, ResourceClaim
from wherry.frozen import Frozen
from wherry.placement.devices import DeviceId
from wherry.placement.taints import untolerated
from wherry.scheduler.framework import Unschedulable
from wherry.scheduler.plugins.dynamicresources import capacity
from wherry.scheduler.plugins.dynamicresources.pools import SliceDevice

Result = resource.DeviceRequestAllocationResult
_MOST_STEPS = 20_000  # Constraints can make the search exponential.
_MOST_RESULTS = 32  # As many as an allocation can record.


class AllocatedDevice(Frozen):
    claim: ResourceClaim
    request: str  # As in `gpu`, or `gpu/large` for one of several alternatives.
    device_class: DeviceClass
    offer: SliceDevice
    is_for_admin: bool
    tolerations: tuple[resource.DeviceToleration, ...]
    consumed: capacity.Amounts

    @property
    def is_share(self) -> bool:
        return bool(self.offer.device.allow_multiple_allocations)


class Allocator:
    def __init__(
        self,
        offers: Sequence[SliceDevice],
        uses_of: Callable[[DeviceId], Sequence[Result]],
        class_of: Callable[[str], DeviceClass | None],
    ) -> None:
        """`uses_of` gives the allocations that a device already has, but for those with admin access."""
        self._offers = offers
        self._uses_of = uses_of
        self._class_of = class_of
        self._steps = 0

    def allocate(self, claims: Sequence[ResourceClaim]) -> list[AllocatedDevice] | None:
        requests = [(claim, request) for claim in claims for request in claim.spec.devices.requests]
        return next(self._satisfy(requests, []), None)

    def _satisfy(
        self, requests: Sequence[tuple[ResourceClaim, resource.DeviceRequest]], picks: list[AllocatedDevice]
    ) -> Iterator[list[AllocatedDevice]]:
        if not requests:
            yield picks
            return
        claim, request = requests[0]
        alternatives: list[tuple[str, ExactDeviceRequest | DeviceSubRequest]] = [
            (f"{request.name}/{each.name}", each) for each in request.first_available
        ]
        for name, wanted in [(request.name, request.exactly)] if request.exactly else alternatives:
            device_class = self._class_of(wanted.device_class_name)
            if not device_class:
                raise Unschedulable(f"request {name}: device class {wanted.device_class_name} does not exist")
            is_for_admin = isinstance(wanted, ExactDeviceRequest) and bool(wanted.admin_access)
            selectors = (*device_class.spec.selectors, *wanted.selectors)
            requested = wanted.capacity.requests if wanted.capacity else {}
            candidates = [
                AllocatedDevice(claim, name, device_class, offer, is_for_admin, wanted.tolerations, consumed)
                for offer in self._offers
                if offer.is_selected(selectors) and (consumed := capacity.consumed(offer.device, requested)) is not None
            ]
            count = max(len(candidates), 1) if wanted.allocation_mode == "All" else wanted.count
            for extended in self._choose(candidates, count, picks):
                yield from self._satisfy(requests[1:], extended)

    def _choose(
        self, candidates: list[AllocatedDevice], count: int, picks: list[AllocatedDevice]
    ) -> Iterator[list[AllocatedDevice]]:
        if not count:
            yield picks
        for index in range(len(candidates) - count + 1) if count else ():
            self._steps += 1
            if self._steps > _MOST_STEPS:
                return
            if self._may_join(candidates[index], picks):
                yield from self._choose(candidates[index + 1 :], count - 1, [*picks, candidates[index]])

    def _may_join(self, pick: AllocatedDevice, picks: list[AllocatedDevice]) -> bool:
        siblings = [other for other in picks if other.claim is pick.claim]
        if len(siblings) == _MOST_RESULTS or untolerated(pick.offer.device.taints, pick.tolerations):
            return False
        if not _meets_constraints(pick, siblings):
            return False
        if pick.is_for_admin:
            return pick.is_share or all(other.offer is not pick.offer for other in siblings)
        taken = [other for other in picks if not other.is_for_admin]
        uses = self._uses_of(pick.offer.id)
        shares = [use.consumed_capacity for use in uses] + [each.consumed for each in taken if each.offer is pick.offer]
        if not shares:
            return self._counters_suffice(pick.offer, taken)
        is_shared = pick.is_share and all(use.share_id for use in uses)
        return is_shared and capacity.has_room(pick.offer.device, [*shares, pick.consumed])

    def _counters_suffice(self, offer: SliceDevice, taken: list[AllocatedDevice]) -> bool:
        if not offer.device.consumes_counters:
            return True
        driver, pool, _ = offer.id
        picked = {each.offer.id for each in taken}
        in_use = (
            device
            for each in offer.pool
            for device in each.spec.devices
            if (driver, pool, device.name) in picked or self._uses_of((driver, pool, device.name))
        )
        return capacity.counters_suffice(offer.pool, offer.device, in_use)


def _meets_constraints(pick: AllocatedDevice, siblings: Sequence[AllocatedDevice]) -> bool:
    for constraint in pick.claim.spec.devices.constraints:
        attribute = constraint.match_attribute or constraint.distinct_attribute
        if attribute and _is_named(pick.request, constraint.requests):
            bound = [each for each in (*siblings, pick) if _is_named(each.request, constraint.requests)]
            values = {each.offer.attribute(attribute) for each in bound}
            if None in values or len(values) != (1 if constraint.match_attribute else len(bound)):
                return False
    return True


def _is_named(request: str, names: Sequence[str]) -> bool:
    return not names or request in names or request.partition("/")[0] in names


def allocation_result(
    claim: ResourceClaim, picks: Sequence[AllocatedDevice], ids: IdGenerator
) -> resource.DeviceAllocationResult:
    classes = {pick.request: pick.device_class for pick in picks}
    sharing: dict[str, list[str]] = {}  # The requests of one class share its configuration.
    for request, device_class in classes.items():
        sharing.setdefault(device_class.metadata.name, []).append(request)
    from_classes = [
        resource.DeviceAllocationConfiguration(source="FromClass", requests=tuple(requests), opaque=each.opaque)
        for requests in sharing.values()
        for each in classes[requests[0]].spec.config
    ]
    from_claim = []
    for each in claim.spec.devices.config:  # As in Kubernetes, one stands once for each request that it names.
        times = sum(_is_named(request, each.requests) for request in classes) if each.requests else 1
        config = resource.DeviceAllocationConfiguration(source="FromClaim", requests=each.requests, opaque=each.opaque)
        from_claim += [config] * times
    results = tuple(_result(pick, ids) for pick in picks)
    return resource.DeviceAllocationResult(results=results, config=(*from_classes, *from_claim))


def _result(pick: AllocatedDevice, ids: IdGenerator) -> Result:
    driver, pool, name = pick.offer.id
    return Result(
        request=pick.request,
        driver=driver,
        pool=pool,
        device=name,
        admin_access=pick.is_for_admin or None,
        tolerations=pick.tolerations,
        binding_conditions=pick.offer.device.binding_conditions,
        binding_failure_conditions=pick.offer.device.binding_failure_conditions,
        share_id=ids.uid() if pick.is_share else None,
        consumed_capacity=pick.consumed if pick.is_share else {},
    )
