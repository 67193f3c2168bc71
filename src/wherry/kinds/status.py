"""Preparations for the many kinds that have a `spec` and a `status`."""

from collections.abc import Callable, Iterable
from typing import Any

from wherry.api.causes import Cause
from wherry.api.types.objects import T
from wherry.kinds.kind import FieldNames, Subresource

STATUS: tuple[FieldNames, ...] = (("status",),)
SPEC: tuple[FieldNames, ...] = (("spec",),)
CALLERS_METADATA = ("labels", "annotations", "finalizers", "owner_references")
_RESET_METADATA = (*CALLERS_METADATA, "deletion_timestamp", "self_link")


def clear_status(obj: Any, *_: object) -> Any:
    """Reset the status of a new object. Use this as a `prepare_create`."""
    return obj.replace(status=type(obj.status)())


def keep_status(new: Any, old: Any, *_: object) -> Any:
    """Ignore changes to the status. Use this as a `prepare_update`."""
    return new.replace(status=old.status)


def keep_spec(new: Any, old: Any, *_: object) -> Any:
    return new.replace(spec=old.spec)


def keep_metadata(new: T, old: T, kept: tuple[str, ...] = _RESET_METADATA) -> T:
    """Undo changes to the `kept` fields of the metadata, as upstream's `ResetObjectMetaForStatus` does."""
    return new.with_metadata(**{name: getattr(old.metadata, name) for name in kept})


def spec_of(obj: Any) -> object:
    """Return the spec. As a kind's `generation`, this makes each change of the spec a new generation."""
    return obj.spec


def status_subresource(validate: Callable[[T, T], Iterable[Cause]]) -> Subresource[T]:
    return Subresource("status", prepare=keep_spec, validate=validate, reset_fields=SPEC)


def defaulted_status_subresource(
    validate: Callable[[T, T], Iterable[Cause]], default: Callable[[T], T]
) -> Subresource[T]:
    """For a kind whose labels default to its template's. They come from the stored template, not from one sent."""

    def prepare(new: T, old: T, _: object) -> T:
        return default(keep_spec(new, old))

    return Subresource("status", prepare=prepare, validate=validate, reset_fields=SPEC)


def sole_status_subresource(
    validate: Callable[[T, T], Iterable[Cause]],
    status: Callable[[Any, Any], object] = lambda new, _: new.status,
    *,
    kept: tuple[str, ...] = _RESET_METADATA,
) -> Subresource[T]:
    """Make a status subresource that also ignores changes to labels, annotations, finalizers and owners."""

    def prepare(new: Any, old: Any, _: object) -> Any:
        return keep_metadata(new, old, kept).replace(spec=old.spec, status=status(new, old))

    return Subresource("status", prepare=prepare, validate=validate, reset_fields=(*SPEC, ("metadata",)))


def dropping_as_change(drop: Callable[[T], T]) -> Callable[[T, T, object], T]:
    """Make a `prepare_update` that raises the generation even for fields that are then dropped."""

    def prepare(new: T, old: T, _: object) -> T:
        kept = drop(new)
        return new if kept == new else kept.with_metadata(generation=old.metadata.generation + 1)

    return prepare
