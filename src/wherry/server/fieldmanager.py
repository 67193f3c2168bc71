"""Updates an object's `managedFields` during one write, as upstream's field manager does."""

from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Generic

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.managedfields import fieldpath, fields
from wherry.api.managedfields.apply import ApplyRequest, apply
from wherry.api.managedfields.compare import compare, is_same
from wherry.api.managedfields.fieldpath import ElementPath, SchemaMismatch
from wherry.api.managedfields.managers import FieldChanges, ManagedFields, Manager, VersionedSet
from wherry.api.managedfields.shapes import Shaper
from wherry.api.managedfields.unshared import unshared
from wherry.api.managedfields.versions import changes
from wherry.api.schema import Schema
from wherry.api.types.meta import ManagedFieldsEntry, ObjectMeta
from wherry.api.types.objects import CustomObject, Object, T
from wherry.api.values import Json, Time
from wherry.frozen import Frozen
from wherry.kinds import as_sent
from wherry.kinds.kind import Kind

_CLEARING = (ManagedFieldsEntry(),)
_MANAGED_FIELDS = ("metadata", "managedFields")
_MOST_SHAPES, _LONGEST_SHAPE = 16, 8192


class _ConversionError(SchemaMismatch):
    """A conversion webhook has failed, which is no fault of the request."""


class ApiVersions(Frozen):
    """The kinds under which one resource is served, by API version, and the conversion between them."""

    kinds: Mapping[str, Kind[Any]]
    convert: Callable[[Any, str], Awaitable[Object]]  # It neither prunes nor defaults.
    calls_webhook: bool = False


class Applied(Frozen):
    """The JSON of an object before and after an apply. The two share what has not changed."""

    live: Json
    merged: Json
    managed_fields: ManagedFields


def built_in_versions(kinds: Mapping[str, Kind[Any]]) -> ApiVersions:
    async def convert(obj: Any, api_version: str) -> Object:
        source, target = kinds[obj.api_version], kinds[api_version]
        stored = source.conversion.to_stored(obj) if source.conversion else obj
        converted: Object = target.conversion.from_stored(stored) if target.conversion else stored
        return target.resource.stamp(converted)

    return ApiVersions(kinds, convert)


def _plain(obj: Object) -> Json:
    """Convert an object to JSON without `managedFields`. The result shares a custom object's body: do not change it."""
    metadata = obj.metadata.replace(managed_fields=())
    if isinstance(obj, CustomObject):
        return {"apiVersion": obj.api_version, "kind": obj.kind, "metadata": json.to_plain(metadata), **obj.body}
    return json.to_plain(obj.replace(metadata=metadata))


def _blank(kind: Kind[T]) -> T:
    resource = kind.resource
    return kind.blank(resource.stamp(resource.type(metadata=ObjectMeta())))


@lru_cache(maxsize=128)
def _shapes(kind: Kind[Any]) -> tuple[Shaper, dict[Hashable, dict[str, FieldChanges]]]:
    """Return a built-in kind's shaper, and the fields that its recent shapes own."""
    return Shaper(kind.schema, _plain(_blank(kind))), {}


class FieldManager(Generic[T]):
    def __init__(self, kind: Kind[T], versions: ApiVersions, manager: Manager, time: Time) -> None:
        self._kind, self._versions, self._manager, self._time = kind, versions, manager, time
        self._is_custom = kind.resource.type is CustomObject
        target = kind.subresource(manager.subresource) or kind
        self._reset_fields = list(map(fieldpath.of_names, target.reset_fields))

    def schema(self, api_version: str) -> Schema:
        return self._versions.kinds[api_version].schema

    def reset_fields(self, api_version: str) -> Sequence[ElementPath]:
        """Return the fields that the request cannot own.

        A custom resource has them only in the request's version, but from 1.35 its subresource has them in each.
        """
        if not self._is_custom or api_version == self._manager.api_version:
            return self._reset_fields
        other = self._versions.kinds[api_version].subresource(self._manager.subresource)
        return list(map(fieldpath.of_names, other.reset_fields)) if other and self._kind.minor >= 35 else ()

    async def convert(self, value: Json, source: str, target: str) -> Json:
        if source == target:
            return value
        try:
            obj = json.from_plain(value, self._versions.kinds[source].resource.type)
        except ApiError as error:
            raise SchemaMismatch(error.message) from None
        try:
            converted = await self._versions.convert(obj, target)
        except ApiError as error:
            raise _ConversionError(error.message) from None
        plain = _plain(converted)
        if self._is_custom:
            plain["metadata"] = value.get("metadata")
        fields.check(plain, self.schema(target))
        return plain

    def _reconcile(self, managed_fields: ManagedFields) -> None:
        """Bring the managed fields up to date with the resource's present versions and schemas."""
        for owned in list(managed_fields.by_manager.values()):
            kind = self._versions.kinds.get(owned.manager.api_version)
            if not kind and self._is_custom:
                raise SchemaMismatch(
                    f"managedFields has an entry of {owned.manager} for {owned.manager.api_version}, which the "
                    "definition no longer has: remove that entry, or clear managedFields"
                )
            if not kind and owned.manager.identity == self._manager.identity:  # The applier keeps its time.
                managed_fields.by_manager[self._manager.identity] = VersionedSet(self._manager, frozenset(), owned.time)
            elif not kind:
                managed_fields.put(owned.manager, frozenset(), None)
            elif self._is_custom:
                managed_fields.put(owned.manager, fields.reconciled(owned.fields, kind.schema), owned.time)

    def _check_configuration(self, configuration: Json) -> None:
        try:
            fields.check(configuration, self._kind.schema)
        except SchemaMismatch as error:  # The code and the opening words are upstream's, which clients match on.
            raise ApiError(500, f"failed to create typed patch object: {error}", reason="") from None

    async def apply(self, old: T | None, configuration: Json, *, force: bool) -> Applied:
        version = self._manager.api_version
        live = _plain(old or _blank(self._kind))
        if self._kind.has_raw_json:  # Numbers are compared by value, so `1` for `1.0` changes nothing.
            live = json.with_whole_numbers(live)
        try:
            managed_fields = ManagedFields(old.metadata.managed_fields if old else ())
            if old:
                fields.check(live, self._kind.schema, allow_duplicates=True)
            if old and not managed_fields.by_manager:
                earlier = Manager("before-first-apply", "Update", version, self._manager.subresource)
                existing = await changes(_plain(_blank(self._kind)), live, version, managed_fields, self)
                managed_fields.record_update(earlier, existing, self._time)
            self._reconcile(managed_fields)
            for other in managed_fields.api_versions:
                await self.convert(live, version, other)  # The object must fit each version that a manager has used.
            self._check_configuration(configuration)
            request = ApplyRequest(self._manager, configuration, force)
            merged = await apply(live, request, managed_fields, self, self._time)
        except _ConversionError as error:
            raise ApiError(500, str(error), reason="") from None
        except SchemaMismatch as error:
            why = "the object does not fit its schema, in this version or in one that a manager has used"
            raise ApiError(422, f"{why}. Mend it with an update or a merge patch: {error}") from None
        return Applied(live, live if is_same(merged, live) else merged, managed_fields)

    async def update(self, new: T, old: T | None, details: as_sent.Details) -> T:
        """Record the caller as the manager of each field that it changed."""
        stored = old.metadata.managed_fields if old else ()
        sent = () if self._manager.subresource else new.metadata.managed_fields
        if sent == _CLEARING or (_MANAGED_FIELDS in details and not self._manager.subresource):
            sent = stored = ()
        managed_fields = _readable(sent) or _readable(stored)
        if old and not managed_fields:  # They were cleared, and stay so until the next apply.
            return new.with_metadata(managed_fields=())
        managed_fields = managed_fields or ManagedFields()
        try:
            self._reconcile(managed_fields)
            if old or managed_fields.by_manager or self._is_custom:
                changed = await self._changes(old or _blank(self._kind), new, managed_fields, details)
            else:
                changed = await self._first_changes(new, details)
        except SchemaMismatch:  # As in Kubernetes, managed fields that cannot be updated are cleared.
            return new.with_metadata(managed_fields=())
        managed_fields.record_update(self._manager, changed, self._time)
        return new.with_metadata(managed_fields=managed_fields.entries())

    async def _first_changes(self, new: T, details: as_sent.Details) -> dict[str, FieldChanges]:
        """Return the fields of a new object, which are worked out once for all objects of its shape."""
        shaper, known = _shapes(self._kind)
        shape = shaper.shape(json.encode(new.with_metadata(name="", managed_fields=())))
        key = shape, repr(details), self._manager.subresource
        if not (changed := known.get(key)):
            changed = await self._changes(_blank(self._kind), new, ManagedFields(), details)
            if len(known) >= _MOST_SHAPES:
                known.clear()
            if len(shape) < _LONGEST_SHAPE:
                known[key] = changed
        return changed

    async def _changes(
        self, old: T, new: T, managed_fields: ManagedFields, details: as_sent.Details
    ) -> dict[str, FieldChanges]:
        kind, version = self._kind, self._manager.api_version
        if self._is_custom:
            before, after = _plain(old), _plain(new)
            fields.check(after, kind.schema, allow_duplicates=True)
            replaced = {key: part for key, part in before.items() if not is_same(part, after.get(key))}
            fields.check(replaced, kind.schema, allow_duplicates=True)
            return await changes(before, after, version, managed_fields, self)
        is_one_version = managed_fields.api_versions <= {version}
        if is_one_version and not details:
            old, new = unshared(old.with_metadata(managed_fields=()), new.with_metadata(managed_fields=()), kind.schema)
        before, after = _plain(old), _plain(new)
        as_sent.restore(after, details, kind.schema, kind.undefaulted_if_empty)
        if is_one_version:
            return {version: FieldChanges.of(compare(before, after, kind.schema, is_typed=True), self._reset_fields)}
        return await changes(before, after, version, managed_fields, self)


def _readable(entries: tuple[ManagedFieldsEntry, ...]) -> ManagedFields | None:
    try:
        return ManagedFields(entries) if entries else None
    except SchemaMismatch:
        return None
