"""Decodes many like objects so that they share their equal parts, as they did in the server that made them.

A large part is split into its members, and a member whose bytes were seen a moment ago is not decoded again.
"""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from types import NoneType, UnionType
from typing import Any, Generic, Union, cast, get_args, get_origin

import msgspec

from wherry.api.codecs import json
from wherry.api.codecs.json import S
from wherry.api.values import Struct

_Reader = Callable[[bytes], Any]
_WORTH_SPLITTING = 200  # Bytes.
_REMEMBERED = 32  # Values of each field.
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


class SharingDecoder(Generic[S]):
    def __init__(self, cls: type[S]) -> None:
        self._cls = cls
        self._fields = cache(self._find_fields)  # Late, since a type can contain itself.

    def decode(self, data: bytes) -> S:
        """The same as `json.decode`."""
        try:
            return cast(S, self._struct(self._cls, data))
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError, KeyError):
            return json.decode(data, self._cls)

    def close(self) -> None:
        self._fields.cache_clear()

    def _struct(self, cls: type[Struct], data: bytes) -> Struct:
        if len(data) < _WORTH_SPLITTING:
            return cast(Struct, json.strict_decoder(cls)(data))
        fields, values = self._fields(cls), {}
        for key, raw in _members(data).items():
            name, read = fields[key]
            values[name] = read(bytes(raw))
        return cls(**values)

    def _find_fields(self, cls: type[Struct]) -> dict[str, tuple[str, _Reader]]:
        return {each.encode_name: (each.name, self._reader(each.type)) for each in msgspec.structs.fields(cls)}

    def _reader(self, annotation: Any) -> _Reader:
        origin, inner = get_origin(annotation), get_args(annotation)
        is_optional = origin in (Union, UnionType) and len(inner) == 2 and inner[1] is NoneType
        read: _Reader
        if _is_struct(cls := inner[0] if is_optional else annotation):
            read = partial(self._struct, cls)
        elif origin is tuple and _is_struct(inner[0]):
            read = partial(_each, self._reader(inner[0]))
        else:
            read = json.strict_decoder(annotation)
        return lru_cache(maxsize=_REMEMBERED)(read)


def _is_struct(annotation: object) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Struct)


def _each(read: _Reader, data: bytes) -> tuple[Any, ...]:
    return tuple([read(bytes(raw)) for raw in _items(data)])
