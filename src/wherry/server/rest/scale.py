"""The `scale` subresource: the caller sees and writes a Scale, and the object's count of replicas follows."""

from typing import Any

from wherry.api import errors
from wherry.api.causes import FieldPath
from wherry.api.errors import ApiError
from wherry.api.managedfields.fieldpath import ElementPath, of_names
from wherry.api.managedfields.managers import ManagedFields, VersionedSet, entries_of
from wherry.api.types.autoscaling_v1 import Scale, ScaleSpec
from wherry.api.types.meta import ManagedFieldsEntry, ObjectMeta
from wherry.api.types.objects import CustomObject, T
from wherry.kinds import columns
from wherry.kinds.kind import Column, Kind
from wherry.kinds.rules import non_negative
from wherry.server.rest.proposals import ProposedObject, check_name_and_namespace

_COUNTS: tuple[Column[Scale], ...] = (
    Column("Desired", lambda scale: scale.spec.replicas, "integer"),
    Column("Available", lambda scale: scale.status.replicas, "integer"),
)
_KIND = Kind(Scale, columns=(columns.PLAIN_NAME, *_COUNTS, columns.AGE))
_CUSTOM_KIND = Kind(Scale, columns=(*_COUNTS, Column("Age", columns.AGE.cell, "date")))
_SCALE = _KIND.resource
_REPLICAS = of_names(("spec", "replicas"))
_UNSET = -(2**31)  # The count that a patch starts from if a custom object has none.


def scale_kind(kind: Kind[Any]) -> Kind[Scale]:
    """Return the kind that describes the `scale` subresource of `kind`."""
    return _CUSTOM_KIND if kind.resource.type is CustomObject else _KIND


def read_scale(obj: T, kind: Kind[T]) -> Scale:
    assert kind.scaling
    if not kind.scaling.has_replicas(obj):
        raise errors.bad_request(f'the spec replicas field ".{".".join(kind.scaling.replicas)}" does not exist')
    return scale_of(obj, kind)


def scale_of(obj: T, kind: Kind[T]) -> Scale:
    assert kind.scaling
    meta = obj.metadata
    metadata = ObjectMeta(
        name=meta.name,
        namespace=meta.namespace,
        uid=meta.uid,
        resource_version=meta.resource_version,
        creation_timestamp=meta.creation_timestamp,
    )
    return _SCALE.stamp(kind.scaling.read(obj).replace(metadata=metadata))


def _no_apply() -> ApiError:
    why = "as in Kubernetes, an apply cannot change the scale of a custom object"
    return errors.bad_request(f"{why}: send a merge patch, or apply the replicas to the object itself")


class ProposedScale(ProposedObject[T]):
    def shown(self, obj: T) -> Scale:
        return scale_of(obj, self.kind)

    def from_shown(self, shown: Any, proposed: T, old: T | None) -> T:
        return self._scaled(proposed, shown)

    async def propose(self, old: T | None) -> T:
        """Scale the object through a Scale, in which each manager of its replicas owns `spec.replicas`."""
        assert old
        assert self.kind.scaling
        managed_fields = ManagedFields(old.metadata.managed_fields)
        owners = [
            VersionedSet(owned.manager._replace(api_version=_SCALE.api_version), frozenset([_REPLICAS]), owned.time)
            for owned in managed_fields.by_manager.values()
            if self._replicas_in(owned.manager.api_version) in owned.fields
        ]
        cannot_apply = self.is_apply and self.kind.resource.type is CustomObject
        if cannot_apply and not owners:
            raise _no_apply()
        before = self.shown(old).with_metadata(managed_fields=entries_of(owners))
        if not self.kind.scaling.has_replicas(old):
            before = before.replace(spec=ScaleSpec(replicas=_UNSET))
        scale = await ProposedObject(self.call, _KIND, self.now).propose(before)
        if cannot_apply and self._is_change(scale, before):
            raise _no_apply()
        if scale.spec.replicas == _UNSET:
            raise errors.bad_request("the object has no count of replicas yet: set spec.replicas in the Scale")
        entries = self._merged_managers(managed_fields, ManagedFields(scale.metadata.managed_fields))
        return self._scaled(old, scale).with_metadata(managed_fields=entries)

    def _is_change(self, applied: Scale, before: Scale) -> bool:
        """Return whether an apply changes the Scale. Applying 0 always does, since a Scale omits that count."""
        assert self.call.request.patch
        applies_zero = (self.call.request.patch.document.get("spec") or {}).get("replicas") == 0
        return applies_zero or applied != before.with_metadata(managed_fields=applied.metadata.managed_fields)

    def _replicas_in(self, api_version: str) -> ElementPath | None:
        kind = self.versions.kinds.get(api_version)
        return of_names(kind.scaling.replicas) if kind and kind.scaling else None

    def _merged_managers(self, of_object: ManagedFields, of_scale: ManagedFields) -> tuple[ManagedFieldsEntry, ...]:
        """Return the object's managed fields, with its replicas owned by their managers in the Scale.

        An updater is known by its API version too. So as in Kubernetes, one that keeps the replicas is taken for a
        newcomer, and gets a second entry for them.
        """
        newcomers = {identity: owned for identity, owned in of_scale.by_manager.items() if _REPLICAS in owned.fields}
        field_sets = []
        for identity, owned in of_object.by_manager.items():
            replicas = self._replicas_in(owned.manager.api_version)
            if replicas not in owned.fields:
                field_sets.append(owned)
            elif identity in of_scale.by_manager:
                field_sets.append(owned)
                newcomers.pop(identity, None)
            elif rest := owned.fields - {replicas}:
                field_sets.append(VersionedSet(owned.manager, rest, owned.time))
        version = self.kind.resource.api_version
        only_replicas = frozenset(filter(None, [self._replicas_in(version)]))
        field_sets += [
            VersionedSet(owned.manager._replace(api_version=version), only_replicas, None)
            for owned in newcomers.values()
        ]
        return entries_of([owned for owned in field_sets if owned.manager.api_version in self.versions.kinds])

    def _scaled(self, obj: T, scale: Scale) -> T:
        assert self.kind.scaling
        meta = check_name_and_namespace(scale, self.call).metadata
        causes = list(non_negative(scale.spec.replicas, FieldPath("spec.replicas")))
        if causes and self.kind.resource.type is not CustomObject:  # A custom object is refused by its own rules.
            raise errors.invalid(_SCALE.group, _SCALE.kind, meta.name, causes)
        # Without a version the write is unconditional, also for a kind whose updates otherwise need one.
        version = meta.resource_version or obj.metadata.resource_version
        return self.kind.scaling.write(obj, scale.spec.replicas).with_metadata(uid=meta.uid, resource_version=version)
