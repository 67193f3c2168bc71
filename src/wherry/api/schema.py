"""The shape of an object, as data: codecs, patches, field ownership and OpenAPI are each written once over it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import resources
from typing import Any

import msgspec

from wherry.api.values import Json, Struct

BUILT_IN = "wherry.api.types"


@dataclass(frozen=True, eq=False)
class Schema:
    """Describes a value, whose `type` is `object`, `list`, `either` (any one of its fields), `any`, or a scalar.

    The scalars are string, bool, int32, int64, uint32, uint64, double, bytes, int-or-string, quantity, time and
    microtime; `scalar` is any of them. `opaque` is the `any` of a built-in type.
    """

    type: str
    declare: Callable[[], Mapping[str, "Field"]] = dict  # Called late, since a type can contain itself.
    items: "Schema | None" = None  # Of a list's elements, or of an object's undeclared fields: a map has only those.
    name: str = ""  # In the table, as in `apps.Deployment`.
    minor: int = 0  # The release whose fields it has. With 0 it has those of all, as the structs do.

    # For server-side apply: an atomic value has one owner. A list that is not atomic is a set, or has keys.
    atomic: bool = False
    list_keys: tuple[str, ...] = ()

    # For strategic merge patches: whether a list is merged rather than replaced, and by which key.
    merges: bool = False
    merge_key: str = ""

    @cached_property
    def fields(self) -> Mapping[str, "Field"]:
        return self.declare()

    @cached_property
    def children(self) -> Mapping[str, "Schema"]:
        """The schemas of the declared fields, for walks in which a call for each field would count."""
        return {name: declared.schema for name, declared in self.fields.items()}

    def child(self, name: str) -> "Schema | None":
        return self.children.get(name, self.items)

    def why_unknown(self, name: str) -> str:
        """Return a remark on an undeclared field that another release has, or nothing."""
        facts = definitions()[self.name]["fields"].get(name) if self.minor else None
        return why_absent(facts, self.minor) if facts else ""

    def alternative(self, value: Json) -> "Field | None":
        """Return the field of an `either` that holds such a value."""
        wanted = "object" if isinstance(value, dict) else "list" if isinstance(value, list) else "bool"
        return next((option for option in self.fields.values() if option.schema.type == wanted), None)


@dataclass(frozen=True, eq=False)
class Field:
    schema: Schema
    default: Json = None  # What a key of a list's element counts as when it is left out.
    number: tuple[int, ...] = ()  # In protobuf, through the messages that JSON inlines.
    facts: Mapping[str, Any] = field(default_factory=dict)  # Its whole entry in the table.

    @property
    def is_replaced(self) -> bool:
        """Whether a strategic merge patch replaces this map, rather than merging into it."""
        return self.facts.get("strategy") == "replace"


ANY = Schema("any")


def schema_of(cls: type[Struct], minor: int = 0) -> Schema:
    package, _, module = cls.__module__.rpartition(".")
    return named(f"{module}.{cls.__name__}", package, "", minor)


@cache
def definitions(package: str = BUILT_IN) -> Mapping[str, Any]:
    table: dict[str, Any] = msgspec.json.decode((resources.files(package) / "schema.json").read_bytes())["definitions"]
    return table


def is_in_release(facts: Mapping[str, Any], minor: int) -> bool:
    """Return whether a release has the type or the field that has this entry in the table."""
    return bool(facts.get("since", 0) <= minor <= facts.get("until", minor))


def why_absent(facts: Mapping[str, Any], minor: int) -> str:
    if minor < facts.get("since", 0):
        return f" (Kubernetes 1.{facts['since']} brings it, and this cluster is at 1.{minor})"
    return f" (Kubernetes 1.{facts['until']} is the last to have it, and this cluster is at 1.{minor})"


def _as_it_was(facts: Mapping[str, Any], minor: int) -> Mapping[str, Any]:
    then = facts.get("was", {}).get(str(minor))
    return {key: fact for key, fact in {**facts, **then}.items() if fact is not None} if then else facts


def definition_at(name: str, minor: int) -> Mapping[str, Any]:
    """Return a built-in type's entry in the table, with the fields and the facts that it has in one release."""
    definition = definitions()[name]
    fields = definition["fields"].items()
    return {
        **_as_it_was(definition, minor),
        "fields": {key: _as_it_was(facts, minor) for key, facts in fields if is_in_release(facts, minor)},
    }


@cache
def named(name: str, package: str = BUILT_IN, map_type: str = "", minor: int = 0) -> Schema:
    definition = definition_at(name, minor) if minor else definitions(package)[name]

    def declare() -> dict[str, Field]:
        return {
            key: Field(
                _schema(facts["type"], facts, package, minor),
                facts.get("default"),
                tuple(facts.get("number", ())),
                facts,
            )
            for key, facts in definition["fields"].items()
        }

    atomic = map_type == "atomic" if map_type else definition.get("atomic", False)
    return Schema("either" if definition.get("either") else "object", declare, name=name, minor=minor, atomic=atomic)


def _schema(spelled: str, facts: Mapping[str, Any], package: str, minor: int) -> Schema:
    if spelled.startswith("[]"):
        merges, merge_key = "merge" in facts.get("strategy", ""), facts.get("mergeKey", "")
        list_type = facts.get("listType", "map" if merges else "atomic")
        keys = facts.get("listKeys", [merge_key] if merge_key else []) if list_type == "map" else ()
        items = _schema(spelled[2:], {}, package, minor)
        return Schema(
            "list", items=items, atomic=list_type == "atomic", list_keys=tuple(keys), merges=merges, merge_key=merge_key
        )
    if spelled.startswith("{}"):
        return Schema("object", items=_schema(spelled[2:], {}, package, minor), atomic=facts.get("mapType") == "atomic")
    if "." in spelled:
        return named(spelled, package, facts.get("mapType", ""), minor)
    return Schema(spelled)
