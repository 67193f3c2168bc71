"""Marks a PersistentVolume as Available or Released. Its provisioner deletes a released one."""

from wherry.api.types.core import PersistentVolume, PersistentVolumeClaim
from wherry.api.types.objects import Key
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.placement.volumes import BOUND_BY_CONTROLLER, PROVISIONED_BY, holder_of


class PersistentVolumeReclaimer(Controller[PersistentVolume]):
    name = "persistent-volume-binder"
    event_source = "persistentvolume-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, PersistentVolume)
        self._by_holder = self.objects.index(holder_of)
        self._claims = self.watches(PersistentVolumeClaim, self._held_by)

    def _held_by(self, claim: PersistentVolumeClaim) -> list[Key]:
        return [volume.key for volume in self._by_holder[claim.key]]

    async def reconcile(self, volume: PersistentVolume) -> None:
        holder, annotations = volume.spec.claim_ref, volume.metadata.annotations
        if not holder or not holder.uid:
            await self._enter(volume, "Available")
            return
        claim = self._claims.get(holder.name, holder.namespace)
        if not claim or claim.metadata.uid != holder.uid:  # Data is at stake, so the cache is not taken at its word.
            claim = (
                await self.client.find(PersistentVolumeClaim, holder.name, holder.namespace) if holder.name else None
            )
        if not claim or claim.metadata.uid != holder.uid:
            await self._release(volume)
        elif claim.spec.volume_name not in ("", volume.metadata.name):  # The claim has taken another.
            if PROVISIONED_BY in annotations and volume.spec.persistent_volume_reclaim_policy == "Delete":
                await self._release(volume)
                return
            kept = None if BOUND_BY_CONTROLLER in annotations else holder.replace(uid="")
            freed = volume.with_metadata(annotations={k: v for k, v in annotations.items() if k != BOUND_BY_CONTROLLER})
            await self.client.patch_from(volume, freed.replace(spec=volume.spec.replace(claim_ref=kept)))

    async def _release(self, volume: PersistentVolume) -> None:
        policy = volume.spec.persistent_volume_reclaim_policy
        if policy == "Retain" or (
            policy == "Delete" and (PROVISIONED_BY in volume.metadata.annotations or volume.spec.csi)
        ):
            await self._enter(volume, "Released")
        elif volume.status.phase != "Failed":
            why = (
                "wherry does not recycle volumes"
                if policy == "Recycle"
                else "no provisioner made it, so none will delete it"
            )
            await self._enter(volume, "Failed", f"Its data is kept: {why}")
            self.events.warn(volume, f"VolumeFailed{policy}", f"Its data is kept: {why}")

    async def _enter(self, volume: PersistentVolume, phase: str, message: str = "") -> None:
        await self.client.patch_from(
            volume, volume.replace(status=volume.status.replace(phase=phase, message=message)), "status"
        )
