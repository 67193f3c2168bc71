"""The schemas of the served kinds, in the form of OpenAPI 3."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from wherry.api import schema
from wherry.api.types.objects import CustomObject, Object, Resource
from wherry.api.values import Json
from wherry.server.registry import RestStorage

PREFIX = "#/components/schemas/"
_MACHINERY = "io.k8s.apimachinery.pkg."
META = f"{_MACHINERY}apis.meta.v1."
GROUP_VERSION_KIND = "x-kubernetes-group-version-kind"
SELECTABLE = "x-kubernetes-selectable-fields"
EMBEDDED = "x-kubernetes-embedded-resource"

_INLINE: Mapping[str, Json] = {
    "string": {"type": "string"},
    "bool": {"type": "boolean"},
    "int32": {"type": "integer", "format": "int32"},
    "int64": {"type": "integer", "format": "int64"},
    "double": {"type": "number", "format": "double"},
    "bytes": {"type": "string", "format": "byte"},
}
_ZEROS: Mapping[str, Json] = {"string": "", "bool": False, "int32": 0, "int64": 0}
# Scalars that have a definition of their own.
_NAMED: Mapping[str, tuple[str, Json]] = {
    "time": (f"{META}Time", {"type": "string", "format": "date-time"}),
    "microtime": (f"{META}MicroTime", {"type": "string", "format": "date-time"}),
    "quantity": (f"{_MACHINERY}api.resource.Quantity", {"oneOf": [{"type": "string"}, {"type": "number"}]}),
    "int-or-string": (
        f"{_MACHINERY}util.intstr.IntOrString",
        {"format": "int-or-string", "oneOf": [{"type": "integer"}, {"type": "string"}]},
    ),
    "opaque": (f"{_MACHINERY}runtime.RawExtension", {"type": "object"}),
    "fields": (f"{META}FieldsV1", {"type": "object"}),
    "json": ("io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSON", {}),
    "patch": (f"{META}Patch", {"type": "object"}),
}
_EXTENSIONS = {
    "listType": "x-kubernetes-list-type",
    "listKeys": "x-kubernetes-list-map-keys",
    "mapType": "x-kubernetes-map-type",
    "mergeKey": "x-kubernetes-patch-merge-key",
    "strategy": "x-kubernetes-patch-strategy",
    "default": "default",
}
_DESCRIPTIONS = {
    "apiVersion": "APIVersion defines which group and version of the API this object is written in.",
    "kind": "Kind says what sort of object this is, in CamelCase.",
    "metadata": "Standard object's metadata: its name, labels, owners, and what the server keeps about it.",
    "creationTimestamp": "CreationTimestamp is a timestamp in UTC that the server sets when the object is made.",
    "spec": "What is wanted.",
    "status": "What was last observed.",
}


def reference(name: str) -> dict[str, Json]:
    return {"$ref": PREFIX + name}


def _words(name: str) -> str:
    """Make a description from a field's name, since the schema table holds no prose."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name).split()
    return f"The {' '.join(word if word[:2].isupper() else word.lower() for word in words)}."


def _shape(spelled: str, owner: str, *, is_element: bool = False) -> dict[str, Json]:
    if spelled.startswith("[]"):
        return {"type": "array", "items": _shape(spelled[2:], owner, is_element=True)}
    if spelled.startswith("{}"):
        return {"type": "object", "additionalProperties": _shape(spelled[2:], owner, is_element=True)}
    if spelled in _INLINE:
        return dict(_INLINE[spelled]) | ({"default": _ZEROS[spelled]} if is_element and spelled in _ZEROS else {})
    if spelled == "opaque":
        spelled = (
            "fields" if owner.startswith("meta.Managed") else "json" if owner.startswith("apiextensions.") else spelled
        )
    if spelled in _NAMED:
        return reference(_NAMED[spelled][0])
    definition = schema.definitions()[spelled]
    target = reference(definition["openapi"])
    return {"default": {}, "allOf": [target]} if is_element and not definition.get("either") else target


def _property(name: str, facts: Mapping[str, Any], owner: str) -> dict[str, Json]:
    shape = _shape(facts["type"], owner)
    shape = {"allOf": [shape]} if "$ref" in shape else shape
    if "enum" in facts:
        (shape.get("items") or shape.get("additionalProperties") or shape)["enum"] = facts["enum"]
    extensions = {theirs: facts[ours] for ours, theirs in _EXTENSIONS.items() if ours in facts}
    return {"description": _DESCRIPTIONS.get(name) or _words(name), **shape, **extensions}


@cache
def _names_in_table() -> Mapping[str, str]:
    return {facts["openapi"]: name for name, facts in schema.definitions().items() if "openapi" in facts}


def built_in(published_name: str, minor: int) -> Json:
    """Return the built-in definition of that name, or None."""
    if not (name := _names_in_table().get(published_name)):
        return dict(_NAMED.values()).get(published_name)
    definition = schema.definition_at(name, minor)
    fields, described = definition["fields"], {"description": _words(name.partition(".")[2])}
    return described if definition.get("either") else described | _present({
        "type": "object",
        "required": [key for key, facts in fields.items() if facts.get("required")],
        "properties": {key: _property(key, facts, name) for key, facts in sorted(fields.items())},
        "x-kubernetes-map-type": "atomic" if definition.get("atomic") else "",
        "x-kubernetes-unions": definition.get("unions"),
    })  # fmt: skip


def _present(members: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in members.items() if value}


def name_of(resource: Resource[Object]) -> str:
    if resource.type is CustomObject:
        return ".".join((*reversed(resource.group.split(".")), resource.version, resource.kind))
    return str(schema.definitions()[schema.schema_of(resource.type).name]["openapi"])


def list_name_of(storage: RestStorage[Any]) -> str:
    return f"{name_of(storage.kind.resource).rpartition('.')[0]}.{storage.kind.list_kind}"


def identity(resource: Resource[Object], kind: str = "") -> dict[str, str]:
    return {"group": resource.group, "kind": kind or resource.kind, "version": resource.version}


def envelope(metadata: str = "ObjectMeta") -> dict[str, Json]:
    """Return the properties that every object has."""
    found = {name: {"description": _DESCRIPTIONS[name], "type": "string"} for name in ("apiVersion", "kind")}
    return found | {"metadata": {"description": _DESCRIPTIONS["metadata"], "allOf": [reference(META + metadata)]}}


def _unfolded(node: Json, *, is_resource: bool = False) -> Json:
    """Spell out what a custom schema's extensions imply, for the tools that do not know them."""
    if not isinstance(node, dict):
        return node
    node = node | {key: _unfolded(node[key]) for key in ("items", "additionalProperties") if key in node}
    properties = {name: _unfolded(child) for name, child in node.get("properties", {}).items()}
    if is_resource or node.get(EMBEDDED):
        properties |= envelope()
    if node.get(EMBEDDED):
        node["required"] = list(dict.fromkeys((*node.get("required", ()), "kind", "apiVersion")))
    if node.get("x-kubernetes-int-or-string"):
        node |= _integer_or_string(node)
    return node | _present({"properties": properties})


def _integer_or_string(node: Json) -> dict[str, Json]:
    """Return the keywords that say so, unless the schema has them."""
    either: dict[str, Json] = {"anyOf": [{"type": "integer"}, {"type": "string"}]}
    all_of = node.get("allOf", [])
    if node.get("anyOf") == either["anyOf"] or either in all_of[:1]:
        return {}
    return {"allOf": [either, *all_of]} if "anyOf" in node else either


def of_storage(storage: RestStorage[Any], minor: int) -> Iterator[tuple[str, Json]]:
    """Yield the definitions of a resource's kind, its list, and the bodies of its subresources."""
    resource = storage.kind.resource
    fields = [{"fieldPath": path} for path in storage.kind.fields] if resource.type is CustomObject else []
    selectable = _present({SELECTABLE: fields})
    for each in dict.fromkeys(storage.body_type(name) for name in ("", *storage.subresources)):
        is_custom = each.type is CustomObject
        shape = _unfolded(storage.published, is_resource=True) if is_custom else built_in(name_of(each), minor)
        yield name_of(each), shape | {GROUP_VERSION_KIND: [identity(each)]} | (selectable if is_custom else {})
    if "list" in storage.kind.verbs:
        items = {"description": f"The {resource.plural}.", "type": "array", "items": reference(name_of(resource))}
        yield (
            list_name_of(storage),
            {
                "description": f"A list of {resource.plural}.",
                "type": "object",
                "required": ["items"],
                "properties": envelope("ListMeta") | {"items": items},
                GROUP_VERSION_KIND: [identity(resource, storage.kind.list_kind)],
                **selectable,
            },
        )


def references(node: Json) -> Iterator[str]:
    if isinstance(node, dict) and isinstance(target := node.get("$ref"), str):
        yield target.removeprefix(PREFIX)
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        if isinstance(child, dict | list):
            yield from references(child)
