"""Holds a deleted claim, volume or VolumeAttributesClass by a finalizer until nothing uses it."""

from abc import abstractmethod
from typing import ClassVar

from wherry.api.pods import claims_of
from wherry.api.types.core import PersistentVolume, PersistentVolumeClaim, Pod
from wherry.api.types.objects import Key, T
from wherry.api.types.storage import VolumeAttributesClass
from wherry.client.context import Context
from wherry.client.controller import Controller


class _ProtectionController(Controller[T]):
    finalizer: ClassVar[str]

    @abstractmethod
    async def is_in_use(self, obj: T) -> bool: ...

    async def reconcile(self, obj: T) -> None:
        finalizers = obj.metadata.finalizers
        if not obj.is_terminating and self.finalizer not in finalizers:
            await self.client.patch_from(obj, obj.with_metadata(finalizers=(*finalizers, self.finalizer)))
        elif obj.is_terminating and self.finalizer in finalizers and not await self.is_in_use(obj):
            await self.client.patch_from(
                obj, obj.with_metadata(finalizers=tuple(f for f in finalizers if f != self.finalizer))
            )


def _uses(pod: Pod, claim: PersistentVolumeClaim) -> bool:
    """Return whether the pod holds the claim.

    A shut-down pod does not hold its own, or each would wait for the other.
    """
    is_own = claim.controlled_by and claim.controlled_by.uid == pod.metadata.uid
    is_shut_down = pod.metadata.deletion_grace_period_seconds == 0
    return bool(pod.spec.node_name) and claim.key in claims_of(pod) and not (is_own and is_shut_down)


class PVCProtectionController(_ProtectionController[PersistentVolumeClaim]):
    name = "pvc-protection-controller"
    finalizer = "kubernetes.io/pvc-protection"

    def __init__(self, context: Context) -> None:
        super().__init__(context, PersistentVolumeClaim)
        self._users = self.watches(Pod, claims_of).index(claims_of)

    async def is_in_use(self, obj: PersistentVolumeClaim) -> bool:
        if any(_uses(pod, obj) for pod in self._users[obj.key]):
            return True
        live = await self.client.list(Pod, obj.metadata.namespace)  # The cache may lack a pod that was just bound.
        return any(_uses(pod, obj) for pod in live.items)


class PVProtectionController(_ProtectionController[PersistentVolume]):
    name = "pv-protection-controller"
    finalizer = "kubernetes.io/pv-protection"

    def __init__(self, context: Context) -> None:
        super().__init__(context, PersistentVolume)

    async def is_in_use(self, obj: PersistentVolume) -> bool:
        return obj.status.phase == "Bound"


def _attributes_classes(obj: PersistentVolume | PersistentVolumeClaim) -> list[Key]:
    current = obj.status.current_volume_attributes_class_name if isinstance(obj, PersistentVolumeClaim) else None
    return [("", name) for name in (obj.spec.volume_attributes_class_name, current) if name]


class VACProtectionController(_ProtectionController[VolumeAttributesClass]):
    name = "volumeattributesclass-protection-controller"
    finalizer = "kubernetes.io/vac-protection"

    def __init__(self, context: Context) -> None:
        super().__init__(context, VolumeAttributesClass)
        self._volumes = self.watches(PersistentVolume, _attributes_classes).index(_attributes_classes)
        self._claims = self.watches(PersistentVolumeClaim, _attributes_classes).index(_attributes_classes)

    async def is_in_use(self, obj: VolumeAttributesClass) -> bool:
        return obj.key in self._volumes or obj.key in self._claims
