"""Reads a stored object, which wherry or Kubernetes itself may have written."""

from wherry.api.codecs import json, protobuf
from wherry.api.errors import ApiError
from wherry.api.types.objects import CustomObject, Object, resource_of
from wherry.api.values import Json
from wherry.store.journals import JournalError, StorageKey
from wherry.store.templates import TemplateDecoder

_REMEDY = "If the store is damaged, run `wherry backup restore FILE`, or accept the loss with `wherry repair`"
_MANY = 200
_EARLY_DEFINITION, _EARLY_SERVICE = "apiextensions.k8s.io/v1beta1", "apiregistration.k8s.io/v1beta1"
# What the early form of a definition says once if all versions agree, and what a version calls it.
_SHARED = {
    "validation": "schema",
    "subresources": "subresources",
    "additionalPrinterColumns": "additionalPrinterColumns",
    "selectableFields": "selectableFields",
}


class CollectionDecoder:
    """Decodes the stored objects of one collection. If they are many, those that are alike share their parts."""

    def __init__(self, type: type[Object], count: int) -> None:
        self._type = type
        self._sharing = TemplateDecoder(type) if count > _MANY and type is not CustomObject else None

    def decode(self, address: StorageKey, value: bytes, revision: int) -> Object:
        return decode(address, value, self._type, self._sharing).with_metadata(resource_version=str(revision))


def decode(
    address: StorageKey, value: bytes, type: type[Object], sharing: TemplateDecoder[Object] | None = None
) -> Object:
    """Decode one stored object. Raises JournalError."""
    try:
        obj = _decode(address, value, type, sharing)
    except ApiError as error:
        raise _unreadable(address, f"{error}. {_REMEDY}") from None
    if obj.key != (address.namespace, address.name):  # Nothing could ever change or delete such an object.
        raise _unreadable(address, f"it calls itself {obj.metadata.name!r}. {_REMEDY}")
    return obj


def _unreadable(address: StorageKey, why: str) -> JournalError:
    return JournalError(f"the stored object {address} cannot be read: {why}")


def _decode(address: StorageKey, value: bytes, type: type[Object], sharing: TemplateDecoder[Object] | None) -> Object:
    if value.startswith(protobuf.MAGIC):
        api_version, _, message = protobuf.unwrap(value)
        if api_version != type.API_VERSION:
            raise _unreadable(address, f"it is stored as {api_version}. Have Kubernetes 1.34 write it once more")
        return resource_of(type).stamp(protobuf.decode(message, type))
    obj = sharing.decode(value) if sharing else json.decode(value, type)
    if obj.api_version == _EARLY_DEFINITION:
        return resource_of(type).stamp(json.from_plain(_present_definition(json.parse(value)), type))
    return resource_of(type).stamp(obj) if obj.api_version == _EARLY_SERVICE else obj


def _present_definition(early: Json) -> Json:
    """Convert a CustomResourceDefinition to v1 from the older version that Kubernetes still stores."""
    spec = early["spec"]
    shared = {name: spec[key] for key, name in _SHARED.items() if spec.get(key)}
    spec["versions"] = [version | shared for version in spec.get("versions", ())]
    for version in spec["versions"]:
        for column in version.get("additionalPrinterColumns", ()):
            column["jsonPath"] = column.get("JSONPath", "")
    conversion = spec.get("conversion", {})
    if client := conversion.get("webhookClientConfig"):
        reviews = conversion.get("conversionReviewVersions")
        conversion["webhook"] = {"clientConfig": client, "conversionReviewVersions": reviews}
    return early
