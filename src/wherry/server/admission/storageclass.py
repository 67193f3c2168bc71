"""DefaultStorageClass: a claim that names no class gets the default one."""

from wherry.api.types.core import PersistentVolumeClaim
from wherry.api.types.storage import StorageClass
from wherry.kinds.metadata import marked_default
from wherry.kinds.storage.storageclass import DEFAULT_MARKS
from wherry.kinds.volumes.claims import CLASS_ANNOTATION
from wherry.server.admission.chain import Attempt, Plugin
from wherry.server.api import ApiServer


class DefaultStorageClass(Plugin):
    name = "DefaultStorageClass"
    resources = ("persistentvolumeclaims",)

    def __init__(self, server: ApiServer) -> None:
        self._catalog = server.catalog

    async def mutate(self, attempt: Attempt) -> None:
        claim: PersistentVolumeClaim = attempt.object
        if claim.spec.storage_class_name is not None or CLASS_ANNOTATION in claim.metadata.annotations:
            return
        if name := marked_default(self._catalog.peek_all(StorageClass), *DEFAULT_MARKS):
            attempt.object = claim.replace(spec=claim.spec.replace(storage_class_name=name))
