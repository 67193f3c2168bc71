"""Generates the versions of a CustomResourceDefinition, a change to them, and objects that fit them."""

from collections.abc import Iterator
from random import Random

from tools.parity.generate.seeds import unshared
from tools.parity.trees import Json

LIST_TYPE, LIST_KEYS = "x-kubernetes-list-type", "x-kubernetes-list-map-keys"
MAP_TYPE, RULES = "x-kubernetes-map-type", "x-kubernetes-validations"
OPEN, EMBEDDED = "x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource"
INT_OR_STRING = "x-kubernetes-int-or-string"
SCALE = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}

# The first value of each type meets every limit below, so that it can serve as a default.
_SCALARS = {"string": ["a", "b", "c"], "integer": [1, 0, 2, 3], "number": [1.5, 1, 2.5], "boolean": [True, False]}
_LIMITS = {
    "string": [{"enum": ["a", "b"]}, {"pattern": "^[ac]$"}, {RULES: [{"rule": "self != 'c'"}]}],
    "integer": [{"maximum": 2}, {"minimum": 1}, {RULES: [{"rule": "self < 3"}]}],
    "array": [{"maxItems": 2}, {"minItems": 1}, {RULES: [{"rule": "size(self) < 3"}]}],
    "object": [{"minProperties": 1}],
}
_TRANSITION = {RULES: [{"rule": "self == oldSelf"}]}
_UNKNOWN = [1, "a", {"a": 1}, {"a": {"b": "a"}, "c": [1]}, [{"a": 1}], {}]


def _struct(rng: Random, depth: int, names: str = "abc") -> Json:
    properties = {name: _schema(rng, depth - 1) for name in rng.sample(names, rng.randint(2, len(names)))}
    return {"type": "object", "properties": dict(sorted(properties.items()))}


def _keyed_list(rng: Random, depth: int) -> Json:
    item = _struct(rng, depth, "ab")
    item["properties"]["name"] = {"type": "string"}
    item["required"] = keys = ["name"]
    if rng.random() < 0.3:
        item["properties"]["port"] = {"type": "integer", "default": 1}
        keys = ["name", "port"]
    return {"type": "array", "maxItems": 9, "items": item, LIST_TYPE: "map", LIST_KEYS: keys}


def _schema(rng: Random, depth: int) -> Json:
    forms = ["scalar"] * 4 + ["set", "open"]
    if depth > 0:
        forms += ["struct", "struct", "struct", "map", "map", "list", "keyed", "keyed", "other"]
    match rng.choice(forms):
        case "scalar":
            schema = {"type": rng.choice(["string", "string", "integer", "integer", "number", "boolean"])}
        case "set":
            schema = {"type": "array", "items": {"type": rng.choice(["string", "integer"])}, LIST_TYPE: "set"}
        case "open":
            schema = unshared(rng.choice([{"type": "object", OPEN: True}, {OPEN: True}, {INT_OR_STRING: True}]))
        case "struct":
            schema = _struct(rng, depth)
        case "map":
            schema = {"type": "object", "maxProperties": 9, "additionalProperties": _schema(rng, depth - 1)}
        case "list":
            schema = {"type": "array", "maxItems": 9, "items": _schema(rng, depth - 1)}
        case "keyed":
            schema = _keyed_list(rng, depth)
        case _:
            bare, embedded = {"type": "object"}, {"type": "object", OPEN: True, EMBEDDED: True}
            schema = rng.choice(
                [bare, embedded, {"type": "string", "format": "password"}, _struct(rng, depth) | {OPEN: True}]
            )
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        _alter(schema, rng)
    return schema


def _toggle(schema: Json, key: str, value: Json) -> None:
    if schema.pop(key, None) is None:
        schema[key] = value


def _alter(schema: Json, rng: Random) -> None:
    """Change one keyword of a schema."""
    form = schema.get("type")
    had_default = schema.pop("default", None) is not None
    wants_default = had_default
    keyword = rng.choice(["default", "default", "nullable", "limit", "topology", "topology", "required"])
    if keyword == "default":
        wants_default = not had_default
    elif keyword == "nullable":
        _toggle(schema, "nullable", True)
    elif keyword == "limit" and form in _LIMITS and (form != "object" or "properties" in schema):
        schema.update(unshared(rng.choice(_LIMITS[form])))
    elif keyword == "topology" and form == "object":
        _toggle(schema, MAP_TYPE, "atomic")
    elif keyword == "topology" and form == "array":
        _alter_list_type(schema)
    elif keyword == "required" and "properties" in schema:
        _toggle(schema, "required", [rng.choice(list(schema["properties"]))])
    if wants_default and not schema.get(EMBEDDED):
        schema["default"] = example(schema, None)


def _alter_list_type(schema: Json) -> None:
    items = schema["items"]
    if schema.pop(LIST_TYPE, None):
        schema.pop(LIST_KEYS, None)
    elif "name" in items.get("required", ()):
        schema.update({LIST_TYPE: "map", LIST_KEYS: ["name"]})
    elif items.get("type") in _SCALARS and not items.get("nullable"):
        schema[LIST_TYPE] = "set"


def _parts(schema: Json, above: tuple[Json, ...] = ()) -> Iterator[tuple[Json, tuple[Json, ...]]]:
    """Each schema that can be changed freely, and those above it."""
    children = [child for name, child in schema.get("properties", {}).items() if name not in ("name", "port")]
    if "additionalProperties" in schema:
        children.append(schema["additionalProperties"])
    for child in children:
        yield child, (*above, schema)
        yield from _parts(child, (*above, schema))
    if "items" in schema:
        yield from _parts(schema["items"], (*above, schema))


def _changed_schema(root: Json, rng: Random) -> Json:
    root = unshared(root)
    for _ in range(rng.randint(2, 6)):
        schema, above = rng.choice(list(_parts(root)))
        for ancestor in above:  # Its default may no longer fit.
            ancestor.pop("default", None)
        draw = rng.random()
        if draw < 0.15 and "properties" in schema:
            schema.pop("default", None)
            schema["properties"]["d"] = _schema(rng, 1)
        elif draw < 0.3 and (
            optional := sorted({"a", "b"} & set(schema.get("properties", ())) - set(schema.get("required", ())))
        ):
            schema.pop("default", None)
            del schema["properties"][rng.choice(optional)]
        elif draw < 0.33 and len(above) > 1:
            schema.clear()
            schema.update(_schema(rng, 1))
        else:
            _alter(schema, rng)
    return root


def _subresources(rng: Random) -> Json:
    return rng.choice([{}, {"status": {}}, {"status": {}}, {"status": {}, "scale": SCALE}, {"scale": SCALE}])


def _root(rng: Random) -> Json:
    spec, status = _struct(rng, 3, "abcef"), _struct(rng, 2)
    for part in (spec, status):
        part["properties"]["replicas"] = {"type": "integer"}
        if rng.random() < 0.3:
            part["default"] = example(part, None)
    if rng.random() < 0.25:
        fixed = rng.choice(list(spec["properties"].values())[:-1])
        fixed.update(unshared(_TRANSITION))
    root = {"type": "object", "properties": {"spec": spec, "status": status}}
    return root | rng.choice([{}, {}, {}, {"required": ["spec"]}, {RULES: [{"rule": "has(self.spec)"}]}])


def schema_of(version: Json) -> Json:
    return version["schema"]["openAPIV3Schema"]


def _is_typed(schema: Json) -> bool:
    """Whether CEL has a type for the schema. A list or a map has one only if its elements do."""
    if element := schema.get("items") or schema.get("additionalProperties"):
        return _is_typed(element)
    return "type" in schema or INT_OR_STRING in schema


def _drop_untyped_rules(schema: Json) -> None:
    """A server would refuse the definition for them."""
    if not _is_typed(schema):
        schema.pop(RULES, None)
    for child in (*schema.get("properties", {}).values(), schema.get("items"), schema.get("additionalProperties")):
        if child:
            _drop_untyped_rules(child)


def _with_schema(version: Json, schema: Json) -> Json:
    _drop_untyped_rules(schema)
    return version | {"schema": {"openAPIV3Schema": schema}}


def versions(rng: Random) -> list[Json]:
    root = _root(rng)
    first = _with_schema({"name": "v1", "served": True, "storage": True, "subresources": _subresources(rng)}, root)
    if rng.random() < 0.6:
        return [first]
    second = first | {"name": "v2", "storage": False}
    return [first, _with_schema(second, _changed_schema(root, rng)) if rng.random() < 0.4 else second]


def changed(before: list[Json], rng: Random) -> list[Json]:
    """The versions after a change to their schemas, and perhaps to their subresources, number or storage."""
    first, *others = before
    root = _changed_schema(schema_of(first), rng)
    after = [_with_schema(first, root)]
    after += [_with_schema(other, root) if schema_of(other) == schema_of(first) else other for other in others]
    if rng.random() < 0.2:
        subresources = _subresources(rng)
        after = [version | {"subresources": subresources} for version in after]
    if others and rng.random() < 0.1:
        return after[:1]
    if others and rng.random() < 0.4:
        after = [version | {"storage": not version["storage"]} for version in after]
    return after


def example(schema: Json, rng: Random | None) -> Json:
    """A value of the schema's type. Without `rng` it is one that meets all limits."""

    def pick(values: list[Json]) -> Json:
        return rng.choice(values) if rng else values[0]

    form = schema.get("type")
    if form in _SCALARS:
        return pick(_SCALARS[form])
    if schema.get(INT_OR_STRING):
        return pick([1, "a"])
    if schema.get(EMBEDDED):
        return {"apiVersion": "v1", "kind": "Thing", "metadata": pick([{"name": "a"}, {"labels": {"a": "b"}}])}
    if form == "array":
        return _example_list(schema, rng)
    if form is None:
        return pick(_UNKNOWN)
    if "additionalProperties" in schema:
        return {name: example(schema["additionalProperties"], rng) for name in pick(["a", "ab", "bc"])}
    value = {
        name: example(child, rng)
        for name, child in schema.get("properties", {}).items()
        if name in schema.get("required", ()) or pick([True, True, False])
    }
    if schema.get(OPEN):
        return value | {"u": pick(_UNKNOWN)}
    return value if "properties" in schema else pick([{}, {"u": 1}])


def _example_list(schema: Json, rng: Random | None) -> list[Json]:
    items = [example(schema["items"], rng) for _ in range(rng.randint(1, 2) if rng else 1)]
    by_identity = {str(item.get("name", item) if isinstance(item, dict) else item): item for item in items}
    return list(by_identity.values())
