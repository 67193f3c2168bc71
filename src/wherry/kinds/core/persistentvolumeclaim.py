"""PersistentVolumeClaim: a request for storage."""

from collections.abc import Iterator

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.quantity import Quantity
from wherry.api.types import core
from wherry.api.types.core import PersistentVolumeClaim, PersistentVolumeClaimSpec
from wherry.kinds import metadata
from wherry.kinds.as_sent import is_given
from wherry.kinds.columns import AGE
from wherry.kinds.defaulting import changed
from wherry.kinds.kind import Column, Kind, RequestContext
from wherry.kinds.podspec.resources import is_native
from wherry.kinds.rules import Causes, differing_fields, non_negative, one_of, unchanged
from wherry.kinds.status import STATUS, status_subresource
from wherry.kinds.volumes import claims, defaults
from wherry.kinds.volumes.claims import CLASS_ANNOTATION

_SPEC, _STATUS = FieldPath("spec"), FieldPath("status")
_CLASSIC_SOURCES = (("", "PersistentVolumeClaim"), ("snapshot.storage.k8s.io", "VolumeSnapshot"))
_RESIZE_STATES = (
    "ControllerResizeInProgress", "ControllerResizeInfeasible", "NodeResizeInProgress", "NodeResizeInfeasible",
    "NodeResizePending",
)  # fmt: skip


def _with_both_sources(spec: PersistentVolumeClaimSpec, *, had_source: bool = False) -> PersistentVolumeClaimSpec:
    """Fill `dataSource` and `dataSourceRef` from each other. The former ignores kinds that it does not know."""
    local, ref = spec.data_source, spec.data_source_ref
    if ref and ref.namespace and not had_source:
        ref = None
    if local and not (ref or had_source) and (local.api_group or "", local.kind) not in _CLASSIC_SOURCES:
        local = None
    if local and not ref:
        ref = core.TypedObjectReference(api_group=local.api_group, kind=local.kind, name=local.name)
    elif ref and not local and not ref.namespace:
        local = core.TypedLocalObjectReference(api_group=ref.api_group, kind=ref.kind, name=ref.name)
    return changed(spec, data_source=local, data_source_ref=ref)


def prepare_create(claim: PersistentVolumeClaim, _: RequestContext) -> PersistentVolumeClaim:
    return claim.replace(spec=_with_both_sources(claim.spec), status=core.PersistentVolumeClaimStatus(phase="Pending"))


def prepare_update(new: PersistentVolumeClaim, old: PersistentVolumeClaim, _: RequestContext) -> PersistentVolumeClaim:
    return new.replace(spec=_with_both_sources(new.spec, had_source=bool(old.spec.data_source_ref)), status=old.status)


def size(claim: PersistentVolumeClaim) -> Quantity:
    return claim.spec.resources.requests.get("storage", Quantity())


def _may_set_class(new: PersistentVolumeClaim, old: PersistentVolumeClaim) -> bool:
    """Return whether the storage class may be set, which is once, and not against the annotation."""
    name, annotated = new.spec.storage_class_name, old.metadata.annotations.get(CLASS_ANNOTATION)
    return old.spec.storage_class_name is None and name is not None and annotated in (None, name)


def _fixed_changes(new: PersistentVolumeClaim, old: PersistentVolumeClaim) -> list[str]:
    spec, before = new.spec, old.spec
    if not before.volume_name:
        spec = spec.replace(volume_name="")
    if _may_set_class(new, old):
        spec = spec.replace(storage_class_name=None)
    if new.status.phase == "Bound":
        requests = {**spec.resources.requests, "storage": size(old)} if is_given(spec.resources.requests) else {}
        spec = spec.replace(
            resources=spec.resources.replace(requests=requests),
            volume_attributes_class_name=before.volume_attributes_class_name,
        )
    return differing_fields(spec, before)


def validate_update(new: PersistentVolumeClaim, old: PersistentVolumeClaim) -> Causes:
    had_group = old.spec.data_source_ref and old.spec.data_source_ref.api_group
    for cause in claims.claim_spec(new.spec, _SPEC):
        if not (had_group and cause.field.endswith(".apiGroup")):  # Any change to it is refused below.
            yield cause
    annotated, was_annotated = (claim.metadata.annotations.get(CLASS_ANNOTATION) for claim in (new, old))
    if (annotated or "") != (was_annotated or "") and not (annotated is None and _may_set_class(new, old)):
        yield FieldPath(f"metadata.annotations.{CLASS_ANNOTATION}").immutable(annotated)
    if fixed := _fixed_changes(new, old):
        yield _SPEC.forbidden(
            "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound "
            f"claims. To change {', '.join(fixed)}, replace the claim"
        )
    if size(new) < size(old) and size(new) <= old.status.capacity.get("storage", Quantity()):
        yield (_SPEC / "resources.requests.storage").forbidden("field can not be less than status.capacity")
    yield from unchanged(new.spec.volume_mode, old.spec.volume_mode, FieldPath("volumeMode"))
    name, was = new.spec.volume_attributes_class_name, old.spec.volume_attributes_class_name
    if not name and was not in (None, name) and old.status.current_volume_attributes_class_name is not None:
        yield (_SPEC / "volumeAttributesClassName").forbidden("cannot be removed once a class is in effect")


def _resource_key(key: str, at: FieldPath) -> Causes:
    if problem := names.qualified_name(key):
        yield at.invalid(problem, key)
    elif is_native(key) and key != "storage":
        yield at.unsupported(key, ("storage",))


def validate_status(new: PersistentVolumeClaim, _: PersistentVolumeClaim) -> Causes:
    status = new.status
    for key, amount in status.capacity.items():
        yield from non_negative(amount, (_STATUS / "capacity")[key])
    for key, state in status.allocated_resource_statuses.items():
        yield from _resource_key(key, _STATUS / "allocatedResourceStatuses")
        yield from one_of(state, _RESIZE_STATES, _STATUS / "allocatedResourceStatuses")
    for key, amount in status.allocated_resources.items():
        at = _STATUS / "allocatedResources"
        yield from list(_resource_key(key, at)) or non_negative(amount, at[key])


def warn(claim: PersistentVolumeClaim, _: PersistentVolumeClaim | None) -> Iterator[str]:
    yield from claims.class_annotation_warning(claim)
    yield from claims.warnings(claim.spec, _SPEC)


KIND: Kind[PersistentVolumeClaim] = Kind(
    PersistentVolumeClaim,
    short_names=("pvc",),
    default=defaults.claim,
    lacks_defaults=lambda _: True,  # Its phase.
    prepare_create=prepare_create,
    prepare_update=prepare_update,
    validate=metadata.strict_finalizers,
    validate_create=lambda claim: claims.claim_spec(claim.spec, _SPEC),
    validate_update=validate_update,
    warn=warn,
    reset_fields=STATUS,
    subresources=(status_subresource(validate_status),),
    delete_returns_object=True,
    columns=(
        claims.PHASE,
        Column("Volume", lambda claim: claim.spec.volume_name),
        Column(
            "Capacity", lambda claim: str(claim.status.capacity.get("storage", 0)) if claim.spec.volume_name else ""
        ),
        Column(
            "Access Modes",
            lambda claim: claims.spell_access_modes(claim.status.access_modes if claim.spec.volume_name else ()),
        ),
        Column("StorageClass", claims.class_of),
        claims.ATTRIBUTES_CLASS,
        AGE,
        claims.VOLUME_MODE,
    ),
)
