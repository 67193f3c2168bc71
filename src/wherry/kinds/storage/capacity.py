"""CSIStorageCapacity: how much room a storage class has left in one part of the cluster."""

from collections.abc import Iterator

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.storage import CSIStorageCapacity
from wherry.kinds import metadata
from wherry.kinds.kind import Kind
from wherry.kinds.podspec.warnings import DEPRECATED_NODE_LABELS
from wherry.kinds.rules import Causes, non_negative, text, unchanged

_TOPOLOGY, _CLASS = FieldPath("nodeTopology"), FieldPath("storageClassName")


def validate(room: CSIStorageCapacity) -> Causes:
    yield from metadata.strict_finalizers(room)
    yield from metadata.label_selector(room.node_topology, _TOPOLOGY)
    yield from text(room.storage_class_name, names.dns_subdomain, _CLASS)
    yield from non_negative(room.capacity, FieldPath("capacity"))


def validate_update(new: CSIStorageCapacity, old: CSIStorageCapacity) -> Causes:
    yield from unchanged(new.node_topology, old.node_topology, _TOPOLOGY)
    yield from unchanged(new.storage_class_name, old.storage_class_name, _CLASS)


def warn(room: CSIStorageCapacity, _: CSIStorageCapacity | None) -> Iterator[str]:
    if selector := room.node_topology:
        for label in (*(expression.key for expression in selector.match_expressions), *selector.match_labels):
            if advice := DEPRECATED_NODE_LABELS.get(label):
                yield f"{_TOPOLOGY}: {label} is {advice}"


KIND = Kind(
    CSIStorageCapacity, validate=validate, validate_update=validate_update, warn=warn, update_needs_version=True
)
