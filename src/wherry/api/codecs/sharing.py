"""Decodes many like objects so that they share their equal parts, as they did in the server that made them.

A large part is split into its members, and a member whose bytes were seen a moment ago is not decoded again.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from types import NoneType, UnionType
from typing import Any, Generic, Union, cast, get_args, get_origin

import msgspec

from wherry.api.codecs import json
from wherry.api.codecs.json import S
from wherry.api.values import Struct

_Reader = Callable[[bytes], Any]
_WORTH_SPLITTING = 300  # Bytes.
_REMEMBERED = 16  # Values at each place.
_MOST_PLACES_IN_A_LIST = 8
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


class SharingDecoder(Generic[S]):
    def __init__(self, cls: type[S]) -> None:
        self._cls, self._read = cls, _StructReader(cls).read

    def decode(self, data: bytes) -> S:
        """Decode an object, with the same result as `json.decode`."""
        decoded = self.decode_clean(data)
        return json.decode(data, self._cls) if decoded is None else decoded

    def decode_clean(self, data: bytes) -> S | None:
        """Decode an object, unless it needs a repair or has a fault."""
        try:
            return cast(S, self._read(data))
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError, KeyError):
            return None


class _StructReader:
    """Decodes the structs that are found at one place in the objects."""

    def __init__(self, cls: type[Struct]) -> None:
        self._cls, self._whole = cls, json.strict_decoder(cls)
        self._readers: dict[str, tuple[str, _Reader]] = {}  # Made late, since a type can contain itself.
        self._last: tuple[dict[str, msgspec.Raw], dict[str, Any]] = {}, {}

    def read(self, data: bytes) -> Struct:
        if len(data) < _WORTH_SPLITTING:
            return cast(Struct, self._whole(data))
        members = _members(data)
        earlier, values = self._last if self._last[0].keys() == members.keys() else ({}, {})
        values = values.copy()
        for key, raw in members.items():
            if not earlier or raw != earlier[key]:
                name, read = self._readers.get(key) or self._new_reader(key)
                values[name] = read(bytes(raw))
        self._last = members, values
        return self._cls(**values)

    def _new_reader(self, key: str) -> tuple[str, _Reader]:
        field = _fields(self._cls)[key]
        return self._readers.setdefault(key, (field.name, _reader(field.type)))


@cache
def _fields(cls: type[Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(cls)}


def _reader(annotation: Any) -> _Reader:
    origin, inner = get_origin(annotation), get_args(annotation)
    is_optional = origin in (Union, UnionType) and len(inner) == 2 and inner[1] is NoneType
    read: _Reader
    if _is_struct(cls := inner[0] if is_optional else annotation):
        read = _StructReader(cls).read
    elif origin is tuple and _is_struct(inner[0]):
        read = _list_reader(inner[0])
    else:
        read = json.strict_decoder(annotation)
    return lru_cache(maxsize=_REMEMBERED)(read)


def _list_reader(cls: type[Struct]) -> _Reader:
    places = [_reader(cls) for _ in range(_MOST_PLACES_IN_A_LIST)]
    return lambda data: tuple([places[index % len(places)](bytes(raw)) for index, raw in enumerate(_items(data))])


def _is_struct(annotation: object) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Struct)
