"""Deletes the pods whose claims do not tolerate a `NoExecute` taint on one of their devices, or no longer do."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from wherry.api.pods import is_active
from wherry.api.types.core import Pod
from wherry.api.types.resource import DeviceRequestAllocationResult, DeviceTaint, ResourceClaim, ResourceSlice
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.client.disruption import disrupt
from wherry.client.queue import Requeue
from wherry.placement.devices import newest_slices, pool_of, results_of
from wherry.placement.taints import tolerates

_LONGEST_SECONDS = 2**32


def _pools(claim: ResourceClaim) -> set[tuple[str, str]]:
    return {(result.driver, result.pool) for result in results_of(claim)}


def eviction_time(result: DeviceRequestAllocationResult, taint: DeviceTaint, now: datetime) -> datetime | None:
    """Return when the users of an allocated device must leave because of one taint, if they ever must."""
    seconds = [each.toleration_seconds for each in result.tolerations if tolerates(each, taint)]
    if taint.effect != "NoExecute" or None in seconds:
        return None
    longest = max(filter(None, seconds), default=0)
    return (taint.time_added or now) + timedelta(seconds=min(max(longest, 0), _LONGEST_SECONDS))


class DeviceTaintEvictionController(Controller[ResourceClaim]):
    name = "device-taint-eviction-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, ResourceClaim)
        users = self.objects.index(_pools)
        slices = self.watches(ResourceSlice, lambda each: [claim.key for claim in users[pool_of(each)[0]]])
        self._by_pool = slices.index(pool_of)
        self._pods = self.lister(Pod)

    def _eviction_times(self, claim: ResourceClaim, now: datetime) -> Iterator[datetime | None]:
        for result in results_of(claim):
            for each in newest_slices(self._by_pool[result.driver, result.pool]):
                for device in each.spec.devices:
                    if device.name == result.device:
                        yield from (eviction_time(result, taint, now) for taint in device.taints)

    async def reconcile(self, claim: ResourceClaim) -> Requeue | None:
        now = self.clock.now()
        due = min(filter(None, self._eviction_times(claim, now)), default=None)
        if not due or due > now:
            return Requeue(due) if due else None
        for consumer in claim.status.reserved_for:
            pod = self._pods.get(consumer.name, claim.metadata.namespace)
            if pod and pod.metadata.uid == consumer.uid and is_active(pod):
                await self._evict(pod, now)
        return None

    async def _evict(self, pod: Pod, now: datetime) -> None:
        why = "One of its devices has a NoExecute taint"
        unnumbered = pod.with_metadata(generation=0)  # Of upstream's evictions, this alone records no generation.
        await disrupt(self.client, unnumbered, "DeletionByDeviceTaintManager", why, now)
        self.events.note(pod, "DeviceTaintManagerEviction", "Marking for deletion")
