"""The pure steps of a write: the server's own fields, the kind's preparation, and validation."""

from collections.abc import Iterable
from itertools import chain

from wherry.api import errors, names
from wherry.api.causes import Cause
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.level import ApiLevel
from wherry.api.requests import Request
from wherry.api.types.meta import ManagedFieldsEntry
from wherry.api.types.objects import CustomObject, Object, T
from wherry.api.values import Time
from wherry.kinds import as_sent, metadata
from wherry.kinds.conditional import at_level
from wherry.kinds.kind import Kind, RequestContext
from wherry.kinds.rules import RATCHETED
from wherry.kinds.spelling import Sent
from wherry.server.call import Call

_CONTROL_PLANE = ("system:kube-", "system:serviceaccount:kube-system:")


def for_create(new: T, kind: Kind[T], uid: str, context: RequestContext) -> T:
    meta = new.metadata.replace(
        uid=uid,
        creation_timestamp=Time.of(context.now),
        generation=1 if kind.generation else new.metadata.generation,
        self_link="",
        deletion_timestamp=None,
        deletion_grace_period_seconds=None,
    )
    return kind.prepare_create(kind.drop_disabled(new.replace(metadata=meta), None), context)


def for_update(new: T, old: T, kind: Kind[T], call: Call, context: RequestContext) -> T:
    meta, before, request = new.metadata, old.metadata, call.request
    _check_preconditions(new, old, kind, request)
    grace = meta.deletion_grace_period_seconds
    meta = meta.replace(
        uid=meta.uid or before.uid,
        resource_version=before.resource_version,
        generation=before.generation,
        creation_timestamp=before.creation_timestamp,
        self_link=meta.self_link if request.dry_run else "",
        deletion_timestamp=before.deletion_timestamp or meta.deletion_timestamp,
        deletion_grace_period_seconds=before.deletion_grace_period_seconds if grace is None else grace,
    )
    subresource = kind.subresource(request.subresource)
    prepare = subresource.prepare if subresource else kind.prepare_update
    sent = new.replace(metadata=meta)
    kept = sent if subresource and subresource.keeps_disabled else kind.drop_disabled(sent, old)
    new = prepare(kept, old, context)
    if not kind.generation or request.subresource == "status":
        return new
    is_change = kind.dropping_is_change and kept is not sent
    if not is_change and kind.generation(_as_sent(new, kind, call)) == kind.generation(old):
        return new
    return new.with_metadata(generation=before.generation + 1)


def with_spelling(new: T, old: T | None, kind: Kind[T], call: Call) -> T:
    """Keep the caller's spelling. That of wherry's components does not count, as they patch where upstream's put."""
    if not kind.spelling or call.request.subresource:
        return new
    if call.origin == "component" or call.user.name.startswith(_CONTROL_PLANE):
        return new
    patch = call.request.patch
    sent = Sent(patch.document, b"", patch.type) if patch else Sent(call.request.document, call.body, None)
    return kind.spelling(new, old, sent)


def _as_sent(new: T, kind: Kind[T], call: Call) -> T:
    if not call.details:
        return new
    reset = (kind.subresource(call.request.subresource) or kind).reset_fields
    details = {route: sent for route, sent in call.details.items() if route[:1] not in reset}
    if isinstance(new, CustomObject):
        details = {("body", *route): sent for route, sent in details.items()}
    return as_sent.with_details(new, details, kind.undefaulted_if_empty)


def with_reset_fields_of(old: Object, new: Object, kind: Kind[T], subresource: str) -> Object:
    """Put back, in the stored version, what a write cannot change. The way through another version may have."""
    reset = (kind.subresource(subresource) or kind).reset_fields
    return new.replace(**{name: getattr(old, name) for name in ("spec", "status") if (name,) in reset})


def _check_preconditions(new: T, old: T, kind: Kind[T], request: Request) -> None:
    meta, before, resource = new.metadata, old.metadata, kind.resource
    if request.verb == "update" and meta.uid and meta.uid != before.uid:
        why = f"Precondition failed: UID in precondition: {meta.uid}, UID in object meta: {before.uid}"
        raise errors.conflict(resource, before.name, why)
    if meta.resource_version in ("", "0"):
        if kind.update_needs_version:
            cause = (metadata.METADATA / "resourceVersion").invalid("must be specified for an update", 0)
            raise errors.invalid(resource.group, resource.plural, before.name, [cause])
    elif not meta.resource_version.isdecimal():
        raise ApiError(500, f"metadata.resourceVersion {meta.resource_version!r} is not one of this server's", "")
    elif meta.resource_version != before.resource_version:
        raise errors.modified(resource, before.name)


def validate_create(new: T, kind: Kind[T], call: Call, level: ApiLevel) -> None:
    new = _as_sent(new, kind, call)
    causes = list(at_level(level, chain(kind.validate(new), kind.validate_create(new))))
    if not (causes and kind.checks_metadata_last):
        causes = [*at_level(level, metadata.on_create(new.metadata, kind.name_rule)), *causes]
    _refuse(new, kind, causes)
    call.warnings += kind.warn(new, None)


def check_unversioned(new: Object, request: Request) -> None:
    if request.verb == "create" and new.metadata.resource_version not in ("", "0") and not request.dry_run:
        raise ApiError(500, "resourceVersion should not be set on objects to be created", "")


def validate_update(new: T, old: T, kind: Kind[T], call: Call, level: ApiLevel) -> None:
    new = _as_sent(new, kind, call)
    subresource = kind.subresource(call.request.subresource)
    rules = subresource.validate(new, old) if subresource else chain(kind.validate(new), kind.validate_update(new, old))
    if subresource and new.metadata.finalizers != old.metadata.finalizers:  # What the kind asks of them holds here too.
        rules = chain(rules, (cause for cause in kind.validate(new) if cause.field.startswith("metadata.finalizers")))
    if new.metadata.generate_name != old.metadata.generate_name:
        name_rule = kind.name_rule if kind.update_checks_prefix and not subresource else names.path_segment
        rules = chain(metadata.name_prefix(new.metadata, name_rule), rules)

    def stored_faults() -> Iterable[Cause]:
        return chain(
            kind.validate(old), kind.validate_create(old), subresource.validate(old, old) if subresource else ()
        )

    causes = [*metadata.on_update(new.metadata, old.metadata), *at_level(level, rules, stored_faults)]
    call.warnings += [f"{cause.field}: {cause.message}" for cause in causes if cause.reason == RATCHETED]
    _refuse(new, kind, (cause for cause in causes if cause.reason != RATCHETED))
    call.warnings += (subresource or kind).warn(new, old)


def _refuse(obj: T, kind: Kind[T], causes: Iterable[Cause]) -> None:
    if causes := list(causes):
        group = kind.conversion.stored_as.group if kind.conversion else obj.api_version.rpartition("/")[0]
        raise errors.invalid(group, obj.kind, obj.metadata.name, causes)


def is_released(obj: T, kind: Kind[T]) -> bool:
    """Return whether an object is terminating, and nothing holds it any more."""
    meta = obj.metadata
    return obj.is_terminating and not (meta.finalizers or meta.deletion_grace_period_seconds or kind.is_held(obj))


def changes_nothing(new: Object, old: Object) -> bool:
    """Compare two objects but for the times in `managedFields`.

    Bytes decide, as equal quantities may differ in text.
    """
    if not _same_but_for_times(new.metadata.managed_fields, old.metadata.managed_fields):
        return False
    new = new.with_metadata(managed_fields=old.metadata.managed_fields)
    return new == old and json.encode(new) == json.encode(old)


def _same_but_for_times(new: Iterable[ManagedFieldsEntry], old: Iterable[ManagedFieldsEntry]) -> bool:
    """An entry that gains or loses its time, as one does in a write to `scale`, is a change if that moves it."""
    after, before = _timeless(new), _timeless(old)
    return list(after) == list(before) or after == before


def _timeless(entries: Iterable[ManagedFieldsEntry]) -> dict[ManagedFieldsEntry, bool]:
    """Each entry without its time, and whether it had none."""
    return {entry.replace(time=None): entry.time is None for entry in entries}
