"""The paths of the served resources and what can be done at each, in the form of OpenAPI 3."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from wherry.api.requests import PatchType
from wherry.api.types.objects import CustomObject
from wherry.api.values import Json
from wherry.server.openapi.definitions import GROUP_VERSION_KIND, META, identity, list_name_of, name_of, reference
from wherry.server.registry import RestStorage

_WRITING = {"dryRun": "string", "fieldManager": "string", "fieldValidation": "string"}
_DELETING = {
    "dryRun": "string",
    "gracePeriodSeconds": "integer",
    "orphanDependents": "boolean",
    "propagationPolicy": "string",
}
_SELECTING = {
    "continue": "string",
    "fieldSelector": "string",
    "labelSelector": "string",
    "limit": "integer",
    "resourceVersion": "string",
    "resourceVersionMatch": "string",
    "sendInitialEvents": "boolean",
    "timeoutSeconds": "integer",
}
# For each verb: the method, what upstream's documents call the action and the operation, and the query's parameters.
_VERBS: Mapping[str, tuple[str, str, str, Mapping[str, str]]] = {
    "get": ("get", "get", "read", {}),
    "list": ("get", "list", "list", _SELECTING | {"allowWatchBookmarks": "boolean", "watch": "boolean"}),
    "create": ("post", "post", "create", _WRITING),
    "update": ("put", "put", "replace", _WRITING),
    "patch": ("patch", "patch", "patch", _WRITING | {"force": "boolean"}),
    "delete": ("delete", "delete", "delete", _DELETING),
    "deletecollection": ("delete", "deletecollection", "delete", _SELECTING | _DELETING),
}


def _parameters(types: Mapping[str, str], place: str) -> list[Json]:
    required = {"required": True} if place == "path" else {}
    return [
        {"name": name, "in": place, **required, "schema": {"type": kind, "uniqueItems": True}}
        for name, kind in sorted(types.items())
    ]


def _content(media: Iterable[str], definition: str) -> dict[str, Json]:
    return {"content": {each: {"schema": reference(definition)} for each in media}}


def _operation(storage: RestStorage[Any], verb: str, subresource: str, *, is_in_namespace: bool) -> dict[str, Json]:
    resource, body = storage.kind.resource, storage.body_type(subresource)
    _, action, word, query = _VERBS[verb]
    group = "".join(
        part.title() for part in (resource.group.removesuffix(".k8s.io") or "core").replace("-", ".").split(".")
    )
    scope = "Collection" if verb == "deletecollection" else ""
    if is_in_namespace:
        scope += "Namespaced"
    suffix = "ForAllNamespaces" if resource.namespaced and not is_in_namespace else subresource.title()
    is_status = verb == "deletecollection" or (verb == "delete" and not storage.kind.delete_returns_object)
    answer = f"{META}Status" if is_status else list_name_of(storage) if verb == "list" else name_of(body)
    content = _content(("application/json", "application/yaml"), answer)
    codes = {"200": "OK"} | ({"201": "Created"} if verb in ("create", "update", "patch") else {})
    operation: dict[str, Json] = {
        "tags": [f"{group[0].lower()}{group[1:]}_{resource.version}"],
        "description": f"{word} {resource.plural} {subresource}".strip(),
        "operationId": f"{word}{group}{resource.version.title()}{scope}{resource.kind}{suffix}",
        **({"parameters": _parameters(query, "query")} if query else {}),
        "responses": {code: {"description": text, **content} for code, text in codes.items()},
        "x-kubernetes-action": action,
        GROUP_VERSION_KIND: identity(body),
    }
    if verb == "patch":
        types = [each.value for each in PatchType if each != PatchType.STRATEGIC or resource.type is not CustomObject]
        operation["requestBody"] = _content(types, f"{META}Patch") | {"required": True}
    elif verb in ("create", "update"):
        operation["requestBody"] = _content(["*/*"], name_of(body)) | {"required": True}
    elif verb.startswith("delete"):
        operation["requestBody"] = _content(["*/*"], f"{META}DeleteOptions")
    return operation


def paths_of(storage: RestStorage[Any]) -> Iterator[tuple[str, Json]]:
    resource = storage.kind.resource
    places = [
        ("{namespace}", "", "", ("list", "create", "deletecollection")),
        ("{namespace}", "{name}", "", ("get", "update", "patch", "delete")),
        *(("{namespace}", "{name}", name, tuple(_VERBS)) for name in storage.subresources),
        *([("", "", "", ("list",))] if resource.namespaced else []),
    ]
    for namespace, name, subresource, verbs in places:
        path = resource.path(namespace, name, subresource)
        operations = {
            _VERBS[verb][0]: _operation(storage, verb, subresource, is_in_namespace="{namespace}" in path)
            for verb in verbs
            if verb in storage.verbs(subresource)
        }
        variables = {part.strip("{}"): "string" for part in path if part.startswith("{")}
        if operations:
            parameters = _parameters(variables, "path") + _parameters({"pretty": "string"}, "query")
            yield "/" + "/".join(path), operations | {"parameters": parameters}
