"""A definition's OpenAPI schema as a tree that the rest of this package walks."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from wherry.api.causes import FieldPath
from wherry.api.schema import ANY, Field, Schema, named
from wherry.api.types.apiextensions import JSONSchemaProps
from wherry.api.values import Json
from wherry.kinds.custom.formats import FORMATS, Check

ENVELOPE = ("apiVersion", "kind", "metadata")
ABSENT: Json = object()
_SCALARS = {"string": "string", "boolean": "bool", "integer": "int64", "number": "double"}


class Structural:
    def __init__(self, props: JSONSchemaProps, *, is_root: bool = False) -> None:
        self.props, self.is_root = props, is_root
        self.is_resource = is_root or props.x_kubernetes_embedded_resource  # So it has an envelope, declared or not.
        self.keeps_unknown = bool(props.x_kubernetes_preserve_unknown_fields)
        self.properties: Mapping[str, Structural] = {
            name: Structural(child) for name, child in props.properties.items()
        }
        self.items = Structural(props.items) if isinstance(props.items, JSONSchemaProps) else None
        others = props.additional_properties
        self.others = Structural(others) if isinstance(others, JSONSchemaProps) else None

    def child(self, name: str) -> "Structural | None":
        return self.properties.get(name, self.others)

    def children(self, at: FieldPath) -> Iterator[tuple["Structural", FieldPath]]:
        """Yield each child schema with its path in the definition."""
        yield from ((child, (at / "properties")[name]) for name, child in self.properties.items())
        for child, name in ((self.others, "additionalProperties"), (self.items, "items")):
            if child:
                yield child, at / name

    @cached_property
    def junctors(self) -> Mapping[str, list["Structural"]]:
        props = self.props
        listed = {
            "allOf": props.all_of,
            "anyOf": props.any_of,
            "oneOf": props.one_of,
            "not": filter(None, [props.not_]),
        }
        return {
            name: structurals for name, each in listed.items() if (structurals := [Structural(child) for child in each])
        }

    @cached_property
    def format_check(self) -> Check | None:
        return FORMATS.get(self.props.format.replace("-", ""))

    @cached_property
    def has_embedded_resources(self) -> bool:
        below = (child.has_embedded_resources for child, _ in self.children(FieldPath()))
        return self.props.x_kubernetes_embedded_resource or any(below)

    @cached_property
    def has_defaults(self) -> bool:
        return self.props.default is not None or any(child.has_defaults for child, _ in self.children(FieldPath()))

    @cached_property
    def has_rules(self) -> bool:
        return bool(self.props.x_kubernetes_validations) or any(
            child.has_rules for child, _ in self.children(FieldPath())
        )

    def key_of(self, item: Json) -> str:
        """Return the key of an element in a list of type `map`."""
        if not isinstance(item, dict | None):
            return repr(item)
        parts = [(item or {}).get(key) for key in self.props.x_kubernetes_list_map_keys]
        if len(parts) > 1:  # Kubernetes compares such a key as JSON, where it writes `1.0` as `1`.
            parts = [int(part) if type(part) is float and part.is_integer() else part for part in parts]
        return repr(parts)

    def _has_keys(self, item: Json) -> bool:
        keys = self.props.x_kubernetes_list_map_keys
        return isinstance(item, dict) and all(isinstance(item.get(key), str | int | float) for key in keys)

    def correlated(self, value: Json, old: Json) -> Iterator[tuple[str | int, Json, "Structural", Json]]:
        """Yield the key, value, schema and old value (or ABSENT) of each part of a value."""
        if isinstance(value, dict):
            before = old if isinstance(old, dict) else {}
            for name, part in value.items():
                if structural := self.child(name):
                    yield name, part, structural, before.get(name, ABSENT)
        elif isinstance(value, list) and self.items:
            is_keyed = self.props.x_kubernetes_list_type == "map" and isinstance(old, list)
            before = {self.key_of(item): item for item in reversed(old) if self._has_keys(item)} if is_keyed else {}
            for index, part in enumerate(value):
                yield index, part, self.items, before.get(self.key_of(part), ABSENT) if before else ABSENT

    @cached_property
    def schema(self) -> Schema:
        """The same schema, in the form that managed fields need."""
        return self._schema(below_open=False)

    def _schema(self, *, below_open: bool) -> Schema:
        """Convert this node. Below one that preserves unknown fields, every map accepts them in an apply."""
        props, below_open = self.props, below_open or self.keeps_unknown
        if props.type == "array":
            return Schema(
                "list",
                items=self.items._schema(below_open=below_open) if self.items else ANY,
                atomic=props.x_kubernetes_list_type in (None, "atomic"),
                list_keys=props.x_kubernetes_list_map_keys,
            )
        if props.type == "string" and props.format not in ("", "byte"):
            return Schema("scalar")
        if props.type in _SCALARS:
            return Schema(_SCALARS[props.type])
        fields = {
            name: Field(child._schema(below_open=below_open), child.props.default and child.props.default.value)
            for name, child in self.properties.items()
        }
        if self.is_resource:
            text = Field(Schema("string"))
            fields |= {"apiVersion": text, "kind": text, "metadata": Field(named("meta.ObjectMeta"))}
        is_open = below_open or not fields if props.additional_properties is None else props.additional_properties
        items = self.others._schema(below_open=below_open) if self.others else ANY if is_open else None
        return Schema(props.type or "any", lambda: fields, items, atomic=props.x_kubernetes_map_type == "atomic")
