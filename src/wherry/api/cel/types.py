"""CEL's types, with what a schema adds to them: size bounds, encodings and list semantics."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from wherry.api.cel.lexer import RESERVED
from wherry.frozen import replace

_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_ESCAPABLE = re.compile(r"[a-zA-Z_./-][a-zA-Z0-9_./-]*")
Encoding = Literal["base64", "date", "date-time", "duration", "int-or-string", "json"]


@dataclass(frozen=True, slots=True)
class Type:
    """A CEL type. Equality looks only at the name and parameters, as the rest describes data of that type."""

    name: str
    params: tuple["Type", ...] = ()
    # Only objects have fields. They are keyed by the names that expressions use.
    fields: Mapping[str, "Field"] | None = field(default=None, compare=False, repr=False)
    # All of a custom object's properties by their JSON names, even those that no expression can reach.
    properties: Mapping[str, "Type"] | None = field(default=None, compare=False, repr=False)
    max_size: int | None = field(default=None, compare=False)
    encoding: Encoding | None = field(default=None, compare=False)
    # None for an ordinary list, empty for a set, and the properties that identify an item for a map list.
    list_keys: tuple[str, ...] | None = field(default=None, compare=False)

    def bounded(self, max_size: int) -> "Type":
        """The same type, with an upper bound on `size()` for cost estimation."""
        return replace(self, max_size=max_size)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.params))})" if self.params else self.name


@dataclass(frozen=True, slots=True)
class Field:
    key: str  # As the JSON spells it.
    type: Type


DYN = Type("dyn")
INT_OR_STRING = Type("dyn", encoding="int-or-string")
UNTYPED = Type("dyn", encoding="json")  # No expression can read it, and it is compared as JSON.
NULL = Type("null_type")
BOOL = Type("bool")
INT = Type("int")
UINT = Type("uint")
DOUBLE = Type("double")
STRING = Type("string")
BYTES = Type("bytes")
TYPE = Type("type")
TIMESTAMP = Type("google.protobuf.Timestamp")
DURATION = Type("google.protobuf.Duration")
QUANTITY = Type("kubernetes.Quantity")
SEMVER = Type("kubernetes.Semver")
URL = Type("kubernetes.URL")
IP = Type("net.IP")
CIDR = Type("net.CIDR")
FORMAT = Type("kubernetes.NamedFormat")
AUTHORIZER = Type("kubernetes.authorization.Authorizer")
PATH_CHECK = Type("kubernetes.authorization.PathCheck")
GROUP_CHECK = Type("kubernetes.authorization.GroupCheck")
RESOURCE_CHECK = Type("kubernetes.authorization.ResourceCheck")
DECISION = Type("kubernetes.authorization.Decision")

# Strings in JSON that expressions see as something else, by their OpenAPI format.
STRING_FORMATS: Mapping[str, Type] = {
    "byte": replace(BYTES, encoding="base64"),
    "date": replace(TIMESTAMP, encoding="date", max_size=12),
    "date-time": replace(TIMESTAMP, encoding="date-time", max_size=32),
    "duration": replace(DURATION, encoding="duration", max_size=32),
}


def list_of(item: Type) -> Type:
    return Type("list", (item,))


def set_of(item: Type) -> Type:
    """A list whose `==` ignores order and whose `+` is a union."""
    return Type("list", (item,), list_keys=())


def map_list_of(item: Type, keys: Sequence[str]) -> Type:
    """A list of objects whose `==` ignores order and whose `+` replaces the items that have the same keys."""
    return Type("list", (item,), list_keys=tuple(keys))


def map_of(value: Type, key: Type = STRING) -> Type:
    return Type("map", (key, value))


def optional_of(value: Type) -> Type:
    return Type("optional_type", (value,))


def object_of(name: str, properties: Mapping[str, Type], *, escaped: bool = True) -> Type:
    """An object with these JSON properties. Objects can be compared only if their types have the same name."""
    fields = {}
    for key, declared in properties.items():
        if spelling := escape(key) if escaped else key:
            fields[spelling] = Field(key, declared)
        if key in RESERVED:
            fields[key] = Field(key, declared)
    return Type(name, fields=fields)


def escape(key: str) -> str | None:
    """Return how an expression spells a property, or None if it cannot be reached."""
    if key in RESERVED:
        return f"__{key}__"
    if not _ESCAPABLE.fullmatch(key):
        return None
    return re.sub(r"__|[./-]", lambda match: _ESCAPES[match[0]], key)
