"""Binds each PersistentVolumeClaim to a PersistentVolume, or asks a provisioner for one."""

from collections.abc import Iterable

from wherry.api.types.core import PersistentVolume, PersistentVolumeClaim
from wherry.api.types.objects import Key
from wherry.api.types.storage import StorageClass
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.placement import localpath, volumes

_COMPLETED = "pv.kubernetes.io/bind-completed"
_OLD_PROVISIONER = "volume.beta.kubernetes.io/storage-provisioner"
_DEFAULT = "storageclass.kubernetes.io/is-default-class"


def _wants(claim: PersistentVolumeClaim) -> list[tuple[str, str]]:
    """Index a claim by the volume that it names, or else by its storage class."""
    return [("volume", claim.spec.volume_name) if claim.spec.volume_name else ("class", volumes.class_of(claim))]


class PersistentVolumeBinder(Controller[PersistentVolumeClaim]):
    """Writes the volume before the claim, so that after a crash the volume says whose it is."""

    name = "persistent-volume-binder"
    event_source = "persistentvolume-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, PersistentVolumeClaim, workers=1)
        self._by_want = self.objects.index(_wants)
        self._volumes = self.watches(PersistentVolume, self._interested)
        self._classes = self.watches(
            StorageClass, lambda each: self._wanting(("class", each.metadata.name), ("class", ""))
        )

    def _wanting(self, *wants: tuple[str, str]) -> list[Key]:
        return [claim.key for want in wants for claim in self._by_want[want]]

    def _interested(self, volume: PersistentVolume) -> Iterable[Key]:
        holder = volumes.holder_of(volume) or self._wanting(("class", volumes.class_of(volume)))
        return *holder, *self._wanting(("volume", volume.metadata.name))

    async def reconcile(self, claim: PersistentVolumeClaim) -> None:
        if not claim.spec.volume_name:
            await self._find(claim)
            return
        volume = self._volumes.get(claim.spec.volume_name)
        was_bound = _COMPLETED in claim.metadata.annotations
        if volume and volumes.is_promised_to(volume, claim):
            await self._bind(claim, volume)
        elif volume and not volume.spec.claim_ref:
            if was_bound or (
                volumes.is_large_enough(volume, claim) and volumes.class_of(volume) == volumes.class_of(claim)
            ):
                await self._bind(claim, volume)
            else:
                self.events.warn(
                    claim, "VolumeMismatch", f"{volume.metadata.name} differs in size, class, mode or access"
                )
        elif was_bound and claim.status.phase != "Lost":
            await self.client.patch_from(
                claim, claim.replace(status=claim.status.replace(phase="Lost", access_modes=(), capacity={})), "status"
            )
            self.events.warn(
                claim, "ClaimMisbound" if volume else "ClaimLost", "Its volume is gone, or is another claim's"
            )
        elif volume and not was_bound:
            self.events.warn(
                claim, "FailedBinding", f'volume "{claim.spec.volume_name}" already bound to a different claim.'
            )

    async def _find(self, claim: PersistentVolumeClaim) -> None:
        name = volumes.class_of(claim)
        storage_class = self._classes.get(name)
        waits = volumes.waits_for_pod(storage_class)
        reserved = (
            each for each in self._volumes.index(volumes.holder_of)[claim.key] if volumes.is_promised_to(each, claim)
        )
        volume = next((each for each in reserved if volumes.is_large_enough(each, claim)), None)
        if not volume and not waits:
            volume = volumes.best_free(claim, self._volumes.index(volumes.class_if_free)[name])
        defaults = [each for each in self._classes if each.metadata.annotations.get(_DEFAULT) == "true"]
        if volume and localpath.is_pending(volume):  # Its pod would only find that it cannot be mounted yet.
            return
        if volume:
            await self._bind(claim, volume)
        elif claim.is_terminating:
            return
        elif not name and claim.spec.storage_class_name is None and defaults:  # It was made before there was a default.
            newest = max(defaults, key=lambda each: str(each.metadata.creation_timestamp))
            await self.client.patch_from(
                claim, claim.replace(spec=claim.spec.replace(storage_class_name=newest.metadata.name))
            )
        elif not name:
            self.events.note(
                claim, "FailedBinding", "no persistent volumes available for this claim and no storage class is set"
            )
        elif not storage_class:
            self.events.warn(claim, "ProvisioningFailed", f'storageclass.storage.k8s.io "{name}" not found')
        elif waits and volumes.SELECTED_NODE not in claim.metadata.annotations:
            self.events.note(claim, "WaitForFirstConsumer", "waiting for first consumer to be created before binding")
        elif (
            storage_class.provisioner != volumes.NO_PROVISIONER
            and volumes.PROVISIONER not in claim.metadata.annotations
        ):
            asking = dict.fromkeys((volumes.PROVISIONER, _OLD_PROVISIONER), storage_class.provisioner)
            await self.client.patch_from(
                claim, claim.with_metadata(annotations={**claim.metadata.annotations, **asking})
            )
            self.events.note(claim, "ExternalProvisioning", f"Waiting for {storage_class.provisioner} to make a volume")

    async def _bind(self, claim: PersistentVolumeClaim, volume: PersistentVolume) -> None:
        volume = await self.client.patch_from(volume, volumes.promised(volume, claim))
        volume = await self.client.patch_from(
            volume, volume.replace(status=volume.status.replace(phase="Bound", message="")), "status"
        )
        notes = {_COMPLETED: "yes"} | ({} if claim.spec.volume_name else {volumes.BOUND_BY_CONTROLLER: "yes"})
        bound = claim.replace(spec=claim.spec.replace(volume_name=volume.metadata.name))
        claim = await self.client.patch_from(
            claim, bound.with_metadata(annotations={**claim.metadata.annotations, **notes})
        )
        status = claim.status.replace(access_modes=volume.spec.access_modes)
        if status.phase != "Bound":  # From then on its capacity is for whoever expands it to tell.
            status = status.replace(
                phase="Bound",
                capacity=volume.spec.capacity,
                current_volume_attributes_class_name=volume.spec.volume_attributes_class_name,
            )
        await self.client.patch_from(claim, claim.replace(status=status), "status")
