"""Takes the node's part in expanding a CSI volume, which follows that of the driver's resizer."""

from datetime import datetime, timedelta

from wherry.api import conditions
from wherry.api.errors import ApiError
from wherry.api.quantity import Quantity
from wherry.api.types.core import PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimCondition
from wherry.backoff import back_off
from wherry.client.base import Client
from wherry.client.events import EventRecorder
from wherry.clock import Clock
from wherry.kubelet.container.sources import Missing
from wherry.kubelet.plugins.calls import DriverError
from wherry.kubelet.plugins.csi import CsiDrivers, CsiUse
from wherry.placement import volumes

_STORAGE = "storage"
_IN_PROGRESS = "NodeResizeInProgress"
_NOT_REQUIRED = "volume.kubernetes.io/node-expansion-not-required"
_RESIZE_CONDITIONS = ("Resizing", "FileSystemResizePending", "ControllerResizeError", "NodeResizeError")
_INFEASIBLE = ("INVALID_ARGUMENT", "OUT_OF_RANGE", "NOT_FOUND")  # No later try could do better.


def _capacity(claim: PersistentVolumeClaim) -> Quantity:
    return claim.status.capacity.get(_STORAGE, Quantity())


def awaits_node(claim: PersistentVolumeClaim, size: Quantity) -> bool:
    """Tell whether a claim waits for a node to expand its volume to `size`."""
    status = claim.status
    if size <= _capacity(claim) or size < status.allocated_resources.get(_STORAGE, size):
        return False  # The node may have heard of the claim's change before that of the volume.
    if step := status.allocated_resource_statuses.get(_STORAGE):
        return step in ("NodeResizePending", _IN_PROGRESS)
    return conditions.is_true(status.conditions, "FileSystemResizePending")  # An older resizer sets only this.


def _at_step(claim: PersistentVolumeClaim, step: str) -> PersistentVolumeClaim:
    steps = claim.status.allocated_resource_statuses
    if _STORAGE not in steps:
        return claim
    return claim.replace(status=claim.status.replace(allocated_resource_statuses={**steps, _STORAGE: step}))


def expanded(claim: PersistentVolumeClaim, size: Quantity) -> PersistentVolumeClaim:
    status = claim.status.replace(
        capacity={**claim.status.capacity, _STORAGE: size},
        allocated_resource_statuses={
            k: v for k, v in claim.status.allocated_resource_statuses.items() if k != _STORAGE
        },
        conditions=tuple(each for each in claim.status.conditions if each.type not in _RESIZE_CONDITIONS),
    )
    return claim.replace(status=status)


def failed(claim: PersistentVolumeClaim, error: DriverError, now: datetime) -> PersistentVolumeClaim:
    claim = _at_step(claim, "NodeResizeInfeasible" if error.code in _INFEASIBLE else _IN_PROGRESS)
    condition = PersistentVolumeClaimCondition(type="NodeResizeError", status="True", message=str(error))
    return claim.replace(
        status=claim.status.replace(conditions=conditions.put(claim.status.conditions, condition, now))
    )


class Expander:
    """Expands one volume that a pod has mounted. A failure does not hold the pod up, as the volume is there."""

    def __init__(
        self,
        client: Client,
        clock: Clock,
        events: EventRecorder,
        csi: CsiDrivers,
        use: CsiUse,
        claim: PersistentVolumeClaim,
    ) -> None:
        self._client = client
        self._clock = clock
        self._events = events
        self._csi = csi
        self._use = use
        self._claim_name = claim.metadata.name
        self._size = _capacity(claim)  # As this node has it.
        self._failures = 0
        self._retry_at: datetime | None = None

    async def sync(self) -> datetime | None:
        """Expand the volume if that is due, and return when to try again if it has failed."""
        if self._retry_at and self._retry_at > self._clock.now():
            return self._retry_at
        self._retry_at = None
        try:
            await self._sync()
        except (DriverError, Missing, ApiError) as error:
            if not isinstance(error, ApiError) or error.reason != "Conflict":
                self._events.warn(self._use.pod, "VolumeResizeFailed", f"MountVolume.NodeExpandVolume failed: {error}")
            self._failures += 1
            self._retry_at = self._clock.now() + timedelta(seconds=back_off(self._failures, first=0.5, longest=120))
        return self._retry_at

    async def _sync(self) -> None:
        claim = await self._use.sources.find(PersistentVolumeClaim, self._claim_name)
        volume = await self._use.sources.find(PersistentVolume, claim.spec.volume_name) if claim else None
        if not claim or not volume:
            return
        size = volumes.capacity(volume)
        if awaits_node(claim, size):
            await self._expand_for(claim, size)
        elif self._size < size <= _capacity(claim) and self._is_needed_on_each_node(claim):
            await self._csi.expand(self._use, size.value)
        else:
            return
        self._size = size
        self._failures = 0

    def _is_needed_on_each_node(self, claim: PersistentVolumeClaim) -> bool:
        is_shared = "ReadWriteMany" in claim.spec.access_modes and _NOT_REQUIRED not in claim.metadata.annotations
        return is_shared and self._csi.can_expand(self._use.volume.driver)

    async def _expand_for(self, claim: PersistentVolumeClaim, size: Quantity) -> None:
        claim = await self._client.patch_from(claim, _at_step(claim, _IN_PROGRESS), "status")
        try:
            await self._csi.expand(self._use, size.value)
        except DriverError as error:
            await self._client.patch_from(claim, failed(claim, error, self._clock.now()), "status")
            raise
        await self._client.patch_from(claim, expanded(claim, size), "status")
        message = f'MountVolume.NodeExpandVolume succeeded for volume "{claim.spec.volume_name}"'
        for subject in (self._use.pod, claim):
            self._events.note(subject, "FileSystemResizeSuccessful", message)
