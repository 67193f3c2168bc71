"""Deletes an object at once, or marks it as terminating while finalizers or a grace period hold it."""

from contextlib import suppress
from datetime import datetime, timedelta

from wherry.api import errors
from wherry.api.causes import FieldPath
from wherry.api.types.meta import DeleteOptions, Status, StatusDetails
from wherry.api.types.objects import Object, T
from wherry.api.values import Time
from wherry.frozen import replace
from wherry.kinds.kind import Kind
from wherry.kinds.rules import Causes, one_of
from wherry.server.call import Call, Outcome
from wherry.server.chains.admission import Attributes
from wherry.server.registry import RestStorage
from wherry.server.rest.pipeline import Pipeline
from wherry.server.rest.preparation import is_released
from wherry.store.entry import Entry
from wherry.store.journals import RevisionConflict

_FINALIZERS = {"Orphan": "orphan", "Foreground": "foregroundDeletion"}
_LONGEST_GRACE = 100 * 365 * 86400  # Keeps the deadline inside the calendar.


def check_options(options: DeleteOptions) -> None:
    def causes() -> Causes:
        at = FieldPath("propagationPolicy")
        if options.propagation_policy is not None and options.orphan_dependents is not None:
            yield at.invalid("set this or orphanDependents, not both", options.propagation_policy)
        yield from one_of(options.propagation_policy, ("Foreground", "Background", "Orphan"), at)
        for value in options.dry_run:
            yield from one_of(value, ("All",), FieldPath("dryRun"))

    if found := list(causes()):
        raise errors.invalid("meta.k8s.io", "DeleteOptions", "", found)


async def delete(pipeline: Pipeline, call: Call, storage: RestStorage[T], *, is_admitted: bool = False) -> Outcome:
    request, kind = call.request, storage.kind
    options = request.deletion
    check_options(options)
    if request.name in kind.permanent:
        raise errors.forbidden(kind.resource, request.name, "the cluster needs it, so it cannot be deleted")
    dry_run = request.dry_run or bool(options.dry_run)
    call.request = request = replace(request, dry_run=dry_run)
    if kind.default_propagation_warning and options.propagation_policy is None and options.orphan_dependents is None:
        call.warnings.append(kind.default_propagation_warning)
    while True:
        entry = await pipeline.read(storage, (request.namespace, request.name))
        if not entry:
            raise errors.not_found(kind.resource, request.name)
        old = await storage.object_of(entry)
        check_preconditions(old, kind, options)
        if not is_admitted:
            await pipeline.admission.admit(Attributes(call, "DELETE", None, old))
        new = marked(old, kind, options, pipeline.clock.now())
        with suppress(RevisionConflict):
            if not is_released(new, kind):
                code = 202 if options.orphan_dependents is False else 200
                return Outcome(await pipeline.commit(storage, new, entry, call, dry_run=dry_run), code)
            had_run_out = old.is_terminating and not old.metadata.deletion_grace_period_seconds
            if kind.grace_period and not had_run_out:  # Watchers learn from the last state that its time ran out.
                entry = await pipeline.commit(storage, new, entry, call, dry_run=dry_run)
                old = new
            gone = await pipeline.remove(call, storage, entry, old, dry_run=dry_run)
            return Outcome(Entry(gone) if kind.delete_returns_object else _success(gone, kind))


def _success(obj: T, kind: Kind[T]) -> Status:
    resource, meta = kind.resource, obj.metadata
    details = StatusDetails(name=meta.name, group=resource.group, kind=resource.plural, uid=meta.uid)
    return Status(kind="Status", api_version="v1", status="Success", details=details)


def check_preconditions(obj: T, kind: Kind[T], options: DeleteOptions) -> None:
    if not (expected := options.preconditions):
        return
    meta = obj.metadata
    for field, wanted, actual in (
        ("UID", expected.uid, meta.uid),
        ("ResourceVersion", expected.resource_version, meta.resource_version),
    ):
        if wanted is not None and wanted != actual:
            why = f"the {field} in the precondition ({wanted}) does not match the {field} in record ({actual})"
            raise errors.conflict(replace(kind.resource, plural=kind.resource.kind), meta.name, why)


def marked(obj: T, kind: Kind[T], options: DeleteOptions, now: datetime) -> T:
    """Set the deletion timestamp, and the finalizer that tells the garbage collector what to do with dependents."""
    meta, asked = obj.metadata, options.grace_period_seconds
    if asked is not None:
        asked = 1 if asked < 0 else min(asked, _LONGEST_GRACE)
    if meta.deletion_timestamp and meta.deletion_grace_period_seconds:
        if asked is None or asked >= meta.deletion_grace_period_seconds:
            return obj
        deadline = meta.deletion_timestamp - timedelta(seconds=meta.deletion_grace_period_seconds - asked)
        obj = obj.with_metadata(
            deletion_timestamp=Time.of(max(deadline, now)),
            deletion_grace_period_seconds=asked if deadline >= now else min(asked, 1),
        )
    elif not meta.deletion_timestamp:
        begun = kind.mark_deleted(obj.with_metadata(deletion_timestamp=Time.of(now)))
        if kind.is_held(begun) or begun.metadata.finalizers != meta.finalizers:  # The kind has a clean-up of its own.
            obj = begun
        else:
            grace = min(kind.grace_period(obj, asked), _LONGEST_GRACE) if kind.grace_period else 0
            obj = begun.with_metadata(
                deletion_timestamp=Time.of(now + timedelta(seconds=grace)),
                deletion_grace_period_seconds=grace,
                generation=meta.generation + 1 if meta.generation > 0 else meta.generation,
            )
    return obj.with_metadata(finalizers=_finalizers(obj, options, kind.default_propagation))


def _finalizers(obj: Object, options: DeleteOptions, default: str | None) -> tuple[str, ...]:
    present = obj.metadata.finalizers
    if default is None:
        return tuple(name for name in present if name not in _FINALIZERS.values())
    policy = options.propagation_policy
    if options.orphan_dependents is not None:
        policy = "Orphan" if options.orphan_dependents else "Background"
    if policy is None and any(name in present for name in _FINALIZERS.values()):
        return present
    wanted = _FINALIZERS.get(policy or default)
    kept = tuple(name for name in present if name == wanted or name not in _FINALIZERS.values())
    return (*kept, wanted) if wanted and wanted not in kept else kept
