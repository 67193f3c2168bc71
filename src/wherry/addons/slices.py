"""Finds the Service to which an EndpointSlice belongs."""

from wherry.api.types.discovery import EndpointSlice
from wherry.api.types.objects import Key


def service_of(part: EndpointSlice) -> list[Key]:
    """Return the key of the slice's Service, or none, as an informer's index wants it."""
    name = part.metadata.labels.get("kubernetes.io/service-name")
    return [(part.metadata.namespace, name)] if name else []
