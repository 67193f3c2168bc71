"""What a CustomResourceDefinition must be, apart from the inside of its schemas."""

from collections.abc import Iterator, Sequence
from typing import Any

from wherry.api import conditions, names
from wherry.api.causes import FieldPath
from wherry.api.types.apiextensions import (
    CustomResourceColumnDefinition,
    CustomResourceDefinition,
    CustomResourceDefinitionNames,
    CustomResourceDefinitionSpec,
    CustomResourceSubresourceScale,
    SelectableField,
)
from wherry.kinds import metadata
from wherry.kinds.admissionregistration.webhooks import client_config
from wherry.kinds.certificates import pem
from wherry.kinds.custom import structure
from wherry.kinds.custom.structural import Structural
from wherry.kinds.rules import Causes, one_of, optional_text, repeats, text, unchanged

APPROVAL = "api-approved.kubernetes.io"
_SPEC = FieldPath("spec")
_COLUMN_TYPES = ("boolean", "date", "integer", "number", "string")
_COLUMN_FORMATS = ("byte", "date", "date-time", "double", "float", "int32", "int64", "password")
_MOST_SELECTABLE = 8


def is_protected(group: str) -> bool:
    return f".{group}".endswith((".k8s.io", ".kubernetes.io"))


def validate(definition: CustomResourceDefinition) -> Causes:
    spec = definition.spec
    if not spec.group:
        yield (_SPEC / "group").required()
    elif problem := names.dns_subdomain(spec.group) or (
        "." not in spec.group and "must be a domain with at least one dot"
    ):
        yield (_SPEC / "group").invalid(problem, spec.group)
    yield from (
        one_of(spec.scope, ("Cluster", "Namespaced"), _SPEC / "scope") if spec.scope else [(_SPEC / "scope").required()]
    )
    required = {
        "plural": spec.names.plural,
        "singular": spec.names.singular,
        "kind": spec.names.kind,
        "listKind": spec.names.list_kind,
    }
    yield from ((_SPEC / "names" / field).required() for field, value in required.items() if not value)
    yield from resource_names(spec.names, _SPEC / "names")
    if spec.preserve_unknown_fields:
        yield (_SPEC / "preserveUnknownFields").invalid(
            "set x-kubernetes-preserve-unknown-fields in the schema instead", True
        )
    yield from _versions(spec)
    yield from _conversion(spec, _SPEC / "conversion")
    yield from stored_versions(definition)


def _approval(definition: CustomResourceDefinition) -> Causes:
    approval = definition.metadata.annotations.get(APPROVAL, "")
    if is_protected(definition.spec.group) and not (approval.startswith("unapproved") or "://" in approval):
        why = (
            'a group of the Kubernetes project needs the URL of its approval, or a reason that starts with "unapproved"'
        )
        at = FieldPath("metadata.annotations")[APPROVAL]
        yield at.invalid(why, approval) if approval else at.required(why)


def validate_create(definition: CustomResourceDefinition) -> Causes:
    name = f"{definition.spec.names.plural}.{definition.spec.group}"
    yield from metadata.named_exactly(definition.metadata, name, 'spec.names.plural+"."+spec.group')
    yield from _approval(definition)


def validate_update(new: CustomResourceDefinition, old: CustomResourceDefinition) -> Causes:
    yield from unchanged(new.spec.group, old.spec.group, _SPEC / "group")
    yield from unchanged(new.spec.names.plural, old.spec.names.plural, _SPEC / "names.plural")
    if new.metadata.annotations.get(APPROVAL) != old.metadata.annotations.get(APPROVAL):
        yield from _approval(new)
    if conditions.is_true(old.status.conditions, "Established"):
        yield from unchanged(new.spec.scope, old.spec.scope, _SPEC / "scope")
        yield from unchanged(new.spec.names.kind, old.spec.names.kind, _SPEC / "names.kind")
        if (problem := bundle_problem(new)) and not bundle_problem(old):  # A placeholder may be there from the start.
            yield (_SPEC / "conversion.webhookClientConfig.caBundle").invalid(problem)


def bundle_problem(definition: CustomResourceDefinition) -> str | None:
    conversion = definition.spec.conversion
    webhook = conversion.webhook if conversion and conversion.strategy == "Webhook" else None
    bundle = webhook.client_config.ca_bundle if webhook and webhook.client_config else b""
    return pem.bundle_problem(bundle) if bundle else None


def warnings(minor: int, new: CustomResourceDefinition, old: CustomResourceDefinition | None) -> list[str]:
    def unknown_formats(definition: CustomResourceDefinition | None) -> set[str]:
        schemas = (
            (version.schema and version.schema.open_api_v3_schema for version in definition.spec.versions)
            if definition
            else ()
        )
        return {name for schema in schemas if schema for name in structure.unknown_formats(schema, minor)}

    return [
        f'unrecognized format "{name}": it is not checked'
        for name in sorted(unknown_formats(new) - unknown_formats(old))
    ]


def resource_names(given: CustomResourceDefinitionNames, at: FieldPath) -> Causes:
    spelled = {
        "plural": given.plural,
        "singular": given.singular,
        "kind": given.kind.lower(),
        "listKind": given.list_kind.lower(),
    }
    for field, value in spelled.items():
        yield from optional_text(value, names.dns_1035_label, at / field)
    for field, values in (("shortNames", given.short_names), ("categories", given.categories)):
        for index, value in enumerate(values):
            yield from text(value, names.dns_1035_label, (at / field)[index])
    if given.kind and given.kind == given.list_kind:
        yield (at / "listKind").invalid("must differ from kind", given.list_kind)


def stored_versions(definition: CustomResourceDefinition) -> Causes:
    stored, at = definition.status.stored_versions, FieldPath("status.storedVersions")
    storage = [version.name for version in definition.spec.versions if version.storage]
    if not stored:
        yield at.invalid("must name at least one version")
    elif not set(storage) <= set(stored) or len(set(storage)) < len(storage):
        yield at.invalid("must name the storage version", stored)
    for index, name in enumerate(stored):
        if not any(version.name == name for version in definition.spec.versions):
            yield at[index].invalid("objects may be stored in this version, so it must stay in spec.versions", name)


def _parts(
    spec: CustomResourceDefinitionSpec, attribute: str, field: str, shared: str = ""
) -> Iterator[tuple[int, Any, FieldPath]]:
    """Yield one attribute of each version with its path. If all versions agree, yield it once, under `spec`."""
    values = [getattr(version, attribute) for version in spec.versions]
    if all(value == values[0] for value in values):
        return iter([(0, values[0], _SPEC / (shared or field))] if values and values[0] else [])
    return ((index, value, (_SPEC / "versions")[index] / field) for index, value in enumerate(values) if value)


def _versions(spec: CustomResourceDefinitionSpec) -> Causes:
    versions, at = spec.versions, _SPEC / "versions"
    if any(repeats(version.name for version in versions)):
        yield at.invalid("each version needs a name of its own")
    if sum(version.storage for version in versions) != 1:
        yield at.invalid("must have exactly one version marked as storage version")
    yield from optional_text(versions[0].name if versions else "", names.dns_1035_label, _SPEC / "version")
    for index, version in enumerate(versions):
        yield from text(version.name, names.dns_1035_label, at[index] / "name")
        if not (version.schema and version.schema.open_api_v3_schema):
            yield (at[index] / "schema.openAPIV3Schema").required()
        warning = version.deprecation_warning
        if warning is not None and not (version.deprecated and 0 < len(warning) <= 256 and warning.isprintable()):
            yield (at[index] / "deprecationWarning").invalid(
                "must be up to 256 printable characters, on a deprecated version", warning
            )
    has_status = any(version.subresources and version.subresources.status for version in versions)
    for _, schema, here in _parts(spec, "schema", "schema", "validation"):
        if schema.open_api_v3_schema:
            yield from structure.schema(schema.open_api_v3_schema, here / "openAPIV3Schema", has_status=has_status)
    for _, subresources, here in _parts(spec, "subresources", "subresources"):
        yield from _scale(subresources.scale, here / "scale") if subresources.scale else ()
    for _, columns, here in _parts(spec, "additional_printer_columns", "additionalPrinterColumns"):
        for index, column in enumerate(columns):
            yield from _column(column, here[index])
    for index, fields, here in _parts(spec, "selectable_fields", "selectableFields"):
        if (schema := versions[index].schema) and schema.open_api_v3_schema:
            yield from _selectable(fields, Structural(schema.open_api_v3_schema), here)


def _json_path(path: str | None, at: FieldPath, *roots: str) -> Causes:
    if not path:
        yield at.required()
    elif not path.startswith(roots):
        yield at.invalid(f"must be a JSON path that starts with {' or '.join(roots)}", path)


def _scale(scale: CustomResourceSubresourceScale, at: FieldPath) -> Causes:
    yield from _json_path(scale.spec_replicas_path, at / "specReplicasPath", ".spec.")
    yield from _json_path(scale.status_replicas_path, at / "statusReplicasPath", ".status.")
    if scale.label_selector_path:
        yield from _json_path(scale.label_selector_path, at / "labelSelectorPath", ".spec.", ".status.")


def _column(column: CustomResourceColumnDefinition, at: FieldPath) -> Causes:
    if not column.name:
        yield (at / "name").required()
    if column.type not in _COLUMN_TYPES:
        why = f"must be one of {', '.join(_COLUMN_TYPES)}"
        yield (at / "type").invalid(why, column.type) if column.type else (at / "type").required(why)
    if column.format not in ("", *_COLUMN_FORMATS):
        yield (at / "format").invalid(f"must be one of {', '.join(_COLUMN_FORMATS)}", column.format)
    yield from _json_path(column.json_path, at / "JSONPath", ".")


def _selectable(fields: Sequence[SelectableField], root: Structural, at: FieldPath) -> Causes:
    seen = set()
    for index, path in enumerate(field.json_path for field in fields):
        here, steps = at[index] / "jsonPath", path.split(".")
        structural: Structural | None = root
        for name in steps[1:]:
            structural = structural and structural.child(name)
        if not path:
            yield here.required()
        elif steps[0] or not structural:
            yield here.invalid("must lead to a field of the schema", path)
        else:
            if steps[1] == "metadata" or structural.props.type not in ("string", "boolean", "integer"):
                yield here.invalid("must lead to a string, a boolean or an integer, outside metadata", path)
            if path in seen:
                yield here.duplicate(path)
            seen.add(path)
    if len(seen) > _MOST_SELECTABLE:
        yield at.too_many(len(fields), _MOST_SELECTABLE)


def _conversion(spec: CustomResourceDefinitionSpec, at: FieldPath) -> Causes:
    assert spec.conversion
    strategy, webhook = spec.conversion.strategy, spec.conversion.webhook
    config, versions = (webhook.client_config, webhook.conversion_review_versions) if webhook else (None, ())
    yield from one_of(strategy, ("None", "Webhook"), at / "strategy") if strategy else [(at / "strategy").required()]
    if strategy != "Webhook":
        for field, value in (("webhookClientConfig", config), ("conversionReviewVersions", versions)):
            if value:
                yield (at / field).forbidden("is only for the strategy Webhook")
        return
    here = at / "webhookClientConfig"
    yield from client_config(config, here) if config else [here.required("the strategy Webhook needs it")]
    here = at / "conversionReviewVersions"
    if not versions:
        yield here.required()
    elif not {"v1", "v1beta1"} & set(versions):
        yield here.invalid("must include v1 or v1beta1", versions)
    yield from (here[index].invalid("stands twice", name) for index, name in repeats(versions))
    for index, name in enumerate(versions):
        yield from text(name, names.dns_1035_label, here[index])
