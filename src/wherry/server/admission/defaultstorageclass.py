"""DefaultStorageClass: a claim that names no class gets the default one."""

from wherry.api.types.core import PersistentVolumeClaim
from wherry.api.types.storage import StorageClass
from wherry.kinds.metadata import marked_default
from wherry.kinds.storage.storageclass import DEFAULT_MARKS
from wherry.kinds.volumes.claims import CLASS_ANNOTATION
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes


class DefaultStorageClass(AdmissionPlugin):
    name = "DefaultStorageClass"
    resources = ("persistentvolumeclaims",)

    def __init__(self, server: ApiServer) -> None:
        self._registry = server.registry

    async def mutate(self, attributes: Attributes) -> None:
        claim: PersistentVolumeClaim = attributes.object
        if claim.spec.storage_class_name is not None or CLASS_ANNOTATION in claim.metadata.annotations:
            return
        if name := marked_default(self._registry.peek_all(StorageClass), *DEFAULT_MARKS):
            attributes.object = claim.replace(spec=claim.spec.replace(storage_class_name=name))
