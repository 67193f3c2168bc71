"""Protobuf, to and from the plain JSON form of a value, by the numbers in the schema."""

import base64
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import Any, TypeVar

from wherry.api.codecs import json
from wherry.api.errors import bad_request
from wherry.api.schema import Field, Schema, schema_of
from wherry.api.values import Json, MicroTime, Struct, Time

S = TypeVar("S", bound=Struct)
Layout = Mapping[int, "tuple[str, Field] | Layout"]
"""A message's fields by number. A message that JSON inlines is a layout of its own."""
Writer = Callable[[Any], bytes]

MAGIC = b"k8s\x00"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_VARINTS = {"bool", "int32", "int64", "uint32", "uint64"}
_TIMES: dict[str, type[Time | MicroTime]] = {"time": Time, "microtime": MicroTime}
_LONGEST_KEPT = 512
_WIDTHS = {1: 8, 5: 4}
_SMALL = [bytes([number]) for number in range(0x80)]


def encode(message: Struct) -> bytes:
    return write(json.to_plain(message), schema_of(type(message)))


def decode(data: bytes, cls: type[S]) -> S:
    return json.from_plain(read(data, schema_of(cls)), cls)


def wrap(api_version: str, kind: str, message: bytes) -> bytes:
    """Put a message in the envelope in which an API object travels."""
    opening, closing = envelope(api_version, kind, len(message))
    return opening + message + closing


def envelope(api_version: str, kind: str, length: int) -> tuple[bytes, bytes]:
    """Return what stands before and after a message of this length."""
    type_meta = tagged(1, api_version.encode()) + tagged(2, kind.encode())
    return MAGIC + tagged(1, type_meta) + _varint(2 << 3 | 2) + _varint(length), tagged(3, b"") + tagged(4, b"")


def unwrap(data: bytes) -> tuple[str, str, bytes]:
    """Return the API version, kind and message in an envelope."""
    if not data.startswith(MAGIC):
        raise bad_request("the body is not Kubernetes protobuf: it lacks the opening bytes")
    try:
        envelope = dict(scan(data[len(MAGIC) :]))
        type_meta = dict(scan(envelope.get(1, b"")))
        return _text(type_meta.get(1, b"")), _text(type_meta.get(2, b"")), _bytes(envelope.get(2, b""))
    except ValueError as error:
        raise bad_request(f"the protobuf cannot be parsed: {error}") from None


@cache
def _layout(schema: Schema) -> Layout:
    layout: dict[int, Any] = {}
    for name, field in sorted(schema.fields.items(), key=lambda entry: entry[1].number):
        if field.number:
            level = layout
            for number in field.number[:-1]:
                level = level.setdefault(number, {})
            level[field.number[-1]] = name, field
    return layout


def _varint(number: int) -> bytes:
    if 0 <= number < 0x80:
        return _SMALL[number]
    number &= 2**64 - 1
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
    return bytes(out)


def tagged(number: int, value: int | float | bytes) -> bytes:
    """Encode one field, in the wire type that fits the value."""
    if isinstance(value, bytes):
        return _varint(number << 3 | 2) + _varint(len(value)) + value
    if isinstance(value, float):
        return _varint(number << 3 | 1) + struct.pack("<d", value)
    return _varint(number << 3) + _varint(value)


def write(value: Mapping[str, Json], schema: Schema) -> bytes:
    return _message_writer(schema)(value)


@cache
def _message_writer(schema: Schema) -> Writer:
    return _layout_writer(_layout(schema))


def _layout_writer(layout: Layout) -> Writer:
    """Return a function that encodes a message. Its cost follows the fields that are set, and not all there are."""
    fields = {
        entry[0]: (number, _field_writer(number, entry[1]))
        for number, entry in layout.items()
        if isinstance(entry, tuple)
    }
    inlined = [(number, _layout_writer(entry)) for number, entry in layout.items() if not isinstance(entry, tuple)]

    def write_message(value: Mapping[str, Json]) -> bytes:
        parts = [(number, tagged(number, write_inlined(value))) for number, write_inlined in inlined] if inlined else []
        for name, child in value.items():
            if child is not None and (field := fields.get(name)):
                parts.append((field[0], field[1](child)))
        parts.sort()
        return b"".join([part for _, part in parts])

    return write_message


def _field_writer(number: int, field: Field) -> Writer:
    schema = field.schema
    if schema.items is None or (schema.type == "list" and "wrapped" in field.facts):
        return _value_writer(number, schema)
    if schema.type == "list":
        write_item = _value_writer(number, schema.items)
        return lambda items: b"".join(map(write_item, items))
    write_entry = _value_writer(2, schema.items)
    return lambda entries: b"".join(
        [tagged(number, tagged(1, key.encode()) + write_entry(entries[key])) for key in sorted(entries)]
    )


def _value_writer(number: int, schema: Schema) -> Writer:
    tag = _varint(number << 3 | 2)

    def write_text(value: str | None) -> bytes:
        data = value.encode() if value else b""
        return tag + _varint(len(data)) + data

    def write_object(value: Mapping[str, Json] | None) -> bytes:
        data = _message_writer(schema)(value) if value is not None else b""
        return tag + _varint(len(data)) + data

    if schema.type == "string":
        return write_text
    return write_object if schema.type == "object" else lambda value: tagged(number, _write_value(value, schema))


def _write_value(value: Json, schema: Schema) -> int | float | bytes:
    if value is None:  # A time that is not set, in a map.
        return b""
    match schema.type:
        case "list":
            return b"".join(tagged(1, item.encode()) for item in value)
        case "either":
            option = schema.alternative(value)
            return write({"Allows": True} | {k: value for k, field in schema.fields.items() if field is option}, schema)
        case "bytes":
            return base64.b64decode(value)
        case "double":
            return float(value)
        case "quantity":
            return tagged(1, value.encode())
        case "opaque":
            return tagged(1, json.encode(value))
        case "int-or-string":
            number, text = (0, value) if isinstance(value, str) else (value, "")
            return tagged(1, isinstance(value, str)) + tagged(2, number) + tagged(3, text.encode())
        case "time" | "microtime":
            moment = _TIMES[schema.type].parse(value)
            return tagged(1, int(moment.replace(microsecond=0).timestamp())) + tagged(2, moment.microsecond * 1000)
    return int(value)


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    if position < len(data) and data[position] < 0x80:
        return data[position], position + 1
    number = 0
    for shift, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << 7 * shift
        if byte < 0x80:
            return number & 2**64 - 1, position + shift + 1
    raise ValueError("a number is cut short")


def scan(data: int | bytes) -> Iterator[tuple[int, int | bytes]]:
    data = _bytes(data)
    position = 0
    while position < len(data):
        # Most fields are short texts or messages, whose tag and length take a byte each.
        tag, end = data[position], position + 2
        if tag & 0x87 == 2 and end <= len(data) and (size := data[position + 1]) < 0x80 and end + size <= len(data):
            position = end + size
            yield tag >> 3, data[end:position]
            continue
        tag, position = _read_varint(data, position)
        wire_type = tag & 7
        if wire_type == 0:
            number, position = _read_varint(data, position)
            yield tag >> 3, number
            continue
        if wire_type == 2:
            length, position = _read_varint(data, position)
        elif not (length := _WIDTHS.get(wire_type, 0)):
            raise ValueError(f"{wire_type} is not a wire type")
        if position + length > len(data):
            raise ValueError("a field is cut short")
        yield tag >> 3, data[position : position + length]
        position += length


def _bytes(raw: int | bytes) -> bytes:
    if isinstance(raw, bytes):
        return raw
    raise ValueError("a number stands where bytes belong")


def _text(raw: int | bytes) -> str:
    return _bytes(raw).decode(errors="replace")


def _signed(raw: int | bytes, bits: int) -> int:
    if isinstance(raw, bytes):
        raise ValueError("bytes stand where a number belongs")
    half: int = 2 ** (bits - 1)
    return (raw + half) % (2 * half) - half


def read(data: bytes, schema: Schema) -> dict[str, Json]:
    """Decode a message, skipping fields with unknown numbers. Raises a 400.

    The parts of the result are shared with other results, so do not change them.
    """
    try:
        value = _read_fields(data, _layout(schema), {})
    except RecursionError:
        raise json.too_deep() from None
    except (ValueError, OverflowError, struct.error) as error:
        raise bad_request(f"the protobuf cannot be parsed: {error}") from None
    if len(data) > 4 * json.DEEPEST_NESTING:
        json.check_depth(value)
    return value


def _read_fields(data: int | bytes, layout: Layout, into: dict[str, Json]) -> dict[str, Json]:
    for number, raw in scan(data):
        entry = layout.get(number)
        if not isinstance(entry, tuple):
            if entry:
                _read_fields(raw, entry, into)
            continue
        name, field = entry
        schema = field.schema
        if schema.items is None or (schema.type == "list" and "wrapped" in field.facts):
            into[name] = _read_value(raw, schema)
        elif schema.type == "list":
            into.setdefault(name, []).extend(_read_value(item, schema.items) for item in _unpacked(raw, schema.items))
        else:
            pair = dict(scan(raw))
            absent = 0 if schema.items.type in _VARINTS else b""
            into.setdefault(name, {})[_text(pair.get(1, b""))] = _read_value(pair.get(2, absent), schema.items)
    return into


def _unpacked(raw: int | bytes, items: Schema) -> Iterable[int | bytes]:
    if items.type not in _VARINTS or not isinstance(raw, bytes):
        return (raw,)
    numbers, position = [], 0
    while position < len(raw):
        number, position = _read_varint(raw, position)
        numbers.append(number)
    return numbers


def _read_value(raw: int | bytes, schema: Schema) -> Json:
    match schema.type:
        case "string":
            return _text(raw)
        case "object":
            is_small = isinstance(raw, bytes) and len(raw) < _LONGEST_KEPT
            return _read_small(raw, schema) if is_small else _read_fields(raw, _layout(schema), {})
        case "bool":
            return _signed(raw, 64) != 0
        case "int32" | "int64":
            return _signed(raw, int(schema.type[3:]))
        case "uint32" | "uint64":
            return _signed(raw, 65)
        case "bytes":
            return base64.b64encode(_bytes(raw)).decode()
        case "double":
            (number,) = struct.unpack("<d", _bytes(raw))
            return int(number) if int(number) == number and abs(number) < 2**53 else number
        case "list":
            return [_text(item) for _, item in scan(raw)]
        case "either":
            options = _read_fields(raw, _layout(schema), {})
            return options.get("Schema", next(iter(options.values()), None))
    return _read_boxed(dict(scan(raw)), schema.type)


@lru_cache(maxsize=256)
def _read_small(raw: bytes, schema: Schema) -> Json:
    """Decode a message that like objects are likely to have too."""
    return _read_fields(raw, _layout(schema), {})


def _read_boxed(parts: Mapping[int, int | bytes], kind: str) -> Json:
    """Decode a scalar that travels as a small message."""
    if kind == "int-or-string":
        return _text(parts.get(3, b"")) if parts.get(1) else _signed(parts.get(2, 0), 32)
    if kind == "quantity":
        return _text(parts.get(1, b"0"))
    if kind == "opaque":
        return json.parse(_bytes(parts[1])) if parts.get(1) else None
    if not parts:
        return None
    since = timedelta(seconds=_signed(parts.get(1, 0), 64), microseconds=_signed(parts.get(2, 0), 32) // 1000)
    return str(_TIMES[kind].of(_EPOCH + since))
