"""PersistentVolumeClaimResize: a claim can grow only if it is bound, and its class allows that."""

from wherry.api.types.storage import StorageClass
from wherry.kinds.core.persistentvolumeclaim import size
from wherry.kinds.volumes.claims import class_of
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes


class PersistentVolumeClaimResize(AdmissionPlugin):
    name = "PersistentVolumeClaimResize"
    operations = ("UPDATE",)
    resources = ("persistentvolumeclaims",)

    def __init__(self, server: ApiServer) -> None:
        self._registry = server.registry

    async def validate(self, attributes: Attributes) -> None:
        new, old = attributes.object, attributes.old
        if size(new) <= size(old):
            return
        if old.status.phase != "Bound":
            raise attributes.forbidden("only bound persistent volume claims can be expanded")
        storage_class = self._registry.peek(StorageClass, class_of(old)) if class_of(new) == class_of(old) else None
        if not (storage_class and storage_class.allow_volume_expansion):
            raise attributes.forbidden(
                "only dynamically provisioned pvc can be resized: its StorageClass must set allowVolumeExpansion"
            )
