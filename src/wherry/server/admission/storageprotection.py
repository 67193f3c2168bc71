"""StorageObjectInUseProtection: a finalizer keeps storage for as long as something uses it."""

from wherry.api.objects import Object
from wherry.server.admission.chain import Attempt, Plugin
from wherry.server.api import ApiServer

_FINALIZERS = {
    "persistentvolumes": "kubernetes.io/pv-protection",
    "persistentvolumeclaims": "kubernetes.io/pvc-protection",
    "volumeattributesclasses.storage.k8s.io": "kubernetes.io/vac-protection",
}


class StorageObjectInUseProtection(Plugin):
    name = "StorageObjectInUseProtection"
    resources = tuple(_FINALIZERS)

    def __init__(self, _: ApiServer) -> None:
        pass

    async def mutate(self, attempt: Attempt) -> None:
        obj: Object = attempt.object
        if (finalizer := _FINALIZERS[attempt.resource]) not in obj.metadata.finalizers:
            attempt.object = obj.with_metadata(finalizers=(*obj.metadata.finalizers, finalizer))
