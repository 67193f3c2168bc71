"""PersistentVolumeClaimResize: a claim can grow only if it is bound, and its class allows that."""

from wherry.api.types.storage import StorageClass
from wherry.kinds.core.persistentvolumeclaim import size
from wherry.kinds.volumes.claims import class_of
from wherry.server.admission.chain import Attempt, Plugin
from wherry.server.api import ApiServer


class PersistentVolumeClaimResize(Plugin):
    name = "PersistentVolumeClaimResize"
    operations = ("UPDATE",)
    resources = ("persistentvolumeclaims",)

    def __init__(self, server: ApiServer) -> None:
        self._catalog = server.catalog

    async def validate(self, attempt: Attempt) -> None:
        new, old = attempt.object, attempt.old
        if size(new) <= size(old):
            return
        if old.status.phase != "Bound":
            raise attempt.forbidden("only bound persistent volume claims can be expanded")
        storage_class = self._catalog.peek(StorageClass, class_of(old)) if class_of(new) == class_of(old) else None
        if not (storage_class and storage_class.allow_volume_expansion):
            raise attempt.forbidden(
                "only dynamically provisioned pvc can be resized: its StorageClass must set allowVolumeExpansion"
            )
