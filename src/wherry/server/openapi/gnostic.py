"""An OpenAPI 2 document in the protobuf form that kubectl and Helm ask for."""

from collections.abc import Callable, Iterable, Mapping

from wherry.api.codecs import json
from wherry.api.codecs.protobuf import tagged
from wherry.api.values import Json

Encoder = Callable[[Json], int | float | bytes]
Fields = Mapping[str, tuple[int, Encoder]]
MEDIA = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"


def _message(fields: Fields, extensions: int = 0) -> Callable[[Json], bytes]:
    """Make a message's encoder. A list repeats its field, and `x-` members go under the number `extensions`."""

    def encode(node: Json) -> bytes:
        parts: list[bytes] = []
        for key, value in node.items():
            if key in fields:
                number, encoder = fields[key]
                parts += (tagged(number, encoder(each)) for each in (value if isinstance(value, list) else [value]))
            elif extensions and key.startswith("x-"):
                parts.append(_named(extensions, _any, [(key, value)]))
        return b"".join(parts)

    return encode


def _named(number: int, encoder: Encoder, members: Iterable[tuple[str, Json]]) -> bytes:
    return b"".join(tagged(number, tagged(1, name.encode()) + tagged(2, encoder(value))) for name, value in members)


def _any(value: Json) -> bytes:
    return tagged(2, json.encode(value))  # As YAML, which JSON is.


def schema(node: Json) -> bytes:
    return _schema_fields(node)


def _parameter(node: Json) -> bytes:
    number, encode = _PARAMETERS[node["in"]]
    inner = tagged(number, encode(node))
    return tagged(1, inner if node["in"] == "body" else tagged(2, inner))


_text: Encoder = str.encode
_schema_fields = _message(
    {
        "$ref": (1, _text),
        "format": (2, _text),
        "title": (3, _text),
        "description": (4, _text),
        "multipleOf": (6, float),
        "maximum": (7, float),
        "exclusiveMaximum": (8, int),
        "minimum": (9, float),
        "exclusiveMinimum": (10, int),
        "maxLength": (11, int),
        "minLength": (12, int),
        "pattern": (13, _text),
        "maxItems": (14, int),
        "minItems": (15, int),
        "maxProperties": (17, int),
        "minProperties": (18, int),
        "required": (19, _text),
        "enum": (20, _any),
        "additionalProperties": (
            21,
            lambda node: tagged(2, node) if isinstance(node, bool) else tagged(1, schema(node)),
        ),
        "type": (22, lambda name: tagged(1, name.encode())),
        "items": (23, lambda node: tagged(1, schema(node))),
        "properties": (25, lambda members: _named(1, schema, members.items())),
    },
    extensions=31,
)
_PARAMETERS = {
    "body": (1, _message({"name": (2, _text), "in": (3, _text), "required": (4, int), "schema": (5, schema)})),
    "query": (3, _message({"in": (2, _text), "name": (4, _text), "type": (6, _text)})),
    "path": (4, _message({"required": (1, int), "in": (2, _text), "name": (4, _text), "type": (5, _text)})),
}
_response = _message({"description": (1, _text), "schema": (2, lambda node: tagged(1, schema(node)))})
_operation = _message(
    {
        "tags": (1, _text),
        "description": (3, _text),
        "operationId": (5, _text),
        "produces": (6, _text),
        "consumes": (7, _text),
        "parameters": (8, _parameter),
        "responses": (9, lambda members: _named(1, lambda node: tagged(1, _response(node)), members.items())),
    },
    extensions=13,
)
_METHODS = {"get": 2, "put": 3, "post": 4, "delete": 5, "patch": 8}
path = _message({"parameters": (9, _parameter)} | {method: (number, _operation) for method, number in _METHODS.items()})
document = _message(  # Of paths and definitions that are encoded already.
    {
        "swagger": (1, _text),
        "info": (2, _message({"title": (1, _text), "version": (2, _text)})),
        "paths": (8, lambda members: _named(2, bytes, members.items())),
        "definitions": (9, lambda members: _named(1, bytes, members.items())),
    }
)
