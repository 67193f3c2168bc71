"""Makes a `Kind` of one version of a definition, so that the pipeline treats it as it does any other."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from wherry.api.causes import Cause, FieldPath
from wherry.api.errors import ApiError
from wherry.api.patch import merge
from wherry.api.types.apiextensions import (
    CustomResourceDefinition,
    CustomResourceDefinitionVersion,
    CustomResourceSubresourceScale,
    JSONSchemaProps,
)
from wherry.api.types.autoscaling_v1 import Scale, ScaleSpec, ScaleStatus
from wherry.api.types.objects import CustomObject, Resource
from wherry.api.values import Json
from wherry.kinds import as_sent, metadata
from wherry.kinds.custom import printer_columns, pruning, values
from wherry.kinds.custom.definition import storage_version
from wherry.kinds.custom.structural import ABSENT, Structural
from wherry.kinds.kind import Kind, Scaling, Subresource
from wherry.kinds.rules import Causes

if TYPE_CHECKING:
    from wherry.kinds.custom.expressions import Rules

# In the order in which discovery lists a custom resource's.
_VERBS = ("delete", "deletecollection", "get", "list", "patch", "create", "update", "watch")
_TOO_BROKEN_FOR_RULES = ("NotSupported", "Required", "TooLong", "TooMany", "TypeInvalid")
_STATUS = FieldPath("status")


def _at(obj: CustomObject, path: str | None) -> Json:
    value: Json = obj.body
    for name in (path or ".").split(".")[1:]:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _with_status_of(obj: CustomObject, source: CustomObject | None) -> CustomObject:
    status = {"status": source.body["status"]} if source and "status" in source.body else {}
    return obj.replace(body={key: value for key, value in obj.body.items() if key != "status"} | status)


class _Strategy:
    def __init__(self, version: CustomResourceDefinitionVersion) -> None:
        props = version.schema and version.schema.open_api_v3_schema
        self.structural = Structural(props or JSONSchemaProps(x_kubernetes_preserve_unknown_fields=True), is_root=True)
        self.scale = version.subresources and version.subresources.scale

    @cached_property
    def _rules(self) -> "Rules":
        from wherry.kinds.custom.expressions import Rules

        return Rules(self.structural)

    def prune(self, obj: CustomObject, notice: Callable[[str], object] | None) -> CustomObject:
        return obj.replace(body=pruning.pruned(obj.body, self.structural, notice))

    def default(self, obj: CustomObject) -> CustomObject:
        return obj.replace(body=pruning.defaulted(obj.body, self.structural)) if self.structural.has_defaults else obj

    def validate(self, new: CustomObject, old: CustomObject | None = None) -> Causes:
        value, before = values.whole(new), values.whole(old) if old else ABSENT
        found = list(values.causes(value, self.structural, FieldPath(), before))
        if self.scale:
            found += _scale_causes(self.scale, new)
        return self._with_whole_object_rules(found, value, before)

    def validate_status(self, new: CustomObject, old: CustomObject) -> Causes:
        """Validate a status update. The schema's keywords are checked in the status alone."""
        found: list[Cause] = []
        if (structural := self.structural.properties.get("status")) and "status" in new.body:
            causes = values.keyword_causes(new.body["status"], structural, _STATUS, old.body.get("status"))
            found += [
                cause.replace(field="status") if cause.field == values.NOWHERE.text else cause for cause in causes
            ]
        if self.scale:
            found += _scale_status_causes(self.scale, new)
        return self._with_whole_object_rules(found, values.whole(new), values.whole(old))

    def _with_whole_object_rules(self, found: list[Cause], value: Json, before: Json) -> Causes:
        root = FieldPath()
        if before is ABSENT or not any(values.repeated_elements(before, self.structural, root)):
            found += values.repeated_elements(value, self.structural, root)
        yield from found
        if self.structural.has_rules and any(cause.reason.endswith(_TOO_BROKEN_FOR_RULES) for cause in found):
            yield values.NOWHERE.invalid("some validation rules were not checked because the object was invalid")
        elif self.structural.has_rules:
            yield from self._rules.causes(value, before, self.structural, root)


def _is_unreadable(obj: CustomObject, path: str) -> bool:
    """Return whether the value at a path is `null`, or its parent is not a map."""
    parent, _, name = path.rpartition(".")
    holder = _at(obj, parent)
    return holder.get(name, ABSENT) is None if isinstance(holder, dict) else holder is not None


def _replica_causes(obj: CustomObject, path: str) -> Causes:
    count = _at(obj, path)
    if (count is not None or _is_unreadable(obj, path)) and not (type(count) is int and 0 <= count < 2**31):
        yield FieldPath(path).invalid("a count of replicas must be a whole number from 0 to 2147483647", count)


def _scale_status_causes(scale: CustomResourceSubresourceScale, obj: CustomObject) -> Causes:
    yield from _replica_causes(obj, scale.status_replicas_path)
    path = scale.label_selector_path
    if path and (_is_unreadable(obj, path) or not isinstance(_at(obj, path), str | None)):
        yield FieldPath(path).invalid("a selector must be a string")


def _scale_causes(scale: CustomResourceSubresourceScale, obj: CustomObject) -> Causes:
    yield from _replica_causes(obj, scale.spec_replicas_path)
    yield from _scale_status_causes(scale, obj)


def _scaling(scale: CustomResourceSubresourceScale) -> Scaling[CustomObject]:
    steps = tuple(scale.spec_replicas_path.split(".")[1:])

    def read(obj: CustomObject) -> Scale:
        for cause in _scale_causes(scale, obj):  # It was stored before the definition had a scale.
            if type(_at(obj, cause.field)) is not int or cause.field == scale.label_selector_path:
                raise ApiError(400, f"the object has no scale, for {cause.field}: {cause.message}")
        status = ScaleStatus(
            replicas=_at(obj, scale.status_replicas_path) or 0, selector=_at(obj, scale.label_selector_path) or ""
        )
        return Scale(spec=ScaleSpec(replicas=_at(obj, scale.spec_replicas_path) or 0), status=status)

    def write(obj: CustomObject, replicas: int) -> CustomObject:
        patch: Json = replicas
        for name in reversed(steps):
            patch = {name: patch}
        return obj.replace(body=merge.apply(obj.body, patch))

    return Scaling(read, write, steps, lambda obj: _at(obj, scale.spec_replicas_path) is not None)


def custom_kind(
    definition: CustomResourceDefinition, version: CustomResourceDefinitionVersion, minor: int
) -> Kind[CustomObject]:
    spec, names = definition.spec, definition.status.accepted_names
    strategy = _Strategy(version)
    has_status = bool(version.subresources and version.subresources.status)
    status = Subresource[CustomObject](
        "status",
        prepare=lambda new, old, _: _with_status_of(old, new).with_metadata(managed_fields=new.metadata.managed_fields),
        validate=strategy.validate_status,
        reset_fields=(("spec",), ("metadata",)) if minor >= 36 else (("spec",),),
    )
    return Kind(
        Resource(spec.group, version.name, names.plural, names.kind, spec.scope == "Namespaced", CustomObject),
        short_names=names.short_names,
        categories=names.categories,
        verbs=_VERBS,
        minor=minor,
        prune=strategy.prune,
        default=strategy.default,
        prepare_create=lambda new, _: _with_status_of(new, None) if has_status else new,
        prepare_update=lambda new, old, _: _with_status_of(new, old) if has_status else new,
        generation=lambda obj: as_sent.exactly(obj.body),
        update_checks_prefix=False,
        validate_create=strategy.validate,
        validate_update=strategy.validate,
        warn=lambda new, old: metadata.finalizer_warnings(new.metadata, old.metadata if old else None),
        reset_fields=(("status",),) if has_status else (),
        subresources=(status,) if has_status else (),
        scaling=_scaling(strategy.scale) if strategy.scale else None,
        update_needs_version=True,
        columns=printer_columns.columns_of(version),
        fields={each.json_path[1:]: partial(_selected, each.json_path) for each in version.selectable_fields},
        custom_schema=strategy.structural.schema,
        storage_version=storage_version(definition),
        singular_name=names.singular,
        list_kind_name=names.list_kind,
    )


def _selected(path: str, obj: CustomObject) -> str:
    value = _at(obj, path)
    return "" if value is None else printer_columns.spelled(value)
