"""The details of a request that are lost once its object is stored, and that some of Kubernetes' rules still see.

They are an empty list or map, which is stored as an absent one; `null` for bytes; a fraction of a second; the zero
time; and the point in a custom object's `2.0`. Validation and the generation are shown a copy that has these details.
"""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC
from functools import cache
from typing import Any, TypeVar

import msgspec

from wherry.api.codecs import json
from wherry.api.schema import ANY, Schema, definitions, schema_of
from wherry.api.types.objects import CustomObject
from wherry.api.values import Json, Struct, Time

S = TypeVar("S", bound=Struct)
Route = tuple[str | int, ...]
Details = Mapping[Route, Json]

_DATA = (("data",), ("binaryData",))
_ZERO_TIME = "0001-01-01T00:00:00Z"
_INEXACT_TIME = re.compile(rf"{_ZERO_TIME}|[-0-9]{{10}}T[:0-9]{{8}}\.0*[1-9].*")
_FRACTION = re.compile(rb"T[:0-9]{8}\.")


class _EmptyList(tuple[Any, ...]):
    __slots__ = ()


class _EmptyMap(dict[str, Any]):
    pass


class NullBytes(bytes):
    """Bytes of an immutable object's data that were sent as `null`, and are stored as empty."""


def is_given(value: object) -> bool:
    """Return whether a list or a map was sent, even if it was empty."""
    return bool(value) or isinstance(value, _EmptyList | _EmptyMap)


def as_given(value: object) -> object:
    """Return None for a list or a map that was not sent, so that it differs from an empty one."""
    return value if is_given(value) else None


def given_fields(struct: Struct) -> list[str]:
    """Return the JSON names of the fields that are set, even if only to an empty list or map."""

    def is_set(value: object, unset: object) -> bool:
        if value != unset or isinstance(value, _EmptyList | _EmptyMap):
            return True
        return isinstance(value, Struct) and bool(given_fields(value))

    values, blanks = msgspec.structs.astuple(struct), msgspec.structs.astuple(type(struct)())
    return [name for name, *pair in zip(struct.__struct_encode_fields__, values, blanks, strict=True) if is_set(*pair)]


def exactly(value: object) -> bytes:
    """Encode a value for a comparison in which an empty list differs from an absent one, and `2.0` from `2`."""
    return json.encode(value)


def details_in(document: Json) -> dict[Route, Json]:
    """Find the details in the JSON of a built-in object that decoding it would lose."""
    return _details_in(document, ()) if _may_have_details(json.encode(document)) else {}


def _may_have_details(text: bytes) -> bool:
    """Most objects have none, which their text shows much sooner than a walk. An empty struct is no detail."""
    if b"[]" in text or b'"resourceFieldRef"' in text or _ZERO_TIME.encode() in text or _FRACTION.search(text):
        return True
    if b'"immutable":true' in text and b":null" in text:
        return True
    *before_empty, _ = text.split(b'":{}')
    return not _names_of_maps().isdisjoint([each[each.rfind(b'"') + 1 :] for each in before_empty])


@cache
def _names_of_maps() -> frozenset[bytes]:
    fields = (field for definition in definitions().values() for field in definition["fields"].items())
    return frozenset(key.encode() for key, facts in fields if facts["type"].startswith("{}"))


def _details_in(document: Json, at: Route) -> dict[Route, Json]:
    found: dict[Route, Json] = {}
    for key, child in document.items() if type(document) is dict else enumerate(document):
        if type(child) is str:
            if child[10:11] == "T" and _INEXACT_TIME.fullmatch(child):
                found[*at, key] = child
        elif child is None and at in _DATA:
            found[*at, key] = None
        elif type(child) in (dict, list):
            found.update(_details_in(child, (*at, key)) if child else {(*at, key): child})
            if key == "resourceFieldRef" and "divisor" not in child:
                found[*at, key, "divisor"] = None  # It is stored as 0, which is not the same as none.
    return found


def whole_floats_in(body: Json, at: Route = ()) -> dict[Route, Json]:
    """Find the numbers such as `2.0` in the body of a custom object."""
    found: dict[Route, Json] = {}
    for key, child in body.items() if type(body) is dict else enumerate(body):
        if type(child) in (dict, list):
            found.update(whole_floats_in(child, (*at, key)))
        elif type(child) is float and child.is_integer() and abs(child) < 2**63:
            found[*at, key] = child
    return found


def with_empty_metadata(obj: CustomObject, sent: Json) -> CustomObject:
    """Return a copy, only to be encoded, whose metadata has the empty and `null` values that were sent."""
    metadata = {key: value for key, value in sent.items() if not value} | json.to_plain(obj.metadata)
    for name in ("labels", "annotations"):
        for key, value in (sent.get(name) or {}).items():
            if value is None and (metadata.get(name) or {}).get(key) == "":
                metadata[name][key] = None
    return obj.replace(body={**obj.body, "metadata": metadata})  # In the encoding, the body's keys count.


def with_details(obj: S, details: Details, undefaulted: Collection[Route]) -> S:
    """Put the details back into an object. At the `undefaulted` routes, an empty value replaces the default."""
    for route, sent in details.items():
        obj = _with_detail(obj, route, sent, over_default=route in undefaulted)
    return obj


def _with_detail(value: Any, route: Route, sent: Json, *, over_default: bool) -> Any:
    if not route:
        return _detailed(value, sent, over_default=over_default)
    key, rest = route[0], route[1:]
    if isinstance(value, Struct) and key in value.__struct_encode_fields__:
        name = value.__struct_fields__[value.__struct_encode_fields__.index(key)]
        if sent == _ZERO_TIME and not rest and getattr(value, name) is None:
            return (
                msgspec.structs.replace(value, **{name: Time(1, 1, 1, tzinfo=UTC)})
                if _can_hold_zero_time(value, name)
                else value
            )
        part = _with_detail(getattr(value, name), rest, sent, over_default=over_default)
        return value if part is getattr(value, name) else msgspec.structs.replace(value, **{name: part})
    if isinstance(value, dict) and key in value:
        part = _with_detail(value[key], rest, sent, over_default=over_default)
        return value if part is value[key] else value | {key: part}
    if isinstance(value, tuple | list) and isinstance(key, int) and key < len(value):
        part = _with_detail(value[key], rest, sent, over_default=over_default)
        return value if part is value[key] else type(value)([*value[:key], part, *value[key + 1 :]])
    return value


def _can_hold_zero_time(struct: Struct, name: str) -> bool:
    """Return whether a field is a pointer to a time, since only that tells the zero time from none."""
    key = struct.__struct_encode_fields__[struct.__struct_fields__.index(name)]
    field = schema_of(type(struct)).fields[key]
    return field.schema.type == "time" and bool(field.facts.get("pointer"))


def _detailed(value: Any, sent: Json, *, over_default: bool) -> Any:
    """Return the value as it was sent, unless a default or a plugin has changed it since."""
    if sent is None:
        return NullBytes() if value == b"" else value
    if type(sent) is float:
        return sent if type(value) is int and value == sent else value
    if type(sent) is str:
        if type(value) is Time:
            with suppress(ValueError):
                exact = Time.fromisoformat(sent).astimezone(UTC)
                return exact if Time.of(exact) == value else value
        return value
    if value and not over_default:
        return value
    return _EmptyList() if isinstance(value, tuple) else _EmptyMap() if isinstance(value, dict) else value


def restore(plain: Json, details: Details, schema: Schema, undefaulted: Collection[Route]) -> None:
    """Change the JSON of a struct in place, so that it differs from the stored object where Kubernetes finds it to.

    Kubernetes compares the fields as they would be written, but the lists in an atomic value as they stand in memory.
    """
    for route, sent in details.items():
        *steps, last = route
        holder, holder_schema = plain, schema
        is_atomic = is_exact = False
        with suppress(LookupError, TypeError):  # The field is unknown, or a default has replaced its holder.
            for key in steps:
                holder, holder_schema = holder[key], holder_schema.child(str(key)) or ANY
                is_atomic |= holder_schema.atomic
                is_exact |= is_atomic and holder_schema.type == "list"
            field = holder_schema.fields[str(last)]
            own = field.schema
            if route in undefaulted:
                del holder[last]
            elif own.items and not holder.get(last):  # A list or a map.
                if is_exact or last in holder:
                    holder[last] = sent
            elif sent == _ZERO_TIME:
                if own.type == "time" and field.facts.get("pointer"):
                    holder[last] = None
            elif is_exact and own.type in ("time", "quantity"):
                holder[last] = sent
