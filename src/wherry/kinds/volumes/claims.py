"""The rules for the spec of a claim, whether it stands alone or in a template."""

from collections.abc import Iterator
from typing import Any

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.quantity import Quantity
from wherry.api.types.core import (
    PersistentVolume,
    PersistentVolumeClaim,
    PersistentVolumeClaimSpec,
    TypedLocalObjectReference,
    TypedObjectReference,
)
from wherry.kinds import metadata
from wherry.kinds.kind import Column
from wherry.kinds.rules import Causes, one_of, optional_text, positive

CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
VOLUME_MODES = ("Block", "Filesystem")
_ACCESS_MODES = {"ReadWriteOnce": "RWO", "ReadOnlyMany": "ROX", "ReadWriteMany": "RWX", "ReadWriteOncePod": "RWOP"}


def spell_access_modes(modes: tuple[str, ...]) -> str:
    return ",".join(short for mode, short in _ACCESS_MODES.items() if mode in modes)


def access_modes(modes: tuple[str, ...], at: FieldPath) -> Causes:
    if not modes:
        yield at.required("at least 1 access mode is required")
    for mode in modes:
        yield from one_of(mode, _ACCESS_MODES, at)
    if "ReadWriteOncePod" in modes and len(_ACCESS_MODES.keys() & modes) > 1:
        yield at.forbidden("may not use ReadWriteOncePod with other access modes")


def _data_source(source: TypedLocalObjectReference | TypedObjectReference | None, at: FieldPath) -> Causes:
    if source is None:
        return
    for field, value in (("name", source.name), ("kind", source.kind)):
        if not value:
            yield (at / field).required()
    if not source.api_group and source.kind != "PersistentVolumeClaim":
        yield at.invalid("without an apiGroup, the kind must be PersistentVolumeClaim", source.kind)
    yield from optional_text(source.api_group, names.dns_subdomain, at / "apiGroup")


def claim_spec(spec: PersistentVolumeClaimSpec, at: FieldPath) -> Causes:
    yield from access_modes(spec.access_modes, at / "accessModes")
    yield from metadata.label_selector(spec.selector, at / "selector")
    if "storage" not in spec.resources.requests:
        yield (at / "resources")["storage"].required("say how much is needed in resources.requests.storage")
    yield from positive(spec.resources.requests.get("storage"), (at / "resources")["storage"])
    yield from optional_text(spec.storage_class_name, names.dns_subdomain, at / "storageClassName")
    yield from one_of(spec.volume_mode, VOLUME_MODES, at / "volumeMode")
    local, ref = spec.data_source, spec.data_source_ref
    yield from _data_source(local, at / "dataSource")
    yield from _data_source(ref, at / "dataSourceRef")
    if ref:
        yield from optional_text(ref.namespace, names.dns_label, at / "dataSourceRef.namespace")
    if local and ref and ref.namespace:
        yield at.invalid("dataSource cannot be set beside dataSourceRef.namespace")
    elif local and ref and (local.api_group, local.kind, local.name) != (ref.api_group, ref.kind, ref.name):
        yield at.invalid("dataSource must match dataSourceRef")
    yield from optional_text(spec.volume_attributes_class_name, names.dns_subdomain, at / "volumeAttributesClassName")


def fractional_bytes(amount: Quantity, at: FieldPath) -> str:
    return f'{at}: fractional byte value "{amount}" is invalid: m stands for thousandths, and Mi for mebibytes'


def warnings(spec: PersistentVolumeClaimSpec, at: FieldPath) -> Iterator[str]:
    for side, amounts in (("requests", spec.resources.requests), ("limits", spec.resources.limits)):
        if (size := amounts.get("storage")) and not size.is_whole:
            yield fractional_bytes(size, (at / "resources" / side)["storage"])


def class_of(obj: PersistentVolume | PersistentVolumeClaim) -> str:
    return obj.metadata.annotations.get(CLASS_ANNOTATION, obj.spec.storage_class_name or "")


def class_annotation_warning(obj: PersistentVolume | PersistentVolumeClaim) -> Iterator[str]:
    if CLASS_ANNOTATION in obj.metadata.annotations:
        yield f'metadata.annotations[{CLASS_ANNOTATION}]: deprecated since v1.8; use "storageClassName" instead'


PHASE: Column[Any] = Column("Status", lambda obj: "Terminating" if obj.is_terminating else obj.status.phase)
VOLUME_MODE: Column[Any] = Column("VolumeMode", lambda obj: obj.spec.volume_mode, priority=1)
ATTRIBUTES_CLASS: Column[Any] = Column(
    "VolumeAttributesClass",
    lambda obj: "<unset>" if (name := obj.spec.volume_attributes_class_name) is None else name,
)
