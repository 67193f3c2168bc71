"""JSON, and the plain dicts and lists that the generic algorithms work on.

Clean input takes msgspec's fast path. What that refuses (an unknown field, a `null`) is repaired by the schema first.
"""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar, cast

import msgspec

from wherry.api.errors import ApiError, bad_request
from wherry.api.fieldsearch import absent_from
from wherry.api.quantity import Quantity
from wherry.api.schema import Schema, schema_of
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import CustomObject
from wherry.api.values import Json, MicroTime, Nil, RawExtension, Struct, Time

S = TypeVar("S", bound=Struct)
Notice = Callable[[str], object]
"""Is told of each unknown or duplicate field, in the words that clients look for."""

DEEPEST_NESTING = 128
_ENVELOPE = ("apiVersion", "kind", "metadata")
_ZEROS: dict[str, Json] = {"object": {}, "list": [], "string": "", "bytes": "", "quantity": "0", "bool": False}
_SURROGATE = re.compile("[\ud800-\udfff]")
_INSTANTS = (Time, MicroTime)
_SPELLED = frozenset([*_INSTANTS, Quantity])
_NO_TIME = "0001-01-01T00:00:00Z"  # How Go spells a time that is not set.


def _ignore(_: str) -> None:
    pass


def _write_special(value: object) -> object:
    if type(value) in _SPELLED:
        return str(value)
    if isinstance(value, RawExtension):
        return msgspec.Raw(value.encoded)
    if isinstance(value, Nil):
        return None
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def _read_special(cls: type, value: Json) -> object:
    if cls is RawExtension:
        return RawExtension.of(value)
    if cls is Quantity and type(value) in (str, int, float):
        return Quantity.parse(str(value).strip())
    if isinstance(value, str) and issubclass(cls, _INSTANTS) and value != _NO_TIME:
        return cls.parse(value)
    raise ValueError(f"Expected `str`, got `{type(value).__name__}`")


_encode = msgspec.json.Encoder(enc_hook=_write_special, order="deterministic").encode


@cache
def strict_decoder(of: Any) -> Callable[[bytes], Any]:
    """Return a decoder that repairs nothing, and raises msgspec's errors."""
    return msgspec.json.Decoder(of, dec_hook=_read_special).decode


def encode(value: object) -> bytes:
    """Encode a struct, or dicts and lists that may hold built-in structs."""
    if isinstance(value, CustomObject):
        return _encode({"apiVersion": value.api_version, "kind": value.kind, "metadata": value.metadata, **value.body})
    return _encode(value)


def to_plain(value: object) -> Json:
    """Copy a value into dicts and lists."""
    return msgspec.json.decode(encode(value))


@cache
def _keys(cls: type[Struct]) -> dict[str, str]:
    return dict(zip(cls.__struct_fields__, cls.__struct_encode_fields__, strict=True))


@cache
def attributes_of(cls: type[Struct]) -> dict[str, str]:
    """Return the attribute that holds each field, by the field's name in JSON."""
    return {key: name for name, key in _keys(cls).items()}


def to_plain_parts(obj: Struct, attributes: Sequence[str]) -> Json:
    """Copy only the named fields into dicts and lists, so that later work skips the rest."""
    plain = to_plain(type(obj)(**{name: getattr(obj, name) for name in attributes}))
    if isinstance(obj, CustomObject):
        return plain
    return {key: plain[key] for key in map(_keys(type(obj)).__getitem__, attributes) if key in plain}


def decode(data: bytes, cls: type[S], notice: Notice = _ignore) -> S:
    """Decode what wherry or another API server wrote. A caller's bytes go through `parse` and `from_plain`."""
    if cls is not CustomObject:
        try:
            return cast(S, strict_decoder(cls)(data))
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
            pass
    return from_plain(parse(data), cls, notice)


def from_plain(value: Json, cls: type[S], notice: Notice = _ignore, at: str = "", minor: int = 0) -> S:
    """Build a struct. With a `minor` version, the fields that this release lacks are unknown."""
    if cls is CustomObject:
        return cast(S, _custom_object(value, notice))
    if not (minor and absent_from(minor).is_in_plain(value, cls)):
        try:
            return msgspec.convert(value, cls, dec_hook=_read_special)
        except msgspec.ValidationError:
            pass
    try:
        return msgspec.convert(_repair(value, schema_of(cls, minor), at, notice), cls, dec_hook=_read_special)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        path = (at + path.rstrip("`")).lstrip(".")
        located = f"{path}: {problem}" if path else problem
        raise bad_request(f"{cls.__name__} cannot be read: {located}") from None


def _custom_object(value: Json, notice: Notice) -> CustomObject:
    if not isinstance(value, dict) or not all(isinstance(value.get(key) or "", str) for key in ("apiVersion", "kind")):
        raise bad_request("an object must be a map, whose apiVersion and kind are strings")
    return CustomObject(
        kind=value.get("kind") or "",
        api_version=value.get("apiVersion") or "",
        metadata=from_plain(value.get("metadata") or {}, ObjectMeta, notice, "metadata"),
        body={key: child for key, child in value.items() if key not in _ENVELOPE},
    )


def _repair(value: Json, schema: Schema, at: str, notice: Notice) -> Json:
    """Drop unknown fields, and read `null` as absent or, where there must be a value, as zero."""
    if value is None or (value == _NO_TIME and schema.type == "time"):
        return None if schema.type in ("opaque", "time") else _ZEROS.get(schema.type, 0)
    if schema.type == "either" and (option := schema.alternative(value)):
        schema, notice = option.schema, _ignore  # Upstream is not strict in there, and definitions count on that.
    if schema.type == "list" and isinstance(value, list) and schema.items:
        return [_repair(item, schema.items, f"{at}[{index}]", notice) for index, item in enumerate(value)]
    if schema.type == "object" and isinstance(value, dict):
        repaired = {}
        for key, child in value.items():
            path, child_schema = f"{at}.{key}" if at else key, schema.child(key)
            if child_schema is None:
                notice(f'unknown field "{path}"{schema.why_unknown(key)}')
            elif child is not None or schema.items:
                repaired[key] = _repair(child, child_schema, path, notice)
        return repaired
    if schema.type == "bytes" and isinstance(value, str):
        return value.replace("\n", "").replace("\r", "")  # As `base64` wraps it.
    return value


def parse(data: bytes, notice: Notice | None = None) -> Json:
    """Parse JSON, or raise a 400. If a key occurs twice, the last value counts."""
    try:
        try:
            value = msgspec.json.decode(data)
            # A dropped key takes quotes with it, so equal counts spare the slow search.
            if notice and (b"\\u0022" in data or _encode(value).count(b'"') != data.count(b'"')):
                value = _parse_slowly(data, notice)
        except (msgspec.DecodeError, UnicodeDecodeError):
            value = _parse_slowly(data, notice or _ignore)
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise bad_request(f"the JSON cannot be parsed: {error}") from None
    if data.count(b"{") + data.count(b"[") > DEEPEST_NESTING:
        check_depth(value)
    return value


def with_whole_numbers(value: Json) -> Json:
    """Turn `2.0` into the integer 2, as Kubernetes does where it converts a tree rather than parsing text."""
    if type(value) is dict:
        return {key: child if type(child) is str else with_whole_numbers(child) for key, child in value.items()}
    if type(value) is list:
        return [with_whole_numbers(item) for item in value]
    if type(value) is int and 1e21 <= abs(value) <= sys.float_info.max:  # It is written back with an exponent.
        return float(value)
    return int(value) if type(value) is float and value.is_integer() and abs(value) < 2**63 else value


def too_deep() -> ApiError:
    return bad_request(f"values may be nested at most {DEEPEST_NESTING} deep")


def check_depth(value: Json) -> None:
    level = [value]
    for _ in range(DEEPEST_NESTING + 1):
        level = [child for node in level for child in _children(node) if isinstance(child, dict | list)]
        if not level:
            return
    raise too_deep()


def _children(node: Json) -> Iterator[Json]:
    return iter(node.values() if isinstance(node, dict) else node if isinstance(node, list) else ())


def _parse_slowly(data: bytes, notice: Notice) -> Json:
    """Parse JSON as Go does, so that invalid Unicode becomes U+FFFD."""

    def finite(text: str) -> float:
        if abs(number := float(text)) < float("inf"):
            return number
        raise ValueError(f"{text[:40]} is not a finite number")

    def build(node: Json, at: str) -> Json:
        if isinstance(node, str):
            return _SURROGATE.sub("\ufffd", node)
        if isinstance(node, list):
            return [build(item, f"{at}[{index}]") for index, item in enumerate(node)]
        if not isinstance(node, tuple):
            return node
        built = {}
        for raw_key, child in node:
            key = build(raw_key, at)
            path = f"{at}.{key}" if at else key
            if key in built:
                notice(f'duplicate field "{path}"')
            built[key] = build(child, path)
        return built

    text = data.decode(errors="replace")
    return build(json.loads(text, object_pairs_hook=tuple, parse_float=finite, parse_constant=finite), "")
