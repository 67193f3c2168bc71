"""From a request and the present object, the object that the caller proposes, with its fields' owners recorded."""

from datetime import datetime
from typing import Any, Generic, cast

from wherry.api import errors
from wherry.api.causes import Path
from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.objects import CustomObject, Object, Resource, T
from wherry.api.ownership import paths
from wherry.api.ownership.apply import Intent, apply
from wherry.api.ownership.compare import compare
from wherry.api.ownership.managers import Ledger, Manager
from wherry.api.patch import merge, operations, strategic
from wherry.api.patch.turning import Turning
from wherry.api.requests import Patch, PatchType
from wherry.api.schema import Schema
from wherry.api.types.meta import ManagedFieldsEntry, ObjectMeta
from wherry.api.values import Json, Time
from wherry.kinds.kind import Kind
from wherry.server.call import Call

_CLEARING = (ManagedFieldsEntry(),)
_WHOLE_OBJECT = ("kind", "api_version", "metadata")


def check_type(obj: T, resource: Resource[Object]) -> T:
    """Stamps an object that does not say what it is."""
    is_abridged = resource.type is not CustomObject and obj.api_version in (
        f"{resource.group}/",
        f"{resource.group}/{resource.version}",
    )
    if (
        resource.type is CustomObject
        and obj.api_version == resource.api_version
        and obj.kind not in ("", resource.kind)
    ):
        cause = Path("kind").invalid(f"must be {resource.kind}", obj.kind)
        raise errors.invalid(resource.group, obj.kind, obj.metadata.name, [cause])
    for field, said, expected in (
        ("kind", obj.kind, resource.kind),
        ("apiVersion", "" if is_abridged else obj.api_version, resource.api_version),
    ):
        if said != expected and (said or resource.type is CustomObject):
            raise errors.bad_request(f"the body's {field} is {said!r}, but this URL takes {expected!r}")
    return resource.stamp(obj)


def check_address(obj: T, call: Call) -> T:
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


def settle_notices(call: Call) -> None:
    """Deal with unknown and duplicate fields as `fieldValidation` asks."""
    notices, call.notices = sorted(call.notices, key=lambda notice: not notice.startswith("unknown")), []
    request = call.request
    if notices and request.field_validation == "Strict":
        why = f"strict decoding error: {', '.join(notices)}"
        is_plain_patch = request.patch and request.patch.type != PatchType.APPLY
        raise (
            _bad_patch(why) if is_plain_patch else errors.bad_request(f"{request.resource.kind} cannot be read: {why}")
        )
    if request.field_validation != "Ignore":
        call.warnings += notices


def _bad_patch(why: str) -> ApiError:
    return errors.invalid("", "", "", [Path("patch").invalid(why)])


def patched(old: T, patch: Patch, schema: Schema, resource: Resource[Object], call: Call) -> T:
    """Parts that the patch does not speak of are never converted, and stay shared."""
    cls = type(old)
    if isinstance(patch, Turning) and patch.old is old and cls is not CustomObject:  # A caller may yet change a body.
        return check_type(cast(T, patch.new), resource).with_metadata(resource_version=old.metadata.resource_version)
    document = patch.document
    touched = cls.__struct_fields__
    if patch.type != PatchType.JSON:
        if not isinstance(document, dict):
            raise errors.bad_request("a merge patch must be a map")
        if cls is not CustomObject and not any(key.startswith("$") for key in document):
            names = zip(touched, cls.__struct_encode_fields__, strict=True)
            touched = tuple(name for name, key in names if key in document or name in _WHOLE_OBJECT)
        if isinstance(metadata := document.get("metadata", {}), dict) and "managedFields" not in metadata:
            old = old.with_metadata(managed_fields=())
    before = json.to_plain_parts(old, touched)
    match patch.type:
        case PatchType.JSON:
            after = operations.apply(before, document)
        case PatchType.STRATEGIC:
            after = strategic.apply(before, document, schema)
        case _:
            after = merge.apply(before, document)
    try:
        new = check_type(json.from_plain(after, cls, call.notice), resource)
    except ApiError as error:
        raise _bad_patch(error.message) from None
    return new.replace(**{name: getattr(old, name) for name in cls.__struct_fields__ if name not in touched})


def check_configuration(call: Call, resource: Resource[Object]) -> dict[str, Json]:
    """The body of an apply."""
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
    return document


class Draft(Generic[T]):
    """For the main resource, and for the parts such as `status`."""

    def __init__(self, call: Call, kind: Kind[T], now: datetime) -> None:
        self.call, self.kind, self.now = call, kind, now
        request = call.request
        self._time = None if request.subresource == "scale" else Time.of(now)  # Of its entry in managedFields.
        self.is_apply = bool(request.patch and request.patch.type == PatchType.APPLY)
        operation = "Apply" if self.is_apply else "Update"
        self.manager = Manager(request.manager, operation, kind.resource.api_version, request.subresource)
        self.unowned = list(map(paths.of_names, (kind.part(request.subresource) or kind).unowned))

    def shown(self, obj: T) -> Any:
        """As the caller and admission see the object."""
        return obj

    def from_shown(self, shown: Any, proposed: T, old: T | None) -> T:
        """After a plugin has changed what it was shown."""
        return self.kind.default(cast(T, shown))

    def propose(self, old: T | None) -> T:
        call, kind, request = self.call, self.kind, self.call.request
        if self.is_apply:
            new = self.applied(old, check_configuration(call, kind.resource))
        elif old and request.patch:
            new = patched(old, request.patch, kind.schema, kind.resource, call)
        else:
            new = check_type(cast(T, request.body), kind.resource)
        new = kind.prune(new, call.notice)
        settle_notices(call)
        new = kind.default(check_address(new, call))
        if len(set(owners := new.metadata.owner_references)) < len(owners):
            call.warnings.append(".metadata.ownerReferences contains duplicate entries: each is kept once")
            new = new.with_metadata(owner_references=tuple(dict.fromkeys(owners)))
        if not old:  # The server's own fields, which the caller must not come to own.
            new = new.with_metadata(deletion_timestamp=None, deletion_grace_period_seconds=None)
        return new if self.is_apply else self.owned(new, old)

    def _blank(self) -> T:
        return self.kind.resource.stamp(self.kind.resource.type(metadata=ObjectMeta()))

    def applied(self, old: T | None, configuration: dict[str, Json]) -> T:
        assert self.call.request.patch
        schema, blank = self.kind.schema, json.to_plain(self._blank())
        live = json.to_plain(old.with_metadata(managed_fields=())) if old else blank
        try:
            ledger = Ledger(old.metadata.managed_fields if old else ())
            if old and not ledger.shares:
                earlier = Manager("before-first-apply", "Update", self.manager.api_version)
                ledger.record_update(earlier, compare(blank, live, schema), self.unowned, self._time)
            intent = Intent(self.manager, configuration, self.call.request.patch.force)
            merged = apply(live, intent, ledger, schema, self.unowned, self._time)
        except paths.Unfit as error:
            raise ApiError(500, f"failed to create typed patch object: {error}", reason="") from None
        try:
            new = json.from_plain(merged, self.kind.resource.type)
        except ApiError as error:
            raise ApiError(500, error.message, reason="") from None
        return new.with_metadata(managed_fields=ledger.entries())

    def owned(self, new: T, old: T | None) -> T:
        """Gives the caller each field that it changed."""
        stored = old.metadata.managed_fields if old else ()
        sent = () if self.manager.subresource else new.metadata.managed_fields
        ledger = Ledger() if sent == _CLEARING else _readable(sent) or _readable(stored) or Ledger()
        if old and not ledger.shares:  # Its record was cleared, and stays so until the next apply.
            return new.with_metadata(managed_fields=())
        before, after = (old or self._blank()).with_metadata(managed_fields=()), new.with_metadata(managed_fields=())
        if after.metadata == before.metadata:
            after = after.replace(metadata=before.metadata)
        differing = [name for name in after.__struct_fields__ if getattr(before, name) is not getattr(after, name)]
        try:
            change = compare(
                json.to_plain_parts(before, differing), json.to_plain_parts(after, differing), self.kind.schema
            )
        except paths.Unfit:  # As in Kubernetes, a record that cannot be kept true is cleared.
            return new.with_metadata(managed_fields=())
        ledger.record_update(self.manager, change, self.unowned, self._time)
        return new.with_metadata(managed_fields=ledger.entries())


def _readable(entries: tuple[ManagedFieldsEntry, ...]) -> Ledger | None:
    try:
        return Ledger(entries) if entries else None
    except paths.Unfit:
        return None
