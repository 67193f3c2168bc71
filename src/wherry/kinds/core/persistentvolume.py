"""PersistentVolume: a piece of storage that a claim can be bound to."""

from collections.abc import Iterator, Sequence

from wherry.api.causes import FieldPath
from wherry.api.types.core import (
    NodeSelectorRequirement,
    PersistentVolume,
    PersistentVolumeSpec,
    PersistentVolumeStatus,
)
from wherry.api.values import Time
from wherry.kinds import metadata
from wherry.kinds.columns import AGE
from wherry.kinds.defaulting import defaults_for
from wherry.kinds.kind import Column, Kind, RequestContext, Subresource
from wherry.kinds.podspec import warnings
from wherry.kinds.rules import Causes, unchanged
from wherry.kinds.status import SPEC, STATUS, keep_status
from wherry.kinds.volumes import claims, defaults, persistent

_SPEC = FieldPath("spec")


def prepare_create(volume: PersistentVolume, context: RequestContext) -> PersistentVolume:
    return volume.replace(
        status=PersistentVolumeStatus(phase="Pending", last_phase_transition_time=Time.of(context.now))
    )


def prepare_status(new: PersistentVolume, old: PersistentVolume, context: RequestContext) -> PersistentVolume:
    since, before = new.status.last_phase_transition_time, old.status.last_phase_transition_time
    if since in (None, before):
        since = before if new.status.phase == old.status.phase else Time.of(context.now)
    return new.replace(spec=old.spec, status=new.status.replace(last_phase_transition_time=since))


def validate(volume: PersistentVolume) -> Causes:
    yield from metadata.strict_finalizers(volume)
    yield from persistent.volume_spec(volume.spec, volume.metadata.name, _SPEC)


def _with_current_labels(spec: PersistentVolumeSpec, old: PersistentVolumeSpec) -> bool:
    """Return whether the node affinity is unchanged, but for deprecated labels replaced by their successors."""
    after, before = (each.node_affinity and each.node_affinity.required for each in (spec, old))
    if not (after and before) or len(after.node_selector_terms) != len(before.node_selector_terms):
        return after == before
    return all(
        _are_successors(term.match_fields, was.match_fields)
        and _are_successors(term.match_expressions, was.match_expressions)
        for term, was in zip(after.node_selector_terms, before.node_selector_terms, strict=True)
    )


def _are_successors(new: Sequence[NodeSelectorRequirement], old: Sequence[NodeSelectorRequirement]) -> bool:
    """As upstream, an empty key succeeds any that has no successor. Another rule refuses it."""
    return len(new) == len(old) and all(
        requirement in (earlier, earlier.replace(key=warnings.SUCCESSORS.get(earlier.key, "")))
        for requirement, earlier in zip(new, old, strict=True)
    )


def validate_update(new: PersistentVolume, old: PersistentVolume) -> Causes:
    spec, before = new.spec, old.spec
    if spec.csi and before.csi and not before.csi.controller_expand_secret_ref:  # This one can be added later.
        spec = spec.replace(csi=spec.csi.replace(controller_expand_secret_ref=None))
    if any(getattr(spec, source) != getattr(before, source) for source in persistent.SOURCES):
        yield (_SPEC / "persistentvolumesource").forbidden("spec.persistentvolumesource is immutable after creation")
    yield from unchanged(spec.volume_mode, before.volume_mode, FieldPath("volumeMode"))
    if before.node_affinity and not _with_current_labels(spec, before):
        yield FieldPath("nodeAffinity").immutable()
    if before.volume_attributes_class_name is not None and spec.volume_attributes_class_name is None:
        yield (_SPEC / "volumeAttributesClassName").forbidden("can be changed, but not removed")


def warn(volume: PersistentVolume, _: PersistentVolume | None) -> Iterator[str]:
    spec = volume.spec
    yield from claims.class_annotation_warning(volume)
    if spec.persistent_volume_reclaim_policy == "Recycle":
        yield "spec.persistentVolumeReclaimPolicy: Recycle is deprecated; use dynamic provisioning instead"
    required = spec.node_affinity.required if spec.node_affinity else None
    for index, term in enumerate(required.node_selector_terms if required else ()):
        yield from warnings.node_term(term, (_SPEC / "nodeAffinity.required.nodeSelectorTerms")[index])
    yield from warnings.retired_volume(spec, _SPEC)


def _claim(volume: PersistentVolume) -> str:
    claim = volume.spec.claim_ref
    return f"{claim.namespace}/{claim.name}" if claim else ""


KIND: Kind[PersistentVolume] = Kind(
    PersistentVolume,
    short_names=("pv",),
    default=defaults_for(
        PersistentVolume, spec=defaults.persistent_spec, status=defaults_for(PersistentVolumeStatus, phase="Pending")
    ),
    prepare_create=prepare_create,
    prepare_update=keep_status,
    validate=validate,
    validate_update=validate_update,
    warn=warn,
    reset_fields=STATUS,
    subresources=(Subresource("status", prepare=prepare_status, reset_fields=SPEC),),
    delete_returns_object=True,
    columns=(
        Column("Capacity", lambda volume: str(volume.spec.capacity["storage"])),
        Column("Access Modes", lambda volume: claims.spell_access_modes(volume.spec.access_modes)),
        Column("Reclaim Policy", lambda volume: volume.spec.persistent_volume_reclaim_policy),
        claims.PHASE,
        Column("Claim", _claim),
        Column("StorageClass", claims.class_of),
        claims.ATTRIBUTES_CLASS,
        Column("Reason", lambda volume: volume.status.reason),
        AGE,
        claims.VOLUME_MODE,
    ),
)
