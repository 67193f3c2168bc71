"""Converts OpenAPI 3 to OpenAPI 2. What version 2 cannot express is left open, never narrowed."""

from wherry.api.values import Json
from wherry.server.openapi.definitions import EMBEDDED, GROUP_VERSION_KIND, PREFIX, SELECTABLE

_PRESERVE = "x-kubernetes-preserve-unknown-fields"
_UNSAYABLE = ("allOf", "anyOf", "oneOf", "not", "nullable", "default", SELECTABLE)


def path(item: Json) -> Json:
    return {key: _operation(value) for key, value in item.items()}


def definition(name: str, node: Json) -> Json:
    if name.endswith((".api.resource.Quantity", ".intstr.IntOrString")):
        return _schema(node) | {"type": "string"}
    if node.get(_PRESERVE) and GROUP_VERSION_KIND in node:
        return {"type": "object", GROUP_VERSION_KIND: node[GROUP_VERSION_KIND]}
    return _schema(node)


def _schema(node: Json) -> Json:
    if not isinstance(node, dict):
        return node
    result = {key: value for key, value in node.items() if key not in _UNSAYABLE}
    if target := node.get("$ref") or next((each["$ref"] for each in node.get("allOf", ()) if "$ref" in each), None):
        result["$ref"] = target.replace(PREFIX, "#/definitions/")
    if node.get("nullable") or node.get(_PRESERVE):  # kubectl would refuse a null, or a field, that is not declared.
        result = {key: value for key, value in result.items() if key not in ("properties", "items")}
        if node.get("nullable") or node.get("type") in ("object", "array"):
            result.pop("type", None)
    for key in ("items", "additionalProperties"):
        if key in result:
            result[key] = _schema(result[key])
    if "properties" in result:
        result["properties"] = {name: _schema(child) for name, child in result["properties"].items()}
    properties = node.get("properties", {})
    optional = {name for name, child in properties.items() if child.get("nullable")}
    if node.get(EMBEDDED) and node.get(_PRESERVE):  # It has lost these properties above.
        optional |= {"apiVersion", "kind"}
    if required := [name for name in result.pop("required", ()) if name not in optional]:
        result["required"] = required
    return result


def _operation(operation: Json) -> Json:
    if isinstance(operation, list):  # The parameters that all operations of a path owned.
        return [{key: value for key, value in each.items() if key != "schema"} | each["schema"] for each in operation]

    def schema_of(holder: Json) -> Json:
        return _schema(next(iter(holder["content"].values()))["schema"])

    body, responses = operation.get("requestBody"), operation["responses"]
    parameters = _operation(operation.get("parameters", []))
    if body:
        parameters.insert(
            0, {"name": "body", "in": "body", "required": body.get("required", False), "schema": schema_of(body)}
        )
    return {key: value for key, value in operation.items() if key != "requestBody"} | {
        "consumes": list(body["content"]) if body else ["*/*"],
        "produces": list(responses["200"]["content"]),
        "parameters": parameters,
        "responses": {
            code: {"description": each["description"], "schema": schema_of(each)} for code, each in responses.items()
        },
    }
