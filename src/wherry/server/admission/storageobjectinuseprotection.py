"""StorageObjectInUseProtection: a finalizer keeps storage for as long as something uses it."""

from wherry.api.types.objects import Object
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes

_FINALIZERS = {
    "persistentvolumes": "kubernetes.io/pv-protection",
    "persistentvolumeclaims": "kubernetes.io/pvc-protection",
    "volumeattributesclasses.storage.k8s.io": "kubernetes.io/vac-protection",
}


class StorageObjectInUseProtection(AdmissionPlugin):
    name = "StorageObjectInUseProtection"
    resources = tuple(_FINALIZERS)

    def __init__(self, _: ApiServer) -> None:
        pass

    async def mutate(self, attributes: Attributes) -> None:
        obj: Object = attributes.object
        if (finalizer := _FINALIZERS[attributes.resource]) not in obj.metadata.finalizers:
            attributes.object = obj.with_metadata(finalizers=(*obj.metadata.finalizers, finalizer))
