"""Builds the object that a create, update or patch proposes, with its managed fields up to date."""

from datetime import datetime
from typing import Any, Generic, cast

from wherry.api import errors
from wherry.api.causes import FieldPath
from wherry.api.codecs import json
from wherry.api.codecs.rebuilding import rebuilt
from wherry.api.errors import ApiError
from wherry.api.managedfields.apply import with_last_applied
from wherry.api.managedfields.compare import is_same
from wherry.api.managedfields.managers import Manager
from wherry.api.patch import json_patch, merge, strategic
from wherry.api.patch.merge_from import MergeFromPatch
from wherry.api.requests import Patch, PatchType
from wherry.api.types.objects import CustomObject, Object, Resource, T
from wherry.api.values import Json, Time
from wherry.kinds import as_sent
from wherry.kinds.kind import Kind
from wherry.server.call import Call
from wherry.server.fieldmanager import ApiVersions, Applied, FieldManager, built_in_versions
from wherry.server.large_objects import Compute, on_the_loop

_WHOLE_OBJECT = ("kind", "api_version", "metadata")


def check_type(obj: T, resource: Resource[Object], *, is_patched: bool = False) -> T:
    """Check an object's kind and API version against the resource, and fill them in if they are missing."""
    is_abridged = resource.type is not CustomObject and obj.api_version in (
        f"{resource.group}/",
        f"{resource.group}/{resource.version}",
    )
    if resource.type is CustomObject and (is_patched or obj.api_version == resource.api_version):
        _validate_custom_type(obj, resource)
    for field, said, expected in (
        ("kind", obj.kind, resource.kind),
        ("apiVersion", "" if is_abridged else obj.api_version, resource.api_version),
    ):
        if said != expected and (said or resource.type is CustomObject):
            raise errors.bad_request(f"the body's {field} is {said!r}, but this URL takes {expected!r}")
    return resource.stamp(obj)


def _validate_custom_type(obj: Object, resource: Resource[Object]) -> None:
    fields = (("kind", obj.kind, resource.kind), ("apiVersion", obj.api_version, resource.api_version))
    causes = [FieldPath(name).invalid(f"must be {wanted}", said) for name, said, wanted in fields if said != wanted]
    if causes and obj.kind and obj.api_version:
        raise errors.invalid(obj.api_version.rpartition("/")[0], obj.kind, obj.metadata.name, causes)


def check_name_and_namespace(obj: T, call: Call) -> T:
    request, meta = call.request, obj.metadata
    if meta.namespace and request.namespace and meta.namespace != request.namespace:
        raise errors.bad_request(
            "the namespace of the provided object does not match the namespace sent on the request: "
            f"{meta.namespace!r} and {request.namespace!r}"
        )
    if request.name and meta.name != request.name:
        raise errors.bad_request(
            f"the name of the object ({meta.name}) does not match the name on the URL ({request.name})"
        )
    return obj if meta.namespace == request.namespace else obj.with_metadata(namespace=request.namespace)


def apply_field_validation(call: Call) -> None:
    """Deal with unknown and duplicate fields as `fieldValidation` asks."""
    notices = sorted(call.notices, key=lambda notice: not notice.startswith("unknown"))
    call.notices = []
    request = call.request
    if notices and request.field_validation == "Strict":
        why = f"strict decoding error: {', '.join(notices)}"
        is_plain_patch = request.patch and request.patch.type != PatchType.APPLY
        if is_plain_patch:
            raise _bad_patch(why)
        raise errors.bad_request(f"{request.resource.kind} cannot be read: {why}")
    if request.field_validation != "Ignore":
        call.warnings += notices


def _bad_patch(why: str) -> ApiError:
    return errors.invalid("", "", "", [FieldPath("patch").invalid(why)])


def patched(old: T, patch: Patch, kind: Kind[T], call: Call) -> T:
    """Apply a patch. Top-level fields that it does not mention are never converted, and stay shared."""
    cls, schema, resource = type(old), kind.schema, kind.resource
    # A custom object takes no short cut, since its caller may yet change its body.
    if isinstance(patch, MergeFromPatch) and patch.old is old and cls is not CustomObject:
        return check_type(cast(T, patch.new), resource).with_metadata(resource_version=old.metadata.resource_version)
    document = patch.document
    touched = cls.__struct_fields__
    if patch.type != PatchType.JSON:
        if not isinstance(document, dict):
            raise errors.bad_request("a merge patch must be a map")
        may_reach_all = kind.has_raw_json or any(key.startswith("$") for key in document)
        if cls is not CustomObject and not may_reach_all:
            names = zip(touched, cls.__struct_encode_fields__, strict=True)
            touched = tuple(name for name, key in names if key in document or name in _WHOLE_OBJECT)
        if isinstance(metadata := document.get("metadata", {}), dict) and "managedFields" not in metadata:
            old = old.with_metadata(managed_fields=())
    before = json.to_plain_parts(old, touched)
    match patch.type:
        case PatchType.JSON:
            after = json_patch.apply(before, document)
        case PatchType.STRATEGIC:
            after = strategic.apply(before, document, schema)
            if kind.has_raw_json or not is_same(document, json.with_whole_numbers(document)):
                after = json.with_whole_numbers(after)
        case _:
            after = merge.apply(before, document)
    new = None if cls is CustomObject else rebuilt(old, before, after, schema.minor)
    try:
        new = new or json.from_plain(after, cls, call.notice, minor=schema.minor)
        new = check_type(new, resource, is_patched=True)
    except ApiError as error:
        raise (error if error.code == 422 else _bad_patch(error.message)) from None
    if cls is not CustomObject:
        call.details = as_sent.details_in(after)
    return new.replace(**{name: getattr(old, name) for name in cls.__struct_fields__ if name not in touched})


def check_configuration(call: Call, resource: Resource[Object]) -> dict[str, Json]:
    """Check the body of an apply, and return it."""
    assert call.request.patch
    document = call.request.patch.document
    if not isinstance(document, dict) or not isinstance(metadata := document.get("metadata") or {}, dict):
        raise errors.bad_request("an applied configuration, and its metadata, must be maps")
    if (document.get("apiVersion"), document.get("kind")) != (resource.api_version, resource.kind):
        raise errors.bad_request(
            f"apply needs apiVersion: {resource.api_version} and kind: {resource.kind} in the body"
        )
    if metadata.get("managedFields") is not None:
        raise errors.bad_request("metadata.managedFields must be nil: remove it from what you apply")
    whole: dict[str, Json] = json.with_whole_numbers(document)
    return whole


class ProposedObject(Generic[T]):
    """Builds the new object of a write to the main resource, or to a subresource such as `status`."""

    def __init__(
        self,
        call: Call,
        kind: Kind[T],
        now: datetime,
        versions: ApiVersions | None = None,
        compute: Compute = on_the_loop,
    ) -> None:
        """Prepare one try at a write. Without `versions`, the kind has only its own version.

        `compute` runs the write's pure steps.
        """
        self.call, self.kind, self.now = call, kind, now
        request, api_version = call.request, kind.resource.api_version
        self.versions = versions or built_in_versions({api_version: kind})
        self.is_apply = bool(request.patch and request.patch.type == PatchType.APPLY)
        manager = Manager(request.manager, "Apply" if self.is_apply else "Update", api_version, request.subresource)
        self.compute: Compute = compute
        self._applied_metadata: Json = None
        self._field_manager = FieldManager(kind, self.versions, manager, Time.of(now))

    def shown(self, obj: T) -> Any:
        """Return the object as the caller and admission see it."""
        return obj

    def from_shown(self, shown: Any, proposed: T, old: T | None) -> T:
        """Return the object to store, after an admission plugin has changed what it was shown."""
        return self.kind.default(cast(T, shown))

    def unstored(self, new: T) -> T:
        """Return the reply to a write that ends a deletion. As it is never stored, what was applied stays as it was."""
        if isinstance(new, CustomObject) and self._applied_metadata:
            return cast(T, as_sent.with_empty_metadata(new, self._applied_metadata))
        return new

    async def propose(self, old: T | None) -> T:
        call, kind, request = self.call, self.kind, self.call.request
        if self.is_apply:  # What is applied is validated as it stands, and pruned only when it is read again.
            new = await self._applied(old)
        elif old and request.patch:
            new = self._decoded(patched(old, request.patch, kind, call))
        else:
            if request.document and kind.resource.type is not CustomObject:
                call.details = as_sent.details_in(request.document)
            new = self._decoded(check_type(cast(T, request.body), kind.resource))
        apply_field_validation(call)
        new = check_name_and_namespace(new, call)
        if not old:  # The server's own fields, which the caller must not come to own.
            new = new.with_metadata(deletion_timestamp=None, deletion_grace_period_seconds=None)
        if not request.patch:  # After a patch, Kubernetes records the owners of fields first.
            new = self._with_distinct_owners(new)
        if not self.is_apply:
            new = await self._field_manager.update(new, old, call.details)
        return self._with_distinct_owners(new) if request.patch else new

    def _with_distinct_owners(self, obj: T) -> T:
        owners = obj.metadata.owner_references
        if len(owners) < 2 or len(set(owners)) == len(owners):
            return obj
        self.call.warnings.append(".metadata.ownerReferences contains duplicate entries: each is kept once")
        return obj.with_metadata(owner_references=tuple(dict.fromkeys(owners)))

    def _decoded(self, sent: T) -> T:
        """Prune and default what the caller sent."""
        if isinstance(sent, CustomObject):
            self.call.details = as_sent.whole_floats_in(sent.body)
        try:
            return self.kind.default(self.kind.prune(sent, self.call.notice))
        except ApiError as error:
            raise _bad_patch(error.message) if self.call.request.patch else error from None

    async def _applied(self, old: T | None) -> T:
        call, resource = self.call, self.kind.resource
        assert call.request.patch
        configuration = check_configuration(call, resource)
        applied = await self._field_manager.apply(old, configuration, force=call.request.patch.force)
        # An unchanged object gets no defaults either, which shows if it was stored in another version.
        new = old if old and applied.merged is applied.live else self.kind.default(self._from_merged(old, applied))
        annotations = new.metadata.annotations
        if call.request.manager == "kubectl":
            annotations = with_last_applied(annotations, configuration)
        return new.with_metadata(annotations=annotations, managed_fields=applied.managed_fields.entries())

    def _from_merged(self, old: T | None, applied: Applied) -> T:
        resource, merged = self.kind.resource, applied.merged
        if self.kind.has_raw_json:
            merged = json.with_whole_numbers(merged)
        new = rebuilt(old, applied.live, merged) if old and resource.type is not CustomObject else None
        try:
            new = new or json.from_plain(merged, resource.type)
        except ApiError as error:
            raise ApiError(500, f"failed to convert new object: {error}", reason="") from None
        if resource.type is not CustomObject:
            self.call.details = as_sent.details_in(merged)
        self._applied_metadata = merged.get("metadata")
        return new
